//! Nonlinear solves.

mod bounds;
mod criteria;
pub(super) mod economy;
mod engine;
mod limits;
mod search;
mod system;

pub use criteria::Criteria;
pub use search::Search;
pub use system::NonlinearSystem;

pub(super) use search::lowest_point;
pub(crate) use {economy::Thrift, search::Stride, system::Steered};

use super::mat::Mat;
use super::raw::RawSnes;
use super::setup::Setup;
use super::shell::Shell;
use super::split::Split;
use crate::Result;
use bounds::Bounds;
use economy::Freedom;
use engine::{Engine, Outcome};
use system::Closures;

/// Once a kept hierarchy has failed this often, every matrix gets its own.
const MOST_STALE_FAILURES: usize = 3;

/// How a nonlinear solve converged. It is the same on all ranks.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NonlinearReport {
    /// Completed Newton iterations.
    pub newton_iterations: usize,
    /// Iterations of all the linear solves; one for each direct solve.
    pub krylov_iterations: usize,
    /// The residual norm at the start and after each iteration.
    pub residual_norms: Vec<f64>,
    /// How many residuals were not finite.
    pub rejected_trials: usize,
    /// PETSc's name for the reason to stop, such as `CONVERGED_FNORM_RELATIVE`.
    pub reason: String,
}

/// A nonlinear solver, PETSc's SNES, with its Jacobian matrix.
///
/// By default it is Newton's method with a backtracking line search, and the linear solver that
/// [`Ksp`](super::Ksp) would choose. It lowers the residual norm by 1e-10 with a direct solver, and
/// by 1e-8 with an iterative one. PETSc's options override all of this.
///
/// ```
/// use halofem::petsc::{Mat, NonlinearSystem, Snes};
/// # use halofem::plan::{Elements, ExchangePlan, Layout, Pattern};
///
/// /// x² = 2 in every row, for a plan with a diagonal pattern.
/// struct Roots;
///
/// impl NonlinearSystem for Roots {
///     fn residual(&mut self, x: &[f64], f: &mut [f64]) -> halofem::Result<()> {
///         f.iter_mut().zip(x).for_each(|(f, x)| *f = x * x - 2.0);
///         Ok(())
///     }
///
///     fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> halofem::Result<()> {
///         matrix.assemble(|values| {
///             values.iter_mut().zip(x).for_each(|(value, x)| *value = 2.0 * x);
///             Ok(())
///         })
///     }
/// }
///
/// let world = halofem::init()?;
/// # let layout = Layout::from_ids(&world, &[0, 1])?;
/// # let points = [Elements::new(layout.fields()[0], 1, [0, 1])];
/// # let plan = ExchangePlan::new(&layout, Some(&Pattern::from_elements(&points)))?;
/// let mut x = [1.0; 2];
/// Snes::new(Mat::from_plan(&plan)?)?.solve(&mut Roots, &mut x)?;
/// assert!((x[0] - 2.0_f64.sqrt()).abs() < 1e-9);
/// # Ok::<(), halofem::Error>(())
/// ```
pub struct Snes {
    /// `None` after a failure, which may leave PETSc's solver in any state.
    engine: Option<Engine>,
    setup: Setup,
    bounds: Option<Bounds>,
    search: Search,
    stale_failures: usize,
}

impl Snes {
    /// A solver with `matrix` as its Jacobian. Collective.
    pub fn new(matrix: Mat) -> Result<Self> {
        Self::with_prefix(matrix, "")
    }

    /// A solver that reads only options with a prefix: `-heat_snes_rtol` for `"heat_"`. Collective.
    pub fn with_prefix(matrix: Mat, prefix: &str) -> Result<Self> {
        Self::around(Setup::new(matrix, prefix)?)
    }

    /// A solver that by default factorises matrices of up to this many rows. Collective.
    pub(crate) fn with_direct_limit(matrix: Mat, rows: u64) -> Result<Self> {
        let mut setup = Setup::new(matrix, "")?;
        setup.method.direct_limit = rows;
        Self::around(setup)
    }

    /// Collective.
    fn around(mut setup: Setup) -> Result<Self> {
        Ok(Self {
            engine: Some(Engine::new(&mut setup, false)?),
            setup,
            bounds: None,
            search: Search::default(),
            stale_failures: 0,
        })
    }

    /// The Jacobian, as it was last assembled.
    pub fn matrix(&self) -> &Mat {
        &self.setup.matrix
    }

    /// The Jacobian, to assemble it outside a solve.
    pub fn matrix_mut(&mut self) -> &mut Mat {
        &mut self.setup.matrix
    }

    /// Whether the preconditioner is a complete factorisation.
    pub fn is_direct(&self) -> bool {
        self.setup.method.is_direct()
    }

    /// Solves `system`, starting from `x`, which holds this rank's rows. Collective.
    ///
    /// On failure `x` is unchanged and the solver can be used again.
    pub fn solve(
        &mut self,
        system: &mut impl NonlinearSystem,
        x: &mut [f64],
    ) -> Result<NonlinearReport> {
        self.solve_until(system, x, Criteria::default())
    }

    /// Like [`solve`](Self::solve), for two closures that do what [`NonlinearSystem::residual`] and
    /// [`NonlinearSystem::jacobian`] do. Collective.
    pub fn solve_with(
        &mut self,
        x: &mut [f64],
        residual: impl FnMut(&[f64], &mut [f64]) -> Result<()>,
        jacobian: impl FnMut(&[f64], &mut Mat) -> Result<()>,
    ) -> Result<NonlinearReport> {
        self.solve(&mut Closures { residual, jacobian }, x)
    }

    /// Like [`solve`](Self::solve), with further ways to converge. Collective.
    pub fn solve_until(
        &mut self,
        system: &mut impl NonlinearSystem,
        x: &mut [f64],
        criteria: Criteria,
    ) -> Result<NonlinearReport> {
        self.solve_shell(Shell::new(system), x, criteria)
    }

    /// Sets what the line search lowers in later solves. Bounds and the options `-snes_type`,
    /// `-snes_linesearch_type` and `-snes_linesearch_alpha` each override it. Collective.
    pub fn set_search(&mut self, search: Search) -> Result<()> {
        let comm = &self.setup.rows.team.comm;
        comm.confirm(&format!("choosing the search {search:?}"), Ok(()))?;
        self.search = search;
        Ok(())
    }

    /// Whether neither the options nor bounds choose the line search.
    pub(crate) fn leaves_stride(&self) -> Result<bool> {
        for (name, usual) in [
            (c"-snes_type", "newtonls"),
            (c"-snes_linesearch_type", ""),
            (c"-snes_linesearch_alpha", ""),
        ] {
            if (self.setup.method.option(name)?).is_some_and(|value| value != usual) {
                return Ok(false);
            }
        }
        Ok(self.bounds.is_none())
    }

    /// Whether the options replace the matrix by differences of the residual.
    pub(crate) fn takes_differences(&self) -> Result<bool> {
        self.setup.method.takes_differences()
    }

    /// The criteria must have a steered stride. Collective.
    pub(crate) fn solve_steered(
        &mut self,
        system: &mut impl Steered,
        x: &mut [f64],
        criteria: Criteria,
    ) -> Result<NonlinearReport> {
        let mut shell = Shell::new(system);
        shell.as_steered = Some(|system| system);
        self.solve_shell(shell, x, criteria)
    }

    /// Criteria that give up on a slow solve after `patience` iterations, and on a stuck one sooner,
    /// unless the options set a limit or choose a method that is slow by nature.
    pub(crate) fn impatient(&self, patience: Option<usize>) -> Result<Criteria> {
        let mut criteria = Criteria::default();
        criteria.patience = patience;
        for name in [c"-snes_max_it", c"-snes_type", c"-snes_lag_jacobian"] {
            let value = self.setup.method.option(name)?;
            if value.is_some_and(|value| value != "newtonls") {
                criteria.patience = None;
            }
        }
        Ok(criteria)
    }

    /// Like [`solve_until`](Self::solve_until) for the shell's state, with the shell's operator and
    /// preconditioner. Collective.
    pub fn solve_shell(
        &mut self,
        mut shell: Shell<'_, impl NonlinearSystem>,
        x: &mut [f64],
        criteria: Criteria,
    ) -> Result<NonlinearReport> {
        let team = self.setup.rows.team.clone();
        let checked = self.setup.rows.check_length("solution", x);
        team.agree(
            checked
                .and(team.check_finite("first guess", x))
                .and(criteria.check()),
        )?;
        let mut criteria = criteria.shared(&team)?;
        if self.search == Search::Energy && self.leaves_stride()? {
            criteria.stride = Stride::Downhill;
        }
        self.setup.use_parts(shell.parts())?;
        let mut may_keep = self.stale_failures < MOST_STALE_FAILURES;
        loop {
            let mut engine = self.take_engine()?;
            let mut freedom = self.freedom(criteria)?;
            freedom.keeps &= may_keep;
            self.setup.check_operator()?;
            engine.x.copy_from_slice(x);
            let record = engine.attempt(
                &mut self.setup,
                &mut shell,
                self.bounds.as_ref(),
                criteria,
                freedom,
            )?;
            match team.call(|| engine.conclude(record))? {
                Outcome::Converged(report) => {
                    x.copy_from_slice(&engine.x);
                    if let Some(bounds) = &self.bounds {
                        bounds.project(x);
                    }
                    self.engine = Some(engine);
                    return Ok(report);
                }
                Outcome::Failed(_, Some(linear)) if self.setup.method.grow_workspace(&linear) => {}
                Outcome::Failed(_, Some(_)) if engine.economy.has_kept => {
                    log::info!("the linear solver failed with an old hierarchy; trying new ones");
                    (may_keep, self.stale_failures) = (false, self.stale_failures + 1);
                }
                Outcome::Failed(error, _) => return Err(error.into()),
            }
        }
    }

    /// Whether [`Thrift::Loose`] would make a difference.
    pub(crate) fn can_loosen(&self) -> Result<bool> {
        Ok(self
            .freedom(Criteria::default().thrift(Thrift::Loose))?
            .loosens)
    }

    /// The other strides make linear solves of their own, and bounds change the matrix's size.
    fn freedom(&self, criteria: Criteria) -> Result<Freedom> {
        let is_plain =
            matches!(criteria.stride, Stride::Checked | Stride::Bold) && self.bounds.is_none();
        match criteria.thrift {
            Thrift::Careful | Thrift::Loose if is_plain => Freedom::of(&self.setup.method),
            _ => Ok(Freedom::default()),
        }
    }

    /// Keeps each owned unknown between two bounds, which may be infinite, in all later solves.
    /// Collective.
    ///
    /// A solve then finds an x whose residual is zero between the bounds, not negative on a lower
    /// one and not positive on an upper one: for a gradient, a minimum within the bounds. The
    /// reported norms measure only what violates that.
    pub fn set_bounds(&mut self, lower: &[f64], upper: &[f64]) -> Result<()> {
        let bounds = Bounds::new(&self.setup.rows, lower, upper)?;
        self.setup.is_stale |= self.bounds.replace(bounds).is_none();
        Ok(())
    }

    /// Takes the bounds away. Collective, but it sends no message.
    pub fn clear_bounds(&mut self) {
        self.setup.is_stale |= self.bounds.take().is_some();
    }

    /// Names the blocks for `-pc_type fieldsplit`. Each row must be in exactly one, unless there are
    /// none. Collective.
    pub fn set_splits(&mut self, splits: &[Split]) -> Result<()> {
        self.setup.set_splits(splits)
    }

    /// Runs `hook` on PETSc's solver after the defaults and the options, now and on every solver
    /// that replaces it. It may change any setting but the residual, the Jacobian and the
    /// convergence test, and must not replace the linear solver object. Collective.
    pub fn customise(
        &mut self,
        hook: impl FnMut(*mut RawSnes) -> Result<()> + 'static,
    ) -> Result<()> {
        self.setup.set_hook(hook);
        self.as_raw().map(drop)
    }

    /// PETSc's solver, to query or view. Collective.
    ///
    /// It stays ours, and is valid until the next call that borrows this solver mutably. A failure or
    /// a change of set-up brings a new one, so make settings through [`customise`](Self::customise).
    pub fn as_raw(&mut self) -> Result<*mut RawSnes> {
        let engine = self.take_engine()?;
        Ok(self.engine.insert(engine).handle.raw().cast())
    }

    /// Collective.
    fn take_engine(&mut self) -> Result<Engine> {
        self.setup.refresh()?;
        let current = self.engine.take().filter(|_| !self.setup.is_stale);
        current.map_or_else(|| Engine::new(&mut self.setup, self.bounds.is_some()), Ok)
    }
}

impl std::fmt::Debug for Snes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Snes")
            .field("matrix", &self.setup.matrix)
            .field("direct", &self.is_direct())
            .finish()
    }
}
