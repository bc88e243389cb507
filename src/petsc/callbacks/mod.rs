//! What PETSc calls during a solve.
//!
//! A callback that returned an error code would leave the other ranks waiting and PETSc's vectors
//! locked. So the ranks agree on each outcome, keep any error here, and hand PETSc a result that
//! makes it give up.

pub mod nonlinear;
pub mod shell;
pub mod stride;

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;
use std::time::Instant;

use super::errors::check;
use super::ffi::{self, PetscErrorCode};
use super::setup::Setup;
use crate::comm::Watchdog;
use crate::{Error, Result};

/// How many of the longest callbacks a failing rank waits for the others, beyond a fixed time.
const PATIENCE_FACTOR: u32 = 20;

/// PETSc's codes for an object in the wrong state, and for an error in a library that it calls.
const WRONG_STATE: PetscErrorCode = 73;
const LIBRARY_ERROR: PetscErrorCode = 76;

/// The caller's code and a solver's set-up, lent to PETSc for one solve.
pub struct Loan<'a, C: ?Sized> {
    pub code: &'a mut C,
    pub setup: &'a mut Setup,
    /// The solver, if its linear systems leave out the rows that rest on a bound.
    pub active_set_solver: Option<ffi::SNES>,
    /// Whether the caller's preconditioner has been set up in this solve.
    is_set_up: bool,
    /// The first failure of the caller's code, the same on all ranks.
    pub error: Option<Error>,
}

impl<'a, C: ?Sized> Loan<'a, C> {
    pub fn new(code: &'a mut C, setup: &'a mut Setup) -> Self {
        Self {
            code,
            setup,
            active_set_solver: None,
            is_set_up: false,
            error: None,
        }
    }

    /// Runs the caller's code unless it has failed before, and agrees on the outcome. Collective.
    fn run(&mut self, job: impl FnOnce(&mut C, &mut Setup) -> Result<()>) {
        if self.error.is_some() {
            return;
        }
        let (start, rank) = (Instant::now(), self.setup.rows.team.comm.rank());
        let outcome = Error::catch(rank, || job(self.code, self.setup));
        let longest = start.elapsed().max(self.setup.longest_callback);
        let patience = Watchdog::PATIENCE + PATIENCE_FACTOR * longest;
        self.error = self.setup.rows.team.watchdog.agree(outcome, patience).err();
        // This includes the wait for the slowest rank.
        self.setup.longest_callback = start.elapsed().max(longest);
    }
}

/// The context that PETSc is given once. During a solve it points to that solve's state.
#[derive(Default)]
pub struct Slot {
    state: Cell<*mut c_void>,
    /// A failure of PETSc inside a callback, which may be this rank's alone.
    petsc_error: Cell<Option<Error>>,
}

impl Slot {
    pub fn context(self: &Rc<Self>) -> *mut c_void {
        Rc::as_ptr(self).cast_mut().cast()
    }

    /// Lends `state` to the callbacks while `solve` runs.
    ///
    /// # Safety
    /// Every callback with this context must expect a `T`, or the first field of one.
    pub unsafe fn lend<T>(
        &self,
        state: &mut T,
        solve: impl FnOnce() -> PetscErrorCode,
    ) -> Result<()> {
        self.state.set((&raw mut *state).cast());
        let solved = check(solve());
        self.state.set(null_mut());
        self.petsc_error.take().map_or(solved, Err)
    }
}

/// # Safety
/// `context` must be a live [`Slot`] that is empty or holds a `T`.
unsafe fn enter<T>(context: *mut c_void, job: impl FnOnce(&mut T) -> Result<()>) -> PetscErrorCode {
    // SAFETY: the caller vouches for the slot.
    let slot = unsafe { &*context.cast::<Slot>() };
    // Emptied meanwhile, since a raw handle can reach a callback at any time, even from another.
    let state = slot.state.replace(null_mut());
    // SAFETY: the caller vouches for the type, and this is the only pointer in use.
    let Some(lent) = (unsafe { state.cast::<T>().as_mut() }) else {
        return WRONG_STATE;
    };
    let outcome = job(lent);
    slot.state.set(state);
    outcome.map_or_else(
        |error| {
            slot.petsc_error.set(Some(error));
            LIBRARY_ERROR
        },
        |()| 0,
    )
}
