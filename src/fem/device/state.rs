//! The energy and its derivatives for unknowns that are on a device.

use std::cell::RefCell;

use super::Job;
use super::evaluate::Home;
use crate::Result;
use crate::cuda::DeviceBuffer;
use crate::fem::Assembler;
use crate::fem::evaluate::Step;

/// Like a [`State`](crate::fem::State), with all vectors and matrix values on the model's device.
/// [`Assembler::at_device`] makes one.
///
/// Only ghosts' values cross to the host, and only without a GPU-aware MPI, unless the model has
/// terms that stay on the CPU. A call may return before its results are computed.
#[derive(Debug)]
pub struct DeviceState<'a> {
    /// Calls change only its scratch space.
    assembler: RefCell<&'a mut Assembler>,
}

impl Assembler {
    /// As [`at`](Self::at), for a model that [has a device](crate::fem::Model::set_device). Collective.
    pub fn at_device(&mut self, x: &DeviceBuffer<f64>) -> Result<DeviceState<'_>> {
        self.load_on_device(x)?;
        Ok(DeviceState {
            assembler: RefCell::new(self),
        })
    }
}

impl DeviceState<'_> {
    /// As [`State::energy`](crate::fem::State::energy). Collective.
    pub fn energy(&self) -> Result<f64> {
        self.assembler
            .borrow_mut()
            .energy_on_device(Step::Trial, Home::Device)
    }

    /// As [`State::residual`](crate::fem::State::residual). Collective.
    pub fn residual(&self, residual: &mut DeviceBuffer<f64>) -> Result<()> {
        self.vector(Job::Residual, residual)
    }

    /// As [`State::jacobian`](crate::fem::State::jacobian), with the values in the same order. Collective.
    pub fn jacobian(&self, values: &mut DeviceBuffer<f64>) -> Result<()> {
        let assembler = &mut **self.assembler.borrow_mut();
        let mut room = assembler.room_for_host_terms()?;
        assembler.jacobian_on_device(Step::Trial, Home::Device, &mut room, values)
    }

    /// As [`State::jacobian_product`](crate::fem::State::jacobian_product). Collective.
    pub fn jacobian_product(
        &self,
        direction: &DeviceBuffer<f64>,
        product: &mut DeviceBuffer<f64>,
    ) -> Result<()> {
        let scattered = {
            let mut assembler = self.assembler.borrow_mut();
            let wired = &mut assembler.accelerator()?.wired;
            let scattered = wired.plan.scatter_forward(direction, &mut wired.direction);
            if scattered.is_err() {
                // No other rank may carry on with plausible numbers.
                wired
                    .direction
                    .copy_from_slice(&vec![f64::NAN; wired.direction.len()])?;
            }
            scattered
        };
        scattered.and(self.vector(Job::Product, product))
    }

    /// Collective.
    fn vector(&self, job: Job, owned: &mut DeviceBuffer<f64>) -> Result<()> {
        let assembler = &mut **self.assembler.borrow_mut();
        assembler.forces_on_device(Step::Trial, job, Home::Device)?;
        let wired = &mut assembler.accelerator()?.wired;
        wired.plan.reverse_add(&wired.forces, owned)
    }
}
