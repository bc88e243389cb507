use approx::assert_relative_eq;
use halofem::Error;
use halofem::mesh::{CellType::*, Entities, Mesh, MeshData};

use super::support::*;
use crate::launch::{on_both, on_threads};

#[test]
fn predicates_choose_each_entity_once_on_any_partition() {
    on_both(&[1, 2, 3, 7], |comm| {
        for cell_type in CELL_TYPES
            .into_iter()
            .filter(|cell_type| cell_type.dim() > 1)
        {
            let dim = cell_type.dim();
            // On two ranks, the cut is at x = 0.5.
            let plain = Mesh::grid(comm, cell_type, &[4, 2, 2][..dim], &[1.0; 3][..dim]).unwrap();
            let add = |mesh: Mesh, name, entities, is_in: fn([f64; 3]) -> bool| {
                mesh.with_group(name, entities, is_in).unwrap()
            };
            let mesh = add(plain.clone(), "skin", Entities::BoundaryFacets, |_| true);
            let mesh = add(mesh, "middle", Entities::Facets, |[x, ..]| x == 0.5);
            let mesh = add(mesh, "axis", Entities::Edges, |[_, y, z]| {
                y == 0.5 && z == 0.0
            });
            let mesh = add(mesh, "left", Entities::Cells, |[x, ..]| x < 0.25);
            let mesh = add(mesh, "plane", Entities::Nodes, |[x, ..]| x == 0.5);
            assert_eq!(
                (mesh.node_ids(), mesh.blocks()[0].ids()),
                (plain.node_ids(), plain.blocks()[0].ids())
            );

            assert_relative_eq!(
                group_measure(&mesh, "skin"),
                2.0 * dim as f64,
                max_relative = 1e-12
            );
            assert_relative_eq!(
                flux_of_position(&mesh, "skin"),
                dim as f64,
                max_relative = 1e-12
            );
            assert_relative_eq!(flux_of_position(&mesh, "middle"), 0.5, max_relative = 1e-12);
            assert_relative_eq!(group_measure(&mesh, "axis"), 1.0, max_relative = 1e-12);
            let is_outside = |&node: &u32| {
                mesh.coordinates()[node as usize][..dim]
                    .iter()
                    .any(|x| x.fract() == 0.0)
            };
            let outside = (0..mesh.node_ids().len() as u32).filter(is_outside);
            assert_eq!(mesh.group("skin").unwrap().nodes(), Vec::from_iter(outside));
            let group = |name| mesh.group(name).unwrap();
            assert_eq!(
                4 * group("left").global_member_count(),
                mesh.global_cell_count()
            );
            let on_plane =
                (0..mesh.node_ids().len() as u32).filter(|&node| point(&mesh, node).x == 0.5);
            assert_eq!(group("plane").nodes(), Vec::from_iter(on_plane));
            assert_eq!(group("plane").nodes(), group("middle").nodes());
        }
    });
}

#[test]
fn a_predicate_that_finds_nothing_or_panics_is_an_error_on_all_ranks() {
    on_threads(&[2], |comm| {
        let mesh = Mesh::grid(comm, Quad4, &[2, 1], &[2.0, 1.0]).unwrap();
        let error = |name, is_in: fn([f64; 3]) -> bool| {
            mesh.with_group(name, Entities::BoundaryFacets, is_in)
                .unwrap_err()
        };
        assert_eq!(
            error("inside", |[x, ..]| x == 1.0).to_string(),
            "group \"inside\" is empty"
        );
        assert_eq!(
            error("xmin", |_| true).to_string(),
            "there is a group \"xmin\" of dimension 1 already"
        );
        assert!(matches!(
            error("far", |[x, ..]| x < 2.0 || panic!("too far")),
            Error::Panicked { rank: 1, .. }
        ));
    });
}

#[test]
fn a_plane_between_cells_has_one_normal_whatever_their_ids() {
    on_threads(&[1, 3], |comm| {
        // Turned over, so that ids fall with x.
        let turned = || {
            Ok(MeshData::grid(Tet4, &[2; 3], &[1.0; 3])?
                .map_coordinates(|[x, y, z]| [1.0 - x, y, z]))
        };
        let mesh = spread(comm, turned).unwrap();
        let mesh = mesh
            .with_group("middle", Entities::Facets, |[x, ..]| x == 0.5)
            .unwrap();
        assert_relative_eq!(flux_of_position(&mesh, "middle"), 0.5, max_relative = 1e-12);
    });
}
