//! Every kind of cell, term and constraint against the CPU.

use halofem::comm::Comm;
use halofem::cuda::DeviceBuffer;
use halofem::expr::{Scalar, Tensor, Vector, of_principal_stretches};
use halofem::fem::{ElementKernel, ElementState, Model, Region};
use halofem::mechanics::{Bilinear, Contact, J2Plasticity, LinearElastic, Solid};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::plan::{Plan, PlanKind};

use super::comparison::Twins;
use super::{bytes_crossing, card, upload};
use crate::fem::derivatives::coupled_model;
use crate::fem::{
    LINE_CELLS, PLANE_CELLS, SOLID_CELLS, distorted_box, neo_hookean, rough, unit_box, zeros,
};
use crate::launch::{on_threads, quick_or_full};
use crate::plan::PLANS;

/// One rank with the exchange plan, and three with either.
fn in_parallel(body: impl Fn(&Comm, PlanKind) + Sync) {
    on_threads(&[1, 3], |comm| {
        PLANS[..comm.size().min(2)]
            .iter()
            .for_each(|&plan| body(comm, plan))
    });
}

fn rubber<const D: usize>(comm: &Comm, cell_type: CellType, n: usize) -> Model<D> {
    let mut model = Model::new(&distorted_box(comm, cell_type, n)).unwrap();
    let u = model.vector_field("u");
    model
        .energy(Region::ALL, |p| neo_hookean(p.grad(u), 1.0, 1.5))
        .unwrap();
    model.fix(u, "xmin", [0.0; D]).unwrap();
    model.fix(u.component(0), "xmax", 0.01).unwrap();
    model
}

fn compare_coupled<const D: usize>(cell_type: CellType) {
    in_parallel(|comm, plan| {
        let (model, t) = coupled_model::<D>(comm, cell_type);
        let mut twins = Twins::new(model, plan);
        for value in [0.7, -0.2] {
            twins.each(|assembler| assembler.set_parameter(t, value));
            twins.compare_at_size(0.01, &format!("{cell_type} in {D}-D"));
        }
    });
}

/// Two squares, one on top of the other, whose nodes match only if they have as many cells.
fn stack(comm: &Comm, cells: [usize; 2]) -> Mesh {
    let square = |at: usize| {
        Ok::<_, halofem::Error>(
            unit_box(CellType::Quad4, cells[at])?
                .map_coordinates(|[x, y, z]| [x, y + at as f64, z]),
        )
    };
    let data = || MeshData::join([("lower", square(0)?), ("upper", square(1)?)]);
    Mesh::distribute(comm, data, Partition::curve()).unwrap()
}

/// Pulls each unknown of its nodes back with a cubic force.
struct Springs;

impl ElementKernel for Springs {
    fn residual(&self, element: &ElementState, residual: &mut [f64]) {
        (residual.iter_mut().zip(element.values()))
            .for_each(|(force, u)| *force = 50.0 * u.powi(3) + u);
    }

    fn jacobian(&self, element: &ElementState, matrix: &mut [f64]) {
        let diagonal = matrix.iter_mut().step_by(element.values().len() + 1);
        (diagonal.zip(element.values())).for_each(|(entry, u)| *entry = 150.0 * u * u + 1.0);
    }
}

#[test]
#[ignore = "needs a device"]
fn every_cell_type_matches_the_cpu() {
    in_parallel(|comm, plan| {
        let what = |cell_type| format!("{cell_type}, {plan}");
        for line in LINE_CELLS {
            Twins::new(rubber::<1>(comm, line, 5), plan).compare_at_size(0.01, &what(line));
        }
        for plane in PLANE_CELLS {
            Twins::new(rubber::<2>(comm, plane, 9), plan).compare_at_size(0.002, &what(plane));
        }
        for solid in SOLID_CELLS.into_iter().chain([CellType::Wedge6]) {
            Twins::new(rubber::<3>(comm, solid, 3), plan).compare_at_size(0.005, &what(solid));
        }
    });
}

#[test]
#[ignore = "needs a device"]
fn coupled_fields_on_curved_cells_match_the_cpu() {
    compare_coupled::<3>(CellType::Tri6);
    if quick_or_full(false, true) {
        LINE_CELLS.into_iter().for_each(compare_coupled::<2>);
        [CellType::Line3, CellType::Tet10, CellType::Hex8]
            .into_iter()
            .for_each(compare_coupled::<3>);
    }
}

/// Its records need more room than a block's shared memory has.
#[test]
#[ignore = "needs a device"]
fn a_rule_of_many_points_matches_the_cpu() {
    let mut model = Model::<3>::new(&distorted_box(&Comm::serial(), CellType::Hex8, 2)).unwrap();
    let u = model.vector_field("u");
    model
        .energy(Region::ALL.degree(11), |p| neo_hookean(p.grad(u), 1.0, 1.5))
        .unwrap();
    Twins::new(model, PlanKind::Exchange).compare_at_size(0.01, "216 points");
}

#[test]
#[ignore = "needs a device"]
fn every_operation_matches_the_cpu() {
    let mut model = Model::<2>::new(&distorted_box(&Comm::serial(), CellType::Tri3, 6)).unwrap();
    let (u, modulus) = (
        model.vector_field("u"),
        model.per_cell(|id, _| 1.0 + id as f64 / 100.0),
    );
    let density = |g: Tensor<2>| {
        let [a, b, c] = [g[(0, 0)], g[(0, 1)], g[(1, 1)]];
        let smooth = a.sin() * b.cos()
            + c.tan() * a.tanh()
            + b.atan() * c.exp()
            + (1.0 + a).sqrt() * (2.0 + b).cbrt();
        let powers = (2.0 + a).powf(1.5 + b) + (2.0 + c).ln() / (3.0 + a) + g.norm();
        // The side that is not taken is NaN.
        let branch = (a.greater_than(0.0) & b.at_most(c)).select(a.powf(2.5), b * b);
        let kinks = a.abs() * b + a.min(c).powi(2) + b.max(-f64::INFINITY).max(c).powi(3);
        let spectral = of_principal_stretches(Tensor::identity() + g, |[first, second]| {
            first.powf(2.5) + second.powf(2.5)
        });
        smooth + powers + branch + kinks + spectral
    };
    model
        .energy(Region::ALL, |p| p.cell(modulus) * density(p.grad(u)))
        .unwrap();
    Twins::new(model, PlanKind::Exchange).compare_at_size(0.02, "all operations");
}

#[test]
#[ignore = "needs a device"]
fn history_and_cell_means_follow_each_commit() {
    in_parallel(|comm, plan| {
        let mut model = Model::<3>::new(&distorted_box(comm, CellType::Hex8, 3)).unwrap();
        let solid = Solid::new(model.vector_field("u")).locking_free();
        let material = J2Plasticity::new(LinearElastic::new(1.0, 0.3), 0.02, 0.1);
        solid
            .add_plastic(&mut model, Region::ALL, |_| material)
            .unwrap();
        let mut twins = Twins::new(model, plan);
        let mut energies = Vec::new();
        for size in [0.02, -0.03, 0.0] {
            twins.compare_at_size(0.01, "plasticity");
            energies
                .push(twins.each(|assembler| assembler.at(&rough(assembler, 0.01))?.energy())[1]);
            twins.each(|assembler| assembler.commit(&rough(assembler, size)).map(drop));
        }
        assert!(
            energies
                .windows(2)
                .all(|pair| (pair[0] / pair[1] - 1.0).abs() > 1e-3),
            "{energies:?}"
        );
    });
}

#[test]
#[ignore = "needs a device"]
fn a_body_of_revolution_with_ties_a_global_and_a_follower_load_matches_the_cpu() {
    in_parallel(|comm, plan| {
        let mut model = Model::axisymmetric(&distorted_box(comm, CellType::Quad4, 17)).unwrap();
        let (u, swelling) = (model.vector_field("u"), model.global("swelling"));
        let density = |g: Tensor<3>, swelling: Scalar, mean: Scalar| {
            neo_hookean(g, 1.0, 1.5) + (mean - swelling).powi(2)
        };
        model
            .energy(Region::ALL, |p| {
                let inner = p.cell_mean(p.grad_3d(u).trace());
                density(
                    p.grad_3d(u),
                    p.value(swelling),
                    p.cell_mean(inner.exp() * (1.0 + p.grad(u)[(0, 1)])),
                )
            })
            .unwrap();
        Solid::new(u)
            .add_following_pressure(&mut model, "xmax", |_| 0.3.into())
            .unwrap();
        model
            .periodic_with(u.component(0), &[["ymin", "ymax"]], |p| {
                0.01 * p.position()[1]
            })
            .unwrap();
        model.tie(u.component(1), "ymax").unwrap();
        let mut twins = Twins::new(model, plan);
        assert!(!twins.gpu.is_symmetric());
        twins.compare_at_size(0.005, "a body of revolution");
        let [cpu, gpu] =
            twins.each(|assembler| assembler.at(&rough(assembler, 0.005))?.reaction(u, "xmax"));
        approx::assert_relative_eq!(cpu[..], gpu[..], max_relative = 1e-11);
    });
}

#[test]
#[ignore = "needs a device"]
fn a_cohesive_interface_and_a_dead_load_match_the_cpu() {
    in_parallel(|comm, plan| {
        let mut model = Model::<2>::new(&stack(comm, [4, 4])).unwrap();
        let u = model.vector_field("u");
        model
            .energy(Region::ALL, |p| neo_hookean(p.grad(u), 1.0, 1.5))
            .unwrap();
        model
            .load(u, "upper ymax", |_| Vector::from([0.0, 0.4]))
            .unwrap();
        Solid::new(u)
            .add_cohesion(&mut model, ["lower ymax", "upper ymin"], |_| {
                Bilinear::new(50.0, 0.2, 0.004)
            })
            .unwrap();
        model.fix(u.component(1), "upper xmin", 0.01).unwrap();
        let mut twins = Twins::new(model, plan);
        twins.each(|assembler| assembler.commit(&rough(assembler, -0.008)).map(drop));
        twins.compare_at_size(0.01, "an interface");
        let [cpu, gpu] =
            twins.each(|assembler| assembler.at(&rough(assembler, 0.01))?.stored_energy());
        approx::assert_relative_eq!(cpu, gpu, max_relative = 1e-12);
    });
}

#[test]
#[ignore = "needs a device"]
fn contact_and_plain_kernels_are_added_on_the_cpu_through_a_change_of_plan() {
    in_parallel(|comm, plan| {
        let mut model = Model::<2>::new(&stack(comm, [8, 7])).unwrap();
        let (u, shift) = (model.vector_field("u"), model.parameter("shift"));
        model
            .energy(Region::ALL, |p| neo_hookean(p.grad(u), 1.0, 1.5))
            .unwrap();
        model.kernel("springs", "lower xmin", u, Springs).unwrap();
        Solid::new(u)
            .add_contact(
                &mut model,
                ["lower ymax", "upper ymin"],
                Contact::default().penalty(30.0),
            )
            .unwrap();
        model.fix(u.component(0), "upper", 1.0 * shift).unwrap();
        let mut twins = Twins::new(model, plan);
        twins.compare_at_size(0.005, "contact");
        twins.each(|assembler| assembler.set_parameter(shift, 0.4));
        assert_eq!(
            twins.each(|assembler| assembler.pair_at(&zeros(assembler))),
            [true; 2]
        );
        twins.compare_at_size(0.005, "contact after sliding");
    });
}

#[test]
#[ignore = "needs a device"]
fn only_the_energy_crosses_to_the_host_between_calls() {
    let (device, mut model) = (card(), rubber::<2>(&Comm::serial(), CellType::Quad4, 9));
    model.set_device(&device);
    let mut assembler = crate::fem::assembler(&model);
    let x = upload(&device, &rough(&assembler, 0.002));
    let [mut vector, mut values] = [x.len(), assembler.plan().sparsity().unwrap().value_count()]
        .map(|len| DeviceBuffer::zeros(&device, len).unwrap());
    let [first, later] = [(); 2].map(|()| {
        bytes_crossing(|| {
            let state = assembler.at_device(&x).unwrap();
            state.residual(&mut vector).unwrap();
            state.jacobian_product(&x, &mut vector).unwrap();
            state.jacobian(&mut values).unwrap();
            assert!(state.energy().unwrap() > 0.0);
        })
    });
    assert!(
        first.is_none_or(|bytes| bytes > 10_000) && later.is_none_or(|bytes| bytes <= 256),
        "{first:?} {later:?}"
    );
}
