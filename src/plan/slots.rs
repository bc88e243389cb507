//! The blocks that elements touch.

use std::borrow::Cow;

use super::Elements;
use super::numbering::ABSENT;

/// In place of a node's block, if its free components are not all in one that can be used.
const SPLIT: u32 = ABSENT - 1;

/// The slots of some elements of a set. A slot holds an *item*: a node, or a single unknown.
pub(super) struct SlotTable<'a> {
    pub slots_each: usize,
    /// Unless they are all of the set.
    pub elements: Option<Vec<u32>>,
    pub items: Cow<'a, [u32]>,
    /// The block of each item.
    pub blocks: Vec<u32>,
}

impl SlotTable<'_> {
    pub fn len(&self) -> usize {
        self.items.len() / self.slots_each
    }

    /// The element at a position in this table.
    #[inline(always)]
    pub fn element(&self, position: usize) -> usize {
        (self.elements.as_ref()).map_or(position, |elements| elements[position] as usize)
    }
}

impl Elements {
    /// Splits the `chosen` elements, or all, in two. Those in which each node's free components share
    /// a block that is `usable` get a slot for each node. The others get a slot for each unknown.
    pub(super) fn slot_tables(
        &self,
        chosen: Option<&[bool]>,
        block_of: &[u32],
        usable: impl Fn(u32) -> bool,
    ) -> [SlotTable<'_>; 2] {
        let block_of_node = |unknowns: &[u32]| {
            let mut free = unknowns.iter().copied().filter(|&block| block != ABSENT);
            match free.next() {
                Some(block) if !usable(block) || free.any(|other| other != block) => SPLIT,
                block => block.unwrap_or(ABSENT),
            }
        };
        let table = |slots_each| SlotTable {
            slots_each,
            elements: Some(Vec::new()),
            items: Cow::default(),
            blocks: Vec::new(),
        };
        let (mut by_node, mut by_unknown) = (table(self.nodes_each()), table(self.unknowns_each()));
        let mut first_items = Vec::new();
        for part in &self.parts {
            first_items.push(by_node.blocks.len() as u32);
            let nodes = block_of[part.field.range()].chunks_exact(part.field.components);
            by_node.blocks.extend(nodes.map(block_of_node));
        }
        if let ([part], None, false) = (&*self.parts, chosen, by_node.blocks.contains(&SPLIT)) {
            (by_node.elements, by_node.items) = (None, Cow::Borrowed(&*part.connectivity));
            return [by_node, by_unknown];
        }
        let is_chosen = |&element: &u32| chosen.is_none_or(|chosen| chosen[element as usize]);
        for element in (0..self.len() as u32).filter(is_chosen) {
            let (start, items) = (by_node.items.len(), by_node.items.to_mut());
            for (part, first) in self.parts.iter().zip(&first_items) {
                items.extend(part.nodes(element).iter().map(|node| first + node));
            }
            let is_split = |&item: &u32| by_node.blocks[item as usize] == SPLIT;
            let table = if items[start..].iter().any(is_split) {
                items.truncate(start);
                let unknowns = self.unknowns(element).map(|unknown| unknown as u32);
                by_unknown.items.to_mut().extend(unknowns);
                &mut by_unknown
            } else {
                &mut by_node
            };
            table.elements.get_or_insert_default().push(element);
        }
        for block in by_node.blocks.iter_mut().filter(|block| **block == SPLIT) {
            *block = ABSENT;
        }
        if by_unknown.len() > 0 {
            by_unknown.blocks = block_of.into();
        }
        [by_node, by_unknown]
    }
}
