//! What load stepping needs of an assembler: states whose fixed unknowns lag behind the parameters.

use super::evaluate::Step;
use super::{Assembler, Field, Parameter, State};
use crate::Result;
use crate::plan::{FieldLayout, Plan};

/// All unknowns, as they were at some time.
#[derive(Clone, Debug)]
pub(crate) struct Snapshot {
    /// An owned vector.
    pub free: Vec<f64>,
    pub(super) offsets: Vec<f64>,
}

impl Snapshot {
    /// The sum of some with these weights, unless there are none.
    pub fn combine<'a>(terms: impl Iterator<Item = (f64, &'a Self)>) -> Option<Self> {
        let add = |sums: &mut Vec<f64>, weight: f64, terms: &[f64]| {
            sums.resize(terms.len(), 0.0);
            (sums.iter_mut().zip(terms)).for_each(|(sum, term)| *sum += weight * term);
        };
        terms.fold(None, |sum, (weight, term)| {
            let mut sum = sum.unwrap_or(Self {
                free: Vec::new(),
                offsets: Vec::new(),
            });
            add(&mut sum.free, weight, &term.free);
            add(&mut sum.offsets, weight, &term.offsets);
            Some(sum)
        })
    }
}

impl Parameter {
    /// Its position among its model's.
    pub(crate) fn index(self) -> usize {
        self.0.index
    }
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

    /// Gives a snapshot the prescribed values that it has but for rounding. Collective.
    pub(crate) fn snap_to_prescribed(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        self.refresh_offsets()?;
        for (own, &prescribed) in snapshot.offsets.iter_mut().zip(&self.offsets) {
            if (*own - prescribed).abs() <= 1e-12 * prescribed.abs() {
                *own = prescribed;
            }
        }
        Ok(())
    }

    /// The residual at a snapshot's free unknowns and the current prescribed values, with the
    /// equations linearised about the snapshot. Collective.
    pub(crate) fn linearised_residual(&mut self, about: &Snapshot) -> Result<Vec<f64>> {
        let mut residual = about.free.clone();
        self.at_snapshot(about)?.residual(&mut residual)?;
        if self.prescribes_other_than(about)? {
            let mut change = residual.clone();
            self.linear_change(about, &about.free, &mut change)?;
            (residual.iter_mut().zip(change)).for_each(|(residual, change)| *residual += change);
        }
        Ok(residual)
    }

    pub(crate) fn has_history(&self) -> bool {
        self.stores().next().is_some()
    }

    /// Whether an interface has history, as a bond that can break does.
    pub(crate) fn has_bonds(&self) -> bool {
        let mut histories = self.context.names.histories.iter();
        histories.any(|history| history.region.place.is_interface())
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
        self.load(&snapshot.free, Some(&snapshot.offsets))?;
        Ok(State::new(self, Step::Trial))
    }

    /// The same as the end of the last accepted step, with the history that it started from. This is
    /// the state for results. Collective.
    pub(crate) fn at_accepted(&mut self, snapshot: &Snapshot) -> Result<State<'_>> {
        self.at_snapshot(snapshot)?;
        if !self.contacts.are_accepted {
            self.pair(Step::Accepted)?;
        }
        Ok(State::new(self, Step::Accepted))
    }

    /// Forgets any attempt since the snapshot, which the next one starts from. Collective.
    pub(crate) fn begin_step(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.reject();
        if self.has_contact() {
            self.at_snapshot(snapshot)?;
            self.pair(Step::Trial)?;
        }
        Ok(())
    }

    pub(crate) fn has_contact(&self) -> bool {
        !self.contacts.pairings.is_empty()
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

    /// The owned rows of a field, or of one component. Collective.
    pub(crate) fn rows_of(&self, field: impl Field) -> Result<Vec<usize>> {
        let selection = self.plan.comm().agree(self.context.names.select(field))?;
        let what = format!("choosing {selection:?}");
        self.plan.comm().confirm(&what, Ok(()))?;
        let layout = self.context.layouts[selection.field];
        let mut marks = vec![0.0; self.unknowns.len()];
        for node in marks[layout.range()].chunks_exact_mut(layout.components()) {
            node[selection.components.clone()].fill(1.0);
        }
        let mut sums = vec![0.0; self.plan.owned_len()];
        self.plan.reverse_add(&marks, &mut sums)?;
        Ok((0..sums.len()).filter(|&row| sums[row] > 0.0).collect())
    }

    /// For each owned row, how far its unknowns are from it in all. Collective.
    pub(crate) fn trend_of_rows(&mut self) -> Result<Vec<f64>> {
        self.refresh_offsets()?;
        let sizes = Vec::from_iter(self.offsets.iter().map(|offset| offset.abs()));
        let mut local = vec![0.0; self.unknowns.len()];
        self.constraints.shift(&sizes, 1.0, &mut local);
        let mut sums = vec![0.0; self.plan.owned_len()];
        self.plan.reverse_add(&local, &mut sums)?;
        Ok(sums)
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
}
