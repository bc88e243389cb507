//! Numbers that change between solves without anything being traced again.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::field::{Field, Handle, ScalarField, VectorField};
use super::point::Point;
use crate::expr::Scalar;

/// A load factor, a time or a material constant. It starts at 0.
///
/// Inside a formula, read it with [`Point::parameter`]. Outside, `-0.5 * t` is an [`Amount`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter(pub(super) Handle);

/// A number plus multiples of parameters, such as `0.1 - 0.5 * t`.
#[derive(Clone, Debug, PartialEq)]
pub struct Amount {
    constant: f64,
    multiples: Vec<(f64, Parameter)>,
}

impl Amount {
    pub(super) fn trace<const D: usize>(&self, point: &Point<'_, D>) -> Scalar {
        self.constant
            + self
                .multiples
                .iter()
                .map(|&(factor, parameter)| factor * point.parameter(parameter))
                .sum::<Scalar>()
    }
}

impl From<f64> for Amount {
    fn from(constant: f64) -> Self {
        Self {
            constant,
            multiples: Vec::new(),
        }
    }
}

impl From<Parameter> for Amount {
    fn from(parameter: Parameter) -> Self {
        Self {
            constant: 0.0,
            multiples: vec![(1.0, parameter)],
        }
    }
}

macro_rules! affine_operators {
    ($($type:ty),*) => {$(
        impl<T: Into<Amount>> Add<T> for $type {
            type Output = Amount;
            fn add(self, other: T) -> Amount {
                let (left, right): (Amount, Amount) = (self.into(), other.into());
                Amount { constant: left.constant + right.constant, multiples: [left.multiples, right.multiples].concat() }
            }
        }

        impl<T: Into<Amount>> Sub<T> for $type {
            type Output = Amount;
            fn sub(self, other: T) -> Amount {
                self.add(other.into().neg())
            }
        }

        impl Mul<f64> for $type {
            type Output = Amount;
            fn mul(self, scale: f64) -> Amount {
                let Amount { constant, multiples } = self.into();
                let multiples = multiples.into_iter().map(|(factor, parameter)| (factor * scale, parameter));
                Amount { constant: constant * scale, multiples: multiples.collect() }
            }
        }

        impl Div<f64> for $type {
            type Output = Amount;
            fn div(self, divisor: f64) -> Amount {
                self.mul(divisor.recip())
            }
        }

        impl Neg for $type {
            type Output = Amount;
            fn neg(self) -> Amount {
                self * -1.0
            }
        }

        impl Add<$type> for f64 {
            type Output = Amount;
            fn add(self, other: $type) -> Amount {
                other + self
            }
        }

        impl Sub<$type> for f64 {
            type Output = Amount;
            fn sub(self, other: $type) -> Amount {
                Amount::from(self) - other
            }
        }

        impl Mul<$type> for f64 {
            type Output = Amount;
            fn mul(self, other: $type) -> Amount {
                other * self
            }
        }
    )*};
}

affine_operators!(Amount, Parameter);

/// What [`Model::fix`](super::Model::fix) takes: a number, a [`Parameter`] or an [`Amount`] for a
/// scalar field, and an array of one of them for a vector field.
pub trait Prescribed<F: Field>: sealed::Amounts<F> {}

impl<T: Into<Amount>> Prescribed<ScalarField> for T {}
impl<T: Into<Amount>, const K: usize> Prescribed<VectorField<K>> for [T; K] {}

mod sealed {
    use super::{Amount, ScalarField, VectorField};

    pub trait Amounts<F> {
        fn amounts(self) -> Vec<Amount>;
    }

    impl<T: Into<Amount>> Amounts<ScalarField> for T {
        fn amounts(self) -> Vec<Amount> {
            vec![self.into()]
        }
    }

    impl<T: Into<Amount>, const K: usize> Amounts<VectorField<K>> for [T; K] {
        fn amounts(self) -> Vec<Amount> {
            self.map(Into::into).into()
        }
    }
}
