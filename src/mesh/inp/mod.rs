//! The mesh, sets and surfaces of an Abaqus or CalculiX input file.
//!
//! A file may refer to what it defines later, so it is read in full, as a deck, before instances
//! are placed and names are looked up.

mod budget;
mod data_lines;
mod deck;
mod dropped;
mod element_type;
mod faces;
mod fault;
mod fields;
mod groups;
mod keyword;
mod model;
mod numbering;
mod reader;
mod sets;
mod source;

use std::path::Path;

use self::fault::{Fault, Parsed};
use self::model::Model;
use self::source::Source;
use super::MeshData;
use crate::error::MeshError;

/// `path` names the file in errors, and is where included files are looked for.
pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<MeshData, MeshError> {
    let mut source = Source::new(path);
    read_mesh(&mut source, bytes).map_err(|fault| source.locate(fault))
}

fn read_mesh(source: &mut Source, bytes: &[u8]) -> Parsed<MeshData> {
    let deck = source.read_deck(bytes)?;
    let mut model = Model::new(&deck, &mut source.budget)?;
    model.mesh.groups = groups::collect(&mut model, &mut source.budget)?;
    let places = &model.element_places[model.mesh.dim()];
    model.mesh.check_and_orient().map_err(|defect| Fault {
        place: defect.cell.map(|cell| places[cell]),
        error: defect.error,
    })?;
    dropped::warn(&model.mesh);
    Ok(model.mesh)
}
