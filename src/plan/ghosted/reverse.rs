//! Summing contributions onto their owners.

use std::mem::ManuallyDrop;

use super::{Direction, Ghosted};
use crate::Result;
use crate::plan::check;

/// A vector that takes contributions to any local unknown. Those to fixed unknowns are ignored.
///
/// If it is dropped unfinished, as on an early return, it sends NaN so that no rank is left waiting.
#[derive(Debug)]
#[must_use]
pub struct Sum<'a>(&'a mut Ghosted);

/// A sum whose ghosts are on their way to their owners. Dropping it ends the exchange.
#[derive(Debug)]
#[must_use]
pub struct Sending<'a>(&'a mut Ghosted);

impl Ghosted {
    /// Starts a sum from zero. Collective.
    pub fn begin_sum(&mut self) -> Sum<'_> {
        self.owned_mut().fill(0.0);
        self.begin_add()
    }

    /// Starts a sum that adds to the owned rows as they are. The ghosts start from zero. Collective.
    pub fn begin_add(&mut self) -> Sum<'_> {
        self.settle_forgotten();
        self.ghosts.fill(0.0);
        Sum(self)
    }

    fn start_reverse(&mut self) -> Result<()> {
        // SAFETY: the ghosts outlive the transit, and whatever writes to them settles first.
        unsafe {
            self.plan
                .vectors
                .route
                .start_reverse(&mut self.transit, &self.ghosts)
        }?;
        self.in_flight = Some(Direction::Reverse);
        Ok(())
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
        // SAFETY: the reference is moved out of a handle that is never used or dropped.
        let vector = unsafe { std::ptr::read(&ManuallyDrop::new(self).0) };
        vector.start_reverse()?;
        Ok(Sending(vector))
    }

    /// Completes the sum, and returns the owned rows. Collective.
    pub fn finish(self) -> Result<&'a [f64]> {
        self.send()?.end()
    }
}

impl Drop for Sum<'_> {
    fn drop(&mut self) {
        let vector = &mut *self.0;
        vector.owned_mut().fill(f64::NAN);
        vector.ghosts.fill(f64::NAN);
        let fault = check::invalid(&vector.plan.comm, "sum", "it was dropped unfinished");
        // Whatever made the caller leave is the cause here. Other ranks learn this one.
        let _ = vector
            .start_reverse()
            .and_then(|()| vector.settle(Err(fault)));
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
    pub fn end(self) -> Result<&'a [f64]> {
        // SAFETY: the reference is moved out of a handle that is never used or dropped.
        let vector = unsafe { std::ptr::read(&ManuallyDrop::new(self).0) };
        vector.settle(Ok(()))?;
        Ok(vector.owned())
    }
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        self.0.settle_forgotten();
    }
}
