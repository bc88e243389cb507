//! Symbolic differentiation inside a trace.

mod derivative;
mod hessian;
mod rules;
mod sweep;

pub use derivative::{Variable, derivative};
#[cfg(test)]
pub(super) use hessian::HESSIAN_FORMS;
pub(crate) use hessian::hessian;
pub(crate) use sweep::{directional, gradient};
