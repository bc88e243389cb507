//! Comparisons of scalars, and choices between two values.

use std::ops::{BitAnd, BitOr, Not};

use super::operation::{Binary, Unary};
use super::{Scalar, Tensor, Variable};

/// The outcome of a comparison, which may differ from point to point.
///
/// Combine conditions with `&`, `|` and `!`, and use them with [`select`](Self::select).
/// A comparison with NaN is neither true nor false, and nor is any combination that includes it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Condition(
    /// One for true and minus one for false, so that negation is the sign of an edge.
    pub(super) Scalar,
);

impl Condition {
    pub(super) const ALWAYS: Self = Self(Scalar::ONE);

    /// `then` where this holds and `otherwise` where it does not: two scalars or two tensors.
    ///
    /// The side that is not used reaches neither the value nor any derivative, even if it is NaN
    /// or infinite. The result is NaN if the condition compared a NaN.
    ///
    /// ```
    /// use halofem::expr::{Scalar, derivative};
    ///
    /// let entropy = |x: Scalar| x.greater_than(0.0).select(x * x.ln(), 0.0);
    /// assert_eq!(derivative(entropy, Scalar::from(1.0)).value(), Some(1.0));
    /// assert_eq!(derivative(entropy, Scalar::from(0.0)).value(), Some(0.0));
    /// ```
    pub fn select<T: Branch>(self, then: T, otherwise: impl Into<T::Value>) -> T::Value {
        let (then, otherwise): (T::Value, T::Value) = (then.into(), otherwise.into());
        self.blend(then, otherwise)
    }

    fn blend<X: Variable>(self, then: X, otherwise: X) -> X {
        let pairs = then.to_entries().into_iter().zip(otherwise.to_entries());
        let entries: Vec<_> = pairs.map(|(x, y)| self.gate(x) + (!self).gate(y)).collect();
        X::from_entries(&entries)
    }

    /// `value` where this holds, and zero elsewhere.
    pub(super) fn gate(self, value: Scalar) -> Scalar {
        if value.is_zero() || self.is_same_as(Self::ALWAYS) {
            value
        } else {
            self.0.binary(Binary::Gate, value)
        }
    }

    /// Unlike `&`, this is false if either is, even if the other compared a NaN.
    pub(super) fn both(self, other: Self) -> Self {
        Self(self.0.binary(Binary::Both, other.0))
    }

    pub(super) fn is_same_as(self, other: Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        Self(-self.0)
    }
}

impl BitAnd for Condition {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }
}

impl BitOr for Condition {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }
}

impl Scalar {
    /// Whether `self >= other`.
    pub fn at_least(self, other: impl Into<Self>) -> Condition {
        Condition(self.binary(Binary::AtLeast, other.into()))
    }

    /// Whether `self <= other`.
    pub fn at_most(self, other: impl Into<Self>) -> Condition {
        other.into().at_least(self)
    }

    /// Whether `self > other`.
    pub fn greater_than(self, other: impl Into<Self>) -> Condition {
        !self.at_most(other)
    }

    /// Whether `self < other`.
    pub fn less_than(self, other: impl Into<Self>) -> Condition {
        !self.at_least(other)
    }

    pub(super) fn is_finite(self) -> Condition {
        Condition(self.unary(Unary::IsFinite))
    }
}

/// What [`Condition::select`] chooses between: an `f64`, a [`Scalar`] or a [`Tensor`].
pub trait Branch: Into<Self::Value> + sealed::Branch {
    /// The type of the choice.
    type Value: Variable;
}

impl Branch for f64 {
    type Value = Scalar;
}

impl Branch for Scalar {
    type Value = Self;
}

impl<const R: usize, const C: usize> Branch for Tensor<R, C> {
    type Value = Self;
}

mod sealed {
    use super::{Scalar, Tensor};

    pub trait Branch {}

    impl Branch for f64 {}
    impl Branch for Scalar {}
    impl<const R: usize, const C: usize> Branch for Tensor<R, C> {}
}
