//! A plan's exchanges for arrays on a GPU.

mod route;

use std::sync::Arc;

use super::placement::{Placement, Targets};
use super::shared::Shared;
use super::{Plan, check};
use crate::Result;
use crate::cuda::{Allocation, Device, DeviceBuffer, Gather, Gathers, Mode, Queue};
use route::DeviceRoute;

/// Does what a [`Plan`] does, with the same arrays in [`DeviceBuffer`]s.
///
/// Values are packed and added on the device. They go to MPI as they are if that
/// [is GPU-aware](crate::comm::Comm::is_gpu_aware), and otherwise through pinned memory. The allreduce plan
/// sums on the host.
#[derive(Debug)]
pub struct DevicePlan {
    plan: Arc<Shared>,
    device: Device,
    /// From the owned rows and from the ghosts to a local vector, and back.
    spreads: [Gather; 2],
    sums: [Gather; 2],
    ghosts: Allocation,
    route: DeviceRoute,
    /// From the pattern's entries to the owned rows and the ghost rows, and the way of those.
    matrix: Option<([Gather; 2], DeviceRoute)>,
}

impl DevicePlan {
    /// Copies a plan's routes to a device. Collective.
    pub fn new(plan: &dyn Plan, device: &Device) -> Result<Self> {
        plan.comm().agree(Self::build(plan.shared(), device))
    }

    fn build(plan: &Arc<Shared>, device: &Device) -> Result<Self> {
        let (vectors, owned_len) = (&plan.vectors, plan.owned_len());
        let spread = |targets: &Targets| {
            let mut gathers = Gathers::default();
            targets.for_each(|local, row| gathers.add_value(row, local));
            gathers.finish(device, vectors.local_len)
        };
        let sum = |targets: &Targets, len| {
            let mut gathers = Gathers::default();
            targets.for_each(|source, target| gathers.add_value(source, target));
            gathers.finish(device, len)
        };
        let sums = |Placement { owned, ghosts, .. }: &Placement,
                    [owned_len, ghost_len]: [usize; 2]|
         -> Result<_> { Ok([sum(owned, owned_len)?, sum(ghosts, ghost_len)?]) };
        let matrix = plan.matrix.as_ref().map(|(sparsity, route)| -> Result<_> {
            let lens = [
                sparsity.owned_nnz(),
                sparsity.value_count() - sparsity.owned_nnz(),
            ];
            Ok((
                sums(&sparsity.entries, lens)?,
                DeviceRoute::new(plan, route, device, lens, false)?,
            ))
        });
        let lens = [owned_len, vectors.ghost_len];
        Ok(Self {
            plan: Arc::clone(plan),
            device: device.clone(),
            spreads: [
                spread(&vectors.placement.owned)?,
                spread(&vectors.placement.ghosts)?,
            ],
            sums: sums(&vectors.placement, lens)?,
            ghosts: Allocation::new(device, vectors.ghost_len * size_of::<f64>())?,
            route: DeviceRoute::new(plan, &vectors.route, device, lens, true)?,
            matrix: matrix.transpose()?,
        })
    }

    /// As [`Plan::scatter_forward`]. Collective.
    pub fn scatter_forward(
        &mut self,
        owned: &DeviceBuffer<f64>,
        local: &mut DeviceBuffer<f64>,
    ) -> Result<()> {
        let queue = &self.device.queue();
        let [to, from] = match self.admit_vectors(queue, local, owned) {
            Ok(addresses) => addresses,
            Err(fault) => return self.plan.spoil_forward(Err(fault)),
        };
        let ghosts = self.ghosts.on(queue)?;
        // SAFETY: the lengths are the plan's, and the arrays are distinct.
        let outcome = unsafe {
            let spread_owned = || self.spreads[0].run(queue, Mode::Set, from, to);
            (self.route.forward(
                queue,
                (&self.plan, &self.plan.vectors.route),
                owned,
                ghosts,
                spread_owned,
            ))
            .and_then(|()| self.spreads[1].run(queue, Mode::Add, ghosts, to))
        };
        self.plan.conclude(outcome)
    }

    /// As [`Plan::reverse_add`]. Collective.
    pub fn reverse_add(
        &mut self,
        local: &DeviceBuffer<f64>,
        owned: &mut DeviceBuffer<f64>,
    ) -> Result<()> {
        let queue = &self.device.queue();
        let [from, to] = match self.admit_vectors(queue, local, owned) {
            Ok(addresses) => addresses,
            Err(fault) => return self.plan.spoil_reverse_add(Err(fault)),
        };
        let ghosts = self.ghosts.on(queue)?;
        // SAFETY: the lengths are the plan's, and the arrays are distinct.
        let outcome = unsafe {
            let sum_owned = || self.sums[0].run(queue, Mode::Set, from, to);
            (self.sums[1].run(queue, Mode::Set, from, ghosts)).and_then(|()| {
                self.route.reverse(
                    queue,
                    (&self.plan, &self.plan.vectors.route),
                    [to, ghosts],
                    sum_owned,
                )
            })
        };
        self.plan.conclude(outcome)
    }

    /// As [`Plan::reverse_add_matrix`]. Collective.
    pub fn reverse_add_matrix(
        &mut self,
        entries: &DeviceBuffer<f64>,
        values: &mut DeviceBuffer<f64>,
    ) -> Result<()> {
        let (queue, sparsity) = (&self.device.queue(), self.plan.sparsity()?);
        let placed = (|| {
            let from = self.admit(
                queue,
                "array of pattern values",
                sparsity.entry_count,
                entries,
            )?;
            let to = self.admit_values(queue, values)?;
            let firsts = [to, to + (sparsity.owned_nnz() * size_of::<f64>()) as u64];
            let mut sums = self.matrix.iter().flat_map(|(sums, _)| sums).zip(firsts);
            // SAFETY: the lengths are the plan's, and the arrays are distinct.
            sums.try_for_each(|(sum, to)| unsafe { sum.run(queue, Mode::Set, from, to) })
        })();
        match placed {
            Ok(()) => self.reduce_ghost_rows(values),
            fault => self.plan.spoil_matrix(fault),
        }
    }

    /// Adds the ghost rows of matrix `values` to their owners' rows. Collective.
    pub(crate) fn reduce_ghost_rows(&mut self, values: &mut DeviceBuffer<f64>) -> Result<()> {
        let (queue, (sparsity, route)) = (&self.device.queue(), self.plan.matrix()?);
        let (owned, on_device) = match (self.admit_values(queue, values), &mut self.matrix) {
            (Ok(owned), Some((_, on_device))) => (owned, on_device),
            (fault, _) => return self.plan.spoil_matrix(fault.map(drop)),
        };
        let ghosts = owned + (sparsity.owned_nnz() * size_of::<f64>()) as u64;
        // SAFETY: the length is the plan's.
        self.plan.conclude(unsafe {
            on_device.reverse(queue, (&self.plan, route), [owned, ghosts], || Ok(()))
        })
    }

    pub(crate) fn check_value_count(&self, count: usize) -> Result<()> {
        check::length(
            &self.plan.comm,
            "array of matrix values",
            self.plan.sparsity()?.value_count(),
            count,
        )
    }

    fn admit_values(&self, queue: &Arc<Queue>, values: &DeviceBuffer<f64>) -> Result<u64> {
        self.check_value_count(values.len())?;
        values.memory.on(queue)
    }

    fn admit_vectors(
        &self,
        queue: &Arc<Queue>,
        local: &DeviceBuffer<f64>,
        owned: &DeviceBuffer<f64>,
    ) -> Result<[u64; 2]> {
        Ok([
            self.admit(queue, "local vector", self.plan.vectors.local_len, local)?,
            self.admit(queue, "owned vector", self.plan.owned_len(), owned)?,
        ])
    }

    /// The buffer's address, if it fits.
    fn admit(
        &self,
        queue: &Arc<Queue>,
        what: &str,
        len: usize,
        buffer: &DeviceBuffer<f64>,
    ) -> Result<u64> {
        check::length(&self.plan.comm, what, len, buffer.len())?;
        buffer.memory.on(queue)
    }
}
