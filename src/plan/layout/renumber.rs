//! Numbering the rows again once some have been fixed or merged into others.

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use super::Layout;
use crate::Result;
use crate::plan::numbering::{ABSENT, Blocks, Numbering, Place};

/// An owned row that gives way to another, which stays.
pub(super) struct Merge {
    pub row: u32,
    /// The other's global index, and its owner.
    pub into: u64,
    pub owner: usize,
}

/// What has become of a row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Fate {
    place: Place,
    has_stayed: u64,
}

impl Layout {
    /// The same local vector, without the owned rows that are removed. Those of them that are not
    /// merged are fixed. Collective.
    pub(super) fn renumber(&self, is_removed: &[bool], merges: &[Merge]) -> Result<Self> {
        let (comm, old, rank) = (&self.comm, &*self.numbering, self.comm.rank());
        let mut count = 0;
        let number = |&is_removed: &bool| {
            count += u32::from(!is_removed);
            if is_removed { ABSENT } else { count - 1 }
        };
        let new_row: Vec<_> = is_removed.iter().map(number).collect();
        let first = comm.offset(u64::from(count))?;
        let kept = |block| {
            old.blocks
                .rows(block)
                .filter(|&row| !is_removed[row as usize])
        };
        let widths = (0..old.blocks.owned).map(|block| kept(block).count() as u32);
        let widths: Vec<_> = widths.filter(|&width| width > 0).collect();
        let blocks = Blocks::new(widths.iter().copied(), widths.len());
        let place = |new_row: u32| Place::new(&blocks, new_row, first + u64::from(new_row), rank);

        let questions = merges.iter().map(|merge| (merge.owner, merge.into));
        let targets = comm.ask(questions, |into| {
            place(new_row[(into - old.owned.start) as usize])
        })?;
        let merged: FxHashMap<_, _> = merges.iter().map(|merge| merge.row).zip(targets).collect();
        let place_of_removed = |row| merged.get(&row).copied().unwrap_or(Place::FIXED);
        let ghost_fates = old.ask_owners(comm, |row| Fate {
            place: match new_row[row as usize] {
                ABSENT => place_of_removed(row),
                new_row => place(new_row),
            },
            has_stayed: u64::from(!is_removed[row as usize]),
        })?;

        let ghost_fate = |row: u32| ghost_fates.get(row as usize - old.owned_len());
        let globals = old
            .row_of
            .iter()
            .map(|&row| match new_row.get(row as usize) {
                Some(&ABSENT) => place_of_removed(row).index(),
                Some(&new_row) => Some(first + u64::from(new_row)),
                None => ghost_fate(row)?.place.index(),
            });
        let far = ghost_fates
            .iter()
            .map(|fate| &fate.place)
            .chain(merged.values());
        let ghosts = far.filter_map(|place| place.ghost_block(rank)).collect();
        let mut numbering = Numbering::new(comm, first, &widths, ghosts, globals)?;
        // Rollers on every node leave blocks of one width that are not the same components.
        if numbering.block_size != old.block_size {
            numbering.block_size = 1;
        }
        let has_stayed = |row: u32| match is_removed.get(row as usize) {
            Some(is_removed) => !is_removed,
            None => ghost_fate(row).is_some_and(|fate| fate.has_stayed == 1),
        };
        let primaries = self.is_primary.iter().zip(&old.row_of);
        Ok(Self {
            is_primary: primaries
                .map(|(&was, &row)| was && has_stayed(row))
                .collect(),
            numbering: numbering.into(),
            lineage: Default::default(),
            ..self.clone()
        })
    }
}
