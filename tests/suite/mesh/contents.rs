//! A whole mesh by its ids, to compare meshes whatever their partitions.

use std::collections::{BTreeMap, BTreeSet};

use halofem::mesh::{CellBlock, Group, Mesh};

#[derive(PartialEq)]
pub struct Contents {
    /// The bits of each node's position.
    pub nodes: BTreeMap<u64, Vec<u64>>,
    /// Each with the ids of its nodes, sorted.
    pub cells: BTreeMap<u64, Vec<u64>>,
    pub groups: BTreeMap<(String, usize), GroupContents>,
}

#[derive(PartialEq)]
pub struct GroupContents {
    /// The id of a cell, or the sorted nodes of anything else.
    pub members: BTreeSet<Vec<u64>>,
    pub nodes: BTreeSet<u64>,
}

impl Contents {
    /// It also checks that the ranks agree on what they share, and hold nothing else twice.
    pub fn of(mesh: &Mesh) -> Self {
        let comm = mesh.comm();
        let gather = |rows: Vec<Vec<u64>>| {
            let lengths = comm
                .all_gather_vec(&Vec::from_iter(rows.iter().map(Vec::len)))
                .unwrap();
            let mut values = comm.all_gather_vec(&rows.concat()).unwrap().into_iter();
            Vec::from_iter(
                lengths
                    .into_iter()
                    .map(|length| Vec::from_iter(values.by_ref().take(length))),
            )
        };
        let ids_of = |nodes: &[u32]| {
            let mut ids = Vec::from_iter(nodes.iter().map(|&node| mesh.node_ids()[node as usize]));
            ids.sort_unstable();
            ids
        };
        let by_first = |rows: Vec<Vec<u64>>| {
            BTreeMap::from_iter(rows.into_iter().map(|row| (row[0], row[1..].to_vec())))
        };
        let node = |(&id, x): (&u64, &[f64; 3])| {
            [vec![id], x.map(|x| (x + 0.0).to_bits()).to_vec()].concat()
        };
        let copies = gather(
            mesh.node_ids()
                .iter()
                .zip(mesh.coordinates())
                .map(node)
                .collect(),
        );
        let nodes = by_first(copies.clone());
        assert!(copies.iter().all(|copy| nodes[&copy[0]] == copy[1..]));
        let of_block = |block: &CellBlock| {
            let cells = block.ids().iter().zip(block.cells());
            Vec::from_iter(cells.map(|(&id, nodes)| [vec![id], ids_of(nodes)].concat()))
        };
        let cells = by_first(gather(mesh.blocks().iter().flat_map(of_block).collect()));
        assert_eq!(
            [nodes.len() as u64, cells.len() as u64],
            [mesh.global_node_count(), mesh.global_cell_count()]
        );

        let group = |group: &Group| {
            let mut members =
                Vec::from_iter(group.blocks().iter().flat_map(CellBlock::cells).map(ids_of));
            for (index, block) in mesh.blocks().iter().enumerate() {
                members.extend(
                    group
                        .cells(index)
                        .iter()
                        .map(|&cell| vec![block.ids()[cell as usize]]),
                );
            }
            let members = BTreeSet::from_iter(gather(members));
            assert_eq!(members.len() as u64, group.global_member_count());
            let nodes = BTreeSet::from_iter(comm.all_gather_vec(&ids_of(group.nodes())).unwrap());
            assert_eq!(
                mesh.node_ids()
                    .iter()
                    .filter(|id| nodes.contains(id))
                    .count(),
                group.nodes().len()
            );
            (
                (group.name().to_owned(), group.dim()),
                GroupContents { members, nodes },
            )
        };
        let groups = mesh.groups().iter().map(group).collect();
        Self {
            nodes,
            cells,
            groups,
        }
    }
}
