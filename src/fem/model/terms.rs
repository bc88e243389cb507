//! Adding equations to a model.

use std::marker::PhantomData;
use std::sync::Arc;

use super::Model;
use crate::Result;
use crate::error::ModelError;
use crate::expr::Scalar;
use crate::fem::formula::{Formula, Source};
use crate::fem::names::HistoryInfo;
use crate::fem::plain::PlainLaw;
use crate::fem::quantity::sealed::Quantity as _;
use crate::fem::region::{Place, Quadrature};
use crate::fem::{ElementKernel, Field, Fields, History, Point, Quantity, Region};

/// A traced term.
#[derive(Clone, Debug)]
pub(in crate::fem) struct Law {
    /// Its outputs are an energy, or else some measures and then the flux that does work on each.
    pub formula: Formula,
    pub has_energy: bool,
    /// Whether it acts on the body from outside.
    pub is_load: bool,
}

impl Law {
    fn from_energy(formula: Formula) -> Self {
        Self {
            formula,
            has_energy: true,
            is_load: false,
        }
    }

    /// Fluxes that depend on no unknown have an energy, and so a symmetric tangent.
    fn from_pairs(formula: Formula) -> Result<Self> {
        let width = formula.width();
        let fluxes = (formula.function).derive(|outputs| outputs[width / 2..width].to_vec())?;
        let varies = formula.sources.iter().any(|(source, inputs)| {
            matches!(source, Source::Field(_) | Source::Mean)
                && inputs.clone().any(|input| fluxes.uses_input(input))
        });
        if varies {
            return Ok(Self {
                has_energy: false,
                ..Self::from_energy(formula)
            });
        }
        let function = formula.function.derive(|outputs| {
            let (measures, fluxes) = outputs[..width].split_at(width / 2);
            let work = measures
                .iter()
                .zip(fluxes)
                .map(|(&measure, &flux)| measure * flux);
            [&[work.sum()], &outputs[width..]].concat()
        })?;
        Ok(Self::from_energy(Formula {
            function,
            ..formula
        }))
    }
}

#[derive(Clone, Debug)]
pub(in crate::fem) struct HistoryRules {
    pub initial: Formula,
    pub update: Option<Formula>,
    /// What is above 1 while the history, as a multiplier, has not settled.
    pub excess: Option<Formula>,
}

impl<const D: usize> Model<D> {
    /// Adds the integral of `density` over a region to the energy.
    ///
    /// A state in which the density is not finite, as `ln J` is in an inverted cell, is rejected.
    pub fn energy(
        &mut self,
        region: impl Into<Region>,
        density: impl FnOnce(&Point<'_, D>) -> Scalar,
    ) -> Result<()> {
        let formula = self.formula(region.into(), density)?;
        self.add_law(Law::from_energy(formula))
    }

    /// Adds a law that has no energy. The closure returns a measure, such as a strain or a
    /// gradient, and the flux that does work on it. The residual gains the integral of the flux
    /// times the measure's variation, and the Jacobian is in general unsymmetric.
    ///
    /// ```
    /// # use halofem::fem::{Model, Region};
    /// # fn heat(model: &mut Model<2>) -> halofem::Result<()> {
    /// let t = model.scalar_field("temperature");
    /// model.flux(Region::ALL, |p| (p.grad(t), (1.0 + 0.01 * p.value(t)) * p.grad(t)))
    /// # }
    /// ```
    pub fn flux<Q: Quantity>(
        &mut self,
        region: impl Into<Region>,
        measure_and_flux: impl FnOnce(&Point<'_, D>) -> (Q, Q),
    ) -> Result<()> {
        self.add_law(self.law_of_pairs(region.into(), measure_and_flux)?)
    }

    /// Adds a force on a field: per unit of undeformed volume, area or length on cells, facets and
    /// edges, and on each node of a group of nodes. It may depend on the fields.
    pub fn load<F: Field>(
        &mut self,
        field: F,
        region: impl Into<Region>,
        force: impl FnOnce(&Point<'_, D>) -> F::Value,
    ) -> Result<()> {
        let law = self.law_of_pairs(region.into(), |point| {
            let force = force(point).entries();
            (
                point.value(field),
                F::Value::from_entries(|entry| -force[entry]),
            )
        })?;
        self.add_law(Law {
            is_load: true,
            ..law
        })
    }

    /// Adds a term that is computed by plain Rust code, one element at a time, on whole fields. Its
    /// name appears in messages and checkpoints.
    pub fn kernel(
        &mut self,
        name: &str,
        region: impl Into<Region>,
        fields: impl Fields,
        kernel: impl ElementKernel,
    ) -> Result<()> {
        let (place, mut indices) = (region.into().place, Vec::new());
        place.checked_dim(self.mesh())?;
        if place.is_interface() || place.is_contact() {
            return Err(ModelError::invalid(format!(
                "kernel \"{name}\" cannot be on {place}"
            )));
        }
        for (first, width) in fields.list() {
            let field = self.names.select_from(first, width)?.field;
            if place == Region::GLOBAL.place {
                self.names.expect_global(field, true)?;
            }
            if width != self.names.fields[field].components || indices.contains(&field) {
                return Err(ModelError::invalid(format!(
                    "kernel \"{name}\" must list field \"{}\" whole, and once",
                    self.names.fields[field].name
                )));
            }
            indices.push(field);
        }
        self.plain_laws.push(PlainLaw {
            name: name.into(),
            place,
            fields: indices,
            kernel: Arc::new(kernel),
        });
        Ok(())
    }

    /// Adds a quantity that is kept at the region's quadrature points, with its first value.
    ///
    /// Formulas on that region read it with [`Point::previous`], and are integrated at those same
    /// points. It changes by its [`update`](Self::update), once for each accepted step.
    pub fn history<Q: Quantity>(
        &mut self,
        name: &str,
        region: impl Into<Region>,
        initial: impl FnOnce(&Point<'_, D>) -> Q,
    ) -> Result<History<Q>> {
        let region = region.into();
        let initial = self.formula(region.clone(), initial)?;
        let is_state = |source| {
            matches!(
                source,
                Source::Field(_) | Source::Paired(_) | Source::Previous(_) | Source::Updated(_)
            )
        };
        check_stands_alone(&initial)?;
        if initial.uses(is_state) || initial.reads_parameter {
            return Err(ModelError::invalid(format!(
                "the first value of history \"{name}\" may not depend on a field, a parameter or history"
            )));
        }
        self.history_rules.push(HistoryRules {
            initial,
            update: None,
            excess: None,
        });
        let name = name.into();
        self.names.histories.push(HistoryInfo { name, region });
        Ok(History(
            self.names.last_of(self.history_rules.len()),
            PhantomData,
        ))
    }

    /// Gives a history's value at the end of a step. All updates see the same previous values.
    pub fn update<Q: Quantity>(
        &mut self,
        history: History<Q>,
        value: impl FnOnce(&Point<'_, D>) -> Q,
    ) -> Result<()> {
        let index = self.names.index(history.0, self.history_rules.len())?;
        let HistoryInfo { name, region } = &self.names.histories[index];
        let formula = self.formula(region.clone(), value)?;
        check_stands_alone(&formula)?;
        if self.history_rules[index].update.is_some() {
            return Err(ModelError::invalid(format!(
                "history \"{name}\" has an update already"
            )));
        }
        self.history_rules[index].update = Some(formula);
        Ok(())
    }

    /// Makes a history a multiplier. While `excess` is above 1 at any point after a solve, all
    /// multipliers take their updated values as their previous ones, and the step is solved again.
    pub fn augment<Q>(
        &mut self,
        history: History<Q>,
        excess: impl FnOnce(&Point<'_, D>) -> Scalar,
    ) -> Result<()> {
        let index = self.names.index(history.0, self.history_rules.len())?;
        let formula = self.formula(self.names.histories[index].region.clone(), excess)?;
        check_stands_alone(&formula)?;
        self.history_rules[index].excess = Some(formula);
        Ok(())
    }

    /// Those of the terms, the outputs and the histories, in the same order on all ranks.
    pub(in crate::fem) fn places(&self) -> Vec<Place> {
        let of_laws = self.laws.iter().map(|law| &law.formula.region);
        let of_outputs = self.outputs.iter().map(|output| &output.formula.region);
        let of_histories = self.names.histories.iter().map(|info| &info.region);
        let regions = of_laws.chain(of_outputs).chain(of_histories);
        let mut places: Vec<_> = regions.map(|region| region.place.clone()).collect();
        places.sort();
        places.dedup();
        places
    }

    fn law_of_pairs<Q: Quantity>(
        &self,
        region: Region,
        measure_and_flux: impl FnOnce(&Point<'_, D>) -> (Q, Q),
    ) -> Result<Law> {
        Law::from_pairs(Point::trace(&self.names, region, |point| {
            let (measure, flux) = measure_and_flux(point);
            [measure.entries(), flux.entries()].concat()
        })?)
    }

    fn add_law(&mut self, law: Law) -> Result<()> {
        check_stands_alone(&law.formula)?;
        if law.formula.fields().is_empty() {
            return Err(ModelError::ConstantEnergy.into());
        }
        let is_default = |history: usize| self.names.histories[history].region.quadrature.is_none();
        if law.formula.uses_values(D) && law.formula.histories().any(is_default) {
            self.names.history_quadrature = Quadrature::Mass;
        }
        self.laws.push(law);
        Ok(())
    }
}

/// Fails if a formula reads what only results may.
fn check_stands_alone(formula: &Formula) -> Result<()> {
    check_needs_no_cell(formula)?;
    if formula.uses(|source| matches!(source, Source::Updated(_))) {
        return Err(ModelError::invalid(
            "only results may use a history's updated value: terms and updates use the previous one",
        ));
    }
    Ok(())
}

pub(super) fn check_needs_no_cell(formula: &Formula) -> Result<()> {
    if formula.needs_cell {
        return Err(ModelError::invalid(format!(
            "on {}, only results may use the gradient, values or history of the adjacent cells: terms have `tangential_grad`",
            formula.region
        )));
    }
    Ok(())
}
