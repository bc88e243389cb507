//! The default linear solver, chosen to go with whatever the options already choose.
//!
//! Defaults are set on the solver itself, before PETSc reads the options. So any option overrides
//! them, and they reach no other solver.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use super::diagnosis::LinearFailure;
use super::errors::check;
use super::ffi::{self, PetscInt};
use super::mat::Mat;
use super::options;
use super::shell::Parts;
use crate::Result;
use crate::error::PetscError;

/// The largest system that is solved directly by default.
const DIRECT_LIMIT: u64 = 20_000;

/// Packages that pivot, and so can factorise an indefinite matrix, the best first.
const PIVOTING_PACKAGES: [&CStr; 4] = [c"mumps", c"superlu_dist", c"umfpack", c"superlu"];

const EXACT_PRECONDITIONERS: [&str; 4] = ["lu", "cholesky", "qr", "svd"];

/// Preconditioners that are symmetric as they come, as conjugate gradients require.
const SYMMETRIC_PRECONDITIONERS: [&str; 6] = ["gamg", "hypre", "ml", "icc", "jacobi", "none"];

/// Preconditioners whose set-up takes as long as dozens of iterations.
const MULTIGRID_PRECONDITIONERS: [&str; 3] = ["gamg", "hypre", "ml"];

/// MUMPS's room for pivoting, in per cent of its estimate: at first, and at most.
const FIRST_WORKSPACE: PetscInt = 50;
const LAST_WORKSPACE: PetscInt = 50 * 4 * 4 * 4 * 4;

/// Preconditioners that may hold an iteration of their own, which only flexible GMRES allows.
const VARYING_PRECONDITIONERS: [&str; 2] = ["fieldsplit", "shell"];

/// How a linear solver is going to be used.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub parts: Parts,
    pub rtol: f64,
    /// SNES multiplies by taking differences of its residual.
    pub differences: bool,
    /// SNES makes the matrix unsymmetric.
    pub loses_symmetry: bool,
}

/// What a solver remembers about its linear method from one set-up to the next.
pub struct Method {
    prefix: CString,
    pub direct_limit: u64,
    direct: bool,
    is_multigrid: bool,
    /// Whether conjugate gradients are our choice, and no option chooses their norm.
    pub has_own_cg: bool,
    /// Whether the matrix only serves the preconditioner.
    matrix_free: bool,
    relies_on_symmetry: bool,
    has_varying_preconditioner: bool,
    /// Whether our workspace setting is in force.
    sizes_workspace: bool,
    workspace: PetscInt,
    /// Whether the finest level gets one smoothing step for PETSc's two, which saves more than it costs.
    smooths_once: bool,
}

impl Method {
    pub fn new(prefix: &str) -> Result<Self> {
        Ok(Self {
            prefix: options::checked_prefix(prefix)?,
            direct_limit: DIRECT_LIMIT,
            direct: false,
            is_multigrid: false,
            has_own_cg: false,
            matrix_free: false,
            relies_on_symmetry: false,
            has_varying_preconditioner: false,
            sizes_workspace: false,
            workspace: FIRST_WORKSPACE,
            smooths_once: false,
        })
    }

    pub fn prefix(&self) -> *const std::ffi::c_char {
        options::prefix_pointer(&self.prefix)
    }

    pub fn is_direct(&self) -> bool {
        self.direct
    }

    /// Whether it is a Krylov method on the matrix itself, with multigrid.
    pub fn iterates_with_multigrid(&self) -> bool {
        self.is_multigrid && !self.matrix_free
    }

    pub fn is_matrix_free(&self) -> bool {
        self.matrix_free
    }

    /// Whether a solve that is under way can carry on with `matrix`.
    pub fn check_still_suits(&self, matrix: &Mat, had_entries: bool) -> Result<()> {
        let why = if self.relies_on_symmetry && matrix.is_marked_unsymmetric() {
            "the solve began with a method for symmetric matrices: take that mark back before solving"
        } else if had_entries != matrix.has_entries() {
            "a matrix with entries and one without cannot replace each other during a solve"
        } else {
            return Ok(());
        };
        Err(PetscError::invalid("new matrix", why))
    }

    pub fn option(&self, name: &CStr) -> Result<Option<String>> {
        Ok(options::find(&self.prefix, name)?.filter(|value| !value.is_empty()))
    }

    /// Whether an option is set, with or without a value.
    pub fn has(&self, name: &CStr) -> Result<bool> {
        Ok(options::find(&self.prefix, name)?.is_some())
    }

    fn applies_once(&self) -> Result<bool> {
        let name = self.option(c"-ksp_type")?;
        Ok(matches!(name.as_deref(), Some("preonly" | "none")))
    }

    /// Whether the options make SNES difference its residual in place of multiplying by the matrix.
    pub fn takes_differences(&self) -> Result<bool> {
        Ok(self.has(c"-snes_mf")? || self.has(c"-snes_mf_operator")?)
    }

    /// Sets the defaults, before the options are read. Collective.
    ///
    /// # Safety
    /// `ksp` must be alive, and have this method's prefix.
    pub unsafe fn set_defaults(&mut self, ksp: ffi::KSP, matrix: &Mat, usage: Usage) -> Result<()> {
        let Usage { parts, rtol, .. } = usage;
        let symmetric = matrix.is_symmetric() && !usage.loses_symmetry;
        let (preconditioner, package) =
            self.preconditioner(matrix, parts, symmetric, usage.differences)?;
        let name = preconditioner.as_str();
        self.direct = EXACT_PRECONDITIONERS.contains(&name);
        self.is_multigrid = MULTIGRID_PRECONDITIONERS.contains(&name) && !self.applies_once()?;
        // With no parallel package, every rank factorises a copy.
        let redundant = name == "lu" && package.is_none() && matrix.rows().team.comm.size() > 1;
        let pc_type = options::c_string("option", if redundant { "redundant" } else { name })?;
        // An old factorisation is only a preconditioner.
        let is_lagged = self
            .option(c"-snes_lag_preconditioner")?
            .is_some_and(|lag| lag != "1");
        self.matrix_free = parts.operator || usage.differences;
        let keeps_symmetry = SYMMETRIC_PRECONDITIONERS.contains(&name);
        let is_promised = parts.positive_definite && !usage.loses_symmetry && !usage.differences;
        let by_mark = symmetric && keeps_symmetry && !self.matrix_free;
        self.has_varying_preconditioner = VARYING_PRECONDITIONERS.contains(&name);
        let ksp_type = if self.direct && !self.matrix_free {
            if is_lagged { c"gmres" } else { c"preonly" }
        } else if by_mark || (is_promised && (keeps_symmetry || self.direct || name == "shell")) {
            c"cg"
        } else if self.has_varying_preconditioner {
            c"fgmres"
        } else {
            c"gmres"
        };
        self.has_own_cg =
            ksp_type == c"cg" && !self.has(c"-ksp_type")? && !self.has(c"-ksp_norm_type")?;
        self.relies_on_symmetry = by_mark || (symmetric && name == "cholesky");
        self.sizes_workspace =
            package.as_deref() == Some(c"mumps") && self.option(c"-mat_mumps_icntl_14")?.is_none();
        // An option of its own would make the finest level deaf to those for all levels.
        self.smooths_once = name == "gamg"
            && !self.has(c"-pc_type")?
            && !options::has_family(&self.prefix, "mg_levels_")?;
        let mut pc = null_mut();
        // SAFETY: the solver is alive, and owns its preconditioner.
        unsafe {
            check(ffi::KSPSetType(ksp, ksp_type.as_ptr()))?;
            check(ffi::KSPSetTolerances(
                ksp,
                rtol,
                ffi::KEEP_REAL,
                ffi::KEEP_REAL,
                ffi::KEEP_INT,
            ))?;
            check(ffi::KSPGetPC(ksp, &mut pc))?;
            check(ffi::PCSetType(pc, pc_type.as_ptr()))?;
            if let Some(package) = package {
                check(ffi::PCFactorSetMatSolverType(pc, package.as_ptr()))?;
            }
            if name == "gamg" {
                // PETSc 3.18 would keep the first matrix's eigenvalue bounds when the values change.
                check(ffi::PCGAMGSetUseSAEstEig(pc, ffi::FALSE))?;
            }
        }
        Ok(())
    }

    /// The type of a SNES's preconditioner, where any complete factorisation by default counts as `lu`.
    pub fn preconditioner_type(&self, matrix: &Mat, parts: Parts) -> Result<String> {
        Ok(self
            .preconditioner(matrix, parts, false, self.takes_differences()?)?
            .0)
    }

    /// The preconditioner's type, and the package if it is a complete factorisation.
    fn preconditioner(
        &self,
        matrix: &Mat,
        parts: Parts,
        symmetric: bool,
        differences: bool,
    ) -> Result<(String, Option<CString>)> {
        // That option replaces the matrix for the preconditioner too.
        let has_entries = matrix.has_entries() && !(differences && self.has(c"-snes_mf")?);
        let implied = match (parts.preconditioner, has_entries) {
            (true, _) => Some("shell".into()),
            (false, false) => Some("none".into()),
            (false, true) => None,
        };
        let chosen = self.option(c"-pc_type")?.or(implied);
        if let Some(other) = chosen
            .clone()
            .filter(|name| name != "lu" && name != "cholesky")
        {
            return Ok((other, None));
        }
        let package = self.option(c"-pc_factor_mat_solver_type")?;
        if chosen.is_none()
            && package.is_none()
            && !self.applies_once()?
            && matrix.global_size() > self.direct_limit
        {
            return Ok(("gamg".into(), None));
        }
        let kind = match chosen.as_deref() {
            Some("cholesky") => ffi::MAT_FACTOR_CHOLESKY,
            _ => ffi::MAT_FACTOR_LU,
        };
        let package = match package {
            Some(package) => Some(options::c_string("option", package)?),
            None => first_available(matrix, kind)?,
        };
        let cholesky = match package.as_deref().map(CStr::to_bytes) {
            // MUMPS's "Cholesky" is a pivoted LDL^T, for half the work of LU.
            Some(b"mumps") => symmetric,
            Some(b"cholmod") => true,
            _ => false,
        };
        let default = if cholesky { "cholesky" } else { "lu" };
        Ok((chosen.unwrap_or_else(|| default.into()), package))
    }

    /// Something to run a solve in, with the defaults that PETSc reads only when it sets up.
    pub fn late_defaults<T, F: FnOnce() -> Result<T>>(
        &self,
    ) -> impl FnOnce(F) -> Result<T> + use<T, F> {
        let prefix = self.prefix.clone();
        let default = match (self.sizes_workspace, self.smooths_once) {
            (true, _) => Some(("mat_mumps_icntl_14", self.workspace)),
            (_, true) => Some(("mg_fine_ksp_max_it", 1)),
            _ => None,
        };
        move |solve| match default {
            Some((name, value)) => options::with_default(&prefix, name, &value.to_string(), solve),
            None => solve(),
        }
    }

    /// Runs `job` with a default for one of this solver's options, named without its hyphen.
    pub fn with_default(
        &self,
        name: &str,
        value: &str,
        job: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        options::with_default(&self.prefix, name, value, job)
    }

    /// Whether the method can mistake a singular preconditioner for convergence.
    pub fn may_converge_falsely(&self) -> bool {
        self.has_varying_preconditioner
    }

    /// Enlarges MUMPS's workspace if that may cure `failure`, and says whether it did.
    pub fn grow_workspace(&mut self, failure: &LinearFailure) -> bool {
        let grow =
            self.sizes_workspace && failure.ran_out_of_memory() && self.workspace < LAST_WORKSPACE;
        if grow {
            self.workspace *= 4;
            log::info!(
                "MUMPS ran out of workspace; trying {} % more than its estimate",
                self.workspace
            );
        }
        grow
    }
}

fn first_available(matrix: &Mat, kind: ffi::MatFactorType) -> Result<Option<CString>> {
    for package in PIVOTING_PACKAGES {
        let mut available = ffi::FALSE;
        // SAFETY: the matrix is alive.
        check(unsafe {
            ffi::MatGetFactorAvailable(matrix.raw(), package.as_ptr(), kind, &mut available)
        })?;
        if available != ffi::FALSE {
            return Ok(Some(package.into()));
        }
    }
    Ok(None)
}
