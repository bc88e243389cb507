//! The ranks that share a PETSc object, and how they fail together.

use std::sync::atomic::{AtomicBool, Ordering};

use super::errors::recording_errors;
use super::ffi;
use super::session::check_running;
use crate::comm::{Comm, Watchdog};
use crate::error::PetscError;
use crate::{Error, Result};

static HAS_BEEN_MADE: AtomicBool = AtomicBool::new(false);

#[derive(Clone)]
pub struct Team {
    pub comm: Comm,
    pub watchdog: Watchdog,
    raw: mpi::ffi::MPI_Comm,
}

impl Team {
    /// Collective.
    pub fn new(comm: &Comm) -> Result<Self> {
        let raw = comm.as_raw().ok_or(PetscError::NeedsMpi)?;
        check_running()?;
        HAS_BEEN_MADE.store(true, Ordering::Relaxed);
        Ok(Self {
            comm: comm.clone(),
            watchdog: Watchdog::new(comm)?,
            raw,
        })
    }

    /// Whether this process has made any PETSc object of ours.
    pub fn has_been_made() -> bool {
        HAS_BEEN_MADE.load(Ordering::Relaxed)
    }

    pub fn raw(&self) -> ffi::MPI_Comm {
        ffi::communicator(self.raw)
    }

    /// Whether both hold the same ranks in the same order. PETSc must be running.
    pub fn matches(&self, other: &Self) -> bool {
        let mut relation = 0;
        // SAFETY: PETSc counts as running only while MPI does, and each team keeps its communicator alive.
        unsafe {
            mpi::ffi::MPI_Comm_compare(self.raw, other.raw, &mut relation);
            relation == mpi::ffi::RSMPI_IDENT || relation == mpi::ffi::RSMPI_CONGRUENT
        }
    }

    /// Runs PETSc calls that all ranks make. An error of PETSc's comes back the same on every
    /// rank, or ends the job if some ranks do not meet one. Collective.
    pub fn call<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        check_running()?;
        recording_errors(calls).map_err(|error| match error {
            Error::Petsc(PetscError::Failed { .. }) => self.watchdog.settle(error),
            agreed => agreed,
        })
    }

    /// Makes one rank's bad argument every rank's error. Collective.
    pub fn agree<T>(&self, checked: Result<T>) -> Result<T> {
        check_running()?;
        self.comm.agree(checked)
    }

    pub fn check_length(&self, what: &str, found: usize, expected: usize) -> Result<()> {
        if found == expected {
            return Ok(());
        }
        let (what, rank) = (what.into(), self.comm.rank());
        Err(PetscError::Length {
            what,
            rank,
            expected,
            found,
        }
        .into())
    }

    pub fn check_finite(&self, what: &str, values: &[f64]) -> Result<()> {
        // Without an early exit, the loop vectorises.
        if values
            .iter()
            .fold(true, |all, value| all & value.is_finite())
        {
            return Ok(());
        }
        let (what, rank) = (what.into(), self.comm.rank());
        Err(PetscError::NotFinite { what, rank }.into())
    }
}
