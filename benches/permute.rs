//! Times a transpose that changes the memory order on one GPU, beside a plain copy there. See `docs/gpu.md`.
//!
//!     cargo bench --features cuda --bench permute -- [N]

#[path = "assembly/timing.rs"]
mod timing;

use std::process::ExitCode;

use clap::Parser;
use halofem::comm::Comm;
use halofem::cuda::DeviceBuffer;
use halofem::grid::{Axis, Grid, GridConfig, Pencil};
use halofem::{Error, Result};
use num_complex::Complex64;
use serde_json::json;

use timing::seconds;

const REPEATS: usize = 10;

#[derive(Parser)]
struct Arguments {
    /// The side of the grid
    #[arg(default_value_t = 512)]
    n: usize,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// In the order of memory.
fn sample(pencil: &Pencil, n: usize) -> Vec<Complex64> {
    let array = pencil.sample(|[x, y, z]| Complex64::new((x + n * y) as f64, z as f64));
    array.into_raw_vec_and_offset().0
}

fn measure(comm: &Comm, n: usize) -> Result<()> {
    let (device, mut config) = (
        comm.device()?,
        GridConfig::new([n; 3]).with_process_grid([1, 1]),
    );
    config.axis_contiguous = [true; 3];
    let grid = Grid::new(comm, config)?;
    let pencils = Axis::ALL.map(|axis| grid.pencil(axis));
    let mut input = DeviceBuffer::from_slice(&device, &sample(&pencils[0], n))?;
    let mut output = DeviceBuffer::zeros(&device, input.len())?;
    let copy_s = seconds(comm, REPEATS, || {
        output.copy_from(&input).and_then(|()| device.synchronise())
    })?;
    let mut transposes_s = Vec::new();
    for [from, to] in [[0, 1], [1, 2], [2, 1], [1, 0]].map(|axes| axes.map(|axis| &pencils[axis])) {
        transposes_s.push(seconds(comm, REPEATS, || {
            grid.on_device().transpose(from, &input, to, &mut output)?;
            device.synchronise()
        })?);
        if output.to_vec()? != sample(to, n) {
            return Err(Error::other(format!(
                "the transpose to {:?} is wrong",
                to.axis()
            )));
        }
        std::mem::swap(&mut input, &mut output);
    }
    println!(
        "{}",
        json!({ "device": device.name(), "n": n, "copy_s": copy_s, "transposes_s": transposes_s })
    );
    Ok(())
}

fn main() -> ExitCode {
    let n = Arguments::parse().n;
    halofem::run(|world| measure(world, n))
}
