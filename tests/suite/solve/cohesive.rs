//! Solves with bonds that break.

use std::path::Path;

use approx::assert_abs_diff_eq;
use halofem::Error;
use halofem::comm::Comm;
use halofem::error::SolveError;
use halofem::fem::{Model, Parameter, Region, VectorField};
use halofem::mechanics::{Bilinear, J2Plasticity, LinearElastic, Solid};
use halofem::plan::PlanKind;
use halofem::solve::{LoadPath, Solver};
use nalgebra::Matrix3;

use super::rank_counts;
use crate::folder_jobs::{in_folders, on_root};
use crate::launch::quick_or_full;
use crate::mechanics::cohesive::{FACES, two_blocks};
use crate::petsc::problems::with_options;
use crate::plan::PLANS;

/// An elastic block hangs on a bond alone, and is pulled by its top. Its stiffness is 1000.
fn pull(comm: &Comm, plan: PlanKind, checkpoint: &Path) -> halofem::Result<()> {
    let mut model = Model::<3>::new(&two_blocks(comm, 3, Matrix3::identity()))?;
    let (u, lift) = (model.vector_field("u"), model.parameter("lift"));
    let solid = Solid::new(u);
    solid.add(&mut model, "upper", |_| LinearElastic::new(1000.0, 0.0))?;
    let bond = solid.add_cohesion(&mut model, FACES, |_| Bilinear::new(1e4, 10.0, 0.5))?;
    model.fix(u, "lower", [0.0; 3])?;
    model.fix(u, "top", [0.0 * lift, 1.0 * lift, 0.0 * lift])?;
    // The lift is the bond's opening plus the block's stretch.
    let stages = [
        [0.0505 + 0.005, 5.0, 0.25],
        [0.02525 + 0.0025, 2.5, 0.25],
        [0.07525 + 0.0025, 2.5, 0.375],
    ];
    for (stage, [end, force, dissipated]) in stages.into_iter().enumerate() {
        let mut solver = Solver::with_plan(&model, plan)?;
        if stage > 0 {
            solver.restore(checkpoint)?;
        }
        solver.follow(&LoadPath::new().leg([(lift, end)], 3), |step| {
            step.save(checkpoint)
        })?;
        let state = solver.state()?;
        assert_abs_diff_eq!(state.reaction(u, "top")?[1], force, epsilon = 1e-8);
        assert_abs_diff_eq!(state.reaction(u, Region::ALL)?[1], 0.0, epsilon = 1e-8);
        assert_abs_diff_eq!(
            state.integral(&bond.dissipated)?,
            dissipated,
            epsilon = 1e-9
        );
        state.write_vtu(checkpoint.with_extension("vtu"))?;
    }
    Ok(())
}

/// The same block with a twentieth of that stiffness, which makes it snap back. It is pulled by its top's
/// displacement or by a force.
fn bar(comm: &Comm, by_force: bool) -> halofem::Result<(Model<2>, VectorField<2>, Parameter)> {
    let mut model = Model::<2>::new(&two_blocks(comm, 2, Matrix3::identity()))?;
    let (u, pull) = (model.vector_field("u"), model.parameter("pull"));
    let solid = Solid::new(u);
    solid.add(&mut model, "upper", |_| LinearElastic::new(50.0, 0.0))?;
    solid.add_cohesion(&mut model, FACES, |_| Bilinear::new(1e4, 10.0, 0.5))?;
    model.fix(u, "lower", [0.0; 2])?;
    model.fix(u.component(0), "top", 0.0)?;
    if by_force {
        // Otherwise one corner could let go before the other.
        let top = model.global("top");
        model.tie_to(u.component(1), "top", top)?;
        model.load(top, Region::GLOBAL, |p| p.parameter(pull))?;
    } else {
        model.fix(u.component(1), "top", pull)?;
    }
    Ok((model, u, pull))
}

fn snap_back(comm: &Comm, plan: PlanKind, checkpoint: &Path) -> halofem::Result<()> {
    let (model, u, pull) = bar(comm, false)?;
    // The last energy does not divide the toughness.
    for (energy, planned) in [(0.05, 10), (0.5, 1), (0.12, 4)] {
        let (path, mut curve) = (
            LoadPath::new().dissipating_leg([(pull, 0.3)], energy, 99),
            Vec::new(),
        );
        on_root(comm, || drop(std::fs::remove_file(checkpoint)));
        // Each step is a run of its own, resumed from the one before.
        let ledger = loop {
            let mut solver = Solver::with_plan(&model, plan)?;
            solver.resume(checkpoint)?;
            let outcome = solver.follow(&path, |step| {
                let (force, ledger) = (-step.reaction(u, "lower")?[1], step.ledger()?);
                assert_abs_diff_eq!(ledger.imbalance(), 0.0, epsilon = 1e-8);
                curve.push([step.value(), force, step.time()]);
                step.save(checkpoint)?;
                if energy == 0.12 {
                    Err(Error::other("paused"))
                } else {
                    Ok(())
                }
            });
            match outcome {
                Ok(_) => break solver.ledger()?,
                Err(error) => assert_eq!(error, Error::other("paused")),
            }
        };
        let peak = curve.iter().position(|row| row[1] > 9.99).unwrap();
        let broken = peak + curve[peak..].iter().position(|row| row[1] < 0.01).unwrap();
        let (rest, falling, end) = (
            &curve[0],
            &curve[peak + 1..=broken],
            &curve[curve.len() - 1],
        );
        let peak = &curve[peak];
        let corners = [rest, peak, &falling[falling.len() - 1], end].map(|[u, t, _]| [*u, *t]);
        let expected = [[0.0, 0.0], [0.201, 10.0], [0.1, 0.0], [0.3, 0.0]];
        assert_abs_diff_eq!(
            corners.as_flattened(),
            expected.as_flattened(),
            epsilon = 1e-8
        );
        for (step, &[end, force, _]) in (1..).zip(falling) {
            assert_abs_diff_eq!(end, 0.1 + 0.0101 * force, epsilon = 1e-8);
            let dissipated = (f64::from(step) * energy).min(0.5);
            assert_abs_diff_eq!(force, 10.0 - 20.0 * dissipated, epsilon = 1e-6);
        }
        assert!(falling.len() >= planned && curve.is_sorted_by(|a, b| a[2] < b[2]));
        assert_eq!(end[2], 1.0);
        assert_abs_diff_eq!(
            &[ledger.work, ledger.dissipated][..],
            &[0.5; 2][..],
            epsilon = 1e-8
        );
    }

    // Displacement control jumps over it, and the ledger shows the loss.
    let mut solver = Solver::with_plan(&model, plan)?;
    let path = LoadPath::new()
        .leg([(pull, 0.2)], 1)
        .leg([(pull, 0.202)], 1);
    assert_eq!(solver.follow(&path, |_| Ok(()))?.cutbacks, 0);
    let (ledger, force) = (solver.ledger()?, 0.2 / 0.0201);
    assert_abs_diff_eq!(
        ledger.imbalance(),
        force * 0.202 / 2.0 - 0.5,
        epsilon = 1e-9
    );

    let (model, u, pull) = bar(comm, true)?;
    let mut solver = Solver::with_plan(&model, plan)?;
    solver.follow(
        &LoadPath::new().dissipating_leg([(pull, 50.0)], 0.1, 4),
        |_| Ok(()),
    )?;
    let state = solver.state()?;
    assert_abs_diff_eq!(state.parameter(pull)?, 2.0, epsilon = 1e-7);
    assert_abs_diff_eq!(state.value_at(u, [0.0, 1.0])?[1], 0.1202, epsilon = 1e-8);
    assert_abs_diff_eq!(solver.ledger()?.imbalance(), 0.0, epsilon = 1e-8);
    Ok(())
}

/// The block yields first, and must unload for the bond to soften.
fn yield_and_snap_back(comm: &Comm, plan: PlanKind) -> halofem::Result<()> {
    let mut model = Model::<2>::new(&two_blocks(comm, 2, Matrix3::identity()))?;
    let (u, pull) = (model.vector_field("u"), model.parameter("pull"));
    let (solid, elastic) = (Solid::new(u), LinearElastic::new(50.0, 0.0));
    solid.add_plastic(&mut model, "upper", |_| {
        J2Plasticity::new(elastic, 8.0, 20.0)
    })?;
    let bond = solid.add_cohesion(&mut model, FACES, |_| Bilinear::new(1e4, 10.0, 0.5))?;
    model.fix(u, "lower", [0.0; 2])?;
    model.fix(u.component(0), "upper", 0.0)?;
    model.fix(u.component(1), "top", pull)?;
    let (mut solver, mut softening) = (Solver::with_plan(&model, plan)?, 0);
    solver.follow(
        &LoadPath::new().dissipating_leg([(pull, 0.4)], 0.07, 99),
        |step| {
            let (force, lost) = (
                step.reaction(u, "top")?[1],
                step.integral(&bond.dissipated)?,
            );
            if lost > 1e-6 {
                assert_abs_diff_eq!(force, 10.0 - 20.0 * lost, epsilon = 1e-7);
                softening += usize::from(force > 0.01);
            }
            Ok(())
        },
    )?;
    assert!(softening >= 6, "{softening}");
    assert_abs_diff_eq!(
        solver.state()?.integral(&bond.dissipated)?,
        0.5,
        epsilon = 1e-9
    );
    Ok(())
}

/// A leg whose steps are lost in rounding ends all the same.
fn dissipate_next_to_nothing(comm: &Comm) -> halofem::Result<()> {
    let (model, _, pull) = bar(comm, false)?;
    let (mut solver, path) = (
        Solver::new(&model)?,
        LoadPath::new().dissipating_leg([(pull, 0.3)], 1e-14, 2),
    );
    let outcome = solver.follow(&path, |step| {
        assert!(step.number() < 200);
        Ok(())
    });
    assert!(matches!(
        outcome,
        Ok(_) | Err(Error::Solve(SolveError::GaveUp { .. }))
    ));
    assert_abs_diff_eq!(solver.state()?.parameter(pull)?, 0.201, epsilon = 1e-9);
    Ok(())
}

fn refuse_bad_legs(comm: &Comm) -> halofem::Result<()> {
    let (mut model, _, pull) = bar(comm, false)?;
    let refusal = |model: &Model<2>, path: LoadPath| {
        let outcome = Solver::new(model).and_then(|mut solver| solver.follow(&path, |_| Ok(())));
        outcome.unwrap_err().to_string()
    };
    let leg = |pull, energy| LoadPath::new().dissipating_leg([(pull, 1.0)], energy, 5);
    for energy in [0.0, -1.0, f64::NAN] {
        assert!(refusal(&model, leg(pull, energy)).contains("a positive and finite energy"));
    }
    assert!(
        refusal(&model, LoadPath::new().dissipating_leg([], 1.0, 5)).contains("names no parameter")
    );
    for option in ["-snes_linesearch_type=cp", "-snes_mf_operator"] {
        let message = with_options(option, || refusal(&model, leg(pull, 0.1)));
        assert!(message.contains("leave out the options"), "{message}");
    }
    model = Model::new(model.mesh())?;
    let (heat, level) = (model.scalar_field("heat"), model.parameter("level"));
    model.energy(Region::ALL, |p| {
        (p.value(heat) - p.parameter(level)).powi(2)
    })?;
    assert!(refusal(&model, leg(level, 0.1)).contains("nothing in the model dissipates"));
    Ok(())
}

#[test]
fn a_bond_softens_snaps_back_and_keeps_its_damage_in_a_checkpoint() {
    in_folders(rank_counts(), |comm, folder| {
        for &plan in quick_or_full(&PLANS[usize::from(comm.size() == 1)..][..1], &PLANS) {
            yield_and_snap_back(comm, plan).unwrap();
            pull(comm, plan, &folder.join("bond")).unwrap();
            snap_back(comm, plan, &folder.join("bar")).unwrap();
        }
        dissipate_next_to_nothing(comm).unwrap();
        refuse_bad_legs(comm).unwrap();
    });
}
