//! Load paths, and the steps that the solver takes along them.

use std::f64::consts::{FRAC_PI_2, LN_2};

use approx::{assert_abs_diff_eq, assert_relative_eq};
use halofem::comm::Comm;
use halofem::error::{PlanError, SolveError};
use halofem::expr::Scalar;
use halofem::fem::{Model, Parameter, Point, Region, ScalarField, VectorField};
use halofem::mechanics::{J2Plasticity, LinearElastic, Solid};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::petsc::{clear_option, set_option};
use halofem::plan::PlanKind;
use halofem::solve::{Cutback, LoadPath, Solver, Step};
use halofem::{Error, Result};

use super::failures::{assert_squeezed_by, squeezed};
use super::rank_counts;
use crate::launch::{on_mpi, quick_or_full};
use crate::plan::PLANS;

fn strip(comm: &Comm) -> (Model<2>, ScalarField) {
    let mesh = Mesh::grid(comm, CellType::Quad4, &[4, 1], &[1.0; 2]).unwrap();
    let mut model = Model::new(&mesh).unwrap();
    let u = model.scalar_field("u");
    (model, u)
}

/// A strip with a parameter as its value at each end.
fn conductor(comm: &Comm) -> (Solver, ScalarField, [Parameter; 2]) {
    let (mut model, u) = strip(comm);
    let ends = ["xmin", "xmax"].map(|side| {
        let end = model.parameter(side);
        model.fix(u, side, end).unwrap();
        end
    });
    model
        .energy(Region::ALL, |p| 0.5 * p.grad(u).norm_squared())
        .unwrap();
    (Solver::new(&model).unwrap(), u, ends)
}

/// The value and the cutbacks of each step.
fn steps_of(solver: &mut Solver, path: &LoadPath) -> Vec<(f64, usize)> {
    let mut steps = Vec::new();
    let note = |step: &Step| {
        steps.push((step.value(), step.report().cutbacks));
        Ok(())
    };
    let report = solver.follow(path, note).unwrap();
    let cutbacks = steps.iter().map(|step| step.1).sum();
    assert_eq!((report.steps, report.cutbacks), (steps.len(), cutbacks));
    steps
}

fn legs_load_hold_and_unload(comm: &Comm) {
    let (mut solver, u, [left, right]) = conductor(comm);
    let mut seen = Vec::new();
    let mut note = |step: &Step| -> Result<()> {
        let ends = [step.parameter(left)?, step.parameter(right)?];
        assert_abs_diff_eq!(
            step.reaction(u, "xmax")?,
            ends[1] - ends[0],
            epsilon = 1e-12
        );
        assert!(step.is_planned() && step.value() == ends[1]);
        seen.push((step.number(), step.leg(), step.time(), ends));
        if (ends[1], comm.rank()) == (2.0, comm.size() - 1) {
            step.stop();
        }
        Ok(())
    };
    let path = LoadPath::new()
        .leg([(right, 0.3)], 2)
        .hold(1)
        .leg([(right, 0.0), (left, 0.7)], 2);
    solver.follow(&path, &mut note).unwrap();
    let stopped = LoadPath::new().leg([(right, 8.0)], 4).hold(1);
    solver.follow(&stopped, &mut note).unwrap();
    solver.solve().unwrap();
    let onward = LoadPath::new().leg([(right, 4.0)], 2);
    solver.follow(&onward, &mut note).unwrap();
    let expected = [
        (1, 0, 0.5, [0.0, 0.15]),
        (2, 0, 1.0, [0.0, 0.3]),
        (3, 1, 2.0, [0.0, 0.3]),
        (4, 2, 2.5, [0.35, 0.15]),
        (5, 2, 3.0, [0.7, 0.0]),
        (1, 0, 3.25, [0.7, 2.0]),
        (1, 0, 3.75, [0.7, 3.0]),
        (2, 0, 4.25, [0.7, 4.0]),
    ];
    assert_eq!(seen, expected);
}

fn automatic_steps_double_up_to_their_limit(comm: &Comm) {
    let (mut solver, _, [_, right]) = conductor(comm);
    let out = LoadPath::new().automatic_leg([(right, 16.0)], 0.0625, 1e-3..=0.25);
    let expected = [1.0, 3.0, 7.0, 11.0, 15.0, 16.0].map(|value| (value, 0));
    assert_eq!(steps_of(&mut solver, &out), expected);
    // Ten tenths add up to less than 1.
    let back = LoadPath::new().automatic_leg([(right, 0.3)], 0.1, 0.1..=0.1);
    let steps = steps_of(&mut solver, &back);
    assert_eq!((steps.len(), steps[9]), (10, (0.3, 0)));
}

fn bad_paths_are_refused(comm: &Comm) {
    let (mut solver, _, [left, _]) = conductor(comm);
    let foreign = conductor(comm).2[0];
    let new = || LoadPath::new().leg([(left, 1.0)], 1);
    let cases = [
        (LoadPath::new(), "at least one step"),
        (new().hold(0), "at least one step"),
        (new().leg([(left, f64::NAN)], 1), "\"xmin\" is not finite"),
        (new().leg([(left, 1.0), (left, 2.0)], 1), "twice"),
        (new().leg([(foreign, 1.0)], 1), "another model"),
        (new().automatic_leg([], 0.5, 0.0..=1.0), "leg 1"),
        (new().automatic_leg([], 0.5, 0.1..=0.2), "in that order"),
        (new().automatic_leg([], f64::NAN, 0.1..=0.2), "NaN"),
    ];
    for (path, words) in cases {
        let error = solver.follow(&path, |_| panic!("a step")).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    let refused = solver.set_cutback(Cutback::down_to(0.0));
    assert!(matches!(
        refused,
        Err(Error::Solve(SolveError::Invalid { .. }))
    ));
    if comm.size() > 1 {
        let rank = comm.rank();
        for path in [new().hold(1 + rank), new().leg([(left, rank as f64)], 1)] {
            let error = solver.follow(&path, |_| Ok(())).unwrap_err();
            assert!(matches!(error, Error::Plan(PlanError::Disagreement { .. })));
        }
    }
    assert_eq!(steps_of(&mut solver, &new()), [(1.0, 0)]);
}

#[test]
fn paths_are_followed_as_planned() {
    on_mpi(rank_counts(), |comm| {
        legs_load_hold_and_unload(comm);
        automatic_steps_double_up_to_their_limit(comm);
        bad_paths_are_refused(comm);
    });
}

fn an_inverted_cell_is_cured(comm: &Comm, plan: PlanKind) {
    // The soft cell has length 1 and takes nearly all of the squeeze, so 2 and 1.5 invert it.
    let (mut solver, u, squeeze) = squeezed(comm, plan);
    let (mut planned, mut time) = (Vec::new(), 0.0);
    let note = |step: &Step| {
        assert!(step.time() > std::mem::replace(&mut time, step.time()));
        planned.extend(step.is_planned().then_some(step.value()));
        if step.number() == 1 {
            assert_eq!((step.value(), step.report().cutbacks), (0.75, 1));
            let line = step.to_string();
            assert!(line.starts_with("step 0.5000/2") && line.ends_with("1 cutback"));
        }
        Ok(())
    };
    solver.ramp(squeeze, 0.0..=3.0, 2, note).unwrap();
    assert_eq!(planned, [1.5, 3.0]);
    assert_squeezed_by(&mut solver, u, 1.0, 3.0);

    let (mut solver, u, squeeze) = squeezed(comm, plan);
    solver.solve().unwrap();
    solver.set_parameter(squeeze, 2.0).unwrap();
    assert!(solver.solve().unwrap().cutbacks > 0);
    assert_squeezed_by(&mut solver, u, 1.0, 2.0);
}

/// A history that cannot rise by more than 0.3 in a step while it is below 0.4, and another that
/// counts the steps.
fn a_bad_update_is_cured_and_steps_grow_back(comm: &Comm) {
    let (mut model, u) = strip(comm);
    let t = model.parameter("t");
    model.fix(u, "xmin", t).unwrap();
    model
        .energy(Region::ALL, |p| p.grad(u).norm_squared())
        .unwrap();
    let [last, count] = ["last", "count"].map(|name| {
        let zero = |_: &Point<2>| Scalar::from(0.0);
        model.history(name, Region::ALL, zero).unwrap()
    });
    let fragile = |p: &Point<2>| {
        let (old, new) = (p.previous(last), p.value(u));
        let root = (old + 0.3 - new).sqrt();
        old.less_than(0.4).select(new + 1e-300 * root, new)
    };
    model.update(last, fragile).unwrap();
    model.update(count, |p| p.previous(count) + 1.0).unwrap();
    let earlier_steps = model
        .expression(Region::ALL, |p| p.previous(count))
        .unwrap();
    let mut solver = Solver::new(&model).unwrap();
    let steps = steps_of(&mut solver, &LoadPath::new().leg([(t, 3.0)], 3));
    assert_eq!(steps, [(0.25, 2), (0.5, 0), (1.0, 0), (2.0, 0), (3.0, 0)]);
    let counted = solver.state().unwrap().integral(&earlier_steps).unwrap();
    assert_abs_diff_eq!(counted, 4.0, epsilon = 1e-12);
}

/// The strip's force is g exp(-g²/2) at a slope g, which peaks at exp(-1/2).
fn a_limit_load_is_closed_in_on(comm: &Comm) {
    let (mut model, u) = strip(comm);
    let load = model.parameter("load");
    model.fix(u, "xmin", 0.0).unwrap();
    model
        .energy(Region::ALL, |p| {
            let [along, across] = [0, 1].map(|axis| p.grad(u)[axis]);
            across * across - (-0.5 * along * along).exp() - p.parameter(load) * along
        })
        .unwrap();
    let limit = (-0.5_f64).exp();
    let mut solver = Solver::new(&model).unwrap();
    for (cutback, smallest) in [(Cutback::down_to(0.1), 0.1), (Cutback::default(), 1e-4)] {
        solver.set_cutback(cutback).unwrap();
        let error = solver.ramp(load, 0.0..=1.0, 2, |_| Ok(())).unwrap_err();
        let Error::Solve(SolveError::GaveUp {
            parameters,
            reached: Some(reached),
            step,
            ..
        }) = &error
        else {
            panic!("{error}");
        };
        let (reached, tried) = (reached[0].1, parameters[0].1);
        assert!(reached < limit && limit < tried, "{error}");
        assert!((smallest..2.0 * smallest).contains(step) && tried - reached == step / 2.0);
        assert!(error.to_string().ends_with(&format!("at load = {reached}")));
        let force = solver.state().unwrap().reaction(u, "xmin").unwrap();
        assert_abs_diff_eq!(force, 0.0, epsilon = 1e-9);
        assert_eq!(solver.state().unwrap().parameter(load), Ok(reached));

        let steps = steps_of(&mut solver, &LoadPath::new().leg([(load, 0.0)], 2));
        assert!(steps.iter().any(|step| step.0 == reached / 2.0));
        assert_abs_diff_eq!(
            solver.state().unwrap().energy().unwrap(),
            -1.0,
            epsilon = 1e-12
        );
    }
}

/// The solution of u³ + u = load is 10. From zero, a full Newton step is a hundred times too long, and
/// without a line search each iteration takes off only a third.
fn slow_attempts_are_dropped_unless_an_option_sets_the_limit(comm: &Comm) {
    let (mut model, u) = strip(comm);
    let load = model.parameter("load");
    model
        .energy(Region::ALL, |p| {
            let u = p.value(u);
            u.powi(4) / 4.0 + u * u / 2.0 - p.parameter(load) * u
        })
        .unwrap();
    let cutbacks = |cutback| {
        let mut solver = Solver::new(&model).unwrap();
        solver.set_cutback(cutback).unwrap();
        let report = solver.ramp(load, 0.0..=1010.0, 1, |_| Ok(())).unwrap();
        assert_relative_eq!(report.energy, 2550.0 - 10100.0, max_relative = 1e-12);
        report.cutbacks
    };
    set_option("-snes_linesearch_type", "basic").unwrap();
    set_option("-snes_divergence_tolerance", "1e30").unwrap();
    let hasty = Cutback::default().patience(1);
    assert!(cutbacks(hasty) > 0);
    assert_eq!(cutbacks(Cutback::default()), 0);
    set_option("-snes_max_it", "40").unwrap();
    assert_eq!(cutbacks(hasty), 0);
    for name in [
        "-snes_linesearch_type",
        "-snes_divergence_tolerance",
        "-snes_max_it",
    ] {
        clear_option(name).unwrap();
    }
}

#[test]
fn failed_steps_are_cut_back() {
    on_mpi(rank_counts(), |comm| {
        (PLANS.into_iter()).for_each(|plan| an_inverted_cell_is_cured(comm, plan));
        a_bad_update_is_cured_and_steps_grow_back(comm);
        a_limit_load_is_closed_in_on(comm);
        slow_attempts_are_dropped_unless_an_option_sets_the_limit(comm);
    });
}

#[test]
fn a_step_ten_times_too_large_on_the_bracket_ends_at_the_same_answer() {
    on_mpi(quick_or_full(&[2], &[1, 2, 3, 5]), |comm| {
        let run = |comm: &Comm, planned| {
            let (model, u, t) = super::bracket(comm).unwrap();
            let mut solver = Solver::new(&model).unwrap();
            let steps = steps_of(&mut solver, &LoadPath::new().leg([(t, 10.0)], planned));
            (steps, solver.state().unwrap().reaction(u, "load").unwrap())
        };
        let [(_, expected), (steps, force)] =
            [quick_or_full(5, 10), 1].map(|planned| run(comm, planned));
        assert!(
            steps[0].1 > 0 && steps[steps.len() - 1].0 == 10.0,
            "{steps:?}"
        );
        assert_relative_eq!(&force[..], &expected[..], max_relative = 1e-8);
    });
}

/// 2 k ln(b/a), with k = 240/√3.
const LIMIT_PRESSURE: f64 = 480.0 / 1.7320508075688772 * LN_2;

/// A quarter of a thick cylinder of radii 100 and 200, perfectly plastic. Its bore is "xmin".
fn cylinder(comm: &Comm, is_locking_free: bool) -> (Model<2>, VectorField<2>, Parameter) {
    let polar = |[r, angle, _]: [f64; 3]| [angle.cos(), angle.sin(), 0.0].map(|x| (100.0 + r) * x);
    let (cell_type, n) = if is_locking_free {
        (CellType::Quad4, 16)
    } else {
        (CellType::Quad9, 8)
    };
    let ring =
        || Ok(MeshData::grid(cell_type, &[n, n], &[100.0, FRAC_PI_2])?.map_coordinates(polar));
    let mut model = Model::new(&Mesh::distribute(comm, ring, Partition::curve()).unwrap()).unwrap();
    let (u, load) = (model.vector_field("u"), model.parameter("load"));
    let steel = |_: &Point<2>| J2Plasticity::new(LinearElastic::new(210e3, 0.3), 240.0, 0.0);
    let solid = if is_locking_free {
        Solid::new(u).locking_free()
    } else {
        Solid::new(u)
    };
    solid.add_plastic(&mut model, Region::ALL, steel).unwrap();
    model.fix(u.component(1), "ymin", 0.0).unwrap();
    model.fix(u.component(0), "ymax", 0.0).unwrap();
    (model, u, load)
}

/// Pushes the bore out by 2, where steps of 0.02 would be cautious.
fn expand(comm: &Comm, planned: usize) -> Vec<(f64, usize)> {
    let (mut model, u, push) = cylinder(comm, false);
    let outwards = |p: &Point<2>| p.parameter(push) / 100.0 * p.position();
    model.fix_with(u, "xmin", outwards).unwrap();
    let mut solver = Solver::new(&model).unwrap();
    let steps = steps_of(&mut solver, &LoadPath::new().leg([(push, 2.0)], planned));
    // A cut carries the pressure times the bore's radius.
    let hoop_force = solver.state().unwrap().reaction(u, "ymin").unwrap()[1];
    assert_relative_eq!(-hoop_force / 100.0, LIMIT_PRESSURE, max_relative = 1e-3);
    steps
}

/// Raises the pressure until the solver gives up.
fn burst(comm: &Comm, smallest: f64) -> Vec<f64> {
    // Plain cells have no limit load: they lock, and carry any pressure at a huge displacement.
    let (mut model, u, pressure) = cylinder(comm, true);
    let outwards = |p: &Point<2>| -p.parameter(pressure) * p.normal();
    model.load(u, "xmin", outwards).unwrap();
    let (mut solver, mut reached) = (Solver::new(&model).unwrap(), Vec::new());
    solver.set_cutback(Cutback::down_to(smallest)).unwrap();
    let outcome = solver.ramp(pressure, 0.0..=250.0, 2, |step| {
        reached.push(step.value());
        Ok(())
    });
    assert!(
        matches!(outcome, Err(Error::Solve(SolveError::GaveUp { .. }))),
        "{outcome:?}"
    );
    assert_abs_diff_eq!(
        reached[reached.len() - 1],
        LIMIT_PRESSURE,
        epsilon = 250.0 * smallest
    );
    reached
}

#[test]
fn perfect_plasticity_ends_at_its_limit_in_the_same_steps_on_any_ranks() {
    on_mpi(quick_or_full(&[2], &[2, 3]), |comm| {
        let alone = comm.alone().unwrap();
        for &planned in quick_or_full(&[10][..], &[10, 1]) {
            assert_eq!(expand(comm, planned), expand(&alone, planned));
        }
        let reached = burst(comm, quick_or_full(0.01, 1e-3));
        if quick_or_full(false, true) {
            assert_eq!(reached, burst(&alone, 1e-3));
        }
    });
}
