//! One rank's part of a mesh.

use std::fmt;
use std::sync::Arc;

use super::catalogue::Catalogue;
use super::{CellBlock, DataArray, Group, Vtu, group};
use crate::Result;
use crate::comm::Comm;

/// This rank's cells, the nodes that they use, and its share of every group.
///
/// Cells follow a Hilbert curve and have a positive Jacobian. Nodes are in the order in which the
/// cells first touch them: the owned ones first, and any that only ghost cells use last. A mesh
/// never changes, and clones share their data.
///
/// ```
/// use halofem::mesh::{CellType, Mesh};
///
/// let ranks = halofem::comm::Threads::new(2).run(|comm| -> halofem::Result<()> {
///     let mesh = Mesh::grid(comm, CellType::Quad4, &[4, 4], &[1.0, 1.0])?;
///     assert_eq!(mesh.global_node_count(), 25);
///     assert_eq!(mesh.refine()?.global_node_count(), 81);
///     Ok(())
/// });
/// assert!(ranks.iter().all(Result::is_ok));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Mesh(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub comm: Comm,
    pub catalogue: Catalogue,
    /// On all ranks.
    pub node_count: u64,
    pub cell_count: u64,
    pub cut_facet_count: u64,
    pub coordinates: Vec<[f64; 3]>,
    pub node_ids: Vec<u64>,
    pub point_data: Vec<DataArray>,
    pub owned_node_count: usize,
    /// For each node of this rank's own cells, whether another rank's cells use it too.
    pub on_seam: Vec<bool>,
    pub own: Cells,
    pub ghosts: Cells,
    pub ghost_owners: Vec<Vec<usize>>,
    pub groups: Vec<Group>,
}

pub(super) struct Cells {
    pub blocks: Vec<CellBlock>,
    pub data: Vec<DataArray>,
}

impl Mesh {
    pub(super) fn new(inner: Inner) -> Self {
        Self(Arc::new(inner))
    }

    /// The ranks that share the mesh.
    pub fn comm(&self) -> &Comm {
        &self.0.comm
    }

    /// The dimension of the cells.
    pub fn dim(&self) -> usize {
        self.0.catalogue.dim
    }

    /// 2 if the whole mesh lies in a plane of constant z, otherwise 3.
    pub fn space_dim(&self) -> usize {
        self.0.catalogue.space_dim
    }

    /// The position of each local node.
    pub fn coordinates(&self) -> &[[f64; 3]] {
        &self.0.coordinates
    }

    /// The input id of each local node.
    pub fn node_ids(&self) -> &[u64] {
        &self.0.node_ids
    }

    /// The number of leading local nodes that no lower rank's own cells use.
    pub fn owned_node_count(&self) -> usize {
        self.0.owned_node_count
    }

    /// The number of distinct nodes on all ranks together.
    pub fn global_node_count(&self) -> u64 {
        self.0.node_count
    }

    /// The number of cells on all ranks together.
    pub fn global_cell_count(&self) -> u64 {
        self.0.cell_count
    }

    /// The number of facets that have cells on several ranks.
    pub fn cut_facet_count(&self) -> u64 {
        self.0.cut_facet_count
    }

    /// The id in the input of a cell, or of the cell that it was [refined](Self::refine) from.
    pub fn input_id(&self, cell_id: u64) -> u64 {
        let bits = self.0.catalogue.refinements * self.dim() as u32;
        cell_id.checked_shr(bits).unwrap_or(0)
    }

    /// This rank's own cells, in one block for each type of the whole mesh, in the same order on
    /// every rank.
    pub fn blocks(&self) -> &[CellBlock] {
        &self.0.own.blocks
    }

    /// Copies of other ranks' cells, in blocks of the same types. They are empty unless the mesh
    /// comes from [`with_ghost_layers`](Self::with_ghost_layers).
    pub fn ghost_blocks(&self) -> &[CellBlock] {
        &self.0.ghosts.blocks
    }

    /// The rank that owns each cell of a block of ghosts. It is empty if there is no such block.
    pub fn ghost_owners(&self, block: usize) -> &[usize] {
        self.0.ghost_owners.get(block).map_or(&[], Vec::as_slice)
    }

    /// The input's arrays that have a row for each local node.
    pub fn point_data(&self) -> &[DataArray] {
        &self.0.point_data
    }

    /// The input's arrays that have a row for each cell, through the blocks in their order.
    pub fn cell_data(&self) -> &[DataArray] {
        &self.0.own.data
    }

    /// The same arrays for the ghost cells.
    pub fn ghost_cell_data(&self) -> &[DataArray] {
        &self.0.ghosts.data
    }

    /// All groups of the whole mesh, in the same order on every rank.
    pub fn groups(&self) -> &[Group] {
        &self.0.groups
    }

    /// The group of this name. All ranks get the same error without communication.
    ///
    /// A name that is used in several dimensions is an error. Add the dimension to choose one, as
    /// in `"boundary:1d"`.
    pub fn group(&self, name: &str) -> Result<&Group> {
        Ok(group::find(self.groups(), name)?)
    }

    /// Starts a file for ParaView.
    pub fn vtu(&self) -> Vtu<'_> {
        Vtu::new(self)
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mesh")
            .field("dim", &self.dim())
            .field("global_node_count", &self.global_node_count())
            .field("global_cell_count", &self.global_cell_count())
            .finish_non_exhaustive()
    }
}
