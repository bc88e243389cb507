//! What can be sent from and received into.

use ndarray::{ArrayBase, Data, DataMut, Dimension};

use super::Element;
use super::element::Sealed as _;
use super::region::Region;

/// Elements to send: a slice, an array, a `Vec`, or an `ndarray` array or view with any strides,
/// by value or by reference.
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

pub(super) mod sealed {
    use super::Region;

    /// A region stays valid while its buffer is neither moved nor used in another way.
    pub trait Source {
        fn region(&self) -> Region;
    }

    pub trait Target {
        fn region_mut(&mut self) -> Region;
    }

    pub trait Input {
        fn input(&self) -> Option<Region>;
    }

    impl<S: Source> Input for S {
        fn input(&self) -> Option<Region> {
            Some(self.region())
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
        }

        impl<T: Element, $($generics)*> Target for $type {}

        impl<T: Element, $($generics)*> sealed::Target for $type {
            fn region_mut(&mut self) -> Region {
                Region::new(self.as_mut_ptr().cast(), T::KIND, &[self.len()], &[1])
            }
        }
    )*};
}

slices!([] [T], [] Vec<T>, [] Box<[T]>, [const N: usize] [T; N]);

impl<S: Data<Elem: Element>, D: Dimension> Source for ArrayBase<S, D> {
    type Element = S::Elem;
}

impl<S: Data<Elem: Element>, D: Dimension> sealed::Source for ArrayBase<S, D> {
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
        }
    )*};
}

references!(&B, &mut B);

impl<B: Target + ?Sized> Target for &mut B {}

impl<B: Target + ?Sized> sealed::Target for &mut B {
    fn region_mut(&mut self) -> Region {
        B::region_mut(self)
    }
}
