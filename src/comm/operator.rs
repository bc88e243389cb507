//! The operators that combine ranks' values.

use std::sync::Arc;

use super::Element;
use crate::Result;
use crate::error::CommError;

/// How a reduction combines the ranks' values, element by element.
///
/// | Elements | Operators |
/// |---|---|
/// | integers, `bool` | all; integers wrap around, and the sum of `bool`s is their or |
/// | floats | sum, product, min, max and packed min/max |
/// | complex | sum and product |
/// | [`Located`](super::Located) | min and max |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// The sum.
    #[default]
    Sum,
    /// The product.
    Product,
    /// The smallest. Any NaN gives NaN, and -0 is below +0.
    Min,
    /// The largest. Any NaN gives NaN, and +0 is above -0.
    Max,
    /// Whether all are non-zero.
    LogicalAnd,
    /// Whether any is non-zero.
    LogicalOr,
    /// Whether an odd number are non-zero.
    LogicalXor,
    /// The bitwise and.
    BitAnd,
    /// The bitwise or.
    BitOr,
    /// The bitwise exclusive or.
    BitXor,
    /// [`Min`](Self::Min) on the first half of the elements and [`Max`](Self::Max) on the second,
    /// in one reduction.
    PackedMinMax,
}

impl Op {
    pub(crate) fn function<T: Element>(self) -> Result<fn(T, T) -> T> {
        T::function(self).ok_or_else(|| self.unsupported::<T>())
    }

    pub(super) fn unsupported<T: Element>(self) -> crate::Error {
        CommError::UnsupportedOp {
            op: format!("{self:?}"),
            element: T::KIND.name.into(),
        }
        .into()
    }
}

/// An operator on untyped elements.
#[derive(Clone)]
pub(super) enum Operator {
    Builtin(Op, unsafe fn(Op, Operands)),
    Custom {
        combine: Arc<dyn Fn(Operands) + Send + Sync>,
        is_commutative: bool,
    },
}

/// Two arrays of elements, which need not be aligned. The result replaces `right`.
#[derive(Clone, Copy)]
pub(super) struct Operands {
    left: *const u8,
    right: *mut u8,
    count: usize,
}

impl Operands {
    /// # Safety
    /// As for [`Operator::combine`], with elements of type `T`.
    #[inline(always)]
    unsafe fn apply<T: Element>(self, function: impl Fn(T, T) -> T) {
        // Another rank may have sent bytes of another type, and not every byte is a `bool`.
        let read = |address: *const u8, index: usize| {
            // SAFETY: the caller's promise. Every other element type is valid with any bits.
            unsafe {
                if T::KIND.wire == super::element::Wire::Bool {
                    return std::mem::transmute_copy(&(*address.add(index) != 0));
                }
                address.cast::<T>().add(index).read_unaligned()
            }
        };
        for index in 0..self.count {
            let result = function(read(self.left, index), read(self.right, index));
            // SAFETY: the caller's promise.
            unsafe { self.right.cast::<T>().add(index).write_unaligned(result) };
        }
    }
}

impl Operator {
    pub fn builtin<T: Element>(op: Op) -> Result<Self> {
        /// # Safety
        /// As for [`Operator::combine`].
        unsafe fn combine<T: Element>(op: Op, operands: Operands) {
            // The usual operators are spelt out, so that their loops are vectorised.
            macro_rules! with {
                ($op:expr) => {
                    if let Some(function) = T::function($op) {
                        // SAFETY: the caller's promise.
                        unsafe { operands.apply(function) }
                    }
                };
            }
            match op {
                Op::Sum => with!(Op::Sum),
                Op::Min => with!(Op::Min),
                Op::Max => with!(Op::Max),
                _ => with!(op),
            }
        }
        op.function::<T>().map(|_| Self::Builtin(op, combine::<T>))
    }

    pub fn custom<T: Element>(
        function: impl Fn(T, T) -> T + Send + Sync + 'static,
        is_commutative: bool,
    ) -> Self {
        // SAFETY: only `combine` makes operands, and its caller vouches for them.
        let combine = move |operands: Operands| unsafe { operands.apply(&function) };
        Self::Custom {
            combine: Arc::new(combine),
            is_commutative,
        }
    }

    /// Replaces each element of `right` by that of `left` combined with it.
    ///
    /// # Safety
    /// Both hold `count` elements of the operator's type, and do not overlap.
    pub unsafe fn combine(&self, left: *const u8, right: *mut u8, count: usize) {
        let operands = Operands { left, right, count };
        match self {
            // SAFETY: the caller's promise.
            Self::Builtin(op, combine) => unsafe { combine(*op, operands) },
            Self::Custom { combine, .. } => combine(operands),
        }
    }
}
