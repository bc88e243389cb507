//! The inverse of a uniform material's stiffness, which the FFT makes diagonal.

use std::f64::consts::TAU;

use halofem::Result;
use halofem::grid::{Grid, RealFft};
use nalgebra::Matrix3;
use ndarray::Array3;
use num_complex::Complex64;

use crate::voxels::corner;

pub struct Reference {
    fft: RealFft<f64>,
    /// One for each component.
    spectra: Vec<Array3<Complex64>>,
    /// A matrix over the components for each wave vector, in the order of memory.
    inverses: Vec<f64>,
}

impl Reference {
    /// `matrix` is the Hessian of one voxel. The grid must have X running fastest, then Y. Collective.
    pub fn new(grid: &Grid, matrix: &[f64], components: usize) -> Result<Self> {
        let (fft, size, dims) = (
            RealFft::new(grid)?,
            8 * components,
            grid.config().global_dims,
        );
        // The coupling of a node with each of the 27 around it.
        let mut stencil = [Matrix3::<f64>::zeros(); 27];
        for (at, entry) in matrix.iter().enumerate() {
            let (row, column) = (at % size, at / size);
            let [x, y, z] = [0, 1, 2].map(|axis| 1 + corner(column)[axis] - corner(row)[axis]);
            stencil[x + 3 * y + 9 * z][(row / 8, column / 8)] += entry;
        }
        let shifts = |axis: usize, wave: usize| {
            [-1.0, 0.0, 1.0]
                .map(|step| Complex64::cis(step * TAU * wave as f64 / dims[axis] as f64))
        };
        let (spectral, [xs, ys, zs]) = (fft.spectral(), fft.spectral().ranges());
        let along_x = Vec::from_iter(xs.map(|x| (x, shifts(0, x))));
        let mut inverses = Vec::with_capacity(spectral.size() * components * components);
        for (y, z) in zs.flat_map(|z| ys.clone().map(move |y| (y, z))) {
            let (by_y, by_z) = (shifts(1, y), shifts(2, z));
            let line: [Matrix3<Complex64>; 3] = std::array::from_fn(|x| {
                (0..9)
                    .map(|at| stencil[x + 3 * at].map(|entry| entry * by_y[at % 3] * by_z[at / 3]))
                    .sum()
            });
            for &(x, by_x) in &along_x {
                // The stencil is the same when mirrored, so the imaginary parts cancel.
                let mut symbol: Matrix3<f64> = (0..3)
                    .map(|at| line[at].map(|entry| (entry * by_x[at]).re))
                    .sum();
                (components..3).for_each(|unused| symbol[(unused, unused)] = 1.0);
                // A constant field costs no energy, and is left out.
                let inverse = symbol
                    .try_inverse()
                    .filter(|_| x + y + z > 0)
                    .unwrap_or_default();
                inverses.extend(
                    (0..components * components)
                        .map(|at| inverse[(at / components, at % components)]),
                );
            }
        }
        Ok(Self {
            spectra: (0..components).map(|_| spectral.zeros()).collect(),
            fft,
            inverses,
        })
    }

    /// Both vectors hold one X pencil for each component. Collective.
    pub fn solve(&mut self, forces: &[f64], values: &mut [f64]) -> Result<()> {
        let (pencil, components) = (self.fft.physical(), self.spectra.len());
        for (component, spectrum) in self.spectra.iter_mut().enumerate() {
            self.fft.forward(
                &pencil.view(&forces[component * pencil.size()..])?,
                spectrum,
            )?;
        }
        let spectra = self
            .spectra
            .iter_mut()
            .filter_map(|spectrum| spectrum.as_slice_memory_order_mut());
        let mut spectra = Vec::from_iter(spectra);
        for (wave, inverse) in self
            .inverses
            .chunks_exact(components * components)
            .enumerate()
        {
            let given: [_; 3] = std::array::from_fn(|at| {
                spectra
                    .get(at)
                    .map_or(Complex64::ZERO, |spectrum| spectrum[wave])
            });
            for (spectrum, row) in spectra.iter_mut().zip(inverse.chunks_exact(components)) {
                spectrum[wave] = row
                    .iter()
                    .zip(given)
                    .map(|(entry, given)| entry * given)
                    .sum();
            }
        }
        for (component, spectrum) in self.spectra.iter().enumerate() {
            self.fft.backward(
                spectrum,
                &mut pencil.view_mut(&mut values[component * pencil.size()..])?,
            )?;
        }
        Ok(())
    }
}
