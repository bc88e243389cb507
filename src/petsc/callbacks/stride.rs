//! Changing Newton's step before the line search, which then takes it as it is.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::enter;
use super::nonlinear::Attempt;
use crate::Result;
use crate::comm::Op;
use crate::petsc::Vector;
use crate::petsc::diagnosis::LinearFailure;
use crate::petsc::errors::check;
use crate::petsc::ffi::{self, PetscErrorCode};
use crate::petsc::raw::{read, write};
use crate::petsc::snes::{Stride, lowest_point};

/// The shares of the diagonal that may be added to it. The least that works gives the best step.
const SHIFTS: [f64; 10] = [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0];

impl Attempt<'_> {
    /// PETSc subtracts `y` from `x`. A step of zero ends the solve. Collective.
    ///
    /// # Safety
    /// The arguments must be those of a pre-check in Newton's method.
    unsafe fn adjust(&mut self, snes: ffi::SNES, x: ffi::Vec, y: ffi::Vec) -> Result<()> {
        let (mut ksp, mut f) = (null_mut(), null_mut());
        // SAFETY: the solver is alive, and owns its linear solver, which is idle, and its residual.
        unsafe {
            check(ffi::SNESGetKSP(snes, &mut ksp))?;
            check(ffi::SNESGetFunction(snes, &mut f, null_mut(), null_mut()))?;
            let is_solved = self.criteria.stride != Stride::Downhill || self.rescue(ksp, f, y)?;
            let (x, f) = (read(x, <[f64]>::to_vec)?, read(f, <[f64]>::to_vec)?);
            let mut step = read(y, <[f64]>::to_vec)?;
            let is_found = is_solved
                && match self.criteria.stride {
                    Stride::Downhill => self.go_downhill(&x, &f, &mut step).map(|()| true)?,
                    _ => self.steer(ksp, &x, &f, &mut step)?,
                };
            self.record.has_linear_solve_failed = !is_found;
            if !is_found || self.loan.error.is_some() {
                step.fill(0.0);
            }
            write(y, |y| y.copy_from_slice(&step))
        }
    }

    /// Solves again with a raised diagonal for as long as the matrix is too indefinite for the linear
    /// solver, and says whether there is a step. Collective.
    ///
    /// # Safety
    /// `ksp` must be alive and idle, and have just solved for `y` from `f`.
    unsafe fn rescue(&mut self, ksp: ffi::KSP, f: ffi::Vec, y: ffi::Vec) -> Result<bool> {
        let (team, parts) = (self.loan.setup.rows.team.clone(), self.loan.setup.parts);
        // The caller's code, which differences need too, cannot be called from within this callback.
        let can_shift = !self.loan.setup.method.is_matrix_free() && !parts.preconditioner;
        let mut shifts = (self.shift.saturating_sub(1)..SHIFTS.len()).filter(|_| can_shift);
        // SAFETY: the caller's promise.
        while let Some(failure) = unsafe { LinearFailure::of(ksp, &team) }? {
            let Some(shift) = shifts.next().filter(|_| !failure.is_preconditioners()) else {
                return Ok(false);
            };
            self.restore_matrix()?;
            let matrix = &mut self.loan.setup.matrix;
            (self.shift, self.original_values) = (shift, Some(matrix.values().into()));
            matrix.raise_diagonal(SHIFTS[shift])?;
            // SAFETY: the caller's promise.
            check(unsafe { ffi::KSPSolve(ksp, f, y) })?;
        }
        Ok(true)
    }

    /// Collective.
    fn go_downhill(&mut self, x: &[f64], f: &[f64], y: &mut [f64]) -> Result<()> {
        let comm = self.loan.setup.rows.team.comm.clone();
        let slope_of = |f: &[f64]| {
            let own: f64 = f.iter().zip(&*y).map(|(f, y)| -f * y).sum();
            comm.all_reduce_value(own, Op::Sum)
        };
        let (mut trial, mut forces) = (x.to_vec(), f.to_vec());
        let multiple = lowest_point(slope_of(f)?, |multiple| {
            for ((trial, x), y) in trial.iter_mut().zip(x).zip(&*y) {
                *trial = x - multiple * y;
            }
            self.evaluate_residual(&trial, &mut forces)?;
            let slope = slope_of(&forces)?;
            self.record.rejected_trials += usize::from(!slope.is_finite());
            Ok(if slope.is_finite() { slope } else { f64::NAN })
        })?;
        y.iter_mut().for_each(|y| *y *= multiple);
        Ok(())
    }

    /// Says whether the linear solve succeeded. Collective.
    ///
    /// # Safety
    /// `ksp` must be alive and idle, and the system must be steered.
    unsafe fn steer(&mut self, ksp: ffi::KSP, x: &[f64], f: &[f64], y: &mut [f64]) -> Result<bool> {
        let rows = self.loan.setup.rows.clone();
        let (mut slope, response) = (Vector::zeros(&rows)?, Vector::zeros(&rows)?);
        (self.loan).run(|code, _| code.steered().slope(x, f, &mut slope));
        // SAFETY: the caller's promise, and both vectors have the solver's rows.
        let failure = unsafe {
            check(ffi::KSPSolve(ksp, slope.raw()?, response.raw()?))?;
            LinearFailure::of(ksp, &rows.team)?
        };
        if failure.is_none() {
            (self.loan).run(|code, _| code.steered().steer(x, y, &response));
        }
        Ok(failure.is_none())
    }
}

pub unsafe extern "C" fn adjust_step(
    search: ffi::SNESLineSearch,
    x: ffi::Vec,
    y: ffi::Vec,
    has_changed: *mut ffi::PetscBool,
    context: *mut c_void,
) -> PetscErrorCode {
    // SAFETY: the line search passes its own arguments, and the slot as the context.
    unsafe {
        enter(context, |attempt: &mut Attempt| {
            // PETSc cannot take a pre-check away again.
            if matches!(attempt.criteria.stride, Stride::Checked | Stride::Bold) {
                return Ok(());
            }
            let mut snes = null_mut();
            check(ffi::SNESLineSearchGetSNES(search, &mut snes))?;
            *has_changed = ffi::TRUE;
            attempt.adjust(snes, x, y)
        })
    }
}
