//! The energy and its derivatives for given unknowns.

use super::kernel::{Job, Program, Task, Worker};
use super::term::Term;
use super::{Assembler, Field};
use crate::Result;
use crate::comm::Op;
use crate::error::ModelError;
use crate::plan::Plan;

/// A model with a value for every unknown, ghosts included. [`Assembler::at`] makes one.
///
/// Nothing is remembered from one call to the next.
#[derive(Debug)]
pub struct State<'a> {
    pub(super) assembler: &'a mut Assembler,
}

/// One of each term's programs, on the current unknowns.
pub(super) struct Pass<'a> {
    pub epoch: u64,
    pub terms: &'a [Term],
    pub program: fn(&Term) -> &Program,
    pub parameters: &'a [f64],
    pub sources: &'a [&'a [f64]],
}

impl Pass<'_> {
    pub fn task(&self, term: usize) -> Task<'_> {
        let (cells, program) = (
            &self.terms[term].support.cells,
            (self.program)(&self.terms[term]),
        );
        Task {
            key: (self.epoch, term),
            cells,
            program,
            parameters: self.parameters,
            sources: self.sources,
        }
    }
}

impl<'a> State<'a> {
    pub(super) fn new(assembler: &'a mut Assembler) -> Self {
        assembler
            .workers
            .resize_with(rayon::current_num_threads(), Worker::default);
        Self { assembler }
    }

    /// The energy on all ranks. It is an error, which names a cell, if it is not finite. Collective.
    pub fn energy(&mut self) -> Result<f64> {
        let epoch = self.next_epoch();
        let Assembler {
            terms,
            map,
            workers,
            parameters,
            unknowns,
            plan,
            ..
        } = &mut *self.assembler;
        let pass = Pass {
            epoch,
            terms,
            program: |term| &term.density,
            parameters,
            sources: &[unknowns],
        };
        let own = map.sum(workers, |worker, batch| {
            let mut sum = 0.0;
            worker.run(
                pass.task(batch.set()),
                batch.elements(),
                Job::Integrals(&mut |_, integrals| sum += integrals[0]),
            );
            sum
        })?;
        let energy = plan.comm().all_reduce_value(own, Op::Sum)?;
        if !energy.is_finite() {
            let fault = self
                .lowest_bad_cell()
                .map(|cell| (cell, ModelError::BadCell { cell }.into()));
            super::agree_by_id(self.assembler.plan.comm(), fault)?;
        }
        Ok(energy)
    }

    /// Sets an owned vector to the energy's gradient. A cell whose energy is not finite makes its
    /// entries NaN. Collective.
    pub fn residual(&mut self, residual: &mut [f64]) -> Result<()> {
        self.assemble_vector(|term| &term.residual, 1, residual)
    }

    /// Sets an owned vector to the Hessian times another, without a matrix. Collective.
    pub fn hessian_product(&mut self, direction: &[f64], product: &mut [f64]) -> Result<()> {
        let scattered = self
            .assembler
            .plan
            .scatter_forward(direction, &mut self.assembler.direction);
        if scattered.is_err() {
            self.assembler.direction.fill(f64::NAN);
        }
        scattered.and(self.product_with_local_direction(product))
    }

    /// Sets the matrix values of the assembler's plan to the energy's Hessian. Collective.
    pub fn hessian(&mut self, values: &mut [f64]) -> Result<()> {
        let epoch = self.next_epoch();
        let Assembler {
            terms,
            map,
            workers,
            parameters,
            unknowns,
            ..
        } = &mut *self.assembler;
        let pass = Pass {
            epoch,
            terms,
            program: |term| &term.hessian,
            parameters,
            sources: &[unknowns],
        };
        map.assemble_matrix(values, workers, |worker, batch, sink| {
            worker.run(pass.task(batch.set()), batch.elements(), Job::Matrix(sink))
        })
    }

    /// The energy's gradient, summed over the nodes of a group. At a solution, this is the force
    /// that the constraints there apply to the body. Collective.
    pub fn reaction<F: Field>(&mut self, field: F, group: &str) -> Result<F::Numbers> {
        let selection = self.assembler.names.select(field)?;
        let mesh = self.assembler.mesh.clone();
        let nodes = mesh.group(group)?.nodes();
        self.residual(&mut vec![0.0; self.assembler.plan.owned_len()])?;
        let Assembler { whole, forces, .. } = &mut *self.assembler;
        let mut totals = vec![0.0; whole.owned_len()];
        whole.reverse_add(forces, &mut totals)?;
        whole.scatter_forward(&totals, forces)?;
        let layout = whole.layout();
        let own: Vec<f64> = (selection.components)
            .map(|component| {
                let unknowns = nodes
                    .iter()
                    .map(|&node| layout.fields()[selection.field].index(node, component));
                unknowns
                    .filter(|&unknown| layout.is_owned(unknown))
                    .map(|unknown| forces[unknown as usize])
                    .sum()
            })
            .collect();
        let mut reaction = [bytemuck::Zeroable::zeroed()];
        whole
            .comm()
            .all_reduce(&own, bytemuck::cast_slice_mut(&mut reaction), Op::Sum)?;
        Ok(reaction[0])
    }

    /// A field's value at each of this rank's nodes, in the order of the mesh.
    pub fn values<F: Field>(&self, field: F) -> Result<Vec<F::Numbers>> {
        let selection = self.assembler.names.select(field)?;
        let layout = self.assembler.whole.layout().fields()[selection.field];
        let nodes = self.assembler.unknowns[layout.range()].chunks_exact(layout.components());
        Ok(nodes
            .map(|node| bytemuck::cast_slice(&node[selection.components.clone()])[0])
            .collect())
    }

    pub(super) fn product_with_local_direction(&mut self, product: &mut [f64]) -> Result<()> {
        self.assemble_vector(|term| &term.product, 2, product)
    }

    fn assemble_vector(
        &mut self,
        program: fn(&Term) -> &Program,
        source_count: usize,
        owned: &mut [f64],
    ) -> Result<()> {
        let epoch = self.next_epoch();
        let Assembler {
            terms,
            map,
            workers,
            parameters,
            unknowns,
            direction,
            forces,
            ..
        } = &mut *self.assembler;
        let pass = Pass {
            epoch,
            terms,
            program,
            parameters,
            sources: &[&**unknowns, direction][..source_count],
        };
        map.assemble_vector(forces, owned, workers, |worker, batch, sink| {
            worker.run(pass.task(batch.set()), batch.elements(), Job::Vector(sink))
        })
    }

    /// The lowest input id among this rank's cells whose energy or flux is not finite.
    pub(super) fn lowest_bad_cell(&mut self) -> Option<u64> {
        let epoch = self.next_epoch();
        let Assembler {
            terms,
            workers,
            parameters,
            unknowns,
            mesh,
            ..
        } = &mut *self.assembler;
        let pass = Pass {
            epoch,
            terms,
            program: |term| &term.residual,
            parameters,
            sources: &[unknowns],
        };
        let mut bad = Vec::new();
        for (index, Term { support, .. }) in terms.iter().enumerate() {
            let mut note = |cell, integrals: &[f64]| {
                if !integrals.iter().all(|integral| integral.is_finite()) {
                    bad.push(mesh.blocks()[support.block].ids()[support.position(cell)]);
                }
            };
            workers[0].run(pass.task(index), &support.all(), Job::Integrals(&mut note));
        }
        bad.into_iter().min()
    }

    pub(super) fn next_epoch(&mut self) -> u64 {
        self.assembler.epoch += 1;
        self.assembler.epoch
    }
}
