//! The transform of real values, whose spectrum needs only half of the wave numbers in X.

use std::sync::Arc;

use ndarray::ArrayRef3;
use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{FftDirection, FftPlanner};

use super::lines::{Batch, batches};
use super::sweep::{Lines, Sweep};
use super::{Real, admit, normalisation};
use crate::Result;
use crate::grid::block::Block;
use crate::grid::{Axis, Grid, GridElement, Pencil};

const X: usize = Axis::X as usize;

/// The 3-D Fourier transform of a grid of real numbers, with the conventions of [`Fft`](super::Fft).
///
/// Of n points in X, the spectrum keeps the wave numbers 0 to n / 2. The others are conjugates of these.
/// Dropping it is collective.
///
/// ```
/// use halofem::grid::{Grid, GridConfig, RealFft};
///
/// let config = GridConfig::new([4, 3, 2]).with_process_grid([1, 1]);
/// let mut fft = RealFft::<f64>::new(&Grid::new(&halofem::comm::Comm::serial(), config)?)?;
/// let (ones, mut spectrum) = (fft.physical().sample(|_| 1.0), fft.spectral().zeros());
/// fft.forward(&ones, &mut spectrum)?;
/// assert!((spectrum[[0, 0, 0]].re - 24.0).abs() < 1e-12);
/// # Ok::<(), halofem::Error>(())
/// ```
pub struct RealFft<T> {
    /// On the grid of the spectrum.
    sweep: Sweep,
    physical: Pencil,
    factor: T,
    to_complex: Arc<dyn RealToComplex<T>>,
    to_real: Arc<dyn ComplexToReal<T>>,
    reals: Batch<T>,
    complexes: Batch<Complex<T>>,
    scratch: Vec<Complex<T>>,
    /// Along Y and Z.
    lines: [Lines<T>; 2],
}

impl<T: Real> RealFft<T>
where
    Complex<T>: GridElement,
{
    /// With the grid's parts, memory orders and transpose back end. Collective.
    pub fn new(grid: &Grid) -> Result<Self> {
        let (comm, mut config) = (&grid.catch_up()?.comm, grid.config());
        comm.confirm(&format!("making an FFT of {:?}", T::TYPE), Ok(()))?;
        let (dims, mut planner, mut real_planner) =
            (config.global_dims, FftPlanner::new(), RealFftPlanner::new());
        let (to_complex, to_real) = (
            real_planner.plan_fft_forward(dims[X]),
            real_planner.plan_fft_inverse(dims[X]),
        );
        let kept = dims[X] / 2 + 1;
        config.global_dims[X] = kept;
        config
            .distribution_dims
            .iter_mut()
            .for_each(|dims| dims[X] = kept);
        Ok(Self {
            sweep: Sweep::new(Grid::new(comm, config)?),
            physical: grid.pencil(Axis::X),
            factor: normalisation(dims),
            reals: Batch::new(dims[X]),
            complexes: Batch::new(kept),
            scratch: vec![
                Complex::default();
                to_complex.get_scratch_len().max(to_real.get_scratch_len())
            ],
            lines: [Axis::Y, Axis::Z]
                .map(|axis| Lines::new(&mut planner, axis, dims[axis as usize])),
            to_complex,
            to_real,
        })
    }

    /// Where this rank's values are: the grid's X pencil.
    pub fn physical(&self) -> Pencil {
        self.physical.clone()
    }

    /// Where its coefficients are: a Z pencil, whose coordinates are the wave numbers.
    pub fn spectral(&self) -> Pencil {
        self.sweep.grid.pencil(Axis::Z)
    }

    /// From values to coefficients. Collective.
    pub fn forward(
        &mut self,
        input: &ArrayRef3<T>,
        output: &mut ArrayRef3<Complex<T>>,
    ) -> Result<()> {
        admit(
            &self.sweep.grid,
            "forward FFT",
            (&self.physical, input),
            (&self.spectral(), output),
        )?;
        let sides = self.sweep.sides(Axis::ALL, Some(Block::target(output)));
        let capacity = self.reals.capacity().min(self.complexes.capacity());
        // SAFETY: the arrays are borrowed, and fit their pencils.
        unsafe {
            for (source, target, count) in
                batches(Block::source(input), sides[0].interior, X, capacity)
            {
                self.reals.gather(source, X);
                for (reals, complexes) in self.reals.lines(count).zip(self.complexes.lines(count)) {
                    (self
                        .to_complex
                        .process_with_scratch(reals, complexes, &mut self.scratch))
                    .expect("the lengths are the plan's");
                }
                self.complexes.scatter(target, X);
            }
            for at in [1, 2] {
                self.sweep.advance(sides[at - 1], sides[at])?;
                self.lines[at - 1].transform(FftDirection::Forward, [sides[at].interior; 2], None);
            }
        }
        Ok(())
    }

    /// From coefficients to values. Collective.
    ///
    /// Where the input holds a coefficient and also its conjugate's place, and the two disagree, the
    /// result is the real part of what they give.
    pub fn backward(
        &mut self,
        input: &ArrayRef3<Complex<T>>,
        output: &mut ArrayRef3<T>,
    ) -> Result<()> {
        admit(
            &self.sweep.grid,
            "backward FFT",
            (&self.spectral(), input),
            (&self.physical, output),
        )?;
        let [along_z, along_y, along_x] = self.sweep.sides([Axis::Z, Axis::Y, Axis::X], None);
        let (capacity, len) = (
            self.reals.capacity().min(self.complexes.capacity()),
            self.to_real.len(),
        );
        // SAFETY: the arrays are borrowed, and fit their pencils.
        unsafe {
            let blocks = [Block::source(input), along_z.interior];
            self.lines[1].transform(FftDirection::Inverse, blocks, Some(self.factor));
            self.sweep.advance(along_z, along_y)?;
            self.lines[0].transform(FftDirection::Inverse, [along_y.interior; 2], None);
            self.sweep.advance(along_y, along_x)?;
            for (source, target, count) in
                batches(along_x.interior, Block::target(output), X, capacity)
            {
                self.complexes.gather(source, X);
                for (reals, complexes) in self.reals.lines(count).zip(self.complexes.lines(count)) {
                    complexes[0].im = T::zero();
                    if len.is_multiple_of(2) {
                        complexes[len / 2].im = T::zero();
                    }
                    (self
                        .to_real
                        .process_with_scratch(complexes, reals, &mut self.scratch))
                    .expect("the lengths are the plan's, and the ends are real");
                }
                self.reals.scatter(target, X);
            }
        }
        Ok(())
    }
}

impl<T> std::fmt::Debug for RealFft<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("RealFft").field(&self.physical).finish()
    }
}
