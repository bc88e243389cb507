//! Energies and forces against closed forms.

use approx::assert_abs_diff_eq;
use halofem::comm::Comm;
use halofem::fem::{Assembler, Model, Region};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::plan::{Plan, PlanKind};

use super::{PLANE_CELLS, SOLID_CELLS, distorted_box, neo_hookean, unit_box};
use crate::launch::{on_both, on_threads};

/// Simple shear by γ has the energy μγ²/2 and the shear stress μγ, on any mesh.
fn shear<const D: usize>(mesh: &Mesh) {
    let mut model = Model::<D>::new(mesh).unwrap();
    let u = model.vector_field("u");
    model
        .energy(Region::ALL, |p| neo_hookean(p.grad(u), 2.0, 3.0))
        .unwrap();
    let mut assembler = Assembler::new(&model, PlanKind::Exchange).unwrap();
    let mut x = vec![0.0; assembler.plan().owned_len()];
    assembler
        .interpolate(u.component(0), |[_, y, _]| 0.3 * y, &mut x)
        .unwrap();
    let state = assembler.at(&x).unwrap();
    assert_abs_diff_eq!(state.energy().unwrap(), 0.09, epsilon = 1e-13);
    // The shear on the two sides that share nodes with this one acts along y, and cancels.
    assert_abs_diff_eq!(
        state.reaction(u, "ymax").unwrap().as_slice(),
        &[0.6, 0.0, 0.0][..D],
        epsilon = 1e-13
    );
}

#[test]
fn simple_shear_is_exact_on_distorted_cells() {
    on_both(&[1, 3], |comm| {
        PLANE_CELLS
            .iter()
            .for_each(|&cell_type| shear::<2>(&distorted_box(comm, cell_type, 3)));
        SOLID_CELLS
            .iter()
            .for_each(|&cell_type| shear::<3>(&distorted_box(comm, cell_type, 3)));
    });
}

#[test]
fn triangles_and_quadrilaterals_assemble_together() {
    on_threads(&[1, 2, 5], |comm| {
        let data = || {
            let points = [
                [0.0, 0.0],
                [0.4, 0.0],
                [1.0, 0.0],
                [0.0, 1.0],
                [0.7, 1.0],
                [1.0, 1.0],
            ];
            MeshData::new(points.map(|[x, y]| [x, y, 0.0]).into())
                .with_cells(CellType::Quad4, &[0, 1, 4, 3])?
                .with_cells(CellType::Tri3, &[1, 2, 5, 1, 5, 4])?
                .with_node_group("ymax", &[3, 4, 5])
        };
        shear::<2>(&Mesh::distribute(comm, data, Partition::curve()).unwrap());
    });
}

fn integral_of_power<const D: usize>(cell_type: CellType, degree: i32) -> f64 {
    let mesh = Mesh::distribute(
        &Comm::serial(),
        || unit_box(cell_type, 2),
        Partition::curve(),
    )
    .unwrap();
    let mut model = Model::<D>::new(&mesh).unwrap();
    let u = model.scalar_field("u");
    model
        .energy(Region::ALL, |p| {
            p.value(u) * p.position()[0].powi(degree - 1)
        })
        .unwrap();
    let mut assembler = Assembler::new(&model, PlanKind::Exchange).unwrap();
    let mut x = vec![0.0; assembler.plan().owned_len()];
    assembler.interpolate(u, |[x, ..]| x, &mut x).unwrap();
    assembler.at(&x).unwrap().energy().unwrap()
}

#[test]
fn each_rule_has_its_degree() {
    for (cell_type, degree) in [
        (CellType::Line2, 3),
        (CellType::Line3, 5),
        (CellType::Wedge6, 2),
    ] {
        let exact = 1.0 / f64::from(degree + 1);
        assert_abs_diff_eq!(
            integral_of_power::<3>(cell_type, degree),
            exact,
            epsilon = 1e-14
        );
    }
    for ((plane, solid), degree) in PLANE_CELLS
        .into_iter()
        .zip(SOLID_CELLS)
        .zip([1, 2, 3, 5, 5])
    {
        let exact = 1.0 / f64::from(degree + 1);
        assert_abs_diff_eq!(
            integral_of_power::<2>(plane, degree),
            exact,
            epsilon = 1e-14
        );
        assert_abs_diff_eq!(
            integral_of_power::<3>(solid, degree),
            exact,
            epsilon = 1e-14
        );
    }
}

#[test]
fn parameters_enter_energies_and_prescribed_values() {
    on_threads(&[2], |comm| {
        let mesh =
            Mesh::distribute(comm, || unit_box(CellType::Quad4, 1), Partition::curve()).unwrap();
        let mut model = Model::<2>::new(&mesh).unwrap();
        let (u, a, b) = (
            model.scalar_field("u"),
            model.parameter("a"),
            model.parameter("b"),
        );
        model
            .energy(Region::ALL, |p| p.parameter(a) * p.grad(u)[0])
            .unwrap();
        model.fix(u, "xmin", -b).unwrap();
        model.fix(u, "xmax", 1.0 - 2.0 * a + b / 4.0).unwrap();
        let mut assembler = Assembler::new(&model, PlanKind::Exchange).unwrap();
        for (a_value, b_value) in [(3.0, 8.0), (0.5, -4.0)] {
            assembler.set_parameter(a, a_value).unwrap();
            assembler.set_parameter(b, b_value).unwrap();
            let slope = 1.0 - 2.0 * a_value + 1.25 * b_value;
            assert_abs_diff_eq!(
                assembler.at(&[]).unwrap().energy().unwrap(),
                a_value * slope,
                epsilon = 1e-13
            );
        }
    });
}
