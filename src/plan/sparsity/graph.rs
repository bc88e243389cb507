//! The couplings between blocks that this rank's own pattern gives.

use crate::plan::Pattern;
use crate::plan::incidence::Buckets;
use crate::plan::numbering::ABSENT;
use crate::plan::slots::SlotTable;

pub(super) struct LocalGraph<'a> {
    tables: Vec<Table<'a>>,
    entries: Buckets,
    /// For each block, the last visit to a row that found it.
    last_seen: Vec<u32>,
    visits: u32,
}

struct Table<'a> {
    slots: SlotTable<'a>,
    around: Buckets,
    /// The same for each item, which spares most look-ups of a block.
    last_seen: Vec<u32>,
}

impl<'a> LocalGraph<'a> {
    /// It lacks the rows that are kept, if some are.
    pub fn new(
        pattern: &'a Pattern,
        block_of: &[u32],
        block_count: usize,
        is_kept: Option<&[bool]>,
    ) -> Self {
        let tables = pattern.elements.iter().flat_map(|set| {
            let needed = is_kept.map(|is_kept| set.outside(is_kept, block_of));
            set.slot_tables(needed.as_deref(), block_of, |_| true)
        });
        let tables = tables.filter(|slots| slots.len() > 0).map(|slots| Table {
            around: slots.incidence(block_count),
            last_seen: vec![0; slots.blocks.len()],
            slots,
        });
        let entries = pattern
            .entries
            .iter()
            .map(|&(row, column)| (block_of[row as usize], block_of[column as usize]));
        Self {
            tables: tables.collect(),
            entries: Buckets::new(block_count, entries),
            last_seen: vec![0; block_count],
            visits: 0,
        }
    }

    pub fn has_entries(&self, block: usize) -> bool {
        !self.entries.get(block).is_empty()
    }

    /// Replaces `columns` by the blocks that a block is coupled to, in ascending order.
    pub fn row(&mut self, block: usize, columns: &mut Vec<u32>) {
        self.visits += 1;
        columns.clear();
        let (visit, last_seen) = (self.visits, self.last_seen.as_mut_slice());
        let mut offer = |column: u32| {
            if column != ABSENT
                && std::mem::replace(&mut last_seen[column as usize], visit) != visit
            {
                columns.push(column);
            }
        };
        self.entries.get(block).iter().copied().for_each(&mut offer);
        for Table {
            slots,
            around,
            last_seen,
        } in &mut self.tables
        {
            let last_seen = last_seen.as_mut_slice();
            slots.visit(
                around.get(block),
                #[inline(always)]
                |_, _, items| {
                    for &item in items {
                        if last_seen[item as usize] != visit {
                            last_seen[item as usize] = visit;
                            offer(slots.blocks[item as usize]);
                        }
                    }
                },
            );
        }
        match columns.len() {
            ..=16 => sort_distinct::<16>(columns),
            17..=32 => sort_distinct::<32>(columns),
            _ => columns.sort_unstable(),
        }
    }
}

/// Counts the smaller ones of each, which takes no branch and is vectorised.
fn sort_distinct<const MOST: usize>(values: &mut [u32]) {
    let (mut padded, len) = ([u32::MAX; MOST], values.len());
    padded[..len].copy_from_slice(values);
    for &value in &padded[..len] {
        let rank: u32 = padded.iter().map(|&other| u32::from(other < value)).sum();
        values[rank as usize] = value;
    }
}
