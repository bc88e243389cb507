//! The number type that formulas are written in.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::graph::{Edge, Node};
use super::operation::{Binary, Unary};
use super::trace::record_node;

/// A real number in a formula: a constant, or a symbol for a value that is known only later.
///
/// It mixes with `f64` on either side of an operator.
///
/// ```
/// use halofem::expr::Scalar;
///
/// let x = Scalar::from(3.0);
/// assert_eq!((1.0 + (x.powi(2) + 16.0).sqrt() / 2.0).value(), Some(3.5));
/// ```
///
/// A symbol belongs to the closure and the thread that it was handed to. Using it in another
/// formula makes that one fail with [`ExprError::ForeignScalar`](crate::error::ExprError).
///
/// A symbol has no value to compare, so scalars have no `==` or `<`. For formulas with cases, use
/// [`min`](Self::min), [`max`](Self::max), or a comparison such as [`at_least`](Self::at_least).
///
/// ```compile_fail,E0369
/// let x = halofem::expr::Scalar::from(3.0);
/// let same = x == x;
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Scalar(pub(super) Repr);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repr {
    Constant(f64),
    Symbol { trace: u64, edge: Edge },
}

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $method:ident => $function:ident,)*) => {$(
        $(#[$doc])*
        pub fn $method(self) -> Self {
            self.unary(Unary::$function)
        }
    )*};
}

impl Scalar {
    pub(super) const ZERO: Self = Self(Repr::Constant(0.0));
    pub(super) const ONE: Self = Self(Repr::Constant(1.0));

    /// A leaf of the current trace that has its own value in each lane.
    pub(crate) fn input(index: usize) -> Self {
        record_node([], |graph, []| graph.intern(Node::Input(index)))
    }

    /// A leaf of the current trace that is the same in all lanes, and may change between runs.
    pub(crate) fn parameter(index: usize) -> Self {
        record_node([], |graph, []| graph.intern(Node::Parameter(index)))
    }

    /// The number, if this is a constant.
    pub fn value(self) -> Option<f64> {
        match self.0 {
            Repr::Constant(value) => Some(value),
            Repr::Symbol { .. } => None,
        }
    }

    unary_methods! {
        /// One divided by this.
        recip => Recip,
        /// The square root.
        sqrt => Sqrt,
        /// The cube root.
        cbrt => Cbrt,
        /// The natural logarithm.
        ln => Ln,
        /// The exponential.
        exp => Exp,
        /// The sine of an angle in radians.
        sin => Sin,
        /// The cosine of an angle in radians.
        cos => Cos,
        /// The tangent of an angle in radians.
        tan => Tan,
        /// The hyperbolic tangent.
        tanh => Tanh,
        /// The arctangent, in radians.
        atan => Atan,
        /// The absolute value. Its derivative at zero is one.
        abs => Abs,
    }

    /// This to an integer power.
    pub fn powi(self, exponent: i32) -> Self {
        self.powf(f64::from(exponent))
    }

    /// This to a real power, which may itself be a symbol.
    pub fn powf(self, exponent: impl Into<Self>) -> Self {
        self.binary(Binary::Pow, exponent.into())
    }

    /// The smaller of the two, or NaN if either is. At a tie the derivative is that of `self`.
    pub fn min(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Min, other.into())
    }

    /// The larger of the two, or NaN if either is. At a tie the derivative is that of `self`.
    pub fn max(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Max, other.into())
    }

    pub(super) fn is_zero(self) -> bool {
        self.value() == Some(0.0)
    }

    pub(super) fn is_finite_constant(self) -> bool {
        self.value().is_some_and(f64::is_finite)
    }

    /// One from zero upwards, and minus one below.
    pub(super) fn sign(self) -> Self {
        self.at_least(0.0).0
    }

    pub(super) fn unary(self, function: Unary) -> Self {
        match self.value() {
            Some(x) => function.evaluate(x).into(),
            None => record_node([self], |graph, [x]| graph.unary(function, x)),
        }
    }

    pub(super) fn binary(self, function: Binary, other: Self) -> Self {
        match self.value().zip(other.value()) {
            Some((x, y)) => function.evaluate(x, y).into(),
            None => record_node([self, other], |graph, [x, y]| graph.binary(function, x, y)),
        }
    }
}

impl From<f64> for Scalar {
    fn from(value: f64) -> Self {
        Self(Repr::Constant(value))
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Repr::Constant(value) => value.fmt(formatter),
            Repr::Symbol { edge, .. } => {
                let sign = if edge.is_negated() { "-" } else { "" };
                write!(formatter, "{sign}symbol{}", edge.node())
            }
        }
    }
}

impl Neg for Scalar {
    type Output = Self;

    fn neg(self) -> Self {
        Self(match self.0 {
            Repr::Constant(value) => Repr::Constant(-value),
            Repr::Symbol { trace, edge } => Repr::Symbol { trace, edge: -edge },
        })
    }
}

/// Implements an operator in all its forms, given what it records when an operand is a symbol.
macro_rules! operator {
    ($Op:ident::$op:ident, $Assign:ident::$assign:ident, |$x:ident, $y:ident| $record:expr) => {
        impl $Op for Scalar {
            type Output = Self;

            fn $op(self, $y: Self) -> Self {
                let $x = self;
                match $x.value().zip($y.value()) {
                    Some((x, y)) => x.$op(y).into(),
                    None => $record,
                }
            }
        }

        impl $Op<f64> for Scalar {
            type Output = Self;

            fn $op(self, other: f64) -> Self {
                self.$op(Self::from(other))
            }
        }

        impl $Op<Scalar> for f64 {
            type Output = Scalar;

            fn $op(self, other: Scalar) -> Scalar {
                Scalar::from(self).$op(other)
            }
        }

        impl<T: Into<Scalar>> $Assign<T> for Scalar {
            fn $assign(&mut self, other: T) {
                *self = self.$op(other.into());
            }
        }
    };
}

operator!(Add::add, AddAssign::add_assign, |x, y| record_node(
    [x, y],
    |graph, [x, y]| graph.add(x, y)
));
operator!(Mul::mul, MulAssign::mul_assign, |x, y| record_node(
    [x, y],
    |graph, [x, y]| graph.mul(x, y)
));
operator!(Sub::sub, SubAssign::sub_assign, |x, y| x.add(-y));
// Division is slow, and all quotients by one value share its reciprocal.
operator!(Div::div, DivAssign::div_assign, |x, y| x.mul(y.recip()));

impl Sum for Scalar {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Add::add)
    }
}

impl<'a> Sum<&'a Self> for Scalar {
    fn sum<I: Iterator<Item = &'a Self>>(terms: I) -> Self {
        terms.copied().sum()
    }
}
