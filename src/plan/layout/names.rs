//! What each local unknown is called on every rank and in every partition.

use std::sync::Arc;

use crate::plan::numbering::ABSENT;

/// An unknown's name, which does not depend on the partition. Names are ordered by field, then by
/// node, then by component.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NaturalId {
    /// The field's position among those that the layout was built with.
    pub field: usize,
    /// The node's id. For a shared unknown it is its position, for a rank-local one its position
    /// plus 2³² times the rank, and in a hand-made map its entry there.
    pub node: u64,
    /// The component at that node.
    pub component: usize,
}

impl NaturalId {
    /// As it travels, which keeps the order.
    pub(super) fn packed(self) -> [u64; 3] {
        [self.field as u64, self.node, self.component as u64]
    }
}

/// A list of names, node by node, and where the local unknowns are in it.
#[derive(Clone, Debug, Default)]
pub(in crate::plan) struct Names {
    /// One for each of the layout's fields.
    pub parts: Vec<NamedNodes>,
    /// Each local unknown's position in the list, where that is not its own index.
    pub positions: Option<Vec<u32>>,
}

#[derive(Clone, Debug)]
pub(in crate::plan) struct NamedNodes {
    /// The part's own position, unless it holds further ghosts of an earlier one.
    pub field: usize,
    pub components: usize,
    pub ids: Arc<[u64]>,
}

impl NamedNodes {
    pub fn len(&self) -> usize {
        self.ids.len() * self.components
    }

    /// The names of all components at a node of this field.
    pub fn names_at(&self, node: u64) -> impl Iterator<Item = NaturalId> + use<> {
        let field = self.field;
        (0..self.components).map(move |component| NaturalId {
            field,
            node,
            component,
        })
    }
}

impl Names {
    pub fn len(&self) -> usize {
        self.parts.iter().map(NamedNodes::len).sum()
    }

    pub fn position(&self, local: usize) -> Option<usize> {
        let Some(positions) = &self.positions else {
            return Some(local);
        };
        let position = positions.get(local).filter(|&&position| position != ABSENT);
        position.map(|&position| position as usize)
    }

    pub fn of(&self, local: usize) -> Option<NaturalId> {
        let mut position = self.position(local)?;
        for part in &self.parts {
            if position < part.len() {
                return Some(NaturalId {
                    field: part.field,
                    node: part.ids[position / part.components],
                    component: position % part.components,
                });
            }
            position -= part.len();
        }
        None
    }
}
