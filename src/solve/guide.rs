//! Steering Newton's steps along a line in the parameters, so that they dissipate a given energy.
//!
//! Newton's step is affine in the move. The dissipation is no smooth function of it, so the move is found
//! by a search of its own, on the dissipation itself.

use super::line::Line;
use crate::Result;
use crate::comm::Op;
use crate::fem::Assembler;
use crate::petsc::{Sample, narrow};
use crate::plan::Plan;

/// The share of a planned step's energy that marks the onset of dissipation.
pub(super) const ONSET: f64 = 1e-10;

/// Less than this share is not worth a step of its own when dissipation runs out.
pub(super) const NEXT_TO_NOTHING: f64 = 1e-5;

/// This much of a step puts the points that will dissipate on that branch of their laws, and no others.
const PROBE: f64 = 1e-4;

/// Steps aim this share short, since at all that a bond has left, any further opening would do too.
const SHORTFALL: f64 = 1e-11;
const TOLERANCE: f64 = 1e-12;
const EVALUATIONS: usize = 120;

/// A move for difference quotients, as a share of the way back to the floor, or of the line.
const NUDGE: f64 = 1e-7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tactic {
    /// Of the places that dissipate enough, each iteration takes the nearest.
    Nearest,
    /// An ordinary step forwards.
    Unsteered,
    /// Each iteration takes the lowest, at which some points unload for others to soften.
    Lowest,
}

/// One attempt at a step.
#[derive(Clone, Debug)]
pub(super) struct Guide {
    pub line: Line,
    pub tactic: Tactic,
    /// Where the parameters were at the last state and are now, and between which places they may go.
    pub origin: f64,
    pub place: f64,
    pub limits: [f64; 2],
    /// The energy of a planned step, and what was dissipated before this one.
    pub unit: f64,
    pub spent: f64,
    /// What to dissipate, in those units.
    pub share: f64,
    /// Whether the next Newton step starts from the last state.
    pub probes: bool,
}

/// From a place to the share that is dissipated there.
type Dissipation<'a> = &'a mut dyn FnMut(f64) -> Result<f64>;

impl Guide {
    pub fn steers(&self) -> bool {
        self.tactic != Tactic::Unsteered
    }

    /// The size of the loads, as a length on the line.
    pub fn scale(&self) -> f64 {
        (self.origin - self.limits[0]).max(1.0)
    }

    /// The residual's derivative by the place. Collective.
    pub fn slope(
        &self,
        assembler: &mut Assembler,
        [x, f]: [&[f64]; 2],
        slope: &mut [f64],
    ) -> Result<()> {
        let nudge = NUDGE * self.scale();
        assembler.use_parameters(&self.line.at(self.place + nudge));
        assembler.at(x)?.residual(slope)?;
        (slope.iter_mut().zip(f)).for_each(|(slope, f)| *slope = (*slope - f) / nudge);
        Ok(())
    }

    /// Moves the parameters, and adds that many times `response` to `y`. Collective.
    pub fn steer(
        &mut self,
        assembler: &mut Assembler,
        [x, response]: [&[f64]; 2],
        y: &mut [f64],
    ) -> Result<()> {
        let comm = assembler.plan().comm().clone();
        let dot = |a: &[f64], b: &[f64]| {
            comm.all_reduce_value(a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>(), Op::Sum)
        };
        // Near a turning point both parts are huge, so the search starts where they cancel best.
        let square = dot(response, response)?.max(f64::MIN_POSITIVE);
        let start = (self.place - dot(y, response)? / square).clamp(self.limits[0], self.limits[1]);

        assembler.use_parameters(&self.line.at(self.place));
        let is_dissipating = assembler.at(x)?.dissipated_energy()? > self.spent;
        let (from, line, mut trial) = (self.place, self.line.clone(), x.to_vec());
        let (spent, unit) = (self.spent, self.unit);
        let mut dissipated = |place: f64| {
            for (((trial, x), y), response) in trial.iter_mut().zip(x).zip(&*y).zip(response) {
                *trial = x - (y + (place - from) * response);
            }
            assembler.use_parameters(&line.at(place));
            Ok((assembler.at(&trial)?.dissipated_energy()? - spent) / unit)
        };
        self.place = self.nearest(start, is_dissipating, &mut dissipated)?;
        if self.tactic == Tactic::Lowest && !self.probes {
            self.place = self.lower(&mut dissipated)?.unwrap_or(self.place);
        }
        (y.iter_mut().zip(response)).for_each(|(y, response)| *y += (self.place - from) * response);
        assembler.use_parameters(&line.at(self.place));
        Ok(())
    }

    fn target(&self) -> f64 {
        let probe = (PROBE * self.share).max(ONSET);
        (if self.probes { probe } else { self.share }) - SHORTFALL
    }

    /// The place near `start` at which the step dissipates its share, or else the one that comes closest.
    fn nearest(
        &mut self,
        start: f64,
        is_dissipating: bool,
        dissipated: Dissipation<'_>,
    ) -> Result<f64> {
        let nudge = NUDGE * self.scale();
        let (here, nudged) = (dissipated(start)?, dissipated(start + nudge)?);
        let rounding = 4.0 * f64::EPSILON * (self.spent / self.unit + here).abs();
        let (rate, is_flat) = ((nudged - here) / nudge, (nudged - here).abs() <= rounding);
        if self.probes && is_flat {
            // The curve has a corner where dissipation begins, which a whole step would cut.
            self.share = ONSET;
        }
        let (target, [behind, ahead]) = (self.target(), self.limits);
        if (target - here).abs() <= TOLERANCE {
            return Ok(start);
        }
        let (limit, other) = match is_flat {
            _ if self.probes => (ahead, None),
            // Only a softening Jacobian can lead to more dissipation backwards.
            true => (ahead, is_dissipating.then_some(behind)),
            false if (target > here) == (rate > 0.0) => (ahead, None),
            false => (behind, None),
        };
        let stride = if is_flat {
            nudge
        } else {
            ((target - here) / rate).abs()
        };
        let left = |[_, value]: Sample| ((target - value) / (target - here)).max(0.0);
        let merit = |[_, far]: [Sample; 2]| (left(far), (far[0] - start).abs());
        let mut best = march([start, here], [stride, limit], target, dissipated)?;
        if let Some(limit) = other {
            let other = march([start, here], [stride, limit], target, dissipated)?;
            best = if merit(other) < merit(best) {
                other
            } else {
                best
            };
        }
        let far = best[1];
        if left(far) > 0.0 {
            let has_run_out = target > here
                && far[1] > here + NEXT_TO_NOTHING
                && dissipated(far[0] - 1e-3 * (far[0] - start))? >= far[1] - TOLERANCE;
            if !has_run_out {
                let has_helped = far[0] == ahead || left(far) < 1.0;
                return Ok(if has_helped { far[0] } else { start });
            }
            // The last of a bond goes at a corner too.
            (self.share, best[0]) = (far[1], [start, here]);
        }
        root(best, self.target(), dissipated)
    }

    /// A place further back that dissipates as much, unless it lies across an elastic range.
    fn lower(&self, dissipated: Dissipation<'_>) -> Result<Option<f64>> {
        let (nudge, target) = (NUDGE * self.scale(), self.target());
        let start = [self.place - nudge, dissipated(self.place - nudge)?];
        if start[1] >= target || start[0] <= self.limits[0] {
            return Ok(None);
        }
        let bracket = march(start, [nudge, self.limits[0]], target, dissipated)?;
        if bracket[1][1] < target {
            return Ok(None);
        }
        let lower = root(bracket, target, dissipated)?;
        Ok((dissipated(lower.midpoint(self.place))? > 0.0).then_some(lower))
    }
}

/// Takes ever longer strides until the dissipation has passed `target`, or up to a limit. Returns the last
/// two samples.
fn march(
    start: Sample,
    [mut stride, limit]: [f64; 2],
    target: f64,
    dissipated: Dissipation<'_>,
) -> Result<[Sample; 2]> {
    let (mut near, mut far, way) = (start, start, limit - start[0]);
    while far[0] != limit && (target - far[1]) * (target - start[1]) > 0.0 {
        let place = if stride < way.abs() {
            start[0] + stride.copysign(way)
        } else {
            limit
        };
        (near, far, stride) = (far, [place, dissipated(place)?], 4.0 * stride);
    }
    Ok([near, far])
}

fn root(bracket: [Sample; 2], target: f64, dissipated: Dissipation<'_>) -> Result<f64> {
    let mut bracket = bracket.map(|[place, value]| [place, value - target]);
    bracket.sort_by(|a, b| a[1].total_cmp(&b[1]));
    narrow(bracket, (TOLERANCE, EVALUATIONS), |place| {
        dissipated(place).map(|value| value - target)
    })
}
