//! Differentiation of a closure, for users.

use super::sweep::gradient;
use super::template::{Placeholders, in_a_trace};
use crate::expr::{Scalar, Tensor};

/// The derivative of `function` by its argument, evaluated `at` a scalar or a tensor.
///
/// The closure sees independent variables in place of the entries of `at`, so those may be
/// anything: constants, the same value twice, or formulas. Whatever else the closure captures is
/// held fixed. Calls can nest, and the result can be differentiated further.
///
/// ```
/// use halofem::expr::{Scalar, Tensor, derivative};
///
/// let strain = Tensor::from([[0.5, 0.25], [0.25, 0.0]]);
/// let stress = derivative(|e| e.norm_squared() + e.trace().powi(2), strain);
/// assert_eq!(stress[(0, 0)].value(), Some(2.0));
/// assert_eq!(stress[(0, 1)].value(), Some(0.5));
///
/// let curvature = derivative(|x| derivative(|y| y.powi(3), x), Scalar::from(2.0));
/// assert_eq!(curvature.value(), Some(12.0));
/// ```
pub fn derivative<X: Variable>(function: impl FnOnce(X) -> Scalar, at: X) -> X {
    let point = at.to_entries();
    X::from_entries(&in_a_trace(point.len(), || {
        let variables = Placeholders::new(point.len());
        let slopes = gradient(function(X::from_entries(&variables.0)), &variables.0);
        variables.evaluate(&slopes, &point)
    }))
}

/// What [`derivative`] can differentiate by: a [`Scalar`] or a [`Tensor`]. This trait is sealed.
pub trait Variable: sealed::Entries {}

impl Variable for Scalar {}
impl<const R: usize, const C: usize> Variable for Tensor<R, C> {}

mod sealed {
    use super::{Scalar, Tensor};

    pub trait Entries {
        fn to_entries(&self) -> Vec<Scalar>;
        fn from_entries(entries: &[Scalar]) -> Self;
    }

    impl Entries for Scalar {
        fn to_entries(&self) -> Vec<Scalar> {
            vec![*self]
        }

        fn from_entries(entries: &[Scalar]) -> Self {
            entries[0]
        }
    }

    impl<const R: usize, const C: usize> Entries for Tensor<R, C> {
        fn to_entries(&self) -> Vec<Scalar> {
            self.entries().collect()
        }

        fn from_entries(entries: &[Scalar]) -> Self {
            Self::from_fn(|i, j| entries[i * C + j])
        }
    }
}
