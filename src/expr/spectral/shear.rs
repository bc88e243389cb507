//! The stiffness of a function g of eigenvalues against shear between two principal axes.
//!
//! It is the divided difference `(gᵢ - gⱼ) / (λᵢ - λⱼ)` of the slopes, which rounding ruins as the
//! eigenvalues meet. By symmetry it is also the mean of `(gᵢᵢ + gⱼⱼ) / 2 - gᵢⱼ` on the way from
//! (λᵢ, λⱼ) to (λⱼ, λᵢ). Simpson's rule gives that well for close eigenvalues, unless g has a kink
//! between them. So it is used wherever it explains the difference of the slopes to rounding.

use crate::expr::calculus::{Placeholders, gradient, hessian};
use crate::expr::{Scalar, Vector};

/// The relative error to expect in a slope or an eigenvalue.
const ROUNDING: f64 = 16.0 * f64::EPSILON;
/// The error to allow for where g is smooth, and may hide cancellations as in `ln(1 + x)`.
const HIDDEN_ROUNDING: f64 = 1e-12;
/// If the integrand varies by less than this fraction, Simpson's rule errs by about its square.
const SMOOTH: f64 = 1e-6;

pub(super) struct Shear<'a, const D: usize> {
    variables: &'a Placeholders,
    eigenvalues: [Scalar; D],
    slopes: Vec<Scalar>,
    /// Still in terms of the variables.
    curvatures: Vec<Scalar>,
}

impl<'a, const D: usize> Shear<'a, D> {
    pub(super) fn new(g: Scalar, variables: &'a Placeholders, eigenvalues: [Scalar; D]) -> Self {
        Self {
            variables,
            eigenvalues,
            slopes: variables.evaluate(&gradient(g, &variables.0), &eigenvalues),
            curvatures: hessian(g, &variables.0),
        }
    }

    pub(super) fn stiffness(&self, i: usize, j: usize) -> Scalar {
        let mut midway = self.eigenvalues;
        midway[i] = 0.5 * (self.eigenvalues[i] + self.eigenvalues[j]);
        midway[j] = midway[i];
        let (at_ends, curvature) = self.integrand(i, j, self.eigenvalues);
        let (at_middle, _) = self.integrand(i, j, midway);
        let mean = (at_ends + 2.0 * at_middle) / 3.0;

        let gap = self.eigenvalues[i] - self.eigenvalues[j];
        let rise = self.slopes[i] - self.slopes[j];
        let size = Vector::from(self.eigenvalues).norm();
        let slope_size = self.slopes[i].abs() + self.slopes[j].abs() + curvature * size;
        let variation = (at_ends - at_middle).abs();
        let is_smooth = variation.at_most(SMOOTH * mean.abs() + ROUNDING * curvature);
        let noise =
            ROUNDING * slope_size + is_smooth.gate(HIDDEN_ROUNDING * (slope_size + curvature));
        let explains_rise = (rise - mean * gap).abs().at_most(noise);
        let is_repeated = gap.abs().at_most(ROUNDING * size);
        (is_repeated | mean.is_finite().both(explains_rise)).select(mean, rise / gap)
    }

    /// Its value at `point`, and the size of its terms.
    fn integrand(&self, i: usize, j: usize, point: [Scalar; D]) -> (Scalar, Scalar) {
        let [ii, jj, ij] = [(i, i), (j, j), (i, j)].map(|(i, j)| self.curvatures[i * D + j]);
        let formulas = [0.5 * (ii + jj) - ij, ii.abs() + jj.abs() + ij.abs()];
        let values = self.variables.evaluate(&formulas, &point);
        (values[0], values[1])
    }
}
