//! Partitions the graph of cells that share a facet, with METIS.

use std::sync::{Mutex, PoisonError};

use metis::{Graph, Idx};

use crate::error::MeshError;
use crate::mesh::check::bounds;
use crate::mesh::curve::Curve;
use crate::mesh::elements::Elements;
use crate::mesh::facets::for_each_shared_facet;
use crate::mesh::lists::Lists;
use crate::mesh::patch::Patch;

/// With fewer cells than this for each part, METIS leaves parts empty, prints or crashes.
const MIN_CELLS_PER_PART: usize = 16;

/// METIS keeps its random numbers in a global, so calls that overlap would not be repeatable.
static METIS: Mutex<()> = Mutex::new(());

/// The part of each cell, or `None` if the graph is too small, too large or too bare for METIS to
/// balance.
pub(super) fn partition(
    patch: &Patch,
    weights: &[u32],
    space_dim: usize,
    part_count: usize,
) -> Result<Option<Vec<u32>>, MeshError> {
    let heaviest = weights.iter().copied().max().unwrap_or(1);
    let total: u64 = weights.iter().copied().map(u64::from).sum();
    // It fares as badly when a few cells hold all the weight.
    if patch.cells.len() < MIN_CELLS_PER_PART * part_count
        || total / u64::from(heaviest.max(1)) < 4 * part_count as u64
    {
        return Ok(None);
    }
    // METIS is much faster when neighbours are near each other in memory. The order also makes the
    // parts independent of the order in which the cells came.
    let centres = patch.centres();
    let order = Curve::around(bounds(centres.iter().copied()), space_dim)
        .order(&centres, patch.cells.ids());
    drop(centres);
    let Some((starts, neighbours)) = dual_graph(&patch.cells.select(&order), patch.node_ids.len())
    else {
        return Ok(None);
    };
    // METIS sums weights in its own integers.
    let divisor = (total >> 29) + 1;
    let scaled = |&cell: &u32| u64::from(weights[cell as usize]).div_ceil(divisor) as Idx;
    let weights: Vec<_> = order.iter().map(scaled).collect();

    let failure = |cause: &dyn std::fmt::Display| MeshError::Metis {
        cause: cause.to_string(),
    };
    let graph = Graph::new(1, part_count as Idx, &starts, &neighbours).map_err(|e| failure(&e))?;
    let mut parts = vec![0; order.len()];
    let _alone = METIS.lock().unwrap_or_else(PoisonError::into_inner);
    graph
        .set_vwgt(&weights)
        .part_kway(&mut parts)
        .map_err(|e| failure(&e))?;
    // Small parts can come out lopsided, and the curve's never do.
    let mut loads = vec![0.0; part_count];
    parts
        .iter()
        .zip(&weights)
        .for_each(|(&part, &weight)| loads[part as usize] += f64::from(weight));
    let mean = loads.iter().sum::<f64>() / part_count as f64;
    let allowed = (1.05 * mean).max(mean + f64::from(heaviest) / divisor as f64);
    if loads.iter().any(|&load| load >= allowed) {
        return Ok(None);
    }
    let mut ranks = vec![0; order.len()];
    order
        .iter()
        .zip(parts)
        .for_each(|(&cell, part)| ranks[cell as usize] = part as u32);
    Ok(Some(ranks))
}

fn dual_graph(cells: &Elements, node_count: usize) -> Option<(Vec<Idx>, Vec<Idx>)> {
    let mut edges = Vec::new();
    for_each_shared_facet(cells, node_count, |pair, _| edges.push(pair));
    if edges.is_empty() || Idx::try_from(cells.len().max(2 * edges.len())).is_err() {
        return None;
    }
    let mut lists = Lists::collect(cells.len(), || {
        edges
            .iter()
            .flat_map(|&[a, b]| [(a as usize, b as Idx), (b as usize, a as Idx)])
    });
    let mut starts = vec![0];
    let mut neighbours = Vec::with_capacity(2 * edges.len());
    for cell in 0..cells.len() {
        // Two cells can share two facets, and METIS allows no edge twice.
        let list = lists.get_mut(cell);
        list.sort_unstable();
        neighbours.extend(list.chunk_by(|a, b| a == b).map(|same| same[0]));
        starts.push(neighbours.len() as Idx);
    }
    Some((starts, neighbours))
}
