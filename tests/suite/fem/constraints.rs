use std::collections::HashMap;

use approx::assert_abs_diff_eq;
use halofem::error::ModelError;
use halofem::expr::Tensor;
use halofem::fem::{Assembler, Model, Region};
use halofem::mesh::{CellType, Entities, Mesh, Partition};
use halofem::plan::Plan;

use super::faults::cause;
use super::*;
use crate::launch::{on_both, on_threads};
use crate::plan::PLANS;

const SIDES: [[&str; 2]; 3] = [["xmin", "xmax"], ["ymin", "ymax"], ["zmin", "zmax"]];

fn plain_box(comm: &Comm, cell_type: CellType, n: usize) -> Mesh {
    Mesh::distribute(comm, || unit_box(cell_type, n), Partition::curve()).unwrap()
}

#[test]
fn sets_from_a_hash_map_conflict_alike_on_all_ranks() {
    on_both(&[1, 2, 3, 7], |comm| {
        let mut mesh = plain_box(comm, CellType::Quad4, 4);
        for (name, x, y) in [
            ("a", 0.25, 0.25),
            ("b", 0.25, 0.75),
            ("c", 0.75, 0.25),
            ("d", 0.75, 0.75),
        ] {
            mesh = mesh
                .with_group(name, Entities::Nodes, |at| at == [x, y, 0.0])
                .unwrap();
        }
        for (plan, top) in PLANS
            .into_iter()
            .flat_map(|plan| [(plan, 0.0), (plan, 1.0)])
        {
            let mut model = Model::<2>::new(&mesh).unwrap();
            let t = model.scalar_field("t");
            let mut sets: HashMap<_, _> = ["xmin", "xmax", "ymin", "a", "b", "c", "d"]
                .map(|name| (name, 0.0))
                .into();
            sets.insert("ymax", top);
            for (name, value) in sets {
                model.fix(t, name, value).unwrap();
            }
            let mut assembler = Assembler::new(&model, plan).unwrap();
            let x = zeros(&assembler);
            let conflict = ModelError::Conflict {
                groups: ["xmin", "ymax"].map(Into::into),
                values: [0.0, 1.0],
                unknown: "t".into(),
                node: 20,
            };
            let expected = if top == 0.0 {
                Ok(())
            } else {
                Err(conflict.into())
            };
            assert_eq!(assembler.at(&x).map(drop), expected);
        }
    });
}

#[test]
fn a_doubly_periodic_square_has_the_spectrum_of_a_torus() {
    on_both(&[1, 2, 3, 7], |comm| {
        for plan in PLANS {
            let [stiffness, mass] = [true, false].map(|is_stiffness| {
                let mut model = Model::<2>::new(&plain_box(comm, CellType::Quad4, 4)).unwrap();
                let t = model.scalar_field("t");
                model
                    .energy("all", |p| {
                        0.5 * if is_stiffness {
                            p.grad(t).norm_squared()
                        } else {
                            p.value(t).powi(2)
                        }
                    })
                    .unwrap();
                model.periodic(t, &SIDES[..2]).unwrap();
                let mut assembler = Assembler::new(&model, plan).unwrap();
                let x = zeros(&assembler);
                dense_jacobian(&mut assembler, &x)
            });
            assert_eq!(mass.nrows(), 16);
            let root = mass.cholesky().unwrap().l().try_inverse().unwrap();
            let mut spectrum: Vec<f64> = (&root * stiffness * root.transpose())
                .symmetric_eigenvalues()
                .data
                .into();
            spectrum.sort_by(f64::total_cmp);
            assert_abs_diff_eq!(
                &spectrum[..6],
                &[0.0, 48.0, 48.0, 48.0, 48.0, 96.0][..],
                epsilon = 1e-10
            );

            let mut cube = Model::<3>::new(&plain_box(comm, CellType::Hex8, 3)).unwrap();
            let t = cube.scalar_field("t");
            cube.periodic(t, &SIDES).unwrap();
            assert_eq!(
                Assembler::new(&cube, plan).unwrap().plan().global_size(),
                27
            );
        }
    });
}

#[test]
fn a_trend_and_a_pin_reach_all_corners_on_eight_ranks() {
    on_threads(&[1, 8], |comm| {
        let octants = Partition::by_centre(|x| {
            (0..3).map(|k| usize::from(x[k] > 0.5) << k).sum::<usize>() % comm.size()
        });
        let mesh = Mesh::distribute(comm, || unit_box(CellType::Tet10, 2), octants)
            .and_then(|mesh| mesh.with_group("pin", Entities::Nodes, |x| x == [1.0, 0.0, 1.0]))
            .unwrap();
        let mut model = Model::<3>::new(&mesh).unwrap();
        let (u, strain) = (model.vector_field("u"), model.parameter("strain"));
        let shear = Tensor::from([[0.0, 1.0, 0.0], [0.0; 3], [2.0, 0.0, 0.0]]);
        model
            .periodic_with(u, &SIDES, |p| p.parameter(strain) * shear * p.position())
            .unwrap();
        model.fix(u, "pin", [5.0; 3]).unwrap();
        let mut assembler = assembler(&model);
        assert_eq!(assembler.plan().global_size(), 3 * (64 - 1));
        assembler.set_parameter(strain, 0.5).unwrap();
        let exact = |[x, y, _]: [f64; 3]| [5.0 + 0.5 * y, 5.0, 4.0 + x];
        let mut x = zeros(&assembler);
        assembler.interpolate(u, exact, &mut x).unwrap();
        let values = assembler.at(&x).unwrap().values(u).unwrap();
        for (value, &position) in values.iter().zip(mesh.coordinates()) {
            assert_abs_diff_eq!(&value[..], &exact(position)[..], epsilon = 1e-14);
        }
    });
}

#[test]
fn conflicts_through_ties_name_both_sets() {
    on_threads(&[1, 3], |comm| {
        let first_error = |describe: &dyn Fn(&mut Model<2>, halofem::fem::ScalarField)| {
            let mut model = Model::<2>::new(&plain_box(comm, CellType::Quad4, 4)).unwrap();
            let t = model.scalar_field("t");
            describe(&mut model, t);
            let mut assembler = assembler(&model);
            let x = zeros(&assembler);
            assembler.at(&x).err().map(|error| error.to_string())
        };
        let with_slope = |slope: f64| {
            first_error(&|model, t| {
                model
                    .periodic_with(t, &SIDES[..1], |p| slope * p.position()[0])
                    .unwrap();
                model.fix(t, "xmin", 0.0).unwrap();
                model.fix(t, "xmax", 1.0).unwrap();
            })
        };
        assert_eq!(with_slope(1.0), None);
        assert_eq!(
            with_slope(0.0).unwrap(),
            "groups \"xmax\" and \"xmin\" prescribe 1 at node 4 and 0 at node 0 for t, but those nodes are tied or periodic"
        );
        let trends = first_error(&|model, t| {
            model
                .periodic_with(t, &SIDES[..1], |p| p.position()[0])
                .unwrap();
            model.tie(t, "ymax").unwrap();
        });
        assert!(
            trends.unwrap().starts_with(
                "the ties on \"xmax\" and \"ymax\" give t different trends at node 24"
            )
        );
    });
}

#[test]
fn sides_that_do_not_match_are_refused() {
    on_threads(&[1, 3], |comm| {
        for (error, matches) in [(1e-8, true), (1e-3, false)] {
            let moved = |[x, y, z]: [f64; 3]| {
                [x + 1e6, if [x, y] == [1.0, 0.5] { y + error } else { y }, z]
            };
            let data = || Ok(unit_box(CellType::Tri3, 4)?.map_coordinates(moved));
            let mut model =
                Model::<2>::new(&Mesh::distribute(comm, data, Partition::curve()).unwrap())
                    .unwrap();
            let t = model.scalar_field("t");
            assert!(
                cause(model.periodic(t, &[["xmin", "xmin"]]))
                    .to_string()
                    .contains("itself")
            );
            model.periodic(t, &SIDES[..1]).unwrap();
            match Assembler::new(&model, PLANS[0]) {
                Ok(assembler) => assert_eq!((matches, assembler.plan().global_size()), (true, 20)),
                refused => assert!(
                    !matches && matches!(cause(refused), ModelError::NoPartner { node: 10, .. })
                ),
            }
        }
    });
}

#[test]
fn a_fixed_global_drives_the_nodes_that_are_tied_to_it() {
    on_threads(&[1, 7], |comm| {
        let mesh = plain_box(comm, CellType::Quad4, 2);
        let mut model = Model::<2>::new(&mesh).unwrap();
        let (u, platen) = (model.vector_field("u"), model.global("platen"));
        model.tie_to(u.component(1), "ymax", platen).unwrap();
        model.fix(platen, Region::GLOBAL, 0.25).unwrap();
        let mut assembler = assembler(&model);
        assert_eq!(assembler.plan().global_size(), 18 - 3);
        let x = zeros(&assembler);
        let state = assembler.at(&x).unwrap();
        assert_eq!(state.global(platen), Ok(0.25));
        for (value, position) in state.values(u).unwrap().into_iter().zip(mesh.coordinates()) {
            assert_eq!(value, [0.0, if position[1] == 1.0 { 0.25 } else { 0.0 }]);
        }
    });
}

#[test]
fn a_crack_through_periodic_sides_is_not_welded_shut() {
    on_threads(&[1, 2], |comm| {
        let square = |y: f64| {
            [
                [0.0, y, 0.0],
                [1.0, y, 0.0],
                [1.0, y + 1.0, 0.0],
                [0.0, y + 1.0, 0.0],
            ]
        };
        let data = || {
            MeshData::new([square(0.0), square(1.0)].concat())
                .with_cells(CellType::Quad4, &[0, 1, 2, 3, 4, 5, 6, 7])?
                .with_node_group("xmin", &[0, 3, 4, 7])?
                .with_node_group("xmax", &[1, 2, 5, 6])
        };
        let mut model =
            Model::<2>::new(&Mesh::distribute(comm, data, Partition::curve()).unwrap()).unwrap();
        let t = model.scalar_field("t");
        model.periodic(t, &SIDES[..1]).unwrap();
        let refused = cause(Assembler::new(&model, PLANS[0]));
        assert!(
            matches!(
                refused,
                ModelError::NoPartner {
                    node: 3,
                    are_several: true,
                    ..
                }
            ),
            "{refused}"
        );
    });
}

#[test]
fn a_global_unknown_stands_for_the_nodes_that_are_tied_to_it() {
    on_threads(&[1, 3], |comm| {
        let mut model = Model::<2>::new(&plain_box(comm, CellType::Quad4, 2)).unwrap();
        let (t, top) = (model.scalar_field("t"), model.global("top"));
        model
            .energy("all", |p| 0.5 * p.grad(t).norm_squared())
            .unwrap();
        model.tie_to(t, "ymax", top).unwrap();
        let mut assembler = assembler(&model);
        let mut x = zeros(&assembler);
        assembler.interpolate(top, |_| 3.0, &mut x).unwrap();
        let state = assembler.at(&x).unwrap();
        assert_eq!(state.global(top), Ok(3.0));
        assert_abs_diff_eq!(
            state.reaction(top, Region::GLOBAL).unwrap(),
            6.0,
            epsilon = 1e-13
        );
    });
}
