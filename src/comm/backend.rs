//! What a back end must do. Buffers are untyped and contiguous here: axes and packing are above.

use std::any::Any;
use std::sync::Arc;

use super::operator::Operator;
use super::pieces::{Buffer, Pieces};
use super::signature::Signature;
use super::{SendMode, Status};
use crate::Result;

/// Who gets which part of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    Root(usize),
    All,
    Scan,
    /// Rank 0 may get anything.
    ExclusiveScan,
}

/// In the equal forms, the long buffer holds one piece for each rank. Where only the root has a
/// buffer, the others give an empty one.
#[derive(Clone)]
pub(super) enum Collective {
    Barrier,
    Broadcast {
        data: Buffer,
        root: usize,
    },
    /// Without `send`, the input is in `receive`.
    Reduce {
        send: Option<Buffer>,
        receive: Buffer,
        operator: Operator,
        reach: Reach,
    },
    /// The pieces are consecutive.
    ReduceScatter {
        send: Pieces,
        receive: Buffer,
        operator: Operator,
    },
    /// To all ranks, if there is no root.
    Gather {
        send: Buffer,
        receive: Buffer,
        root: Option<usize>,
    },
    Scatter {
        send: Buffer,
        receive: Buffer,
        root: usize,
    },
    AllToAll {
        send: Buffer,
        receive: Buffer,
    },
    /// The pieces are consecutive, or else span less than 2 GiB.
    AllGatherVarying {
        send: Buffer,
        receive: Pieces,
    },
    /// The pieces are consecutive, and no rank's buffers have more than `most` elements.
    AllToAllVarying {
        send: Pieces,
        receive: Pieces,
        #[cfg_attr(not(feature = "mpi"), expect(dead_code))]
        most: usize,
    },
    /// Any piece from any rank to any other. The other varying forms are cases of it.
    Exchange {
        send: Pieces,
        receive: Pieces,
    },
}

/// An operation in flight. Its meaning is the back end's own.
#[derive(Debug)]
pub(super) struct Ticket {
    pub(super) id: u64,
    #[cfg(feature = "mpi")]
    pub(super) details: super::mpi::Details,
}

impl Ticket {
    pub(super) fn new(id: u64) -> Self {
        Self {
            id,
            #[cfg(feature = "mpi")]
            details: Default::default(),
        }
    }
}

/// Which messages a receive or a probe takes. `None` is any.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Filter {
    pub from: Option<usize>,
    pub tag: Option<i32>,
}

/// What a new communicator inherits, unless told otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Settings {
    pub is_checking: bool,
    /// The largest count to pass to one MPI call.
    pub count_limit: usize,
}

/// One rank's end of a communicator.
///
/// The unsafe methods share one contract: every buffer stays valid, and is touched by nobody else,
/// until the call returns or, where it gives a ticket, until that ticket has completed or failed. A
/// ticket that has done either is not used again.
///
/// A collective with a signature goes ahead only if all ranks' signatures match.
pub(super) trait Backend: Any + Send + Sync {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    fn settings(&self) -> Settings;
    fn is_thread_safe(&self) -> bool;
    fn reduces_in_place(&self) -> bool;
    /// Whether messages, and blocking collectives that combine nothing, may have a device's addresses.
    fn takes_device_memory(&self) -> bool {
        false
    }
    /// Whether a guarded receive needs a buffer on the host.
    fn guards_on_host(&self) -> bool {
        false
    }
    /// This rank's number among those that share its machine. Collective.
    #[cfg(feature = "cuda")]
    fn place_on_machine(&self) -> Result<usize> {
        Ok(self.rank())
    }

    fn duplicate(&self, settings: Settings) -> Result<Arc<dyn Backend>>;
    fn split(&self, colour: u32, key: i32) -> Result<Arc<dyn Backend>>;
    fn alone(&self) -> Result<Arc<dyn Backend>>;

    unsafe fn start_send(
        &self,
        data: Buffer,
        to: usize,
        tag: i32,
        mode: SendMode,
    ) -> Result<Ticket>;
    unsafe fn start_receive(&self, data: Buffer, filter: Filter) -> Result<Ticket>;
    /// Like [`Self::start_receive`], for a message that is not known to fit.
    unsafe fn start_guarded_receive(&self, data: Buffer, filter: Filter) -> Result<Ticket> {
        // SAFETY: the caller's promise.
        unsafe { self.start_receive(data, filter) }
    }
    unsafe fn start_collective(
        &self,
        call: Collective,
        signature: Option<Signature>,
    ) -> Result<Ticket>;

    unsafe fn collective(&self, call: Collective, signature: Option<Signature>) -> Result<()> {
        // SAFETY: the caller's promise lasts until this returns, which is after the wait.
        self.wait(&mut unsafe { self.start_collective(call, signature) }?)
            .map(drop)
    }

    /// The status means something for a receive only.
    fn wait(&self, ticket: &mut Ticket) -> Result<Status>;
    fn test(&self, ticket: &mut Ticket) -> Result<Option<Status>>;
    /// Makes a receive complete, with or without its message. Does nothing to other operations.
    fn cancel(&self, ticket: &mut Ticket);

    /// The first message that the filter takes. Its count is in bytes.
    fn try_probe(&self, filter: Filter) -> Result<Option<Status>>;
    /// Waits for such a message, or until the ticket completes, which gives `None`.
    fn probe(&self, filter: Filter, until: Option<&mut Ticket>) -> Result<Option<Status>>;
}
