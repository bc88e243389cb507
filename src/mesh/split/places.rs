//! Where the members of groups lie on cells, which holds whatever nodes the cells get.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::Result;
use crate::mesh::CellType;
use crate::mesh::directory::Directory;
use crate::mesh::facets::Facet;
use crate::mesh::patch::{Member, Patch};

/// A member as a part of one cell.
pub(super) struct Place {
    pub member: Member,
    pub cell: usize,
    /// Which of the cell's facets, edges or nodes it is.
    pub number: usize,
    /// Whether the cell winds it the other way, so that a facet's normal points into the cell.
    pub is_reversed: bool,
}

impl Place {
    /// The places of all ranks' members on this rank's cells. Collective.
    pub fn find(
        directory: &Directory,
        patch: &Patch,
        node_of: &FxHashMap<u64, u32>,
        members: Vec<Member>,
    ) -> Result<Vec<Self>> {
        let [members, _] = directory.tell_holders(members, |member| member.nodes()[0])?;
        let anchor = |member: &Member| node_of[&member.nodes()[0]] as usize;
        let mut is_wanted = vec![false; patch.node_ids.len()];
        members.iter().for_each(|one| is_wanted[anchor(one)] = true);
        let (cells_at, mut places) = (patch.cells_at(patch.cells.len(), &is_wanted), Vec::new());
        let winding = |part: &Member| Facet::new(corners(part)).map(|facet| facet.is_reversed);
        for member in members {
            let dim = member.cell_type().dim();
            // A collapsed cell is listed once for each time that it has the node.
            for same in cells_at.get(anchor(&member)).chunk_by(|a, b| a == b) {
                let cell = same[0] as usize;
                let found = (0..part_count(patch.cells.types()[cell], dim))
                    .map(|number| (number, part_of(patch, cell, dim, number)))
                    .find(|(_, part)| is_same_part(part, &member));
                places.extend(found.map(|(number, part)| Self {
                    member,
                    cell,
                    number,
                    is_reversed: winding(&part) != winding(&member),
                }));
            }
        }
        Ok(places)
    }

    /// The member with the nodes that its cell has now, wound as the cell winds it.
    pub fn part(&self, patch: &Patch) -> Member {
        let dim = self.member.cell_type().dim();
        let mut part = part_of(patch, self.cell, dim, self.number);
        (part.group, part.id) = (self.member.group, self.member.id);
        part
    }

    /// The same in the member's own winding, unless the member has the type of a neighbour's part.
    pub fn copy(&self, patch: &Patch) -> Option<Member> {
        let part = self.part(patch);
        let (part_type, mut nodes) = (part.cell_type(), part.nodes().to_vec());
        if self.is_reversed {
            for (a, b) in part_type.mirror_pairs() {
                nodes.swap(a, b);
            }
        }
        (part_type == self.member.cell_type())
            .then(|| Member::new(part.group as usize, part_type, Some(part.id), nodes))
    }
}

fn part_count(cell_type: CellType, dim: usize) -> usize {
    match dim {
        0 => cell_type.node_count(),
        _ => cell_type.parts(dim).len(),
    }
}

/// A facet, edge or node of a cell, with the cell's id.
pub(super) fn part_of(patch: &Patch, cell: usize, dim: usize, number: usize) -> Member {
    let (part_type, places): (_, SmallVec<[_; 9]>) = if dim == 0 {
        (CellType::Point1, smallvec![number])
    } else {
        let (part_type, places) = &patch.cells.types()[cell].parts(dim)[number];
        (*part_type, places[..].into())
    };
    let nodes = patch.cells.nodes(cell);
    let ids = places.iter().map(|&at| patch.node_ids[nodes[at] as usize]);
    Member::new(0, part_type, Some(patch.cells.ids()[cell]), ids)
}

pub(super) fn corners(part: &Member) -> &[u64] {
    &part.nodes()[..part.cell_type().corner_count()]
}

/// One may lack middle nodes, but they may not differ, as they do on the two faces of a crack.
pub(super) fn is_same_part(a: &Member, b: &Member) -> bool {
    let within = |some: &[u64], all: &[u64]| some.iter().all(|node| all.contains(node));
    within(corners(a), corners(b))
        && within(corners(b), corners(a))
        && (within(a.nodes(), b.nodes()) || within(b.nodes(), a.nodes()))
}
