//! Cook's membrane: a tapered panel, clamped on the left and sheared on the right. It shows how cells
//! converge and lock, checks the deflections and draws them in `cook.svg`.
//!
//!     mpirun -n 2 cook --size 32 --output cook.vtu

mod common;

use std::convert::identity;

use clap::Parser;
use common::plot::{self, Panel};
use common::{Check, Flags};
use halofem::Result;
use halofem::comm::Comm;
use halofem::expr::{Scalar, Tensor, Vector};
use halofem::fem::{Model, Region};
use halofem::mechanics::{LinearElastic, Material, Solid, Theory};
use halofem::mesh::CellType::{self, Quad4, Quad9};
use halofem::mesh::{Mesh, MeshData, Partition};
use halofem::solve::Solver;
use serde_json::json;

/// The deflections that fine meshes tend to. The last is from deal.II's code gallery.
const PLANE_STRESS: f64 = 23.96;
const INCOMPRESSIBLE: f64 = 18.5;
const FINITE_STRAIN: f64 = 14.74;

type Formulation = fn(Solid<2>) -> Solid<2>;

/// Solves Cook's membrane, and checks the deflection in the middle of its loaded edge.
#[derive(Parser)]
struct Arguments {
    /// Cells along each side of the finest mesh; the checks need about 16
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=1024))]
    size: u16,
    #[command(flatten)]
    flags: Flags,
}

/// The neo-Hookean law that deal.II's program has.
struct Rubber;

impl Material for Rubber {
    const THEORY: Theory = Theory::FiniteStrain;

    fn energy(&self, f: Tensor<3>) -> Scalar {
        let (shear, poisson, j) = (0.4225, 0.3, f.determinant());
        let bulk = 2.0 * shear * (1.0 + poisson) / (3.0 * (1.0 - 2.0 * poisson));
        shear / 2.0 * (j.powf(-2.0 / 3.0) * f.norm_squared() - 3.0)
            + bulk / 4.0 * (j * j - 1.0 - 2.0 * j.ln())
    }
}

fn membrane(world: &Comm, cell_type: CellType, size: u16) -> Result<Mesh> {
    let taper = |[s, t, _]: [f64; 3]| [48.0 * s, 44.0 * s + (44.0 - 28.0 * s) * t, 0.0];
    let make =
        || Ok(MeshData::grid(cell_type, &[size.into(); 2], &[1.0; 2])?.map_coordinates(taper));
    Mesh::distribute(world, make, Partition::default())
}

/// Raises the force to 1, and returns it with the deflection at each step.
fn shear<M: Material>(
    mesh: &Mesh,
    flags: &Flags,
    formulation: Formulation,
    material: impl Fn() -> M,
    steps: usize,
) -> Result<(Vec<[f64; 2]>, Solver)> {
    let mut model = Model::<2>::new(mesh)?;
    let (u, force) = (model.vector_field("displacement"), model.parameter("force"));
    formulation(Solid::new(u)).add(&mut model, Region::ALL, |_| material())?;
    model.fix(u, "xmin", [0.0; 2])?;
    let traction = Vector::from([0.0, 1.0 / 16.0]);
    model.load(u, "xmax", |p| p.parameter(force) * traction)?;

    let mut solver = Solver::with_plan(&model, flags.plan)?;
    let mut curve = vec![[0.0; 2]];
    solver.ramp(force, 0.0..=1.0, steps, |step| {
        curve.push([step.value(), step.value_at(u, [48.0, 52.0])?[1]]);
        Ok(())
    })?;
    Ok((curve, solver))
}

fn program(world: &Comm, Arguments { size, flags }: Arguments) -> Result<()> {
    flags.prepare(world)?;
    let last = |curve: &[[f64; 2]]| curve[curve.len() - 1][1];
    let level = |end: f64, height: f64| [[0.0, height], [end, height]];
    let mut fields = json!({});

    // Small strain: draws the deflection on ever finer meshes, and returns the finest's.
    let mut refine = |panel: &mut Panel, name: &str, cell_type, formulation, poisson: f64| {
        let mut deflections = Vec::new();
        for size in (0..=size.ilog2()).rev().map(|halvings| size >> halvings) {
            let mesh = membrane(world, cell_type, size)?;
            let material = || LinearElastic::new(1.0, poisson);
            let (curve, _) = shear(&mesh, &flags, formulation, material, 1)?;
            deflections.push([size.into(), last(&curve)]);
        }
        flags.say(world, format!("{}, {name}: {deflections:.2?}", panel.title));
        fields["deflections"][&panel.title][name] = json!(deflections);
        panel.computed(name, deflections.iter().copied());
        Result::<_>::Ok(last(&deflections))
    };
    let mut plate = Panel::new("Plane stress", "cells along a side", "deflection");
    plate.reference("limit", level(size.into(), PLANE_STRESS));
    refine(&mut plate, "quad4", Quad4, Solid::plane_stress, 1.0 / 3.0)?;
    let quadratic = refine(&mut plate, "quad9", Quad9, Solid::plane_stress, 1.0 / 3.0)?;

    // In plane strain, plain bilinear cells lock.
    let mut slab = Panel::new("Nearly incompressible", "cells along a side", "deflection");
    slab.reference("limit", level(size.into(), INCOMPRESSIBLE));
    refine(&mut slab, "quad4", Quad4, identity, 0.4999)?;
    refine(&mut slab, "quad9", Quad9, identity, 0.4999)?;
    let unlocked = refine(
        &mut slab,
        "locking-free",
        Quad4,
        Solid::locking_free,
        0.4999,
    )?;

    // Finite strain, on the finest mesh.
    let mesh = membrane(world, Quad9, size)?;
    let (curve, mut solver) = shear(&mesh, &flags, identity, || Rubber, 5)?;
    if let Some(path) = &flags.output {
        solver.state()?.write_vtu(path)?;
    }
    let mut rubber = Panel::new("Finite strain", "force", "deflection");
    rubber.reference("limit at full force", level(1.0, FINITE_STRAIN));
    rubber.computed("quad9", curve.iter().copied());
    fields["curve"] = json!(curve);

    plot::write(world, &flags.plot, &[plate, slab, rubber])?;
    let checks = [
        Check::new("plane_stress", quadratic, PLANE_STRESS, 1e-3),
        Check::new("locking_free", unlocked, INCOMPRESSIBLE, 3e-2),
        Check::new("finite_strain", last(&curve), FINITE_STRAIN, 1e-3),
    ];
    flags.report(world, fields, &checks)
}

fn main() -> std::process::ExitCode {
    common::run(program)
}
