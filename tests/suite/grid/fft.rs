//! The FFT beside the sum that defines it.

use std::f64::consts::TAU;

use halofem::comm::Comm;
use halofem::grid::{Axis, Fft, Grid, GridConfig, GridElement, Real, RealFft};
use ndarray::{Array3, ArrayRef3};
use num_complex::{Complex, Complex64};

use super::grid;
use super::random::{Case, cases};
use crate::launch::{on_both, quick_or_full};

fn value([x, y, z]: [usize; 3]) -> Complex64 {
    let seed = (1 + x + 31 * y + 977 * z) as f64;
    Complex64::new((seed * seed).sin(), (3.0 * seed).cos())
}

fn direct_sum(
    dims: [usize; 3],
    value: impl Fn([usize; 3]) -> Complex64,
    wave: [usize; 3],
) -> Complex64 {
    let term = |point: (usize, usize, usize)| {
        let point = <[usize; 3]>::from(point);
        let turns: f64 = (0..3)
            .map(|axis| (wave[axis] * point[axis] % dims[axis]) as f64 / dims[axis] as f64)
            .sum();
        value(point) * Complex64::cis(-TAU * turns)
    };
    ndarray::indices(dims).into_iter().map(term).sum()
}

fn narrow<T: Real>(value: Complex64) -> Complex<T> {
    Complex::new(
        T::from_f64(value.re).unwrap(),
        T::from_f64(value.im).unwrap(),
    )
}

fn assert_near<T: Real, V: Copy + Into<Complex<T>>>(
    found: &ArrayRef3<V>,
    expected: &Array3<V>,
    scale: usize,
    case: &GridConfig,
) {
    let tolerance = T::epsilon() * T::from_usize(40 * scale.isqrt()).unwrap();
    assert_eq!(found.shape(), expected.shape());
    let is_near = |(a, b): (&V, &V)| ((*a).into() - (*b).into()).norm() <= tolerance;
    assert!(found.iter().zip(expected).all(is_near), "{case:?}");
}

fn check<T: Real>(
    comm: &Comm,
    Case {
        config, margins, ..
    }: &Case,
) where
    Complex<T>: GridElement + From<T>,
{
    let (grid, dims) = (Grid::new(comm, config.clone()).unwrap(), config.global_dims);
    let (padded, count) = (
        grid.pencil(Axis::X).with_margins(margins[0]).unwrap(),
        dims.iter().product(),
    );

    let mut fft = Fft::<T>::new(&grid).unwrap();
    let (input, mut spectrum, mut back) = (
        padded.sample(|at| narrow(value(at))),
        fft.spectral().zeros(),
        padded.zeros(),
    );
    fft.forward(&padded.interior(&input).unwrap(), &mut spectrum)
        .unwrap();
    let expected = fft
        .spectral()
        .sample(|wave| narrow(direct_sum(dims, value, wave)));
    fft.backward(&spectrum, &mut padded.interior_mut(&mut back).unwrap())
        .unwrap();
    assert_near::<T, Complex<T>>(&spectrum, &expected, count, config);
    assert_near::<T, Complex<T>>(&back, &input, 1, config);

    let mut fft = RealFft::<T>::new(&grid).unwrap();
    let (input, mut spectrum, mut back) = (
        padded.sample(|at| narrow::<T>(value(at)).re),
        fft.spectral().zeros(),
        padded.zeros(),
    );
    fft.forward(&padded.interior(&input).unwrap(), &mut spectrum)
        .unwrap();
    let expected = fft
        .spectral()
        .sample(|wave| narrow(direct_sum(dims, |at| value(at).re.into(), wave)));
    fft.backward(&spectrum, &mut padded.interior_mut(&mut back).unwrap())
        .unwrap();
    assert_near::<T, Complex<T>>(&spectrum, &expected, count, config);
    assert_near::<T, T>(&back, &input, 1, config);
    let kept = comm
        .all_reduce_value(spectrum.len(), halofem::comm::Op::Sum)
        .unwrap();
    assert_eq!(kept, (dims[0] / 2 + 1) * dims[1] * dims[2]);
}

#[test]
fn odd_even_and_prime_sizes_match_the_direct_sum() {
    let sizes = [
        [8, 6, 4],
        [9, 3, 5],
        [7, 11, 5],
        [1, 2, 13],
        [2, 1, 1],
        [37, 4, 1],
    ];
    on_both(quick_or_full(&[1, 2, 4], &[1, 2, 3, 4, 6]), |comm| {
        for (number, mut case) in cases(comm.size(), 7, quick_or_full(16, 48)).enumerate() {
            if let Some(&dims) = sizes.get(number % 16 / 2) {
                (case.config.global_dims, case.config.distribution_dims) = (dims, None);
            }
            [check::<f64>, check::<f32>][number % 2](comm, &case);
        }
    });
}

/// So many lines take several batches.
#[test]
fn a_wave_on_a_large_grid_is_one_coefficient() {
    on_both(&[2], |comm| {
        for (dims, wave) in [([150, 130, 3], [17, 101, 2]), ([130, 2, 150], [64, 1, 149])] {
            let (grid, count) = (grid(comm, dims, [1, 2]), dims.iter().product::<usize>());
            let angle = |at: [usize; 3]| {
                TAU * (0..3)
                    .map(|axis| (wave[axis] * at[axis] % dims[axis]) as f64 / dims[axis] as f64)
                    .sum::<f64>()
            };
            let mut fft = RealFft::<f64>::new(&grid).unwrap();
            let (input, mut spectrum) = (
                fft.physical().sample(|at| 2.0 * angle(at).cos()),
                fft.spectral().zeros(),
            );
            fft.forward(&input, &mut spectrum).unwrap();
            let expected = fft
                .spectral()
                .sample(|at| Complex64::from(if at == wave { count as f64 } else { 0.0 }));
            assert_near::<f64, Complex64>(&spectrum, &expected, count * count, &grid.config());
            let mut back = fft.physical().zeros();
            fft.backward(&expected, &mut back).unwrap();
            assert_near::<f64, f64>(&back, &input, 1, &grid.config());
        }
    });
}
