//! Partitions the graph of cells that share a facet, with METIS.

use std::sync::{Mutex, PoisonError};

use metis::{Graph, Idx};

use super::elements::Elements;
use super::facets::for_each_shared_facet;
use super::lists::Lists;
use crate::error::MeshError;

/// With fewer cells than this for each part, METIS leaves parts empty, prints or crashes.
const MIN_CELLS_PER_PART: usize = 16;

/// METIS keeps its random numbers in a global, so calls that overlap would not be repeatable.
static METIS: Mutex<()> = Mutex::new(());

/// The part of each cell, or `None` if the graph is too small, too large or too bare for METIS.
pub(super) fn partition(
    cells: &Elements,
    node_count: usize,
    part_count: usize,
) -> Result<Option<Vec<u32>>, MeshError> {
    if part_count < 2 || cells.len() < MIN_CELLS_PER_PART * part_count {
        return Ok(None);
    }
    let Some((starts, neighbours)) = dual_graph(cells, node_count) else {
        return Ok(None);
    };
    let failure = |cause: &dyn std::fmt::Display| MeshError::Metis {
        cause: cause.to_string(),
    };
    let graph = Graph::new(1, part_count as Idx, &starts, &neighbours).map_err(|e| failure(&e))?;
    let mut parts = vec![0; cells.len()];
    let _alone = METIS.lock().unwrap_or_else(PoisonError::into_inner);
    graph.part_kway(&mut parts).map_err(|e| failure(&e))?;
    Ok(Some(parts.into_iter().map(|part| part as u32).collect()))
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
