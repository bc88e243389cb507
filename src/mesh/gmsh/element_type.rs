//! Gmsh's numbers for element types, and its node orders.

use super::scanner::{Scan, Scanner};
use crate::error::MeshError;
use crate::mesh::CellType::{self, *};

pub(super) fn from_code(code: i64) -> Option<CellType> {
    Some(match code {
        1 => Line2,
        2 => Tri3,
        3 => Quad4,
        4 => Tet4,
        5 => Hex8,
        6 => Wedge6,
        8 => Line3,
        9 => Tri6,
        10 => Quad9,
        11 => Tet10,
        12 => Hex27,
        15 => Point1,
        16 => Quad8,
        17 => Hex20,
        _ => return None,
    })
}

/// The type of the element whose id was read last.
pub(super) fn supported(scanner: &Scanner, code: i64, element: u64) -> Scan<CellType> {
    from_code(code).ok_or_else(|| {
        let kind = match code {
            7 | 14 | 19 => format!("{code} (a pyramid)"),
            13 | 18 => format!("{code} (a second-order prism)"),
            20..=31 | 36..=38 | 92 | 93 => format!("{code} (of third or higher order)"),
            _ => code.to_string(),
        };
        scanner.error(MeshError::UnsupportedElement { element, kind })
    })
}

/// For each of our nodes, its position in Gmsh's list.
pub(super) fn node_order(cell_type: CellType) -> &'static [usize] {
    const SAME: &[usize] = &[0, 1, 2, 3, 4, 5, 6, 7, 8];
    #[rustfmt::skip]
    const HEXAHEDRON: &[usize] = &[
        0, 1, 2, 3, 4, 5, 6, 7,
        8, 11, 13, 9, 16, 18, 19, 17, 10, 12, 14, 15,
        22, 23, 21, 24, 20, 25, 26,
    ];
    match cell_type {
        Tet10 => &[0, 1, 2, 3, 4, 5, 6, 7, 9, 8],
        Hex20 | Hex27 => &HEXAHEDRON[..cell_type.node_count()],
        _ => &SAME[..cell_type.node_count()],
    }
}
