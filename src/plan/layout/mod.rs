//! The unknowns that each rank holds, their owners and their global numbers.

mod builder;
mod directory;
mod fixed;
mod hand_made;
mod lookup;
mod names;
mod prescribed;
mod renumber;
mod ties;

pub use builder::LayoutBuilder;
pub use names::NaturalId;

use std::ops::Range;
use std::sync::Arc;

use super::check;
use super::numbering::{ABSENT, Numbering};
use crate::Result;
use crate::comm::Comm;
use crate::error::PlanError;
use names::{NamedNodes, Names};

/// A rank's unknowns, in the order of its local vector, with their global numbers.
///
/// Every free unknown has one owner. Rank 0's owned unknowns are numbered first, then rank 1's and
/// so on, each in local order. A rank's other free unknowns are its ghosts. Layouts are immutable,
/// and cheap to clone.
///
/// ```
/// use halofem::plan::Layout;
///
/// let ranks = halofem::comm::Threads::new(2).run(|comm| -> halofem::Result<()> {
///     // Both ranks have node 20.
///     let layout = Layout::from_ids(comm, [&[10, 20], &[20, 30]][comm.rank()])?;
///     assert_eq!((layout.local_len(), layout.global_size()), (2, 3));
///     Ok(())
/// });
/// assert!(ranks.iter().all(Result::is_ok));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Layout {
    comm: Comm,
    fields: Arc<[FieldLayout]>,
    names: Arc<Names>,
    pub(super) numbering: Arc<Numbering>,
    /// Whether each local unknown is the one, on all ranks, that speaks for its row.
    pub(super) is_primary: Arc<[bool]>,
    /// Once unknowns have been fixed.
    twin: Option<Arc<prescribed::Twin>>,
    /// Shared by the layouts that were made from one another with no new numbering.
    lineage: Arc<()>,
}

/// Where one field lies in the local vector: node after node, each with all its components.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldLayout {
    /// Among the layout's fields.
    position: usize,
    pub(super) first: usize,
    pub(super) components: usize,
    pub(super) nodes: usize,
}

impl FieldLayout {
    fn after(earlier: &[Self], components: usize, nodes: usize) -> Result<Self> {
        let first = earlier.last().map_or(0, |last| last.range().end);
        let end = first.saturating_add(components.saturating_mul(nodes));
        check::fits_local("unknowns", end.max(components) as u64)?;
        Ok(Self {
            position: earlier.len(),
            first,
            components,
            nodes,
        })
    }

    /// The field's part of the local vector.
    pub fn range(&self) -> Range<usize> {
        self.first..self.first + self.nodes * self.components
    }

    /// The number of unknowns at each node.
    pub fn components(&self) -> usize {
        self.components
    }

    /// The local index of one component at one of the field's nodes.
    #[inline]
    pub fn index(&self, node: u32, component: usize) -> u32 {
        debug_assert!((node as usize) < self.nodes && component < self.components);
        (self.first + node as usize * self.components + component) as u32
    }
}

impl Layout {
    /// One unknown for each id. An id is any number that names the unknown on all ranks that hold
    /// it, and the lowest of those ranks owns it. Collective.
    pub fn from_ids(comm: &Comm, ids: &[u64]) -> Result<Self> {
        Self::builder(comm, ids).field(1).build()
    }

    /// Starts a layout of fields on the nodes with these ids.
    pub fn builder<'a>(comm: &Comm, node_ids: &'a [u64]) -> LayoutBuilder<'a> {
        LayoutBuilder::new(comm, node_ids)
    }

    /// The ranks that share the unknowns.
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// The fields, in the order of the local vector.
    pub fn fields(&self) -> &[FieldLayout] {
        &self.fields
    }

    /// The length of the local vector.
    pub fn local_len(&self) -> usize {
        self.numbering.row_of.len()
    }

    /// The number of free unknowns on all ranks.
    pub fn global_size(&self) -> u64 {
        self.numbering.global_size
    }

    /// The global indices that this rank owns.
    pub fn owned_range(&self) -> Range<u64> {
        self.numbering.owned.clone()
    }

    /// The global index of each local unknown, or `None` for a fixed one.
    pub fn local_to_global(&self) -> impl Iterator<Item = Option<u64>> {
        self.numbering.globals()
    }

    /// Whether this rank owns a local unknown. Nobody owns a fixed one.
    pub fn is_owned(&self, local: u32) -> bool {
        let row = self
            .numbering
            .row_of
            .get(local as usize)
            .copied()
            .unwrap_or(ABSENT);
        (row as usize) < self.numbering.owned_len()
    }

    /// The global index and the owner of each ghost, by ascending index.
    pub fn ghosts(&self) -> impl Iterator<Item = (u64, usize)> {
        self.numbering.ghosts_with_owners()
    }

    /// The name of a local unknown, unless it is out of range or absent from a hand-made map.
    pub fn natural_id(&self, local: u32) -> Option<NaturalId> {
        self.names.of(local as usize)
    }

    /// If so on all ranks, the two have the same [digest](Self::digest).
    pub(super) fn shares_rows_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.lineage, &other.lineage)
    }

    /// A sum that tells whether two layouts give each row to the same unknown. Rows that are named
    /// by their index add nothing, since those of a hand-made map need not be held. Collective.
    pub(super) fn digest(&self) -> Result<u64> {
        let rows = self.local_to_global().enumerate();
        let named = rows
            .filter(|(local, _)| self.is_primary[*local])
            .filter_map(|(local, row)| {
                let (row, name) = (row?, self.names.of(local)?);
                let components = self.names.parts[name.field].components as u64;
                let index = name
                    .node
                    .wrapping_mul(components)
                    .wrapping_add(name.component as u64);
                (name.field > 0 || index != row).then(|| check::hash((row, name)))
            });
        self.comm
            .all_reduce_value(named.fold(0, u64::wrapping_add), crate::comm::Op::Sum)
    }

    /// The nodes of a field that is this layout's, and the same on all ranks. Collective.
    pub(super) fn agreed_part(&self, field: FieldLayout) -> Result<&NamedNodes> {
        let is_own = self.fields.get(field.position) == Some(&field);
        let part = self.names.parts.get(field.position).filter(|_| is_own);
        let rank = self.comm.rank();
        let part = self
            .comm
            .agree(part.ok_or(PlanError::ForeignField { rank }.into()))?;
        check::same_everywhere(&self.comm, "the field", part.field)?;
        Ok(part)
    }
}
