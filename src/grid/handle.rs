//! A grid: its making, its queries, and the order of its operations.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::carrier::{Carrier, HostCarrier};
use super::decomposition::{Decomposition, Place, shift};
use super::scratch::Scratch;
use super::{Axis, GridConfig, Margins, Pencil};
use crate::Result;
use crate::comm::{Comm, Event, Job, Stream};
use crate::error::{CommError, GridError};

/// A 3-D grid that is cut into [pencils](Pencil) over the ranks of a communicator.
///
/// It holds no values, only its own duplicate of the communicator and scratch space. Its collective
/// calls take effect in the order in which they are made, [queued](Self::queue) or not. Dropping it is collective.
///
/// ```
/// use halofem::grid::{Axis, Grid, GridConfig};
///
/// let ranks = halofem::comm::Threads::new(2).run(|comm| -> halofem::Result<()> {
///     let grid = Grid::new(comm, GridConfig::new([4, 6, 8]).with_process_grid([2, 1]))?;
///     let (along_x, along_y) = (grid.pencil(Axis::X), grid.pencil(Axis::Y));
///     let heights = along_x.sample(|[_, y, _]| y as f64);
///     assert_eq!(grid.transposed(&along_x, &heights, &along_y)?[[0, 5, 0]], 5.0);
///     Ok(())
/// });
/// assert!(ranks.iter().all(Result::is_ok));
/// ```
#[derive(Debug)]
pub struct Grid {
    pub(super) shared: Arc<Shared>,
    /// The end of the latest job that was queued.
    queued: Mutex<Option<Event>>,
}

#[derive(Debug)]
pub(super) struct Shared {
    pub comm: Comm,
    /// The ranks that differ from this one in one coordinate, which is their rank there.
    pub lines: [Comm; 2],
    pub config: GridConfig,
    pub decomposition: Decomposition,
    pub place: Place,
    /// An operation takes one out, so that another can start while it is in flight.
    pub idle: Mutex<Vec<Scratch<HostCarrier>>>,
    #[cfg(feature = "cuda")]
    pub idle_on_device: Mutex<Vec<Scratch<super::device::DeviceCarrier>>>,
}

impl Grid {
    /// A grid whose configuration has a process grid. Collective.
    pub fn new(comm: &Comm, config: GridConfig) -> Result<Self> {
        comm.confirm(&format!("making a grid of {config:?}"), Ok(()))?;
        config.check_geometry(comm.size())?;
        let why = "there is none: set one, or have `Grid::tuned` choose it";
        let parts = (config.process_grid).ok_or_else(|| GridError::invalid("process grid", why))?;
        config.transpose_backend.check()?;
        config.halo_backend.check()?;
        let decomposition = Decomposition::new(&config, parts);
        for axis in Axis::ALL {
            let _fits = Pencil::new(decomposition, comm.rank(), axis, Axis::ALL)
                .with_margins(Margins::default())?;
        }
        let place = decomposition.place_of(comm.rank());
        let line = |cut: usize| comm.split(place[1 - cut] as u32, place[cut] as i32);
        Ok(Self::around(Arc::new(Shared {
            comm: comm.duplicate()?,
            lines: [line(0)?, line(1)?],
            config,
            decomposition,
            place,
            idle: Mutex::default(),
            #[cfg(feature = "cuda")]
            idle_on_device: Mutex::default(),
        })))
    }

    fn around(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            queued: Mutex::default(),
        }
    }

    /// A copy of the configuration in force, with what tuning has chosen.
    pub fn config(&self) -> GridConfig {
        self.shared.config.clone()
    }

    /// This rank's coordinates in the process grid.
    pub fn place(&self) -> [usize; 2] {
        self.shared.place
    }

    /// This rank's pencil that spans an axis, without [margins](Pencil::with_margins).
    pub fn pencil(&self, axis: Axis) -> Pencil {
        let Shared {
            comm,
            config,
            decomposition,
            ..
        } = &*self.shared;
        Pencil::new(*decomposition, comm.rank(), axis, config.order_of(axis))
    }

    /// Any rank's, to gather or to write values. Operations take only this rank's own.
    pub fn pencil_of(&self, rank: usize, axis: Axis) -> Result<Pencil> {
        let Shared {
            comm,
            config,
            decomposition,
            ..
        } = &*self.shared;
        if rank >= comm.size() {
            return Err(CommError::NoSuchRank {
                rank,
                size: comm.size(),
            }
            .into());
        }
        Ok(Pencil::new(
            *decomposition,
            rank,
            axis,
            config.order_of(axis),
        ))
    }

    /// The rank whose pencil for `axis` is so many parts away in a direction. Past an edge there is
    /// none, unless the direction is periodic.
    pub fn shifted_rank(
        &self,
        axis: Axis,
        direction: Axis,
        by: isize,
        is_periodic: bool,
    ) -> Option<usize> {
        let (decomposition, mut place) = (&self.shared.decomposition, self.place());
        match axis.cut_of(direction) {
            Some(cut) => place[cut] = shift(place[cut], decomposition.parts[cut], by, is_periodic)?,
            None => _ = shift(0, 1, by, is_periodic)?,
        }
        Some(decomposition.rank_at(place))
    }

    /// Queues transposes or halo updates on a stream from [`Comm::stream`]. The job owns its arrays, and
    /// can hand them back as its value. Collective.
    ///
    /// It starts after the stream's earlier jobs and after this grid's, on any stream. The grid's
    /// later collective calls wait for it.
    pub fn queue<T: Send + 'static>(
        &self,
        stream: &Stream,
        job: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Job<T> {
        let (earlier, grid) = (
            lock(&self.queued).take(),
            Self::around(Arc::clone(&self.shared)),
        );
        earlier.inspect(|earlier| stream.wait_for(earlier));
        let job = stream.submit(move || job(&grid));
        *lock(&self.queued) = Some(job.event().clone());
        job
    }

    /// Waits for the queued jobs.
    pub(super) fn catch_up(&self) -> Result<&Shared> {
        let latest = lock(&self.queued).clone();
        latest.map_or(Ok(()), |latest| latest.wait())?;
        Ok(&self.shared)
    }

    /// A pencil fits any grid that is cut and ordered alike.
    pub(super) fn check_pencil(&self, what: &str, pencil: &Pencil) -> Result<()> {
        if self
            .pencil(pencil.axis)
            .with_margins(pencil.margins)
            .as_ref()
            != Ok(pencil)
        {
            let why = format!(
                "on rank {} it is another grid's or another rank's",
                self.shared.comm.rank()
            );
            return Err(GridError::invalid(what, why));
        }
        Ok(())
    }
}

impl Shared {
    pub fn take_scratch(&self) -> Scratch<HostCarrier> {
        (lock(&self.idle).pop())
            .unwrap_or_else(|| Scratch::new(&self.comm, HostCarrier::new(&self.lines)))
    }

    /// Nothing may be in flight.
    pub fn return_scratch<C: Carrier>(&self, scratch: Scratch<C>) {
        lock(C::idle(self)).push(scratch);
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
