//! Choosing the process grid and the back ends by timing them.

mod options;
mod report;
mod trial;

pub use options::{HaloTrial, Stage, TransposeTrial, Tuning};
pub use report::{Candidate, Outcome, TuningReport};

use std::time::{Duration, Instant};

use super::decomposition::Decomposition;
use super::halo::check_width;
use super::{Axis, BackendFamily, Grid, GridConfig, HaloBackend, Pencil, TransposeBackend};
use crate::Result;
use crate::comm::Comm;
use crate::error::{GridError, Unsupported};
use trial::Trials;

type Clock<'a> = dyn FnMut(&Candidate, usize) -> Duration + 'a;

impl Grid {
    /// A grid with the fastest of the settings that `tuning` leaves open, and what was timed. All else in
    /// the configuration is kept. Collective.
    pub fn tuned(comm: &Comm, config: GridConfig, tuning: &Tuning) -> Result<(Self, TuningReport)> {
        let start = Instant::now();
        Self::tuned_with_clock(comm, config, tuning, |_, _| start.elapsed())
    }

    /// The same with a clock of your own. It is read just before and just after each timed transpose
    /// or halo update, and is told the candidate and that step's place in the trial. Collective.
    pub fn tuned_with_clock(
        comm: &Comm,
        mut config: GridConfig,
        tuning: &Tuning,
        mut clock: impl FnMut(&Candidate, usize) -> Duration,
    ) -> Result<(Self, TuningReport)> {
        comm.confirm(
            &format!("tuning a grid of {config:?} with {tuning:?}"),
            Ok(()),
        )?;
        config.check_geometry(comm.size())?;
        tuning.check()?;
        let transpose_backends = backends(
            tuning,
            tuning.chooses_transpose_backend,
            TransposeBackend::ALL,
            TransposeBackend::family,
        )?;
        let halo_backends = backends(
            tuning,
            tuning.chooses_halo_backend,
            HaloBackend::ALL,
            HaloBackend::family,
        )?;
        config.transpose_backend = *transpose_backends
            .first()
            .unwrap_or(&config.transpose_backend);
        config.halo_backend = *halo_backends.first().unwrap_or(&config.halo_backend);

        let mut report = TuningReport::default();
        let stages = match tuning.process_grid_by {
            Stage::Transposes => [Stage::Transposes, Stage::Halos],
            Stage::Halos => [Stage::Halos, Stage::Transposes],
        };
        for stage in stages {
            let (transpose_backend, halo_backend) = (config.transpose_backend, config.halo_backend);
            let mut pairs: Vec<_> = match stage {
                Stage::Transposes => transpose_backends
                    .iter()
                    .map(|&own| (own, halo_backend))
                    .collect(),
                Stage::Halos => halo_backends
                    .iter()
                    .map(|&own| (transpose_backend, own))
                    .collect(),
            };
            if pairs.is_empty() && config.process_grid.is_none() {
                pairs.push((transpose_backend, halo_backend));
            }
            let grids = (config.process_grid)
                .map_or_else(|| process_grids(comm, &config, tuning), |own| Ok(vec![own]))?;
            let candidates = grids.into_iter().flat_map(|process_grid| {
                let candidate = move |&(transpose_backend, halo_backend): &_| Candidate {
                    stage,
                    process_grid,
                    transpose_backend,
                    halo_backend,
                };
                pairs.iter().map(candidate)
            });
            let mut best: Option<usize> = None;
            for candidate in candidates {
                let (grid, to_beat) = (
                    Self::new(comm, candidate.applied_to(&config))?,
                    best.map(|at| report.outcomes[at].mean),
                );
                let outcome = Trials {
                    grid: &grid,
                    tuning,
                    candidate,
                    best: to_beat,
                    clock: &mut clock,
                }
                .run()?;
                if !outcome.is_abandoned && to_beat.is_none_or(|to_beat| outcome.mean < to_beat) {
                    best = Some(report.outcomes.len());
                }
                report.outcomes.push(outcome);
            }
            if let Some(best) = best {
                report.outcomes[best].is_chosen = true;
                config = report.outcomes[best].candidate.applied_to(&config);
            }
        }
        Ok((Self::new(comm, config)?, report))
    }
}

impl Candidate {
    fn applied_to(&self, config: &GridConfig) -> GridConfig {
        GridConfig {
            process_grid: Some(self.process_grid),
            transpose_backend: self.transpose_backend,
            halo_backend: self.halo_backend,
            ..config.clone()
        }
    }
}

/// Those to try, which are none if the choice is not the tuner's.
fn backends<B: Copy>(
    tuning: &Tuning,
    is_tuned: bool,
    all: &[B],
    family: fn(B) -> BackendFamily,
) -> Result<Vec<B>> {
    let is_allowed = |family: BackendFamily| {
        is_tuned && family.is_built_in() && !tuning.excluded.contains(&family)
    };
    let allowed = Vec::from_iter(
        all.iter()
            .copied()
            .filter(|&backend| is_allowed(family(backend))),
    );
    if is_tuned && allowed.is_empty() {
        return Err(GridError::invalid(
            "tuning",
            "it excludes every back end that is built in",
        ));
    }
    Ok(allowed)
}

/// Those to try, from P x 1 to 1 x P.
fn process_grids(comm: &Comm, config: &GridConfig, tuning: &Tuning) -> Result<Vec<[usize; 2]>> {
    let (ranks, dims) = (comm.size(), config.cut_dims());
    let cuts_well = |parts: [usize; 2], axis: Axis, direction: Axis| {
        let (len, count) = (
            dims[direction as usize],
            axis.cut_of(direction).map_or(1, |cut| parts[cut]),
        );
        let may_be_empty = tuning.process_grid_by == Stage::Halos && axis != tuning.halos.axis;
        (count <= len || may_be_empty) && (tuning.allows_uneven_parts || len.is_multiple_of(count))
    };
    let all = (1..=ranks)
        .filter(|columns| ranks.is_multiple_of(*columns))
        .map(|columns| [ranks / columns, columns]);
    let mut grids = Vec::from_iter(all.filter(|&parts| {
        (Axis::ALL.iter()).all(|&axis| {
            Axis::ALL
                .iter()
                .all(|&direction| cuts_well(parts, axis, direction))
        })
    }));
    let Some(&first) = grids.first() else {
        return Err(GridError::NotSupported(Unsupported::NoProcessGrid {
            ranks,
            dims,
            allows_uneven_parts: tuning.allows_uneven_parts,
        })
        .into());
    };
    if tuning.process_grid_by == Stage::Halos || tuning.chooses_halo_backend {
        let check_halos = |parts: [usize; 2]| {
            let pencil = Pencil::new(
                Decomposition::new(config, parts),
                comm.rank(),
                tuning.halos.axis,
                Axis::ALL,
            );
            let pencil = pencil.with_margins(tuning.halos.margins)?;
            Axis::ALL
                .iter()
                .try_for_each(|&direction| check_width(&pencil, direction))
        };
        grids.retain(|&parts| check_halos(parts).is_ok());
        if grids.is_empty() {
            check_halos(first)?;
        }
    }
    Ok(grids)
}
