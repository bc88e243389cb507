//! The couplings between blocks that this rank's own pattern gives.

use crate::plan::Pattern;
use crate::plan::elements::SlotTable;
use crate::plan::incidence::Buckets;
use crate::plan::numbering::ABSENT;

pub(super) struct LocalGraph {
    tables: Vec<(SlotTable, Buckets)>,
    entries: Buckets,
    /// For each block, the last row that it was found in. One more stands for absent blocks.
    last_seen: Vec<u32>,
    visits: u32,
}

impl LocalGraph {
    /// It lacks the rows that are kept, if some are.
    pub fn new(
        pattern: &Pattern,
        block_of: &[u32],
        block_count: usize,
        is_kept: Option<&[bool]>,
    ) -> Self {
        let tables = pattern.elements.iter().flat_map(|set| {
            let needed = is_kept.map(|is_kept| set.outside(is_kept, block_of));
            set.slot_tables(needed.as_deref(), block_of, |_| true)
        });
        let tables = tables
            .filter(|table| !table.elements.is_empty())
            .map(|table| {
                let incidence = table.incidence(block_count);
                (table, incidence)
            });
        let entries = pattern
            .entries
            .iter()
            .map(|&(row, column)| (block_of[row as usize], block_of[column as usize]));
        Self {
            tables: tables.collect(),
            entries: Buckets::new(block_count, entries),
            last_seen: vec![0; block_count + 1],
            visits: 0,
        }
    }

    pub fn has_entries(&self, block: usize) -> bool {
        !self.entries.get(block).is_empty()
    }

    /// Replaces `columns` by the blocks that a block is coupled to, in ascending order.
    pub fn row(&mut self, block: usize, columns: &mut Vec<u32>) {
        self.visits += 1;
        let (visit, absent, last_seen) = (
            self.visits,
            self.last_seen.len() - 1,
            self.last_seen.as_mut_slice(),
        );
        last_seen[absent] = visit;
        let candidates = self
            .tables
            .iter()
            .map(|(table, around)| around.get(block).len() * table.slots_each);
        columns.resize(
            candidates.sum::<usize>() + self.entries.get(block).len(),
            ABSENT,
        );
        let mut found = 0;
        // Whether a column is new cannot be predicted, so there is no branch on it.
        let mut offer = |candidates: &[u32]| {
            for &column in candidates {
                columns[found] = column;
                found += usize::from(
                    std::mem::replace(&mut last_seen[(column as usize).min(absent)], visit)
                        != visit,
                );
            }
        };
        offer(self.entries.get(block));
        for (table, around) in &self.tables {
            around
                .get(block)
                .iter()
                .for_each(|&position| offer(table.blocks_of(position as usize)));
        }
        columns.truncate(found);
        columns.sort_unstable();
    }
}
