//! What load stepping needs of an assembler: states whose fixed unknowns lag behind the parameters.

use super::assembler::place;
use super::{Assembler, Field, State};
use crate::Result;
use crate::comm::{InPlace, Op};
use crate::error::ModelError;
use crate::plan::{FieldLayout, Plan};

/// All unknowns and parameters, as they were at some time.
#[derive(Clone, Debug)]
pub(crate) struct Snapshot {
    /// An owned vector.
    pub free: Vec<f64>,
    fixed: Vec<f64>,
    parameters: Vec<f64>,
}

impl Assembler {
    /// All unknowns zero, whatever is prescribed.
    pub(crate) fn rest(&self) -> Snapshot {
        let (free, fixed) = (
            vec![0.0; self.plan.owned_len()],
            vec![0.0; self.constraints.unknowns.len()],
        );
        Snapshot {
            free,
            fixed,
            parameters: self.parameters.clone(),
        }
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
            parameters: self.parameters.clone(),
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
        Ok(Snapshot {
            parameters: old.parameters.clone(),
            ..self.snapshot(free)
        })
    }

    /// Whether any rank's prescribed values differ from the snapshot's. Collective.
    pub(crate) fn prescribes_other_than(&mut self, snapshot: &Snapshot) -> Result<bool> {
        self.refresh_prescribed()?;
        self.plan
            .comm()
            .all_reduce_value(self.prescribed != snapshot.fixed, Op::LogicalOr)
    }

    pub(crate) fn restore_parameters(&mut self, snapshot: &Snapshot) {
        self.parameters.clone_from(&snapshot.parameters);
        self.is_prescribed_current = false;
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

/// The energy's gradient, and its norms for each field.
pub(crate) struct Forces {
    /// An owned vector.
    pub residual: Vec<f64>,
    pub on_free: Vec<f64>,
    pub on_fixed: Vec<f64>,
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
            ..
        } = assembler;
        let (layout, mut fixed) = (whole.layout(), constraints.unknowns.iter().peekable());
        let mut squares = vec![[0.0; 2]; layout.fields().len()];
        for (field, squares) in layout.fields().iter().zip(&mut squares) {
            for unknown in field.range() {
                let is_fixed = fixed.next_if_eq(&&(unknown as u32)).is_some();
                if layout.is_owned(unknown as u32) {
                    squares[usize::from(is_fixed)] += forces[unknown].powi(2);
                }
            }
        }
        whole
            .comm()
            .all_reduce(InPlace, squares.as_flattened_mut())
            .run()?;
        let (on_free, on_fixed) = squares
            .iter()
            .map(|[free, fixed]| (free.sqrt(), fixed.sqrt()))
            .unzip();
        Ok(Forces {
            residual,
            on_free,
            on_fixed,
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

    /// The largest magnitude among this rank's unknowns.
    pub(crate) fn largest_unknown(&self) -> f64 {
        self.assembler
            .borrow()
            .unknowns
            .iter()
            .fold(0.0, |largest, value| value.abs().max(largest))
    }
}
