//! The two problems that SNES solves in each step.

use std::time::{Duration, Instant};

use crate::Result;
use crate::fem::{Assembler, Snapshot, State};
use crate::petsc::{Mat, NonlinearSystem};

/// What one rank notes during a solve.
pub(super) struct Log {
    pub assembly_time: Duration,
    /// The lowest cell that was not finite in any trial.
    pub bad_cell: u64,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            assembly_time: Duration::ZERO,
            bad_cell: Self::NO_CELL,
        }
    }
}

impl Log {
    pub const NO_CELL: u64 = u64::MAX;

    fn timed<T>(&mut self, job: impl FnOnce(&mut Self) -> T) -> T {
        let start = Instant::now();
        let result = job(self);
        self.assembly_time += start.elapsed();
        result
    }

    fn residual(&mut self, state: &State<'_>, f: &mut [f64]) -> Result<()> {
        state.residual(f)?;
        self.bad_cell = self
            .bad_cell
            .min(state.spoiling_cell().unwrap_or(Self::NO_CELL));
        Ok(())
    }
}

/// The energy's gradient is zero.
pub(super) struct Equilibrium<'a> {
    pub assembler: &'a mut Assembler,
    pub log: &'a mut Log,
}

impl NonlinearSystem for Equilibrium<'_> {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        self.log
            .timed(|log| log.residual(&self.assembler.at(x)?, f))
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        self.log
            .timed(|_| matrix.assemble(|values| self.assembler.at(x)?.hessian(values)))
    }
}

/// The same equations, linearised about the last state in its free and its fixed unknowns.
///
/// It goes through SNES like the real problem, so that every option applies to it too.
pub(super) struct Predictor<'a> {
    assembler: &'a mut Assembler,
    about: &'a Snapshot,
    residual: Vec<f64>,
    log: &'a mut Log,
}

impl<'a> Predictor<'a> {
    /// Assembles the matrix, which is the same throughout. Collective.
    pub fn new(
        assembler: &'a mut Assembler,
        about: &'a Snapshot,
        matrix: &mut Mat,
        log: &'a mut Log,
    ) -> Result<Self> {
        let mut residual = vec![0.0; about.free.len()];
        log.timed(|log| {
            let state = assembler.at_snapshot(about)?;
            log.residual(&state, &mut residual)?;
            matrix.assemble(|values| state.hessian(values))
        })?;
        Ok(Self {
            assembler,
            about,
            residual,
            log,
        })
    }
}

impl NonlinearSystem for Predictor<'_> {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        self.log
            .timed(|_| self.assembler.linear_change(self.about, x, f))?;
        f.iter_mut()
            .zip(&self.residual)
            .for_each(|(change, residual)| *change += residual);
        Ok(())
    }

    fn jacobian(&mut self, _: &[f64], _: &mut Mat) -> Result<()> {
        Ok(())
    }
}
