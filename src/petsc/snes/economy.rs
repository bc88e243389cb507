//! Saving work in the multigrid solves of Newton's method.
//!
//! All choices follow from norms and counts of iterations, never from a clock. So the ranks agree
//! on them, and a run repeats bit for bit.

use std::ptr::null_mut;

use super::engine::LINEAR_RTOL;
use crate::Result;
use crate::petsc::errors::check;
use crate::petsc::ffi::{self, KEEP_INT, KEEP_REAL};
use crate::petsc::method::Method;

/// The last linear solve aims at this share of the residual that Newton's method has to reach.
const MARGIN: f64 = 0.5;

/// The loosest tolerance of a linear solve that is not meant to be the last, and the same while
/// Newton's method gains less than a digit.
const LOOSEST: [f64; 2] = [1e-2, 1e-3];

/// The last one gains at least a digit, so that it is not taken for a stall.
const LOOSEST_LAST: f64 = 0.1;

/// A linear solve that would end within this factor of the goal goes all the way.
const NEARLY_THERE: f64 = 6.0;

/// Renewing a hierarchy takes about as long as this many iterations.
const RENEWAL_COST: f64 = 30.0;

/// The iterations for each digit vary by this factor with the tolerance and the right-hand side.
const SCATTER: f64 = 1.3;

/// The very first right-hand side is a load, which takes fewer of them than residuals do, by this factor.
const EASE_OF_LOADS: f64 = 1.5;

/// What a solve may save. Each level includes the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Thrift {
    #[default]
    None,
    /// The hierarchy serves later matrices too, and the last linear solve gains no needless digits.
    Careful,
    /// A linear solve gains no more digits than the nonlinearity is likely to leave.
    Loose,
}

/// Which savings the options leave to us.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::petsc) struct Freedom {
    pub keeps: bool,
    pub loosens: bool,
    /// Errors are measured by their energy, which is what Newton's method feels of a loose solve.
    weighs: bool,
}

impl Freedom {
    pub fn of(method: &Method) -> Result<Self> {
        let is_newton = (method.option(c"-snes_type")?).is_none_or(|name| name == "newtonls");
        let suits =
            method.iterates_with_multigrid() && is_newton && !method.has(c"-snes_lag_jacobian")?;
        let loosens = suits && !method.has(c"-ksp_rtol")? && !method.has(c"-snes_ksp_ew")?;
        Ok(Self {
            keeps: suits && !method.has(c"-snes_lag_preconditioner")?,
            loosens,
            weighs: loosens && method.has_own_cg,
        })
    }
}

/// What one PETSc solver's linear solves have shown.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::petsc) struct Economy {
    /// The iterations for each digit when the hierarchy was new, if there is one to keep.
    fresh_rate: Option<f64>,
    /// The iterations beyond that rate since then.
    excess: f64,
    /// Whether the latest linear solve kept the hierarchy, and how many digits it was to gain.
    pub has_kept: bool,
    digits: f64,
    /// The latest two residual norms, which a solve that resumes another goes on from.
    norms: [f64; 2],
}

/// The residual norms that Newton's method has to reach: in the end, and in this solve.
#[derive(Clone, Copy)]
pub(in crate::petsc) struct Goals {
    pub last: f64,
    pub next: f64,
}

impl Economy {
    /// Notes a residual norm, and the iterations of the linear solve that led to it, if one did.
    pub fn note(&mut self, norm: f64, iterations: Option<usize>) {
        let Some(iterations) = iterations.map(|count| count as f64) else {
            if norm != self.norms[1] {
                self.norms = [f64::NAN, norm];
            }
            return;
        };
        self.norms = [self.norms[1], norm];
        match self.fresh_rate.filter(|_| self.has_kept) {
            Some(rate) => {
                self.excess = (self.excess + iterations - SCATTER * rate * self.digits).max(0.0)
            }
            None => {
                let ease = self.fresh_rate.map_or(EASE_OF_LOADS, |_| 1.0);
                (self.fresh_rate, self.excess) = (Some(ease * iterations / self.digits), 0.0);
            }
        }
    }

    /// The tolerance of the next linear solve.
    fn tolerance(&self, thrift: Thrift, goals: Goals) -> f64 {
        let [before, norm] = self.norms;
        let (gain, needed) = (norm / before, |goal: f64| MARGIN * goal / norm);
        let tolerance = match thrift {
            Thrift::None => LINEAR_RTOL,
            Thrift::Careful => needed(goals.next),
            Thrift::Loose if gain > 0.1 => needed(goals.last).max(LOOSEST[1]),
            Thrift::Loose => {
                // Newton's method doubles its gain in digits. The first is unknown, and NaN here.
                let useful = (gain * gain).min(LOOSEST[0]);
                let is_near = useful < NEARLY_THERE * needed(goals.last);
                if is_near { needed(goals.last) } else { useful }
            }
        };
        tolerance.clamp(LINEAR_RTOL, LOOSEST_LAST)
    }

    /// Plans the next linear solve, and returns its tolerance.
    fn plan(&mut self, thrift: Thrift, freedom: Freedom, goals: Goals) -> f64 {
        let tolerance = self.tolerance(
            if freedom.loosens {
                thrift
            } else {
                Thrift::None
            },
            goals,
        );
        self.digits = 0.5 - tolerance.log10();
        self.has_kept = freedom.keeps && self.fresh_rate.is_some() && self.excess < RENEWAL_COST;
        tolerance
    }

    /// Sets up the next linear solve.
    ///
    /// # Safety
    /// `snes` must be alive.
    pub unsafe fn prepare(
        &mut self,
        snes: ffi::SNES,
        thrift: Thrift,
        freedom: Freedom,
        goals: Goals,
    ) -> Result<()> {
        let tolerance = self.plan(thrift, freedom, goals);
        // SAFETY: the caller's promise.
        unsafe {
            configure(
                snes,
                freedom,
                self.has_kept,
                tolerance,
                ffi::KSP_NORM_NATURAL,
            )
        }
    }
}

/// Takes back what [`Economy::prepare`] has set.
///
/// # Safety
/// `snes` must be alive.
pub(super) unsafe fn restore(snes: ffi::SNES, freedom: Freedom) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        configure(
            snes,
            freedom,
            false,
            LINEAR_RTOL,
            ffi::KSP_NORM_PRECONDITIONED,
        )
    }
}

/// Sets those of the three that are ours to choose.
///
/// # Safety
/// `snes` must be alive.
unsafe fn configure(
    snes: ffi::SNES,
    freedom: Freedom,
    keeps: bool,
    tolerance: f64,
    norm: ffi::KSPNormType,
) -> Result<()> {
    let mut ksp = null_mut();
    // SAFETY: the caller vouches for the solver, which owns its linear solver.
    unsafe {
        check(ffi::SNESGetKSP(snes, &mut ksp))?;
        if freedom.keeps {
            check(ffi::SNESSetLagPreconditioner(
                snes,
                if keeps { -1 } else { 1 },
            ))?;
        }
        if freedom.loosens {
            check(ffi::KSPSetTolerances(
                ksp, tolerance, KEEP_REAL, KEEP_REAL, KEEP_INT,
            ))?;
        }
        if freedom.weighs {
            check(ffi::KSPSetNormType(ksp, norm))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FREE: Freedom = Freedom {
        keeps: true,
        loosens: true,
        weighs: true,
    };
    const GOALS: Goals = Goals {
        last: 1e-12,
        next: 1e-12,
    };

    fn tolerances(thrift: Thrift, norms: &[f64]) -> Vec<f64> {
        let mut economy = Economy::default();
        let plan = |(at, &norm): (usize, &f64)| {
            economy.note(norm, (at > 0).then_some(10));
            economy.plan(thrift, FREE, GOALS)
        };
        norms.iter().enumerate().map(plan).collect()
    }

    #[test]
    fn tolerances_follow_newtons_gain_and_stop_at_the_goal() {
        let norms = [1.0, 1e-2, 5e-3, 1e-6, 1e-10];
        for (thrift, expected) in [
            (Thrift::Loose, [1e-2, 1e-4, 1e-3, 1e-5, 5e-3]),
            (Thrift::Careful, [1e-5, 1e-5, 1e-5, 1e-5, 5e-3]),
        ] {
            let found = tolerances(thrift, &norms);
            approx::assert_relative_eq!(
                found.as_slice(),
                expected.as_slice(),
                max_relative = 1e-12
            );
        }
    }

    #[test]
    fn a_hierarchy_is_renewed_once_it_has_cost_as_much_as_a_new_one() {
        let (mut economy, mut kept) = (Economy::default(), Vec::new());
        economy.note(1.0, None);
        // After 20 for the load, 39 are scatter and each 50 are 11 too many. After 10, 13 are scatter.
        for iterations in [20, 39, 39, 50, 50, 50, 10, 29, 29, 10] {
            economy.plan(Thrift::Careful, FREE, GOALS);
            kept.push(economy.has_kept);
            economy.note(1.0, Some(iterations));
        }
        assert_eq!(
            kept,
            [
                false, true, true, true, true, true, false, true, true, false
            ]
        );
    }
}
