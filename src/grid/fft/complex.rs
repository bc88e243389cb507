//! The transform of complex values.

use ndarray::ArrayRef3;
use num_complex::Complex;
use rustfft::{FftDirection, FftPlanner};

use super::sweep::{Lines, Sweep};
use super::{Real, admit, normalisation};
use crate::Result;
use crate::grid::block::Block;
use crate::grid::{Axis, Grid, GridElement, Pencil};

/// The 3-D Fourier transform of a grid of complex numbers.
///
/// Forward, it is the sum of u(x) exp(-2πi k·x/n) over all points. Backward, it has the other sign
/// and divides by their number. Arrays need their pencils' extents but may have any strides, so
/// [interiors](Pencil::interior) will do. Inputs are left unchanged. Dropping it is collective.
///
/// ```
/// use halofem::grid::{Fft, Grid, GridConfig};
/// use num_complex::Complex64;
///
/// let ranks = halofem::comm::Threads::new(2).run(|comm| -> halofem::Result<()> {
///     let grid = Grid::new(comm, GridConfig::new([4, 6, 8]).with_process_grid([2, 1]))?;
///     let mut fft = Fft::<f64>::new(&grid)?;
///     let pulse = fft.physical().sample(|at| Complex64::from(f64::from(at == [0; 3])));
///     let mut spectrum = fft.spectral().zeros();
///     fft.forward(&pulse, &mut spectrum)?;
///     assert!(spectrum.iter().all(|wave| (wave - 1.0).norm() < 1e-12));
///     Ok(())
/// });
/// assert!(ranks.iter().all(Result::is_ok));
/// ```
pub struct Fft<T> {
    sweep: Sweep,
    lines: [Lines<T>; 3],
}

impl<T: Real> Fft<T>
where
    Complex<T>: GridElement,
{
    /// With the grid's parts, memory orders and transpose back end. Collective.
    pub fn new(grid: &Grid) -> Result<Self> {
        let (comm, config, mut planner) =
            (&grid.catch_up()?.comm, grid.config(), FftPlanner::new());
        comm.confirm(
            &format!("making an FFT of {:?}", Complex::<T>::TYPE),
            Ok(()),
        )?;
        Ok(Self {
            lines: Axis::ALL
                .map(|axis| Lines::new(&mut planner, axis, config.global_dims[axis as usize])),
            sweep: Sweep::new(Grid::new(comm, config)?),
        })
    }

    /// Where this rank's values are: the grid's X pencil.
    pub fn physical(&self) -> Pencil {
        self.sweep.grid.pencil(Axis::X)
    }

    /// Where its coefficients are: the grid's Z pencil, whose coordinates are the wave numbers.
    pub fn spectral(&self) -> Pencil {
        self.sweep.grid.pencil(Axis::Z)
    }

    /// From values to coefficients. Collective.
    pub fn forward(
        &mut self,
        input: &ArrayRef3<Complex<T>>,
        output: &mut ArrayRef3<Complex<T>>,
    ) -> Result<()> {
        admit(
            &self.sweep.grid,
            "forward FFT",
            (&self.physical(), input),
            (&self.spectral(), output),
        )?;
        // SAFETY: the arrays are borrowed, and fit their pencils.
        unsafe {
            self.run(
                FftDirection::Forward,
                Axis::ALL,
                [Block::source(input), Block::target(output)],
                None,
            )
        }
    }

    /// From coefficients to values. Collective.
    pub fn backward(
        &mut self,
        input: &ArrayRef3<Complex<T>>,
        output: &mut ArrayRef3<Complex<T>>,
    ) -> Result<()> {
        admit(
            &self.sweep.grid,
            "backward FFT",
            (&self.spectral(), input),
            (&self.physical(), output),
        )?;
        let (axes, factor) = (
            [Axis::Z, Axis::Y, Axis::X],
            normalisation(self.sweep.grid.shared.config.global_dims),
        );
        // SAFETY: as above.
        unsafe {
            self.run(
                FftDirection::Inverse,
                axes,
                [Block::source(input), Block::target(output)],
                Some(factor),
            )
        }
    }

    /// # Safety
    /// The blocks are apart and fit the first and the last pencil. One can be read, and the other written.
    unsafe fn run(
        &mut self,
        direction: FftDirection,
        axes: [Axis; 3],
        [input, output]: [Block<Complex<T>>; 2],
        factor: Option<T>,
    ) -> Result<()> {
        let sides = self.sweep.sides(axes, Some(output));
        // SAFETY: the caller's promise.
        unsafe {
            self.lines[axes[0] as usize].transform(direction, [input, sides[0].interior], factor);
            for at in [1, 2] {
                self.sweep.advance(sides[at - 1], sides[at])?;
                self.lines[axes[at] as usize].transform(direction, [sides[at].interior; 2], None);
            }
        }
        Ok(())
    }
}

impl<T> std::fmt::Debug for Fft<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Fft")
            .field(&self.sweep.grid.shared.config)
            .finish()
    }
}
