//! A neo-Hookean part with one group of nodes clamped and another moved.
//!
//!     mpirun -n 2 hyperelastic --mesh part.msh --fix clamp --move load=0,0,-0.5 --output part.vtu

#[path = "common/device.rs"]
mod device;
#[path = "common/launch.rs"]
mod launch;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use halofem::comm::{Comm, Op};
use halofem::expr::{Scalar, Tensor, derivative};
use halofem::fem::{Model, Point, Region};
use halofem::mesh::{Mesh, MeshData, Partition, Vtu};
use halofem::plan::PlanKind;
use halofem::solve::{Cutback, Solver};
use halofem::{Error, Result};
use serde_json::json;

/// Inside the program, so that an installed copy runs from any folder.
const BRACKET: &[u8] = include_bytes!("../meshes/bracket-tet4.msh");

/// Solves a neo-Hookean part, in plane strain if z is constant. Runs alone or under mpirun.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Arguments {
    /// A Gmsh, Abaqus or VTK file, in place of the built-in bracket
    #[arg(long, value_name = "FILE")]
    mesh: Option<PathBuf>,
    /// The group that is clamped
    #[arg(long, value_name = "GROUP", default_value = "clamp")]
    fix: String,
    /// The group that is moved, and how far
    #[arg(long = "move", value_name = "GROUP=X,Y[,Z]", default_value = "load=0.1,0.15,-0.5", value_parser = motion)]
    motion: (String, Vec<f64>),
    /// The shear modulus
    #[arg(long, default_value_t = 1.0, value_parser = finite)]
    mu: f64,
    /// Lamé's first constant
    #[arg(long, default_value_t = 1.5, value_parser = finite)]
    lambda: f64,
    /// The number of equal load steps
    #[arg(long, default_value_t = 4)]
    steps: usize,
    /// Give up when a step fails, instead of trying smaller ones
    #[arg(long)]
    no_cutback: bool,
    /// Start each step from the last state, instead of one that is extrapolated
    #[arg(long)]
    no_extrapolation: bool,
    /// exchange or allreduce
    #[arg(long, default_value_t)]
    plan: PlanKind,
    /// Where to assemble
    #[arg(long, value_enum, default_value_t)]
    device: device::Choice,
    /// Write the displacement, the Cauchy stress and each cell's rank to this .vtu file
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print one JSON object; progress then goes to standard error
    #[arg(long)]
    json: bool,
    /// Options for PETSc, such as -snes_monitor
    #[arg(last = true)]
    petsc_options: Vec<String>,
}

fn finite(text: &str) -> Result<f64, String> {
    let number = text
        .trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| format!("\"{text}\" is not a finite number"))
}

fn motion(text: &str) -> Result<(String, Vec<f64>), String> {
    let (group, components) = text
        .rsplit_once('=')
        .ok_or("write it like load=0.1,0,-0.5")?;
    Ok((
        group.into(),
        components
            .split(',')
            .map(finite)
            .collect::<Result<_, _>>()?,
    ))
}

fn solve<const D: usize>(mesh: &Mesh, arguments: &Arguments) -> Result<()> {
    let Arguments {
        mu,
        lambda,
        motion: (moved, motion),
        ..
    } = arguments;
    let (comm, mu, lambda) = (mesh.comm(), *mu, *lambda);
    let mut model = Model::<D>::new(mesh)?;
    let motion = <[f64; D]>::try_from(motion.as_slice()).map_err(|_| {
        Error::other(format!(
            "--move needs {D} components for this mesh, not {}",
            motion.len()
        ))
    })?;
    arguments.device.apply(&mut model)?;
    let u = model.vector_field("displacement");
    let load = model.parameter("load");

    // Always 3 x 3, so that plane strain gets its out-of-plane stress too.
    let deformation = |p: &Point<D>| Tensor::identity() + p.grad_3d(u);
    let density = |f: Tensor<3>| -> Scalar {
        let log_j = f.determinant().ln();
        mu / 2.0 * (f.norm_squared() - 3.0) - mu * log_j + lambda / 2.0 * log_j.powi(2)
    };
    model.energy(Region::ALL, |p| density(deformation(p)))?;
    model.output("cauchy_stress", Region::ALL, |p| {
        let f = deformation(p);
        derivative(density, f) * f.transpose() / f.determinant()
    })?;
    model.fix(u, &arguments.fix, [0.0; D])?;
    model.fix(u, moved, motion.map(|component| component * load))?;

    let mut solver = Solver::with_plan(&model, arguments.plan)?;
    if arguments.no_cutback {
        solver.set_cutback(Cutback::OFF)?;
    }
    solver.set_extrapolation(!arguments.no_extrapolation)?;
    let report = solver.ramp(load, 0.0..=1.0, arguments.steps, |step| {
        match (comm.rank(), arguments.json) {
            (0, true) => eprintln!("{step}"),
            (0, false) => println!("{step}"),
            _ => {}
        }
        Ok(())
    })?;

    let solution = solver.state()?;
    if let Some(path) = &arguments.output {
        solution.write_vtu(path)?;
    }
    let lengths = solution
        .values(u)?
        .into_iter()
        .map(|u| u.iter().map(|u| u * u).sum::<f64>().sqrt());
    let results = json!({
        "nodes": mesh.global_node_count(),
        "ranks": comm.size(),
        "energy": report.energy,
        "reaction": solution.reaction(u, moved)?.as_slice(),
        "max_displacement": comm.all_reduce_value(lengths.fold(0.0, f64::max), Op::Max)?,
        "newton_iterations": report.newton_iterations,
        "krylov_iterations": report.krylov_iterations,
        "solve_s": comm.all_reduce_value(report.elapsed.as_secs_f64(), Op::Max)?,
        "assembly_s": comm.all_reduce_value(report.assembly_time.as_secs_f64(), Op::Max)?,
    });
    match (comm.rank(), arguments.json) {
        (0, true) => println!("{results}"),
        (0, false) => results
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| println!("{name:18}{value}")),
        _ => {}
    }
    Ok(())
}

fn program(world: &Comm, arguments: Arguments) -> Result<()> {
    if arguments.mu <= 0.0 || 3.0 * arguments.lambda + 2.0 * arguments.mu <= 0.0 {
        return Err(Error::other(
            "the material is unstable: --mu and the bulk modulus, --lambda + 2/3 --mu, must be positive",
        ));
    }
    if arguments.json {
        halofem::petsc::print_to_stderr()?;
    }
    if let Some(path) = &arguments.output {
        Vtu::check_writable(world, path)?;
    }
    let mesh = match &arguments.mesh {
        Some(path) => Mesh::read(world, path)?,
        None => Mesh::distribute(
            world,
            || MeshData::parse("bracket.msh", BRACKET),
            Partition::default(),
        )?,
    };
    match (mesh.dim(), mesh.space_dim()) {
        (2, 2) => solve::<2>(&mesh, &arguments),
        (3, _) => solve::<3>(&mesh, &arguments),
        // A model would take them, but the material is no bar's or membrane's.
        (cells, space) => Err(Error::other(format!(
            "the mesh has {cells}-D cells in {space}-D space, but this program needs solids, or faces of constant z"
        ))),
    }
}

fn main() -> ExitCode {
    launch::run(program)
}
