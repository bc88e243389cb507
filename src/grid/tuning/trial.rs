//! Timing one candidate.

use std::time::Duration;

use num_complex::Complex;

use super::{Candidate, Clock, Outcome, Stage, Tuning};
use crate::comm::InPlace;
use crate::grid::{Axis, ElementType, Grid, GridElement};
use crate::{Result, huge_pages};

const TRANSPOSES: [[Axis; 2]; 4] = [
    [Axis::X, Axis::Y],
    [Axis::Y, Axis::Z],
    [Axis::Z, Axis::Y],
    [Axis::Y, Axis::X],
];

pub(super) struct Trials<'a, 'c> {
    pub grid: &'a Grid,
    pub tuning: &'a Tuning,
    pub candidate: Candidate,
    /// The least mean of the stage so far.
    pub best: Option<Duration>,
    pub clock: &'a mut Clock<'c>,
}

impl Trials<'_, '_> {
    /// Collective.
    pub fn run(self) -> Result<Outcome> {
        match self.tuning.element {
            ElementType::F32 => self.run_on::<f32>(),
            ElementType::F64 => self.run_on::<f64>(),
            ElementType::ComplexF32 => self.run_on::<Complex<f32>>(),
            ElementType::ComplexF64 => self.run_on::<Complex<f64>>(),
        }
    }

    fn run_on<T: GridElement>(self) -> Result<Outcome> {
        let (
            grid,
            Tuning {
                transposes, halos, ..
            },
        ) = (self.grid, self.tuning);
        if self.candidate.stage == Stage::Halos {
            let pencil = grid.pencil(halos.axis).with_margins(halos.margins)?;
            let mut array = pencil.zeros::<T>();
            let mut update = |step: usize| {
                grid.update_halo(
                    &pencil,
                    &mut array,
                    Axis::ALL[step],
                    halos.is_periodic[step],
                )
            };
            return self.time(&[1.0; 3], &mut update);
        }
        let (mut pencils, mut sizes) = (Vec::new(), [0; 2]);
        for ([from, to], trial) in TRANSPOSES.into_iter().zip(transposes) {
            let (from, to) = (
                grid.pencil(from).with_margins(trial.input)?,
                grid.pencil(to).with_margins(trial.output)?,
            );
            if trial.weight > 0.0 {
                let home = usize::from(!trial.is_in_place);
                sizes[0] = from.size().max(sizes[0]);
                sizes[home] = to.size().max(sizes[home]);
            }
            pencils.push((from, to));
        }
        let [mut input, mut output] = sizes.map(huge_pages::zeros::<T>);
        self.time(&transposes.map(|trial| trial.weight), &mut |step| {
            let (from, to) = &pencils[step];
            match transposes[step].is_in_place {
                true => grid.transpose_in_place(from, to, &mut input),
                false => grid.transpose(
                    from,
                    &from.view(&input)?,
                    to,
                    &mut to.view_mut(&mut output)?,
                ),
            }
        })
    }

    fn time(self, weights: &[f64], step: &mut dyn FnMut(usize) -> Result<()>) -> Result<Outcome> {
        let (comm, candidate) = (&self.grid.shared.comm, self.candidate);
        let steps = || (0..weights.len()).filter(|&at| weights[at] > 0.0);
        for _ in 0..self.tuning.warm_up_trials {
            steps().try_for_each(&mut *step)?;
        }
        // Sums of whole nanoseconds are the same on all ranks, and so are the choices.
        let mut totals = vec![0_u64; weights.len()];
        let mut outcome = Outcome {
            candidate,
            mean: Duration::ZERO,
            steps: Vec::new(),
            is_abandoned: false,
            is_chosen: false,
        };
        for trial in 1..=self.tuning.timed_trials {
            let mut times = vec![0; weights.len()];
            comm.barrier()?;
            for at in steps() {
                let start = (self.clock)(&candidate, at);
                step(at)?;
                times[at] = (self.clock)(&candidate, at)
                    .saturating_sub(start)
                    .as_nanos() as u64;
            }
            comm.all_reduce(InPlace, &mut times).run()?;
            totals
                .iter_mut()
                .zip(times)
                .for_each(|(total, time)| *total = total.saturating_add(time));
            let means = totals
                .iter()
                .map(|&total| total as f64 / (trial * comm.size()) as f64);
            let mean: f64 = means
                .clone()
                .zip(weights)
                .map(|(mean, weight)| mean * weight)
                .sum();
            let duration = |nanoseconds: f64| Duration::from_nanos(nanoseconds.round() as u64);
            (outcome.mean, outcome.steps) = (duration(mean), means.map(duration).collect());
            if trial == 1
                && self
                    .best
                    .is_some_and(|best| self.tuning.skip_threshold * mean > best.as_nanos() as f64)
            {
                outcome.is_abandoned = true;
                break;
            }
        }
        Ok(outcome)
    }
}
