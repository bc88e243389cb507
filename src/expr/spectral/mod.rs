//! Symmetric functions of eigenvalues.
//!
//! Eigenvalues have no derivatives where they meet, though such functions do. So the eigenproblem
//! is solved for a copy of the tensor that is held fixed. With `E` the tensor's change in those
//! axes, the function is `g(λᵢ + Eᵢᵢ) + Σ θᵢⱼ Eᵢⱼ²` to second order, where `shear` gives θ.

mod jacobi;
mod shear;

use self::jacobi::{diagonalise, pairs};
use self::shear::Shear;
use super::calculus::{Placeholders, in_a_trace};
use super::trace::record_node;
use super::{Scalar, Tensor};

/// A symmetric `function` of the principal stretches of the deformation gradient `f`.
///
/// It is NaN unless `det f > 0`. Otherwise all that [`of_eigenvalues`] says holds here too.
///
/// ```
/// use halofem::expr::{Scalar, Tensor, derivative, of_principal_stretches};
///
/// let hencky = |f| of_principal_stretches(f, |s| s.iter().map(|s| s.ln().powi(2)).sum());
/// let stress = derivative(hencky, Tensor::<3>::identity());
/// assert_eq!(stress.norm().value(), Some(0.0));
/// ```
pub fn of_principal_stretches<const D: usize>(
    f: Tensor<D>,
    function: impl FnOnce([Scalar; D]) -> Scalar,
) -> Scalar {
    let unless_inverted = f.determinant().greater_than(0.0).select(1.0, f64::NAN);
    of_eigenvalues(f.transpose() * f, |squares| {
        unless_inverted * function(squares.map(Scalar::sqrt))
    })
}

/// A symmetric `function` of the eigenvalues of the symmetric part of `tensor`, up to 3 × 3.
///
/// The eigenvalues come in no particular order, so exchanging two must not change the result.
/// The closure may branch, and may capture other values. First and second derivatives are exact,
/// also at repeated eigenvalues. A third derivative by the tensor fails the formula with
/// [`ExprError::ThirdDerivative`](crate::error::ExprError).
///
/// ```
/// use halofem::expr::{Tensor, of_eigenvalues};
///
/// let stress = Tensor::from([[1.0, 2.0], [2.0, 1.0]]);
/// let largest = of_eigenvalues(stress, |[a, b]| a.max(b));
/// assert_eq!(largest.value(), Some(3.0));
/// ```
pub fn of_eigenvalues<const D: usize>(
    tensor: Tensor<D>,
    function: impl FnOnce([Scalar; D]) -> Scalar,
) -> Scalar {
    const { assert!(D <= 3, "eigenvalues are for tensors up to 3 × 3") };
    in_a_trace(1, || vec![expansion(tensor.symmetric(), function)])[0]
}

fn expansion<const D: usize>(a: Tensor<D>, function: impl FnOnce([Scalar; D]) -> Scalar) -> Scalar {
    let variables = Placeholders::new(D);
    let g = function(std::array::from_fn(|i| variables.0[i]));

    let held = Tensor::from_fn(|i, j| record_node([a[(i, j)]], |graph, [x]| graph.held(x)));
    let (eigenvalues, axes) = diagonalise(held);
    let change = in_axes(a - held, axes);
    let moved: [_; D] = std::array::from_fn(|i| eigenvalues[i] + change(i, i));
    let shear = Shear::new(g, &variables, eigenvalues);
    let sheared: Scalar = pairs(D)
        .map(|(i, j)| (i, j, change(i, j)))
        .filter(|(_, _, change)| !change.is_zero())
        .map(|(i, j, change)| shear.stiffness(i, j) * change.powi(2))
        .sum();
    variables.evaluate(&[g], &moved)[0] + sheared + cubic_remainder(a)
}

/// The entries of a symmetric tensor in other axes. Zero stays zero even if those are NaN.
fn in_axes<const D: usize>(a: Tensor<D>, axes: Tensor<D>) -> impl Fn(usize, usize) -> Scalar {
    move |i, j| {
        let product = |k: usize, l: usize| axes[(k, i)] * axes[(l, j)];
        let diagonal = (0..D).map(|k| (product(k, k), a[(k, k)]));
        let mirrored = pairs(D).map(|(k, l)| (product(k, l) + product(l, k), a[(k, l)]));
        diagonal
            .chain(mirrored)
            .filter(|(_, entry)| !entry.is_zero())
            .map(|(weight, entry)| weight * entry)
            .sum()
    }
}

/// Stands for the terms that the expansion lacks.
fn cubic_remainder<const D: usize>(a: Tensor<D>) -> Scalar {
    // With unrelated weights, no change of the entries cancels while tracing.
    let weights = Tensor::from_fn(|i, j| ((1 + i * D + j) as f64).sqrt().exp());
    record_node([a.dot(weights)], |graph, [x]| graph.remainder(3, x))
}
