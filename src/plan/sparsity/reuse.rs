//! What an update can keep of an earlier sparsity.
//!
//! Owned blocks keep their numbers and ghosts do not, so only rows that are owned, and all of whose
//! columns are owned, are ever kept.

use super::Sparsity;
use crate::plan::numbering::{ABSENT, Blocks, Numbering};
use crate::plan::{Elements, Pattern};

impl Sparsity {
    /// For each of the `blocks`, whether this rank's part of its row under a new pattern is the row
    /// that it has here. `block_of` is the new one.
    pub(super) fn rows_to_keep(
        &self,
        (numbering, blocks): (&Numbering, &Blocks),
        block_of: &[u32],
        pattern: &Pattern,
    ) -> Vec<bool> {
        if !self.blocks.owns_like(blocks) {
            return vec![false; blocks.len()];
        }
        let mut is_kept = self.is_local.clone();
        let mut renew = |block: u32| is_kept.get_mut(block as usize).map(|is| *is = false);
        let old_block_of = self.blocks.of_unknowns(&self.numbering);
        for (sets, others, block_of) in [
            (&self.sets, &pattern.elements, &old_block_of[..]),
            (&pattern.elements, &self.sets, block_of),
        ] {
            let stays = |set| others.contains(set) && self.numbering.places_like(numbering, set);
            for set in sets.iter().filter(|set| !stays(set)) {
                let unknowns = (0..set.len() as u32).flat_map(|element| set.unknowns(element));
                unknowns.for_each(|unknown| _ = renew(block_of[unknown]));
            }
        }
        (pattern.entries.iter()).for_each(|&(row, _)| _ = renew(block_of[row as usize]));
        is_kept.resize(blocks.len(), false);
        is_kept
    }

    /// For each block, whether its columns have the offsets in its row that they had in `earlier`.
    pub(in crate::plan) fn rows_as_in(&self, earlier: &Self) -> Vec<bool> {
        let comparable = usize::from(self.blocks.owns_like(&earlier.blocks)) * self.blocks.owned;
        let is_same = |block: usize| {
            block < comparable
                && self.rows[block].stride[1] == 0
                && self.row_columns(block) == earlier.row_columns(block)
        };
        (0..self.blocks.len()).map(is_same).collect()
    }
}

impl Blocks {
    fn owns_like(&self, other: &Self) -> bool {
        self.starts[..=self.owned] == other.starts[..=other.owned]
    }
}

impl Numbering {
    /// Whether each unknown of the elements' fields is the same owned row in both, or a ghost in
    /// both, or fixed in both. The fields must fit both local vectors.
    pub(in crate::plan) fn places_like(&self, other: &Self, set: &Elements) -> bool {
        let owned_len = self.owned_len() as u32;
        let place = |&row: &u32| (row.min(owned_len), row == ABSENT);
        self.owned_len() == other.owned_len()
            && set.parts.iter().all(|part| {
                let [own, others] = [self, other].map(|all| &all.row_of[part.field.range()]);
                own == others || own.iter().map(place).eq(others.iter().map(place))
            })
    }
}

impl Elements {
    /// For each element, whether it has an unknown in a block that is not kept.
    pub(in crate::plan) fn outside(&self, is_kept: &[bool], block_of: &[u32]) -> Vec<bool> {
        let is_renewed = |&block: &u32| is_kept.get(block as usize) == Some(&false);
        self.have_node(|unknowns| block_of[unknowns].iter().any(is_renewed))
    }
}
