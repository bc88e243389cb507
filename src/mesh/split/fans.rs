//! Sorts the cells around a node or an edge into fans, which uncut facets hold together.

use bytemuck::{Pod, Zeroable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::places::{Place, corners, is_same_part, part_of};
use crate::Result;
use crate::comm::map_lists;
use crate::mesh::CellType;
use crate::mesh::directory::Directory;
use crate::mesh::facets::Facet;
use crate::mesh::patch::{Member, Patch};

/// A cell, with the ends of one of its edges or twice one of its nodes.
type Hinge = (usize, [u32; 2]);

/// This rank's view of a cut.
pub(super) struct Cut<'a> {
    pub directory: &'a Directory<'a>,
    /// For each node of the patch.
    pub is_on_cut: Vec<bool>,
    /// Cells, each with the number of a facet that is cut.
    sides: FxHashSet<(usize, usize)>,
}

/// A facet at a node or an edge, with the id of its cell.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Leaf {
    pivot: [u64; 2],
    facet: Member,
    is_cut: u64,
}

impl<'a> Cut<'a> {
    pub fn new(directory: &'a Directory<'a>, sides: &[Place], is_on_cut: Vec<bool>) -> Self {
        let sides = sides.iter().map(|side| (side.cell, side.number));
        Self {
            directory,
            is_on_cut,
            sides: sides.collect(),
        }
    }

    /// The fan of each cell at each of its nodes on the cut. Collective.
    pub fn fans_at_nodes(&self, patch: &Patch) -> Result<FxHashMap<Hinge, u64>> {
        let hinges = (0..patch.cells.len()).flat_map(|cell| {
            let nodes = patch.cells.nodes(cell).iter();
            nodes.map(move |&node| (cell, [node; 2]))
        });
        self.fans(patch, hinges)
    }

    /// Once the cut is open, an end of an edge that its faces still share although it is not on the
    /// front, if this rank has one. Such an edge has no node but its ends. Collective.
    pub fn pinched_edge(&self, patch: &Patch) -> Result<Option<u64>> {
        let hinges = (0..patch.cells.len()).flat_map(|cell| {
            let nodes = patch.cells.nodes(cell);
            let edges = patch.cells.types()[cell].parts(1).iter();
            edges
                .filter(|(edge_type, _)| *edge_type == CellType::Line2)
                .map(move |(_, ends)| (cell, [nodes[ends[0]], nodes[ends[1]]]))
        });
        let fans = self.fans(patch, hinges)?.into_iter();
        let ends = fans.filter(|&(_, fan)| fan > 0).flat_map(|(at, _)| at.1);
        Ok(ends.map(|node| patch.node_ids[node as usize]).min())
    }

    /// The fans of the hinges whose nodes are on the cut. Collective.
    fn fans(
        &self,
        patch: &Patch,
        hinges: impl Iterator<Item = Hinge>,
    ) -> Result<FxHashMap<Hinge, u64>> {
        let (mut fans, mut asked, mut leaves) = (FxHashMap::default(), Vec::new(), Vec::new());
        let is_on_cut = |(_, ends): &Hinge| ends.iter().all(|&end| self.is_on_cut[end as usize]);
        for hinge @ (cell, ends) in hinges.filter(is_on_cut) {
            let cell_type = patch.cells.types()[cell];
            let [a, b] = ends.map(|node| patch.node_ids[node as usize]);
            fans.insert(hinge, 0);
            for number in 0..cell_type.facets().len() {
                let facet = part_of(patch, cell, cell_type.dim() - 1, number);
                if facet.nodes().contains(&a) && facet.nodes().contains(&b) {
                    let leaf = Leaf {
                        pivot: [a.min(b), a.max(b)],
                        facet,
                        is_cut: self.sides.contains(&(cell, number)).into(),
                    };
                    asked.push(hinge);
                    leaves.push((self.directory.clerks.of(a.min(b)), leaf));
                }
            }
        }
        let answers = self.directory.comm.ask_together(leaves, |lists| {
            let mut leaves: Vec<_> = lists.iter().flat_map(|(_, leaves)| leaves).collect();
            leaves.sort_unstable_by_key(|leaf| (leaf.pivot, leaf.facet.id));
            let mut fan_of = FxHashMap::default();
            for around in leaves.chunk_by(|a, b| a.pivot == b.pivot) {
                let cells = around.iter().map(|leaf| (leaf.pivot, leaf.facet.id));
                fan_of.extend(cells.zip(number_fans(around)));
            }
            Ok(map_lists(&lists, |leaf| {
                fan_of[&(leaf.pivot, leaf.facet.id)]
            }))
        })?;
        fans.extend(asked.into_iter().zip(answers));
        Ok(fans)
    }
}

/// The fan of each leaf around one pivot. Both ascend with their lowest cell ids.
fn number_fans(leaves: &[&Leaf]) -> Vec<u64> {
    // Each leaf leads to an earlier one of its fan, and the first to itself.
    let mut earlier: Vec<_> = (0..leaves.len()).collect();
    let mut join = |pair: [usize; 2]| {
        let [a, b] = pair.map(|mut leaf| {
            while earlier[leaf] != leaf {
                earlier[leaf] = earlier[earlier[leaf]];
                leaf = earlier[leaf];
            }
            leaf
        });
        earlier[a.max(b)] = a.min(b);
    };
    (1..leaves.len())
        .filter(|&at| leaves[at - 1].facet.id == leaves[at].facet.id)
        .for_each(|at| join([at - 1, at]));
    let mut uncut: Vec<_> = (0..leaves.len())
        .filter(|&at| leaves[at].is_cut == 0)
        .filter_map(|at| Some((Facet::new(corners(&leaves[at].facet))?.key, at)))
        .collect();
    uncut.sort_unstable();
    for alike in uncut.chunk_by(|a, b| a.0 == b.0) {
        for (count, &(_, a)) in alike.iter().enumerate() {
            (alike[..count].iter())
                .filter(|&&(_, b)| is_same_part(&leaves[a].facet, &leaves[b].facet))
                .for_each(|&(_, b)| join([a, b]));
        }
    }
    let (mut fans, mut count) = (Vec::new(), 0);
    for (leaf, earlier) in earlier.into_iter().enumerate() {
        let is_first = earlier == leaf;
        fans.push(if is_first { count } else { fans[earlier] });
        count += u64::from(is_first);
    }
    fans
}
