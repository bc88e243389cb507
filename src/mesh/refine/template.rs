//! How a reference cell is cut into children of its own type.

use nalgebra::{Matrix3, Vector3};

use crate::mesh::CellType;

/// The most points that a template has: five in each direction.
pub(super) const MAX_POINTS: u64 = 125;

/// The opposite edges of a tetrahedron, whose middles are the diagonals of its inner octahedron.
pub(super) const DIAGONALS: [[usize; 4]; 3] = [[0, 1, 2, 3], [0, 2, 1, 3], [0, 3, 1, 2]];

pub(super) struct Template {
    /// All nodes of all children.
    pub points: Vec<Point>,
    /// The points of each child.
    pub children: Vec<Vec<usize>>,
}

pub(super) struct Point {
    /// The parent's node that lies here, if one does.
    pub node: Option<usize>,
    /// The corners that it lies between, with their weights in 64ths. They are the same for every
    /// cell that has the edge or face.
    pub corners: Vec<(usize, u8)>,
    /// The shape functions that are not zero here.
    pub shapes: Vec<(usize, f64)>,
}

impl Template {
    /// `diagonal` matters for tetrahedra only. All diagonals give the same points.
    pub fn new(cell_type: CellType, diagonal: usize) -> Self {
        let reference = cell_type.reference_nodes();
        let middle =
            |[a, b]: [usize; 2]| [0, 1, 2].map(|k| (reference[a][k] + reference[b][k]) / 2.0);
        let nodes_of = |pairs: Vec<[usize; 2]>| {
            let mut corners: Vec<_> = pairs.into_iter().map(middle).collect();
            if cell_type.linear() == CellType::Tet4 && is_mirrored(&corners) {
                corners.swap(0, 1);
            }
            cell_type.nodes_between(&corners).collect::<Vec<_>>()
        };
        let children: Vec<_> = child_corners(cell_type, diagonal)
            .into_iter()
            .map(nodes_of)
            .collect();
        let mut places = children.concat();
        places.sort_by(|a, b| a.partial_cmp(b).expect("they are finite"));
        places.dedup();
        let nonzero = |values: Vec<f64>| {
            values
                .into_iter()
                .enumerate()
                .filter(|(_, value)| value.abs() > 1e-9)
        };
        let point = |xi: &[f64; 3]| Point {
            node: reference.iter().position(|node| node == xi),
            corners: nonzero(cell_type.linear().shape_values(*xi))
                .map(|(corner, weight)| (corner, (64.0 * weight).round() as u8))
                .collect(),
            shapes: nonzero(cell_type.shape_values(*xi)).collect(),
        };
        let position = |xi| places.partition_point(|place| place < xi);
        Self {
            points: places.iter().map(point).collect(),
            children: children
                .iter()
                .map(|nodes| nodes.iter().map(position).collect())
                .collect(),
        }
    }
}

/// Each corner of each child, as the middle of two of the parent's corners.
fn child_corners(cell_type: CellType, diagonal: usize) -> Vec<Vec<[usize; 2]>> {
    let corners = 0..cell_type.corner_count();
    let at_corner = |corner| corners.clone().map(|other| [corner, other]).collect();
    let mut children: Vec<_> = corners.clone().map(at_corner).collect();
    let halfway = [[1, 5], [2, 3], [0, 4]];
    match cell_type.linear() {
        CellType::Tri3 => children.push(vec![[1, 2], [2, 0], [0, 1]]),
        CellType::Wedge6 => children.extend([
            [[[1, 2], [2, 0], [0, 1]], halfway].concat(),
            [halfway, [[4, 5], [5, 3], [3, 4]]].concat(),
        ]),
        CellType::Tet4 => {
            let [a, b, c, d] = DIAGONALS[diagonal];
            let ring = [[a, c], [a, d], [b, d], [b, c], [a, c]];
            children.extend(
                ring.windows(2)
                    .map(|pair| vec![[a, b], [c, d], pair[0], pair[1]]),
            );
        }
        _ => {}
    }
    children
}

fn is_mirrored(corners: &[[f64; 3]]) -> bool {
    let edges = [1, 2, 3].map(|k| Vector3::from(corners[k]) - Vector3::from(corners[0]));
    Matrix3::from_columns(&edges).determinant() < 0.0
}
