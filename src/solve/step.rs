//! What a solve reports.

use std::ops::Deref;
use std::time::Duration;

use crate::Result;
use crate::fem::State;
use crate::mesh::Series;
use crate::petsc::SolveReport;

/// How a solve went, or the totals of several.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The energy at the end.
    pub energy: f64,
    /// Newton iterations, the predictor's included.
    pub newton_iterations: usize,
    /// Iterations of all the linear solves.
    pub krylov_iterations: usize,
    /// Trial steps that the line search shortened because they were not finite.
    pub rejected_trials: usize,
    /// For the last solve: the residual norm after the predictor, or else at the start, and after each
    /// later iteration.
    pub residual_norms: Vec<f64>,
    /// This rank's time.
    pub time: Duration,
    /// The part of that time spent on residuals and Hessians.
    pub assembly_time: Duration,
}

impl Report {
    pub(super) fn count(&mut self, solved: &SolveReport) {
        self.newton_iterations += solved.newton_iterations;
        self.krylov_iterations += solved.krylov_iterations;
        self.rejected_trials += solved.rejected_trials;
    }

    /// Counts a solve of the real equations, which resumes where the last one ended.
    pub(super) fn record(&mut self, solved: &SolveReport) {
        self.count(solved);
        self.residual_norms.pop();
        self.residual_norms.extend(&solved.residual_norms);
    }

    pub(super) fn include(&mut self, later: &Self) {
        *self = Self {
            newton_iterations: self.newton_iterations + later.newton_iterations,
            krylov_iterations: self.krylov_iterations + later.krylov_iterations,
            rejected_trials: self.rejected_trials + later.rejected_trials,
            time: self.time + later.time,
            assembly_time: self.assembly_time + later.assembly_time,
            ..later.clone()
        };
    }
}

/// One step of a ramp, just solved. It gives access to its [`State`], and prints as a line of
/// progress.
#[derive(Debug)]
pub struct Step<'a> {
    pub(super) state: State<'a>,
    pub(super) number: usize,
    pub(super) steps: usize,
    pub(super) value: f64,
    pub(super) report: Report,
}

impl Step<'_> {
    /// Which step it is, from 1.
    pub fn number(&self) -> usize {
        self.number
    }

    /// The value of the ramp's parameter.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// How its solve went.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Adds this step to a series, with the ramp's parameter as its time. Times must increase, so a
    /// ramp downwards chooses its own with [`State::write_frame`]. Collective.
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
        self.write_frame(series, self.value)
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
            time,
            ..
        } = &self.report;
        let residual = residual_norms.last().copied().unwrap_or(0.0);
        write!(
            f,
            "step {}/{}: energy {energy:.6e}, residual {residual:.1e}, {newton_iterations} Newton and \
             {krylov_iterations} Krylov iterations, {:.2} s",
            self.number,
            self.steps,
            time.as_secs_f64(),
        )
    }
}
