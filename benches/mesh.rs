//! Times reading and distributing, and prints one JSON line for each file. See
//! `docs/performance.md`.
//!
//!     cargo bench --bench mesh -- [--repeats N] [--read-only] [FILE ...]

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use halofem::comm::{Comm, Op};
use halofem::mesh::{Mesh, MeshData};
use halofem::{Result, Runtime};
use serde_json::json;

#[derive(Parser)]
struct Arguments {
    /// Mesh files
    #[arg(default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/meshes/bracket-tet4.msh"))]
    files: Vec<PathBuf>,
    /// Calls of which the best counts
    #[arg(long, default_value = "3")]
    repeats: NonZeroUsize,
    /// Neither partition nor distribute
    #[arg(long)]
    read_only: bool,
    /// Accepted for symmetry with the examples: the output is always JSON
    #[arg(long)]
    json: bool,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// The most memory that the process has had resident, or NaN where Linux's figure is missing.
fn peak_bytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| {
        let figure = line.strip_prefix("VmHWM:")?.strip_suffix("kB")?;
        figure.trim().parse().ok()
    });
    1024.0 * kibibytes.unwrap_or(f64::NAN)
}

/// Times are the slowest rank's, and memory is the largest rank's.
struct Timing<T> {
    result: T,
    first_s: f64,
    best_s: f64,
    /// How far the peak of the process stands above `baseline` after the first call.
    peak_bytes: f64,
}

fn time<T>(
    comm: &Comm,
    repeats: NonZeroUsize,
    baseline: f64,
    action: impl Fn() -> Result<T>,
) -> Result<Timing<T>> {
    let once = || -> Result<_> {
        comm.barrier()?;
        let start = Instant::now();
        let result = action()?;
        let seconds = comm.all_reduce_value(start.elapsed().as_secs_f64(), Op::Max)?;
        Ok((result, seconds))
    };
    let (mut result, first_s) = once()?;
    let peak_bytes = comm.all_reduce_value(peak_bytes() - baseline, Op::Max)?;
    let mut best_s = first_s;
    for _ in 1..repeats.get() {
        drop(result);
        let seconds;
        (result, seconds) = once()?;
        best_s = best_s.min(seconds);
    }
    Ok(Timing {
        result,
        first_s,
        best_s,
        peak_bytes,
    })
}

fn measure(world: &Comm, file: &Path, arguments: &Arguments, baseline: f64) -> Result<()> {
    let read = time(world, arguments.repeats, baseline, || {
        let data = (world.rank() == 0).then(|| MeshData::read(file));
        world.agree(data.transpose())
    })?;
    let mut line = json!({
        "file": file.display().to_string(),
        "ranks": world.size(),
        "threads": rayon::current_num_threads(),
        "cells": read.result.map(|data| data.cell_count()),
        "first_read_s": read.first_s,
        "read_s": read.best_s,
        "read_peak_bytes": read.peak_bytes,
    });
    if !arguments.read_only {
        let whole = time(world, arguments.repeats, baseline, || {
            Mesh::read(world, file)
        })?;
        let mesh = whole.result;
        let own_cells: usize = mesh.blocks().iter().map(|block| block.len()).sum();
        let most_cells = world.all_reduce_value(own_cells as f64, Op::Max)?;
        let mean_cells = mesh.global_cell_count() as f64 / world.size() as f64;
        line["nodes"] = json!(mesh.global_node_count());
        line["first_distributed_s"] = json!(whole.first_s);
        line["distributed_s"] = json!(whole.best_s);
        line["distributed_peak_bytes"] = json!(whole.peak_bytes);
        line["imbalance"] = json!(most_cells / mean_cells - 1.0);
    }
    if world.rank() == 0 {
        println!("{line}");
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    Runtime::new().threads(1).run(|world| {
        // A peak never falls, so a file's memory is only its own if no larger one came before.
        let baseline = peak_bytes();
        let mut files = arguments.files.iter();
        files.try_for_each(|file| measure(world, file, &arguments, baseline))
    })
}
