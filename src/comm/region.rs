//! Strided boxes of untyped elements, and copies between them.

use std::ops::Range;

use smallvec::SmallVec;

use super::element::Kind;
use super::memory::Memory;
use super::pieces::Buffer;
use crate::Result;

pub(super) type Shape = SmallVec<[usize; 4]>;

/// Some elements of an array. Their logical order is row-major, whatever the strides.
#[derive(Debug)]
pub struct Region {
    pub(super) address: *mut u8,
    pub(super) kind: &'static Kind,
    pub(super) shape: Shape,
    /// In elements.
    pub(super) strides: SmallVec<[isize; 4]>,
    pub(super) memory: Memory,
}

// The derived one copies number by number, which shows in the time of a small collective.
impl Clone for Region {
    #[inline]
    fn clone(&self) -> Self {
        Self {
            memory: self.memory,
            ..Self::new(self.address, self.kind, &self.shape, &self.strides)
        }
    }
}

impl Region {
    #[inline]
    pub(super) fn new(
        address: *mut u8,
        kind: &'static Kind,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        Self {
            address,
            kind,
            shape: Shape::from_slice(shape),
            strides: SmallVec::from_slice(strides),
            memory: Memory::Host,
        }
    }

    #[inline]
    pub(super) fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The same shape, without gaps and in logical order, in a buffer.
    pub(super) fn dense_in(
        &self,
        Buffer {
            address, memory, ..
        }: Buffer,
    ) -> Self {
        let (mut dense, mut step) = (
            Self {
                address,
                memory,
                ..self.clone()
            },
            1_usize,
        );
        for (stride, &len) in dense.strides.iter_mut().zip(&self.shape).rev() {
            *stride = step as isize;
            step = step.wrapping_mul(len);
        }
        dense
    }

    /// The elements as they lie, if that is their logical order.
    #[inline]
    pub(super) fn contiguous(&self) -> Option<Buffer> {
        let (mut count, mut is_dense) = (1, true);
        for (&len, &stride) in self.shape.iter().zip(&self.strides).rev() {
            is_dense &= len == 1 || stride as usize == count;
            count = count.wrapping_mul(len);
        }
        (is_dense || count == 0).then_some(Buffer {
            address: self.address,
            count,
            kind: self.kind,
            memory: self.memory,
        })
    }

    /// Whether this is the shape of `whole` but for the length on one axis.
    #[inline]
    pub(super) fn is_part_of(&self, whole: &Self, axis: usize, len: usize) -> bool {
        let expected = |(index, &other): (usize, &usize)| if index == axis { len } else { other };
        self.shape
            .iter()
            .copied()
            .eq(whole.shape.iter().enumerate().map(expected))
    }

    /// Cuts an axis into pieces of `len`, which a new first axis counts.
    pub(super) fn stacked(&self, axis: usize, pieces: usize, len: usize) -> Self {
        assert!(pieces * len == self.shape[axis]);
        let mut stack = self.clone();
        stack.shape[axis] = len;
        stack.shape.insert(0, pieces);
        stack
            .strides
            .insert(0, self.strides[axis].wrapping_mul(len as isize));
        stack
    }

    fn byte_stride(&self, axis: usize) -> isize {
        self.strides[axis].wrapping_mul(self.kind.bytes as isize)
    }

    /// The range must lie within the axis.
    pub(super) fn slice(mut self, axis: usize, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.shape[axis]);
        self.address = self
            .address
            .wrapping_offset((range.start as isize).wrapping_mul(self.byte_stride(axis)));
        self.shape[axis] = range.len();
        self
    }

    pub(super) fn swap_axes(mut self, first: usize, second: usize) -> Self {
        self.shape.swap(first, second);
        self.strides.swap(first, second);
        self
    }

    /// No elements.
    pub(super) fn empty(&self) -> Self {
        Self {
            memory: self.memory,
            ..Self::new(self.address, self.kind, &[0], &[1])
        }
    }

    /// Copies the first `count` elements to a region of the same shape.
    ///
    /// # Safety
    /// As for [`Self::copy_to`].
    pub(super) unsafe fn copy_front_to(&self, target: &Self, mut count: usize) -> Result<()> {
        if count >= self.count() {
            // SAFETY: the caller's promise.
            return unsafe { self.copy_to(target) };
        }
        let mut rest = [self.clone(), target.clone()];
        for axis in 0..self.shape.len() {
            let each: usize = self.shape[axis + 1..].iter().product();
            let whole = count / each;
            let [from, to] = rest.clone().map(|region| region.slice(axis, 0..whole));
            // SAFETY: the caller's promise covers any part of the regions.
            unsafe { from.copy_to(&to) }?;
            rest = rest.map(|region| region.slice(axis, whole..whole + 1));
            count %= each;
        }
        Ok(())
    }

    /// Copies to a region of the same shape.
    ///
    /// # Safety
    /// This region is readable, the target is writable, and the two share no element.
    pub(super) unsafe fn copy_to(&self, target: &Self) -> Result<()> {
        assert!(self.shape == target.shape && self.kind == target.kind);
        if self.count() == 0 {
            return Ok(());
        }
        #[cfg(feature = "cuda")]
        if (self.memory, target.memory) != (Memory::Host, Memory::Host) {
            // SAFETY: the caller's promise.
            return unsafe { super::device::copy(self, target) };
        }
        // Axes that continue each other on both sides merge, the innermost into one run of bytes.
        let (mut run, mut loops) = (self.kind.bytes, SmallVec::<[Loop; 4]>::new());
        for axis in (0..self.shape.len())
            .rev()
            .filter(|&axis| self.shape[axis] > 1)
        {
            let (len, steps) = (
                self.shape[axis],
                [self.byte_stride(axis), target.byte_stride(axis)],
            );
            match loops.last_mut() {
                None if steps == [run as isize; 2] => run *= len,
                Some(inner)
                    if steps
                        == inner
                            .steps
                            .map(|step| step.wrapping_mul(inner.len as isize)) =>
                {
                    inner.len *= len
                }
                _ => loops.push(Loop { len, steps }),
            }
        }
        // SAFETY: the caller's promise, and the loops visit exactly the regions' elements.
        unsafe { copy(&loops, run, self.address, target.address) };
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Loop {
    len: usize,
    /// In bytes, on the source's side and the target's.
    steps: [isize; 2],
}

/// The innermost loop is first.
///
/// # Safety
/// Every run that the loops reach is readable in `from` and writable in `to`, and the two are apart.
unsafe fn copy(loops: &[Loop], run: usize, from: *const u8, to: *mut u8) {
    /// # Safety
    /// As for the whole copy.
    #[inline(always)]
    unsafe fn runs(Loop { len, steps }: Loop, run: usize, from: *const u8, to: *mut u8) {
        for index in 0..len as isize {
            // SAFETY: the promise made to `copy_to`.
            unsafe {
                to.offset(index * steps[1])
                    .copy_from_nonoverlapping(from.offset(index * steps[0]), run)
            };
        }
    }
    // SAFETY: the promise made to `copy_to`.
    unsafe {
        match *loops {
            [] => to.copy_from_nonoverlapping(from, run),
            // With a constant length, a short run is a move and not a call.
            [inner] => match run {
                1 => runs(inner, 1, from, to),
                2 => runs(inner, 2, from, to),
                4 => runs(inner, 4, from, to),
                8 => runs(inner, 8, from, to),
                16 => runs(inner, 16, from, to),
                24 => runs(inner, 24, from, to),
                32 => runs(inner, 32, from, to),
                64 => runs(inner, 64, from, to),
                128 => runs(inner, 128, from, to),
                _ => runs(inner, run, from, to),
            },
            [ref inner @ .., Loop { len, steps }] => {
                (0..len as isize).for_each(|index| {
                    copy(
                        inner,
                        run,
                        from.offset(index * steps[0]),
                        to.offset(index * steps[1]),
                    )
                });
            }
        }
    }
}
