//! A double cantilever beam of a carbon laminate, whose arms are pulled apart until the bond between them
//! has peeled far back. It checks the force against beam theory and draws both in `delamination.svg`.
//!
//!     mpirun -n 2 delamination --toughness 0.5 --opening 8 --output beam.vtu

mod common;

use clap::Parser;
use common::plot::{self, Panel};
use common::{Check, Flags, positive};
use halofem::comm::Comm;
use halofem::fem::{Model, Region};
use halofem::mechanics::{Bilinear, Orthotropic, Solid};
use halofem::mesh::{CellType, Entities, Mesh, MeshData, Partition};
use halofem::solve::{LoadPath, Solver};
use halofem::{Error, Result};
use serde_json::json;

/// The moduli across the fibres and in shear, over that along them.
const ACROSS: f64 = 0.0875;
const SHEAR: f64 = 0.04375;

const MOST_CELLS: usize = 30_000;

/// Peels a beam of unit width in mode I. The defaults are in N and mm, and any consistent units will do.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Arguments {
    /// The energy per area that breaks the bond
    #[arg(long, default_value_t = 0.26, value_parser = positive)]
    toughness: f64,
    /// The bond's largest traction
    #[arg(long, default_value_t = 30.0, value_parser = positive)]
    strength: f64,
    /// The length of the starter crack
    #[arg(long, default_value_t = 30.0, value_parser = positive)]
    crack: f64,
    /// How far apart the ends are pulled
    #[arg(long, default_value_t = 6.0, value_parser = positive)]
    opening: f64,
    /// Of each arm
    #[arg(long, default_value_t = 1.5, value_parser = positive)]
    thickness: f64,
    /// Young's modulus along the beam; the other moduli are in proportion
    #[arg(long, default_value_t = 120e3, value_parser = positive)]
    young: f64,
    /// Near the peak, go over from steps in opening to steps in dissipated energy
    #[arg(long)]
    path_following: bool,
    #[command(flatten)]
    flags: Flags,
}

/// Beam theory. The arms turn at the crack's tip as if it were longer, by Williams' correction.
impl Arguments {
    fn correction(&self) -> f64 {
        let ratio = 1.18 * ACROSS.sqrt() / SHEAR;
        self.thickness * ((3.0 - 2.0 * (ratio / (1.0 + ratio)).powi(2)) / (11.0 * SHEAR)).sqrt()
    }

    fn bending(&self) -> f64 {
        self.young * self.thickness.powi(3)
    }

    /// The opening at which the crack starts to grow.
    fn onset(&self) -> f64 {
        (self.crack + self.correction()).powi(2)
            * (16.0 * self.toughness / (3.0 * self.bending())).sqrt()
    }

    fn crack_at(&self, opening: f64) -> f64 {
        let growth = (opening / self.onset()).sqrt().max(1.0);
        growth * (self.crack + self.correction()) - self.correction()
    }

    fn force_at(&self, opening: f64) -> f64 {
        opening * self.bending() / (8.0 * (self.crack_at(opening) + self.correction()).powi(3))
    }
}

/// Long enough for the last crack, with some five cells in the zone where the bond softens.
fn beam(world: &Comm, it: &Arguments) -> Result<Mesh> {
    let h = it.thickness;
    // The zone's length in a thick body and in a slender one, in thicknesses.
    let ductility = it.young * it.toughness / (it.strength.powi(2) * h);
    let zone = (ductility / 27.0).min(0.38 * ductility.powf(0.25));
    let (fine, coarse) = ((zone / 4.99).min(0.5) * h, h / 1.499);
    let growth = it.crack_at(it.opening) - it.crack + (6.8 + 0.3 * zone) * h;
    let parts = [(it.crack, coarse), (growth, fine), (23.0 * h, coarse)];
    let counts = parts.map(|(length, size)| (length / size).ceil());
    // The cells at the bond are three times as high as they are long, and those further out higher.
    let slices = (h / (3.0 * fine)).round().max(2.0);
    let layers = slices.sqrt().ceil();
    let divisions = [counts.iter().sum(), 2.0 * layers];
    let height = |line: f64| h * (line / layers).powf(slices.log(layers));
    if divisions[0] * divisions[1] > MOST_CELLS as f64 {
        return Err(Error::other(format!(
            "the bond softens over only {:.1e}, which takes more than {MOST_CELLS} cells: lower the strength or the opening",
            zone * h
        )));
    }
    let graded = |[mut cell, row, _]: [f64; 3]| {
        let away = (2.0 * (row - layers)).round().abs() / 2.0;
        let y = height(away.floor()).midpoint(height(away.ceil()));
        let stretches = parts.iter().zip(counts).map(|((length, _), count)| {
            let share = (cell / count).clamp(0.0, 1.0);
            cell -= count;
            share * length
        });
        [stretches.sum(), y.copysign(row - layers), 0.0]
    };
    let grid = || MeshData::grid(CellType::Quad9, &divisions.map(|n| n as usize), &divisions);
    let tiny = 1e-3 * fine;
    Mesh::distribute(
        world,
        || Ok(grid()?.map_coordinates(graded)),
        Partition::default(),
    )?
    .with_group("starter", Entities::Facets, |[x, y, _]| {
        y.abs() < tiny && x < it.crack + tiny
    })?
    .with_group("bond", Entities::Facets, |[x, y, _]| {
        y.abs() < tiny && x > it.crack - tiny
    })?
    .with_group("upper end", Entities::BoundaryFacets, |[x, y, _]| {
        x < tiny && y > -tiny
    })?
    .with_group("lower end", Entities::BoundaryFacets, |[x, y, _]| {
        x < tiny && y < tiny
    })?
    .split_along(&["starter", "bond"])
}

fn program(world: &Comm, it: Arguments) -> Result<()> {
    let flags = &it.flags;
    flags.prepare(world)?;
    let mut model = Model::<2>::new(&beam(world, &it)?)?;
    let (u, opening) = (
        model.vector_field("displacement"),
        model.parameter("opening"),
    );
    let solid = Solid::new(u).plane_stress();
    let moduli = [1.0, ACROSS, ACROSS].map(|share| share * it.young);
    solid.add(&mut model, Region::ALL, |_| {
        Orthotropic::new(moduli, [0.3; 3], [SHEAR * it.young; 3])
    })?;
    // The intact bond must be far stiffer than the arms, and store little of the toughness.
    let stiffness = (1.25 * it.young / it.thickness).max(20.0 * it.strength.powi(2) / it.toughness);
    solid.add_cohesion(&mut model, ["bond-", "bond+"], |_| {
        Bilinear::new(stiffness, it.strength, it.toughness)
    })?;
    model.fix(u.component(1), "upper end", 0.5 * opening)?;
    model.fix(u.component(1), "lower end", -0.5 * opening)?;
    model.fix(u.component(0), "xmax", 0.0)?;

    let steps_to = |end: f64| (39.0 * end / it.onset()).ceil().max(10.0) as usize;
    let switch = if it.path_following {
        it.opening.min(0.9 * it.onset())
    } else {
        it.opening
    };
    let mut path = LoadPath::new().leg([(opening, switch)], steps_to(switch));
    if switch < it.opening {
        let energy = it.toughness * it.crack / 100.0;
        path = path.dissipating_leg([(opening, it.opening)], energy, 10_000);
    }
    let (mut solver, mut curve) = (Solver::with_plan(&model, flags.plan)?, Vec::new());
    solver.follow(&path, |step| {
        let force = step.reaction(u, "upper end")?[1];
        flags.say(world, format!("{step}, force {force:.4e}"));
        curve.push([step.value(), force]);
        Ok(())
    })?;
    if let Some(path) = &flags.output {
        solver.state()?.write_vtu(path)?;
    }
    let ledger = solver.ledger()?;
    flags.say(world, ledger);

    let openings = (0..=200).map(|k| it.opening * f64::from(k) / 200.0);
    let mut panel = Panel::new("Double cantilever beam", "opening", "force per width");
    panel.computed("halofem", curve.iter().copied());
    panel.reference("beam theory", openings.map(|d| [d, it.force_at(d)]));
    plot::write(world, &flags.plot, &[panel])?;

    let [first, force] = curve[0];
    let mut checks = vec![
        Check::new(
            "compliance",
            first / force,
            first / it.force_at(first),
            0.01,
        ),
        Check::new(
            "work",
            ledger.work,
            ledger.stored + ledger.dissipated,
            0.005,
        ),
    ];
    // Beam theory has a corner at the onset, which the bond rounds off.
    let growing = curve.iter().filter(|[d, _]| *d > 1.25 * it.onset());
    let error = |[d, force]: &&[f64; 2]| (force / it.force_at(*d) - 1.0).abs();
    if let Some(&[d, force]) = growing.max_by(|a, b| error(a).total_cmp(&error(b))) {
        checks.push(Check::new("worst_force", force, it.force_at(d), 0.015));
    }
    let fields =
        json!({ "curve": curve, "dissipation": ledger.dissipated, "stored": ledger.stored });
    flags.report(world, fields, &checks)
}

fn main() -> std::process::ExitCode {
    common::run(program)
}
