//! Loads on meshes that are sound but easy to get wrong.

use halofem::Result;
use halofem::error::MeshError;
use halofem::expr::Vector;
use halofem::fem::{Assembler, Model, Region, VectorField};
use halofem::mechanics::{LinearElastic, Solid};
use halofem::mesh::CellType::{self, Quad4, Tri3, Tri6};
use halofem::mesh::{Entities, Mesh, MeshData, Partition};
use halofem::plan::Plan;
use nalgebra::{Matrix3, Vector3};

use super::figures::Tolerance::Absolute;
use super::figures::{Run, verify_with_both_plans};
use super::{ON_X_AXIS, ON_Y_AXIS, hold_cuts, is_at, largest};
use crate::fem::unit_box;
use crate::mesh::support::{fixture, mesh_error, msh22, parse, spread};

fn exact(run: &Run<'_>, name: &str, value: f64, reference: f64) {
    run.figure(name, value, reference, Absolute(1e-12));
}

fn elastic(mesh: &Mesh, poisson: f64) -> Result<(Model<2>, VectorField<2>)> {
    let mut model = Model::new(mesh)?;
    let u = model.vector_field("u");
    Solid::new(u).add(&mut model, Region::ALL, |_| {
        LinearElastic::new(1.0, poisson)
    })?;
    Ok((model, u))
}

/// A square is clamped on the left, and two ranks meet along its middle. That line is pulled by a unit
/// traction, or else held where the traction would take it.
fn line_on_a_cut(run: &Run<'_>, cell_type: CellType, is_held: bool) -> Result<()> {
    let halves = Partition::by_centre(|[x, ..]| usize::from(x < 0.5) % run.comm.size());
    let mesh = Mesh::distribute(run.comm, || unit_box(cell_type, 4), halves)?;
    let mesh = mesh.with_group("middle", Entities::Facets, is_at([0.5]))?;
    let (mut model, u) = elastic(&mesh, 0.0)?;
    model.fix(u, "xmin", [0.0; 2])?;
    match is_held {
        true => model.fix(u, "middle", [0.5, 0.0])?,
        false => model.load(u, "middle", |_| Vector::from([1.0, 0.0]))?,
    }
    let mut solver = run.solved(&model)?;
    let state = solver.state()?;
    let name = format!(
        "{} cut, {cell_type}",
        if is_held { "held" } else { "pulled" }
    );
    let [clamp, line] = [state.reaction(u, "xmin")?, state.reaction(u, "middle")?];
    exact(run, &format!("{name}, load"), -clamp[0], 1.0);
    exact(run, &format!("{name}, reaction"), line[0], is_held.into());
    let nodes = mesh.coordinates().iter().zip(state.values(u)?);
    let error = largest(
        run.comm,
        nodes.flat_map(|(x, u)| [u[0] - x[0].min(0.5), u[1]]),
    )?;
    exact(run, &format!("{name}, error in u"), error, 0.0);
    Ok(())
}

/// The energy of a quarter ring of 10 nodes, with a unit pressure in its bore.
fn pressed_ring(run: &Run<'_>, name: &str, mesh: &Mesh) -> Result<f64> {
    let mesh = mesh
        .with_group(ON_X_AXIS, Entities::Nodes, |[_, y, _]| y == 0.0)?
        .with_group(ON_Y_AXIS, Entities::Nodes, |[x, _, _]| x == 0.0)?;
    let (mut model, u) = elastic(&mesh, 0.3)?;
    Solid::new(u).add_pressure(&mut model, "inner", |_| 1.0.into())?;
    hold_cuts(&mut model, u)?;
    let rows = Assembler::new(&model, run.plan)?.plan().global_size();
    exact(run, &format!("{name}, rows"), rows as f64, 16.0);
    let mut solver = run.solved(&model)?;
    let state = solver.state()?;
    let load = -state.reaction(u, ON_X_AXIS)?[1];
    exact(run, &format!("{name}, load"), load, 1.0);
    state.energy()
}

fn ring_with_its_centre_as_a_node(run: &Run<'_>) -> Result<()> {
    let with_centre = Mesh::read(run.comm, fixture("ring.msh"))?;
    let whole = Mesh::read(&run.comm.alone()?, fixture("ring.msh"))?;
    let without = spread(run.comm, || {
        MeshData::new(whole.coordinates().to_vec())
            .with_node_ids(whole.node_ids().iter().map(|id| 1000 - 7 * id).collect())?
            .with_cells(Tri3, whole.blocks()[0].connectivity())
    })?
    .with_group("inner", Entities::Facets, |[x, y, _]| x.hypot(y) < 1.5)?;
    let ratio = pressed_ring(run, "ring with its centre", &with_centre)?
        / pressed_ring(run, "ring without", &without)?;
    exact(run, "ratio of their energies", ratio, 1.0);

    let (mut model, u) = elastic(&with_centre, 0.3)?;
    for name in ["centre", "axis"] {
        let refusal = mesh_error(model.load(u, name, |_| Vector::from([1.0, 0.0])));
        let name = name.into();
        assert_eq!(refusal, MeshError::DetachedNode { name, node: 1 });
    }
    Ok(())
}

/// Two unit squares side by side, the second with these nodes. The lines of the outline run both ways.
fn two_squares(run: &Run<'_>, second: &str) -> Result<Mesh> {
    let nodes = [
        "1 0 0 0", "2 1 0 0", "3 2 0 0", "4 0 1 0", "5 1 1 0", "6 2 1 0",
    ];
    let outline = ["1 2", "3 2", "6 3", "5 6", "5 4", "4 1"].iter().zip(1..);
    let mut elements: Vec<_> = outline
        .map(|(ends, id)| format!("{id} 1 1 9 {ends}"))
        .collect();
    elements.extend(["7 3 0 1 2 5 4".into(), format!("8 3 0 {second}")]);
    let elements: Vec<_> = elements.iter().map(String::as_str).collect();
    spread(run.comm, || parse(msh22(&nodes, &elements)))
}

fn pressure_around_a_clockwise_square(run: &Run<'_>) -> Result<()> {
    let mesh = two_squares(run, "2 5 6 3")?
        .with_group("pin", Entities::Nodes, is_at([0.0, 0.0]))?
        .with_group("roller", Entities::Nodes, is_at([2.0, 0.0]))?;
    let mut model = Model::<2>::new(&mesh)?;
    let u = model.vector_field("u");
    let solid = Solid::new(u);
    let stress = solid.add(&mut model, Region::ALL, |_| LinearElastic::new(100.0, 0.3))?;
    solid.add_pressure(&mut model, "9", |_| 1.0.into())?;
    model.fix(u, "pin", [0.0; 2])?;
    model.fix(u.component(1), "roller", 0.0)?;
    let one = model.expression(Region::ALL, |_| Vector::from([1.0]))?;

    let mut solver = run.solved(&model)?;
    let state = solver.state()?;
    exact(run, "two squares, area", state.integral(&one)?[0], 2.0);
    let uniform = Matrix3::from_diagonal(&Vector3::new(-1.0, -1.0, -0.6));
    let errors = state.at_nodes(&stress)?.into_iter();
    let error = largest(run.comm, errors.map(|stress| (stress - uniform).norm()))?;
    exact(run, "two squares, error in stress", error, 0.0);

    let bow_tie = mesh_error(two_squares(run, "2 3 5 6")).to_string();
    assert!(bow_tie.contains("cell 8"), "{bow_tie}");
    Ok(())
}

#[test]
fn loads_count_once_beside_cuts_stray_nodes_and_clockwise_cells() {
    verify_with_both_plans(|run| {
        for cell_type in [Quad4, Tri6] {
            line_on_a_cut(run, cell_type, false)?;
            line_on_a_cut(run, cell_type, true)?;
        }
        ring_with_its_centre_as_a_node(run)?;
        pressure_around_a_clockwise_square(run)
    });
}
