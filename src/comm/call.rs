//! A call that has been described but not yet made.

use super::backend::{Collective, Filter, Ticket};
use super::pieces::Buffer;

use super::signature::Signature;
use super::staging::Staging;
use super::{Comm, Request, Scope, SendMode, Status};
use crate::{Error, Result};

/// A message or a collective, with its buffers. Add options, then make it in one of three ways:
///
/// | Method | Returns | Buffers |
/// |---|---|---|
/// | [`run`](Self::run) | when it is done | any |
/// | [`start`](Self::start) | at once | owned, and given back by the [`Request`] |
/// | [`start_in`](Self::start_in) | at once | borrowed until the [`scope`](super::scope) ends |
///
/// All ranks must make a collective in the same way: blocking, or not.
#[must_use = "nothing is sent until `run`, `start` or `start_in` is called"]
pub struct Call<'a, O> {
    pub(super) comm: &'a Comm,
    pub(super) operation: O,
}

impl<O> std::fmt::Debug for Call<'_, O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}

/// What a [`Call`] does. It is one of the types in [`operations`](super::operations).
pub trait Operation: sealed::Prepare + Sized {
    /// What [`Request::wait`] gives: the buffers, and for a receive also its [`Status`].
    type Output;
    /// What [`Call::run`] gives: a [`Status`] for a receive, and otherwise nothing.
    type Report: sealed::Report;

    #[doc(hidden)]
    fn into_output(self, status: Status) -> Self::Output;
}

pub(super) mod sealed {
    use super::{Preparation, Result, Status, Transfer};

    pub trait Prepare {
        const IS_COLLECTIVE: bool = true;
        /// The transfer points into `self`, which must then stay where it is, untouched.
        fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer>;

        /// The same transfer, for the plainest valid calls on `size` ranks, at less cost.
        fn shortcut(&mut self, _size: usize) -> Option<Transfer> {
            None
        }
    }

    pub trait Report {
        fn new(status: Status) -> Self;
    }

    impl Report for () {
        fn new(_: Status) {}
    }

    impl Report for Status {
        fn new(status: Status) -> Self {
            status
        }
    }
}

/// What a call needs besides its buffers.
pub struct Preparation<'a> {
    pub(super) comm: &'a Comm,
    pub(super) staging: Staging,
    signature: Option<Signature>,
    /// A blocking call may be made in several rounds, and this one's number is then given.
    pub(super) round: Option<usize>,
    pub(super) needs_another_round: bool,
}

/// A call in the terms of a back end.
pub struct Transfer(pub(super) Steps);

pub(super) enum Steps {
    Messages {
        send: Option<(Buffer, usize, i32, SendMode)>,
        receive: Option<(Buffer, Filter)>,
    },
    Collective(Collective),
}

impl From<Collective> for Transfer {
    fn from(call: Collective) -> Self {
        Self(Steps::Collective(call))
    }
}

impl<'a> Preparation<'a> {
    #[inline]
    pub(super) fn new(comm: &'a Comm) -> Self {
        Self {
            comm,
            staging: Staging::default(),
            signature: None,
            round: None,
            needs_another_round: false,
        }
    }

    /// Describes a collective, if anybody is checking.
    pub(super) fn sign(&mut self, signature: impl FnOnce() -> Signature) {
        if self.comm.is_checking() {
            self.signature = Some(signature());
        }
    }

    /// With checking, a rank whose arguments are wrong still takes part, to tell the others.
    #[cold]
    fn announce(&mut self, fault: Error) -> Result<Collective> {
        if !self.comm.is_checking() {
            return Err(fault);
        }
        self.signature = Some(Signature {
            fault: Some(fault),
            ..Signature::default()
        });
        Ok(Collective::Barrier)
    }

    /// # Safety
    /// The transfer's buffers stay valid until this returns.
    #[inline(always)]
    pub(super) unsafe fn run(
        mut self,
        prepared: Result<Transfer>,
        is_collective: bool,
    ) -> Result<Status> {
        let call = match prepared {
            Ok(Transfer(Steps::Collective(call))) => call,
            Err(fault) if is_collective => self.announce(fault)?,
            // SAFETY: the caller's promise lasts until after the wait.
            messages => return unsafe { self.start(messages, false) }?.wait(),
        };
        // SAFETY: the caller's promise, and the staged buffers live in `self`.
        unsafe { self.comm.backend.collective(call, self.signature) }?;
        if !self.staging.is_unused() {
            self.staging.unpack(usize::MAX)?;
            self.staging.release(self.comm);
        }
        Ok(Status::default())
    }

    /// # Safety
    /// The transfer's buffers stay valid until the flight has ended or is dropped.
    pub(super) unsafe fn start(
        mut self,
        prepared: Result<Transfer>,
        is_collective: bool,
    ) -> Result<super::flight::Flight> {
        let steps = match prepared {
            Err(fault) if is_collective => Steps::Collective(self.announce(fault)?),
            prepared => prepared?.0,
        };
        let backend = &self.comm.backend;
        let mut flight = super::flight::Flight::new(self.comm, self.staging);
        let mut board = |ticket: Result<Ticket>, is_receive| {
            ticket.map(|ticket| flight.add(ticket, is_receive))
        };
        // SAFETY: the caller's promise, and the staged buffers live in the flight.
        unsafe {
            match steps {
                Steps::Collective(call) => {
                    // MPI does not match a blocking collective with a non-blocking one.
                    self.signature
                        .iter_mut()
                        .for_each(|signature| signature.call.insert_str(0, "non-blocking "));
                    board(backend.start_collective(call, self.signature), false)?;
                }
                Steps::Messages { send, receive } => {
                    if let Some((data, filter)) = receive {
                        board(backend.start_guarded_receive(data, filter), true)?;
                    }
                    if let Some((data, to, tag, mode)) = send {
                        board(backend.start_send(data, to, tag, mode), false)?;
                    }
                }
            }
        }
        Ok(flight)
    }
}

impl<O: Operation> Call<'_, O> {
    /// Makes the call, and returns when this rank's part of it is done.
    pub fn run(mut self) -> Result<O::Report> {
        if !self.comm.is_checking()
            && let Some(Transfer(Steps::Collective(call))) =
                self.operation.shortcut(self.comm.size())
        {
            // SAFETY: the operation holds the buffers, and stays here until the call has returned.
            unsafe { self.comm.backend.collective(call, None) }?;
            return Ok(sealed::Report::new(Status::default()));
        }
        let mut round = 0;
        loop {
            let mut preparation = Preparation::new(self.comm);
            preparation.round = Some(round);
            let prepared = self.operation.prepare(&mut preparation);
            let is_last = !preparation.needs_another_round;
            // SAFETY: the operation holds the buffers, and stays here until the call has returned.
            let status = unsafe { preparation.run(prepared, O::IS_COLLECTIVE) }?;
            if is_last {
                return Ok(sealed::Report::new(status));
            }
            round += 1;
        }
    }

    /// Starts the call on buffers that it owns. It never waits for another rank.
    ///
    /// Borrowed buffers could be reached again by forgetting the request, so they need a scope:
    ///
    /// ```compile_fail,E0597
    /// # let comm = halofem::comm::Comm::serial();
    /// let mut buffer = [0.0];
    /// std::mem::forget(comm.broadcast(&mut buffer).start());
    /// ```
    ///
    /// An owned buffer is out of reach until the request gives it back:
    ///
    /// ```compile_fail,E0382
    /// # let comm = halofem::comm::Comm::serial();
    /// let buffer = vec![0.0];
    /// let request = comm.broadcast(buffer).start();
    /// println!("{buffer:?}");
    /// ```
    pub fn start(self) -> Result<Request<O>>
    where
        O: 'static,
    {
        // SAFETY: nothing is borrowed, and a request that is forgotten never frees its buffers.
        unsafe { Request::start(self.comm, self.operation) }
    }

    /// Starts the call on buffers that it may borrow. It never waits for another rank.
    ///
    /// The scope waits for it at the latest, whatever becomes of the request.
    pub fn start_in<'env>(self, scope: &Scope<'env>) -> Result<Request<O>>
    where
        O: 'env,
    {
        // SAFETY: the borrows outlast the scope, which waits for the request.
        let request = unsafe { Request::start(self.comm, self.operation) }?;
        scope.adopt(&request);
        Ok(request)
    }
}
