//! Colouring the columns of a rank's matrix so that no two of a colour share a row.

use crate::plan::Sparsity;
use crate::plan::incidence::Buckets;
use crate::plan::numbering::ABSENT;

/// The pattern by block columns, restricted to the blocks that have local unknowns.
#[derive(Debug)]
pub(super) struct Columns {
    /// Each column's block rows, and its offset in each.
    pub rows: Buckets,
    pub offsets: Buckets,
}

impl Columns {
    pub fn new(sparsity: &Sparsity, is_held: &[bool]) -> Self {
        let held = || (0..is_held.len() as u32).filter(|&block| is_held[block as usize]);
        let mut block_of_column = vec![ABSENT; sparsity.column_count()];
        held().for_each(|block| block_of_column[sparsity.column_of(block) as usize] = block);
        let mut entries = Vec::new();
        for row in held() {
            let offsets = sparsity.offsets(row as usize);
            entries.extend(
                offsets.map(|(column, offset)| (block_of_column[column as usize], row, offset)),
            );
        }
        let (count, entries) = (is_held.len(), entries.iter());
        Self {
            rows: Buckets::new(
                count,
                entries.clone().map(|&(column, row, _)| (column, row)),
            ),
            offsets: Buckets::new(count, entries.map(|&(column, _, offset)| (column, offset))),
        }
    }

    /// Gives each column the first colour that none of its rows has yet, and empty ones none. Each
    /// pass deals out 64 colours, so that a row's colours are one word.
    pub fn colour(&self, count: usize) -> Vec<u32> {
        let mut colours = vec![ABSENT; count];
        let mut waiting: Vec<_> = (0..count)
            .filter(|&column| !self.rows.get(column).is_empty())
            .collect();
        let (mut first, mut taken_in) = (0, vec![0_u64; count]);
        while !waiting.is_empty() {
            waiting.retain(|&column| {
                let rows = || self.rows.get(column).iter().map(|&row| row as usize);
                let free = rows()
                    .fold(0, |taken, row| taken | taken_in[row])
                    .trailing_ones();
                if free < u64::BITS {
                    rows().for_each(|row| taken_in[row] |= 1 << free);
                    colours[column] = first + free;
                }
                free == u64::BITS
            });
            taken_in.fill(0);
            first += u64::BITS;
        }
        colours
    }
}
