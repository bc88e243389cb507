//! Why a solve failed, in words. Reasons go by PETSc's names, since their numbers change.

use std::ptr::{null, null_mut};

use super::errors::check;
use super::ffi;
use super::team::Team;
use crate::Result;
use crate::comm::Op;

/// What can go wrong in a preconditioner, the most telling last.
const PRECONDITIONER_FAILURES: [(ffi::PCFailedReason, &str); 4] = [
    (
        ffi::PC_SUBPC_ERROR,
        "the solver of one of its blocks or levels failed",
    ),
    (
        ffi::PC_FACTOR_OUTMEMORY,
        "the factorisation ran out of memory",
    ),
    (
        ffi::PC_FACTOR_NUMERIC_ZEROPIVOT,
        "the factorisation met a zero pivot, so the matrix may be singular",
    ),
    (
        ffi::PC_FACTOR_STRUCT_ZEROPIVOT,
        "the matrix's pattern makes it singular",
    ),
];

/// The name of a linear solver's reason to stop.
///
/// # Safety
/// `ksp` must be alive.
pub unsafe fn linear_reason(ksp: ffi::KSP) -> Result<String> {
    let mut name = null();
    // SAFETY: the caller vouches for the solver, and PETSc writes a static string.
    unsafe {
        check(ffi::KSPGetConvergedReasonString(ksp, &mut name))?;
        Ok(ffi::text(name).unwrap_or_default())
    }
}

/// A failed linear solve, the same on all ranks.
pub struct LinearFailure {
    pub reason: String,
    preconditioner: Option<(ffi::PCFailedReason, &'static str)>,
}

impl LinearFailure {
    /// The solver claimed success, but its answer is not finite.
    pub fn overflow() -> Self {
        Self {
            reason: "DIVERGED_NANORINF".into(),
            preconditioner: None,
        }
    }

    /// The solver claimed success, but its answer leaves a large residual.
    pub fn false_convergence() -> Self {
        Self {
            reason: "DIVERGED_TRUE_RESIDUAL".into(),
            preconditioner: None,
        }
    }

    /// Whether the preconditioner could not be made.
    pub fn is_preconditioners(&self) -> bool {
        self.preconditioner.is_some()
    }

    /// Asks a solver how its last solve failed, if it did on any rank. Collective.
    ///
    /// # Safety
    /// `ksp` must be alive.
    pub unsafe fn of(ksp: ffi::KSP, team: &Team) -> Result<Option<Self>> {
        let (mut code, mut pc, mut pc_code) = (0, null_mut(), 0);
        // SAFETY: the caller vouches for the solver, which owns its preconditioner.
        let reason = unsafe {
            check(ffi::KSPGetConvergedReason(ksp, &mut code))?;
            check(ffi::KSPGetPC(ksp, &mut pc))?;
            check(ffi::PCGetFailedReason(pc, &mut pc_code))?;
            linear_reason(ksp)?
        };
        // A block preconditioner may fail on one rank alone.
        let comm = &team.comm;
        let first =
            comm.all_reduce_value(if code < 0 { comm.rank() } else { comm.size() }, Op::Min)?;
        if first == comm.size() {
            return Ok(None);
        }
        let own = PRECONDITIONER_FAILURES
            .iter()
            .position(|&(known, _)| known == pc_code);
        let worst = comm.all_reduce_value(own.map_or(0, |index| index + 1), Op::Max)?;
        Ok(Some(Self {
            reason: comm.broadcast_serialized(Some(&reason), first)?,
            preconditioner: worst
                .checked_sub(1)
                .map(|index| PRECONDITIONER_FAILURES[index]),
        }))
    }

    pub fn ran_out_of_memory(&self) -> bool {
        matches!(self.preconditioner, Some((ffi::PC_FACTOR_OUTMEMORY, _)))
    }

    pub fn explain(&self) -> String {
        if let Some((_, cause)) = self.preconditioner {
            return format!("the preconditioner failed: {cause}");
        }
        let words = match self.reason.trim_start_matches("DIVERGED_") {
            "ITS" => "the linear solver reached its iteration limit, -ksp_max_it",
            "DTOL" => "the linear solver's residual grew",
            "INDEFINITE_MAT" => {
                "the matrix is not positive definite; try -ksp_type gmres or -pc_type lu"
            }
            "INDEFINITE_PC" => {
                "the matrix or its preconditioner is not positive definite; try -ksp_type gmres or -pc_type lu"
            }
            "TRUE_RESIDUAL" => {
                "the linear solver stopped with a large residual, so the operator or the preconditioner may be singular"
            }
            "NANORINF" => "the linear solver met a number that is not finite",
            "PC_FAILED" | "PCSETUP_FAILED" => "the preconditioner failed",
            "BREAKDOWN" | "BREAKDOWN_BICG" | "NULL" => {
                "the linear solver broke down, so the matrix may be singular"
            }
            _ => "the linear solver failed",
        };
        words.into()
    }
}

/// Says why a nonlinear solve failed. `started` is whether its first residual was finite.
pub fn explain_nonlinear(reason: &str, started: bool, rejected_trials: usize) -> String {
    let words = match reason.trim_start_matches("DIVERGED_") {
        _ if !started && rejected_trials > 0 => {
            return "the residual is not finite at the starting point".into();
        }
        "MAX_IT" => "the iteration limit, -snes_max_it, was reached",
        "FUNCTION_COUNT" => "the limit on residuals, -snes_max_funcs, was reached",
        "LINE_SEARCH" => "the line search found no step that lowers the residual",
        "LOCAL_MIN" => "the residual norm has a local minimum that is not zero",
        "DTOL" => "the residual grew beyond -snes_divergence_tolerance",
        "TR_DELTA" => "the trust region became too small",
        "FUNCTION_DOMAIN" | "FNORM_NAN" | "FUNCTION_NANORINF" => {
            "no step with a finite residual was found"
        }
        _ => "the nonlinear solver gave up",
    };
    match rejected_trials {
        0 => words.into(),
        1 => format!("{words}; the residual of one trial step was not finite"),
        _ => format!("{words}; the residuals of {rejected_trials} trial steps were not finite"),
    }
}
