//! A distributed sparse matrix whose values are assembled in place.

mod arrays;
mod marks;
mod probes;

pub(super) use marks::Edition;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

use super::errors::check;
use super::ffi;
use super::handle::{Handle, destroy_retired};
use super::raw::RawMat;
use super::session::check_running;
use super::team::Team;
use super::vector::{Rows, Vector};
use crate::comm::{Comm, Op};
use crate::error::PetscError;
use crate::plan::Plan;
use crate::{Error, Result};
use arrays::Arrays;
use marks::Marks;

/// A square PETSc AIJ matrix with exactly the pattern of a plan.
///
/// PETSc works directly on the array that [`assemble`](Self::assemble) lends, so nothing is copied.
///
/// ```
/// use halofem::petsc::Mat;
/// use halofem::plan::{Elements, ExchangePlan, Layout, Pattern};
///
/// let world = halofem::init()?;
/// let layout = Layout::from_ids(&world, &[0, 1])?;
/// let points = [Elements::new(layout.fields()[0], 1, [0, 1])];
/// let plan = ExchangePlan::new(&layout, Some(&Pattern::from_elements(&points)))?;
/// let mut matrix = Mat::from_plan(&plan)?;
/// matrix.assemble(|values| Ok(values.copy_from_slice(&[3.0, 4.0])))?;
/// assert_eq!(matrix.frobenius_norm()?, 5.0);
/// # Ok::<(), halofem::Error>(())
/// ```
pub struct Mat {
    handle: Handle<ffi::_p_Mat>,
    /// `None` for a matrix without entries.
    arrays: Option<Rc<Arrays>>,
    /// Of the sparsity that the arrays follow.
    sparsity_id: Option<u64>,
    rows: Rows,
    global_nnz: u64,
    marks: Marks,
    assemblies: u64,
}

impl Mat {
    /// A matrix of zeros, with the plan's pattern and block size. Collective.
    pub fn from_plan(plan: &dyn Plan) -> Result<Self> {
        let rows = Rows::of(plan)?;
        let team = &rows.team;
        destroy_retired(|other| team.matches(other));
        let arrays = Rc::new(team.agree(Arrays::new(plan))?);
        let own_count: usize = arrays.owned_values().map(|range| range.len()).sum();
        Ok(Self {
            handle: team.call(|| arrays.matrix(&rows))?,
            global_nnz: team.comm.all_reduce_value(own_count as u64, Op::Sum)?,
            arrays: Some(arrays),
            sparsity_id: Some(plan.sparsity()?.id()),
            rows,
            marks: Marks::default(),
            assemblies: 0,
        })
    }

    /// A matrix that has only its sizes, for a solver whose operator is a [`Shell`](super::Shell).
    /// The ranks own `owned_len` rows each, in rank order. Collective.
    pub fn without_entries(comm: &Comm, owned_len: usize) -> Result<Self> {
        let rows = Rows::new(Team::new(comm)?, owned_len, 1)?;
        Ok(Self {
            handle: create_shell(&rows, null_mut())?,
            arrays: None,
            sparsity_id: None,
            rows,
            global_nnz: 0,
            marks: Marks::default(),
            assemblies: 0,
        })
    }

    /// Lends the whole value array, laid out as the plan's sparsity says, and then tells PETSc that
    /// the values are new. The array holds what the last assembly left in it. Collective.
    ///
    /// An error or a panic in `fill` is returned on that rank alone, with no agreement, and leaves
    /// the matrix ready for another assembly.
    pub fn assemble(&mut self, fill: impl FnOnce(&mut [f64]) -> Result<()>) -> Result<()> {
        check_running()?;
        let arrays = self.arrays()?;
        // SAFETY: PETSc uses the values only during calls that borrow the matrix.
        let values = unsafe { &mut *arrays.values.raw() };
        let filled = Error::catch(self.rows.team.comm.rank(), || fill(values));
        self.assemblies += 1;
        // Without this pair on every rank, solvers would keep their old factors.
        self.rows.team.call(|| {
            // SAFETY: the matrix is alive.
            unsafe { finish_assembly(self.raw()) }
        })?;
        filled
    }

    /// Like [`assemble`](Self::assemble), for a plan that may have been [updated](Plan::update). If
    /// this matrix was made from another plan, a new one takes its place and its marks. Collective.
    pub fn assemble_for(
        &mut self,
        plan: &dyn Plan,
        fill: impl FnOnce(&mut [f64]) -> Result<()>,
    ) -> Result<()> {
        if self.sparsity_id != Some(plan.sparsity()?.id()) {
            let mut new = Self::from_plan(plan)?;
            let same_rows = self.rows.check_same("plan", &new.rows);
            self.rows.team.agree(same_rows)?;
            new.inherit(&self.edition()?)?;
            *self = new;
        }
        self.assemble(fill)
    }

    /// The array that [`assemble`](Self::assemble) lends.
    pub fn values(&self) -> &[f64] {
        // SAFETY: PETSc writes to the values only in solves, which borrow the matrix mutably.
        self.arrays
            .as_ref()
            .map_or(&[], |arrays| unsafe { &*arrays.values.raw() })
    }

    /// Sets `y` to this matrix times `x`. Collective.
    pub fn multiply(&self, x: &Vector, y: &mut Vector) -> Result<()> {
        self.check_has_entries()?;
        self.rows.team.call(|| {
            let checked = self.rows.check_same("vector to multiply", x.rows());
            self.rows
                .team
                .agree(checked.and(self.rows.check_same("product", y.rows())))?;
            // SAFETY: all three are alive and have the same rows; `y` is `&mut`, so it is not `x`.
            check(unsafe { ffi::MatMult(self.raw(), x.raw()?, y.raw()?) })
        })
    }

    /// The root of the sum of the squares of all entries. Collective.
    pub fn frobenius_norm(&self) -> Result<f64> {
        self.check_has_entries()?;
        let mut norm = 0.0;
        // SAFETY: the matrix is alive.
        let measure = || check(unsafe { ffi::MatNorm(self.raw(), ffi::NORM_FROBENIUS, &mut norm) });
        self.rows.team.call(measure)?;
        Ok(norm)
    }

    /// The number of entries in the pattern, on all ranks together.
    pub fn global_nnz(&self) -> u64 {
        self.global_nnz
    }

    /// The number of rows on all ranks together.
    pub fn global_size(&self) -> u64 {
        self.rows.global as u64
    }

    /// The number of rows that this rank owns.
    pub fn owned_len(&self) -> usize {
        self.rows.owned as usize
    }

    /// The number of rows of each node, which multigrid keeps together.
    pub fn block_size(&self) -> usize {
        self.rows.block_size as usize
    }

    /// PETSc's matrix, which stays ours and is valid while this one lives.
    ///
    /// It may be the operator of a solver of your own, with [`assemble`](Self::assemble) called in
    /// your Jacobian callback. Do not change its pattern, or its values while a slice of them is held.
    pub fn as_raw(&self) -> Result<*mut RawMat> {
        check_running().map(|()| self.raw().cast())
    }

    pub(super) fn raw(&self) -> ffi::Mat {
        self.handle.raw()
    }

    /// PETSc must be running.
    pub(super) fn share(&self) -> Result<Handle<ffi::_p_Mat>> {
        self.handle.share()
    }

    fn arrays(&self) -> Result<&Arrays> {
        self.arrays
            .as_deref()
            .ok_or_else(|| PetscError::invalid("matrix", "it has no entries"))
    }

    pub(super) fn has_entries(&self) -> bool {
        self.arrays.is_some()
    }

    pub(super) fn check_has_entries(&self) -> Result<()> {
        self.arrays().map(drop)
    }

    pub(super) fn rows(&self) -> &Rows {
        &self.rows
    }

    pub(super) fn assemblies(&self) -> u64 {
        self.assemblies
    }

    /// Checks this rank's entries, but not its ghost rows.
    pub(super) fn check_finite(&self, what: &str) -> Result<()> {
        let mut ranges = self.arrays.iter().flat_map(|arrays| arrays.owned_values());
        ranges.try_for_each(|range| self.rows.team.check_finite(what, &self.values()[range]))
    }

    /// The sum of the magnitudes of this rank's diagonal entries, which must all be in the pattern.
    pub(super) fn diagonal_sum(&self) -> Result<f64> {
        let rows = self.arrays()?.diagonal().zip(self.rows.first..);
        rows.map(|(position, row)| {
            let why = || {
                format!("vinewtonssls needs a diagonal entry in row {row}: add it to the pattern")
            };
            let position = position.ok_or_else(|| PetscError::invalid("matrix", why()))?;
            Ok(self.values()[position].abs())
        })
        .sum()
    }

    /// Scales the matrix, lets a solver make any other of it, and returns the values to [take
    /// back](Self::take_back). Collective.
    pub(super) fn give_away(&mut self, scale: f64) -> Result<Vec<f64>> {
        self.tell_symmetry(false)?;
        let original = self.values().to_vec();
        self.assemble(|values| {
            values.iter_mut().for_each(|value| *value *= scale);
            Ok(())
        })?;
        Ok(original)
    }

    /// Collective.
    pub(super) fn take_back(&mut self, original: &[f64]) -> Result<()> {
        self.tell_symmetry(self.is_symmetric())?;
        self.assemble(|values| {
            values.copy_from_slice(original);
            Ok(())
        })
    }
}

/// A MATSHELL with no operations yet. Collective.
pub(super) fn create_shell(rows: &Rows, context: *mut c_void) -> Result<Handle<ffi::_p_Mat>> {
    let (comm, n, global) = (rows.team.raw(), rows.owned, rows.global);
    // SAFETY: the call makes a matrix on a live communicator, and only stores the context.
    rows.team.call(|| unsafe {
        Handle::create(|new| ffi::MatCreateShell(comm, n, n, global, global, context, new))
    })
}

/// # Safety
/// `matrix` must be alive.
pub(super) unsafe fn finish_assembly(matrix: ffi::Mat) -> Result<()> {
    // SAFETY: the caller vouches for the matrix.
    unsafe {
        check(ffi::MatAssemblyBegin(matrix, ffi::MAT_FINAL_ASSEMBLY))?;
        check(ffi::MatAssemblyEnd(matrix, ffi::MAT_FINAL_ASSEMBLY))
    }
}

impl std::fmt::Debug for Mat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Mat")
            .field("global_size", &self.rows.global)
            .field("owned_len", &self.rows.owned)
            .field("global_nnz", &self.global_nnz)
            .field("symmetric", &self.is_symmetric())
            .finish()
    }
}
