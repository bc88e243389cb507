//! Tensors against nalgebra on `f64`.

use approx::assert_relative_eq;
use halofem::expr::{Scalar, Tensor, Vector, derivative, of_eigenvalues, of_principal_stretches};
use nalgebra::{DMatrix, Matrix2, SMatrix};

fn sample<const R: usize, const C: usize>(seed: f64) -> SMatrix<f64, R, C> {
    SMatrix::from_fn(|i, j| (seed + ((i * C + j) as f64).powi(2)).sin()) + 2.0 * SMatrix::identity()
}

#[track_caller]
fn assert_tensor<const R: usize, const C: usize>(
    found: Tensor<R, C>,
    expected: SMatrix<f64, R, C>,
) {
    let found = SMatrix::<f64, R, C>::from_fn(|i, j| found[(i, j)].value().unwrap());
    assert_relative_eq!(found.as_slice(), expected.as_slice(), epsilon = 1e-13);
}

#[track_caller]
fn assert_scalar(found: Scalar, expected: f64) {
    assert_relative_eq!(found.value().unwrap(), expected, max_relative = 1e-13);
}

fn check_square<const D: usize>() {
    let matrix = sample::<D, D>(1.0);
    let tensor = Tensor::from(matrix);
    let dynamic = DMatrix::from_column_slice(D, D, matrix.as_slice());
    let (determinant, inverse) = (dynamic.determinant(), matrix.try_inverse().unwrap());
    let mean = matrix.trace() / D as f64;

    assert_scalar(tensor.trace(), matrix.trace());
    assert_scalar(tensor.determinant(), determinant);
    assert_tensor(tensor.inverse(), inverse);
    assert_tensor(tensor.cofactor() / determinant, inverse.transpose());
    assert_tensor(tensor.symmetric(), matrix.symmetric_part());
    assert_tensor(tensor.deviatoric(), matrix - mean * SMatrix::identity());
    assert_tensor(
        derivative(|f| f.determinant().abs().ln(), tensor),
        inverse.transpose(),
    );
}

#[test]
fn square_tensors_of_each_size() {
    check_square::<1>();
    check_square::<2>();
    check_square::<3>();
    check_square::<6>();
}

#[test]
fn rectangular_tensors() {
    let (a, b, c) = (
        sample::<2, 3>(1.0),
        sample::<2, 3>(2.0),
        sample::<3, 4>(3.0),
    );
    let (x, y, z) = (Tensor::from(a), Tensor::from(b), Tensor::from(c));
    assert_tensor((x + y) * z, (a + b) * c);
    assert_tensor((-x - y).transpose(), (-a - b).transpose());
    assert_tensor([x, y, x].into_iter().sum(), a + b + a);
    assert_scalar(x.dot(y), a.dot(&b));
    assert_scalar(z.norm(), c.norm());
    assert_tensor(derivative(|x| x.dot(y), x), b);
}

#[test]
fn scaling_by_numbers_and_scalars() {
    let a = sample::<2, 3>(1.0);
    let (mut x, three) = (Tensor::from(a), Scalar::from(3.0));
    assert_tensor(2.0 * x * 5.0 / 7.0, a * (10.0 / 7.0));
    assert_tensor(three * x * three / three.sqrt(), a * 27f64.sqrt());
    x += x;
    x *= three;
    x -= Tensor::from(a);
    x /= 2.0;
    assert_tensor(x, a * 2.5);
}

#[test]
fn vectors() {
    let (a, b, c) = (
        sample::<3, 1>(1.0),
        sample::<3, 1>(2.0),
        sample::<2, 1>(3.0),
    );
    let (x, y, z) = (Vector::from(a), Vector::from(b), Vector::from(c));
    assert_tensor(x.cross(y), a.cross(&b));
    assert_tensor(x.outer(z), a * c.transpose());
    assert_scalar(x[2], a[2]);
}

#[test]
fn arrays_are_rows_and_entries_can_be_set() {
    let mut tensor = Tensor::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    tensor[(1, 0)] = 9.0.into();
    let mut vector = Vector::<3>::zeros();
    vector[0] += 2.0;
    assert_tensor(tensor * vector, [2.0, 18.0].into());
    assert_eq!(format!("{tensor:?}"), "[[1.0, 2.0, 3.0], [9.0, 5.0, 6.0]]");
}

#[test]
fn a_singular_tensor_has_cofactors() {
    let flat = Tensor::from([[1.0, 2.0], [3.0, 6.0]]);
    assert_tensor(flat.cofactor(), Matrix2::new(6.0, -3.0, -2.0, 1.0));
}

#[test]
fn eigenvalues_and_stretches_of_constants() {
    let largest = |[a, b, c]: [Scalar; 3]| a.max(b).max(c);
    for seed in 0..50 {
        let matrix = sample::<3, 3>(f64::from(seed));
        let eigen = matrix.symmetric_part().symmetric_eigen();
        let axis = eigen.eigenvectors.column(eigen.eigenvalues.imax());
        assert_scalar(
            of_eigenvalues(matrix.into(), largest),
            eigen.eigenvalues.max(),
        );
        assert_tensor(
            derivative(|a| of_eigenvalues(a, largest), matrix.into()),
            axis * axis.transpose(),
        );
        assert_scalar(
            of_principal_stretches(matrix.into(), largest),
            matrix.singular_values().max(),
        );
    }
}
