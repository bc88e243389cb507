use approx::assert_relative_eq;
use halofem::comm::Comm;
use halofem::mesh::{CellType::*, DataArray, Entities, Mesh, MeshData, Partition};

use super::arrays::mixed_strip;
use super::contents::Contents;
use super::support::*;
use crate::launch::{on_both, on_threads};

#[test]
fn a_refined_grid_is_a_finer_grid_whatever_the_partition() {
    on_both(&[1, 3], |comm| {
        for cell_type in CELL_TYPES {
            let (dim, lengths) = (cell_type.dim(), &[3.0, 2.0, 0.5][..cell_type.dim()]);
            let grid = |comm, scale: usize| {
                Mesh::grid(comm, cell_type, &[3 * scale, scale, scale][..dim], lengths).unwrap()
            };
            let twice = |mesh: Mesh| mesh.refine().unwrap().refine().unwrap();
            let (coarse, alone) = (grid(comm, 1), Comm::serial());
            let (refined, fine) = (twice(coarse.clone()), grid(comm, 4));
            let (found, expected) = (Contents::of(&refined), Contents::of(&fine));
            assert!(
                found == Contents::of(&twice(grid(&alone, 1))),
                "{cell_type}"
            );

            let positions = |contents: &Contents| {
                let on_lattice = |x: &Vec<u64>| {
                    Vec::from_iter(x.iter().map(|&x| (f64::from_bits(x) * 64.0).round() as i64))
                };
                let mut all = Vec::from_iter(contents.nodes.values().map(on_lattice));
                all.sort();
                all
            };
            assert!(positions(&found) == positions(&expected), "{cell_type}");
            assert_relative_eq!(
                measure(&refined, refined.blocks()),
                lengths.iter().product(),
                max_relative = 1e-12
            );
            for (key, group) in &expected.groups {
                let counts = |group: &super::contents::GroupContents| {
                    (group.members.len(), group.nodes.len())
                };
                assert_eq!(
                    counts(&found.groups[key]),
                    counts(group),
                    "{cell_type} {key:?}"
                );
            }
            if dim > 1 {
                assert_relative_eq!(
                    flux_of_position(&refined, "xmax"),
                    lengths.iter().product(),
                    max_relative = 1e-12
                );
            }
            assert!(
                Contents::of(&coarse)
                    .nodes
                    .iter()
                    .all(|(id, x)| found.nodes[id] == *x)
            );
            let parents = refined.blocks()[0]
                .ids()
                .iter()
                .map(|&id| refined.input_id(id));
            assert!(
                parents
                    .into_iter()
                    .all(|id| coarse.blocks()[0].ids().contains(&id))
            );
        }
    });
}

#[test]
fn curved_cells_keep_their_shape_and_data_follow() {
    on_threads(&[1, 4], |comm| {
        for cell_type in [Line3, Tri6, Quad8, Quad9, Tet10, Hex20, Hex27] {
            let dim = cell_type.dim();
            // The cells hold this map exactly. Its Jacobian is 1 + 0.2 x in two or three dimensions.
            let bend = |[x, y, z]: [f64; 3]| [x, y + 0.2 * x * y + 0.3 * x * x, z];
            let make = || {
                let data = MeshData::grid(cell_type, &[2; 3][..dim], &[1.0; 3][..dim])?;
                let mut heights = Vec::new();
                let data = data.map_coordinates(|x| {
                    heights.push(x[1]);
                    bend(x)
                });
                let ids = (0..data.cell_count()).map(|id| id as f64).collect();
                Ok(data
                    .with_point_data(DataArray::new("y", 1, heights))
                    .with_cell_data(DataArray::new("id", 1, ids)))
            };
            let mesh = spread(comm, make)
                .unwrap()
                .with_ghost_layers(1)
                .unwrap()
                .refine()
                .unwrap();
            let arc = (0.6 * 0.6_f64.hypot(1.0) + 0.6_f64.asinh()) / 1.2;
            assert_relative_eq!(
                mesh.measure().unwrap(),
                if dim == 1 { arc } else { 1.1 },
                max_relative = 1e-12
            );
            for (&[x, y, z], &height) in
                mesh.coordinates().iter().zip(mesh.point_data()[0].values())
            {
                assert_relative_eq!(y, bend([x, height, z])[1], epsilon = 1e-14);
            }
            let parents = mesh.blocks()[0]
                .ids()
                .iter()
                .map(|&id| mesh.input_id(id) as f64);
            assert_eq!(mesh.cell_data()[0].values(), Vec::from_iter(parents));
            assert_eq!(
                sum(comm, mesh.ghost_blocks()[0].len() as f64) > 0.0,
                comm.is_distributed()
            );
        }
    });
}

#[test]
fn mixed_and_collapsed_cells_stay_conforming() {
    on_threads(&[1, 3], |comm| {
        let collapsed = || {
            let nodes = vec![
                [0.0, 0.0, 0.0],
                [1.0, 0.0, 0.0],
                [1.0, 1.0, 0.0],
                [0.0, 1.0, 0.0],
            ];
            MeshData::new(nodes).with_cells(Quad4, &[0, 1, 2, 2, 0, 2, 3, 0])
        };
        for (mesh, area, outline) in [
            (spread(comm, mixed_strip), 2.0, 6.0),
            (spread(comm, collapsed), 1.0, 4.0),
        ] {
            let mesh = mesh.unwrap().refine().unwrap().refine().unwrap();
            let mesh = mesh
                .with_group("outline", Entities::BoundaryFacets, |_| true)
                .unwrap();
            assert_relative_eq!(measure(&mesh, mesh.blocks()), area, max_relative = 1e-13);
            assert_relative_eq!(
                group_measure(&mesh, "outline"),
                outline,
                max_relative = 1e-13
            );
        }
    });
}

#[test]
fn a_set_of_nodes_grows_but_points_of_a_geometry_do_not() {
    on_threads(&[1, 2], |comm| {
        let cube = || {
            MeshData::grid(Hex8, &[2, 1, 1], &[2.0, 1.0, 1.0])?
                .with_node_group("floor", &[0, 1, 2, 3, 4, 5])
        };
        let mesh = spread(comm, cube).unwrap().refine().unwrap();
        assert_eq!(
            mesh.group("floor").unwrap().nodes(),
            mesh.group("zmin").unwrap().nodes()
        );

        let nodes = ["1 0 0 0", "2 1 0 0", "3 0 1 0"];
        let file = msh22(&nodes, &["1 15 2 5 1 1", "2 15 2 5 2 2", "3 2 2 0 1 1 2 3"]);
        let mesh = spread(comm, || parse(&file)).unwrap().refine().unwrap();
        assert_eq!(mesh.group("5").unwrap().global_member_count(), 2);
    });
}

#[test]
fn tetrahedra_do_not_degenerate() {
    let mut mesh = Mesh::grid(&Comm::serial(), Tet4, &[1; 3], &[1.0; 3]).unwrap();
    for level in 1..=3 {
        mesh = mesh.refine().unwrap();
        let edges = |nodes: &[u32]| {
            [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]
                .map(|[a, b]| (point(&mesh, nodes[a]) - point(&mesh, nodes[b])).norm())
        };
        let longest = mesh.blocks()[0].cells().flat_map(edges).fold(0.0, f64::max);
        assert!(longest * f64::from(1 << level) < 3.0_f64.sqrt() + 1e-9);
    }
}

#[test]
fn what_cannot_be_refined_is_an_error() {
    on_threads(&[2], |comm| {
        let square = || MeshData::grid(Quad4, &[1, 1], &[1.0; 2]);
        let refine = |make: &dyn Fn() -> halofem::Result<MeshData>| {
            mesh_error(
                Mesh::distribute(comm, make, Partition::default())
                    .unwrap()
                    .refine(),
            )
            .to_string()
        };
        let wedge = || {
            MeshData::new(Hex8.reference_nodes().to_vec())
                .with_cells(Hex8, &[0, 1, 2, 2, 4, 5, 6, 6])
        };
        assert!(refine(&wedge).starts_with("cell 0 cannot be refined"));
        assert!(
            refine(&|| square()?.with_node_ids(vec![0, 1, 2, u64::MAX]))
                .starts_with("the ids are too large")
        );
    });
}

#[test]
fn edges_with_the_same_ends_but_other_middles_stay_apart() {
    on_threads(&[1, 2], |comm| {
        let nodes = vec![
            [-1.0, 0.0, 0.0],
            [1.0, 0.0, 0.0],
            [0.0, 0.3, 0.0],
            [0.0, -0.3, 0.0],
        ];
        let lens = || MeshData::new(nodes).with_cells(Line3, &[0, 1, 2, 0, 1, 3]);
        let lens = spread(comm, lens).unwrap().refine().unwrap();
        assert_eq!(Contents::of(&lens).nodes.len(), 8);

        let lattice = (0..9)
            .map(|node| [f64::from(node % 3), f64::from(node / 3), 0.0])
            .collect();
        let both_orders = || {
            MeshData::new(lattice)
                .with_cells(Tri6, &[0, 2, 8, 1, 5, 4])?
                .with_cells(Tri3, &[0, 8, 6])
        };
        let mesh = spread(comm, both_orders).unwrap().refine().unwrap();
        assert_eq!(Contents::of(&mesh).nodes.len(), 15 + 6 - 2);
    });
}

#[test]
fn a_set_of_nodes_does_not_grow_past_a_middle_node_that_it_lacks() {
    let skins = [0, 1, 2, 3, 5, 6, 7, 8, 18, 19, 20, 21, 23, 24, 25, 26];
    let slab = || MeshData::grid(Hex20, &[1; 3], &[1.0; 3])?.with_node_group("skins", &skins);
    let mesh = spread(&Comm::serial(), slab).unwrap().refine().unwrap();
    let on_skins =
        (0..mesh.node_ids().len() as u32).filter(|&node| point(&mesh, node).z.fract() == 0.0);
    assert_eq!(
        mesh.group("skins").unwrap().nodes(),
        Vec::from_iter(on_skins)
    );
}
