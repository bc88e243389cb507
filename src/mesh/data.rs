//! A whole mesh on one rank, and how to build one from arrays.

use super::elements::Elements;
use super::id_index::IdIndex;
use super::{CellType, DataArray};
use crate::Result;
use crate::error::MeshError;

/// A whole mesh on one rank: the input of [`Mesh::distribute`](super::Mesh::distribute).
///
/// The cells are the elements of the highest dimension. Those of lower dimensions matter only as
/// members of groups. In arrays, nodes and cells are referred to by their positions, counted from
/// 0, and these are also their input ids.
///
/// ```
/// use halofem::mesh::{CellType, MeshData};
///
/// let square = MeshData::new(vec![[0., 0., 0.], [1., 0., 0.], [1., 1., 0.], [0., 1., 0.]])
///     .with_cells(CellType::Tri3, &[0, 1, 2, 0, 2, 3])?
///     .with_cell_group("lower", [0])?
///     .with_facet_group("left", CellType::Line2, &[3, 0])?
///     .with_node_group("origin", &[0])?;
/// assert_eq!(square.cell_count(), 2);
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MeshData {
    pub(super) coordinates: Vec<[f64; 3]>,
    pub(super) node_ids: Vec<u64>,
    /// By dimension.
    pub(super) elements: [Elements; 4],
    pub(super) groups: Vec<GroupData>,
    /// With a row for each node, and for each cell.
    pub(super) point_data: Vec<DataArray>,
    pub(super) cell_data: Vec<DataArray>,
    /// The cells have been checked and oriented, and have not changed since.
    pub(super) is_checked: bool,
}

#[derive(Clone, Debug)]
pub(super) struct GroupData {
    pub name: String,
    pub dim: usize,
    /// Sorted, distinct positions among the elements of this dimension.
    pub members: Vec<u32>,
    /// Whether it is a set of nodes that stands for a region, and so takes in the nodes that
    /// refinement puts between its members.
    pub is_node_set: bool,
}

impl MeshData {
    /// Starts a mesh from its nodes.
    pub fn new(coordinates: Vec<[f64; 3]>) -> Self {
        Self {
            node_ids: (0..coordinates.len() as u64).collect(),
            coordinates,
            elements: Default::default(),
            groups: Vec::new(),
            point_data: Vec::new(),
            cell_data: Vec::new(),
            is_checked: false,
        }
    }

    /// Gives the nodes other input ids. Connectivity still refers to positions.
    pub fn with_node_ids(mut self, ids: Vec<u64>) -> Result<Self> {
        if ids.len() != self.coordinates.len() {
            let (expected, found) = (self.coordinates.len(), ids.len());
            let array = "the list of node ids".to_owned();
            return Err(MeshError::Length {
                what: array,
                expected,
                found,
            }
            .into());
        }
        check_count(ids.len(), "nodes")?;
        IdIndex::new(&ids).map_err(|repeat| MeshError::DuplicateNode { node: ids[repeat] })?;
        self.node_ids = ids;
        Ok(self)
    }

    /// Appends cells of one type, given by their nodes one cell after another. All cells of a mesh
    /// have one dimension.
    pub fn with_cells(mut self, cell_type: CellType, connectivity: &[u32]) -> Result<Self> {
        if cell_type.dim() == 0 || (self.dim() > 0 && cell_type.dim() != self.dim()) {
            let dim = self.dim();
            let reason = format!("{cell_type} cannot be a cell of a mesh of dimension {dim}");
            return Err(MeshError::invalid(reason).into());
        }
        self.append(cell_type, connectivity)?;
        self.is_checked = false;
        Ok(self)
    }

    /// Adds cells, by their positions in input order, to a new or existing group.
    pub fn with_cell_group(
        mut self,
        name: &str,
        cells: impl IntoIterator<Item = usize>,
    ) -> Result<Self> {
        let count = self.cell_count();
        let member = |cell: usize| {
            if cell < count {
                return Ok(cell as u32);
            }
            let reason = format!("group {name:?} holds cell {cell}, but there are {count} cells");
            Err(MeshError::invalid(reason))
        };
        let members: Vec<u32> = cells.into_iter().map(member).collect::<Result<_, _>>()?;
        self.extend_group(name, self.dim(), members);
        Ok(self)
    }

    /// Adds facets or edges, given by their nodes, to a new or existing group. The cells must have
    /// been added before. A member that is listed twice counts once.
    pub fn with_facet_group(
        mut self,
        name: &str,
        facet_type: CellType,
        connectivity: &[u32],
    ) -> Result<Self> {
        let dim = facet_type.dim();
        if dim >= self.dim() {
            let reason = format!(
                "group {name:?} of {facet_type} needs cells of a higher dimension; add those first"
            );
            return Err(MeshError::invalid(reason).into());
        }
        let first = self.elements[dim].len() as u32;
        self.append(facet_type, connectivity)?;
        let group = self.extend_group(name, dim, first..self.elements[dim].len() as u32);

        let members = &mut self.groups[group].members;
        let first_copies = self.elements[dim].select(members).first_copies();
        let mut is_first = first_copies
            .into_iter()
            .zip(0..)
            .map(|(first, own)| first == own);
        members.retain(|_| is_first.next() == Some(true));
        Ok(self)
    }

    /// Adds nodes to a new or existing group. The cells must have been added before.
    pub fn with_node_group(self, name: &str, nodes: &[u32]) -> Result<Self> {
        self.with_facet_group(name, CellType::Point1, nodes)
    }

    /// Adds an array with a row for each node, which follows the nodes to their ranks.
    #[must_use]
    pub fn with_point_data(mut self, array: DataArray) -> Self {
        self.point_data.push(array);
        self
    }

    /// Adds an array with a row for each cell, which follows the cells to their ranks.
    #[must_use]
    pub fn with_cell_data(mut self, array: DataArray) -> Self {
        self.cell_data.push(array);
        self
    }

    /// Moves every node. The cells are checked when the mesh is distributed.
    #[must_use]
    pub fn map_coordinates(mut self, mut map: impl FnMut([f64; 3]) -> [f64; 3]) -> Self {
        self.coordinates.iter_mut().for_each(|x| *x = map(*x));
        self.is_checked = false;
        self
    }

    /// The number of cells.
    pub fn cell_count(&self) -> usize {
        if self.dim() == 0 {
            0
        } else {
            self.cells().len()
        }
    }

    /// The arrays with a row for each node, in input order.
    pub fn point_data(&self) -> &[DataArray] {
        &self.point_data
    }

    /// The arrays with a row for each cell, in input order.
    pub fn cell_data(&self) -> &[DataArray] {
        &self.cell_data
    }

    /// The dimension of the cells, or 0 while there are none.
    pub(super) fn dim(&self) -> usize {
        self.elements
            .iter()
            .rposition(|elements| elements.len() > 0)
            .unwrap_or(0)
    }

    pub(super) fn cells(&self) -> &Elements {
        &self.elements[self.dim()]
    }

    /// Returns the position of the group.
    pub(super) fn extend_group(
        &mut self,
        name: &str,
        dim: usize,
        members: impl IntoIterator<Item = u32>,
    ) -> usize {
        let existing = self
            .groups
            .iter()
            .position(|group| group.dim == dim && group.name == name);
        let position = existing.unwrap_or_else(|| {
            self.groups.push(GroupData {
                name: name.to_owned(),
                dim,
                members: Vec::new(),
                is_node_set: dim == 0,
            });
            self.groups.len() - 1
        });
        let all = &mut self.groups[position].members;
        all.extend(members);
        all.sort_unstable();
        all.dedup();
        position
    }

    fn append(&mut self, cell_type: CellType, connectivity: &[u32]) -> Result<(), MeshError> {
        let (length, width) = (connectivity.len(), cell_type.node_count());
        if length % width != 0 {
            return Err(MeshError::invalid(format!(
                "a connectivity of {length} nodes is no whole number of {cell_type} elements"
            )));
        }
        let elements = &mut self.elements[cell_type.dim()];
        check_count(elements.len() + length / width, "elements")?;
        elements.reserve(cell_type, length / width);
        let first_id = elements
            .ids()
            .iter()
            .max()
            .map_or(0, |highest| highest.wrapping_add(1));
        for (offset, nodes) in connectivity.chunks_exact(width).enumerate() {
            let id = first_id.wrapping_add(offset as u64);
            if let Some(&node) = nodes
                .iter()
                .find(|&&node| node as usize >= self.coordinates.len())
            {
                return Err(MeshError::MissingNode {
                    element: id,
                    node: node.into(),
                });
            }
            elements.push(cell_type, id, nodes);
        }
        Ok(())
    }
}

/// Positions are 32-bit, with the highest value set aside to mean "none".
pub(super) fn check_count(count: usize, items: &str) -> Result<(), MeshError> {
    match u32::try_from(count) {
        Ok(_) => Ok(()),
        Err(_) => Err(MeshError::TooLarge {
            items: items.to_owned(),
        }),
    }
}
