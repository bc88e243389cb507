//! How ghosts on a device reach their owners and back.

use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::comm::{DeviceMessages, DeviceRun, Segment};
use crate::cuda::{Device, DeviceBuffer, Gather, Gathers, Mode, Queue};
use crate::plan::route::Route;
use crate::plan::shared::Shared;

/// What a [`Route`] needs on a device.
#[derive(Debug)]
pub(super) struct DeviceRoute {
    // They are dropped first, which waits for them.
    messages: DeviceMessages,
    /// The numbers of owned values and of ghosts.
    lens: [usize; 2],
    /// What neighbours borrow, or else the whole vector.
    buffer: DeviceBuffer<f64>,
    /// From the owned values to that buffer, or else from the whole vector to the ghosts.
    forward: Gather,
    /// From the buffer to the owned values.
    reverse: Gather,
}

impl DeviceRoute {
    pub fn new(
        plan: &Shared,
        route: &Route,
        device: &Device,
        lens: [usize; 2],
        goes_forward: bool,
    ) -> Result<Self> {
        let [mut forward, mut reverse] = [(); 2].map(|()| Gathers::default());
        let (buffer_len, forward_len) = match route {
            Route::Neighbours(route) => {
                for (to, lent) in route.borrowers.iter().zip(&route.lent) {
                    lent.for_each_pair(|packed, owned| {
                        reverse.add_value(to.range.start + packed, owned);
                        if goes_forward {
                            forward.add_value(owned, to.range.start + packed);
                        }
                    });
                }
                (route.buffer_len(), route.buffer_len())
            }
            Route::Whole(route) if goes_forward => {
                route
                    .ghosts
                    .for_each_pair(|ghost, whole| forward.add_value(whole, ghost));
                (route.ranges.end(), lens[1])
            }
            Route::Whole(_) => (0, 0),
        };
        Ok(Self {
            messages: DeviceMessages::new(&plan.comm),
            lens,
            buffer: DeviceBuffer::zeros(device, buffer_len)?,
            forward: forward.finish(device, forward_len)?,
            reverse: reverse.finish(device, lens[0])?,
        })
    }

    /// Sets the ghosts to their owners' values, with `work` queued meanwhile. Collective.
    ///
    /// # Safety
    /// The route is the one that this was made from, and the arrays have its lengths.
    pub unsafe fn forward(
        &mut self,
        queue: &Arc<Queue>,
        (plan, route): (&Shared, &Route),
        owned: &DeviceBuffer<f64>,
        ghosts: u64,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and each array is left alone while it travels.
        unsafe {
            match route {
                Route::Neighbours(route) => {
                    let buffer = self.buffer.memory.on(queue)?;
                    self.forward
                        .run(queue, Mode::Set, owned.memory.on(queue)?, buffer)?;
                    self.exchange(
                        queue,
                        (buffer, &route.borrowers),
                        (ghosts, &route.owners),
                        work,
                    )
                }
                Route::Whole(route) => {
                    plan.comm
                        .all_gather(owned, &mut self.buffer)
                        .counts(route.ranges.counts())
                        .run()?;
                    // The gather may have moved it to its own device's queue, and `work` reads it.
                    owned.memory.on(queue)?;
                    work()?;
                    self.forward
                        .run(queue, Mode::Set, self.buffer.memory.on(queue)?, ghosts)
                }
            }
        }
    }

    /// Adds the ghosts to their owners' values, which `work` may change meanwhile. Collective.
    ///
    /// # Safety
    /// As for [`forward`](Self::forward).
    pub unsafe fn reverse(
        &mut self,
        queue: &Arc<Queue>,
        (plan, route): (&Shared, &Route),
        [owned, ghosts]: [u64; 2],
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and each array is left alone while it travels.
        unsafe {
            if let Route::Neighbours(route) = route {
                let buffer = self.buffer.memory.on(queue)?;
                self.exchange(
                    queue,
                    (ghosts, &route.owners),
                    (buffer, &route.borrowers),
                    work,
                )?;
                return self.reverse.run(queue, Mode::Add, buffer, owned);
            }
            work()?;
            let [mut sums, mut terms] = self.lens.map(|len| vec![0.0; len]);
            queue.read(owned, &mut sums, <[f64]>::copy_from_slice)?;
            queue.read(ghosts, &mut terms, <[f64]>::copy_from_slice)?;
            plan.with_scratch(|scratch| {
                route.reverse(&plan.comm, &mut scratch.transit, &mut sums, &terms, |_| {})
            })?;
            queue.upload(sums.as_ptr().cast(), owned, size_of_val(&*sums))?;
            queue.finish()
        }
    }

    /// Nothing is in flight afterwards.
    ///
    /// # Safety
    /// Both arrays hold their segments and are apart, and `work` touches no segment.
    unsafe fn exchange(
        &mut self,
        queue: &Queue,
        (outgoing, to): (u64, &[Segment]),
        (incoming, from): (u64, &[Segment]),
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let messages = &mut self.messages;
        // SAFETY: the promise made to the caller, and the wait follows.
        let posted = unsafe {
            (from.iter().try_for_each(|from| {
                messages.receive(queue, run(incoming, &from.range), from.rank)
            }))
            .and_then(|()| {
                to.iter()
                    .try_for_each(|to| messages.send(queue, run(outgoing, &to.range), to.rank))
            })
        };
        posted.and_then(|()| work()).and(messages.wait(queue))
    }
}

fn run(array: u64, range: &Range<usize>) -> DeviceRun<f64> {
    let first = std::ptr::with_exposed_provenance_mut::<f64>(array as usize);
    std::ptr::slice_from_raw_parts_mut(first.wrapping_add(range.start), range.len())
}
