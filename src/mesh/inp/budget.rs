//! Keeps time and memory in proportion to the size of the input.

use super::fault::{Parsed, Place};

const BASE: u64 = 1 << 24;
const PER_BYTE: u64 = 16;
/// Whatever is within the budget has a 32-bit position.
const MOST: u64 = u32::MAX as u64 - 1;

/// Includes, instances, ranges and sets of sets can all make much out of little. They draw on this.
#[derive(Default)]
pub(super) struct Budget {
    input_bytes: u64,
    spent: u64,
}

impl Budget {
    pub fn add_input(&mut self, bytes: usize) {
        self.input_bytes += bytes as u64;
    }

    pub fn spend(&mut self, items: usize, on: &str, place: Place) -> Parsed<()> {
        self.spent += items as u64;
        let limit = (BASE + PER_BYTE * self.input_bytes).min(MOST);
        if self.spent > limit {
            return Err(place.over_limit(format!("the expansion of {on}"), limit));
        }
        Ok(())
    }
}
