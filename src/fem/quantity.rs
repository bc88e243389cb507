//! The shapes that a formula's value can have.

use nalgebra::SMatrix;

use crate::expr::{Scalar, Tensor, Vector};

/// A [`Scalar`], a [`Vector`] or a [`Tensor`].
pub trait Quantity: sealed::Quantity + Copy {
    /// Its value as a result: an `f64`, or a matrix of them.
    type Numbers: sealed::Numbers;
}

impl Quantity for Scalar {
    type Numbers = f64;
}

impl<const R: usize, const C: usize> Quantity for Tensor<R, C> {
    type Numbers = SMatrix<f64, R, C>;
}

/// An `f64`, an array of them, or an array of rows.
pub trait Constant: sealed::Constant {
    /// The same in a formula.
    type Quantity: Quantity;
}

impl Constant for f64 {
    type Quantity = Scalar;
}

impl<const N: usize> Constant for [f64; N] {
    type Quantity = Vector<N>;
}

impl<const R: usize, const C: usize> Constant for [[f64; C]; R] {
    type Quantity = Tensor<R, C>;
}

/// Entries count row by row.
pub(super) mod sealed {
    use super::{SMatrix, Scalar, Tensor};

    pub trait Quantity {
        const LEN: usize;
        fn from_entries(entry: impl Fn(usize) -> Scalar) -> Self;
        fn entries(&self) -> Vec<Scalar>;
    }

    impl Quantity for Scalar {
        const LEN: usize = 1;

        fn from_entries(entry: impl Fn(usize) -> Scalar) -> Self {
            entry(0)
        }

        fn entries(&self) -> Vec<Scalar> {
            vec![*self]
        }
    }

    impl<const R: usize, const C: usize> Quantity for Tensor<R, C> {
        const LEN: usize = R * C;

        fn from_entries(entry: impl Fn(usize) -> Scalar) -> Self {
            Self::from_fn(|row, column| entry(row * C + column))
        }

        fn entries(&self) -> Vec<Scalar> {
            (0..R * C)
                .map(|entry| self[(entry / C, entry % C)])
                .collect()
        }
    }

    pub trait Numbers {
        fn from_entries(entries: &[f64]) -> Self;
    }

    impl Numbers for f64 {
        fn from_entries(entries: &[f64]) -> Self {
            entries[0]
        }
    }

    impl<const R: usize, const C: usize> Numbers for SMatrix<f64, R, C> {
        fn from_entries(entries: &[f64]) -> Self {
            Self::from_row_slice(entries)
        }
    }

    pub trait Constant: bytemuck::Pod {}

    impl Constant for f64 {}
    impl<const N: usize> Constant for [f64; N] {}
    impl<const R: usize, const C: usize> Constant for [[f64; C]; R] {}
}
