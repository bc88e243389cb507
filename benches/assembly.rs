//! Times assembly, and prints one JSON line for each workload. See `docs/performance.md`.
//!
//!     cargo bench --bench assembly -- [--plan KIND] [--threads N] [WORKLOAD[:N|:FILE] ...]

use std::f64::consts::PI;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use halofem::comm::{Comm, Op};
use halofem::expr::Tensor;
use halofem::fem::{Assembler, Field, Model, Region};
use halofem::mechanics::{J2Plasticity, LinearElastic, Solid};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::petsc::{Mat, Vector};
use halofem::plan::{Plan, PlanKind};
use halofem::{Error, Result, Runtime};
use serde_json::json;

const MU: f64 = 1.0;
const LAMBDA: f64 = 1.5;

/// With these, about half of the points yield.
const YIELD_STRESS: f64 = 0.16;
const HARDENING: f64 = 0.1;

/// History comes from one earlier step, to this share of the displacement.
const EARLIER_SHARE: f64 = 0.8;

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
    /// Threads of each rank [default: RAYON_NUM_THREADS, or else 1, as the peers have]
    #[arg(long)]
    threads: Option<usize>,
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

fn displacement([x, y, z]: [f64; 3]) -> [f64; 3] {
    [y * (PI * x).sin(), x * z, x * (PI * y).cos()].map(|component| 0.05 * component)
}

fn poisson(mesh: &Mesh) -> Result<(Model<3>, impl Field<Numbers = f64> + use<>)> {
    let mut model = Model::new(mesh)?;
    let u = model.scalar_field("u");
    model.energy(Region::ALL, |p| p.grad(u).norm_squared() / 2.0)?;
    Ok((model, u))
}

fn neo_hooke(mesh: &Mesh) -> Result<(Model<3>, impl Field<Numbers = [f64; 3]> + use<>)> {
    let mut model = Model::new(mesh)?;
    let u = model.vector_field("u");
    model.energy(Region::ALL, |p| {
        let f = Tensor::identity() + p.grad(u);
        let log_j = f.determinant().ln();
        MU / 2.0 * (f.norm_squared() - 3.0) - MU * log_j + LAMBDA / 2.0 * log_j.powi(2)
    })?;
    Ok((model, u))
}

fn j2(mesh: &Mesh) -> Result<(Model<3>, impl Field<Numbers = [f64; 3]> + use<>)> {
    let mut model = Model::new(mesh)?;
    let u = model.vector_field("u");
    let ratio = LAMBDA / (2.0 * (LAMBDA + MU));
    let elastic = LinearElastic::new(2.0 * MU * (1.0 + ratio), ratio);
    Solid::new(u).add_plastic(&mut model, Region::ALL, |_| {
        J2Plasticity::new(elastic, YIELD_STRESS, HARDENING)
    })?;
    Ok((model, u))
}

/// The best time of the slowest rank.
fn seconds(comm: &Comm, repeats: usize, mut action: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..repeats).try_fold(f64::INFINITY, |best, _| {
        comm.barrier()?;
        let start = Instant::now();
        action()?;
        Ok(best.min(comm.all_reduce_value(start.elapsed().as_secs_f64(), Op::Max)?))
    })
}

fn measure<F: Field>(
    mesh: &Mesh,
    plan: PlanKind,
    model: impl Fn(&Mesh) -> Result<(Model<3>, F)>,
    state: impl Fn([f64; 3]) -> F::Numbers,
) -> Result<serde_json::Value> {
    let comm = mesh.comm();
    let set_up = || {
        let (model, u) = model(mesh)?;
        let assembler = Assembler::new(&model, plan)?;
        Result::Ok((Mat::from_plan(assembler.plan())?, assembler, u))
    };
    let setup_s = seconds(comm, 2, || set_up().map(drop))?;
    let (mut matrix, mut assembler, u) = set_up()?;
    let mut x = Vector::from_plan(assembler.plan())?;
    let (mut residual, mut product) = (x.duplicate()?, x.duplicate()?);
    assembler.interpolate(u, state, x.as_mut_slice())?;
    let x = x.as_slice();
    assembler.commit(&Vec::from_iter(x.iter().map(|x| EARLIER_SHARE * x)))?;

    let mut hessian = || matrix.assemble(|values| assembler.at(x)?.hessian(values));
    let (first_hessian_s, hessian_s) = (
        seconds(comm, 1, &mut hessian)?,
        seconds(comm, 5, &mut hessian)?,
    );
    let mut native = vec![0.0; assembler.plan().sparsity()?.value_count()];
    Ok(json!({
        "ranks": comm.size(),
        "threads": rayon::current_num_threads(),
        "dofs": assembler.plan().global_size(),
        "setup_s": setup_s,
        "residual_s": seconds(comm, 5, || assembler.at(x)?.residual(residual.as_mut_slice()))?,
        "hessian_s": hessian_s,
        "first_hessian_s": first_hessian_s,
        "hessian_native_csr_s": seconds(comm, 3, || assembler.at(x)?.hessian(&mut native))?,
        "hvp_s": seconds(comm, 5, || assembler.at(x)?.hessian_product(residual.as_slice(), product.as_mut_slice()))?,
        "matmult_s": seconds(comm, 5, || matrix.multiply(&residual, &mut product))?,
        "nnz": matrix.nonzero_count(),
        "energy": assembler.at(x)?.energy()?,
        "residual_norm": residual.norm()?,
        "hessian_norm": matrix.frobenius_norm()?,
    }))
}

fn run(world: &Comm, workload: &str, plan: PlanKind) -> Result<()> {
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
        measure(&mesh, plan, poisson, |position| displacement(position)[0])?
    } else if name.starts_with("j2") {
        measure(&mesh, plan, j2, displacement)?
    } else {
        measure(&mesh, plan, neo_hooke, displacement)?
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
    Runtime::new().threads(threads.unwrap_or(1)).run(|world| {
        arguments
            .workloads
            .iter()
            .try_for_each(|workload| run(world, workload, arguments.plan))
    })
}
