//! Load stepping over PETSc's SNES.

mod increment;
mod modes;
mod step;
mod systems;

pub use step::{Report, Step};

use std::ops::RangeInclusive;

use crate::comm::{Op, Watchdog};
use crate::error::{ModelError, PetscError};
use crate::fem::{Assembler, Field, Model, Parameter, Snapshot, State};
use crate::petsc::{Mat, Snes};
use crate::plan::{Plan, PlanKind};
use crate::{Error, Result};
use systems::Log;

/// Finds the states at which a [`Model`]'s energy is stationary, with Newton's method.
///
/// It starts with all unknowns at zero. Each solve first carries the change in prescribed values
/// into the body with the equations linearised about the last state, since moving the boundary
/// alone would invert the cells next to it. [`Snes`] has the defaults, which PETSc's options
/// override.
///
/// ```no_run
/// use halofem::fem::{Model, Region};
/// use halofem::{mesh::Mesh, solve::Solver};
///
/// halofem::run(|world| {
///     let mut model = Model::<2>::new(&Mesh::read(world, "meshes/plate-tri6.msh")?)?;
///     let height = model.scalar_field("height");
///     let lift = model.parameter("lift");
///     model.energy(Region::All, |p| (1.0 + p.grad(height).norm_squared()).sqrt())?;
///     model.fix(height, "clamp", 0.0)?;
///     model.fix(height, "load", lift)?;
///     Solver::new(&model)?.ramp(lift, 0.0..=1.0, 4, |step| {
///         step.write_vtu(format!("soap-film-{}.vtu", step.number()))
///     })?;
///     Ok(())
/// });
/// ```
pub struct Solver {
    assembler: Assembler,
    snes: Snes,
    accepted: Snapshot,
    /// The parameters of the last solve that succeeded, if any has, and those for the next.
    reached: Option<Vec<f64>>,
    wanted: Vec<f64>,
    /// The body's size, if it has a displacement.
    length: f64,
    watchdog: Watchdog,
}

impl Solver {
    /// A solver on the exchange plan. Collective.
    pub fn new<const D: usize>(model: &Model<D>) -> Result<Self> {
        Self::with_plan(model, PlanKind::default())
    }

    /// A solver on either plan. Collective.
    pub fn with_plan<const D: usize>(model: &Model<D>, plan: PlanKind) -> Result<Self> {
        let mut assembler = Assembler::new(model, plan)?;
        assembler.check_every_unknown_has_energy()?;
        let mut matrix = Mat::from_plan(assembler.plan())?;
        matrix.set_symmetric(true)?;
        matrix.set_near_null_space(&modes::zero_energy_modes(&assembler)?)?;
        let has_displacement = assembler
            .field_layouts()
            .iter()
            .any(|field| field.components() > 1);
        Ok(Self {
            snes: Snes::new(matrix)?,
            accepted: assembler.rest(),
            reached: None,
            wanted: assembler.parameters().to_vec(),
            length: if has_displacement {
                modes::extent(assembler.mesh())?
            } else {
                0.0
            },
            watchdog: Watchdog::new(assembler.plan().comm())?,
            assembler,
        })
    }

    /// Changes a parameter for the next solve. Collective.
    pub fn set_parameter(&mut self, parameter: Parameter, value: f64) -> Result<()> {
        self.assembler.use_parameters(&self.wanted);
        self.assembler.set_parameter(parameter, value)?;
        self.wanted.copy_from_slice(self.assembler.parameters());
        Ok(())
    }

    /// Sets the values of a field, by position, that the next solve starts from. Collective.
    pub fn set_guess<F: Field>(
        &mut self,
        field: F,
        value: impl Fn([f64; 3]) -> F::Numbers,
    ) -> Result<()> {
        self.accepted = self
            .assembler
            .interpolate_into(&self.accepted, field, value)?;
        Ok(())
    }

    /// The last state that was reached, with the parameters that it was solved for. Collective.
    pub fn state(&mut self) -> Result<State<'_>> {
        self.assembler
            .use_parameters(self.reached.as_ref().unwrap_or(&self.wanted));
        self.assembler.at_snapshot(&self.accepted)
    }

    /// Solves for the current parameters. On failure, the last state that was reached is kept.
    /// Collective.
    pub fn solve(&mut self) -> Result<Report> {
        let mut log = Log::default();
        self.assembler.use_parameters(&self.wanted);
        let cause = match self.advance(&mut log) {
            Ok(report) => {
                self.reached = Some(self.wanted.clone());
                return Ok(report);
            }
            Err(cause) => cause,
        };
        let parameters = self.assembler.named_parameters();
        let cell = match cause {
            Error::Petsc(PetscError::NotConverged { .. }) => self
                .assembler
                .plan()
                .comm()
                .all_reduce_value(log.bad_cell, Op::Min)?,
            Error::Model(
                ModelError::BadStart { .. }
                | ModelError::StepTooLarge { .. }
                | ModelError::VanishingForces,
            ) => Log::NO_CELL,
            _ => return Err(cause),
        };
        Err(ModelError::SolveFailed {
            parameters,
            cell: (cell != Log::NO_CELL).then_some(cell),
            cause: cause.into(),
        }
        .into())
    }

    /// Takes a parameter from the start of `range` to its end in equal steps, and calls `on_step`
    /// after each. There is no solve at the start itself. Returns the steps' totals. Collective.
    ///
    /// An error from `on_step` on any rank ends the ramp on all. If the other ranks do not finish
    /// theirs within seconds, as when they wait in a collective call, it aborts the job.
    pub fn ramp(
        &mut self,
        parameter: Parameter,
        range: RangeInclusive<f64>,
        steps: usize,
        mut on_step: impl FnMut(&Step<'_>) -> Result<()>,
    ) -> Result<Report> {
        if steps == 0 {
            return Err(ModelError::NoSteps.into());
        }
        let mut total = Report::default();
        for number in 1..=steps {
            let fraction = number as f64 / steps as f64;
            let value = (1.0 - fraction) * range.start() + fraction * range.end();
            self.set_parameter(parameter, value)?;
            let report = self.solve()?;
            total.include(&report);
            let patience = Watchdog::PATIENCE + report.time;
            let outcome = on_step(&Step {
                state: self.state()?,
                number,
                steps,
                value,
                report,
            });
            self.watchdog.agree(outcome, patience)?;
        }
        Ok(total)
    }
}
