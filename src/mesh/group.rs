//! Named sets of cells, facets, edges or nodes, and how to find one by its name.

use super::CellBlock;
use super::catalogue::GroupHeader;
use crate::Result;
use crate::error::MeshError;

/// This rank's part of a named set of elements of one dimension.
#[derive(Clone, Debug)]
pub struct Group {
    pub(super) header: GroupHeader,
    pub(super) member_count: u64,
    pub(super) nodes: Vec<u32>,
    pub(super) cells: Vec<Vec<u32>>,
    pub(super) ghost_cells: Vec<Vec<u32>>,
    pub(super) blocks: Vec<CellBlock>,
}

impl Group {
    /// The name in the input, or the number of a group that has none.
    pub fn name(&self) -> &str {
        &self.header.name
    }

    /// The dimension of the members.
    pub fn dim(&self) -> usize {
        self.header.dim
    }

    /// The number of members on all ranks together.
    pub fn global_member_count(&self) -> u64 {
        self.member_count
    }

    /// The number of further members of the input that were dropped, since they lie on no cell.
    pub fn detached_member_count(&self) -> u64 {
        self.header.detached_count
    }

    /// The sorted local nodes that belong to a member on any rank.
    pub fn nodes(&self) -> &[u32] {
        &self.nodes
    }

    /// The sorted positions of the members in this block of the mesh. There are none unless this is
    /// a group of cells.
    ///
    /// # Panics
    ///
    /// If the mesh has no such block.
    pub fn cells(&self, block: usize) -> &[u32] {
        &self.cells[block]
    }

    /// Like [`cells`](Self::cells), in a block of [ghost cells](super::Mesh::ghost_blocks).
    ///
    /// # Panics
    ///
    /// If the mesh has no such block.
    pub fn ghost_cells(&self, block: usize) -> &[u32] {
        &self.ghost_cells[block]
    }

    /// The facets, edges or points that this rank holds, in the same list of types on every rank.
    /// A group of cells has no blocks of its own.
    ///
    /// Each member is on exactly one rank, which has an adjacent cell. A facet on the boundary is
    /// wound so that its normal points outwards; one between two cells keeps its input winding.
    pub fn blocks(&self) -> &[CellBlock] {
        &self.blocks
    }

    /// Fails if the group is empty, or lost a node or a member that belongs to no cell. Call it
    /// before applying a load. All ranks get the same answer without communication.
    pub fn check_complete(&self) -> Result<()> {
        let name = || self.name().to_owned();
        let error = match self.header {
            GroupHeader {
                detached_node: Some(node),
                ..
            } => MeshError::DetachedNode { name: name(), node },
            GroupHeader {
                detached_element: Some(element),
                ..
            } => MeshError::DetachedElement {
                name: name(),
                element,
            },
            _ if self.member_count == 0 => MeshError::EmptyGroup { name: name() },
            _ => return Ok(()),
        };
        Err(error.into())
    }

    fn qualified_name(&self) -> String {
        format!("{}:{}d", self.name(), self.dim())
    }
}

pub(super) fn find<'a>(groups: &'a [Group], name: &str) -> Result<&'a Group, MeshError> {
    let named = |name: &str| {
        groups
            .iter()
            .filter(|group| group.name() == name)
            .collect::<Vec<_>>()
    };
    match named(name)[..] {
        [group] => Ok(group),
        [] => groups
            .iter()
            .find(|group| group.qualified_name() == name)
            .ok_or_else(|| {
                let mut uses = rustc_hash::FxHashMap::<_, usize>::default();
                groups
                    .iter()
                    .for_each(|group| *uses.entry(group.name()).or_default() += 1);
                let shortest = |group: &Group| match uses[group.name()] {
                    1 => group.name().to_owned(),
                    _ => group.qualified_name(),
                };
                MeshError::UnknownGroup {
                    name: name.to_owned(),
                    known: groups.iter().map(shortest).collect(),
                }
            }),
        ref several => Err(MeshError::AmbiguousGroup {
            name: name.to_owned(),
            choices: several.iter().map(|group| group.qualified_name()).collect(),
        }),
    }
}
