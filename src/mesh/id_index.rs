//! From the ids in a file to positions in its lists.

use std::collections::HashMap;

const ABSENT: u32 = u32::MAX;

pub(super) enum IdIndex {
    /// Ids with few gaps, as nearly all files have.
    Table {
        lowest: u64,
        positions: Vec<u32>,
    },
    Scattered(HashMap<u64, u32>),
}

impl IdIndex {
    /// Takes fewer than 2^32 ids, and fails with the position of the first that is a repeat.
    pub fn new(ids: &[u64]) -> Result<Self, usize> {
        let lowest = ids.iter().copied().min().unwrap_or(0);
        let span = ids.iter().copied().max().unwrap_or(0) - lowest;
        let mut index = if span / 8 <= ids.len() as u64 {
            Self::Table {
                lowest,
                positions: vec![ABSENT; span as usize + 1],
            }
        } else {
            Self::Scattered(HashMap::with_capacity(ids.len()))
        };
        for (position, &id) in ids.iter().enumerate() {
            let slot = match &mut index {
                Self::Table { lowest, positions } => &mut positions[(id - *lowest) as usize],
                Self::Scattered(positions) => positions.entry(id).or_insert(ABSENT),
            };
            if std::mem::replace(slot, position as u32) != ABSENT {
                return Err(position);
            }
        }
        Ok(index)
    }

    #[inline]
    pub fn position(&self, id: u64) -> Option<u32> {
        match self {
            Self::Table { lowest, positions } => {
                let offset = usize::try_from(id.checked_sub(*lowest)?).ok()?;
                positions
                    .get(offset)
                    .copied()
                    .filter(|&position| position != ABSENT)
            }
            Self::Scattered(positions) => positions.get(&id).copied(),
        }
    }
}
