use approx::assert_abs_diff_eq;
use halofem::Error;
use halofem::error::ModelError;
use halofem::fem::{ElementKernel, ElementState, Model, Parameter, PerCell, Region};
use halofem::mesh::CellType;

use super::faults::cause;
use super::*;
use crate::launch::on_threads;

/// A bar along x whose force is its stiffness times the sinh of its strain, times a global unknown.
/// It keeps the sum of its strains, and has faults to order.
struct Bar {
    stiffness: Parameter,
    tangent_error: PerCell<Scalar>,
}

impl Bar {
    fn strain_and_length(element: &ElementState) -> (f64, f64) {
        let length = element.coordinates()[1][0] - element.coordinates()[0][0];
        let strain = (element.values()[1] - element.values()[0]) / length;
        assert!(strain < 50.0 || element.id() != 3, "the bar broke");
        (strain, length)
    }
}

impl ElementKernel for Bar {
    fn residual(&self, element: &ElementState, residual: &mut [f64]) {
        let force = element.parameter(self.stiffness)
            * Self::strain_and_length(element).0.sinh()
            * element.values()[2];
        residual.copy_from_slice(&[-force, force, element.history()[0]]);
    }

    fn jacobian(&self, element: &ElementState, matrix: &mut [f64]) {
        let ((strain, length), k) = (
            Self::strain_and_length(element),
            element.parameter(self.stiffness),
        );
        let error = element.cell(self.tangent_error)[0];
        let (axial, mixed) = (
            k * strain.cosh() * element.values()[2] / length,
            k * strain.sinh(),
        );
        matrix[..6].copy_from_slice(&[axial, -axial, -mixed, -axial, axial, mixed * (1.0 + error)]);
    }

    fn history_len(&self, _: CellType) -> usize {
        1
    }

    fn update(&self, element: &ElementState, history: &mut [f64]) {
        history[0] += Self::strain_and_length(element).0;
    }
}

#[test]
fn a_plain_kernel_assembles_keeps_history_and_is_checked() {
    on_threads(&[1, 3], |comm| {
        for error in [0.0, 1e-3] {
            let mut model = Model::<1>::new(&distorted_box(comm, CellType::Line2, 4)).unwrap();
            let (scale, u) = (model.global("scale"), model.scalar_field("u"));
            let tangent_error = model.per_cell(|id, _| if id == 3 { error } else { 0.0 });
            let stiffness = model.parameter("stiffness");
            model
                .kernel(
                    "bar",
                    "all",
                    (u, scale),
                    Bar {
                        stiffness,
                        tangent_error,
                    },
                )
                .unwrap();
            let mut assembler = assembler(&model);
            assembler.set_parameter(stiffness, 3.0).unwrap();
            let mut x = zeros(&assembler);
            assembler.interpolate(u, |[x, ..]| 0.5 * x, &mut x).unwrap();
            assembler.interpolate(scale, |_| 2.0, &mut x).unwrap();
            if error > 0.0 {
                let check = assembler.at(&x).unwrap().check_jacobian().unwrap();
                assert_abs_diff_eq!(check.error, error, epsilon = 1e-4);
                assert_eq!((&*check.row, check.node, &*check.column), ("u", 4, "scale"));
                continue;
            }
            assert_consistent(&mut assembler, &x);
            (0..2).for_each(|_| assembler.commit(&x).map(drop).unwrap());
            let state = assembler.at(&x).unwrap();
            assert_abs_diff_eq!(
                state.reaction(u, "xmax").unwrap(),
                6.0 * 0.5_f64.sinh(),
                epsilon = 1e-13
            );
            assert_abs_diff_eq!(
                state.reaction(scale, Region::GLOBAL).unwrap(),
                4.0,
                epsilon = 1e-13
            );

            assembler
                .interpolate(u, |[x, ..]| 60.0 * x, &mut x)
                .unwrap();
            let state = assembler.at(&x).unwrap();
            for outcome in [
                state.reaction(u, "xmax").map(drop),
                state.check_jacobian().map(drop),
                assembler.commit(&x).map(drop),
            ] {
                assert!(
                    matches!(outcome, Err(Error::Panicked { message, .. }) if message == "the bar broke")
                );
            }
            let twice = model.kernel(
                "twice",
                "all",
                (u, u),
                Bar {
                    stiffness,
                    tangent_error,
                },
            );
            assert!(matches!(cause(twice), ModelError::Invalid { .. }));
        }
    });
}

#[test]
fn the_checker_copes_with_inverting_steps_and_a_field_of_rounding_errors() {
    let small = || Ok(unit_box(CellType::Quad4, 3)?.map_coordinates(|x| x.map(|x| 1e-3 * x)));
    let mut model =
        Model::<2>::new(&Mesh::distribute(&Comm::serial(), small, Partition::curve()).unwrap())
            .unwrap();
    let (u, t, sink) = (
        model.vector_field("u"),
        model.scalar_field("t"),
        model.global("sink"),
    );
    let density = |p: &halofem::fem::Point<2>| {
        neo_hookean(p.grad(u), 1.0, 1.0) + p.grad(t).norm_squared() + p.value(sink) * p.value(t)
    };
    model.energy("all", density).unwrap();
    let mut assembler = assembler(&model);
    let mut x = zeros(&assembler);
    assembler
        .interpolate(t, |[x, y, _]| (1e3 * x).sin() + 1e3 * y, &mut x)
        .unwrap();
    assembler.interpolate(sink, |_| 1e-17, &mut x).unwrap();
    assert_consistent(&mut assembler, &x);
}
