use std::collections::BTreeSet;

use halofem::mesh::{CellType::*, DataArray, Mesh, MeshData, Partition};

use super::arrays::mixed_strip;
use super::contents::Contents;
use super::support::*;
use crate::launch::on_both;

fn check_layers(plain: &Mesh, layers: usize) {
    let (mesh, whole) = (
        plain.with_ghost_layers(layers).unwrap(),
        Contents::of(plain),
    );
    assert!(Contents::of(&mesh) == whole);
    assert!(mesh.node_ids().starts_with(plain.node_ids()));
    assert_eq!(mesh.owned_node_count(), plain.owned_node_count());
    for (block, plain) in mesh.blocks().iter().zip(plain.blocks()) {
        assert_eq!(
            (block.ids(), block.connectivity()),
            (plain.ids(), plain.connectivity())
        );
    }

    let own = Vec::from_iter(mesh.blocks().iter().flat_map(|block| block.ids()).copied());
    let mut reached = BTreeSet::from_iter(own.clone());
    for _ in 0..layers.min(20) {
        let nodes = BTreeSet::from_iter(reached.iter().flat_map(|cell| &whole.cells[cell]));
        let touching = whole
            .cells
            .iter()
            .filter(|(_, own)| own.iter().any(|node| nodes.contains(node)));
        reached = touching.map(|(&cell, _)| cell).collect();
    }
    own.iter().for_each(|cell| assert!(reached.remove(cell)));
    let (of_rank, mut ids) = (from_all_ranks(mesh.comm(), &own), Vec::new());
    for (index, block) in mesh.ghost_blocks().iter().enumerate() {
        for (cell, (&id, nodes)) in block.ids().iter().zip(block.cells()).enumerate() {
            ids.push(id as f64);
            assert!(reached.remove(&id) && of_rank[mesh.ghost_owners(index)[cell]].contains(&id));
            let nodes =
                BTreeSet::from_iter(nodes.iter().map(|&node| mesh.node_ids()[node as usize]));
            assert!(nodes.iter().eq(&whole.cells[&id]));
            for group in mesh
                .groups()
                .iter()
                .filter(|group| group.dim() == mesh.dim())
            {
                let members = &whole.groups[&(group.name().to_owned(), group.dim())].members;
                assert_eq!(
                    group.ghost_cells(index).contains(&(cell as u32)),
                    members.contains(&vec![id])
                );
            }
        }
    }
    assert!(reached.is_empty());
    assert_eq!(mesh.ghost_cell_data()[0].values(), ids);
}

#[test]
fn each_layer_is_the_cells_that_share_a_node_with_the_last() {
    on_both(&[1, 3, 7], |comm| {
        let with_ids = |data: MeshData| {
            let ids = (0..data.cell_count()).map(|id| id as f64).collect();
            data.with_cell_data(DataArray::new("id", 1, ids))
        };
        let cube = || {
            MeshData::grid(Tet10, &[4, 3, 2], &[1.0; 3])?
                .with_cell_group("some", (0..144).step_by(5))
        };
        let cube = Mesh::distribute(comm, || cube().map(with_ids), Partition::curve()).unwrap();
        let strip = spread(comm, || mixed_strip().map(with_ids)).unwrap();
        for layers in [0, 1, 2, usize::MAX] {
            check_layers(&cube, layers);
            check_layers(&strip, layers);
        }
    });
}
