//! The offsets of constrained unknowns for given parameters, and the conflicts among them.

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use super::{AXES, Assignment, Constraints};
use crate::comm::{InPlace, Op};
use crate::error::ModelError;
use crate::expr::{LANES, Register};
use crate::fem::support::Context;
use crate::{Error, Result};

/// Formulas that meet in exact arithmetic, as sin(πx) and 0 do, may differ by this share of the
/// field's largest value.
const ROUNDING: f64 = 1e-12;

/// One assignment's value for one unknown.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Claim {
    /// What it is compared under: a row, or a position among the constrained unknowns.
    key: u64,
    assignment: u64,
    node: u64,
    component: u64,
    value: f64,
    trend: f64,
}

impl Claim {
    /// The value of the row.
    fn rest(&self) -> f64 {
        self.value - self.trend
    }
}

type Fault = Option<(u64, Error)>;

impl Constraints {
    /// The offset of each constrained unknown. Collective.
    pub fn offsets(&self, context: &Context, parameters: &[f64]) -> Result<Vec<f64>> {
        let comm = context.names.mesh.comm();
        let mut scales = vec![0.0; context.layouts.len()];
        let mut not_finite = None;
        let [trends, fixes] = [&self.trends, &self.fixes]
            .map(|all| self.claims(all, context, parameters, (&mut scales, &mut not_finite)));
        crate::fem::agree_by_id(comm, not_finite)?;
        comm.all_reduce(InPlace, &mut scales).op(Op::Max).run()?;

        let (trends, fault) = settle(trends, &self.trends, &scales, |kept, claim| {
            ModelError::TrendConflict {
                groups: [kept, claim]
                    .map(|claim| self.trends[claim.assignment as usize].name.clone()),
                unknown: unknown_name(context, &self.trends, claim),
                node: claim.node,
            }
        });
        crate::fem::agree_by_id(comm, fault)?;
        let mut offsets = vec![0.0; self.unknowns.len()];
        for (&at, claim) in &trends {
            offsets[at as usize] = claim.value;
        }

        let to_rows = fixes.into_iter().filter_map(|claim| {
            let ((owner, key), trend) =
                (self.homes[claim.key as usize]?, offsets[claim.key as usize]);
            Some((
                owner,
                Claim {
                    key,
                    trend,
                    ..claim
                },
            ))
        });
        let claims = comm.deliver(to_rows)?.collect();
        let (rows, fault) = settle(claims, &self.fixes, &scales, |kept, claim| {
            let both = [kept, claim];
            let groups = both.map(|claim| self.fixes[claim.assignment as usize].name.clone());
            let (values, unknown) = (
                both.map(|claim| claim.value),
                unknown_name(context, &self.fixes, claim),
            );
            let field = |claim: &Claim| self.fixes[claim.assignment as usize].selection.field;
            match both.map(|claim| (field(claim), claim.node)) {
                [first, second] if first == second => ModelError::Conflict {
                    groups,
                    values,
                    unknown,
                    node: claim.node,
                },
                _ => ModelError::TiedConflict {
                    groups,
                    values,
                    unknown,
                    nodes: both.map(|claim| claim.node),
                },
            }
        });
        crate::fem::agree_by_id(comm, fault)?;
        let values = comm.ask(self.homes.iter().flatten().copied(), |row| {
            rows[&row].rest()
        })?;
        let fixed = offsets
            .iter_mut()
            .zip(&self.homes)
            .filter(|(_, home)| home.is_some());
        fixed
            .zip(values)
            .for_each(|((offset, _), value)| *offset += value);
        Ok(offsets)
    }

    /// Keyed by position among the constrained unknowns. Notes each field's largest value, and the
    /// lowest node whose value is not finite.
    fn claims(
        &self,
        assignments: &[Assignment],
        context: &Context,
        parameters: &[f64],
        (largest, fault): (&mut [f64], &mut Fault),
    ) -> Vec<Claim> {
        let mut claims = Vec::new();
        for (assignment, number) in assignments.iter().zip(0..) {
            let field = assignment.selection.field;
            let is_global = context.names.fields[field].is_global();
            assignment.evaluate(context, parameters, |node, component, value| {
                let unknown = context.layouts[field].index(node, component);
                let id = if is_global {
                    0
                } else {
                    context.names.mesh.node_ids()[node as usize]
                };
                if !value.is_finite() && fault.as_ref().is_none_or(|(lowest, _)| id < *lowest) {
                    let what = format!(
                        "the value prescribed on \"{}\" at node {id}",
                        assignment.name
                    );
                    *fault = Some((id, ModelError::NotFinite(what).into()));
                }
                largest[field] = largest[field].max(value.abs());
                claims.push(Claim {
                    key: self.unknowns.partition_point(|&other| other < unknown) as u64,
                    assignment: number,
                    node: id,
                    component: component as u64,
                    value,
                    trend: 0.0,
                });
            });
        }
        claims
    }
}

/// Keeps each key's first claim, in an order that does not depend on the partition, and finds the
/// lowest node at which another differs from it.
fn settle(
    mut claims: Vec<Claim>,
    assignments: &[Assignment],
    scales: &[f64],
    conflict: impl Fn(&Claim, &Claim) -> ModelError,
) -> (FxHashMap<u64, Claim>, Fault) {
    claims.sort_unstable_by_key(|claim| (claim.key, claim.assignment, claim.node));
    let rivals = || claims.chunk_by(|a, b| a.key == b.key);
    let pairs = rivals().flat_map(|same| same.iter().map(|claim| (&same[0], claim)));
    let first_conflict = pairs
        .filter(|(kept, claim)| {
            let scale = scales[assignments[claim.assignment as usize].selection.field];
            (kept.rest() - claim.rest()).abs() > ROUNDING * scale
        })
        .min_by_key(|(_, claim)| (claim.node, claim.assignment, claim.component));
    (
        rivals().map(|same| (same[0].key, same[0])).collect(),
        first_conflict.map(|(kept, claim)| (claim.node, conflict(kept, claim).into())),
    )
}

fn unknown_name(context: &Context, assignments: &[Assignment], claim: &Claim) -> String {
    let field = assignments[claim.assignment as usize].selection.field;
    context.names.fields[field].component_name(claim.component as usize)
}

impl Assignment {
    /// Calls `take` with each node, each component and its value there.
    fn evaluate(
        &self,
        context: &Context,
        parameters: &[f64],
        mut take: impl FnMut(u32, usize, f64),
    ) {
        let mut frame =
            vec![Register::zeroed(); self.tape.as_ref().map_or(AXES, |tape| tape.frame_len())];
        self.tape
            .iter()
            .for_each(|tape| tape.prepare(&mut frame, parameters));
        for nodes in self.nodes.chunks(LANES) {
            for (lane, &node) in nodes.iter().enumerate() {
                // A global unknown has no position, and its rank may have no node.
                let position = context.names.mesh.coordinates().get(node as usize);
                for (register, &x) in frame.iter_mut().zip(position.unwrap_or(&[0.0; AXES])) {
                    register.0[lane] = x;
                }
            }
            // Every rank that holds a node must get the same bits, whatever its processor.
            self.tape
                .iter()
                .for_each(|tape| tape.run(pulp::Scalar::new(), &mut frame));
            for (lane, &node) in nodes.iter().enumerate() {
                for (output, component) in self.selection.components.clone().enumerate() {
                    let value = self
                        .tape
                        .as_ref()
                        .map(|tape| frame[tape.output(output)].0[lane]);
                    take(node, component, value.unwrap_or(0.0));
                }
            }
        }
    }
}
