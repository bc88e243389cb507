//! The crate's error type, with one enum of causes for each layer.
//!
//! Errors are plain data. They compare equal and travel between ranks, so that a collective call
//! can return the same one everywhere.

mod checkpoint;
mod comm;
mod cuda;
mod expr;
mod grid;
mod io;
mod mesh;
mod model;
mod petsc;
mod plan;
mod solve;

pub use checkpoint::{CheckpointError, Refusal};
pub use comm::CommError;
pub use cuda::CudaError;
pub use expr::ExprError;
pub use grid::{GridError, Unsupported};
pub use io::IoError;
pub use mesh::MeshError;
pub use model::ModelError;
pub use petsc::PetscError;
pub use plan::PlanError;
pub use solve::{Motion, SolveError};

use serde::{Deserialize, Serialize};

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Anything that can go wrong, by the layer that found it.
///
/// ```
/// use halofem::error::{Error, MeshError};
/// use halofem::{comm::Comm, mesh::Mesh};
///
/// let failure = Mesh::read(&Comm::serial(), "absent.msh");
/// let Err(Error::Mesh(MeshError::Read { path, cause, .. })) = failure else { unreachable!() };
/// assert_eq!((path.as_str(), cause.kind()), ("absent.msh", std::io::ErrorKind::NotFound));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A message or a collective call failed.
    #[error(transparent)]
    Comm(#[from] CommError),
    /// A layout, a pattern or an argument of a plan is wrong.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// PETSc refused a call, or a solve did not converge.
    #[error(transparent)]
    Petsc(#[from] PetscError),
    /// A pencil grid refused a call.
    #[error(transparent)]
    Grid(#[from] GridError),
    /// A mesh cannot be read, built or written.
    #[error(transparent)]
    Mesh(#[from] MeshError),
    /// A formula cannot be traced.
    #[error(transparent)]
    Expr(#[from] ExprError),
    /// A model is inconsistent, or cannot be evaluated or solved.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// A solver did not reach the parameters asked for.
    #[error(transparent)]
    Solve(#[from] SolveError),
    /// A checkpoint cannot be written or read, or is refused.
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    /// A GPU cannot be had, or refused some work.
    #[error(transparent)]
    Cuda(#[from] CudaError),
    /// The caller's own reading or writing failed.
    #[error(transparent)]
    Io(IoError),
    /// The caller's code panicked inside a callback.
    #[error("rank {rank} panicked: {message}")]
    Panicked {
        /// The lowest rank that did.
        rank: usize,
        /// What it said.
        message: String,
    },
    /// The caller's own failure, made by [`Error::other`].
    #[error("{0}")]
    Other(String),
}

impl Error {
    /// Wraps a failure of the caller's own, to return it from a callback.
    pub fn other(cause: impl std::fmt::Display) -> Self {
        Self::Other(cause.to_string())
    }

    /// Runs the caller's code and turns a panic into an error, so that this rank can still take
    /// part in the communication that the others expect.
    pub(crate) fn catch<T>(rank: usize, job: impl FnOnce() -> Result<T>) -> Result<T> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(job)).unwrap_or_else(|payload| {
            let message = match payload.downcast_ref::<&str>() {
                Some(text) => (*text).to_owned(),
                None => payload
                    .downcast_ref::<String>()
                    .cloned()
                    .unwrap_or_default(),
            };
            Err(Self::Panicked { rank, message })
        })
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::Io(cause.into())
    }
}
