use approx::assert_relative_eq;
use halofem::error::MeshError;
use halofem::mesh::{CellType::*, MeshData};

use super::support::*;
use crate::launch::on_threads;

const DIVISIONS: [usize; 3] = [4, 3, 2];
const LENGTHS: [f64; 3] = [1.5, 2.0, 0.7];

#[test]
fn every_type_fills_its_box_and_has_its_sides() {
    on_threads(&[1, 3], |comm| {
        for cell_type in CELL_TYPES {
            let dim = cell_type.dim();
            let mesh = spread(comm, || {
                MeshData::grid(cell_type, &DIVISIONS[..dim], &LENGTHS[..dim])
            })
            .unwrap();
            let volume: f64 = LENGTHS[..dim].iter().product();
            assert_eq!((mesh.dim(), mesh.space_dim()), (dim, dim.max(2)));
            assert_relative_eq!(measure(&mesh, mesh.blocks()), volume, max_relative = 1e-12);
            assert_eq!(
                mesh.group("all").unwrap().cells(0).len(),
                mesh.blocks()[0].len()
            );

            for (axis, letter) in "xyz".chars().take(dim).enumerate() {
                for (side, height) in [("min", 0.0), ("max", LENGTHS[axis])] {
                    let name = format!("{letter}{side}");
                    let area = volume / LENGTHS[axis];
                    assert_relative_eq!(group_measure(&mesh, &name), area, max_relative = 1e-12);
                    if dim > 1 {
                        assert_relative_eq!(
                            flux_of_position(&mesh, &name),
                            height * area,
                            epsilon = 1e-12
                        );
                    }
                    let nodes = 0..mesh.coordinates().len() as u32;
                    let on_side: Vec<_> =
                        nodes.filter(|&n| point(&mesh, n)[axis] == height).collect();
                    assert_eq!(
                        mesh.group(&name).unwrap().nodes(),
                        on_side,
                        "{cell_type} {name}"
                    );
                }
            }
        }
    });
}

#[test]
fn counts_follow_from_the_divisions() {
    let edges = 4 * 4 * 3 + 5 * 3 * 3 + 5 * 4 * 2;
    on_threads(&[2], |comm| {
        for (cell_type, nodes, cells) in [
            (Tri6, 9 * 7, 2 * 12),
            (Quad8, 9 * 7 - 12, 12),
            (Tet4, 5 * 4 * 3, 6 * 24),
            (Tet10, 9 * 7 * 5, 6 * 24),
            (Hex20, 5 * 4 * 3 + edges, 24),
            (Wedge6, 5 * 4 * 3, 2 * 24),
        ] {
            let dim = cell_type.dim();
            let mesh = spread(comm, || {
                MeshData::grid(cell_type, &DIVISIONS[..dim], &LENGTHS[..dim])
            })
            .unwrap();
            assert_eq!(
                (mesh.global_node_count(), mesh.global_cell_count()),
                (nodes, cells)
            );
        }
    });
}

#[test]
fn the_tetrahedra_of_a_box_share_its_diagonal() {
    on_threads(&[1], |comm| {
        let mesh = spread(comm, || MeshData::grid(Tet4, &[1; 3], &[1.0; 3])).unwrap();
        for nodes in cells(&mesh.blocks()[0]) {
            let mut heights: Vec<_> = nodes.iter().map(|&node| point(&mesh, node).sum()).collect();
            heights.sort_by(f64::total_cmp);
            assert_eq!(heights, [0.0, 1.0, 2.0, 3.0]);
        }
    });
}

#[test]
fn senseless_sizes_are_refused() {
    for grid in [
        MeshData::grid(Point1, &[], &[]),
        MeshData::grid(Quad4, &[2], &[1.0, 1.0]),
        MeshData::grid(Quad4, &[2, 0], &[1.0, 1.0]),
        MeshData::grid(Quad4, &[2, 2], &[1.0, f64::NAN]),
    ] {
        assert!(matches!(mesh_error(grid), MeshError::Invalid { .. }));
    }
    let huge = MeshData::grid(Tet10, &[usize::MAX; 3], &[1.0; 3]);
    assert!(matches!(mesh_error(huge), MeshError::TooLarge { .. }));
}
