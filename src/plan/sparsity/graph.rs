//! The couplings between blocks that this rank's own pattern gives.

use crate::huge_pages;
use crate::plan::Pattern;
use crate::plan::incidence::Buckets;
use crate::plan::numbering::ABSENT;
use crate::plan::slots::SlotTable;
use crate::plan::windows::{MOST_BLOCKS, Windows, key, with_slot_count};

pub(super) struct LocalGraph {
    tables: Vec<Couplings>,
    entries: Buckets,
    /// By each block's key, the last visit to a row that found it.
    last_seen: Vec<u32>,
    visits: u32,
}

/// What the elements of one table couple.
struct Couplings {
    /// The blocks of one window after another.
    blocks: Vec<u32>,
    /// By block, one for each window that it is in.
    rows: Buckets<WindowRow>,
}

#[derive(Clone, Copy)]
struct WindowRow {
    /// A bit for each of the window's blocks that this one is coupled to. In a window of more
    /// blocks than bits, all are.
    bits: [u64; 2],
    /// The window's stretch of the blocks.
    start: u32,
    len: u32,
}

impl Couplings {
    fn new(table: &SlotTable<'_>, block_count: usize) -> Self {
        let (mut blocks, mut rows) = (Vec::new(), Vec::new());
        let mut windows = Windows::new(table, block_count);
        while let Some(window) = windows.advance() {
            let (start, len) = (blocks.len() as u32, window.blocks.len() as u32);
            let mut bits = [[0; 2]; MOST_BLOCKS];
            with_slot_count!(table.slots_each, couple(window.places, &mut bits));
            blocks.extend_from_slice(window.blocks);
            huge_pages::reserve(&mut rows, len as usize);
            rows.extend((0..len as usize).map(|place| WindowRow {
                bits: bits[place % MOST_BLOCKS],
                start,
                len,
            }));
        }
        Self {
            rows: Buckets::new(block_count, blocks.iter().copied().zip(0..))
                .map(|row| rows[row as usize]),
            blocks,
        }
    }

    /// Shows the blocks that one is coupled to, some of them more than once.
    #[inline(always)]
    fn visit(&self, block: usize, mut visit: impl FnMut(u32)) {
        for &WindowRow { bits, start, len } in self.rows.get(block) {
            let blocks = &self.blocks[start as usize..][..len as usize];
            if blocks.len() > MOST_BLOCKS {
                blocks.iter().copied().for_each(&mut visit);
                continue;
            }
            for (mut word, first) in bits.into_iter().zip([0, 64]) {
                while word != 0 {
                    visit(blocks[first + word.trailing_zeros() as usize]);
                    word &= word - 1;
                }
            }
        }
    }
}

#[inline(always)]
fn couple(slots_each: usize, places: &[u32], rows: &mut [[u64; 2]; MOST_BLOCKS]) {
    /// Looking one up is faster than shifting 128 bits.
    const SINGLE: [[u64; 2]; MOST_BLOCKS] = {
        let (mut bits, mut place) = ([[0; 2]; MOST_BLOCKS], 0);
        while place < MOST_BLOCKS {
            bits[place][place / 64] = 1 << (place % 64);
            place += 1;
        }
        bits
    };
    let union = |a: [u64; 2], b: [u64; 2]| [a[0] | b[0], a[1] | b[1]];
    for places in places.chunks_exact(slots_each) {
        let places = places.iter().map(|&place| place as usize % MOST_BLOCKS);
        let element = places
            .clone()
            .fold([0; 2], |bits, place| union(bits, SINGLE[place]));
        places.for_each(|place| rows[place] = union(rows[place], element));
    }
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
        let tables = (tables.filter(|table| table.len() > 0))
            .map(|table| Couplings::new(&table, block_count));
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
        columns.clear();
        let (visit, last_seen) = (self.visits, &mut self.last_seen[..]);
        last_seen[key(ABSENT)] = visit;
        let mut offer = |column: u32| {
            if last_seen[key(column)] != visit {
                last_seen[key(column)] = visit;
                columns.push(column);
            }
        };
        self.entries.get(block).iter().copied().for_each(&mut offer);
        for table in &self.tables {
            table.visit(block, &mut offer);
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
