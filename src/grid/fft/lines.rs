//! Transforming all lines of a block along one axis, whatever its memory order.

use crate::grid::GridElement;
use crate::grid::block::Block;

/// So many bytes of lines are gathered together, which the second-level cache holds.
const BATCH_BYTES: usize = 128 << 10;

/// Between gathered lines, so that they do not all compete for the same places in the cache.
const GAP: usize = 4;

/// Room for a batch of lines of one length.
pub(super) struct Batch<T> {
    values: Vec<T>,
    len: usize,
}

impl<T: GridElement> Batch<T> {
    pub fn new(len: usize) -> Self {
        let count = (BATCH_BYTES / size_of::<T>() / len).max(4);
        Self {
            values: vec![T::default(); count * (len + GAP)],
            len,
        }
    }

    pub fn capacity(&self) -> usize {
        self.values.len() / (self.len + GAP)
    }

    pub fn lines(&mut self, count: usize) -> impl Iterator<Item = &mut [T]> {
        let len = self.len;
        (self.values.chunks_exact_mut(len + GAP).take(count)).map(move |line| &mut line[..len])
    }

    fn like(&mut self, lines: Block<T>, axis: usize) -> Block<T> {
        assert!(lines.extents[axis] == self.len && lines.len() <= self.capacity() * self.len);
        let (mut strides, [near, far]) = ([1; 3], [(axis + 1) % 3, (axis + 2) % 3]);
        strides[near] = self.len + GAP;
        strides[far] = strides[near] * lines.extents[near];
        Block::strided(self.values.as_mut_ptr(), lines.extents, strides)
    }

    /// # Safety
    /// The lines can be read.
    pub unsafe fn gather(&mut self, lines: Block<T>, axis: usize) {
        // SAFETY: the caller's promise, and the batch holds them.
        unsafe { lines.copy_to(self.like(lines, axis)) }
    }

    /// # Safety
    /// The lines can be written.
    pub unsafe fn scatter(&mut self, lines: Block<T>, axis: usize) {
        // SAFETY: as above.
        unsafe { self.like(lines, axis).copy_to(lines) }
    }
}

/// Cuts two blocks that differ at most along `axis` into batches of lines, each with their number.
pub(super) fn batches<S: Copy, T: Copy>(
    source: Block<S>,
    target: Block<T>,
    axis: usize,
    capacity: usize,
) -> impl Iterator<Item = (Block<S>, Block<T>, usize)> {
    let mut others = [(axis + 1) % 3, (axis + 2) % 3];
    // Neighbours in memory go together, on the side where the lines themselves are not runs.
    let stride = move |other: usize| {
        if target.stride(axis) == 1 {
            source.stride(other)
        } else {
            target.stride(other)
        }
    };
    others.sort_unstable_by_key(|&other| (source.extents[other] == 1, stride(other)));
    let ([near, far], extents) = (others, source.extents);
    (0..extents[far]).flat_map(move |layer| {
        (0..extents[near]).step_by(capacity).map(move |start| {
            let range = start..extents[near].min(start + capacity);
            let source = source
                .layers(far, layer..layer + 1)
                .layers(near, range.clone());
            let target = target
                .layers(far, layer..layer + 1)
                .layers(near, range.clone());
            (source, target, range.len())
        })
    })
}
