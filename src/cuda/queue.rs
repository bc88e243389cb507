//! A CUDA stream, and the plain work that can be queued on it.

use std::cell::RefCell;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUevent_flags, CUstream_flags};

use super::gpu::{Gpu, driver};
use crate::Result;

thread_local! {
    /// That of the job which this thread is running, if it has one.
    static OF_JOB: RefCell<Option<Arc<Queue>>> = const { RefCell::new(None) };
}

#[derive(Debug)]
pub(crate) struct Queue {
    pub(super) gpu: &'static Gpu,
    pub(super) stream: sys::CUstream,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

impl Queue {
    pub(super) fn new(gpu: &'static Gpu) -> Result<Arc<Self>> {
        gpu.bind()?;
        let mut stream = null_mut();
        // SAFETY: the context is bound.
        unsafe {
            driver!(cuStreamCreate(
                &mut stream,
                CUstream_flags::CU_STREAM_NON_BLOCKING as u32
            ))
        }?;
        Ok(Arc::new(Self { gpu, stream }))
    }

    /// Another one on the same GPU.
    pub fn sibling(&self) -> Result<Arc<Self>> {
        Self::new(self.gpu)
    }

    /// That of the running job, if it is on the same GPU, and otherwise this one.
    pub(super) fn or_that_of_job(self: &Arc<Self>) -> Arc<Self> {
        let of_job = OF_JOB.with_borrow(Clone::clone);
        (of_job.filter(|other| other.gpu.ordinal == self.gpu.ordinal))
            .unwrap_or_else(|| Arc::clone(self))
    }

    /// Takes all the work that a job gives this GPU, and waits for it. The job must not unwind.
    pub fn run_job<T>(self: &Arc<Self>, job: impl FnOnce() -> Result<T>) -> Result<T> {
        let outer = OF_JOB.replace(Some(Arc::clone(self)));
        let outcome = job();
        OF_JOB.set(outer);
        // SAFETY: the event is alive.
        let ended = self.with_event(|event| unsafe { driver!(cuEventSynchronize(event)) });
        outcome.and_then(|value| ended.map(|()| value))
    }

    /// Holds later work until that which the other has now is done.
    pub(super) fn follow(&self, other: &Self) -> Result<()> {
        // SAFETY: the stream and the event are alive.
        other.with_event(|event| unsafe { driver!(cuStreamWaitEvent(self.stream, event, 0)) })
    }

    /// Lends an event that marks the end of the work so far.
    fn with_event(&self, action: impl FnOnce(sys::CUevent) -> Result<()>) -> Result<()> {
        // A worker that spun would take a core from the ranks.
        let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32
            | CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32;
        self.gpu.bind()?;
        let mut event = null_mut();
        // SAFETY: the context is bound, and the driver keeps an event for as long as work waits for it.
        unsafe {
            driver!(cuEventCreate(&mut event, flags))?;
            let outcome = driver!(cuEventRecord(event, self.stream)).and_then(|()| action(event));
            outcome.and(driver!(cuEventDestroy_v2(event)))
        }
    }

    /// Blocks until all its work is done.
    pub fn finish(&self) -> Result<()> {
        self.gpu.bind()?;
        // SAFETY: the stream is alive.
        unsafe { driver!(cuStreamSynchronize(self.stream)) }
    }

    /// # Safety
    /// Both sides have so many bytes, and the host's stay as they are until the work is finished.
    pub unsafe fn upload(&self, from: *const u8, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.unless_empty(bytes, || unsafe {
            driver!(cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, self.stream))
        })
    }

    /// # Safety
    /// Both sides have so many bytes, and the host's are left alone until the work is finished.
    pub unsafe fn download(&self, from: u64, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.unless_empty(bytes, || unsafe {
            driver!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, self.stream))
        })
    }

    /// # Safety
    /// Both sides have so many bytes, and are apart.
    pub unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.unless_empty(bytes, || unsafe {
            driver!(cuMemcpyDtoDAsync_v2(to, from, bytes, self.stream))
        })
    }

    /// # Safety
    /// There are so many bytes.
    pub unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.unless_empty(bytes, || unsafe {
            driver!(cuMemsetD8Async(address, 0, bytes, self.stream))
        })
    }

    pub(super) fn unless_empty(
        &self,
        size: usize,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        match size {
            0 => Ok(()),
            _ => self.gpu.bind().and_then(|()| work()),
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: nobody else has the stream, and the driver lets its work end first.
        let _ = self
            .gpu
            .bind()
            .and_then(|()| unsafe { driver!(cuStreamDestroy_v2(self.stream)) });
    }
}
