//! Runs that go on from checkpoints.

use std::path::Path;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use halofem::Error;
use halofem::comm::{Comm, Op};
use halofem::error::SolveError;
use halofem::expr::Scalar;
use halofem::fem::{Model, Point, Region};
use halofem::mesh::{CellType, Mesh, MeshData, Partition, Series};
use halofem::plan::PlanKind;
use halofem::solve::{Cutback, LoadPath, Solver, Step};

use super::checkpoints_format::{Cursor, tables, take_apart};
use super::checkpoints_support::*;
use super::rank_counts;
use crate::allocator::measure;
use crate::folder_jobs::*;
use crate::launch::quick_or_full;
use crate::mesh::vtu::array;
use crate::plan::PLANS;

#[test]
fn a_cylinder_saved_on_three_ranks_unloads_and_reloads_alike_on_two_and_five() {
    when_launched(|comm, folder, orders| {
        let (checkpoint, curve) = (folder.join("cylinder"), folder.join("curve.json"));
        let (divisions, accuracy) = quick_or_full((3, 1e-2), (8, 1e-3));
        let go_on = |mut cylinder: Cylinder| {
            let (path, mut pressures) = (cylinder.unloading_and_reloading(), Vec::new());
            pressures.push(pressure(&cylinder.solver.state().unwrap(), cylinder.u));
            let note = |step: &Step<'_>| {
                pressures.push(pressure(step, cylinder.u));
                Ok(())
            };
            cylinder.solver.follow(&path, note).unwrap();
            pressures
        };
        if orders == "save" {
            let mut cylinder =
                Cylinder::new(comm, divisions, Partition::default(), PlanKind::Exchange);
            cylinder
                .solver
                .follow(&cylinder.loading(), |_| Ok(()))
                .unwrap();
            cylinder.solver.save(&checkpoint).unwrap();
            let pressures = go_on(cylinder);
            let limit = 2.0 * 240.0 / 3.0_f64.sqrt() * 2.0_f64.ln();
            assert_relative_eq!(*pressures.last().unwrap(), limit, max_relative = accuracy);
            assert!(
                pressures[2] < 0.6 * pressures[0],
                "it did not unload: {pressures:?}"
            );
            return on_root(comm, || {
                std::fs::write(&curve, serde_json::to_vec(&pressures).unwrap()).unwrap()
            });
        }
        let expected: Vec<f64> = serde_json::from_slice(&std::fs::read(&curve).unwrap()).unwrap();
        let stripes = Partition::by_centre(|[x, ..]| (x / 20.0) as usize % comm.size());
        let ways = PLANS.into_iter().zip([stripes, Partition::curve()]);
        for (plan, partition) in ways.skip(quick_or_full(comm.size() / 5, 0)) {
            let mut cylinder = Cylinder::new(comm, divisions, partition, plan);
            cylinder.solver.restore(&checkpoint).unwrap();
            assert_relative_eq!(go_on(cylinder)[..], expected[..], max_relative = 1e-9);
        }
    });
    let folder = tempfile::tempdir().unwrap();
    run(3, folder.path(), "save");
    run(2, folder.path(), "restore");
    run(5, folder.path(), "restore");
}

/// That the file has the bar at this strain, and had it at `before` a step earlier.
fn check_bar(file: &Path, before: f64, strain: f64) {
    let file = std::fs::read(file).unwrap();
    let mesh = &take_apart(&file)[0];
    let (positions, tables) = (Cursor(&mesh.body[16..]).rows(), tables(&file));
    assert_eq!((positions.len(), tables.len()), (12, 3));
    let lateral =
        -POISSON * BAR.stress(strain, strain) / BAR.young - BAR.plastic_strain(strain) / 2.0;
    for (id, x) in positions {
        let expected = [strain * x[0], lateral * x[1], lateral * x[2]];
        assert_abs_diff_eq!(
            tables["field \"u\""][&id][..],
            expected[..],
            epsilon = 1e-12
        );
    }
    let flow = [1.0, 0.0, 0.0, 0.0, -0.5, 0.0, 0.0, 0.0, -0.5];
    for (name, point) in [
        ("plastic strain", &flow[..]),
        ("equivalent plastic strain", &[1.0]),
    ] {
        let at = |strain| {
            point
                .repeat(8)
                .into_iter()
                .map(move |x| x * BAR.plastic_strain(strain))
        };
        let expected: Vec<_> = at(before).chain(at(strain)).collect();
        for cell in [0, 1] {
            let row = &tables[&format!("history \"{name}\" of hex8")][&cell];
            assert_abs_diff_eq!(row[..], expected[..], epsilon = 1e-12);
        }
    }
}

#[test]
fn the_kept_checkpoint_of_format_1_holds_the_closed_form_and_its_run_goes_on() {
    in_folders(rank_counts(), |comm, _| {
        check_bar(kept_checkpoint(), 0.01, 0.015);
        for plan in PLANS {
            let (model, u, strain) = BAR.pulled(&spread(comm, two_cells()));
            let (mut solver, mut steps) = (Solver::with_plan(&model, plan).unwrap(), Vec::new());
            assert_eq!(solver.resume(kept_checkpoint()), Ok(true));
            assert_relative_eq!(
                stress(&solver.state().unwrap(), u),
                1.4,
                max_relative = 1e-9
            );
            let note = |step: &Step<'_>| {
                steps.push([step.number() as f64, step.time(), stress(step, u)]);
                Ok(())
            };
            solver.follow(&kept_path(strain), note).unwrap();
            let expected = [[4.0, 1.0, 1.6], [5.0, 1.5, 0.8], [6.0, 2.0, 0.0]];
            assert_abs_diff_eq!(
                steps.as_flattened(),
                expected.as_flattened(),
                epsilon = 1e-9
            );
        }
    });
}

#[test]
fn two_cells_on_seven_ranks_are_solved_written_and_saved_whichever_ranks_are_empty() {
    in_folders(&[7], |comm, folder| {
        let (checkpoint, picture) = (folder.join("bar"), folder.join("bar.vtu"));
        let meshes = [Partition::default(), Partition::from_parts([5, 2])]
            .map(|partition| Mesh::distribute(comm, || Ok(two_cells()), partition).unwrap());
        assert!(comm.rank() > 0 || meshes[1].node_ids().is_empty());
        for (index, plan) in PLANS.into_iter().enumerate() {
            let (model, u, strain) = BAR.pulled(&meshes[index]);
            let mut solver = Solver::new(&model).unwrap();
            solver
                .ramp(strain, 0.0..=0.02, 2, |step| step.save(&checkpoint))
                .unwrap();
            check_bar(&checkpoint, 0.01, 0.02);
            let state = solver.state().unwrap();
            let own = state
                .values(u)
                .unwrap()
                .iter()
                .fold(0.0, |most, u| u[0].max(most));
            assert_relative_eq!(
                comm.all_reduce_value(own, Op::Max).unwrap(),
                0.04,
                max_relative = 1e-12
            );
            state.write_vtu(&picture).unwrap();
            let written = array::<f64>(&std::fs::read_to_string(&picture).unwrap(), "u");
            assert_relative_eq!(
                written.into_iter().fold(0.0, f64::max),
                0.04,
                max_relative = 1e-12
            );

            let (model, u, strain) = BAR.pulled(&meshes[1 - index]);
            let mut solver = Solver::with_plan(&model, plan).unwrap();
            solver.restore(&checkpoint).unwrap();
            solver.ramp(strain, 0.02..=0.016, 1, |_| Ok(())).unwrap();
            assert_relative_eq!(
                stress(&solver.state().unwrap(), u),
                0.8,
                max_relative = 1e-9
            );
        }
    });
}

/// A program of several calls, which ends after so many steps. Returns each one's time and stress.
fn program(comm: &Comm, checkpoint: &Path, step_limit: usize) -> Vec<f64> {
    let (model, u, strain) = BAR.pulled(&spread(comm, two_cells()));
    let (mut solver, mut curve) = (Solver::new(&model).unwrap(), Vec::new());
    let mut note = |step: &Step<'_>| {
        curve.extend([step.time(), stress(step, u)]);
        step.save(checkpoint)?;
        match curve.len() / 2 < step_limit {
            true => Ok(()),
            false => Err(halofem::Error::other("out of time")),
        }
    };
    let mut calls = || {
        solver.resume(checkpoint)?;
        solver.set_parameter(strain, 0.01)?;
        solver.solve()?;
        solver.ramp(strain, 0.01..=0.02, 2, &mut note)?;
        let back = LoadPath::new().automatic_leg([(strain, 0.012)], 0.25, 0.1..=0.5);
        solver.follow(&back, &mut note)
    };
    let error = calls().err();
    assert!(
        error
            .as_ref()
            .is_none_or(|error| error.to_string() == "out of time"),
        "{error:?}"
    );
    curve
}

fn one_program_serves_for_every_restart(comm: &Comm, folder: &Path) {
    let expected = [[0.5, 1.4], [1.0, 1.6], [1.25, 1.2], [1.75, 0.4], [2.0, 0.0]];
    let whole = program(comm, &folder.join("whole"), usize::MAX);
    assert_abs_diff_eq!(&whole[..], expected.as_flattened(), epsilon = 1e-9);
    let in_steps: Vec<_> = (0..6)
        .flat_map(|_| program(comm, &folder.join("steps"), 1))
        .collect();
    assert_abs_diff_eq!(&in_steps[..], expected.as_flattened(), epsilon = 1e-9);
}

fn a_replay_matches_the_saved_run_and_spoils_nothing(comm: &Comm, folder: &Path) {
    let (job, preload, frames) = (
        folder.join("job"),
        folder.join("preload"),
        folder.join("job.pvd"),
    );
    // Two cases from one preload. The step after `last_saved` is written, and then the run dies.
    let run = |first_strain: f64, last_saved: usize| {
        let (model, u, strain) = BAR.pulled(&spread(comm, two_cells()));
        let (mut solver, mut steps, mut ends) = (Solver::new(&model)?, 0, Vec::new());
        let mut series = match solver.resume(&job)? {
            true => Series::resume(comm, &frames, solver.time())?,
            false => Series::create(comm, &frames)?,
        };
        solver.set_parameter(strain, first_strain)?;
        solver.solve()?;
        solver.save(&preload)?;
        solver.ramp(strain, 0.01..=0.02, 4, |step| {
            step.add_to(&mut series)?;
            steps += 1;
            if steps <= last_saved {
                step.save(&job)
            } else {
                Err(Error::other("killed"))
            }
        })?;
        ends.push(stress(&solver.state()?, u));
        solver.restore(&preload)?;
        solver.ramp(strain, 0.01..=0.008, 1, |_| Ok(()))?;
        ends.push(stress(&solver.state()?, u));
        Ok::<_, Error>((ends, series.times().len()))
    };
    assert_eq!(run(0.01, 2), Err(Error::other("killed")));
    assert_eq!(run(0.011, 9), Err(SolveError::OtherPath { call: 1 }.into()));
    let (ends, frame_count) = run(0.01, 9).unwrap();
    assert_abs_diff_eq!(&ends[..], &[1.6, 0.8][..], epsilon = 1e-9);
    assert_eq!(frame_count, 4);
}

fn a_failed_call_is_tried_again_with_the_parameters_that_were_set(comm: &Comm, folder: &Path) {
    let run = |is_disk_full: bool| {
        let (mut model, u, strain) = BAR.pulled(&spread(comm, two_cells()));
        let (poison, file) = (model.parameter("poison"), folder.join("failed"));
        model.load(u.component(0), "xmax", |p| (1.0 - p.parameter(poison)).ln())?;
        let mut solver = Solver::new(&model)?;
        solver.set_cutback(Cutback::OFF)?;
        solver.resume(&file)?;
        let write = |_: &Step<'_>| {
            if is_disk_full {
                Err(Error::other("full"))
            } else {
                Ok(())
            }
        };
        if let Err(error) = solver.ramp(strain, 0.0..=0.02, 2, write) {
            return solver.save(&file).and(Err(error));
        }
        solver.set_guess(u, |[x, ..]| [x; 3])?;
        solver.set_parameter(poison, 3.0)?;
        assert!(solver.solve().is_err());
        solver.save(&file)?;
        assert!(solver.solve().is_err());
        Ok(stress(&solver.state()?, u))
    };
    assert_eq!(run(true), Err(Error::other("full")));
    for _ in 0..2 {
        assert_abs_diff_eq!(run(false).unwrap(), 1.6, epsilon = 1e-9);
    }
}

fn a_released_bar_keeps_its_plastic_strain(comm: &Comm) {
    let (mut model, u, _) = BAR.loose(&spread(comm, two_cells()));
    let (heat, warmth) = (model.scalar_field("heat"), model.parameter("warmth"));
    model
        .energy(Region::ALL, |p| {
            (p.value(heat) - p.parameter(warmth)).powi(2)
        })
        .unwrap();
    let mut solver = Solver::new(&model).unwrap();
    solver.set_parameter(warmth, 3.0).unwrap();
    assert_eq!(
        solver.restore_into_changed_model(kept_checkpoint()),
        Ok(Vec::new())
    );
    solver.solve().unwrap();
    let state = solver.state().unwrap();
    let values = state
        .values(u)
        .unwrap()
        .into_iter()
        .zip(state.values(heat).unwrap());
    for ((u, heat), x) in values.zip(model.mesh().coordinates()) {
        assert_abs_diff_eq!(u[0], BAR.plastic_strain(0.015) * x[0], epsilon = 1e-10);
        assert_abs_diff_eq!(heat, 3.0, epsilon = 1e-10);
    }

    let mut model = Model::<3>::new(model.mesh()).unwrap();
    let u = model.vector_field("u");
    model
        .energy(Region::ALL, |p| p.value(u).norm_squared())
        .unwrap();
    let left_out = Solver::new(&model)
        .unwrap()
        .restore_into_changed_model(kept_checkpoint());
    let expected = [
        "parameter \"strain\"",
        "history \"equivalent plastic strain\" of hex8",
        "history \"plastic strain\" of hex8",
    ];
    assert_eq!(left_out.unwrap(), expected);
}

/// Each unknown equals its own history, which grows by something else at each step.
fn every_kind_of_unknown_and_history_is_kept(comm: &Comm, checkpoint: &Path) {
    let build = |partition| {
        let data =
            || MeshData::grid(CellType::Quad4, &[3, 3], &[3.0, 3.0])?.with_cell_group("low", 0..3);
        let mut model = Model::<2>::new(&Mesh::distribute(comm, data, partition).unwrap()).unwrap();
        let (ring, total) = (model.scalar_field("ring"), model.global("total"));
        let [part, skin] = [("part", "low"), ("skin", "xmax")]
            .map(|(name, group)| model.scalar_field_on(name, group).unwrap());
        let regions = [Region::ALL, "low".into(), "xmax".into(), Region::GLOBAL];
        for (field, region) in [ring, part, skin, total].into_iter().zip(&regions) {
            let sum = model.history("sum", region, |_| Scalar::from(1.0)).unwrap();
            let gain = |p: &Point<'_, 2>| {
                if *region == Region::GLOBAL {
                    2.0.into()
                } else {
                    p.position()[1]
                }
            };
            model.update(sum, |p| p.previous(sum) + gain(p)).unwrap();
            model
                .energy(region, |p| (p.value(field) - p.previous(sum)).powi(2))
                .unwrap();
        }
        model.periodic(ring, &[["xmin", "xmax"]]).unwrap();
        (
            Solver::new(&model).unwrap(),
            model,
            [ring, part, skin],
            total,
        )
    };
    let (mut solver, ..) = build(Partition::curve());
    solver
        .follow(&LoadPath::new().hold(2), |step| step.save(checkpoint))
        .unwrap();
    let columns = Partition::by_centre(|[x, ..]| (x as usize + 1) % comm.size());
    let (mut solver, model, fields, total) = build(columns);
    let kept = kept_checkpoint().with_file_name("kinds-format-1.checkpoint");
    for (file, steps) in [
        (Some(checkpoint), 1.0),
        (None, 2.0),
        (Some(&kept), 1.0),
        (None, 2.0),
    ] {
        file.inspect(|file| solver.restore(file).unwrap());
        let state = solver.state().unwrap();
        assert_abs_diff_eq!(
            state.global(total).unwrap(),
            1.0 + 2.0 * steps,
            epsilon = 1e-9
        );
        let values = fields.map(|field| state.values(field).unwrap());
        for (node, &[x, y, _]) in model.mesh().coordinates().iter().enumerate() {
            let expected =
                [true, y < 1.5, x > 2.5].map(|is_inside| f64::from(is_inside) * (1.0 + steps * y));
            assert_abs_diff_eq!(
                values.each_ref().map(|values| values[node])[..],
                expected[..],
                epsilon = 1e-9
            );
        }
        solver.solve().unwrap();
    }
}

#[test]
fn restarts_changed_models_and_every_kind_of_unknown() {
    in_folders(rank_counts(), |comm, folder| {
        one_program_serves_for_every_restart(comm, folder);
        a_replay_matches_the_saved_run_and_spoils_nothing(comm, folder);
        a_failed_call_is_tried_again_with_the_parameters_that_were_set(comm, folder);
        a_released_bar_keeps_its_plastic_strain(comm);
        every_kind_of_unknown_and_history_is_kept(comm, &folder.join("kinds"));
    });
}

#[test]
fn a_rank_without_cells_holds_only_pieces_of_a_large_checkpoint() {
    in_folders(quick_or_full(&[2], &[2, 4]), |comm, folder| {
        let checkpoint = folder.join("large");
        let build = || {
            let data = || MeshData::grid(CellType::Hex8, &[20, 10, 10], &[2.0, 1.0, 1.0]);
            let others =
                Partition::by_centre(|[x, ..]| 1 + (10.0 * x) as usize % (comm.size() - 1));
            let (model, u, _) = BAR.pulled(&Mesh::distribute(comm, data, others).unwrap());
            (Solver::new(&model).unwrap(), model, u)
        };
        let guess = |[x, y, z]: [f64; 3]| [x * y, y * z, z * x].map(|value| 1e-3 * value);
        let ((mut first, _, u), (mut second, model, restored)) = (build(), build());
        first.set_guess(u, guess).unwrap();
        let (_, usage) = measure(|| {
            first.save(&checkpoint).unwrap();
            second.restore(&checkpoint).unwrap();
        });
        let expected: Vec<_> = model
            .mesh()
            .coordinates()
            .iter()
            .copied()
            .map(guess)
            .collect();
        assert_eq!(second.state().unwrap().values(restored).unwrap(), expected);
        let file = std::fs::read(&checkpoint).unwrap();
        assert_eq!(tables(&file)["field \"u\""].len(), 21 * 11 * 11);
        assert!(
            file.len() > 2_500_000 && (comm.rank() > 0 || usage.peak < 400_000),
            "{usage:?}"
        );
    });
}
