//! One solve: from the last state that was reached to equilibrium at the current parameters.

use std::time::Instant;

use super::systems::{Equilibrium, Log, Predictor};
use super::{Report, Solver};
use crate::error::ModelError;
use crate::petsc::{Criteria, SolveReport};
use crate::{Error, Result};

/// The predictor only has to bring Newton's method close.
const PREDICTOR_REDUCTION: f64 = 1e-3;

/// How often Newton's method resumes because the forces turned out smaller than they seemed.
const MOST_ROUNDS: usize = 4;

impl Solver {
    /// Collective.
    pub(super) fn advance(&mut self, log: &mut Log) -> Result<Report> {
        let (start, mut report) = (Instant::now(), Report::default());
        let Self {
            assembler,
            snes,
            accepted,
            ..
        } = self;
        let mut x = accepted.free.clone();
        let largest = assembler
            .at(&x)?
            .largest_unknown()
            .max(assembler.at_snapshot(accepted)?.largest_unknown());
        let loads = log
            .timed(|_| assembler.at_snapshot(accepted)?.forces())
            .map_err(|error| blame(error, |cell| ModelError::BadStart { cell }))?;
        log.timed(|_| {
            snes.matrix_mut()
                .assemble(|values| assembler.at_snapshot(accepted)?.hessian(values))
        })?;

        // The force that comes of rounding the nodes' positions, which no iteration can remove.
        let noise =
            10.0 * f64::EPSILON * (self.length + largest) * snes.matrix().frobenius_norm()?;
        let criteria = Criteria::default().noise(if noise.is_finite() { noise } else { 0.0 });

        // Without a change in prescribed values, Newton's own first step does the same, and its
        // line search can shorten it.
        let is_moved = assembler.prescribes_other_than(accepted)?;
        if is_moved {
            let mut predictor = Predictor {
                assembler,
                about: accepted,
                residual: &loads.residual,
                log,
            };
            report.count(&snes.solve_with(
                &mut predictor,
                &mut x,
                criteria.reduction(PREDICTOR_REDUCTION),
            )?);
        }

        // Tolerances refer to real forces, those of the weakest field. The predictor's residual is
        // no measure: it is as large as the stiffest material next to a moved node makes it.
        let mut system = Equilibrium {
            assembler,
            log,
            is_matrix_current: !is_moved,
        };
        let scale_at = |system: &mut Equilibrium<'_>, x: &[f64]| {
            let forces = system
                .log
                .timed(|_| system.assembler.at(x)?.forces())
                .map_err(|error| blame(error, |cell| ModelError::StepTooLarge { cell }))?;
            let scales = forces
                .on_fixed
                .iter()
                .zip(&loads.on_free)
                .map(|(reactions, load)| reactions.max(*load));
            Result::<_>::Ok(
                scales
                    .filter(|&scale| scale > 0.0)
                    .reduce(f64::min)
                    .unwrap_or(0.0),
            )
        };
        let mut scale = scale_at(&mut system, &x)?;
        for round in 0..MOST_ROUNDS {
            let solved = snes.solve_with(&mut system, &mut x, criteria.reference_norm(scale))?;
            report.count(&solved);
            report
                .residual_norms
                .extend(&solved.residual_norms[usize::from(round > 0)..]);
            let assumed = scale.max(solved.residual_norms[0]);
            scale = scale_at(&mut system, &x)?;
            if scale >= 0.1 * assumed || has_stalled(&solved) {
                break;
            }
        }

        report.energy = assembler.at(&x)?.energy()?;
        *accepted = assembler.snapshot(x);
        Ok(Report {
            time: start.elapsed(),
            assembly_time: log.assembly_time,
            ..report
        })
    }
}

fn has_stalled(solved: &SolveReport) -> bool {
    !matches!(solved.residual_norms[..], [.., before, last] if last < 0.5 * before)
}

/// Says what a cell that is not finite means at this stage.
fn blame(error: Error, meaning: fn(u64) -> ModelError) -> Error {
    match error {
        Error::Model(ModelError::BadCell { cell }) => meaning(cell).into(),
        other => other,
    }
}
