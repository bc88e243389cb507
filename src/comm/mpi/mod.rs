//! The MPI back end.
//!
//! It goes through `mpi::ffi`, because the crate's scoped requests allow no code of the caller's
//! between a post and its wait, and it lacks in-place reductions and all-to-all-w. A message that is
//! too long is returned as an error. After any other error MPI's state is undefined, so the job ends
//! with MPI's own message.

mod checking;
mod collectives;
mod datatypes;
mod handle;
mod session;
mod tickets;

pub(crate) use session::Session;
pub(super) use tickets::Details;

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use mpi::ffi::{self, MPI_Comm};

use super::backend::{Backend, Collective, Filter, Settings, Ticket};
use super::pieces::Buffer;
use super::signature::Signature;
use super::{SendMode, Status};
use crate::Result;
use handle::Handle;
use session::{check, permit, permit_to_complete};
use tickets::Launch;

static LIVE_BACKENDS: AtomicUsize = AtomicUsize::new(0);

pub(super) struct MpiBackend {
    handle: Arc<Handle>,
    /// With checking, the duplicate on which signatures are compared.
    check_channel: Option<Handle>,
}

impl MpiBackend {
    /// Collective.
    fn boxed(handle: Handle, is_checking: bool) -> Result<Arc<dyn Backend>> {
        let check_channel = is_checking
            .then(|| handle.duplicate(handle.count_limit))
            .transpose()?;
        LIVE_BACKENDS.fetch_add(1, Ordering::AcqRel);
        Ok(Arc::new(Self {
            handle: Arc::new(handle),
            check_channel,
        }))
    }

    /// A duplicate with the default settings. Collective.
    ///
    /// # Safety
    /// The handle must be valid.
    pub unsafe fn adopt(raw: MPI_Comm) -> Result<Arc<dyn Backend>> {
        let _permit = permit()?;
        let mut is_inter = 0;
        // SAFETY: MPI may be called, and the caller vouches for the handle.
        check(unsafe { ffi::MPI_Comm_test_inter(raw, &mut is_inter) });
        if is_inter != 0 {
            return Err(crate::error::CommError::invalid(
                "communicator",
                "it joins two groups of ranks",
            ));
        }
        // SAFETY: the call makes a new communicator from a valid one.
        let handle =
            unsafe { Handle::create(i32::MAX as usize, |new| ffi::MPI_Comm_dup(raw, new)) }?;
        let wish =
            std::env::var("HALOFEM_CHECK").map_or(cfg!(debug_assertions), |value| value != "0");
        // Ranks may have been built or started differently, and must all check or none.
        let unchecked = super::Comm::new(Self::boxed(handle, false)?);
        match unchecked.all_reduce_value(i32::from(wish), super::Op::Max)? {
            0 => Ok(unchecked.backend),
            _ => unchecked.backend.duplicate(Settings {
                is_checking: true,
                ..unchecked.backend.settings()
            }),
        }
    }

    pub fn raw(&self) -> MPI_Comm {
        self.handle.raw
    }

    /// Signatures can be compared on the communicator itself when nothing else is waiting to start.
    fn channel(&self) -> &Handle {
        self.check_channel.as_ref().unwrap_or(&self.handle)
    }

    /// # Safety
    /// The buffer stays valid until the ticket has completed or failed.
    unsafe fn post_receive(
        &self,
        data: Buffer,
        filter: Filter,
        is_guarded: bool,
    ) -> Result<Ticket> {
        let _permit = permit()?;
        let (mut launch, (from, tag)) = (Launch::started(), source_and_tag(filter));
        let (address, count, kind) = if is_guarded && datatypes::overruns_short_buffers() {
            launch.describe_guarded(data, self.handle.count_limit)
        } else {
            launch.describe(data, self.handle.count_limit)
        }?;
        // SAFETY: the caller's promise.
        check(unsafe {
            ffi::MPI_Irecv(
                address,
                count,
                kind,
                from,
                tag,
                self.raw(),
                launch.request(),
            )
        });
        Ok(launch.into_ticket(Some(data)))
    }
}

fn source_and_tag(Filter { from, tag }: Filter) -> (c_int, c_int) {
    // SAFETY: these statics are constants.
    unsafe {
        (
            from.map_or(ffi::RSMPI_ANY_SOURCE, |rank| rank as c_int),
            tag.unwrap_or(ffi::RSMPI_ANY_TAG),
        )
    }
}

impl Backend for MpiBackend {
    fn rank(&self) -> usize {
        self.handle.rank
    }

    fn size(&self) -> usize {
        self.handle.size
    }

    fn settings(&self) -> Settings {
        Settings {
            is_checking: self.check_channel.is_some(),
            count_limit: self.handle.count_limit,
        }
    }

    fn is_thread_safe(&self) -> bool {
        session::is_thread_safe()
    }

    fn guards_on_host(&self) -> bool {
        datatypes::overruns_short_buffers()
    }

    /// One rank's exchange with itself is a copy on the host.
    fn takes_device_memory(&self) -> bool {
        self.size() > 1 && session::is_gpu_aware()
    }

    #[cfg(feature = "cuda")]
    fn place_on_machine(&self) -> Result<usize> {
        let _permit = permit()?;
        // SAFETY: the handle is valid.
        Ok(unsafe { Handle::of_machine(self.raw()) }?.rank)
    }

    fn reduces_in_place(&self) -> bool {
        collectives::in_place_marker().is_some()
    }

    fn duplicate(&self, settings: Settings) -> Result<Arc<dyn Backend>> {
        Self::boxed(
            self.handle.duplicate(settings.count_limit)?,
            settings.is_checking,
        )
    }

    fn split(&self, colour: u32, key: i32) -> Result<Arc<dyn Backend>> {
        // MPI's colours have 31 bits, so the lowest bit takes a split of its own.
        let coarse = self.handle.split((colour >> 1) as c_int, 0)?;
        Self::boxed(
            coarse.split((colour & 1) as c_int, key)?,
            self.check_channel.is_some(),
        )
    }

    fn alone(&self) -> Result<Arc<dyn Backend>> {
        // To MPI this is a collective on one communicator, which two threads may not make at once.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the call makes a new communicator from a valid one.
        let handle = unsafe {
            Handle::create(self.handle.count_limit, |new| {
                ffi::MPI_Comm_dup(ffi::RSMPI_COMM_SELF, new)
            })
        }?;
        Self::boxed(handle, self.check_channel.is_some())
    }

    unsafe fn start_send(
        &self,
        mut data: Buffer,
        to: usize,
        tag: i32,
        mode: SendMode,
    ) -> Result<Ticket> {
        let _permit = permit()?;
        // SAFETY: the caller promises a readable buffer.
        let copy = (mode == SendMode::Buffered).then(|| unsafe { data.bytes() }.to_vec());
        copy.iter()
            .for_each(|copy| data.address = copy.as_ptr().cast_mut());
        let start = if mode == SendMode::Synchronous {
            ffi::MPI_Issend
        } else {
            ffi::MPI_Isend
        };
        let mut launch = Launch::started();
        let (address, count, kind) = launch.describe(data, self.handle.count_limit)?;
        // SAFETY: the buffer, or its copy, stays valid until the request completes.
        check(unsafe {
            start(
                address,
                count,
                kind,
                to as c_int,
                tag,
                self.raw(),
                launch.request(),
            )
        });
        Ok(match copy {
            Some(copy) => tickets::park(launch, copy),
            None => launch.into_ticket(None),
        })
    }

    unsafe fn start_receive(&self, data: Buffer, filter: Filter) -> Result<Ticket> {
        // SAFETY: the caller's promise.
        unsafe { self.post_receive(data, filter, false) }
    }

    unsafe fn start_guarded_receive(&self, data: Buffer, filter: Filter) -> Result<Ticket> {
        // SAFETY: the caller's promise.
        unsafe { self.post_receive(data, filter, true) }
    }

    unsafe fn start_collective(
        &self,
        call: Collective,
        signature: Option<Signature>,
    ) -> Result<Ticket> {
        let _permit = permit()?;
        // SAFETY: the caller's promise is the one that both need.
        unsafe {
            match signature {
                Some(signature) => {
                    checking::defer(&self.handle, self.channel(), Some(call), signature)
                }
                None => Ok(collectives::start(&self.handle, &call)?.into_ticket(None)),
            }
        }
    }

    unsafe fn collective(&self, call: Collective, signature: Option<Signature>) -> Result<()> {
        let _permit = permit()?;
        if let Some(signature) = signature {
            // SAFETY: there are no buffers.
            self.wait(&mut unsafe {
                checking::defer(&self.handle, self.channel(), None, signature)
            }?)?;
            // Comparing the signatures has already made every rank wait for all.
            if matches!(call, Collective::Barrier) {
                return Ok(());
            }
        }
        // SAFETY: the caller's promise is the one that it needs.
        unsafe { collectives::issue(&self.handle, &call, &mut Launch::blocking()) }
    }

    fn wait(&self, ticket: &mut Ticket) -> Result<Status> {
        let _permit = permit_to_complete()?;
        // Other ranks may be waiting for a collective that this one has yet to clear and issue.
        while checking::is_busy() {
            if let Some(status) = self.test(ticket)? {
                return Ok(status);
            }
        }
        tickets::complete(ticket, true).map(Option::unwrap_or_default)
    }

    fn test(&self, ticket: &mut Ticket) -> Result<Option<Status>> {
        let _permit = permit_to_complete()?;
        checking::progress();
        tickets::complete(ticket, false)
    }

    fn cancel(&self, ticket: &mut Ticket) {
        if let Ok(_permit) = permit() {
            tickets::cancel(ticket);
        }
    }

    fn try_probe(&self, filter: Filter) -> Result<Option<Status>> {
        let _permit = permit()?;
        checking::progress();
        let ((from, tag), mut found, mut status) =
            (source_and_tag(filter), 0, MaybeUninit::zeroed());
        // SAFETY: MPI may be called, and a status of zeros is valid.
        unsafe {
            check(ffi::MPI_Iprobe(
                from,
                tag,
                self.raw(),
                &mut found,
                status.as_mut_ptr(),
            ));
            Ok((found != 0).then(|| tickets::read_status(status.assume_init_ref())))
        }
    }

    fn probe(&self, filter: Filter, mut until: Option<&mut Ticket>) -> Result<Option<Status>> {
        loop {
            if until
                .as_mut()
                .map(|ticket| self.test(ticket))
                .transpose()?
                .flatten()
                .is_some()
            {
                return Ok(None);
            }
            if let Some(status) = self.try_probe(filter)? {
                return Ok(Some(status));
            }
        }
    }
}

impl Drop for MpiBackend {
    fn drop(&mut self) {
        // With no session of ours, the last communicator is the last chance before the caller ends MPI.
        if LIVE_BACKENDS.fetch_sub(1, Ordering::AcqRel) == 1 && !session::is_running() {
            tickets::flush_parked();
        }
    }
}
