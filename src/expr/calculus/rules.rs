//! First and second derivatives of each function by its own operands.

use crate::expr::operation::{Binary, Unary};
use crate::expr::trace::record_node;
use crate::expr::{Condition, Scalar};

/// Below this square a norm counts as zero, well before its derivatives overflow.
const SMALLEST_SQUARE: f64 = 1e-120;

/// The derivatives of one node by its operands x and y.
#[derive(Clone, Copy)]
pub(super) struct Partials {
    /// By x, and by y.
    pub(super) first: [Scalar; 2],
    /// Twice by x, and twice by y.
    pub(super) second: [Scalar; 2],
    pub(super) mixed: Scalar,
    /// Where x is used, and where y is. Only linear nodes may leave one unused.
    pub(super) used: [Condition; 2],
}

impl Partials {
    pub(super) const NONE: Self = Self::linear(Scalar::ZERO, Scalar::ZERO);
    pub(super) const OF_SUM: Self = Self::linear(Scalar::ONE, Scalar::ONE);

    pub(super) fn of_product(x: Scalar, y: Scalar) -> Self {
        Self {
            mixed: Scalar::ONE,
            ..Self::linear(y, x)
        }
    }

    pub(super) fn of_square(x: Scalar) -> Self {
        Self::by_x(2.0 * x, 2.0.into())
    }

    pub(super) fn of_unary(function: Unary, x: Scalar, value: Scalar) -> Self {
        match function {
            Unary::Recip => Self::by_x(-value.powi(2), 2.0 * value.powi(3)),
            Unary::Sqrt => Self::by_x(0.5 / value, -0.25 * value.powi(-3)),
            Unary::Cbrt => Self::by_x(value.powi(-2) / 3.0, -2.0 / 9.0 * value.powi(-5)),
            Unary::Ln => Self::by_x(x.recip(), -x.powi(-2)),
            Unary::Exp => Self::by_x(value, value),
            Unary::Sin => Self::by_x(x.cos(), -value),
            Unary::Cos => Self::by_x(-x.sin(), -value),
            Unary::Tan => {
                let slope = 1.0 + value * value;
                Self::by_x(slope, 2.0 * value * slope)
            }
            Unary::Tanh => {
                let slope = 1.0 - value * value;
                Self::by_x(slope, -2.0 * value * slope)
            }
            Unary::Atan => {
                let slope = (1.0 + x * x).recip();
                Self::by_x(slope, -2.0 * x * slope * slope)
            }
            Unary::Abs => Self::by_x(x.sign(), Scalar::ZERO),
            Unary::Norm => {
                let reciprocal = x.at_least(SMALLEST_SQUARE).gate(value.recip());
                Self::by_x(0.5 * reciprocal, -0.25 * reciprocal.powi(3))
            }
            Unary::IsFinite => Self::NONE,
        }
    }

    pub(super) fn of_binary(function: Binary, x: Scalar, y: Scalar, value: Scalar) -> Self {
        let choice = |takes_x: Condition| Self {
            used: [takes_x, !takes_x],
            ..Self::OF_SUM
        };
        match function {
            Binary::Pow => Self::of_power(x, y, value),
            Binary::Min => choice(x.at_most(y)),
            Binary::Max => choice(x.at_least(y)),
            Binary::Gate => Self {
                used: [Condition::ALWAYS, Condition(x)],
                ..Self::linear(Scalar::ZERO, Scalar::ONE)
            },
            Binary::AtLeast | Binary::Both => Self::NONE,
        }
    }

    pub(super) fn of_remainder(order: u8, x: Scalar) -> Self {
        let lower = |by| {
            record_node([x], |graph, [x]| {
                graph.remainder(order.saturating_sub(by), x)
            })
        };
        Self::by_x(lower(1), lower(2))
    }

    fn of_power(x: Scalar, y: Scalar, value: Scalar) -> Self {
        // Dividing by x is cheaper than another power, but only right at zero if the result is
        // infinite there anyway.
        let lower = |power: Scalar, exponent: Scalar| match exponent.value() {
            Some(exponent) if exponent < 1.0 => power / x,
            _ => x.powf(exponent - 1.0),
        };
        let once = lower(value, y);
        let twice = lower(once, y - 1.0);
        let log = x.ln();
        Self {
            first: [y * once, value * log],
            second: [y * (y - 1.0) * twice, value * log * log],
            mixed: once * (1.0 + y * log),
            ..Self::NONE
        }
    }

    const fn linear(by_x: Scalar, by_y: Scalar) -> Self {
        Self {
            first: [by_x, by_y],
            second: [Scalar::ZERO; 2],
            mixed: Scalar::ZERO,
            used: [Condition::ALWAYS; 2],
        }
    }

    fn by_x(first: Scalar, second: Scalar) -> Self {
        Self {
            second: [second, Scalar::ZERO],
            ..Self::linear(first, Scalar::ZERO)
        }
    }
}
