//! What load stepping needs of an assembler: states whose fixed unknowns lag behind the parameters.

use super::assembler::place;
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
    fixed: Vec<f64>,
}

impl Assembler {
    /// All unknowns zero, whatever is prescribed.
    pub(crate) fn rest(&self) -> Snapshot {
        let (free, fixed) = (
            vec![0.0; self.plan.owned_len()],
            vec![0.0; self.constraints.unknowns.len()],
        );
        Snapshot { free, fixed }
    }

    /// The unknowns of the last state or interpolation, of which `free` are the owned ones.
    pub(crate) fn snapshot(&self, free: Vec<f64>) -> Snapshot {
        let fixed = self
            .constraints
            .unknowns
            .iter()
            .map(|&unknown| self.unknowns[unknown as usize]);
        Snapshot {
            free,
            fixed: fixed.collect(),
        }
    }

    /// A snapshot with one field replaced, at fixed nodes too. Collective.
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
        Ok(self.snapshot(free))
    }

    /// Whether any rank's prescribed values differ from the snapshot's. Collective.
    pub(crate) fn prescribes_other_than(&mut self, snapshot: &Snapshot) -> Result<bool> {
        self.refresh_prescribed()?;
        self.plan
            .comm()
            .all_reduce_value(self.prescribed != snapshot.fixed, Op::LogicalOr)
    }

    pub(crate) fn parameters(&self) -> &[f64] {
        &self.parameters
    }

    /// Changes all parameters, to values that all ranks have had before.
    pub(crate) fn use_parameters(&mut self, parameters: &[f64]) {
        self.is_prescribed_current &= self.parameters == parameters;
        self.parameters.copy_from_slice(parameters);
    }

    /// The snapshot's unknowns, with the current parameters in the energy. Collective.
    pub(crate) fn at_snapshot(&mut self, snapshot: &Snapshot) -> Result<State<'_>> {
        self.plan
            .scatter_forward(&snapshot.free, &mut self.unknowns)?;
        place(&self.constraints, &snapshot.fixed, &mut self.unknowns);
        Ok(State::new(self))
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
        self.product(change)
    }

    pub(crate) fn named_parameters(&self) -> Vec<(String, f64)> {
        self.names
            .parameters
            .iter()
            .cloned()
            .zip(self.parameters.iter().copied())
            .collect()
    }

    pub(crate) fn field_layouts(&self) -> &[FieldLayout] {
        self.whole.layout().fields()
    }

    /// Fails if a free unknown is in no term, since its row would be empty. Collective.
    pub(crate) fn check_every_unknown_has_energy(&mut self) -> Result<()> {
        let fields = self.whole.layout().fields();
        let mut local = vec![0.0; self.plan.local_len()];
        for support in self.terms.iter().map(|term| &term.support) {
            for &field in &support.fields {
                support
                    .cells
                    .connectivity
                    .iter()
                    .for_each(|&node| local[fields[field].index(node, 0) as usize] = 1.0);
            }
        }
        let mut owned = vec![0.0; self.whole.owned_len()];
        self.whole.reverse_add(&local, &mut owned)?;
        self.whole.scatter_forward(&owned, &mut local)?;
        let is_free = |unknown: u32| self.constraints.unknowns.binary_search(&unknown).is_err();
        let idle = (0..fields.len()).flat_map(|field| {
            (0..)
                .zip(self.mesh.node_ids())
                .map(move |(node, &id)| (id, field, node))
        });
        let idle = idle.filter(|&(_, field, node)| {
            let layout = fields[field];
            local[layout.index(node, 0) as usize] == 0.0
                && (0..layout.components()).any(|component| is_free(layout.index(node, component)))
        });
        let fault = idle.min().map(|(node, field, _)| {
            (
                node,
                ModelError::NoEnergy {
                    field: self.names.fields[field].name.clone(),
                    node,
                }
                .into(),
            )
        });
        super::agree_by_id(self.plan.comm(), fault)
    }
}

/// The energy's gradient, and the sizes that it is judged by.
pub(crate) struct Forces {
    /// An owned vector.
    pub residual: Vec<f64>,
    /// The norm of each field's forces on its fixed unknowns.
    pub reactions: Vec<f64>,
    /// The largest magnitude among the unknowns.
    pub largest_unknown: f64,
}

impl State<'_> {
    /// Fails with a cell, unless they are finite. Collective.
    pub(crate) fn forces(&self) -> Result<Forces> {
        let mut residual = vec![0.0; self.assembler.borrow().plan.owned_len()];
        self.residual(&mut residual)?;
        let fault = self
            .spoiling_cell()
            .map(|cell| (cell, ModelError::BadCell { cell }.into()));
        let assembler = &mut **self.assembler.borrow_mut();
        super::agree_by_id(assembler.plan.comm(), fault)?;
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
        let mut squares: Vec<f64> = whole.layout().fields().iter().map(square).collect();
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
            assembler.lowest_bad_cell()
        }
    }
}
