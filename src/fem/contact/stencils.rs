//! Mortar weights: what makes each point's jump of the displacements around it.
//!
//! With the first surface's shape function `N` of the point, the jump is the mean, weighted by `N`, of
//! the second surface's displacement less the first's, over where the two overlap.

use std::sync::Arc;

use nalgebra::Vector3;

use super::Pairing;
use super::shape::{Sample, Shape};
use crate::fem::kernel::Paired;
use crate::fem::quadrature::Rule;
use crate::fem::region::Quadrature;
use crate::mesh::CellType;
use crate::plan::{Elements, MatrixSink, VectorSink};

/// Stencils are padded to a multiple of this, so that they make few sets of elements.
const GRAIN: usize = 4;

/// An overlap below this share of a facet is rounding.
const SLIVER: f64 = 1e-12;

#[derive(Debug, Default)]
pub(super) struct Stencils {
    /// Each point's copies, in ascending order before the padding, and their weights, as CSR.
    starts: Vec<usize>,
    copies: Vec<u32>,
    weights: Vec<f64>,
    /// The points whose stencils have each length.
    buckets: Vec<(usize, Vec<u32>)>,
}

impl Stencils {
    /// With room for every pair that is near, and no weights yet.
    pub fn new(pairing: &Pairing) -> Self {
        let mut lists = vec![Vec::<u32>::new(); pairing.points.len()];
        for ((_, corners), near) in pairing
            .first
            .iter()
            .zip(&pairing.near)
            .filter(|(_, near)| !near.is_empty())
        {
            for point in corners
                .iter()
                .filter_map(|&copy| pairing.point_of[copy as usize])
            {
                lists[point as usize].extend(corners.iter().chain(near.iter().flatten()));
            }
        }
        let (mut starts, mut copies) = (vec![0], Vec::new());
        let mut buckets = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (mut list, point) in lists.into_iter().zip(0..) {
            list.sort_unstable();
            list.dedup();
            if let Some(&last) = list.last() {
                list.resize(list.len().next_multiple_of(GRAIN), last);
                buckets.entry(list.len()).or_default().push(point);
            }
            copies.extend(list);
            starts.push(copies.len());
        }
        Self {
            starts,
            weights: vec![0.0; copies.len()],
            copies,
            buckets: buckets.into_iter().collect(),
        }
    }

    fn range(&self, point: u32) -> std::ops::Range<usize> {
        self.starts[point as usize]..self.starts[point as usize + 1]
    }
}

impl Pairing {
    /// Integrates the weights on the surfaces as they are displaced, and sets each point's area,
    /// normal and separation at rest.
    pub fn integrate(&mut self, local: &[f64], is_axisymmetric: bool, paired: &mut Paired) {
        let mut weights = vec![0.0; self.stencils.copies.len()];
        let mut normals = vec![Vector3::zeros(); self.points.len()];
        let mut areas = vec![0.0; self.points.len()];
        let rules = [CellType::Line2, CellType::Tri3]
            .map(|cell_type| Rule::new(cell_type, Quadrature::Degree(4)));
        if self.whole_areas.is_empty() {
            self.whole_areas = self.areas_at_rest(&rules, is_axisymmetric);
        }
        for ((_, corners), near) in self.first.iter().zip(&self.near) {
            let (shape, rest) = (self.shape(corners, local), self.shape(corners, &[]));
            let (normal, area) = (shape.normal(), rest.area_vector().norm());
            for others in near {
                let (other, mut products, mut covered) =
                    (self.shape(others, local), [[[0.0; 4]; 2]; 4], 0.0);
                if !shape.faces(&other) {
                    continue;
                }
                shape.overlap(
                    &other,
                    &rules[usize::from(corners.len() > 2)],
                    |Sample { weight, values }| {
                        let round = circumference(&rest, values[0], is_axisymmetric);
                        covered += weight;
                        for (products, test) in products.iter_mut().zip(values[0]) {
                            for (product, value) in products
                                .as_flattened_mut()
                                .iter_mut()
                                .zip(values.as_flattened())
                            {
                                *product += round * area * weight * test * value;
                            }
                        }
                    },
                );
                for (&copy, products) in corners.iter().zip(products).filter(|_| covered > SLIVER) {
                    let Some(point) = self.point_of[copy as usize] else {
                        continue;
                    };
                    let (range, share) =
                        (self.stencils.range(point), products[0].iter().sum::<f64>());
                    areas[point as usize] += share;
                    normals[point as usize] += share * normal;
                    for ((nodes, products), sign) in
                        [corners, others].into_iter().zip(products).zip([-1.0, 1.0])
                    {
                        for (&node, product) in nodes.iter().zip(products) {
                            let at = self.stencils.copies[range.clone()]
                                .partition_point(|&other| other < node);
                            weights[range.start + at] += sign * product;
                        }
                    }
                }
            }
        }
        paired.rows.clear();
        for (point, (&area, normal)) in (0..).zip(areas.iter().zip(normals)) {
            let range = self.stencils.range(point);
            weights[range.clone()]
                .iter_mut()
                .for_each(|weight| *weight = if area > 0.0 { *weight / area } else { 0.0 });
            // Differences from a point nearby keep bodies far from the origin accurate.
            let origin = Vector3::from(self.points.first_position(point));
            let terms = self.stencils.copies[range.clone()]
                .iter()
                .zip(&weights[range]);
            let separation: Vector3<f64> = terms
                .map(|(&copy, &weight)| {
                    weight * (Vector3::from(self.positions[copy as usize]) - origin)
                })
                .sum();
            let normal = normal.try_normalize(0.0).unwrap_or_default();
            let (area, whole) = (area.max(0.0), self.whole_areas[point as usize]);
            paired.rows.push([
                [area, area / whole.max(f64::MIN_POSITIVE), whole],
                normal.into(),
                separation.into(),
                [0.0; 3],
            ]);
        }
        self.stencils.weights = weights;
    }

    /// Each point's share of the first surface.
    fn areas_at_rest(&self, rules: &[Rule; 2], is_axisymmetric: bool) -> Vec<f64> {
        let mut areas = vec![0.0; self.points.len()];
        for (_, corners) in &self.first {
            let (rest, rule) = (
                self.shape(corners, &[]),
                &rules[usize::from(corners.len() > 2)],
            );
            let (mirrored, area) = (
                Shape(rest.0.iter().rev().copied().collect()),
                rest.area_vector().norm(),
            );
            rest.overlap(&mirrored, rule, |Sample { weight, values }| {
                let weight = weight * area * circumference(&rest, values[0], is_axisymmetric);
                for (&copy, value) in corners.iter().zip(values[0]) {
                    (self.point_of[copy as usize])
                        .inspect(|&point| areas[point as usize] += weight * value);
                }
            });
        }
        areas
    }

    fn shape(&self, corners: &[u32], local: &[f64]) -> Shape {
        let position = |&copy: &u32| {
            Vector3::from(self.positions[copy as usize])
                + Vector3::from(self.displacement(copy, local))
        };
        Shape(corners.iter().map(position).collect())
    }

    /// Each point's jump in a local vector.
    pub fn jumps(&self, local: &[f64]) -> impl Iterator<Item = [f64; 3]> {
        (0..self.points.len() as u32).map(|point| {
            let range = self.stencils.range(point);
            let terms = self.stencils.copies[range.clone()]
                .iter()
                .zip(&self.stencils.weights[range]);
            let terms = terms
                .map(|(&copy, &weight)| weight * Vector3::from(self.displacement(copy, local)));
            terms.sum::<Vector3<f64>>().into()
        })
    }

    /// One set of elements for each length of stencil, once the local vector has the copies.
    pub fn elements(&self) -> impl Iterator<Item = Elements> {
        self.stencils.buckets.iter().filter_map(|(len, points)| {
            let nodes = points
                .iter()
                .flat_map(|&point| &self.stencils.copies[self.stencils.range(point)]);
            Some(Elements::new(
                self.copies?,
                *len,
                Arc::from_iter(nodes.copied()),
            ))
        })
    }

    /// The points of some elements of one of those sets.
    pub fn points_of(&self, bucket: usize, elements: &[u32]) -> impl Iterator<Item = u32> {
        let points = &self.stencils.buckets[bucket].1;
        elements.iter().map(|&element| points[element as usize])
    }

    /// Adds a point's element vector, from the outputs of a residual's program and its weight.
    pub fn spread_force(
        &self,
        (at, point): (usize, u32),
        outputs: &[f64],
        scratch: &mut Vec<f64>,
        sink: &mut VectorSink<'_>,
    ) {
        let (dim, [.., check, area]) = (self.dim(), outputs) else {
            return;
        };
        scratch.clear();
        for weight in &self.stencils.weights[self.stencils.range(point)] {
            // A law that is not finite must spoil the vector.
            scratch.extend(
                (0..dim).map(|axis| weight * area * outputs[axis * (1 + dim)] + 0.0 * check),
            );
        }
        sink.add(at, scratch);
    }

    /// The same for its matrix, from the outputs of a tangent's program.
    pub fn spread_tangent(
        &self,
        (at, point): (usize, u32),
        outputs: &[f64],
        scratch: &mut Vec<f64>,
        sink: &mut MatrixSink<'_>,
    ) {
        let (dim, [entries @ .., area]) = (self.dim(), outputs) else {
            return;
        };
        if entries.iter().all(|&entry| entry == 0.0) {
            return;
        }
        let weights = &self.stencils.weights[self.stencils.range(point)];
        scratch.clear();
        for row in weights {
            for tangent in entries.chunks_exact(dim * (1 + dim)).step_by(1 + dim) {
                for column in weights {
                    scratch.extend(
                        tangent
                            .iter()
                            .step_by(1 + dim)
                            .map(|entry| area * row * column * entry),
                    );
                }
            }
        }
        sink.add(at, scratch);
    }

    fn dim(&self) -> usize {
        self.copies.map_or(0, |copies| copies.components())
    }
}

/// What an axisymmetric model multiplies lengths by, where a facet's shape functions have these values.
fn circumference(facet: &Shape, values: [f64; 4], is_axisymmetric: bool) -> f64 {
    let radius: f64 = (facet.0.iter().zip(values))
        .map(|(x, value)| x.x * value)
        .sum();
    if is_axisymmetric {
        std::f64::consts::TAU * radius
    } else {
        1.0
    }
}
