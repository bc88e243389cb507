//! Bodies that nothing holds, and bodies that are only just held.

use approx::assert_relative_eq;
use halofem::comm::Comm;
use halofem::error::{Motion, SolveError};
use halofem::expr::Scalar;
use halofem::fem::{Model, Parameter, Point, Region, VectorField};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::petsc::set_option;
use halofem::plan::PlanKind;
use halofem::solve::Solver;
use halofem::{Error, Result};

use super::rank_counts;
use crate::fem::{distorted_data, neo_hookean};
use crate::launch::{on_mpi, quick_or_full};
use crate::plan::PLANS;

/// With a Young's modulus of 1 and no lateral contraction.
fn linear<const D: usize>(p: &Point<D>, u: VectorField<D>) -> Scalar {
    (p.grad(u) + p.grad(u).transpose()).norm_squared() / 8.0
}

/// A model whose parameter is a force per volume along the last axis.
fn weighted<const D: usize>(
    comm: &Comm,
    data: impl FnOnce() -> Result<MeshData>,
) -> (Model<D>, VectorField<D>, Parameter) {
    let mut model = Model::new(&Mesh::distribute(comm, data, Partition::curve()).unwrap()).unwrap();
    let (u, load) = (model.vector_field("u"), model.parameter("load"));
    model
        .energy(Region::ALL, |p| -p.parameter(load) * p.value(u)[D - 1])
        .unwrap();
    (model, u, load)
}

/// Why the first step of a ramp fails, and fails again.
fn complaint<const D: usize>(model: &Model<D>, plan: PlanKind, load: Parameter) -> SolveError {
    let mut solver = Solver::with_plan(model, plan).unwrap();
    let mut ramp = || solver.ramp(load, 0.0..=1e-3, 1, |step| panic!("{step}"));
    let (first, second) = (ramp(), ramp());
    assert_eq!(first, second);
    match first {
        Err(Error::Solve(error)) => error,
        other => panic!("{other:?}"),
    }
}

/// A box in other units, far from the origin, with its first two corners as groups.
fn remote_box(cell_type: CellType, size: f64) -> Result<MeshData> {
    let dim = cell_type.dim();
    distorted_data(cell_type, 3)?
        .map_coordinates(|x| {
            std::array::from_fn(|i| if i < dim { size * (x[i] + 1e6) } else { 0.0 })
        })
        .with_node_group("corner", &[0])?
        .with_node_group("next corner", &[3])
}

fn rigid_motions_are_named(comm: &Comm, plan: PlanKind) {
    let free = |field: &str, motion| SolveError::NotHeld {
        field: field.into(),
        motion,
    };
    for (size, modulus) in [(1e-6, 2e11), (1e3, 1e-5)] {
        let (mut model, u, load) = weighted::<3>(comm, || remote_box(CellType::Hex8, size));
        model
            .energy(Region::ALL, |p| neo_hookean(p.grad(u), modulus, modulus))
            .unwrap();
        let error = complaint(&model, plan, load);
        assert_eq!(error, free("u", Motion::Translation([1.0, 0.0, 0.0])));
        assert!(
            error.to_string().contains("free to move along x"),
            "{error}"
        );
        for corner in ["corner", "next corner"] {
            model.fix(u, corner, [0.0; 3]).unwrap();
            assert_eq!(complaint(&model, plan, load), free("u", Motion::Rotation));
        }
        model.fix(u, "xmin", [0.0; 3]).unwrap();
        Solver::with_plan(&model, plan).unwrap().solve().unwrap();
        let heat = model.scalar_field("heat");
        model
            .energy(Region::ALL, |p| p.grad(heat).norm_squared())
            .unwrap();
        assert_eq!(
            complaint(&model, plan, load),
            free("heat", Motion::Constant)
        );
    }

    let (mut model, u, load) = weighted::<2>(comm, || remote_box(CellType::Quad4, 1.0));
    model.energy(Region::ALL, |p| linear(p, u)).unwrap();
    let spring = |p: &Point<2>| (4.0 * p.value(u)[0] - 3.0 * p.value(u)[1]).powi(2);
    model.energy(Region::ALL, spring).unwrap();
    let oblique = Motion::Translation([0.6, 0.8, 0.0]);
    assert_eq!(complaint(&model, plan, load), free("u", oblique));
}

/// Two squares of `N` by `N` cells. The second is apart, or hangs by the first one's last node.
fn two_squares(is_hinged: bool) -> Result<MeshData> {
    let count = (N + 1) * (N + 1);
    let (shift, offset) = if is_hinged {
        (1.0, count - 1)
    } else {
        (2.0, count)
    };
    let (mut positions, mut cells) = (vec![[0.0; 3]; (offset + count) as usize], Vec::new());
    for (shift, first) in [(0.0, 0), (shift, offset)] {
        for (node, i, j) in (0..count).map(|n| (first + n, n % (N + 1), n / (N + 1))) {
            let [x, y] = [i, j].map(|index| shift + f64::from(index) / f64::from(N));
            positions[node as usize] = [x + 0.1 * y * y, y, 0.0];
            if i < N && j < N {
                cells.extend([node, node + 1, node + N + 2, node + N + 1]);
            }
        }
    }
    MeshData::new(positions)
        .with_cells(CellType::Quad4, &cells)?
        .with_node_group("base", &Vec::from_iter(0..=N))
}

const N: u32 = 6;

fn loose_parts_are_found(comm: &Comm, plan: PlanKind) {
    for (is_hinged, is_linear) in [(false, false), (false, true), (true, false), (true, true)] {
        let (mut model, u, load) = weighted::<2>(comm, || two_squares(is_hinged));
        let density = |p: &Point<2>| match is_linear {
            true => linear(p, u),
            false => neo_hookean(p.grad(u), 1.0, 1.0),
        };
        model.energy(Region::ALL, density).unwrap();
        model.fix(u, "base", [0.0; 2]).unwrap();
        let error = complaint(&model, plan, load);
        let second = u64::from(N + 1).pow(2);
        assert!(
            matches!(error, SolveError::Mechanism { node: Some(node), .. } if node >= second),
            "hinged {is_hinged}, linear {is_linear}: {error}"
        );
    }
}

/// The mean displacement along the load, since a linear body's energy is half the load's.
fn mean_sag(model: &Model<2>, plan: PlanKind, load: Parameter, area: f64) -> f64 {
    let mut solver = Solver::with_plan(model, plan).unwrap();
    let report = solver.ramp(load, 0.0..=1.0, 1, |_| Ok(())).unwrap();
    assert_eq!(report.cutbacks, 0);
    -2.0 * report.energy / area
}

fn weak_holds_are_enough(comm: &Comm, plan: PlanKind) {
    let (mut model, u, load) = weighted::<2>(comm, || remote_box(CellType::Quad4, 1.0));
    let sprung = |p: &Point<2>| linear(p, u) + 0.5e-10 * p.value(u).norm_squared();
    model.energy(Region::ALL, sprung).unwrap();
    assert_relative_eq!(mean_sag(&model, plan, load, 1.0), 1e10, max_relative = 1e-3);

    // A quarter that is soft carries the rest. It stretches by 1 - y at a height y.
    let layers = || {
        MeshData::grid(CellType::Quad9, &[4, 4], &[1.0; 2])?
            .with_cell_group("soft", 0..4)?
            .with_cell_group("stiff", 4..16)
    };
    let (mut model, u, load) = weighted::<2>(comm, layers);
    model.energy("soft", |p| linear(p, u)).unwrap();
    model.energy("stiff", |p| 1e8 * linear(p, u)).unwrap();
    model.fix(u, "ymin", [0.0; 2]).unwrap();
    let sag = (1.0 - 0.75_f64.powi(3)) / 3.0;
    assert_relative_eq!(mean_sag(&model, plan, load, 1.0), sag, max_relative = 1e-5);
}

/// Its mean deflection is q L⁴ / (20 E I).
fn a_slender_cantilever_is_held(comm: &Comm, plan: PlanKind) {
    let beam = || MeshData::grid(CellType::Quad9, &[200, 1], &[1e3, 1.0]);
    let (mut model, u, load) = weighted::<2>(comm, beam);
    model.energy(Region::ALL, |p| linear(p, u)).unwrap();
    model.fix(u, "xmin", [0.0; 2]).unwrap();
    assert_relative_eq!(
        mean_sag(&model, plan, load, 1e3),
        0.6e12,
        max_relative = 1e-2
    );
}

#[test]
fn only_a_body_that_nothing_holds_is_refused() {
    on_mpi(rank_counts(), |comm| {
        let plans = quick_or_full(&PLANS[usize::from(comm.size() == 1)..][..1], &PLANS);
        for &plan in plans {
            rigid_motions_are_named(comm, plan);
            a_slender_cantilever_is_held(comm, plan);
        }
        for preconditioner in ["cholesky", "lu", "gamg"] {
            set_option("-pc_type", preconditioner).unwrap();
            for &plan in plans {
                loose_parts_are_found(comm, plan);
                weak_holds_are_enough(comm, plan);
            }
        }
    });
}
