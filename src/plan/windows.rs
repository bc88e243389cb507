//! Consecutive elements that touch few blocks between them.
//!
//! Neighbours in a mesh's order share most of their nodes. Within a window, work on pairs of nodes
//! thus fits small dense tables, and only the window's few blocks meet the large arrays.

use super::numbering::ABSENT;
use super::slots::SlotTable;

/// A window has no more blocks than this, unless it is a single element.
pub(super) const MOST_BLOCKS: usize = u128::BITS as usize;

pub(super) struct Window<'a> {
    /// The position of its first element in the table.
    pub first: usize,
    /// Each once. Fixed slots share one that is absent.
    pub blocks: &'a [u32],
    /// For each slot of each element, the index of its block among those.
    pub places: &'a [u32],
}

/// Calls `$function(count, ..)` with a constant for the usual counts of slots, which lets the
/// compiler unroll its loops.
macro_rules! with_slot_count {
    ($count:expr, $function:ident($($argument:expr),*)) => {
        match $count {
            3 => $function(3, $($argument),*),
            4 => $function(4, $($argument),*),
            8 => $function(8, $($argument),*),
            count => $function(count, $($argument),*),
        }
    };
}
pub(super) use with_slot_count;

/// Goes through a table's elements in order.
pub(super) struct Windows<'a> {
    table: &'a SlotTable<'a>,
    next: usize,
    /// By each block's key, its place in the latest window, if it is in there.
    place_of: Vec<u32>,
    blocks: Vec<u32>,
    places: Vec<u32>,
}

impl<'a> Windows<'a> {
    pub fn new(table: &'a SlotTable<'a>, block_count: usize) -> Self {
        Self {
            table,
            next: 0,
            place_of: vec![ABSENT; block_count + 1],
            blocks: Vec::new(),
            // Elements that repeat their nodes fill this before they fill the list of blocks.
            places: vec![0; table.slots_each.max(32 * MOST_BLOCKS)],
        }
    }

    pub fn advance(&mut self) -> Option<Window<'_>> {
        for block in self.blocks.drain(..) {
            self.place_of[key(block)] = ABSENT;
        }
        let (first, slots_each) = (self.next, self.table.slots_each);
        let count = with_slot_count!(slots_each, take_elements(self));
        self.next += count;
        (count > 0).then(|| Window {
            first,
            blocks: &self.blocks,
            places: &self.places[..count * slots_each],
        })
    }
}

/// A block's index in an array that starts with the absent one.
#[inline(always)]
pub(super) fn key(block: u32) -> usize {
    const { assert!(ABSENT == u32::MAX) };
    block.wrapping_add(1) as usize
}

/// Returns how many elements the window has.
#[inline(always)]
fn take_elements(slots_each: usize, windows: &mut Windows<'_>) -> usize {
    let (block_of, place_of) = (&windows.table.blocks[..], &mut windows.place_of[..]);
    let elements = windows.table.items[windows.next * slots_each..].chunks_exact(slots_each);
    let (blocks, mut count) = (&mut windows.blocks, 0);
    for (items, places) in elements.zip(windows.places.chunks_exact_mut(slots_each)) {
        for (place, &item) in places.iter_mut().zip(items) {
            let block = block_of[item as usize];
            let known = &mut place_of[key(block)];
            if *known == ABSENT {
                *known = blocks.len() as u32;
                blocks.push(block);
            }
            *place = *known;
        }
        count += 1;
        if blocks.len() + slots_each > MOST_BLOCKS {
            break;
        }
    }
    count
}
