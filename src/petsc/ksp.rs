//! Linear solves.

use std::ptr::null_mut;
use std::rc::Rc;

use super::callbacks::{Loan, Slot};
use super::diagnosis::{LinearFailure, linear_reason};
use super::errors::check;
use super::ffi;
use super::handle::{Handle, SolverHandle, destroy_retired};
use super::mat::{Mat, finish_assembly};
use super::method::Usage;
use super::raw::RawKsp;
use super::setup::Setup;
use super::shell::{Shell, ShellCode};
use super::split::Split;
use super::vector::Vector;
use crate::Result;
use crate::error::PetscError;

const DEFAULT_RTOL: f64 = 1e-10;

/// How a linear solve converged. It is the same on all ranks.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LinearReport {
    /// Krylov iterations; one for a direct solve.
    pub krylov_iterations: usize,
    /// The last norm that the method tested, preconditioned by default; zero for a direct solve.
    pub residual_norm: f64,
    /// PETSc's name for the reason to stop, such as `CONVERGED_RTOL`.
    pub reason: String,
}

/// A linear solver, PETSc's KSP, with its matrix.
///
/// Up to 20,000 unknowns it factorises the matrix. Beyond, it iterates to a relative tolerance of
/// 1e-10 with algebraic multigrid: conjugate gradients if the matrix is marked as symmetric, and
/// GMRES otherwise. PETSc's options override all of this. The factors or the multigrid hierarchy
/// are kept until the matrix is assembled again.
///
/// ```
/// use halofem::petsc::{Ksp, Mat};
/// # use halofem::plan::{Elements, ExchangePlan, Layout, Pattern};
///
/// let world = halofem::init()?;
/// # let layout = Layout::from_ids(&world, &[0, 1])?;
/// # let points = [Elements::new(layout.fields()[0], 1, [0, 1])];
/// # let plan = ExchangePlan::new(&layout, Some(&Pattern::from_elements(&points)))?;
/// // The plan has two rows, and a diagonal pattern.
/// let mut matrix = Mat::from_plan(&plan)?;
/// matrix.assemble(|values| Ok(values.copy_from_slice(&[3.0, 4.0])))?;
/// let mut x = [0.0; 2];
/// Ksp::new(matrix)?.solve(&[6.0, 2.0], &mut x)?;
/// assert!((x[0] - 2.0).abs() + (x[1] - 0.5).abs() < 1e-12);
/// # Ok::<(), halofem::Error>(())
/// ```
pub struct Ksp {
    /// `None` after a failure, which may leave PETSc's solver in any state.
    engine: Option<Engine>,
    setup: Setup,
}

struct Engine {
    handle: SolverHandle<ffi::_p_KSP>,
    operator: Handle<ffi::_p_Mat>,
    slot: Rc<Slot>,
    b: Vector,
    x: Vector,
}

impl Ksp {
    /// A solver for `matrix`, which may be assembled before or after. Collective.
    pub fn new(matrix: Mat) -> Result<Self> {
        Self::with_prefix(matrix, "")
    }

    /// A solver that reads only options with a prefix: `-heat_pc_type` for `"heat_"`. Collective.
    pub fn with_prefix(matrix: Mat, prefix: &str) -> Result<Self> {
        let mut setup = Setup::new(matrix, prefix)?;
        let engine = Some(Engine::new(&mut setup)?);
        Ok(Self { engine, setup })
    }

    /// The matrix.
    pub fn matrix(&self) -> &Mat {
        &self.setup.matrix
    }

    /// The matrix, to assemble new values or to replace it by one with the same owned rows.
    pub fn matrix_mut(&mut self) -> &mut Mat {
        &mut self.setup.matrix
    }

    /// Whether the preconditioner is a complete factorisation.
    pub fn is_direct(&self) -> bool {
        self.setup.method.is_direct()
    }

    /// Solves A x = b, where both slices hold this rank's rows. Collective.
    ///
    /// On failure `x` is unchanged and the solver can be used again. The entries of `x` are a first
    /// guess only with `-ksp_initial_guess_nonzero`.
    pub fn solve(&mut self, b: &[f64], x: &mut [f64]) -> Result<LinearReport> {
        self.solve_shell(Shell::new(&mut ()), b, x)
    }

    /// Like [`solve`](Self::solve), with the shell's operator and preconditioner. Collective.
    pub fn solve_shell<S>(
        &mut self,
        mut shell: Shell<'_, S>,
        b: &[f64],
        x: &mut [f64],
    ) -> Result<LinearReport> {
        let team = self.setup.rows.team.clone();
        team.agree(self.check_inputs(b, x))?;
        self.setup.use_parts(shell.parts())?;
        if self.setup.rows.global == 0 {
            let reason = "CONVERGED_ATOL".into();
            return Ok(LinearReport {
                krylov_iterations: 0,
                residual_norm: 0.0,
                reason,
            });
        }
        loop {
            let mut engine = self.take_engine()?;
            self.setup.check_operator()?;
            let is_false = engine.solve(Loan::new(&mut shell, &mut self.setup), b, x)?;
            let (report, failure) = team.call(|| engine.conclude())?;
            let failure = failure.or(is_false.then(LinearFailure::false_convergence));
            let Some(failure) = failure else {
                x.copy_from_slice(&engine.x);
                self.engine = Some(engine);
                return Ok(report);
            };
            if !self.setup.method.grow_workspace(&failure) {
                // A direct method reports a norm of zero, whatever happened.
                let measured = report.residual_norm > 0.0;
                return team.agree(Err(PetscError::NotConverged {
                    explanation: failure.explain(),
                    reason: failure.reason,
                    iterations: report.krylov_iterations,
                    residual_norm: if measured {
                        report.residual_norm
                    } else {
                        f64::INFINITY
                    },
                    rejected_trials: 0,
                }
                .into()));
            }
        }
    }

    /// Names the blocks for `-pc_type fieldsplit`. Each row must be in exactly one, unless there are
    /// none. Collective.
    pub fn set_splits(&mut self, splits: &[Split]) -> Result<()> {
        self.setup.set_splits(splits)
    }

    /// Runs `hook` on PETSc's solver after the defaults and the options, now and on every solver
    /// that replaces it. It may change any setting but the operators. Collective.
    ///
    /// A direct solver's type is `preonly`, so set the type along with an inexact preconditioner.
    pub fn customise(
        &mut self,
        hook: impl FnMut(*mut RawKsp) -> Result<()> + 'static,
    ) -> Result<()> {
        self.setup.set_hook(hook);
        self.as_raw().map(drop)
    }

    /// PETSc's solver, to query or view. Collective.
    ///
    /// It stays ours, and is valid until the next call that borrows this solver mutably. A failure or
    /// a change of set-up brings a new one, so make settings through [`customise`](Self::customise).
    pub fn as_raw(&mut self) -> Result<*mut RawKsp> {
        let engine = self.take_engine()?;
        Ok(self.engine.insert(engine).handle.raw().cast())
    }

    /// Collective.
    fn take_engine(&mut self) -> Result<Engine> {
        self.setup.refresh()?;
        let current = self.engine.take().filter(|_| !self.setup.is_stale);
        current.map_or_else(|| Engine::new(&mut self.setup), Ok)
    }

    fn check_inputs(&self, b: &[f64], x: &[f64]) -> Result<()> {
        let rows = &self.setup.rows;
        rows.check_length("right-hand side", b)?;
        rows.check_length("solution", x)?;
        rows.team.check_finite("right-hand side", b)?;
        self.setup.matrix.check_finite("matrix")
    }
}

impl Engine {
    /// Collective.
    fn new(setup: &mut Setup) -> Result<Self> {
        let (team, slot) = (setup.rows.team.clone(), Rc::default());
        let usage = Usage {
            parts: setup.parts,
            rtol: DEFAULT_RTOL,
            ..Usage::default()
        };
        team.call(|| {
            destroy_retired(|other| team.matches(other));
            let operator = setup.operator::<dyn ShellCode>(&slot)?;
            // SAFETY: the solver is alive from its creation, and has its prefix before its defaults.
            let handle = unsafe {
                let handle = SolverHandle::new(
                    Handle::create(|new| ffi::KSPCreate(team.raw(), new))?,
                    &team,
                );
                let ksp = handle.raw();
                check(ffi::KSPSetOptionsPrefix(ksp, setup.method.prefix()))?;
                check(ffi::KSPSetOperators(
                    ksp,
                    operator.raw(),
                    setup.matrix.raw(),
                ))?;
                setup.method.set_defaults(ksp, &setup.matrix, usage)?;
                check(ffi::KSPSetFromOptions(ksp))?;
                setup.finish::<dyn ShellCode>(ksp.cast(), ksp, &slot)?;
                handle
            };
            Ok(Self {
                handle,
                operator,
                slot,
                b: Vector::zeros(&setup.rows)?,
                x: Vector::zeros(&setup.rows)?,
            })
        })
    }

    /// Leaves the solution in `self.x`, and returns any error of PETSc's or of the caller's, or else
    /// whether the solver [claims too much](Self::claims_too_much). Collective.
    fn solve(
        &mut self,
        mut loan: Loan<dyn ShellCode + '_>,
        b: &[f64],
        guess: &[f64],
    ) -> Result<bool> {
        self.b.copy_from_slice(b);
        self.x.copy_from_slice(guess);
        let with_defaults = loan.setup.method.late_defaults();
        // SAFETY: the solver is alive, the two vectors have its rows, and its callbacks expect the loan.
        let solved = self.x.rows().team.call(|| unsafe {
            // The operator may have changed since the last solve.
            if loan.setup.parts.operator {
                finish_assembly(self.operator.raw())?;
            }
            let (ksp, b, x) = (self.handle.raw(), self.b.raw()?, self.x.raw()?);
            let (slot, lent) = (&self.slot, &mut loan);
            with_defaults(move || slot.lend(lent, || ffi::KSPSolve(ksp, b, x)))
        });
        let is_suspect =
            solved.is_ok() && loan.error.is_none() && loan.setup.method.may_converge_falsely();
        let team = &self.x.rows().team;
        let judged =
            solved.and_then(|()| team.call(|| Ok(is_suspect && self.claims_too_much(&mut loan)?)));
        loan.error.map_or(judged, Err)
    }

    /// Whether the solver says that it met a tolerance, and b - A x is nowhere near it. Flexible
    /// GMRES does so when a preconditioner returns zeros. Collective.
    fn claims_too_much(&self, loan: &mut Loan<dyn ShellCode + '_>) -> Result<bool> {
        let (ksp, mut rtol, mut atol) = (self.handle.raw(), 0.0, 0.0);
        // SAFETY: the solver is alive, and PETSc skips the null outputs.
        let reason = unsafe {
            check(ffi::KSPGetTolerances(
                ksp,
                &mut rtol,
                &mut atol,
                null_mut(),
                null_mut(),
            ))?;
            linear_reason(ksp)?
        };
        if ![
            "CONVERGED_RTOL",
            "CONVERGED_ATOL",
            "CONVERGED_HAPPY_BREAKDOWN",
        ]
        .contains(&&*reason)
        {
            return Ok(false);
        }
        let mut residual = Vector::zeros(self.x.rows())?;
        let (operator, x, product) = (self.operator.raw(), self.x.raw()?, residual.raw()?);
        // SAFETY: the operator and the vectors are alive, and its callback expects the loan.
        unsafe { self.slot.lend(loan, || ffi::MatMult(operator, x, product)) }?;
        residual.add_scaled(-1.0, &self.b)?;
        // Rounding, and a preconditioned norm, leave the true residual above the tested one.
        let allowed = (100.0 * rtol).max(1e-4) * self.b.norm()? + 100.0 * atol;
        Ok(residual.norm()? > allowed)
    }

    /// Reads how the solve ended. Collective.
    fn conclude(&self) -> Result<(LinearReport, Option<LinearFailure>)> {
        let (ksp, mut iterations, mut residual_norm) = (self.handle.raw(), 0, 0.0);
        // SAFETY: the solver is alive.
        let (reason, mut failure) = unsafe {
            check(ffi::KSPGetIterationNumber(ksp, &mut iterations))?;
            check(ffi::KSPGetResidualNorm(ksp, &mut residual_norm))?;
            (
                linear_reason(ksp)?,
                LinearFailure::of(ksp, &self.x.rows().team)?,
            )
        };
        if failure.is_none()
            && self
                .x
                .rows()
                .team
                .agree(self.x.rows().team.check_finite("solution", &self.x))
                .is_err()
        {
            failure = Some(LinearFailure::overflow());
        }
        Ok((
            LinearReport {
                krylov_iterations: iterations as usize,
                residual_norm,
                reason,
            },
            failure,
        ))
    }
}

impl std::fmt::Debug for Ksp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ksp")
            .field("matrix", &self.setup.matrix)
            .field("direct", &self.is_direct())
            .finish()
    }
}
