//! A force presses a rigid cylinder or ball into an elastic block. It checks the pressure and the
//! contact's width against Hertz's formulas, and draws both pressures in `hertz.svg`. Any units will do.
//!
//!     mpirun -n 2 hertz --dim 3 --radius 0.01 --force 50 --young 210e9 --output ball.vtu

mod common;

use std::f64::consts::PI;

use clap::Parser;
use common::plot::{self, Panel};
use common::{Check, Flags, positive, short};
use halofem::comm::{Comm, Op};
use halofem::expr::Vector;
use halofem::fem::{Model, Region};
use halofem::mechanics::{Contact, LinearElastic, Obstacle, Solid};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::solve::Solver;
use halofem::{Error, Result};
use serde_json::json;

/// The half width over the radius. Above this range strains are not small, and below it they are lost
/// in the rounding of positions.
const NARROWEST: f64 = 1e-7;
const WIDEST: f64 = 0.15;

/// Presses a rigid cylinder or ball into an elastic block, and checks Hertz's formulas.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Arguments {
    /// 2 for a cylinder in plane strain, 3 for a ball
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(2..=3))]
    dim: u8,
    /// Of the cylinder or the ball
    #[arg(long, default_value_t = 100.0, value_parser = positive)]
    radius: f64,
    /// On the whole ball, or on a unit length of the cylinder [default: that of a half width of radius/100]
    #[arg(long, value_parser = positive)]
    force: Option<f64>,
    /// The block's Young's modulus
    #[arg(long, default_value_t = 1000.0, value_parser = positive)]
    young: f64,
    /// The block's Poisson's ratio
    #[arg(long, default_value_t = 0.3, value_parser = poissons_ratio)]
    poisson: f64,
    #[command(flatten)]
    flags: Flags,
}

fn poissons_ratio(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|&x| -1.0 < x && x < 0.5);
    number.ok_or("it must be a number above -1 and below 0.5")
}

/// The closed form.
struct Hertz {
    force: f64,
    half_width: f64,
    peak_pressure: f64,
}

impl Hertz {
    fn new(arguments: &Arguments) -> Result<Self> {
        let (radius, dim) = (arguments.radius, i32::from(arguments.dim));
        let modulus = arguments.young / (1.0 - arguments.poisson.powi(2));
        let [force_factor, peak_factor] =
            [[PI / 4.0, 0.5], [4.0 / 3.0, 2.0 / PI]][dim as usize - 2];
        let force_at = |ratio: f64| force_factor * modulus * radius.powi(dim - 1) * ratio.powi(dim);
        let force = arguments.force.unwrap_or(force_at(0.01));
        // PETSc takes a residual below 1e-50 for zero.
        if !(1e-35..1e100).contains(&force) {
            let force = short(force);
            return Err(Error::other(format!(
                "a --force of {force} is too extreme to solve for: choose other units"
            )));
        }
        let ratio = (force / force_at(1.0)).powf(1.0 / f64::from(dim));
        if !(NARROWEST..=WIDEST).contains(&ratio) {
            let why = match ratio < NARROWEST {
                true => "too small to resolve",
                false => "outside Hertz's theory of small strains",
            };
            let [ratio, least, most] = [ratio, force_at(NARROWEST), force_at(WIDEST)].map(short);
            return Err(Error::other(format!(
                "the load is {why}: the contact's half width would be {ratio} times the radius. Keep --force between {least} and {most}"
            )));
        }
        Ok(Self {
            force,
            half_width: ratio * radius,
            peak_pressure: peak_factor * modulus * ratio,
        })
    }

    fn pressure(&self, x: f64) -> f64 {
        self.peak_pressure * (1.0 - (x / self.half_width).powi(2)).max(0.0).sqrt()
    }
}

/// The grid lines along each axis: even under the contact, and then ever wider apart up to 40 half widths.
fn grid_lines(dim: usize, half_width: f64) -> Vec<f64> {
    let (mut step, even, growth) = [(0.05, 26, 1.3), (0.2, 6, 1.8)][dim - 2];
    let mut lines = Vec::from_iter((0..=even).map(|line| f64::from(line) * step));
    while let Some(&last) = lines.last().filter(|&&last| last < 40.0) {
        step *= growth;
        lines.push(last + step);
    }
    lines.iter().map(|line| line * half_width).collect()
}

/// The half or the quarter of the block that symmetry leaves. The origin is on its top, "ymin", and y
/// points into it.
fn block(dim: usize, lines: &[f64]) -> Result<MeshData> {
    let (cell_type, cells) = ([CellType::Quad4, CellType::Hex8][dim - 2], lines.len() - 1);
    let grid = MeshData::grid(cell_type, &vec![cells; dim], &vec![cells as f64; dim])?;
    Ok(grid.map_coordinates(|node| node.map(|line| lines[line.round() as usize])))
}

fn indent<const D: usize>(world: &Comm, arguments: &Arguments) -> Result<()> {
    let (flags, radius, hertz) = (&arguments.flags, arguments.radius, Hertz::new(arguments)?);
    flags.prepare(world)?;
    let (lines, copies) = (grid_lines(D, hertz.half_width), [2.0, 4.0][D - 2]);
    let mesh = Mesh::distribute(world, || block(D, &lines), Partition::default())?;

    let mut model = Model::<D>::new(&mesh)?;
    let (u, depth) = (model.vector_field("displacement"), model.global("depth"));
    let (mut solid, load) = (Solid::new(u), model.parameter("load"));
    if arguments.poisson > 0.4 {
        solid = solid.locking_free();
    }
    solid.add(&mut model, Region::ALL, |_| {
        LinearElastic::new(arguments.young, arguments.poisson)
    })?;
    model.fix(u, "ymax", [0.0; D])?;
    for &(axis, cut) in &[(0, "xmin"), (2, "zmin")][..D - 1] {
        model.fix(u.component(axis), cut, 0.0)?;
    }
    let down = std::array::from_fn(|axis| f64::from(axis == 1));
    // It sinks in by about this much. Were it to start on one node, Newton's first step would go far too deep.
    let sinking = hertz.half_width.powi(2) / radius;
    let ball = Obstacle::sphere(down.map(|y| (0.3 * sinking - radius) * y), radius)
        .moved_by(|p| p.value(depth) * Vector::from(down));
    model.load(depth, Region::GLOBAL, |p| {
        p.parameter(load) * hertz.force / copies
    })?;
    let contact = Contact::default().gap_tolerance(1e-5 * sinking);
    let touch = solid.add_obstacle(&mut model, "ymin", ball, contact)?;

    let mut solver = Solver::with_plan(&model, flags.plan)?;
    let report = solver.ramp(load, 0.0..=1.0, 1, |step| {
        flags.say(world, step);
        Ok(())
    })?;
    let state = solver.state()?;
    if let Some(path) = &flags.output {
        state.write_vtu(path)?;
    }

    let force = -copies * state.reaction(u, "ymax")?[1];
    let profile = (lines.iter().take_while(|&&x| x < 1.6 * hertz.half_width))
        .map(|&x| Ok([x, state.evaluate_at(&touch.pressure, [x, 0.0, 0.0])?]))
        .collect::<Result<Vec<_>>>()?;
    let half_width = half_width(&mesh, &lines, &state.at_nodes(&touch.pressure)?)?;

    let title = ["Cylinder on a block", "Ball on a block"][D - 2];
    let mut panel = Panel::new(title, "distance from the centre", "pressure");
    let arc = (0..=60).map(|k| hertz.half_width * (f64::from(k) * PI / 120.0).sin());
    panel.computed("halofem", profile.iter().copied());
    panel.reference("Hertz", arc.map(|x| [x, hertz.pressure(x)]));
    plot::write(world, &flags.plot, &[panel])?;

    // Hertz neglects the surface's slope and its sideways motion, which grow with the contact.
    let neglected = 0.35 * (hertz.half_width / radius - 0.01).max(0.0);
    let [of_peak, of_width] = [[0.005, 0.005], [0.01, 0.015]][D - 2].map(|own| own + neglected);
    let checks = [
        Check::new("force", force, hertz.force, 1e-5),
        Check::new("peak_pressure", profile[0][1], hertz.peak_pressure, of_peak),
        Check::new("half_width", half_width, hertz.half_width, of_width),
    ];
    let fields = json!({ "profile": profile, "newton_iterations": report.newton_iterations });
    flags.report(world, fields, &checks)
}

/// From the second moment of the nodes' forces, since the last node that touches gives it only to a
/// cell. Collective.
fn half_width(mesh: &Mesh, lines: &[f64], pressures: &[f64]) -> Result<f64> {
    let share = |x: f64| {
        let line = lines.partition_point(|&other| other < x);
        (lines[(line + 1).min(lines.len() - 1)] - lines[line.saturating_sub(1)]) / 2.0
    };
    let nodes = &mesh.coordinates()[..mesh.owned_node_count()];
    let moment = |power: i32| {
        let terms = nodes.iter().zip(pressures);
        let terms = terms.map(|(&[x, _, z], p)| p * share(x) * share(z) * x.hypot(z).powi(power));
        mesh.comm().all_reduce_value(terms.sum::<f64>(), Op::Sum)
    };
    Ok(([4.0, 2.5][mesh.dim() - 2] * moment(2)? / moment(0)?).sqrt())
}

fn main() -> std::process::ExitCode {
    common::run(|world, arguments: Arguments| match arguments.dim {
        2 => indent::<2>(world, &arguments),
        _ => indent::<3>(world, &arguments),
    })
}
