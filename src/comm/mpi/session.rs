//! Starting and ending MPI, and who may call it in between.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Instant;

use mpi::environment::{self, Universe};
use mpi::{Threading, ffi};

use super::{Handle, MpiBackend};
use crate::Result;
use crate::comm::{Comm, Watchdog};
use crate::error::CommError;

static RUNNING: AtomicBool = AtomicBool::new(false);
/// Whether MPI runs, and only the session can end it.
static OURS: AtomicBool = AtomicBool::new(false);
/// Read by threads other than the main one while they are in MPI, and written while it ends.
static GUESTS: RwLock<()> = RwLock::new(());

thread_local! {
    static MAY_CALL_MPI: Cell<bool> = const { Cell::new(false) };
    static IS_MAIN: Cell<bool> = const { Cell::new(false) };
}

/// Leave to call MPI, which the session does not end meanwhile.
pub(super) type Permit = Option<RwLockReadGuard<'static, ()>>;

/// If the caller started MPI, it is asked each time, since the caller can end it at any moment.
#[inline]
pub(super) fn permit() -> Result<Permit> {
    if IS_MAIN.get() && (OURS.load(Ordering::Acquire) || !environment::is_finalized()) {
        Ok(None)
    } else {
        permit_any_thread()
    }
}

#[cold]
fn permit_any_thread() -> Result<Permit> {
    let guest = GUESTS.read().unwrap_or_else(PoisonError::into_inner);
    if environment::is_finalized() {
        return Err(CommError::Ended.into());
    }
    if !MAY_CALL_MPI.get() {
        let mut is_main = 0;
        // SAFETY: a communicator exists, so MPI has started, and any thread may ask this.
        check(unsafe { ffi::MPI_Is_thread_main(&mut is_main) });
        IS_MAIN.set(is_main != 0);
        MAY_CALL_MPI.set(is_main != 0 || is_thread_safe());
    }
    if MAY_CALL_MPI.get() {
        Ok(Some(guest))
    } else {
        Err(CommError::WrongThread.into())
    }
}

/// For a call that is in flight. A thread that may not wait for it would free buffers that MPI still
/// uses, so that ends the job.
#[inline]
pub(super) fn permit_to_complete() -> Result<Permit> {
    permit().inspect_err(|error| {
        if *error == CommError::WrongThread.into() {
            eprintln!("error, with a call in flight: {error}");
            Session::abort()
        }
    })
}

/// Keeps other threads out of MPI. It polls, since a waiting writer would block a guest's nested call.
fn exclude_guests() -> RwLockWriteGuard<'static, ()> {
    let start = Instant::now();
    loop {
        if let Ok(alone) = GUESTS.try_write() {
            return alone;
        }
        if start.elapsed() > Watchdog::PATIENCE {
            eprintln!(
                "error: the `World` was dropped while another thread was still communicating"
            );
            Session::abort();
        }
        std::thread::yield_now();
    }
}

pub(super) fn is_thread_safe() -> bool {
    !environment::is_finalized() && environment::threading_support() == Threading::Multiple
}

pub(super) fn is_running() -> bool {
    RUNNING.load(Ordering::Acquire)
}

/// Ends the job unless the code is MPI's for success.
#[inline]
pub(super) fn check(code: c_int) {
    #[cold]
    fn fail(code: c_int) -> ! {
        let (mut text, mut len) = ([0_u8; 4096], 0);
        // SAFETY: the buffer is longer than any MPI's longest message.
        unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
        eprintln!(
            "error: MPI failed: {}",
            CStr::from_bytes_until_nul(&text)
                .unwrap_or_default()
                .to_string_lossy()
        );
        Session::abort()
    }
    if code != 0 {
        fail(code);
    }
}

/// MPI's lifetime. It must end on the thread that started it.
pub(crate) struct Session {
    /// `None` if the caller started MPI, and so will end it.
    universe: Option<Universe>,
    _not_send: std::marker::PhantomData<*const ()>,
}

impl Session {
    pub fn start(from_any_thread: bool) -> Result<Self> {
        if environment::is_finalized() {
            return Err(CommError::Ended.into());
        }
        if RUNNING.swap(true, Ordering::AcqRel) {
            return Err(CommError::AlreadyStarted.into());
        }
        let threading = if from_any_thread {
            Threading::Multiple
        } else {
            Threading::Funneled
        };
        let universe = mpi::initialize_with_threading(threading).map(|(universe, _)| universe);
        OURS.store(universe.is_some(), Ordering::Release);
        Ok(Self {
            universe,
            _not_send: std::marker::PhantomData,
        })
    }

    /// A duplicate of the world communicator. Collective.
    pub fn world(&self) -> Result<Comm> {
        // SAFETY: the world is valid while MPI runs.
        unsafe { MpiBackend::adopt(ffi::RSMPI_COMM_WORLD) }.map(Comm::new)
    }

    /// The ranks that share this machine. Collective.
    pub fn machine(&self) -> Result<Comm> {
        // SAFETY: the world is valid while MPI runs.
        let handle = unsafe { Handle::of_machine(ffi::RSMPI_COMM_WORLD) };
        MpiBackend::boxed(handle?, false).map(Comm::new)
    }

    /// Ends every rank of the job with a failure status.
    pub fn abort() -> ! {
        if MAY_CALL_MPI.get() && !environment::is_finalized() {
            // MPICH's launcher drops what it has not yet passed on, such as the cause.
            std::thread::sleep(std::time::Duration::from_millis(300));
            // SAFETY: MPI may be called.
            unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
        }
        std::process::exit(1)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        super::tickets::flush_parked();
        RUNNING.store(false, Ordering::Release);
        OURS.store(false, Ordering::Release);
        if let Some(universe) = self.universe.take() {
            let _alone = exclude_guests();
            drop(universe);
        }
    }
}

/// MPI libraries that share constants and faults.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    OpenMpi,
    Mpich,
    Unknown,
}

pub(super) fn family() -> Family {
    static FAMILY: std::sync::LazyLock<Family> = std::sync::LazyLock::new(|| {
        let library = mpi::environment::library_version().unwrap_or_default();
        let mpich_names = ["MPICH", "MVAPICH", "Intel(R) MPI"];
        if library.starts_with("Open MPI") {
            Family::OpenMpi
        } else if mpich_names.iter().any(|name| library.contains(name)) {
            Family::Mpich
        } else {
            Family::Unknown
        }
    });
    *FAMILY
}

/// Whether MPI takes a CUDA device's addresses.
pub(super) fn is_gpu_aware() -> bool {
    static IS_AWARE: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        std::env::var("HALOFEM_GPU_AWARE_MPI")
            .map_or_else(|_| claims_cuda_support(), |value| value == "1")
    });
    *IS_AWARE
}

/// The function is an extension of Open MPI and MPICH, so it is looked up and not linked.
fn claims_cuda_support() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: both libraries give the function this type, and MPI is running.
    unsafe {
        let query = libc::dlsym(libc::RTLD_DEFAULT, c"MPIX_Query_cuda_support".as_ptr());
        let query: Option<unsafe extern "C" fn() -> std::ffi::c_int> = std::mem::transmute(query);
        query.is_some_and(|query| query() == 1)
    }
    #[cfg(not(target_os = "linux"))]
    false
}
