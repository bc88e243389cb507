//! Getting Newton's method to take the steps that we give it, for one solve.

use std::ptr::null_mut;
use std::rc::Rc;

use super::Stride;
use crate::Result;
use crate::petsc::callbacks::{Slot, stride};
use crate::petsc::errors::check;
use crate::petsc::ffi::{self, KEEP_INT, KEEP_REAL, PetscInt};

/// As the share of the predicted decrease that backtracking demands, it lets any finite residual pass.
const ANY_DECREASE: f64 = -1e100;

#[derive(Clone, Copy, Default)]
pub struct Limits {
    decrease: f64,
    iterations: PetscInt,
    linear_failures: PetscInt,
}

/// Whether this is Newton's method with a backtracking search. A hook may have chosen another, or
/// an option that has been cleared since.
///
/// # Safety
/// `snes` must be alive.
pub unsafe fn backtracks(snes: ffi::SNES) -> Result<bool> {
    let (mut search, mut matches) = (null_mut(), ffi::FALSE);
    // SAFETY: the caller's promise, and the solver owns its line search.
    unsafe {
        check(ffi::PetscObjectTypeCompare(
            snes.cast(),
            c"newtonls".as_ptr(),
            &mut matches,
        ))?;
        if matches != ffi::FALSE {
            check(ffi::SNESGetLineSearch(snes, &mut search))?;
            check(ffi::PetscObjectTypeCompare(
                search.cast(),
                c"bt".as_ptr(),
                &mut matches,
            ))?;
        }
    }
    Ok(matches != ffi::FALSE)
}

impl Limits {
    /// Returns the limits to [set](Self::set) afterwards.
    ///
    /// # Safety
    /// `snes` must be alive, with a backtracking line search, and keep `slot` alive.
    pub unsafe fn loosen(
        snes: ffi::SNES,
        stride: Stride,
        stamina: usize,
        slot: &Rc<Slot>,
    ) -> Result<Self> {
        let (mut usual, mut search, skip) = (Self::default(), null_mut(), null_mut());
        // SAFETY: the caller's promise, and PETSc skips the null outputs.
        unsafe {
            check(ffi::SNESGetLineSearch(snes, &mut search))?;
            check(ffi::SNESLineSearchBTGetAlpha(search, &mut usual.decrease))?;
            check(ffi::SNESGetTolerances(
                snes,
                skip,
                skip,
                skip,
                &mut usual.iterations,
                null_mut(),
            ))?;
            check(ffi::SNESGetMaxLinearSolveFailures(
                snes,
                &mut usual.linear_failures,
            ))?;
            if stride != Stride::Bold {
                let adjust = stride::adjust_step;
                check(ffi::SNESLineSearchSetPreCheck(
                    search,
                    Some(adjust),
                    slot.context(),
                ))?;
            }
            let loose = Self {
                decrease: ANY_DECREASE,
                iterations: usual.iterations.saturating_mul(stamina as PetscInt),
                linear_failures: match stride {
                    Stride::Downhill => PetscInt::MAX,
                    _ => usual.linear_failures,
                },
            };
            loose.set(snes).map(|()| usual)
        }
    }

    /// # Safety
    /// `snes` must be alive, with a backtracking line search.
    pub unsafe fn set(self, snes: ffi::SNES) -> Result<()> {
        let (mut search, keep) = (null_mut(), KEEP_REAL);
        // SAFETY: the caller's promise.
        unsafe {
            check(ffi::SNESGetLineSearch(snes, &mut search))?;
            check(ffi::SNESLineSearchBTSetAlpha(search, self.decrease))?;
            check(ffi::SNESSetTolerances(
                snes,
                keep,
                keep,
                keep,
                self.iterations,
                KEEP_INT,
            ))?;
            check(ffi::SNESSetMaxLinearSolveFailures(
                snes,
                self.linear_failures,
            ))
        }
    }
}
