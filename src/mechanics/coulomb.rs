//! The tractions at one point of a contact.

use crate::expr::{Condition, Scalar, Tensor, Vector};
use crate::fem::{History, Point};

/// A point that has just slid is at the limit of friction, to rounding. This margin makes it begin the
/// next step stuck, whatever the rounding.
const SLIDING_MARGIN: f64 = 1e-12;

/// A point with less of its area covered is too soft for multipliers to settle, so they fade out.
const WELL_COVERED: f64 = 0.1;

/// Where a point of the first surface is, as seen from the other body.
pub(super) struct Approach<const D: usize> {
    pub gap: Scalar,
    /// Out of the other body. It is zero if that is not near.
    pub normal: Vector<D>,
    /// The share of the point's area that the other body covers.
    pub cover: Scalar,
    /// The displacement from the other body, and its change in this step.
    pub relative: Vector<D>,
    pub travel: Vector<D>,
}

/// The law, with its multipliers.
pub(super) struct Coulomb<const D: usize> {
    pub penalty: f64,
    pub friction: f64,
    pub touching: f64,
    pub tolerance: f64,
    pub pressure: History<Scalar>,
    pub shear: History<Vector<D>>,
}

pub(super) struct Response<const D: usize> {
    pub touches: Condition,
    pub sticks: Condition,
    pub pressure: Scalar,
    pub shear: Vector<D>,
    /// The part of this step's travel that is sliding.
    pub slid: Vector<D>,
    /// The next value of the pressure's multiplier.
    pub multiplier: Scalar,
    /// How far the tractions are from the multipliers, as a length.
    pub misfit: Scalar,
}

impl<const D: usize> Coulomb<D> {
    pub fn respond(&self, p: &Point<'_, D>, approach: &Approach<D>) -> Response<D> {
        let (
            &Approach {
                gap,
                normal,
                travel,
                cover,
                ..
            },
            k,
        ) = (approach, self.penalty);
        let trial = p.previous(self.pressure) - k * gap;
        let touches = trial.at_least(-k * self.touching) & normal.norm_squared().greater_than(0.0);
        let pressure = touches.select(trial, 0.0);

        // The old shear turns with the surface, and keeps its size.
        let (projector, old) = (
            Tensor::identity() - normal.outer(normal),
            p.previous(self.shear),
        );
        let flat = projector * old;
        let held = flat
            .norm()
            .greater_than(0.0)
            .select(old.norm() / flat.norm() * flat, flat);
        let (trial, limit) = (
            held - k * (projector * travel),
            self.friction * pressure.max(0.0),
        );
        let sticks = trial.norm().at_most((1.0 + SLIDING_MARGIN) * limit);
        let shear = sticks.select(trial, limit / trial.norm() * trial);
        let shear = if self.friction > 0.0 {
            touches.select(shear, Vector::zeros())
        } else {
            Vector::zeros()
        };
        // A gap without pressure is right whatever the multiplier. Keeping that also keeps hold of a body
        // whose load has gone.
        let is_released = pressure.at_most(k * self.tolerance) & gap.greater_than(0.0);
        let (old, strength) = (p.previous(self.pressure), (cover / WELL_COVERED).min(1.0));
        let multiplier = is_released.select(old, strength * pressure);
        let creep = cover
            .at_least(WELL_COVERED)
            .select((shear - held).norm(), 0.0);
        Response {
            slid: touches.select((shear - trial) / k, Vector::zeros()),
            multiplier: touches.select(multiplier, 0.0),
            misfit: touches.select((multiplier - old).abs().max(creep) / k, 0.0),
            touches,
            sticks,
            pressure,
            shear,
        }
    }
}
