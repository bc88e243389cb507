//! Brings each facet, edge and point of a group to one rank that has a cell of which it is part.
//!
//! A member goes to the clerk of its lowest node, who drops repeats and asks the ranks that hold
//! that node. The adjacent cell with the lowest id wins, whatever the partition.

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use super::Local;
use crate::Result;
use crate::comm::map_lists;
use crate::mesh::CellType;
use crate::mesh::catalogue::{Catalogue, lowest};
use crate::mesh::directory::Directory;
use crate::mesh::facets::Facet;
use crate::mesh::patch::Member;

type Nodes = SmallVec<[u32; 9]>;

/// A member on its rank, in the nodes of the patch.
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
    let awards = comm.deliver(awards)?;
    let mut attached: Vec<_> = awards
        .filter_map(|award| local.accept(award, catalogue.dim))
        .collect();
    // One facet may have been given with and without its middle nodes.
    attached.sort_by_cached_key(|one| (one.cell, one.member.key(), one.member));
    attached.dedup_by_key(|one| (one.cell, one.member.key()));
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

    /// The type and the nodes of the cell's facet or edge that has the member's corners and all its
    /// other nodes. It may have more nodes than the member, or have them in another order.
    fn part_of(
        &self,
        cell: u32,
        member_type: CellType,
        nodes: &[u32],
    ) -> Option<(CellType, Nodes)> {
        let (cell_type, own) = (
            self.patch.cells.types()[cell as usize],
            self.patch.cells.nodes(cell as usize),
        );
        let within = |some: &[u32], all: &[u32]| some.iter().all(|node| all.contains(node));
        if !within(nodes, own) {
            return None;
        }
        if member_type.dim() == 0 {
            return Some((member_type, nodes.into()));
        }
        let parts = cell_type.parts(member_type.dim()).iter();
        let mut parts = parts.map(|(part_type, places)| {
            (*part_type, places.iter().map(|&place| own[place]).collect())
        });
        parts.find(|(part_type, part): &(CellType, Nodes)| {
            within(nodes, part)
                && within(
                    &part[..part_type.corner_count()],
                    &nodes[..member_type.corner_count()],
                )
        })
    }

    fn offer(&self, member: &Member, candidates: &[u32]) -> Offer {
        let mut offer = Offer::zeroed();
        let Some(nodes) = self.nodes_of(member) else {
            return offer;
        };
        // A collapsed cell is listed once for each time that it has the node.
        for cell in candidates.chunk_by(|a, b| a == b).map(|same| same[0]) {
            if self.part_of(cell, member.cell_type(), &nodes).is_some() {
                let cell_id = self.patch.cells.ids()[cell as usize];
                if offer.cell_count == 0 || cell_id < offer.cell_id {
                    (offer.cell_id, offer.cell) = (cell_id, cell);
                }
                offer.cell_count += 1;
            }
        }
        offer
    }

    /// Takes the member's nodes from its cell. It keeps its winding, unless it is on the boundary,
    /// where its normal must point outwards.
    fn accept(&self, award: Award, dim: usize) -> Option<Attached> {
        let (Award { member, cell, .. }, given) = (award, self.nodes_of(&award.member)?);
        let (cell_type, mut nodes) = self.part_of(cell, member.cell_type(), &given)?;
        let winding =
            |nodes: &[u32], cell_type: CellType| Facet::new(&nodes[..cell_type.corner_count()]);
        let is_boundary = cell_type.dim() + 1 == dim && award.cell_count == 1;
        if let (Some(given), Some(own)) = (
            winding(&given, member.cell_type()),
            winding(&nodes, cell_type),
        ) && !is_boundary
            && given.is_reversed != own.is_reversed
        {
            cell_type
                .mirror_pairs()
                .into_iter()
                .for_each(|(a, b)| nodes.swap(a, b));
        }
        let ids = nodes.iter().map(|&node| self.patch.node_ids[node as usize]);
        let member = Member::new(member.group as usize, cell_type, Some(member.id), ids);
        Some(Attached {
            cell,
            member,
            nodes,
        })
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
