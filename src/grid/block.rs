//! Boxes of values in memory, and copies between them.
//!
//! A block is a raw address, since MPI writes to one part of an array while we write to another.

use std::array::from_fn;
use std::mem::MaybeUninit;
use std::ops::Range;

use ndarray::ArrayRef3;

use super::pencil::dense_strides;
use super::{Axis, Pencil, streaming};

/// The side of the squares in which a copy changes the memory order.
const TILE: usize = 16;

/// All lists are in X, Y, Z order.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block<T> {
    pub first: *mut T,
    pub extents: [usize; 3],
    pub strides: [isize; 3],
}

impl<T: Copy> Block<T> {
    pub fn strided(first: *mut T, extents: [usize; 3], strides: [usize; 3]) -> Self {
        Self {
            first,
            extents,
            strides: strides.map(|stride| stride as isize),
        }
    }

    pub fn dense(first: *mut T, extents: [usize; 3], order: [Axis; 3]) -> Self {
        Self::strided(first, extents, dense_strides(extents, order))
    }

    /// All of a pencil's buffer.
    pub fn buffer(first: *mut T, pencil: &Pencil) -> Self {
        Self::dense(first, pencil.extents(), pencil.order)
    }

    /// The interior of one.
    pub fn interior(first: *mut T, pencil: &Pencil) -> Self {
        let (halo, ranges) = (pencil.margins.halo, pencil.ranges());
        Self::buffer(first, pencil)
            .part(from_fn(|axis| halo[axis]..halo[axis] + ranges[axis].len()))
    }

    /// It must only be read.
    pub fn source(array: &ArrayRef3<T>) -> Self {
        Self {
            first: array.as_ptr().cast_mut(),
            extents: array.dim().into(),
            strides: from_fn(|axis| array.strides()[axis]),
        }
    }

    pub fn target(array: &mut ArrayRef3<T>) -> Self {
        let block = Self::source(array);
        Self {
            first: array.as_mut_ptr(),
            ..block
        }
    }

    pub fn len(&self) -> usize {
        self.extents.iter().product()
    }

    pub fn stride(&self, axis: usize) -> usize {
        self.strides[axis].unsigned_abs()
    }

    /// Some layers along one axis.
    pub fn layers(mut self, axis: usize, range: Range<usize>) -> Self {
        assert!(range.is_empty() || range.end <= self.extents[axis]);
        self.first = self
            .first
            .wrapping_offset(range.start as isize * self.strides[axis]);
        self.extents[axis] = range.len();
        self
    }

    pub fn part(self, ranges: [Range<usize>; 3]) -> Self {
        (ranges.into_iter().enumerate())
            .fold(self, |block, (axis, range)| block.layers(axis, range))
    }

    /// Its memory, if that is one run in this order.
    pub fn run(&self, order: [Axis; 3]) -> Option<*mut [T]> {
        let dense = Self::dense(self.first, self.extents, order);
        (0..3)
            .all(|axis| self.extents[axis] == 1 || self.strides[axis] == dense.strides[axis])
            .then(|| std::ptr::slice_from_raw_parts_mut(self.first, self.len()))
    }

    /// The axes from fastest to slowest. Those of one layer come last.
    fn axes(&self) -> [usize; 3] {
        let mut axes = [0, 1, 2];
        axes.sort_unstable_by_key(|&axis| (self.extents[axis] == 1, self.stride(axis)));
        axes
    }

    /// # Safety
    /// This block can be read, the other can be written, and they share no element.
    pub unsafe fn copy_to(self, target: Self) {
        assert!(self.extents == target.extents);
        if self.len() == 0 {
            return;
        }
        let [fast, middle, slow] = target.axes();
        let across = Some(self.axes()[0]).filter(|&axis| axis != fast);
        let axes = [
            fast,
            across.unwrap_or(middle),
            if across == Some(slow) { middle } else { slow },
        ];
        let [mut len, mut rows, mut planes] = axes.map(|axis| self.extents[axis]);
        let [from, to] = [self, target].map(|block| axes.map(|axis| block.strides[axis]));
        let has_runs = len == 1 || (from[0], to[0]) == (1, 1);
        for (count, level) in [(&mut rows, 1), (&mut planes, 2)] {
            if !has_runs || (from[level], to[level]) != (len as isize, len as isize) {
                break;
            }
            len *= std::mem::replace(count, 1);
        }
        let streams =
            has_runs && streaming::pays(self.len() * size_of::<T>(), len * size_of::<T>());
        for plane in 0..planes as isize {
            // SAFETY: the caller's promise, and all indices are within the extents.
            unsafe {
                let (source, target) = (
                    self.first.offset(plane * from[2]),
                    target.first.offset(plane * to[2]),
                );
                if !has_runs {
                    copy_tiles(
                        (source, [from[0], from[1]]),
                        (target, [to[0], to[1]]),
                        [len, rows],
                    );
                    continue;
                }
                for row in 0..rows as isize {
                    let (source, target) =
                        (source.offset(row * from[1]), target.offset(row * to[1]));
                    match streams {
                        true => streaming::copy(source.cast(), target.cast(), len * size_of::<T>()),
                        false => source.copy_to_nonoverlapping(target, len),
                    }
                }
            }
        }
        if streams {
            streaming::finish();
        }
    }
}

/// A plane whose first axis is the target's fastest, and whose second is the source's. Each tile
/// passes through the stack, so that strides that are powers of two cannot thrash the cache.
///
/// # Safety
/// As for [`Block::copy_to`].
unsafe fn copy_tiles<T: Copy>(
    (source, from): (*mut T, [isize; 2]),
    (target, to): (*mut T, [isize; 2]),
    [len, rows]: [usize; 2],
) {
    let mut tile = [[MaybeUninit::<T>::uninit(); TILE]; TILE];
    for row in (0..rows).step_by(TILE) {
        for start in (0..len).step_by(TILE) {
            let (width, height) = (TILE.min(len - start), TILE.min(rows - row));
            let at = |[along, across]: [isize; 2], i: usize, j: usize| {
                (start + i) as isize * along + (row + j) as isize * across
            };
            // SAFETY: the caller's promise, and what is read of the tile has just been written.
            unsafe {
                for (i, line) in tile[..width].iter_mut().enumerate() {
                    if (height, from[1]) == (TILE, 1) {
                        *line = source
                            .offset(at(from, i, 0))
                            .cast::<[MaybeUninit<T>; TILE]>()
                            .read();
                    } else {
                        (0..height).for_each(|j| _ = line[j].write(*source.offset(at(from, i, j))));
                    }
                }
                for j in 0..height {
                    for (i, line) in tile[..width].iter().enumerate() {
                        *target.offset(at(to, i, j)) = line[j].assume_init();
                    }
                }
            }
        }
    }
}
