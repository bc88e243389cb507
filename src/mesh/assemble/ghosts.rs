//! Layers of other ranks' cells around a rank's own.

use rustc_hash::FxHashSet;

use super::Local;
use crate::Result;
use crate::comm::group_by_rank;
use crate::mesh::catalogue::Catalogue;
use crate::mesh::directory::Directory;
use crate::mesh::patch::Packer;

/// Appends the cells that share a node with the last layer, again and again. Returns the owner of
/// each. Collective.
pub(super) fn add_layers(
    directory: &Directory,
    local: &mut Local,
    is_shared: &[bool],
    catalogue: &Catalogue,
) -> Result<Vec<usize>> {
    let (comm, rank) = (directory.comm, directory.comm.rank() as u64);
    let shared = local
        .patch
        .node_ids
        .iter()
        .zip(is_shared)
        .filter(|(_, is_shared)| **is_shared);
    let mut frontier: Vec<_> = shared.map(|(&id, _)| id).collect();
    let (mut sent, mut owners) = (FxHashSet::default(), Vec::new());
    for _ in 0..catalogue.ghost_layers {
        if !comm.any(!frontier.is_empty())? {
            break;
        }
        let wishes = frontier.iter().map(|&id| [id, rank]).collect();
        let [mut wishes, _] = directory.tell_holders(wishes, |&[id, _]| id)?;
        wishes.retain(|&[_, asker]| asker != rank);

        let mut is_wanted = vec![false; local.patch.node_ids.len()];
        wishes
            .iter()
            .for_each(|[id, _]| is_wanted[local.node_of[id] as usize] = true);
        let cells_at = local.patch.cells_at(local.own_count, &is_wanted);
        let around = |&[id, asker]: &[u64; 2]| {
            let cells = cells_at.get(local.node_of[&id] as usize).iter();
            cells.map(move |&cell| (asker as usize, cell))
        };
        let mut parcels: Vec<_> = wishes
            .iter()
            .flat_map(around)
            .filter(|&parcel| sent.insert(parcel))
            .collect();
        parcels.sort_unstable();
        let mut packer = Packer::new(&local.patch, catalogue);
        let outgoing = group_by_rank(parcels).into_iter();
        let outgoing: Vec<_> = outgoing
            .map(|(asker, cells)| (asker, packer.pack(&cells)))
            .collect();

        let known = local.patch.node_ids.len();
        for (owner, words) in comm.sparse_exchange(outgoing)? {
            local.patch.unpack(&words, catalogue, &mut local.node_of);
            owners.resize(local.patch.cells.len() - local.own_count, owner);
        }
        local.patch.check_size(comm)?;
        frontier = local.patch.node_ids[known..].to_vec();
    }
    Ok(owners)
}
