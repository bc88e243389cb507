//! Looking up, for each pair of an element's slots, where the second is in the first's row.

use bytemuck::Pod;
use num_traits::{AsPrimitive, Bounded};
use rustc_hash::FxHashMap;

use crate::plan::Sparsity;
use crate::plan::numbering::ABSENT;
use crate::plan::slots::SlotTable;
use crate::plan::windows::{Window, Windows, with_slot_count};

/// A row of more columns, such as a shared unknown's, is searched and not read through.
const LONG_ROW: usize = 1024;

/// The offsets between all blocks of a window.
struct Square<'a, T> {
    sparsity: &'a Sparsity,
    /// By rows, each with a spare entry at its start. A pair that the pattern lacks has the largest value.
    offsets: Vec<T>,
    /// Where each column is in such a row. The spare entry takes those of other windows.
    entry_of: Vec<u32>,
    /// The window's columns, each with its entry in a row.
    columns: Vec<(u32, u32)>,
    /// Entries of the square, each with its offset.
    found: Vec<(usize, u32)>,
    long_rows: FxHashMap<u32, Vec<u32>>,
}

/// Sets the offsets of each element of the table, which are at its `storage_index` in the array. They
/// must be less than the largest `T`. Fails with the first element that the pattern lacks.
pub(super) fn fill<T: Pod + Bounded + PartialEq>(
    table: &SlotTable<'_>,
    sparsity: &Sparsity,
    offsets: &mut [T],
    storage_index: impl Fn(usize) -> usize + Copy,
) -> Result<(), u32>
where
    u32: AsPrimitive<T>,
{
    if table.len() == 0 {
        return Ok(());
    }
    let mut windows = Windows::new(table, sparsity.blocks.len());
    let mut square = Square {
        sparsity,
        offsets: Vec::new(),
        entry_of: vec![0; sparsity.column_count()],
        columns: Vec::new(),
        found: Vec::new(),
        long_rows: FxHashMap::default(),
    };
    while let Some(window) = windows.advance() {
        square.load(window.blocks);
        with_slot_count!(
            table.slots_each,
            copy_pairs(&window, &square.offsets, offsets, storage_index)
        )
        .map_err(|position| table.element(position) as u32)?;
    }
    Ok(())
}

#[inline(always)]
fn copy_pairs<T: Pod + Bounded + PartialEq>(
    slots_each: usize,
    window: &Window<'_>,
    square: &[T],
    offsets: &mut [T],
    storage_index: impl Fn(usize) -> usize,
) -> Result<(), usize> {
    let (len, pairs) = (window.blocks.len(), slots_each * slots_each);
    let elements = window.places.chunks_exact(slots_each).zip(window.first..);
    for (places, position) in elements.clone() {
        let offsets = &mut offsets[storage_index(position) * pairs..][..pairs];
        for (offsets, &row) in offsets.chunks_exact_mut(slots_each).zip(places) {
            let known = &square[row as usize * (len + 1) + 1..][..len];
            for (offset, &column) in offsets.iter_mut().zip(places) {
                *offset = known[column as usize];
            }
        }
    }
    // In a loop of its own, this is vectorised.
    let is_lacking = |&position: &usize| {
        let offsets = offsets[storage_index(position) * pairs..][..pairs].iter();
        offsets.fold(false, |any, &offset| any | (offset == T::max_value()))
    };
    elements
        .map(|(_, position)| position)
        .find(is_lacking)
        .map_or(Ok(()), Err)
}

impl<T: Pod + Bounded> Square<'_, T>
where
    u32: AsPrimitive<T>,
{
    /// Pairs with a fixed slot get zero.
    fn load(&mut self, blocks: &[u32]) {
        let row_len = blocks.len() + 1;
        self.columns.clear();
        let free = blocks
            .iter()
            .zip(1..)
            .filter(|&(&block, _)| block != ABSENT);
        (self.columns).extend(free.map(|(&block, entry)| (self.sparsity.column_of(block), entry)));
        (self.columns.iter()).for_each(|&(column, entry)| self.entry_of[column as usize] = entry);
        self.found.clear();
        for (row, &block) in blocks
            .iter()
            .enumerate()
            .filter(|&(_, &block)| block != ABSENT)
        {
            self.find_in_row(block, row * row_len);
        }
        (self.columns.iter()).for_each(|&(column, _)| self.entry_of[column as usize] = 0);

        self.offsets.clear();
        self.offsets.resize(blocks.len() * row_len, T::max_value());
        let offsets = &mut self.offsets[..];
        // Loading several before storing any keeps the loads from waiting for the stores.
        self.found
            .resize(self.found.len().next_multiple_of(4), (0, 0));
        for &found in self.found.as_chunks::<4>().0 {
            for (entry, offset) in found {
                offsets[entry] = offset.as_();
            }
        }
        if let Some(fixed) = blocks.iter().position(|&block| block == ABSENT) {
            offsets[fixed * row_len..][..row_len].fill(T::zeroed());
            (offsets.chunks_exact_mut(row_len)).for_each(|row| row[1 + fixed] = T::zeroed());
        }
    }

    /// The block's row starts at `first` in the square.
    #[inline(always)]
    fn find_in_row(&mut self, block: u32, first: usize) {
        let (sparsity, entry_of) = (self.sparsity, &self.entry_of[..]);
        let (own, offsets) = (sparsity.row_columns(block as usize), || {
            sparsity.offsets(block as usize)
        });
        let place = move |(column, offset): (u32, u32)| {
            (first + entry_of[column as usize] as usize, offset)
        };
        if own.len() > LONG_ROW {
            let known = (self.long_rows.entry(block))
                .or_insert_with(|| offsets().map(|(_, offset)| offset).collect());
            let search =
                |&(column, _): &(u32, u32)| Some((column, known[own.binary_search(&column).ok()?]));
            self.found
                .extend(self.columns.iter().filter_map(search).map(place));
        } else if let (Some(width), [_, 0]) =
            (sparsity.owned_width, sparsity.rows[block as usize].stride)
        {
            let columns = own.iter().enumerate();
            (self.found)
                .extend(columns.map(move |(index, &column)| place((column, index as u32 * width))));
        } else {
            offsets().for_each(|column| self.found.push(place(column)));
        }
    }
}
