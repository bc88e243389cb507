//! Finds the parts of a model that the mesh leaves out, such as a shell fin on a solid.

use crate::mesh::MeshData;

/// Warns of the lines and faces that are in no group and reach beyond the cells.
pub(super) fn warn(mesh: &MeshData) {
    let cells = mesh.cells();
    let mut is_used = vec![false; mesh.node_ids.len()];
    for &node in (0..cells.len()).flat_map(|cell| cells.nodes(cell)) {
        is_used[node as usize] = true;
    }
    for dim in 1..mesh.dim() {
        let elements = &mesh.elements[dim];
        let mut is_in_group = vec![false; elements.len()];
        let groups = mesh.groups.iter().filter(|group| group.dim == dim);
        for &member in groups.flat_map(|group| &group.members) {
            is_in_group[member as usize] = true;
        }
        let sticks_out = |element| {
            elements
                .nodes(element)
                .iter()
                .any(|&node| !is_used[node as usize])
        };
        let mut dropped =
            (0..elements.len()).filter(|&element| !is_in_group[element] && sticks_out(element));
        if let Some(first) = dropped.next() {
            let (count, id) = (1 + dropped.count(), elements.ids()[first]);
            log::warn!(
                "dropping {count} element(s) of dimension {dim}, first element {id}: \
                 they are in no set and have nodes that no cell uses"
            );
        }
    }
}
