//! Solving a step again for as long as contact or multipliers change its equations.

use super::increment::rounding;
use super::mixing::Mixer;
use super::systems::{Equilibrium, Log};
use super::{Report, Solver};
use crate::Result;
use crate::comm::Op;
use crate::error::SolveError;
use crate::petsc::Criteria;
use crate::plan::Plan;

const MOST_RENEWALS: usize = 50;

/// Contact has settled if new weights leave a residual below this share of the weakest field's reactions,
/// with a direct and with an iterative solver. Each is ten times Newton's own tolerance.
const SETTLED: [f64; 2] = [1e-9, 1e-7];

/// Below this share, renewals change so little that the factors serve on, and that they can be mixed.
const CLOSE: f64 = 2e-2;

/// The next renewal would undo any further reduction of the residual.
const ROUGH: f64 = 0.02;

/// The residual's norm with new weights, and what it is judged by.
struct Imbalance {
    norm: f64,
    force: f64,
    noise: f64,
}

impl Solver {
    /// Collective.
    pub(super) fn settle(
        &mut self,
        x: &mut [f64],
        criteria: Criteria,
        log: &mut Log,
        report: &mut Report,
    ) -> Result<()> {
        let (mut mixer, mut last_norm) = (Mixer::default(), f64::INFINITY);
        for _ in 0..MOST_RENEWALS {
            let is_augmented = log.timed(|_| self.assembler.augment(x))?;
            let imbalance = self.imbalance_when_paired(x, log)?;
            if is_augmented {
                mixer.forget();
                self.converge(x, criteria, log, report)?;
                continue;
            }
            let Some(Imbalance { norm, force, noise }) = imbalance else {
                return Ok(());
            };
            let (is_close, before) = (norm < CLOSE * force, x.to_vec());
            let mut system = Equilibrium {
                assembler: &mut self.assembler,
                log,
                is_matrix_current: is_close,
            };
            let rough = criteria.reference_norm(force).noise(noise).reduction(ROUGH);
            let solved = system.solve((&mut self.snes, self.guide.as_mut()), x, rough);
            // The options may have given Newton's method a looser tolerance.
            if report.record(solved)?.newton_iterations == 0 {
                return Ok(());
            }
            // A guide's parameters would have to be mixed too.
            if !is_close || norm > last_norm || self.guide.is_some() {
                mixer.forget();
            }
            mixer.mix(self.assembler.plan().comm(), &before, x)?;
            self.bounds.clamp(x);
            last_norm = norm;
        }
        Err(SolveError::Unsettled.into())
    }

    /// Nothing if it is within the tolerance. Collective.
    fn imbalance_when_paired(&mut self, x: &[f64], log: &mut Log) -> Result<Option<Imbalance>> {
        if !self.assembler.has_contact() {
            return Ok(None);
        }
        self.pair_at(x, log)?;
        let mut forces = log.timed(|_| self.assembler.at(x)?.forces())?;
        self.bounds.absorb(x, &mut forces.residual);
        let square: f64 = forces.residual.iter().map(|force| force * force).sum();
        let comm = self.assembler.plan().comm();
        let norm = comm.all_reduce_value(square, Op::Sum)?.sqrt();
        let force = forces.weakest_reactions();
        let noise = rounding(&self.snes, self.length + forces.largest_unknown)?;
        let tolerance = SETTLED[usize::from(!self.snes.is_direct())] * force;
        Ok((norm > tolerance.max(noise)).then_some(Imbalance { norm, force, noise }))
    }

    /// Leaves a new matrix assembled, since rounding is judged by it. Collective.
    pub(super) fn pair_at(&mut self, x: &[f64], log: &mut Log) -> Result<()> {
        if log.timed(|_| self.assembler.pair_at(x))? {
            self.follow_plan()?;
            let (state, matrix) = (self.assembler.at(x)?, self.snes.matrix_mut());
            log.timed(|_| matrix.assemble(|values| state.jacobian(values)))?;
        }
        Ok(())
    }
}
