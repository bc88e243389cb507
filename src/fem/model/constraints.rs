//! Adding constraints to a model.

use super::Model;
use crate::Result;
use crate::error::ModelError;
use crate::expr::{Function, Scalar};
use crate::fem::constraints::{Fix, Link, Tie};
use crate::fem::formula::Source;
use crate::fem::quantity::sealed::Quantity as _;
use crate::fem::region::Place;
use crate::fem::{Field, Point, Prescribed, Region, ScalarField};

impl<const D: usize> Model<D> {
    /// Prescribes a field, or one component, at the nodes of a region: `[0.0; 3]` or `-0.5 * t`,
    /// say. A global unknown takes [`Region::GLOBAL`].
    ///
    /// Regions may overlap where they prescribe the same value.
    pub fn fix<F: Field>(
        &mut self,
        field: F,
        region: impl Into<Region>,
        value: impl Prescribed<F>,
    ) -> Result<()> {
        let amounts = value.amounts();
        self.fix_with(field, region, |point| {
            F::Value::from_entries(|component| amounts[component].trace(point))
        })
    }

    /// Like [`fix`](Self::fix), with a value that depends on position and parameters.
    pub fn fix_with<F: Field>(
        &mut self,
        field: F,
        region: impl Into<Region>,
        value: impl FnOnce(&Point<'_, D>) -> F::Value,
    ) -> Result<()> {
        let (selection, place) = (self.names.select(field)?, region.into().place);
        self.names
            .expect_global(selection.field, place == Place::Global)?;
        let function = self.at_nodes::<F>(&place, value)?;
        self.fixes.push(Fix {
            place,
            selection,
            function,
        });
        Ok(())
    }

    /// Adds a [global](Self::global) unknown that is fixed to a formula of parameters, or fails and adds nothing.
    ///
    /// A step's predictor treats it like a moved boundary: it linearises about the old value. A parameter
    /// has its new value at once, which may put a law on the wrong side of a kink.
    pub fn fixed_global(
        &mut self,
        name: &str,
        value: impl FnOnce(&Point<'_, D>) -> Scalar,
    ) -> Result<ScalarField> {
        let function = self.at_nodes::<ScalarField>(&Place::Global, value)?;
        let global = self.global(name);
        self.fixes.push(Fix {
            place: Place::Global,
            selection: self.names.select(global)?,
            function,
        });
        Ok(global)
    }

    /// Makes a field periodic between each pair of groups, such as `["xmin", "xmax"]`. The nodes of
    /// one must be those of the other, shifted. Corners and edges need no special care.
    pub fn periodic<F: Field>(&mut self, field: F, pairs: &[[&str; 2]]) -> Result<()> {
        self.periodic_with(field, pairs, |_| F::Value::from_entries(|_| 0.0.into()))
    }

    /// Makes a field the sum of a periodic part and a function of position and parameters, such as a
    /// mean strain times the position.
    pub fn periodic_with<F: Field>(
        &mut self,
        field: F,
        pairs: &[[&str; 2]],
        trend: impl FnOnce(&Point<'_, D>) -> F::Value,
    ) -> Result<()> {
        let Some([first, _]) = pairs.first() else {
            return Err(ModelError::invalid(
                "a periodic field needs a pair of groups",
            ));
        };
        let trend = self.at_nodes::<F>(&Place::Group((*first).into()), trend)?;
        let ties = pairs.iter().map(|&[group, other]| {
            self.new_tie(
                field,
                group,
                Link::Periodic(other.into()),
                Some(trend.clone()),
            )
        });
        self.ties.extend(ties.collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    /// Gives all nodes of a group one value of a field, as under a rigid platen that cannot turn.
    pub fn tie<F: Field>(&mut self, field: F, group: &str) -> Result<()> {
        self.add_tie(field, group, Link::Together)
    }

    /// Makes a scalar field, or a component, equal to a global unknown at the nodes of a group.
    pub fn tie_to(&mut self, field: ScalarField, group: &str, global: ScalarField) -> Result<()> {
        let global = self.names.select(global)?.field;
        self.names.expect_global(global, true)?;
        self.add_tie(field, group, Link::Global(global))
    }

    /// Ties each node of a group to the node of another that is in the same place, which glues parts
    /// whose meshes match.
    pub fn glue<F: Field>(&mut self, field: F, group: &str, other: &str) -> Result<()> {
        self.add_tie(field, group, Link::Coincident(other.into()))
    }

    fn add_tie(&mut self, field: impl Field, group: &str, link: Link) -> Result<()> {
        self.ties.push(self.new_tie(field, group, link, None)?);
        Ok(())
    }

    fn new_tie(
        &self,
        field: impl Field,
        group: &str,
        link: Link,
        trend: Option<Function>,
    ) -> Result<Tie> {
        let selection = self.names.select(field)?;
        self.names.expect_global(selection.field, false)?;
        let tie = Tie {
            group: group.into(),
            link,
            selection,
            trend,
        };
        for group in tie.groups() {
            self.mesh().group(group)?.check_complete()?;
        }
        if tie.groups().skip(1).any(|other| other == group) {
            return Err(ModelError::invalid(format!(
                "group \"{group}\" is paired with itself"
            )));
        }
        Ok(tie)
    }

    /// A function of position and parameters.
    fn at_nodes<F: Field>(
        &self,
        place: &Place,
        value: impl FnOnce(&Point<'_, D>) -> F::Value,
    ) -> Result<Function> {
        let region = Region {
            place: place.clone(),
            quadrature: None,
        };
        let formula = self.formula(region, value)?;
        if formula.uses(|source| matches!(source, Source::Projector | Source::Normal)) {
            return Err(ModelError::PrescribedByTangent(place.name()).into());
        }
        if !formula.sources.is_empty() {
            return Err(ModelError::PrescribedByField(place.name()).into());
        }
        Ok(formula.function)
    }
}
