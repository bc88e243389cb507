//! What can be sent from and received into.

use ndarray::{ArrayBase, Data, DataMut, Dimension};

use super::Element;
use super::element::{Sealed as _, Wire};
use super::pieces::Buffer;
use super::region::Region;

/// Elements to send: a slice, an array, a `Vec`, or an `ndarray` array or view with any strides,
/// by value or by reference. With the `cuda` feature, a `DeviceBuffer` is one too.
pub trait Source: sealed::Source {
    /// The type of the elements.
    type Element: Element;
}

/// A [`Source`] that can be written to.
pub trait Target: Source + sealed::Target {}

/// As the input of a reduction: take it from the output buffer.
#[derive(Clone, Copy, Debug)]
pub struct InPlace;

/// The input of a reduction: a [`Source`] or [`InPlace`].
pub trait Input<T: Element>: sealed::Input {}

impl<S: Source> Input<S::Element> for S {}
impl<T: Element> Input<T> for InPlace {}

/// Elements that a back end can use as they lie: contiguous, and not `bool`.
pub struct Plain<'a> {
    pub(super) buffer: Buffer,
    /// The shape without its first axis.
    pub(super) slice_shape: &'a [usize],
}

impl<'a> Plain<'a> {
    #[inline(always)]
    fn new<T: Element>(address: *const T, count: usize, slice_shape: &'a [usize]) -> Option<Self> {
        let buffer = Buffer::raw(std::ptr::slice_from_raw_parts(address, count));
        (T::KIND.wire != Wire::Bool && count > 0).then_some(Self {
            buffer,
            slice_shape,
        })
    }

    /// Both buffers, if `long` is `times` as long as this one along the first axis and else alike.
    #[inline(always)]
    pub(super) fn paired(self, long: Plain<'_>, times: usize) -> Option<(Buffer, Buffer)> {
        let fits = self.buffer.count.checked_mul(times) == Some(long.buffer.count)
            && self.slice_shape.iter().eq(long.slice_shape);
        fits.then_some((self.buffer, long.buffer))
    }
}

pub(super) mod sealed {
    use super::{Plain, Region};

    /// A region stays valid while its buffer is neither moved nor used in another way.
    pub trait Source {
        fn region(&self) -> Region;
        fn plain(&self) -> Option<Plain<'_>>;
    }

    pub trait Target {
        fn region_mut(&mut self) -> Region;
        fn plain_mut(&mut self) -> Option<Plain<'_>>;
    }

    pub trait Input {
        fn input(&self) -> Option<Region>;
        fn plain_input(&self) -> Option<Plain<'_>> {
            None
        }
    }

    impl<S: Source> Input for S {
        fn input(&self) -> Option<Region> {
            Some(self.region())
        }

        fn plain_input(&self) -> Option<Plain<'_>> {
            self.plain()
        }
    }

    impl Input for super::InPlace {
        fn input(&self) -> Option<Region> {
            None
        }
    }
}

macro_rules! slices {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<T: Element, $($generics)*> Source for $type {
            type Element = T;
        }

        impl<T: Element, $($generics)*> sealed::Source for $type {
            fn region(&self) -> Region {
                Region::new(self.as_ptr().cast_mut().cast(), T::KIND, &[self.len()], &[1])
            }

            fn plain(&self) -> Option<Plain<'_>> {
                Plain::new(self.as_ptr(), self.len(), &[])
            }
        }

        impl<T: Element, $($generics)*> Target for $type {}

        impl<T: Element, $($generics)*> sealed::Target for $type {
            fn region_mut(&mut self) -> Region {
                Region::new(self.as_mut_ptr().cast(), T::KIND, &[self.len()], &[1])
            }

            fn plain_mut(&mut self) -> Option<Plain<'_>> {
                Plain::new(self.as_mut_ptr(), self.len(), &[])
            }
        }
    )*};
}

slices!([] [T], [] Vec<T>, [] Box<[T]>, [const N: usize] [T; N]);

impl<S: Data<Elem: Element>, D: Dimension> Source for ArrayBase<S, D> {
    type Element = S::Elem;
}

impl<S: Data<Elem: Element>, D: Dimension> sealed::Source for ArrayBase<S, D> {
    fn plain(&self) -> Option<Plain<'_>> {
        Plain::new(
            self.as_slice()?.as_ptr(),
            self.len(),
            self.shape().get(1..)?,
        )
    }

    fn region(&self) -> Region {
        Region::new(
            self.as_ptr().cast_mut().cast(),
            S::Elem::KIND,
            self.shape(),
            self.strides(),
        )
    }
}

impl<S: DataMut<Elem: Element>, D: Dimension> Target for ArrayBase<S, D> {}

impl<S: DataMut<Elem: Element>, D: Dimension> sealed::Target for ArrayBase<S, D> {
    fn plain_mut(&mut self) -> Option<Plain<'_>> {
        Plain::new(
            self.as_slice_mut()?.as_mut_ptr(),
            self.len(),
            self.shape().get(1..)?,
        )
    }

    fn region_mut(&mut self) -> Region {
        // This gives a shared array storage of its own, which can change its strides.
        let address = self.as_mut_ptr().cast();
        Region::new(address, S::Elem::KIND, self.shape(), self.strides())
    }
}

macro_rules! references {
    ($($type:ty),*) => {$(
        impl<B: Source + ?Sized> Source for $type {
            type Element = B::Element;
        }

        impl<B: Source + ?Sized> sealed::Source for $type {
            fn region(&self) -> Region {
                B::region(self)
            }

            fn plain(&self) -> Option<Plain<'_>> {
                B::plain(self)
            }
        }
    )*};
}

references!(&B, &mut B);

impl<B: Target + ?Sized> Target for &mut B {}

impl<B: Target + ?Sized> sealed::Target for &mut B {
    fn region_mut(&mut self) -> Region {
        B::region_mut(self)
    }

    fn plain_mut(&mut self) -> Option<Plain<'_>> {
        B::plain_mut(self)
    }
}
