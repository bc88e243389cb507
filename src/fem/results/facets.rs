//! Results on facets, edges and nodes that need the cell beside them.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, Matrix3, Vector3};

use super::Sampler;
use crate::Result;
use crate::fem::piece::Piece;
use crate::fem::quadrature::Rule;
use crate::mesh::Mesh;

/// The directions of the region at one point of each of some cells.
#[derive(Default)]
pub(super) struct Directions {
    pub normals: Vec<f64>,
    pub projectors: Vec<f64>,
}

/// A cell's block, and the places in it of a facet's nodes.
type Side = (usize, Vec<usize>);

impl Sampler<'_> {
    /// Like [`run`](Self::run), with the values that each element's cell has at its points.
    pub(super) fn run_from_cells(
        &mut self,
        rule: &Rule,
        elements: &[u32],
        take: &mut dyn FnMut(u32, &[f64]),
    ) -> Result<()> {
        let names = &self.assembler.context.names;
        let (mesh, dim, width) = (names.mesh.clone(), names.dim, self.formula.width());
        let is_round = names.axis_width.is_some() && rule.cell_type.dim() > 0;
        let (row_len, node_count) = (rule.points.len() * (width + 1), rule.cell_type.node_count());
        for ((block, places), members) in by_side(&mesh, self.piece, elements) {
            let positions = members.iter().map(|&(position, _)| position).collect();
            let cells = Piece::of_cells(&mesh, &self.piece.place, block, positions);
            let mut table = vec![0.0; members.len() * row_len];
            for (point, shapes) in rule.values.chunks_exact(node_count).enumerate() {
                let (mut directions, first) = (Directions::default(), point * (width + 1));
                for (&(_, element), row) in members.iter().zip(table.chunks_exact_mut(row_len)) {
                    let nodes = self.piece.nodes(element).iter();
                    let nodes: Vec<_> = nodes
                        .map(|&node| Vector3::from(mesh.coordinates()[node as usize]))
                        .collect();
                    let radius: f64 = shapes
                        .iter()
                        .zip(&nodes)
                        .map(|(shape, node)| shape * node.x)
                        .sum();
                    let circumference = if is_round {
                        std::f64::consts::TAU * radius
                    } else {
                        1.0
                    };
                    row[first + width] = circumference * directions.push(rule, point, &nodes, dim);
                }
                let corners = places
                    .iter()
                    .map(|&place| Vector3::from(cells.cell_type.reference_nodes()[place]));
                let xi: Vector3<f64> = corners
                    .zip(shapes)
                    .map(|(corner, &shape)| shape * corner)
                    .sum();
                let mut inside = Sampler {
                    assembler: self.assembler,
                    piece: &cells,
                    directions: Some(&directions),
                    ..*self
                };
                inside.at(&[xi.into()], &cells.all(), |cell, _, values| {
                    table[cell as usize * row_len + first..][..width].copy_from_slice(values);
                })?;
            }
            for (&(_, element), row) in members.iter().zip(table.chunks_exact(row_len)) {
                take(element, row);
            }
        }
        Ok(())
    }
}

impl Directions {
    /// Adds those of an element at one of a rule's points, and returns the point's weight.
    fn push(&mut self, rule: &Rule, point: usize, nodes: &[Vector3<f64>], dim: usize) -> f64 {
        let own_dim = rule.cell_type.dim();
        let slopes = &rule.gradients[point * nodes.len() * own_dim..];
        let (mut units, mut measure) = (Vec::<Vector3<f64>>::new(), rule.weights[point]);
        for along in 0..own_dim {
            let terms = nodes.iter().zip(slopes[along..].iter().step_by(own_dim));
            let tangent: Vector3<f64> = terms.map(|(node, &slope)| slope * (node - nodes[0])).sum();
            let across = units
                .iter()
                .fold(tangent, |rest, unit| rest - unit.dot(&rest) * unit);
            measure *= across.norm();
            units.push(across.normalize());
        }
        let unit = |at: usize| units.get(at).copied().unwrap_or(Vector3::z());
        self.normals
            .extend(&unit(0).cross(&unit(1)).as_slice()[..dim]);
        let projector: Matrix3<f64> = units.iter().map(|unit| unit * unit.transpose()).sum();
        self.projectors
            .extend(&DMatrix::from_fn(dim, dim, |i, j| projector[(i, j)]));
        measure
    }
}

/// For each side, the ascending positions of the cells that have one of the elements there, with
/// that element. Of an element's cells the lowest id counts, which is on its rank.
fn by_side(mesh: &Mesh, piece: &Piece, elements: &[u32]) -> BTreeMap<Side, Vec<(u32, u32)>> {
    let mut starting_at: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for &element in elements {
        starting_at
            .entry(piece.nodes(element)[0])
            .or_default()
            .push(element);
    }
    let mut hosts = BTreeMap::new();
    for (index, block) in mesh.blocks().iter().enumerate() {
        for ((nodes, &id), position) in block.cells().zip(block.ids()).zip(0_u32..) {
            for &element in nodes
                .iter()
                .filter_map(|node| starting_at.get(node))
                .flatten()
            {
                let place = |wanted| nodes.iter().position(|node| node == wanted);
                if let Some(places) = piece
                    .nodes(element)
                    .iter()
                    .map(place)
                    .collect::<Option<Vec<_>>>()
                    && hosts
                        .get(&element)
                        .is_none_or(|&(lowest, _, _)| id < lowest)
                {
                    hosts.insert(element, (id, (index, places), position));
                }
            }
        }
    }
    let mut sides: BTreeMap<Side, Vec<_>> = BTreeMap::new();
    for (element, (_, side, position)) in hosts {
        sides.entry(side).or_default().push((position, element));
    }
    sides
        .values_mut()
        .for_each(|members| members.sort_unstable());
    sides
}
