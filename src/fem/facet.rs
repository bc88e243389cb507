//! A facet in a form that can travel between ranks.

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::mesh::{CellType, Mesh};

const MOST_NODES: usize = CellType::Quad9.node_count();

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Facet {
    node_count: u64,
    ids: [u64; MOST_NODES],
    positions: [[f64; 3]; MOST_NODES],
}

impl Facet {
    /// This rank's, block after block, each with its local nodes.
    pub fn all_of<'a>(
        mesh: &'a Mesh,
        group: &str,
    ) -> Result<impl Iterator<Item = (Self, &'a [u32])> + use<'a>> {
        let all = mesh
            .group(group)?
            .blocks()
            .iter()
            .flat_map(|block| block.cells());
        Ok(all.map(|nodes| {
            let mut facet = Self::zeroed();
            facet.node_count = nodes.len() as u64;
            for (at, &node) in nodes.iter().enumerate() {
                facet.ids[at] = mesh.node_ids()[node as usize];
                facet.positions[at] = mesh.coordinates()[node as usize];
            }
            (facet, nodes)
        }))
    }

    pub fn ids(&self) -> &[u64] {
        &self.ids[..self.node_count as usize]
    }

    /// Before any deformation.
    pub fn positions(&self) -> &[[f64; 3]] {
        &self.positions[..self.node_count as usize]
    }

    pub fn nodes(&self) -> impl Iterator<Item = (u64, [f64; 3])> {
        self.ids()
            .iter()
            .copied()
            .zip(self.positions().iter().copied())
    }

    pub fn lowest_id(&self) -> u64 {
        self.ids().iter().copied().fold(u64::MAX, u64::min)
    }
}
