//! The element type that nalgebra sees.

use std::ops::{Add, AddAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use num_traits::{One, Zero};

use crate::expr::Scalar;

/// A scalar with the `==` that nalgebra demands. It compares handles, so users must not get it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry(pub(super) Scalar);

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl Zero for Entry {
    fn zero() -> Self {
        Self(Scalar::ZERO)
    }

    fn is_zero(&self) -> bool {
        self.0.is_zero()
    }
}

impl One for Entry {
    fn one() -> Self {
        Self(Scalar::ONE)
    }
}

impl Neg for Entry {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

macro_rules! forward {
    ($Op:ident::$op:ident, $Assign:ident::$assign:ident) => {
        impl $Op for Entry {
            type Output = Self;

            fn $op(self, other: Self) -> Self {
                Self(self.0.$op(other.0))
            }
        }

        impl $Assign for Entry {
            fn $assign(&mut self, other: Self) {
                self.0.$assign(other.0);
            }
        }
    };
}

forward!(Add::add, AddAssign::add_assign);
forward!(Sub::sub, SubAssign::sub_assign);
forward!(Mul::mul, MulAssign::mul_assign);
