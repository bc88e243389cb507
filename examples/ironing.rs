//! A stiff, rounded die is pressed into a soft rubber block and dragged along it with friction. It checks
//! the forces against Coulomb's law and each other, draws them in `ironing.svg`, and writes every step
//! to `ironing.pvd` for ParaView.
//!
//!     mpirun -n 2 ironing --friction 0.3

mod common;

use std::path::PathBuf;

use clap::Parser;
use common::plot::{self, Panel};
use common::{Check, Flags};
use halofem::Result;
use halofem::comm::Comm;
use halofem::fem::Model;
use halofem::mechanics::{Contact, NeoHookean, Solid};
use halofem::mesh::{CellType, Mesh, MeshData, Partition, Series};
use halofem::solve::{LoadPath, Solver};
use serde_json::json;

/// The block's length, width and height.
const BLOCK: [f64; 3] = [6.0, 2.0, 1.0];
/// The die's length, which is also its width, and the radius of its face.
const DIE: f64 = 1.8;
const RADIUS: f64 = 1.5;
/// Where the die starts along the block, how deep it goes and how far.
const START: f64 = 1.5;
const DEPTH: f64 = 0.2;
const TRAVEL: f64 = 3.0;

/// Drags a deformable die along a neo-Hookean block, and checks the forces.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Arguments {
    /// Cells through the block's height
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(2..=256))]
    size: u16,
    /// Steps of the drag; pressing takes a fifth as many
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(2..))]
    steps: u16,
    /// Coulomb's coefficient
    #[arg(long, default_value_t = 0.2)]
    friction: f64,
    /// Write every step to this .pvd file and a folder beside it
    #[arg(long, value_name = "FILE", default_value = "ironing.pvd")]
    series: PathBuf,
    #[command(flatten)]
    flags: Flags,
}

/// The block's top is at z = 0, and the die touches it. Their meshes do not match.
fn bodies(size: usize) -> Result<MeshData> {
    let block = MeshData::grid(CellType::Hex8, &[6 * size, 2 * size, size], &BLOCK)?
        .map_coordinates(|[x, y, z]| [x, y - BLOCK[1] / 2.0, z - BLOCK[2]]);
    let divisions = [2 * size + 2, 2 * size + 2, size.div_ceil(2)];
    let die = MeshData::grid(CellType::Hex8, &divisions, &[DIE, DIE, 1.0])?;
    let die = die.map_coordinates(|[x, y, height]| {
        let [x, y] = [x, y].map(|along| along - DIE / 2.0);
        let face = (x * x + y * y) / (2.0 * RADIUS);
        [START + x, y, face + height * (0.7 - face)]
    });
    MeshData::join([("block", block), ("die", die)])
}

fn program(world: &Comm, arguments: Arguments) -> Result<()> {
    let (flags, friction, steps) = (&arguments.flags, arguments.friction, arguments.steps.into());
    flags.prepare(world)?;
    let mut series = Series::create(world, &arguments.series)?;
    let mesh = Mesh::distribute(
        world,
        || bodies(arguments.size.into()),
        Partition::default(),
    )?;

    let mut model = Model::<3>::new(&mesh)?;
    let u = model.vector_field("displacement");
    let (press, drag) = (model.parameter("press"), model.parameter("drag"));
    let solid = Solid::new(u);
    solid.add(&mut model, "block", |_| NeoHookean::new(1.0, 1.5))?;
    solid.add(&mut model, "die", |_| NeoHookean::new(20.0, 30.0))?;
    model.fix(u, "block zmin", [0.0; 3])?;
    model.fix(u, "die zmax", [1.0 * drag, 0.0 * drag, -1.0 * press])?;
    let rough = Contact::default().friction(friction);
    let touch = solid.add_contact(&mut model, ["die zmin", "block zmax"], rough)?;

    let path = LoadPath::new()
        .leg([(press, DEPTH)], usize::div_ceil(steps, 5))
        .leg([(drag, TRAVEL)], steps);
    let mut solver = Solver::with_plan(&model, flags.plan)?;
    // The way that the die has come, and the forces that drag and press it.
    let mut curve = Vec::new();
    let report = solver.follow(&path, |step| {
        let [along, _, up] = step.reaction(u, "die zmax")?;
        flags.say(
            world,
            format!("{step}, drag {along:.4}, normal force {:.4}", -up),
        );
        if step.is_planned() {
            curve.push([step.parameter(drag)?, along, -up]);
        }
        step.add_to(&mut series)
    })?;
    let state = solver.state()?;
    if let Some(path) = &flags.output {
        state.write_vtu(path)?;
    }

    let mut panel = Panel::new("Ironing", "travel of the die", "force");
    panel.computed(
        "normal force",
        curve.iter().map(|&[x, _, normal]| [x, normal]),
    );
    panel.computed("drag", curve.iter().map(|&[x, drag, _]| [x, drag]));
    let coulomb = curve.iter().map(|&[x, _, normal]| [x, friction * normal]);
    panel.reference("friction times normal force", coulomb);
    plot::write(world, &flags.plot, &[panel])?;

    // Over the second half of the way all of the contact slides. Its slope adds a little to the drag.
    let steady = || curve.iter().filter(|[x, ..]| *x > TRAVEL / 2.0);
    let [drag, normal] = [1, 2].map(|force| steady().map(|row| row[force]).sum::<f64>());
    let [_, last_drag, last_normal] = curve[curve.len() - 1];
    let (base, contact) = (
        state.reaction(u, "block zmin")?,
        state.integral(&touch.traction)?,
    );
    let checks = [
        Check::new("drag_ratio", drag / normal, friction, 0.1).relative_to(friction.max(0.2)),
        Check::new("base_drag", -base[0], last_drag, 1e-5).relative_to(last_normal),
        Check::new("base_force", base[2], last_normal, 1e-5),
        Check::new("contact_force", contact[2], last_normal, 1e-5),
    ];
    let fields = json!({
        "curve": curve,
        "newton_iterations": report.newton_iterations,
        "cutbacks": report.cutbacks,
        "plan_updates": report.plan_updates,
    });
    flags.report(world, fields, &checks)
}

fn main() -> std::process::ExitCode {
    common::run(program)
}
