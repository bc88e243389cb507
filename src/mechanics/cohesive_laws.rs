//! How a bond weakens as it opens.

use super::material::require_positive;
use crate::Result;
use crate::expr::{Scalar, Vector};

/// How far an interface is open at a point. Neither part is negative.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Opening {
    /// Along the normal. It is 0 while the faces press on each other.
    pub normal: Scalar,
    /// The length of the rest.
    pub sliding: Scalar,
}

impl Opening {
    /// The length of both together.
    pub fn size(&self) -> Scalar {
        Vector::from([self.normal, self.sliding]).norm()
    }

    /// The share of sliding in the energy: 0 in mode I and when closed, and 1 in pure shear.
    pub fn mode_mix(&self) -> Scalar {
        let size = self.size();
        size.greater_than(0.0)
            .select((self.sliding / size).powi(2), 0.0)
    }
}

/// A law of damage for [`Solid::add_cohesion`](super::Solid::add_cohesion), whose traction is the
/// *integrity* times the stiffness times the opening.
///
/// A point keeps the lowest integrity that it has had, so it unloads towards the origin. Like a
/// [`Material`](super::Material), a law is made inside a formula.
pub trait CohesiveLaw {
    /// The traction per opening of the intact bond, and of faces that press on each other.
    fn stiffness(&self) -> Scalar;

    /// What is left of a bond that has been loaded straight to this opening, from 1 down to 0.
    fn integrity(&self, opening: Opening) -> Scalar;

    /// The energy per area that loading in the direction of `opening` has dissipated by the time that
    /// it reaches this integrity.
    fn dissipation(&self, integrity: Scalar, opening: Opening) -> Scalar;

    /// Fails if a constant that is a plain number is out of range.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// A traction that rises linearly to the strength, and falls linearly to zero.
#[derive(Clone, Copy, Debug)]
pub struct Bilinear {
    stiffness: Scalar,
    /// In tension and in shear.
    strength: [Scalar; 2],
    toughness: [Scalar; 2],
    exponent: Scalar,
}

impl Bilinear {
    /// With the same strength and toughness in all modes.
    pub fn new(
        stiffness: impl Into<Scalar>,
        strength: impl Into<Scalar>,
        toughness: impl Into<Scalar>,
    ) -> Self {
        Self {
            stiffness: stiffness.into(),
            strength: [strength.into(); 2],
            toughness: [toughness.into(); 2],
            exponent: 1.0.into(),
        }
    }

    /// With others in shear. In between, the toughness and the squared strength follow the
    /// [mode mix](Opening::mode_mix) to this power, as Benzeggagh and Kenane proposed.
    #[must_use]
    pub fn in_shear(
        self,
        strength: impl Into<Scalar>,
        toughness: impl Into<Scalar>,
        exponent: impl Into<Scalar>,
    ) -> Self {
        Self {
            strength: [self.strength[0], strength.into()],
            toughness: [self.toughness[0], toughness.into()],
            exponent: exponent.into(),
            ..self
        }
    }

    /// The openings at the peak and at failure, and the toughness, in this direction.
    fn along(&self, opening: Opening) -> [Scalar; 3] {
        let mix = opening.mode_mix();
        let share = mix.greater_than(0.0).select(mix.powf(self.exponent), 0.0);
        let blend = |[tension, shear]: [Scalar; 2]| tension + share * (shear - tension);
        let (strength, toughness) = (
            blend(self.strength.map(|t| t * t)).sqrt(),
            blend(self.toughness),
        );
        [
            strength / self.stiffness,
            2.0 * toughness / strength,
            toughness,
        ]
    }
}

impl CohesiveLaw for Bilinear {
    fn stiffness(&self) -> Scalar {
        self.stiffness
    }

    fn integrity(&self, opening: Opening) -> Scalar {
        let ([peak, end, _], size) = (self.along(opening), opening.size());
        let softened = peak * (end - size).max(0.0) / (size * (end - peak));
        size.greater_than(peak).select(softened, 1.0)
    }

    fn dissipation(&self, integrity: Scalar, opening: Opening) -> Scalar {
        let [peak, end, toughness] = self.along(opening);
        let size = peak * end / (peak + integrity * (end - peak));
        toughness * (size - peak) / (end - peak)
    }

    fn check(&self) -> Result<()> {
        require_positive("the bond's stiffness", self.stiffness)?;
        require_positive("the exponent of the mode mix", self.exponent)?;
        for (strength, toughness) in self.strength.into_iter().zip(self.toughness) {
            require_positive("the strength", strength)?;
            require_positive("the toughness", toughness)?;
            require_positive(
                "the toughness less the energy at the peak, strength² / (2 stiffness),",
                toughness - strength * strength / (2.0 * self.stiffness),
            )?;
        }
        Ok(())
    }
}

/// A smooth traction `e σ (w / w₀) exp(-w / w₀)`, which peaks at the strength `σ` and is the same in
/// all modes. Its stiffness is `e² σ²` over the toughness.
#[derive(Clone, Copy, Debug)]
pub struct Exponential {
    strength: Scalar,
    toughness: Scalar,
}

impl Exponential {
    /// From the largest traction and the energy per area.
    pub fn new(strength: impl Into<Scalar>, toughness: impl Into<Scalar>) -> Self {
        let (strength, toughness) = (strength.into(), toughness.into());
        Self {
            strength,
            toughness,
        }
    }

    /// The opening at the peak.
    fn peak(&self) -> Scalar {
        self.toughness / (std::f64::consts::E * self.strength)
    }
}

impl CohesiveLaw for Exponential {
    fn stiffness(&self) -> Scalar {
        self.toughness / self.peak().powi(2)
    }

    fn integrity(&self, opening: Opening) -> Scalar {
        (-opening.size() / self.peak()).exp()
    }

    fn dissipation(&self, integrity: Scalar, _: Opening) -> Scalar {
        let x = -integrity.ln();
        let left = integrity
            .greater_than(0.0)
            .select((1.0 + x + x * x / 2.0) * integrity, 0.0);
        self.toughness * (1.0 - left)
    }

    fn check(&self) -> Result<()> {
        require_positive("the strength", self.strength)?;
        require_positive("the toughness", self.toughness)
    }
}

/// Faces that only press on each other, as those of a starter crack do.
#[derive(Clone, Copy, Debug)]
pub struct Broken {
    stiffness: Scalar,
}

impl Broken {
    /// From the pressure per overlap.
    pub fn new(stiffness: impl Into<Scalar>) -> Self {
        Self {
            stiffness: stiffness.into(),
        }
    }
}

impl CohesiveLaw for Broken {
    fn stiffness(&self) -> Scalar {
        self.stiffness
    }

    fn integrity(&self, _: Opening) -> Scalar {
        0.0.into()
    }

    fn dissipation(&self, _: Scalar, _: Opening) -> Scalar {
        0.0.into()
    }

    fn check(&self) -> Result<()> {
        require_positive("the faces' stiffness", self.stiffness)
    }
}
