//! Cuts a space-filling curve into stretches of equal weight, by a distributed sort.

use crate::Result;
use crate::comm::{Comm, Op, Splitters, map_lists};
use crate::mesh::catalogue::global_bounds;
use crate::mesh::curve::Curve;
use crate::mesh::patch::Patch;

/// The rank of each cell, which does not depend on where the cells are now. Collective.
pub(super) fn partition(
    comm: &Comm,
    patch: &Patch,
    weights: &[u32],
    space_dim: usize,
) -> Result<Vec<u32>> {
    let centres = patch.centres();
    let curve = Curve::around(global_bounds(comm, centres.iter().copied())?, space_dim);
    let keys: Vec<_> = centres
        .into_iter()
        .map(|centre| curve.key(centre))
        .collect();
    let splitters = Splitters::new(comm, &keys)?;
    let cells = keys.iter().zip(patch.cells.ids()).zip(weights);
    let questions =
        cells.map(|((&key, &id), &weight)| (splitters.rank_of(key), [key, id, weight.into()]));
    comm.ask_together(questions, |lists| {
        let mut sorted = Vec::new();
        for ((_, cells), list) in lists.iter().zip(0_u32..) {
            sorted.extend(
                cells
                    .iter()
                    .zip(0_u32..)
                    .map(|(&cell, position)| (cell, list, position)),
            );
        }
        sorted.sort_unstable();
        let own: u64 = sorted.iter().map(|([.., weight], ..)| weight).sum();
        let (mut before, total) = (comm.offset(own)?, comm.all_reduce_value(own, Op::Sum)?);
        let (mut ranks, size) = (map_lists(&lists, |_| 0), comm.size() as u128);
        for ([.., weight], list, position) in sorted {
            let rank = u128::from(before + weight / 2) * size / u128::from(total);
            ranks[list as usize].1[position as usize] = rank.min(size - 1) as u32;
            before += weight;
        }
        Ok(ranks)
    })
}
