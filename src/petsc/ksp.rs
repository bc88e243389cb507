//! Linear solves.

use super::diagnosis::{LinearFailure, linear_reason};
use super::ffi;
use super::handle::{Handle, SolverHandle, destroy_retired};
use super::mat::{Edition, Mat};
use super::method::Method;
use super::session::check;
use super::vector::Vector;
use crate::Result;
use crate::error::PetscError;

const DEFAULT_RTOL: f64 = 1e-10;

/// How a linear solve converged. It is the same on all ranks.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LinearReport {
    /// Krylov iterations; one for a direct solve.
    pub iterations: usize,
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
pub struct Ksp {
    /// `None` after a failure, which may leave PETSc's solver in any state.
    engine: Option<Engine>,
    method: Method,
    matrix: Mat,
}

struct Engine {
    handle: SolverHandle<ffi::_p_KSP>,
    edition: Edition,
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
        let mut method = matrix.rows().team.agree(Method::new(prefix))?;
        let engine = Some(Engine::new(&matrix, &mut method)?);
        Ok(Self {
            engine,
            method,
            matrix,
        })
    }

    /// The matrix.
    pub fn matrix(&self) -> &Mat {
        &self.matrix
    }

    /// The matrix, to assemble new values.
    pub fn matrix_mut(&mut self) -> &mut Mat {
        &mut self.matrix
    }

    /// Whether the preconditioner is a complete factorisation.
    pub fn is_direct(&self) -> bool {
        self.method.is_direct()
    }

    /// Solves A x = b, where both slices hold this rank's rows. Collective.
    ///
    /// On failure `x` is unchanged and the solver can be used again. The entries of `x` are a first
    /// guess only with `-ksp_initial_guess_nonzero`.
    pub fn solve(&mut self, b: &[f64], x: &mut [f64]) -> Result<LinearReport> {
        let team = &self.matrix.rows().team;
        team.agree(self.check_inputs(b, x))?;
        if self.matrix.global_size() == 0 {
            let reason = "CONVERGED_ATOL".into();
            return Ok(LinearReport {
                iterations: 0,
                residual_norm: 0.0,
                reason,
            });
        }
        loop {
            let mut engine = match self
                .engine
                .take()
                .filter(|engine| engine.edition.is_current(&self.matrix))
            {
                Some(engine) => engine,
                None => Engine::new(&self.matrix, &mut self.method)?,
            };
            let (report, failure) = team.call(|| engine.solve(b, x))?;
            let Some(failure) = failure else {
                x.copy_from_slice(&engine.x);
                self.engine = Some(engine);
                return Ok(report);
            };
            if !self.method.grow_workspace(&failure) {
                // A direct method reports a norm of zero, whatever happened.
                let measured = report.residual_norm > 0.0;
                return team.agree(Err(PetscError::NotConverged {
                    explanation: failure.explain(),
                    reason: failure.reason,
                    iterations: report.iterations,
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

    fn check_inputs(&self, b: &[f64], x: &[f64]) -> Result<()> {
        let rows = self.matrix.rows();
        rows.check_length("right-hand side", b)?;
        rows.check_length("solution", x)?;
        rows.team.check_finite("right-hand side", b)?;
        self.matrix.check_finite("matrix")
    }
}

impl Engine {
    /// Collective.
    fn new(matrix: &Mat, method: &mut Method) -> Result<Self> {
        let rows = matrix.rows();
        let team = &rows.team;
        team.call(|| {
            destroy_retired(|other| team.matches(other));
            // SAFETY: the solver is alive from its creation, and has its prefix before its defaults.
            let handle = unsafe {
                let handle =
                    SolverHandle::new(Handle::create(|new| ffi::KSPCreate(team.raw(), new))?, team);
                let ksp = handle.raw();
                check(ffi::KSPSetOptionsPrefix(ksp, method.prefix()))?;
                method.set_defaults(ksp, matrix, DEFAULT_RTOL, false)?;
                check(ffi::KSPSetFromOptions(ksp))?;
                method.finish(ksp)?;
                handle
            };
            Ok(Self {
                handle,
                edition: matrix.edition()?,
                b: Vector::zeros(rows)?,
                x: Vector::zeros(rows)?,
            })
        })
    }

    /// Leaves the solution in `self.x`. Collective.
    fn solve(&mut self, b: &[f64], guess: &[f64]) -> Result<(LinearReport, Option<LinearFailure>)> {
        self.b.copy_from_slice(b);
        self.x.copy_from_slice(guess);
        let (ksp, mut iterations, mut residual_norm) = (self.handle.raw(), 0, 0.0);
        // SAFETY: the solver is alive, and the two vectors have its matrix's rows.
        let (reason, mut failure) = unsafe {
            check(ffi::KSPSolve(ksp, self.b.raw()?, self.x.raw()?))?;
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
                iterations: iterations as usize,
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
            .field("matrix", &self.matrix)
            .field("direct", &self.is_direct())
            .finish()
    }
}
