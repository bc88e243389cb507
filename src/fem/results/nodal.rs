//! Values at nodes of quantities that jump between cells.

use crate::Result;
use crate::fem::evaluate::Step;
use crate::fem::formula::Formula;
use crate::fem::quantity::sealed::Numbers;
use crate::fem::{Assembler, Expression, Quantity, State, sum_over_ranks};
use crate::plan::{ExchangePlan, Layout, Plan};

impl State<'_> {
    /// An expression's value at each of this rank's nodes, in the order of
    /// [`Mesh::coordinates`](crate::mesh::Mesh::coordinates). Collective.
    ///
    /// It is the mean of what the region's cells around the node have there, and 0 outside the region.
    /// An expression of history or of cell means is extrapolated from the quadrature points.
    pub fn at_nodes<Q: Quantity>(&self, expression: &Expression<Q>) -> Result<Vec<Q::Numbers>> {
        let assembler = &mut **self.assembler.borrow_mut();
        let values =
            assembler.at_nodes(self.step, &expression.formulas(&assembler.context.names)?)?;
        Ok(values
            .chunks_exact(Q::LEN)
            .map(Numbers::from_entries)
            .collect())
    }
}

impl Assembler {
    /// Of at least one formula. Collective.
    pub(super) fn at_nodes(&mut self, step: Step, formulas: &[&Formula]) -> Result<Vec<f64>> {
        let (mesh, width) = (self.mesh().clone(), formulas[0].width());
        // Each node's sums, their number of terms, and its number of cells.
        let mut sums = vec![0.0; mesh.node_ids().len() * (width + 2)];
        self.for_each_piece(step, formulas, |sampler| {
            let piece = sampler.piece;
            sampler.at(
                piece.cell_type.reference_nodes(),
                &piece.all(),
                |cell, target, values| {
                    let sums = &mut sums[piece.nodes(cell)[target] as usize * (width + 2)..];
                    sums[width + 1] += 1.0;
                    // A collapsed corner has no gradient, but its neighbours may.
                    if values.iter().all(|value| value.is_finite()) {
                        for (sum, value) in sums.iter_mut().zip(values.iter().chain(&[1.0])) {
                            *sum += value;
                        }
                    }
                },
            )
        })?;
        let layout = Layout::builder(self.plan.comm(), mesh.node_ids())
            .field(width + 2)
            .build()?;
        sum_over_ranks(&ExchangePlan::new(&layout, None)?, &mut sums)?;
        let means = sums.chunks_exact(width + 2).flat_map(|node| {
            let terms = if node[width + 1] > 0.0 {
                node[width]
            } else {
                1.0
            };
            node[..width].iter().map(move |sum| sum / terms)
        });
        Ok(means.collect())
    }
}
