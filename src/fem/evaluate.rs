//! Running the terms' kernels on an assembler's local vectors.

use super::Assembler;
use super::kernel::{Job, Program, Task, Worker};
use super::term::Term;
use crate::Result;
use crate::comm::Op;
use crate::error::ModelError;
use crate::plan::{ElementMap, Plan};

/// One of each term's programs, on the current unknowns.
struct Pass<'a> {
    epoch: u64,
    terms: &'a [Term],
    program: fn(&Term) -> &Program,
    parameters: &'a [f64],
    /// The unknowns, and the direction of a product.
    sources: [&'a [f64]; 2],
    source_count: usize,
}

/// What a pass writes to.
struct Tools<'a> {
    map: &'a mut ElementMap,
    workers: &'a mut [Worker],
    forces: &'a mut [f64],
}

impl Pass<'_> {
    fn task(&self, term: usize) -> Task<'_> {
        let (cells, program) = (
            &self.terms[term].support.cells,
            (self.program)(&self.terms[term]),
        );
        Task {
            key: (self.epoch, term),
            cells,
            program,
            parameters: self.parameters,
            sources: &self.sources[..self.source_count],
        }
    }
}

impl Assembler {
    /// Collective.
    pub(super) fn energy(&mut self) -> Result<f64> {
        let (pass, Tools { map, workers, .. }) = self.pass(|term| &term.density, 1);
        let own = map.sum(workers, |worker, batch| {
            let mut sum = 0.0;
            worker.run(
                pass.task(batch.set()),
                batch.elements(),
                Job::Integrals(&mut |_, integrals| sum += integrals[0]),
            );
            sum
        })?;
        let energy = self.plan.comm().all_reduce_value(own, Op::Sum)?;
        if !energy.is_finite() {
            let fault = self
                .lowest_bad_cell()
                .map(|cell| (cell, ModelError::BadCell { cell }.into()));
            super::agree_by_id(self.plan.comm(), fault)?;
        }
        Ok(energy)
    }

    /// Leaves this rank's own contributions in `forces`. Collective.
    pub(super) fn residual(&mut self, owned: &mut [f64]) -> Result<()> {
        self.assemble_vector(|term| &term.residual, 1, owned)
    }

    /// Replaces this rank's contributions in `forces` by the sums over all ranks. Collective.
    pub(super) fn total_forces(&mut self) -> Result<()> {
        let mut totals = vec![0.0; self.whole.owned_len()];
        self.whole.reverse_add(&self.forces, &mut totals)?;
        self.whole.scatter_forward(&totals, &mut self.forces)
    }

    /// The Hessian times `direction`. Collective.
    pub(super) fn product(&mut self, owned: &mut [f64]) -> Result<()> {
        self.assemble_vector(|term| &term.product, 2, owned)
    }

    /// Collective.
    pub(super) fn hessian(&mut self, values: &mut [f64]) -> Result<()> {
        let (pass, Tools { map, workers, .. }) = self.pass(|term| &term.hessian, 1);
        map.assemble_matrix(values, workers, |worker, batch, sink| {
            worker.run(pass.task(batch.set()), batch.elements(), Job::Matrix(sink))
        })
    }

    fn assemble_vector(
        &mut self,
        program: fn(&Term) -> &Program,
        source_count: usize,
        owned: &mut [f64],
    ) -> Result<()> {
        let (
            pass,
            Tools {
                map,
                workers,
                forces,
            },
        ) = self.pass(program, source_count);
        map.assemble_vector(forces, owned, workers, |worker, batch, sink| {
            worker.run(pass.task(batch.set()), batch.elements(), Job::Vector(sink))
        })
    }

    /// The lowest input id among this rank's cells whose energy or flux is not finite.
    pub(super) fn lowest_bad_cell(&mut self) -> Option<u64> {
        let mesh = self.mesh.clone();
        let (pass, Tools { workers, .. }) = self.pass(|term| &term.residual, 1);
        let mut bad = Vec::new();
        for (index, Term { support, .. }) in pass.terms.iter().enumerate() {
            let mut note = |cell, integrals: &[f64]| {
                if !integrals.iter().all(|integral| integral.is_finite()) {
                    bad.push(mesh.blocks()[support.block].ids()[support.position(cell)]);
                }
            };
            workers[0].run(pass.task(index), &support.all(), Job::Integrals(&mut note));
        }
        bad.into_iter().min()
    }

    fn pass(
        &mut self,
        program: fn(&Term) -> &Program,
        source_count: usize,
    ) -> (Pass<'_>, Tools<'_>) {
        let pass = Pass {
            epoch: self.begin_pass(),
            terms: &self.terms,
            program,
            parameters: &self.parameters,
            sources: [&self.unknowns, &self.direction],
            source_count,
        };
        let tools = Tools {
            map: &mut self.map,
            workers: &mut self.workers,
            forces: &mut self.forces,
        };
        (pass, tools)
    }

    /// Provides a worker for each thread, and returns a number that no earlier pass had.
    pub(super) fn begin_pass(&mut self) -> u64 {
        self.workers
            .resize_with(rayon::current_num_threads(), Default::default);
        self.epoch += 1;
        self.epoch
    }
}
