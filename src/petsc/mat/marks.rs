//! What the caller says about a matrix, and how that passes to the one that replaces it.

use std::rc::Rc;

use super::Mat;
use crate::Result;
use crate::petsc::errors::check;
use crate::petsc::ffi;
use crate::petsc::handle::Handle;
use crate::petsc::modes::NearNullSpace;

/// `None` where the caller has said nothing.
#[derive(Clone, Default)]
pub(super) struct Marks {
    symmetric: Option<bool>,
    modes: Option<Rc<NearNullSpace>>,
}

impl Mat {
    /// Promises that every assembly gives a symmetric matrix, or takes that back. Collective.
    ///
    /// Solvers then default to faster methods, which may read the upper triangle alone.
    pub fn set_symmetric(&mut self, symmetric: bool) -> Result<()> {
        let what = format!("set_symmetric({symmetric})");
        self.rows.team.comm.confirm(&what, Ok(()))?;
        self.tell_symmetry(symmetric)?;
        self.marks.symmetric = Some(symmetric);
        Ok(())
    }

    /// Whether the matrix is marked as symmetric.
    pub fn is_symmetric(&self) -> bool {
        self.marks.symmetric == Some(true)
    }

    /// Tells multigrid which motions cost little energy, such as the
    /// [`rigid_body_modes`](crate::petsc::rigid_body_modes). Collective.
    ///
    /// Each mode has one entry for each owned row. The modes are orthonormalised, and those that
    /// are zero or depend on earlier ones are dropped. Returns how many are kept.
    pub fn set_near_null_space(&mut self, modes: &[Vec<f64>]) -> Result<usize> {
        let space = Rc::new(NearNullSpace::new(&self.rows, modes)?);
        self.use_modes(&space).map(|()| space.basis.len())
    }

    /// Collective.
    pub(super) fn tell_symmetry(&self, symmetric: bool) -> Result<()> {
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
        })
    }

    /// Collective.
    fn use_modes(&mut self, space: &Rc<NearNullSpace>) -> Result<()> {
        // SAFETY: both are alive, and the matrix takes its own reference.
        let attach = || check(unsafe { ffi::MatSetNearNullSpace(self.raw(), space.raw()) });
        self.rows.team.call(attach)?;
        self.marks.modes = Some(space.clone());
        Ok(())
    }

    pub(in crate::petsc) fn is_marked_unsymmetric(&self) -> bool {
        self.marks.symmetric == Some(false)
    }

    pub(in crate::petsc) fn modes(&self) -> impl Iterator<Item = &[f64]> {
        let vectors = self.marks.modes.iter().flat_map(|space| &space.basis);
        vectors.map(|vector| vector.as_slice())
    }

    /// Takes over the marks that it lacks from a matrix with the same rows. Collective.
    pub(in crate::petsc) fn inherit(&mut self, old: &Edition) -> Result<()> {
        if let (None, Some(symmetric)) = (self.marks.symmetric, old.marks.symmetric) {
            self.set_symmetric(symmetric)?;
        }
        match (&self.marks.modes, &old.marks.modes) {
            (None, Some(space)) => self.use_modes(space),
            _ => Ok(()),
        }
    }

    /// PETSc must be running.
    pub(in crate::petsc) fn edition(&self) -> Result<Edition> {
        Ok(Edition {
            handle: self.share()?,
            marks: self.marks.clone(),
        })
    }
}

/// A matrix as a solver last saw it.
pub struct Edition {
    /// Keeps the address from being reused.
    handle: Handle<ffi::_p_Mat>,
    marks: Marks,
}

impl Edition {
    pub fn is_of(&self, matrix: &Mat) -> bool {
        self.handle.raw() == matrix.raw()
    }

    pub fn forget_symmetry(&mut self) {
        self.marks.symmetric = None;
    }

    pub fn has_marks_of(&self, matrix: &Mat) -> bool {
        let key = |marks: &Marks| {
            (
                marks.symmetric == Some(true),
                marks.modes.as_ref().map(Rc::as_ptr),
            )
        };
        key(&self.marks) == key(&matrix.marks)
    }
}
