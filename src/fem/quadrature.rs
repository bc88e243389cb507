//! Quadrature rules, and the shape functions at their points.

use nalgebra::DMatrix;

use super::region::Quadrature;
use crate::Result;
use crate::error::ModelError;
use crate::mesh::CellType;

const HIGHEST_DEGREE: usize = 15;

/// Reference points, each with its weight.
type Points = Vec<([f64; 3], f64)>;

#[derive(Debug)]
pub(super) struct Rule {
    pub cell_type: CellType,
    pub points: Vec<[f64; 3]>,
    /// All are positive.
    pub weights: Vec<f64>,
    /// By point, then node.
    pub values: Vec<f64>,
    /// By point, then node, then reference direction.
    pub gradients: Vec<f64>,
    /// If the cell is multilinear, and the points are its corners times a factor in ascending order:
    /// that factor.
    pub shrunk_corners: Option<f64>,
}

impl Quadrature {
    pub fn check(self) -> Result<()> {
        match self {
            Self::Degree(degree) if degree > HIGHEST_DEGREE => Err(ModelError::invalid(format!(
                "quadrature of degree {degree} was asked for, but the highest is {HIGHEST_DEGREE}"
            ))),
            _ => Ok(()),
        }
    }
}

impl Rule {
    /// Checkpoints hold history in the order of these points, so a rule must never change.
    pub fn new(cell_type: CellType, quadrature: Quadrature) -> Self {
        let order = cell_type.order();
        let is_simplex = cell_type.simplex_dim() == cell_type.dim();
        let points = match quadrature {
            Quadrature::Stiffness if is_simplex => gauss(cell_type, 2 * order - 2),
            Quadrature::Stiffness | Quadrature::Mass => gauss(cell_type, 2 * order),
            Quadrature::Degree(degree) => gauss(cell_type, degree),
            Quadrature::Nodes => lumped(cell_type),
        };
        Self::with_weights(cell_type, &points)
    }

    /// For evaluating at some reference points, and not for integrating.
    pub fn at(cell_type: CellType, points: &[[f64; 3]]) -> Self {
        let points: Points = points.iter().map(|&xi| (xi, 1.0)).collect();
        Self::with_weights(cell_type, &points)
    }

    fn with_weights(cell_type: CellType, points: &Points) -> Self {
        let (points, weights): (Vec<_>, _) = points.iter().copied().unzip();
        let gradients = points.iter().flat_map(|&xi| cell_type.shape_gradients(xi));
        Self {
            cell_type,
            weights,
            values: points
                .iter()
                .flat_map(|&xi| cell_type.shape_values(xi))
                .collect(),
            gradients: gradients
                .flat_map(|gradient| gradient.into_iter().take(cell_type.dim()))
                .collect(),
            shrunk_corners: shrunk_corners(cell_type, &points),
            points,
        }
    }

    /// Takes values at these points to values at others, through the richest of the cell's own
    /// shape functions, its linear ones and a constant that the points can determine.
    pub fn extrapolation(&self, targets: &[[f64; 3]]) -> DMatrix<f64> {
        let basis = [self.cell_type, self.cell_type.linear()]
            .into_iter()
            .find(|basis| basis.node_count() <= self.points.len())
            .unwrap_or(CellType::Point1);
        let table = |points: &[[f64; 3]]| {
            let values = points.iter().flat_map(|&xi| basis.shape_values(xi));
            DMatrix::from_row_iterator(points.len(), basis.node_count(), values)
        };
        let roots = nalgebra::DVector::from_column_slice(&self.weights).map(f64::sqrt);
        let roots = DMatrix::from_diagonal(&roots);
        let fit = (&roots * table(&self.points)).pseudo_inverse(1e-10);
        table(targets) * fit.expect("the threshold is positive") * roots
    }
}

fn shrunk_corners(cell_type: CellType, points: &[[f64; 3]]) -> Option<f64> {
    let (dim, factor) = (cell_type.dim(), -points.first()?[0]);
    let is_corner = |(point, xi): (usize, &[f64; 3])| {
        let side = |axis: usize| [-factor, factor][point >> (dim - 1 - axis) & 1];
        (0..dim).all(|axis| (xi[axis] - side(axis)).abs() <= 4.0 * f64::EPSILON)
    };
    let is_multilinear = matches!(cell_type, CellType::Quad4 | CellType::Hex8);
    (is_multilinear && points.len() == 1 << dim && points.iter().enumerate().all(is_corner))
        .then_some(factor)
}

fn gauss(cell_type: CellType, degree: usize) -> Points {
    let (simplex_dim, count) = (cell_type.simplex_dim(), degree / 2 + 1);
    let simplex = match (simplex_dim, degree) {
        (0, _) => vec![([0.0; 3], 1.0)],
        (2, 2) => near_each_corner(2, 1.0 / 6.0, 1.0 / 6.0),
        (3, 2) => near_each_corner(3, (5.0 - 5.0_f64.sqrt()) / 20.0, 1.0 / 24.0),
        _ => collapsed(simplex_dim, count),
    };
    let line = gauss_jacobi(count, 0);
    (simplex_dim..cell_type.dim()).fold(simplex, |points, axis| {
        extend(points, &line, |xi, coordinate| xi[axis] = coordinate)
    })
}

/// The points of a simplex whose barycentric coordinates are all `small` but one.
fn near_each_corner(dim: usize, small: f64, weight: f64) -> Points {
    let coordinate = |corner: usize, axis: usize| match axis {
        _ if axis >= dim => 0.0,
        _ if axis == corner => 1.0 - dim as f64 * small,
        _ => small,
    };
    (0..=dim)
        .map(|corner| (std::array::from_fn(|axis| coordinate(corner, axis)), weight))
        .collect()
}

/// A simplex as a cone over one of a dimension less.
fn collapsed(dim: usize, count: usize) -> Points {
    (0..dim).fold(vec![([0.0; 3], 1.0)], |base, axis| {
        let to_unit =
            |(x, weight): (f64, f64)| ((1.0 + x) / 2.0, weight / 2.0_f64.powi(axis as i32 + 1));
        let line: Vec<_> = gauss_jacobi(count, axis).into_iter().map(to_unit).collect();
        extend(base, &line, |xi, height| {
            *xi = xi.map(|x| x * (1.0 - height));
            xi[axis] = height;
        })
    })
}

/// Repeats the points at each of a line's.
fn extend(points: Points, line: &[(f64, f64)], place: impl Fn(&mut [f64; 3], f64)) -> Points {
    let pairs = points
        .iter()
        .flat_map(|point| line.iter().map(move |along| (*point, *along)));
    let combine = |((mut xi, weight), (coordinate, factor)): (([f64; 3], f64), (f64, f64))| {
        place(&mut xi, coordinate);
        (xi, weight * factor)
    };
    pairs.map(combine).collect()
}

/// The ascending Gauss points of the weight `(1 - x)^power` on [-1, 1], which are the eigenvalues of
/// the recurrence of its orthogonal polynomials.
fn gauss_jacobi(count: usize, power: usize) -> Vec<(f64, f64)> {
    let a = power as f64;
    let recurrence = DMatrix::from_fn(count, count, |i, j| {
        let (k, s) = (i.max(j) as f64, 2.0 * i.max(j) as f64 + a);
        match i.abs_diff(j) {
            0 if power > 0 => -a * a / (s * (s + 2.0)),
            1 => 2.0 * k * (k + a) / (s * (s * s - 1.0).sqrt()),
            _ => 0.0,
        }
    });
    let (eigen, total) = (
        recurrence.symmetric_eigen(),
        2.0_f64.powf(a + 1.0) / (a + 1.0),
    );
    let mut line: Vec<_> = (0..count)
        .map(|i| {
            (
                eigen.eigenvalues[i],
                total * eigen.eigenvectors[(0, i)].powi(2),
            )
        })
        .collect();
    line.sort_by(|left, right| left.0.total_cmp(&right.0));
    line
}

fn lumped(cell_type: CellType) -> Points {
    let (exact, nodes) = (
        Rule::new(cell_type, Quadrature::Mass),
        cell_type.reference_nodes(),
    );
    let diagonal = |node: usize| -> f64 {
        let values = exact.values.iter().skip(node).step_by(nodes.len());
        values
            .zip(&exact.weights)
            .map(|(value, weight)| value * value * weight)
            .sum()
    };
    let scale = exact.weights.iter().sum::<f64>() / (0..nodes.len()).map(diagonal).sum::<f64>();
    (nodes.iter().enumerate())
        .map(|(node, &xi)| (xi, scale * diagonal(node)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_are_in_the_order_that_checkpoints_hold() {
        use CellType::*;
        for cell_type in [Line3, Quad4, Quad9, Hex8, Hex20] {
            let points = Rule::new(cell_type, Quadrature::Stiffness).points;
            assert!(
                points.is_sorted()
                    && points.len() == (1 + cell_type.order()).pow(cell_type.dim() as u32)
            );
        }
        let (small, large, gauss) = (1.0 / 6.0, 2.0 / 3.0, 3.0_f64.sqrt().recip());
        let wedge = [[large, small], [small, large], [small, small]]
            .map(|[x, y]| [[x, y, -gauss], [x, y, gauss]]);
        let points = Rule::new(Wedge6, Quadrature::Stiffness).points;
        approx::assert_abs_diff_eq!(
            points.as_flattened(),
            wedge.as_flattened().as_flattened(),
            epsilon = 1e-15
        );
        let points = Rule::new(Tet10, Quadrature::Stiffness).points;
        assert!((0..3).all(|axis| points[axis][axis] > 0.5));
        let points = Rule::new(Tet10, Quadrature::Mass).points;
        assert!(
            points.len() == 27
                && points
                    .chunks(3)
                    .all(|line| line.is_sorted_by_key(|xi| xi[2]))
        );
    }
}
