use std::f64::consts::PI;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use halofem::comm::Comm;
use halofem::error::ModelError;
use halofem::expr::{Scalar, Vector};
use halofem::fem::{Assembler, Model, Region};
use halofem::mesh::{CellType, DataArray, Entities, Mesh, MeshData, Partition};
use halofem::plan::Plan;

use super::faults::cause;
use super::*;
use crate::launch::on_threads;
use crate::plan::PLANS;

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// One cell that is its own reference cell.
fn reference_cell(cell_type: CellType) -> Mesh {
    let nodes: Vec<_> = (0..cell_type.node_count() as u32).collect();
    let data = || MeshData::new(cell_type.reference_nodes().into()).with_cells(cell_type, &nodes);
    Mesh::distribute(&Comm::serial(), data, Partition::curve()).unwrap()
}

#[test]
fn rules_are_exact_to_their_degree() {
    for cell_type in [
        CellType::Tri3,
        CellType::Tet10,
        CellType::Hex8,
        CellType::Wedge6,
    ] {
        let mut model = Model::<3>::new(&reference_cell(cell_type)).unwrap();
        model.scalar_field("unused");
        let mut assembler = assembler(&model);
        let x = zeros(&assembler);
        for degree in [0, 1, 2, 3, 4, 7, 15] {
            let c = if cell_type.dim() == 3 { degree / 3 } else { 0 };
            let (a, b) = (degree / 2, degree - degree / 2 - c);
            let line = |n: i32| f64::from(1 - n % 2) * 2.0 / f64::from(n + 1);
            let triangle = factorial(a) * factorial(b) / factorial(a + b + 2);
            let exact = match cell_type {
                CellType::Tri3 => triangle,
                CellType::Tet10 => {
                    factorial(a) * factorial(b) * factorial(c) / factorial(degree + 3)
                }
                CellType::Hex8 => line(a) * line(b) * line(c),
                _ => triangle * line(c),
            };
            let monomial = model.expression(Region::ALL.degree(degree as usize), |p| {
                p.position()[0].powi(a) * p.position()[1].powi(b) * p.position()[2].powi(c)
            });
            let integral = assembler
                .at(&x)
                .unwrap()
                .integral(&monomial.unwrap())
                .unwrap();
            assert_relative_eq!(integral, exact, max_relative = 1e-12, epsilon = 1e-14);
        }
        let refused = cause(model.expression(Region::ALL.degree(16), |p| p.position()));
        assert!(refused.to_string().contains("highest is 15"));
    }
}

#[test]
fn a_mass_matrix_is_the_hessian_of_a_quadratic_energy() {
    let mass = |cell_type, region: Region| {
        let mut model = Model::<3>::new(&reference_cell(cell_type)).unwrap();
        let v = model.scalar_field("v");
        let old = model
            .history("old", &region, |_| Scalar::from(0.0))
            .unwrap();
        model.update(old, |p| p.value(v)).unwrap();
        model
            .energy(region, |p| 0.5 * (p.value(v) - p.previous(old)).powi(2))
            .unwrap();
        let mut assembler = assembler(&model);
        let x = zeros(&assembler);
        dense_jacobian(&mut assembler, &x)
    };
    // Tabulated: the diagonal at a corner and at an edge, as shares of the volume.
    for (cell_type, volume, corner, last) in [
        (CellType::Tri3, 0.5, 2.0 / 12.0, 2.0 / 12.0),
        (CellType::Tri6, 0.5, 6.0 / 180.0, 32.0 / 180.0),
        (CellType::Tet4, 1.0 / 6.0, 2.0 / 20.0, 2.0 / 20.0),
        (CellType::Tet10, 1.0 / 6.0, 6.0 / 420.0, 32.0 / 420.0),
        (CellType::Hex8, 8.0, 1.0 / 27.0, 1.0 / 27.0),
    ] {
        let (consistent, lumped) = (
            mass(cell_type, Region::ALL),
            mass(cell_type, Region::ALL.at_nodes()),
        );
        let diagonal = consistent.diagonal();
        assert_relative_eq!(diagonal.min(), corner * volume, max_relative = 1e-13);
        assert_relative_eq!(diagonal.max(), last * volume, max_relative = 1e-13);
        assert_relative_eq!(consistent.sum(), volume, max_relative = 1e-13);
        let expected = DMatrix::from_diagonal(&(&diagonal * (volume / diagonal.sum())));
        assert_near(&lumped, &expected, 1e-14);
    }
}

#[test]
fn loads_on_cells_facets_edges_and_nodes_add_up() {
    on_threads(&[1, 3], |comm| {
        for cell_type in [CellType::Tet10, CellType::Hex8, CellType::Wedge6] {
            let mesh = distorted_box(comm, cell_type, 2)
                .with_group("edge", Entities::Edges, |[x, y, _]| x + y > 1.99)
                .and_then(|mesh| {
                    mesh.with_group("corners", Entities::Nodes, |[x, y, z]| {
                        x + y > 1.99 && z % 1.0 == 0.0
                    })
                })
                .unwrap();
            let total = |region: &str, force: &dyn Fn(&halofem::fem::Point<3>) -> Vector<3>| {
                let mut model = Model::<3>::new(&mesh).unwrap();
                let u = model.vector_field("u");
                model.load(u, region, force).unwrap();
                let mut assembler = assembler(&model);
                assert!(assembler.is_symmetric());
                let x = zeros(&assembler);
                assembler
                    .at(&x)
                    .unwrap()
                    .reaction(u, Region::ALL)
                    .unwrap()
                    .map(|force| -force)
            };
            for (region, expected) in [
                ("all", [0.5, 0.5, 0.5]),
                ("xmax", [1.0, 0.5, 0.5]),
                ("edge", [1.0, 1.0, 0.5]),
                ("corners", [2.0, 2.0, 1.0]),
            ] {
                assert_abs_diff_eq!(
                    &total(region, &|p| p.position())[..],
                    &expected[..],
                    epsilon = 1e-13
                );
            }
            for (region, normal) in [
                ("xmin", [-1.0, 0.0, 0.0]),
                ("ymax", [0.0, 1.0, 0.0]),
                ("zmin", [0.0, 0.0, -1.0]),
            ] {
                assert_abs_diff_eq!(
                    &total(region, &|p| p.normal())[..],
                    &normal[..],
                    epsilon = 1e-13
                );
            }
        }
    });
}

#[test]
fn an_axisymmetric_model_counts_the_whole_circumference() {
    on_threads(&[2], |comm| {
        for cell_type in [CellType::Tri3, CellType::Quad9] {
            let off_by_rounding =
                || Ok(distorted_data(cell_type, 2)?.map_coordinates(|[x, y, z]| [x + 6e-17, y, z]));
            let mesh = Mesh::distribute(comm, off_by_rounding, Partition::curve())
                .unwrap()
                .with_group("rim", Entities::Nodes, |[x, y, _]| x + y > 1.99)
                .unwrap();
            let mut model = Model::axisymmetric(&mesh).unwrap();
            let u = model.vector_field("u");
            let mut assembler = assembler(&model);
            let mut x = zeros(&assembler);
            assembler
                .interpolate(
                    u,
                    |[r, z, _]| [if r < 1e-9 { 0.0 } else { 0.1 * r }, 0.3 * z],
                    &mut x,
                )
                .unwrap();
            let state = assembler.at(&x).unwrap();
            for (region, measure) in [
                ("all", PI),
                ("xmax", 2.0 * PI),
                ("ymax", PI),
                ("xmin", 0.0),
                ("rim", 1.0),
            ] {
                let one = model.expression(region, |_| Scalar::from(1.0)).unwrap();
                assert_abs_diff_eq!(state.integral(&one).unwrap(), measure, epsilon = 1e-13);
            }
            assert!(
                cause(model.expression(Region::ALL.at_nodes(), |p| p.value(u)))
                    .to_string()
                    .contains("axis")
            );
            let dilatation = model.expression("all", |p| p.grad_3d(u).trace()).unwrap();
            for on_and_off_the_axis in state.at_nodes(&dilatation).unwrap() {
                assert_abs_diff_eq!(on_and_off_the_axis, 0.5, epsilon = 1e-13);
            }
        }
        let across =
            || Ok(unit_box(CellType::Quad4, 2)?.map_coordinates(|[x, y, z]| [x - 0.5, y, z]));
        let refused = cause(Model::axisymmetric(
            &Mesh::distribute(comm, across, Partition::curve()).unwrap(),
        ));
        assert!(
            refused.to_string().contains("reaches x = -0.5"),
            "{refused}"
        );
    });
}

fn everything<const D: usize>(mesh: &Mesh, is_symmetric: bool) -> Model<D> {
    let mesh = mesh
        .with_group("left", Entities::Cells, |[x, ..]| x < 0.5)
        .unwrap();
    let mut model = Model::<D>::new(&mesh).unwrap();
    let (g, u) = (model.global("g"), model.vector_field("u"));
    let t = model.scalar_field_on("t", "left").unwrap();
    let stiffness = model.per_cell(|id, _| 1.0 + id as f64);
    model
        .energy("all", |p| {
            p.cell(stiffness) * neo_hookean(p.grad(u), 1.0, 2.0)
        })
        .unwrap();
    model
        .energy("left", |p| {
            let mean = p.cell_mean(p.grad(u).trace().exp() + p.value(t) * p.value(g));
            p.cell_mean((mean * p.value(t)).sin()).exp() * (1.0 + p.grad(t).norm_squared()) * mean
        })
        .unwrap();
    model
        .energy("xmax", |p| (p.value(u).dot(p.normal()) - p.value(g)).cos())
        .unwrap();
    model.energy(Region::GLOBAL, |p| p.value(g).exp()).unwrap();
    if !is_symmetric {
        model
            .flux("left", |p| {
                (
                    p.grad(t),
                    p.value(t).exp() * p.grad(t) + p.grad(u) * p.value(u),
                )
            })
            .unwrap();
        model
            .flux("all", |p| {
                (
                    p.cell_mean(p.grad(u).determinant()),
                    p.cell_mean(p.value(u)[0]).exp(),
                )
            })
            .unwrap();
        model
            .load(u, "ymax", |p| {
                p.value(g) * (p.tangential_grad(u).transpose() * p.normal())
            })
            .unwrap();
    }
    model.fix(u.component(0), "xmin", 0.01).unwrap();
    model
}

#[test]
fn jacobians_of_fluxes_means_and_globals_match_differences() {
    on_threads(&[1, 3], |comm| {
        for (is_symmetric, plan) in [true, false].into_iter().zip(PLANS) {
            let assemblers = [
                Assembler::new(
                    &everything::<2>(&distorted_box(comm, CellType::Quad8, 2), is_symmetric),
                    plan,
                ),
                Assembler::new(
                    &everything::<2>(&distorted_box(comm, CellType::Tri3, 4), is_symmetric),
                    plan,
                ),
                Assembler::new(
                    &everything::<3>(&distorted_box(comm, CellType::Hex8, 2), is_symmetric),
                    plan,
                ),
            ];
            for mut assembler in assemblers.map(Result::unwrap) {
                assert_eq!(assembler.is_symmetric(), is_symmetric);
                let x = rough(&assembler, 0.02);
                assert_consistent(&mut assembler, &x);
            }
        }
    });
}

#[test]
fn the_residual_of_means_and_globals_is_the_energys_gradient() {
    on_threads(&[2], |comm| {
        let mut assembler = assembler(&everything::<2>(
            &distorted_box(comm, CellType::Quad4, 2),
            true,
        ));
        let (x, mut residual) = (rough(&assembler, 0.05), zeros(&assembler));
        assembler.at(&x).unwrap().residual(&mut residual).unwrap();
        let mut energy = |scale: f64| {
            let scaled: Vec<_> = x.iter().map(|x| scale * x).collect();
            assembler.at(&scaled).unwrap().energy().unwrap()
        };
        let own: f64 = x.iter().zip(&residual).map(|(x, r)| x * r).sum();
        let slope = comm.all_reduce_value(own, halofem::comm::Op::Sum).unwrap();
        assert_relative_eq!(
            (energy(1.0 + 1e-5) - energy(1.0 - 1e-5)) / 2e-5,
            slope,
            max_relative = 1e-7
        );
    });
}

#[test]
fn values_per_cell_follow_their_cells() {
    on_threads(&[1, 3, 7], |comm| {
        let array = DataArray::new("fibre", 2, (0..8).map(f64::from).collect());
        let data = || {
            unit_box(CellType::Quad4, 2)?
                .with_cell_data(array)
                .with_cell_group("top", [2, 3])
        };
        let mut model =
            Model::<2>::new(&Mesh::distribute(comm, data, Partition::curve()).unwrap()).unwrap();
        model.scalar_field("unused");
        let fibre = model.per_cell_from_mesh::<Vector<2>>("fibre").unwrap();
        let frame = model.per_cell(|id, [x, y, _]| [[id as f64, x], [y, 0.0]]);
        assert!(
            cause(model.per_cell_from_mesh::<Scalar>("fibre"))
                .to_string()
                .contains("2 components")
        );
        assert!(
            cause(model.per_cell_from_mesh::<Scalar>("fiber"))
                .to_string()
                .contains("fibre")
        );
        let mut assembler = assembler(&model);
        let x = zeros(&assembler);
        let turned = model
            .expression("top", |p| p.cell(frame) * p.cell(fibre))
            .unwrap();
        let integral = assembler.at(&x).unwrap().integral(&turned).unwrap();
        let expected = [
            2.0 * 4.0 + 0.25 * 5.0 + 3.0 * 6.0 + 0.75 * 7.0,
            0.75 * (4.0 + 6.0),
        ];
        assert_abs_diff_eq!(
            integral.as_slice(),
            &expected.map(|sum| sum / 4.0)[..],
            epsilon = 1e-13
        );
    });
}

#[test]
fn what_a_region_lacks_is_named() {
    on_threads(&[1, 3], |comm| {
        let mesh = distorted_box(comm, CellType::Quad4, 2)
            .with_group("left", Entities::Cells, |[x, ..]| x < 0.5)
            .unwrap();
        let mut model = Model::<2>::new(&mesh).unwrap();
        let (u, g) = (model.vector_field("u"), model.global("g"));
        let (t, k) = (
            model.scalar_field_on("t", "left").unwrap(),
            model.per_cell(|_, _| 1.0),
        );
        for (result, words) in [
            (
                model.load(u, "all", |p| p.normal()),
                "a normal is not defined on \"all\"",
            ),
            (
                model.load(t, "xmin", |p| p.cell(k)),
                "on \"xmin\", only results may use",
            ),
            (
                model.energy("all", |p| p.grad(g)[0]),
                "gradient of a global unknown",
            ),
            (
                model.energy(Region::GLOBAL, |p| p.value(t)),
                "a global unknown is needed",
            ),
            (model.fix(g, "xmin", 0.0), "\"g\" is a global unknown"),
        ] {
            let message = cause(result).to_string();
            assert!(message.contains(words), "{message}");
        }
        model.energy("left", |p| p.value(t).powi(2)).unwrap();
        assert_eq!(assembler(&model).plan().global_size(), 2 * 9 + 1 + 6);
        model.load(t, "xmax", |_| 1.0.into()).unwrap();
        let outside = cause(Assembler::new(&model, PLANS[0]));
        assert!(matches!(outside, ModelError::Outside { .. }));
        assert_eq!(
            outside.to_string(),
            "field \"t\" exists only on \"left\", but is used on \"xmax\""
        );
        model.scalar_field("u");
        assert_eq!(
            cause(Assembler::new(&model, PLANS[0])).to_string(),
            "two fields are called \"u\""
        );
    });
}

#[test]
fn ranks_that_describe_different_models_are_told_so() {
    on_threads(&[2], |comm| {
        let mut model = Model::<2>::new(&distorted_box(comm, CellType::Quad4, 2)).unwrap();
        let t = model.scalar_field("t");
        if comm.rank() == 1 {
            model.fix(t, "ymin", 0.0).unwrap();
        }
        let message = Assembler::new(&model, PLANS[0]).unwrap_err().to_string();
        assert!(message.contains("a value on \"ymin\""), "{message}");
    });
}
