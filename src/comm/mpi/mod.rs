//! The MPI back end.
//!
//! It goes through `mpi::ffi`, because the crate's scoped requests allow no code of the caller's
//! between a post and its wait. Return codes are not read: every communicator here has MPI's fatal
//! error handler, so an MPI error ends the job with MPI's own message.

mod session;

pub(crate) use session::Session;

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Op, MPI_Request};

use super::backend::{Arrival, Backend, Buffer, Collective, Reach, SendMode, Ticket};
use super::element::{Kind, Op};
use crate::Result;
use crate::error::CommError;
use session::check_callable;

/// Owns one MPI communicator.
pub(super) struct MpiBackend {
    raw: MPI_Comm,
    rank: usize,
    size: usize,
}

// SAFETY: the handle is only a name, and `check_callable` guards every use of it.
unsafe impl Send for MpiBackend {}
// SAFETY: as for `Send`.
unsafe impl Sync for MpiBackend {}

impl MpiBackend {
    /// Takes the communicator that `make` writes.
    ///
    /// # Safety
    /// `make` must write a valid intracommunicator that nobody else frees.
    unsafe fn create(make: impl FnOnce(*mut MPI_Comm) -> c_int) -> Result<Arc<dyn Backend>> {
        check_callable()?;
        let mut raw = MaybeUninit::uninit();
        make(raw.as_mut_ptr());
        let (mut rank, mut size) = (0, 0);
        // SAFETY: MPI is running, and the caller vouches for the handle.
        unsafe {
            let raw = raw.assume_init();
            // PETSc makes errors on the world non-fatal, and duplicates inherit that.
            ffi::MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_ARE_FATAL);
            ffi::MPI_Comm_rank(raw, &mut rank);
            ffi::MPI_Comm_size(raw, &mut size);
            Ok(Arc::new(Self {
                raw,
                rank: rank as usize,
                size: size as usize,
            }))
        }
    }

    pub fn raw(&self) -> MPI_Comm {
        self.raw
    }

    /// Whether the ticket has completed. If so, it must not be used again.
    pub fn test(&self, ticket: &mut Ticket) -> Result<bool> {
        check_callable()?;
        let mut done = 0;
        // SAFETY: a ticket of this back end holds a live request.
        unsafe { ffi::MPI_Test(request(ticket), &mut done, ffi::RSMPI_STATUS_IGNORE) };
        Ok(done != 0)
    }

    /// Makes the blocking call if `request` is `None`, and starts the non-blocking one otherwise.
    unsafe fn call(&self, call: Collective, request: Option<*mut MPI_Request>) -> Result<()> {
        macro_rules! either {
            ($blocking:ident, $starting:ident $(, $argument:expr)*) => {
                match request {
                    // SAFETY: the caller keeps the buffers valid, and each count fits its buffer.
                    None => unsafe { ffi::$blocking($($argument,)* self.raw) },
                    // SAFETY: as above, until the request completes.
                    Some(request) => unsafe { ffi::$starting($($argument,)* self.raw, request) },
                }
            };
        }
        check_callable()?;
        match call {
            Collective::Barrier => either!(MPI_Barrier, MPI_Ibarrier),
            Collective::Broadcast { data, root } => {
                let (data, count, kind) = describe(data)?;
                either!(MPI_Bcast, MPI_Ibcast, data, count, kind, root as c_int)
            }
            Collective::Reduce {
                send,
                receive,
                op,
                reach,
            } => {
                let (send, (receive, count, kind)) = (describe(send)?.0, describe(receive)?);
                let op = operator(op);
                match reach {
                    // Empty slices share one dangling address, which MPI takes for aliasing.
                    _ if count == 0 => either!(MPI_Barrier, MPI_Ibarrier),
                    Reach::All => either!(
                        MPI_Allreduce,
                        MPI_Iallreduce,
                        send,
                        receive,
                        count,
                        kind,
                        op
                    ),
                    Reach::ExclusiveScan => {
                        either!(MPI_Exscan, MPI_Iexscan, send, receive, count, kind, op)
                    }
                }
            }
            Collective::AllGather {
                send,
                receive,
                pieces,
            } => {
                let ((send, count, kind), receive) = (describe(send)?, describe(receive)?.0);
                let (counts, starts) = (pieces.counts.address.cast(), pieces.starts.address.cast());
                either!(
                    MPI_Allgatherv,
                    MPI_Iallgatherv,
                    send,
                    count,
                    kind,
                    receive,
                    counts,
                    starts,
                    kind
                )
            }
        };
        Ok(())
    }
}

impl Backend for MpiBackend {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn duplicate(&self) -> Result<Arc<dyn Backend>> {
        // SAFETY: the call makes a new communicator from a valid one.
        unsafe { Self::create(|new| ffi::MPI_Comm_dup(self.raw, new)) }
    }

    fn split(&self, colour: u32, key: i32) -> Result<Arc<dyn Backend>> {
        // MPI's colours have 31 bits, so the lowest bit takes a split of its own.
        // SAFETY: each call makes a new communicator from a valid one.
        unsafe {
            let coarse =
                Self::create(|new| ffi::MPI_Comm_split(self.raw, (colour >> 1) as c_int, 0, new))?;
            let coarse = super::Comm::new(coarse);
            let parent = coarse.raw().expect("made by this back end");
            Self::create(|new| ffi::MPI_Comm_split(parent, (colour & 1) as c_int, key, new))
        }
    }

    unsafe fn start_send(
        &self,
        data: Buffer,
        to: usize,
        tag: i32,
        mode: SendMode,
    ) -> Result<Ticket> {
        check_callable()?;
        let (data, count, kind) = describe(data)?;
        let start = match mode {
            SendMode::Standard => ffi::MPI_Isend,
            SendMode::Synchronous => ffi::MPI_Issend,
        };
        let mut ticket = Ticket(0);
        // SAFETY: the caller keeps the buffer valid until the request completes.
        unsafe {
            start(
                data,
                count,
                kind,
                to as c_int,
                tag,
                self.raw,
                request(&mut ticket),
            )
        };
        Ok(ticket)
    }

    unsafe fn start_receive(&self, data: Buffer, from: usize, tag: i32) -> Result<Ticket> {
        check_callable()?;
        let (data, count, kind) = describe(data)?;
        let mut ticket = Ticket(0);
        // SAFETY: the caller keeps the buffer valid until the request completes.
        unsafe {
            ffi::MPI_Irecv(
                data,
                count,
                kind,
                from as c_int,
                tag,
                self.raw,
                request(&mut ticket),
            )
        };
        Ok(ticket)
    }

    unsafe fn start_collective(&self, call: Collective) -> Result<Ticket> {
        let mut ticket = Ticket(0);
        // SAFETY: the caller's promise is the one that `call` needs.
        unsafe { self.call(call, Some(request(&mut ticket))) }?;
        Ok(ticket)
    }

    unsafe fn collective(&self, call: Collective) -> Result<()> {
        // SAFETY: the caller's promise is the one that `call` needs.
        unsafe { self.call(call, None) }
    }

    fn wait(&self, mut ticket: Ticket) -> Result<()> {
        check_callable()?;
        // SAFETY: a ticket of this back end holds a live request.
        unsafe { ffi::MPI_Wait(request(&mut ticket), ffi::RSMPI_STATUS_IGNORE) };
        Ok(())
    }

    fn wait_or_probe(&self, ticket: &mut Ticket, tag: i32) -> Result<Option<Arrival>> {
        while !self.test(ticket)? {
            let (mut found, mut bytes, mut status) = (0, 0, MaybeUninit::zeroed());
            // SAFETY: MPI is running, and has filled in the status when it reports a message.
            unsafe {
                ffi::MPI_Iprobe(
                    ffi::RSMPI_ANY_SOURCE,
                    tag,
                    self.raw,
                    &mut found,
                    status.as_mut_ptr(),
                );
                if found != 0 {
                    ffi::MPI_Get_count(status.as_ptr(), ffi::RSMPI_UINT8_T, &mut bytes);
                    let from = status.assume_init().MPI_SOURCE as usize;
                    return Ok(Some(Arrival {
                        from,
                        bytes: bytes as usize,
                    }));
                }
            }
        }
        Ok(None)
    }
}

impl Drop for MpiBackend {
    fn drop(&mut self) {
        // Freeing is collective, and during a panic the other ranks are somewhere else.
        if check_callable().is_ok() && !std::thread::panicking() {
            // SAFETY: the handle is ours, and MPI may be called.
            unsafe { ffi::MPI_Comm_free(&mut self.raw) };
        }
    }
}

/// The request stored in a ticket: a pointer in Open MPI, an integer in MPICH.
fn request(ticket: &mut Ticket) -> *mut MPI_Request {
    const { assert!(size_of::<MPI_Request>() <= size_of::<u64>()) };
    (&raw mut ticket.0).cast()
}

fn describe(buffer: Buffer) -> Result<(*mut c_void, c_int, MPI_Datatype)> {
    let count = c_int::try_from(buffer.count).map_err(|_| CommError::TooLarge {
        count: buffer.count,
    })?;
    // An empty byte slice has the address 1, which Open MPI reads as MPI_IN_PLACE.
    let address = if count == 0 {
        std::ptr::null_mut()
    } else {
        buffer.address.cast()
    };
    // SAFETY: these statics are constants.
    let kind = unsafe {
        match buffer.kind {
            Kind::U8 => ffi::RSMPI_UINT8_T,
            Kind::I32 => ffi::RSMPI_INT32_T,
            Kind::U32 => ffi::RSMPI_UINT32_T,
            Kind::I64 => ffi::RSMPI_INT64_T,
            Kind::U64 => ffi::RSMPI_UINT64_T,
            Kind::F32 => ffi::RSMPI_FLOAT,
            Kind::F64 => ffi::RSMPI_DOUBLE,
        }
    };
    Ok((address, count, kind))
}

fn operator(op: Op) -> MPI_Op {
    // SAFETY: these statics are constants.
    unsafe {
        match op {
            Op::Sum => ffi::RSMPI_SUM,
            Op::Min => ffi::RSMPI_MIN,
            Op::Max => ffi::RSMPI_MAX,
        }
    }
}
