//! The equations of a nonlinear solve.

use crate::Result;
use crate::petsc::Mat;

/// The equations f(x) = 0, on the rows that this rank owns.
///
/// All ranks make each call together, so both may communicate. An error or a panic on any rank ends
/// the solve with that error on all of them. A rank that fails should first finish the exchanges
/// that the others expect; if it leaves them waiting, the job is aborted with its error.
pub trait NonlinearSystem {
    /// Writes f(x) to `f`, which starts as zeros.
    ///
    /// A NaN or an infinity on any rank rejects `x`, and the line search tries a shorter step.
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()>;

    /// Assembles the derivative of f at `x`.
    ///
    /// Leaving the matrix alone keeps the preconditioner too. For a new pattern, all ranks may
    /// replace the matrix by one with the same owned rows. That one takes over the mark of symmetry
    /// and the near-null space, unless it was given its own.
    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()>;
}

/// Equations with one more unknown, which the system keeps, and one more condition, which it meets by
/// changing Newton's steps.
pub(crate) trait Steered: NonlinearSystem {
    /// Writes the derivative by that unknown of the residual, which is `f` at `x`.
    fn slope(&mut self, x: &[f64], f: &[f64], slope: &mut [f64]) -> Result<()>;

    /// Changes the unknown, and adds that change times `response`, the slope solved with the Jacobian, to
    /// `y`. The next iterate is `x - y`.
    fn steer(&mut self, x: &[f64], y: &mut [f64], response: &[f64]) -> Result<()>;
}

pub(super) struct Closures<R, J> {
    pub residual: R,
    pub jacobian: J,
}

impl<R, J> NonlinearSystem for Closures<R, J>
where
    R: FnMut(&[f64], &mut [f64]) -> Result<()>,
    J: FnMut(&[f64], &mut Mat) -> Result<()>,
{
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        (self.residual)(x, f)
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        (self.jacobian)(x, matrix)
    }
}
