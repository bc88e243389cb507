//! Comparing the assembled Jacobian with finite differences of the residual.

use std::fmt;

use super::evaluate::Step;
use super::{Assembler, State};
use crate::Result;
use crate::comm::Op;
use crate::plan::Plan;

/// Steps fall by tenths, and each row takes the one that suits it.
const MOST_STEPS: usize = 24;

/// Errors are measured against at least this share of a whole row.
const NEGLIGIBLE: f64 = 1e-6;

/// The largest difference that [`State::check_jacobian`] found. It prints as a sentence.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct JacobianCheck {
    /// As a share of the size of the row's entries. A right Jacobian gives less than 1e-6, unless the
    /// state is on a kink of a law.
    pub error: f64,
    /// The field and component whose equation differs.
    pub row: String,
    /// That equation's node, by input id.
    pub node: u64,
    /// The field that was varied.
    pub column: String,
}

impl fmt::Display for JacobianCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            error,
            row,
            node,
            column,
        } = self;
        write!(
            f,
            "the Jacobian is within {error:.1e} of finite differences; the worst is the derivative by \
             {column} of the equation of {row} at node {node}"
        )
    }
}

impl State<'_> {
    /// Compares the assembled Jacobian with central differences of the residual, in every row, along
    /// one scrambled direction for each field. It costs some 20 residuals a field. Collective.
    pub fn check_jacobian(&self) -> Result<JacobianCheck> {
        let assembler = &mut **self.assembler.borrow_mut();
        let unknowns = assembler.unknowns.clone();
        let outcome = assembler.check_jacobian(self.step, &unknowns);
        assembler.unknowns = unknowns;
        outcome
    }
}

impl Assembler {
    /// Collective.
    fn check_jacobian(&mut self, step: Step, centre: &[f64]) -> Result<JacobianCheck> {
        let (plan, mut worst) = (self.plan.clone(), JacobianCheck::default());
        let mut values = vec![0.0; plan.sparsity()?.value_count()];
        self.jacobian(step, &mut values)?;
        let matrix = plan.owned_matrix(&values)?;
        for field in 0..self.context.layouts.len() {
            let (owned, local) = self.scrambled_direction(field)?;
            let mut columns = at_columns(&plan, &matrix, &owned)?.into_iter();
            // For each row: the product, and the size of its terms.
            let mut expected = vec![[0.0; 2]; owned.len()];
            for (row, [product, size]) in matrix.outer_iterator().zip(&mut expected) {
                for (entry, change) in row.data().iter().zip(columns.by_ref()) {
                    *product += entry * change;
                    *size += entry.abs() * change.abs().max(NEGLIGIBLE);
                }
            }
            let mut errors = vec![f64::INFINITY; owned.len()];
            for length in self.steps_for(field, centre)? {
                let ahead = self.residual_along(step, centre, &local, length)?;
                let behind = self.residual_along(step, centre, &local, -length)?;
                for (row, &[product, size]) in expected.iter().enumerate() {
                    let slope = (ahead[row] - behind[row]) / (2.0 * length);
                    // A step too short to change the residual says nothing in its favour.
                    let is_telling = slope != 0.0 || errors[row] == f64::INFINITY;
                    let error =
                        (slope - product).abs() / size.max(slope.abs()).max(f64::MIN_POSITIVE);
                    if is_telling && error < errors[row] {
                        errors[row] = error;
                    }
                }
            }
            let own = self.worst_row(&errors, field)?;
            if own.error >= worst.error {
                worst = own;
            }
        }
        Ok(worst)
    }

    /// A number between -1 and 1 for a local unknown, which does not depend on the partition.
    pub(super) fn noise(&self, unknown: usize) -> f64 {
        let name = self.whole.layout().natural_id(unknown as u32);
        let parts = name.map_or([0; 3], |name| {
            [name.field as u64, name.node, name.component as u64]
        });
        super::scramble(parts) as i64 as f64 / i64::MAX as f64
    }

    /// An owned vector that is zero outside a field, and its local vector. Collective.
    fn scrambled_direction(&self, field: usize) -> Result<(Vec<f64>, Vec<f64>)> {
        let (mut owned, mut local) = (
            vec![0.0; self.plan.owned_len()],
            vec![0.0; self.plan.local_len()],
        );
        for unknown in self.context.layouts[field].range() {
            let noise = self.noise(unknown);
            local[unknown] = (noise + noise.signum()) / 2.0;
        }
        self.plan.take_owned(&local, &mut owned)?;
        self.plan.scatter_forward(&owned, &mut local)?;
        Ok((owned, local))
    }

    /// Steps that suit the field's largest value, and the mesh's size or 1 in case it is near zero.
    /// Collective.
    fn steps_for(&self, field: usize, unknowns: &[f64]) -> Result<Vec<f64>> {
        let values = unknowns[self.context.layouts[field].range()].iter();
        let largest = (self.plan.comm())
            .all_reduce_value(values.fold(0.0, |a, b| b.abs().max(a)), Op::Max)?;
        let [low, high] = self.mesh().bounding_box()?;
        let extent = (0..3)
            .map(|axis| high[axis] - low[axis])
            .fold(0.0, f64::max);
        let (longest, shortest) = (
            1e-2 * largest.max(extent).max(1.0),
            if largest > 0.0 {
                1e-8 * largest
            } else {
                1e-12 * extent
            },
        );
        let steps = std::iter::successors(Some(longest), |step| Some(step / 10.0));
        Ok(steps
            .take(MOST_STEPS)
            .take_while(|&step| step >= shortest)
            .collect())
    }

    /// Collective.
    fn residual_along(
        &mut self,
        step: Step,
        centre: &[f64],
        direction: &[f64],
        length: f64,
    ) -> Result<Vec<f64>> {
        for ((unknown, centre), direction) in self.unknowns.iter_mut().zip(centre).zip(direction) {
            *unknown = centre + length * direction;
        }
        let mut residual = vec![0.0; self.plan.owned_len()];
        self.residual(step, &mut residual).map(|()| residual)
    }

    /// Collective.
    fn worst_row(&self, errors: &[f64], varied: usize) -> Result<JacobianCheck> {
        let (comm, fields) = (self.plan.comm(), &self.context.names.fields);
        let mut local = vec![0.0; self.plan.local_len()];
        self.plan.scatter_forward(errors, &mut local)?;
        let error = comm.all_reduce_value(local.iter().copied().fold(0.0, f64::max), Op::Max)?;
        let unknown = local.iter().position(|&own| own == error);
        let name = unknown.and_then(|unknown| self.whole.layout().natural_id(unknown as u32));
        let own = name.map(|name| (fields[name.field].component_name(name.component), name.node));
        let teller = comm.all_reduce_value(
            if own.is_some() {
                comm.rank()
            } else {
                comm.size() - 1
            },
            Op::Min,
        )?;
        let (row, node) = comm.broadcast_serialized(Some(&own.unwrap_or_default()), teller)?;
        let column = fields[varied].name.clone();
        Ok(JacobianCheck {
            error,
            row,
            node,
            column,
        })
    }
}

/// A vector's value at the column of each of the matrix's entries. Collective.
fn at_columns(plan: &dyn Plan, matrix: &sprs::CsMat<f64>, owned: &[f64]) -> Result<Vec<f64>> {
    let (comm, rows) = (plan.comm(), plan.owned_range());
    let ends = comm.all_gather_vec(&[rows.end])?;
    let mut columns: Vec<_> = matrix
        .indices()
        .iter()
        .map(|&column| column as u64)
        .collect();
    columns.sort_unstable();
    columns.dedup();
    let questions = columns
        .iter()
        .map(|&column| (ends.partition_point(|&end| end <= column), column));
    let values = comm.ask(questions, |column| owned[(column - rows.start) as usize])?;
    let value = |&column: &usize| values[columns.partition_point(|&other| other < column as u64)];
    Ok(matrix.indices().iter().map(value).collect())
}
