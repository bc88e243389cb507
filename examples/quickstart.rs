//! Bends a rubber bracket and writes `bracket.vtu` for ParaView.
//!
//!     cargo build --release --example quickstart
//!     mpirun -n 2 target/release/examples/quickstart

use std::process::ExitCode;

use halofem::comm::Comm;
use halofem::expr::{Scalar, Tensor, derivative};
use halofem::fem::Model;
use halofem::mesh::Mesh;
use halofem::solve::Solver;

const MU: f64 = 1.0;
const LAMBDA: f64 = 1.5;

/// The neo-Hookean energy density. Its residual and Hessian are derived from this.
fn neo_hookean(f: Tensor<3>) -> Scalar {
    let log_j = f.determinant().ln();
    MU / 2.0 * (f.norm_squared() - 3.0) - MU * log_j + LAMBDA / 2.0 * log_j.powi(2)
}

fn bend(world: &Comm) -> halofem::Result<()> {
    // Read, partitioned over the ranks and reordered.
    let mesh = Mesh::read(world, "meshes/bracket-tet4.msh")?;

    let mut model = Model::<3>::new(&mesh)?;
    let u = model.vector_field("displacement");
    let t = model.parameter("load");
    model.energy("solid", |p| neo_hookean(Tensor::identity() + p.grad(u)))?;

    // The groups are the mesh file's own: one bolt hole is held and the other is moved.
    model.fix(u, "clamp", [0.0; 3])?;
    model.fix(u, "load", [0.1 * t, 0.15 * t, -0.5 * t])?;

    model.output("cauchy_stress", "solid", |p| {
        let f = Tensor::identity() + p.grad(u);
        derivative(neo_hookean, f) * f.transpose() / f.determinant()
    })?;

    // Newton's method by PETSc's SNES, in four steps.
    let mut solver = Solver::new(&model)?;
    solver.ramp(t, 0.0..=1.0, 4, |step| {
        if world.rank() == 0 {
            println!("{step}");
        }
        Ok(())
    })?;

    let solution = solver.state()?;
    solution.write_vtu("bracket.vtu")?;
    let force = solution.reaction(u, "load")?;
    if world.rank() == 0 {
        println!("force on the moved hole: {force:.8?}");
    }

    // DOLFINx finds the same force on this mesh.
    assert!((force[2] + 0.02654541).abs() < 1e-8);
    Ok(())
}

fn main() -> ExitCode {
    halofem::run(bend)
}
