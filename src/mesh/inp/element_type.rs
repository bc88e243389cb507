//! The shapes behind the names of element types.

use crate::mesh::CellType::{self, *};

/// What an element stands for, which decides how its faces are labelled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    /// A solid, or a plane or axisymmetric section of one.
    Continuum,
    /// A shell, membrane, truss, plane beam or rigid facet.
    Structural,
    /// A beam in space, which may list one more node to orient its section.
    SpaceBeam,
    /// A mass, spring, dashpot or connector: it acts on nodes and is never a cell.
    Discrete,
}

use Family::*;

#[derive(Clone, Copy)]
pub(super) struct ElementType {
    pub shape: CellType,
    pub family: Family,
    is_in_vtk_order: bool,
}

/// The number in the name of a type, and the shape that it means.
type Shapes = &'static [(&'static str, CellType)];

#[rustfmt::skip]
const SOLIDS: Shapes =
    &[("4", Tet4), ("6", Wedge6), ("8", Hex8), ("10", Tet10), ("20", Hex20), ("27", Hex27)];
#[rustfmt::skip]
const FACES: Shapes = &[("3", Tri3), ("4", Quad4), ("6", Tri6), ("8", Quad8), ("9", Quad9)];
const LINES_BY_NODES: Shapes = &[("2", Line2), ("3", Line3)];
/// Cubic beams have two nodes.
const LINES_BY_ORDER: Shapes = &[("1", Line2), ("2", Line3), ("3", Line2)];

/// A name is a prefix, a number and perhaps a suffix, which does not change the shape.
#[rustfmt::skip]
const NUMBERED: &[(&[&str], Shapes, Family)] = &[
    (&["C3D", "DC3D", "DCC3D", "AC3D", "EC3D", "EMC3D", "FC3D", "Q3D", "COH3D", "SC", "CSS"],
        SOLIDS, Continuum),
    (&["CPS", "CPE", "CPEG", "CAX", "CGAX", "DC2D", "DCC2D", "DCAX", "DCCAX", "AC2D", "ACAX",
        "EMC2D", "COH2D", "COHAX"], FACES, Continuum),
    (&["S", "DS", "M3D", "SFM3D", "R3D"], FACES, Structural),
    (&["STRI"], &[("3", Tri3), ("65", Tri6)], Structural),
    (&["T2D", "T3D", "DC1D", "DCC1D", "AC1D", "R2D", "RAX", "RB2D", "RB3D"],
        LINES_BY_NODES, Structural),
    (&["B2", "PIPE2", "SAX", "DSAX", "MAX", "MGAX", "SFMAX"], LINES_BY_ORDER, Structural),
    (&["B3", "PIPE3"], LINES_BY_ORDER, SpaceBeam),
];

impl ElementType {
    /// What meshio means by `B33H`: two ends and then the middle.
    pub const MESHIO_LINE3: Self = Self {
        shape: Line3,
        family: Structural,
        is_in_vtk_order: true,
    };

    /// `name` is in upper case.
    pub fn named(name: &str) -> Option<Self> {
        let (shape, family) = match name {
            "MASS" | "ROTARYI" | "HEATCAP" | "SPRING1" | "DASHPOT1" | "DCOUP2D" | "DCOUP3D" => {
                (Point1, Discrete)
            }
            "SPRING2" | "SPRINGA" | "DASHPOT2" | "DASHPOTA" | "CONN2D2" | "CONN3D2" | "GAPUNI" => {
                (Line2, Discrete)
            }
            _ => NUMBERED.iter().find_map(|&(prefixes, shapes, family)| {
                let mut rests = prefixes
                    .iter()
                    .filter_map(|&start| name.strip_prefix(start));
                Some((rests.find_map(|rest| shape(rest, shapes))?, family))
            })?,
        };
        Some(Self {
            shape,
            family,
            is_in_vtk_order: false,
        })
    }

    /// Where the node at this place of VTK's order stands in the file.
    pub fn place_in_file(self, place: usize) -> usize {
        match (self.shape, place) {
            _ if self.is_in_vtk_order => place,
            (Line3, _) => [0, 2, 1][place],
            // The file has the centre first, and then the middles of the faces S1 to S6.
            (Hex27, 20..) => [26, 24, 23, 25, 21, 22, 20][place - 20],
            _ => place,
        }
    }
}

fn shape(number_and_suffix: &str, shapes: Shapes) -> Option<CellType> {
    let mut pieces = number_and_suffix.split(|letter: char| letter.is_ascii_uppercase());
    let number = pieces.next()?;
    let found = shapes.iter().find(|(known, _)| *known == number);
    let is_word = number_and_suffix.chars().all(|x| x.is_ascii_alphanumeric());
    found.filter(|_| is_word).map(|&(_, shape)| shape)
}
