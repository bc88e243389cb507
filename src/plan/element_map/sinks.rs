//! The inner loops that add element vectors and matrices.
//!
//! They run unchecked. Every node was checked against its field, and every offset was read from the
//! row that it points into, when the map was made.

use super::positions::{Class, SetPositions};
use super::schedule::Step;
use super::{Batch, ElementMap};
use crate::plan::elements::Part;
use crate::plan::numbering::ABSENT;
use crate::plan::{Elements, Sparsity};

/// An array that several threads add to, never at the same place at the same time.
#[derive(Clone, Copy)]
pub(super) struct Target(*mut f64);

// SAFETY: only sinks write through it, and making one promises exclusive use of what it writes.
unsafe impl Sync for Target {}

impl Target {
    pub fn new(array: &mut [f64]) -> Self {
        Self(array.as_mut_ptr())
    }
}

/// Calls `$function(nodes, components, ..)` with constants for the usual shapes, which lets the
/// compiler unroll its loops.
macro_rules! with_shape {
    ($part:expr, $function:ident($($argument:expr),*)) => {
        match ($part.nodes_each, $part.field.components) {
            (3, 1) => $function(3, 1, $($argument),*),
            (4, 1) => $function(4, 1, $($argument),*),
            (4, 3) => $function(4, 3, $($argument),*),
            (8, 3) => $function(8, 3, $($argument),*),
            (10, 3) => $function(10, 3, $($argument),*),
            (nodes, 1) => $function(nodes, 1, $($argument),*),
            (nodes, 2) => $function(nodes, 2, $($argument),*),
            (nodes, 3) => $function(nodes, 3, $($argument),*),
            (nodes, components) => $function(nodes, components, $($argument),*),
        }
    };
}

/// The entries of some elements, interleaved.
#[derive(Clone, Copy)]
struct Lanes<'a> {
    elements: &'a [u32],
    count: usize,
    data: *const f64,
}

impl<'a> Lanes<'a> {
    fn new(batch: Batch<'a>, first: usize, entries: usize, data: &'a [f64]) -> Self {
        let count = data.len() / entries;
        assert!(
            count > 0 && count * entries == data.len(),
            "{} values are not a multiple of an element's {entries}",
            data.len()
        );
        let elements = &batch.elements[first..];
        Self {
            elements: &elements[..count.min(elements.len())],
            count,
            data: data.as_ptr(),
        }
    }

    /// # Safety
    /// `lane` is that of one of the elements, and `entry` is less than their number of entries.
    #[inline(always)]
    unsafe fn get(self, lane: usize, entry: usize) -> f64 {
        // SAFETY: the caller's promise, and the check of the length in `new`.
        unsafe { *self.data.add(entry * self.count + lane) }
    }
}

/// Takes the vectors of one [`Batch`].
pub struct VectorSink<'a> {
    target: *mut f64,
    set: &'a Elements,
    batch: Batch<'a>,
}

impl<'a> VectorSink<'a> {
    /// # Safety
    /// The target is a local vector, whose entries of this batch nobody else uses meanwhile.
    pub(super) unsafe fn new(target: Target, set: &'a Elements, batch: Batch<'a>) -> Self {
        Self {
            target: target.0,
            set,
            batch,
        }
    }

    /// Adds the vector of the batch's element number `first`.
    ///
    /// A SIMD kernel may give the vectors of several consecutive elements, interleaved: the first
    /// entry of each, then the second, and so on. Those past the end of the batch are ignored.
    ///
    /// # Panics
    /// If `values` does not hold a whole number of vectors, or `first` is past the end.
    pub fn add(&mut self, first: usize, values: &[f64]) {
        let lanes = Lanes::new(self.batch, first, self.set.unknowns_each(), values);
        let mut entry = 0;
        for part in &self.set.parts {
            // SAFETY: the promise made to `new`; the part's entries follow the earlier parts'.
            unsafe { with_shape!(part, add_vectors(part, lanes, entry, self.target)) };
            entry += part.nodes_each * part.field.components;
        }
    }
}

#[inline(always)]
unsafe fn add_vectors(
    nodes: usize,
    components: usize,
    part: &Part,
    lanes: Lanes<'_>,
    first_entry: usize,
    target: *mut f64,
) {
    let (connectivity, first) = (part.connectivity.as_ptr(), part.field.first);
    for (lane, &element) in lanes.elements.iter().enumerate() {
        for a in 0..nodes {
            // SAFETY: see the module's docs.
            unsafe {
                let node = target.add(
                    first + *connectivity.add(element as usize * nodes + a) as usize * components,
                );
                for i in 0..components {
                    *node.add(i) += lanes.get(lane, first_entry + a * components + i);
                }
            }
        }
    }
}

/// Takes the matrices of one [`Batch`].
pub struct MatrixSink<'a> {
    target: *mut f64,
    set: &'a SetPositions,
    sparsity: &'a Sparsity,
    block_of: &'a [u32],
    batch: Batch<'a>,
    class: Class,
}

impl<'a> MatrixSink<'a> {
    /// Zeroes the rows that the step is the first to touch.
    ///
    /// # Safety
    /// The target holds the step's rows as `sparsity` places them, and nobody else uses them meanwhile.
    pub(super) unsafe fn new(
        target: Target,
        map: &'a ElementMap,
        sparsity: &'a Sparsity,
        step: &Step<'a>,
    ) -> Self {
        for &block in step.fresh_rows {
            for values in [0, 1]
                .map(|side| sparsity.row_values(block as usize, side))
                .into_iter()
                .filter(|values| !values.is_empty())
            {
                // SAFETY: the caller's promise.
                unsafe { target.0.add(values.start).write_bytes(0, values.len()) };
            }
        }
        let Step { batch, class, .. } = *step;
        Self {
            target: target.0,
            set: &map.sets[batch.set],
            sparsity,
            block_of: &map.block_of,
            batch,
            class,
        }
    }

    /// Adds the matrix of the batch's element number `first`, given row by row. Rows and columns of
    /// fixed unknowns are left out.
    ///
    /// Several matrices may be interleaved, as for [`VectorSink::add`].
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
                        // SAFETY: the promise made to `new`, and see the module's docs.
                        unsafe {
                            *self.target.add(position) +=
                                lanes.get(lane, (first_row + i) * size + column + k)
                        };
                    }
                }
                column += width;
            });
            first_row += height;
        });
    }
}

#[inline(always)]
unsafe fn add_plain(nodes: usize, components: usize, sink: &MatrixSink<'_>, lanes: Lanes<'_>) {
    let part = &sink.set.elements.parts[0];
    let (connectivity, by_node, size) = (
        part.connectivity.as_ptr(),
        sink.set.by_node.as_ptr(),
        nodes * components,
    );
    let (block_of, rows, target) = (
        &sink.block_of[part.field.first..],
        sink.sparsity.rows.as_slice(),
        sink.target,
    );
    for (lane, &element) in lanes.elements.iter().enumerate() {
        for a in 0..nodes {
            // SAFETY: see the module's docs. Plain elements have owned columns only.
            unsafe {
                let slot = element as usize * nodes + a;
                let place = rows.get_unchecked(
                    *block_of.get_unchecked(*connectivity.add(slot) as usize * components) as usize,
                );
                let (row, stride) = (target.add(place.start[0]), place.stride[0] as usize);
                for b in 0..nodes {
                    let block = row.add(usize::from(*by_node.add(slot * nodes + b)));
                    for i in 0..components {
                        for k in 0..components {
                            *block.add(i * stride + k) +=
                                lanes.get(lane, (a * components + i) * size + b * components + k);
                        }
                    }
                }
            }
        }
    }
}
