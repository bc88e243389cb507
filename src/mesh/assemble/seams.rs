//! The facets between ranks, and cells that overlap there or anywhere else.

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::comm::Op;
use crate::error::MeshError;
use crate::mesh::catalogue::{Catalogue, lowest};
use crate::mesh::directory::{Directory, Holding};
use crate::mesh::facets::{Facet, for_each_shared_facet};
use crate::mesh::patch::Patch;

/// One side of a facet whose corners are all on other ranks too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Side {
    key: [u64; 3],
    is_reversed: u64,
    cell: u64,
    rank: u64,
}

/// Returns the number of facets that have cells on several ranks. Collective.
pub(super) fn examine(
    directory: &Directory,
    patch: &Patch,
    holdings: &[Holding],
    catalogue: &Catalogue,
    is_untangled: bool,
) -> Result<u64> {
    let (comm, ids) = (directory.comm, patch.cells.ids());
    let sides = sides(patch, holdings, comm.rank());
    let sides = sides
        .into_iter()
        .map(|side| (directory.clerks.of(side.key[0]), side));
    let mut sides: Vec<_> = comm.deliver(sides)?.collect();
    sides.sort_unstable();
    let facets = sides.chunk_by(|a, b| a.key == b.key);
    let cut = facets.filter(|sides| sides.iter().any(|side| side.rank != sides[0].rank));

    // An embedded cell has no side, and several may meet at a facet.
    if !is_untangled && catalogue.dim == catalogue.space_dim {
        let mut overlaps = Vec::new();
        for_each_shared_facet(&patch.cells, patch.node_ids.len(), |pair, on_same_side| {
            if on_same_side {
                overlaps.push(pair.map(|cell| ids[cell as usize]));
            }
        });
        let same_side = |[a, b]: &&[Side; 2]| {
            (a.key, a.is_reversed) == (b.key, b.is_reversed) && a.cell != b.cell
        };
        overlaps.extend(
            sides
                .array_windows()
                .filter(same_side)
                .map(|[a, b]| [a.cell, b.cell]),
        );
        let own = overlaps
            .into_iter()
            .map(|[a, b]| [a.min(b), a.max(b)])
            .min();
        if let Some(first) = lowest(comm, &[own.map(|pair| pair[0])])?[0] {
            let partner = own.filter(|pair| pair[0] == first).map(|pair| pair[1]);
            let cells = [first, lowest(comm, &[partner])?[0].unwrap_or(first)];
            return Err(MeshError::Tangled { cells }.into());
        }
    }
    comm.all_reduce_value(cut.count() as u64, Op::Sum)
}

fn sides(patch: &Patch, holdings: &[Holding], rank: usize) -> Vec<Side> {
    let is_shared = |node: u32| holdings[node as usize] != Holding::Alone;
    let mut sides = Vec::new();
    for cell in 0..patch.cells.len() {
        let corners = patch.cells.corners(cell);
        if !corners.iter().any(|&node| is_shared(node)) {
            continue;
        }
        let facets = patch.cells.types()[cell].facets().iter();
        for places in facets.filter(|places| places.iter().all(|&place| is_shared(corners[place])))
        {
            let ids: smallvec::SmallVec<[_; 4]> = places
                .iter()
                .map(|&place| patch.node_ids[corners[place] as usize])
                .collect();
            sides.extend(Facet::new(&ids).map(|facet| Side {
                key: facet.key,
                is_reversed: facet.is_reversed.into(),
                cell: patch.cells.ids()[cell],
                rank: rank as u64,
            }));
        }
    }
    sides
}
