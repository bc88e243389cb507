//! Describing what to compute from a state.

use std::marker::PhantomData;

use super::Model;
use super::terms::check_needs_no_cell;
use crate::Result;
use crate::error::ModelError;
use crate::expr::Scalar;
use crate::fem::formula::Formula;
use crate::fem::names::Names;
use crate::fem::region::Place;
use crate::fem::{Point, Quantity, Region};

/// A quantity on a region, which a [`State`](crate::fem::State) integrates or evaluates.
/// [`Model::expression`] makes one.
#[derive(Clone, Debug)]
pub struct Expression<Q> {
    /// The names that each formula was traced with.
    pub(in crate::fem) parts: Vec<(Scope, Formula)>,
    shape: PhantomData<Q>,
}

/// How much a model had declared at some time.
#[derive(Clone, Copy, Debug)]
pub(in crate::fem) struct Scope {
    model: u64,
    counts: [usize; 4],
}

impl Scope {
    fn of(names: &Names) -> Self {
        Self {
            model: names.model,
            counts: [
                names.fields.len(),
                names.parameters.len(),
                names.histories.len(),
                names.cell_arrays.len(),
            ],
        }
    }
}

impl<Q> Expression<Q> {
    /// This on its region and another on its own, such as the stresses of two materials.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.parts.extend(other.parts);
        self
    }

    /// Fails unless `names` has all that they may use.
    pub(in crate::fem) fn formulas(&self, names: &Names) -> Result<Vec<&Formula>> {
        let known = Scope::of(names);
        let formulas = self.parts.iter().map(|(scope, formula)| {
            let is_known = scope
                .counts
                .iter()
                .zip(known.counts)
                .all(|(&own, known)| own <= known);
            (scope.model == known.model && is_known)
                .then_some(formula)
                .ok_or(ModelError::ForeignHandle.into())
        });
        formulas.collect()
    }
}

/// An array of the output files, on one region.
#[derive(Clone, Debug)]
pub(in crate::fem) struct Output {
    pub name: String,
    pub is_nodal: bool,
    pub formula: Formula,
}

impl Output {
    pub fn shares_array_with(&self, other: &Self) -> bool {
        (&self.name, self.is_nodal) == (&other.name, other.is_nodal)
    }
}

impl<const D: usize> Model<D> {
    /// Traces a quantity for results. It may be made after the solver, and adds nothing to the model.
    pub fn expression<Q: Quantity>(
        &self,
        region: impl Into<Region>,
        quantity: impl FnOnce(&Point<'_, D>) -> Q,
    ) -> Result<Expression<Q>> {
        Ok(Expression {
            parts: vec![(
                Scope::of(&self.names),
                self.formula(region.into(), quantity)?,
            )],
            shape: PhantomData,
        })
    }

    /// Adds the mean of `quantity` over each cell of a region to the output files.
    ///
    /// One name may be given for several regions that share no cell. Cells outside them get zeros.
    pub fn output<Q: Quantity>(
        &mut self,
        name: &str,
        region: impl Into<Region>,
        quantity: impl FnOnce(&Point<'_, D>) -> Q,
    ) -> Result<()> {
        let region = region.into();
        let dim = self.dim_of(&region)?;
        if dim != self.mesh().dim() {
            let group = region.place.name();
            return Err(ModelError::NotCells { group, dim }.into());
        }
        self.add_output(name, false, self.formula(region, quantity)?)
    }

    /// Adds a quantity's [values at the nodes](crate::fem::State::at_nodes) of a region, which may
    /// be of facets too, to the output files.
    pub fn output_at_nodes<Q: Quantity>(
        &mut self,
        name: &str,
        region: impl Into<Region>,
        quantity: impl FnOnce(&Point<'_, D>) -> Q,
    ) -> Result<()> {
        let formula = self.formula(region.into(), quantity)?;
        if formula.region.place == Place::Global {
            return Err(ModelError::invalid("the global region has no nodes"));
        }
        self.add_output(name, true, formula)
    }

    /// Adds to the [stored energy](crate::fem::State::stored_energy) what the terms' own energies leave
    /// out: all that a [flux](Self::flux) stores, or less what an incremental energy dissipates.
    pub fn count_as_stored(
        &mut self,
        region: impl Into<Region>,
        density: impl FnOnce(&Point<'_, D>) -> Scalar,
    ) -> Result<()> {
        let formula = self.formula(region.into(), density)?;
        check_needs_no_cell(&formula).map(|()| self.counted.stored.push(formula))
    }

    /// Adds to the [dissipated energy](crate::fem::State::dissipated_energy), by which a path can be
    /// followed. The density is all that has been lost by the end of the step, so it usually reads a
    /// history's [updated](Point::updated) value.
    pub fn count_as_dissipated(
        &mut self,
        region: impl Into<Region>,
        density: impl FnOnce(&Point<'_, D>) -> Scalar,
    ) -> Result<()> {
        let formula = self.formula(region.into(), density)?;
        check_needs_no_cell(&formula).map(|()| self.counted.dissipated.push(formula))
    }

    /// Whether there is an output of this name on a group, or on an interface or a contact whose first
    /// side it is.
    pub fn has_output(&self, name: &str, group: &str) -> bool {
        let mut namesakes = self.outputs.iter().filter(|output| output.name == name);
        namesakes.any(|output| output.formula.region.place.first_group() == Some(group))
    }

    fn add_output(&mut self, name: &str, is_nodal: bool, formula: Formula) -> Result<()> {
        let output = Output {
            name: name.into(),
            is_nodal,
            formula,
        };
        let mut namesakes = self
            .outputs
            .iter()
            .filter(|other| other.shares_array_with(&output));
        if namesakes.any(|other| other.formula.width() != output.formula.width()) {
            return Err(ModelError::invalid(format!(
                "output \"{name}\" has another number of components on another region"
            )));
        }
        self.outputs.push(output);
        Ok(())
    }
}
