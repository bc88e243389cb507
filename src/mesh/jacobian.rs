//! Judges one cell by the sign of its Jacobian.

use nalgebra::Vector3;

use super::CellType;
use super::cell_type::MAX_NODES;

/// A cell counts as flat if its Jacobian is below this, with its longest extent as unit length.
const FLAT: f64 = 1e-12;

/// The error of a coordinate, relative to its distance from the origin.
const ROUNDING: f64 = 8.0 * f64::EPSILON;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Sound,
    Mirrored,
    Flat,
    Folded,
}

/// The shape gradients of one cell type on a lattice of reference points.
pub(super) struct JacobianProbe {
    dim: usize,
    /// The centre comes first.
    gradients: Vec<Vec<[f64; 3]>>,
}

impl JacobianProbe {
    pub fn new(cell_type: CellType) -> Self {
        let (dim, simplex_dim) = (cell_type.dim(), cell_type.simplex_dim());
        let mut points = vec![[0, 1, 2].map(|axis| {
            if axis < simplex_dim {
                1.0 / (simplex_dim + 1) as f64
            } else {
                0.0
            }
        })];
        // The Jacobian of a linear simplex is constant. Otherwise take the nodes and the points
        // half-way between them.
        if cell_type.node_count() > dim + 1 {
            let steps = 2 * cell_type.order();
            for index in 0..(steps + 1).pow(dim as u32) {
                let step = [0, 1, 2].map(|axis| index / (steps + 1).pow(axis) % (steps + 1));
                if step[..simplex_dim].iter().sum::<usize>() <= steps {
                    points.push([0, 1, 2].map(|axis| {
                        let fraction = step[axis] as f64 / steps as f64;
                        if axis < simplex_dim {
                            fraction
                        } else {
                            2.0 * fraction - 1.0
                        }
                    }));
                }
            }
        }
        Self {
            dim,
            gradients: points
                .into_iter()
                .map(|xi| cell_type.shape_gradients(xi))
                .collect(),
        }
    }

    /// A Jacobian that only touches zero is sound, as in collapsed and quarter-point cells. A cell
    /// of lower dimension than the space is never mirrored.
    pub fn judge(&self, nodes: &[u32], coordinates: &[[f64; 3]], space_dim: usize) -> Verdict {
        let origin = Vector3::from(coordinates[nodes[0] as usize]);
        let mut storage = [Vector3::zeros(); MAX_NODES];
        let points = &mut storage[..nodes.len()];
        let mut size = 0.0_f64;
        for (point, &node) in points.iter_mut().zip(nodes) {
            *point = Vector3::from(coordinates[node as usize]) - origin;
            size = size.max(point.amax());
        }
        if !size.is_normal() {
            return Verdict::Flat;
        }
        let scale = size.recip();
        points.iter_mut().for_each(|point| *point *= scale);
        // Far from the origin, rounding alone gives a flat cell some volume.
        let tolerance = FLAT.max(ROUNDING * origin.amax() * scale);

        let mut forward = (self.dim == space_dim).then(Vector3::z);
        let (mut lowest, mut highest) = (0.0_f64, 0.0_f64);
        for gradients in &self.gradients {
            let element = self.oriented_element(gradients, points);
            let forward =
                forward.get_or_insert_with(|| element.try_normalize(0.0).unwrap_or_default());
            let jacobian = element.dot(forward);
            (lowest, highest) = (lowest.min(jacobian), highest.max(jacobian));
        }
        match (lowest < -tolerance, highest > tolerance) {
            (false, true) => Verdict::Sound,
            (true, false) => Verdict::Mirrored,
            (false, false) => Verdict::Flat,
            (true, true) => Verdict::Folded,
        }
    }

    /// The tangent of a line, the normal of a face, or the determinant of a solid along z.
    fn oriented_element(&self, gradients: &[[f64; 3]], points: &[Vector3<f64>]) -> Vector3<f64> {
        let mut tangents = [Vector3::zeros(); 3];
        for (gradient, point) in gradients.iter().zip(points) {
            for (tangent, &slope) in tangents.iter_mut().zip(gradient) {
                *tangent += point * slope;
            }
        }
        let [a, b, c] = tangents;
        match self.dim {
            1 => a,
            2 => a.cross(&b),
            _ => Vector3::z() * a.cross(&b).dot(&c),
        }
    }
}

/// Passes most linear simplices by their determinant alone, which is several times as fast as a
/// probe.
pub(super) struct SimplexScreen<'a> {
    coordinates: &'a [[f64; 3]],
    space_dim: usize,
    /// No flat cell among these nodes has so large a determinant.
    threshold: f64,
}

impl<'a> SimplexScreen<'a> {
    pub fn new(coordinates: &'a [[f64; 3]], space_dim: usize) -> Self {
        // Unlike `f64::max`, these comparisons take one instruction.
        let (mut low, mut high) = ([f64::INFINITY; 3], [f64::NEG_INFINITY; 3]);
        for x in coordinates {
            for k in 0..3 {
                low[k] = if x[k] < low[k] { x[k] } else { low[k] };
                high[k] = if x[k] > high[k] { x[k] } else { high[k] };
            }
        }
        let (low, high) = (Vector3::from(low), Vector3::from(high));
        let (extent, distance) = ((high - low).amax(), low.amax().max(high.amax()));
        let tolerance = FLAT.max(ROUNDING * distance / extent);
        let threshold = (2.0 * extent).powi(space_dim as i32) * tolerance;
        Self {
            coordinates,
            space_dim,
            // Determinants that may underflow or overflow prove nothing.
            threshold: if threshold.is_normal() {
                threshold
            } else {
                f64::INFINITY
            },
        }
    }

    /// How many of the leading cells are certainly sound.
    pub fn count_sound(&self, types: &[CellType], connectivity: &[u32]) -> usize {
        let point = |node: u32| self.coordinates[node as usize];
        let edge = |[a, b, c]: [f64; 3], [x, y, z]: [f64; 3]| [x - a, y - b, z - c];
        let area = |a: [f64; 3], b: [f64; 3], i: usize, j: usize| a[i] * b[j] - a[j] * b[i];
        if self.space_dim == 2 {
            return self.count(CellType::Tri3, types, connectivity, |[origin, a, b]| {
                let origin = point(origin);
                area(edge(origin, point(a)), edge(origin, point(b)), 0, 1)
            });
        }
        self.count(CellType::Tet4, types, connectivity, |[origin, a, b, c]| {
            let origin = point(origin);
            let (a, b, c) = (
                edge(origin, point(a)),
                edge(origin, point(b)),
                edge(origin, point(c)),
            );
            area(a, b, 1, 2) * c[0] + area(a, b, 2, 0) * c[1] + area(a, b, 0, 1) * c[2]
        })
    }

    fn count<const N: usize>(
        &self,
        simplex: CellType,
        types: &[CellType],
        connectivity: &[u32],
        determinant: impl Fn([u32; N]) -> f64,
    ) -> usize {
        let cells = types.iter().zip(connectivity.as_chunks().0);
        cells
            .take_while(|&(&cell_type, &nodes)| {
                cell_type == simplex && determinant(nodes) > self.threshold
            })
            .count()
    }
}
