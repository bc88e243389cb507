//! Wedges, and curves and surfaces in a space of more dimensions, against closed forms.

use std::f64::consts::PI;

use approx::assert_abs_diff_eq;
use halofem::comm::Comm;
use halofem::error::ModelError;
use halofem::expr::{Scalar, Tensor, Vector};
use halofem::fem::{Assembler, Model, Point, Region, VectorField};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::plan::{Plan, PlanKind};

use super::faults::cause;
use super::{LINE_CELLS, PLANE_CELLS, distorted_data, unit_box};
use crate::launch::on_threads;

/// Orthonormal images of the three axes.
pub type Axes = [[f64; 3]; 3];

const UPRIGHT: Axes = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
const REVERSED: Axes = [[-1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
const TURNED: Axes = [[0.6, 0.8, 0.0], [-0.8, 0.6, 0.0], [0.0, 0.0, 1.0]];
pub const TILTED: Axes = [
    [2.0 / 3.0, 2.0 / 3.0, -1.0 / 3.0],
    [-1.0 / 3.0, 2.0 / 3.0, 2.0 / 3.0],
    [2.0 / 3.0, -1.0 / 3.0, 2.0 / 3.0],
];

pub fn rotate(axes: Axes, x: [f64; 3]) -> [f64; 3] {
    std::array::from_fn(|i| (0..3).map(|r| x[r] * axes[r][i]).sum())
}

pub fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    (0..3).map(|i| a[i] * b[i]).sum()
}

pub fn mapped(
    comm: &Comm,
    data: impl FnOnce() -> halofem::Result<MeshData>,
    map: impl FnMut([f64; 3]) -> [f64; 3],
) -> Mesh {
    let data = || Ok(data()?.map_coordinates(map));
    Mesh::distribute(comm, data, Partition::curve()).unwrap()
}

pub fn bar(p: &Point<3>, u: VectorField<3>, ea: f64) -> Scalar {
    0.5 * ea * ((p.tangent_projector() + p.grad(u)).norm() - 1.0).powi(2)
}

/// Incompressible and neo-Hookean, with a shear modulus times thickness of 1.
pub fn membrane(p: &Point<3>, u: VectorField<3>) -> Scalar {
    let projector = p.tangent_projector();
    let f = projector + p.grad(u);
    let area_ratio_squared = (f.transpose() * f + Tensor::identity() - projector).determinant();
    0.5 * (f.norm_squared() + 1.0 / area_ratio_squared - 3.0)
}

/// The integral of a density of a scalar field with these values.
fn integral<const D: usize>(
    mesh: &Mesh,
    value: impl Fn([f64; 3]) -> f64,
    density: impl FnOnce(&Point<D>, Scalar, Vector<D>) -> Scalar,
) -> f64 {
    let mut model = Model::<D>::new(mesh).unwrap();
    let u = model.scalar_field("u");
    model
        .energy("all", |p| density(p, p.value(u), p.grad(u)))
        .unwrap();
    let mut assembler = Assembler::new(&model, PlanKind::Exchange).unwrap();
    let mut x = vec![0.0; assembler.plan().owned_len()];
    assembler.interpolate(u, value, &mut x).unwrap();
    assembler.at(&x).unwrap().energy().unwrap()
}

/// A box with sides of 2, whose measure, moments and linear fields are known.
fn patch<const D: usize>(comm: &Comm, cell_type: CellType, axes: Axes) {
    let (dim, data) = (cell_type.dim(), || distorted_data(cell_type, 3));
    let mesh = mapped(comm, data, |x| rotate(axes, x).map(|x| 2.0 * x + 5.0));
    let (tangents, measure) = (&axes[..dim], 2.0_f64.powi(dim as i32));
    let check = |what: &str, found: f64, exact: f64| {
        let case = format!("{cell_type} in {D}-D along {axes:?}");
        assert!(
            (found - exact).abs() < 1e-12,
            "{what} of {case}: {found}, not {exact}"
        );
    };
    check(
        "measure",
        integral::<D>(&mesh, |_| 1.0, |_, one, _| one),
        measure,
    );
    check(
        "moment",
        integral::<D>(&mesh, |_| 1.0, |p, one, _| one * p.position()[D - 1]),
        measure * (5.0 + tangents.iter().map(|t| t[D - 1]).sum::<f64>()),
    );

    let [slope, probe] = [[0.3, -0.7, 1.1], [1.3, 0.4, -0.9]];
    let vector = |v: [f64; 3]| Vector::<D>::from_fn(|i, _| v[i]);
    let tangential = |a, b| tangents.iter().map(|&t| dot(a, t) * dot(t, b)).sum::<f64>();
    let linear = |x| dot(slope, x);
    let projected = |p: &Point<D>| vector(probe).dot(p.tangent_projector() * vector(slope));
    check(
        "projector",
        integral::<D>(&mesh, |_| 1.0, |p, one, _| one * projected(p)),
        measure * tangential(slope, probe),
    );
    check(
        "gradient",
        integral::<D>(&mesh, linear, |_, _, gradient| gradient.dot(vector(probe))),
        measure * tangential(slope, probe),
    );

    let mut model = Model::<D>::new(&mesh).unwrap();
    let u = model.scalar_field("u");
    model
        .energy(Region::ALL, |p| 0.5 * p.grad(u).norm_squared())
        .unwrap();
    for side in &["xmin", "xmax", "ymin", "ymax", "zmin", "zmax"][..2 * dim] {
        model
            .fix_with(u, side, |p| p.position().dot(vector(slope)))
            .unwrap();
    }
    let mut assembler = Assembler::new(&model, PlanKind::Exchange).unwrap();
    let mut x = vec![0.0; assembler.plan().owned_len()];
    assembler
        .interpolate(u, |x| (0..D).map(|i| slope[i] * x[i]).sum(), &mut x)
        .unwrap();
    let state = assembler.at(&x).unwrap();
    check(
        "energy",
        state.energy().unwrap(),
        0.5 * measure * tangential(slope, slope),
    );
    check(
        "flux",
        state.reaction(u, "xmax").unwrap(),
        measure / 2.0 * dot(slope, axes[0]),
    );
    state.residual(&mut x).unwrap();
    x.iter().for_each(|&force| check("residual", force, 0.0));
}

#[test]
fn measures_and_linear_fields_are_exact_in_any_direction() {
    on_threads(&[1, 4], |comm| {
        for line in LINE_CELLS {
            patch::<1>(comm, line, UPRIGHT);
            patch::<1>(comm, line, REVERSED);
            patch::<2>(comm, line, TURNED);
        }
        for cell_type in [&LINE_CELLS[..], &PLANE_CELLS, &[CellType::Wedge6]].concat() {
            for axes in [UPRIGHT, REVERSED, TILTED] {
                patch::<3>(comm, cell_type, axes);
            }
        }
    });
}

#[test]
fn slivers_keep_their_area() {
    let squash = |[x, y, z]: [f64; 3]| rotate(TILTED, [x, 1e-7 * y, z]);
    let mesh = mapped(&Comm::serial(), || unit_box(CellType::Tri3, 2), squash);
    let area = integral::<3>(&mesh, |_| 1.0, |_, one, _| one);
    approx::assert_relative_eq!(area, 1e-7, max_relative = 1e-8);
}

/// The error in the Dirichlet energy of cos 2θ cos πz, on half a circle or half a cylinder of radius
/// 2 and height 1. The function's eigenvalue is 1 on the circle and 1 + π² on the cylinder.
fn error_on_cylinder(comm: &Comm, cell_type: CellType, n: usize) -> f64 {
    let roll =
        |[x, y, _]: [f64; 3]| rotate(TILTED, [2.0 * (PI * x).cos(), 2.0 * (PI * x).sin(), y]);
    let harmonic = |position| {
        let [x, y, z] = TILTED.map(|axis| dot(axis, position));
        (2.0 * y.atan2(x)).cos() * (PI * z).cos()
    };
    let mesh = mapped(comm, || unit_box(cell_type, n), roll);
    let exact = match cell_type.dim() {
        1 => PI,
        _ => (1.0 + PI * PI) * PI / 2.0,
    };
    integral::<3>(&mesh, harmonic, |_, _, gradient| gradient.norm_squared()) / exact - 1.0
}

#[test]
fn a_harmonics_energy_converges_at_twice_the_cells_order() {
    on_threads(&[2], |comm| {
        let cell_types = LINE_CELLS.into_iter().chain(PLANE_CELLS);
        for (cell_type, order) in cell_types.zip([1.0, 2.0, 1.0, 2.0, 1.0, 2.0, 2.0]) {
            let [coarse, fine] = [16, 32].map(|n| error_on_cylinder(comm, cell_type, n));
            let rate = (coarse / fine).log2();
            assert!(
                (rate - 2.0 * order).abs() < 0.2,
                "{cell_type} converges at {rate}: {coarse}, {fine}"
            );
        }
    });
}

#[test]
fn a_bar_has_the_stiffness_ea_over_l_along_itself() {
    let (ea, length, along) = (7.0, 2.5, TILTED[0]);
    let place = |x| rotate(TILTED, x).map(|x| length * x);
    let mesh = mapped(&Comm::serial(), || unit_box(CellType::Line2, 1), place);
    let mut model = Model::<3>::new(&mesh).unwrap();
    let u = model.vector_field("u");
    model.energy(Region::ALL, |p| bar(p, u, ea)).unwrap();
    let mut assembler = Assembler::new(&model, PlanKind::Exchange).unwrap();
    let plan = assembler.plan().clone();
    let mut values = vec![0.0; plan.sparsity().unwrap().value_count()];
    assembler
        .at(&[0.0; 6])
        .unwrap()
        .jacobian(&mut values)
        .unwrap();
    let matrix = plan.owned_matrix(&values).unwrap();
    assert_eq!(matrix.nnz(), 36);
    for (&entry, (i, j)) in matrix.iter() {
        let sign = if i / 3 == j / 3 { 1.0 } else { -1.0 };
        let exact = sign * ea / length * along[i % 3] * along[j % 3];
        assert_abs_diff_eq!(entry, exact, epsilon = 1e-14);
    }
}

#[test]
fn a_membrane_feels_its_stretch_and_not_its_rotation() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("membrane.vtu");
    on_threads(&[1, 3], |comm| {
        let mesh = mapped(
            comm,
            || distorted_data(CellType::Quad4, 3),
            |x| rotate(TILTED, x),
        );
        let mut model = Model::<3>::new(&mesh).unwrap();
        let u = model.vector_field("u");
        model.energy(Region::ALL, |p| membrane(p, u)).unwrap();
        model
            .output("density", Region::ALL, |p| membrane(p, u))
            .unwrap();
        let mut assembler = Assembler::new(&model, PlanKind::Exchange).unwrap();
        let lay_flat_and_stretch = |x: [f64; 3]| {
            [
                2.0 * dot(x, TILTED[0]) - x[0],
                1.25 * dot(x, TILTED[1]) - x[1],
                -x[2],
            ]
        };
        let mut x = vec![0.0; assembler.plan().owned_len()];
        assembler
            .interpolate(u, lay_flat_and_stretch, &mut x)
            .unwrap();
        let state = assembler.at(&x).unwrap();
        // With stretches a and b, the density is (a² + b² + 1/(ab)² - 3)/2 and the force a - 1/(a³b²).
        let (density, force) = (1.36125, [1.92, 0.0, 0.0]);
        assert_abs_diff_eq!(state.energy().unwrap(), density, epsilon = 1e-13);
        assert_abs_diff_eq!(
            &state.reaction(u, "xmax").unwrap()[..],
            &force[..],
            epsilon = 1e-13
        );
        state.write_vtu(&path).unwrap();
        let file = std::fs::read_to_string(&path).unwrap();
        let means = crate::mesh::vtu::array::<f64>(&file, "density");
        assert_abs_diff_eq!(&means[..], &[density; 9][..], epsilon = 1e-13);
    });
}

#[test]
fn a_density_that_is_not_finite_spoils_a_curves_forces() {
    let mesh = mapped(&Comm::serial(), || unit_box(CellType::Line2, 4), |x| x);
    let mut model = Model::<2>::new(&mesh).unwrap();
    let u = model.scalar_field("u");
    model.energy(Region::ALL, |p| p.grad(u)[0].ln()).unwrap();
    let mut assembler = Assembler::new(&model, PlanKind::Exchange).unwrap();
    let mut x = [0.0; 5];
    assembler
        .interpolate(u, |[x, ..]| -(x - 0.75).abs(), &mut x)
        .unwrap();
    let state = assembler.at(&x).unwrap();
    assert_eq!(cause(state.energy()), ModelError::BadCell { cell: 3 });
    state.residual(&mut x).unwrap();
    assert_eq!(x.iter().filter(|force| force.is_nan()).count(), 2);
}

#[test]
fn what_does_not_fit_the_space_is_refused() {
    on_threads(&[1, 3], |comm| {
        let tilted = mapped(comm, || unit_box(CellType::Tri3, 2), |x| rotate(TILTED, x));
        assert_eq!(
            cause(Model::<2>::new(&tilted)).to_string(),
            "the model is 2-D, but the mesh has 2-D cells in 3-D space: a plane mesh must have constant z"
        );
        let mut model = Model::<3>::new(&tilted).unwrap();
        let u = model.scalar_field("u");
        assert_eq!(
            cause(model.fix_with(u, "xmin", |p| p.tangent_projector()[(2, 2)])),
            ModelError::PrescribedByTangent("xmin".into())
        );
        assert_eq!(
            cause(model.energy("all", |p| p.tangent_projector().trace())),
            ModelError::ConstantEnergy
        );
        assert!(matches!(
            cause(model.output("u", "xmin", |p| p.value(u))),
            ModelError::NotCells { dim: 1, .. }
        ));

        for axis in [1, 2] {
            let kink = |mut x: [f64; 3]| {
                x[axis] = 1e-3 * (x[0] - 0.5).max(0.0);
                x
            };
            let kinked = mapped(comm, || unit_box(CellType::Line2, 4), kink);
            let mut model = Model::<1>::new(&kinked).unwrap();
            model.scalar_field("u");
            assert_eq!(
                cause(Assembler::new(&model, PlanKind::Exchange)),
                ModelError::NotAlongX { cell: 2 }
            );
        }
    });
}
