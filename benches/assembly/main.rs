//! Times assembly, and prints one JSON line for each workload. See `docs/performance.md`.
//!
//!     cargo bench --bench assembly -- [--device cpu|cuda] [--plan KIND] [--threads N] [WORKLOAD[:N|:FILE] ...]

#[cfg(feature = "petsc")]
#[path = "../../tests/suite/allocator.rs"]
mod allocator;
#[path = "../../examples/common/device.rs"]
mod device;
mod machine;
mod models;
#[cfg(feature = "petsc")]
mod on_cpu;
#[cfg(feature = "cuda")]
mod on_gpu;
mod timing;

use std::process::ExitCode;

use clap::Parser;
use halofem::comm::Comm;
use halofem::fem::{Field, Model};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::plan::PlanKind;
use halofem::{Error, Result, Runtime};
use serde_json::{Value, json};

use models::{displacement, j2, neo_hooke, poisson};

/// Each workload's name, cell type and number of boxes along a side. The last two run only by name.
const WORKLOADS: [(&str, CellType, usize); 7] = [
    ("poisson-tet4", CellType::Tet4, 64),
    ("neohooke-tet4", CellType::Tet4, 48),
    ("neohooke-tet10", CellType::Tet10, 20),
    ("neohooke-hex8", CellType::Hex8, 48),
    ("j2-hex8", CellType::Hex8, 48),
    ("j2-tet4", CellType::Tet4, 48),
    ("neohooke-hex27", CellType::Hex27, 16),
];

#[derive(Parser)]
struct Arguments {
    /// WORKLOAD, WORKLOAD:N for N boxes along a side, or WORKLOAD:FILE for a Gmsh mesh
    workloads: Vec<String>,
    /// exchange or allreduce
    #[arg(long, default_value_t)]
    plan: PlanKind,
    /// Where to assemble
    #[arg(long, value_enum, default_value_t)]
    device: device::Choice,
    /// Threads of each rank [default: RAYON_NUM_THREADS, or else 1 on the CPU, as the peers have]
    #[arg(long)]
    threads: Option<usize>,
    /// Measure the machine's memory bandwidth and rate of multiply-adds instead
    #[arg(long, conflicts_with = "workloads")]
    machine: bool,
    /// Accepted for symmetry with the examples: the output is always JSON
    #[arg(long)]
    json: bool,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
    /// Options for PETSc
    #[arg(last = true)]
    petsc_options: Vec<String>,
}

#[cfg_attr(
    not(any(feature = "petsc", feature = "cuda")),
    expect(unused_variables)
)]
fn measure<F: Field>(
    mesh: &Mesh,
    arguments: &Arguments,
    model: impl Fn(&Mesh) -> Result<(Model<3>, F)>,
    state: impl Fn([f64; 3]) -> F::Numbers,
) -> Result<Value> {
    let model = |mesh: &Mesh| {
        let (mut model, u) = model(mesh)?;
        arguments.device.apply(&mut model).map(|()| (model, u))
    };
    match arguments.device {
        #[cfg(feature = "petsc")]
        device::Choice::Cpu => on_cpu::measure(mesh, arguments.plan, model, state),
        #[cfg(not(feature = "petsc"))]
        device::Choice::Cpu => Err(Error::other(
            "on the CPU this times a PETSc matrix: build with the feature petsc, or pass --device cuda",
        )),
        #[cfg(feature = "cuda")]
        device::Choice::Cuda => on_gpu::measure(mesh, arguments.plan, model, state),
        #[cfg(not(feature = "cuda"))]
        device::Choice::Cuda => Err(device::not_built_in()),
    }
}

fn run(world: &Comm, workload: &str, arguments: &Arguments) -> Result<()> {
    let (name, size) = workload.split_once(':').unwrap_or((workload, ""));
    let Some(&(_, cell_type, default_size)) = WORKLOADS.iter().find(|(known, ..)| *known == name)
    else {
        let names = WORKLOADS.map(|(name, ..)| name).join(", ");
        return Err(Error::other(format!(
            "there is no workload \"{name}\": choose from {names}"
        )));
    };
    let (mesh, n) = match if size.is_empty() {
        Ok(default_size)
    } else {
        size.parse()
    } {
        Ok(n) => (
            Mesh::distribute(
                world,
                || MeshData::grid(cell_type, &[n; 3], &[1.0; 3]),
                Partition::default(),
            )?,
            json!(n),
        ),
        Err(_) => (Mesh::read(world, size)?, json!(size)),
    };
    if let Some(block) = mesh
        .blocks()
        .iter()
        .find(|block| block.cell_type() != cell_type)
    {
        return Err(Error::other(format!(
            "{size} has {} cells, but {name} is for {cell_type}",
            block.cell_type()
        )));
    }
    let figures = if name.starts_with("poisson") {
        measure(&mesh, arguments, poisson, |position| {
            displacement(position)[0]
        })?
    } else if name.starts_with("j2") {
        measure(&mesh, arguments, j2, displacement)?
    } else {
        measure(&mesh, arguments, neo_hooke, displacement)?
    };
    let mut line = json!({ "workload": name, "n": n });
    figures
        .as_object()
        .into_iter()
        .flatten()
        .for_each(|(name, figure)| line[name] = figure.clone());
    if world.rank() == 0 {
        println!("{line}");
    }
    Ok(())
}

fn main() -> ExitCode {
    let mut arguments = Arguments::parse();
    if arguments.workloads.is_empty() {
        arguments.workloads = WORKLOADS[..5]
            .iter()
            .map(|(name, ..)| (*name).into())
            .collect();
    }
    let threads = arguments
        .threads
        .or_else(|| std::env::var("RAYON_NUM_THREADS").ok()?.parse().ok());
    let threads = threads.or((arguments.device == device::Choice::Cpu).then_some(1));
    threads
        .map_or_else(Runtime::new, |threads| Runtime::new().threads(threads))
        .run(|world| {
            if arguments.machine {
                let limits = machine::limits(world)?;
                if world.rank() == 0 {
                    println!("{limits}");
                }
                return Ok(());
            }
            arguments
                .workloads
                .iter()
                .try_for_each(|workload| run(world, workload, &arguments))
        })
}
