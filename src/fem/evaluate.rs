//! Running the terms' kernels on an assembler's local vectors.

use super::Assembler;
#[cfg(feature = "cuda")]
use super::device::{Home, Job};
use super::history::Memory;
use super::kernel::Pass;
use super::sets::Sets;
use super::term::{Code, Term, Worker};
use crate::comm::Op;
use crate::plan::{ElementMap, Plan};
use crate::{Error, Result};

/// Which step the unknowns are the end of, and so which history the formulas start from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Trial,
    Accepted,
}

/// The rest of an assembler during a pass.
pub(super) struct Tools<'a> {
    pub sets: Sets<'a>,
    pub history: &'a Memory,
    pub workers: &'a mut [Worker],
    map: &'a mut ElementMap,
    forces: &'a mut [f64],
}

impl Assembler {
    /// Collective.
    pub(super) fn energy(&mut self, step: Step) -> Result<f64> {
        #[cfg(feature = "cuda")]
        if self.accelerator.is_some() {
            return self.energy_on_device(step, Home::Host);
        }
        let own = self.energy_on_host(step);
        let own = self.share_panic(own)?;
        let energy = self.plan.comm().all_reduce_value(own, Op::Sum)?;
        if !energy.is_finite() {
            self.blame_cell(step)?;
        }
        Ok(energy)
    }

    /// That of this rank's terms on the CPU.
    pub(super) fn energy_on_host(&mut self, step: Step) -> Result<f64> {
        self.with_pass(step, 1, |pass, tools| {
            (tools.map).sum(tools.workers, |worker, batch| {
                tools.sets.energy(worker, pass, batch)
            })
        })
    }

    /// Fails with a cell that is not finite, if any rank has one. Collective.
    pub(super) fn blame_cell(&mut self, step: Step) -> Result<()> {
        let cell = self.lowest_bad_cell(step);
        super::agree_on_cell(self.plan.comm(), cell)
    }

    /// Leaves this rank's own contributions in `forces`. Collective.
    pub(super) fn residual(&mut self, step: Step, owned: &mut [f64]) -> Result<()> {
        #[cfg(feature = "cuda")]
        if self.accelerator.is_some() {
            return self.vector_from_device(step, Job::Residual, owned);
        }
        self.vector_on_host(step, 1, owned)
    }

    /// Replaces this rank's contributions in `forces` by the sums over all ranks. Collective.
    pub(super) fn total_forces(&mut self) -> Result<()> {
        super::sum_over_ranks(&self.whole, &mut self.forces)
    }

    /// The Jacobian times `direction`. Collective.
    pub(super) fn product(&mut self, step: Step, owned: &mut [f64]) -> Result<()> {
        #[cfg(feature = "cuda")]
        if self.accelerator.is_some() {
            return self.vector_from_device(step, Job::Product, owned);
        }
        self.vector_on_host(step, 2, owned)
    }

    /// Collective.
    pub(super) fn jacobian(&mut self, step: Step, values: &mut [f64]) -> Result<()> {
        #[cfg(feature = "cuda")]
        if self.accelerator.is_some() {
            return self.jacobian_from_device(step, values);
        }
        self.jacobian_on_host(step, values)
    }

    /// That of the terms on the CPU. Collective.
    pub(super) fn jacobian_on_host(&mut self, step: Step, values: &mut [f64]) -> Result<()> {
        let outcome = self.with_pass(step, 1, |pass, tools| {
            tools
                .map
                .assemble_matrix(values, tools.workers, |worker, batch, sink| {
                    tools.sets.matrix(worker, pass, batch, sink)
                })
        });
        self.share_panic(outcome)
    }

    /// That of the terms on the CPU. Collective.
    pub(super) fn vector_on_host(
        &mut self,
        step: Step,
        source_count: usize,
        owned: &mut [f64],
    ) -> Result<()> {
        let outcome = self.with_pass(step, source_count, |pass, tools| {
            tools
                .map
                .assemble_vector(tools.forces, owned, tools.workers, |worker, batch, sink| {
                    tools.sets.vector(worker, pass, batch, sink)
                })
        });
        self.share_panic(outcome)
    }

    /// The lowest input id among this rank's cells whose energy or flux is not finite.
    pub(super) fn lowest_bad_cell(&mut self, step: Step) -> Option<u64> {
        self.with_pass(step, 1, |pass, Tools { sets, workers, .. }| {
            let search =
                |term: &Term| Error::catch(0, || Ok(term.lowest_bad_cell(&mut workers[0], pass)));
            sets.terms
                .iter()
                .map(search)
                .filter_map(Result::unwrap_or_default)
                .min()
        })
    }

    /// Runs a job on the unknowns, and with a second source on the direction too.
    pub(super) fn with_pass<T>(
        &mut self,
        step: Step,
        source_count: usize,
        job: impl FnOnce(Pass<'_>, Tools<'_>) -> T,
    ) -> T {
        self.workers
            .resize_with(rayon::current_num_threads(), Default::default);
        self.epoch += 1;
        let [previous, updated] = self.history.around(step);
        let sources = &[&self.unknowns[..], &self.direction[..]][..source_count];
        self.contacts.load(step, sources);
        let pass = Pass {
            epoch: self.epoch,
            parameters: &self.parameters,
            sources,
            paired: &self.contacts.paired,
            previous,
            updated,
        };
        let tools = Tools {
            sets: Sets {
                terms: &self.terms,
                members: &self.members,
                pairings: &self.contacts.pairings,
                skips_loads: self.skips_loads,
            },
            history: &self.history,
            workers: &mut self.workers,
            map: &mut self.map,
            forces: &mut self.forces,
        };
        job(pass, tools)
    }

    /// Only the caller's kernels can fail on one rank, so other models send nothing. Collective.
    fn share_panic<T>(&self, outcome: Result<T>) -> Result<T> {
        if self
            .terms
            .iter()
            .any(|term| matches!(term.code, Code::Plain(_)))
        {
            self.plan.comm().agree(outcome)
        } else {
            outcome
        }
    }
}
