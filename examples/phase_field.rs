//! Phase-field fracture of a notched strip between rigid grips, with a displacement and a damage that lies
//! between 0 and 1 and never heals. It checks the crack's start and energy against Griffith's theory.
//!
//!     mpirun -n 2 phase_field --output strip.vtu

mod common;

use clap::Parser;
use common::plot::{self, Panel};
use common::{Check, Flags, positive};
use halofem::Result;
use halofem::comm::Comm;
use halofem::expr::Scalar;
use halofem::fem::{Model, Point, Region};
use halofem::mesh::{CellType, Entities, Mesh, MeshData, Partition};
use halofem::solve::{LoadPath, Solver};
use serde_json::json;

/// In mm. The notch comes in from the left, at half the height.
const HEIGHT: f64 = 10.0;
const LENGTH: f64 = 30.0;
const NOTCH: f64 = 12.0;
/// How far damage spreads: it ends twice as far from the crack.
const SPREAD: f64 = 0.8;
/// The share of its stiffness that broken material keeps, so that the matrix stays regular.
const REMNANT: f64 = 1e-6;

/// Tears a strip with the AT1 model, and checks the opening at which its crack runs.
#[derive(Parser)]
struct Arguments {
    /// Rows of cells on each side of the notch
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u16).range(1..=1024))]
    size: u16,
    /// Young's modulus in MPa; Poisson's ratio is 0
    #[arg(long, default_value_t = 3000.0, value_parser = positive)]
    young: f64,
    /// In N/mm
    #[arg(long, default_value_t = 0.3, value_parser = positive)]
    toughness: f64,
    #[command(flatten)]
    flags: Flags,
}

fn program(world: &Comm, arguments: Arguments) -> Result<()> {
    let (flags, young, toughness) = (&arguments.flags, arguments.young, arguments.toughness);
    flags.prepare(world)?;
    let rows = 2 * usize::from(arguments.size) + 1;
    let cell = HEIGHT / rows as f64;
    let strip = || MeshData::grid(CellType::Quad4, &[3 * rows, rows], &[LENGTH, HEIGHT]);
    let is_notch = |[x, y, _]: [f64; 3]| x < NOTCH && (y - HEIGHT / 2.0).abs() < cell / 2.0;
    let mesh = Mesh::distribute(world, strip, Partition::default())?;
    let mesh = mesh.with_group("notch", Entities::Cells, is_notch)?;

    let mut model = Model::<2>::new(&mesh)?;
    let (u, damage) = (
        model.vector_field("displacement"),
        model.scalar_field("damage"),
    );
    let opening = model.parameter("opening");
    let crack_energy = |p: &Point<2>| -> Scalar {
        let density = p.value(damage) / SPREAD + SPREAD * p.grad(damage).norm_squared();
        3.0 / 8.0 * toughness * density
    };
    model.energy(Region::ALL, |p| {
        let intact = (1.0 - p.value(damage)).powi(2) + REMNANT;
        intact * young / 2.0 * p.grad(u).symmetric().norm_squared() + crack_energy(p)
    })?;
    let crack = model.expression(Region::ALL, crack_energy)?;
    model.fix(u, "ymin", [0.0; 2])?;
    model.fix(u, "ymax", [0.0 * opening, 1.0 * opening])?;
    model.fix(damage, "notch", 1.0)?;

    let mut solver = Solver::with_plan(&model, flags.plan)?;
    solver.set_bounds(damage, 0.0..=1.0)?;
    solver.set_irreversible(damage)?;
    solver.set_staggered(damage)?;

    // The crack is one cell wide, which adds to its energy. It releases all that the strip stores ahead.
    let effective = toughness * (1.0 + 3.0 / 8.0 * cell / SPREAD);
    let critical = (2.0 * effective * HEIGHT / young).sqrt();
    // No step lands on that opening, where the crack would creep for thousands of turns.
    let path = LoadPath::new()
        .leg([(opening, 1.2 * critical)], 15)
        .leg([(opening, 0.0)], 1);
    let mut curve = vec![[0.0; 2]];
    solver.follow(&path, |step| {
        let force = step.reaction(u, "ymax")?[1];
        flags.say(world, format!("{step}, force {force:.2}"));
        curve.push([step.value(), force]);
        Ok(())
    })?;
    let state = solver.state()?;
    if let Some(path) = &flags.output {
        state.write_vtu(path)?;
    }

    let stronger = |a: [f64; 2], &b: &[f64; 2]| if a[1] > b[1] { a } else { b };
    let peak = curve.iter().fold(curve[0], stronger);
    let mut panel = Panel::new("Notched strip", "opening, mm", "force, N/mm");
    panel.computed("halofem", curve.iter().copied());
    panel.reference("Griffith", [[critical, 0.0], [critical, peak[1]]]);
    plot::write(world, &flags.plot, &[panel])?;
    let checks = [
        Check::new("critical_opening", peak[0], critical, 0.05),
        Check::new(
            "crack_energy",
            state.integral(&crack)?,
            effective * LENGTH,
            0.05,
        ),
    ];
    flags.report(world, json!({ "curve": curve }), &checks)
}

fn main() -> std::process::ExitCode {
    common::run(program)
}
