//! Makes a [`Mesh`] of the cells that each rank has been given. No rank needs more than its own.

mod attach;
mod ghosts;
mod groups;
mod seams;

use rustc_hash::FxHashMap;

use super::catalogue::Catalogue;
use super::curve::Curve;
use super::directory::{Directory, Holding};
use super::distributed::{Cells, Inner};
use super::patch::{Member, Patch};
use super::{CellBlock, CellType, Mesh};
use crate::Result;
use crate::comm::{Comm, Op};

/// A mesh in pieces.
#[derive(Default)]
pub(super) struct Draft {
    pub catalogue: Catalogue,
    pub patch: Patch,
    /// These two may be on any rank.
    pub members: Vec<Member>,
    /// Pairs of a node's id and a group that it is in, besides those that the members give.
    pub marks: Vec<[u64; 2]>,
    /// Whether the cells are known not to overlap.
    pub is_untangled: bool,
}

/// A patch whose nodes are all in use.
struct Local {
    patch: Patch,
    /// The cells after these are ghosts.
    own_count: usize,
    node_of: FxHashMap<u64, u32>,
}

impl Draft {
    /// Collective.
    pub fn assemble(self, comm: &Comm) -> Result<Mesh> {
        let Self {
            mut catalogue,
            patch,
            members,
            mut marks,
            is_untangled,
        } = self;
        let patch = in_curve_order(patch, &catalogue);
        let (directory, mut holdings) = Directory::new(comm, &patch.node_ids)?;
        let cut_facet_count =
            seams::examine(&directory, &patch, &holdings, &catalogue, is_untangled)?;
        let mut local = Local {
            own_count: patch.cells.len(),
            node_of: patch.node_ids.iter().copied().zip(0..).collect(),
            patch,
        };
        members
            .iter()
            .for_each(|member| member.mark_nodes(&mut marks));
        let attached = attach::attach(&directory, &local, members, &mut catalogue)?;
        attached
            .iter()
            .for_each(|one| one.member.mark_nodes(&mut marks));
        let is_shared =
            |holdings: &[Holding]| Vec::from_iter(holdings.iter().map(|&h| h != Holding::Alone));

        // Owned nodes, then the other nodes of own cells, then those of ghost cells.
        let all = 0..holdings.len() as u32;
        let (mut nodes, later): (Vec<_>, Vec<_>) =
            all.partition(|&node| holdings[node as usize] != Holding::Later);
        let owned_node_count = nodes.len();
        nodes.extend(later);
        let on_seam = nodes
            .iter()
            .map(|&node| holdings[node as usize] != Holding::Alone)
            .collect();
        let ghost_owners =
            ghosts::add_layers(&directory, &mut local, &is_shared(&holdings), &catalogue)?;
        nodes.extend(nodes.len() as u32..local.patch.node_ids.len() as u32);
        let mut directory = directory;
        if catalogue.ghost_layers > 0 {
            (directory, holdings) = Directory::new(comm, &local.patch.node_ids)?;
        }

        let order = Order::new(comm, &local, nodes)?;
        let group_nodes = groups::nodes(
            &directory,
            &local,
            &is_shared(&holdings),
            marks,
            &mut catalogue,
        )?;
        let patch = &local.patch;
        let mut counts = [0; 2];
        comm.all_reduce(
            &[owned_node_count as u64, local.own_count as u64],
            &mut counts,
        )
        .run()?;
        let owners = |cells: &Vec<u32>| {
            cells
                .iter()
                .map(|&cell| ghost_owners[cell as usize - local.own_count])
                .collect()
        };
        Ok(Mesh::new(Inner {
            comm: comm.clone(),
            node_count: counts[0],
            cell_count: counts[1],
            cut_facet_count,
            coordinates: order
                .nodes
                .iter()
                .map(|&node| patch.coordinates[node as usize])
                .collect(),
            node_ids: order
                .nodes
                .iter()
                .map(|&node| patch.node_ids[node as usize])
                .collect(),
            point_data: catalogue
                .point_arrays
                .split(&patch.point_rows, &order.nodes),
            owned_node_count,
            on_seam,
            own: order.cells(patch, &order.own, &catalogue),
            ghosts: order.cells(patch, &order.ghosts, &catalogue),
            ghost_owners: order.ghosts.iter().map(owners).collect(),
            groups: groups::build(comm, &local, &order, group_nodes, attached, &catalogue)?,
            catalogue,
        }))
    }
}

/// Sorts the cells along a curve, and keeps the nodes that they use, as they first touch them.
fn in_curve_order(old: Patch, catalogue: &Catalogue) -> Patch {
    let centres = old.centres();
    let curve = Curve::around(
        super::check::bounds(centres.iter().copied()),
        catalogue.space_dim,
    );
    let order = curve.order(&centres, old.cells.ids());
    drop(centres);
    let (mut new, mut new_node) = (Patch::default(), vec![u32::MAX; old.node_ids.len()]);
    let (point_width, cell_width) = (
        catalogue.point_arrays.width(),
        catalogue.cell_arrays.width(),
    );
    let (cells, mut nodes) = (old.cells.select(&order), Vec::new());
    for (cell, &old_cell) in order.iter().enumerate() {
        nodes.clear();
        for node in cells.nodes(cell).iter().map(|&node| node as usize) {
            if new_node[node] == u32::MAX {
                new_node[node] = new.node_ids.len() as u32;
                new.node_ids.push(old.node_ids[node]);
                new.coordinates.push(old.coordinates[node]);
                new.point_rows
                    .extend_from_slice(&old.point_rows[node * point_width..][..point_width]);
            }
            nodes.push(new_node[node]);
        }
        new.cells
            .push(cells.types()[cell], cells.ids()[cell], &nodes);
        new.cell_rows
            .extend_from_slice(&old.cell_rows[old_cell as usize * cell_width..][..cell_width]);
    }
    let new_cell = inverse(&order);
    let pairs = old.cell_groups.iter();
    new.cell_groups = pairs
        .map(|&[cell, group]| [new_cell[cell as usize], group])
        .collect();
    new
}

fn inverse(permutation: &[u32]) -> Vec<u32> {
    let mut inverse = vec![0; permutation.len()];
    permutation
        .iter()
        .zip(0..)
        .for_each(|(&old, new)| inverse[old as usize] = new);
    inverse
}

/// Where the patch's nodes and cells go in the mesh.
struct Order {
    nodes: Vec<u32>,
    new_node: Vec<u32>,
    /// Those of the whole mesh, with this rank's own cells and its ghosts of each.
    types: Vec<CellType>,
    own: Vec<Vec<u32>>,
    ghosts: Vec<Vec<u32>>,
}

impl Order {
    /// Collective.
    fn new(comm: &Comm, local: &Local, nodes: Vec<u32>) -> Result<Self> {
        let cell_types = local.patch.cells.types();
        let own_bits = cell_types
            .iter()
            .fold(0, |bits, cell_type| bits | cell_type.bit());
        let types = CellType::of_bits(comm.all_reduce_value(own_bits, Op::BitOr)?);
        let by_type = |cells: std::ops::Range<usize>| {
            let of = |&wanted| {
                cells
                    .clone()
                    .filter(|&cell| cell_types[cell] == wanted)
                    .map(|cell| cell as u32)
                    .collect()
            };
            types.iter().map(of).collect()
        };
        Ok(Self {
            new_node: inverse(&nodes),
            nodes,
            own: by_type(0..local.own_count),
            ghosts: by_type(local.own_count..cell_types.len()),
            types,
        })
    }

    fn cells(&self, patch: &Patch, lists: &[Vec<u32>], catalogue: &Catalogue) -> Cells {
        let block = |(&cell_type, cells): (&CellType, &Vec<u32>)| {
            let mut connectivity = Vec::with_capacity(cells.len() * cell_type.node_count());
            for &cell in cells {
                let nodes = patch.cells.nodes(cell as usize).iter();
                connectivity.extend(nodes.map(|&node| self.new_node[node as usize]));
            }
            let ids = cells.iter().map(|&cell| patch.cells.ids()[cell as usize]);
            CellBlock::new(cell_type, connectivity, ids.collect())
        };
        Cells {
            blocks: self.types.iter().zip(lists).map(block).collect(),
            data: catalogue
                .cell_arrays
                .split(&patch.cell_rows, &lists.concat()),
        }
    }
}
