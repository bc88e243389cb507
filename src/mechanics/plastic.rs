//! Von Mises plasticity at small strain.

use super::material::{require, require_positive};
use super::{LinearElastic, Material, Solid, Theory, von_mises};
use crate::Result;
use crate::expr::{Condition, Scalar, Tensor};
use crate::fem::{Expression, History, Model, Point, Region};

/// A point that has just yielded is on the yield surface, to rounding. This margin makes it begin the
/// next step elastic, whatever the rounding.
const YIELD_MARGIN: f64 = 1e-12;

/// J2 plasticity with linear isotropic hardening, for [`Solid::add_plastic`].
#[derive(Clone, Copy, Debug)]
pub struct J2Plasticity {
    elastic: LinearElastic,
    yield_stress: Scalar,
    hardening: Scalar,
}

/// What [`Solid::add_plastic`] adds to a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plastic {
    /// The stress.
    pub stress: Expression<Tensor<3>>,
    /// The plastic strain.
    pub strain: History<Tensor<3>>,
    /// The sum of `sqrt(2/3)` times the norms of its increments.
    pub equivalent_strain: History<Scalar>,
}

impl J2Plasticity {
    /// The yield stress grows by `hardening` times the equivalent plastic strain.
    pub fn new(
        elastic: LinearElastic,
        yield_stress: impl Into<Scalar>,
        hardening: impl Into<Scalar>,
    ) -> Self {
        Self {
            elastic,
            yield_stress: yield_stress.into(),
            hardening: hardening.into(),
        }
    }
}

/// One step of the law, by backward Euler, from a point's previous history.
struct Increment {
    law: J2Plasticity,
    plastic_strain: Tensor<3>,
    equivalent: Scalar,
}

impl Increment {
    /// Whether the point yields, its deviatoric stress if it did not, and the equivalent strain that
    /// returns that to the yield surface.
    fn trial(&self, strain: Tensor<3>) -> (Condition, Tensor<3>, Scalar) {
        let stress = 2.0 * self.law.elastic.shear() * (strain - self.plastic_strain).deviatoric();
        let strength = self.law.yield_stress + self.law.hardening * self.equivalent;
        let excess = 1.5_f64.sqrt() * stress.norm() - strength;
        (
            excess.greater_than(YIELD_MARGIN * strength),
            stress,
            excess / self.resistance(),
        )
    }

    /// How fast flow closes the gap between the stress and the strength.
    fn resistance(&self) -> Scalar {
        3.0 * self.law.elastic.shear() + self.law.hardening
    }

    fn updated(&self, strain: Tensor<3>) -> (Tensor<3>, Scalar) {
        let (yields, stress, flow) = self.trial(strain);
        (
            self.plastic_strain
                + yields.select(1.5 * flow / von_mises(stress) * stress, Tensor::zeros()),
            self.equivalent + yields.select(flow, Scalar::from(0.0)),
        )
    }
}

impl Material for Increment {
    const THEORY: Theory = Theory::SmallStrain;

    /// What is stored at the end of the step plus what the step dissipates, for the flow that makes
    /// their sum least. Its Hessian is the consistent tangent.
    fn energy(&self, strain: Tensor<3>) -> Scalar {
        let (yields, _, flow) = self.trial(strain);
        self.law.elastic.energy(strain - self.plastic_strain)
            + self.law.hardening / 2.0 * self.equivalent.powi(2)
            - yields.select(self.resistance() / 2.0 * flow.powi(2), Scalar::from(0.0))
    }

    fn check(&self) -> Result<()> {
        self.law.elastic.check()?;
        require_positive("the yield stress", self.law.yield_stress)?;
        require(
            "the hardening modulus",
            self.law.hardening,
            "at least 0",
            |modulus| modulus >= 0.0,
        )
    }
}

impl<const D: usize> Solid<D> {
    /// Like [`add`](Self::add), for a plastic material. Files also get its equivalent plastic strain.
    pub fn add_plastic(
        &self,
        model: &mut Model<D>,
        region: impl Into<Region>,
        material: impl Fn(&Point<'_, D>) -> J2Plasticity,
    ) -> Result<Plastic> {
        let region = &region.into();
        let start = |law, plastic_strain, equivalent| Increment {
            law,
            plastic_strain,
            equivalent,
        };
        self.check(model, region, |p| {
            start(material(p), Tensor::zeros(), 0.0.into())
        })?;
        let strain = model.history("plastic strain", region, |_| Tensor::zeros())?;
        let equivalent_strain =
            model.history("equivalent plastic strain", region, |_| Scalar::from(0.0))?;
        // Reading one triangle tells the tape that it is symmetric.
        let increment = |p: &Point<'_, D>| {
            let kept = p.previous(strain);
            let symmetric = Tensor::from_fn(|i, j| kept[(i.min(j), i.max(j))]);
            start(material(p), symmetric, p.previous(equivalent_strain))
        };
        model.update(strain, |p| increment(p).updated(self.strain(p)).0)?;
        model.update(equivalent_strain, |p| {
            increment(p).updated(self.strain(p)).1
        })?;
        model.output("equivalent plastic strain", region, |p| {
            p.updated(equivalent_strain)
        })?;
        // What hardening adds to the yield stress is stored.
        let lost = |p: &Point<'_, D>| material(p).yield_stress * p.updated(equivalent_strain);
        model.count_as_dissipated(region, lost)?;
        model.count_as_stored(region, |p| {
            material(p).yield_stress * p.previous(equivalent_strain) - lost(p)
        })?;
        Ok(Plastic {
            stress: self.add(model, region, increment)?,
            strain,
            equivalent_strain,
        })
    }
}
