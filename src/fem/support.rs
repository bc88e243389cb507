//! Connecting a formula's inputs to the data of some elements.

use std::sync::Arc;

use super::formula::{Formula, Source};
use super::history::Store;
use super::interface::Interfaces;
use super::kernel::{Array, Cells, Channel, Lookup, SIMPLEX_EDGES};
use super::names::Names;
use super::piece::Piece;
use super::quadrature::Rule;
use super::region::Place;
use crate::Result;
use crate::error::ModelError;
use crate::mesh::CellType;
use crate::plan::{Elements, FieldLayout};

/// Where all that a formula can read is kept on this rank.
#[derive(Debug)]
pub(super) struct Context {
    pub names: Names,
    /// Of each field, at all nodes.
    pub layouts: Vec<FieldLayout>,
    pub interfaces: Interfaces,
    /// The place of each pairing.
    pub contacts: Vec<Place>,
    /// Of each history, for each of its region's pieces.
    pub stores: Vec<Vec<Store>>,
    /// Whether this is the first rank that has a node.
    pub hosts_globals: bool,
}

impl Context {
    pub fn pieces(&self, place: &Place) -> Result<Vec<Piece>> {
        Piece::all_of(place, &self.names.mesh, self.hosts_globals)
    }

    pub fn cells(&self, formula: &Formula, piece: &Piece, rule: Rule) -> Result<Cells> {
        let (names, dim) = (&self.names, self.names.dim);
        self.check(formula, piece)?;
        let input_of = |wanted| {
            let mut sources = formula.sources.iter();
            sources.find_map(|(source, inputs)| (*source == wanted).then_some(inputs.start))
        };
        let pairing = self.pairing_of(piece)?;
        let is_axisymmetric = names.axis_width.is_some() && piece.cell_type.dim() > 0;
        Ok(Cells {
            mesh: names.mesh.clone(),
            dim,
            is_straight: straight_cells(piece, names.mesh.coordinates()),
            connectivity: Arc::clone(&piece.connectivity),
            facing: match pairing {
                Some(_) => Some(piece.all().into()),
                None => self.interfaces.facing(piece)?,
            },
            pairing,
            takes_whole_area: !formula
                .uses(|source| matches!(source, Source::Field(_) | Source::Paired(_))),
            channels: self.channels(formula, piece),
            lookups: self.lookups(formula, piece)?,
            uses_position: is_axisymmetric || formula.uses_position(dim),
            uses_values: formula.uses_values(dim),
            uses_means: formula.uses(|source| source == Source::Mean),
            projector_input: input_of(Source::Projector),
            normal_input: input_of(Source::Normal),
            is_axisymmetric,
            axis_width: names.axis_width.unwrap_or(0.0),
            rule,
        })
    }

    /// The position of a piece's pairing, if it is of a contact.
    pub fn pairing_of(&self, piece: &Piece) -> Result<Option<usize>> {
        match self.contacts.iter().position(|place| *place == piece.place) {
            None if piece.place.is_contact() => Err(ModelError::invalid(format!(
                "the model has no term on {}",
                piece.place
            ))),
            found => Ok(found),
        }
    }

    /// A term's elements as a plan sees them, on at least one field.
    pub fn elements(&self, piece: &Piece, fields: &[usize]) -> Result<Elements> {
        let (facing, nodes_each, mut parts) = (
            self.interfaces.facing(piece)?,
            piece.cell_type.node_count(),
            Vec::new(),
        );
        for &field in fields {
            if self.names.fields[field].is_global() {
                parts.push((self.layouts[field], 1, vec![0; piece.len()].into()));
            } else {
                parts.push((
                    self.layouts[field],
                    nodes_each,
                    Arc::clone(&piece.connectivity),
                ));
                parts.extend(
                    facing
                        .clone()
                        .map(|nodes| (self.interfaces.copies[field], nodes_each, nodes)),
                );
            }
        }
        let (layout, nodes_each, nodes) = parts.remove(0);
        let first = Elements::new(layout, nodes_each, nodes);
        Ok(parts
            .into_iter()
            .fold(first, |all, (layout, nodes_each, nodes)| {
                all.and(layout, nodes_each, nodes)
            }))
    }

    /// Fails if the formula reads something that does not exist on all of a piece.
    pub fn check(&self, formula: &Formula, piece: &Piece) -> Result<()> {
        let fields: Vec<_> = formula.fields().iter().map(|(field, _)| *field).collect();
        piece.check_has(&fields, &self.names)?;
        if let Place::Between([_, second]) | Place::Facing(_, [_, second]) = &piece.place {
            for facing in self.pieces(&Place::Group(second.clone()))? {
                facing.check_has(&fields, &self.names)?;
            }
        }
        (formula.histories()).try_for_each(|history| self.history_rows(history, piece).map(drop))
    }

    fn channels(&self, formula: &Formula, piece: &Piece) -> Vec<Channel> {
        let (cell_type, is_contact) = (piece.cell_type, piece.place.is_contact());
        let (mut channels, mut first_entry) = (Vec::new(), 0);
        for (field, inputs) in formula.fields() {
            let (is_global, width) = (self.names.fields[field].is_global(), 1 + self.names.dim);
            let sides = [
                (self.layouts[field], false),
                (self.interfaces.copies[field], true),
            ];
            let starts = inputs.step_by(self.layouts[field].components() * width);
            for ((layout, is_facing), start) in sides.into_iter().zip(starts) {
                channels.extend((0..layout.components()).map(|component| Channel {
                    first_unknown: component + if is_contact { 0 } else { layout.range().start },
                    first_entry: first_entry + component,
                    stride: if is_contact { 3 } else { layout.components() },
                    input: start + component * width,
                    is_global,
                    is_facing: is_facing || is_contact,
                }));
                first_entry +=
                    layout.components() * if is_global { 1 } else { cell_type.node_count() };
            }
        }
        channels
    }

    fn lookups(&self, formula: &Formula, piece: &Piece) -> Result<Vec<Lookup>> {
        let mut lookups = Vec::new();
        for (source, inputs) in &formula.sources {
            let (array, rows) = match *source {
                Source::CellArray(array) => {
                    let rows = piece
                        .all()
                        .into_iter()
                        .map(|cell| piece.position_in_mesh(cell) as u32);
                    (
                        Array::Cells(Arc::clone(&self.names.cell_arrays[array])),
                        rows.collect(),
                    )
                }
                Source::Paired(part) => (Array::Paired(part), piece.all()),
                Source::Previous(history) => {
                    let (start, rows) = self.history_rows(history, piece)?;
                    (Array::Previous(start), rows)
                }
                Source::Updated(history) => {
                    let (start, rows) = self.history_rows(history, piece)?;
                    (Array::Updated(start), rows)
                }
                _ => continue,
            };
            let inputs = inputs.clone();
            lookups.push(Lookup {
                array,
                rows,
                inputs,
            });
        }
        Ok(lookups)
    }

    /// Where a history starts for elements of this type, and each one's row from there.
    fn history_rows(&self, history: usize, piece: &Piece) -> Result<(usize, Vec<u32>)> {
        let mut stores = self.stores[history].iter();
        let found = stores.find_map(|store| Some((store.start, piece.numbers_in(&store.piece)?)));
        found.ok_or_else(|| {
            let info = &self.names.histories[history];
            piece.outside(format!("history \"{}\"", info.name), &info.region.place)
        })
    }
}

/// Which quadratic simplices are affine to rounding, as most are away from curved boundaries.
fn straight_cells(piece: &Piece, coordinates: &[[f64; 3]]) -> Vec<bool> {
    let cell_type = piece.cell_type;
    if !matches!(cell_type, CellType::Tri6 | CellType::Tet10) {
        return Vec::new();
    }
    let is_straight = |nodes: &[u32]| {
        nodes[cell_type.dim() + 1..]
            .iter()
            .zip(SIMPLEX_EDGES)
            .all(|(&middle, [first, second])| {
                let [middle, first, second] =
                    [middle, nodes[first], nodes[second]].map(|node| coordinates[node as usize]);
                let size = first
                    .iter()
                    .chain(&second)
                    .fold(0.0, |size, x| x.abs().max(size));
                (0..3).all(|axis| {
                    (first[axis] + second[axis] - 2.0 * middle[axis]).abs()
                        <= 8.0 * f64::EPSILON * size
                })
            })
    };
    (piece.connectivity.chunks_exact(cell_type.node_count()))
        .map(is_straight)
        .collect()
}
