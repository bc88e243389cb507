//! Summing contributions onto their owners.

use std::mem::ManuallyDrop;

use super::{Direction, Ghosted};
use crate::Result;
use crate::plan::check;

/// A vector that takes contributions to any local unknown. Those to fixed unknowns are ignored.
#[derive(Debug)]
#[must_use]
pub struct Sum<'a>(&'a mut Ghosted);

/// A sum whose ghosts are on their way to their owners. Dropping it ends the exchange, and is collective.
#[derive(Debug)]
#[must_use]
pub struct Sending<'a>(&'a mut Ghosted);

impl Ghosted {
    /// Starts a sum from zero.
    pub fn start_sum(&mut self) -> Sum<'_> {
        self.owned_mut().fill(0.0);
        self.start_add()
    }

    /// Starts a sum that adds to the owned rows as they are. The ghosts start from zero.
    pub fn start_add(&mut self) -> Sum<'_> {
        self.settle_forgotten();
        self.ghosts.fill(0.0);
        Sum(self)
    }

    /// Adds to an owned row. Returns the position among the ghosts, if that is where it belongs.
    #[inline]
    fn add_near(&mut self, unknown: u32, value: f64) -> Option<usize> {
        let slot = self.slot(unknown);
        if slot < self.plan.owned_len() {
            self.near[slot] += value;
        }
        slot.checked_sub(self.near.len())
    }
}

impl<'a> Sum<'a> {
    /// Adds to a local unknown.
    ///
    /// # Panics
    /// If it is out of range.
    #[inline]
    pub fn add(&mut self, unknown: u32, value: f64) {
        if let Some(ghost) = self.0.add_near(unknown, value) {
            self.0.ghosts[ghost] += value;
        }
    }

    /// Sends the ghosts' sums. Elements that touch no ghost can be added meanwhile. Collective.
    pub fn send(self) -> Result<Sending<'a>> {
        let Self(vector) = self;
        let route = &vector.plan.vectors.route;
        // SAFETY: the ghosts outlive the transit, and whatever writes to them settles first.
        unsafe { route.start_reverse(&mut vector.transit, &vector.ghosts) }?;
        vector.in_flight = Some(Direction::Reverse);
        Ok(Sending(vector))
    }

    /// Completes the sum, and returns the owned rows. Collective.
    pub fn finish(self) -> Result<&'a [f64]> {
        self.send()?.finish()
    }
}

impl<'a> Sending<'a> {
    /// Adds to a local unknown. It is an error if that is a ghost, whose sum has left, or out of
    /// range.
    #[inline]
    pub fn add(&mut self, unknown: u32, value: f64) -> Result<()> {
        let is_valid = (unknown as usize) < self.0.slots.len();
        if is_valid && self.0.add_near(unknown, value).is_none() {
            return Ok(());
        }
        Err(self.refuse(unknown))
    }

    #[cold]
    fn refuse(&self, unknown: u32) -> crate::Error {
        let comm = &self.0.plan.comm;
        let why = format!("{unknown} is a ghost, and the ghosts' sums have been sent");
        check::indices(comm, "local unknown", &[unknown], self.0.slots.len())
            .err()
            .unwrap_or_else(|| check::invalid(comm, "local unknown", why))
    }

    /// Adds what the other ranks have sent, and returns the owned rows. Collective.
    pub fn finish(self) -> Result<&'a [f64]> {
        // SAFETY: the reference is moved out of a handle that is never used or dropped.
        let vector = unsafe { std::ptr::read(&ManuallyDrop::new(self).0) };
        vector.settle()?;
        Ok(vector.owned())
    }
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        self.0.settle_forgotten();
    }
}
