//! Elasticity at finite strain. Each energy is NaN in an inverted cell.

use super::material::require_positive;
use super::{LinearElastic, Material, Theory};
use crate::Result;
use crate::expr::{Scalar, Tensor, of_principal_stretches};

/// A linear law between the Green strain and the second Piola-Kirchhoff stress, for large rotations
/// with small strains.
#[derive(Clone, Copy, Debug)]
pub struct StVenantKirchhoff<M = LinearElastic>(pub M);

impl<M: Material> Material for StVenantKirchhoff<M> {
    const THEORY: Theory = Theory::FiniteStrain;

    fn energy(&self, f: Tensor<3>) -> Scalar {
        const {
            assert!(
                !matches!(M::THEORY, Theory::FiniteStrain),
                "the inner law takes a strain"
            )
        };
        let barrier = f
            .determinant()
            .greater_than(0.0)
            .select(Scalar::from(0.0), Scalar::from(f64::NAN));
        self.0
            .energy(0.5 * (f.transpose() * f - Tensor::identity()))
            + barrier
    }

    fn check(&self) -> Result<()> {
        self.0.check()
    }
}

/// `μ/2 (F:F - 3) - μ ln J + λ/2 (ln J)²`.
#[derive(Clone, Copy, Debug)]
pub struct NeoHookean {
    mu: Scalar,
    lambda: Scalar,
}

impl NeoHookean {
    /// From the Lamé constants at small strain.
    pub fn new(mu: impl Into<Scalar>, lambda: impl Into<Scalar>) -> Self {
        let (mu, lambda) = (mu.into(), lambda.into());
        Self { mu, lambda }
    }
}

impl Material for NeoHookean {
    const THEORY: Theory = Theory::FiniteStrain;

    fn energy(&self, f: Tensor<3>) -> Scalar {
        let (Self { mu, lambda }, log_j) = (*self, f.determinant().ln());
        mu / 2.0 * (f.norm_squared() - 3.0) - mu * log_j + lambda / 2.0 * log_j.powi(2)
    }

    fn check(&self) -> Result<()> {
        check_moduli(self.mu, self.lambda + 2.0 / 3.0 * self.mu)
    }
}

/// `c₁₀ (Ī₁ - 3) + c₀₁ (Ī₂ - 3) + κ/2 (J - 1)²`, in the invariants of the volume-preserving part.
#[derive(Clone, Copy, Debug)]
pub struct MooneyRivlin {
    c10: Scalar,
    c01: Scalar,
    bulk: Scalar,
}

impl MooneyRivlin {
    /// The shear modulus at small strain is `2 (c10 + c01)`.
    pub fn new(c10: impl Into<Scalar>, c01: impl Into<Scalar>, bulk: impl Into<Scalar>) -> Self {
        let (c10, c01, bulk) = (c10.into(), c01.into(), bulk.into());
        Self { c10, c01, bulk }
    }
}

impl Material for MooneyRivlin {
    const THEORY: Theory = Theory::FiniteStrain;

    fn energy(&self, f: Tensor<3>) -> Scalar {
        let j = f.determinant();
        let scale = (-2.0 / 3.0 * j.ln()).exp();
        let (first, second) = (
            scale * f.norm_squared(),
            scale.powi(2) * f.cofactor().norm_squared(),
        );
        self.c10 * (first - 3.0) + self.c01 * (second - 3.0) + self.bulk / 2.0 * (j - 1.0).powi(2)
    }

    fn check(&self) -> Result<()> {
        check_moduli(2.0 * (self.c10 + self.c01), self.bulk)
    }
}

/// `Σ μ/α (λ̄₁^α + λ̄₂^α + λ̄₃^α - 3) + κ/2 (J - 1)²`, in the stretches of the volume-preserving part.
#[derive(Clone, Debug)]
pub struct Ogden {
    terms: Vec<(Scalar, f64)>,
    bulk: Scalar,
}

impl Ogden {
    /// From pairs of `μ` and `α`. The shear modulus at small strain is `Σ μ α / 2`. Abaqus's `μ` is
    /// `α / 2` times this one.
    pub fn new<T: Into<Scalar>>(
        terms: impl IntoIterator<Item = (T, f64)>,
        bulk: impl Into<Scalar>,
    ) -> Self {
        Self {
            terms: terms
                .into_iter()
                .map(|(mu, alpha)| (mu.into(), alpha))
                .collect(),
            bulk: bulk.into(),
        }
    }
}

impl Material for Ogden {
    const THEORY: Theory = Theory::FiniteStrain;

    fn energy(&self, f: Tensor<3>) -> Scalar {
        let j = f.determinant();
        let distortion = of_principal_stretches(f, |stretches| {
            let logs = stretches.map(Scalar::ln);
            let mean = logs.iter().sum::<Scalar>() / 3.0;
            let term = |&(mu, alpha): &(Scalar, f64)| {
                mu / alpha
                    * logs
                        .iter()
                        .map(|&log| (alpha * (log - mean)).exp() - 1.0)
                        .sum::<Scalar>()
            };
            self.terms.iter().map(term).sum()
        });
        distortion + self.bulk / 2.0 * (j - 1.0).powi(2)
    }

    fn check(&self) -> Result<()> {
        for (_, alpha) in &self.terms {
            require_positive("the size of each exponent", alpha.abs().into())?;
        }
        check_moduli(
            self.terms.iter().map(|&(mu, alpha)| mu * alpha / 2.0).sum(),
            self.bulk,
        )
    }
}

fn check_moduli(shear: Scalar, bulk: Scalar) -> Result<()> {
    require_positive("the shear modulus", shear)?;
    require_positive("the bulk modulus", bulk)
}
