//! The element types that travel between ranks.

use half::{bf16, f16};
use num_complex::Complex;

use super::Op;

/// A type that can be sent and reduced. Nothing is converted in transit.
///
/// These are `bool`, the integers of 8 to 64 bits, `usize`, `f16`, `bf16`, `f32`, `f64`, the
/// complex numbers of `f32` and `f64`, and [`Located`] numbers.
pub trait Element: Sealed + Copy + Default + Send + Sync + 'static {}

pub trait Sealed: Sized {
    const KIND: &'static Kind;
    fn function(op: Op) -> Option<fn(Self, Self) -> Self>;
    /// Reverses the order of values, and undoes itself. It turns maxima into minima.
    fn mirrored(self) -> Option<Self> {
        None
    }
}

/// An element type, as a back end sees it.
#[derive(Debug, PartialEq, Eq)]
pub struct Kind {
    pub(super) name: &'static str,
    pub(super) bytes: usize,
    /// An element travels as a whole number of these.
    pub(super) wire: Wire,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wire {
    Byte,
    /// A byte that must be 0 or 1.
    Bool,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    C32,
    C64,
}

/// A value and where it was found. [`Op::Min`] and [`Op::Max`] keep the lowest index among equals.
///
/// ```
/// use halofem::comm::{Located, Op, Threads};
///
/// let hottest = Threads::new(3).run(|comm| {
///     let own = Located::new([20.0, 35.0, 35.0][comm.rank()], comm.rank() as i64);
///     comm.all_reduce_value(own, Op::Max)
/// });
/// assert_eq!(hottest[0], Ok(Located::new(35.0, 1)));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
// Padding would be uninitialised bytes on the wire.
#[repr(C, packed)]
pub struct Located<T: Copy> {
    value: T,
    index: i64,
}

impl<T: Copy> Located<T> {
    /// A value with its index.
    pub fn new(value: T, index: i64) -> Self {
        Self { value, index }
    }

    /// The value.
    pub fn value(self) -> T {
        self.value
    }

    /// The index.
    pub fn index(self) -> i64 {
        self.index
    }
}

#[cfg(not(target_pointer_width = "64"))]
compile_error!("halofem needs a 64-bit target");

macro_rules! element {
    ($type:ty, $name:expr, $wire:ident, |$a:ident, $b:ident| { $($op:ident => $result:expr,)* } $(, $mirrored:expr)?) => {
        impl Element for $type {}
        impl Sealed for $type {
            const KIND: &'static Kind = &Kind { name: $name, bytes: size_of::<Self>(), wire: Wire::$wire };

            #[inline(always)]
            fn function(op: Op) -> Option<fn(Self, Self) -> Self> {
                match op {
                    $(Op::$op => Some(|$a: Self, $b: Self| $result),)*
                    _ => None,
                }
            }

            $(fn mirrored(self) -> Option<Self> {
                let $a = self;
                Some($mirrored)
            })?
        }
    };
}

/// The value that `op` picks, with the lowest index that has it.
fn pick<T: Element>(op: Op, a: Located<T>, b: Located<T>, same: fn(T, T) -> bool) -> Located<T> {
    let best = T::function(op).map_or(a.value, |function| function(a.value, b.value));
    let index = match (same(a.value, best), same(b.value, best)) {
        (true, false) => a.index,
        (false, true) => b.index,
        _ => a.index.min(b.index),
    };
    Located::new(best, index)
}

macro_rules! located {
    ($type:ty, $same:expr) => {
        element!(Located<$type>, concat!("Located<", stringify!($type), ">"), Byte, |a, b| {
            Min => pick(Op::Min, a, b, $same),
            Max => pick(Op::Max, a, b, $same),
        });
    };
}

macro_rules! integers {
    ($($type:ty: $wire:ident),*) => {$(
        element!($type, stringify!($type), $wire, |a, b| {
            Sum => a.wrapping_add(b),
            Product => a.wrapping_mul(b),
            Min => a.min(b),
            Max => a.max(b),
            LogicalAnd => Self::from(a != 0 && b != 0),
            LogicalOr => Self::from(a != 0 || b != 0),
            LogicalXor => Self::from((a != 0) != (b != 0)),
            BitAnd => a & b,
            BitOr => a | b,
            BitXor => a ^ b,
        }, !a);
        located!($type, |a, b| a == b);
    )*};
}

// Minima and maxima give one result whatever the order of their operands, which MPI's do not.
macro_rules! floats {
    ($($type:ty: $wire:ident),*) => {$(
        element!($type, stringify!($type), $wire, |a, b| {
            Sum => a + b,
            Product => a * b,
            Min => if a.is_nan() | b.is_nan() { Self::NAN } else if a == b { Self::from_bits(a.to_bits() | b.to_bits()) } else if a < b { a } else { b },
            Max => if a.is_nan() | b.is_nan() { Self::NAN } else if a == b { Self::from_bits(a.to_bits() & b.to_bits()) } else if a > b { a } else { b },
        }, -a);
        located!($type, |a, b| a == b || (a.is_nan() && b.is_nan()));
    )*};
}

integers!(u8: Byte, i8: Byte, u16: U16, i16: U16, u32: U32, i32: I32, u64: U64, i64: I64, usize: U64);
floats!(f16: U16, bf16: U16, f32: F32, f64: F64);

element!(Complex<f32>, "Complex<f32>", C32, |a, b| { Sum => a + b, Product => a * b, });
element!(Complex<f64>, "Complex<f64>", C64, |a, b| { Sum => a + b, Product => a * b, });
element!(bool, "bool", Bool, |a, b| {
    Sum => a | b,
    Product => a & b,
    Min => a & b,
    Max => a | b,
    LogicalAnd => a & b,
    LogicalOr => a | b,
    LogicalXor => a ^ b,
    BitAnd => a & b,
    BitOr => a | b,
    BitXor => a ^ b,
}, !a);
