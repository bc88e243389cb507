//! Load stepping over PETSc's SNES.

mod bounds;
mod checkpoint;
mod course;
mod cutback;
mod dissipating;
mod follow;
mod guide;
mod holding;
mod increment;
mod ledger;
mod line;
mod mixing;
mod modes;
mod path;
mod progress;
mod route;
mod settle;
mod staggering;
mod step;
mod systems;
mod trail;

pub use cutback::Cutback;
pub use ledger::Ledger;
pub use path::LoadPath;
pub use step::{Report, Step};

use std::ops::RangeInclusive;

use crate::Result;
use crate::comm::Watchdog;
use crate::fem::{Assembler, Effort, Field, Model, Parameter, Snapshot, State};
use crate::petsc::{Mat, Search, Snes};
use crate::plan::{Plan, PlanKind};
use bounds::Bounds;
use guide::Guide;
use progress::Progress;
use route::Route;
use trail::Trail;

/// On curves and surfaces, factors fill in little, and multigrid is slow on slender bodies.
const PLANE_DIRECT_LIMIT: u64 = 250_000;

/// Finds the states at which a [`Model`]'s residual vanishes, with Newton's method.
///
/// It starts with all unknowns at zero. Each solve first carries the change in prescribed values
/// into the body with the equations linearised about the last state, since moving the boundary
/// alone would invert the cells next to it. A step that fails is [cut back](Cutback). [`Snes`] has
/// the defaults, which PETSc's options override. Dropping it is collective.
///
/// ```
/// use halofem::fem::{Model, Region};
/// use halofem::mesh::{CellType, Mesh};
/// use halofem::solve::Solver;
///
/// let world = halofem::init()?;
/// let mut film = Model::<2>::new(&Mesh::grid(&world, CellType::Tri3, &[4, 4], &[1.0, 1.0])?)?;
/// let (height, lift) = (film.scalar_field("height"), film.parameter("lift"));
/// film.energy(Region::ALL, |p| (1.0 + p.grad(height).norm_squared()).sqrt())?;
/// film.fix(height, "xmin", 0.0)?;
/// film.fix(height, "xmax", lift)?;
/// let report = Solver::new(&film)?.ramp(lift, 0.0..=0.75, 3, |step| Ok(println!("{step}")))?;
/// assert!((report.energy - 1.25).abs() < 1e-9);
/// # Ok::<(), halofem::Error>(())
/// ```
pub struct Solver {
    assembler: Assembler,
    snes: Snes,
    /// Those of the assembler that the matrix is made for.
    plan_updates: usize,
    accepted: Snapshot,
    /// What the next attempt starts from in place of a state that was reached.
    guess: Option<Snapshot>,
    /// Only of models that [are smooth](Self::is_smooth).
    trail: Trail,
    extrapolates: bool,
    /// The parameters of the last solve that succeeded, if any has, and those for the next.
    reached: Option<Vec<f64>>,
    wanted: Vec<f64>,
    progress: Progress,
    cutback: Cutback,
    search: Search,
    bounds: Bounds,
    /// Whether each owned row is of the field that is solved for by turns, if one is.
    staggered_rows: Option<Vec<bool>>,
    /// For the attempt that is under way, if it follows the dissipation.
    guide: Option<Guide>,
    /// Up to the last state that was reached, and that state's forces once they are known.
    work: f64,
    effort: Option<Effort>,
    /// The checks that the body is held, which are not repeated once they pass.
    has_checked_rigid_motions: bool,
    has_sought_mechanism: bool,
    /// The body's size, if it has a displacement.
    length: f64,
    watchdog: Watchdog,
}

impl std::fmt::Debug for Solver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Solver").finish_non_exhaustive()
    }
}

impl Solver {
    /// A solver on the exchange plan. Collective.
    pub fn new<const D: usize>(model: &Model<D>) -> Result<Self> {
        Self::with_plan(model, PlanKind::default())
    }

    /// A solver on either plan. Collective.
    pub fn with_plan<const D: usize>(model: &Model<D>, plan: PlanKind) -> Result<Self> {
        let mut assembler = Assembler::new(model, plan)?;
        assembler.check_every_unknown_has_energy()?;
        let has_displacement = assembler
            .field_layouts()
            .iter()
            .any(|field| field.components() > 1);
        Ok(Self {
            snes: new_snes(&assembler)?,
            plan_updates: 0,
            accepted: assembler.rest(),
            guess: None,
            trail: Trail::default(),
            extrapolates: true,
            reached: None,
            progress: Progress::default(),
            cutback: Cutback::default(),
            search: if assembler.has_bonds() {
                Search::Energy
            } else {
                Search::Residual
            },
            bounds: Bounds::default(),
            staggered_rows: None,
            guide: None,
            work: 0.0,
            effort: None,
            has_checked_rigid_motions: false,
            has_sought_mechanism: false,
            wanted: assembler.parameters().to_vec(),
            length: if has_displacement {
                modes::extent(assembler.mesh())?
            } else {
                0.0
            },
            watchdog: Watchdog::new(assembler.plan().comm())?,
            assembler,
        })
    }

    /// Changes a parameter for the next solve. Collective.
    pub fn set_parameter(&mut self, parameter: Parameter, value: f64) -> Result<()> {
        self.assembler.use_parameters(&self.wanted);
        self.assembler.set_parameter(parameter, value)?;
        self.progress.note_setting(parameter.index(), value);
        if !self.is_replaying() {
            self.wanted.copy_from_slice(self.assembler.parameters());
        }
        Ok(())
    }

    /// Sets how steps that fail are retried. Collective.
    pub fn set_cutback(&mut self, cutback: Cutback) -> Result<()> {
        let comm = self.assembler.plan().comm();
        comm.agree(cutback.check())?;
        let words = [
            cutback.smallest.map_or(0, f64::to_bits),
            cutback.patience as u64,
        ];
        route::check_same(comm, "the cutback", route::hash(words))?;
        self.cutback = cutback;
        Ok(())
    }

    /// Sets what the line search lowers. By default that is the energy if an interface has history, as a
    /// cohesive bond does, and otherwise the residual. Collective.
    ///
    /// With [`Search::Energy`], a body that loses its stability jumps to a stable state nearby.
    pub fn set_search(&mut self, search: Search) -> Result<()> {
        route::check_same(self.assembler.plan().comm(), "the search", search as u64)?;
        self.search = search;
        Ok(())
    }

    /// Sets whether steps with an iterative solver may start from a state that is extrapolated from
    /// earlier ones, as they do by default. Collective.
    pub fn set_extrapolation(&mut self, is_on: bool) -> Result<()> {
        route::check_same(
            self.assembler.plan().comm(),
            "the extrapolation",
            u64::from(is_on),
        )?;
        self.extrapolates = is_on;
        Ok(())
    }

    /// Sets the values of a field, by position, that the next attempt starts from. If that fails,
    /// the solver goes back to the last state that it reached, if any. Collective.
    pub fn set_guess<F: Field>(
        &mut self,
        field: F,
        value: impl Fn([f64; 3]) -> F::Numbers,
    ) -> Result<()> {
        let start = self.guess.as_ref().unwrap_or(&self.accepted);
        let guess = self.assembler.interpolate_into(start, field, value)?;
        self.trail.clear();
        match self.reached {
            _ if self.is_replaying() => {}
            Some(_) => self.guess = Some(guess),
            None => self.accepted = guess,
        }
        Ok(())
    }

    /// The [time](Step::time) of the last step.
    pub fn time(&self) -> f64 {
        self.progress.time
    }

    /// Whether a [resumed](Self::resume) program has yet to come to the call that saved. Its state is
    /// then not the one that the first run had here, so output should be left out.
    pub fn is_replaying(&self) -> bool {
        self.progress.is_repeating()
    }

    /// The last state that was reached, with the parameters that it was solved for. Collective.
    pub fn state(&mut self) -> Result<State<'_>> {
        self.assembler
            .use_parameters(self.reached.as_ref().unwrap_or(&self.wanted));
        self.assembler.at_accepted(&self.accepted)
    }

    /// Solves for the current parameters. If that fails, it approaches them in smaller steps from
    /// those of the last state that was reached, if any was. Collective.
    pub fn solve(&mut self) -> Result<Report> {
        let time = self.progress.time;
        let outcome = self.follow(&LoadPath::new().hold(1), |_| Ok(()));
        self.progress.time = time;
        outcome
    }

    /// [Follows](Self::follow) one leg, which takes a parameter from the start of `range` to its end
    /// in equal planned steps. There is no solve at the start itself. Collective.
    pub fn ramp(
        &mut self,
        parameter: Parameter,
        range: RangeInclusive<f64>,
        steps: usize,
        on_step: impl FnMut(&Step<'_>) -> Result<()>,
    ) -> Result<Report> {
        self.follow(&LoadPath::ramp(parameter, range, steps), on_step)
    }

    /// Takes the parameters along a path, and calls `on_step` after each step that is accepted.
    /// Returns the steps' totals. On failure, the last state that was reached is kept, and another
    /// path can start from it. Collective.
    ///
    /// An error from `on_step` on any rank ends the path on all. If the other ranks do not finish
    /// theirs within seconds, as when they wait in a collective call, it aborts the job.
    pub fn follow(
        &mut self,
        path: &LoadPath,
        mut on_step: impl FnMut(&Step<'_>) -> Result<()>,
    ) -> Result<Report> {
        let route = Route::new(path, &mut self.assembler);
        self.assembler.use_parameters(&self.wanted);
        let route = route?;
        if route.stages.iter().any(|stage| stage.pace.energy.is_some()) {
            self.check_can_guide()?;
        }
        self.travel(&route, &mut on_step)
    }

    /// Makes the matrix anew if contact has changed the plan. Collective.
    fn follow_plan(&mut self) -> Result<()> {
        if self.plan_updates != self.assembler.plan_updates() {
            (self.snes.matrix_mut()).assemble_for(self.assembler.plan(), |_| Ok(()))?;
            self.plan_updates = self.assembler.plan_updates();
        }
        Ok(())
    }
}

/// Collective.
fn new_snes(assembler: &Assembler) -> Result<Snes> {
    let mut matrix = Mat::from_plan(assembler.plan())?;
    matrix.set_symmetric(assembler.is_symmetric())?;
    matrix.set_near_null_space(&modes::zero_energy_modes(assembler)?)?;
    match assembler.mesh().dim() {
        3 => Snes::new(matrix),
        _ => Snes::with_direct_limit(matrix, PLANE_DIRECT_LIMIT),
    }
}
