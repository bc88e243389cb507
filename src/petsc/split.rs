//! Named sets of rows, for PETSc's field-split preconditioner.

use std::ops::Range;
use std::ptr::null_mut;

use super::errors::check;
use super::ffi::{self, PetscInt};
use super::handle::Handle;
use super::mat::Mat;
use super::modes::NearNullSpace;
use super::options::c_string;
use super::vector::Rows;
use crate::Result;
use crate::comm::Op;
use crate::error::PetscError;
use crate::plan::{FieldLayout, Plan};

/// A named set of a plan's rows: one block for `-pc_type fieldsplit`.
///
/// The name goes into the block's options, as in `-fieldsplit_pressure_pc_type`. Fixed unknowns have
/// no row, and are skipped.
///
/// ```no_run
/// use halofem::petsc::{Ksp, Mat, Split};
/// use halofem::plan::{Layout, Plan};
///
/// fn stokes_solver(layout: &Layout, plan: &dyn Plan) -> halofem::Result<Ksp> {
///     let mut ksp = Ksp::new(Mat::from_plan(plan)?)?;
///     ksp.set_splits(&[
///         Split::field("velocity", plan, layout.fields()[0])?,
///         Split::field("pressure", plan, layout.fields()[1])?,
///     ])?;
///     Ok(ksp)
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    name: String,
    owned_range: Range<u64>,
    /// Ascending, from the start of the owned range.
    rows: Vec<usize>,
    block_size: usize,
}

impl Split {
    /// The rows of one field of the plan's layout. Collective.
    pub fn field(name: &str, plan: &dyn Plan, field: FieldLayout) -> Result<Self> {
        Self::components(name, plan, field, &Vec::from_iter(0..field.components()))
    }

    /// The rows of some components of a field. Collective.
    pub fn components(
        name: &str,
        plan: &dyn Plan,
        field: FieldLayout,
        components: &[usize],
    ) -> Result<Self> {
        let (comm, width) = (plan.comm(), field.components());
        comm.agree(check_name(name).and_then(|()| {
            if field.range().end > plan.local_len() {
                return Err(PetscError::invalid(
                    "field",
                    "it is not of this plan's layout",
                ));
            }
            check_below("component", components.iter().copied(), width)
        }))?;
        let chosen: Vec<_> = (0..width).filter(|c| components.contains(c)).collect();
        comm.confirm(&format!("the split {name} of {chosen:?}"), Ok(()))?;

        // The plan need not own the rows that the layout does, so it carries marks to them.
        let (mut local, mut marks) = (vec![0.0; plan.local_len()], vec![0.0; plan.owned_len()]);
        for node in local[field.range()].chunks_mut(width) {
            for (place, &component) in chosen.iter().enumerate() {
                node[component] = (place + 1) as f64;
            }
        }
        plan.take_owned(&local, &mut marks)?;
        let mut split = Self::marked(name, plan, &marks);

        let size = chosen.len().max(1);
        let is_node = |rows: &[usize]| {
            let is_next =
                |(i, &row): (usize, &usize)| row == rows[0] + i && marks[row] == (i + 1) as f64;
            rows.len() == size && rows.iter().enumerate().all(is_next)
        };
        let own = if split.rows.chunks(size).all(is_node) {
            size
        } else {
            1
        };
        split.block_size = comm.all_reduce_value(own, Op::Min)?;
        Ok(split)
    }

    /// The rows of the local unknowns that any rank lists, whether it owns them or not. Collective.
    pub fn unknowns(name: &str, plan: &dyn Plan, unknowns: &[u32]) -> Result<Self> {
        let unknowns = || unknowns.iter().map(|&unknown| unknown as usize);
        let checked = check_below("local unknown", unknowns(), plan.local_len());
        plan.comm().agree(check_name(name).and(checked))?;
        let (mut local, mut marks) = (vec![0.0; plan.local_len()], vec![0.0; plan.owned_len()]);
        unknowns().for_each(|unknown| local[unknown] = 1.0);
        plan.reverse_add(&local, &mut marks)?;
        Ok(Self::marked(name, plan, &marks))
    }

    fn marked(name: &str, plan: &dyn Plan, marks: &[f64]) -> Self {
        Self {
            name: name.into(),
            owned_range: plan.owned_range(),
            rows: (0..marks.len()).filter(|&row| marks[row] != 0.0).collect(),
            block_size: 1,
        }
    }

    /// The name in options.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// This rank's rows of the split, as ascending positions in an owned vector.
    pub fn owned_rows(&self) -> &[usize] {
        &self.rows
    }

    /// The number of adjacent rows that every node has in the split, or 1 if there is no such number.
    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// The split's part of the matrix's near-null space. Collective.
    fn modes(&self, matrix: &Mat) -> Result<NearNullSpace> {
        let rows = Rows::new(matrix.rows().team.clone(), self.rows.len(), self.block_size)?;
        let restrict = |mode: &[f64]| self.rows.iter().map(|&row| mode[row]).collect();
        NearNullSpace::new(&rows, &Vec::from_iter(matrix.modes().map(restrict)))
    }

    /// The index set, which carries those modes. Collective.
    fn index_set(&self, matrix: &Mat) -> Result<Handle<ffi::_p_IS>> {
        let Rows { team, first, .. } = matrix.rows();
        let (count, modes) = (self.rows.len() as PetscInt, self.modes(matrix)?);
        let indices: Vec<_> = self
            .rows
            .iter()
            .map(|&row| first + row as PetscInt)
            .collect();
        // SAFETY: PETSc copies the indices, and the set takes its own reference to the space.
        unsafe {
            let (start, copy) = (indices.as_ptr(), ffi::PETSC_COPY_VALUES);
            let set =
                Handle::create(|new| ffi::ISCreateGeneral(team.raw(), count, start, copy, new))?;
            check(ffi::ISSetBlockSize(set.raw(), self.block_size as PetscInt))?;
            let key = c"nearnullspace".as_ptr();
            check(ffi::PetscObjectCompose(
                set.raw().cast(),
                key,
                modes.raw().cast(),
            ))?;
            Ok(set)
        }
    }
}

fn check_name(name: &str) -> Result<()> {
    if !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Ok(());
    }
    let why = format!("{name:?} is not made of letters, digits and underscores");
    Err(PetscError::invalid("name of a split", why))
}

fn check_below(what: &str, mut indices: impl Iterator<Item = usize>, count: usize) -> Result<()> {
    match indices.find(|&index| index >= count) {
        Some(index) => Err(PetscError::invalid(
            what,
            format!("{index} is not below {count}"),
        )),
        None => Ok(()),
    }
}

/// Checks that all ranks give the same splits, and that they partition the rows. Collective.
pub(super) fn check_all(rows: &Rows, splits: &[Split]) -> Result<()> {
    rows.team.agree(check_partition(rows, splits))?;
    let names: Vec<_> = splits
        .iter()
        .map(|split| (&split.name, split.block_size))
        .collect();
    rows.team
        .comm
        .confirm(&format!("the splits {names:?}"), Ok(()))
}

/// PETSc would accept a row that is in no split, and never correct it.
fn check_partition(rows: &Rows, splits: &[Split]) -> Result<()> {
    let refuse = |why: String| Err(PetscError::invalid("splits", why));
    let (first, mut counts) = (rows.first as u64, vec![0_usize; rows.owned as usize]);
    for (position, split) in splits.iter().enumerate() {
        let name = &split.name;
        if split.owned_range != (first..first + rows.owned as u64) {
            return refuse(format!(
                "{name:?} is of a plan with other rows than the matrix"
            ));
        }
        // Options ignore case.
        if splits[..position]
            .iter()
            .any(|other| other.name.eq_ignore_ascii_case(name))
        {
            return refuse(format!("two are named {name:?}"));
        }
        split.rows.iter().for_each(|&row| counts[row] += 1);
    }
    match (first..).zip(counts).find(|&(_, count)| count != 1) {
        Some((row, count)) if !splits.is_empty() => refuse(format!(
            "row {row} is in {count} of them, and must be in exactly one"
        )),
        _ => Ok(()),
    }
}

/// Collective.
///
/// # Safety
/// `pc` must be alive.
pub(super) unsafe fn attach_all(pc: ffi::PC, matrix: &Mat, splits: &[Split]) -> Result<()> {
    splits.iter().try_for_each(|split| {
        let (name, set) = (c_string("name", split.name())?, split.index_set(matrix)?);
        // SAFETY: the preconditioner copies the name, and takes its own reference to the set.
        check(unsafe { ffi::PCFieldSplitSetIS(pc, name.as_ptr(), set.raw()) })
    })
}

/// Collective.
///
/// # Safety
/// `pc` must be a field-split preconditioner with these splits, and be set up for `matrix`.
pub(super) unsafe fn renew_modes(pc: ffi::PC, matrix: &Mat, splits: &[Split]) -> Result<()> {
    let (mut count, mut list) = (0, null_mut());
    // SAFETY: PETSc gives us a list of `count` solvers to free. The preconditioner owns them, and
    // they own their blocks, which take their own references to the spaces.
    unsafe {
        check(ffi::PCFieldSplitGetSubKSP(pc, &mut count, &mut list))?;
        let solvers = Vec::from_iter((0..count as usize).map(|i| *list.add(i)));
        let place = c"renew_modes".as_ptr();
        check(ffi::PetscFreeA(1, 0, place, place, (&raw mut list).cast()))?;
        splits.iter().zip(solvers).try_for_each(|(split, solver)| {
            let (modes, mut block) = (split.modes(matrix)?, null_mut());
            check(ffi::KSPGetOperators(solver, null_mut(), &mut block))?;
            let mut height = 0;
            check(ffi::MatGetLocalSize(block, &mut height, null_mut()))?;
            // Options can give PETSc blocks of its own, which the modes would not fit.
            let (team, what) = (&matrix.rows().team, "block that the options define");
            team.agree(team.check_length(what, height as usize, split.rows.len()))?;
            check(ffi::MatSetNearNullSpace(block, modes.raw()))
        })
    }
}
