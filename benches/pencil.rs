//! Times the transposes and the FFT of a cube of complex numbers, and prints one JSON line. See
//! `docs/performance.md`.
//!
//!     cargo bench --bench pencil -- [--process-grid R,C] [--backend NAME] [N]

#[path = "../tests/suite/allocator.rs"]
mod allocator;

use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use halofem::comm::{Comm, Op};
use halofem::grid::{Axis, Fft, Grid, GridConfig, TransposeBackend};
use halofem::{Error, Result, Runtime};
use num_complex::Complex64;
use serde_json::json;

const REPEATS: usize = 7;

#[derive(Parser)]
struct Arguments {
    /// Points along a side
    #[arg(default_value_t = 256)]
    n: usize,
    /// [default: as mpi4py-fft's, the squarest with R >= C]
    #[arg(long, value_name = "R,C", value_delimiter = ',')]
    process_grid: Option<Vec<usize>>,
    /// MPI_P2P, "MPI_P2P (pipelined)" or MPI_A2A
    #[arg(long, value_name = "NAME", default_value_t, value_parser = backend)]
    backend: TransposeBackend,
    /// Accepted for symmetry with the examples: the output is always JSON
    #[arg(long)]
    json: bool,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn backend(name: &str) -> Result<TransposeBackend, &'static str> {
    let mut all = TransposeBackend::ALL.iter().copied();
    all.find(|backend| backend.to_string() == name)
        .ok_or("there is no such back end")
}

struct Cost {
    /// The best of the slowest rank.
    seconds: f64,
    /// What the first call keeps, on the rank where that is most.
    scratch_bytes: i64,
    /// In all later calls, on all ranks.
    allocations: u64,
}

fn cost(comm: &Comm, mut action: impl FnMut() -> Result<()>) -> Result<Cost> {
    let (outcome, first) = allocator::measure(&mut action);
    outcome?;
    let (mut seconds, mut allocations) = (f64::INFINITY, 0);
    for _ in 0..REPEATS {
        comm.barrier()?;
        let start = Instant::now();
        let (outcome, usage) = allocator::measure(&mut action);
        outcome?;
        seconds = seconds.min(comm.all_reduce_value(start.elapsed().as_secs_f64(), Op::Max)?);
        allocations += usage.allocations;
    }
    Ok(Cost {
        seconds,
        scratch_bytes: comm.all_reduce_value(first.peak, Op::Max)?,
        allocations: comm.all_reduce_value(allocations, Op::Sum)?,
    })
}

fn run(world: &Comm, arguments: Arguments) -> Result<()> {
    let (n, ranks) = (arguments.n, world.size());
    let columns = (1..=ranks.isqrt())
        .rfind(|columns| ranks.is_multiple_of(*columns))
        .unwrap_or(1);
    let parts = arguments
        .process_grid
        .unwrap_or(vec![ranks / columns, columns]);
    let parts = <[usize; 2]>::try_from(parts)
        .map_err(|_| Error::other("--process-grid takes two numbers"))?;
    let mut config = GridConfig::new([n; 3]).with_process_grid(parts);
    config.transpose_backend = arguments.backend;
    let grid = Grid::new(world, config)?;
    let [x, y, z] = Axis::ALL.map(|axis| grid.pencil(axis));
    let value = |[i, j, k]: [usize; 3]| Complex64::new((i + n * j) as f64, k as f64);
    let (mut a, mut b, mut c) = (x.sample(value), y.zeros(), z.zeros());

    let transposes = cost(world, || {
        grid.transpose(&x, &a, &y, &mut b)?;
        grid.transpose(&y, &b, &z, &mut c)?;
        grid.transpose(&z, &c, &y, &mut b)?;
        grid.transpose(&y, &b, &x, &mut a)
    })?;
    let is_right = c == z.sample(value) && a == x.sample(value);
    let mut copy = x.zeros();
    let copies = cost(world, || {
        if let (Some(from), Some(to)) =
            (a.as_slice_memory_order(), copy.as_slice_memory_order_mut())
        {
            (0..4).for_each(|_| std::hint::black_box(&mut *to).copy_from_slice(from));
        }
        Ok(())
    })?;
    copy.fill(Complex64::ZERO);
    let mut fft = Fft::new(&grid)?;
    let round_trip = cost(world, || {
        fft.forward(&a, &mut c)
            .and_then(|()| fft.backward(&c, &mut copy))
    })?;
    let is_back = a
        .iter()
        .zip(&copy)
        .all(|(a, b)| (a - b).norm() <= 1e-12 * (n * n) as f64);
    world.agree(if is_right && is_back {
        Ok(())
    } else {
        Err(Error::other("the values are wrong"))
    })?;

    let pencil_bytes = world.all_reduce_value(x.size() * size_of::<Complex64>(), Op::Max)? as f64;
    let line = json!({
        "n": n,
        "ranks": ranks,
        "process_grid": parts,
        "backend": arguments.backend.to_string(),
        "four_transposes_s": transposes.seconds,
        "four_copies_s": copies.seconds,
        "fft_round_trip_s": round_trip.seconds,
        "allocations": transposes.allocations + round_trip.allocations,
        "transpose_scratch_pencils": transposes.scratch_bytes as f64 / pencil_bytes,
        "fft_scratch_pencils": round_trip.scratch_bytes as f64 / pencil_bytes,
    });
    if world.rank() == 0 {
        println!("{line}");
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    Runtime::new().threads(1).run(|world| run(world, arguments))
}
