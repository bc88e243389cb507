//! The default quadrature rules, and the shape functions at their points.

use crate::Result;
use crate::error::ModelError;
use crate::mesh::CellType;

#[derive(Debug)]
pub(super) struct Rule {
    pub cell_type: CellType,
    pub weights: Vec<f64>,
    /// By point, then node.
    pub values: Vec<f64>,
    /// By point, then node, then reference direction.
    pub gradients: Vec<f64>,
}

impl Rule {
    pub fn new(cell_type: CellType) -> Result<Self> {
        use CellType::*;
        let dim = cell_type.dim();
        let two_points = [-1.0, 1.0].map(|sign| (sign / 3.0_f64.sqrt(), 1.0));
        let points = match cell_type {
            Tri3 => vec![([1.0 / 3.0, 1.0 / 3.0, 0.0], 0.5)],
            Tet4 => vec![([0.25; 3], 1.0 / 6.0)],
            Tri6 => near_each_corner(dim, 1.0 / 6.0, 1.0 / 6.0),
            Tet10 => near_each_corner(dim, (5.0 - 5.0_f64.sqrt()) / 20.0, 1.0 / 24.0),
            Wedge6 => extrude(near_each_corner(2, 1.0 / 6.0, 1.0 / 6.0), 2, &two_points),
            Line2 | Quad4 | Hex8 => product(dim, &two_points),
            Line3 | Quad8 | Quad9 | Hex20 | Hex27 => product(
                dim,
                &[
                    (-0.6_f64.sqrt(), 5.0 / 9.0),
                    (0.0, 8.0 / 9.0),
                    (0.6_f64.sqrt(), 5.0 / 9.0),
                ],
            ),
            Point1 => return Err(ModelError::UnsupportedCell(cell_type.to_string()).into()),
        };
        let gradients = points
            .iter()
            .flat_map(|&(xi, _)| cell_type.shape_gradients(xi));
        Ok(Self {
            cell_type,
            weights: points.iter().map(|&(_, weight)| weight).collect(),
            values: points
                .iter()
                .flat_map(|&(xi, _)| cell_type.shape_values(xi))
                .collect(),
            gradients: gradients
                .flat_map(|gradient| gradient.into_iter().take(dim))
                .collect(),
        })
    }
}

/// The points of a simplex whose barycentric coordinates are all `small` but one.
fn near_each_corner(dim: usize, small: f64, weight: f64) -> Vec<([f64; 3], f64)> {
    let coordinate = |corner: usize, axis: usize| match axis {
        _ if axis >= dim => 0.0,
        _ if axis == corner => 1.0 - dim as f64 * small,
        _ => small,
    };
    (0..=dim)
        .map(|corner| (std::array::from_fn(|axis| coordinate(corner, axis)), weight))
        .collect()
}

fn product(dim: usize, line: &[(f64, f64)]) -> Vec<([f64; 3], f64)> {
    (0..dim).fold(vec![([0.0; 3], 1.0)], |points, axis| {
        extrude(points, axis, line)
    })
}

/// Repeats the points at each of a line's along another axis.
fn extrude(points: Vec<([f64; 3], f64)>, axis: usize, line: &[(f64, f64)]) -> Vec<([f64; 3], f64)> {
    let along = |(mut xi, weight): ([f64; 3], f64)| {
        line.iter().map(move |&(coordinate, factor)| {
            xi[axis] = coordinate;
            (xi, weight * factor)
        })
    };
    points.into_iter().flat_map(along).collect()
}
