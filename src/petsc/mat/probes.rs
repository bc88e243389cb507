//! What it takes to tell a singular matrix from one that is only ill-conditioned.

use super::Mat;
use crate::Result;
use crate::petsc::Vector;

impl Mat {
    /// The product with the magnitudes of all entries, which bounds the rounding of the true one.
    /// Solvers keep their factors. Collective.
    pub(crate) fn multiply_magnitudes(&mut self, x: &Vector) -> Result<Vector> {
        let (mut magnitudes, mut product) = (x.duplicate()?, x.duplicate()?);
        (magnitudes.iter_mut().zip(x.iter())).for_each(|(magnitude, x)| *magnitude = x.abs());
        // Flipping signs there and back takes an eighth of the memory of a copy.
        let is_negative: Vec<_> = self.values().iter().map(|&value| value < 0.0).collect();
        self.negate(&is_negative)?;
        let multiplied = self.multiply(&magnitudes, &mut product);
        self.negate(&is_negative)?;
        multiplied.map(|()| product)
    }

    fn negate(&mut self, which: &[bool]) -> Result<()> {
        // SAFETY: PETSc uses the values only during calls that borrow the matrix.
        let values = unsafe { &mut *self.arrays()?.values.raw() };
        for (value, &is_chosen) in values.iter_mut().zip(which) {
            *value = if is_chosen { -*value } else { *value };
        }
        Ok(())
    }

    /// Adds a fraction of each diagonal entry's magnitude to it. Collective.
    pub(crate) fn raise_diagonal(&mut self, fraction: f64) -> Result<()> {
        let diagonal: Vec<_> = self.arrays()?.diagonal().flatten().collect();
        self.assemble(|values| {
            (diagonal.iter())
                .for_each(|&position| values[position] += fraction * values[position].abs());
            Ok(())
        })
    }
}
