//! One thread rank's end of a communicator.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::hub::{Hub, Patience, Pattern};
use super::meeting::{Call, Group, Seat};
use super::{Delays, Traffic};
use crate::Result;
use crate::comm::backend::{Backend, Collective, Filter, Settings, Ticket};
use crate::comm::pieces::Buffer;
use crate::comm::signature::Signature;
use crate::comm::{Comm, SendMode, Status};

pub(in crate::comm) fn serial() -> Comm {
    ThreadBackend::comm(
        &Arc::new(Hub::new(1)),
        Seat {
            group: Group::world(1),
            rank: 0,
        },
        Delays::default(),
    )
}

pub(in crate::comm) struct ThreadBackend {
    hub: Arc<Hub>,
    seat: Seat,
    delays: Delays,
    collectives_started: AtomicU64,
}

/// While it lives, one more thread counts as running.
#[derive(Default)]
pub(crate) struct Activity(Option<Arc<Hub>>);

impl Drop for Activity {
    fn drop(&mut self) {
        self.0.iter().for_each(|hub| hub.leave());
    }
}

impl ThreadBackend {
    pub(super) fn comm(hub: &Arc<Hub>, seat: Seat, delays: Delays) -> Comm {
        Comm::new(Arc::new(Self {
            hub: Arc::clone(hub),
            seat,
            delays,
            collectives_started: AtomicU64::new(0),
        }))
    }

    pub fn traffic(&self) -> Traffic {
        self.hub.traffic(self.thread())
    }

    pub fn activity(&self) -> Activity {
        self.hub.enter();
        Activity(Some(Arc::clone(&self.hub)))
    }

    /// This rank's number in the whole job.
    fn thread(&self) -> usize {
        self.seat.group.threads[self.seat.rank]
    }

    fn hold_back(&self) {
        if let Some((_, by)) = self
            .delays
            .slow_rank
            .filter(|(rank, _)| *rank == self.thread())
        {
            std::thread::sleep(by);
        }
        if let Some(seed) = self.delays.jitter_seed {
            let draw =
                rustc_hash::FxBuildHasher.hash_one((seed, self.thread(), self.traffic().messages));
            std::thread::sleep(Duration::from_micros(draw % 300));
        }
    }

    /// # Safety
    /// The call's buffers stay valid until the ticket completes or fails.
    unsafe fn join(&self, call: Call, signature: Signature) -> Result<Ticket> {
        self.hold_back();
        let sequence = self.collectives_started.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { self.hub.join(&self.seat, sequence, call, signature) }
    }

    fn regroup(&self, colour: u32, key: i32) -> Result<Arc<dyn Backend>> {
        let seat = Arc::new(OnceLock::new());
        let call = Call::Regroup {
            colour,
            key,
            seat: Arc::clone(&seat),
        };
        let signature = Signature::new("making of a communicator".into());
        // SAFETY: there are no buffers.
        self.wait(&mut unsafe { self.join(call, signature) }?)?;
        Ok(self.seated(
            seat.get()
                .expect("a completed split seats every rank")
                .clone(),
        ))
    }

    fn seated(&self, seat: Seat) -> Arc<dyn Backend> {
        Self::comm(&self.hub, seat, self.delays).backend
    }

    fn pattern(&self, filter: Filter) -> Pattern {
        Pattern {
            context: self.seat.group.context,
            filter,
        }
    }
}

impl Backend for ThreadBackend {
    fn rank(&self) -> usize {
        self.seat.rank
    }

    fn size(&self) -> usize {
        self.seat.group.threads.len()
    }

    /// Copying between ranks' buffers is safe only once they are known to match, and has no limit.
    fn settings(&self) -> Settings {
        Settings {
            is_checking: true,
            count_limit: i32::MAX as usize,
        }
    }

    fn is_thread_safe(&self) -> bool {
        true
    }

    fn reduces_in_place(&self) -> bool {
        true
    }

    fn duplicate(&self, _: Settings) -> Result<Arc<dyn Backend>> {
        self.regroup(0, 0)
    }

    fn split(&self, colour: u32, key: i32) -> Result<Arc<dyn Backend>> {
        self.regroup(colour, key)
    }

    fn alone(&self) -> Result<Arc<dyn Backend>> {
        Ok(self.seated(Seat {
            group: Group::new([self.thread()].into()),
            rank: 0,
        }))
    }

    unsafe fn start_send(
        &self,
        data: Buffer,
        to: usize,
        tag: i32,
        mode: SendMode,
    ) -> Result<Ticket> {
        self.hold_back();
        // SAFETY: the caller keeps the buffer valid.
        unsafe { self.hub.send(&self.seat, to, tag, data, mode) }
    }

    unsafe fn start_receive(&self, data: Buffer, filter: Filter) -> Result<Ticket> {
        // SAFETY: the caller keeps the buffer valid until the ticket completes.
        unsafe { self.hub.receive(&self.seat, self.pattern(filter), data) }
    }

    unsafe fn start_collective(
        &self,
        call: Collective,
        signature: Option<Signature>,
    ) -> Result<Ticket> {
        // Only halofem's own calls, on communicators that are kept for them, come unsigned.
        let signature = signature.unwrap_or_else(|| Signature::new("internal agreement".into()));
        // SAFETY: the caller's promise.
        unsafe { self.join(Call::Collective(call), signature) }
    }

    fn wait(&self, ticket: &mut Ticket) -> Result<Status> {
        Ok(self
            .hub
            .wait(self.thread(), Some(ticket), None, Patience::Block)?
            .done
            .unwrap_or_default())
    }

    fn test(&self, ticket: &mut Ticket) -> Result<Option<Status>> {
        Ok(self
            .hub
            .wait(self.thread(), Some(ticket), None, Patience::Look)?
            .done)
    }

    fn cancel(&self, ticket: &mut Ticket) {
        self.hub.cancel(self.thread(), ticket);
    }

    fn try_probe(&self, filter: Filter) -> Result<Option<Status>> {
        Ok(self
            .hub
            .wait(
                self.thread(),
                None,
                Some(self.pattern(filter)),
                Patience::Look,
            )?
            .probed)
    }

    fn probe(&self, filter: Filter, until: Option<&mut Ticket>) -> Result<Option<Status>> {
        Ok(self
            .hub
            .wait(
                self.thread(),
                until.as_deref(),
                Some(self.pattern(filter)),
                Patience::Block,
            )?
            .probed)
    }
}
