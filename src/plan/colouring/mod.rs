//! Sparse Jacobians from products or differences, for codes that have no tangent.

mod graph;

use std::sync::Arc;

use super::incidence::Buckets;
use super::numbering::ABSENT;
use super::shared::Shared;
use super::{Plan, Sparsity, check};
use crate::{Error, Result};
use graph::Columns;

/// A distance-2 colouring of a plan's matrix: unknowns of one colour share no row, so that one
/// evaluation gives all their columns.
///
/// Each rank colours and differentiates its own contribution, and the plan then sums the matrices.
/// So the functions given here work on local vectors and must not communicate: they are those that
/// [`Plan::make_scatter_rev_add`] wraps. They add to an output of zeros, and may couple only what
/// the pattern couples. A row that couples everything needs as many colours as there are unknowns.
///
/// ```
/// use halofem::plan::{Colouring, Elements, ExchangePlan, Layout, Pattern};
///
/// let layout = Layout::from_ids(&halofem::comm::Comm::serial(), &[0, 1])?;
/// let points = Elements::new(layout.fields()[0], 1, [0, 1]);
/// let plan = ExchangePlan::new(&layout, Some(&Pattern::from_elements(&[points])))?;
/// let mut diagonal = [0.0; 2];
/// Colouring::new(&plan)?.jacobian_by_products(&mut diagonal, |v, product| {
///     Ok(product.copy_from_slice(&[3.0 * v[0], 4.0 * v[1]]))
/// })?;
/// assert_eq!(diagonal, [3.0, 4.0]);
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Debug)]
pub struct Colouring {
    plan: Arc<Shared>,
    columns: Columns,
    /// The block columns of each block colour.
    members: Buckets,
    /// The block colour and the component that each colour stands for.
    colours: Vec<(u32, u32)>,
    /// The local unknowns of each colour.
    unknowns: Buckets,
    /// Local vectors.
    input: Vec<f64>,
    output: Vec<f64>,
    /// One for each row: the step in its unknown, its value at the start, and its value now.
    steps: Vec<f64>,
    base: Vec<f64>,
    response: Vec<f64>,
}

impl Colouring {
    /// Colours this rank's part of the plan's pattern.
    pub fn new(plan: &dyn Plan) -> Result<Self> {
        let sparsity = plan.sparsity()?;
        let Sparsity {
            blocks, numbering, ..
        } = sparsity;
        let (block_of, mut is_held) = (blocks.of_unknowns(numbering), vec![false; blocks.len()]);
        for &block in block_of.iter().filter(|&&block| block != ABSENT) {
            is_held[block as usize] = true;
        }
        let columns = Columns::new(sparsity, &is_held);
        let colour_of = columns.colour(blocks.len());
        let used = colour_of.iter().filter(|&&colour| colour != ABSENT);
        let count = used.max().map_or(0, |&last| last as usize + 1);
        let members = Buckets::new(count, colour_of.iter().copied().zip(0..));

        let (mut colours, mut first_of) = (Vec::new(), Vec::new());
        for colour in 0..count {
            let widths = members
                .get(colour)
                .iter()
                .map(|&block| blocks.width(block as usize));
            first_of.push(colours.len() as u32);
            colours
                .extend((0..widths.max().unwrap_or(0)).map(|component| (colour as u32, component)));
        }
        let colour_of_unknown = block_of
            .iter()
            .zip(&numbering.row_of)
            .map(|(&block, &row)| {
                let first = colour_of
                    .get(block as usize)
                    .and_then(|&colour| first_of.get(colour as usize));
                first.map_or(ABSENT, |first| {
                    first + (row - blocks.starts[block as usize])
                })
            });
        let [input, output] = [(); 2].map(|()| vec![0.0; plan.local_len()]);
        let [steps, base, response] = [(); 3].map(|()| vec![0.0; numbering.row_count()]);
        Ok(Self {
            plan: Arc::clone(plan.shared()),
            unknowns: Buckets::new(colours.len(), colour_of_unknown.zip(0..)),
            columns,
            members,
            colours,
            input,
            output,
            steps,
            base,
            response,
        })
    }

    /// The number of colours on this rank, which is the number of products that a Jacobian takes.
    pub fn count(&self) -> usize {
        self.colours.len()
    }

    /// The local unknowns of each colour. Fixed ones have none.
    pub fn groups(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.count()).map(|colour| self.unknowns.get(colour))
    }

    /// Sets the matrix `values` from a function that adds the local Jacobian times its first
    /// argument to its second. Collective.
    pub fn jacobian_by_products(
        &mut self,
        values: &mut [f64],
        mut product: impl FnMut(&[f64], &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        self.assemble(values, |this, values| {
            this.input.fill(0.0);
            this.steps.fill(1.0);
            this.base.fill(0.0);
            this.probe_all(values, |_| 0.0, &mut product)
        })
    }

    /// Sets the matrix `values` by forward differences of a local residual about the local vector
    /// `at`. About half the digits are right. Collective.
    ///
    /// Each step is 1.5e-8 times the unknown's magnitude or `scale`, whichever is larger, rounded
    /// down to a power of two. So `scale` is the size that the unknowns typically reach.
    pub fn jacobian_by_differences(
        &mut self,
        at: &[f64],
        scale: f64,
        values: &mut [f64],
        mut residual: impl FnMut(&[f64], &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        self.assemble(values, |this, values| {
            this.plan.check_local(at)?;
            if !(scale.is_finite() && scale > 0.0) {
                let why = format!("{scale} is not a positive number");
                return Err(check::invalid(&this.plan.comm, "scale", why));
            }
            this.choose_steps(at, scale)?;
            this.input.copy_from_slice(at);
            this.evaluate(&mut residual)?;
            std::mem::swap(&mut this.base, &mut this.response);
            this.probe_all(values, |unknown| at[unknown], &mut residual)
        })
    }

    fn assemble(
        &mut self,
        values: &mut [f64],
        fill: impl FnOnce(&mut Self, &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        let filled = Error::catch(self.plan.comm.rank(), || {
            self.plan.check_values(values)?;
            values.fill(0.0);
            fill(self, values)
        });
        match filled {
            Ok(()) => self.plan.reduce_ghost_rows(values, |_| Ok(())),
            fault => self.plan.spoil_matrix(fault),
        }
    }

    /// Tied unknowns must move together, so a step belongs to a row. A power of two is added
    /// without rounding.
    fn choose_steps(&mut self, at: &[f64], scale: f64) -> Result<()> {
        self.steps.fill(scale);
        for (&row, value) in self.plan.sparsity()?.numbering.row_of.iter().zip(at) {
            if let Some(size) = self.steps.get_mut(row as usize) {
                *size = size.max(value.abs());
            }
        }
        let exponent_bits = f64::INFINITY.to_bits();
        for step in &mut self.steps {
            *step = f64::from_bits((*step * f64::EPSILON.sqrt()).to_bits() & exponent_bits);
        }
        Ok(())
    }

    /// Sets `response` to the function of `input`, summed by row.
    fn evaluate(
        &mut self,
        function: &mut impl FnMut(&[f64], &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        self.output.fill(0.0);
        function(&self.input, &mut self.output)?;
        let (owned, ghosts) = self.response.split_at_mut(self.plan.owned_len());
        let placement = &self.plan.vectors.placement;
        placement.owned.set(&self.output, owned);
        placement.ghosts.set(&self.output, ghosts);
        Ok(())
    }

    /// Moves each colour's unknowns from their `origin` in turn, and stores their columns.
    fn probe_all(
        &mut self,
        values: &mut [f64],
        origin: impl Fn(usize) -> f64,
        function: &mut impl FnMut(&[f64], &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        let plan = Arc::clone(&self.plan);
        let sparsity = plan.sparsity()?;
        for colour in 0..self.count() {
            for unknown in self
                .unknowns
                .get(colour)
                .iter()
                .map(|&unknown| unknown as usize)
            {
                self.input[unknown] += self.steps[sparsity.numbering.row_of[unknown] as usize];
            }
            self.evaluate(function)?;
            for unknown in self
                .unknowns
                .get(colour)
                .iter()
                .map(|&unknown| unknown as usize)
            {
                self.input[unknown] = origin(unknown);
            }
            self.store(sparsity, self.colours[colour], values);
        }
        Ok(())
    }

    fn store(&self, sparsity: &Sparsity, (colour, component): (u32, u32), values: &mut [f64]) {
        let (blocks, Columns { rows, offsets }) = (&sparsity.blocks, &self.columns);
        let columns = self
            .members
            .get(colour as usize)
            .iter()
            .map(|&block| block as usize);
        for column in columns.filter(|&column| component < blocks.width(column)) {
            let step = self.steps[(blocks.starts[column] + component) as usize];
            let side = usize::from(column >= blocks.owned);
            for (&block, &offset) in rows.get(column).iter().zip(offsets.get(column)) {
                for (row, within) in blocks.rows(block as usize).zip(0..) {
                    let change = self.response[row as usize] - self.base[row as usize];
                    values[sparsity.position(block as usize, within, side, offset + component)] =
                        change / step;
                }
            }
        }
    }
}
