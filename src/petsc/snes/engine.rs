//! One PETSc SNES: its defaults, a solve, and how that ended.

use std::ptr::{null, null_mut};
use std::rc::Rc;

use super::bounds::{Bounds, BoundsMethod};
use super::criteria::Criteria;
use super::economy::{self, Economy, Freedom};
use super::limits::{Limits, backtracks};
use super::{NonlinearReport, Stride};
use crate::Result;
use crate::error::PetscError;
use crate::petsc::callbacks::nonlinear::{self, Attempt, Record, SystemCode};
use crate::petsc::callbacks::{Loan, Slot};
use crate::petsc::diagnosis::{LinearFailure, explain_nonlinear};
use crate::petsc::errors::check;
use crate::petsc::ffi::{self, KEEP_INT, KEEP_REAL};
use crate::petsc::handle::{Handle, SolverHandle, destroy_retired, keep_alive};
use crate::petsc::method::Usage;
use crate::petsc::setup::Setup;
use crate::petsc::vector::Vector;

const DIRECT_RTOL: f64 = 1e-10;
const ITERATIVE_RTOL: f64 = 1e-8;
pub(super) const LINEAR_RTOL: f64 = 1e-5;

/// Older line searches cut every step to a length of 1e8, whatever the units.
const CAPS_STEP_LENGTH: bool = ffi::PETSC_VERSION_MAJOR == 3 && ffi::PETSC_VERSION_MINOR < 24;

pub struct Engine {
    pub handle: SolverHandle<ffi::_p_SNES>,
    /// The first guess, and then the solution.
    pub x: Vector,
    bounds_method: Option<BoundsMethod>,
    slot: Rc<Slot>,
    pub(super) economy: Economy,
}

pub enum Outcome {
    Converged(NonlinearReport),
    Failed(PetscError, Option<LinearFailure>),
}

impl Engine {
    /// Collective.
    pub fn new(setup: &mut Setup, has_bounds: bool) -> Result<Self> {
        let team = setup.rows.team.clone();
        team.call(|| {
            destroy_retired(|other| team.matches(other));
            let bounds_method = has_bounds
                .then(|| BoundsMethod::choose(setup))
                .transpose()?;
            // SAFETY: the call makes a solver on a live communicator.
            let handle = unsafe { Handle::create(|new| ffi::SNESCreate(team.raw(), new)) }?;
            let engine = Self {
                handle: SolverHandle::new(handle, &team),
                x: Vector::zeros(&setup.rows)?,
                bounds_method,
                slot: Rc::default(),
                economy: Economy::default(),
            };
            engine.connect(setup)?;
            engine.configure(setup)?;
            Ok(engine)
        })
    }

    /// Collective.
    fn connect(&self, setup: &Setup) -> Result<()> {
        let (snes, context) = (self.handle.raw(), self.slot.context());
        let residual = Vector::zeros(&setup.rows)?;
        let operator = setup.operator::<dyn SystemCode>(&self.slot)?;
        // SAFETY: the solver takes its own references to the vector and the matrices, and keeps
        // the context of its callbacks alive.
        unsafe {
            keep_alive(snes, self.slot.clone())?;
            check(ffi::SNESSetOptionsPrefix(snes, setup.method.prefix()))?;
            // These types bring a convergence test, which must not replace ours.
            if let Some(method) = self.bounds_method {
                check(ffi::SNESSetType(snes, method.name().as_ptr()))?;
            }
            check(ffi::SNESSetFunction(
                snes,
                residual.raw()?,
                Some(nonlinear::residual),
                context,
            ))?;
            check(ffi::SNESSetJacobian(
                snes,
                operator.raw(),
                setup.matrix.raw(),
                Some(nonlinear::jacobian),
                context,
            ))?;
            check(ffi::SNESSetConvergenceTest(
                snes,
                Some(nonlinear::test_convergence),
                context,
                None,
            ))
        }
    }

    /// Collective.
    fn configure(&self, setup: &mut Setup) -> Result<()> {
        let usage = Usage {
            parts: setup.parts,
            rtol: LINEAR_RTOL,
            differences: setup.method.takes_differences()?,
            loses_symmetry: self.bounds_method == Some(BoundsMethod::Semismooth),
        };
        let (snes, mut ksp, mut line_search) = (self.handle.raw(), null_mut(), null_mut());
        // SAFETY: the solver is alive, and owns its linear solver and its line search.
        unsafe {
            check(ffi::SNESGetKSP(snes, &mut ksp))?;
            let matrix = setup.matrix.raw();
            check(ffi::KSPSetOperators(ksp, matrix, matrix))?;
            setup.method.set_defaults(ksp, &setup.matrix, usage)?;
            let rtol = if setup.method.is_direct() {
                DIRECT_RTOL
            } else {
                ITERATIVE_RTOL
            };
            // With a step tolerance, a failed line search could count as convergence.
            check(ffi::SNESSetTolerances(
                snes, KEEP_REAL, rtol, 0.0, KEEP_INT, KEEP_INT,
            ))?;
            if CAPS_STEP_LENGTH {
                check(ffi::SNESGetLineSearch(snes, &mut line_search))?;
                let keep = KEEP_REAL;
                check(ffi::SNESLineSearchSetTolerances(
                    line_search,
                    keep,
                    f64::MAX,
                    keep,
                    keep,
                    keep,
                    KEEP_INT,
                ))?;
            }
            // Otherwise an unknown within 1e-8 of a bound would rest on it, whatever its units.
            let read_options = || check(ffi::SNESSetFromOptions(snes));
            setup
                .method
                .with_default("snes_vi_zero_tolerance", "0", read_options)?;
            // After the options, one of which cancels monitors.
            check(ffi::SNESMonitorSet(
                snes,
                Some(nonlinear::monitor),
                self.slot.context(),
                None,
            ))?;
            setup.finish::<dyn SystemCode>(snes.cast(), ksp, &self.slot)?;
            self.bounds_method
                .map_or(Ok(()), |method| method.check_in_force(snes, ksp))
        }
    }

    /// Runs `SNESSolve` once, and returns any error of PETSc's or of the caller's. Collective.
    pub(super) fn attempt<'a>(
        &mut self,
        setup: &'a mut Setup,
        code: &'a mut (dyn SystemCode + 'a),
        bounds: Option<&Bounds>,
        mut criteria: Criteria,
        freedom: Freedom,
    ) -> Result<Record> {
        // SAFETY: the solver is alive.
        if !(setup.rows.team).call(|| unsafe { backtracks(self.handle.raw()) })? {
            if !matches!(
                criteria.stride,
                Stride::Checked | Stride::Bold | Stride::Downhill
            ) {
                let why = "a dissipating leg needs Newton's method with the line search bt";
                return Err(PetscError::invalid("solver", why));
            }
            criteria.stride = Stride::Checked;
        }
        let with_defaults = setup.method.late_defaults();
        let stamina = match setup.method.option(c"-snes_max_it")? {
            Some(_) => 1,
            None => criteria.stamina(),
        };
        let (snes, mut loan) = (self.handle.raw(), Loan::new(code, setup));
        loan.active_set_solver =
            (self.bounds_method == Some(BoundsMethod::ActiveSet)).then_some(snes);
        let is_semismooth = self.bounds_method == Some(BoundsMethod::Semismooth);
        if !freedom.keeps {
            // This solve leaves a hierarchy of which nothing is known.
            self.economy = Economy::default();
        }
        let mut attempt = Attempt::new(loan, criteria, (self.economy, freedom), is_semismooth);
        // SAFETY: the solver and the vector are alive, any other stride has a backtracking search, and
        // the callbacks expect an attempt or its loan.
        let solved = self.x.rows().team.call(|| unsafe {
            bounds
                .map(|bounds| bounds.attach(snes, is_semismooth))
                .transpose()?;
            let x = self.x.raw()?;
            let (slot, attempt) = (&self.slot, &mut attempt);
            let usual = (criteria.stride != Stride::Checked)
                .then(|| Limits::loosen(snes, criteria.stride, stamina, slot))
                .transpose()?;
            let solved =
                with_defaults(move || slot.lend(attempt, || ffi::SNESSolve(snes, null_mut(), x)));
            let solved = solved.and(economy::restore(snes, freedom));
            solved.and(usual.map_or(Ok(()), |usual| usual.set(snes)))
        });
        let record = attempt.finish()?;
        self.economy = record.economy;
        solved.map(|()| record)
    }

    /// Reads how the solve ended. Collective.
    pub fn conclude(&mut self, record: Record) -> Result<Outcome> {
        let snes = self.handle.raw();
        let (mut code, mut name, mut newton, mut krylov, mut ksp) = (0, null(), 0, 0, null_mut());
        // SAFETY: the solver is alive and owns its linear solver; the reason's name is static.
        let (reason, linear) = unsafe {
            check(ffi::SNESGetConvergedReason(snes, &mut code))?;
            // An infinite residual pushes against a bound, so the active-set method does not count it.
            if code > 0 && self.bounds_method.is_some() && record.is_last_trial_rejected {
                code = ffi::SNES_DIVERGED_FUNCTION_DOMAIN;
            }
            if record.has_linear_solve_failed {
                code = ffi::SNES_DIVERGED_LINEAR_SOLVE;
            }
            if let (ffi::SNES_DIVERGED_LINE_SEARCH | ffi::SNES_DIVERGED_LOCAL_MIN, Some(iterate)) =
                (code, &record.quiet_iterate)
            {
                // Some line searches leave their failed trial in the solution.
                self.x.copy_from_slice(iterate);
                code = ffi::SNES_CONVERGED_FNORM_ABS;
            }
            // Not every method looks for domain errors.
            if record.jacobian_error.is_some() {
                code = ffi::SNES_DIVERGED_JACOBIAN_DOMAIN;
            } else if code > 0 && !record.residual_norms.iter().all(|norm| norm.is_finite()) {
                code = ffi::SNES_DIVERGED_FUNCTION_DOMAIN;
            }
            check(ffi::SNESSetConvergedReason(snes, code))?;
            check(ffi::SNESGetConvergedReasonString(snes, &mut name))?;
            check(ffi::SNESGetIterationNumber(snes, &mut newton))?;
            check(ffi::SNESGetLinearSolveIterations(snes, &mut krylov))?;
            check(ffi::SNESGetKSP(snes, &mut ksp))?;
            let linear = match code {
                ffi::SNES_DIVERGED_LINEAR_SOLVE => LinearFailure::of(ksp, &self.x.rows().team)?,
                _ => None,
            };
            (ffi::text(name).unwrap_or_default(), linear)
        };
        let Record {
            residual_norms,
            rejected_trials,
            ..
        } = record;
        if code > 0 {
            return Ok(Outcome::Converged(NonlinearReport {
                newton_iterations: newton as usize,
                krylov_iterations: krylov as usize,
                residual_norms,
                rejected_trials,
                reason,
            }));
        }
        let last_norm = residual_norms.into_iter().rfind(|norm| norm.is_finite());
        let explanation = match (&record.jacobian_error, &linear) {
            (Some(error), _) => error.to_string(),
            (_, Some(linear)) => format!("{} [{}]", linear.explain(), linear.reason),
            _ if record.is_hopeless => "the residual had stopped falling".into(),
            _ => explain_nonlinear(&reason, last_norm.is_some(), rejected_trials),
        };
        let error = PetscError::NotConverged {
            reason,
            explanation,
            iterations: newton as usize,
            residual_norm: last_norm.unwrap_or(f64::INFINITY),
            rejected_trials,
        };
        Ok(Outcome::Failed(error, linear))
    }
}
