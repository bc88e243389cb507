//! Problems whose finite element solution is the exact one.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use halofem::comm::Comm;
use halofem::expr::Tensor;
use halofem::fem::{Model, Region};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::plan::PlanKind;
use halofem::solve::Solver;

use super::rank_counts;
use crate::fem::{PLANE_CELLS, SOLID_CELLS, distorted_box, neo_hookean, unit_box};
use crate::launch::{on_mpi, quick_or_full};
use crate::mesh::vtu::array;
use crate::plan::PLANS;

const SIDES: [&str; 6] = ["xmin", "xmax", "ymin", "ymax", "zmin", "zmax"];

fn patch<const D: usize>(comm: &Comm, cell_type: CellType, plan: PlanKind) {
    let slope = |i: usize, j: usize| 0.2 * (1.0 + i as f64 + 3.0 * j as f64).sin();
    let mesh = distorted_box(comm, cell_type, 3);
    let mut model = Model::<D>::new(&mesh).unwrap();
    let (u, heat) = (model.vector_field("u"), model.scalar_field("heat"));
    model
        .energy(Region::ALL, |p| neo_hookean(p.grad(u), 1.0, 1.5))
        .unwrap();
    model
        .energy(Region::ALL, |p| p.grad(heat).norm_squared())
        .unwrap();
    for side in &SIDES[..2 * D] {
        model
            .fix_with(u, side, |p| Tensor::<D>::from_fn(slope) * p.position())
            .unwrap();
        model
            .fix_with(heat, side, |p| {
                1.0 + p.position()[0] - 2.0 * p.position()[1]
            })
            .unwrap();
    }
    let mut solver = Solver::with_plan(&model, plan).unwrap();
    // A wrong start, so that the predictor alone does not find the answer.
    solver.set_guess(u, |[x, y, _]| [0.1 * x * y; D]).unwrap();
    assert!(solver.solve().unwrap().newton_iterations > 1);
    let state = solver.state().unwrap();
    for ((x, u), heat) in mesh
        .coordinates()
        .iter()
        .zip(state.values(u).unwrap())
        .zip(state.values(heat).unwrap())
    {
        let exact: [f64; D] = std::array::from_fn(|i| (0..D).map(|j| slope(i, j) * x[j]).sum());
        assert_abs_diff_eq!(u.as_slice(), exact.as_slice(), epsilon = 1e-9);
        assert_abs_diff_eq!(heat, 1.0 + x[0] - 2.0 * x[1], epsilon = 1e-9);
    }
}

#[test]
fn every_cell_type_passes_the_patch_test() {
    on_mpi(rank_counts(), |comm| {
        for plan in PLANS {
            PLANE_CELLS
                .iter()
                .for_each(|&cell_type| patch::<2>(comm, cell_type, plan));
            SOLID_CELLS
                .iter()
                .for_each(|&cell_type| patch::<3>(comm, cell_type, plan));
            patch::<3>(comm, CellType::Wedge6, plan);
        }
    });
}

/// With μ = 1 and λ = 10, the lateral stretch t solves t² - 1 + 10 ln(s t²) = 0, and the force is
/// s - t²/s. Each row has s, t, the force and the energy.
const STRETCHES: [[f64; 4]; 4] = [
    [0.5, 1.3561117944, -3.1780783976, 0.5831424575],
    [1.5, 0.8293417687, 1.0414614871, 0.2864617458],
    [2.0, 0.7241248682, 1.7378215876, 0.9881043288],
    [3.0, 0.5962577094, 2.8814922480, 3.3118430952],
];

#[test]
fn a_cube_on_rollers_stretches_uniformly() {
    on_mpi(rank_counts(), |comm| {
        let cell_types = quick_or_full(
            &[CellType::Hex8][..],
            &[CellType::Tet4, CellType::Tet10, CellType::Hex8],
        );
        for (&cell_type, plan) in cell_types
            .iter()
            .flat_map(|cell_type| PLANS.map(|plan| (cell_type, plan)))
        {
            let mesh = distorted_box(comm, cell_type, 3);
            let mut model = Model::<3>::new(&mesh).unwrap();
            let (u, stretch) = (model.vector_field("u"), model.parameter("stretch"));
            model
                .energy(Region::ALL, |p| neo_hookean(p.grad(u), 1.0, 10.0))
                .unwrap();
            (0..3).for_each(|axis| model.fix(u.component(axis), SIDES[2 * axis], 0.0).unwrap());
            model.fix(u.component(0), "xmax", stretch - 1.0).unwrap();
            for [s, t, force, energy] in STRETCHES {
                let mut solver = Solver::with_plan(&model, plan).unwrap();
                assert_abs_diff_eq!(
                    solver.ramp(stretch, 1.0..=s, 5, |_| Ok(())).unwrap().energy,
                    energy,
                    epsilon = 1e-9
                );
                let state = solver.state().unwrap();
                assert_abs_diff_eq!(
                    state.reaction(u.component(0), "xmax").unwrap(),
                    force,
                    epsilon = 1e-9
                );
                for (&[x, y, z], u) in mesh.coordinates().iter().zip(state.values(u).unwrap()) {
                    let exact = [(s - 1.0) * x, (t - 1.0) * y, (t - 1.0) * z];
                    assert_abs_diff_eq!(u.as_slice(), exact.as_slice(), epsilon = 1e-9);
                }
            }
        }
    });
}

/// Laplace's equation on the unit square, with u = 1 on the left and 3 on the right.
fn check_ramp_of_heat(mesh: &Mesh, plan: PlanKind) -> Solver {
    let mut model = Model::<2>::new(mesh).unwrap();
    let u = model.scalar_field("u");
    model
        .energy(Region::ALL, |p| 0.5 * p.grad(u).norm_squared())
        .unwrap();
    model.fix(u, "xmin", 1.0).unwrap();
    model.fix(u, "xmax", 3.0).unwrap();
    let mut solver = Solver::with_plan(&model, plan).unwrap();
    // The second solve starts at the answer, where the residual is all rounding.
    for _ in 0..2 {
        assert_abs_diff_eq!(solver.solve().unwrap().energy, 2.0, epsilon = 1e-12);
    }
    let state = solver.state().unwrap();
    assert_abs_diff_eq!(state.reaction(u, "xmin").unwrap(), -2.0, epsilon = 1e-12);
    assert_abs_diff_eq!(state.reaction(u, "xmax").unwrap(), 2.0, epsilon = 1e-12);
    let values = state.values(u).unwrap();
    mesh.coordinates()
        .iter()
        .zip(&values)
        .for_each(|([x, ..], u)| assert_abs_diff_eq!(*u, 1.0 + 2.0 * x, epsilon = 1e-12));
    assert_eq!(
        mesh.comm().all_reduce_value(
            values.into_iter().fold(f64::MIN, f64::max),
            halofem::comm::Op::Max
        ),
        Ok(3.0)
    );
    solver
}

#[test]
fn held_nodes_that_ranks_share_count_once() {
    on_mpi(rank_counts(), |comm| {
        for plan in PLANS {
            let strips = Partition::by_centre(|[_, y, _]| (y * comm.size() as f64) as usize);
            check_ramp_of_heat(
                &Mesh::distribute(comm, || unit_box(CellType::Quad4, 4), strips).unwrap(),
                plan,
            );
        }
    });
}

#[test]
fn ghost_cells_are_neither_assembled_nor_written() {
    on_mpi(&[3], |comm| {
        let folder = tempfile::tempdir().unwrap();
        let mesh = Mesh::grid(comm, CellType::Quad4, &[2, 3], &[1.0; 2]).unwrap();
        let mesh = mesh.refine().unwrap().with_ghost_layers(2).unwrap();
        for (plan, name) in PLANS.into_iter().zip(["one.vtu", "many.pvtu"]) {
            let (mut solver, path) = (check_ramp_of_heat(&mesh, plan), folder.path().join(name));
            solver.state().unwrap().write_vtu(&path).unwrap();
            let written = Mesh::read(comm, path).unwrap();
            assert_eq!(
                (written.global_node_count(), written.global_cell_count()),
                (35, 24)
            );
            let u = written
                .point_data()
                .iter()
                .find(|array| array.name() == "u")
                .unwrap();
            for (x, u) in written.coordinates().iter().zip(u.values()) {
                assert_abs_diff_eq!(*u, 1.0 + 2.0 * x[0], epsilon = 1e-12);
            }
        }
    });
}

#[test]
fn ranks_without_cells_solve_and_write() {
    on_mpi(quick_or_full(&[7], &[1, 2, 3, 7]), |comm| {
        let folder = tempfile::tempdir().unwrap();
        let last = comm.size() - 1;
        for (plan, divisions) in PLANS
            .into_iter()
            .flat_map(|plan| [(plan, [2, 1]), (plan, [1, 2])])
        {
            for partition in [
                Partition::default(),
                Partition::from_parts([last, last.min(1)]),
            ] {
                let mesh = Mesh::distribute(
                    comm,
                    || MeshData::grid(CellType::Quad4, &divisions, &[1.0; 2]),
                    partition,
                )
                .unwrap();
                let path = folder.path().join("two.vtu");
                check_ramp_of_heat(&mesh, plan)
                    .state()
                    .unwrap()
                    .write_vtu(&path)
                    .unwrap();
                if comm.rank() == 0 {
                    let file = std::fs::read_to_string(path).unwrap();
                    let (points, u) = (array::<f64>(&file, "Points"), array::<f64>(&file, "u"));
                    assert_eq!(u.len(), 6);
                    points.chunks(3).zip(u).for_each(|(x, u)| {
                        assert_abs_diff_eq!(u, 1.0 + 2.0 * x[0], epsilon = 1e-12)
                    });
                }
            }
        }
    });
}

#[test]
fn a_load_in_the_energy_is_ramped() {
    on_mpi(&[2], |comm| {
        let mesh =
            Mesh::distribute(comm, || unit_box(CellType::Quad9, 2), Partition::curve()).unwrap();
        let mut model = Model::<2>::new(&mesh).unwrap();
        let (u, source) = (model.scalar_field("u"), model.parameter("source"));
        model
            .energy(Region::ALL, |p| {
                0.5 * p.grad(u).norm_squared() - p.parameter(source) * p.value(u)
            })
            .unwrap();
        model.fix(u, "xmin", 0.0).unwrap();
        let mut seen = Vec::new();
        let check = |step: &halofem::solve::Step| {
            let source = step.value();
            seen.push((step.number(), source));
            for ([x, ..], u) in mesh.coordinates().iter().zip(step.values(u)?) {
                assert_abs_diff_eq!(u, source * x * (1.0 - x / 2.0), epsilon = 1e-12);
            }
            assert_abs_diff_eq!(step.reaction(u, "xmin")?, -source, epsilon = 1e-12);
            Ok(())
        };
        Solver::new(&model)
            .unwrap()
            .ramp(source, 0.0..=3.0, 2, check)
            .unwrap();
        assert_eq!(seen, [(1, 1.5), (2, 3.0)]);
    });
}

#[test]
fn a_tiny_strain_converges_in_any_units() {
    on_mpi(&[2], |comm| {
        for (length, mu) in [(1e-6, 8e10), (1e4, 1e-3)] {
            let grid = || MeshData::grid(CellType::Hex8, &[3; 3], &[length; 3]);
            let mut model =
                Model::<3>::new(&Mesh::distribute(comm, grid, Partition::curve()).unwrap())
                    .unwrap();
            let u = model.vector_field("u");
            model
                .energy(Region::ALL, |p| neo_hookean(p.grad(u), mu, mu))
                .unwrap();
            (0..3).for_each(|axis| model.fix(u.component(axis), SIDES[2 * axis], 0.0).unwrap());
            model.fix(u.component(0), "xmax", 1e-9 * length).unwrap();
            let mut solver = Solver::new(&model).unwrap();
            solver.solve().unwrap();
            let (force, young) = (
                solver.state().unwrap().reaction(u, "xmax").unwrap()[0],
                2.5 * mu,
            );
            assert_relative_eq!(
                force / (young * 1e-9 * length * length),
                1.0,
                max_relative = 1e-5
            );
        }
    });
}

#[test]
fn newton_converges_quadratically_on_the_bracket() {
    on_mpi(&[2], |comm| {
        let (model, _, t) = super::bracket(comm).unwrap();
        let check = |step: &halofem::solve::Step| {
            let norms = &step.report().residual_norms;
            // Above rounding, each residual is at most a fixed multiple of the last one's square.
            assert!(
                norms
                    .windows(2)
                    .all(|pair| pair[1] < 1e3 * pair[0].powi(2) + 2e-14),
                "{norms:?}"
            );
            assert!(norms.len() == 4 && norms[3] < 1e-10 * norms[0], "{norms:?}");
            Ok(())
        };
        Solver::new(&model)
            .unwrap()
            .ramp(t, 0.0..=1.0, 4, check)
            .unwrap();
    });
}

#[test]
fn reactions_balance_beside_a_far_stiffer_material() {
    on_mpi(&[2], |comm| {
        let halves = || {
            unit_box(CellType::Quad4, 8)?
                .with_cell_group("soft", 0..32)?
                .with_cell_group("stiff", 32..64)
        };
        let mesh = Mesh::distribute(comm, halves, Partition::curve()).unwrap();
        for contrast in [1e4, 1e6, 1e8] {
            let mut model = Model::<2>::new(&mesh).unwrap();
            let u = model.vector_field("u");
            model
                .energy("soft", |p| neo_hookean(p.grad(u), 1.0, 1.5))
                .unwrap();
            model
                .energy("stiff", |p| neo_hookean(p.grad(u), contrast, contrast))
                .unwrap();
            model.fix(u, "ymin", [0.0; 2]).unwrap();
            model.fix(u, "ymax", [0.1, 0.1]).unwrap();
            let mut solver = Solver::new(&model).unwrap();
            solver.solve().unwrap();
            let state = solver.state().unwrap();
            let [below, above] = ["ymin", "ymax"].map(|side| state.reaction(u, side).unwrap()[1]);
            // The stiff side's forces are rounded in proportion to its modulus.
            assert_relative_eq!(below, -above, max_relative = 1e-13 * contrast);
        }
    });
}

#[test]
fn a_weak_field_converges_beside_a_strong_one() {
    on_mpi(&[2], |comm| {
        let mesh =
            Mesh::distribute(comm, || unit_box(CellType::Quad4, 8), Partition::curve()).unwrap();
        let mut model = Model::<2>::new(&mesh).unwrap();
        let (u, c) = (model.vector_field("u"), model.scalar_field("c"));
        model
            .energy(Region::ALL, |p| neo_hookean(p.grad(u), 1e11, 1e11))
            .unwrap();
        model
            .energy(Region::ALL, |p| {
                (2.0 * p.grad(c)[0]).exp() + p.grad(c)[1].powi(2)
            })
            .unwrap();
        model.fix(u, "xmin", [0.0; 2]).unwrap();
        model.fix(u, "xmax", [1e-3, 0.0]).unwrap();
        model.fix(c, "xmin", 0.0).unwrap();
        model.fix(c, "xmax", 1.0).unwrap();
        let mut solver = Solver::new(&model).unwrap();
        solver.set_guess(c, |[x, ..]| x * x).unwrap();
        solver.solve().unwrap();
        // The slope is 1 throughout.
        assert_relative_eq!(
            solver.state().unwrap().reaction(c, "xmax").unwrap(),
            2.0 * 2.0_f64.exp(),
            max_relative = 1e-5
        );
    });
}

#[test]
fn a_wild_guess_does_not_loosen_the_tolerance() {
    on_mpi(&[2], |comm| {
        let mesh =
            Mesh::distribute(comm, || unit_box(CellType::Quad4, 4), Partition::curve()).unwrap();
        let mut model = Model::<2>::new(&mesh).unwrap();
        let u = model.scalar_field("u");
        model
            .energy(Region::ALL, |p| {
                0.5 * p.grad(u).norm_squared() + p.value(u).exp() - 2.0 * p.value(u)
            })
            .unwrap();
        let mut solver = Solver::new(&model).unwrap();
        solver.set_guess(u, |_| 30.0).unwrap();
        solver.solve().unwrap();
        let values = solver.state().unwrap().values(u).unwrap();
        values
            .into_iter()
            .for_each(|u| assert_abs_diff_eq!(u, std::f64::consts::LN_2, epsilon = 1e-12));
    });
}

#[test]
fn loads_of_very_different_sizes_are_both_balanced() {
    on_mpi(&[2], |comm| {
        let mesh =
            Mesh::distribute(comm, || unit_box(CellType::Quad4, 8), Partition::curve()).unwrap();
        let mut model = Model::<2>::new(&mesh).unwrap();
        let fields = [("strong", 1.0), ("weak", 1e-7)]
            .map(|(name, source)| (model.scalar_field(name), source));
        for (u, source) in fields {
            model
                .energy(Region::ALL, |p| {
                    0.5 * p.grad(u).norm_squared() - source * p.value(u)
                })
                .unwrap();
            model.fix(u, "xmin", 0.0).unwrap();
        }
        let mut solver = Solver::new(&model).unwrap();
        solver.solve().unwrap();
        for (u, source) in fields {
            assert_relative_eq!(
                solver.state().unwrap().reaction(u, "xmin").unwrap(),
                -source,
                max_relative = 1e-9
            );
        }
    });
}
