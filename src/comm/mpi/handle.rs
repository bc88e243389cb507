//! Ownership of one MPI communicator.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use mpi::ffi::{self, MPI_Comm};

use super::session::{Family, check, family, permit};
use crate::Result;

pub(super) struct Handle {
    pub raw: MPI_Comm,
    pub rank: usize,
    pub size: usize,
    pub count_limit: usize,
}

// SAFETY: the handle is only a name, and every use of it holds a permit.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    /// Of those ranks of a communicator that share this machine. Collective.
    ///
    /// # Safety
    /// The communicator is valid.
    pub unsafe fn of_machine(raw: MPI_Comm) -> Result<Self> {
        // SAFETY: the call makes a new communicator from a valid one.
        unsafe {
            Self::create(i32::MAX as usize, |new| {
                ffi::MPI_Comm_split_type(
                    raw,
                    ffi::RSMPI_COMM_TYPE_SHARED,
                    0,
                    ffi::RSMPI_INFO_NULL,
                    new,
                )
            })
        }
    }

    /// Takes the communicator that `make` writes.
    ///
    /// # Safety
    /// `make` must write a valid intracommunicator that nobody else frees.
    pub unsafe fn create(
        count_limit: usize,
        make: impl FnOnce(*mut MPI_Comm) -> c_int,
    ) -> Result<Self> {
        let _permit = permit()?;
        let (mut raw, mut rank, mut size) = (MaybeUninit::uninit(), 0, 0);
        check(make(raw.as_mut_ptr()));
        // SAFETY: MPI may be called, and the caller vouches for the handle.
        unsafe {
            let raw = raw.assume_init();
            check(ffi::MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN));
            check(ffi::MPI_Comm_rank(raw, &mut rank));
            check(ffi::MPI_Comm_size(raw, &mut size));
            if size == 1 && family() == Family::Mpich {
                // It reports there that a lone rank's message to itself is too long.
                check(ffi::MPI_Comm_set_errhandler(
                    ffi::RSMPI_COMM_SELF,
                    ffi::RSMPI_ERRORS_RETURN,
                ));
            }
            Ok(Self {
                raw,
                rank: rank as usize,
                size: size as usize,
                count_limit,
            })
        }
    }

    pub fn duplicate(&self, count_limit: usize) -> Result<Self> {
        // SAFETY: the call makes a new communicator from a valid one.
        unsafe { Self::create(count_limit, |new| ffi::MPI_Comm_dup(self.raw, new)) }
    }

    pub fn split(&self, colour: c_int, key: c_int) -> Result<Self> {
        // SAFETY: the call makes a new communicator from a valid one.
        unsafe {
            Self::create(self.count_limit, |new| {
                ffi::MPI_Comm_split(self.raw, colour, key, new)
            })
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Freeing is collective, and during a panic the other ranks are somewhere else.
        if let Ok(_permit) = permit()
            && !std::thread::panicking()
        {
            // SAFETY: the handle is ours, and MPI may be called.
            check(unsafe { ffi::MPI_Comm_free(&mut self.raw) });
        }
    }
}
