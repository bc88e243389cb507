//! Joins the cells of the pieces, without their ghosts.

use super::nodes::Nodes;
use super::piece::{Origin, Piece};
use crate::error::MeshError;
use crate::mesh::cell_type::MAX_NODES;
use crate::mesh::elements::Elements;

/// By dimension.
#[derive(Default)]
pub(super) struct Cells {
    pub elements: [Elements; 4],
    pub origins: [Vec<Origin>; 4],
}

impl Cells {
    pub fn join(pieces: &[Piece], nodes: &Nodes) -> Result<Self, MeshError> {
        let mut cells = Self::default();
        let mut storage = [0; MAX_NODES];
        for (number, (piece, node_of)) in pieces.iter().zip(&nodes.of_points).enumerate() {
            for cell in piece.own_cells() {
                let file_type = piece.cell_types[cell];
                let cell_type = file_type.cell_type;
                let nodes = &mut storage[..cell_type.node_count()];
                for (node, &point) in nodes.iter_mut().zip(piece.points_of(cell)) {
                    *node = node_of[point as usize];
                }
                file_type.reorder(nodes);
                cells.elements[cell_type.dim()].push(cell_type, piece.cell_rows.ids[cell], nodes);
                cells.origins[cell_type.dim()].push(Origin::new(number, cell));
            }
        }
        if pieces.len() > 1 {
            cells.check_no_overlap(pieces)?;
        }
        Ok(cells)
    }

    /// A ghost cell that is not marked as one would count twice.
    fn check_no_overlap(&self, pieces: &[Piece]) -> Result<(), MeshError> {
        let Some(dim) = (1..4).rfind(|&dim| self.elements[dim].len() > 0) else {
            return Ok(());
        };
        let (cells, origins) = (&self.elements[dim], &self.origins[dim]);
        for (origin, first) in origins.iter().zip(cells.first_copies()) {
            if origin.piece() != origins[first as usize].piece() {
                let cell = cells.ids()[first as usize];
                let fault = MeshError::DuplicateCell { cell };
                return Err(pieces[origin.piece()].cell_error(origin.row(), fault));
            }
        }
        Ok(())
    }
}
