use approx::assert_relative_eq;
use halofem::error::MeshError;
use halofem::mesh::{CellType::*, Mesh, MeshData, Partition};

use super::support::*;
use crate::launch::on_threads;

fn six_nodes() -> MeshData {
    MeshData::new(
        (0..6)
            .map(|k| [f64::from(k % 3), f64::from(k / 3), 0.0])
            .collect(),
    )
}

/// A triangle, a square and a triangle, so that input order is not the order of the blocks.
pub fn mixed_strip() -> halofem::Result<MeshData> {
    six_nodes()
        .with_node_ids(vec![60, 50, 40, 30, 20, 1 << 60])?
        .with_cells(Tri3, &[1, 2, 5])?
        .with_cells(Quad4, &[0, 1, 4, 3])?
        .with_cells(Tri3, &[1, 5, 4])?
        .with_cell_group("last", [2, 1, 2])?
        .with_facet_group("bottom", Line2, &[0, 1, 2, 1])?
        .with_facet_group("bottom", Line2, &[1, 0])?
        .with_node_group("pin", &[5, 5])
}

#[test]
fn mixed_cells_keep_their_ids_parts_and_groups() {
    on_threads(&[3], |comm| {
        let mesh = Mesh::distribute(comm, mixed_strip, Partition::from_parts([2, 0, 1])).unwrap();
        let [triangles, squares] = mesh.blocks() else {
            panic!("two blocks on every rank")
        };
        assert_eq!([triangles.cell_type(), squares.cell_type()], [Tri3, Quad4]);
        assert_eq!(
            from_all_ranks(comm, triangles.ids()),
            [vec![], vec![2], vec![0]]
        );
        assert_eq!(
            from_all_ranks(comm, squares.ids()),
            [vec![1], vec![], vec![]]
        );
        assert_relative_eq!(measure(&mesh, mesh.blocks()), 2.0, max_relative = 1e-14);

        let last = mesh.group("last").unwrap();
        assert_eq!(
            [last.cells(0).len(), last.cells(1).len()],
            [[0, 1], [1, 0], [0, 0]][comm.rank()]
        );
        assert_relative_eq!(group_measure(&mesh, "bottom"), 2.0, max_relative = 1e-14);
        assert_eq!(group_measure(&mesh, "pin"), 1.0);
        let pinned = mesh
            .group("pin")
            .unwrap()
            .nodes()
            .iter()
            .map(|&n| mesh.node_ids()[n as usize]);
        assert_eq!(
            from_all_ranks(comm, &pinned.collect::<Vec<_>>()),
            [vec![], vec![1 << 60], vec![1 << 60]]
        );
    });
}

#[test]
fn bad_arrays_are_refused() {
    let triangle = || six_nodes().with_cells(Tri3, &[0, 1, 3]).unwrap();
    assert_eq!(
        mesh_error(triangle().with_cells(Tri3, &[0, 1, 6])),
        MeshError::MissingNode {
            element: 1,
            node: 6
        }
    );
    assert_eq!(
        mesh_error(six_nodes().with_node_ids(vec![1, 2, 3, 4, 5, 2])),
        MeshError::DuplicateNode { node: 2 }
    );
    assert!(matches!(
        mesh_error(six_nodes().with_node_ids(vec![1])),
        MeshError::Length {
            expected: 6,
            found: 1,
            ..
        }
    ));
    for result in [
        six_nodes().with_cells(Tri3, &[0, 1]),
        six_nodes().with_node_group("early", &[0]),
        triangle().with_cells(Line2, &[0, 1]),
        triangle().with_cell_group("beyond", [1]),
        triangle().with_facet_group("not facets", Tri3, &[0, 1, 3]),
    ] {
        assert!(matches!(mesh_error(result), MeshError::Invalid { .. }));
    }
    on_threads(&[2], |comm| {
        assert_eq!(
            mesh_error(spread(comm, || Ok(six_nodes()))),
            MeshError::NoCells
        );
        let divided = spread(comm, || {
            Ok(triangle().map_coordinates(|[x, y, z]| [x, y / (1.0 - x), z]))
        });
        assert_eq!(
            mesh_error(divided),
            MeshError::NonFiniteCoordinate { node: 1 }
        );
    });
}
