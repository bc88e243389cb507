//! Small matrices and vectors of scalars.

mod entry;
mod operators;

use std::fmt;

use nalgebra::SMatrix;

use self::entry::Entry;
use super::Scalar;
use super::operation::Unary;

/// A small matrix of [`Scalar`]s with `R` rows and `C` columns, square unless told otherwise.
///
/// `*` is the matrix product, or scales by a scalar or an `f64`. Index by `(row, column)`.
///
/// ```
/// use halofem::expr::{Tensor, Vector};
///
/// let f = Tensor::from([[2.0, 1.0], [0.0, 1.0]]);
/// let green_strain = 0.5 * (f.transpose() * f - Tensor::identity());
/// assert_eq!(green_strain.trace().value(), Some(2.0));
///
/// let fibre = Vector::from([1.0, 0.0]);
/// assert_eq!((f * fibre).norm().value(), Some(2.0));
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Tensor<const R: usize, const C: usize = R>(SMatrix<Entry, R, C>);

/// A column of `N` scalars, which can also be indexed by row alone.
pub type Vector<const N: usize> = Tensor<N, 1>;

impl<const R: usize, const C: usize> Tensor<R, C> {
    /// The tensor with `entry(row, column)` in each place.
    pub fn from_fn<T: Into<Scalar>>(mut entry: impl FnMut(usize, usize) -> T) -> Self {
        Self(SMatrix::from_fn(|i, j| Entry(entry(i, j).into())))
    }

    /// The tensor of zeros.
    pub fn zeros() -> Self {
        Self(SMatrix::zeros())
    }

    /// Rows and columns exchanged.
    pub fn transpose(self) -> Tensor<C, R> {
        Tensor(self.0.transpose())
    }

    /// The sum of products of corresponding entries: `a · b` for vectors, `A : B` for matrices.
    pub fn dot(self, other: Self) -> Scalar {
        // nalgebra sums in a tree, which fuses into fewer multiply-adds than a running sum.
        self.entries()
            .zip(other.entries())
            .map(|(x, y)| x * y)
            .sum()
    }

    /// The sum of the squares of the entries.
    pub fn norm_squared(self) -> Scalar {
        self.dot(self)
    }

    /// The Euclidean (Frobenius) norm.
    ///
    /// At zero, or below 1e-60, its derivatives are taken to be zero. A product that has the same
    /// norm as a factor twice, such as `k * n * n` or `n.powi(2)`, has its exact derivatives there.
    pub fn norm(self) -> Scalar {
        self.norm_squared().unary(Unary::Norm)
    }

    /// Row by row.
    pub(super) fn entries(self) -> impl Iterator<Item = Scalar> {
        (0..R * C).map(move |index| self[(index / C, index % C)])
    }
}

impl<const D: usize> Tensor<D> {
    /// The unit tensor.
    pub fn identity() -> Self {
        Self(SMatrix::identity())
    }

    /// The sum of the diagonal.
    pub fn trace(self) -> Scalar {
        self.0.trace().0
    }

    /// The symmetric part, `(A + Aᵀ) / 2`.
    pub fn symmetric(self) -> Self {
        0.5 * (self + self.transpose())
    }

    /// The part without trace, `A - tr(A) / D · I`. For plane strain, take it of a 3 × 3 tensor.
    pub fn deviatoric(self) -> Self {
        self - self.trace() / D as f64 * Self::identity()
    }

    /// The determinant. It is expanded in minors, so a size above 9 does not compile.
    pub fn determinant(self) -> Scalar {
        const { assert!(D <= 9, "expansion in minors is for small tensors") };
        expand_in_minors(D, |i, j| self[(i, j)])
    }

    /// The inverse, from cofactors and without pivoting. That of a singular tensor is not finite.
    pub fn inverse(self) -> Self {
        self.cofactor().transpose() / self.determinant()
    }

    /// The cofactors, `det(A) A⁻ᵀ`, which are finite for a singular tensor too.
    pub fn cofactor(self) -> Self {
        let skipping = |skipped: usize, index: usize| index + usize::from(index >= skipped);
        Self::from_fn(|row, column| {
            let minor =
                expand_in_minors(D - 1, |i, j| self[(skipping(row, i), skipping(column, j))]);
            if (row + column) % 2 == 0 {
                minor
            } else {
                -minor
            }
        })
    }
}

impl<const N: usize> Vector<N> {
    /// The tensor product `a ⊗ b`.
    pub fn outer<const M: usize>(self, other: Vector<M>) -> Tensor<N, M> {
        self * other.transpose()
    }
}

impl Vector<3> {
    /// The vector product `a × b`.
    pub fn cross(self, other: Self) -> Self {
        Self(self.0.cross(&other.0))
    }
}

/// A determinant without the branches that pivoting would need.
fn expand_in_minors(size: usize, entry: impl Fn(usize, usize) -> Scalar) -> Scalar {
    // Indexed by a set of columns, as bits. The rows are the last ones.
    let mut minors = vec![Scalar::ONE; 1 << size];
    for columns in 1..minors.len() {
        let row = size - columns.count_ones() as usize;
        minors[columns] = (0..size)
            .filter(|column| columns >> column & 1 == 1)
            .zip([1.0, -1.0].into_iter().cycle())
            .map(|(column, sign)| sign * entry(row, column) * minors[columns ^ (1 << column)])
            .sum();
    }
    minors[minors.len() - 1]
}

macro_rules! from_arrays_of {
    ($Number:ty) => {
        /// From an array of rows.
        impl<const R: usize, const C: usize> From<[[$Number; C]; R]> for Tensor<R, C> {
            fn from(rows: [[$Number; C]; R]) -> Self {
                Self::from_fn(|i, j| rows[i][j])
            }
        }

        impl<const N: usize> From<[$Number; N]> for Vector<N> {
            fn from(entries: [$Number; N]) -> Self {
                Self::from_fn(|i, _| entries[i])
            }
        }
    };
}

from_arrays_of!(f64);
from_arrays_of!(Scalar);

impl<const R: usize, const C: usize> From<SMatrix<f64, R, C>> for Tensor<R, C> {
    fn from(matrix: SMatrix<f64, R, C>) -> Self {
        Self::from_fn(|i, j| matrix[(i, j)])
    }
}

impl<const R: usize, const C: usize> fmt::Debug for Tensor<R, C> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |i| std::array::from_fn::<_, C, _>(|j| self[(i, j)]);
        formatter.debug_list().entries((0..R).map(row)).finish()
    }
}
