//! Tests of `grid`.

mod faults;
mod fft;
mod queries;
pub mod random;
mod streams;
mod tuning;
mod worked;

use halofem::Error;
use halofem::comm::Comm;
use halofem::error::GridError;
use halofem::grid::{Axis, Grid, GridConfig, HaloBackend, Margins, Pencil, TransposeBackend};

const TRANSPOSE_BACKENDS: [TransposeBackend; 3] = [
    TransposeBackend::MpiPairwise,
    TransposeBackend::MpiPipelined,
    TransposeBackend::MpiAllToAll,
];
const HALO_BACKENDS: [HaloBackend; 2] = [HaloBackend::Mpi, HaloBackend::MpiBlocking];

fn grid(comm: &Comm, dims: [usize; 3], parts: [usize; 2]) -> Grid {
    Grid::new(comm, GridConfig::new(dims).with_process_grid(parts)).unwrap()
}

fn with_halo(grid: &Grid, axis: Axis, halo: [usize; 3]) -> Pencil {
    grid.pencil(axis).with_margins(Margins::halo(halo)).unwrap()
}

/// Every R x C of so many ranks.
fn process_grids(ranks: usize) -> Vec<[usize; 2]> {
    let rows = (1..=ranks).filter(|rows| ranks.is_multiple_of(*rows));
    rows.map(|rows| [rows, ranks / rows]).collect()
}

fn cause<T>(result: halofem::Result<T>) -> GridError {
    match result.map(drop) {
        Err(Error::Grid(cause)) => cause,
        other => panic!("not an error of a grid: {other:?}"),
    }
}

fn assert_invalid<T>(result: halofem::Result<T>, name: &str) {
    let cause = cause(result);
    assert!(
        matches!(&cause, GridError::Invalid { what, .. } if what == name),
        "{cause}"
    );
}
