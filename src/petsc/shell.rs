//! An operator and a preconditioner of the caller's own.

use super::mat::Mat;
use super::snes::Steered;
use crate::Result;

type Apply<'a, S> = Box<dyn FnMut(&mut S, &[f64], &mut [f64]) -> Result<()> + 'a>;
type AsSteered<'a, S> = fn(&mut S) -> &mut (dyn Steered + 'a);
type SetUp<'a, S> = Box<dyn FnMut(&mut S, &Mat) -> Result<()> + 'a>;

/// A matrix-free operator, a preconditioner or both, for one call of
/// [`Ksp::solve_shell`](super::Ksp::solve_shell) or [`Snes::solve_shell`](super::Snes::solve_shell).
///
/// Each function gets the state, so they can share data with each other and, in a nonlinear solve,
/// with the residual and the Jacobian. Slices hold this rank's rows, and outputs start as zeros.
/// All ranks make each call together, so the functions may communicate. An error or a panic on any
/// rank ends the solve with that error on all of them.
///
/// ```
/// use halofem::petsc::{Ksp, Mat, Shell};
///
/// let world = halofem::init()?;
/// let (mut weights, mut x) = ([2.0, 4.0], [0.0; 2]);
/// let shell = Shell::new(&mut weights).operator(|weights, x, y| {
///     (0..y.len()).for_each(|i| y[i] = weights[i] * x[i]);
///     Ok(())
/// });
/// Ksp::new(Mat::without_entries(&world, 2)?)?.solve_shell(shell, &[1.0, 1.0], &mut x)?;
/// assert!((x[0] - 0.5).abs() + (x[1] - 0.25).abs() < 1e-9);
/// # Ok::<(), halofem::Error>(())
/// ```
#[must_use]
pub struct Shell<'a, S> {
    pub(super) state: &'a mut S,
    pub(super) as_steered: Option<AsSteered<'a, S>>,
    operator: Option<Apply<'a, S>>,
    preconditioner: Option<(SetUp<'a, S>, Apply<'a, S>)>,
    positive_definite: bool,
}

impl<'a, S> Shell<'a, S> {
    /// A shell that replaces nothing yet. For [`Snes`](super::Snes), the state is the system.
    pub fn new(state: &'a mut S) -> Self {
        Self {
            state,
            as_steered: None,
            operator: None,
            preconditioner: None,
            positive_definite: false,
        }
    }

    /// Replaces the matrix in products: `multiply(state, x, y)` writes A x to `y`. The solver's
    /// matrix then only serves the preconditioner, and may be a rough one.
    ///
    /// In a nonlinear solve, A is the derivative at the point of the last
    /// [`jacobian`](super::NonlinearSystem::jacobian) call, which should note what the product needs.
    pub fn operator(
        mut self,
        multiply: impl FnMut(&mut S, &[f64], &mut [f64]) -> Result<()> + 'a,
    ) -> Self {
        self.operator = Some(Box::new(multiply));
        self
    }

    /// Replaces the default preconditioner: `apply(state, r, z)` writes a rough solution of A z = r.
    ///
    /// `set_up(state, matrix)` runs before the first application in each solve. It runs again after
    /// each Jacobian that changes the matrix, or after every one if the matrix has no entries.
    pub fn preconditioner(
        mut self,
        set_up: impl FnMut(&mut S, &Mat) -> Result<()> + 'a,
        apply: impl FnMut(&mut S, &[f64], &mut [f64]) -> Result<()> + 'a,
    ) -> Self {
        self.preconditioner = Some((Box::new(set_up), Box::new(apply)));
        self
    }

    /// Promises that the operator and the preconditioner are both linear, symmetric and positive
    /// definite, so that conjugate gradients become the default in place of GMRES.
    pub fn positive_definite(mut self) -> Self {
        self.positive_definite = true;
        self
    }

    pub(super) fn parts(&self) -> Parts {
        Parts {
            operator: self.operator.is_some(),
            preconditioner: self.preconditioner.is_some(),
            positive_definite: self.positive_definite,
        }
    }
}

/// What a shell gives and promises.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Parts {
    pub operator: bool,
    pub preconditioner: bool,
    pub positive_definite: bool,
}

/// A shell without the type of its state. A solver connects only the parts that are there.
pub(super) trait ShellCode {
    fn multiply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()>;
    fn set_up(&mut self, matrix: &Mat) -> Result<()>;
    fn precondition(&mut self, r: &[f64], z: &mut [f64]) -> Result<()>;
}

impl<S> ShellCode for Shell<'_, S> {
    fn multiply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        self.operator.as_mut().expect("it is connected")(self.state, x, y)
    }

    fn set_up(&mut self, matrix: &Mat) -> Result<()> {
        let (set_up, _) = self.preconditioner.as_mut().expect("it is connected");
        set_up(self.state, matrix)
    }

    fn precondition(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        let (_, apply) = self.preconditioner.as_mut().expect("it is connected");
        apply(self.state, r, z)
    }
}

impl<S> std::fmt::Debug for Shell<'_, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Shell").field(&self.parts()).finish()
    }
}
