//! Starting and ending MPI.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use mpi::environment::Universe;
use mpi::{Threading, ffi};

use super::MpiBackend;
use crate::Result;
use crate::comm::Comm;
use crate::error::CommError;

static RUNNING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static MAY_CALL_MPI: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(super) fn check_callable() -> Result<()> {
    if MAY_CALL_MPI.get() {
        Ok(())
    } else if RUNNING.load(Ordering::Acquire) {
        Err(CommError::WrongThread.into())
    } else {
        Err(CommError::Ended.into())
    }
}

/// MPI's lifetime. It must end on the thread that started it.
pub(crate) struct Session {
    /// `None` if the caller started MPI, and so will end it.
    _universe: Option<Universe>,
    _not_send: std::marker::PhantomData<*const ()>,
}

impl Session {
    pub fn start() -> Result<Self> {
        if mpi::environment::is_finalized() {
            return Err(CommError::Ended.into());
        }
        if RUNNING.swap(true, Ordering::AcqRel) {
            return Err(CommError::AlreadyStarted.into());
        }
        let universe =
            mpi::initialize_with_threading(Threading::Funneled).map(|(universe, _)| universe);
        MAY_CALL_MPI.set(true);
        Ok(Self {
            _universe: universe,
            _not_send: std::marker::PhantomData,
        })
    }

    /// A duplicate of the world communicator. Collective.
    pub fn world(&self) -> Result<Comm> {
        // SAFETY: the call makes a new communicator from a valid one.
        unsafe { MpiBackend::create(|new| ffi::MPI_Comm_dup(ffi::RSMPI_COMM_WORLD, new)) }
            .map(Comm::new)
    }

    /// The ranks that share this machine. Collective.
    pub fn machine(&self) -> Result<Comm> {
        // SAFETY: the call makes a new communicator from a valid one.
        let backend = unsafe {
            let (world, shared) = (ffi::RSMPI_COMM_WORLD, ffi::RSMPI_COMM_TYPE_SHARED);
            MpiBackend::create(|new| {
                ffi::MPI_Comm_split_type(world, shared, 0, ffi::RSMPI_INFO_NULL, new)
            })
        };
        backend.map(Comm::new)
    }

    /// Ends every rank of the job with a failure status.
    pub fn abort() -> ! {
        if check_callable().is_ok() {
            // SAFETY: MPI may be called.
            unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
        }
        std::process::exit(1)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        MAY_CALL_MPI.set(false);
        RUNNING.store(false, Ordering::Release);
    }
}
