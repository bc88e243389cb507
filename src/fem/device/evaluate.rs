//! Evaluating a model on a device, with the terms that stay on the CPU, on all ranks together.
//!
//! The ranks agree on each pass before they exchange its results, since a device may fail on one alone.

use std::sync::{Mutex, PoisonError};

use super::{Accelerator, Host, Job, Offsets};
use crate::Result;
use crate::comm::Op;
use crate::cuda::{Allocation, DeviceBuffer, Gathers, Mode};
use crate::error::ModelError;
use crate::fem::Assembler;
use crate::fem::evaluate::Step;
use crate::plan::Plan;

/// Where the local unknowns, and the direction of a product, have been set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::fem) enum Home {
    Host,
    Device,
}

impl Assembler {
    /// Collective.
    pub(in crate::fem) fn follow_plan_on_device(&mut self) -> Result<()> {
        match self.accelerator.as_mut().map(Mutex::get_mut) {
            Some(accelerator) => accelerator
                .unwrap_or_else(PoisonError::into_inner)
                .follow(&self.terms, &self.plan),
            None => Ok(()),
        }
    }

    fn split(&mut self) -> Result<(&mut Accelerator, Host<'_>, [&mut Vec<f64>; 3])> {
        let why = "the model has no device: call `Model::set_device` before making the assembler";
        let accelerator = self
            .accelerator
            .as_mut()
            .ok_or_else(|| ModelError::invalid(why))?;
        let host = Host {
            terms: &self.terms,
            members: &self.members,
            map: &self.map,
            parameters: &self.parameters,
            history: &self.history,
            skips_loads: self.skips_loads,
        };
        let accelerator = accelerator
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        Ok((
            accelerator,
            host,
            [&mut self.unknowns, &mut self.direction, &mut self.forces],
        ))
    }

    pub(super) fn accelerator(&mut self) -> Result<&mut Accelerator> {
        Ok(self.split()?.0)
    }

    /// The same on all ranks.
    fn has_host_terms(&self) -> bool {
        self.terms.iter().any(|term| !term.is_on_device)
    }

    /// Sets the device's local unknowns from free ones there. Collective.
    pub(super) fn load_on_device(&mut self, x: &DeviceBuffer<f64>) -> Result<()> {
        let (accelerator, host, _) = self.split()?;
        if !(accelerator.wired.offsets.as_ref())
            .is_some_and(|offsets| offsets.parameters == host.parameters)
        {
            self.refresh_offsets()?;
            self.load(&vec![0.0; self.plan.owned_len()], None)?;
            let offsets = self.offsets_for_device();
            self.accelerator()?.wired.offsets = Some(self.plan.comm().agree(offsets)?);
        }
        let Accelerator { device, wired, .. } = self.accelerator()?;
        wired.plan.scatter_forward(x, &mut wired.unknowns)?;
        let (queue, unknowns) = (&device.queue(), &wired.unknowns.memory);
        // SAFETY: the gather was made for these offsets and a local vector.
        wired.offsets.iter().try_for_each(|offsets| unsafe {
            offsets.to_unknowns.run(
                queue,
                Mode::Add,
                offsets.values.on(queue)?,
                unknowns.on(queue)?,
            )
        })
    }

    /// From the local unknowns, when the free ones are zero.
    fn offsets_for_device(&mut self) -> Result<Offsets> {
        let (accelerator, host, [unknowns, ..]) = self.split()?;
        let (mut gathers, mut values) = (Gathers::default(), Vec::new());
        for (unknown, &offset) in unknowns
            .iter()
            .enumerate()
            .filter(|(_, offset)| **offset != 0.0)
        {
            gathers.add_value(values.len(), unknown);
            values.push(offset);
        }
        Ok(Offsets {
            parameters: host.parameters.into(),
            values: Allocation::of(&accelerator.device, &values)?,
            to_unknowns: gathers.finish(&accelerator.device, unknowns.len())?,
        })
    }

    /// Copies what a job reads to the side that lacks it.
    fn copy_sources(&mut self, from: Home, job: Job) -> Result<()> {
        let (Accelerator { wired, .. }, _, [unknowns, direction, _]) = self.split()?;
        let pairs = [
            (unknowns, &mut wired.unknowns),
            (direction, &mut wired.direction),
        ];
        (pairs.into_iter().take(1 + usize::from(job == Job::Product))).try_for_each(
            |(on_host, on_device)| match from {
                Home::Host => on_device.copy_from_slice(on_host),
                Home::Device => on_device.copy_to_slice(on_host),
            },
        )
    }

    /// The same, if that side has any term.
    fn share_sources(&mut self, from: Home, job: Job) -> Result<()> {
        match from == Home::Host || self.has_host_terms() {
            true => self.copy_sources(from, job),
            false => Ok(()),
        }
    }

    /// Collective.
    pub(in crate::fem) fn energy_on_device(&mut self, step: Step, home: Home) -> Result<f64> {
        let own = self.share_sources(home, Job::Energy).and_then(|()| {
            let of_host = if self.has_host_terms() {
                self.energy_on_host(step)?
            } else {
                0.0
            };
            let (accelerator, host, _) = self.split()?;
            Ok(of_host + accelerator.energy(host, step)?)
        });
        let comm = self.plan.comm().clone();
        let energy = comm.all_reduce_value(comm.agree(own)?, Op::Sum)?;
        if !energy.is_finite() {
            comm.agree(self.copy_sources(home, Job::Energy))?;
            self.blame_cell(step)?;
        }
        Ok(energy)
    }

    /// Leaves this rank's own terms in the device's local forces. Collective.
    pub(super) fn forces_on_device(&mut self, step: Step, job: Job, home: Home) -> Result<()> {
        let (mut outcome, mut mode) = (self.share_sources(home, job), Mode::Set);
        if self.has_host_terms() {
            let sources = 1 + usize::from(job == Job::Product);
            outcome = outcome.and(self.vector_on_host(
                step,
                sources,
                &mut vec![0.0; self.plan.owned_len()],
            ));
            let (accelerator, _, [.., forces]) = self.split()?;
            (outcome, mode) = (
                outcome.and(accelerator.wired.forces.copy_from_slice(forces)),
                Mode::Add,
            );
        }
        let (accelerator, host, [.., forces]) = self.split()?;
        let outcome = outcome.and_then(|()| accelerator.vector(host, step, job, mode));
        let outcome = outcome.and_then(|()| match home {
            Home::Host => accelerator.wired.forces.copy_to_slice(forces),
            Home::Device => Ok(()),
        });
        self.plan.comm().agree(outcome)
    }

    /// For vectors on the host. Collective.
    pub(in crate::fem) fn vector_from_device(
        &mut self,
        step: Step,
        job: Job,
        owned: &mut [f64],
    ) -> Result<()> {
        self.forces_on_device(step, job, Home::Host)?;
        self.plan.reverse_add(&self.forces, owned)
    }

    /// `room` is as long as the values, if any term is on the host. Collective.
    pub(super) fn jacobian_on_device(
        &mut self,
        step: Step,
        home: Home,
        room: &mut [f64],
        values: &mut DeviceBuffer<f64>,
    ) -> Result<()> {
        let (mut outcome, mut mode) = (self.share_sources(home, Job::Hessian), Mode::Set);
        if self.has_host_terms() {
            outcome = outcome.and(self.jacobian_on_host(step, room));
            // Those have reached their owners already.
            room[self.plan.owned_nnz()?..].fill(0.0);
            outcome = outcome.and(
                self.accelerator()?
                    .wired
                    .plan
                    .check_value_count(values.len()),
            );
            (outcome, mode) = (
                outcome.and_then(|()| values.copy_from_slice(room)),
                Mode::Add,
            );
        }
        let (accelerator, host, _) = self.split()?;
        let outcome = outcome.and_then(|()| accelerator.matrix(host, step, mode, values));
        self.plan.comm().agree(outcome)?;
        self.accelerator()?.wired.plan.reduce_ghost_rows(values)
    }

    pub(super) fn room_for_host_terms(&self) -> Result<Vec<f64>> {
        Ok(vec![
            0.0;
            if self.has_host_terms() {
                self.plan.sparsity()?.value_count()
            } else {
                0
            }
        ])
    }

    /// For values on the host. Collective.
    pub(in crate::fem) fn jacobian_from_device(
        &mut self,
        step: Step,
        values: &mut [f64],
    ) -> Result<()> {
        let Accelerator { device, wired, .. } = self.accelerator()?;
        let kept = (wired.plan.check_value_count(values.len())).and_then(|()| {
            wired
                .values
                .take()
                .map_or_else(|| DeviceBuffer::zeros(device, values.len()), Ok)
        });
        let mut kept = self.plan.comm().agree(kept)?;
        self.jacobian_on_device(step, Home::Host, values, &mut kept)?;
        let copied = kept.copy_to_slice(values);
        self.accelerator()?.wired.values = Some(kept);
        copied
    }
}
