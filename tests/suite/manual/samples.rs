//! The manual's samples that are no whole programs, with what they take for granted. They are only compiled.

#![allow(
    dead_code,
    unused_variables,
    clippy::needless_borrow,
    clippy::redundant_closure,
    clippy::unit_arg
)]

use halofem::Result;
use halofem::comm::{Comm, RankMesh};
use halofem::expr::{Scalar, Tensor, Vector};
use halofem::fem::*;
use halofem::mechanics::*;
use halofem::mesh::*;
use halofem::petsc::{Criteria, Mat, NonlinearSystem, Shell, Snes, Split};
use halofem::plan::{AnyPlan, ElementIndex, ElementLoop, Elements, Layout, Plan};
use halofem::solve::{LoadPath, Solver};

type Callback = fn(&[f64], &mut [f64]) -> Result<()>;

trait Operator: NonlinearSystem {
    fn multiply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()>;
    fn set_up(&mut self, matrix: &Mat) -> Result<()>;
    fn apply(&mut self, r: &[f64], z: &mut [f64]) -> Result<()>;
}

#[rustfmt::skip]
fn resume(model: Model<3>, load: Parameter) -> Result<()> {
    let mut solver = Solver::new(&model)?;
    solver.resume("job.checkpoint")?;    // does nothing on the first run
    solver.ramp(load, 0.0..=1.0, 100, |step| step.save("job.checkpoint"))?;
    Ok(())
}

#[rustfmt::skip]
fn resume_series(world: &Comm, solver: &mut Solver, load: Parameter) -> Result<()> {
    let mut series = match solver.resume("job.checkpoint")? {
        true => Series::resume(world, "job.pvd", solver.time())?,
        false => Series::create(world, "job.pvd")?,
    };
    solver.ramp(load, 0.0..=1.0, 100, |step| {
        step.add_to(&mut series)?;
        step.save("job.checkpoint")
    })?;
    Ok(())
}

#[rustfmt::skip]
fn change_model(solver: &mut Solver) -> Result<()> {
    if !solver.resume("springback.checkpoint")? {
        let left_out = solver.restore_into_changed_model("forming.checkpoint")?;
        assert!(left_out.is_empty());
    }
    Ok(())
}

#[rustfmt::skip]
fn bond(mesh: Mesh, mut model: Model<3>, solid: Solid<3>, solver: &mut Solver) -> Result<()> {
    let mesh = mesh.split_along(&["starter", "bond"])?;
    // ... a model, a solid and its materials ...
    let bond = solid.add_cohesion(&mut model, ["bond-", "bond+"], |_| {
        Bilinear::new(1e5, 30.0, 0.26).in_shear(60.0, 1.0, 2.0)
    })?;
    solid.add_cohesion(&mut model, ["starter-", "starter+"], |_| Broken::new(1e5))?;    // if its faces may press
    let lost = solver.state()?.integral(&bond.dissipated)?;
    Ok(())
}

#[rustfmt::skip]
fn own_cohesive_law() -> Result<()> {
    struct Plateau;
    /// The traction stays at 10 once it gets there.
    impl CohesiveLaw for Plateau {
        fn stiffness(&self) -> Scalar { 1e4.into() }
        fn integrity(&self, opening: Opening) -> Scalar { (1e-3 / opening.size()).min(1.0) }
        fn dissipation(&self, integrity: Scalar, _: Opening) -> Scalar { 5e-3 * (integrity.recip() - 1.0) }
    }
    Ok(())
}

#[rustfmt::skip]
fn conducting_interface(mut model: Model<3>, conductance: f64, temperature: ScalarField) -> Result<()> {
    model.energy(Region::between("bond-", "bond+"), |p| 0.5 * conductance * p.jump(temperature).powi(2))?;
    Ok(())
}

#[rustfmt::skip]
fn contact(mut model: Model<3>, solid: Solid<3>, solver: &mut Solver, depth: Parameter, down: Vector<3>) -> Result<()> {
    let rough = Contact::default().friction(0.3).gap_tolerance(1e-6);
    let punch = Obstacle::sphere([0.0, 0.0, 10.0], 10.0).moved_by(|p| p.parameter(depth) * down);
    let on_punch = solid.add_obstacle(&mut model, "top", punch, rough)?;
    let between = solid.add_contact(&mut model, ["pad", "disc"], rough)?;
    // After a solve:
    let force = solver.state()?.integral(&between.traction)?;
    Ok(())
}

#[rustfmt::skip]
fn own_contact_law(mut model: Model<3>, u: VectorField<3>, soft: f64, hard: f64) -> Result<()> {
    model.energy(Region::facing(u, "pad", "disc"), |p| {
        let gap = (p.separation_at_rest() + p.jump(u)).dot(p.normal());
        gap.at_most(0.0).select(soft / 2.0 * gap.powi(2) - hard / 3.0 * gap.powi(3), 0.0)
    })?;
    Ok(())
}

#[rustfmt::skip]
fn materials(mut model: Model<3>, strength: PerCell<Scalar>, pressure: Parameter) -> Result<()> {
    let u = model.vector_field("displacement");
    let solid = Solid::new(u).locking_free();
    let rubber = solid.add(&mut model, "seal", |_| MooneyRivlin::new(0.3, 0.1, 2000.0))?;
    let steel = solid.add_plastic(&mut model, "ring", |p| {
        J2Plasticity::new(LinearElastic::new(210e3, 0.3), p.cell(strength), 1000.0)
    })?;
    solid.add_following_pressure(&mut model, "wet", |p| p.parameter(pressure))?;
    let stress = rubber.and(steel.stress);
    Ok(())
}

#[rustfmt::skip]
fn mesh_sources(comm: Comm, displacement: Vec<f64>) -> Result<()> {
    let bracket = Mesh::read(&comm, "meshes/bracket-tet4.msh")?;          // on rank 0, cut by METIS
    let fine = bracket.refine()?.refine()?;                               // 64 times the cells, in parallel

    let beam = Mesh::grid(&comm, CellType::Hex8, &[400, 40, 40], &[10.0, 1.0, 1.0])?;    // generated in place
    let beam = beam.with_group("tip", Entities::BoundaryFacets, |[x, _, z]| x > 9.0 && z == 1.0)?;
    beam.vtu().point_data("u", 3, &displacement).write("beam.pvtu")?;
    Ok(())
}

#[rustfmt::skip]
fn join_meshes(comm: Comm) -> Result<()> {
    let both = || MeshData::join([("block", MeshData::read("block.msh")?), ("die", MeshData::read("die.inp")?)]);
    let mesh = Mesh::distribute(&comm, both, Partition::default())?;      // "block", "block top", "die", ...
    Ok(())
}

#[rustfmt::skip]
fn split_meshes(mesh: Mesh) -> Result<()> {
    let glued = mesh.split_along(&["bond", "starter"])?;         // "bond-", "bond+", "starter-", "starter+"
    let plies = mesh.split_between("glue", "upper", "lower")?;   // "glue-" is the face of "upper"
    let grains = mesh.with_group_between("ab", "a", "b")?.with_group_between("bc", "b", "c")?;
    let grains = grains.split_along(&["ab", "bc"])?;
    Ok(())
}

#[rustfmt::skip]
fn history(mut model: Model<3>, u: VectorField<3>, modulus: f64) -> Result<()> {
    let peak = model.history("peak strain", "concrete", |_| Scalar::from(0.0))?;
    let new_peak = |p: &Point<3>| p.previous(peak).max(p.grad(u).symmetric().norm());
    model.update(peak, new_peak)?;
    model.flux("concrete", |p| (p.grad(u), (-new_peak(p) / 1e-3).exp() * modulus * p.grad(u).symmetric()))?;
    Ok(())
}

#[rustfmt::skip]
fn bars_and_membranes(mut model: Model<3>, u: VectorField<3>, ea: f64, mu: f64, thickness: f64) -> Result<()> {
    // A bar of axial stiffness `ea`.
    model.energy("bars", |p| {
        let stretch = (p.tangent_projector() + p.grad(u)).norm();
        0.5 * ea * (stretch - 1.0).powi(2)
    })?;

    // An incompressible neo-Hookean membrane.
    model.energy("skin", |p| {
        let projector = p.tangent_projector();
        let f = projector + p.grad(u);
        let area_ratio_squared = (f.transpose() * f + Tensor::identity() - projector).determinant();
        0.5 * mu * thickness * (f.norm_squared() + 1.0 / area_ratio_squared - 3.0)
    })?;
    Ok(())
}

#[rustfmt::skip]
fn output(comm: Comm, mesh: Mesh, displacement: Vec<f64>, time: f64, solver: &mut Solver, load: Parameter) -> Result<()> {
    mesh.vtu().point_data("u", 3, &displacement).write("beam.pvtu")?;

    let mut series = Series::create(&comm, "beam.pvd")?;            // .in_pieces() for .pvtu frames
    series.add(time, mesh.vtu().point_data("u", 3, &displacement))?;
    solver.ramp(load, 0.0..=1.0, 4, |step| step.add_to(&mut series))?;  // or step.write_frame(&mut series, time)
    Ok(())
}

#[rustfmt::skip]
fn newton(plan: AnyPlan, my_residual: Callback, my_jacobian: Callback) -> Result<()> {
    use halofem::petsc::Vector;
    let mut snes = Snes::new(Mat::from_plan(&plan)?)?;
    let mut x = Vector::from_plan(&plan)?;
    let report = snes.solve_with(
        &mut x,
        |x, r| my_residual(x, r),                                       // slices of owned rows
        |x, matrix| matrix.assemble(|values| my_jacobian(x, values)),
    )?;
    Ok(())
}

#[rustfmt::skip]
fn shell<Cell: Operator>(mut snes: Snes, mut cell: Cell, mut x: Vec<f64>) -> Result<()> {
    let shell = Shell::new(&mut cell)                  // every function gets `&mut cell`
        .operator(Cell::multiply)                      // (cell, x, y): y = A x
        .preconditioner(Cell::set_up, Cell::apply);    // (cell, matrix) and (cell, r, z)
    snes.solve_shell(shell, &mut x, Criteria::default())?;     // or ksp.solve_shell(shell, &b, &mut x)
    Ok(())
}

#[rustfmt::skip]
fn splits(mut snes: Snes, plan: AnyPlan, layout: Layout) -> Result<()> {
    snes.set_splits(&[
        Split::field("u", &plan, layout.fields()[0])?,
        Split::field("p", &plan, layout.fields()[1])?,
    ])?;
    Ok(())
}

#[rustfmt::skip]
fn new_pattern(mut matrix: Mat, plan: AnyPlan, entries: Vec<f64>) -> Result<()> {
    matrix.assemble_for(&plan, |values| plan.reverse_add_matrix(&entries, values))
}

#[rustfmt::skip]
fn changing_couplings(mut snes: Snes, elements: ElementLoop, layout: Layout, cells: Elements, mut x: Vec<f64>) -> Result<()> {
    let u = layout.fields()[0];
    let search = |_: &[f64]| -> Result<Option<Vec<u64>>> { Ok(None) };
    let contacts_on = |far| Elements::new(far, 2, [0, 1]);
    let [residual, tangent] = [|_: ElementIndex, _: &[f64], _: &mut [f64]| (); 2];
    snes.solve_with(
        &mut x,
        |x, r| {
            if let Some(far_ids) = search(&elements.local(x)?)? {        // the same answer on all ranks
                let (wider, far) = layout.with_ghosts(u, &far_ids)?;
                elements.update(&wider, &[cells.clone(), contacts_on(far)])?;
            }
            elements.residual(x, r, residual)
        },
        |x, matrix| matrix.assemble_for(&elements.plan()?, |values| elements.jacobian(x, values, tangent)),
    )?;
    Ok(())
}

#[rustfmt::skip]
fn build_script() -> Result<()> {
    fn main() {
        let folders = std::env::var("DEP_HALOFEM_RPATH").unwrap_or_default();
        if !folders.is_empty() {
            println!("cargo::rustc-link-arg=-Wl,-rpath,{folders}");
        }
    }
    Ok(())
}

#[rustfmt::skip]
fn rank_mesh(comm: Comm) -> Result<()> {
    let mesh = RankMesh::new(&[2, 3])?.with_names(["data", "model"])?;
    assert_eq!(mesh.coordinates(5)?, [1, 2]);
    assert_eq!(mesh.id(&[1, 0])?, 3);
    let row = mesh.along(&comm, "model")?;      // or by index: mesh.along(&comm, 1)
    Ok(())
}

#[rustfmt::skip]
fn stream(comm: Comm, values: Vec<f64>, mut sums: Vec<f64>) -> Result<()> {
    let (stream, private) = (comm.stream()?, comm.duplicate()?);
    let job = stream.submit(move || {
        private.all_reduce(&values, &mut sums).run()?;
        Ok(sums)
    });
    // Compute, or communicate on `comm`, meanwhile.
    let sums = job.wait()?;
    Ok(())
}

#[rustfmt::skip]
fn dissipating_leg(solver: &mut Solver, opening: Parameter) -> Result<()> {
    // To an opening of 6, in at most 500 steps that each dissipate 0.05.
    let path = LoadPath::new().dissipating_leg([(opening, 6.0)], 0.05, 500);
    solver.follow(&path, |step| Ok(println!("{} {}", step.value(), step.ledger()?)))?;
    Ok(())
}

#[rustfmt::skip]
fn ledger(mut model: Model<3>, region: Region, u: VectorField<3>, lost: History<Scalar>, traction: fn(&Point<3>) -> Vector<3>) -> Result<()> {
    model.count_as_stored(&region, |p| 0.5 * traction(p).dot(p.jump(u)))?;    // what a flux stores
    model.count_as_dissipated(&region, |p| p.updated(lost))?;                 // all that is lost so far
    Ok(())
}

#[rustfmt::skip]
fn load_path(solver: &mut Solver, load: Parameter, heat: Parameter, mut series: Series) -> Result<()> {
    let path = LoadPath::new()
        .leg([(load, 1.0)], 10)
        .hold(2)
        .automatic_leg([(load, 0.0), (heat, 80.0)], 0.1, 1e-4..=0.5);
    solver.follow(&path, |step| step.add_to(&mut series))?;
    Ok(())
}
