//! From the ids in a file to positions in its lists.

use std::collections::HashMap;

const ABSENT: u32 = u32::MAX;

pub(super) enum IdIndex {
    /// Ids that count up by one, as most files have.
    Consecutive {
        lowest: u64,
        count: u64,
    },
    /// Ids with few gaps.
    Table {
        lowest: u64,
        positions: Vec<u32>,
    },
    Scattered(HashMap<u64, u32>),
}

impl IdIndex {
    /// Takes fewer than 2^32 ids, and fails with the position of the first that is a repeat.
    pub fn new(ids: &[u64]) -> Result<Self, usize> {
        if ids.is_sorted_by(|id, next| id.checked_add(1) == Some(*next)) {
            return Ok(Self::Consecutive {
                lowest: ids.first().copied().unwrap_or(0),
                count: ids.len() as u64,
            });
        }
        let lowest = ids.iter().copied().min().unwrap_or(0);
        let span = ids.iter().copied().max().unwrap_or(0) - lowest;
        if span / 8 > ids.len() as u64 {
            let mut positions = HashMap::with_capacity(ids.len());
            let repeat = (0..ids.len()).find(|&k| positions.insert(ids[k], k as u32).is_some());
            return repeat.map_or(Ok(Self::Scattered(positions)), Err);
        }
        let mut positions = vec![ABSENT; span as usize + 1];
        let repeat = (0..ids.len()).find(|&k| {
            std::mem::replace(&mut positions[(ids[k] - lowest) as usize], k as u32) != ABSENT
        });
        repeat.map_or(Ok(Self::Table { lowest, positions }), Err)
    }

    #[inline(always)]
    pub fn position(&self, id: u64) -> Option<u32> {
        match self {
            Self::Consecutive { lowest, count } => {
                let offset = id.wrapping_sub(*lowest);
                (offset < *count).then_some(offset as u32)
            }
            Self::Table { lowest, positions } => {
                let offset = usize::try_from(id.checked_sub(*lowest)?).ok()?;
                positions
                    .get(offset)
                    .copied()
                    .filter(|&position| position != ABSENT)
            }
            Self::Scattered(positions) => look_up(positions, id),
        }
    }
}

/// Out of line, so that the other cases stay small in a reader's inner loop.
#[inline(never)]
fn look_up(positions: &HashMap<u64, u32>, id: u64) -> Option<u32> {
    positions.get(&id).copied()
}
