//! The energies. Any other function of the phase and the gradient works in their place.

use halofem::expr::{Scalar, Tensor};
use halofem::fem::{Model, Point, ScalarField};

/// Row `i` is the gradient of component `i`. A temperature uses only the first.
pub type Gradient = [[f64; 3]; 3];

/// The pairs of axes in Voigt's order.
const VOIGT: [[usize; 2]; 6] = [[0, 0], [1, 1], [2, 2], [1, 2], [0, 2], [0, 1]];

pub struct Material {
    /// 1 or 3.
    pub components: usize,
    /// Of the phase, which is 0 or 1, and the gradient.
    pub energy: Box<dyn Fn(Scalar, Tensor<3>) -> Scalar>,
}

fn by_phase(phase: Scalar, [first, second]: [f64; 2]) -> Scalar {
    (1.0 - phase) * first + phase * second
}

impl Material {
    /// The flux is (k + stiffening |g|²) g, and only phase 1 stiffens.
    pub fn conduction(conductivities: [f64; 2], stiffening: f64) -> Self {
        let energy = move |phase, gradient: Tensor<3>| {
            let square = gradient.norm_squared();
            by_phase(phase, conductivities) * square / 2.0
                + phase * stiffening * square * square / 4.0
        };
        Self {
            components: 1,
            energy: Box::new(energy),
        }
    }

    /// At small strain. Phase 1 has the further stress stiffening |ε|² ε.
    pub fn elasticity(young: [f64; 2], poisson: [f64; 2], stiffening: f64) -> Self {
        let mu = [0, 1].map(|at| young[at] / (2.0 + 2.0 * poisson[at]));
        let lambda = [0, 1].map(|at| 2.0 * mu[at] * poisson[at] / (1.0 - 2.0 * poisson[at]));
        let energy = move |phase, gradient: Tensor<3>| {
            let square = gradient.symmetric().norm_squared();
            by_phase(phase, mu) * square
                + by_phase(phase, lambda) * gradient.trace().powi(2) / 2.0
                + phase * stiffening * square * square / 4.0
        };
        Self {
            components: 3,
            energy: Box::new(energy),
        }
    }

    /// The gradient for a unit of each entry of the mean: X, Y and Z, or the engineering strains.
    pub fn directions(&self) -> Vec<Gradient> {
        let unit = |entries: &[[usize; 2]]| {
            let mut gradient = Gradient::default();
            for &[row, column] in entries {
                gradient[row][column] += 1.0 / entries.len() as f64;
            }
            gradient
        };
        match self.components {
            1 => (0..3).map(|axis| unit(&[[0, axis]])).collect(),
            _ => VOIGT
                .iter()
                .map(|&[i, j]| unit(&[[i, j], [j, i]]))
                .collect(),
        }
    }

    /// The sum of so much of each direction.
    pub fn gradient_of(&self, entries: &[f64]) -> Gradient {
        let directions = self.directions();
        let entry = |i: usize, j: usize| {
            directions
                .iter()
                .zip(entries)
                .map(|(unit, entry)| unit[i][j] * entry)
                .sum()
        };
        std::array::from_fn(|i| std::array::from_fn(|j| entry(i, j)))
    }

    /// Adds the unknown, and returns its components.
    pub fn add_field(&self, model: &mut Model<3>) -> Vec<ScalarField> {
        if self.components == 1 {
            return vec![model.scalar_field("temperature")];
        }
        let displacement = model.vector_field("displacement");
        (0..3).map(|axis| displacement.component(axis)).collect()
    }
}

pub fn gradient(p: &Point<3>, components: &[ScalarField]) -> Tensor<3> {
    Tensor::from_fn(|i, j| {
        components
            .get(i)
            .map_or(0.0.into(), |&component| p.grad(component)[j])
    })
}
