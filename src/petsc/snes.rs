//! Nonlinear solves.

use std::ptr::{null, null_mut};
use std::rc::Rc;
use std::time::Duration;

use super::callbacks::{self, Attempt, Record, Slot};
use super::criteria::Criteria;
use super::diagnosis::{LinearFailure, explain_nonlinear};
use super::ffi::{self, KEEP_INT, KEEP_REAL};
use super::handle::{Handle, SolverHandle, destroy_retired};
use super::mat::{Edition, Mat};
use super::method::Method;
use super::session::check;
use super::vector::Vector;
use crate::Result;
use crate::error::PetscError;

const DIRECT_RTOL: f64 = 1e-10;
const ITERATIVE_RTOL: f64 = 1e-8;
const LINEAR_RTOL: f64 = 1e-5;

/// Older line searches cut every step to a length of 1e8, whatever the units.
const CAPS_STEP_LENGTH: bool = ffi::PETSC_VERSION_MAJOR == 3 && ffi::PETSC_VERSION_MINOR < 24;

/// The equations f(x) = 0, on the rows that this rank owns.
///
/// All ranks make each call together, so both may communicate. An error or a panic on any rank ends
/// the solve with that error on all of them. A rank that fails should first finish the exchanges
/// that the others expect; if it leaves them waiting, the job is aborted with its error.
pub trait NonlinearSystem {
    /// Writes f(x) to `f`, which starts as zeros.
    ///
    /// A NaN or an infinity on any rank rejects `x`, and the line search tries a shorter step.
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()>;

    /// Assembles the derivative of f at `x`.
    ///
    /// Leaving the matrix alone keeps the preconditioner too. For a new pattern, all ranks may
    /// replace the matrix by one with the same owned rows.
    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()>;
}

struct Closures<R, J> {
    residual: R,
    jacobian: J,
}

impl<R, J> NonlinearSystem for Closures<R, J>
where
    R: FnMut(&[f64], &mut [f64]) -> Result<()>,
    J: FnMut(&[f64], &mut Mat) -> Result<()>,
{
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        (self.residual)(x, f)
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        (self.jacobian)(x, matrix)
    }
}

/// How a nonlinear solve converged. It is the same on all ranks.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SolveReport {
    /// Completed Newton iterations.
    pub newton_iterations: usize,
    /// Iterations of all the linear solves; one for each direct solve.
    pub krylov_iterations: usize,
    /// The residual norm at the start and after each iteration.
    pub residual_norms: Vec<f64>,
    /// How many residuals were not finite.
    pub rejected_trials: usize,
    /// PETSc's name for the reason to stop, such as `CONVERGED_FNORM_RELATIVE`.
    pub reason: String,
}

/// A nonlinear solver, PETSc's SNES, with its Jacobian matrix.
///
/// By default it is Newton's method with a backtracking line search, and the linear solver that
/// [`Ksp`](super::Ksp) would choose. It lowers the residual norm by 1e-10 with a direct solver, and
/// by 1e-8 with an iterative one. PETSc's options override all of this.
///
/// ```no_run
/// use halofem::petsc::{Mat, NonlinearSystem, Snes};
///
/// /// x² = 2 in every row, for a plan with a diagonal pattern.
/// struct Roots;
///
/// impl NonlinearSystem for Roots {
///     fn residual(&mut self, x: &[f64], f: &mut [f64]) -> halofem::Result<()> {
///         f.iter_mut().zip(x).for_each(|(f, x)| *f = x * x - 2.0);
///         Ok(())
///     }
///
///     fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> halofem::Result<()> {
///         matrix.assemble(|values| {
///             values.iter_mut().zip(x).for_each(|(value, x)| *value = 2.0 * x);
///             Ok(())
///         })
///     }
/// }
///
/// fn solve(plan: &dyn halofem::plan::Plan) -> halofem::Result<Vec<f64>> {
///     let mut x = vec![1.0; plan.owned_len()];
///     Snes::new(Mat::from_plan(plan)?)?.solve(&mut Roots, &mut x)?;
///     Ok(x)
/// }
/// ```
pub struct Snes {
    /// `None` after a failure, which may leave PETSc's solver in any state.
    engine: Option<Engine>,
    method: Method,
    matrix: Mat,
    longest_callback: Duration,
}

struct Engine {
    handle: SolverHandle<ffi::_p_SNES>,
    edition: Edition,
    slot: Rc<Slot>,
    x: Vector,
}

enum Outcome {
    /// The solution is in the engine.
    Converged(SolveReport),
    Failed(PetscError, Option<LinearFailure>),
}

impl Snes {
    /// A solver with `matrix` as its Jacobian. Collective.
    pub fn new(matrix: Mat) -> Result<Self> {
        Self::with_prefix(matrix, "")
    }

    /// A solver that reads only options with a prefix: `-heat_snes_rtol` for `"heat_"`. Collective.
    pub fn with_prefix(matrix: Mat, prefix: &str) -> Result<Self> {
        let mut method = matrix.rows().team.agree(Method::new(prefix))?;
        let engine = Some(Engine::new(&matrix, &mut method)?);
        Ok(Self {
            engine,
            method,
            matrix,
            longest_callback: Duration::ZERO,
        })
    }

    /// The Jacobian, as it was last assembled.
    pub fn matrix(&self) -> &Mat {
        &self.matrix
    }

    /// The Jacobian, to assemble it outside a solve.
    pub fn matrix_mut(&mut self) -> &mut Mat {
        &mut self.matrix
    }

    /// Whether the preconditioner is a complete factorisation.
    pub fn is_direct(&self) -> bool {
        self.method.is_direct()
    }

    /// Solves `system`, starting from `x`, which holds this rank's rows. Collective.
    ///
    /// On failure `x` is unchanged and the solver can be used again.
    pub fn solve(
        &mut self,
        system: &mut impl NonlinearSystem,
        x: &mut [f64],
    ) -> Result<SolveReport> {
        self.solve_until(system, x, Criteria::default())
    }

    /// Like [`solve`](Self::solve), for two closures that do what [`NonlinearSystem::residual`] and
    /// [`NonlinearSystem::jacobian`] do. Collective.
    pub fn solve_with(
        &mut self,
        x: &mut [f64],
        residual: impl FnMut(&[f64], &mut [f64]) -> Result<()>,
        jacobian: impl FnMut(&[f64], &mut Mat) -> Result<()>,
    ) -> Result<SolveReport> {
        self.solve(&mut Closures { residual, jacobian }, x)
    }

    /// Like [`solve`](Self::solve), with further ways to converge. Collective.
    pub fn solve_until(
        &mut self,
        system: &mut impl NonlinearSystem,
        x: &mut [f64],
        criteria: Criteria,
    ) -> Result<SolveReport> {
        let rows = self.matrix.rows().clone();
        let team = &rows.team;
        let checked = rows
            .check_length("solution", x)
            .and(team.check_finite("first guess", x));
        team.agree(checked.and(criteria.check()))?;
        let criteria = criteria.shared(team)?;
        loop {
            let mut engine = match self
                .engine
                .take()
                .filter(|engine| engine.edition.is_current(&self.matrix))
            {
                Some(engine) => engine,
                None => Engine::new(&self.matrix, &mut self.method)?,
            };
            engine.x.copy_from_slice(x);
            let record = self.attempt(&mut engine, system, criteria)?;
            match team.call(|| engine.conclude(record))? {
                Outcome::Converged(report) => {
                    x.copy_from_slice(&engine.x);
                    self.engine = Some(engine);
                    return Ok(report);
                }
                Outcome::Failed(_, Some(linear)) if self.method.grow_workspace(&linear) => {}
                Outcome::Failed(error, _) => return Err(error.into()),
            }
        }
    }

    /// Runs `SNESSolve` once, and returns any error of PETSc's or of the system's. Collective.
    fn attempt(
        &mut self,
        engine: &mut Engine,
        system: &mut dyn NonlinearSystem,
        criteria: Criteria,
    ) -> Result<Record> {
        let rows = engine.x.rows();
        let mut attempt = Attempt {
            system,
            matrix: &mut self.matrix,
            edition: &mut engine.edition,
            rows: rows.clone(),
            criteria,
            longest_callback: &mut self.longest_callback,
            tested_norms: [f64::INFINITY; 2],
            replaced: None,
            record: Record::default(),
        };
        let solved = rows.team.call(|| {
            let x = engine.x.raw()?;
            engine.slot.set((&raw mut attempt).cast());
            // SAFETY: the solver and the vector are alive, and only the callbacks use the attempt.
            let solved = check(unsafe { ffi::SNESSolve(engine.handle.raw(), null_mut(), x) });
            engine.slot.set(null_mut());
            attempt.record.petsc_error.take().map_or(solved, Err)
        });
        match attempt.record.system_error.take() {
            Some(error) => Err(error),
            None => solved.map(|()| attempt.record),
        }
    }
}

impl Engine {
    /// Collective.
    fn new(matrix: &Mat, method: &mut Method) -> Result<Self> {
        let rows = matrix.rows();
        let team = &rows.team;
        team.call(|| {
            destroy_retired(|other| team.matches(other));
            // SAFETY: the call makes a solver on a live communicator.
            let handle = unsafe { Handle::create(|new| ffi::SNESCreate(team.raw(), new)) }?;
            let engine = Self {
                handle: SolverHandle::new(handle, team),
                edition: matrix.edition()?,
                slot: Rc::default(),
                x: Vector::zeros(rows)?,
            };
            engine.configure(matrix, method)?;
            Ok(engine)
        })
    }

    fn configure(&self, matrix: &Mat, method: &mut Method) -> Result<()> {
        let (snes, context) = (self.handle.raw(), Rc::as_ptr(&self.slot).cast_mut().cast());
        let residual = Vector::zeros(matrix.rows())?;
        let (mut ksp, mut line_search) = (null_mut(), null_mut());
        // SAFETY: the solver takes its own references to the vector and the matrix, and owns its
        // linear solver and line search. It calls back only in a solve, which fills the slot.
        unsafe {
            check(ffi::SNESSetOptionsPrefix(snes, method.prefix()))?;
            check(ffi::SNESSetFunction(
                snes,
                residual.raw()?,
                Some(callbacks::residual),
                context,
            ))?;
            check(ffi::SNESSetJacobian(
                snes,
                matrix.raw(),
                matrix.raw(),
                Some(callbacks::jacobian),
                context,
            ))?;
            check(ffi::SNESSetConvergenceTest(
                snes,
                Some(callbacks::test_convergence),
                context,
                None,
            ))?;
            check(ffi::SNESGetKSP(snes, &mut ksp))?;
            method.set_defaults(ksp, matrix, LINEAR_RTOL, method.is_matrix_free()?)?;
            let rtol = if method.is_direct() {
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
            check(ffi::SNESSetFromOptions(snes))?;
            // After the options, one of which cancels monitors.
            check(ffi::SNESMonitorSet(
                snes,
                Some(callbacks::monitor),
                context,
                None,
            ))?;
            method.finish(ksp)
        }
    }

    /// Reads how the solve ended. Collective.
    fn conclude(&mut self, record: Record) -> Result<Outcome> {
        let snes = self.handle.raw();
        let (mut code, mut name, mut newton, mut krylov, mut ksp) = (0, null(), 0, 0, null_mut());
        // SAFETY: the solver is alive and owns its linear solver; the reason's name is static.
        let (reason, linear) = unsafe {
            check(ffi::SNESGetConvergedReason(snes, &mut code))?;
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
            return Ok(Outcome::Converged(SolveReport {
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

impl std::fmt::Debug for Snes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Snes")
            .field("matrix", &self.matrix)
            .field("direct", &self.is_direct())
            .finish()
    }
}
