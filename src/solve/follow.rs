//! Going along a route step by step, and cutting back the steps that fail.

use std::cell::Cell;
use std::time::Instant;

use super::course::Course;
use super::increment::Attempt;
use super::progress::{Entry, Progress};
use super::route::{Route, Stage};
use super::systems::Log;
use super::{Report, Solver, Step};
use crate::comm::{Op, Watchdog};
use crate::error::{ModelError, PetscError, SolveError};
use crate::plan::Plan;
use crate::{Error, Result};

pub(super) type Callback<'a> = &'a mut dyn FnMut(&Step<'_>) -> Result<()>;

impl Solver {
    /// One call of `solve`, `ramp` or `follow`. Collective.
    pub(super) fn travel(&mut self, route: &Route, on_step: Callback<'_>) -> Result<Report> {
        let mut total = Report {
            energy: self.progress.energy,
            ..Report::default()
        };
        match self.progress.enter(route.fingerprint)? {
            Entry::Skip => return Ok(total),
            Entry::Begin => self.begin_leg(0, &route.stages[0]),
            Entry::GoOn => {}
        }
        self.finish(route, on_step, &mut total)
            .inspect_err(|_| self.progress.note_failure())?;
        Ok(total)
    }

    /// Collective.
    fn finish(&mut self, route: &Route, on_step: Callback<'_>, total: &mut Report) -> Result<()> {
        let stage_at = |leg: u64| route.stages.get(usize::try_from(leg).ok()?);
        while let Some(stage) = stage_at(self.progress.leg) {
            if self.progress.planned < stage.pace.planned {
                let report = self.take_step(stage)?;
                total.include(&report);
                self.call_back(route, report, on_step)?;
            } else if let Some(next) = stage_at(self.progress.leg + 1) {
                self.begin_leg(self.progress.leg + 1, next);
            } else {
                break;
            }
        }
        Ok(())
    }

    fn begin_leg(&mut self, leg: u64, stage: &Stage) {
        let here = self.reached.as_ref().unwrap_or(&self.wanted);
        let start: Vec<_> = (0..here.len())
            .map(|index| match (stage.from[index], stage.to[index]) {
                (Some(from), _) => from,
                (None, Some(_)) => here[index],
                (None, None) => self.wanted[index],
            })
            .collect();
        let origin = self.reached.as_ref().unwrap_or(&start).clone();
        self.progress.begin_leg(leg, stage.pace, start, origin);
    }

    /// Makes ever smaller attempts until one is accepted. Collective.
    fn take_step(&mut self, stage: &Stage) -> Result<Report> {
        let (start, mut report) = (Instant::now(), Report::default());
        let (pace, updates) = (stage.pace, self.assembler.plan_updates());
        let smallest = (self.cutback.smallest).map(|usual| pace.smallest.unwrap_or(usual));
        self.note_effort()?;
        self.renew_bounds()?;
        loop {
            let Course {
                ends: [behind, ahead],
                can_shrink,
                guide,
            } = self.course(stage)?;
            let retreat = smallest
                .filter(|_| can_shrink)
                .and_then(|smallest| self.progress.halved(smallest));
            let attempt = Attempt {
                ends: [&behind, &ahead],
                patience: retreat.map(|_| self.cutback.patience),
                is_whole: self.progress.size == 1.0
                    && pace.first == 1.0
                    && self.progress.part == 0.0,
            };
            let mut log = Log::default();
            let kept =
                (self.guess.take()).map(|guess| std::mem::replace(&mut self.accepted, guess));
            let outcome = match &guide {
                Some(guide) => self.advance_guided(guide, attempt, &mut log, &mut report),
                None => self.advance(attempt, &mut log, &mut report),
            };
            if let (Some(kept), Err(_)) = (kept, &outcome) {
                self.accepted = kept;
            }
            report.assembly_time += log.assembly_time;
            if outcome.as_ref().is_err_and(may_be_cured) {
                self.check_for_mechanism(attempt.ends)?;
            }
            match (outcome, retreat) {
                (Ok(was_quick), _) => {
                    let part = self.arrive(stage)?;
                    self.add_work()?;
                    self.progress
                        .accept(pace, part, report.cutbacks > 0, was_quick);
                    self.progress.energy = report.energy;
                    report.plan_updates = self.assembler.plan_updates() - updates;
                    (report.steps, report.elapsed) = (1, start.elapsed());
                    return Ok(report);
                }
                (Err(cause), _) if !may_be_cured(&cause) => return Err(cause),
                (Err(cause), None) => return Err(self.give_up(cause, &ahead, &log)?),
                (Err(cause), Some(size)) => {
                    log::info!("cutting back to {size:e} of the planned step, since {cause}");
                    self.progress.size = size;
                    report.cutbacks += 1;
                }
            }
        }
    }

    /// Collective.
    fn give_up(&mut self, cause: Error, tried: &[f64], log: &Log) -> Result<Error> {
        let comm = self.assembler.plan().comm();
        let cell = comm.all_reduce_value(log.bad_cell, Op::Min)?;
        let is_news = cell != Log::NO_CELL && matches!(cause, Error::Petsc(_));
        let mut named = |values: &[f64]| {
            self.assembler.use_parameters(values);
            self.assembler.named_parameters()
        };
        Ok(SolveError::GaveUp {
            parameters: named(tried),
            reached: self.reached.as_deref().map(named),
            step: self.progress.size.min(1.0 - self.progress.part),
            cell: is_news.then_some(cell),
            cause: cause.into(),
        }
        .into())
    }

    /// Collective.
    fn call_back(&mut self, route: &Route, report: Report, on_step: Callback<'_>) -> Result<()> {
        let patience = Watchdog::PATIENCE + report.elapsed;
        let leading = route.leading.map(|p| self.assembler.parameter(p));
        let planned = |stages: &[Stage]| {
            let counts = stages.iter().map(|stage| stage.pace.planned);
            counts.fold(0, u64::saturating_add)
        };
        let step = Step {
            state: self.assembler.at_accepted(&self.accepted)?,
            progress: &self.progress,
            wanted: &self.wanted,
            planned_before: planned(&route.stages[..self.progress.leg as usize]),
            planned_in_all: planned(&route.stages),
            value: leading.transpose()?.unwrap_or(0.0),
            report,
            work: self.work,
            is_last: Cell::new(false),
        };
        let outcome = on_step(&step).map(|()| step.is_last.get());
        let is_last = self.watchdog.agree(outcome, patience)?;
        if self.assembler.plan().comm().any(is_last)? {
            self.progress.leg = Progress::STOPPED;
        }
        Ok(())
    }
}

/// Whether a smaller step may succeed.
pub(super) fn may_be_cured(cause: &Error) -> bool {
    matches!(
        cause,
        Error::Petsc(PetscError::NotConverged { .. })
            | Error::Model(ModelError::BadCell { .. })
            | Error::Solve(
                SolveError::BadStart { .. }
                    | SolveError::StepTooLarge { .. }
                    | SolveError::VanishingForces
                    | SolveError::Unsettled
                    | SolveError::OffPath
                    | SolveError::Mechanism { .. }
            )
    )
}
