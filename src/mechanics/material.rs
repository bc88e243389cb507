//! What a solid needs to know of a material.

use crate::Result;
use crate::error::ModelError;
use crate::expr::{Scalar, Tensor};

/// An elastic law, for [`Solid::add`](super::Solid::add).
///
/// It is made inside a formula, so its constants may be numbers, parameters, values per cell or
/// functions of position.
///
/// ```
/// use halofem::expr::{Scalar, Tensor};
/// use halofem::mechanics::{Material, Theory};
///
/// struct Foam;
///
/// impl Material for Foam {
///     const THEORY: Theory = Theory::FiniteStrain;
///
///     fn energy(&self, f: Tensor<3>) -> Scalar {
///         (f.norm_squared() - 3.0) / 2.0 - f.determinant().ln()
///     }
/// }
///
/// assert_eq!(Foam.energy(Tensor::identity()).value(), Some(0.0));
/// # Ok::<(), halofem::Error>(())
/// ```
pub trait Material {
    /// What its energy is a function of.
    const THEORY: Theory;

    /// The energy per unit of undeformed volume.
    fn energy(&self, deformation: Tensor<3>) -> Scalar;

    /// Fails if a constant that is a plain number is out of range.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// How a [`Material`] measures deformation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Theory {
    /// By the small strain, in which its energy is quadratic.
    Linear,
    /// By the small strain.
    SmallStrain,
    /// By the deformation gradient.
    FiniteStrain,
}

/// Passes a symbol, whose value is not known yet.
pub(super) fn require(
    what: &str,
    value: Scalar,
    range: &str,
    is_in: impl Fn(f64) -> bool,
) -> Result<()> {
    match value.value() {
        Some(value) if !(value.is_finite() && is_in(value)) => {
            let why = format!("{what} must be {range}, but is {value}");
            Err(ModelError::Invalid { why }.into())
        }
        _ => Ok(()),
    }
}

pub(super) fn require_positive(what: &str, value: Scalar) -> Result<()> {
    require(what, value, "positive", |value| value > 0.0)
}
