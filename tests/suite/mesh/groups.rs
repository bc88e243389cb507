use std::f64::consts::PI;

use approx::assert_relative_eq;
use halofem::error::MeshError;
use halofem::mesh::{CellType::*, Mesh, MeshData, Partition};

use super::support::*;
use crate::launch::{on_both, on_threads};

fn ids_of(mesh: &Mesh, name: &str) -> Vec<u64> {
    let nodes = mesh.group(name).unwrap().nodes();
    assert!(nodes.is_sorted());
    let mut ids: Vec<_> = nodes
        .iter()
        .map(|&node| mesh.node_ids()[node as usize])
        .collect();
    ids.sort_unstable();
    ids
}

#[test]
fn a_line_on_a_cut_is_held_once_and_its_nodes_are_known_on_both_sides() {
    on_both(&[2, 3], |comm| {
        let square = || {
            MeshData::grid(Quad4, &[2, 2], &[1.0, 1.0])?.with_facet_group(
                "middle",
                Line2,
                &[7, 4, 4, 1],
            )
        };
        let mesh = Mesh::distribute(
            comm,
            square,
            Partition::by_centre(|x| usize::from(x[0] < 0.5)),
        )
        .unwrap();
        assert_relative_eq!(group_measure(&mesh, "middle"), 1.0, max_relative = 1e-14);
        // It runs downwards as it was given, so its normal is -x.
        assert_relative_eq!(
            flux_of_position(&mesh, "middle"),
            -0.5,
            max_relative = 1e-14
        );
        assert_eq!(
            ids_of(&mesh, "middle"),
            if comm.rank() < 2 {
                vec![1, 4, 7]
            } else {
                vec![]
            }
        );
    });
}

#[test]
fn a_rank_knows_a_node_of_a_group_without_holding_a_member() {
    on_threads(&[2], |comm| {
        let square = || MeshData::grid(Tri3, &[1, 1], &[1.0, 1.0])?.with_cell_group("lower", [0]);
        let mesh = Mesh::distribute(comm, square, Partition::from_parts([1, 0])).unwrap();
        assert_eq!(mesh.group("ymin").unwrap().blocks()[0].len(), comm.rank());
        assert_eq!(ids_of(&mesh, "ymin"), [vec![0], vec![0, 1]][comm.rank()]);
        assert_eq!(mesh.group("lower").unwrap().cells(0).len(), comm.rank());
        assert_eq!(
            ids_of(&mesh, "lower"),
            [vec![0, 3], vec![0, 1, 3]][comm.rank()]
        );
    });
}

#[test]
fn a_name_in_several_dimensions_needs_its_dimension() {
    on_threads(&[1, 3], |comm| {
        let square = || MeshData::grid(Quad4, &[1, 1], &[1.0, 1.0])?.with_node_group("xmin", &[3]);
        let mesh = spread(comm, square).unwrap();
        let choices = vec!["xmin:1d".to_owned(), "xmin:0d".to_owned()];
        for choice in &choices {
            assert!(mesh.group("left").unwrap_err().to_string().contains(choice));
        }
        assert_eq!(
            mesh_error(mesh.group("xmin")),
            MeshError::AmbiguousGroup {
                name: "xmin".into(),
                choices
            }
        );
        assert_eq!(
            from_all_ranks(comm, &ids_of(&mesh, "xmin:0d")).concat(),
            [3]
        );
        assert_eq!(
            from_all_ranks(comm, &ids_of(&mesh, "xmin:1d")).concat(),
            [0, 2]
        );
    });
}

#[test]
fn a_name_that_is_a_number_does_not_swallow_the_group_of_that_number() {
    let file = std::fs::read_to_string(fixture("square-41.msh"))
        .unwrap()
        .replace("outline", "7");
    on_threads(&[1], |comm| {
        let mesh = spread(comm, || parse(&file)).unwrap();
        assert_relative_eq!(group_measure(&mesh, "7"), 4.0, max_relative = 1e-14);
        assert_relative_eq!(group_measure(&mesh, "#7"), 1.0, max_relative = 1e-14);
    });
}

#[test]
fn a_node_without_a_cell_is_dropped_and_its_groups_remember_it() {
    on_threads(&[1, 2, 3, 7], |comm| {
        let mesh = Mesh::read(comm, fixture("ring.msh")).unwrap();
        let mut ids = from_all_ranks(comm, &mesh.node_ids()[..mesh.owned_node_count()]).concat();
        ids.sort_unstable();
        assert_eq!(ids, (2..=11).collect::<Vec<_>>());
        let four_trapezoids = 4.0 * (2.0 * 2.0 - 1.0) / 2.0 * (PI / 8.0).sin();
        assert_relative_eq!(
            measure(&mesh, mesh.blocks()),
            four_trapezoids,
            max_relative = 1e-8
        );

        for (name, members) in [("centre", 0), ("axis", 2)] {
            let group = mesh.group(name).unwrap();
            assert_eq!(group.global_member_count(), members);
            assert_eq!(
                mesh_error(group.check_complete()),
                MeshError::DetachedNode {
                    name: name.into(),
                    node: 1
                }
            );
        }
        mesh.group("inner").unwrap().check_complete().unwrap();
    });
}

#[test]
fn empty_groups_and_members_on_no_cell_are_reported() {
    on_threads(&[2], |comm| {
        let strip = || {
            MeshData::grid(Quad4, &[2, 1], &[2.0, 1.0])?
                .with_facet_group("span", Line2, &[0, 2])?
                .with_cell_group("nothing", [])
        };
        let mesh = spread(comm, strip).unwrap();
        let error = |name| mesh_error(mesh.group(name).unwrap().check_complete());
        assert!(matches!(error("span"), MeshError::DetachedElement { .. }));
        assert_eq!(
            error("nothing"),
            MeshError::EmptyGroup {
                name: "nothing".into()
            }
        );
    });
}

#[test]
fn members_are_whole_facets_of_their_cells() {
    on_threads(&[1, 2], |comm| {
        // Corners alone, in an order that would make a bow-tie, and then the same face in its order.
        let brick = || {
            MeshData::grid(Hex20, &[1; 3], &[1.0; 3])?
                .with_facet_group("top", Quad4, &[18, 20, 24, 26])?
                .with_facet_group("top", Quad8, &[18, 20, 26, 24, 19, 23, 25, 21])?
                .with_facet_group("corners", Quad4, &[18, 20, 24, 26])?
                .with_facet_group("diagonal", Line2, &[0, 8])
        };
        let mesh = spread(comm, brick).unwrap();
        for name in ["top", "corners"] {
            assert_eq!(ids_of(&mesh, name), ids_of(&mesh, "zmax"));
            assert_relative_eq!(flux_of_position(&mesh, name), 1.0, max_relative = 1e-14);
        }
        let diagonal = mesh.group("diagonal").unwrap().check_complete();
        assert!(matches!(
            mesh_error(diagonal),
            MeshError::DetachedElement { .. }
        ));
    });
}
