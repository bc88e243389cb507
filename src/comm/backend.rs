//! What a back end must do. Buffers are untyped and contiguous here: axes and packing are above.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::element::{Element, Kind};
use super::memory::Memory;
use super::operator::Operator;
use super::signature::Signature;
use super::{SendMode, Status};
use crate::Result;

/// Contiguous elements that an operation reads or writes until it completes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Buffer {
    pub address: *mut u8,
    pub count: usize,
    pub kind: &'static Kind,
    /// For the copies around a call. Back ends do not read it.
    pub memory: Memory,
}

// SAFETY: only an address. Whoever starts an operation promises exclusive use until it completes.
unsafe impl Send for Buffer {}

impl Buffer {
    /// A buffer that is only read.
    pub fn source<T: Element>(data: &[T]) -> Self {
        Self::raw(data)
    }

    pub fn target<T: Element>(data: &mut [T]) -> Self {
        Self::raw(std::ptr::from_mut(data))
    }

    pub fn raw<T: Element>(data: *const [T]) -> Self {
        Self {
            address: data.cast_mut().cast(),
            count: data.len(),
            kind: T::KIND,
            memory: Memory::Host,
        }
    }

    /// The front of an allocation.
    #[cfg(feature = "cuda")]
    pub fn on_device(
        allocation: &crate::cuda::Allocation,
        kind: &'static Kind,
        count: usize,
    ) -> Self {
        Self {
            address: std::ptr::with_exposed_provenance_mut(allocation.address() as usize),
            count,
            kind,
            memory: Memory::Device(allocation),
        }
    }

    pub fn byte_count(self) -> usize {
        self.count * self.kind.bytes
    }

    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.count);
        Self {
            address: self.address.wrapping_add(range.start * self.kind.bytes),
            count: range.len(),
            ..self
        }
    }

    /// # Safety
    /// The buffer must be readable, and unchanged while the slice lives.
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.address, self.byte_count()) }
    }

    /// Fills the front.
    ///
    /// # Safety
    /// The buffer must be writable, and apart from `bytes`.
    pub unsafe fn write(self, bytes: &[u8]) {
        assert!(bytes.len() <= self.byte_count());
        // SAFETY: the caller's promise, and the bytes fit.
        unsafe {
            self.address
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
    }
}

/// A buffer with one piece for each rank. What lies between the pieces is not touched.
#[derive(Clone, Debug)]
pub(super) struct Pieces {
    pub buffer: Buffer,
    pub ranges: Arc<Ranges>,
}

#[derive(Debug)]
pub(crate) struct Ranges {
    pub(super) list: Vec<Range<usize>>,
    /// Counts and starts as MPI takes them, kept for a caller who uses the same ranges again. That
    /// must be with one element type.
    #[cfg(feature = "mpi")]
    pub(super) narrow: std::sync::OnceLock<[Vec<i32>; 2]>,
}

impl Ranges {
    pub(super) fn new(list: Vec<Range<usize>>) -> Arc<Self> {
        Arc::new(Self {
            list,
            #[cfg(feature = "mpi")]
            narrow: std::sync::OnceLock::new(),
        })
    }

    /// Pieces of these lengths, one after another.
    pub fn consecutive(lengths: impl IntoIterator<Item = usize>) -> Arc<Self> {
        Self::new(
            lengths
                .into_iter()
                .scan(0, |end, len| Some(std::mem::replace(end, *end + len)..*end))
                .collect(),
        )
    }

    pub fn of(&self, rank: usize) -> Range<usize> {
        self.list[rank].clone()
    }

    /// The rank whose piece holds a position. The pieces must be consecutive.
    pub fn holder(&self, position: usize) -> usize {
        self.list.partition_point(|range| range.end <= position)
    }

    /// The end of the last piece.
    pub fn end(&self) -> usize {
        self.list.last().map_or(0, |range| range.end)
    }

    pub fn counts(&self) -> Vec<usize> {
        self.list.iter().map(ExactSizeIterator::len).collect()
    }
}

impl Pieces {
    pub fn piece(&self, rank: usize) -> Buffer {
        self.buffer.part(self.ranges.list[rank].clone())
    }
}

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
