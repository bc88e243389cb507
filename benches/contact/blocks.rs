//! Two blocks of hexahedra, one pressed on the other, whose meshes do not match.

use halofem::Result;
use halofem::comm::Comm;
use halofem::fem::{Assembler, Model, Region, VectorField};
use halofem::mechanics::{Contact, NeoHookean, Solid};
use halofem::mesh::{CellType, Entities, Mesh, MeshShare, Partition};
use halofem::plan::Plan;

/// Between the blocks at rest. The lower one's cells are unit cubes.
const GAP: f64 = 0.01;

/// Each block is a grid of equal tiles, which are dealt out to the ranks in turn.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub tiles: [u64; 2],
    /// The lower block's cells along a tile's side.
    pub side: u64,
    /// Each block's cells through its thickness.
    pub layers: u64,
}

/// Where the blocks are. The others are each one step from `Pressed`.
#[derive(Clone, Copy)]
pub enum Pose {
    Pressed,
    /// The upper block has slid by much less than the search's margin.
    Crept,
    /// Both have risen by more than the margin, which brings no new pair.
    Lifted,
    /// The upper block has slid by a cell, which changes the pairs everywhere.
    Slid,
}

impl Blocks {
    /// The cells along a tile's side, in the lower and in the upper block.
    pub fn sides(&self) -> [u64; 2] {
        [self.side, self.side + self.side.div_ceil(8)]
    }

    /// Layers count away from the contact.
    pub fn id(block: usize, [x, y, layer]: [u64; 3]) -> u64 {
        (block as u64) << 48 | layer << 32 | y << 16 | x
    }

    /// Collective.
    pub fn mesh(&self, comm: &Comm) -> Result<Mesh> {
        let mut share = MeshShare::new();
        let parts = 0..2 * self.tiles[0] * self.tiles[1];
        for part in parts.skip(comm.rank()).step_by(comm.size()) {
            let (block, tile) = (part as usize % 2, part / 2);
            let side = self.sides()[block];
            let start = [tile % self.tiles[0], tile / self.tiles[0]].map(|at| at * side);
            let grid = |more: u64| {
                let (n, layers) = (side + more, self.layers + more);
                (0..n * n * layers)
                    .map(move |at| [start[0] + at % n, start[1] + at / n % n, at / n / n])
            };
            let id = |at| Self::id(block, at);
            let position = |at: [u64; 3]| {
                let [x, y, z] = at.map(|at| (at * self.side) as f64 / side as f64);
                [[x, y, -z], [x + 0.313, y + 0.177, z + GAP]][block]
            };
            let corners = |at: [u64; 3]| {
                CellType::Hex8.reference_nodes().iter().map(move |xi| {
                    let is_past = [xi[0] > 0.0, xi[1] > 0.0, (xi[2] > 0.0) == (block == 1)];
                    id([0, 1, 2].map(|axis| at[axis] + u64::from(is_past[axis])))
                })
            };
            let [nodes, cells] = [1, 0].map(|more| Vec::from_iter(grid(more).map(id)));
            share = share
                .with_nodes(&nodes, &Vec::from_iter(grid(1).map(position)))
                .with_cells(
                    CellType::Hex8,
                    &cells,
                    &Vec::from_iter(grid(0).flat_map(corners)),
                );
        }
        let levels = [
            ("floor", -(self.layers as f64)),
            ("lower", 0.0),
            ("upper", GAP),
        ];
        let mesh = Mesh::from_shares(comm, share, Partition::keep())?;
        levels.into_iter().try_fold(mesh, |mesh, (name, level)| {
            mesh.with_group(name, Entities::BoundaryFacets, |[_, _, z]| {
                (z - level).abs() < 1e-9
            })
        })
    }
}

/// Collective.
pub fn model(mesh: &Mesh, has_contact: bool) -> Result<(Model<3>, VectorField<3>)> {
    let mut model = Model::new(mesh)?;
    let u = model.vector_field("u");
    let solid = Solid::new(u);
    solid.add(&mut model, Region::ALL, |_| NeoHookean::new(1.0, 1.5))?;
    model.fix(u, "floor", [0.0; 3])?;
    if has_contact {
        solid.add_contact(
            &mut model,
            ["upper", "lower"],
            Contact::default().penalty(10.0),
        )?;
    }
    Ok((model, u))
}

impl Pose {
    /// Its free unknowns. Collective.
    pub fn unknowns(self, assembler: &mut Assembler, u: VectorField<3>) -> Result<Vec<f64>> {
        let [slide, lift] = match self {
            Self::Pressed => [0.0, 0.0],
            Self::Crept => [0.01, 0.0],
            Self::Lifted => [0.0, 0.2],
            Self::Slid => [1.0, 0.0],
        };
        let motion = |[_, _, z]: [f64; 3]| match z > GAP / 2.0 {
            true => [slide, 0.0, lift - 2.0 * GAP],
            false => [0.0, 0.0, lift],
        };
        let mut x = vec![0.0; assembler.plan().owned_len()];
        assembler.interpolate(u, motion, &mut x)?;
        Ok(x)
    }
}
