//! Transposes and halo updates of pencils on a GPU.

mod carrier;

pub(super) use carrier::DeviceCarrier;

use super::carrier::Carrier;
use super::halo_exchange::{Admitted, HaloCall, HaloExchange};
use super::transpose::{check_holds_both, side};
use super::{Axis, Grid, GridElement, Pencil};
use crate::Result;
use crate::cuda::DeviceBuffer;
use crate::error::CudaError;

const HALO_UPDATE: &str = "halo update on a GPU";

/// A grid's operations for pencils in [`DeviceBuffer`]s. [`Grid::on_device`] gives it.
///
/// A pencil is the front of its buffer, laid out as [`Pencil::view`] shows a slice. Each operation is
/// that of the [`Grid`], with its back end. It may return before its results are written.
#[derive(Clone, Copy, Debug)]
pub struct DeviceGrid<'a>(&'a Grid);

/// A halo update in flight on a device. Dropping it finishes the update, which is collective, and discards any error.
#[must_use]
pub struct DeviceHaloUpdate<'a, T: GridElement> {
    buffer: &'a mut DeviceBuffer<T>,
    exchange: HaloExchange<'a, T, DeviceCarrier>,
}

impl Grid {
    /// Its operations for pencils on a GPU. All ranks must use these for a call, or none.
    pub fn on_device(&self) -> DeviceGrid<'_> {
        DeviceGrid(self)
    }
}

impl<'a> DeviceGrid<'a> {
    /// As [`Grid::transpose`]. Both buffers are on one GPU. Collective.
    pub fn transpose<T: GridElement>(
        self,
        from: &Pencil,
        input: &DeviceBuffer<T>,
        to: &Pencil,
        output: &mut DeviceBuffer<T>,
    ) -> Result<()> {
        let (expected, found) = (output.device().ordinal(), input.device().ordinal());
        let is_beside = if expected == found {
            Ok(())
        } else {
            Err(CudaError::OtherGpu { expected, found }.into())
        };
        let buffers = from
            .check_len(input.len())
            .and(to.check_len(output.len()))
            .and(is_beside)
            .and_then(|()| self.reserve(output, self.transpose_room([from, to], false)));
        self.0
            .admit::<T>("transpose on a GPU", [from, to], buffers)?;
        let scratch = DeviceCarrier::take(&self.0.shared, output.device())?;
        let sides = [
            side::<T>(scratch.carrier.reach(&input.memory)?, from),
            side(scratch.carrier.reach(&output.memory)?, to),
        ];
        // SAFETY: the buffers are borrowed, so they are apart, and they hold this grid's pencils.
        unsafe { self.0.shared.transfer(scratch, sides, false) }
    }

    /// As [`Grid::transpose_in_place`]. Collective.
    pub fn transpose_in_place<T: GridElement>(
        self,
        from: &Pencil,
        to: &Pencil,
        buffer: &mut DeviceBuffer<T>,
    ) -> Result<()> {
        let fits = check_holds_both([from, to], buffer.len())
            .and_then(|()| self.reserve(buffer, self.transpose_room([from, to], true)));
        self.0
            .admit::<T>("transpose in place on a GPU", [from, to], fits)?;
        let scratch = DeviceCarrier::take(&self.0.shared, buffer.device())?;
        let first = scratch.carrier.reach::<T>(&buffer.memory)?;
        // SAFETY: the buffer is borrowed, and holds either pencil of this grid.
        unsafe { self.0.transfer_in_place(scratch, [from, to], first) }
    }

    /// As [`Grid::update_halo`]. Collective.
    pub fn update_halo<T: GridElement>(
        self,
        pencil: &Pencil,
        buffer: &mut DeviceBuffer<T>,
        direction: Axis,
        is_periodic: bool,
    ) -> Result<()> {
        let call = HaloCall::new::<T>(HALO_UPDATE, pencil, direction, is_periodic);
        let admitted = self
            .0
            .admit_halo(call, pencil, self.prepare_halos(pencil, buffer), true)?;
        DeviceHaloUpdate::start(self.0, admitted, buffer)?.finish()
    }

    /// As [`Grid::update_halos`]. Collective.
    pub fn update_halos<T: GridElement>(
        self,
        pencil: &Pencil,
        buffer: &mut DeviceBuffer<T>,
        is_periodic: [bool; 3],
    ) -> Result<()> {
        let all = self.0.admit_halos::<T>(
            HALO_UPDATE,
            pencil,
            self.prepare_halos(pencil, buffer),
            is_periodic,
        )?;
        (all.into_iter())
            .try_for_each(|admitted| DeviceHaloUpdate::start(self.0, admitted, buffer)?.finish())
    }

    /// As [`Grid::start_halo_update`]. Collective.
    pub fn start_halo_update<T: GridElement>(
        self,
        pencil: &Pencil,
        buffer: &'a mut DeviceBuffer<T>,
        direction: Axis,
        is_periodic: bool,
    ) -> Result<DeviceHaloUpdate<'a, T>> {
        let call = HaloCall::new::<T>(HALO_UPDATE, pencil, direction, is_periodic);
        let admitted =
            self.0
                .admit_halo(call, pencil, self.prepare_halos(pencil, buffer), false)?;
        DeviceHaloUpdate::start(self.0, admitted, buffer)
    }

    /// At least what any back end needs.
    fn transpose_room(self, [from, to]: [&Pencil; 2], is_in_place: bool) -> usize {
        match self.0.shared.cut_between(from.axis, to.axis) {
            Some(_) => from.size() + to.size(),
            None => usize::from(is_in_place) * from.size(),
        }
    }

    fn prepare_halos<T: GridElement>(
        self,
        pencil: &Pencil,
        buffer: &DeviceBuffer<T>,
    ) -> Result<()> {
        pencil.check_len(buffer.len())?;
        let halos = pencil.extents().into_iter().zip(pencil.margins.halo);
        let largest = halos
            .map(|(extent, width)| pencil.size() / extent.max(1) * width)
            .max();
        self.reserve(buffer, 4 * largest.unwrap_or(0))
    }

    /// Makes room beside a buffer before the ranks agree, so that all learn of a GPU that is full.
    fn reserve<T: GridElement>(self, beside: &DeviceBuffer<T>, len: usize) -> Result<()> {
        let shared = self.0.catch_up()?;
        let mut scratch = DeviceCarrier::take(shared, beside.device())?;
        scratch.carrier.room::<T>(len)?;
        shared.return_scratch(scratch);
        Ok(())
    }
}

impl<'a, T: GridElement> DeviceHaloUpdate<'a, T> {
    /// The buffer must be the one that was admitted.
    fn start(grid: &'a Grid, admitted: Admitted, buffer: &'a mut DeviceBuffer<T>) -> Result<Self> {
        let scratch = DeviceCarrier::take(&grid.shared, buffer.device())?;
        let first = scratch.carrier.reach(&buffer.memory)?;
        // SAFETY: it holds the pencil, or there is a fault.
        let exchange = unsafe { HaloExchange::start(grid, scratch, admitted, first) }?;
        Ok(Self { buffer, exchange })
    }

    /// The buffer, whose halos are still the old ones. Kernels of your own may also write to it, since what is
    /// sent has been copied already.
    pub fn buffer(&self) -> &DeviceBuffer<T> {
        self.buffer
    }

    /// Waits for the halos and writes them. Collective.
    pub fn finish(mut self) -> Result<()> {
        self.complete()
    }

    fn complete(&mut self) -> Result<()> {
        // SAFETY: the buffer has stayed borrowed since the start.
        unsafe {
            self.exchange
                .finish(|carrier| carrier.reach(&self.buffer.memory))
        }
    }
}

impl<T: GridElement> Drop for DeviceHaloUpdate<'_, T> {
    fn drop(&mut self) {
        let _ = self.complete();
    }
}

impl<T: GridElement> std::fmt::Debug for DeviceHaloUpdate<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("DeviceHaloUpdate")
            .field(&self.exchange.call)
            .finish()
    }
}
