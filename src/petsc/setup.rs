//! What a solver remembers while PETSc's own solvers and the caller's matrices come and go.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;
use std::time::Duration;

use super::callbacks::{Slot, shell};
use super::errors::check;
use super::ffi;
use super::handle::Handle;
use super::mat::{Edition, Mat};
use super::method::Method;
use super::session::check_running;
use super::shell::{Parts, ShellCode};
use super::split::{self, Split};
use super::vector::Rows;
use crate::error::PetscError;
use crate::{Error, Result};

type Hook = Box<dyn FnMut(*mut c_void) -> Result<()>>;

pub struct Setup {
    /// Whoever borrows it mutably may swap in another.
    pub matrix: Mat,
    /// The rows of the first matrix, which all later ones must have.
    pub rows: Rows,
    pub method: Method,
    /// What the shell of the latest solve gave.
    pub parts: Parts,
    /// Whether the next solve needs a new PETSc solver.
    pub is_stale: bool,
    pub longest_callback: Duration,
    edition: Edition,
    splits: Vec<Split>,
    hook: Option<Hook>,
}

impl Setup {
    /// Collective.
    pub fn new(matrix: Mat, prefix: &str) -> Result<Self> {
        let rows = matrix.rows().clone();
        Ok(Self {
            method: rows.team.agree(Method::new(prefix))?,
            edition: matrix.edition()?,
            matrix,
            rows,
            parts: Parts::default(),
            is_stale: true,
            longest_callback: Duration::ZERO,
            splits: Vec::new(),
            hook: None,
        })
    }

    /// Collective.
    pub fn set_splits(&mut self, splits: &[Split]) -> Result<()> {
        split::check_all(&self.rows, splits)?;
        (self.splits, self.is_stale) = (splits.to_vec(), true);
        Ok(())
    }

    pub fn set_hook<T>(&mut self, mut hook: impl FnMut(*mut T) -> Result<()> + 'static) {
        self.hook = Some(Box::new(move |solver| hook(solver.cast())));
        self.is_stale = true;
    }

    /// Notes what the next solve's shell gives. Collective.
    pub fn use_parts(&mut self, parts: Parts) -> Result<()> {
        let comm = &self.rows.team.comm;
        comm.confirm(&format!("a solve with {parts:?}"), Ok(()))?;
        self.is_stale |= parts != self.parts;
        self.parts = parts;
        Ok(())
    }

    /// Whether the current solver has something to multiply by.
    pub fn check_operator(&self) -> Result<()> {
        if self.matrix.has_entries() || self.method.is_matrix_free() {
            return Ok(());
        }
        let why = "it has no entries, so the solve needs a shell with an operator";
        Err(PetscError::invalid("matrix", why))
    }

    /// Whether this rank can carry on with the matrix that is there now.
    pub fn check_matrix(&self) -> Result<()> {
        self.rows.check_same("new matrix", self.matrix.rows())
    }

    /// Takes note of a [checked](Self::check_matrix) matrix, and passes the old one's marks on to
    /// it. Returns the old one if it was replaced. Collective.
    pub fn follow_matrix(&mut self) -> Result<Option<Edition>> {
        let is_replaced = !self.edition.is_of(&self.matrix);
        let which = if is_replaced { "a new" } else { "the same" };
        self.rows
            .team
            .comm
            .confirm(&format!("going on with {which} matrix"), Ok(()))?;
        if is_replaced {
            self.matrix.inherit(&self.edition)?;
        }
        self.is_stale |= !self.edition.has_marks_of(&self.matrix);
        let old = std::mem::replace(&mut self.edition, self.matrix.edition()?);
        Ok(is_replaced.then_some(old))
    }

    /// Takes note of what the caller did to the matrix between solves. Collective.
    pub fn refresh(&mut self) -> Result<()> {
        check_running()?;
        self.rows.team.agree(self.check_matrix())?;
        if !self.edition.is_of(&self.matrix) {
            // This may be another problem, which a method for symmetric ones would solve wrongly.
            self.edition.forget_symmetry();
        }
        self.is_stale |= self.follow_matrix()?.is_some();
        Ok(())
    }

    /// The matrix that Krylov methods multiply by. Collective.
    pub fn operator<C: ShellCode + ?Sized>(&self, slot: &Rc<Slot>) -> Result<Handle<ffi::_p_Mat>> {
        if self.parts.operator {
            shell::operator::<C>(&self.rows, slot)
        } else {
            self.matrix.share()
        }
    }

    /// Completes a new solver that has read its options. Collective.
    ///
    /// # Safety
    /// `solver` must be alive, and be or own `ksp`, whose defaults this method has set.
    pub unsafe fn finish<C: ShellCode + ?Sized>(
        &mut self,
        solver: *mut c_void,
        ksp: ffi::KSP,
        slot: &Rc<Slot>,
    ) -> Result<()> {
        if let Some(hook) = &mut self.hook {
            let team = &self.rows.team;
            team.agree(Error::catch(team.comm.rank(), || hook(solver)))?;
        }
        // SAFETY: the solver owns its preconditioner, whose type is checked.
        unsafe {
            if let Some(pc) = preconditioner_of_type(ksp, c"shell")?
                && self.parts.preconditioner
            {
                shell::connect::<C>(pc, slot)?;
            }
            if let Some(pc) = preconditioner_of_type(ksp, c"fieldsplit")? {
                split::attach_all(pc, &self.matrix, &self.splits)?;
            }
        }
        self.is_stale = false;
        Ok(())
    }

    /// Gives the blocks of a new matrix their near-null spaces, which PETSc 3.18 does only for the
    /// first. Collective.
    ///
    /// # Safety
    /// `ksp` must be alive and not solving, and `operator` must be alive and go with the matrix.
    pub unsafe fn renew_splits(&self, ksp: ffi::KSP, operator: ffi::Mat) -> Result<()> {
        if self.splits.is_empty() || self.matrix.modes().next().is_none() {
            return Ok(());
        }
        // SAFETY: the solver owns its preconditioner, whose type is checked.
        unsafe {
            let Some(pc) = preconditioner_of_type(ksp, c"fieldsplit")? else {
                return Ok(());
            };
            // This extracts the blocks, whose own solvers are set up later.
            check(ffi::KSPSetOperators(ksp, operator, self.matrix.raw()))?;
            check(ffi::KSPSetReusePreconditioner(ksp, ffi::FALSE))?;
            check(ffi::PCSetUp(pc))?;
            split::renew_modes(pc, &self.matrix, &self.splits)
        }
    }
}

/// # Safety
/// `ksp` must be alive.
pub unsafe fn preconditioner_of_type(
    ksp: ffi::KSP,
    name: &std::ffi::CStr,
) -> Result<Option<ffi::PC>> {
    let (mut pc, mut matches) = (null_mut(), ffi::FALSE);
    // SAFETY: the caller vouches for the solver, which owns its preconditioner.
    unsafe {
        check(ffi::KSPGetPC(ksp, &mut pc))?;
        check(ffi::PetscObjectTypeCompare(
            pc.cast(),
            name.as_ptr(),
            &mut matches,
        ))?;
    }
    Ok((matches != ffi::FALSE).then_some(pc))
}
