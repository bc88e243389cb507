//! Path following: the parameters move along a line, either way, so that a step dissipates a given energy.
//!
//! Newton's step is affine in the move. The dissipation is no smooth function of it, so the move is found
//! by a search of its own, on the dissipation itself.

use super::progress::between;
use crate::Result;
use crate::comm::Op;
use crate::fem::Assembler;
use crate::petsc::{Sample, narrow};
use crate::plan::Plan;

/// The share of a planned step's energy that marks the onset of dissipation.
pub(super) const ONSET: f64 = 1e-10;

/// Steps aim this share short, since at all that a bond has left, any further opening would do too.
const SHORTFALL: f64 = 1e-11;
const TOLERANCE: f64 = 1e-12;
const EVALUATIONS: usize = 120;

/// Less than this share is not worth a step of its own when dissipation runs out.
const LEAST_REMAINDER: f64 = 1e-5;

/// A move for difference quotients, and the longest one backwards, as shares of the line.
const NUDGE: f64 = 1e-7;
const RETREAT: f64 = 2.0;

/// The parameters at the start and the end of a leg.
#[derive(Clone, Debug)]
pub(super) struct Line(pub Vec<[f64; 2]>);

impl Line {
    fn at(&self, place: f64) -> Vec<f64> {
        let point = |&[start, end]: &[f64; 2]| between(start, end, place);
        self.0.iter().map(point).collect()
    }

    /// From 0 at the start to 1 at the end, if it has a length and the parameters that it leaves alone
    /// are right.
    pub fn place_of(&self, parameters: &[f64]) -> Option<f64> {
        let all = || self.0.iter().zip(parameters);
        let is_on = all().all(|(&[start, end], &value)| start != end || value == start);
        let (&[start, end], value) = all().find(|([start, end], _)| start != end && is_on)?;
        Some((value - start) / (end - start))
    }

    pub fn is_a_point(&self) -> bool {
        self.0.iter().all(|[start, end]| start == end)
    }
}

/// One attempt at a step.
#[derive(Debug)]
pub(super) struct Guide {
    pub line: Line,
    /// Where the parameters are, and how far they may go in this attempt.
    pub place: f64,
    pub furthest: f64,
    /// The energy of a planned step, and what was dissipated before this one.
    pub unit: f64,
    pub spent: f64,
    /// What to dissipate, in those units.
    pub share: f64,
    /// Whether the next Newton step starts from the last state.
    pub predicts: bool,
}

impl Guide {
    /// The residual's derivative by the place. Collective.
    pub fn slope(
        &self,
        assembler: &mut Assembler,
        [x, f]: [&[f64]; 2],
        slope: &mut [f64],
    ) -> Result<()> {
        assembler.use_parameters(&self.line.at(self.place + NUDGE));
        assembler.at(x)?.residual(slope)?;
        (slope.iter_mut().zip(f)).for_each(|(slope, f)| *slope = (*slope - f) / NUDGE);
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
        let shortest = -dot(y, response)? / square;
        let rest = (dot(y, y)? / square - shortest * shortest).max(0.0).sqrt();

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
        let start = (from + shortest).clamp(from - RETREAT, self.furthest);
        self.place = self.search([start, rest.max(NUDGE)], is_dissipating, &mut dissipated)?;
        (y.iter_mut().zip(response)).for_each(|(y, response)| *y += (self.place - from) * response);
        assembler.use_parameters(&line.at(self.place));
        Ok(())
    }

    /// The place near `start` at which the step dissipates its share, or else the one that comes closest.
    fn search(
        &mut self,
        [start, stride]: [f64; 2],
        is_dissipating: bool,
        dissipated: &mut impl FnMut(f64) -> Result<f64>,
    ) -> Result<f64> {
        let (here, nudged) = (dissipated(start)?, dissipated(start + NUDGE)?);
        let rounding = 4.0 * f64::EPSILON * (self.spent / self.unit + here).abs();
        let (rate, is_flat) = ((nudged - here) / NUDGE, (nudged - here).abs() <= rounding);
        if self.predicts && is_flat {
            // The curve has a corner where dissipation begins, which a whole step would cut.
            self.share = ONSET;
        }
        let target = self.share - SHORTFALL;
        if (target - here).abs() <= TOLERANCE {
            return Ok(start);
        }
        let [behind, ahead] = [start - RETREAT, self.furthest];
        let limits: &[f64] = match is_flat {
            _ if self.predicts => &[ahead],
            // Only a softening Jacobian can lead to more dissipation backwards.
            true if is_dissipating => &[ahead, behind],
            true => &[ahead],
            false if (target > here) == (rate > 0.0) => &[ahead],
            false => &[behind],
        };
        let stride = if is_flat {
            stride
        } else {
            ((target - here) / rate).abs()
        };
        let mut marches = Vec::new();
        for &limit in limits {
            marches.push(march([start, here], [stride, limit], target, dissipated)?);
        }
        let left = |[_, value]: Sample| ((target - value) / (target - here)).max(0.0);
        let merit = |[_, far]: &[Sample; 2]| (left(*far), (far[0] - start).abs());
        let is_better = |a: &_, b: &_| merit(a) < merit(b);
        let [mut near, far] =
            marches[usize::from(is_better(&marches[limits.len() - 1], &marches[0]))];
        if left(far) > 0.0 {
            let has_run_out = target > here
                && far[1] > here + LEAST_REMAINDER
                && dissipated(far[0] - 1e-3 * (far[0] - start))? >= far[1] - TOLERANCE;
            if !has_run_out {
                let has_helped = far[0] == ahead || left(far) < 1.0;
                return Ok(if has_helped { far[0] } else { start });
            }
            // The last of a bond goes at a corner too.
            (self.share, near) = (far[1], [start, here]);
        }
        let target = self.share - SHORTFALL;
        let mut bracket = [near, far].map(|[place, value]| [place, value - target]);
        bracket.sort_by(|a, b| a[1].total_cmp(&b[1]));
        narrow(bracket, (TOLERANCE, EVALUATIONS), |place| {
            dissipated(place).map(|value| value - target)
        })
    }
}

/// Takes ever longer strides until a function has passed `target`, or up to a limit. Returns the last two
/// samples.
fn march(
    start: Sample,
    [mut stride, limit]: [f64; 2],
    target: f64,
    function: &mut impl FnMut(f64) -> Result<f64>,
) -> Result<[Sample; 2]> {
    let (mut near, mut far, way) = (start, start, limit - start[0]);
    while far[0] != limit && (target - far[1]) * (target - start[1]) > 0.0 {
        let place = if stride < way.abs() {
            start[0] + stride.copysign(way)
        } else {
            limit
        };
        (near, far, stride) = (far, [place, function(place)?], 4.0 * stride);
    }
    Ok([near, far])
}
