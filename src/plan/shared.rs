//! What both plans have in common: sizes, the matrix layout, and the checks around a transfer.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::allreduce::Replication;
use super::exchange::Neighbours;
use super::{Sparsity, check};
use crate::Result;
use crate::comm::{Comm, Ticket};
use crate::error::PlanError;

#[derive(Debug)]
pub struct Shared {
    pub(super) comm: Comm,
    pub(super) global_size: u64,
    pub(super) owned: Range<u64>,
    pub(super) local_len: usize,
    pub(super) block_size: usize,
    pub(super) sparsity: Option<Sparsity>,
    pub(super) transport: Transport,
    /// Idle buffers. A transfer takes one out, so that another can start while it is in flight.
    pub(super) scratch: Mutex<Vec<Scratch>>,
}

#[derive(Debug)]
pub(super) enum Transport {
    Neighbours(Neighbours),
    Replication(Replication),
}

#[derive(Debug, Default)]
pub(super) struct Scratch {
    send: Vec<f64>,
    receive: Vec<f64>,
    tickets: Vec<Ticket>,
}

impl Scratch {
    /// A send and a receive buffer of these lengths, with whatever they last held.
    pub fn buffers(
        &mut self,
        send: usize,
        receive: usize,
    ) -> (&mut [f64], &mut [f64], &mut Vec<Ticket>) {
        for (buffer, len) in [(&mut self.send, send), (&mut self.receive, receive)] {
            if buffer.len() < len {
                *buffer = vec![0.0; len];
            }
        }
        (
            &mut self.send[..send],
            &mut self.receive[..receive],
            &mut self.tickets,
        )
    }
}

/// Each method sends even when its arguments are wrong, so that no other rank is left waiting. It
/// then sends NaN, so that none carries on with plausible numbers.
impl Shared {
    pub(super) fn owned_len(&self) -> usize {
        (self.owned.end - self.owned.start) as usize
    }

    pub(super) fn sparsity(&self) -> Result<&Sparsity> {
        self.sparsity
            .as_ref()
            .ok_or_else(|| PlanError::NoPattern.into())
    }

    pub(super) fn with_scratch<R>(&self, job: impl FnOnce(&mut Scratch) -> R) -> R {
        let idle = || self.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        let mut scratch = idle().pop().unwrap_or_default();
        let result = job(&mut scratch);
        idle().push(scratch);
        result
    }

    pub(super) fn check_vectors(&self, local: &[f64], owned: &[f64]) -> Result<()> {
        check::length(&self.comm, "local vector", self.local_len, local.len())?;
        check::length(&self.comm, "owned vector", self.owned_len(), owned.len())
    }

    /// Runs a transfer on vectors of NaN, and returns `fault`.
    pub(super) fn spoil_vectors(
        &self,
        fault: Result<()>,
        transfer: impl FnOnce(&mut [f64], &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        fault.and(transfer(
            &mut vec![f64::NAN; self.local_len],
            &mut vec![f64::NAN; self.owned_len()],
        ))
    }

    pub(super) fn scatter_forward(&self, owned: &[f64], local: &mut [f64]) -> Result<()> {
        if let fault @ Err(_) = self.check_vectors(local, owned) {
            return self.spoil_vectors(fault, |local, owned| self.scatter_forward(owned, local));
        }
        self.with_scratch(|scratch| match &self.transport {
            Transport::Neighbours(routes) => routes.forward(&self.comm, scratch, owned, local),
            Transport::Replication(routes) => routes.forward(&self.comm, scratch, owned, local),
        })
    }

    pub(super) fn take_owned(&self, local: &[f64], owned: &mut [f64]) -> Result<()> {
        if let fault @ Err(_) = self.check_vectors(local, owned) {
            return self.spoil_vectors(fault, |local, owned| self.take_owned(local, owned));
        }
        match &self.transport {
            Transport::Neighbours(routes) => routes.take_owned(local, owned),
            Transport::Replication(routes) => {
                self.with_scratch(|scratch| routes.take_owned(&self.comm, scratch, local, owned))?
            }
        }
        Ok(())
    }

    /// A reverse add that runs `finish` while the ghosts' values travel. `finish` may still change
    /// the local entries that are not ghosts.
    pub(super) fn reverse_add<L: AsRef<[f64]>>(
        &self,
        mut local: L,
        owned: &mut [f64],
        finish: impl FnOnce(&mut L),
    ) -> Result<()> {
        if let fault @ Err(_) = self.check_vectors(local.as_ref(), owned) {
            return self.spoil_reverse_add(fault);
        }
        self.with_scratch(|scratch| match &self.transport {
            Transport::Neighbours(routes) => {
                routes.reverse(&self.comm, scratch, local, owned, finish)
            }
            Transport::Replication(routes) => {
                finish(&mut local);
                routes.reverse(&self.comm, scratch, local.as_ref(), owned)
            }
        })
    }

    pub(super) fn spoil_reverse_add(&self, fault: Result<()>) -> Result<()> {
        self.spoil_vectors(fault, |local, owned| self.reverse_add(local, owned, |_| {}))
    }

    pub(super) fn check_values(&self, values: &[f64]) -> Result<()> {
        check::length(
            &self.comm,
            "array of matrix values",
            self.sparsity()?.value_count(),
            values.len(),
        )
    }

    /// Adds the ghost rows to their owners' rows, and runs `finish` on the owned rows' values while
    /// they travel. The length of `values` must have been checked.
    pub(super) fn reduce_ghost_rows(
        &self,
        values: &mut [f64],
        finish: impl FnOnce(&mut [f64]),
    ) -> Result<()> {
        let (owned, ghosts) = values.split_at_mut(self.sparsity()?.owned_nnz());
        self.with_scratch(|scratch| match &self.transport {
            Transport::Neighbours(routes) => {
                routes.reverse_matrix(&self.comm, scratch, owned, ghosts, finish)
            }
            Transport::Replication(routes) => {
                finish(owned);
                routes.reverse_matrix(&self.comm, scratch, owned, ghosts)
            }
        })
    }

    /// Sends ghost rows of NaN, and returns `fault`.
    pub(super) fn spoil_matrix(&self, fault: Result<()>) -> Result<()> {
        fault.and(
            self.reduce_ghost_rows(&mut vec![f64::NAN; self.sparsity()?.value_count()], |_| {}),
        )
    }

    pub(super) fn reverse_add_matrix(&self, entries: &[f64], values: &mut [f64]) -> Result<()> {
        let sparsity = self.sparsity()?;
        let entries_fit = check::length(
            &self.comm,
            "array of pattern values",
            sparsity.entry_count(),
            entries.len(),
        );
        if let fault @ Err(_) = entries_fit.and_then(|()| self.check_values(values)) {
            return self.spoil_matrix(fault);
        }
        sparsity.place_entries(entries, values);
        self.reduce_ghost_rows(values, |_| {})
    }
}
