//! Contact, cohesion, plasticity, periodicity and checkpoints in one model, whose state is uniform.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use halofem::Error;
use halofem::expr::Vector;
use halofem::fem::Model;
use halofem::mechanics::{Bilinear, Contact, J2Plasticity, LinearElastic, Obstacle, Solid};
use halofem::solve::{LoadPath, Solver};

use super::*;
use crate::folder_jobs::{in_folders, on_root};
use crate::solve::checkpoints_support::kept_checkpoint;

/// A rough plane presses on a plastic layer, which is bonded to a foot, which stands on a rough base.
fn press_drag_and_tear(
    comm: &Comm,
    plan: PlanKind,
    checkpoint: &std::path::Path,
) -> halofem::Result<()> {
    let parts = [
        ("base", 5, [-1.0, 0.0]),
        ("foot", 3, [0.0, 0.5]),
        ("layer", 3, [0.5, 1.5]),
    ]
    .map(|(name, cells, heights)| (name, [evenly(0.0, 1.0, cells), heights.into()]));
    let mut model = Model::<2>::new(&in_stripes(comm, || boxes(&parts), 0.34)?)?;
    let (u, press, shift) = (
        model.vector_field("u"),
        model.parameter("press"),
        model.parameter("shift"),
    );
    let (solid, elastic, rough) = (
        Solid::new(u),
        LinearElastic::new(1000.0, 0.0),
        Contact::default().penalty(1e6),
    );
    solid.add(&mut model, "base", |_| elastic)?;
    solid.add(&mut model, "foot", |_| elastic)?;
    solid.add_plastic(&mut model, "layer", |_| {
        J2Plasticity::new(elastic, 5.0, 500.0)
    })?;
    for (part, _) in &parts {
        model.periodic(u, &[[&format!("{part} xmin"), &format!("{part} xmax")]])?;
    }
    model.fix(u, "base ymin", [0.0; 2])?;
    solid.add_contact(&mut model, ["base ymax", "foot ymin"], rough.friction(2.0))?;
    let bond = solid.add_cohesion(&mut model, ["foot ymax", "layer ymin"], |_| {
        Bilinear::new(1e4, 4.0, 0.02)
    })?;
    let plane = Obstacle::plane([0.0, 1.5], [0.0, -1.0])
        .moved_by(|p| Vector::from([p.parameter(shift), -p.parameter(press)]));
    solid.add_obstacle(&mut model, "layer ymax", plane, rough.friction(0.5))?;

    // The compliances, without the layer's in compression and the bond's in shear.
    let (normal, shear) = (1.5e-3 + 1e-4 + 2e-6, 2.5 / 500.0 + 2e-6);
    // The layer yields at a pressure of 5, and has a plastic strain of 0.0175 at 22.5.
    let unloaded = |pressure: f64| 0.04 - (22.5 - pressure) / 1000.0 + pressure * normal;
    let path = LoadPath::new()
        .leg([(press, 5.0 * (normal + 1e-3))], 1)
        .leg([(press, unloaded(22.5))], 1)
        .leg([(press, unloaded(2.0))], 1)
        .leg([(shift, shear + 1e-4)], 1)
        .leg([(shift, shear + 1e-4 + 0.01)], 1)
        .leg([(press, unloaded(10.0))], 1)
        .dissipating_leg([(shift, 0.1)], 0.004, 3);
    on_root(comm, || drop(std::fs::remove_file(checkpoint)));
    for pause in [5, 8] {
        let mut solver = Solver::with_plan(&model, plan)?;
        solver.resume(checkpoint)?;
        let paused = solver.follow(&path, |step| match step.number() == pause {
            true => step.save(checkpoint).and(Err(Error::other("paused"))),
            false => Ok(()),
        });
        assert_eq!(paused.unwrap_err(), Error::other("paused"));
    }
    // The kept one was saved at the same step, so the model and the path must not change.
    for file in [
        checkpoint,
        &kept_checkpoint().with_file_name("contact-format-1.checkpoint"),
    ] {
        let mut solver = Solver::with_plan(&model, plan)?;
        assert!(solver.resume(file)?);
        solver.follow(&path, |_| Ok(()))?;

        // The foot creeps by 4e-6 of the period, which leaves that much of the base uncovered.
        let (ledger, state) = (solver.ledger()?, solver.state()?);
        assert_relative_eq!(
            state.reaction(u, "base ymin")?[..],
            [-1.6, 10.0][..],
            max_relative = 1e-4
        );
        assert_relative_eq!(
            state.integral(&bond.dissipated)?,
            0.012,
            max_relative = 1e-4
        );
        let opening = 4e-4 + 0.6 * (0.01 - 4e-4);
        assert_relative_eq!(
            state.parameter(shift)?,
            0.01 + 1.6 * shear + opening,
            max_relative = 1e-4
        );
        assert_relative_eq!(
            ledger.dissipated,
            5.0 * 0.0175 + 0.01 + 0.012,
            max_relative = 1e-4
        );
        assert_abs_diff_eq!(ledger.imbalance(), 0.0, epsilon = 1e-5 * ledger.work);
    }
    Ok(())
}

#[test]
fn a_plastic_layer_is_pressed_dragged_and_torn_off_with_two_restarts() {
    in_folders(quick_or_full(&[3], &[1, 2, 3]), |comm, folder| {
        for &plan in quick_or_full(&PLANS[..1], &PLANS) {
            press_drag_and_tear(comm, plan, &folder.join("saved")).unwrap();
        }
    });
}
