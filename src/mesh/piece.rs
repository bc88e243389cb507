//! One rank's part of a mesh as plain data, which can travel in a message.

use serde::{Deserialize, Serialize};

use super::CellType;

#[derive(Serialize, Deserialize)]
pub(super) struct Piece {
    pub nodes: Nodes,
    pub blocks: Vec<BlockPiece>,
    pub groups: Vec<GroupPiece>,
    pub totals: Totals,
}

/// What is known of the whole mesh.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Totals {
    pub dim: usize,
    pub space_dim: usize,
    pub node_count: u64,
    pub cell_count: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Nodes {
    pub coordinates: Vec<[f64; 3]>,
    pub ids: Vec<u64>,
    /// Places among the used nodes of the whole mesh, in input order.
    pub input_positions: Vec<u64>,
    pub owned_count: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct BlockPiece {
    pub cell_type: CellType,
    pub connectivity: Vec<u32>,
    pub ids: Vec<u64>,
    /// Places among the elements of this dimension in the whole mesh, in input order.
    pub input_positions: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct GroupPiece {
    pub summary: GroupSummary,
    pub nodes: Vec<u32>,
    /// One list for each block of the mesh.
    pub cells: Vec<Vec<u32>>,
    pub blocks: Vec<BlockPiece>,
}

/// What every rank knows of a group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct GroupSummary {
    pub name: String,
    pub dim: usize,
    /// Without the members that lie on no cell.
    pub member_count: u64,
    /// The id of the first node that belongs to no cell.
    pub detached_node: Option<u64>,
    /// The id of the first member that lies on no cell.
    pub detached_element: Option<u64>,
}

impl BlockPiece {
    pub fn new(cell_type: CellType) -> Self {
        Self {
            cell_type,
            connectivity: Vec::new(),
            ids: Vec::new(),
            input_positions: Vec::new(),
        }
    }
}
