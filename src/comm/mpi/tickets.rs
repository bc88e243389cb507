//! MPI's requests behind our tickets.

use std::ffi::c_int;
use std::sync::{Mutex, PoisonError};

use mpi::ffi::{self, MPI_Request, MPI_Status};
use smallvec::SmallVec;

use super::checking::Verdict;
use super::datatypes::Resource;
use super::session::{check, permit};
use crate::Result;
use crate::comm::Status;
use crate::comm::backend::Ticket;
use crate::comm::pieces::Buffer;
use crate::error::CommError;

/// The requests of one operation, and what they need until they complete.
#[derive(Default)]
pub(super) struct Launch {
    pub is_blocking: bool,
    requests: SmallVec<[MPI_Request; 1]>,
    pub resources: Vec<Resource>,
}

// SAFETY: it holds MPI's handles and plain memory, and every use of them holds a permit.
unsafe impl Send for Launch {}

#[derive(Default)]
pub(in crate::comm) struct Details {
    launch: Launch,
    /// The buffer of a receive.
    receiving: Option<Buffer>,
    /// Set until a collective has passed its check, and so has been launched.
    verdict: Option<Verdict>,
}

impl std::fmt::Debug for Details {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Details").finish_non_exhaustive()
    }
}

impl Launch {
    pub fn blocking() -> Self {
        Self {
            is_blocking: true,
            ..Self::default()
        }
    }

    pub fn started() -> Self {
        Self::default()
    }

    /// Room for one more request, to be written at once.
    pub fn request(&mut self) -> *mut MPI_Request {
        // SAFETY: this static is a constant.
        self.requests.push(unsafe { ffi::RSMPI_REQUEST_NULL });
        let last = self.requests.len() - 1;
        &mut self.requests[last]
    }

    /// Keeps an array alive, and gives its address.
    pub fn keep<T: 'static>(&mut self, mut array: Vec<T>) -> *mut T {
        let address = array.as_mut_ptr();
        self.resources.push(Resource::Memory(Box::new(array)));
        address
    }

    pub fn into_ticket(self, receiving: Option<Buffer>) -> Ticket {
        Ticket {
            id: 0,
            details: Details {
                launch: self,
                receiving,
                verdict: None,
            },
        }
    }

    /// Completes the requests in order. Gives the last one's status and error code once all are done.
    pub fn complete(&mut self, is_blocking: bool) -> Option<(MPI_Status, c_int)> {
        // SAFETY: a status of zeros is valid.
        let (mut status, mut code) = (unsafe { std::mem::zeroed() }, 0);
        while let Some(request) = self.requests.last_mut() {
            check(code);
            let mut is_done = 1;
            // SAFETY: the request is live, and the caller has made sure that MPI may be called.
            code = unsafe {
                if is_blocking {
                    ffi::MPI_Wait(request, &mut status)
                } else {
                    ffi::MPI_Test(request, &mut is_done, &mut status)
                }
            };
            if is_done == 0 && code == 0 {
                return None;
            }
            self.requests.pop();
        }
        Some((status, code))
    }
}

pub(super) fn deferred(verdict: Verdict) -> Ticket {
    Ticket {
        id: 0,
        details: Details {
            verdict: Some(verdict),
            ..Details::default()
        },
    }
}

/// A deferred collective must have its verdict before a blocking call.
pub(super) fn complete(ticket: &mut Ticket, is_blocking: bool) -> Result<Option<Status>> {
    let Details {
        launch,
        receiving,
        verdict,
    } = &mut ticket.details;
    if let Some(pending) = verdict {
        let Some(launched) = pending
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
        else {
            return Ok(None);
        };
        *verdict = None;
        *launch = launched?;
    }
    let Some((status, code)) = launch.complete(is_blocking) else {
        return Ok(None);
    };
    let Some(buffer) = receiving else {
        check(code);
        return Ok(Some(Status::default()));
    };
    let truncated = CommError::Truncated {
        from: status.MPI_SOURCE as usize,
        capacity: buffer.count,
    };
    if code != 0 && error_class(code) == ffi::MPI_ERR_TRUNCATE as c_int {
        return Err(truncated.into());
    }
    check(code);
    let mut is_cancelled = 0;
    // SAFETY: MPI has filled in the status.
    check(unsafe { ffi::MPI_Test_cancelled(&status, &mut is_cancelled) });
    if is_cancelled != 0 {
        return Ok(Some(Status::default()));
    }
    let in_bytes = read_status(&status);
    // A message that is only just too long ends in the spare units of a guarded receive. And MPICH
    // reports success, with the whole length, if a receive from any rank finds the message waiting.
    if in_bytes.count > buffer.count * buffer.kind.bytes {
        return Err(truncated.into());
    }
    Ok(Some(Status {
        count: in_bytes.count / buffer.kind.bytes,
        ..in_bytes
    }))
}

fn error_class(code: c_int) -> c_int {
    let mut class = 0;
    // SAFETY: MPI gave this code.
    unsafe { ffi::MPI_Error_class(code, &mut class) };
    class
}

/// Its count is in bytes.
pub(super) fn read_status(status: &MPI_Status) -> Status {
    let mut bytes = 0;
    // SAFETY: MPI has filled in the status.
    check(unsafe { ffi::MPI_Get_elements_x(status, ffi::RSMPI_UINT8_T, &mut bytes) });
    Status {
        source: status.MPI_SOURCE as usize,
        tag: status.MPI_TAG,
        count: bytes as usize,
    }
}

pub(super) fn cancel(ticket: &mut Ticket) {
    if let Details {
        launch,
        receiving: Some(_),
        ..
    } = &mut ticket.details
    {
        // SAFETY: the requests are live receives, and the caller has made sure that MPI may be called.
        launch
            .requests
            .iter_mut()
            .for_each(|request| check(unsafe { ffi::MPI_Cancel(request) }));
    }
}

/// Buffered sends, each with its copy of the data. Unlike `MPI_Bsend`, they need no buffer of a size
/// that is known in advance.
static PARKED: Mutex<Vec<Launch>> = Mutex::new(Vec::new());

/// Keeps a send until it completes, and gives a ticket that already has.
pub(super) fn park(mut launch: Launch, copy: Vec<u8>) -> Ticket {
    launch.keep(copy);
    let mut parked = PARKED.lock().unwrap_or_else(PoisonError::into_inner);
    parked.retain_mut(|launch| {
        launch
            .complete(false)
            .map(|(_, code)| check(code))
            .is_none()
    });
    parked.push(launch);
    Launch::started().into_ticket(None)
}

/// Waits until all buffered sends have left, as MPI needs before it ends.
pub(super) fn flush_parked() {
    if let Ok(_permit) = permit()
        && !std::thread::panicking()
    {
        let parked = std::mem::take(&mut *PARKED.lock().unwrap_or_else(PoisonError::into_inner));
        parked
            .into_iter()
            .filter_map(|mut launch| launch.complete(true))
            .for_each(|(_, code)| check(code));
    }
}
