//! The types of a grid's values.

use num_complex::Complex;

use crate::comm::Element;

/// `f32`, `f64` or a complex number of either. Nothing is converted in transit.
pub trait GridElement: Element + bytemuck::Pod + Sealed {
    /// Which of them it is.
    const TYPE: ElementType;
}

pub trait Sealed {}

/// A [`GridElement`], as a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ElementType {
    /// `f32`.
    F32,
    /// `f64`.
    #[default]
    F64,
    /// `Complex<f32>`.
    ComplexF32,
    /// `Complex<f64>`.
    ComplexF64,
}

impl ElementType {
    /// The size of one element.
    pub const fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F64 | Self::ComplexF32 => 8,
            Self::ComplexF64 => 16,
        }
    }
}

macro_rules! elements {
    ($($type:ty => $name:ident),*) => {$(
        impl Sealed for $type {}
        impl GridElement for $type {
            const TYPE: ElementType = ElementType::$name;
        }
    )*};
}

elements!(f32 => F32, f64 => F64, Complex<f32> => ComplexF32, Complex<f64> => ComplexF64);
