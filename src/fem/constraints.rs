//! Prescribed values at the nodes of groups.

use bytemuck::Zeroable;

use super::field::{Names, Selection};
use crate::Result;
use crate::error::ModelError;
use crate::expr::{Function, LANES, Register, Tape};
use crate::mesh::Mesh;
use crate::plan::FieldLayout;

/// A prescribed value's inputs. A model of fewer dimensions leaves the last ones unused.
const AXES: usize = 3;

#[derive(Clone, Debug)]
pub(super) struct Constraint {
    pub group: String,
    pub selection: Selection,
    /// From the position to one value for each selected component.
    pub function: Function,
}

/// All constraints on this rank.
#[derive(Debug)]
pub(super) struct Constraints {
    list: Vec<(Constraint, Tape)>,
    /// The fixed local unknowns, in ascending order.
    pub unknowns: Vec<u32>,
}

impl Constraints {
    pub fn new(constraints: &[Constraint], mesh: &Mesh, fields: &[FieldLayout]) -> Result<Self> {
        let (mut list, mut unknowns) = (Vec::new(), Vec::new());
        for constraint in constraints {
            let Selection { field, components } = &constraint.selection;
            for &node in mesh.group(&constraint.group)?.nodes() {
                unknowns.extend(
                    components
                        .clone()
                        .map(|component| fields[*field].index(node, component)),
                );
            }
            list.push((
                constraint.clone(),
                Tape::compile(&constraint.function, AXES)?,
            ));
        }
        unknowns.sort_unstable();
        unknowns.dedup();
        Ok(Self { list, unknowns })
    }

    /// The value of each fixed unknown. Collective.
    pub fn values(
        &self,
        mesh: &Mesh,
        names: &Names,
        fields: &[FieldLayout],
        parameters: &[f64],
    ) -> Result<Vec<f64>> {
        let mut claims: Vec<Option<(f64, &str)>> = vec![None; self.unknowns.len()];
        let (mut faults, mut differences, mut largest) =
            (Vec::new(), Vec::new(), vec![0.0_f64; fields.len()]);
        for (
            Constraint {
                group, selection, ..
            },
            tape,
        ) in &self.list
        {
            let nodes = mesh.group(group)?.nodes();
            evaluate(
                tape,
                selection.components.len(),
                mesh,
                nodes,
                parameters,
                |node, offset, value| {
                    let (field, component, id) = (
                        selection.field,
                        selection.components.start + offset,
                        mesh.node_ids()[node as usize],
                    );
                    if !value.is_finite() {
                        let what = format!("the value prescribed on \"{group}\" at node {id}");
                        return faults.push((id, ModelError::NotFinite(what).into()));
                    }
                    largest[field] = largest[field].max(value.abs());
                    let unknown = fields[field].index(node, component);
                    let (earlier, by) = *claims
                        [self.unknowns.partition_point(|&other| other < unknown)]
                    .get_or_insert((value, group));
                    if earlier != value {
                        differences.push((id, field, component, [by, group], [earlier, value]));
                    }
                },
            );
        }

        // Formulas that meet in exact arithmetic, as sin(πx) and 0 do, may differ by rounding.
        let mut scales = largest.clone();
        mesh.comm()
            .all_reduce(&largest, &mut scales)
            .op(crate::comm::Op::Max)
            .run()?;
        for (node, field, component, groups, values) in differences {
            if (values[0] - values[1]).abs() > 1e-12 * scales[field] {
                let info = &names.fields[field];
                let unknown = if info.channels.len() == 1 {
                    info.name.clone()
                } else {
                    format!("{}[{component}]", info.name)
                };
                faults.push((
                    node,
                    ModelError::Conflict {
                        groups: groups.map(Into::into),
                        values,
                        unknown,
                        node,
                    }
                    .into(),
                ));
            }
        }
        super::agree_by_id(mesh.comm(), faults.into_iter().min_by_key(|(id, _)| *id))?;
        Ok(claims
            .into_iter()
            .flatten()
            .map(|(value, _)| value)
            .collect())
    }
}

/// Calls `take` with each node, each output's number and its value there.
fn evaluate(
    tape: &Tape,
    outputs: usize,
    mesh: &Mesh,
    nodes: &[u32],
    parameters: &[f64],
    mut take: impl FnMut(u32, usize, f64),
) {
    let mut frame = vec![Register::zeroed(); tape.frame_len()];
    tape.prepare(&mut frame, parameters);
    for nodes in nodes.chunks(LANES) {
        for (axis, register) in frame.iter_mut().enumerate().take(AXES) {
            register
                .0
                .iter_mut()
                .zip(nodes)
                .for_each(|(lane, &node)| *lane = mesh.coordinates()[node as usize][axis]);
        }
        // Every rank that holds a node must get the same bits, whatever its processor.
        tape.run(pulp::Scalar::new(), &mut frame);
        for (lane, &node) in nodes.iter().enumerate() {
            (0..outputs).for_each(|output| take(node, output, frame[tape.output(output)].0[lane]));
        }
    }
}
