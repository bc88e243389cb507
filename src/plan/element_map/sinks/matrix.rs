//! Adding element matrices.

use std::array::from_fn;
use std::hint::select_unpredictable;
use std::mem::MaybeUninit;

use super::{Lanes, Target, add_run};
use crate::plan::element_map::positions::{Class, SetPositions, ShortRow};
use crate::plan::element_map::schedule::Step;
use crate::plan::elements::Part;
use crate::plan::numbering::ABSENT;
use crate::plan::sparsity::RowPlace;
use crate::plan::{Batch, ElementMap, Sparsity};

/// Elements of more nodes go row by row through all lanes, which keeps their entries in cache.
const FEW_NODES: usize = 4;

/// How many small matrices come interleaved from the traced kernels.
const USUAL_LANES: usize = 32;

/// Takes the matrices of one [`Batch`].
pub struct MatrixSink<'a> {
    target: *mut f64,
    set: &'a SetPositions,
    sparsity: &'a Sparsity,
    block_of: &'a [u32],
    short_rows: &'a [ShortRow],
    batch: Batch<'a>,
    class: Class,
}

impl std::fmt::Debug for MatrixSink<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MatrixSink").finish_non_exhaustive()
    }
}

impl<'a> MatrixSink<'a> {
    /// Zeroes the rows that the step is the first to touch.
    ///
    /// # Safety
    /// The target holds the step's rows as `sparsity` places them, and nobody else uses them meanwhile.
    pub(in crate::plan::element_map) unsafe fn new(
        target: Target,
        map: &'a ElementMap,
        sparsity: &'a Sparsity,
        step: &Step<'a>,
    ) -> Self {
        for values in step.fresh_values {
            // SAFETY: the caller's promise.
            unsafe { target.0.add(values.start).write_bytes(0, values.len()) };
        }
        let Step { batch, class, .. } = *step;
        Self {
            target: target.0,
            set: &map.sets[batch.set],
            sparsity,
            block_of: &map.block_of,
            short_rows: &map.short_rows,
            batch,
            class,
        }
    }

    /// Adds the matrix of the batch's element number `first`, given row by row. Rows and columns of
    /// fixed unknowns are left out.
    ///
    /// Several matrices may be interleaved, as for [`VectorSink::add`](super::VectorSink::add).
    ///
    /// # Panics
    /// If `values` does not hold a whole number of matrices, or `first` is past the end.
    pub fn add(&mut self, first: usize, values: &[f64]) {
        let (set, size) = (self.set, self.set.elements.unknowns_each());
        let lanes = Lanes::new(self.batch, first, size * size, values);
        if self.class == Class::Plain {
            // SAFETY: the promise made to `new`, and the elements are plain.
            return unsafe { with_shape!(set.elements.parts[0], add_plain(self, lanes)) };
        }
        if self.class == Class::Whole {
            // SAFETY: the promise made to `new`, and their nodes are whole.
            return unsafe { self.add_whole(lanes) };
        }
        for (lane, &element) in lanes.elements.iter().enumerate() {
            if self.class == Class::ByNode {
                let pairs = set.elements.nodes_each().pow(2);
                let offsets = &set.by_node[element as usize * pairs..][..pairs];
                self.add_general(lanes, lane, || set.elements.nodes(element), offsets);
            } else {
                let position = set.irregular.partition_point(|&other| other < element);
                let offsets = &set.by_unknown[position * size * size..][..size * size];
                self.add_general(
                    lanes,
                    lane,
                    || set.elements.unknowns(element).map(|unknown| (unknown, 1)),
                    offsets,
                );
            }
        }
    }

    /// # Safety
    /// Each node of the elements is all of one block, or fixed.
    unsafe fn add_whole(&self, lanes: Lanes<'_>) {
        let mut rows = Stretch::default();
        for row_part in &self.set.elements.parts {
            let mut columns = Stretch::default();
            for column_part in &self.set.elements.parts {
                let (parts, at) = ([row_part, column_part], [rows, columns]);
                // SAFETY: the caller's promise.
                unsafe {
                    match parts.map(|part| part.field.components) {
                        [1, 1] => self.add_parts([1, 1], parts, at, lanes),
                        [2, 2] => self.add_parts([2, 2], parts, at, lanes),
                        [3, 3] => self.add_parts([3, 3], parts, at, lanes),
                        shape => self.add_parts(shape, parts, at, lanes),
                    }
                }
                columns = columns.after(column_part);
            }
            rows = rows.after(row_part);
        }
    }

    /// The rows of one part and the columns of another, with so many components each.
    ///
    /// # Safety
    /// The promises made to the sink hold, and the shapes and stretches are those of the parts.
    #[inline(always)]
    unsafe fn add_parts(
        &self,
        [height, width]: [usize; 2],
        [row_part, column_part]: [&Part; 2],
        [rows, columns]: [Stretch; 2],
        lanes: Lanes<'_>,
    ) {
        let (nodes, size) = (
            self.set.elements.nodes_each(),
            self.set.elements.unknowns_each(),
        );
        let block_of = |part: &Part, node: u32| self.block_of[part.field.index(node, 0) as usize];
        let owned = self.sparsity.blocks.owned as u32;
        for (lane, &element) in lanes.elements.iter().enumerate() {
            // Finding a few places before adding to any keeps the loads from waiting for the stores.
            for (group, column_nodes) in column_part.nodes(element).chunks(FEW_NODES).enumerate() {
                let blocks: [u32; FEW_NODES] = from_fn(|k| {
                    (column_nodes.get(k)).map_or(ABSENT, |&node| block_of(column_part, node))
                });
                for (a, &node) in row_part.nodes(element).iter().enumerate() {
                    let Some(&RowPlace { start, stride }) =
                        self.sparsity.rows.get(block_of(row_part, node) as usize)
                    else {
                        continue;
                    };
                    let (slot, b) = (element as usize * nodes + rows.slot + a, group * FEW_NODES);
                    let offsets =
                        &self.set.by_node[slot * nodes + columns.slot + b..][..column_nodes.len()];
                    let places: [_; FEW_NODES] = from_fn(|k| {
                        let (is_near, offset) = (
                            blocks[k] < owned,
                            offsets.get(k).map_or(0, |&offset| offset),
                        );
                        let first =
                            select_unpredictable(is_near, start[0], start[1]) + usize::from(offset);
                        (
                            first,
                            select_unpredictable(is_near, stride[0], stride[1]) as usize,
                        )
                    });
                    let first_entry = (rows.entry + a * height) * size + columns.entry + b * width;
                    for (k, (first, stride)) in places.into_iter().enumerate() {
                        for i in (0..height).filter(|_| blocks[k] != ABSENT) {
                            // SAFETY: the promise made to `new`, and see the parent module's docs.
                            unsafe {
                                let terms = lanes.at(lane, first_entry + i * size + k * width);
                                add_run(
                                    self.target.add(first + i * stride),
                                    terms,
                                    lanes.count,
                                    width,
                                );
                            }
                        }
                    }
                }
            }
        }
    }

    /// `slots` gives each slot's first unknown and width, and `offsets` has one for each pair.
    #[inline(always)]
    fn add_general<I, T>(
        &mut self,
        lanes: Lanes<'_>,
        lane: usize,
        slots: impl Fn() -> I,
        offsets: &[T],
    ) where
        I: Iterator<Item = (usize, usize)>,
        T: Copy + Into<u32>,
    {
        let Sparsity {
            numbering,
            blocks,
            rows,
            ..
        } = self.sparsity;
        // An unknown's block, and its place in that block.
        let locate = |unknown: usize| {
            let block = Some(self.block_of[unknown]).filter(|&block| block != ABSENT)? as usize;
            Some((
                block,
                (numbering.row_of[unknown] - blocks.starts[block]) as usize,
            ))
        };
        let (size, mut offsets) = (self.set.elements.unknowns_each(), offsets.iter());
        let mut first_row = 0;
        slots().for_each(|(row_unknown, height)| {
            let mut column = 0;
            slots().for_each(|(column_unknown, width)| {
                let offset = offsets.next().map_or(0, |&offset| offset.into() as usize);
                for k in 0..width {
                    let Some((column_block, within)) = locate(column_unknown + k) else {
                        continue;
                    };
                    let side = usize::from(column_block >= blocks.owned);
                    for i in 0..height {
                        let Some((block, row)) = locate(row_unknown + i) else {
                            continue;
                        };
                        let position = rows[block].start[side]
                            + row * rows[block].stride[side] as usize
                            + offset
                            + within;
                        // SAFETY: the promise made to `new`, and see the parent module's docs.
                        unsafe {
                            *self.target.add(position) +=
                                *lanes.at(lane, (first_row + i) * size + column + k)
                        };
                    }
                }
                column += width;
            });
            first_row += height;
        });
    }
}

/// Where a part begins among an element's nodes and among its unknowns.
#[derive(Clone, Copy, Default)]
struct Stretch {
    slot: usize,
    entry: usize,
}

impl Stretch {
    fn after(self, part: &Part) -> Self {
        Self {
            slot: self.slot + part.nodes_each,
            entry: self.entry + part.nodes_each * part.field.components,
        }
    }
}

/// # Safety
/// The elements are plain, and of this shape.
#[inline(always)]
unsafe fn add_plain(nodes: usize, components: usize, sink: &MatrixSink<'_>, lanes: Lanes<'_>) {
    let part = &sink.set.elements.parts[0];
    let rows = PlainRows {
        nodes,
        components,
        connectivity: part.connectivity.as_ptr(),
        short_rows: sink.short_rows[part.field.first..].as_ptr(),
        offsets: sink.set.by_node.as_ptr(),
        target: sink.target,
    };
    // SAFETY: the caller's promise. Each place is written before it is read.
    unsafe {
        if nodes > FEW_NODES {
            for a in 0..nodes {
                for (lane, &element) in lanes.elements.iter().enumerate() {
                    let slot = element as usize * nodes + a;
                    rows.add(
                        lanes.at(lane, 0),
                        lanes.count,
                        a,
                        rows.short_row(slot),
                        rows.offsets.add(slot * nodes),
                    );
                }
            }
            return;
        }
        // Finding a row takes a chain of loads, which would hold up the few additions to it.
        let mut places = [[MaybeUninit::uninit(); FEW_NODES]; Batch::CAPACITY];
        for (places, &element) in places.iter_mut().zip(lanes.elements) {
            prefetch(
                rows.offsets
                    .wrapping_add((element as usize + Batch::CAPACITY) * nodes * nodes),
            );
            for (a, place) in places[..nodes].iter_mut().enumerate() {
                let row = *place.write(rows.short_row(element as usize * nodes + a));
                prefetch(rows.target.wrapping_add(row.start() + 7));
            }
        }
        // A constant step frees the registers that would hold its multiples.
        if components == 1 && lanes.count == USUAL_LANES {
            rows.add_all(lanes, USUAL_LANES, &places);
        } else {
            rows.add_all(lanes, lanes.count, &places);
        }
    }
}

/// What adding plain elements needs, where no store can be taken to change it.
struct PlainRows {
    nodes: usize,
    components: usize,
    connectivity: *const u32,
    short_rows: *const ShortRow,
    offsets: *const u16,
    target: *mut f64,
}

/// Asks for the cache line at an address, which need not be valid.
#[inline(always)]
fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has SSE, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    _ = address;
}

/// Plain elements have short rows and owned columns only. For the rest, see the parent module.
impl PlainRows {
    /// # Safety
    /// The slot is that of a plain element.
    #[inline(always)]
    unsafe fn short_row(&self, slot: usize) -> ShortRow {
        // SAFETY: see above.
        unsafe {
            *self
                .short_rows
                .add(*self.connectivity.add(slot) as usize * self.components)
        }
    }

    /// # Safety
    /// The lanes hold plain elements, with these places, and `step` is the number of lanes.
    #[inline(always)]
    unsafe fn add_all(
        &self,
        lanes: Lanes<'_>,
        step: usize,
        places: &[[MaybeUninit<ShortRow>; FEW_NODES]],
    ) {
        for (lane, (places, &element)) in places.iter().zip(lanes.elements).enumerate() {
            // All addresses are loaded before the first store, so that they need not wait for it.
            // SAFETY: see above. The caller has written the places of all elements.
            unsafe {
                let mut rows = [(places[0].assume_init(), [0; FEW_NODES]); FEW_NODES];
                for (a, (row, offsets)) in rows[..self.nodes].iter_mut().enumerate() {
                    *row = places[a].assume_init();
                    (self
                        .offsets
                        .add((element as usize * self.nodes + a) * self.nodes))
                    .copy_to_nonoverlapping(offsets.as_mut_ptr(), self.nodes);
                }
                for (a, (row, offsets)) in rows[..self.nodes].iter().enumerate() {
                    self.add(lanes.at(lane, 0), step, a, *row, offsets.as_ptr());
                }
            }
        }
    }

    /// The rows of node `a`, from a matrix whose entries are `step` apart.
    ///
    /// # Safety
    /// The matrix, the row and the offsets are those of one plain element.
    #[inline(always)]
    unsafe fn add(
        &self,
        matrix: *const f64,
        step: usize,
        a: usize,
        row: ShortRow,
        offsets: *const u16,
    ) {
        let Self {
            nodes, components, ..
        } = *self;
        for b in 0..nodes {
            // SAFETY: see above.
            unsafe {
                let block = self
                    .target
                    .add(row.start())
                    .add(usize::from(*offsets.add(b)));
                for i in 0..components {
                    let terms = matrix.add(((a * components + i) * nodes + b) * components * step);
                    add_run(block.add(i * row.stride()), terms, step, components);
                }
            }
        }
    }
}
