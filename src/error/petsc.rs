use serde::{Deserialize, Serialize};

/// Why a call into `petsc` failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum PetscError {
    /// The communicator's ranks are threads.
    #[error("PETSc needs MPI ranks, not threads: use the world from `halofem::run`")]
    NeedsMpi,
    /// PETSc has not started, has ended, or belongs to another thread.
    #[error(
        "PETSc is not running: use it inside `halofem::run`, or before the end of your own \
         PETSc, on the thread that started it"
    )]
    NotRunning,
    /// PETSc itself reported an error.
    #[error("PETSc: {message} (code {code}, in {function})")]
    Failed {
        /// PETSc's error code.
        code: i32,
        /// The PETSc function that found the fault.
        function: String,
        /// PETSc's own message.
        message: String,
    },
    /// A count does not fit this PETSc's integers.
    #[error(
        "{count} {what} are too many for this PETSc, whose limit is {limit}: \
         use one built with 64-bit indices (--with-64-bit-indices)"
    )]
    TooLarge {
        /// What was counted.
        what: String,
        /// How many there are.
        count: u64,
        /// The largest `PetscInt`.
        limit: u64,
    },
    /// A vector does not have one entry for each owned row.
    #[error("the {what} has {found} entries on rank {rank}, which owns {expected} rows")]
    Length {
        /// Which vector.
        what: String,
        /// The lowest rank where it is wrong.
        rank: usize,
        /// The number of rows that the rank owns.
        expected: usize,
        /// The length given.
        found: usize,
    },
    /// An input holds a NaN or an infinity.
    #[error("the {what} has an entry that is not finite on rank {rank}")]
    NotFinite {
        /// Which input.
        what: String,
        /// The lowest rank that holds one.
        rank: usize,
    },
    /// An argument is out of range or malformed.
    #[error("invalid {what}: {why}")]
    Invalid {
        /// Which argument.
        what: String,
        /// What is wrong with it.
        why: String,
    },
    /// A linear or nonlinear solve ended without a solution.
    #[error(
        "the solve did not converge: {explanation} ({reason} after {iterations} iteration{}, \
         residual norm {residual_norm:.3e})",
        if *iterations == 1 { "" } else { "s" }
    )]
    #[non_exhaustive]
    NotConverged {
        /// PETSc's name for the reason, such as `DIVERGED_LINE_SEARCH`.
        reason: String,
        /// The reason in words, down to the linear solver and the preconditioner.
        explanation: String,
        /// Completed iterations: Newton's in a nonlinear solve, Krylov's in a linear one.
        iterations: usize,
        /// The last residual norm, or infinity if there was no finite one.
        residual_norm: f64,
        /// How many residuals were not finite.
        rejected_trials: usize,
    },
}

#[cfg(feature = "petsc")]
impl PetscError {
    pub(crate) fn invalid(what: &str, why: impl Into<String>) -> crate::Error {
        let (what, why) = (what.into(), why.into());
        Self::Invalid { what, why }.into()
    }
}
