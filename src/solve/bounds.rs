//! Bounds on fields, and fields that may only grow.

use std::ops::RangeInclusive;

use super::{Solver, route};
use crate::Result;
use crate::error::SolveError;
use crate::fem::ScalarField;
use crate::plan::Plan;

/// What holds for one field.
#[derive(Debug)]
struct Rule {
    field: ScalarField,
    /// Its owned rows. Ties may give them to other fields too.
    rows: Vec<usize>,
    range: RangeInclusive<f64>,
    is_irreversible: bool,
}

#[derive(Debug, Default)]
pub(super) struct Bounds {
    rules: Vec<Rule>,
    /// Of each owned row during this step, or empty if SNES has no bounds.
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
}

impl Bounds {
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.rules.iter().flat_map(|rule| &rule.rows).copied()
    }

    pub fn clamp(&self, x: &mut [f64]) {
        for (x, (lower, upper)) in x.iter_mut().zip(self.lower.iter().zip(&self.upper)) {
            *x = x.max(*lower).min(*upper);
        }
    }

    /// Removes the forces that a bound takes up.
    pub fn absorb(&self, x: &[f64], residual: &mut [f64]) {
        for (row, (&lower, &upper)) in self.lower.iter().zip(&self.upper).enumerate() {
            let force = residual[row];
            if (x[row] <= lower && force > 0.0) || (x[row] >= upper && force < 0.0) {
                residual[row] = 0.0;
            }
        }
    }
}

impl Solver {
    /// Keeps a scalar field, a component or a global unknown within a range, wherever it is not
    /// prescribed. Either end may be infinite. A second call replaces the range. Collective.
    ///
    /// ```no_run
    /// # use halofem::{fem::Model, solve::Solver};
    /// # fn damage(mut model: Model<2>) -> halofem::Result<()> {
    /// let damage = model.scalar_field("damage");
    /// // ... its terms ...
    /// let mut solver = Solver::new(&model)?;
    /// solver.set_bounds(damage, 0.0..=1.0)?;
    /// solver.set_irreversible(damage)?;
    /// # Ok(()) }
    /// ```
    pub fn set_bounds(&mut self, field: ScalarField, range: RangeInclusive<f64>) -> Result<()> {
        let (comm, (lower, upper)) = (self.assembler.plan().comm(), range.clone().into_inner());
        let words = [lower.to_bits(), upper.to_bits()];
        route::check_same(comm, "the bounds", route::hash(words))?;
        if !(lower <= upper && lower < f64::INFINITY && upper > f64::NEG_INFINITY) {
            return Err(invalid(format!("no number is between {lower} and {upper}")));
        }
        let rule = self.rule(field)?;
        let before = std::mem::replace(&mut self.bounds.rules[rule].range, range);
        let outcome = self.renew_bounds();
        if outcome.is_err() {
            self.bounds.rules[rule].range = before;
        }
        self.bounds.rules.retain(|rule| {
            rule.is_irreversible || rule.range.start().is_finite() || rule.range.end().is_finite()
        });
        outcome
    }

    /// Bounds a field from below by its values in the last state that was reached, so that it never
    /// decreases, as damage does not. Collective.
    pub fn set_irreversible(&mut self, field: ScalarField) -> Result<()> {
        let rule = self.rule(field)?;
        self.bounds.rules[rule].is_irreversible = true;
        Ok(())
    }

    /// The index of the field's rule, which is added if it has none. Collective.
    fn rule(&mut self, field: ScalarField) -> Result<usize> {
        let (rows, rules) = (self.assembler.rows_of(field)?, &mut self.bounds.rules);
        if let Some(index) = rules.iter().position(|rule| rule.field == field) {
            return Ok(index);
        }
        rules.push(Rule {
            field,
            rows,
            range: f64::NEG_INFINITY..=f64::INFINITY,
            is_irreversible: false,
        });
        Ok(rules.len() - 1)
    }

    /// Whether SNES has bounds. Staggering holds a field by them.
    pub(super) fn has_bounds(&self) -> bool {
        !self.bounds.rules.is_empty() || self.staggered_rows.is_some()
    }

    /// Works out the bounds of the step that starts from the last state. Collective.
    pub(super) fn renew_bounds(&mut self) -> Result<()> {
        let start = &self.accepted.free;
        let rows = if self.has_bounds() { start.len() } else { 0 };
        let (mut lower, mut upper) = (vec![f64::NEG_INFINITY; rows], vec![f64::INFINITY; rows]);
        for rule in &self.bounds.rules {
            for &row in &rule.rows {
                lower[row] = lower[row].max(*rule.range.start());
                upper[row] = upper[row].min(*rule.range.end());
                if rule.is_irreversible {
                    lower[row] = lower[row].max(start[row]);
                }
            }
        }
        let is_crossed = lower.iter().zip(&upper).any(|(lower, upper)| lower > upper);
        if self.has_bounds() && self.assembler.plan().comm().any(is_crossed)? {
            return Err(invalid(
                "an irreversible field is above its range already, or tied fields have ranges that do not meet",
            ));
        }
        (self.bounds.lower, self.bounds.upper) = (lower, upper);
        self.hold(&[], |_| false)
    }

    /// Gives SNES the step's bounds, but keeps some rows as they are in `x`. Collective.
    pub(super) fn hold(&mut self, x: &[f64], is_held: impl Fn(usize) -> bool) -> Result<()> {
        if !self.has_bounds() {
            self.snes.clear_bounds();
            return Ok(());
        }
        let (mut lower, mut upper) = (self.bounds.lower.clone(), self.bounds.upper.clone());
        for row in (0..x.len()).filter(|&row| is_held(row)) {
            lower[row] = x[row].max(lower[row]).min(upper[row]);
            upper[row] = lower[row];
        }
        self.snes.set_bounds(&lower, &upper)
    }

    /// A row with a trend stands for several values, which one bound cannot cover. Collective.
    pub(super) fn check_bounds_have_no_trend(&mut self) -> Result<()> {
        if self.bounds.rules.is_empty() {
            return Ok(());
        }
        let trends = self.assembler.trend_of_rows()?;
        let has_trend = self.bounds.rows().any(|row| trends[row] != 0.0);
        if self.assembler.plan().comm().any(has_trend)? {
            return Err(invalid("the field is periodic with a trend"));
        }
        Ok(())
    }
}

fn invalid(why: impl Into<String>) -> crate::Error {
    let (what, why) = ("bounds".into(), why.into());
    SolveError::Invalid { what, why }.into()
}
