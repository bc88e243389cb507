//! Finds motions that nothing resists, for which a solver may return a huge step and no error.
//!
//! A force counts as zero if it is lost in the rounding of the products that it is the sum of. That
//! depends neither on units nor on how stiff other parts of the body are.

use super::bounds::Bounds;
use super::systems::Relaxation;
use super::{Solver, modes};
use crate::comm::{Comm, Op};
use crate::error::{Motion, PetscError, SolveError};
use crate::fem::Assembler;
use crate::petsc::{Criteria, Mat, Vector};
use crate::plan::Plan;
use crate::{Error, Result};

/// What rounding may leave of a sum of products, in the worst row and on average.
const WORST_ROUNDING: f64 = 1e-14;
const MEAN_ROUNDING: f64 = 4.0 * f64::EPSILON;

/// A step that meets less resistance than this is worth a search for a mechanism.
const SUSPECT: f64 = 1e-9;

/// The search adds this much of the diagonal, which makes a singular matrix solvable.
const SHIFT: f64 = 1e-10;
const SEARCH_ROUNDS: usize = 3;

/// Less than this of a motion, left after taking others away, is no motion.
const NOTHING_LEFT: f64 = 1e-7;

/// Fails if some combination of a field's rigid motions meets no force, unless a bound may hold it.
/// Collective.
pub(super) fn check_rigid_motions(
    assembler: &Assembler,
    matrix: &mut Mat,
    bounds: &Bounds,
) -> Result<()> {
    for (layout, name) in assembler
        .field_layouts()
        .iter()
        .zip(assembler.field_names())
    {
        let modes = modes::of_field(assembler, layout)?;
        let modes = modes.iter().map(|mode| vector(assembler, mode));
        let modes: Vec<_> = modes.collect::<Result<_>>()?;
        let translations = &modes[..layout.components()];
        let is_moved = |row: usize| translations.iter().any(|mode| mode[row] != 0.0);
        if assembler.plan().comm().any(bounds.rows().any(is_moved))? {
            continue;
        }
        let Some((index, free)) = unresisted(matrix, &modes, translations)? else {
            continue;
        };
        let motion = match translations.len() {
            1 => Motion::Constant,
            dimension if index >= dimension => Motion::Rotation,
            _ => Motion::Translation(direction(&free, translations)?),
        };
        let field = name.into();
        return Err(SolveError::NotHeld { field, motion }.into());
    }
    Ok(())
}

/// The first mode whose forces the earlier ones can cancel, with that combination. Collective.
fn unresisted(
    matrix: &mut Mat,
    modes: &[Vector],
    translations: &[Vector],
) -> Result<Option<(usize, Vector)>> {
    let mut ones = modes[0].duplicate()?;
    ones.fill(0.0);
    for translation in translations {
        ones.add_scaled(1.0, translation)?;
    }
    let scales = matrix.multiply_magnitudes(&ones)?;
    let scaled_force = |motion: &Vector| {
        let mut force = motion.duplicate()?;
        matrix.multiply(motion, &mut force)?;
        let rows = force.iter_mut().zip(scales.iter());
        rows.filter(|(_, scale)| **scale != 0.0)
            .for_each(|(force, scale)| *force /= scale);
        Ok::<_, Error>(force)
    };
    // Motions whose forces are orthonormal, by Gram-Schmidt done twice.
    let mut held: Vec<[Vector; 2]> = Vec::new();
    for (index, mode) in modes.iter().enumerate() {
        let mut motion = mode.duplicate()?;
        let mut force = scaled_force(&motion)?;
        for _ in 0..2 {
            for [earlier_motion, earlier_force] in &held {
                let share = force.dot(earlier_force)?;
                motion.add_scaled(-share, earlier_motion)?;
                force.add_scaled(-share, earlier_force)?;
            }
        }
        let mut weighted = mode.duplicate()?;
        (weighted.iter_mut().zip(scales.iter())).for_each(|(x, scale)| *x *= scale);
        let stiffness = weighted.max_norm()?;
        let (size, length) = (motion.max_norm()?, force.norm()?);
        if !length.is_finite() {
            return Ok(None);
        } else if size <= NOTHING_LEFT * mode.max_norm()? || stiffness == 0.0 {
            // Rows without any stiffness yet, as in a flat membrane, may well be held.
            continue;
        } else if scaled_force(&motion)?.max_norm()? <= WORST_ROUNDING * size {
            return Ok(Some((index, motion)));
        } else if length.is_normal() {
            motion.scale(length.recip())?;
            force.scale(length.recip())?;
            held.push([motion, force]);
        }
    }
    Ok(None)
}

/// The unit vector of a translation, to three digits. Collective.
fn direction(motion: &Vector, translations: &[Vector]) -> Result<[f64; 3]> {
    let mut mean = [0.0; 3];
    for (mean, axis) in mean.iter_mut().zip(translations) {
        *mean = motion.dot(axis)? / axis.dot(axis)?.max(1.0);
    }
    let length = mean.iter().fold(0.0, |length, x| x.hypot(length));
    Ok(mean.map(|x| (1e3 * x / length).round() / 1e3 + 0.0))
}

/// How far a motion is from the matrix's null space: 1 if none of its forces cancel. Collective.
fn resistance(comm: &Comm, matrix: &mut Mat, motion: &Vector) -> Result<f64> {
    let mut force = motion.duplicate()?;
    matrix.multiply(motion, &mut force)?;
    let bound = matrix.multiply_magnitudes(motion)?;
    let work = |force: &[f64]| {
        let terms = motion.iter().zip(force).map(|(x, f)| (x * f).abs());
        comm.all_reduce_value(terms.sum::<f64>(), Op::Sum)
    };
    let (done, most) = (work(&force)?, work(&bound)?);
    // A multiplier alone does no work either, but it has forces.
    let has_forces = force.max_norm()? > NOTHING_LEFT * bound.max_norm()?;
    Ok(
        if has_forces || !most.is_finite() || motion.max_norm()? == 0.0 {
            1.0
        } else {
            done / most.max(f64::MIN_POSITIVE)
        },
    )
}

fn vector(assembler: &Assembler, values: &[f64]) -> Result<Vector> {
    let mut vector = Vector::from_plan(assembler.plan())?;
    vector.copy_from_slice(values);
    Ok(vector)
}

impl Solver {
    /// Fails if the step to `x` only seems to have converged, because it is so long that rounding
    /// hides the load. Collective.
    pub(super) fn check_step(&mut self, x: &[f64], ends: [&[f64]; 2]) -> Result<()> {
        // The matrix knows nothing of what the bounds hold.
        if self.has_bounds() {
            return Ok(());
        }
        let mut step = vector(&self.assembler, x)?;
        let start = self.accepted.free.iter();
        step.iter_mut()
            .zip(start)
            .for_each(|(x, start)| *x -= start);
        let resistance = self.resistance_to(&step)?;
        if resistance < SUSPECT {
            self.check_for_mechanism(ends)?;
        }
        if resistance <= MEAN_ROUNDING {
            return Err(self.mechanism(&step)?);
        }
        Ok(())
    }

    /// Fails if the last state has a motion that nothing resists with the parameters at either end of
    /// a step, so that no shorter step can help. It costs some solves, so only the first call looks.
    /// The assembler is left with the later parameters. Collective.
    pub(super) fn check_for_mechanism(&mut self, [behind, ahead]: [&[f64]; 2]) -> Result<()> {
        if self.has_bounds() || std::mem::replace(&mut self.has_sought_mechanism, true) {
            return Ok(());
        }
        self.assemble_at_last_state(ahead)?;
        let Some(motion) = self.softest_motion()? else {
            return Ok(());
        };
        for parameters in [behind, ahead] {
            self.assemble_at_last_state(parameters)?;
            if self.resistance_to(&motion)? > MEAN_ROUNDING {
                self.assembler.use_parameters(ahead);
                return Ok(());
            }
        }
        // Whoever tries again is to get the same answer.
        self.has_sought_mechanism = false;
        Err(self.mechanism(&motion)?)
    }

    /// What is left of an arbitrary motion once its forces have relaxed. This spoils the matrix.
    /// Collective.
    fn softest_motion(&mut self) -> Result<Option<Vector>> {
        let mut motion = vector(&self.assembler, &self.assembler.arbitrary_vector()?)?;
        let mut empty_rows = self.snes.matrix_mut().multiply_magnitudes(&motion)?;
        (empty_rows.iter_mut()).for_each(|row| *row = f64::from(*row == 0.0));
        if empty_rows.max_norm()? > 0.0 {
            return Ok(Some(empty_rows));
        }
        self.snes.matrix_mut().raise_diagonal(SHIFT)?;
        let mut system = Relaxation(self.assembler.at_snapshot(&self.accepted)?);
        let until_stalled = Criteria::default().noise(f64::MAX);
        for _ in 0..SEARCH_ROUNDS {
            match self
                .snes
                .solve_until(&mut system, &mut motion, until_stalled)
            {
                Err(Error::Petsc(PetscError::NotConverged { .. })) => break,
                outcome => outcome?,
            };
            if motion.max_norm()? < NOTHING_LEFT {
                return Ok(None);
            }
        }
        Ok(Some(motion))
    }

    /// Collective.
    fn assemble_at_last_state(&mut self, parameters: &[f64]) -> Result<()> {
        self.assembler.use_parameters(parameters);
        self.assembler.begin_step(&self.accepted)?;
        self.follow_plan()?;
        let state = self.assembler.at_snapshot(&self.accepted)?;
        (self.snes.matrix_mut()).assemble(|values| state.jacobian(values))
    }

    /// Collective.
    fn resistance_to(&mut self, motion: &Vector) -> Result<f64> {
        resistance(self.assembler.plan().comm(), self.snes.matrix_mut(), motion)
    }

    /// Collective.
    fn mechanism(&self, motion: &[f64]) -> Result<Error> {
        let (field, node) = self.assembler.where_large(motion)?;
        Ok(SolveError::Mechanism { field, node }.into())
    }
}
