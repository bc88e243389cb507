//! Timing rivals in turns, so that they meet the same machine.

use std::time::Instant;

use halofem::Result;
use halofem::comm::{Comm, Op};
use serde_json::{Value, json};

/// A turn repeats a short job for about this long.
const TURN_SECONDS: f64 = 0.002;

pub type Job<'a> = &'a mut dyn FnMut() -> Result<()>;

pub struct Timer {
    pub comm: Comm,
    pub turns: usize,
}

impl Timer {
    pub fn new(comm: &Comm, turns: u32) -> Self {
        Self {
            comm: comm.clone(),
            turns: turns as usize,
        }
    }

    /// The slowest rank's seconds.
    pub fn time<R>(&self, job: impl FnOnce() -> Result<R>) -> Result<(R, f64)> {
        self.comm.barrier()?;
        let start = Instant::now();
        let result = job()?;
        let seconds = start.elapsed().as_secs_f64();
        Ok((result, self.comm.all_reduce_value(seconds, Op::Max)?))
    }

    /// The best time of ours and of each of PETSc's ways, and how ours compares with its fastest.
    pub fn race(&self, ours: Job<'_>, petsc: &mut [(&str, Job<'_>)]) -> Result<Value> {
        let ((), once) = self.time(&mut *ours)?;
        let calls = (TURN_SECONDS / once).clamp(1.0, 1000.0) as usize;
        let sides = 1 + petsc.len();
        let mut times = vec![Vec::new(); sides];
        for turn in 0..self.turns {
            for side in (0..sides).map(|side| (side + turn) % sides) {
                let job: Job<'_> = match side {
                    0 => &mut *ours,
                    _ => &mut *petsc[side - 1].1,
                };
                // The rival has had the cache meanwhile.
                job()?;
                let ((), seconds) = self.time(|| (0..calls).try_for_each(|_| job()))?;
                times[side].push(1e6 * seconds / calls as f64);
            }
        }

        let best = |side: usize| times[side].iter().copied().fold(f64::INFINITY, f64::min);
        let rival = (1..sides)
            .min_by(|&a, &b| best(a).total_cmp(&best(b)))
            .expect("PETSc has a way");
        let mut speedups: Vec<_> = (times[rival].iter().zip(&times[0]))
            .map(|(theirs, ours)| theirs / ours)
            .collect();
        speedups.sort_by(f64::total_cmp);
        let ways = (petsc.iter().zip(1..)).map(|((way, _), side)| (*way, rounded(best(side))));
        Ok(json!({
            "halofem_us": rounded(best(0)),
            "petsc_us": Value::from_iter(ways),
            "speedup": rounded(best(rival) / best(0)),
            "median_speedup": rounded(speedups[speedups.len() / 2]),
        }))
    }
}

pub fn rounded(figure: f64) -> f64 {
    (100.0 * figure).round() / 100.0
}
