//! Linear elasticity.

use super::material::{require, require_positive};
use super::{Material, Theory};
use crate::Result;
use crate::expr::{Scalar, Tensor, Vector};

/// Hooke's law for an isotropic material.
#[derive(Clone, Copy, Debug)]
pub struct LinearElastic {
    young: Scalar,
    poisson: Scalar,
}

impl LinearElastic {
    /// From Young's modulus and Poisson's ratio.
    pub fn new(young: impl Into<Scalar>, poisson: impl Into<Scalar>) -> Self {
        let (young, poisson) = (young.into(), poisson.into());
        Self { young, poisson }
    }

    /// The shear modulus.
    pub fn shear(&self) -> Scalar {
        self.young / (2.0 * (1.0 + self.poisson))
    }

    /// The bulk modulus.
    pub fn bulk(&self) -> Scalar {
        self.young / (3.0 * (1.0 - 2.0 * self.poisson))
    }
}

impl Material for LinearElastic {
    const THEORY: Theory = Theory::Linear;

    fn energy(&self, strain: Tensor<3>) -> Scalar {
        let lambda = self.bulk() - 2.0 / 3.0 * self.shear();
        lambda / 2.0 * strain.trace().powi(2) + self.shear() * strain.norm_squared()
    }

    fn check(&self) -> Result<()> {
        require_positive("Young's modulus", self.young)?;
        require(
            "Poisson's ratio",
            self.poisson,
            "above -1 and below 0.5",
            |ratio| -1.0 < ratio && ratio < 0.5,
        )
    }
}

/// The pairs of axes, in the order of an orthotropic material's constants.
const PLANES: [(usize, usize); 3] = [(0, 1), (0, 2), (1, 2)];

/// Hooke's law for a material with three planes of symmetry, such as a ply or wood.
#[derive(Clone, Copy, Debug)]
pub struct Orthotropic {
    young: [Scalar; 3],
    poisson: [Scalar; 3],
    shear: [Scalar; 3],
    frame: Tensor<3>,
}

impl Orthotropic {
    /// From `[E₁, E₂, E₃]`, `[ν₁₂, ν₁₃, ν₂₃]` and `[G₁₂, G₁₃, G₂₃]`. Under a stress along axis 1,
    /// `ν₁₂` is `-ε₂ / ε₁`. The axes are x, y and z unless a frame is given.
    pub fn new(
        young: [impl Into<Scalar>; 3],
        poisson: [impl Into<Scalar>; 3],
        shear: [impl Into<Scalar>; 3],
    ) -> Self {
        Self {
            young: young.map(Into::into),
            poisson: poisson.map(Into::into),
            shear: shear.map(Into::into),
            frame: Tensor::identity(),
        }
    }

    /// With the orthonormal columns of `frame` as its axes.
    #[must_use]
    pub fn in_frame(self, frame: Tensor<3>) -> Self {
        Self { frame, ..self }
    }

    /// With its axes turned anticlockwise about z, by an angle in radians.
    #[must_use]
    pub fn turned(self, angle: impl Into<Scalar>) -> Self {
        let (angle, mut turn) = (angle.into(), Tensor::identity());
        (turn[(0, 0)], turn[(0, 1)]) = (angle.cos(), -angle.sin());
        (turn[(1, 0)], turn[(1, 1)]) = (angle.sin(), angle.cos());
        self.in_frame(turn * self.frame)
    }

    /// From normal stresses to normal strains.
    fn compliance(&self) -> Tensor<3> {
        Tensor::from_fn(|i, j| match i == j {
            true => self.young[i].recip(),
            false => -self.poisson[i + j - 1] / self.young[i.min(j)],
        })
    }
}

impl Material for Orthotropic {
    const THEORY: Theory = Theory::Linear;

    fn energy(&self, strain: Tensor<3>) -> Scalar {
        let strain = (self.frame.transpose() * strain * self.frame).symmetric();
        let normal = Vector::from_fn(|i, _| strain[(i, i)]);
        let shears = PLANES.iter().zip(self.shear);
        0.5 * normal.dot(self.compliance().inverse() * normal)
            + shears
                .map(|(&plane, shear)| 2.0 * shear * strain[plane].powi(2))
                .sum::<Scalar>()
    }

    fn check(&self) -> Result<()> {
        for modulus in self.young.into_iter().chain(self.shear) {
            require_positive("each modulus", modulus)?;
        }
        let [e1, e2, e3] = self.young;
        require_positive("1 - ν₁₂ ν₂₁", 1.0 - self.poisson[0].powi(2) * e2 / e1)?;
        require_positive(
            "1 - ν₁₂ ν₂₁ - ν₁₃ ν₃₁ - ν₂₃ ν₃₂ - 2 ν₂₁ ν₃₂ ν₁₃",
            self.compliance().determinant() * e1 * e2 * e3,
        )?;
        let skew = (self.frame.transpose() * self.frame - Tensor::identity()).norm();
        require(
            "a frame's distance from an orthonormal one",
            skew,
            "below 1e-4",
            |skew| skew < 1e-4,
        )
    }
}
