//! Messages between known neighbours, from and to a device.

use std::sync::Arc;

use crate::Result;
use crate::comm::backend::Collective;
use crate::comm::pieces::{Buffer, Pieces};
use crate::comm::{Comm, Element, Messages, Ranges};
use crate::cuda::{Pinned, Queue};

/// Consecutive elements in a device's memory. The host must not read them.
pub(crate) type DeviceRun<T> = *mut [T];

/// Like [`Messages`], for runs that earlier work on a queue has made and later work will read. A
/// GPU-aware MPI gets them as they are. Otherwise they pass through pinned memory, which is kept.
#[derive(Debug)]
pub(crate) struct DeviceMessages {
    // They are dropped first, which waits for them.
    messages: Messages,
    comm: Comm,
    /// The first `used` belong to what is in flight.
    stages: Vec<Pinned>,
    used: usize,
    /// For each staged receive, its stage, its address on the device and its bytes.
    arriving: Vec<(usize, u64, usize)>,
}

impl DeviceMessages {
    pub fn new(comm: &Comm) -> Self {
        Self {
            messages: Messages::new(comm, 0),
            comm: comm.clone(),
            stages: Vec::new(),
            used: 0,
            arriving: Vec::new(),
        }
    }

    /// # Safety
    /// The run stays valid and unchanged until the next [`wait`](Self::wait) or the drop.
    pub unsafe fn send<T: Element>(
        &mut self,
        queue: &Queue,
        run: DeviceRun<T>,
        to: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and a stage is not used again before the wait.
        unsafe {
            let data = self.outgoing(queue, run)?;
            self.messages.send(data, to)
        }
    }

    /// # Safety
    /// The run stays valid and unused until the next [`wait`](Self::wait) or the drop.
    pub unsafe fn receive<T: Element>(
        &mut self,
        queue: &Queue,
        run: DeviceRun<T>,
        from: usize,
    ) -> Result<()> {
        let data = self.incoming(queue, run)?;
        // SAFETY: the caller's promise, and a stage is not used again before the wait.
        unsafe { self.messages.receive_from(data, from) }
    }

    /// A whole all-to-all, as [`Comm::all_to_all_ranges`] makes it, with no checking. Collective.
    ///
    /// # Safety
    /// Both runs are valid and apart, and their ranges tile them.
    pub unsafe fn all_to_all<T: Element>(
        &mut self,
        queue: &Queue,
        runs: [DeviceRun<T>; 2],
        ranges: &[Arc<Ranges>; 2],
        most: usize,
    ) -> Result<()> {
        let pieces = |run, way: usize| Pieces {
            buffer: Buffer::raw(run),
            ranges: Arc::clone(&ranges[way]),
        };
        // SAFETY: the caller's promise.
        unsafe {
            let send = pieces(self.outgoing(queue, runs[0])?, 0);
            let receive = pieces(self.incoming(queue, runs[1])?, 1);
            (self.comm.backend).collective(
                Collective::AllToAllVarying {
                    send,
                    receive,
                    most,
                },
                None,
            )?;
        }
        self.wait(queue)
    }

    pub fn wait(&mut self, queue: &Queue) -> Result<()> {
        let outcome = self.messages.wait();
        self.used = 0;
        if self.arriving.is_empty() {
            return outcome;
        }
        for (stage, address, bytes) in self.arriving.drain(..) {
            // SAFETY: the promise made to `receive`, and the stage is left alone until the work is finished.
            unsafe { queue.upload(self.stages[stage].address(), address, bytes) }?;
        }
        outcome.and(queue.finish())
    }

    /// # Safety
    /// The run is valid.
    unsafe fn outgoing<T>(&mut self, queue: &Queue, run: DeviceRun<T>) -> Result<*mut [T]> {
        if self.comm.is_gpu_aware() {
            return queue.finish().map(|()| run);
        }
        let stage = self.stage(queue, run)?;
        // SAFETY: the caller's promise, and the stage is as long.
        unsafe {
            queue.download(
                run.expose_provenance() as u64,
                stage.cast(),
                run.len() * size_of::<T>(),
            )
        }?;
        queue.finish().map(|()| stage)
    }

    fn incoming<T>(&mut self, queue: &Queue, run: DeviceRun<T>) -> Result<*mut [T]> {
        // This also shows a kernel's fault before a receive is posted that no other rank may answer.
        queue.finish()?;
        if self.comm.is_gpu_aware() {
            return Ok(run);
        }
        let stage = self.stage(queue, run)?;
        (self.arriving).push((
            self.used - 1,
            run.expose_provenance() as u64,
            run.len() * size_of::<T>(),
        ));
        Ok(stage)
    }

    /// Pinned memory as long as a run.
    fn stage<T>(&mut self, queue: &Queue, run: DeviceRun<T>) -> Result<*mut [T]> {
        let bytes = run.len() * size_of::<T>();
        match self.stages.get_mut(self.used) {
            Some(stage) if stage.bytes >= bytes => {}
            Some(stage) => *stage = Pinned::new(queue, bytes)?,
            None => self.stages.push(Pinned::new(queue, bytes)?),
        }
        self.used += 1;
        Ok(std::ptr::slice_from_raw_parts_mut(
            self.stages[self.used - 1].address().cast(),
            run.len(),
        ))
    }
}
