//! The arrays of a matrix, which we own and PETSc works on.

use std::ops::Range;
use std::ptr::null_mut;
use std::rc::Rc;

use crate::petsc::errors::check;
use crate::petsc::ffi::{self, PetscInt};
use crate::petsc::handle::{Handle, SharedArray, keep_alive};
use crate::petsc::vector::Rows;
use crate::plan::{Plan, RowBlock};
use crate::{Result, huge_pages};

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
pub struct Arrays {
    blocks: [Block; 2],
    pub values: SharedArray<f64>,
}

impl Arrays {
    pub fn new(plan: &dyn Plan) -> Result<Self> {
        let sparsity = plan.sparsity()?;
        Ok(Self {
            blocks: [
                Block::new(sparsity.diagonal())?,
                Block::new(sparsity.off_diagonal())?,
            ],
            values: SharedArray::new(huge_pages::zeros(sparsity.value_count())),
        })
    }

    /// The parts of the values that hold owned rows.
    pub fn owned_values(&self) -> impl Iterator<Item = Range<usize>> {
        self.blocks.iter().map(|block| block.values.clone())
    }

    /// The position of each owned row's diagonal entry among the values, if it has one.
    pub fn diagonal(&self) -> impl Iterator<Item = Option<usize>> {
        let Block {
            row_starts,
            columns,
            ..
        } = &self.blocks[0];
        // SAFETY: PETSc keeps this block's pattern, and callers use up the iterator before their next
        // call to PETSc.
        let (row_starts, columns) = unsafe { (&*row_starts.raw(), &*columns.raw()) };
        row_starts.windows(2).zip(0..).map(move |(bounds, row)| {
            let (start, end) = (bounds[0] as usize, bounds[1] as usize);
            Some(start + columns[start..end].binary_search(&row).ok()?)
        })
    }

    /// A matrix that works on these arrays. Collective.
    pub fn matrix(self: &Rc<Self>, rows: &Rows) -> Result<Handle<ffi::_p_Mat>> {
        let (comm, n, global) = (rows.team.raw(), rows.owned, rows.global);
        let ((i, j, a), (oi, oj, oa)) = (self.csr(0), self.csr(1));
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
            keep_alive(raw, self.clone())?;
            check(ffi::MatGetDiagonalBlock(raw, &mut diagonal_block))?;
            keep_alive(diagonal_block, self.clone())?;
            check(ffi::MatSetBlockSize(raw, rows.block_size))?;
            check(ffi::MatSetOption(
                raw,
                ffi::MAT_NO_OFF_PROC_ENTRIES,
                ffi::TRUE,
            ))?;
            Ok(handle)
        }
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
