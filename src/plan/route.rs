//! How ghosts reach their owners and back, for vectors and for matrix values alike.
//!
//! This is all that the two plans differ in, once the rows have been dealt out.

use std::sync::Arc;

use super::spans::Spans;
use crate::Result;
use crate::comm::{Comm, Messages, Ranges, Segment};

#[derive(Debug)]
pub(super) enum Route {
    Neighbours(Neighbours),
    Whole(Whole),
}

/// Messages, which are posted at the start of a transfer.
#[derive(Debug)]
pub(super) struct Neighbours {
    /// The part of the ghosts that each rank owns.
    pub owners: Vec<Segment>,
    /// The part of the buffer for each rank that has ghosts of this one's, by ascending rank.
    pub borrowers: Vec<Segment>,
    /// From each of those parts to the owned values.
    pub lent: Vec<Spans>,
}

/// A collective on the ranks' owned values joined together, which runs at the end of a transfer.
#[derive(Debug)]
pub(super) struct Whole {
    pub ranges: Arc<Ranges>,
    /// From the ghosts to the whole array.
    pub ghosts: Spans,
}

/// What one transfer needs while it is in flight.
#[derive(Debug)]
pub(super) struct Transit {
    // The messages are dropped first, which waits for them.
    pub messages: Messages,
    buffer: Vec<f64>,
}

impl Transit {
    /// With room for any of these routes. Whole arrays wait for their first use, so that a plan
    /// can be built only to ask its sizes.
    pub fn new<'a>(comm: &Comm, routes: impl IntoIterator<Item = &'a Route>) -> Self {
        let (mut messages, mut len) = (0, 0);
        for route in routes {
            if let Route::Neighbours(route) = route {
                messages = messages.max(route.owners.len() + route.borrowers.len());
                len = len.max(route.buffer_len());
            }
        }
        Self {
            messages: Messages::new(comm, messages),
            buffer: vec![0.0; len],
        }
    }

    /// The buffer, at this length and with whatever it last held. Nothing may be in flight.
    pub fn whole(&mut self, len: usize) -> &mut [f64] {
        if self.buffer.len() < len {
            self.buffer = vec![0.0; len];
        }
        &mut self.buffer[..len]
    }
}

impl Neighbours {
    pub fn buffer_len(&self) -> usize {
        self.borrowers.last().map_or(0, |last| last.range.end)
    }
}

impl Whole {
    /// This rank's term of the sum: its own values and its ghosts, among zeros.
    pub fn contribution<'t>(
        &self,
        rank: usize,
        transit: &'t mut Transit,
        ghosts: &[f64],
        set_owned: impl FnOnce(&mut [f64]),
    ) -> &'t [f64] {
        let (whole, own) = (transit.whole(self.ranges.end()), self.ranges.of(rank));
        whole[..own.start].fill(0.0);
        whole[own.end..].fill(0.0);
        set_owned(&mut whole[own]);
        self.ghosts.copy_right(ghosts, whole);
        whole
    }
}

impl Route {
    /// `lent` has, for each rank in ascending order, the runs of (position, length) among the owned
    /// values that are its ghosts.
    pub fn between_neighbours<R: IntoIterator<Item = [usize; 2]>>(
        owners: Vec<Segment>,
        lent: impl IntoIterator<Item = (usize, R)>,
    ) -> Self {
        let mut end = 0;
        let place = |(rank, runs)| {
            let (spans, len) = Spans::packing(runs);
            end += len;
            let range = end - len..end;
            (Segment { rank, range }, spans)
        };
        let (borrowers, lent) = lent.into_iter().map(place).unzip();
        Self::Neighbours(Neighbours {
            owners,
            borrowers,
            lent,
        })
    }

    /// Starts to set the ghosts to their owners' values.
    ///
    /// # Safety
    /// Until the transit's messages have been waited for, `owned` is not changed, `ghosts` is not
    /// used, and neither is freed.
    pub unsafe fn start_forward(
        &self,
        transit: &mut Transit,
        owned: &[f64],
        ghosts: &mut [f64],
    ) -> Result<()> {
        let Self::Neighbours(route) = self else {
            return Ok(());
        };
        let Transit { messages, buffer } = transit;
        // SAFETY: the caller's promise.
        unsafe { messages.receive(ghosts, &route.owners) }?;
        let mut unused = buffer.as_mut_slice();
        for (Segment { rank, range }, lent) in route.borrowers.iter().zip(&route.lent) {
            let packed;
            (packed, unused) = unused.split_at_mut(range.len());
            let data = match lent.contiguous_right() {
                Some(run) => &owned[run],
                None => {
                    lent.copy_left(packed, owned);
                    packed
                }
            };
            // SAFETY: the caller's promise, and the buffer outlives the messages.
            unsafe { messages.send(data, *rank) }?;
        }
        Ok(())
    }

    /// Once the messages have been waited for. Collective.
    pub fn end_forward(
        &self,
        comm: &Comm,
        transit: &mut Transit,
        owned: &[f64],
        ghosts: &mut [f64],
    ) -> Result<()> {
        if let Self::Whole(route) = self {
            let whole = transit.whole(route.ranges.end());
            comm.all_gather_ranges(owned, whole, &route.ranges)?;
            route.ghosts.copy_left(ghosts, whole);
        }
        Ok(())
    }

    /// Starts to add the ghosts to their owners' values.
    ///
    /// # Safety
    /// Until the transit's messages have been waited for, `ghosts` is neither changed nor freed.
    pub unsafe fn start_reverse(&self, transit: &mut Transit, ghosts: &[f64]) -> Result<()> {
        let Self::Neighbours(route) = self else {
            return Ok(());
        };
        let Transit { messages, buffer } = transit;
        // SAFETY: the buffer outlives the messages, and is not read before they have arrived.
        unsafe { messages.receive(buffer, &route.borrowers) }?;
        for Segment { rank, range } in &route.owners {
            // SAFETY: the caller's promise.
            unsafe { messages.send(&ghosts[range.clone()], *rank) }?;
        }
        Ok(())
    }

    /// Waits for the messages, and adds what they bring. Collective.
    pub fn end_reverse(
        &self,
        comm: &Comm,
        transit: &mut Transit,
        owned: &mut [f64],
        ghosts: &[f64],
    ) -> Result<()> {
        transit.messages.wait()?;
        match self {
            Self::Neighbours(route) => {
                for (from, lent) in route.borrowers.iter().zip(&route.lent) {
                    lent.add_right(&transit.buffer[from.range.clone()], owned);
                }
                Ok(())
            }
            Self::Whole(route) => {
                let copy = |own: &mut [f64]| own.copy_from_slice(owned);
                let whole = route.contribution(comm.rank(), transit, ghosts, copy);
                comm.sum_ranges(whole, owned, &route.ranges)
            }
        }
    }

    /// A whole forward transfer, with `work` done meanwhile. Collective.
    pub fn forward(
        &self,
        comm: &Comm,
        transit: &mut Transit,
        owned: &[f64],
        ghosts: &mut [f64],
        work: impl FnOnce(),
    ) -> Result<()> {
        // SAFETY: both slices stay borrowed, and the messages are waited for on every way out.
        unsafe { self.start_forward(transit, owned, ghosts) }?;
        waiting_on_panic(transit, work);
        transit.messages.wait()?;
        self.end_forward(comm, transit, owned, ghosts)
    }

    /// A whole reverse transfer. Meanwhile, `work` may change the owned values. Collective.
    pub fn reverse(
        &self,
        comm: &Comm,
        transit: &mut Transit,
        owned: &mut [f64],
        ghosts: &[f64],
        work: impl FnOnce(&mut [f64]),
    ) -> Result<()> {
        // SAFETY: the ghosts stay borrowed, and the messages are waited for on every way out.
        unsafe { self.start_reverse(transit, ghosts) }?;
        waiting_on_panic(transit, || work(owned));
        self.end_reverse(comm, transit, owned, ghosts)
    }
}

fn waiting_on_panic(transit: &mut Transit, work: impl FnOnce()) {
    if let Err(payload) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)) {
        // The panic is the cause, whatever the messages report.
        let _ = transit.messages.wait();
        std::panic::resume_unwind(payload);
    }
}
