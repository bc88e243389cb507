//! Running the terms' kernels on an assembler's local vectors.

use super::Assembler;
use super::history::Memory;
use super::kernel::Pass;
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
    pub terms: &'a [Term],
    pub history: &'a Memory,
    pub workers: &'a mut [Worker],
    map: &'a mut ElementMap,
    forces: &'a mut [f64],
}

impl Assembler {
    /// Collective.
    pub(super) fn energy(&mut self, step: Step) -> Result<f64> {
        let own = self.with_pass(
            step,
            1,
            |pass,
             Tools {
                 terms,
                 map,
                 workers,
                 ..
             }| {
                map.sum(workers, |worker, batch| {
                    terms[batch.set()].energy(worker, pass, batch.elements())
                })
            },
        );
        let own = self.share_panic(own)?;
        let energy = self.plan.comm().all_reduce_value(own, Op::Sum)?;
        if !energy.is_finite() {
            let cell = self.lowest_bad_cell(step);
            super::agree_on_cell(self.plan.comm(), cell)?;
        }
        Ok(energy)
    }

    /// Leaves this rank's own contributions in `forces`. Collective.
    pub(super) fn residual(&mut self, step: Step, owned: &mut [f64]) -> Result<()> {
        self.assemble_vector(step, 1, owned)
    }

    /// Replaces this rank's contributions in `forces` by the sums over all ranks. Collective.
    pub(super) fn total_forces(&mut self) -> Result<()> {
        super::sum_over_ranks(&self.whole, &mut self.forces)
    }

    /// The Jacobian times `direction`. Collective.
    pub(super) fn product(&mut self, step: Step, owned: &mut [f64]) -> Result<()> {
        self.assemble_vector(step, 2, owned)
    }

    /// Collective.
    pub(super) fn hessian(&mut self, step: Step, values: &mut [f64]) -> Result<()> {
        let outcome = self.with_pass(
            step,
            1,
            |pass,
             Tools {
                 terms,
                 map,
                 workers,
                 ..
             }| {
                map.assemble_matrix(values, workers, |worker, batch, sink| {
                    terms[batch.set()].matrix(worker, pass, batch.elements(), sink)
                })
            },
        );
        self.share_panic(outcome)
    }

    fn assemble_vector(
        &mut self,
        step: Step,
        source_count: usize,
        owned: &mut [f64],
    ) -> Result<()> {
        let outcome = self.with_pass(
            step,
            source_count,
            |pass,
             Tools {
                 terms,
                 map,
                 workers,
                 forces,
                 ..
             }| {
                map.assemble_vector(forces, owned, workers, |worker, batch, sink| {
                    terms[batch.set()].vector(worker, pass, batch.elements(), sink)
                })
            },
        );
        self.share_panic(outcome)
    }

    /// The lowest input id among this rank's cells whose energy or flux is not finite.
    pub(super) fn lowest_bad_cell(&mut self, step: Step) -> Option<u64> {
        self.with_pass(step, 1, |pass, Tools { terms, workers, .. }| {
            let search =
                |term: &Term| Error::catch(0, || Ok(term.lowest_bad_cell(&mut workers[0], pass)));
            terms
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
        let pass = Pass {
            epoch: self.epoch,
            parameters: &self.parameters,
            sources: &[&self.unknowns[..], &self.direction[..]][..source_count],
            previous,
            updated,
        };
        let tools = Tools {
            terms: &self.terms,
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
