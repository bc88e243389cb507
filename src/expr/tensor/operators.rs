//! Arithmetic and indexing of tensors.

use std::iter::Sum;
use std::ops::{
    Add, AddAssign, Div, DivAssign, Index, IndexMut, Mul, MulAssign, Neg, Sub, SubAssign,
};

use super::{Tensor, Vector};
use crate::expr::Scalar;

impl<const R: usize, const C: usize> Index<(usize, usize)> for Tensor<R, C> {
    type Output = Scalar;

    fn index(&self, place: (usize, usize)) -> &Scalar {
        &self.0[place].0
    }
}

impl<const R: usize, const C: usize> IndexMut<(usize, usize)> for Tensor<R, C> {
    fn index_mut(&mut self, place: (usize, usize)) -> &mut Scalar {
        &mut self.0[place].0
    }
}

impl<const N: usize> Index<usize> for Vector<N> {
    type Output = Scalar;

    fn index(&self, row: usize) -> &Scalar {
        &self[(row, 0)]
    }
}

impl<const N: usize> IndexMut<usize> for Vector<N> {
    fn index_mut(&mut self, row: usize) -> &mut Scalar {
        &mut self[(row, 0)]
    }
}

impl<const R: usize, const C: usize> Neg for Tensor<R, C> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<const R: usize, const K: usize, const C: usize> Mul<Tensor<K, C>> for Tensor<R, K> {
    type Output = Tensor<R, C>;

    fn mul(self, other: Tensor<K, C>) -> Tensor<R, C> {
        Tensor(self.0 * other.0)
    }
}

impl<const R: usize, const C: usize> Sum for Tensor<R, C> {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::zeros(), Add::add)
    }
}

/// Implements an operator and its assigning form from the formula for one entry.
macro_rules! entrywise {
    (
        $Op:ident::$op:ident, $Assign:ident::$assign:ident,
        |$other:ident: $Other:ty, $place:tt| $operand:expr
    ) => {
        impl<const R: usize, const C: usize> $Op<$Other> for Tensor<R, C> {
            type Output = Self;

            fn $op(self, $other: $Other) -> Self {
                Self::from_fn(|i, j| {
                    let $place = (i, j);
                    self[(i, j)].$op($operand)
                })
            }
        }

        impl<const R: usize, const C: usize> $Assign<$Other> for Tensor<R, C> {
            fn $assign(&mut self, other: $Other) {
                *self = (*self).$op(other);
            }
        }
    };
}

entrywise!(Add::add, AddAssign::add_assign, |other: Self, place| other
    [place]);
entrywise!(Sub::sub, SubAssign::sub_assign, |other: Self, place| other
    [place]);

macro_rules! scaling_by {
    ($Number:ty) => {
        entrywise!(Mul::mul, MulAssign::mul_assign, |factor: $Number, _| factor);
        entrywise!(Div::div, DivAssign::div_assign, |divisor: $Number, _| {
            divisor
        });

        impl<const R: usize, const C: usize> Mul<Tensor<R, C>> for $Number {
            type Output = Tensor<R, C>;

            fn mul(self, tensor: Tensor<R, C>) -> Tensor<R, C> {
                tensor * self
            }
        }
    };
}

scaling_by!(f64);
scaling_by!(Scalar);
