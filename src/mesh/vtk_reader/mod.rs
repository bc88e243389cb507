//! Reads VTK's XML formats for unstructured grids: `.vtu`, and `.pvtu`, which lists such files.

mod array;
mod binary;
mod cell_code;
mod cells;
mod data;
mod nodes;
mod piece;
mod source;
mod xml;

use std::collections::HashSet;
use std::path::Path;

use self::array::Decoder;
use self::cells::Cells;
use self::nodes::Nodes;
use self::piece::{Counts, Piece, check_ids_in_all_or_none, global_ids};
use self::source::{Source, malformed};
use self::xml::{Document, Tag};
use super::MeshData;
use super::read::read_file;
use crate::error::MeshError;

const SERIAL: &str = "UnstructuredGrid";
const PARALLEL: &str = "PUnstructuredGrid";

/// The contents say which of the two formats it is. Pieces are looked for beside `path`.
pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<MeshData, MeshError> {
    let source = Source::new(path, bytes.into());
    let document = Document::parse(&source)?;
    if !document.root.has_value("type", PARALLEL) {
        return join(&source, &read_pieces(&[document], [None; 2])?);
    }

    let index = document.dataset(PARALLEL)?;
    let sources = read_listed_files(path, &source, index)?;
    let documents: Vec<_> = sources
        .iter()
        .map(Document::parse)
        .collect::<Result<_, _>>()?;
    let index_ids = ["PPointData", "PCellData"].map(|section| global_ids(index, section));
    join(&source, &read_pieces(&documents, index_ids)?)
}

fn read_listed_files(
    path: &Path,
    source: &Source,
    index: &Tag,
) -> Result<Vec<Source<'static>>, MeshError> {
    let mut seen = HashSet::new();
    let read = |piece: &Tag| {
        let name = source.attribute(piece, "Source")?;
        let path = path
            .parent()
            .unwrap_or(Path::new(""))
            .join(name.replace('\\', "/"));
        let unreadable = |cause: std::io::Error| {
            let (path, cause) = (path.display().to_string(), cause.into());
            source.error(piece.start, MeshError::Read { path, cause })
        };
        if !seen.insert(path.canonicalize().map_err(unreadable)?) {
            let fault = malformed("each piece once", format!("{name:?} again"));
            return Err(source.error(piece.start, fault));
        }
        let bytes = read_file(&path).map_err(unreadable)?;
        Ok(Source::new(&path, bytes.into()))
    };
    index.children("Piece").map(read).collect()
}

/// `index_ids` names the arrays of global point and cell ids that a `.pvtu` file declares.
fn read_pieces<'a>(
    documents: &'a [Document],
    index_ids: [Option<&str>; 2],
) -> Result<Vec<Piece<'a>>, MeshError> {
    let (mut pieces, mut counts) = (Vec::new(), Counts::default());
    for document in documents {
        let dataset = document.dataset(SERIAL)?;
        let mut decoder = Decoder::new(document)?;
        for tag in dataset.children("Piece") {
            let piece = Piece::read(&mut decoder, tag, index_ids, &mut counts)?;
            if piece.own_cells().next().is_some() {
                pieces.push(piece);
            }
        }
    }
    Ok(pieces)
}

fn join(source: &Source, pieces: &[Piece]) -> Result<MeshData, MeshError> {
    check_ids_in_all_or_none(pieces)?;
    let nodes = Nodes::join(pieces)?;
    let Cells { elements, origins } = Cells::join(pieces, &nodes)?;
    let groups = data::groups(pieces, &elements, &origins);
    let mut mesh = MeshData {
        coordinates: nodes.coordinates,
        node_ids: nodes.ids,
        elements,
        groups,
        ..MeshData::new(Vec::new())
    };
    let origins = &origins[mesh.dim()];
    mesh.check_and_orient()
        .map_err(|defect| match defect.cell {
            Some(cell) => {
                let origin = origins[cell];
                let (piece, row) = (&pieces[origin.piece()], origin.row());
                let fault = match defect.error {
                    MeshError::DuplicateCell { .. } => piece.cell_rows.repeated_id(row),
                    other => other,
                };
                piece.cell_error(row, fault)
            }
            None => source.file_error(defect.error),
        })?;
    let (point_rows, cell_rows): (Vec<_>, Vec<_>) = pieces
        .iter()
        .map(|piece| (&piece.point_rows, &piece.cell_rows))
        .unzip();
    mesh.point_data = data::gather(&point_rows, &nodes.origins);
    mesh.cell_data = data::gather(&cell_rows, origins);
    Ok(mesh)
}
