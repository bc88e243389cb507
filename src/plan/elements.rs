//! Elements of one shape, as lists of nodes.

use std::ops::Range;
use std::sync::Arc;

use super::check;
use super::layout::FieldLayout;
use crate::Result;
use crate::comm::Comm;
use crate::error::PlanError;

/// A set of elements that all have the same number of nodes.
///
/// An element's unknowns are ordered field by field, then node by node, then by component. All of
/// them are coupled. The connectivity is shared, so clones are cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Elements {
    pub(super) parts: Vec<Part>,
}

/// The nodes on which the elements use one field.
#[derive(Clone, Debug, Eq)]
pub(super) struct Part {
    pub field: FieldLayout,
    pub nodes_each: usize,
    pub connectivity: Arc<[u32]>,
}

impl PartialEq for Part {
    fn eq(&self, other: &Self) -> bool {
        let (own, others) = (&self.connectivity, &other.connectivity);
        (self.field, self.nodes_each) == (other.field, other.nodes_each)
            && (Arc::ptr_eq(own, others) || own == others)
    }
}

impl Part {
    #[inline(always)]
    pub fn nodes(&self, element: u32) -> &[u32] {
        &self.connectivity[element as usize * self.nodes_each..][..self.nodes_each]
    }
}

impl Elements {
    /// Elements on one field. `connectivity` lists `nodes_each` of the field's nodes for each.
    pub fn new(field: FieldLayout, nodes_each: usize, connectivity: impl Into<Arc<[u32]>>) -> Self {
        Self { parts: Vec::new() }.and(field, nodes_each, connectivity)
    }

    /// The same elements, also on these nodes of a further field.
    #[must_use]
    pub fn and(
        mut self,
        field: FieldLayout,
        nodes_each: usize,
        connectivity: impl Into<Arc<[u32]>>,
    ) -> Self {
        self.parts.push(Part {
            field,
            nodes_each,
            connectivity: connectivity.into(),
        });
        self
    }

    pub(super) fn len(&self) -> usize {
        self.parts[0].connectivity.len() / self.parts[0].nodes_each.max(1)
    }

    pub(super) fn nodes_each(&self) -> usize {
        self.parts.iter().map(|part| part.nodes_each).sum()
    }

    pub(super) fn unknowns_each(&self) -> usize {
        self.parts
            .iter()
            .map(|part| part.nodes_each * part.field.components)
            .sum()
    }

    /// The first local unknown and the number of components of each node of an element.
    #[inline]
    pub(super) fn nodes(&self, element: u32) -> impl Iterator<Item = (usize, usize)> {
        self.parts.iter().flat_map(move |part| {
            part.nodes(element)
                .iter()
                .map(|&node| (part.field.index(node, 0) as usize, part.field.components))
        })
    }

    pub(super) fn unknowns(&self, element: u32) -> impl Iterator<Item = usize> {
        self.nodes(element)
            .flat_map(|(first, components)| first..first + components)
    }

    /// For each element, whether the unknowns of any of its nodes pass a test.
    pub(super) fn have_node(&self, test: impl Fn(Range<usize>) -> bool) -> Vec<bool> {
        let mut found = vec![false; self.len()];
        for part in &self.parts {
            let width = part.field.components;
            let firsts = part.field.range().step_by(width);
            let passes: Vec<_> = firsts.map(|first| test(first..first + width)).collect();
            if passes.contains(&true) {
                let elements = part.connectivity.chunks_exact(part.nodes_each);
                for (found, nodes) in found.iter_mut().zip(elements) {
                    *found = (nodes.iter()).fold(*found, |any, &node| any | passes[node as usize]);
                }
            }
        }
        found
    }

    pub(super) fn check(&self, comm: &Comm, local_len: usize) -> Result<()> {
        for Part {
            field,
            nodes_each,
            connectivity,
        } in &self.parts
        {
            let bad = |why: String| {
                let (what, rank) = ("elements".into(), comm.rank());
                Err(PlanError::Invalid { what, why, rank }.into())
            };
            if *nodes_each == 0 {
                return bad("an element needs at least one node".into());
            }
            if Some(connectivity.len()) != self.len().checked_mul(*nodes_each) {
                let (listed, count) = (connectivity.len(), self.len());
                return bad(format!(
                    "{listed} nodes are listed for {count} elements of {nodes_each}"
                ));
            }
            let (own, others) = (
                field.range(),
                self.parts.iter().filter(|part| part.field != *field),
            );
            let overlaps =
                |other: Range<usize>| own.start.max(other.start) < own.end.min(other.end);
            if own.end > local_len || others.map(|part| part.field.range()).any(overlaps) {
                return bad("their field belongs to another layout".into());
            }
            check::indices(comm, "node", connectivity, field.nodes)?;
        }
        let sizes = self
            .parts
            .iter()
            .map(|part| part.nodes_each.saturating_mul(part.field.components));
        check::fits_local(
            "unknowns of one element",
            sizes.fold(0, usize::saturating_add) as u64,
        )?;
        check::fits_local(
            "element unknowns",
            (self.len() * self.unknowns_each()) as u64,
        )
    }
}
