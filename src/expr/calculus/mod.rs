//! Symbolic differentiation inside a trace.

mod derivative;
mod guarded;
mod hessian;
mod rules;
mod sweep;
mod template;

pub use derivative::{Variable, derivative};
#[cfg(test)]
pub(super) use hessian::HESSIAN_FORMS;
pub(crate) use hessian::hessian;
pub(crate) use sweep::{directional, gradient};
pub(super) use template::{Placeholders, in_a_trace};
