//! The kinds of cell and their reference geometry.

use std::fmt;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// A shape and its nodes, which are always in VTK's order.
///
/// Reference triangles and tetrahedra are unit simplices. Lines, quadrilaterals and hexahedra span
/// [-1, 1] in each direction. The wedge is the unit triangle times [-1, 1].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CellType {
    /// A single node.
    Point1,
    /// A straight line.
    Line2,
    /// A quadratic line: its ends, then its middle.
    Line3,
    /// A linear triangle.
    Tri3,
    /// A quadratic triangle.
    Tri6,
    /// A bilinear quadrilateral.
    Quad4,
    /// A serendipity quadrilateral.
    Quad8,
    /// A biquadratic quadrilateral.
    Quad9,
    /// A linear tetrahedron.
    Tet4,
    /// A quadratic tetrahedron.
    Tet10,
    /// A trilinear hexahedron.
    Hex8,
    /// A serendipity hexahedron.
    Hex20,
    /// A triquadratic hexahedron.
    Hex27,
    /// A linear triangular prism.
    Wedge6,
}

use CellType::*;

/// A facet or an edge, with the places of its nodes in its cell.
type Part = (CellType, Vec<usize>);

pub(super) const MAX_NODES: usize = 27;

const LINE: &[[f64; 3]] = &[[-1., 0., 0.], [1., 0., 0.], [0., 0., 0.]];

#[rustfmt::skip]
const TRIANGLE: &[[f64; 3]] = &[
    [0., 0., 0.], [1., 0., 0.], [0., 1., 0.],
    [0.5, 0., 0.], [0.5, 0.5, 0.], [0., 0.5, 0.],
];

#[rustfmt::skip]
const QUADRILATERAL: &[[f64; 3]] = &[
    [-1., -1., 0.], [1., -1., 0.], [1., 1., 0.], [-1., 1., 0.],
    [0., -1., 0.], [1., 0., 0.], [0., 1., 0.], [-1., 0., 0.],
    [0., 0., 0.],
];

#[rustfmt::skip]
const TETRAHEDRON: &[[f64; 3]] = &[
    [0., 0., 0.], [1., 0., 0.], [0., 1., 0.], [0., 0., 1.],
    [0.5, 0., 0.], [0.5, 0.5, 0.], [0., 0.5, 0.],
    [0., 0., 0.5], [0.5, 0., 0.5], [0., 0.5, 0.5],
];

#[rustfmt::skip]
const HEXAHEDRON: &[[f64; 3]] = &[
    [-1., -1., -1.], [1., -1., -1.], [1., 1., -1.], [-1., 1., -1.],
    [-1., -1., 1.], [1., -1., 1.], [1., 1., 1.], [-1., 1., 1.],
    [0., -1., -1.], [1., 0., -1.], [0., 1., -1.], [-1., 0., -1.],
    [0., -1., 1.], [1., 0., 1.], [0., 1., 1.], [-1., 0., 1.],
    [-1., -1., 0.], [1., -1., 0.], [1., 1., 0.], [-1., 1., 0.],
    [-1., 0., 0.], [1., 0., 0.], [0., -1., 0.], [0., 1., 0.], [0., 0., -1.], [0., 0., 1.],
    [0., 0., 0.],
];

#[rustfmt::skip]
const WEDGE: &[[f64; 3]] = &[
    [0., 0., -1.], [1., 0., -1.], [0., 1., -1.],
    [0., 0., 1.], [1., 0., 1.], [0., 1., 1.],
];

impl CellType {
    /// Every type, at the index of its discriminant.
    pub(super) const ALL: [Self; 14] = [
        Point1, Line2, Line3, Tri3, Tri6, Quad4, Quad8, Quad9, Tet4, Tet10, Hex8, Hex20, Hex27,
        Wedge6,
    ];

    /// 0 for a point, 1 for a line, 2 for a face and 3 for a solid.
    pub const fn dim(self) -> usize {
        match self {
            Point1 => 0,
            Line2 | Line3 => 1,
            Tri3 | Tri6 | Quad4 | Quad8 | Quad9 => 2,
            Tet4 | Tet10 | Hex8 | Hex20 | Hex27 | Wedge6 => 3,
        }
    }

    /// The number of nodes of one cell.
    pub const fn node_count(self) -> usize {
        match self {
            Point1 => 1,
            Line2 => 2,
            Line3 | Tri3 => 3,
            Quad4 | Tet4 => 4,
            Tri6 | Wedge6 => 6,
            Quad8 | Hex8 => 8,
            Quad9 => 9,
            Tet10 => 10,
            Hex20 => 20,
            Hex27 => 27,
        }
    }

    /// The nodes of the reference cell, corners first. Coordinates beyond [`dim`](Self::dim) are 0.
    pub fn reference_nodes(self) -> &'static [[f64; 3]] {
        let of_shape = match self {
            Point1 => &[[0.0; 3]],
            Line2 | Line3 => LINE,
            Tri3 | Tri6 => TRIANGLE,
            Quad4 | Quad8 | Quad9 => QUADRILATERAL,
            Tet4 | Tet10 => TETRAHEDRON,
            Hex8 | Hex20 | Hex27 => HEXAHEDRON,
            Wedge6 => WEDGE,
        };
        &of_shape[..self.node_count()]
    }

    /// Its place in a set of types.
    pub(super) fn bit(self) -> i32 {
        1 << self as u32
    }

    pub(super) fn of_bits(bits: i32) -> Vec<Self> {
        Self::ALL
            .into_iter()
            .filter(|cell_type| bits & cell_type.bit() != 0)
            .collect()
    }

    /// The same shape with only its corners.
    pub(crate) const fn linear(self) -> Self {
        match self {
            Line3 => Line2,
            Tri6 => Tri3,
            Quad8 | Quad9 => Quad4,
            Tet10 => Tet4,
            Hex20 | Hex27 => Hex8,
            Point1 | Line2 | Tri3 | Quad4 | Tet4 | Hex8 | Wedge6 => self,
        }
    }

    pub(super) const fn corner_count(self) -> usize {
        self.linear().node_count()
    }

    /// The number of intervals into which the nodes divide an edge.
    pub(crate) fn order(self) -> usize {
        if self == self.linear() { 1 } else { 2 }
    }

    /// The number of leading reference coordinates that span a unit simplex. The rest span [-1, 1].
    pub(crate) fn simplex_dim(self) -> usize {
        match self {
            Tri3 | Tri6 | Wedge6 => 2,
            Tet4 | Tet10 => 3,
            Point1 | Line2 | Line3 | Quad4 | Quad8 | Quad9 | Hex8 | Hex20 | Hex27 => 0,
        }
    }

    /// The corners of each facet, wound so that its normal points out of the cell.
    #[rustfmt::skip]
    pub(super) fn facets(self) -> &'static [&'static [usize]] {
        match self {
            Point1 => &[],
            Line2 | Line3 => &[&[0], &[1]],
            Tri3 | Tri6 => &[&[0, 1], &[1, 2], &[2, 0]],
            Quad4 | Quad8 | Quad9 => &[&[0, 1], &[1, 2], &[2, 3], &[3, 0]],
            Tet4 | Tet10 => &[&[0, 2, 1], &[0, 1, 3], &[1, 2, 3], &[2, 0, 3]],
            Hex8 | Hex20 | Hex27 => &[
                &[0, 3, 2, 1], &[4, 5, 6, 7],
                &[0, 1, 5, 4], &[1, 2, 6, 5], &[2, 3, 7, 6], &[3, 0, 4, 7],
            ],
            Wedge6 => &[&[0, 2, 1], &[3, 4, 5], &[0, 1, 4, 3], &[1, 2, 5, 4], &[2, 0, 3, 5]],
        }
    }

    /// The type of a facet of this cell with so many corners.
    pub(super) fn facet_type(self, corner_count: usize) -> Self {
        match (corner_count, self) {
            (1, _) => Point1,
            (2, _) if self.order() == 1 => Line2,
            (2, _) => Line3,
            (3, Tet10) => Tri6,
            (3, _) => Tri3,
            (_, Hex20) => Quad8,
            (_, Hex27) => Quad9,
            _ => Quad4,
        }
    }

    /// The type and the nodes of each facet, wound outwards, or for a lower `dim` of each edge.
    pub(super) fn parts(self, dim: usize) -> &'static [Part] {
        static PARTS: LazyLock<[[Vec<Part>; 2]; 14]> = LazyLock::new(|| {
            CellType::ALL.map(|cell_type| [false, true].map(|edges| cell_type.find_parts(edges)))
        });
        &PARTS[self as usize][usize::from(dim + 1 < self.dim())]
    }

    fn find_parts(self, wants_edges: bool) -> Vec<Part> {
        let mut corners: Vec<Vec<usize>> =
            self.facets().iter().map(|facet| facet.to_vec()).collect();
        if wants_edges {
            // Each edge is in two facets, and ascends in one of them.
            let edges = corners
                .iter()
                .flat_map(|facet| facet.iter().zip(facet.iter().cycle().skip(1)));
            corners = edges
                .filter(|(a, b)| a < b)
                .map(|(&a, &b)| vec![a, b])
                .collect();
        }
        let part = |corners: Vec<usize>| {
            let part_type = self.facet_type(corners.len());
            let corners: Vec<_> = corners
                .iter()
                .map(|&corner| self.reference_nodes()[corner])
                .collect();
            let place = |xi| self.reference_nodes().iter().position(|node| *node == xi);
            (
                part_type,
                part_type
                    .nodes_between(&corners)
                    .filter_map(place)
                    .collect(),
            )
        };
        corners.into_iter().map(part).collect()
    }

    /// Where the nodes of a straight cell with these corners lie.
    pub(super) fn nodes_between(self, corners: &[[f64; 3]]) -> impl Iterator<Item = [f64; 3]> {
        self.reference_nodes().iter().map(move |&xi| {
            let weights = self.linear().shape_values(xi);
            [0, 1, 2].map(|axis| weights.iter().zip(corners).map(|(w, x)| w * x[axis]).sum())
        })
    }

    /// Pairs of nodes that trade places when the cell changes its orientation.
    pub(super) fn mirror_pairs(self) -> Vec<(usize, usize)> {
        let nodes = self.reference_nodes();
        let mirror = |[x, y, z]: [f64; 3]| {
            if self.dim() == 1 {
                [-x, y, z]
            } else {
                [y, x, z]
            }
        };
        let pairs = (0..nodes.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        pairs
            .filter(|&(a, b)| mirror(nodes[a]) == nodes[b])
            .collect()
    }
}

/// The name in lower case, such as `tet4`.
impl fmt::Display for CellType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
