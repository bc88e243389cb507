//! One solve: from the last state that was reached to equilibrium at the current parameters.

use super::follow::may_be_cured;
use super::guide::{Guide, ONSET};
use super::systems::{Equilibrium, Log, Predictor};
use super::{Report, Solver, holding};
use crate::error::{ModelError, PetscError, SolveError};
use crate::fem::Snapshot;
use crate::petsc::{Criteria, NonlinearReport, Search, Snes, Stride, Thrift};
use crate::{Error, Result};

/// The first SNES solve only has to come close, so that forces and rounding can be judged.
const FIRST_REDUCTION: f64 = 1e-3;

/// How often Newton's method may resume because the forces turned out smaller than they seemed.
const MOST_ROUNDS: usize = 20;

/// A step is quick if this many iterations bring its first residual down by this factor. The later
/// ones do not count, since their number depends on rounding.
const QUICK: (usize, f64) = (4, 1e-4);

#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    /// The parameters at the step's start and end.
    pub ends: [&'a [f64]; 2],
    /// When to give up on Newton's method, if there is a smaller step to try.
    pub patience: Option<usize>,
    /// Whether it is a whole planned step. Then the next one's size does not depend on how it goes.
    pub is_whole: bool,
}

impl Solver {
    /// Adds to `report`, and says whether the step was quick. A failure changes no state. Collective.
    pub(super) fn advance(
        &mut self,
        attempt: Attempt<'_>,
        log: &mut Log,
        report: &mut Report,
    ) -> Result<bool> {
        let criteria = self
            .snes
            .impatient(attempt.patience)?
            .thrift(Thrift::Careful);
        let (first, last) = match self.search {
            _ if self.guide.as_ref().is_some_and(Guide::steers) => (None, Stride::Steered),
            _ if !self.snes.leaves_stride()? => (None, Stride::Checked),
            // In rubber, a good step may raise the residual a thousandfold, and backtracking then crawls.
            Search::Residual => (Some(Stride::Bold), Stride::Checked),
            Search::Energy => (Some(Stride::Downhill), Stride::Bold),
        };
        if attempt.is_whole && self.is_smooth() {
            let hasty = criteria.stride(first.unwrap_or(last)).thrift(Thrift::Loose);
            if let Some(was_quick) = self.hurry(attempt, hasty, log, report)? {
                return Ok(was_quick);
            }
        }
        if let Some(first) = first {
            match self.iterate(attempt, None, criteria.stride(first), log, report) {
                Err(
                    Error::Petsc(PetscError::NotConverged { .. })
                    | Error::Solve(SolveError::VanishingForces),
                ) => {}
                outcome => return outcome,
            }
        }
        self.iterate(attempt, None, criteria.stride(last), log, report)
    }

    /// Whether the iterations are many and cheap, and their way has no bearing on the answer.
    pub(super) fn is_smooth(&self) -> bool {
        let has_kinks = self.assembler.has_history() || self.assembler.has_contact();
        !self.snes.is_direct()
            && !has_kinks
            && !self.has_bounds()
            && self.search == Search::Residual
            && self.guide.is_none()
    }

    /// Tries the step from an extrapolated state, with loose linear solves. Returns nothing if neither
    /// can be had, or if it fails. Collective.
    fn hurry(
        &mut self,
        attempt: Attempt<'_>,
        criteria: Criteria,
        log: &mut Log,
        report: &mut Report,
    ) -> Result<Option<bool>> {
        if self.trail.is_empty() {
            self.trail.push(attempt.ends[0], &self.accepted);
        }
        self.assembler.use_parameters(attempt.ends[1]);
        let start = self.extrapolate(log)?;
        if start.is_none() && !self.snes.can_loosen()? {
            return Ok(None);
        }
        match self.iterate(attempt, start.as_ref(), criteria, log, report) {
            Err(cause) if may_be_cured(&cause) => {
                log::info!("solving the step again with more care, since {cause}");
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// From the last state that was reached, unless there is another `start`. Collective.
    fn iterate(
        &mut self,
        attempt: Attempt<'_>,
        start: Option<&Snapshot>,
        criteria: Criteria,
        log: &mut Log,
        report: &mut Report,
    ) -> Result<bool> {
        self.assembler.use_parameters(attempt.ends[1]);
        report.residual_norms.clear();
        self.assembler.begin_step(&self.accepted)?;
        self.follow_plan()?;
        self.check_bounds_have_no_trend()?;
        self.hold_staggered()?;
        let Self {
            assembler,
            snes,
            accepted,
            length,
            guide,
            ..
        } = self;
        let (is_guess, start) = (start.is_some(), start.unwrap_or(accepted));
        let mut x = start.free.clone();
        // History leaves points on a kink, such as a yield surface. From there, no part of Newton's step
        // need lower the residual, so it has to be taken without a line search.
        let predicts = assembler.prescribes_other_than(start)? || assembler.has_history();
        let before = log.timed(|_| {
            let state = assembler.at_snapshot(start)?;
            let forces = state
                .forces()
                .map_err(|error| blame(error, |cell| SolveError::BadStart { cell }))?;
            snes.matrix_mut()
                .assemble(|values| state.jacobian(values))
                .map(|()| forces)
        })?;
        if !self.has_checked_rigid_motions {
            holding::check_rigid_motions(assembler, snes.matrix_mut(), &self.bounds)?;
            self.has_checked_rigid_motions = true;
        }
        let size = *length + before.largest_unknown;
        let noise = rounding(snes, size)?;
        // The reactions of a good guess are a measure already, and it may need no iteration at all.
        let force = if is_guess {
            before.weakest_reactions()
        } else {
            0.0
        };
        let coarse = (criteria.noise(noise).reference_norm(force)).reduction(FIRST_REDUCTION);

        let mut imbalance = None;
        if let Some(guide) = guide.as_mut().filter(|guide| guide.steers()) {
            // The first step finds the points that load, and the second is the predictor with their tangent.
            for _ in 0..2 {
                let mut system = Equilibrium {
                    assembler,
                    log,
                    is_matrix_current: guide.probes,
                };
                let once = criteria.stride(Stride::SteeredOnce);
                report.record(system.solve((snes, Some(guide)), &mut x, once))?;
                guide.probes = false;
                if guide.share <= ONSET {
                    break;
                }
            }
        } else if predicts {
            let mut predictor = Predictor {
                assembler,
                about: start,
                residual: &before.residual,
                log,
            };
            let solved =
                report.count(snes.solve_until(&mut predictor, &mut x, coarse.when_linear()))?;
            imbalance = solved.residual_norms.first().copied();
        } else {
            let mut system = Equilibrium {
                assembler,
                log,
                is_matrix_current: true,
            };
            // Newton's own first step is then the predictor's, and its line search can shorten it.
            report.record(snes.solve_until(&mut system, &mut x, coarse))?;
        }
        if predicts && self.assembler.has_contact() {
            self.pair_at(&x, log)?;
        }
        self.converge_by_turns(&mut x, criteria, log, report)?;
        let norms = report.residual_norms.iter();
        let first = norms
            .clone()
            .take(1)
            .fold(imbalance.unwrap_or(0.0), |a, &b| a.max(b));
        let far = norms.filter(|&&norm| norm > noise.max(QUICK.1 * first));
        let was_quick = far.count() <= QUICK.0;

        self.settle(&mut x, criteria, log, report)?;
        self.check_path(&x)?;
        let ahead = self.assembler.parameters().to_vec();
        self.check_step(&x, [attempt.ends[0], &ahead])?;
        report.energy = self.assembler.at(&x)?.energy()?;
        self.accepted = self.assembler.accept(x)?;
        if self.is_smooth() {
            self.trail.push(&ahead, &self.accepted);
        }
        Ok(was_quick)
    }

    /// Iterates until the residual is small beside the reactions of the weakest field, at the solution
    /// itself, or is all rounding. Collective.
    ///
    /// A first residual is no measure of the forces. It is as large as the stiffest material next to a
    /// moved node, or a bad guess, makes it.
    pub(super) fn converge(
        &mut self,
        x: &mut [f64],
        criteria: Criteria,
        log: &mut Log,
        report: &mut Report,
    ) -> Result<()> {
        let (mut force, mut noise) = self.scales(x, log)?;
        for _ in 0..MOST_ROUNDS {
            let mut system = Equilibrium {
                assembler: &mut self.assembler,
                log,
                is_matrix_current: false,
            };
            let criteria = criteria.reference_norm(force).noise(noise);
            let solved = system.solve((&mut self.snes, self.guide.as_mut()), x, criteria);
            let solved = report.record(solved)?;
            if solved.newton_iterations == 0 {
                return Ok(());
            }
            let assumed_force = force.max(solved.residual_norms[0]);
            let has_stalled_below = |noise| stalled_at(&solved).is_some_and(|norm| norm <= noise);
            let met_tolerance = !has_stalled_below(noise);
            (force, noise) = self.scales(x, log)?;
            if has_stalled_below(noise) || (met_tolerance && force >= 0.1 * assumed_force) {
                return Ok(());
            }
        }
        Err(SolveError::VanishingForces.into())
    }

    /// The weakest field's reactions, and the force that comes of rounding. Collective.
    pub(super) fn scales(&mut self, x: &[f64], log: &mut Log) -> Result<(f64, f64)> {
        let forces = log.timed(|_| self.assembler.at(x)?.forces());
        let forces =
            forces.map_err(|error| blame(error, |cell| SolveError::StepTooLarge { cell }))?;
        let weakest = forces.weakest_reactions();
        rounding(&self.snes, self.length + forces.largest_unknown).map(|noise| (weakest, noise))
    }
}

/// The force that comes of rounding numbers of this size, which no iteration can remove. Collective.
pub(super) fn rounding(snes: &Snes, size: f64) -> Result<f64> {
    let force = 10.0 * f64::EPSILON * size * snes.matrix().frobenius_norm()?;
    Ok(if force.is_finite() { force } else { 0.0 })
}

/// The last residual norm, if the last iteration failed to halve it.
fn stalled_at(solved: &NonlinearReport) -> Option<f64> {
    solved
        .residual_norms
        .last_chunk()
        .filter(|[before, last]| *last > 0.5 * before)
        .map(|[_, last]| *last)
}

/// Says what a cell that is not finite means at this stage.
fn blame(error: Error, meaning: fn(u64) -> SolveError) -> Error {
    match error {
        Error::Model(ModelError::BadCell { cell }) => meaning(cell).into(),
        other => other,
    }
}
