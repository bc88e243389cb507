//! The element types that travel between ranks, and the operators that combine them.

/// An element type, as a back end sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    U8,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

/// How a reduction combines the ranks' values, element by element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op {
    /// The sum. Integers wrap around.
    #[default]
    Sum,
    /// The smallest.
    Min,
    /// The largest.
    Max,
}

/// A type that can be sent and reduced. Nothing is converted in transit.
pub trait Element: sealed::Wire + Copy + Default + Send + Sync + 'static {}

mod sealed {
    pub trait Wire: Sized {
        const KIND: super::Kind;
        fn combine(self, other: Self, op: super::Op) -> Self;
    }
}

macro_rules! elements {
    ($($type:ty: $kind:ident, $add:path;)*) => {$(
        impl Element for $type {}
        impl sealed::Wire for $type {
            const KIND: Kind = Kind::$kind;
            fn combine(self, other: Self, op: Op) -> Self {
                match op {
                    Op::Sum => $add(self, other),
                    Op::Min => self.min(other),
                    Op::Max => self.max(other),
                }
            }
        }
    )*};
}

#[cfg(target_pointer_width = "64")]
elements! {
    u8: U8, u8::wrapping_add;
    i32: I32, i32::wrapping_add;
    u32: U32, u32::wrapping_add;
    i64: I64, i64::wrapping_add;
    u64: U64, u64::wrapping_add;
    usize: U64, usize::wrapping_add;
    f32: F32, std::ops::Add::add;
    f64: F64, std::ops::Add::add;
}

#[cfg(not(target_pointer_width = "64"))]
compile_error!("halofem needs a 64-bit target");

impl Kind {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Replaces each element of `left` by itself combined with that of `right`.
    pub(super) fn combine(self, op: Op, left: &mut [u8], right: &[u8]) {
        fn typed<T: Element + bytemuck::Pod>(op: Op, left: &mut [u8], right: &[u8]) {
            let size = size_of::<T>();
            for (left, right) in left.chunks_exact_mut(size).zip(right.chunks_exact(size)) {
                let value: T = bytemuck::pod_read_unaligned(left);
                let value = value.combine(bytemuck::pod_read_unaligned(right), op);
                left.copy_from_slice(bytemuck::bytes_of(&value));
            }
        }
        match self {
            Self::U8 => typed::<u8>(op, left, right),
            Self::I32 => typed::<i32>(op, left, right),
            Self::U32 => typed::<u32>(op, left, right),
            Self::I64 => typed::<i64>(op, left, right),
            Self::U64 => typed::<u64>(op, left, right),
            Self::F32 => typed::<f32>(op, left, right),
            Self::F64 => typed::<f64>(op, left, right),
        }
    }
}
