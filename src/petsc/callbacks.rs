//! What SNES calls during a solve.
//!
//! A callback that returned an error code would leave the other ranks waiting and PETSc's vectors
//! locked. So the ranks agree on each outcome, keep any error here, and report a domain error.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::slice;
use std::time::{Duration, Instant};

use super::criteria::Criteria;
use super::ffi::{self, PetscErrorCode, PetscInt};
use super::mat::{Edition, Mat, finish_assembly};
use super::session::check;
use super::snes::NonlinearSystem;
use super::vector::Rows;
use crate::comm::Watchdog;
use crate::error::PetscError;
use crate::{Error, Result};

/// How many of the longest callbacks a failing rank waits for the others, beyond a fixed time.
const PATIENCE_FACTOR: u32 = 20;

/// PETSc's code for an error in a library that it calls.
const LIBRARY_ERROR: PetscErrorCode = 76;

/// The matrix's name in errors.
const JACOBIAN: &str = "Jacobian";

/// The context that SNES is given once. During a solve it points to that solve's [`Attempt`].
pub type Slot = Cell<*mut c_void>;

/// What the callbacks found, the same on all ranks.
#[derive(Default)]
pub struct Record {
    pub residual_norms: Vec<f64>,
    pub rejected_trials: usize,
    /// The first failure of the caller's system.
    pub system_error: Option<Error>,
    /// Where the Jacobian was not finite.
    pub jacobian_error: Option<Error>,
    /// The last iterate, if its residual is within the noise.
    pub quiet_iterate: Option<Vec<f64>>,
    /// A failure of PETSc inside a callback, which may be this rank's alone.
    pub petsc_error: Option<Error>,
}

/// The state of one call of `SNESSolve`.
pub struct Attempt<'a> {
    pub system: &'a mut dyn NonlinearSystem,
    pub matrix: &'a mut Mat,
    pub edition: &'a mut Edition,
    pub rows: Rows,
    pub criteria: Criteria,
    pub longest_callback: &'a mut Duration,
    /// The first and the latest norm that the convergence test saw.
    pub tested_norms: [f64; 2],
    /// A matrix that was just replaced, which must outlive the callback that replaced it.
    pub replaced: Option<Edition>,
    pub record: Record,
}

impl Attempt<'_> {
    fn has_failed(&self) -> bool {
        self.record.system_error.is_some() || self.record.jacobian_error.is_some()
    }

    /// Runs the caller's code, and gives all ranks the same outcome. Collective.
    fn agreed(&mut self, job: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let start = Instant::now();
        let outcome = Error::catch(self.rows.team.comm.rank(), || job(self));
        let longest = start.elapsed().max(*self.longest_callback);
        self.rows
            .team
            .watchdog
            .agree(outcome, Watchdog::PATIENCE + PATIENCE_FACTOR * longest)?;
        // This includes the wait for the slowest rank.
        *self.longest_callback = start.elapsed().max(longest);
        Ok(())
    }

    /// # Safety
    /// The arguments must be those of a residual callback.
    unsafe fn residual(&mut self, snes: ffi::SNES, x: ffi::Vec, f: ffi::Vec) -> Result<()> {
        // SAFETY: the solver and both vectors are alive, and the vectors are distinct.
        unsafe {
            if !self.has_failed() {
                read(x, |x| write(f, |f| self.evaluate_residual(x, f)))??;
            }
            if !self.has_failed() {
                // PETSc remembers this norm, so the line search does not reduce it again.
                let mut norm = 0.0;
                check(ffi::VecNorm(f, ffi::NORM_2, &mut norm))?;
                if norm.is_finite() {
                    return Ok(());
                }
                self.record.rejected_trials += 1;
            }
            check(ffi::SNESSetFunctionDomainError(snes))
        }
    }

    /// # Safety
    /// The arguments must be those of a Jacobian callback.
    unsafe fn jacobian(
        &mut self,
        snes: ffi::SNES,
        x: ffi::Vec,
        [operator, assembled]: [ffi::Mat; 2],
    ) -> Result<()> {
        // SAFETY: the solver, the vector and the matrices are alive.
        unsafe {
            if !self.has_failed() {
                read(x, |x| self.assemble_jacobian(x))?;
            }
            if self.has_failed() {
                check(ffi::SNESSetCheckJacobianDomainError(snes, ffi::TRUE))?;
                return check(ffi::SNESSetJacobianDomainError(snes));
            }
            let matrix_free = operator != assembled;
            if !self.edition.is_of(self.matrix) {
                self.replaced = Some(std::mem::replace(self.edition, self.matrix.edition()?));
                let new = self.matrix.raw();
                let operator = if matrix_free { operator } else { new };
                check(ffi::SNESSetJacobian(snes, operator, new, None, null_mut()))?;
            }
            // This moves the point about which a matrix-free operator takes its differences.
            if matrix_free {
                finish_assembly(operator)
            } else {
                Ok(())
            }
        }
    }

    fn evaluate_residual(&mut self, x: &[f64], f: &mut [f64]) {
        f.fill(0.0);
        self.record.system_error = self.agreed(|this| this.system.residual(x, f)).err();
    }

    fn assemble_jacobian(&mut self, x: &[f64]) {
        let before = (self.matrix.raw(), self.matrix.assemblies());
        let outcome = self.agreed(|this| {
            this.system.jacobian(x, this.matrix)?;
            this.rows.check_same("new matrix", this.matrix.rows())?;
            let changed = before != (this.matrix.raw(), this.matrix.assemblies());
            let first = this.record.residual_norms.len() <= 1;
            // Factorisations and multigrid fail obscurely on a NaN, some on one rank alone.
            if changed || first {
                this.matrix.check_finite(JACOBIAN)
            } else {
                Ok(())
            }
        });
        match outcome {
            Err(Error::Petsc(PetscError::NotFinite { ref what, .. })) if what == JACOBIAN => {
                self.record.jacobian_error = outcome.err();
            }
            _ => self.record.system_error = outcome.err(),
        }
    }

    /// The reason to stop that the criteria give, if any.
    ///
    /// # Safety
    /// `snes` must be alive.
    unsafe fn test(
        &mut self,
        snes: ffi::SNES,
        iteration: PetscInt,
        norm: f64,
    ) -> Result<Option<ffi::SNESConvergedReason>> {
        let (mut rtol, mut must_iterate) = (0.0, ffi::FALSE);
        // SAFETY: the caller vouches for the solver, and PETSc skips the null outputs.
        unsafe {
            check(ffi::SNESGetTolerances(
                snes,
                null_mut(),
                &mut rtol,
                null_mut(),
                null_mut(),
                null_mut(),
            ))?;
            check(ffi::SNESGetForceIteration(snes, &mut must_iterate))?;
        }
        let [first, previous] = if iteration == 0 {
            [norm, f64::INFINITY]
        } else {
            self.tested_norms
        };
        self.tested_norms = [first, norm];
        Ok(
            if !norm.is_finite() || (iteration == 0 && must_iterate != ffi::FALSE) {
                None
            } else if norm <= self.criteria.target(rtol, first) {
                Some(ffi::SNES_CONVERGED_FNORM_RELATIVE)
            } else {
                let stalled = norm > previous / 2.0;
                (stalled && self.criteria.is_noise(norm)).then_some(ffi::SNES_CONVERGED_FNORM_ABS)
            },
        )
    }

    /// # Safety
    /// `snes` must be alive and solving.
    unsafe fn monitor(&mut self, snes: ffi::SNES, norm: f64) -> Result<()> {
        self.record.residual_norms.push(norm);
        self.record.quiet_iterate = None;
        if self.criteria.is_noise(norm) {
            let mut x = null_mut();
            // SAFETY: the solver owns a reference to its solution.
            unsafe {
                check(ffi::SNESGetSolution(snes, &mut x))?;
                self.record.quiet_iterate = Some(read(x, <[f64]>::to_vec)?);
            }
        }
        Ok(())
    }
}

/// # Safety
/// `vector` must be alive, and not written to meanwhile.
unsafe fn read<T>(vector: ffi::Vec, job: impl FnOnce(&[f64]) -> T) -> Result<T> {
    let (mut length, mut start) = (0, null());
    // SAFETY: PETSc lends `length` entries until they are restored.
    unsafe {
        check(ffi::VecGetLocalSize(vector, &mut length))?;
        check(ffi::VecGetArrayRead(vector, &mut start))?;
        let value = job(if length == 0 {
            &[]
        } else {
            slice::from_raw_parts(start, length as usize)
        });
        check(ffi::VecRestoreArrayRead(vector, &mut start))?;
        Ok(value)
    }
}

/// # Safety
/// `vector` must be alive, and not used otherwise meanwhile.
unsafe fn write<T>(vector: ffi::Vec, job: impl FnOnce(&mut [f64]) -> T) -> Result<T> {
    let (mut length, mut start) = (0, null_mut());
    // SAFETY: PETSc lends `length` entries until they are restored.
    unsafe {
        check(ffi::VecGetLocalSize(vector, &mut length))?;
        check(ffi::VecGetArray(vector, &mut start))?;
        let value = job(if length == 0 {
            &mut []
        } else {
            slice::from_raw_parts_mut(start, length as usize)
        });
        check(ffi::VecRestoreArray(vector, &mut start))?;
        Ok(value)
    }
}

/// # Safety
/// `context` must be a [`Slot`] that points to an [`Attempt`], which nothing else is using.
unsafe fn enter(
    context: *mut c_void,
    job: impl FnOnce(&mut Attempt) -> Result<()>,
) -> PetscErrorCode {
    // SAFETY: the caller vouches for both pointers.
    let attempt = unsafe { &mut *(*context.cast::<Slot>()).get().cast::<Attempt>() };
    attempt.record.petsc_error = job(attempt).err();
    if attempt.record.petsc_error.is_some() {
        LIBRARY_ERROR
    } else {
        0
    }
}

pub unsafe extern "C" fn residual(
    snes: ffi::SNES,
    x: ffi::Vec,
    f: ffi::Vec,
    context: *mut c_void,
) -> PetscErrorCode {
    // SAFETY: SNES calls this only during a solve, with the slot as its context.
    unsafe { enter(context, |attempt| attempt.residual(snes, x, f)) }
}

pub unsafe extern "C" fn jacobian(
    snes: ffi::SNES,
    x: ffi::Vec,
    operator: ffi::Mat,
    assembled: ffi::Mat,
    context: *mut c_void,
) -> PetscErrorCode {
    // SAFETY: SNES calls this only during a solve, with the slot as its context.
    unsafe {
        enter(context, |attempt| {
            attempt.jacobian(snes, x, [operator, assembled])
        })
    }
}

pub unsafe extern "C" fn monitor(
    snes: ffi::SNES,
    _iteration: PetscInt,
    norm: f64,
    context: *mut c_void,
) -> PetscErrorCode {
    // SAFETY: SNES calls this only during a solve, with the slot as its context.
    unsafe { enter(context, |attempt| attempt.monitor(snes, norm)) }
}

pub unsafe extern "C" fn test_convergence(
    snes: ffi::SNES,
    iteration: PetscInt,
    solution_norm: f64,
    step_norm: f64,
    norm: f64,
    reason: *mut ffi::SNESConvergedReason,
    context: *mut c_void,
) -> PetscErrorCode {
    // SAFETY: SNES calls this only during a solve, with the slot as its context.
    unsafe {
        enter(context, |attempt| {
            check(ffi::SNESConvergedDefault(
                snes,
                iteration,
                solution_norm,
                step_norm,
                norm,
                reason,
                null_mut(),
            ))?;
            if let Some(ours) = attempt.test(snes, iteration, norm)?
                && *reason <= 0
            {
                *reason = ours;
            }
            Ok(())
        })
    }
}
