//! The numbers that the chain rule multiplies and adds.
//!
//! A path through an unused branch must contribute zero, though other factors on it may be
//! infinite or NaN. So a product carries its conditions along, and they are applied only when it
//! is added to a term with other conditions, or at the very end.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul};

use crate::expr::trace::record_nodes;
use crate::expr::{Condition, Scalar};

/// `value` where `guard` holds, and exactly zero elsewhere.
#[derive(Clone, Copy)]
pub(super) struct Guarded {
    guard: Condition,
    value: Scalar,
    /// Whether `value` is itself zero where the guard fails.
    is_gated: bool,
}

impl Guarded {
    pub(super) const ZERO: Self = Self::new(Condition::ALWAYS, Scalar::ZERO);

    pub(super) const fn new(guard: Condition, value: Scalar) -> Self {
        Self {
            guard,
            value,
            is_gated: false,
        }
    }

    pub(super) fn is_zero(self) -> bool {
        self.value.is_zero() || self.guard.is_same_as(!Condition::ALWAYS)
    }

    /// Whether this counts at every point.
    pub(super) fn is_unconditional(self) -> bool {
        !self.is_zero() && self.guard.is_same_as(Condition::ALWAYS)
    }

    pub(super) fn resolve(self) -> Scalar {
        self.gated_by(self.guard)
    }

    fn gated_by(self, part_of_guard: Condition) -> Scalar {
        if self.is_gated {
            self.value
        } else {
            part_of_guard.gate(self.value)
        }
    }
}

impl From<Scalar> for Guarded {
    fn from(value: Scalar) -> Self {
        Self::new(Condition::ALWAYS, value)
    }
}

/// A structural zero wins even over an infinite or NaN constant.
impl<T: Into<Self>> Mul<T> for Guarded {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        let other: Self = other.into();
        if self.is_zero() || other.is_zero() {
            return Self::ZERO;
        }
        let keeps_zeros =
            |x: Self, y: Self| x.is_gated && y.is_unconditional() && y.value.is_finite_constant();
        Self {
            guard: self.guard.both(other.guard),
            value: self.value * other.value,
            is_gated: keeps_zeros(self, other) || keeps_zeros(other, self),
        }
    }
}

impl Add for Guarded {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        if self.is_zero() {
            return other;
        }
        if other.is_zero() {
            return self;
        }
        if self.guard.is_same_as(other.guard) {
            return Self {
                guard: self.guard,
                value: self.value + other.value,
                is_gated: self.is_gated && other.is_gated,
            };
        }
        let [shared, own, others] = record_nodes([self.guard.0, other.guard.0], |graph, [x, y]| {
            graph.split_conditions(x, y)
        })
        .map(Condition);
        let either = !(!own).both(!others);
        Self {
            guard: shared.both(either),
            value: self.gated_by(own) + other.gated_by(others),
            is_gated: shared.is_same_as(Condition::ALWAYS),
        }
    }
}

impl AddAssign for Guarded {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Guarded {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Add::add)
    }
}
