//! Bounded, irreversible and staggered fields.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use halofem::Result;
use halofem::comm::Comm;
use halofem::expr::Scalar;
use halofem::fem::{Model, Parameter, Point, Region, ScalarField};
use halofem::mesh::{CellType, Entities, Mesh, MeshData, Partition};
use halofem::plan::PlanKind;
use halofem::solve::{LoadPath, Solver};

use super::rank_counts;
use crate::launch::on_mpi;
use crate::plan::PLANS;

fn strip(comm: &Comm, cells: usize) -> Result<Mesh> {
    let data = || MeshData::grid(CellType::Quad4, &[cells, 1], &[1.0, 1.0]);
    Mesh::distribute(comm, data, Partition::curve())
}

/// Under unit tension, held at both ends, and loaded evenly.
fn string(comm: &Comm) -> Result<(Model<2>, ScalarField, Parameter)> {
    let mut model = Model::new(&strip(comm, 16)?)?;
    let (w, load) = (model.scalar_field("w"), model.parameter("load"));
    model.energy(Region::ALL, |p| 0.5 * p.grad(w).norm_squared())?;
    model.load(w, Region::ALL, |p| p.parameter(load))?;
    model.fix(w, "xmin", 0.0)?;
    model.fix(w, "xmax", 0.0)?;
    Ok((model, w, load))
}

/// A load of 32 makes it meet a ceiling at 1 from x = 1/4 on, after the parabola 8x - 16x².
fn press_on_ceiling(comm: &Comm, plan: PlanKind, is_irreversible: bool) -> Result<()> {
    let (model, w, load) = string(comm)?;
    let mut solver = Solver::with_plan(&model, plan)?;
    solver.set_bounds(w, f64::NEG_INFINITY..=1.0)?;
    if is_irreversible {
        solver.set_irreversible(w)?;
    }
    let heights = |solver: &mut Solver| {
        let state = solver.state().unwrap();
        [0.125, 0.25, 0.5].map(|x| state.value_at(w, [x, 0.5]).unwrap())
    };
    let pressed = [0.75, 1.0, 1.0];
    solver.ramp(load, 0.0..=32.0, 2, |_| Ok(()))?;
    assert_abs_diff_eq!(heights(&mut solver)[..], pressed[..], epsilon = 1e-9);
    solver.ramp(load, 32.0..=4.0, 1, |_| Ok(()))?;
    let relieved = if is_irreversible {
        pressed
    } else {
        [0.21875, 0.375, 0.5]
    };
    assert_abs_diff_eq!(heights(&mut solver)[..], relieved[..], epsilon = 1e-9);
    if !is_irreversible {
        solver.set_bounds(w, f64::NEG_INFINITY..=f64::INFINITY)?;
        solver.ramp(load, 4.0..=32.0, 1, |_| Ok(()))?;
        assert_abs_diff_eq!(
            heights(&mut solver)[..],
            [1.75, 3.0, 4.0][..],
            epsilon = 1e-9
        );
    }
    Ok(())
}

/// The AT1 model of a bar is elastic up to √(3 G E / 8ℓ), and its crack takes G (1 + 3h / 8ℓ).
fn break_bar(comm: &Comm, plan: PlanKind) -> Result<()> {
    let (cells, spread, young, toughness) = (101, 0.05, 200.0, 0.02);
    let cell = 1.0 / cells as f64;
    let is_middle = |[x, ..]: [f64; 3]| (x - 0.5).abs() < cell / 2.0;
    let mesh = strip(comm, cells)?.with_group("middle", Entities::Cells, is_middle)?;
    let mut model = Model::<2>::new(&mesh)?;
    let (u, d, pull) = (
        model.scalar_field("u"),
        model.scalar_field("d"),
        model.parameter("pull"),
    );
    let crack = |p: &Point<2>| -> Scalar {
        3.0 / 8.0 * toughness * (p.value(d) / spread + spread * p.grad(d).norm_squared())
    };
    model.energy(Region::ALL, |p| {
        let intact = (1.0 - p.value(d)).powi(2) + 1e-9;
        intact * young / 2.0 * p.grad(u).norm_squared() + crack(p)
    })?;
    // A slight flaw chooses the place.
    model.energy("middle", |p| -1e-3 * crack(p))?;
    let crack = model.expression(Region::ALL, crack)?;
    model.fix(u, "xmin", 0.0)?;
    model.fix(u, "xmax", 1.0 * pull)?;
    let mut solver = Solver::with_plan(&model, plan)?;
    solver.set_bounds(d, 0.0..=1.0)?;
    solver.set_irreversible(d)?;
    solver.set_staggered(d)?;

    let strength = (3.0 * toughness * young / (8.0 * spread)).sqrt();
    let legs = [0.99, 1.01, 3.0, 0.0].map(|share| [(pull, share * strength / young)]);
    let path = legs
        .into_iter()
        .fold(LoadPath::new(), |path, leg| path.leg(leg, 1));
    let mut found = Vec::new();
    solver.follow(&path, |step| {
        if step.is_planned() {
            found.push((step.reaction(u, "xmax")?, step.integral(&crack)?));
        }
        Ok(())
    })?;
    let [elastic, snapped, open, closed] = found.try_into().unwrap();
    assert_relative_eq!(elastic.0, 0.99 * strength, max_relative = 1e-7);
    assert_eq!(elastic.1, 0.0);
    assert!(snapped.0 < 0.05 * strength, "{snapped:?}");
    let effective = toughness * (1.0 + 3.0 * cell / (8.0 * spread));
    assert_relative_eq!(open.1, effective, max_relative = 5e-3);
    assert_relative_eq!(closed.1, open.1, max_relative = 1e-9);
    Ok(())
}

#[test]
fn a_string_meets_an_obstacle_and_leaves_it_unless_it_is_irreversible() {
    on_mpi(rank_counts(), |comm| {
        for plan in PLANS {
            press_on_ceiling(comm, plan, false).unwrap();
            press_on_ceiling(comm, plan, true).unwrap();
        }
    });
}

#[test]
fn a_damaging_bar_has_the_strength_and_the_crack_energy_of_its_model() {
    on_mpi(rank_counts(), |comm| {
        for plan in PLANS {
            break_bar(comm, plan).unwrap();
        }
    });
}

#[test]
fn bounds_that_cannot_hold_are_refused() {
    #[track_caller]
    fn refused<T>(outcome: Result<T>, words: &str) {
        let message = outcome.map(drop).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    on_mpi(&[2], |comm| {
        let (model, w, load) = string(comm).unwrap();
        let mut solver = Solver::new(&model).unwrap();
        refused(
            solver.set_bounds(w, 1.0..=0.0),
            "no number is between 1 and 0",
        );
        refused(solver.set_bounds(w, 0.0..=f64::NAN), "no number is between");
        refused(solver.set_bounds(w, 0.0..=comm.rank() as f64), "the bounds");
        solver.ramp(load, 0.0..=8.0, 1, |_| Ok(())).unwrap();
        solver.set_irreversible(w).unwrap();
        refused(solver.set_bounds(w, 0.0..=0.5), "above its range");
        // The range that was refused has left no trace.
        solver.ramp(load, 8.0..=16.0, 1, |_| Ok(())).unwrap();
        let top = solver.state().unwrap().value_at(w, [0.5, 0.5]).unwrap();
        assert_abs_diff_eq!(top, 2.0, epsilon = 1e-9);

        let mut model = Model::<2>::new(&strip(comm, 4).unwrap()).unwrap();
        let w = model.scalar_field("w");
        let spring = |p: &Point<2>| p.grad(w).norm_squared() + p.value(w).powi(2);
        model.energy(Region::ALL, spring).unwrap();
        let pairs = [["xmin", "xmax"]];
        model.periodic_with(w, &pairs, |p| p.position()[0]).unwrap();
        let mut solver = Solver::new(&model).unwrap();
        solver.set_bounds(w, 0.0..=1.0).unwrap();
        refused(solver.solve(), "periodic with a trend");
    });
}
