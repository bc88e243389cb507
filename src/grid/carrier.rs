//! What transposes and halo updates need of the memory that pencils are in, and of the network.

use std::sync::{Arc, Mutex};

use super::GridElement;
use super::block::Block;
use super::handle::Shared;
use super::scratch::{Room, Scratch};
use crate::Result;
use crate::comm::{Comm, Messages, Ranges};

/// Messages along one line of ranks that are waited for together. A pipeline takes turns between two.
#[derive(Clone, Copy)]
pub(super) struct Channel {
    /// The coordinate of the process grid along which the line runs.
    pub cut: usize,
    pub turn: usize,
}

/// Moves values within one kind of memory, and between ranks. Dropping it waits for its messages.
///
/// Its calls take effect in order, but need not have done so when they return, and its room may be
/// memory of its own choice. So NCCL or NVSHMEM would be one more carrier.
///
/// The unsafe methods share one contract: all addresses are valid in this memory, sources and targets are
/// apart, and a run that travels is left alone until its channel has been waited for.
pub(super) trait Carrier: Sized {
    /// How much a pipeline sends at a time.
    const SLICE_BYTES: usize;

    /// Where a grid keeps those that are not in use.
    fn idle(grid: &Shared) -> &Mutex<Vec<Scratch<Self>>>;

    /// The address of `len` elements, with whatever they last held. Earlier addresses lapse.
    fn room<T: GridElement>(&mut self, len: usize) -> Result<*mut T>;

    unsafe fn copy<T: GridElement>(&mut self, from: Block<T>, to: Block<T>) -> Result<()>;
    unsafe fn send<T: GridElement>(
        &mut self,
        channel: Channel,
        run: *mut [T],
        to: usize,
    ) -> Result<()>;
    unsafe fn receive<T: GridElement>(
        &mut self,
        channel: Channel,
        run: *mut [T],
        from: usize,
    ) -> Result<()>;
    fn wait(&mut self, channel: Channel) -> Result<()>;

    /// From the first run to the second, along a line, as [`Comm::all_to_all_ranges`] does it. Collective.
    unsafe fn all_to_all<T: GridElement>(
        &mut self,
        line: (usize, &Comm),
        runs: [*mut [T]; 2],
        ranges: &[Arc<Ranges>; 2],
        most: usize,
    ) -> Result<()>;
}

#[derive(Debug)]
pub(super) struct HostCarrier {
    // They are dropped first, which waits for them.
    messages: [[Messages; 2]; 2],
    room: Room,
}

impl HostCarrier {
    pub fn new(lines: &[Comm; 2]) -> Self {
        Self {
            messages: lines
                .each_ref()
                .map(|line| [(); 2].map(|()| Messages::new(line, 2 * line.size()))),
            room: Room::default(),
        }
    }
}

impl Carrier for HostCarrier {
    /// Such a slice stays in cache between its packing and its transfer.
    const SLICE_BYTES: usize = 256 << 10;

    fn idle(grid: &Shared) -> &Mutex<Vec<Scratch<Self>>> {
        &grid.idle
    }

    fn room<T: GridElement>(&mut self, len: usize) -> Result<*mut T> {
        Ok(self.room.for_elements(len))
    }

    unsafe fn copy<T: GridElement>(&mut self, from: Block<T>, to: Block<T>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { from.copy_to(to) };
        Ok(())
    }

    unsafe fn send<T: GridElement>(
        &mut self,
        Channel { cut, turn }: Channel,
        run: *mut [T],
        to: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.messages[cut][turn].send(run, to) }
    }

    unsafe fn receive<T: GridElement>(
        &mut self,
        Channel { cut, turn }: Channel,
        run: *mut [T],
        from: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.messages[cut][turn].receive_from(run, from) }
    }

    fn wait(&mut self, Channel { cut, turn }: Channel) -> Result<()> {
        self.messages[cut][turn].wait()
    }

    unsafe fn all_to_all<T: GridElement>(
        &mut self,
        (_, line): (usize, &Comm),
        runs: [*mut [T]; 2],
        [sent, received]: &[Arc<Ranges>; 2],
        most: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let (outgoing, incoming) = unsafe { (&*runs[0], &mut *runs[1]) };
        line.all_to_all_ranges((outgoing, sent), (incoming, received), most)
    }
}
