//! PETSc's start and end.

use std::cell::Cell;
use std::ffi::{CString, OsString, c_int};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::errors::{self, check, push_handler};
use super::{ffi, handle, options};
use crate::Result;
use crate::comm::{Comm, Op, Watchdog};
use crate::error::PetscError;

/// Whether any thread has used PETSc. Our objects would dangle in a PETSc that started again.
static CLAIMED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Per thread, so that PETSc is not running as far as any other thread can tell.
    static RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// PETSc runs for at least as long as this lives. MPI must start before it and end after it.
pub(crate) struct Session {
    world: Comm,
    /// Whether we started PETSc, and so will end it.
    is_ours: bool,
    on_one_thread: PhantomData<*const ()>,
}

impl Session {
    /// Starts PETSc with `presets`, which the command line after `--` overrides. If the caller has
    /// started it, they only fill gaps in its options. Collective.
    pub fn start(world: &Comm, watchdog: &Watchdog, presets: &[(String, String)]) -> Result<Self> {
        let session = |is_ours| Self {
            world: world.clone(),
            is_ours,
            on_one_thread: PhantomData,
        };
        if is_initialised() {
            world.agree(check_running().and_then(|()| options::fill_gaps(presets)))?;
            return Ok(session(false));
        }
        if CLAIMED.swap(true, Ordering::AcqRel) {
            return Err(PetscError::NotRunning.into());
        }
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
        let session = session(true);
        begin()?;
        if !options::choose_error_handler()? {
            push_handler()?;
        }
        Ok(session)
    }

    /// Warns of the options that no rank has read. Collective.
    fn report_unused_options(&self) -> Result<()> {
        let own = options::take_unused().unwrap_or_default();
        for name in self.world.broadcast_serialized(Some(&own), 0)? {
            let is_unused = self
                .world
                .all_reduce_value(i32::from(own.contains(&name)), Op::Min)?;
            if is_unused == 1 && self.world.rank() == 0 {
                eprintln!("warning: the PETSc option {name} was not used; is it misspelt?");
            }
        }
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.is_ours && errors::is_within_call() {
            eprintln!(
                "error: the `World` was dropped inside a callback, while PETSc was still at work"
            );
            crate::comm::Session::abort();
        }
        // Ending is collective, and during a panic the other ranks are somewhere else.
        if is_running() && !std::thread::panicking() {
            handle::destroy_retired(|_| true);
            if self.is_ours {
                let _ = self.report_unused_options();
                // SAFETY: PETSc is running on this thread. It prints any error itself from here on.
                unsafe {
                    ffi::PetscPopErrorHandler();
                    ffi::PetscFinalize();
                }
            }
        }
        if self.is_ours {
            RUNNING.set(false);
        }
    }
}

/// Dropped by `PetscFinalize`, whoever calls that.
struct End;

impl Drop for End {
    fn drop(&mut self) {
        handle::destroy_retired(|_| true);
        RUNNING.set(false);
    }
}

/// Begins to use an initialised PETSc on this thread.
fn begin() -> Result<()> {
    RUNNING.set(true);
    handle::drop_at_the_end(Rc::new(End))
}

fn is_initialised() -> bool {
    let mut answer = ffi::FALSE;
    // SAFETY: the call only reads a flag, and may be made at any time.
    unsafe { ffi::PetscInitialized(&mut answer) };
    answer != ffi::FALSE
}

/// Begins to use a PETSc that the caller started, if this is the thread that started MPI.
#[cold]
fn join() -> Result<()> {
    let mut is_main = 0;
    if !CLAIMED.load(Ordering::Acquire) && is_initialised() && !mpi::environment::is_finalized() {
        // SAFETY: MPI is running, and any thread may ask this.
        unsafe { mpi::ffi::MPI_Is_thread_main(&mut is_main) };
    }
    if is_main == 0 || CLAIMED.swap(true, Ordering::AcqRel) {
        return Err(PetscError::NotRunning.into());
    }
    begin()?;
    errors::share_with_caller(!options::choose_error_handler()?);
    Ok(())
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

/// A caller who started MPI can end it first.
pub fn is_running() -> bool {
    RUNNING.get() && !mpi::environment::is_finalized()
}

pub fn check_running() -> Result<()> {
    if is_running() { Ok(()) } else { join() }
}
