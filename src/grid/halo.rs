//! Filling halos from the adjacent parts.

use ndarray::{ArrayRef3, ArrayView3, ArrayViewMut3};

use super::agreement::agree;
use super::carrier::HostCarrier;
use super::halo_exchange::{Admitted, HaloCall, HaloExchange};
use super::{Axis, Grid, GridElement, Pencil};
use crate::Result;
use crate::error::GridError;

/// A halo update in flight. Dropping it finishes the update, which is collective, and discards any error.
#[must_use]
pub struct HaloUpdate<'a, T: GridElement> {
    array: &'a mut ArrayRef3<T>,
    exchange: HaloExchange<'a, T, HostCarrier>,
}

const NAME: &str = "halo update";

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
        let call = HaloCall::new::<T>(NAME, pencil, direction, is_periodic);
        let admitted = self.admit_halo(call, pencil, pencil.check_array("array", array), true)?;
        HaloUpdate::start(self, admitted, array)?.finish()
    }

    /// The same in X, Y and Z in turn, which fills edges and corners too. Collective.
    pub fn update_halos<T: GridElement>(
        &self,
        pencil: &Pencil,
        array: &mut ArrayRef3<T>,
        is_periodic: [bool; 3],
    ) -> Result<()> {
        let all = self.admit_halos::<T>(
            NAME,
            pencil,
            pencil.check_array("array", array),
            is_periodic,
        )?;
        (all.into_iter())
            .try_for_each(|admitted| HaloUpdate::start(self, admitted, array)?.finish())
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
        let call = HaloCall::new::<T>(NAME, pencil, direction, is_periodic);
        let admitted = self.admit_halo(call, pencil, pencil.check_array("array", array), false)?;
        HaloUpdate::start(self, admitted, array)
    }

    /// The ranks agree now if that is asked for, or if they are checking. Collective.
    pub(super) fn admit_halo(
        &self,
        call: HaloCall,
        pencil: &Pencil,
        array: Result<()>,
        agrees_first: bool,
    ) -> Result<Admitted> {
        let comm = &self.catch_up()?.comm;
        let own = self.pencil(pencil.axis).with_margins(pencil.margins);
        let own = own.and_then(|own| check_width(&own, call.direction).map(|()| own));
        let mut fault = Some(self.check_pencil("pencil", pencil).and(array));
        if let Some(fault) = fault.take_if(|_| agrees_first || comm.is_checking()) {
            agree(comm, &call, own.clone().and(fault))?;
        }
        Ok(Admitted {
            call,
            pencil: own?,
            fault,
        })
    }

    /// The updates in all directions, with one agreement. Collective.
    pub(super) fn admit_halos<T: GridElement>(
        &self,
        name: &'static str,
        pencil: &Pencil,
        array: Result<()>,
        is_periodic: [bool; 3],
    ) -> Result<[Admitted; 3]> {
        let calls = Axis::ALL.map(|direction| {
            HaloCall::new::<T>(name, pencil, direction, is_periodic[direction as usize])
        });
        let widths = Axis::ALL
            .iter()
            .try_for_each(|&direction| check_width(pencil, direction));
        agree(
            &self.catch_up()?.comm,
            &calls,
            self.check_pencil("pencil", pencil).and(widths).and(array),
        )?;
        Ok(calls.map(|call| Admitted {
            call,
            pencil: pencil.clone(),
            fault: None,
        }))
    }
}

impl HaloCall {
    pub fn new<T: GridElement>(
        name: &'static str,
        pencil: &Pencil,
        direction: Axis,
        is_periodic: bool,
    ) -> Self {
        Self {
            name,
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

impl<'a, T: GridElement> HaloUpdate<'a, T> {
    /// The array must be the one that was admitted.
    fn start(grid: &'a Grid, admitted: Admitted, array: &'a mut ArrayRef3<T>) -> Result<Self> {
        // SAFETY: it fits the pencil, or there is a fault.
        let exchange = unsafe {
            HaloExchange::start(
                grid,
                grid.shared.take_scratch(),
                admitted,
                array.as_mut_ptr(),
            )
        }?;
        Ok(Self { array, exchange })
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
        // SAFETY: the array has stayed borrowed since the start.
        unsafe { self.exchange.finish(|_| Ok(self.array.as_mut_ptr())) }
    }
}

impl<T: GridElement> Drop for HaloUpdate<'_, T> {
    fn drop(&mut self) {
        let _ = self.complete();
    }
}

impl<T: GridElement> std::fmt::Debug for HaloUpdate<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("HaloUpdate")
            .field(&self.exchange.call)
            .finish()
    }
}
