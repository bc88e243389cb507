//! Filling halos from the adjacent parts.

use std::array::from_fn;

use ndarray::{ArrayRef3, ArrayView3, ArrayViewMut3};

use super::agreement::{Ballot, agree, ballot, conclude};
use super::block::Block;
use super::decomposition::shift;
use super::handle::Shared;
use super::scratch::Scratch;
use super::{Axis, ElementType, Grid, GridElement, HaloBackend, Pencil};
use crate::Result;
use crate::error::GridError;

/// What all ranks must agree on.
#[derive(Clone, Copy, Debug, Hash)]
struct HaloCall {
    axis: Axis,
    halo: [usize; 3],
    direction: Axis,
    is_periodic: bool,
    element: ElementType,
}

/// A halo update in flight. Dropping it finishes the update, and discards any error.
#[must_use]
pub struct HaloUpdate<'a, T: GridElement> {
    grid: &'a Grid,
    array: &'a mut ArrayRef3<T>,
    call: HaloCall,
    /// This grid's own pencil of that description.
    pencil: Pencil,
    fault: Result<()>,
    /// Until it is finished.
    scratch: Option<Scratch>,
    /// In the scratch: this rank's ballot and the least of all, then for the low halo and the high one,
    /// the layers that leave for such a halo and those that arrive.
    room: *mut u64,
}

impl Grid {
    /// Fills both halos of one direction from the adjacent parts. Collective.
    ///
    /// The layers include the other directions' halos. A halo at an edge that is not periodic stays as it
    /// is. A bad argument on any rank is the same error on all, and then nothing is written.
    pub fn update_halo<T: GridElement>(
        &self,
        pencil: &Pencil,
        array: &mut ArrayRef3<T>,
        direction: Axis,
        is_periodic: bool,
    ) -> Result<()> {
        self.begin_halo_update(pencil, array, (direction, is_periodic), true)?
            .finish()
    }

    /// The same in X, Y and Z in turn, which fills edges and corners too. Collective.
    pub fn update_halos<T: GridElement>(
        &self,
        pencil: &Pencil,
        array: &mut ArrayRef3<T>,
        is_periodic: [bool; 3],
    ) -> Result<()> {
        let widths = Axis::ALL
            .iter()
            .try_for_each(|&direction| check_width(pencil, direction));
        let call = (
            "halo updates",
            pencil.axis,
            pencil.margins.halo,
            is_periodic,
            T::TYPE,
        );
        let fault = self.check_pencil("pencil", pencil).and(widths);
        agree(
            &self.catch_up()?.comm,
            &call,
            fault.and_then(|()| pencil.check_array("array", array)),
        )?;
        for direction in Axis::ALL {
            let call = HaloCall::new::<T>(pencil, direction, is_periodic[direction as usize]);
            HaloUpdate::start(self, array, call, pencil.clone(), None)?.finish()?;
        }
        Ok(())
    }

    /// Starts [`update_halo`](Self::update_halo), so that this rank can compute while the halos travel. Collective.
    ///
    /// Unless the communicator [is checking](crate::comm::Comm::is_checking), this waits for no other rank.
    /// A bad array is then reported by [`HaloUpdate::finish`], and ranks that differ in the other
    /// arguments may hang.
    pub fn start_halo_update<'a, T: GridElement>(
        &'a self,
        pencil: &Pencil,
        array: &'a mut ArrayRef3<T>,
        direction: Axis,
        is_periodic: bool,
    ) -> Result<HaloUpdate<'a, T>> {
        self.begin_halo_update(
            pencil,
            array,
            (direction, is_periodic),
            self.shared.comm.is_checking(),
        )
    }

    fn begin_halo_update<'a, T: GridElement>(
        &'a self,
        pencil: &Pencil,
        array: &'a mut ArrayRef3<T>,
        (direction, is_periodic): (Axis, bool),
        agrees_first: bool,
    ) -> Result<HaloUpdate<'a, T>> {
        let (comm, call) = (
            &self.catch_up()?.comm,
            HaloCall::new::<T>(pencil, direction, is_periodic),
        );
        let own = self.pencil(pencil.axis).with_margins(pencil.margins);
        let own = own.and_then(|own| check_width(&own, direction).map(|()| own));
        let fault =
            (self.check_pencil("pencil", pencil)).and_then(|()| pencil.check_array("array", array));
        if !agrees_first {
            return HaloUpdate::start(self, array, call, own?, Some(fault));
        }
        agree(comm, &call, own.clone().and(fault))?;
        HaloUpdate::start(self, array, call, own?, None)
    }
}

impl HaloCall {
    fn new<T: GridElement>(pencil: &Pencil, direction: Axis, is_periodic: bool) -> Self {
        Self {
            axis: pencil.axis,
            halo: pencil.margins.halo,
            direction,
            is_periodic,
            element: T::TYPE,
        }
    }
}

/// The outcome is the same on all ranks.
pub(super) fn check_width(pencil: &Pencil, direction: Axis) -> Result<()> {
    let width = pencil.margins.halo[direction as usize];
    let [length, _] = pencil.decomposition.lengths(pencil.axis, direction);
    if width > length {
        return Err(GridError::HaloTooWide {
            direction,
            width,
            length,
        }
        .into());
    }
    Ok(())
}

/// Side 0 is the low halo, and side 1 the high one.
impl<'a, T: GridElement> HaloUpdate<'a, T> {
    /// With a `fault`, the ranks have yet to agree. A rank that has one still sends, so that none is left waiting.
    fn start(
        grid: &'a Grid,
        array: &'a mut ArrayRef3<T>,
        call: HaloCall,
        pencil: Pencil,
        fault: Option<Result<()>>,
    ) -> Result<Self> {
        let (scratch, votes) = (Some(grid.shared.take_scratch()), fault.is_some());
        let (fault, room) = (fault.unwrap_or(Ok(())), std::ptr::null_mut());
        let mut update = Self {
            grid,
            array,
            call,
            pencil,
            fault,
            scratch,
            room,
        };
        let posted = update.post_first(votes);
        if posted.is_err() {
            // This waits for what has been posted.
            update.scratch = None;
        }
        posted.map(|()| update)
    }

    fn post_first(&mut self, votes: bool) -> Result<()> {
        let len = size_of::<[Ballot; 2]>() / size_of::<T>() + 4 * self.layers(0).len();
        let Some(scratch) = &mut self.scratch else {
            return Ok(());
        };
        self.room = scratch.room.for_elements::<T>(len).cast();
        // SAFETY: the room starts with two ballots, and stays as it is until the wait.
        let [own, least] = unsafe { &mut *self.room.cast::<[Ballot; 2]>() };
        *own = ballot(&self.call, &self.fault);
        *least = *own;
        if votes {
            // SAFETY: as above.
            unsafe { scratch.vote.all_reduce_min(own, least) }?;
        }
        let (width, len) = (
            self.width(),
            self.pencil.ranges()[self.call.direction as usize].len(),
        );
        for (side, start) in [(0, len), (1, width)] {
            if self.fault.is_ok() && self.neighbour(1 - side).is_some() {
                // SAFETY: the array fits the pencil, and the room is ours.
                unsafe { self.layers(start).copy_to(self.packed(side, 0)) };
            }
        }
        self.post(0)?;
        if !self.is_blocking() {
            self.post(1)?;
        }
        Ok(())
    }

    fn width(&self) -> usize {
        self.call.halo[self.call.direction as usize]
    }

    fn is_blocking(&self) -> bool {
        self.grid.shared.config.halo_backend == HaloBackend::MpiBlocking
    }

    /// The coordinate of the process grid along which halos travel, unless they stay on their ranks.
    fn cut(&self) -> Option<usize> {
        let HaloCall {
            axis, direction, ..
        } = self.call;
        axis.cut_of(direction)
            .filter(|_| self.pencil.decomposition.filled_parts(axis, direction) > 1)
    }

    /// The part on one side of this one, if there are values to exchange with it.
    fn neighbour(&mut self, side: usize) -> Option<usize> {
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
            .filter(|_| part < count && self.layers(0).len() > 0)
    }

    /// As many layers as a halo has, from this one on, without padding.
    fn layers(&mut self, start: usize) -> Block<T> {
        let (extents, padding) = (self.pencil.extents(), self.pencil.margins.padding);
        let mut ranges = from_fn(|axis| 0..extents[axis] - padding[axis]);
        ranges[self.call.direction as usize] = start..start + self.width();
        Block::buffer(self.array.as_mut_ptr(), &self.pencil).part(ranges)
    }

    fn packed_run(&mut self, side: usize, way: usize) -> *mut [T] {
        let (len, first) = (
            self.layers(0).len(),
            self.room.cast::<[Ballot; 2]>().wrapping_add(1).cast::<T>(),
        );
        std::ptr::slice_from_raw_parts_mut(first.wrapping_add((2 * side + way) * len), len)
    }

    /// What leaves for halos of one side, or as the second `way` what arrives for ours.
    fn packed(&mut self, side: usize, way: usize) -> Block<T> {
        Block::dense(
            self.packed_run(side, way).cast(),
            self.layers(0).extents,
            self.pencil.order,
        )
    }

    /// Where two ranks are each other's neighbours on both sides, the order of the sides tells the messages apart.
    fn post(&mut self, side: usize) -> Result<()> {
        let (from, to) = (self.neighbour(side), self.neighbour(1 - side));
        let (leaving, arriving) = (self.packed_run(side, 0), self.packed_run(side, 1));
        let (Some(cut), Some(scratch)) = (self.cut(), &mut self.scratch) else {
            return Ok(());
        };
        let messages = &mut scratch.messages[cut][0];
        // SAFETY: the runs are distinct parts of the room, which outlives the messages.
        unsafe {
            from.map_or(Ok(()), |from| messages.receive_from(&mut *arriving, from))?;
            to.map_or(Ok(()), |to| messages.send(&*leaving, to))
        }
    }

    fn wait(&mut self) -> Result<()> {
        let Some(scratch) = &mut self.scratch else {
            return Ok(());
        };
        scratch
            .messages
            .iter_mut()
            .try_for_each(|[messages, _]| messages.wait())?;
        scratch.vote.wait()
    }

    /// The array, whose halos are still the old ones.
    pub fn array(&self) -> ArrayView3<'_, T> {
        self.array.view()
    }

    /// The same, to write to. What is sent has been copied already.
    pub fn array_mut(&mut self) -> ArrayViewMut3<'_, T> {
        self.array.view_mut()
    }

    /// Waits for the halos and writes them. Collective.
    pub fn finish(mut self) -> Result<()> {
        self.complete()
    }

    fn complete(&mut self) -> Result<()> {
        let outcome = self.receive();
        match self.scratch.take() {
            Some(scratch) if outcome.is_ok() => self.grid.shared.return_scratch(scratch),
            _ => {}
        }
        outcome
    }

    fn receive(&mut self) -> Result<()> {
        let comm = &self.grid.catch_up()?.comm;
        self.wait()?;
        if self.is_blocking() {
            self.post(1)?;
            self.wait()?;
        }
        // SAFETY: the room starts with two ballots, and nothing is in flight.
        let [_, least] = unsafe { *self.room.cast::<[Ballot; 2]>() };
        conclude(comm, least, &self.call, self.fault.clone())?;
        let (width, len) = (
            self.width(),
            self.pencil.ranges()[self.call.direction as usize].len(),
        );
        for (side, start) in [(0, 0), (1, width + len)] {
            if self.neighbour(side).is_some() {
                let way = usize::from(self.cut().is_some());
                // SAFETY: no rank has a fault, so the array fits the pencil.
                unsafe { self.packed(side, way).copy_to(self.layers(start)) };
            }
        }
        Ok(())
    }
}

impl<T: GridElement> Drop for HaloUpdate<'_, T> {
    fn drop(&mut self) {
        if self.scratch.is_some() {
            let _ = self.complete();
        }
    }
}

impl<T: GridElement> std::fmt::Debug for HaloUpdate<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("HaloUpdate").field(&self.call).finish()
    }
}
