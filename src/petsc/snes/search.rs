//! How much of Newton's step is taken.

use crate::Result;
use crate::petsc::root::narrow;

/// A step is long enough once the energy's slope is down to this share of the first.
const FLAT: f64 = 0.25;

/// How often a step may be doubled, and how many evaluations may then go into finding its end.
const DOUBLINGS: usize = 16;
const EVALUATIONS: usize = 24;

/// What the line search of a nonlinear solve lowers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Search {
    /// The residual's norm. It suits any equations, but may not get past a loss of stability.
    #[default]
    Residual,
    /// The energy, whose slope along a step is the residual times the step. So the energy itself is never
    /// asked for, and need not quite exist.
    ///
    /// The Hessian may be indefinite. A step that leads uphill is turned round, and if conjugate gradients
    /// break down, the diagonal is raised until they do not. It does not suit saddle points, such as
    /// multipliers among the unknowns make.
    Energy,
}

/// The same in full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stride {
    /// PETSc's line search, as the options leave it.
    #[default]
    Checked,
    /// Any step whose residual is finite.
    Bold,
    /// As [`Search::Energy`] says.
    Downhill,
    /// A [`Steered`](super::Steered) system changes each step, which is then taken boldly.
    Steered,
    /// The same for exactly one step.
    SteeredOnce,
}

/// The multiple of Newton's step that leads to the nearest low point of the energy, from its slope along
/// the step at the start and at any multiple.
pub(in crate::petsc) fn lowest_point(
    first_slope: f64,
    mut slope: impl FnMut(f64) -> Result<f64>,
) -> Result<f64> {
    let way = -first_slope.signum();
    let (tolerance, mut downwards) = (FLAT * first_slope.abs(), |length: f64| {
        slope(way * length).map(|slope| way * slope)
    });
    let (mut behind, mut length) = ([0.0, -first_slope.abs()], 1.0);
    for _ in 0..DOUBLINGS {
        let ahead = [length, downwards(length)?];
        if ahead[1].abs() <= tolerance {
            return Ok(way * length);
        } else if ahead[1] > 0.0 || ahead[1].is_nan() {
            return Ok(way * narrow([behind, ahead], (tolerance, EVALUATIONS), downwards)?);
        }
        (behind, length) = (ahead, 2.0 * length);
    }
    // There is no bottom, as towards a saddle point.
    Ok(1.0)
}
