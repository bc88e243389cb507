//! Finds a cell for each facet, edge and point in a group, so that it can follow that cell.

use super::MeshData;
use super::elements::Elements;
use super::facets::Facet;
use super::lists::Lists;

/// For each dimension below that of the cells, and each element of it, the input position of the
/// first cell that has all its nodes. Elements outside all groups get none.
pub(super) type Hosts = Vec<Vec<Option<u32>>>;

/// Also winds the facets that touch only one cell so that their normals point out of it.
pub(super) fn attach_to_cells(data: &mut MeshData) -> Hosts {
    let dim = data.dim();
    let mut is_grouped: Vec<_> = data.elements[..dim]
        .iter()
        .map(|all| vec![false; all.len()])
        .collect();
    let mut is_wanted = vec![false; data.coordinates.len()];
    for group in data.groups.iter().filter(|group| group.dim < dim) {
        for &member in &group.members {
            is_grouped[group.dim][member as usize] = true;
            let corners = data.elements[group.dim].corners(member as usize);
            corners
                .iter()
                .for_each(|&node| is_wanted[node as usize] = true);
        }
    }

    let (lower, cells) = data.elements.split_at_mut(dim);
    let cells = &cells[0];
    let mut touches = Vec::new();
    for cell in 0..cells.len() {
        let wanted = cells
            .nodes(cell)
            .iter()
            .filter(|&&node| is_wanted[node as usize]);
        wanted.for_each(|&node| touches.push((node as usize, cell as u32)));
    }
    let cells_at = Lists::collect(is_wanted.len(), || touches.iter().copied());

    let attach = |(element_dim, elements): (usize, &mut Elements)| {
        let mut hosts = vec![None; elements.len()];
        let mut inward = Vec::new();
        for element in (0..elements.len()).filter(|&element| is_grouped[element_dim][element]) {
            let (nodes, corners) = (elements.nodes(element), elements.corners(element));
            let candidates = corners
                .iter()
                .map(|&node| cells_at.get(node as usize))
                .min_by_key(|list| list.len());
            let mut adjacent = candidates.into_iter().flatten().copied().filter(|&cell| {
                nodes
                    .iter()
                    .all(|node| cells.nodes(cell as usize).contains(node))
            });
            let Some(host) = adjacent.next() else {
                continue;
            };
            hosts[element] = Some(host);
            if element_dim + 1 == dim
                && adjacent.all(|cell| cell == host)
                && points_into(corners, cells, host)
            {
                inward.push(element);
            }
        }
        elements.mirror(&inward);
        hosts
    };
    lower.iter_mut().enumerate().map(attach).collect()
}

fn points_into(corners: &[u32], cells: &Elements, cell: u32) -> bool {
    Facet::new(corners).is_some_and(|facet| {
        Facet::of_cell(cells, cell as usize)
            .any(|outward| outward.key == facet.key && outward.is_reversed != facet.is_reversed)
    })
}
