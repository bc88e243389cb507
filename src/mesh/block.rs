//! Local elements of one type.

use std::sync::Arc;

use super::CellType;
use super::piece::BlockPiece;

/// This rank's cells, facets, edges or points of one type.
#[derive(Clone, Debug)]
pub struct CellBlock {
    cell_type: CellType,
    connectivity: Arc<[u32]>,
    ids: Vec<u64>,
}

impl CellBlock {
    pub(super) fn new(piece: BlockPiece) -> Self {
        let BlockPiece {
            cell_type,
            connectivity,
            ids,
            ..
        } = piece;
        Self {
            cell_type,
            connectivity: connectivity.into(),
            ids,
        }
    }

    /// The type of all cells of the block.
    pub fn cell_type(&self) -> CellType {
        self.cell_type
    }

    /// The number of cells on this rank.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether this rank has none.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// The local numbers of the nodes, one cell after another.
    pub fn connectivity(&self) -> &Arc<[u32]> {
        &self.connectivity
    }

    /// The input id of each cell.
    pub fn ids(&self) -> &[u64] {
        &self.ids
    }
}
