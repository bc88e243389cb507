//! VTK's numbers for the types of cell.

use crate::mesh::CellType::{self, *};

/// A cell type as a file has it.
#[derive(Clone, Copy)]
pub(super) struct FileType {
    pub cell_type: CellType,
    /// A pixel or a voxel, whose corners go along x in every row instead of around the face.
    is_lattice: bool,
}

impl FileType {
    pub fn new(code: u64) -> Option<Self> {
        let cell_type = match code {
            1 => Point1,
            3 => Line2,
            5 => Tri3,
            8 | 9 => Quad4,
            10 => Tet4,
            11 | 12 => Hex8,
            13 => Wedge6,
            21 => Line3,
            22 => Tri6,
            23 => Quad8,
            24 => Tet10,
            25 => Hex20,
            28 => Quad9,
            29 => Hex27,
            _ => return None,
        };
        Some(Self {
            cell_type,
            is_lattice: matches!(code, 8 | 11),
        })
    }

    /// From the file's order to ours.
    pub fn reorder(self, nodes: &mut [u32]) {
        if self.is_lattice {
            nodes.chunks_exact_mut(4).for_each(|face| face.swap(2, 3));
        }
    }
}

/// Names an unsupported type in an error.
pub(super) fn describe(code: u64) -> String {
    let name = match code {
        0 => "empty cell",
        2 => "poly-vertex",
        4 => "polyline",
        6 => "triangle strip",
        7 => "polygon",
        14 => "pyramid",
        26 | 32 => "quadratic wedge",
        27 => "quadratic pyramid",
        42 => "polyhedron",
        68..=74 => "Lagrange cell",
        75..=81 => "Bézier cell",
        _ => return code.to_string(),
    };
    format!("{code} ({name})")
}
