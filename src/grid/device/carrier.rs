//! Pencils in a GPU's memory, moved by kernels and by the grid's communicator.

use std::sync::{Arc, Mutex};

use crate::Result;
use crate::comm::{Comm, DeviceMessages, Ranges};
use crate::cuda::{Allocation, Device, Queue, Sweep};
use crate::grid::GridElement;
use crate::grid::block::Block;
use crate::grid::carrier::{Carrier, Channel};
use crate::grid::handle::{Shared, lock};
use crate::grid::scratch::Scratch;

#[derive(Debug)]
pub(in crate::grid) struct DeviceCarrier {
    // They are dropped first, which waits for them.
    messages: [[DeviceMessages; 2]; 2],
    room: Allocation,
    /// That of the operation that has it.
    queue: Arc<Queue>,
}

impl DeviceCarrier {
    /// One whose work goes where this thread's does for that device.
    pub fn take(grid: &Shared, device: &Device) -> Result<Scratch<Self>> {
        let mut idle = lock(&grid.idle_on_device);
        let fits =
            |scratch: &Scratch<Self>| scratch.carrier.room.device.ordinal() == device.ordinal();
        if let Some(mut scratch) = idle
            .iter()
            .rposition(fits)
            .map(|position| idle.swap_remove(position))
        {
            scratch.carrier.queue = device.queue();
            return Ok(scratch);
        }
        let carrier = Self {
            messages: grid
                .lines
                .each_ref()
                .map(|line| [(); 2].map(|()| DeviceMessages::new(line))),
            room: Allocation::new(device, 0)?,
            queue: device.queue(),
        };
        Ok(Scratch::new(&grid.comm, carrier))
    }

    /// An address for its work, which will come after all earlier work there.
    pub fn reach<T>(&self, memory: &Allocation) -> Result<*mut T> {
        Ok(std::ptr::with_exposed_provenance_mut(
            memory.on(&self.queue)? as usize,
        ))
    }
}

impl Carrier for DeviceCarrier {
    /// Each slice costs a launch and a wait for the device.
    const SLICE_BYTES: usize = 8 << 20;

    fn idle(grid: &Shared) -> &Mutex<Vec<Scratch<Self>>> {
        &grid.idle_on_device
    }

    fn room<T: GridElement>(&mut self, len: usize) -> Result<*mut T> {
        self.room.reserve(len * size_of::<T>())?;
        self.reach(&self.room)
    }

    unsafe fn copy<T: GridElement>(&mut self, from: Block<T>, to: Block<T>) -> Result<()> {
        assert!(from.extents == to.extents);
        let axes = (0..3).map(|axis| Sweep {
            len: from.extents[axis],
            steps: [from.strides[axis], to.strides[axis]],
        });
        let addresses = [from, to].map(|block| block.first.expose_provenance() as u64);
        // SAFETY: the caller's promise, and device memory is aligned for every element.
        unsafe { self.queue.copy_box(addresses, size_of::<T>(), axes) }
    }

    unsafe fn send<T: GridElement>(
        &mut self,
        Channel { cut, turn }: Channel,
        run: *mut [T],
        to: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.messages[cut][turn].send(&self.queue, run, to) }
    }

    unsafe fn receive<T: GridElement>(
        &mut self,
        Channel { cut, turn }: Channel,
        run: *mut [T],
        from: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.messages[cut][turn].receive(&self.queue, run, from) }
    }

    fn wait(&mut self, Channel { cut, turn }: Channel) -> Result<()> {
        self.messages[cut][turn].wait(&self.queue)
    }

    unsafe fn all_to_all<T: GridElement>(
        &mut self,
        (cut, _): (usize, &Comm),
        runs: [*mut [T]; 2],
        ranges: &[Arc<Ranges>; 2],
        most: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.messages[cut][0].all_to_all(&self.queue, runs, ranges, most) }
    }
}
