//! Turns the labelled faces of elements into elements of their own.

use std::collections::HashMap;

use smallvec::SmallVec;

use super::element_type::{ElementType, Family};
use super::fault::{Parsed, Place};
use super::keyword::normalise;
use super::model::{Model, Placed};
use super::numbering::power_of_ten_above;
use crate::mesh::CellType;
use crate::mesh::elements::Elements;
use crate::mesh::facets::Facet;

/// The label of a face. Numbers count from 1, in the order of [`CellType::facets`].
#[derive(Clone, Copy)]
pub(super) enum Side {
    Unlabelled,
    /// S1 to S6.
    Face(u8),
    /// E1 to E4.
    Edge(u8),
    /// END1 and END2.
    End(u8),
    /// SPOS and SNEG.
    TopOrBottom,
    /// EDGE.
    FreeEdges,
}

impl Side {
    pub fn labelled(label: &[u8]) -> Option<Self> {
        Some(match *normalise(label).as_bytes() {
            [b'S', digit @ b'1'..=b'6'] => Self::Face(digit - b'0'),
            [b'E', digit @ b'1'..=b'4'] => Self::Edge(digit - b'0'),
            [b'E', b'N', b'D', digit @ b'1'..=b'2'] => Self::End(digit - b'0'),
            ref word => match word {
                b"SPOS" | b"SNEG" | b"SP" | b"SN" => Self::TopOrBottom,
                b"EDGE" => Self::FreeEdges,
                _ => return None,
            },
        })
    }

    /// Fails with the label if the element has no such face.
    fn on(self, ElementType { shape, family, .. }: ElementType) -> Result<Selection, String> {
        let facet = |number: u8| {
            let facet = usize::from(number) - 1;
            (facet < shape.facets().len()).then_some(Selection::Facet(facet))
        };
        let selection = match (self, family, shape.dim()) {
            (Self::Unlabelled, Family::Discrete, _) => Some(Selection::Nothing),
            (Self::Unlabelled, Family::Continuum, _) => Some(Selection::FreeFacets),
            (Self::Unlabelled, ..) | (Self::TopOrBottom, _, 1 | 2) => Some(Selection::Whole),
            (Self::Face(number), Family::Continuum, _) => facet(number),
            // The sides of a beam's section all lie along its line.
            (Self::Face(_), Family::Structural | Family::SpaceBeam, 1) => Some(Selection::Whole),
            // CalculiX numbers the two sides of a shell, and then its edges.
            (Self::Face(1 | 2), _, 2) => Some(Selection::Whole),
            (Self::Face(number), _, 2) => facet(number - 2),
            (Self::Edge(number), _, 2) | (Self::End(number), _, 1) => facet(number),
            (Self::FreeEdges, _, 2) => Some(Selection::FreeFacets),
            _ => None,
        };
        selection.ok_or_else(|| match self {
            Self::Face(number) => format!("S{number}"),
            Self::Edge(number) => format!("E{number}"),
            Self::End(number) => format!("END{number}"),
            Self::TopOrBottom => "SPOS or SNEG".to_owned(),
            Self::FreeEdges | Self::Unlabelled => "EDGE".to_owned(),
        })
    }
}

enum Selection {
    Nothing,
    Whole,
    Facet(usize),
    FreeFacets,
}

pub(super) struct Faces {
    /// The id of a face is this, plus ten times the id of its element, plus its number.
    base_id: u64,
    /// By dimension, how many of the file's own elements have each facet.
    uses: [Option<HashMap<[u32; 3], u32>>; 4],
    /// The position of each facet that has been made, by element and facet.
    made: HashMap<(u32, usize), u32>,
    places: HashMap<(CellType, usize), Vec<usize>>,
}

impl Faces {
    pub fn new(model: &Model) -> Self {
        let ids = model.mesh.elements[1..].iter().flat_map(Elements::ids);
        Self {
            base_id: 10 * power_of_ten_above(ids.copied()),
            uses: Default::default(),
            made: HashMap::new(),
            places: HashMap::new(),
        }
    }

    /// Appends what a label selects on an element to the `members` of its dimension.
    pub fn select(
        &mut self,
        model: &mut Model,
        element: u32,
        side: Side,
        place: Place,
        members: &mut [Vec<u32>; 4],
    ) -> Parsed<()> {
        let Placed { kind, position } = model.elements[element as usize];
        let (shape, dim) = (kind.shape, kind.shape.dim());
        let selection = side.on(kind).map_err(|label| {
            let id = model.mesh.elements[dim].ids()[position as usize];
            place.malformed(format!("a face of element {id}, a {shape}"), label)
        })?;
        let facets = match selection {
            Selection::Nothing => 0..0,
            Selection::Whole => {
                members[dim].push(position);
                0..0
            }
            Selection::Facet(facet) => facet..facet + 1,
            Selection::FreeFacets => 0..shape.facets().len(),
        };
        for facet in facets {
            let nodes = model.nodes_of(element);
            let corners: SmallVec<[_; 4]> =
                shape.facets()[facet].iter().map(|&k| nodes[k]).collect();
            // The side of a collapsed element may have no area.
            let Some(Facet { key, .. }) = Facet::new(&corners) else {
                continue;
            };
            if !matches!(selection, Selection::FreeFacets) || self.uses(model, dim)[&key] == 1 {
                members[dim - 1].push(self.make(model, element, facet));
            }
        }
        Ok(())
    }

    fn uses(&mut self, model: &Model, dim: usize) -> &HashMap<[u32; 3], u32> {
        self.uses[dim].get_or_insert_with(|| {
            let mut uses = HashMap::new();
            for element in 0..model.element_places[dim].len() {
                for facet in Facet::of_cell(&model.mesh.elements[dim], element) {
                    *uses.entry(facet.key).or_default() += 1;
                }
            }
            uses
        })
    }

    fn make(&mut self, model: &mut Model, element: u32, facet: usize) -> u32 {
        let Placed { kind, position } = model.elements[element as usize];
        let (shape, dim) = (kind.shape, kind.shape.dim());
        if dim == 1 {
            return model.point(model.nodes_of(element)[facet]);
        }
        *self.made.entry((element, facet)).or_insert_with(|| {
            let places = self.places.entry((shape, facet));
            let places = places.or_insert_with(|| places_of_facet(shape, facet));
            let all = model.nodes_of(element);
            let nodes: SmallVec<[_; 9]> = places.iter().map(|&place| all[place]).collect();
            let element_id = model.mesh.elements[dim].ids()[position as usize];
            let id = self.base_id + 10 * element_id + facet as u64 + 1;
            let facets = &mut model.mesh.elements[dim - 1];
            facets.push(shape.facet_type(shape.facets()[facet].len()), id, &nodes);
            facets.len() as u32 - 1
        })
    }
}

/// Where the nodes of a facet stand among those of its cell.
fn places_of_facet(shape: CellType, facet: usize) -> Vec<usize> {
    let (corners, nodes) = (shape.facets()[facet], shape.reference_nodes());
    let facet_type = shape.facet_type(corners.len());
    let place = |&xi: &[f64; 3]| {
        let weights = facet_type.linear().shape_values(xi);
        let terms = || corners.iter().zip(&weights);
        // Halves and quarters of small integers are exact.
        let point = [0, 1, 2].map(|k| terms().map(|(&c, w)| w * nodes[c][k]).sum::<f64>());
        let found = nodes.iter().position(|node| *node == point);
        found.expect("the nodes of a facet are nodes of its cell")
    };
    facet_type.reference_nodes().iter().map(place).collect()
}
