//! A distributed sparse matrix whose values are assembled in place.

use std::ops::Range;
use std::ptr::null_mut;
use std::rc::Rc;

use super::ffi::{self, PetscInt};
use super::handle::{Handle, SharedArray, destroy_retired, keep_alive};
use super::modes::orthonormalise;
use super::session::{check, check_running};
use super::vector::{Rows, Vector};
use crate::comm::Op;
use crate::plan::{Plan, RowBlock};
use crate::{Error, Result};

/// The diagonal or the off-diagonal block of this rank's rows.
struct Block {
    row_starts: SharedArray<PetscInt>,
    columns: SharedArray<PetscInt>,
    values: Range<usize>,
}

impl Block {
    fn new(block: RowBlock) -> Result<Self> {
        let values = block.values();
        ffi::integer("non-zeros on one rank", values.len() as u64)?;
        let (row_starts, columns) = block.csr::<PetscInt>()?;
        Ok(Self {
            row_starts: SharedArray::new(row_starts),
            columns: SharedArray::new(columns),
            values,
        })
    }
}

/// Everything that PETSc's matrix points into.
struct Arrays {
    blocks: [Block; 2],
    values: SharedArray<f64>,
}

impl Arrays {
    fn new(plan: &dyn Plan) -> Result<Self> {
        let sparsity = plan.sparsity()?;
        Ok(Self {
            blocks: [
                Block::new(sparsity.diagonal())?,
                Block::new(sparsity.off_diagonal())?,
            ],
            values: SharedArray::new(vec![0.0; sparsity.value_count()]),
        })
    }

    fn csr(&self, block: usize) -> (*mut PetscInt, *mut PetscInt, *mut f64) {
        let Block {
            row_starts,
            columns,
            values,
        } = &self.blocks[block];
        (
            row_starts.start(),
            columns.start(),
            self.values.start().wrapping_add(values.start),
        )
    }
}

/// A square PETSc AIJ matrix with exactly the pattern of a plan.
///
/// PETSc works directly on the array that [`assemble`](Self::assemble) lends, so nothing is copied.
pub struct Mat {
    handle: Handle<ffi::_p_Mat>,
    arrays: Rc<Arrays>,
    rows: Rows,
    nonzero_count: u64,
    symmetric: bool,
    assemblies: u64,
    /// Counts the changes that a solver's choice of method or its set-up depends on.
    revision: u64,
}

impl Mat {
    /// A matrix of zeros, with the plan's pattern and block size. Collective.
    pub fn from_plan(plan: &dyn Plan) -> Result<Self> {
        let rows = Rows::of(plan)?;
        let team = &rows.team;
        destroy_retired(|other| team.matches(other));
        let arrays = Rc::new(team.agree(Arrays::new(plan))?);
        let own_count: usize = arrays.blocks.iter().map(|block| block.values.len()).sum();
        Ok(Self {
            handle: team.call(|| Self::create(&rows, &arrays))?,
            nonzero_count: team.comm.all_reduce_value(own_count as u64, Op::Sum)?,
            arrays,
            rows,
            symmetric: false,
            assemblies: 0,
            revision: 0,
        })
    }

    fn create(rows: &Rows, arrays: &Rc<Arrays>) -> Result<Handle<ffi::_p_Mat>> {
        let (comm, n, global) = (rows.team.raw(), rows.owned, rows.global);
        let ((i, j, a), (oi, oj, oa)) = (arrays.csr(0), arrays.csr(1));
        // SAFETY: the plan's blocks are valid CSR of `n` rows, and outlive the matrix and its
        // diagonal block, which block preconditioners refer to by itself.
        unsafe {
            let handle = Handle::create(|new| match rows.team.comm.size() {
                // ILU and PETSc's other serial methods refuse the parallel type, even on one rank.
                1 => ffi::MatCreateSeqAIJWithArrays(comm, n, n, i, j, a, new),
                _ => ffi::MatCreateMPIAIJWithSplitArrays(
                    comm, n, n, global, global, i, j, a, oi, oj, oa, new,
                ),
            })?;
            let (raw, mut diagonal_block) = (handle.raw(), null_mut());
            keep_alive(raw, arrays.clone())?;
            check(ffi::MatGetDiagonalBlock(raw, &mut diagonal_block))?;
            keep_alive(diagonal_block, arrays.clone())?;
            check(ffi::MatSetBlockSize(raw, rows.block_size))?;
            check(ffi::MatSetOption(
                raw,
                ffi::MAT_NO_OFF_PROC_ENTRIES,
                ffi::TRUE,
            ))?;
            Ok(handle)
        }
    }

    /// Lends the whole value array, laid out as the plan's sparsity says, and then tells PETSc that
    /// the values are new. The array holds what the last assembly left in it. Collective.
    ///
    /// An error or a panic in `fill` is returned on that rank alone, with no agreement, and leaves
    /// the matrix ready for another assembly.
    pub fn assemble(&mut self, fill: impl FnOnce(&mut [f64]) -> Result<()>) -> Result<()> {
        check_running()?;
        // SAFETY: PETSc uses the values only during calls that borrow the matrix.
        let values = unsafe { &mut *self.arrays.values.raw() };
        let filled = Error::catch(self.rows.team.comm.rank(), || fill(values));
        self.assemblies += 1;
        // Without this pair on every rank, solvers would keep their old factors.
        self.rows.team.call(|| {
            // SAFETY: the matrix is alive.
            unsafe { finish_assembly(self.raw()) }
        })?;
        filled
    }

    /// The array that [`assemble`](Self::assemble) lends.
    pub fn values(&self) -> &[f64] {
        // SAFETY: PETSc writes to the values only in solves, which borrow the matrix mutably.
        unsafe { &*self.arrays.values.raw() }
    }

    /// Sets `y` to this matrix times `x`. Collective.
    pub fn multiply(&self, x: &Vector, y: &mut Vector) -> Result<()> {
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
        let mut norm = 0.0;
        // SAFETY: the matrix is alive.
        let measure = || check(unsafe { ffi::MatNorm(self.raw(), ffi::NORM_FROBENIUS, &mut norm) });
        self.rows.team.call(measure)?;
        Ok(norm)
    }

    /// The number of entries in the pattern, on all ranks together.
    pub fn nonzero_count(&self) -> u64 {
        self.nonzero_count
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

    /// Promises that every assembly gives a symmetric matrix, or takes that back. Collective.
    ///
    /// Solvers then default to faster methods, which may read the upper triangle alone.
    pub fn set_symmetric(&mut self, symmetric: bool) -> Result<()> {
        // SAFETY: the matrix is alive.
        self.rows.team.call(|| unsafe {
            check(ffi::MatSetOption(
                self.raw(),
                ffi::MAT_SYMMETRIC,
                ffi::boolean(symmetric),
            ))?;
            check(ffi::MatSetOption(
                self.raw(),
                ffi::MAT_SYMMETRY_ETERNAL,
                ffi::TRUE,
            ))
        })?;
        self.revision += u64::from(symmetric != self.symmetric);
        self.symmetric = symmetric;
        Ok(())
    }

    /// Whether the matrix is marked as symmetric.
    pub fn is_symmetric(&self) -> bool {
        self.symmetric
    }

    /// Tells multigrid which motions cost little energy, such as the
    /// [`rigid_body_modes`](super::rigid_body_modes). Collective.
    ///
    /// Each mode has one entry for each owned row. The modes are orthonormalised, and those that
    /// are zero or depend on earlier ones are dropped. Returns how many are kept.
    pub fn set_near_null_space(&mut self, modes: &[Vec<f64>]) -> Result<usize> {
        let basis = orthonormalise(&self.rows, modes)?;
        self.rows.team.call(|| {
            let vectors = basis.iter().map(Vector::raw).collect::<Result<Vec<_>>>()?;
            let (comm, count) = (
                self.rows.team.raw(),
                ffi::integer("modes", vectors.len() as u64)?,
            );
            // SAFETY: the vectors are orthonormal and alive, and PETSc takes its own references.
            unsafe {
                let create =
                    |new| ffi::MatNullSpaceCreate(comm, ffi::FALSE, count, vectors.as_ptr(), new);
                let space = (count > 0).then(|| Handle::create(create)).transpose()?;
                let space = space.as_ref().map_or(null_mut(), Handle::raw);
                check(ffi::MatSetNearNullSpace(self.raw(), space))
            }
        })?;
        self.revision += 1;
        Ok(basis.len())
    }

    pub(super) fn raw(&self) -> ffi::Mat {
        self.handle.raw()
    }

    pub(super) fn rows(&self) -> &Rows {
        &self.rows
    }

    pub(super) fn assemblies(&self) -> u64 {
        self.assemblies
    }

    /// Checks this rank's entries, but not its ghost rows.
    pub(super) fn check_finite(&self, what: &str) -> Result<()> {
        let check = |block: &Block| {
            self.rows
                .team
                .check_finite(what, &self.values()[block.values.clone()])
        };
        self.arrays.blocks.iter().try_for_each(check)
    }

    /// PETSc must be running.
    pub(super) fn edition(&self) -> Result<Edition> {
        Ok(Edition {
            handle: self.handle.share()?,
            revision: self.revision,
        })
    }
}

/// The matrix that a solver was set up for. Whoever borrows it mutably may swap in another.
pub(super) struct Edition {
    /// Keeps the address from being reused.
    handle: Handle<ffi::_p_Mat>,
    revision: u64,
}

impl Edition {
    pub fn is_of(&self, matrix: &Mat) -> bool {
        self.handle.raw() == matrix.raw()
    }

    pub fn is_current(&self, matrix: &Mat) -> bool {
        self.is_of(matrix) && self.revision == matrix.revision
    }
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
            .field("nonzero_count", &self.nonzero_count)
            .field("symmetric", &self.symmetric)
            .finish()
    }
}
