//! Local elements of one type.

use std::sync::Arc;

use super::CellType;

/// This rank's cells, facets, edges or points of one type.
#[derive(Clone, Debug)]
pub struct CellBlock {
    cell_type: CellType,
    connectivity: Arc<[u32]>,
    ids: Vec<u64>,
}

impl CellBlock {
    pub(super) fn new(cell_type: CellType, connectivity: Vec<u32>, ids: Vec<u64>) -> Self {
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

    /// The nodes of each cell.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = &[u32]> + Clone {
        self.connectivity.chunks_exact(self.cell_type.node_count())
    }

    /// The input id of each cell. After refinement, see [`Mesh::input_id`](super::Mesh::input_id).
    pub fn ids(&self) -> &[u64] {
        &self.ids
    }
}
