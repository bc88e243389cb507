//! PETSc's start and end, and the errors that it reports in between.

use std::cell::Cell;
use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use super::{ffi, handle, options};
use crate::comm::{Comm, Watchdog};
use crate::error::PetscError;
use crate::{Error, Result};

thread_local! {
    /// Per thread, so that PETSc is not running as far as any other thread can tell.
    static RUNNING: Cell<bool> = const { Cell::new(false) };
    static LAST_ERROR: Cell<Option<PetscError>> = const { Cell::new(None) };
}

/// PETSc runs for as long as this lives. MPI must start before it and end after it.
pub(crate) struct Session {
    rank: usize,
    on_one_thread: PhantomData<*const ()>,
}

impl Session {
    /// Starts PETSc with `presets`, which the command line after `--` overrides. Collective.
    pub fn start(world: &Comm, watchdog: &Watchdog, presets: &[(String, String)]) -> Result<Self> {
        let arguments = world.agree(arguments(presets, world.rank() == 0))?;
        let mut count = arguments.len() as c_int;
        // PETSc keeps these pointers to its end.
        let pointers = arguments.into_iter().map(CString::into_raw);
        let mut pointers = Vec::from_iter(pointers.chain([null_mut()]))
            .leak()
            .as_mut_ptr();
        // SAFETY: MPI has started, which it does once, and the arguments are leaked C strings.
        let code = unsafe { ffi::PetscInitialize(&mut count, &mut pointers, null(), null()) };
        // Rank 0 alone reads option files, while the others wait.
        check(code).map_err(|error| watchdog.settle(error))?;
        RUNNING.set(true);
        let session = Self {
            rank: world.rank(),
            on_one_thread: PhantomData,
        };
        let mut has_own_handler = false;
        for name in [
            c"-on_error_abort",
            c"-on_error_mpiabort",
            c"-on_error_attach_debugger",
        ] {
            has_own_handler |= options::find(c"", name)?.is_some();
        }
        if !has_own_handler {
            // SAFETY: the handler has the signature that PETSc declares, and needs no context.
            check(unsafe { ffi::PetscPushErrorHandler(Some(record_error), null_mut()) })?;
        }
        Ok(session)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Ending is collective, and during a panic the other ranks are somewhere else.
        if !std::thread::panicking() {
            handle::destroy_retired(|_| true);
            for name in options::take_unused().unwrap_or_default() {
                if self.rank == 0 {
                    eprintln!("warning: the PETSc option {name} was not used; is it misspelt?");
                }
            }
            // SAFETY: PETSc is running on this thread. It prints any error itself from here on.
            unsafe {
                ffi::PetscPopErrorHandler();
                ffi::PetscFinalize();
            }
        }
        RUNNING.set(false);
    }
}

/// The command line that PETSc gets. Of two options with one name, it keeps the later.
fn arguments(presets: &[(String, String)], is_root: bool) -> Result<Vec<CString>> {
    let mut given = std::env::args_os();
    let program = given.next().unwrap_or_else(|| "halofem".into());
    // PETSc's signal handler would hide Rust's report of a stack overflow.
    let mut arguments = vec![program, "-no_signal_handler".into()];
    for (name, value) in presets {
        options::checked_name(name)?;
        arguments.push(name.into());
        arguments.extend((!value.is_empty()).then(|| OsString::from(value)));
    }
    let options: Vec<_> = given
        .skip_while(|argument| argument != "--")
        .skip(1)
        .collect();
    // PETSc cannot yet report these faults in one line while it is starting.
    options
        .first()
        .map(|first| options::checked_name(&first.to_string_lossy()))
        .transpose()?;
    arguments.extend(options);
    for pair in arguments
        .windows(2)
        .filter(|pair| is_root && pair[0] == "-options_file")
    {
        let unreadable =
            |cause| PetscError::invalid("options file", format!("{}: {cause}", pair[1].display()));
        std::fs::File::open(&pair[1]).map_err(unreadable)?;
    }
    let convert = |argument: OsString| options::c_string("option", argument.into_encoded_bytes());
    arguments.into_iter().map(convert).collect()
}

pub fn is_running() -> bool {
    RUNNING.get()
}

pub fn check_running() -> Result<()> {
    if is_running() {
        Ok(())
    } else {
        Err(PetscError::NotRunning.into())
    }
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
