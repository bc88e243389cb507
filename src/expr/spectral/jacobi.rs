//! Eigenvalues and eigenvectors of a symmetric tensor, without branches or loops on the tape.

use crate::expr::{Scalar, Tensor};

/// Enough to diagonalise a 3 × 3 tensor to rounding. Rotations of structural zeros cost nothing.
const SWEEPS: usize = 4;

/// Keeps the angle defined where a pair is both diagonal and repeated.
const TINY: f64 = 1e-300;

/// The eigenvalues, in no particular order, and the eigenvectors as columns.
pub(super) fn diagonalise<const D: usize>(mut a: Tensor<D>) -> ([Scalar; D], Tensor<D>) {
    let mut axes = Tensor::<D>::identity();
    for (p, q) in (0..SWEEPS).flat_map(|_| pairs(D)) {
        let (coupling, half_gap) = (a[(p, q)], 0.5 * (a[(q, q)] - a[(p, p)]));
        let radius = (half_gap * half_gap + (coupling * coupling + TINY)).sqrt();
        let tan = coupling / (half_gap + half_gap.sign() * radius);
        let cos = (1.0 + tan * tan).sqrt().recip();
        let sin = tan * cos;
        let rotate = |x: Scalar, y: Scalar| (cos * x - sin * y, sin * x + cos * y);

        a[(p, p)] -= tan * coupling;
        a[(q, q)] += tan * coupling;
        (a[(p, q)], a[(q, p)]) = (Scalar::ZERO, Scalar::ZERO);
        for k in 0..D {
            (axes[(k, p)], axes[(k, q)]) = rotate(axes[(k, p)], axes[(k, q)]);
            if k != p && k != q {
                (a[(k, p)], a[(k, q)]) = rotate(a[(k, p)], a[(k, q)]);
                (a[(p, k)], a[(q, k)]) = (a[(k, p)], a[(k, q)]);
            }
        }
    }
    (std::array::from_fn(|i| a[(i, i)]), axes)
}

/// Each pair of different indices, once.
pub(super) fn pairs(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(move |i| (i + 1..size).map(move |j| (i, j)))
}
