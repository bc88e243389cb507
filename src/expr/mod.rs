//! Formulas that are written once, then differentiated and evaluated for many points at a time.
//!
//! A closure over [`Scalar`] and [`Tensor`] runs once and records its arithmetic: it is *traced*.
//! The record is simplified, differentiated, and compiled to a tape that runs on SIMD lanes.
//! Constants need no trace, so the same formula also works on plain numbers:
//!
//! ```
//! use halofem::expr::{Scalar, Tensor, derivative};
//!
//! const MU: f64 = 1.0;
//! const LAMBDA: f64 = 10.0;
//!
//! fn neo_hookean<const D: usize>(f: Tensor<D>) -> Scalar {
//!     let log_j = f.determinant().ln();
//!     MU / 2.0 * (f.norm_squared() - D as f64) - MU * log_j + LAMBDA / 2.0 * log_j.powi(2)
//! }
//!
//! let shear = Tensor::identity() + Tensor::from([[0.0, 0.5], [0.0, 0.0]]);
//! assert_eq!(neo_hookean(shear).value(), Some(MU / 8.0));
//! assert_eq!(derivative(neo_hookean, shear)[(0, 1)].value(), Some(MU / 2.0));
//! ```
//!
//! # Arithmetic
//!
//! Results agree with `f64` arithmetic to rounding. Sums keep the order they were written in, but
//! a product may be fused with a sum, constant factors are merged, and a division multiplies by a
//! reciprocal. NaN spreads through every operation, `min` and `max` included, unless the value
//! cancels while tracing: `0.0 * x` and `x - x` are zero, and `x` to the power zero is one.
//! The unused side of a [`Condition::select`] has no effect at all.

mod calculus;
mod condition;
#[cfg(feature = "cuda")]
mod cuda;
mod function;
mod graph;
mod logic;
mod operation;
mod scalar;
mod simplify;
mod spectral;
mod tape;
mod tensor;
#[cfg(test)]
mod tests;
mod trace;

pub use calculus::{Variable, derivative};
pub use condition::{Branch, Condition};
pub use scalar::Scalar;
pub use spectral::{of_eigenvalues, of_principal_stretches};
pub use tensor::{Tensor, Vector};

pub(crate) use calculus::{directional, gradient, hessian};
#[cfg(feature = "cuda")]
pub(crate) use cuda::cuda_literal;
pub(crate) use function::Function;
pub(crate) use tape::{LANES, Register, Tape};

#[cfg(doctest)]
#[doc = include_str!("../../docs/formulas.md")]
struct FormulasManual;
