//! Fourier transforms of a whole grid, from X pencils to Z pencils and back.

mod complex;
mod lines;
mod real;
mod sweep;

pub use complex::Fft;
pub use real::RealFft;

use ndarray::ArrayRef3;

use super::agreement::agree;
use super::{Grid, GridElement, Pencil};
use crate::Result;

/// `f32` or `f64`.
pub trait Real: GridElement + rustfft::FftNum + num_traits::Float {}

impl Real for f32 {}
impl Real for f64 {}

/// One over the number of points.
fn normalisation<T: Real>(dims: [usize; 3]) -> T {
    T::from_f64(1.0 / dims.iter().product::<usize>() as f64).unwrap_or_else(T::nan)
}

/// Collective.
fn admit<S, T>(
    grid: &Grid,
    call: &str,
    (from, input): (&Pencil, &ArrayRef3<S>),
    (to, output): (&Pencil, &ArrayRef3<T>),
) -> Result<()> {
    let arrays =
        (from.check_extents("input", input)).and_then(|()| to.check_extents("output", output));
    agree(&grid.shared.comm, &call, arrays)
}
