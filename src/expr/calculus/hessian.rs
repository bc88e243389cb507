//! Second derivatives with few operations.
//!
//! A Hessian is a sum of `weight(a, b) ∇a ⊗ ∇b` over the operands of nonlinear nodes. Moving those
//! weights down the graph while that does not raise the number of gradients involved collects them
//! on the few values that an energy really depends on, such as its invariants. What is left is the
//! low-rank form that one would derive by hand.

use std::collections::BTreeMap;

use super::guarded::Guarded;
use super::sweep::{Chain, gradient};
use crate::expr::Scalar;
use crate::expr::graph::Rate;
use crate::expr::trace::{ORPHAN, with_trace};

type Form = fn(Scalar, &[Scalar]) -> Option<Vec<Scalar>>;

/// Both are tried, since the low-rank form can lose where many intermediate values are nonlinear.
pub(in crate::expr) const HESSIAN_FORMS: [Form; 2] = [from_weights, from_gradient];

/// The second derivatives of `of` by the inputs `wrt`, row by row. Mirrored entries are one node.
pub(crate) fn hessian(of: Scalar, wrt: &[Scalar]) -> Vec<Scalar> {
    let candidates = HESSIAN_FORMS.iter().filter_map(|form| form(of, wrt));
    let cheapest = candidates.min_by_key(|entries| cost(entries));
    cheapest.unwrap_or_else(|| vec![ORPHAN; wrt.len().pow(2)])
}

fn from_weights(of: Scalar, wrt: &[Scalar]) -> Option<Vec<Scalar>> {
    let chain = Chain::new(&[of], wrt)?;
    let adjoints = chain.adjoints();
    let mut weights = Weights::of_nonlinear_links(&chain, &adjoints);
    weights.collect_on_few_links(&chain);
    weights.resolve_outside_branches(&adjoints);

    let tangents = chain.unit_tangents();
    let weighted: Vec<Vec<(usize, Guarded)>> = tangents
        .iter()
        .map(|tangents| weights.apply(tangents))
        .collect();
    Some(symmetric(wrt.len(), |i, j| {
        weighted[j]
            .iter()
            .map(|&(link, factor)| tangents[i][link] * factor)
            .sum::<Guarded>()
            .resolve()
    }))
}

fn from_gradient(of: Scalar, wrt: &[Scalar]) -> Option<Vec<Scalar>> {
    let chain = Chain::new(&gradient(of, wrt), wrt)?;
    let rows: Vec<_> = chain
        .unit_tangents()
        .iter()
        .map(|row| chain.at_roots(row))
        .collect();
    Some(symmetric(wrt.len(), |i, j| rows[i][j]))
}

fn symmetric(size: usize, upper: impl Fn(usize, usize) -> Scalar) -> Vec<Scalar> {
    let mut entries = vec![Scalar::ZERO; size * size];
    for i in 0..size {
        for j in i..size {
            entries[i * size + j] = upper(i, j);
            entries[j * size + i] = entries[i * size + j];
        }
    }
    entries
}

/// How many nodes must be computed in each lane.
fn cost(entries: &[Scalar]) -> Option<usize> {
    with_trace(|trace| {
        let roots = trace.edges(entries);
        let roots = trace.graph.for_evaluation(&roots);
        let nodes = trace.graph.reachable(&roots).into_iter();
        nodes
            .filter(|&node| trace.graph.rate(node) == Rate::ByLane)
            .count()
    })
}

/// A sparse symmetric matrix over the links of a chain, with both triangles stored.
struct Weights(Vec<BTreeMap<usize, Guarded>>);

impl Weights {
    fn of_nonlinear_links(chain: &Chain, adjoints: &[Guarded]) -> Self {
        let mut weights = Self(vec![BTreeMap::new(); chain.links.len()]);
        for (link, &adjoint) in chain.links.iter().zip(adjoints) {
            for (operand, curvature) in link.operands.into_iter().zip(link.partials.second) {
                if let Some(operand) = operand {
                    weights.add(operand, operand, adjoint * curvature);
                }
            }
            if let [Some(x), Some(y)] = link.operands {
                weights.add_mirrored(x, y, adjoint * link.partials.mixed);
            }
        }
        weights
    }

    fn collect_on_few_links(&mut self, chain: &Chain) {
        for (index, link) in chain.links.iter().enumerate().rev() {
            let slopes: Vec<_> = link.slopes().collect();
            let newcomers = slopes
                .iter()
                .filter(|&&(operand, _)| self.0[operand].is_empty());
            if !slopes.is_empty() && newcomers.count() <= 1 {
                self.move_to_operands(index, &slopes);
            }
        }
    }

    /// Replaces the gradient of `link` by the sum of its operands' gradients times their slopes.
    fn move_to_operands(&mut self, link: usize, slopes: &[(usize, Guarded)]) {
        let mut row = std::mem::take(&mut self.0[link]);
        let diagonal = row.remove(&link).unwrap_or(Guarded::ZERO);
        for (other, weight) in row {
            self.0[other].remove(&link);
            for &(operand, slope) in slopes {
                self.add_mirrored(other, operand, weight * slope);
            }
        }
        for &(operand, slope) in slopes {
            self.add(operand, operand, diagonal * slope * slope);
        }
        if let [(x, x_slope), (y, y_slope)] = *slopes {
            self.add_mirrored(x, y, diagonal * x_slope * y_slope);
        }
    }

    /// Applies conditions to a weight once, not to each entry that it adds to, where the gradients
    /// that it multiplies are in use whatever the branch.
    fn resolve_outside_branches(&mut self, adjoints: &[Guarded]) {
        for (a, row) in self.0.iter_mut().enumerate() {
            for (&b, weight) in row {
                if adjoints[a].is_unconditional() && adjoints[b].is_unconditional() {
                    *weight = weight.resolve().into();
                }
            }
        }
    }

    /// The rows that have weights, each with its product with `vector`.
    fn apply(&self, vector: &[Guarded]) -> Vec<(usize, Guarded)> {
        let rows = self.0.iter().enumerate().filter(|(_, row)| !row.is_empty());
        let product = |row: &BTreeMap<usize, Guarded>| {
            row.iter()
                .map(|(&column, &weight)| weight * vector[column])
                .sum()
        };
        rows.map(|(link, row)| (link, product(row))).collect()
    }

    fn add_mirrored(&mut self, a: usize, b: usize, weight: Guarded) {
        if a == b {
            self.add(a, a, weight * Scalar::from(2.0));
        } else {
            self.add(a, b, weight);
            self.add(b, a, weight);
        }
    }

    fn add(&mut self, row: usize, column: usize, weight: Guarded) {
        if !weight.is_zero() {
            *self.0[row].entry(column).or_insert(Guarded::ZERO) += weight;
        }
    }
}
