use serde::{Deserialize, Serialize};

use super::{Error, ModelError};

/// Why a solver did not reach the parameters asked for. It keeps the last state that it did reach.
/// Cells and nodes go by their input ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum SolveError {
    /// A path has no legs, or a leg has no steps.
    #[error("a ramp, a load path and each of its legs need at least one step")]
    NoSteps,
    /// A leg or a limit on cutback makes no sense.
    #[error("invalid {what}: {why}")]
    Invalid {
        /// Which setting.
        what: String,
        /// What is wrong with it.
        why: String,
    },
    /// A step failed, and could not be made any smaller.
    #[error(
        "{}{cause}{}{}",
        listed("at ", parameters, ", "),
        describe_cell(*cell),
        describe_retreat(reached.as_deref(), parameters, *step)
    )]
    #[non_exhaustive]
    GaveUp {
        /// The name and value of each parameter in the last attempt.
        parameters: Vec<(String, f64)>,
        /// The same in the last state that was reached, if any was.
        reached: Option<Vec<(String, f64)>>,
        /// The size of the last attempt, as a fraction of a planned step or of an automatic leg.
        step: f64,
        /// The lowest cell that was not finite in a trial of that attempt, if any was.
        cell: Option<u64>,
        /// What stopped that attempt.
        cause: Box<Error>,
    },
    /// A rigid motion of a whole field meets no force.
    #[error("nothing holds field \"{field}\": {motion}")]
    NotHeld {
        /// The field.
        field: String,
        /// The first such motion, of perhaps several.
        motion: Motion,
    },
    /// Some other motion meets no force.
    #[error(
        "nothing holds field \"{field}\"{}: a part of the body may be loose or hinged, or without stiffness in this state, which `set_guess` or a prestress may cure",
        node.map_or_else(String::new, |node| format!(" at node {node}"))
    )]
    Mechanism {
        /// The field that moves most.
        field: String,
        /// A node that moves, unless the field is a global unknown.
        node: Option<u64>,
    },
    /// The energy is not finite in the state that a step starts from.
    #[error(
        "the solve cannot start: the energy or its derivative is not finite in cell {cell}; `set_guess` gives another start"
    )]
    BadStart {
        /// The lowest such cell.
        cell: u64,
    },
    /// The prescribed values changed so much that the predicted state is not finite.
    #[error(
        "the solve did not converge: the predicted step leaves cell {cell} inverted, or its energy not finite"
    )]
    StepTooLarge {
        /// The lowest such cell.
        cell: u64,
    },
    /// The residual kept falling, but so did the forces that it is measured against.
    #[error(
        "the solve did not converge: the forces vanish as fast as the residual, so there may be no equilibrium"
    )]
    VanishingForces,
    /// Contact pairs or multipliers kept changing from one solve of a step to the next.
    #[error(
        "the solve did not converge: the contact or its multipliers did not settle; a larger penalty or gap tolerance may help"
    )]
    Unsettled,
    /// A step of a dissipating leg ended on another branch.
    #[error(
        "the step left the path: it dissipated too much, or went back without softening; an ordinary leg can jump from here"
    )]
    OffPath,
    /// A resumed program does not make the calls of the run that it resumes.
    #[error(
        "call {call} of `solve`, `ramp` or `follow`, or a parameter set before it, is not that of the saved run; to take another path from a saved state, use `restore` and not `resume`"
    )]
    OtherPath {
        /// Which call, from 1.
        call: u64,
    },
    /// A resumed program repeats a call that failed in the run that it resumes, and was not its last.
    #[error("call {call} of `solve`, `ramp` or `follow` failed in the saved run")]
    FailedBefore {
        /// Which call, from 1.
        call: u64,
    },
}

/// How a field that is [not held](SolveError::NotHeld) can move.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Motion {
    /// Any constant can be added to a field of one component.
    #[error("it has no fixed value, so any constant can be added to it; fix it somewhere")]
    Constant,
    /// Along a unit vector, which is rounded to three decimals.
    #[error("it is free to move along {}; fix it in that direction", describe_direction(.0))]
    Translation([f64; 3]),
    /// About some point or axis.
    #[error("it is free to rotate; fix it at more nodes")]
    Rotation,
}

fn describe_direction(direction: &[f64; 3]) -> String {
    match direction.iter().position(|&component| component == 1.0) {
        Some(axis) => ["x", "y", "z"][axis].into(),
        None => format!("{direction:?}"),
    }
}

fn listed(before: &str, parameters: &[(String, f64)], after: &str) -> String {
    let values: Vec<_> = parameters
        .iter()
        .map(|(name, value)| format!("{name} = {value}"))
        .collect();
    if values.is_empty() {
        String::new()
    } else {
        format!("{before}{}{after}", values.join(", "))
    }
}

fn describe_cell(cell: Option<u64>) -> String {
    cell.map_or_else(String::new, |cell| {
        format!("; {}", ModelError::BadCell { cell })
    })
}

fn describe_retreat(
    reached: Option<&[(String, f64)]>,
    tried: &[(String, f64)],
    step: f64,
) -> String {
    let size = if step < 1.0 {
        format!("; the step was down to {step:.1e} of the planned one")
    } else if reached == Some(tried) {
        String::new()
    } else {
        "; a ramp of smaller steps may help".into()
    };
    size + &listed(
        "; the last state reached is at ",
        reached.unwrap_or(&[]),
        "",
    )
}
