//! Bringing a vector's ghosts up to date.

use std::mem::ManuallyDrop;
use std::ops::Index;

use super::{Direction, Ghosted};
use crate::Result;

/// A vector whose ghosts are on their way. Dropping it ends the exchange, and is collective.
#[derive(Debug)]
#[must_use]
pub struct Updating<'a>(&'a mut Ghosted);

/// A vector whose ghosts are up to date. It is indexed by local unknown, and panics like a slice
/// on an index that is out of range.
#[derive(Clone, Copy, Debug)]
pub struct Fresh<'a>(&'a Ghosted);

impl Ghosted {
    /// Sets the ghosts to their owners' values. Collective.
    pub fn update_ghosts(&mut self) -> Result<Fresh<'_>> {
        self.start_ghost_update()?.finish()
    }

    /// Starts [`update_ghosts`](Self::update_ghosts). Collective.
    pub fn start_ghost_update(&mut self) -> Result<Updating<'_>> {
        self.settle_forgotten();
        let (route, owned) = (
            &self.plan.vectors.route,
            &self.near[..self.plan.owned_len()],
        );
        // SAFETY: the arrays outlive the transit, and whatever writes to them or reads the ghosts
        // settles first.
        unsafe { route.start_forward(&mut self.transit, owned, &mut self.ghosts) }?;
        self.in_flight = Some(Direction::Forward);
        Ok(Updating(self))
    }
}

impl<'a> Updating<'a> {
    /// The value of a local unknown that is owned or fixed. A ghost has none yet.
    #[inline]
    pub fn get(&self, unknown: u32) -> Option<f64> {
        let slot = *self.0.slots.get(unknown as usize)?;
        self.0.near.get(slot as usize).copied()
    }

    /// The owned rows.
    pub fn owned(&self) -> &[f64] {
        self.0.owned()
    }

    /// Waits for the ghosts. Collective.
    pub fn finish(self) -> Result<Fresh<'a>> {
        // SAFETY: the reference is moved out of a handle that is never used or dropped.
        let vector = unsafe { std::ptr::read(&ManuallyDrop::new(self).0) };
        vector.settle()?;
        Ok(Fresh(vector))
    }
}

impl Drop for Updating<'_> {
    fn drop(&mut self) {
        self.0.settle_forgotten();
    }
}

impl<'a> Fresh<'a> {
    /// The owned rows.
    pub fn owned(&self) -> &'a [f64] {
        self.0.owned()
    }
}

impl Index<u32> for Fresh<'_> {
    type Output = f64;

    #[inline]
    fn index(&self, unknown: u32) -> &f64 {
        let (Ghosted { near, ghosts, .. }, slot) = (self.0, self.0.slot(unknown));
        near.get(slot).unwrap_or_else(|| &ghosts[slot - near.len()])
    }
}
