//! What a solve reports.

use std::cell::Cell;
use std::ops::Deref;
use std::time::Duration;

use super::progress::Progress;
use crate::error::PetscError;
use crate::fem::State;
use crate::mesh::Series;
use crate::petsc::NonlinearReport;
use crate::{Error, Result};

/// How a solve went, or the totals of several.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The energy at the end.
    pub energy: f64,
    /// Steps that were accepted.
    pub steps: usize,
    /// Attempts that failed and were made again with a smaller step.
    pub cutbacks: usize,
    /// Newton iterations, those of the predictor and of failed attempts included.
    pub newton_iterations: usize,
    /// Iterations of the linear solves, but for those in a SNES solve that failed.
    pub krylov_iterations: usize,
    /// Trial steps that the line search shortened because they were not finite.
    pub rejected_trials: usize,
    /// For the last solve: the residual norm after the predictor, or else at the start, and after each
    /// later iteration.
    pub residual_norms: Vec<f64>,
    /// How often contact changed the plan, and so the matrix's pattern.
    pub plan_updates: usize,
    /// This rank's time.
    pub elapsed: Duration,
    /// The part of that time spent on residuals and Hessians.
    pub assembly_time: Duration,
}

impl Report {
    pub(super) fn count(&mut self, outcome: Result<NonlinearReport>) -> Result<NonlinearReport> {
        match &outcome {
            Ok(solved) => {
                self.newton_iterations += solved.newton_iterations;
                self.krylov_iterations += solved.krylov_iterations;
                self.rejected_trials += solved.rejected_trials;
            }
            Err(Error::Petsc(PetscError::NotConverged {
                iterations,
                rejected_trials,
                ..
            })) => {
                self.newton_iterations += iterations;
                self.rejected_trials += rejected_trials;
            }
            Err(_) => {}
        }
        outcome
    }

    /// Counts a solve of the real equations, which resumes where the last one ended.
    pub(super) fn record(&mut self, outcome: Result<NonlinearReport>) -> Result<NonlinearReport> {
        let solved = self.count(outcome)?;
        self.residual_norms.pop();
        self.residual_norms.extend(&solved.residual_norms);
        Ok(solved)
    }

    pub(super) fn include(&mut self, later: &Self) {
        *self = Self {
            steps: self.steps + later.steps,
            cutbacks: self.cutbacks + later.cutbacks,
            newton_iterations: self.newton_iterations + later.newton_iterations,
            krylov_iterations: self.krylov_iterations + later.krylov_iterations,
            rejected_trials: self.rejected_trials + later.rejected_trials,
            plan_updates: self.plan_updates + later.plan_updates,
            elapsed: self.elapsed + later.elapsed,
            assembly_time: self.assembly_time + later.assembly_time,
            ..later.clone()
        };
    }
}

/// One step of a path, just accepted. It gives access to its [`State`], and prints as a line of
/// progress, as in the example on [`Solver`](super::Solver).
#[derive(Debug)]
pub struct Step<'a> {
    pub(super) state: State<'a>,
    pub(super) progress: &'a Progress,
    pub(super) wanted: &'a [f64],
    /// The planned steps of the earlier legs, and of the whole path.
    pub(super) planned_before: u64,
    pub(super) planned_in_all: u64,
    pub(super) value: f64,
    pub(super) report: Report,
    pub(super) work: f64,
    pub(super) is_last: Cell<bool>,
}

impl Step<'_> {
    /// Which of its path's accepted steps it is, from 1.
    pub fn number(&self) -> usize {
        self.progress.number as usize
    }

    /// Whether the path asked for this step, which cutback and automatic legs add to.
    pub fn is_planned(&self) -> bool {
        self.progress.part == 0.0
    }

    /// The index of its leg, from 0.
    pub fn leg(&self) -> usize {
        self.progress.leg as usize
    }

    /// The value of the first parameter that the path names, or 0 if it names none.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// A time that grows by 1 along each leg, and carries on from one path to the next.
    pub fn time(&self) -> f64 {
        self.progress.time
    }

    /// How its solve went.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Ends the path after this step, without an error, if any rank calls it. A checkpoint knows of
    /// that only if all ranks call it before they save, and a resumed run then leaves the path too. To
    /// pause a run, save and return an error.
    pub fn stop(&self) {
        self.is_last.set(true);
    }

    /// What a checkpoint of this step has to hold.
    pub(super) fn progress(&self) -> Progress {
        let mut progress = self.progress.clone();
        if self.is_last.get() {
            progress.leg = Progress::STOPPED;
        }
        progress
    }

    /// Adds this step to a series, at its [time](Self::time). Collective.
    ///
    /// ```no_run
    /// # use halofem::{comm::Comm, fem::Parameter, mesh::Series, solve::Solver};
    /// # fn run(world: &Comm, solver: &mut Solver, load: Parameter) -> halofem::Result<()> {
    /// let mut series = Series::create(world, "bracket.pvd")?;
    /// solver.ramp(load, 0.0..=1.0, 4, |step| step.add_to(&mut series))?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn add_to(&self, series: &mut Series) -> Result<()> {
        self.write_frame(series, self.time())
    }
}

impl<'a> Deref for Step<'a> {
    type Target = State<'a>;

    fn deref(&self) -> &State<'a> {
        &self.state
    }
}

impl std::fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Report {
            energy,
            newton_iterations,
            krylov_iterations,
            residual_norms,
            elapsed,
            ..
        } = &self.report;
        let residual = residual_norms.last().copied().unwrap_or(0.0);
        let Progress { planned, part, .. } = self.progress;
        let place = (self.planned_before + planned) as f64 + part;
        let decimals = if self.is_planned() { 0 } else { 4 };
        write!(
            f,
            "step {place:.decimals$}/{}: energy {energy:.6e}, residual {residual:.1e}, \
             {newton_iterations} Newton and {krylov_iterations} Krylov iterations, {:.2} s",
            self.planned_in_all,
            elapsed.as_secs_f64(),
        )?;
        match self.report.cutbacks {
            0 => Ok(()),
            1 => write!(f, ", 1 cutback"),
            cutbacks => write!(f, ", {cutbacks} cutbacks"),
        }
    }
}
