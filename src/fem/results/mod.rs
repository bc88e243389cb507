//! Integrals and values of expressions, and files.

mod facets;
mod nodal;
mod output;
mod probe;

use super::evaluate::Step;
use super::formula::{Formula, Source};
use super::kernel::{Array, Job, Lookup, Program};
use super::piece::Piece;
use super::quadrature::Rule;
use super::quantity::sealed::Numbers;
use super::{Assembler, Expression, Quantity, State};
use crate::Result;
use crate::comm::InPlace;
use crate::plan::Plan;
use facets::Directions;

impl State<'_> {
    /// The integral of an expression over its region, on all ranks. Collective.
    pub fn integral<Q: Quantity>(&self, expression: &Expression<Q>) -> Result<Q::Numbers> {
        let assembler = &mut **self.assembler.borrow_mut();
        let mut sums = vec![0.0; Q::LEN];
        assembler.for_each_piece(
            self.step,
            &expression.formulas(&assembler.context.names)?,
            |sampler| {
                sampler.at_own_points(&sampler.piece.all(), |_, points| {
                    add_weighted(points, &mut sums)
                })
            },
        )?;
        assembler.plan.comm().all_reduce(InPlace, &mut sums).run()?;
        Ok(Numbers::from_entries(&sums))
    }
}

/// Adds the integral of each output.
pub(super) fn add_weighted(points: &[f64], sums: &mut [f64]) {
    let width = sums.len();
    for point in points.chunks_exact(width + 1) {
        for (sum, value) in sums.iter_mut().zip(point) {
            *sum += value * point[width];
        }
    }
}

/// Evaluates one formula on one piece of its region.
struct Sampler<'a> {
    assembler: &'a mut Assembler,
    step: Step,
    formula: &'a Formula,
    program: &'a Program,
    piece: &'a Piece,
    /// The region's, if the piece is the cells beside it.
    directions: Option<&'a Directions>,
}

impl Assembler {
    /// Fails on all ranks if `job` does on any. Collective.
    fn for_each_piece(
        &mut self,
        step: Step,
        formulas: &[&Formula],
        mut job: impl FnMut(&mut Sampler<'_>) -> Result<()>,
    ) -> Result<()> {
        let needs_update =
            |formula: &&Formula| formula.uses(|source| matches!(source, Source::Updated(_)));
        if step == Step::Trial && formulas.iter().any(needs_update) {
            self.update_trial_history()?;
        }
        let outcome = formulas.iter().try_for_each(|&formula| {
            let program = &Program::of_formula(formula)?;
            self.context
                .pieces(&formula.region.place)?
                .iter()
                .try_for_each(|piece| {
                    job(&mut Sampler {
                        assembler: self,
                        step,
                        formula,
                        program,
                        piece,
                        directions: None,
                    })
                })
        });
        self.plan.comm().agree(outcome)
    }
}

impl Sampler<'_> {
    /// Calls `take` with each cell, and a row of outputs and a weight for each quadrature point.
    fn at_own_points(&mut self, cells: &[u32], take: impl FnMut(u32, &[f64])) -> Result<()> {
        self.run(self.own_rule()?, cells, take)
    }

    /// Calls `take` with each cell, a reference point's number, and the outputs there.
    fn at(
        &mut self,
        targets: &[[f64; 3]],
        cells: &[u32],
        mut take: impl FnMut(u32, usize, &[f64]),
    ) -> Result<()> {
        let width = self.formula.width();
        if !self.formula.is_bound_to_points() || self.needs_cells() {
            return self.run(
                Rule::at(self.piece.cell_type, targets),
                cells,
                |cell, points| {
                    for (target, point) in points.chunks_exact(width + 1).enumerate() {
                        take(cell, target, &point[..width]);
                    }
                },
            );
        }
        let (rule, mut values) = (self.own_rule()?, vec![0.0; width]);
        let extrapolation = rule.extrapolation(targets);
        self.run(rule, cells, |cell, points| {
            for (target, factors) in extrapolation.row_iter().enumerate() {
                values.fill(0.0);
                for (factor, point) in factors.iter().zip(points.chunks_exact(width + 1)) {
                    values
                        .iter_mut()
                        .zip(point)
                        .for_each(|(sum, value)| *sum += factor * value);
                }
                take(cell, target, &values);
            }
        })
    }

    fn needs_cells(&self) -> bool {
        self.formula.needs_cell && self.directions.is_none()
    }

    fn own_rule(&self) -> Result<Rule> {
        let quadrature = self.formula.quadrature(&self.assembler.context.names)?;
        Ok(Rule::new(self.piece.cell_type, quadrature))
    }

    fn run(&mut self, rule: Rule, cells: &[u32], mut take: impl FnMut(u32, &[f64])) -> Result<()> {
        if self.needs_cells() {
            return self.run_from_cells(&rule, cells, &mut take);
        }
        let (context, piece) = (&self.assembler.context, self.piece);
        let mut set = context.cells(self.formula, piece, rule)?;
        if let Some(Directions {
            normals,
            projectors,
        }) = self.directions
        {
            for (first, values) in [
                (set.normal_input.take(), normals),
                (set.projector_input.take(), projectors),
            ] {
                set.lookups.extend(first.map(|first| Lookup {
                    array: Array::Cells(values[..].into()),
                    rows: piece.all(),
                    inputs: first..first + values.len() / piece.len(),
                }));
            }
        }
        self.assembler.with_pass(self.step, 1, |pass, tools| {
            tools.workers[0].run(&set, self.program, pass, cells, Job::Points(&mut take));
        });
        Ok(())
    }
}
