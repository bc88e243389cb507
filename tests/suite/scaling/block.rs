//! A fixed load: one block of trilinear cells on each rank of a 3-D grid of ranks.

use halofem::comm::Comm;
use halofem::plan::{Elements, Layout};

pub const CELLS_A_SIDE: usize = 4;
pub const COMPONENTS: usize = 3;
pub const CELL_UNKNOWNS: usize = 8 * COMPONENTS;

const NODES_A_SIDE: usize = CELLS_A_SIDE + 1;

pub struct Block {
    pub node_ids: Vec<u64>,
    connectivity: Vec<u32>,
}

impl Block {
    /// `ranks_a_side` holds along x and y. Further ranks stack up along z.
    pub fn new(rank: usize, ranks_a_side: usize) -> Self {
        let corner = point(rank, ranks_a_side).map(|place| place * CELLS_A_SIDE);
        // All ids are above 2^32, and nodes that differ only in z agree in their low 32 bits.
        let id = |node| {
            let offset = point(node, NODES_A_SIDE);
            let [x, y, z] = [0, 1, 2].map(|axis| (corner[axis] + offset[axis]) as u64);
            (z + 1) << 40 | y << 20 | x
        };
        let node = |[x, y, z]: [usize; 3]| x + NODES_A_SIDE * (y + NODES_A_SIDE * z);
        let cell_nodes = |cell| {
            let first = node(point(cell, CELLS_A_SIDE));
            (0..8).map(move |vertex| (first + node(point(vertex, 2))) as u32)
        };
        Self {
            node_ids: (0..NODES_A_SIDE.pow(3)).map(id).collect(),
            connectivity: (0..CELLS_A_SIDE.pow(3)).flat_map(cell_nodes).collect(),
        }
    }

    pub fn layout(&self, comm: &Comm) -> Layout {
        let builder = Layout::builder(comm, &self.node_ids);
        builder.field(COMPONENTS).build().unwrap()
    }

    pub fn cells(&self, layout: &Layout) -> [Elements; 1] {
        [Elements::new(layout.fields()[0], 8, &*self.connectivity)]
    }
}

fn point(index: usize, side: usize) -> [usize; 3] {
    [index % side, index / side % side, index / side / side]
}
