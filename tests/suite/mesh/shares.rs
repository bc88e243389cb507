//! Meshes that no rank ever holds whole.

use approx::assert_relative_eq;
use halofem::comm::{Comm, Op, Threads};
use halofem::error::MeshError;
use halofem::mesh::{CellType::*, DataArray, Mesh, MeshData, MeshShare, Partition};

use super::contents::Contents;
use super::support::*;
use crate::launch::{on_both, on_threads};

/// Deals out every node, cell and member of a serial mesh by itself, and mirrors some cells.
fn scatter(comm: &Comm, whole: &Mesh) -> MeshShare {
    let is_mine = |item: usize, salt: usize| (item * 7 + salt) % comm.size() == comm.rank();
    let ids_of =
        |nodes: &[u32]| Vec::from_iter(nodes.iter().map(|&node| whole.node_ids()[node as usize]));
    let (mut share, mut heights, mut tags) = (MeshShare::new(), Vec::new(), Vec::new());
    for (node, (&id, &x)) in whole.node_ids().iter().zip(whole.coordinates()).enumerate() {
        if is_mine(node, 0) || node % 10 == 0 {
            share = share.with_nodes(&[id], &[x]);
            heights.extend([x[2], -x[2]]);
        }
    }
    let block = &whole.blocks()[0];
    for (cell, (nodes, &id)) in block
        .cells()
        .zip(block.ids())
        .enumerate()
        .filter(|(cell, _)| is_mine(*cell, 1))
    {
        let mut nodes = ids_of(nodes);
        nodes.swap(1, 1 + cell % 2);
        share = share.with_cells(Tet4, &[id], &nodes);
        tags.push(id as f64);
    }
    for group in whole.groups() {
        let cells = group
            .cells(0)
            .iter()
            .filter(|&&cell| is_mine(cell as usize, 2));
        for &cell in cells {
            share = share.with_cell_group(group.name(), &[block.ids()[cell as usize]]);
        }
        let facets = group
            .blocks()
            .iter()
            .flat_map(|block| block.cells())
            .enumerate();
        for (_, nodes) in facets.filter(|(facet, _)| is_mine(*facet, 3) || *facet == 0) {
            share = share.with_facet_group(
                group.name(),
                Tri3,
                &Vec::from_iter(ids_of(nodes).into_iter().rev()),
            );
        }
    }
    share
        .with_point_data(DataArray::new("z", 2, heights))
        .with_cell_data(DataArray::new("tag", 1, tags))
}

#[test]
fn shares_in_any_distribution_give_the_serial_mesh() {
    on_both(&[1, 3, 7], |comm| {
        let whole = Mesh::read(&Comm::serial(), reference_mesh("bracket-tet4.msh")).unwrap();
        let mut partitions = vec![
            Partition::default(),
            Partition::keep(),
            Partition::by_centre(|_| comm.size() - 1),
        ];
        #[cfg(feature = "metis")]
        partitions.push(Partition::metis());
        partitions.reverse();
        for partition in partitions {
            let mesh = Mesh::from_shares(comm, scatter(comm, &whole), partition).unwrap();
            assert!(Contents::of(&mesh) == Contents::of(&whole));
            assert_relative_eq!(
                flux_of_position(&mesh, "load"),
                flux_of_position(&whole, "load"),
                max_relative = 1e-12
            );
            let heights = mesh.coordinates().iter().flat_map(|x| [x[2], -x[2]]);
            assert_eq!(mesh.point_data()[0].values(), Vec::from_iter(heights));
            let tags = mesh.blocks()[0].ids().iter().map(|&id| id as f64);
            assert_eq!(mesh.cell_data()[0].values(), Vec::from_iter(tags));
        }
        let curve = |mesh: Mesh| mesh.blocks()[0].ids().to_vec();
        let from_root = || MeshData::read(reference_mesh("bracket-tet4.msh"));
        assert_eq!(
            curve(Mesh::from_shares(comm, scatter(comm, &whole), Partition::curve()).unwrap()),
            curve(Mesh::distribute(comm, from_root, Partition::curve()).unwrap())
        );
    });
}

#[test]
fn a_box_generated_in_place_is_the_same_box() {
    on_both(&[1, 2, 5, 7], |comm| {
        for (cell_type, divisions) in CELL_TYPES
            .into_iter()
            .flat_map(|cell_type| [(cell_type, [4, 3, 2]), (cell_type, [2, 1, 1])])
        {
            let (divisions, lengths) = (
                &divisions[..cell_type.dim()],
                &[1.5, 2.0, 0.7][..cell_type.dim()],
            );
            let whole = spread(&Comm::serial(), || {
                MeshData::grid(cell_type, divisions, lengths)
            })
            .unwrap();
            let mesh = Mesh::grid(comm, cell_type, divisions, lengths).unwrap();
            assert!(Contents::of(&mesh) == Contents::of(&whole), "{cell_type}");
        }
        assert!(Mesh::grid(comm, Hex8, &[1 << 30; 3], &[1.0; 3]).is_err());
        assert!(
            Mesh::grid(comm, Quad4, &[2, 1 + comm.rank()], &[1.0; 2]).is_err()
                == comm.is_distributed()
        );
    });
}

#[test]
fn what_a_rank_sends_does_not_grow_with_the_mesh() {
    let most_bytes = |side: usize| {
        let sent = Threads::new(side.pow(3)).run(|comm| {
            let mesh = Mesh::grid(comm, Hex8, &[6 * side; 3], &[1.0; 3]).unwrap();
            let mesh = mesh.refine().unwrap().with_ghost_layers(1).unwrap();
            assert_eq!(mesh.blocks()[0].len(), 8 * 216);
            comm.traffic().unwrap().bytes
        });
        sent.into_iter().max().unwrap()
    };
    let (few, many) = (most_bytes(3), most_bytes(4));
    assert!(many < few * 13 / 10, "{few} and {many} bytes");
}

#[test]
fn weights_are_balanced_in_place_of_counts() {
    on_threads(&[4], |comm| {
        let mesh = Mesh::grid(comm, Quad4, &[40, 40], &[1.0; 2]).unwrap();
        let weight = |id: &u64| if id % 40 < 10 { 1 << 28 } else { 1 << 24 };
        let weights = |mesh: &Mesh| Vec::from_iter(mesh.blocks()[0].ids().iter().map(weight));
        let mut partitions = vec![(Partition::curve(), 1.01)];
        #[cfg(feature = "metis")]
        partitions.push((Partition::metis(), 1.05));
        partitions.reverse();
        for (partition, bound) in partitions {
            let cut = mesh
                .repartition(partition.with_weights(weights(&mesh)))
                .unwrap();
            let own: f64 = weights(&cut).into_iter().map(f64::from).sum();
            assert!(4.0 * own < bound * sum(comm, own));
            assert!(Contents::of(&cut) == Contents::of(&mesh));
        }
        let error = |weights: Vec<u32>| {
            mesh_error(mesh.repartition(Partition::curve().with_weights(weights))).to_string()
        };
        assert_eq!(error(vec![0; 400]), "the weights of all cells are zero");
        assert_eq!(
            error(vec![1; 400 - comm.rank() / 3]),
            "the list of weights has 399 values instead of 400"
        );
        assert_eq!(mesh.cut_facet_count(), 80);
        assert_eq!(
            comm.all_reduce_value(mesh.blocks()[0].len(), Op::Max),
            Ok(400)
        );
    });
}

#[test]
fn bad_shares_give_one_error_on_all_ranks() {
    on_both(&[2, 3], |comm| {
        let corners = [
            [0.0, 0.0, 0.0],
            [1.0, 0.0, 0.0],
            [1.0, 1.0, 0.0],
            [0.0, 1.0, 0.0],
            [0.9, 0.1, 0.0],
        ];
        let error = |on_1: &dyn Fn(MeshShare) -> MeshShare| {
            let share = match comm.rank() {
                0 => MeshShare::new()
                    .with_nodes(&[0, 1, 2, 3, 4], &corners)
                    .with_cells(Tri3, &[7], &[0, 1, 2]),
                1 => on_1(MeshShare::new()),
                _ => MeshShare::new(),
            };
            mesh_error(Mesh::from_shares(comm, share, Partition::keep()))
        };
        let cell = |id, nodes: [u64; 3]| error(&|share| share.with_cells(Tri3, &[id], &nodes));
        assert_eq!(
            cell(8, [0, 2, 9]),
            MeshError::MissingNode {
                element: 8,
                node: 9
            }
        );
        assert_eq!(cell(7, [0, 2, 3]), MeshError::DuplicateCell { cell: 7 });
        assert_eq!(cell(8, [0, 2, 2]), MeshError::DegenerateCell { cell: 8 });
        // Each rank's cell is sound by itself, and the second is clockwise.
        assert_eq!(cell(8, [0, 2, 4]), MeshError::Tangled { cells: [7, 8] });
        assert_eq!(
            error(&|share| share.with_nodes(&[3], &[[5.0; 3]])),
            MeshError::DuplicateNode { node: 3 }
        );
        let not_finite = |share: MeshShare| {
            share
                .with_nodes(&[9], &[[f64::NAN; 3]])
                .with_cells(Tri3, &[8], &[0, 2, 9])
        };
        assert_eq!(
            error(&not_finite),
            MeshError::NonFiniteCoordinate { node: 9 }
        );
        let says = |on_1: &dyn Fn(MeshShare) -> MeshShare, message| {
            assert_eq!(error(on_1).to_string(), message)
        };
        says(
            &|share| share.with_facet_group("a", Line2, &[0, 9]),
            "group \"a\" holds node 9, which does not exist",
        );
        says(
            &|share| share.with_cell_group("a", &[8]),
            "group \"a\" holds cell 8, which does not exist",
        );
        says(
            &|share| share.with_cells(Line2, &[8], &[0, 1]),
            "line2 cannot be a cell of a mesh of dimension 2",
        );
        says(
            &|share| share.with_cells(Tri3, &[8], &[0, 1]),
            "the list of the cells' nodes has 2 values instead of 3",
        );
        says(
            &|share| share.with_nodes(&[8], &[]),
            "the list of coordinates has 0 values instead of 1",
        );
        assert_eq!(
            mesh_error(Mesh::from_shares(
                comm,
                MeshShare::new(),
                Partition::default()
            )),
            MeshError::NoCells
        );
    });
}

#[test]
fn a_share_that_is_flat_by_itself_keeps_its_orientation_in_a_bent_surface() {
    on_threads(&[2], |comm| {
        let nodes = [
            [0.0, 0.0, 0.0],
            [0.0, 1.0, 0.0],
            [1.0, 0.0, 0.0],
            [0.0, 0.0, 1.0],
        ];
        let triangle = [[0, 1, 2], [1, 0, 3]][comm.rank()];
        let share = MeshShare::new()
            .with_nodes(&[0, 1, 2, 3], &nodes)
            .with_cells(Tri3, &[comm.rank() as u64], &triangle);
        let mesh = Mesh::from_shares(comm, share, Partition::keep()).unwrap();
        let nodes = mesh.blocks()[0]
            .connectivity()
            .iter()
            .map(|&node| mesh.node_ids()[node as usize]);
        assert_eq!(
            (mesh.space_dim(), Vec::from_iter(nodes)),
            (3, triangle.to_vec())
        );
    });
}

#[test]
fn a_cell_that_is_given_twice_under_two_ids_is_a_tangle() {
    on_threads(&[1, 3], |comm| {
        let strip =
            || MeshData::grid(Quad4, &[2, 1], &[2.0, 1.0])?.with_cells(Quad4, &[0, 1, 4, 3]);
        assert_eq!(
            mesh_error(spread(comm, strip)),
            MeshError::Tangled { cells: [0, 2] }
        );
    });
}
