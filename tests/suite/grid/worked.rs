//! Small examples whose numbers can be worked out by hand.

use halofem::comm::Comm;
use halofem::grid::Axis::{X, Y, Z};
use halofem::grid::{Axis, Grid, GridConfig, Margins, Pencil};
use ndarray::Array3;

use super::{HALO_BACKENDS, TRANSPOSE_BACKENDS, grid, with_halo};
use crate::launch::on_both;

fn value([x, y, z]: [usize; 3]) -> f64 {
    (x + 4 * y + 20 * z) as f64
}

fn small(parts: [usize; 2]) -> GridConfig {
    GridConfig::new([4, 5, 6]).with_process_grid(parts)
}

#[test]
fn a_pencil_with_margins_and_its_neighbours() {
    on_both(&[4], |comm| {
        let (grid, rank) = (grid(comm, [9, 10, 11], [2, 2]), comm.rank());
        let pencil = grid
            .pencil(Y)
            .with_margins(Margins {
                halo: [1, 2, 1],
                padding: [1, 0, 2],
            })
            .unwrap();
        let (fast, slow) = (pencil.fastest_first(), pencil.slowest_first());
        if rank == 2 {
            assert_eq!(
                (fast.lo, fast.hi, fast.shape, pencil.size()),
                ([5, 0, 0], [8, 9, 5], [7, 14, 10], 980)
            );
            assert_eq!(
                (slow.lo, slow.hi, slow.shape, slow.order),
                ([0, 0, 5], [5, 9, 8], [10, 14, 7], [Z, Y, X])
            );
        }
        assert_eq!(
            grid.shifted_rank(X, Y, 1, false),
            [Some(2), Some(3), None, None][rank]
        );
        assert_eq!(grid.shifted_rank(X, Y, 1, true), Some([2, 3, 0, 1][rank]));
    });
}

fn transposes(comm: &Comm) {
    let starts = |array: &Array3<f64>, front: &[u8]| {
        let found = &array.as_slice_memory_order().unwrap()[..front.len()];
        assert!(
            comm.rank() == 0
                || found
                    .iter()
                    .copied()
                    .eq(front.iter().map(|&value| f64::from(value))),
            "{found:?}"
        );
    };
    for (backend, is_contiguous) in TRANSPOSE_BACKENDS
        .into_iter()
        .flat_map(|backend| [(backend, false), (backend, true)])
    {
        let mut config = small([2, 1]);
        (config.transpose_backend, config.axis_contiguous) = (backend, [is_contiguous; 3]);
        let grid = Grid::new(comm, config).unwrap();
        let [x, y, z] = Axis::ALL.map(|axis| grid.pencil(axis));
        let along_x = x.sample(value);
        let along_y = grid.transposed(&x, &along_x, &y).unwrap();
        let along_z = grid.transposed(&y, &along_y, &z).unwrap();
        starts(&along_x, &[12, 13, 14, 15, 16]);
        if is_contiguous {
            starts(&along_y, &[2, 6, 10, 14, 18, 22]);
            starts(&along_z, &[2, 22, 42, 62, 82, 102, 3]);
        } else {
            starts(&along_y, &[2, 3, 6, 7, 10]);
        }
        let back = grid.transposed(&z, &along_z, &y).unwrap();
        assert_eq!(grid.transposed(&y, &back, &x).unwrap(), along_x);

        assert_eq!([x.size(), y.size()], [[72, 60], [48, 60]][comm.rank()]);
        let mut buffer = vec![0.0; x.size().max(y.size())];
        x.view_mut(&mut buffer).unwrap().assign(&along_x);
        grid.transpose_in_place(&x, &y, &mut buffer).unwrap();
        assert_eq!(y.view(&buffer).unwrap(), along_y);
    }
}

fn among_minus_ones(pencil: &Pencil) -> Array3<f64> {
    let mut array = pencil.sample(|at| value(at) + 1.0);
    array -= 1.0;
    array
}

fn one_direction(comm: &Comm) {
    let (grid, rank) = (grid(comm, [4, 5, 6], [2, 1]), comm.rank());
    let pencil = with_halo(&grid, X, [1; 3]);
    for (is_periodic, expected) in [
        (true, [[16.0, 12.0], [8.0, 0.0]]),
        (false, [[-1.0, 12.0], [8.0, -1.0]]),
    ] {
        let mut array = among_minus_ones(&pencil);
        grid.update_halo(&pencil, &mut array, Y, is_periodic)
            .unwrap();
        assert_eq!([0, [4, 3][rank]].map(|y| array[[1, y, 1]]), expected[rank]);
    }
}

fn all_directions(comm: &Comm) {
    for (parts, backend) in [[2, 1], [1, 2]]
        .into_iter()
        .flat_map(|parts| HALO_BACKENDS.map(|backend| (parts, backend)))
    {
        let mut config = small(parts);
        config.halo_backend = backend;
        let grid = Grid::new(comm, config).unwrap();
        for pencil in Axis::ALL.map(|axis| with_halo(&grid, axis, [1; 3])) {
            let mut array = among_minus_ones(&pencil);
            grid.update_halos(&pencil, &mut array, [true; 3]).unwrap();
            for (index, &found) in array.indexed_iter() {
                let (index, dims) = (<[usize; 3]>::from(index), [4, 5, 6]);
                let wrapped = [0, 1, 2].map(|axis| {
                    (pencil.ranges()[axis].start + index[axis] + dims[axis] - 1) % dims[axis]
                });
                assert_eq!(found, value(wrapped));
            }
            assert!(comm.rank() == 1 || array[[0, 0, 0]] == 119.0);
        }
    }
}

#[test]
fn transposes_and_halos_of_a_small_grid() {
    on_both(&[2], |comm| {
        transposes(comm);
        one_direction(comm);
        all_directions(comm);
    });
}
