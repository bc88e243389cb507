//! The inner loops that add element vectors and matrices.
//!
//! They run unchecked. Every node was checked against its field, and every offset was read from the
//! row that it points into, when the map was made.

use super::Batch;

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

mod matrix;
mod vector;

pub use matrix::MatrixSink;
pub use vector::VectorSink;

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
    unsafe fn at(self, lane: usize, entry: usize) -> *const f64 {
        // SAFETY: the caller's promise, and the check of the length in `new`.
        unsafe { self.data.add(entry * self.count + lane) }
    }
}

/// Adds `len` terms that are `step` apart to consecutive sums.
///
/// # Safety
/// All of them are in their arrays, which are distinct.
#[inline(always)]
unsafe fn add_run(sums: *mut f64, terms: *const f64, step: usize, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        // With both loads before both stores, the compiler adds a pair in one instruction.
        for pair in 0..len / 2 {
            let (sums, terms) = (sums.add(2 * pair), terms.add(2 * pair * step));
            let new = [*sums + *terms, *sums.add(1) + *terms.add(step)];
            sums.cast::<[f64; 2]>().write(new);
        }
        if len % 2 == 1 {
            *sums.add(len - 1) += *terms.add((len - 1) * step);
        }
    }
}
