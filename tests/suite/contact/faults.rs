//! Contacts that are refused.

use halofem::Error;
use halofem::error::{MeshError, ModelError};
use halofem::expr::Vector;
use halofem::fem::{Assembler, Model, Region};
use halofem::mechanics::{Contact, Obstacle, Solid};
use halofem::mesh::Entities;

use super::surfaces::{SIDES, stack};
use super::*;
use crate::fem::faults::cause;
use crate::launch::on_threads;

#[test]
fn bad_contacts_are_named() {
    on_threads(&[1, 3], |comm| {
        let mut model = Model::<2>::new(&stack::<2>(comm, CellType::Quad4, 0.4).unwrap()).unwrap();
        let u = model.vector_field("u");
        let (solid, plain, m) = (Solid::new(u), Contact::default(), &mut model);
        let floor = || Obstacle::plane([0.0; 2], [0.0, 1.0]);
        for (result, words) in [
            (
                solid.add_contact(m, SIDES, plain.friction(-0.1)),
                "the friction coefficient must be at least 0, but is -0.1",
            ),
            (
                solid.add_contact(m, SIDES, plain.penalty(0.0)),
                "the penalty must be positive",
            ),
            (solid.add_contact(m, SIDES, plain), "no material stiffens"),
            (
                solid.add_contact(m, [SIDES[0]; 2], plain),
                "two different groups of facets",
            ),
            (
                solid.add_obstacle(m, "lower", floor(), plain),
                "contact needs facets",
            ),
            (
                solid.add_obstacle(m, SIDES[0], Obstacle::sphere([0.0; 2], -1.0), plain),
                "radius must be positive",
            ),
            (
                solid.add_obstacle(m, SIDES[0], Obstacle::plane([0.0; 2], [0.0; 2]), plain),
                "normal's length",
            ),
        ] {
            let message = cause(result).to_string();
            assert!(message.contains(words), "{message}");
        }
        solid
            .add_contact(&mut model, SIDES, plain.penalty(1.0))
            .unwrap();
        let buried = cause(Assembler::new(&model, PLANS[0]));
        assert!(
            matches!(buried, ModelError::Buried { node: 18, depth, .. } if (depth - 0.4).abs() < 1e-12),
            "{buried}"
        );

        let data = || MeshData::grid(CellType::Quad9, &[2, 2], &[1.0; 2]);
        let mut model =
            Model::<2>::new(&Mesh::distribute(comm, data, Partition::curve()).unwrap()).unwrap();
        let u = model.vector_field("u");
        let refused = cause(model.energy(Region::facing(u, "xmin", "xmax"), |p| p.jump(u)[0]));
        assert!(
            refused
                .to_string()
                .contains("needs linear facets, but \"xmin\" has line3"),
            "{refused}"
        );
    });
}

#[test]
fn an_empty_surface_is_named() {
    on_threads(&[1, 2, 3], |comm| {
        let data = || {
            let square = MeshData::grid(CellType::Quad4, &[3, 3], &[1.0; 2])?;
            square.with_facet_group("nothing", CellType::Line2, &[])
        };
        let mut model = Model::<2>::new(&in_stripes(comm, data, 0.34).unwrap()).unwrap();
        let solid = Solid::new(model.vector_field("u"));
        for contact in [Contact::default(), Contact::default().penalty(1.0)] {
            let floor = Obstacle::plane([0.0; 2], [0.0, 1.0]);
            for result in [
                solid.add_obstacle(&mut model, "nothing", floor, contact),
                solid.add_contact(&mut model, ["nothing", "ymin"], contact),
                solid.add_contact(&mut model, ["ymin", "nothing"], contact),
            ] {
                let name = "nothing".into();
                assert_eq!(
                    result.unwrap_err(),
                    Error::from(MeshError::EmptyGroup { name })
                );
            }
        }
    });
}

/// What is said of an obstacle under a unit box with facets a quarter long, if anything is.
fn complaint<const D: usize>(
    comm: &Comm,
    cell_type: CellType,
    group: &str,
    obstacle: Obstacle<'_, D>,
) -> Option<String> {
    let dim = cell_type.dim();
    let data = || MeshData::grid(cell_type, &[4; 3][..dim], &[1.0; 3][..dim]);
    let mesh = in_stripes(comm, data, 0.25).unwrap();
    let mesh = mesh.with_group("skin", Entities::BoundaryFacets, |_| true);
    let mut model = Model::<D>::new(&mesh.unwrap()).unwrap();
    let solid = Solid::new(model.vector_field("u"));
    let added = solid.add_obstacle(&mut model, group, obstacle, Contact::default().penalty(1.0));
    assert_eq!(model.has_output("gap", group), added.is_ok());
    added.err().map(|error| error.to_string())
}

#[test]
fn a_body_may_start_in_an_obstacle_by_less_than_a_facet() {
    use CellType::{Hex8, Quad4, Quad9};
    on_threads(&[1, 2, 3], |comm| {
        let floor = |height| Obstacle::plane([0.0, height], [0.0, 1.0]);
        let roll = |depth| Obstacle::cylinder([0.75, depth - 1.0, 0.0], [0.0, 0.0, 2.0], 1.0);
        let sheet = |height| Obstacle::plane([0.0, 0.0, height], [0.0, 0.0, -1.0]);
        for found in [
            complaint(comm, Quad4, "ymin", floor(0.0)),
            complaint(comm, Quad4, "skin", floor(0.24)),
            complaint(comm, Quad9, "ymin", floor(0.24)),
            complaint(comm, Hex8, "ymin", roll(0.24)),
            complaint(comm, Quad4, "all", sheet(-0.24)),
        ] {
            assert_eq!(found, None);
        }
        let lifted = floor(0.0).moved_by(|_| Vector::from([0.0, 0.5]));
        let upside_down = Obstacle::plane([0.0; 2], [0.0, -1.0]);
        for (found, words) in [
            (
                complaint(comm, Quad9, "ymin", floor(0.26)),
                "\"ymin\" starts 2.600e-1 deep inside an obstacle at node 0,",
            ),
            (complaint(comm, Quad4, "ymin", lifted), "5.000e-1 deep"),
            (
                complaint(comm, Hex8, "ymin", roll(0.26)),
                "2.600e-1 deep inside an obstacle at node 3,",
            ),
            (complaint(comm, Quad4, "all", sheet(-0.3)), "3.000e-1 deep"),
            (
                complaint(comm, Quad4, "ymin", upside_down),
                "the body behind \"ymin\" starts inside an obstacle at node 0:",
            ),
        ] {
            assert!(
                found.as_ref().is_some_and(|it| it.contains(words)),
                "{found:?}"
            );
        }
    });
}
