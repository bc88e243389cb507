//! The record that tells a model from another with the same names.

use super::reader::Record;
use super::writer::Bytes;
use crate::Result;
use crate::fem::Signs;
use crate::solve::Solver;
use crate::solve::increment::rounding;

const TOLERANCE: f64 = 1e-6;

pub(super) fn encode(signs: &Signs) -> Bytes {
    Bytes::default()
        .number(signs.largest_unknown)
        .number(signs.misfit)
        .number(signs.residual)
        .named_numbers(&signs.reactions)
}

pub(super) fn decode(record: &mut Record<'_, '_>) -> Result<Signs> {
    Ok(Signs {
        largest_unknown: record.number()?,
        misfit: record.number()?,
        residual: record.number()?,
        reactions: record.named_numbers()?,
    })
}

impl Solver {
    /// How this model treats the current state otherwise than the saved one did. Collective.
    pub(super) fn difference_from(&mut self, saved: &Signs) -> Result<Option<String>> {
        let signs = self.state()?.signs()?;
        let (length, misfit) = (self.length, (signs.misfit - saved.misfit).abs());
        let size = length + signs.largest_unknown;
        if misfit > TOLERANCE * signs.largest_unknown.max(saved.misfit) + 10.0 * f64::EPSILON * size
        {
            return Ok(Some(format!(
                "the constraints differ, and ask for values {misfit:.3e} away from the saved ones"
            )));
        }
        if force_difference(saved, &signs, 0.0).is_none() {
            return Ok(None);
        }
        // Rounding takes a matrix to judge, so it comes last.
        self.follow_plan()?;
        let state = self.assembler.at_accepted(&self.accepted)?;
        self.snes
            .matrix_mut()
            .assemble(|values| state.jacobian(values))?;
        Ok(force_difference(saved, &signs, rounding(&self.snes, size)?))
    }
}

fn force_difference(saved: &Signs, signs: &Signs, noise: f64) -> Option<String> {
    let compare = |what: &str, then: f64, now: f64, scale: f64| {
        let is_same = (now - then).abs() <= TOLERANCE * scale + noise;
        (!is_same).then(|| {
            format!(
                "the materials, loads or constraints differ: in the saved state, the norm of {what} \
                 was {then:.6e} and is now {now:.6e}"
            )
        })
    };
    let of_reactions = saved.reactions.iter().find_map(|(field, then)| {
        let (_, now) = signs.reactions.iter().find(|(name, _)| name == field)?;
        compare(&format!("the reactions of \"{field}\""), *then, *now, *then)
    });
    // At a solution the residual is what is left of larger forces.
    let largest = saved
        .reactions
        .iter()
        .fold(saved.residual, |all, (_, one)| one.max(all));
    of_reactions.or_else(|| compare("the residual", saved.residual, signs.residual, largest))
}
