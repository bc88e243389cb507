//! The even division of items into consecutive parts.

use std::num::NonZeroUsize;
use std::ops::Range;

/// Items cut into consecutive parts whose lengths differ by at most one, the longer ones first.
///
/// ```
/// use halofem::comm::{BlockRule, Threads};
///
/// let ranges = Threads::new(3).run(|comm| BlockRule::over(comm, 7).range(comm.rank()));
/// assert_eq!(ranges, [0..3, 3..5, 5..7]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockRule {
    items: u64,
    parts: u64,
}

impl BlockRule {
    /// Cuts `items` into `parts`.
    pub fn new(items: u64, parts: NonZeroUsize) -> Self {
        Self {
            items,
            parts: parts.get() as u64,
        }
    }

    /// Cuts `items` into one part for each rank.
    pub fn over(comm: &super::Comm, items: u64) -> Self {
        Self {
            items,
            parts: comm.size() as u64,
        }
    }

    /// The items of a part. It is empty for a part past the last.
    pub fn range(&self, part: usize) -> Range<u64> {
        let start = |part: u64| {
            let part = part.min(self.parts);
            part * (self.items / self.parts) + part.min(self.items % self.parts)
        };
        start(part as u64)..start((part as u64).saturating_add(1))
    }

    /// The part that holds an item, if there is such an item.
    pub fn owner(&self, item: u64) -> Option<usize> {
        if item >= self.items {
            return None;
        }
        let (short, long_parts) = (self.items / self.parts, self.items % self.parts);
        let in_long_parts = long_parts * short + long_parts;
        Some(match item.checked_sub(in_long_parts) {
            Some(rest) => long_parts + rest / short,
            None => item / (short + 1),
        } as usize)
    }
}
