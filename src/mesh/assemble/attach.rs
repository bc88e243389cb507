//! Brings each facet, edge and point of a group to one rank that has a cell with all its nodes.
//!
//! A member goes to the clerk of its lowest node, who drops repeats and asks the ranks that hold
//! that node. The adjacent cell with the lowest id wins, whatever the partition.

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use super::Local;
use crate::Result;
use crate::comm::map_lists;
use crate::mesh::catalogue::{Catalogue, lowest};
use crate::mesh::directory::Directory;
use crate::mesh::facets::Facet;
use crate::mesh::patch::Member;

type Nodes = SmallVec<[u32; 9]>;

/// A member on its rank, in the nodes of the patch.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Attached {
    pub cell: u32,
    pub member: Member,
    pub nodes: Nodes,
}

/// What one rank has next to a member.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Offer {
    cell_id: u64,
    cell: u32,
    cell_count: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Award {
    member: Member,
    cell: u32,
    /// On all ranks.
    cell_count: u32,
}

/// Notes the members that lie on no cell in the catalogue. Collective.
pub(super) fn attach(
    directory: &Directory,
    local: &Local,
    members: Vec<Member>,
    catalogue: &mut Catalogue,
) -> Result<Vec<Attached>> {
    let comm = directory.comm;
    let to_clerks = members
        .into_iter()
        .map(|member| (directory.clerks.of(member.lowest_node()), member));
    let mut members: Vec<_> = comm.deliver(to_clerks)?.collect();
    members.sort_by_cached_key(|member| (member.key(), *member));
    members.dedup_by_key(|member| member.key());

    let holders = |member: &Member| directory.holders(member.lowest_node());
    let questions = members
        .iter()
        .flat_map(|member| holders(member).map(|rank| (rank, *member)));
    let offers = comm.ask_together(questions, |lists| {
        let mut is_wanted = vec![false; local.patch.node_ids.len()];
        for member in lists.iter().flat_map(|(_, members)| members) {
            is_wanted[local.node_of[&member.lowest_node()] as usize] = true;
        }
        let cells_at = local.patch.cells_at(local.own_count, &is_wanted);
        let around = |member: &Member| cells_at.get(local.node_of[&member.lowest_node()] as usize);
        Ok(map_lists(&lists, |member| {
            local.offer(&member, around(&member))
        }))
    })?;

    let (mut offers, mut awards, mut detached) = (offers.into_iter(), Vec::new(), Vec::new());
    for &member in &members {
        let real = holders(&member)
            .zip(offers.by_ref())
            .filter(|(_, offer)| offer.cell_count > 0);
        let real: SmallVec<[_; 4]> = real.collect();
        let cell_count = real.iter().map(|(_, offer)| offer.cell_count).sum();
        match real.into_iter().min_by_key(|(_, offer)| offer.cell_id) {
            None => detached.push(member),
            Some(_) if member.needs_boundary() && cell_count > 1 => {}
            Some((rank, Offer { cell, .. })) => awards.push((
                rank,
                Award {
                    member,
                    cell,
                    cell_count,
                },
            )),
        }
    }
    note_detached(directory, &detached, catalogue)?;
    let mut attached: Vec<_> = comm
        .deliver(awards)?
        .map(|award| local.accept(award, catalogue.dim))
        .collect();
    attached.sort_unstable();
    Ok(attached)
}

impl Local {
    fn nodes_of(&self, member: &Member) -> Option<Nodes> {
        member
            .nodes()
            .iter()
            .map(|id| self.node_of.get(id).copied())
            .collect()
    }

    fn offer(&self, member: &Member, candidates: &[u32]) -> Offer {
        let (cells, mut offer) = (&self.patch.cells, Offer::zeroed());
        let Some(nodes) = self.nodes_of(member) else {
            return offer;
        };
        // A collapsed cell is listed once for each time that it has the node.
        for cell in candidates.chunk_by(|a, b| a == b).map(|same| same[0]) {
            if nodes
                .iter()
                .all(|node| cells.nodes(cell as usize).contains(node))
            {
                let cell_id = cells.ids()[cell as usize];
                if offer.cell_count == 0 || cell_id < offer.cell_id {
                    (offer.cell_id, offer.cell) = (cell_id, cell);
                }
                offer.cell_count += 1;
            }
        }
        offer
    }

    /// Winds a facet that touches only one cell so that its normal points out of it.
    fn accept(
        &self,
        Award {
            member,
            cell,
            cell_count,
        }: Award,
        dim: usize,
    ) -> Attached {
        let (cell_type, mut nodes) = (
            member.cell_type(),
            self.nodes_of(&member).unwrap_or_default(),
        );
        let points_inwards = |facet: Facet<u32>| {
            let mut outward = Facet::of_cell(&self.patch.cells, cell as usize);
            outward
                .any(|outward| outward.key == facet.key && outward.is_reversed != facet.is_reversed)
        };
        if cell_type.dim() + 1 == dim
            && cell_count == 1
            && Facet::new(&nodes[..cell_type.corner_count()]).is_some_and(points_inwards)
        {
            cell_type
                .mirror_pairs()
                .into_iter()
                .for_each(|(a, b)| nodes.swap(a, b));
        }
        Attached {
            cell,
            member,
            nodes,
        }
    }
}

/// Collective.
fn note_detached(
    directory: &Directory,
    detached: &[Member],
    catalogue: &mut Catalogue,
) -> Result<()> {
    let groups = &mut catalogue.groups;
    let (mut own, mut counts) = (vec![0_u64; groups.len()], vec![0; groups.len()]);
    let mut ids: Vec<_> = groups.iter().map(|group| group.detached_element).collect();
    for &Member { group, id, .. } in detached {
        own[group as usize] += 1;
        let least = ids[group as usize].get_or_insert(id);
        *least = id.min(*least);
    }
    directory.comm.all_reduce(&own, &mut counts).run()?;
    for ((group, count), id) in groups
        .iter_mut()
        .zip(counts)
        .zip(lowest(directory.comm, &ids)?)
    {
        group.detached_count += count;
        group.detached_element = id;
    }
    Ok(())
}
