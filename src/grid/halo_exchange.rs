//! The messages of one halo update, in any memory. Side 0 is the low halo, and side 1 the high one.

use std::array::from_fn;

use super::agreement::{Ballot, ballot, conclude};
use super::block::Block;
use super::carrier::{Carrier, Channel};
use super::decomposition::shift;
use super::handle::Shared;
use super::scratch::Scratch;
use super::{Axis, ElementType, Grid, GridElement, HaloBackend, Pencil};
use crate::Result;

/// What all ranks must agree on.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct HaloCall {
    pub name: &'static str,
    pub axis: Axis,
    pub halo: [usize; 3],
    pub direction: Axis,
    pub is_periodic: bool,
    pub element: ElementType,
}

/// An update that may start.
pub(super) struct Admitted {
    pub call: HaloCall,
    /// The grid's own pencil of that description.
    pub pencil: Pencil,
    /// With one, the ranks have yet to agree. A rank that has a fault still sends, so that none is left waiting.
    pub fault: Option<Result<()>>,
}

pub(super) struct HaloExchange<'a, T, C> {
    grid: &'a Grid,
    pub call: HaloCall,
    pencil: Pencil,
    fault: Result<()>,
    /// Until it is finished.
    scratch: Option<Scratch<C>>,
    /// For the low halo and the high one, the layers that leave for such a halo and those that arrive.
    room: *mut T,
}

impl<'a, T: GridElement, C: Carrier> HaloExchange<'a, T, C> {
    /// Packs and sends.
    ///
    /// # Safety
    /// Unless there is a fault, the array is in the carrier's memory and fits the pencil.
    pub unsafe fn start(
        grid: &'a Grid,
        mut scratch: Scratch<C>,
        Admitted {
            call,
            pencil,
            fault,
        }: Admitted,
        array: *mut T,
    ) -> Result<Self> {
        let mut exchange = Self {
            grid,
            call,
            pencil,
            fault: fault.clone().unwrap_or(Ok(())),
            scratch: None,
            room: std::ptr::null_mut(),
        };
        exchange.room = scratch.carrier.room(4 * exchange.layers(array, 0).len())?;
        let ballots = scratch.ballots.as_mut_ptr().cast::<[Ballot; 2]>();
        // SAFETY: there are two ballots, which stay as they are until the wait. After an error, dropping the
        // scratch waits for what has been posted.
        unsafe {
            let [own, least] = &mut *ballots;
            [*own, *least] = [ballot(&call, &exchange.fault); 2];
            if fault.is_some() {
                scratch.vote.all_reduce_min(own, least)?;
            }
        }
        for (side, start) in [(0, exchange.len()), (1, exchange.width())] {
            if exchange.fault.is_ok() && exchange.neighbour(1 - side).is_some() {
                // SAFETY: the caller's promise, and the room is ours.
                unsafe {
                    scratch
                        .carrier
                        .copy(exchange.layers(array, start), exchange.packed(side, 0))
                }?;
            }
        }
        exchange.post(&mut scratch.carrier, 0)?;
        if !exchange.is_blocking() {
            exchange.post(&mut scratch.carrier, 1)?;
        }
        exchange.scratch = Some(scratch);
        Ok(exchange)
    }

    /// Waits for the halos and writes them, unless that has been done. `array` gives the address just before
    /// the first write. Collective.
    ///
    /// # Safety
    /// The array is the one that it started with.
    pub unsafe fn finish(&mut self, array: impl FnOnce(&C) -> Result<*mut T>) -> Result<()> {
        let Some(mut scratch) = self.scratch.take() else {
            return Ok(());
        };
        let (comm, carrier) = (&self.grid.catch_up()?.comm, &mut scratch.carrier);
        self.channel()
            .map_or(Ok(()), |channel| carrier.wait(channel))?;
        scratch.vote.wait()?;
        if self.is_blocking() {
            self.post(carrier, 1)?;
            self.channel()
                .map_or(Ok(()), |channel| carrier.wait(channel))?;
        }
        conclude(comm, scratch.ballots[1], &self.call, self.fault.clone())?;
        let array = array(carrier)?;
        for (side, start) in [(0, 0), (1, self.width() + self.len())] {
            if self.neighbour(side).is_some() {
                let way = usize::from(self.channel().is_some());
                // SAFETY: the caller's promise, and no rank has a fault.
                unsafe { carrier.copy(self.packed(side, way), self.layers(array, start)) }?;
            }
        }
        self.grid.shared.return_scratch(scratch);
        Ok(())
    }

    fn width(&self) -> usize {
        self.call.halo[self.call.direction as usize]
    }

    /// That of the interior, in the halos' direction.
    fn len(&self) -> usize {
        self.pencil.ranges()[self.call.direction as usize].len()
    }

    fn is_blocking(&self) -> bool {
        self.grid.shared.config.halo_backend == HaloBackend::MpiBlocking
    }

    /// That on which halos travel, unless they stay on their ranks.
    fn channel(&self) -> Option<Channel> {
        let HaloCall {
            axis, direction, ..
        } = self.call;
        let cut = axis
            .cut_of(direction)
            .filter(|_| self.pencil.decomposition.filled_parts(axis, direction) > 1)?;
        Some(Channel { cut, turn: 0 })
    }

    /// The part on one side of this one, if there are values to exchange with it.
    fn neighbour(&self, side: usize) -> Option<usize> {
        let HaloCall {
            axis,
            direction,
            is_periodic,
            ..
        } = self.call;
        let Shared {
            decomposition,
            place,
            ..
        } = &*self.grid.shared;
        let (part, count) = (
            axis.cut_of(direction).map_or(0, |cut| place[cut]),
            decomposition.filled_parts(axis, direction),
        );
        shift(part, count, [-1, 1][side], is_periodic)
            .filter(|_| part < count && self.packed(0, 0).len() > 0)
    }

    /// As many layers as a halo has, from this one on, without padding.
    fn layers(&self, array: *mut T, start: usize) -> Block<T> {
        let (extents, padding) = (self.pencil.extents(), self.pencil.margins.padding);
        let mut ranges = from_fn(|axis| 0..extents[axis] - padding[axis]);
        ranges[self.call.direction as usize] = start..start + self.width();
        Block::buffer(array, &self.pencil).part(ranges)
    }

    /// What leaves for halos of one side, or as the second `way` what arrives for ours.
    fn packed(&self, side: usize, way: usize) -> Block<T> {
        let like = self.layers(self.room, 0);
        Block::dense(
            self.room.wrapping_add((2 * side + way) * like.len()),
            like.extents,
            self.pencil.order,
        )
    }

    /// Where two ranks are each other's neighbours on both sides, the order of the sides tells the messages apart.
    fn post(&self, carrier: &mut C, side: usize) -> Result<()> {
        let Some(channel) = self.channel() else {
            return Ok(());
        };
        let [leaving, arriving] = [0, 1].map(|way| {
            let block = self.packed(side, way);
            std::ptr::slice_from_raw_parts_mut(block.first, block.len())
        });
        // SAFETY: the runs are distinct parts of the room, which outlives the messages.
        unsafe {
            (self.neighbour(side))
                .map_or(Ok(()), |from| carrier.receive(channel, arriving, from))?;
            (self.neighbour(1 - side)).map_or(Ok(()), |to| carrier.send(channel, leaving, to))
        }
    }
}
