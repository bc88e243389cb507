//! Bad arguments on one rank or all. Every rank asserts the same error.

use halofem::Error;
use halofem::comm::Comm;
use halofem::error::{CommError, GridError, Unsupported};
use halofem::grid::Axis::{X, Y, Z};
use halofem::grid::{Fft, Grid, GridConfig, HaloBackend, Margins, TransposeBackend};
use ndarray::Array3;
use num_complex::Complex64;

use super::{HALO_BACKENDS, assert_invalid, cause, grid, with_halo};
use crate::launch::on_both;

fn assert_mismatch<T>(result: halofem::Result<T>) {
    let result = result.map(drop);
    assert!(
        matches!(result, Err(Error::Comm(CommError::Mismatch { .. }))),
        "{result:?}"
    );
}

fn bad_grids(comm: &Comm) {
    let make = |change: &dyn Fn(&mut GridConfig)| {
        let mut config = GridConfig::new([4, 5, 6]).with_process_grid([3, 1]);
        change(&mut config);
        Grid::new(comm, config)
    };
    assert_invalid(make(&|config| config.global_dims[1] = 0), "global dims");
    for dims in [[1 << 30; 3], [usize::MAX; 3]] {
        assert_invalid(make(&|config| config.global_dims = dims), "size");
    }
    for parts in [None, Some([2, 2]), Some([0, 3]), Some([usize::MAX, 3])] {
        assert_invalid(make(&|config| config.process_grid = parts), "process grid");
    }
    for dims in [[4, 6, 6], [4, 0, 6]] {
        assert_invalid(
            make(&|config| config.distribution_dims = Some(dims)),
            "distribution dims",
        );
    }
    assert_invalid(
        make(&|config| config.memory_order = Some([[X, Y, Z], [X, Y, Y], [X, Y, Z]])),
        "memory order",
    );
    for &backend in &TransposeBackend::ALL[3..] {
        let expected = GridError::NotSupported(Unsupported::Backend {
            name: backend.to_string(),
        });
        assert_eq!(
            cause(make(&|config| config.transpose_backend = backend)),
            expected
        );
    }
    for &backend in &HaloBackend::ALL[2..] {
        assert!(matches!(
            cause(make(&|config| config.halo_backend = backend)),
            GridError::NotSupported(_)
        ));
    }
    assert_mismatch(make(&|config| {
        config.global_dims[0] = 4 * usize::from(comm.rank() < 2)
    }));
    let pencil = make(&|_| {}).unwrap().pencil(X);
    assert_invalid(
        pencil.with_margins(Margins::halo([0, usize::MAX / 2, 0])),
        "size",
    );
}

/// Rank 1 has y = 2 and 3, and then x = 2.
fn bad_transposes(comm: &Comm) {
    let (grid, is_bad) = (grid(comm, [4, 5, 6], [3, 1]), comm.rank() == 1);
    let [x, y, z] = [X, Y, Z].map(|axis| grid.pencil(axis));
    let (input, mut output) = (x.sample(|_| 1.0), y.zeros());
    let attempt = |bad: Array3<f64>, output: &mut Array3<f64>| {
        grid.transpose(&x, if is_bad { &bad } else { &input }, &y, output)
    };
    let (what, rank) = (String::from("input"), 1);
    let expected = GridError::Shape {
        what: what.clone(),
        rank,
        expected: [4, 2, 6],
        found: [4, 6, 2],
    };
    assert_eq!(
        cause(attempt(Array3::zeros([4, 6, 2]), &mut output)),
        expected
    );
    let expected = GridError::Strides {
        what,
        rank,
        expected: [1, 4, 8],
        found: [12, 6, 1],
    };
    assert_eq!(
        cause(attempt(Array3::zeros([4, 2, 6]), &mut output)),
        expected
    );
    let mut buffer = vec![0.0_f32; if is_bad { 47 } else { 100 }];
    assert_eq!(
        cause(grid.transpose_in_place(&y, &x, &mut buffer)),
        GridError::BufferTooShort {
            rank,
            needed: 48,
            found: 47
        }
    );

    assert_invalid(grid.transposed(&x, &input, &z), "transpose");
    let foreign = super::grid(comm, [4, 5, 6], [1, 3]).pencil(Y);
    assert_invalid(
        grid.transposed(&x, &input, if is_bad { &foreign } else { &y }),
        "output pencil",
    );
    assert_mismatch(grid.transposed(&x, &input, if is_bad { &x } else { &y }));
    assert_mismatch(if is_bad {
        grid.transposed(&x, &x.zeros::<f32>(), &y).map(drop)
    } else {
        grid.transpose(&x, &input, &y, &mut output)
    });

    let mut fft = Fft::<f64>::new(&grid).unwrap();
    let mut spectrum = if is_bad {
        Array3::zeros([1; 3])
    } else {
        z.zeros::<Complex64>()
    };
    assert!(matches!(
        cause(fft.forward(&x.zeros(), &mut spectrum)),
        GridError::Shape {
            rank: 1,
            found: [1, 1, 1],
            ..
        }
    ));

    assert!(output.iter().all(|&value| value == 0.0));
    assert_eq!(grid.transposed(&x, &input, &y).unwrap(), y.sample(|_| 1.0));
}

fn bad_halos(comm: &Comm) {
    for backend in HALO_BACKENDS {
        let mut config = GridConfig::new([4, 5, 6]).with_process_grid([3, 1]);
        config.halo_backend = backend;
        let (grid, is_bad) = (Grid::new(comm, config).unwrap(), comm.rank() == 1);
        // Only the last part of Y is too short, and Z wraps onto the same rank.
        for (direction, halo, width, length) in [(Y, [1, 2, 0], 2, 1), (Z, [1, 0, 7], 7, 6)] {
            let (pencil, expected) = (
                with_halo(&grid, X, halo),
                GridError::HaloTooWide {
                    direction,
                    width,
                    length,
                },
            );
            let mut array = pencil.sample(|_| 1.0);
            assert_eq!(
                cause(grid.update_halo(&pencil, &mut array, direction, true)),
                expected
            );
            assert_eq!(
                cause(grid.start_halo_update(&pencil, &mut array, direction, true)),
                expected
            );
            assert_eq!(
                cause(grid.update_halos(&pencil, &mut array, [true; 3])),
                expected
            );
            assert_eq!(array, pencil.sample(|_| 1.0));
        }

        let pencil = with_halo(&grid, X, [1; 3]);
        let before = if is_bad {
            grid.pencil(X).sample(|_| 1.0)
        } else {
            pencil.sample(|_| 1.0)
        };
        let expected = GridError::Shape {
            what: "array".into(),
            rank: 1,
            expected: [6, 4, 8],
            found: [4, 2, 6],
        };
        let mut array = before.clone();
        for direction in [X, Y] {
            assert_eq!(
                cause(grid.update_halo(&pencil, &mut array, direction, true)),
                expected
            );
            let update = grid.start_halo_update(&pencil, &mut array, direction, true);
            assert_eq!(cause(update.and_then(|update| update.finish())), expected);
        }
        assert_eq!(array, before);

        let mut array = pencil.sample(|_| 1.0);
        assert_mismatch(grid.update_halo(&pencil, &mut array, Y, is_bad));
        grid.update_halos(&pencil, &mut array, [true; 3]).unwrap();
        assert!(array.iter().all(|&value| value == 1.0));
    }
}

#[test]
fn every_rank_gets_the_same_error_and_nothing_is_written() {
    on_both(&[3], |comm| {
        for comm in [true, false].map(|is_checking| comm.with_checking(is_checking).unwrap()) {
            bad_grids(&comm);
            bad_transposes(&comm);
            bad_halos(&comm);
        }
    });
}
