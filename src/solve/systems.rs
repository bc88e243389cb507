//! The problems that SNES solves.

use std::time::{Duration, Instant};

use super::guide::Guide;
use crate::Result;
use crate::fem::{Assembler, Snapshot, State};
use crate::petsc::{Criteria, Mat, NonlinearReport, NonlinearSystem, Snes, Steered};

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

    pub fn timed<T>(&mut self, job: impl FnOnce(&mut Self) -> T) -> T {
        let start = Instant::now();
        let result = job(self);
        self.assembly_time += start.elapsed();
        result
    }
}

/// The energy's gradient is zero.
pub(super) struct Equilibrium<'a> {
    pub assembler: &'a mut Assembler,
    pub log: &'a mut Log,
    /// Whether the matrix already is the Hessian at the first guess.
    pub is_matrix_current: bool,
}

impl Equilibrium<'_> {
    /// The criteria's stride is steered if there is a guide that steers. Collective.
    pub fn solve(
        &mut self,
        (snes, guide): (&mut Snes, Option<&mut Guide>),
        x: &mut [f64],
        criteria: Criteria,
    ) -> Result<NonlinearReport> {
        match guide.filter(|guide| guide.steers()) {
            Some(guide) => snes.solve_steered(&mut Guided(self, guide), x, criteria),
            None => snes.solve_until(self, x, criteria),
        }
    }
}

impl NonlinearSystem for Equilibrium<'_> {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        self.log.timed(|log| {
            let state = self.assembler.at(x)?;
            state.residual(f)?;
            log.bad_cell = log
                .bad_cell
                .min(state.spoiling_cell().unwrap_or(Log::NO_CELL));
            Ok(())
        })
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        if std::mem::take(&mut self.is_matrix_current) {
            return Ok(());
        }
        self.log
            .timed(|_| matrix.assemble(|values| self.assembler.at(x)?.jacobian(values)))
    }
}

/// The same, at the parameters that a guide chooses.
struct Guided<'a, 'b>(&'a mut Equilibrium<'b>, &'a mut Guide);

impl NonlinearSystem for Guided<'_, '_> {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        self.0.residual(x, f)
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        self.0.jacobian(x, matrix)
    }
}

impl Steered for Guided<'_, '_> {
    fn slope(&mut self, x: &[f64], f: &[f64], slope: &mut [f64]) -> Result<()> {
        let Self(Equilibrium { assembler, log, .. }, guide) = self;
        log.timed(|_| guide.slope(assembler, [x, f], slope))
    }

    fn steer(&mut self, x: &[f64], y: &mut [f64], response: &[f64]) -> Result<()> {
        let Self(Equilibrium { assembler, log, .. }, guide) = self;
        log.timed(|_| guide.steer(assembler, [x, response], y))
    }
}

/// The same equations, linearised about the last state in its free and its fixed unknowns.
///
/// It goes through SNES like the real problem, so that every option applies to it too. The matrix
/// has been assembled at that state.
pub(super) struct Predictor<'a> {
    pub assembler: &'a mut Assembler,
    pub about: &'a Snapshot,
    pub residual: &'a [f64],
    pub log: &'a mut Log,
}

impl NonlinearSystem for Predictor<'_> {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        self.log
            .timed(|_| self.assembler.linear_change(self.about, x, f))?;
        f.iter_mut()
            .zip(self.residual)
            .for_each(|(change, residual)| *change += residual);
        Ok(())
    }

    fn jacobian(&mut self, _: &[f64], _: &mut Mat) -> Result<()> {
        Ok(())
    }
}

/// A state's Hessian times the unknowns is zero. The matrix has been assembled, and need not be exact.
pub(super) struct Relaxation<'a>(pub State<'a>);

impl NonlinearSystem for Relaxation<'_> {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        self.0.jacobian_product(x, f)
    }

    fn jacobian(&mut self, _: &[f64], _: &mut Mat) -> Result<()> {
        Ok(())
    }
}
