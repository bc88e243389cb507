//! Bounds on the unknowns, and which of PETSc's two methods keeps to them.

use std::ffi::CStr;

use crate::Result;
use crate::error::PetscError;
use crate::petsc::errors::check;
use crate::petsc::ffi;
use crate::petsc::setup::{Setup, preconditioner_of_type};
use crate::petsc::vector::{Rows, Vector};

/// What PETSc takes for no bound.
const UNBOUNDED: f64 = f64::MAX / 4.0;

/// Whether GAMG survives the reset that each new active set brings.
const GAMG_CAN_BE_RESET: bool = ffi::PETSC_VERSION_MAJOR > 3 || ffi::PETSC_VERSION_MINOR > 18;

pub struct Bounds {
    lower: Vector,
    upper: Vector,
    /// Just above the lower bound where the two are equal. In such a row the semismooth method's
    /// steps point away from the bound, once an inexact solve has moved the unknown off it.
    loose_upper: Vector,
}

impl Bounds {
    /// Collective.
    pub fn new(rows: &Rows, lower: &[f64], upper: &[f64]) -> Result<Self> {
        rows.team.agree(check_order(rows, lower, upper))?;
        let vector = |bounds: &[f64]| -> Result<Vector> {
            let mut vector = Vector::zeros(rows)?;
            for (entry, bound) in vector.iter_mut().zip(bounds) {
                *entry = bound.clamp(-UNBOUNDED, UNBOUNDED);
            }
            Ok(vector)
        };
        let loosen = |(&lower, &upper): (&f64, &f64)| upper.max(lower.next_up());
        Ok(Self {
            loose_upper: vector(&Vec::from_iter(lower.iter().zip(upper).map(loosen)))?,
            lower: vector(lower)?,
            upper: vector(upper)?,
        })
    }

    /// Collective.
    ///
    /// # Safety
    /// `snes` must be alive, and have these rows and a residual vector.
    pub unsafe fn attach(&self, snes: ffi::SNES, is_semismooth: bool) -> Result<()> {
        let upper = if is_semismooth {
            &self.loose_upper
        } else {
            &self.upper
        };
        let (lower, upper) = (self.lower.raw()?, upper.raw()?);
        // SAFETY: the caller vouches for the solver, which takes its own references.
        check(unsafe { ffi::SNESVISetVariableBounds(snes, lower, upper) })
    }

    /// The semismooth method keeps to the bounds only within its tolerance.
    pub fn project(&self, x: &mut [f64]) {
        for (x, (lower, upper)) in x.iter_mut().zip(self.lower.iter().zip(&*self.upper)) {
            *x = x.clamp(*lower, *upper);
        }
    }
}

fn check_order(rows: &Rows, lower: &[f64], upper: &[f64]) -> Result<()> {
    rows.check_length("lower bound", lower)?;
    rows.check_length("upper bound", upper)?;
    let has_room =
        |lower: f64, upper: f64| lower <= upper && lower < UNBOUNDED && upper > -UNBOUNDED;
    match (0..lower.len()).find(|&row| !has_room(lower[row], upper[row])) {
        Some(row) => {
            let (lower, upper, row) = (lower[row], upper[row], rows.first as usize + row);
            let why = format!("no number is between {lower} and {upper}, in row {row}");
            Err(PetscError::invalid("bounds", why))
        }
        None => Ok(()),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum BoundsMethod {
    /// Solves for the rows that do not rest on a bound, with a part of the matrix.
    ActiveSet,
    /// Solves for all rows, after scaling the matrix in place, which makes it unsymmetric.
    Semismooth,
}

impl BoundsMethod {
    pub fn name(self) -> &'static CStr {
        match self {
            Self::ActiveSet => c"vinewtonrsls",
            Self::Semismooth => c"vinewtonssls",
        }
    }

    /// Fails if a hook has undone what [`choose`](Self::choose) relied on.
    ///
    /// # Safety
    /// `snes` must be alive and own `ksp`.
    pub unsafe fn check_in_force(self, snes: ffi::SNES, ksp: ffi::KSP) -> Result<()> {
        let mut has_type = ffi::FALSE;
        // SAFETY: the caller vouches for both solvers.
        let breaks_on_reset = unsafe {
            check(ffi::PetscObjectTypeCompare(
                snes.cast(),
                self.name().as_ptr(),
                &mut has_type,
            ))?;
            preconditioner_of_type(ksp, c"fieldsplit")?.is_some()
                || (!GAMG_CAN_BE_RESET && preconditioner_of_type(ksp, c"gamg")?.is_some())
        };
        if has_type == ffi::FALSE || (self == Self::ActiveSet && breaks_on_reset) {
            let why =
                "the hook changed a type that the method depends on: use -snes_type or -pc_type";
            return Err(PetscError::invalid("solver for bounds", why));
        }
        Ok(())
    }

    /// The method that the options name, or else the one that suits the preconditioner.
    pub fn choose(setup: &Setup) -> Result<Self> {
        let refuse = |why: String| Err(PetscError::invalid("solver for bounds", why));
        let preconditioner = setup
            .method
            .preconditioner_type(&setup.matrix, setup.parts)?;
        let is_matrix_free = setup.parts.operator || setup.method.takes_differences()?;
        // A part of the matrix has neither the splits nor the near-null space.
        let survives_reset = match preconditioner.as_str() {
            "fieldsplit" => false,
            "gamg" => GAMG_CAN_BE_RESET,
            _ => true,
        };
        let wants_all_rows = !survives_reset || (preconditioner == "gamg" && !is_matrix_free);
        let method = match setup.method.option(c"-snes_type")?.as_deref() {
            None if wants_all_rows => Self::Semismooth,
            None | Some("vinewtonrsls") => Self::ActiveSet,
            Some("vinewtonssls") => Self::Semismooth,
            Some(other) => {
                return refuse(format!(
                    "{other} ignores them: use vinewtonrsls or vinewtonssls"
                ));
            }
        };
        match method {
            Self::ActiveSet if !survives_reset => refuse(format!(
                "vinewtonrsls does not work with {preconditioner} in this PETSc: use vinewtonssls"
            )),
            Self::Semismooth if is_matrix_free => refuse(
                "vinewtonssls needs an assembled operator: use vinewtonrsls, with a preconditioner \
                 such as lu, hypre or bjacobi"
                    .into(),
            ),
            _ => Ok(method),
        }
    }
}
