//! Files that cannot be restored, and saves that fail.

use std::path::Path;

use approx::assert_relative_eq;
use halofem::Error;
use halofem::comm::Comm;
use halofem::error::{CheckpointError, Refusal};
use halofem::expr::Scalar;
use halofem::fem::{Model, Region};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::solve::Solver;

use super::checkpoints_format::{Record, contents, seal, take_apart};
use super::checkpoints_support::*;
use super::rank_counts;
use crate::allocator::measure;
use crate::folder_jobs::*;
use crate::launch::quick_or_full;
use crate::plan::PLANS;

fn reason<T: std::fmt::Debug>(outcome: halofem::Result<T>) -> Refusal {
    match outcome {
        Err(Error::Checkpoint(CheckpointError::Refused { reason, .. })) => reason,
        other => panic!("not refused: {other:?}"),
    }
}

fn damaged_files(comm: &Comm, path: &Path) {
    let (model, u, strain) = BAR.pulled(&spread(comm, two_cells()));
    let mut solver = Solver::new(&model).unwrap();
    let mut offer = |bytes: &[u8]| {
        on_root(comm, || std::fs::write(path, bytes).unwrap());
        let (outcome, usage) = measure(|| solver.restore(path));
        assert!(usage.peak < 200_000, "{usage:?}");
        outcome
    };
    let good = std::fs::read(kept_checkpoint()).unwrap();
    let stride = if comm.size() == 1 {
        quick_or_full(11, 1)
    } else {
        499
    };
    for at in (0..24).chain((24..good.len()).step_by(stride)) {
        assert_eq!(
            reason(offer(&good[..at])),
            Refusal::Truncated { length: at as u64 }
        );
        let mut changed = good.clone();
        changed[at] ^= 1 << (at % 8);
        match reason(offer(&changed)) {
            Refusal::NotACheckpoint if at < 8 => {}
            Refusal::Damaged(_) if at >= 8 => {}
            other => panic!("byte {at}: {other}"),
        }
    }
    assert!(matches!(
        reason(offer(&[&good[..], b"\n"].concat())),
        Refusal::Damaged(_)
    ));
    assert_eq!(
        reason(offer(b"$MeshFormat\n4.1 0 8\n$EndMeshFormat\n")),
        Refusal::NotACheckpoint
    );

    // What a faulty writer might leave, under checksums that hold.
    let records = take_apart(&good);
    let whole = contents(&records);
    for at in (0..whole.len()).step_by(stride) {
        assert!(
            matches!(reason(offer(&seal(1, &whole[..at]))), Refusal::Damaged(_)),
            "{at}"
        );
        let mut changed = whole.clone();
        changed[at] = !changed[at];
        if let outcome @ Err(_) = offer(&seal(1, &changed)) {
            reason(outcome);
        }
    }

    assert_eq!(reason(offer(&seal(2, &whole))), Refusal::NewerFormat(2));
    let extended = |may_be_skipped| {
        let (mut records, kind, body) = (records.clone(), "pairs".into(), vec![7; 500_000]);
        records.insert(
            3,
            Record {
                kind,
                may_be_skipped,
                body,
            },
        );
        seal(1, &contents(&records))
    };
    assert_eq!(
        reason(offer(&extended(false))),
        Refusal::UnknownRecord("pairs".into())
    );
    assert_eq!(offer(&extended(true)), Ok(()));
    let mut late = extended(true);
    late[400_000] = 8;
    assert_eq!(
        reason(offer(&late)).to_string(),
        "it is damaged: bytes 393264 to 458803 fail their checksum"
    );

    solver.ramp(strain, 0.015..=0.01, 1, |_| Ok(())).unwrap();
    assert_relative_eq!(
        stress(&solver.state().unwrap(), u),
        0.4,
        max_relative = 1e-9
    );
    for (path, cause) in [
        (path.with_extension("none"), "No such file"),
        (path.parent().unwrap().into(), "not a regular file"),
    ] {
        let message = solver.restore(&path).unwrap_err().to_string();
        assert!(
            message.starts_with("cannot read the checkpoint") && message.contains(cause),
            "{message}"
        );
    }
    assert_eq!(solver.resume(path.with_extension("none")), Ok(false));
    assert!(matches!(reason(solver.resume(path)), Refusal::Damaged(_)));
}

fn other_meshes(comm: &Comm) {
    let offer = |data| {
        Solver::new(&BAR.pulled(&spread(comm, data)).0)
            .unwrap()
            .restore(kept_checkpoint())
    };
    let moved = |by: f64| two_cells().map_coordinates(|[x, y, z]| [x, y + by * x * y * z, z]);
    let swapped = [1, 0].into_iter().chain(2..12).collect();
    for (data, difference) in [
        (
            MeshData::grid(CellType::Hex8, &[3, 1, 1], &[2.0, 1.0, 1.0]).unwrap(),
            "it has 12 nodes and 2 cells, but this mesh has 16 and 3",
        ),
        (
            two_cells().with_node_ids((3..15).collect()).unwrap(),
            "it has no node 12",
        ),
        (
            two_cells().with_node_ids(swapped).unwrap(),
            "its cells have other ids or other nodes",
        ),
        (moved(1e-9), "node 10 is in another place"),
    ] {
        assert_eq!(reason(offer(data)), Refusal::OtherMesh(difference.into()));
    }
    assert_eq!(offer(moved(1e-13)), Ok(()));
}

fn other_models(comm: &Comm, path: &Path) {
    let mesh = spread(comm, two_cells());
    let check = |outcome: halofem::Result<()>, expected: &str| match reason(outcome) {
        Refusal::OtherModel(what) if what.contains(expected) => {}
        other => panic!("expected {expected:?}, but {other}"),
    };
    let offer = |model: &Model<3>| Solver::new(model).unwrap().restore(kept_checkpoint());
    let with = |add: fn(&mut Model<3>)| {
        let mut model = BAR.pulled(&mesh).0;
        add(&mut model);
        offer(&model)
    };
    check(
        with(|model| _ = model.parameter("wind")),
        "it has no parameter \"wind\"",
    );
    let heat = |model: &mut Model<3>| {
        let heat = model.scalar_field("heat");
        model
            .energy(Region::ALL, |p| p.value(heat).powi(2))
            .unwrap();
    };
    check(with(heat), "it has no field \"heat\"");
    let age = |model: &mut Model<3>| {
        let age = model
            .history("age", Region::ALL, |_| Scalar::from(0.0))
            .unwrap();
        model.update(age, |p| p.previous(age) + 1.0).unwrap();
    };
    check(with(age), "it has no history \"age\" of hex8");

    let plain = |mesh: &Mesh, field: &str, parameters: &[&str]| {
        let mut model = Model::<3>::new(mesh).unwrap();
        let field = model.scalar_field(field);
        parameters.iter().for_each(|name| _ = model.parameter(name));
        model
            .energy(Region::ALL, |p| p.value(field).powi(2))
            .unwrap();
        model
    };
    check(
        offer(&plain(&mesh, "u", &[])),
        "this model has no parameter \"strain\"",
    );
    check(
        offer(&plain(&mesh, "v", &["strain"])),
        "this model has no field \"u\"",
    );
    check(
        offer(&plain(&mesh, "u", &["strain"])),
        "rows of 3 numbers, but this model's have 1",
    );
    Solver::new(&plain(&mesh, "u", &["a", "b"]))
        .unwrap()
        .save(path)
        .unwrap();
    let mut reordered = Solver::new(&plain(&mesh, "u", &["b", "a"])).unwrap();
    check(reordered.resume(path).map(drop), "another order");
    assert_eq!(reordered.restore(path), Ok(()));

    check(offer(&BAR.loose(&mesh).0), "constraints differ");
    for (bar, expected) in [
        (
            Bar {
                young: 200.01,
                ..BAR
            },
            "materials",
        ),
        (
            Bar {
                yield_stress: 1.001,
                ..BAR
            },
            "materials",
        ),
        (
            Bar {
                hardening: 49.9,
                ..BAR
            },
            "materials",
        ),
        (
            Bar {
                travel: 2.001,
                ..BAR
            },
            "ask for values 1.500e-5 away",
        ),
    ] {
        // The refusal comes last of all, and must undo the restoring.
        let (model, u, strain) = bar.pulled(&mesh);
        let (mut solver, scale) = (Solver::new(&model).unwrap(), bar.travel / 2.0);
        solver.ramp(strain, 0.0..=0.03, 1, |_| Ok(())).unwrap();
        let before = stress(&solver.state().unwrap(), u);
        solver.set_parameter(strain, 0.025).unwrap();
        check(solver.resume(kept_checkpoint()).map(drop), expected);
        assert_eq!(stress(&solver.state().unwrap(), u), before);
        solver.solve().unwrap();
        let unloaded = bar.stress(0.025 * scale, 0.03 * scale);
        assert_relative_eq!(
            stress(&solver.state().unwrap(), u),
            unloaded,
            max_relative = 1e-9
        );
    }
}

/// Its forces are all rounding, which differs from one partition to another.
fn a_body_that_was_only_moved_is_no_other_model(comm: &Comm, path: &Path) {
    let build = |cells| {
        let mut model = Model::<3>::new(&spread(comm, cells)).unwrap();
        let u = model.vector_field("u");
        model
            .energy(Region::ALL, |p| 2e11 * p.grad(u).norm_squared())
            .unwrap();
        model.fix(u, "xmin", [0.1, 0.2, 0.3]).unwrap();
        Solver::new(&model).unwrap()
    };
    let mut solver = build(two_cells());
    solver.solve().unwrap();
    solver.save(path).unwrap();
    let rounded = two_cells().map_coordinates(|x| x.map(|x| x * (1.0 + f64::EPSILON)));
    assert_eq!(build(rounded).restore(path), Ok(()));
}

/// Which unknown of a tie carries its force must not depend on the partition.
fn loaded_ties_are_no_other_model(comm: &Comm, path: &Path) {
    let build = |shift: usize, plan| {
        let data = || MeshData::grid(CellType::Quad4, &[3, 3], &[3.0, 3.0]);
        let columns =
            Partition::by_centre(|[x, y, _]| (x as usize + shift * (1 + y as usize)) % comm.size());
        let mut model = Model::<2>::new(&Mesh::distribute(comm, data, columns).unwrap()).unwrap();
        let heat = model.scalar_field("heat");
        model
            .energy(Region::ALL, |p| {
                (p.value(heat) - p.position().norm_squared()).powi(2)
            })
            .unwrap();
        model.periodic(heat, &[["xmin", "xmax"]]).unwrap();
        model.tie(heat, "ymax").unwrap();
        Solver::with_plan(&model, plan).unwrap()
    };
    let mut solver = build(0, PLANS[0]);
    solver.solve().unwrap();
    solver.save(path).unwrap();
    assert_eq!(build(1, PLANS[1]).restore(path), Ok(()));
}

fn failed_saves(comm: &Comm, folder: &Path) {
    let (model, _, strain) = BAR.pulled(&spread(comm, two_cells()));
    let (mut solver, path) = (Solver::new(&model).unwrap(), folder.join("saved"));
    solver.save(&path).unwrap();
    let earlier = std::fs::read(&path).unwrap();
    solver.ramp(strain, 0.0..=0.01, 1, |_| Ok(())).unwrap();
    let mut check = |target: &Path, expected: &str| {
        let message = solver.save(target).unwrap_err().to_string();
        let start = format!(
            "cannot write the checkpoint {}: {expected}",
            target.display()
        );
        assert!(message.starts_with(&start), "{message}");
        on_root(comm, || {
            assert!(std::fs::read(&path).unwrap() == earlier && temporary_files(folder).is_empty())
        });
    };
    check(&folder.join("none/saved"), "No such file");
    check(&path.join("saved"), "Not a directory");
    check(folder, "it is not a regular file");
    // As on a full disk, writing fails part of the way.
    #[cfg(target_os = "linux")]
    for room in [10, 1000] {
        with_room_for(room, libc::SIG_IGN, || check(&path, "File too large"));
    }
    on_root(comm, || {
        let mut permissions = path.metadata().unwrap().permissions();
        permissions.set_readonly(true);
        std::fs::set_permissions(&path, permissions).unwrap();
    });
    check(&path, "it is read-only");
}

#[test]
fn what_cannot_be_restored_or_saved_is_refused_with_the_reason_and_nothing_is_lost() {
    in_folders(rank_counts(), |comm, folder| {
        let path = folder.join("offered");
        damaged_files(comm, &path);
        other_meshes(comm);
        other_models(comm, &path);
        a_body_that_was_only_moved_is_no_other_model(comm, &path);
        loaded_ties_are_no_other_model(comm, &path);
        failed_saves(comm, folder);
    });
}
