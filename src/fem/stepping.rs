//! What load stepping needs of an assembler: states whose fixed unknowns lag behind the parameters.

use super::evaluate::Step;
use super::{Assembler, Field, State};
use crate::Result;
use crate::comm::{InPlace, Op};
use crate::error::ModelError;
use crate::plan::{FieldLayout, Plan};

/// All unknowns, as they were at some time.
#[derive(Clone, Debug)]
pub(crate) struct Snapshot {
    /// An owned vector.
    pub free: Vec<f64>,
    pub(super) offsets: Vec<f64>,
}

impl Assembler {
    /// All unknowns zero, whatever is prescribed.
    pub(crate) fn rest(&self) -> Snapshot {
        Snapshot {
            free: vec![0.0; self.plan.owned_len()],
            offsets: vec![0.0; self.constraints.unknowns.len()],
        }
    }

    /// Commits the history of a step that ends at these free unknowns. Collective.
    pub(crate) fn accept(&mut self, free: Vec<f64>) -> Result<Snapshot> {
        self.commit(&free)?;
        let offsets = self.offsets.clone();
        Ok(Snapshot { free, offsets })
    }

    /// The snapshot of these free unknowns whose constrained ones are as in a local vector. Collective.
    pub(super) fn snapshot_of(&self, free: Vec<f64>, local: &[f64]) -> Result<Snapshot> {
        let mut rows = vec![0.0; local.len()];
        self.plan.scatter_forward(&free, &mut rows)?;
        let constrained = self
            .constraints
            .unknowns
            .iter()
            .map(|&unknown| unknown as usize);
        let offsets = constrained
            .map(|unknown| local[unknown] - rows[unknown])
            .collect();
        Ok(Snapshot { free, offsets })
    }

    /// A snapshot with one field replaced, at constrained nodes too. Collective.
    pub(crate) fn interpolate_into<F: Field>(
        &mut self,
        old: &Snapshot,
        field: F,
        value: impl Fn([f64; 3]) -> F::Numbers,
    ) -> Result<Snapshot> {
        self.at_snapshot(old)?;
        self.set_local_values(field, value)?;
        let mut free = old.free.clone();
        self.plan.take_owned(&self.unknowns, &mut free)?;
        self.snapshot_of(free, &self.unknowns)
    }

    /// Whether any rank's prescribed values differ from the snapshot's. Collective.
    pub(crate) fn prescribes_other_than(&mut self, snapshot: &Snapshot) -> Result<bool> {
        self.refresh_offsets()?;
        self.plan.comm().any(self.offsets != snapshot.offsets)
    }

    pub(crate) fn has_history(&self) -> bool {
        !self.context.names.histories.is_empty()
    }

    pub(crate) fn parameters(&self) -> &[f64] {
        &self.parameters
    }

    /// Changes all parameters, to values that all ranks have had before.
    pub(crate) fn use_parameters(&mut self, parameters: &[f64]) {
        self.are_offsets_current &= self.parameters == parameters;
        self.parameters.copy_from_slice(parameters);
    }

    /// The snapshot's unknowns as a trial for the next step, with the current parameters in the
    /// terms. Collective.
    pub(crate) fn at_snapshot(&mut self, snapshot: &Snapshot) -> Result<State<'_>> {
        self.plan
            .scatter_forward(&snapshot.free, &mut self.unknowns)?;
        self.constraints
            .shift(&snapshot.offsets, 1.0, &mut self.unknowns);
        Ok(State::new(self, Step::Trial))
    }

    /// The same as the end of the last accepted step, with the history that it started from. This is
    /// the state for results. Collective.
    pub(crate) fn at_accepted(&mut self, snapshot: &Snapshot) -> Result<State<'_>> {
        self.at_snapshot(snapshot)?;
        Ok(State::new(self, Step::Accepted))
    }

    /// The Hessian at a snapshot, times the change from there to `x` and the current prescribed
    /// values. Collective.
    pub(crate) fn linear_change(
        &mut self,
        from: &Snapshot,
        x: &[f64],
        change: &mut [f64],
    ) -> Result<()> {
        self.at(x)?;
        self.direction.copy_from_slice(&self.unknowns);
        self.at_snapshot(from)?;
        self.direction
            .iter_mut()
            .zip(&self.unknowns)
            .for_each(|(new, old)| *new -= old);
        self.product(Step::Trial, change)
    }

    pub(crate) fn named_parameters(&self) -> Vec<(String, f64)> {
        self.context
            .names
            .parameters
            .iter()
            .cloned()
            .zip(self.parameters.iter().copied())
            .collect()
    }

    /// Those of the fields on nodes.
    pub(crate) fn field_layouts(&self) -> Vec<FieldLayout> {
        let fields = self.context.names.fields.iter().zip(&self.context.layouts);
        fields
            .filter(|(info, _)| !info.is_global())
            .map(|(_, layout)| *layout)
            .collect()
    }

    /// The names of those fields.
    pub(crate) fn field_names(&self) -> impl Iterator<Item = &str> {
        let nodal = self
            .context
            .names
            .fields
            .iter()
            .filter(|info| !info.is_global());
        nodal.map(|info| info.name.as_str())
    }

    /// An owned vector of numbers between 1 and 2 that follow no pattern of the mesh, and do not depend
    /// on the partition. Collective.
    pub(crate) fn arbitrary_vector(&self) -> Result<Vec<f64>> {
        let value = |unknown| {
            let name = self.whole.layout().natural_id(unknown);
            name.map_or(1.0, |name| {
                let seed =
                    name.node as f64 + 0.3 * name.component as f64 + 0.07 * name.field as f64;
                1.0 + (1e4 * seed.sin()).rem_euclid(1.0)
            })
        };
        let local: Vec<_> = (0..self.plan.local_len() as u32).map(value).collect();
        let mut owned = vec![0.0; self.plan.owned_len()];
        self.plan.take_owned(&local, &mut owned).map(|()| owned)
    }

    /// The field and the lowest node, unless it is global, at which an owned vector has most of its
    /// largest magnitude. Collective.
    pub(crate) fn where_large(&self, owned: &[f64]) -> Result<(String, Option<u64>)> {
        let (comm, mut local) = (self.plan.comm(), vec![0.0; self.plan.local_len()]);
        self.plan.scatter_forward(owned, &mut local)?;
        let largest = owned.iter().fold(0.0, |largest, x| x.abs().max(largest));
        // No simple fraction, which rounding would tip either way on a regular grid.
        let large = 0.618 * comm.all_reduce_value(largest, Op::Max)?;
        let names: Vec<_> = (0..)
            .zip(local)
            .filter(|(_, value)| value.abs() >= large)
            .filter_map(|(unknown, _)| self.whole.layout().natural_id(unknown))
            .collect();
        let fields = &self.context.names.fields;
        let field = names.iter().map(|name| name.field).min();
        let field = comm.all_reduce_value(field.unwrap_or(fields.len() - 1), Op::Min)?;
        let nodes = names.iter().filter(|name| name.field == field);
        let node = nodes.map(|name| name.node).min().unwrap_or(u64::MAX);
        let (info, node) = (&fields[field], comm.all_reduce_value(node, Op::Min)?);
        Ok((info.name.clone(), (!info.is_global()).then_some(node)))
    }

    /// Fails if a free unknown's row of the matrix would be empty. Collective.
    pub(crate) fn check_every_unknown_has_energy(&mut self) -> Result<()> {
        let (names, layouts) = (&self.context.names, &self.context.layouts);
        let mut uses = vec![0.0; self.plan.local_len()];
        for term in self.terms.iter().filter(|term| term.piece.len() > 0) {
            let stiffened = term.stiffened(&self.context);
            for &field in &term.fields {
                let (layout, is_global) = (layouts[field], names.fields[field].is_global());
                let is_stiffened =
                    |component: &usize| stiffened.contains(&(layout.range().start + component));
                for component in (0..layout.components()).filter(is_stiffened) {
                    for &node in if is_global {
                        &[0]
                    } else {
                        &*term.piece.connectivity
                    } {
                        uses[layout.index(node, component) as usize] = 1.0;
                    }
                }
            }
        }
        let mut rows = vec![0.0; self.plan.owned_len()];
        self.plan.reverse_add(&uses, &mut rows)?;
        rows.iter_mut()
            .for_each(|row| *row = f64::from(*row == 0.0));
        let mut is_idle = uses;
        self.plan.scatter_forward(&rows, &mut is_idle)?;
        let idle = (0..).zip(is_idle).filter(|&(_, is_idle)| is_idle == 1.0);
        let idle = idle.filter_map(|(unknown, _)| self.whole.layout().natural_id(unknown));
        let fault = idle.min_by_key(|name| (name.node, name.field)).map(|name| {
            let (info, node) = (&names.fields[name.field], name.node);
            let field = info.name.clone();
            let error = match info.is_global() {
                true => ModelError::invalid(format!(
                    "no term stiffens global unknown \"{field}\", and it is not fixed"
                )),
                false => ModelError::NoEnergy { field, node }.into(),
            };
            (node, error)
        });
        super::agree_by_id(self.plan.comm(), fault)
    }
}

/// The energy's gradient, and the sizes that it is judged by.
pub(crate) struct Forces {
    /// An owned vector.
    pub residual: Vec<f64>,
    /// The norm of each nodal field's forces on its constrained unknowns.
    pub reactions: Vec<f64>,
    /// The largest magnitude among the unknowns.
    pub largest_unknown: f64,
}

impl State<'_> {
    /// Fails with a cell, unless they are finite. Collective.
    pub(crate) fn forces(&self) -> Result<Forces> {
        let mut residual = vec![0.0; self.assembler.borrow().plan.owned_len()];
        self.residual(&mut residual)?;
        let cell = self.spoiling_cell();
        let assembler = &mut **self.assembler.borrow_mut();
        super::agree_on_cell(assembler.plan.comm(), cell)?;
        let layouts = assembler.field_layouts();
        assembler.total_forces()?;
        let Assembler {
            whole,
            forces,
            constraints,
            unknowns,
            ..
        } = assembler;
        let square = |field: &FieldLayout| {
            let fixed = constraints
                .unknowns
                .iter()
                .filter(|&&unknown| field.range().contains(&(unknown as usize)));
            fixed
                .filter(|&&unknown| whole.layout().is_owned(unknown))
                .map(|&unknown| forces[unknown as usize].powi(2))
                .sum()
        };
        let mut squares: Vec<f64> = layouts.iter().map(square).collect();
        whole.comm().all_reduce(InPlace, &mut squares).run()?;
        let largest = unknowns
            .iter()
            .fold(0.0, |largest, value| value.abs().max(largest));
        let largest_unknown = whole.comm().all_reduce_value(largest, Op::Max)?;
        Ok(Forces {
            residual,
            reactions: squares.into_iter().map(f64::sqrt).collect(),
            largest_unknown,
        })
    }

    /// The lowest of this rank's cells that spoilt the vector just assembled.
    pub(crate) fn spoiling_cell(&self) -> Option<u64> {
        let mut assembler = self.assembler.borrow_mut();
        let is_finite = assembler
            .forces
            .iter()
            .fold(true, |all, force| all & force.is_finite());
        if is_finite {
            None
        } else {
            assembler.lowest_bad_cell(self.step)
        }
    }
}
