use std::collections::BTreeSet;

use approx::assert_relative_eq;
use halofem::Error;
use halofem::error::MeshError;
use halofem::mesh::{CellType::*, Mesh, MeshData, Partition};

use super::support::*;
use crate::launch::{on_both, on_threads, quick_or_full};

fn bracket() -> halofem::Result<MeshData> {
    MeshData::read(reference_mesh("bracket-tet4.msh"))
}

fn two_squares() -> halofem::Result<MeshData> {
    MeshData::grid(Quad4, &[2, 1], &[2.0, 1.0])
}

#[test]
fn a_mesh_can_be_shared_between_threads() {
    on_threads(&[1], |comm| {
        let mesh = spread(comm, two_squares).unwrap();
        let count =
            std::thread::scope(|scope| scope.spawn(|| mesh.clone().global_cell_count()).join());
        assert_eq!(count.unwrap(), 2);
    });
}

#[test]
fn parts_are_balanced_and_nodes_belong_to_their_lowest_rank() {
    on_both(&[2, 5], |comm| {
        for partition in [Partition::default(), Partition::curve()] {
            let mesh = Mesh::distribute(comm, bracket, partition).unwrap();
            let block = &mesh.blocks()[0];
            let all_cells = from_all_ranks(comm, block.ids()).concat();
            assert_eq!(all_cells.len() as u64, mesh.global_cell_count());
            assert_eq!(BTreeSet::from_iter(&all_cells).len(), all_cells.len());
            assert!((block.len() * comm.size()) as f64 <= 1.05 * all_cells.len() as f64);

            let on_lower_ranks =
                BTreeSet::from_iter(from_all_ranks(comm, mesh.node_ids())[..comm.rank()].concat());
            for (node, id) in mesh.node_ids().iter().enumerate() {
                assert_eq!(node < mesh.owned_node_count(), !on_lower_ranks.contains(id));
            }
            assert_eq!(
                sum(comm, mesh.owned_node_count() as f64),
                mesh.global_node_count() as f64
            );

            let mut seen = BTreeSet::new();
            let mut by_first_touch: Vec<u32> = block
                .connectivity()
                .iter()
                .copied()
                .filter(|&n| seen.insert(n))
                .collect();
            by_first_touch.sort_by_key(|&node| node as usize >= mesh.owned_node_count());
            assert!(
                by_first_touch
                    .into_iter()
                    .eq(0..mesh.coordinates().len() as u32)
            );
        }
    });
}

#[test]
fn the_same_input_gives_the_same_parts() {
    on_threads(&[4], |comm| {
        let [first, second] = [(); 2].map(|()| spread(comm, bracket).unwrap());
        assert_eq!(first.node_ids(), second.node_ids());
        assert_eq!(first.blocks()[0].ids(), second.blocks()[0].ids());
    });
}

#[cfg(feature = "metis")]
#[test]
fn metis_shares_fewer_nodes_than_the_curve() {
    on_threads(&[5], |comm| {
        let [metis, curve] = [Partition::default(), Partition::curve()].map(|partition| {
            let mesh = Mesh::distribute(comm, bracket, partition).unwrap();
            sum(
                comm,
                (mesh.coordinates().len() - mesh.owned_node_count()) as f64,
            )
        });
        assert!(metis < curve, "{metis} and {curve} ghost nodes");
    });
}

#[test]
fn each_cell_of_a_cube_follows_a_neighbour() {
    on_threads(&[1], |comm| {
        for cell_type in [Quad4, Hex8] {
            let dim = cell_type.dim();
            let mesh = spread(comm, || {
                MeshData::grid(cell_type, &[16; 3][..dim], &[16.0; 3][..dim])
            })
            .unwrap();
            let corners: Vec<_> = cells(&mesh.blocks()[0])
                .map(|nodes| point(&mesh, nodes[0]))
                .collect();
            assert!(
                corners
                    .windows(2)
                    .all(|pair| (pair[1] - pair[0]).norm() == 1.0)
            );
        }
    });
}

#[test]
fn ranks_may_be_empty_and_rank_zero_too() {
    on_both(&[7], |comm| {
        for partition in [
            Partition::default(),
            Partition::curve(),
            Partition::from_parts([6, 3]),
        ] {
            let mesh = Mesh::distribute(comm, two_squares, partition).unwrap();
            assert_eq!(sum(comm, f64::from(mesh.blocks()[0].is_empty())), 5.0);
            assert_eq!(sum(comm, mesh.owned_node_count() as f64), 6.0);
            assert_relative_eq!(measure(&mesh, mesh.blocks()), 2.0, max_relative = 1e-14);
            assert_relative_eq!(group_measure(&mesh, "ymax"), 2.0, max_relative = 1e-14);
        }
    });
}

#[test]
fn no_rank_is_left_empty_while_there_are_cells_for_all() {
    on_threads(&[2, 7], |comm| {
        for per_rank in [1, 2, 15, 16, 17] {
            let count = per_rank * comm.size();
            let chain = || MeshData::grid(Line2, &[count], &[1.0]);
            let unconnected = || {
                let nodes: Vec<u32> = (0..2 * count as u32).collect();
                MeshData::new(nodes.iter().map(|&x| [x.into(), 0.0, 0.0]).collect())
                    .with_cells(Line2, &nodes)
            };
            assert!(!spread(comm, chain).unwrap().blocks()[0].is_empty());
            assert!(!spread(comm, unconnected).unwrap().blocks()[0].is_empty());
        }
    });
}

#[test]
fn bad_part_numbers_and_panics_reach_every_rank() {
    on_threads(&[1, 3], |comm| {
        let with = |partition| Mesh::distribute(comm, two_squares, partition);
        assert!(matches!(
            mesh_error(with(Partition::from_parts([0]))),
            MeshError::Length {
                expected: 2,
                found: 1,
                ..
            }
        ));
        assert_eq!(
            mesh_error(with(Partition::by_centre(|x| 3 * x[0] as usize))),
            MeshError::PartOutOfRange {
                cell: 1,
                part: 3,
                ranks: comm.size()
            }
        );
        let panicked = spread(comm, || panic!("no mesh today")).unwrap_err();
        assert_eq!(
            panicked,
            Error::Panicked {
                rank: 0,
                message: "no mesh today".into()
            }
        );
    });
}

#[test]
fn many_small_parts_are_balanced_too() {
    on_threads(quick_or_full(&[64], &[64, 150, 250]), |comm| {
        let mesh = spread(comm, bracket).unwrap();
        let mean = mesh.global_cell_count() as f64 / comm.size() as f64;
        assert!((mesh.blocks()[0].len() as f64) < (1.05 * mean).max(mean + 1.0));
    });
}
