//! A mesh from arrays of which each rank holds any share.

use bytemuck::Pod;
use rustc_hash::FxHashMap;

use super::assemble::Draft;
use super::catalogue::{Catalogue, Columns, GroupHeader, global_bounds, lowest, union};
use super::check::space_dim;
use super::data::check_count;
use super::directory::{Directory, Holding};
use super::patch::{Member, Patch};
use super::{CellType, DataArray, Mesh, MeshData, Partition};
use crate::Result;
use crate::comm::{Clerks, Comm, Op};
use crate::error::MeshError;

/// Whatever one rank knows of a mesh: the input of [`Mesh::from_shares`].
///
/// Nodes, cells and members of groups are named by ids, and each may be given on any rank. A cell is
/// given once. A node may be given by several ranks, with the same values. Faults are reported when
/// the mesh is made, so that all ranks learn of them.
///
/// ```
/// use halofem::comm::Threads;
/// use halofem::mesh::{CellType, Mesh, MeshShare, Partition};
///
/// Threads::new(2).run(|comm| {
///     let share = match comm.rank() {
///         0 => MeshShare::new()
///             .with_nodes(&[10, 20, 30], &[[0., 0., 0.], [1., 0., 0.], [1., 1., 0.]])
///             .with_cells(CellType::Tri3, &[7], &[10, 30, 40]),
///         _ => MeshShare::new()
///             .with_nodes(&[40], &[[0., 1., 0.]])
///             .with_cells(CellType::Tri3, &[8], &[10, 20, 30])
///             .with_facet_group("left", CellType::Line2, &[40, 10]),
///     };
///     let mesh = Mesh::from_shares(comm, share, Partition::default()).unwrap();
///     assert_eq!((mesh.global_node_count(), mesh.global_cell_count()), (4, 2));
/// });
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct MeshShare {
    nodes: Vec<(Vec<u64>, Vec<[f64; 3]>)>,
    cells: Vec<(CellType, Vec<u64>, Vec<u64>)>,
    /// Of cells, if there is no type.
    groups: Vec<(String, Option<CellType>, Vec<u64>)>,
    point_data: Vec<DataArray>,
    cell_data: Vec<DataArray>,
}

impl MeshShare {
    /// A share of nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds nodes.
    pub fn with_nodes(mut self, ids: &[u64], coordinates: &[[f64; 3]]) -> Self {
        self.nodes.push((ids.to_vec(), coordinates.to_vec()));
        self
    }

    /// Adds cells of one type, with the ids of their nodes one cell after another. All cells of a
    /// mesh have one dimension.
    pub fn with_cells(mut self, cell_type: CellType, ids: &[u64], node_ids: &[u64]) -> Self {
        self.cells
            .push((cell_type, ids.to_vec(), node_ids.to_vec()));
        self
    }

    /// Adds cells to a group.
    pub fn with_cell_group(mut self, name: &str, cell_ids: &[u64]) -> Self {
        self.groups.push((name.to_owned(), None, cell_ids.to_vec()));
        self
    }

    /// Adds facets or edges to a group, by the ids of their nodes. Repeats count once.
    pub fn with_facet_group(mut self, name: &str, facet_type: CellType, node_ids: &[u64]) -> Self {
        self.groups
            .push((name.to_owned(), Some(facet_type), node_ids.to_vec()));
        self
    }

    /// Adds nodes to a group.
    pub fn with_node_group(self, name: &str, node_ids: &[u64]) -> Self {
        self.with_facet_group(name, CellType::Point1, node_ids)
    }

    /// Adds an array with a row for each node of this share. All ranks must add the same arrays.
    pub fn with_point_data(mut self, array: DataArray) -> Self {
        self.point_data.push(array);
        self
    }

    /// Adds an array with a row for each cell of this share. All ranks must add the same arrays.
    pub fn with_cell_data(mut self, array: DataArray) -> Self {
        self.cell_data.push(array);
        self
    }

    /// The cells, with all their nodes at the origin.
    fn connect(&self, dim: usize) -> Result<MeshData, MeshError> {
        let (mut data, mut node_of, mut nodes) =
            (MeshData::new(Vec::new()), FxHashMap::default(), Vec::new());
        for (cell_type, ids, node_ids) in &self.cells {
            if cell_type.dim() != dim && !ids.is_empty() {
                let reason = format!("{cell_type} cannot be a cell of a mesh of dimension {dim}");
                return Err(MeshError::invalid(reason));
            }
            check_length(
                "the list of the cells' nodes",
                ids.len() * cell_type.node_count(),
                node_ids.len(),
            )?;
            for (&id, node_ids) in ids.iter().zip(node_ids.chunks(cell_type.node_count())) {
                nodes.clear();
                nodes.extend(node_ids.iter().map(|&id| {
                    *node_of.entry(id).or_insert_with(|| {
                        data.node_ids.push(id);
                        (data.node_ids.len() - 1) as u32
                    })
                }));
                data.elements[dim].push(*cell_type, id, &nodes);
            }
        }
        check_count(data.node_ids.len(), "nodes")?;
        check_count(data.cell_count(), "cells")?;
        DataArray::check_all(&self.cell_data, data.cell_count())?;
        for (ids, coordinates) in &self.nodes {
            check_length("the list of coordinates", ids.len(), coordinates.len())?;
        }
        DataArray::check_all(
            &self.point_data,
            self.nodes.iter().map(|(ids, _)| ids.len()).sum(),
        )?;
        for (name, facet_type, ids) in &self.groups {
            let Some(facet_type) = facet_type else {
                continue;
            };
            if facet_type.dim() >= dim || !ids.len().is_multiple_of(facet_type.node_count()) {
                let count = ids.len();
                return Err(MeshError::invalid(format!(
                    "group {name:?} has {count} nodes of {facet_type}, which are not whole facets, edges or nodes of a mesh of dimension {dim}"
                )));
            }
        }
        Ok(data)
    }

    /// Gives the cells' nodes their coordinates, and returns their rows of data. Collective.
    fn fetch_nodes(&self, comm: &Comm, data: &mut MeshData) -> Result<Vec<f64>> {
        let ids = || self.nodes.iter().flat_map(|(ids, _)| ids).copied();
        let given = ids().zip(self.nodes.iter().flat_map(|(_, coordinates)| coordinates));
        let found = fetch(
            comm,
            given.map(|(id, x)| [id, bits(x[0]), bits(x[1]), bits(x[2])]),
            &data.node_ids,
        )?;
        let cells = data.cells();
        let lacks = |cell| {
            cells
                .nodes(cell)
                .iter()
                .find(|&&node| found[node as usize].is_none())
        };
        let missing = (0..data.cell_count()).find_map(|cell| {
            let (element, node) = (cells.ids()[cell], data.node_ids[*lacks(cell)? as usize]);
            Some(MeshError::MissingNode { element, node }.into())
        });
        comm.agree(missing.map_or(Ok(()), Err))?;
        data.coordinates = found
            .into_iter()
            .flatten()
            .map(|[_, x @ ..]| x.map(f64::from_bits))
            .collect();

        let (own, width) = (
            Columns::join(&self.point_data, ids().count()),
            Columns::of(&self.point_data).width(),
        );
        let mut rows = vec![0.0; width * data.node_ids.len()];
        for column in 0..width {
            let given = ids()
                .zip(own.iter().skip(column).step_by(width))
                .map(|(id, value)| [id, bits(*value)]);
            for (node, [_, value]) in fetch(comm, given, &data.node_ids)?
                .into_iter()
                .flatten()
                .enumerate()
            {
                rows[node * width + column] = f64::from_bits(value);
            }
        }
        Ok(rows)
    }

    /// Adds all ranks' groups to the draft, and checks that no cell is given twice. Collective.
    fn add_groups(&self, comm: &Comm, draft: &mut Draft) -> Result<()> {
        let dim = draft.catalogue.dim;
        let key = |(name, facet_type, _): &(String, Option<CellType>, _)| {
            (name.clone(), facet_type.map_or(dim, CellType::dim))
        };
        let keys = Vec::from_iter(union(comm, self.groups.iter().map(key).collect())?);
        let mut cells = Vec::new();
        for group @ (_, facet_type, ids) in &self.groups {
            let number = keys.partition_point(|other| *other < key(group));
            match *facet_type {
                None => cells.extend(ids.iter().map(|&id| [id, number as u64])),
                Some(facet_type) => {
                    let member = |nodes: &[u64]| {
                        Member::new(number, facet_type, None, nodes.iter().copied())
                    };
                    draft
                        .members
                        .extend(ids.chunks(facet_type.node_count()).map(member));
                }
            }
        }
        draft.catalogue.groups = keys
            .iter()
            .map(|(name, dim)| GroupHeader::new(name, *dim, *dim == 0))
            .collect();

        let given = self.nodes.iter().flat_map(|(ids, _)| ids).map(|&id| [id]);
        let named = || {
            draft
                .members
                .iter()
                .flat_map(|member| member.nodes().iter().map(|&node| (member.group, node)))
        };
        let found = fetch(comm, given, &Vec::from_iter(named().map(|(_, node)| node)))?;
        let unknown = |kind: &str, group: u64, id: u64| {
            let name = &keys[group as usize].0;
            Err(MeshError::invalid(format!(
                "group {name:?} holds {kind} {id}, which does not exist"
            ))
            .into())
        };
        let missing = named().zip(found).find(|(_, record)| record.is_none());
        comm.agree(missing.map_or(Ok(()), |((group, node), _)| {
            unknown("node", group.into(), node)
        }))?;

        let ids = draft.patch.cells.ids();
        let (directory, holdings) = Directory::new(comm, ids)?;
        let repeats = ids
            .iter()
            .zip(holdings)
            .filter(|(_, holding)| *holding != Holding::Alone);
        if let Some(cell) = lowest(comm, &[repeats.map(|(&id, _)| id).min()])?[0] {
            return Err(MeshError::DuplicateCell { cell }.into());
        }
        let [arrived, unheld] = directory.tell_holders(cells, |&[id, _]| id)?;
        comm.agree(
            unheld
                .first()
                .map_or(Ok(()), |&[id, group]| unknown("cell", group, id)),
        )?;
        let cell_of: FxHashMap<_, _> = ids
            .iter()
            .zip(0..)
            .take_while(|_| !arrived.is_empty())
            .collect();
        draft.patch.cell_groups = arrived
            .iter()
            .map(|[id, group]| [cell_of[id], *group as u32])
            .collect();
        Ok(())
    }
}

impl Mesh {
    /// Joins the ranks' shares, checks and orients the cells, and moves each to its rank. No rank
    /// holds more than about its share and its part, unless METIS is asked for. Collective.
    pub fn from_shares(comm: &Comm, share: MeshShare, partition: Partition<'_>) -> Result<Self> {
        let [point_arrays, cell_arrays] =
            [&share.point_data, &share.cell_data].map(|arrays| Columns::of(arrays));
        comm.confirm(
            &format!(
                "a mesh with arrays {:?} and {:?}",
                point_arrays.0, cell_arrays.0
            ),
            Ok(()),
        )?;
        let given = share.cells.iter().filter(|(_, ids, _)| !ids.is_empty());
        let dim = comm.all_reduce_value(
            given
                .map(|(cell_type, ..)| cell_type.dim())
                .max()
                .unwrap_or(0),
            Op::Max,
        )?;
        if dim == 0 {
            return Err(MeshError::NoCells.into());
        }
        let mut data = comm.agree(share.connect(dim).map_err(Into::into))?;
        let point_rows = share.fetch_nodes(comm, &mut data)?;
        let space_dim = space_dim(dim, global_bounds(comm, data.coordinates.iter().copied())?);
        let checked = data.check_and_orient_in(space_dim, &vec![true; data.node_ids.len()]);
        comm.agree(checked.map_err(|defect| defect.error.into()))?;
        let mut draft = Draft {
            catalogue: Catalogue {
                dim,
                space_dim,
                point_arrays,
                cell_arrays,
                ..Catalogue::default()
            },
            patch: Patch {
                point_rows,
                cell_rows: Columns::join(&share.cell_data, data.cell_count()),
                cells: std::mem::take(&mut data.elements[dim]),
                node_ids: data.node_ids,
                coordinates: data.coordinates,
                cell_groups: Vec::new(),
            },
            ..Draft::default()
        };
        share.add_groups(comm, &mut draft)?;
        drop(share);
        partition.apply(comm, draft)?.assemble(comm)
    }
}

fn check_length(array: &str, expected: usize, found: usize) -> Result<(), MeshError> {
    let array = array.to_owned();
    (expected == found).then_some(()).ok_or(MeshError::Length {
        what: array,
        expected,
        found,
    })
}

/// The record of each wanted node, of those that any rank gives. A record starts with the node's
/// id. Collective.
fn fetch<const N: usize>(
    comm: &Comm,
    given: impl Iterator<Item = [u64; N]>,
    wanted: &[u64],
) -> Result<Vec<Option<[u64; N]>>>
where
    [u64; N]: Pod,
{
    let clerks = Clerks::new(comm, wanted.len())?;
    let mut records: Vec<_> = comm
        .deliver(given.map(|record| (clerks.of(record[0]), record)))?
        .collect();
    records.sort_unstable();
    records.dedup();
    let twice = records.array_windows().find(|[a, b]| a[0] == b[0]);
    if let Some(node) = lowest(comm, &[twice.map(|[record, _]| record[0])])?[0] {
        return Err(MeshError::DuplicateNode { node }.into());
    }
    // The answer for a node that is not there has another id.
    let answers = comm.ask(wanted.iter().map(|&id| (clerks.of(id), id)), |id| {
        records
            .binary_search_by_key(&id, |record| record[0])
            .map_or([!id; N], |at| records[at])
    })?;
    Ok(answers
        .into_iter()
        .zip(wanted)
        .map(|(record, &id)| (record[0] == id).then_some(record))
        .collect())
}

/// Equal numbers have equal bits, once the two zeros are one.
fn bits(value: f64) -> u64 {
    (value + 0.0).to_bits()
}
