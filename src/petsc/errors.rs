//! The errors that PETSc reports, as values.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use super::ffi;
use crate::error::PetscError;
use crate::{Error, Result};

thread_local! {
    /// Whether errors are ours to record during our own calls, and the caller's otherwise.
    static SHARES_ERRORS: Cell<bool> = const { Cell::new(false) };
    static LAST_ERROR: Cell<Option<PetscError>> = const { Cell::new(None) };
    /// How many calls of [`recording_errors`] are under way.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

pub fn share_with_caller(shares: bool) {
    SHARES_ERRORS.set(shares);
}

/// Whether this is code that one of our calls to PETSc has called back.
pub fn is_within_call() -> bool {
    DEPTH.get() > 0
}

pub fn push_handler() -> Result<()> {
    // SAFETY: the handler has the signature that PETSc declares, and needs no context.
    check(unsafe { ffi::PetscPushErrorHandler(Some(record_error), null_mut()) })
}

/// Runs `calls` under our error handler, since PETSc's own ends all ranks but the first. PETSc must
/// be running.
pub fn recording_errors<T>(calls: impl FnOnce() -> Result<T>) -> Result<T> {
    struct Pop;
    impl Drop for Pop {
        fn drop(&mut self) {
            // SAFETY: PETSc is running, and the top handler is the one pushed below.
            unsafe { ffi::PetscPopErrorHandler() };
        }
    }
    struct Leave(usize);
    impl Drop for Leave {
        fn drop(&mut self) {
            DEPTH.set(self.0);
        }
    }
    let _leave = Leave(DEPTH.replace(DEPTH.get() + 1));
    let _pop = SHARES_ERRORS
        .get()
        .then(|| push_handler().map(|()| Pop))
        .transpose()?;
    calls()
}

/// Turns a return code into a result, with the message that PETSc gave for it.
pub fn check(code: ffi::PetscErrorCode) -> Result<()> {
    if code == 0 {
        Ok(())
    } else {
        Err(describe(code))
    }
}

#[cold]
fn describe(code: ffi::PetscErrorCode) -> Error {
    let error = LAST_ERROR.take().unwrap_or_else(|| PetscError::Failed {
        code,
        function: "an unnamed function".into(),
        message: generic_message(code),
    });
    error.into()
}

fn generic_message(code: ffi::PetscErrorCode) -> String {
    let mut message = null();
    // SAFETY: the call only looks up a static string, and works whether or not PETSc is running.
    let message = unsafe {
        ffi::PetscErrorMessage(code, &mut message, null_mut());
        ffi::text(message)
    };
    message.unwrap_or_else(|| "unknown error".into())
}

/// PETSc calls this where it finds an error, and again in each function on the way out.
unsafe extern "C" fn record_error(
    _: ffi::MPI_Comm,
    _line: c_int,
    function: *const c_char,
    _file: *const c_char,
    code: ffi::PetscErrorCode,
    kind: ffi::PetscErrorType,
    message: *const c_char,
    _: *mut c_void,
) -> ffi::PetscErrorCode {
    if kind != ffi::PETSC_ERROR_REPEAT {
        // SAFETY: PETSc passes C strings or null.
        let (function, message) = unsafe { (ffi::text(function), ffi::text(message)) };
        let message = message.filter(|message| !message.trim().is_empty());
        LAST_ERROR.set(Some(PetscError::Failed {
            code,
            function: function.unwrap_or_default(),
            message: message
                .unwrap_or_else(|| generic_message(code))
                .trim()
                .into(),
        }));
    }
    code
}
