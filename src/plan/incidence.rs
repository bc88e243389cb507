//! Values grouped by a small key, such as the elements around each block.

use super::elements::SlotTable;
use super::numbering::ABSENT;

#[derive(Debug)]
pub(super) struct Buckets {
    starts: Vec<usize>,
    values: Vec<u32>,
}

impl Buckets {
    /// A counting sort, which keeps the order within a key. Absent keys are left out.
    pub fn new(keys: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let pairs = pairs.filter(|&(key, _)| key != ABSENT);
        let mut starts = vec![0; keys + 2];
        pairs
            .clone()
            .for_each(|(key, _)| starts[key as usize + 2] += 1);
        (2..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
        let mut values = vec![0; starts[keys + 1]];
        pairs.for_each(|(key, value)| {
            let next = &mut starts[key as usize + 1];
            values[*next] = value;
            *next += 1;
        });
        Self { starts, values }
    }

    #[inline]
    pub fn get(&self, key: usize) -> &[u32] {
        &self.values[self.starts[key]..self.starts[key + 1]]
    }
}

impl SlotTable {
    /// The blocks of the element at a position in this table.
    #[inline]
    pub fn blocks_of(&self, position: usize) -> &[u32] {
        &self.blocks[position * self.slots_each..][..self.slots_each]
    }

    /// For each block, the positions of the elements that touch it, once for each such slot.
    pub fn incidence(&self, block_count: usize) -> Buckets {
        let elements = self.blocks.chunks_exact(self.slots_each).zip(0..);
        Buckets::new(
            block_count,
            elements
                .flat_map(|(blocks, position)| blocks.iter().map(move |&block| (block, position))),
        )
    }
}
