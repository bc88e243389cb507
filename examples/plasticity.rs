//! A thick steel cylinder whose bore is pushed out until all of the wall flows, with two unloadings. It
//! checks the pressure against Lamé's and Hill's solutions and draws it in `plasticity.svg`.
//!
//!     mpirun -n 2 plasticity --checkpoint cylinder.checkpoint --output cylinder.vtu

mod common;

use std::f64::consts::FRAC_PI_2;
use std::path::PathBuf;

use clap::Parser;
use common::plot::{self, Panel};
use common::{Check, Flags, saved_curve};
use halofem::comm::Comm;
use halofem::fem::{Model, Region};
use halofem::mechanics::{J2Plasticity, LinearElastic, Solid};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::solve::{LoadPath, Solver};
use halofem::{Error, Result};
use serde_json::json;

/// The radii in mm, and the material in MPa.
const INNER: f64 = 100.0;
const OUTER: f64 = 200.0;
const YOUNG: f64 = 210_000.0;
const POISSON: f64 = 0.3;
const YIELD_STRESS: f64 = 240.0;

/// Expands a perfectly plastic cylinder in plane strain, and checks its pressure.
#[derive(Parser)]
struct Arguments {
    /// Quadratic cells through the wall, and around a quarter of it; the checks need about 8
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=1024))]
    size: u16,
    /// Save each step in FILE and the curve so far in FILE.json, and resume from them if FILE is there
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Break off after this step, as a job that runs out of time does
    #[arg(long, value_name = "STEP", requires = "checkpoint")]
    stop_after: Option<usize>,
    #[command(flatten)]
    flags: Flags,
}

/// The pressure at a displacement of the outer surface: Lamé's until the bore yields, then Hill's as
/// the plastic front crosses the wall, and then the limit.
fn exact_pressure(displacement: f64) -> f64 {
    let strength = YIELD_STRESS / 3.0_f64.sqrt();
    let front =
        (displacement * YOUNG * OUTER / (2.0 * strength * (1.0 - POISSON * POISSON))).sqrt();
    if front < INNER {
        return strength * front.powi(2) * (INNER.powi(-2) - OUTER.powi(-2));
    }
    let front = front.min(OUTER);
    strength * (1.0 - (front / OUTER).powi(2) + 2.0 * (front / INNER).ln())
}

/// A quarter of it, bent from a rectangle: "xmin" is the bore, and "ymin" and "ymax" are the cuts.
fn ring(size: usize) -> Result<MeshData> {
    let grid = MeshData::grid(CellType::Quad9, &[size; 2], &[OUTER - INNER, FRAC_PI_2])?;
    Ok(grid
        .map_coordinates(|[x, angle, _]| [angle.cos(), angle.sin(), 0.0].map(|c| (INNER + x) * c)))
}

fn program(world: &Comm, arguments: Arguments) -> Result<()> {
    let (flags, checkpoint) = (&arguments.flags, &arguments.checkpoint);
    flags.prepare(world)?;
    let mesh = Mesh::distribute(world, || ring(arguments.size.into()), Partition::default())?;

    let mut model = Model::<2>::new(&mesh)?;
    let (u, push) = (model.vector_field("displacement"), model.parameter("push"));
    Solid::new(u).add_plastic(&mut model, Region::ALL, |_| {
        J2Plasticity::new(LinearElastic::new(YOUNG, POISSON), YIELD_STRESS, 0.0)
    })?;
    model.fix(u.component(1), "ymin", 0.0)?;
    model.fix(u.component(0), "ymax", 0.0)?;
    // A prescribed pressure could not reach the limit.
    model.fix_with(u, "xmin", |p| p.parameter(push) / INNER * p.position())?;

    let path = LoadPath::new()
        .leg([(push, 0.5)], 25)
        .leg([(push, 0.4)], 2)
        .leg([(push, 2.0)], 16)
        .leg([(push, 1.83)], 2);
    let mut solver = Solver::with_plan(&model, flags.plan)?;
    // The outer displacement and the pressure, at rest and after each step.
    let mut curve = vec![[0.0; 2]];
    if let Some(file) = checkpoint
        && solver.resume(file)?
    {
        curve = saved_curve::read(world, file)?;
    }
    solver.follow(&path, |step| {
        // The hoop force on a cut balances the pressure.
        let pressure = -step.reaction(u, "ymin")?[1] / INNER;
        flags.say(world, format!("{step}, pressure {pressure:.2}"));
        // A run that was killed between its two files has this step already.
        curve.truncate(step.number());
        curve.push([step.value_at(u, [OUTER, 0.0])?[0], pressure]);
        if let Some(file) = checkpoint {
            saved_curve::write(world, file, &curve)?;
            step.save(file)?;
        }
        if arguments.stop_after == Some(step.number()) {
            return Err(Error::other("stopped as asked: run again to go on"));
        }
        Ok(())
    })?;
    if let Some(path) = &flags.output {
        solver.state()?.write_vtu(path)?;
    }

    let limit = exact_pressure(f64::MAX);
    let hill = (0..=48).map(|k| 0.005 * f64::from(k));
    let mut panel = Panel::new("Thick cylinder", "outer displacement, mm", "pressure, MPa");
    panel.computed("halofem", curve.iter().copied());
    panel.reference("Lamé and Hill", hill.map(|u| [u, exact_pressure(u)]));
    panel.reference("limit", [[0.0, limit], [1.05, limit]]);
    plot::write(world, &flags.plot, &[panel])?;
    flags.report(world, json!({ "curve": curve }), &checks(&curve))
}

fn checks(curve: &[[f64; 2]]) -> [Check; 4] {
    // Hill's solution holds until the first unloading.
    let loading = curve[1..].chunk_by(|a, b| a[0] < b[0]).take(1).flatten();
    let error = |[u, pressure]: [f64; 2]| (pressure / exact_pressure(u) - 1.0).abs();
    let worst = loading.fold(curve[1], |a, &b| if error(a) > error(b) { a } else { b });
    let further = |a: [f64; 2], &b: &[f64; 2]| if a[0] > b[0] { a } else { b };
    let (first, last) = (curve[1], curve[curve.len() - 1]);
    let peak = curve.iter().fold(first, further);
    let stiffness = exact_pressure(first[0]) / first[0];
    let unloading = (peak[1] - last[1]) / (peak[0] - last[0]);
    [
        Check::new("elastic_stiffness", first[1] / first[0], stiffness, 1e-4),
        Check::new("worst_pressure", worst[1], exact_pressure(worst[0]), 5e-3),
        Check::new("limit_pressure", peak[1], exact_pressure(f64::MAX), 1e-3),
        Check::new("unloading_stiffness", unloading, stiffness, 1e-4),
    ]
}

fn main() -> std::process::ExitCode {
    common::run(program)
}
