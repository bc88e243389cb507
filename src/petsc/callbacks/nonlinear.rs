//! The residual, the Jacobian and the tests of convergence. A failure is a domain error to SNES.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::{Loan, enter};
use crate::comm::Op;
use crate::error::PetscError;
use crate::petsc::errors::check;
use crate::petsc::ffi::{self, PetscErrorCode, PetscInt};
use crate::petsc::mat::{Edition, finish_assembly};
use crate::petsc::raw::{read, write};
use crate::petsc::shell::{Shell, ShellCode};
use crate::petsc::snes::economy::{Economy, Freedom};
use crate::petsc::snes::{Criteria, NonlinearSystem, Steered, Stride};
use crate::{Error, Result};

/// The matrix's name in errors.
const JACOBIAN: &str = "Jacobian";

/// A shell whose state is a system.
pub trait SystemCode: ShellCode {
    fn system(&mut self) -> &mut dyn NonlinearSystem;
    fn steered(&mut self) -> &mut dyn Steered;
}

impl<S: NonlinearSystem> SystemCode for Shell<'_, S> {
    fn system(&mut self) -> &mut dyn NonlinearSystem {
        self.state
    }

    fn steered(&mut self) -> &mut dyn Steered {
        self.as_steered.expect("it comes with a steered stride")(self.state)
    }
}

/// What the callbacks found, the same on all ranks.
#[derive(Default)]
pub struct Record {
    pub residual_norms: Vec<f64>,
    pub rejected_trials: usize,
    pub is_last_trial_rejected: bool,
    /// Whether one that changed Newton's step did.
    pub has_linear_solve_failed: bool,
    /// Whether it was dropped before PETSc's limit on iterations.
    pub is_hopeless: bool,
    /// Where the Jacobian was not finite.
    pub jacobian_error: Option<Error>,
    /// The last iterate, if its residual is within the noise.
    pub quiet_iterate: Option<Vec<f64>>,
    pub economy: Economy,
}

/// The state of one call of `SNESSolve`.
#[repr(C)]
pub struct Attempt<'a> {
    /// First, so that the shell's callbacks find it through the same pointer.
    pub(super) loan: Loan<'a, dyn SystemCode + 'a>,
    pub(super) criteria: Criteria,
    freedom: Freedom,
    /// The norms that the convergence test saw.
    tested_norms: Vec<f64>,
    /// A matrix that was just replaced, which must outlive the callback that replaced it.
    replaced: Option<Edition>,
    /// Whether the solver is the semismooth one. It changes the matrix in place, and compares
    /// residuals with distances to bounds.
    is_semismooth: bool,
    /// The caller's matrix values, while the solver has changed them.
    pub(super) original_values: Option<Vec<f64>>,
    /// Which shift of the diagonal was needed last.
    pub(super) shift: usize,
    /// What gives residuals the units of the unknowns, once it is known.
    scale: Option<f64>,
    pub(super) record: Record,
}

impl<'a> Attempt<'a> {
    pub fn new(
        loan: Loan<'a, dyn SystemCode + 'a>,
        criteria: Criteria,
        (economy, freedom): (Economy, Freedom),
        is_semismooth: bool,
    ) -> Self {
        Self {
            loan,
            criteria,
            freedom,
            tested_norms: Vec::new(),
            replaced: None,
            is_semismooth,
            original_values: None,
            shift: 0,
            scale: None,
            record: Record {
                economy,
                ..Record::default()
            },
        }
    }

    /// What was found, or the error of the caller's code. Collective.
    pub fn finish(mut self) -> Result<Record> {
        self.restore_matrix()?;
        self.loan.error.map_or(Ok(self.record), Err)
    }

    /// Collective.
    pub(super) fn restore_matrix(&mut self) -> Result<()> {
        let values = self.original_values.take();
        values.map_or(Ok(()), |values| self.loan.setup.matrix.take_back(&values))
    }

    fn has_failed(&self) -> bool {
        self.loan.error.is_some() || self.record.jacobian_error.is_some()
    }

    /// # Safety
    /// The arguments must be those of a residual callback.
    unsafe fn residual(&mut self, snes: ffi::SNES, x: ffi::Vec, f: ffi::Vec) -> Result<()> {
        // SAFETY: the solver and both vectors are alive, and the vectors are distinct.
        unsafe {
            if !self.has_failed() {
                read(x, |x| write(f, |f| self.evaluate_residual(x, f)))???;
            }
            if !self.has_failed() {
                // PETSc remembers this norm, so the line search does not reduce it again.
                let mut norm = 0.0;
                check(ffi::VecNorm(f, ffi::NORM_2, &mut norm))?;
                self.record.is_last_trial_rejected = !norm.is_finite();
                if norm.is_finite() {
                    return Ok(());
                }
                self.record.rejected_trials += 1;
            }
            check(ffi::SNESSetFunctionDomainError(snes))
        }
    }

    /// # Safety
    /// The arguments must be those of a Jacobian callback.
    unsafe fn jacobian(
        &mut self,
        snes: ffi::SNES,
        x: ffi::Vec,
        [operator, assembled]: [ffi::Mat; 2],
    ) -> Result<()> {
        self.restore_matrix()?;
        // SAFETY: the solver, the vector and the matrices are alive. The linear solver is idle.
        unsafe {
            if !self.has_failed() {
                read(x, |x| self.assemble_jacobian(x))?;
            }
            if self.has_failed() {
                check(ffi::SNESSetCheckJacobianDomainError(snes, ffi::TRUE))?;
                return check(ffi::SNESSetJacobianDomainError(snes));
            }
            let (setup, matrix_free) = (&mut *self.loan.setup, operator != assembled);
            let (old, new) = (setup.follow_matrix()?, setup.matrix.raw());
            let operator = if matrix_free { operator } else { new };
            if self.is_semismooth {
                self.original_values = Some(setup.matrix.give_away(self.scale.unwrap_or(1.0))?);
            }
            // Only this tells PETSc that an operator, or a preconditioner, without entries is new.
            if matrix_free {
                finish_assembly(operator)?;
            }
            if !setup.matrix.has_entries() {
                finish_assembly(new)?;
            }
            if old.is_some() {
                self.replaced = old;
                let mut ksp = null_mut();
                check(ffi::SNESSetJacobian(snes, operator, new, None, null_mut()))?;
                check(ffi::SNESGetKSP(snes, &mut ksp))?;
                setup.renew_splits(ksp, operator)?;
            }
            Ok(())
        }
    }

    /// Collective.
    pub(super) fn evaluate_residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        f.fill(0.0);
        self.loan.run(|code, _| code.system().residual(x, f));
        if self.is_semismooth && self.scale.is_none() {
            self.scale = Some(self.find_scale(x, f)?);
        }
        if let Some(scale) = self.scale {
            f.iter_mut().for_each(|f| *f *= scale);
        }
        Ok(())
    }

    /// A power of two near the reciprocal of the first Jacobian's mean diagonal entry. Collective.
    fn find_scale(&mut self, x: &[f64], f: &[f64]) -> Result<f64> {
        let comm = self.loan.setup.rows.team.comm.clone();
        if self.has_failed() || comm.any(!f.iter().all(|f| f.is_finite()))? {
            return Ok(1.0);
        }
        self.assemble_jacobian(x);
        let matrix = &self.loan.setup.matrix;
        let sum = comm.all_reduce_value(matrix.diagonal_sum().unwrap_or(0.0), Op::Sum)?;
        let scale = (matrix.global_size() as f64 / sum).log2().round().exp2();
        Ok(if scale.is_normal() { scale } else { 1.0 })
    }

    /// A norm of PETSc's, in the units of the caller's residual.
    fn unscaled(&self, norm: f64) -> f64 {
        norm / self.scale.unwrap_or(1.0)
    }

    fn assemble_jacobian(&mut self, x: &[f64]) {
        let is_first = self.record.residual_norms.len() <= 1;
        let needs_diagonal = self.is_semismooth;
        self.loan.run(|code, setup| {
            let before = (setup.matrix.raw(), setup.matrix.assemblies());
            let had_entries = setup.matrix.has_entries();
            code.system().jacobian(x, &mut setup.matrix)?;
            setup.check_matrix()?;
            setup.method.check_still_suits(&setup.matrix, had_entries)?;
            if needs_diagonal {
                setup.matrix.diagonal_sum()?;
            }
            // Factorisations and multigrid fail obscurely on a NaN, some on one rank alone.
            if is_first || before != (setup.matrix.raw(), setup.matrix.assemblies()) {
                setup.matrix.check_finite(JACOBIAN)
            } else {
                Ok(())
            }
        });
        self.record.jacobian_error = self.loan.error.take_if(
            |error| matches!(error, Error::Petsc(PetscError::NotFinite { what, .. }) if what == JACOBIAN),
        );
    }

    /// The reason to stop that the criteria give, if any. It also plans the next linear solve.
    ///
    /// # Safety
    /// `snes` must be alive.
    unsafe fn test(
        &mut self,
        snes: ffi::SNES,
        iteration: PetscInt,
        norm: f64,
    ) -> Result<Option<ffi::SNESConvergedReason>> {
        let (norm, mut rtol, mut must_iterate) = (self.unscaled(norm), 0.0, ffi::FALSE);
        // SAFETY: the caller vouches for the solver, and PETSc skips the null outputs.
        unsafe {
            check(ffi::SNESGetTolerances(
                snes,
                null_mut(),
                &mut rtol,
                null_mut(),
                null_mut(),
                null_mut(),
            ))?;
            check(ffi::SNESGetForceIteration(snes, &mut must_iterate))?;
        }
        if iteration == 0 {
            self.tested_norms.clear();
        }
        let previous = self.tested_norms.last().copied().unwrap_or(f64::INFINITY);
        self.tested_norms.push(norm);
        let goals = self.criteria.goals(rtol, self.tested_norms[0]);
        if norm.is_finite() && (self.freedom.keeps || self.freedom.loosens) {
            let (economy, mut ksp, mut count) = (&mut self.record.economy, null_mut(), 0);
            // SAFETY: the caller vouches for the solver, which owns its linear solver.
            unsafe {
                check(ffi::SNESGetKSP(snes, &mut ksp))?;
                check(ffi::KSPGetIterationNumber(ksp, &mut count))?;
                economy.note(norm, (iteration > 0).then_some(count as usize));
                economy.prepare(snes, self.criteria.thrift, self.freedom, goals)?;
            }
        }
        Ok(
            if !norm.is_finite() || (iteration == 0 && must_iterate != ffi::FALSE) {
                None
            } else if norm <= goals.next {
                Some(ffi::SNES_CONVERGED_FNORM_RELATIVE)
            } else {
                let stalled = norm > previous / 2.0;
                (stalled && self.criteria.is_noise(norm)).then_some(ffi::SNES_CONVERGED_FNORM_ABS)
            },
        )
    }

    /// # Safety
    /// `snes` must be alive and solving.
    unsafe fn monitor(&mut self, snes: ffi::SNES, norm: f64) -> Result<()> {
        let norm = self.unscaled(norm);
        self.record.residual_norms.push(norm);
        self.record.quiet_iterate = None;
        if self.criteria.is_noise(norm) {
            let mut x = null_mut();
            // SAFETY: the solver owns a reference to its solution.
            unsafe {
                check(ffi::SNESGetSolution(snes, &mut x))?;
                self.record.quiet_iterate = Some(read(x, <[f64]>::to_vec)?);
            }
        }
        Ok(())
    }
}

pub unsafe extern "C" fn residual(
    snes: ffi::SNES,
    x: ffi::Vec,
    f: ffi::Vec,
    context: *mut c_void,
) -> PetscErrorCode {
    // SAFETY: SNES passes its own arguments, and the slot as the context.
    unsafe {
        enter(context, |attempt: &mut Attempt| {
            attempt.residual(snes, x, f)
        })
    }
}

pub unsafe extern "C" fn jacobian(
    snes: ffi::SNES,
    x: ffi::Vec,
    operator: ffi::Mat,
    assembled: ffi::Mat,
    context: *mut c_void,
) -> PetscErrorCode {
    // SAFETY: SNES passes its own arguments, and the slot as the context.
    unsafe {
        enter(context, |attempt: &mut Attempt| {
            attempt.jacobian(snes, x, [operator, assembled])
        })
    }
}

pub unsafe extern "C" fn monitor(
    snes: ffi::SNES,
    _iteration: PetscInt,
    norm: f64,
    context: *mut c_void,
) -> PetscErrorCode {
    // SAFETY: SNES passes its own arguments, and the slot as the context.
    unsafe { enter(context, |attempt: &mut Attempt| attempt.monitor(snes, norm)) }
}

pub unsafe extern "C" fn test_convergence(
    snes: ffi::SNES,
    iteration: PetscInt,
    solution_norm: f64,
    step_norm: f64,
    norm: f64,
    reason: *mut ffi::SNESConvergedReason,
    context: *mut c_void,
) -> PetscErrorCode {
    // SAFETY: SNES passes its own arguments, and the slot as the context.
    unsafe {
        enter(context, |attempt: &mut Attempt| {
            check(ffi::SNESConvergedDefault(
                snes,
                iteration,
                solution_norm,
                step_norm,
                norm,
                reason,
                null_mut(),
            ))?;
            if attempt.criteria.stride != Stride::Checked && *reason == ffi::SNES_DIVERGED_DTOL {
                *reason = 0;
            }
            if let Some(ours) = attempt.test(snes, iteration, norm)?
                && *reason <= 0
            {
                *reason = ours;
            }
            if attempt.criteria.stride == Stride::SteeredOnce && norm.is_finite() {
                *reason = [0, ffi::SNES_CONVERGED_ITS][usize::from(iteration > 0)];
            }
            if *reason == 0 && attempt.criteria.is_hopeless(&attempt.tested_norms) {
                (*reason, attempt.record.is_hopeless) = (ffi::SNES_DIVERGED_MAX_IT, true);
            }
            Ok(())
        })
    }
}
