use approx::assert_relative_eq;
use halofem::error::MeshError;
use halofem::mesh::{CellType, CellType::*, MeshData};

use super::support::*;
use crate::launch::on_threads;

fn one_cell(cell_type: CellType, points: &[[f64; 3]]) -> halofem::Result<MeshData> {
    let nodes: Vec<u32> = (0..points.len() as u32).collect();
    MeshData::new(points.to_vec()).with_cells(cell_type, &nodes)
}

#[test]
fn mirrored_cells_of_every_type_are_reoriented_with_their_facets() {
    on_threads(&[2], |comm| {
        for cell_type in CELL_TYPES
            .into_iter()
            .filter(|cell_type| cell_type.dim() > 1)
        {
            let dim = cell_type.dim();
            let grid = || MeshData::grid(cell_type, &[2; 3][..dim], &[1.0; 3][..dim]);
            let mesh = spread(comm, || {
                Ok(grid()?.map_coordinates(|[x, y, z]| [-3.0 * x, y, z]))
            })
            .unwrap();
            assert_relative_eq!(measure(&mesh, mesh.blocks()), 3.0, max_relative = 1e-12);
            assert_relative_eq!(flux_of_position(&mesh, "xmax"), 3.0, max_relative = 1e-12);
        }
    });
}

#[test]
fn a_clockwise_square_beside_a_sound_one_gets_outward_normals() {
    let file = msh22(
        &[
            "1 0 0 0", "2 1 0 0", "3 2 0 0", "4 0 1 0", "5 1 1 0", "6 2 1 0",
        ],
        &[
            "1 1 1 9 1 2",
            "2 1 1 9 3 2",
            "3 1 1 9 6 3",
            "4 1 1 9 5 6",
            "5 1 1 9 5 4",
            "6 1 1 9 4 1",
            "7 3 0 1 2 5 4",
            "8 3 0 2 5 6 3",
        ],
    );
    on_threads(&[1, 2, 3, 7], |comm| {
        let mesh = spread(comm, || parse(&file)).unwrap();
        assert_relative_eq!(measure(&mesh, mesh.blocks()), 2.0, max_relative = 1e-14);
        assert_relative_eq!(
            flux_of_position(&mesh, "9"),
            2.0 * 2.0,
            max_relative = 1e-14
        );
    });
}

#[test]
fn flatness_is_judged_in_any_units_and_anywhere() {
    on_threads(&[2], |comm| {
        for (unit, shift) in [(1.0, 0.0), (1e-120, 0.0), (1e120, 0.0), (1.0, 1e7)] {
            let tetrahedron = |height: f64| {
                let points = [
                    [0.0, 0.0, 0.0],
                    [1.0, 0.0, 0.1],
                    [0.0, 1.0, 0.7],
                    [0.3, 0.3, 0.24 + height],
                ];
                spread(comm, || {
                    one_cell(Tet4, &points.map(|x| x.map(|x| x * unit + shift)))
                })
            };
            assert_eq!(
                mesh_error(tetrahedron(0.0)),
                MeshError::DegenerateCell { cell: 0 }
            );
            assert_eq!(tetrahedron(1e-6).unwrap().global_cell_count(), 1);
        }
        for cell_type in CELL_TYPES {
            let collapsed = spread(comm, || {
                one_cell(cell_type, &vec![[1.0; 3]; cell_type.node_count()])
            });
            assert_eq!(mesh_error(collapsed), MeshError::DegenerateCell { cell: 0 });
        }
    });
}

#[test]
fn a_mid_edge_node_may_reach_the_quarter_point_but_not_pass_it() {
    on_threads(&[1], |comm| {
        for (cell_type, node, quarter) in [
            (Line3, 2, -0.5),
            (Tri6, 3, 0.25),
            (Quad8, 4, -0.5),
            (Tet10, 4, 0.25),
            (Hex27, 8, -0.5),
        ] {
            let moved_to = |x: f64| {
                let mut points = cell_type.reference_nodes().to_vec();
                points[node][0] = x;
                spread(comm, || one_cell(cell_type, &points))
            };
            assert_eq!(moved_to(quarter).unwrap().global_cell_count(), 1);
            assert_eq!(
                mesh_error(moved_to(quarter - 0.01)),
                MeshError::FoldedCell { cell: 0 }
            );
        }
    });
}

#[test]
fn a_hexahedron_may_collapse_to_a_wedge() {
    on_threads(&[1], |comm| {
        let nodes = MeshData::new(Wedge6.reference_nodes().to_vec());
        let mesh = spread(comm, || nodes.with_cells(Hex8, &[0, 1, 2, 2, 3, 4, 5, 5])).unwrap();
        assert_relative_eq!(measure(&mesh, mesh.blocks()), 1.0, max_relative = 1e-14);
    });
}

#[test]
fn a_node_pushed_through_its_neighbours_is_a_tangle() {
    on_threads(&[2], |comm| {
        for cell_type in [Tri3, Tet4] {
            let dim = cell_type.dim();
            let push = |x: [f64; 3]| {
                if x[..dim] == [1.0; 3][..dim] {
                    [2.4, 1.1, 1.2 * x[2]]
                } else {
                    x
                }
            };
            let grid = || MeshData::grid(cell_type, &[3; 3][..dim], &[3.0; 3][..dim]);
            let tangled = spread(comm, || Ok(grid()?.map_coordinates(push)));
            assert!(matches!(mesh_error(tangled), MeshError::Tangled { .. }));
        }
    });
}

#[test]
fn only_a_mesh_of_constant_height_is_plane() {
    on_threads(&[3], |comm| {
        for (slope, space_dim, area) in [(0.0, 2, 1.0), (0.75, 3, 1.25)] {
            let square = || MeshData::grid(Quad4, &[2, 2], &[1.0, 1.0]);
            let mesh = spread(comm, || {
                Ok(square()?.map_coordinates(|[x, y, _]| [x, y, 5.0 + slope * x]))
            })
            .unwrap();
            assert_eq!((mesh.dim(), mesh.space_dim()), (2, space_dim));
            assert_relative_eq!(measure(&mesh, mesh.blocks()), area, max_relative = 1e-13);
        }
    });
}
