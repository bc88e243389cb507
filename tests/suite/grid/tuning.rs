//! The tuner's choices, with a clock that says how long each step takes.

use std::time::Duration;

use halofem::comm::Comm;
use halofem::error::{GridError, Unsupported};
use halofem::grid::{
    Axis, BackendFamily, Candidate, ElementType, Grid, GridConfig, HaloBackend, Margins, Stage,
    TransposeBackend, Tuning, TuningReport,
};

use super::{assert_invalid, cause};
use crate::launch::on_both;

fn quick() -> Tuning {
    let mut tuning = Tuning::default();
    (tuning.warm_up_trials, tuning.timed_trials) = (0, 1);
    tuning
}

/// `cost` is in milliseconds. Also returns how many steps were timed.
fn tune(
    comm: &Comm,
    config: GridConfig,
    tuning: &Tuning,
    mut cost: impl FnMut(&Candidate, usize) -> u64,
) -> halofem::Result<(GridConfig, TuningReport, usize)> {
    let (mut now, mut readings) = (Duration::ZERO, 0);
    let (grid, report) = Grid::tuned_with_clock(comm, config, tuning, |candidate, step| {
        readings += 1;
        if readings % 2 == 0 {
            now += Duration::from_millis(cost(candidate, step));
        }
        now
    })?;
    Ok((grid.config(), report, readings / 2))
}

fn candidates(
    comm: &Comm,
    config: GridConfig,
    tuning: &Tuning,
) -> halofem::Result<Vec<[usize; 2]>> {
    let (_, report, _) = tune(comm, config, tuning, |_, _| 1)?;
    Ok(report
        .outcomes
        .iter()
        .map(|outcome| outcome.candidate.process_grid)
        .collect())
}

fn unsuitable_process_grids_are_dropped(comm: &Comm) {
    let (mut tuning, all) = (quick(), [[4, 1], [2, 2], [1, 4]]);
    let of = |dims, tuning: &Tuning| candidates(comm, GridConfig::new(dims), tuning);
    assert_eq!(of([2, 8, 8], &tuning).unwrap(), all[1..]);
    assert!(matches!(
        cause(of([8, 1, 8], &tuning)),
        GridError::NotSupported(Unsupported::NoProcessGrid { ranks: 4, .. })
    ));
    tuning.allows_uneven_parts = false;
    assert!(matches!(
        cause(of([9, 10, 11], &tuning)),
        GridError::NotSupported(Unsupported::NoProcessGrid { ranks: 4, .. })
    ));
    assert_eq!(of([8, 8, 8], &tuning).unwrap(), all);
    let mut config = GridConfig::new([9, 10, 11]);
    config.distribution_dims = Some([8, 8, 6]);
    assert_eq!(candidates(comm, config, &tuning).unwrap(), all[..2]);

    let mut tuning = quick();
    tuning.process_grid_by = Stage::Halos;
    assert_eq!(of([2, 8, 8], &tuning).unwrap(), all);
    tuning.halos.axis = Axis::Y;
    assert_eq!(of([2, 8, 8], &tuning).unwrap(), all[1..]);
    tuning.halos.margins = Margins::halo([0, 0, 3]);
    assert_eq!(of([2, 8, 8], &tuning).unwrap(), [[2, 2]]);
    assert!(matches!(
        cause(of([2, 8, 4], &tuning)),
        GridError::HaloTooWide { width: 3, .. }
    ));
}

/// Transposes are best on 2 x 2 by all-to-all, and halos on 1 x 4 by blocking. Elsewhere other back ends are.
fn landscape(candidate: &Candidate, _: usize) -> u64 {
    match (
        candidate.stage,
        candidate.process_grid,
        candidate.transpose_backend,
        candidate.halo_backend,
    ) {
        (Stage::Transposes, [2, 2], TransposeBackend::MpiAllToAll, _) => 1,
        (Stage::Transposes, _, TransposeBackend::MpiPipelined, _) => 2,
        (Stage::Halos, [1, 4], _, HaloBackend::MpiBlocking) => 1,
        (Stage::Halos, _, _, HaloBackend::Mpi) => 2,
        _ => 3,
    }
}

fn each_stage_chooses_its_part(comm: &Comm) {
    let mut given = GridConfig::new([8, 8, 8]);
    (given.axis_contiguous, given.halo_backend) = ([true, false, true], HaloBackend::MpiBlocking);
    let check = |given: &GridConfig, tuning: &Tuning, (parts, transposes, halos), count| {
        let (config, report, _) = tune(comm, given.clone(), tuning, landscape).unwrap();
        let mut expected = given.clone().with_process_grid(parts);
        (expected.transpose_backend, expected.halo_backend) = (transposes, halos);
        assert_eq!(
            (config, report.outcomes.len()),
            (expected, count),
            "{report}"
        );
    };
    let (mut tuning, blocking) = (quick(), HaloBackend::MpiBlocking);
    check(
        &given,
        &tuning,
        ([4, 1], TransposeBackend::MpiPairwise, blocking),
        3,
    );
    check(
        &given.clone().with_process_grid([1, 4]),
        &tuning,
        ([1, 4], TransposeBackend::MpiPairwise, blocking),
        0,
    );
    tuning.chooses_transpose_backend = true;
    check(
        &given,
        &tuning,
        ([2, 2], TransposeBackend::MpiAllToAll, blocking),
        9,
    );
    tuning.chooses_halo_backend = true;
    check(
        &given,
        &tuning,
        ([2, 2], TransposeBackend::MpiAllToAll, HaloBackend::Mpi),
        9 + 2,
    );
    check(
        &given.clone().with_process_grid([1, 4]),
        &tuning,
        ([1, 4], TransposeBackend::MpiPipelined, blocking),
        3 + 2,
    );
    tuning.process_grid_by = Stage::Halos;
    check(
        &given,
        &tuning,
        ([1, 4], TransposeBackend::MpiPipelined, blocking),
        6 + 3,
    );
}

fn the_least_weighted_mean_wins(comm: &Comm) {
    let (config, mut tuning, mut turn) = (GridConfig::new([8, 8, 8]), Tuning::default(), 0);
    // One grid is the best on all ranks but one, and another in all trials but one.
    let cost = |candidate: &Candidate, _| match candidate.process_grid {
        [4, 1] => [1, 1, 1, 21][comm.rank()],
        [2, 2] => {
            turn += 1;
            if turn <= 4 { 31 } else { 1 }
        }
        _ => 5,
    };
    let (chosen, report, timed) = tune(comm, config.clone(), &tuning, cost).unwrap();
    let found = report
        .outcomes
        .iter()
        .map(|outcome| (outcome.mean.as_millis(), outcome.is_chosen));
    assert_eq!(
        Vec::from_iter(found),
        [(24, false), (28, false), (20, true)]
    );
    assert_eq!((chosen.process_grid, timed), (Some([1, 4]), 3 * 5 * 4));
    assert!(
        report.to_string().ends_with(
            "1 x 4      MPI_P2P                  20.000  5.000, 5.000, 5.000, 5.000  chosen"
        ),
        "{report}"
    );

    (
        tuning.transposes[0].weight,
        tuning.transposes[1].weight,
        tuning.timed_trials,
    ) = (10.0, 0.0, 2);
    let cost = |candidate: &Candidate, step| {
        if step == 0 {
            candidate.process_grid[0] as u64
        } else {
            candidate.process_grid[1] as u64
        }
    };
    let (chosen, report, timed) = tune(comm, config.clone(), &tuning, cost).unwrap();
    assert!(
        report
            .outcomes
            .iter()
            .map(|outcome| outcome.mean.as_millis())
            .eq([42, 24, 18])
    );
    assert_eq!((chosen.process_grid, timed), (Some([1, 4]), 3 * 2 * 3));

    let mut tuning = Tuning::default();
    tuning.skip_threshold = 0.5;
    let cost = |candidate: &Candidate, _| [0, 20, 21, 0, 10][candidate.process_grid[0]];
    let (_, report, timed) = tune(comm, config, &tuning, cost).unwrap();
    assert!(
        report
            .outcomes
            .iter()
            .map(|outcome| outcome.is_abandoned)
            .eq([false, true, false])
    );
    assert_eq!(timed, (5 + 1 + 5) * 4);
}

/// Thread ranks count what the trials send.
fn trials_follow_the_options(comm: &Comm) {
    let sent = |tuning: &Tuning| {
        let before = comm.traffic()?.bytes;
        Grid::tuned(
            comm,
            GridConfig::new([64, 64, 16]).with_process_grid([4, 1]),
            tuning,
        )
        .unwrap();
        Some(((comm.traffic()?.bytes - before) as f64 / (3 * 16 * 16 * 16) as f64).round())
    };
    let mut tuning = quick();
    tuning.chooses_transpose_backend = true;
    tuning.transposes[0].is_in_place = true;
    tuning.transposes[3].output = Margins {
        halo: [1, 2, 0],
        padding: [3, 0, 1],
    };
    let Some(few) = sent(&tuning) else { return };
    (tuning.element, tuning.warm_up_trials) = (ElementType::ComplexF64, 2);
    let ratio = sent(&tuning).unwrap() / few;
    assert!(
        few >= 3.0 * 2.0 * 8.0 && (5.5..6.1).contains(&ratio),
        "{few} and {ratio}"
    );
}

fn bad_options_are_refused(comm: &Comm) {
    let attempt = |change: &dyn Fn(&mut Tuning)| {
        let mut tuning = Tuning::with_backends();
        change(&mut tuning);
        Grid::tuned(comm, GridConfig::new([8, 8, 8]), &tuning)
    };
    assert_invalid(
        attempt(&|tuning| tuning.excluded.push(BackendFamily::Mpi)),
        "tuning",
    );
    assert_invalid(attempt(&|tuning| tuning.timed_trials = 0), "tuning");
    assert_invalid(
        attempt(&|tuning| tuning.transposes[2].weight = -1.0),
        "weight",
    );
    assert_invalid(
        attempt(&|tuning| {
            tuning
                .transposes
                .iter_mut()
                .for_each(|trial| trial.weight = 0.0)
        }),
        "weight",
    );
    assert_invalid(
        attempt(&|tuning| tuning.skip_threshold = f64::NAN),
        "skip threshold",
    );
    assert!(matches!(
        attempt(&|tuning| tuning.timed_trials = comm.rank()),
        Err(halofem::Error::Comm(_))
    ));

    let (grid, report) =
        attempt(&|tuning| (tuning.excluded, tuning.timed_trials) = (vec![BackendFamily::Nccl], 1))
            .unwrap();
    let summary = format!("{:?} {report}", grid.config());
    let all = comm.all_gather_vec(summary.as_bytes()).unwrap();
    assert!(
        all == summary.repeat(4).as_bytes()
            && report
                .outcomes
                .iter()
                .all(|outcome| !outcome.mean.is_zero())
    );
}

#[test]
fn the_tuner_chooses_by_its_clock() {
    on_both(&[4], |comm| {
        unsuitable_process_grids_are_dropped(comm);
        each_stage_chooses_its_part(comm);
        the_least_weighted_mean_wins(comm);
        trials_follow_the_options(comm);
        bad_options_are_refused(comm);
    });
}
