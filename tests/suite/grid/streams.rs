//! Operations that overlap other work.

use std::time::Duration;

use halofem::comm::Comm;
use halofem::grid::Axis::{X, Y, Z};
use halofem::grid::{Grid, GridConfig};

use super::{HALO_BACKENDS, grid, with_halo};
use crate::launch::on_both;

fn value([x, y, z]: [usize; 3]) -> f64 {
    (x + 10 * y + 100 * z) as f64
}

/// On rank 0 the queued jobs are late, and the direct call must still come after them.
fn queued_jobs_keep_their_order(comm: &Comm) {
    let (grid, streams) = (
        grid(comm, [6, 7, 8], [2, 2]),
        [(); 2].map(|()| comm.stream().unwrap()),
    );
    let (x, y, z) = (
        grid.pencil(X),
        grid.pencil(Y),
        with_halo(&grid, Z, [0, 1, 0]),
    );
    if comm.rank() == 0 {
        streams[0].submit(|| {
            std::thread::sleep(Duration::from_millis(50));
            Ok(())
        });
    }
    let (from, to) = (x.clone(), y.clone());
    let first = grid.queue(&streams[0], move |grid| {
        grid.transposed(&from, &from.sample(value), &to)
    });
    let (from, to) = (y.clone(), z.clone());
    let second = grid.queue(&streams[1], move |grid| {
        let mut array = grid.transposed(&from, &first.wait()?, &to)?;
        grid.update_halo(&to, &mut array, Y, true)?;
        Ok(array)
    });
    assert_eq!(
        grid.transposed(&y, &y.sample(value), &x).unwrap(),
        x.sample(value)
    );
    assert!(second.event().is_ready());
    let [xs, ys, _] = z.ranges();
    for ((i, j, k), &found) in second.wait().unwrap().indexed_iter() {
        assert_eq!(found, value([xs.start + i, (ys.start + j + 6) % 7, k]));
    }
}

fn several_updates_can_be_in_flight(comm: &Comm) {
    for backend in HALO_BACKENDS {
        let mut config = GridConfig::new([3, 8, 2]).with_process_grid([4, 1]);
        config.halo_backend = backend;
        let grid = Grid::new(comm, config).unwrap();
        let (pencil, y) = (with_halo(&grid, X, [0, 1, 0]), grid.pencil(Y));
        let (mut first, mut second) = (pencil.sample(value), pencil.sample(|at| -value(at)));
        let mut early = grid
            .start_halo_update(&pencil, &mut first, Y, true)
            .unwrap();
        let late = grid
            .start_halo_update(&pencil, &mut second, Y, true)
            .unwrap();
        assert_eq!(
            grid.transposed(&pencil, &early.array(), &y).unwrap(),
            y.sample(value)
        );
        early.array_mut().fill(0.5);
        drop(late);
        early.finish().unwrap();
        for ((x, j, z), &found) in first.indexed_iter() {
            let sent = value([x, (2 * comm.rank() + j + 7) % 8, z]);
            assert_eq!(
                (found, second[[x, j, z]]),
                (if j % 3 == 0 { sent } else { 0.5 }, -sent)
            );
        }
    }
}

#[test]
fn queued_and_started_operations_give_the_same_values() {
    on_both(&[4], |comm| {
        for comm in [true, false].map(|is_checking| comm.with_checking(is_checking).unwrap()) {
            queued_jobs_keep_their_order(&comm);
            several_updates_can_be_in_flight(&comm);
        }
    });
}
