//! Solves with several fields, global unknowns, ties and laws that have no energy.

use approx::assert_abs_diff_eq;
use halofem::comm::Comm;
use halofem::expr::{Scalar, Tensor};
use halofem::fem::{Model, Region};
use halofem::mechanics::{Conduction, LinearElastic, Material, Solid};
use halofem::mesh::{CellType, Entities, Mesh, MeshData, Partition};
use halofem::plan::PlanKind;
use halofem::solve::Solver;

use super::rank_counts;
use crate::fem::{distorted_box, unit_box};
use crate::launch::on_mpi;
use crate::plan::PLANS;

fn solved<const D: usize>(model: &Model<D>, plan: PlanKind) -> halofem::Result<Solver> {
    let mut solver = Solver::with_plan(model, plan)?;
    solver.solve().map(|_| solver)
}

/// With k = 1 + T, the flux T + T²/2 is linear in x. Only the left half is warm, and it expands.
fn half_heated_bar(comm: &Comm, plan: PlanKind) -> halofem::Result<()> {
    let mesh = Mesh::distribute(comm, || unit_box(CellType::Quad9, 8), Partition::curve())?
        .with_group("left", Entities::Cells, |[x, ..]| x < 0.5)?
        .with_group("right", Entities::Cells, |[x, ..]| x > 0.5)?
        .with_group("middle", Entities::Facets, |[x, ..]| x == 0.5)?;
    let mut model = Model::<2>::new(&mesh)?;
    let (u, t) = (model.vector_field("u"), model.scalar_field_on("t", "left")?);
    let (solid, steel) = (Solid::new(u), LinearElastic::new(7.0, 0.0));
    model.flux("left", |p| {
        (
            p.grad(t),
            -Conduction::isotropic(1.0 + p.value(t)).heat_flux(p.grad(t)),
        )
    })?;
    model.flux("left", |p| {
        let elastic = solid.strain(p) - 0.01 * p.value(t) * Tensor::identity();
        (
            solid.strain(p),
            halofem::expr::derivative(|strain| steel.energy(strain), elastic),
        )
    })?;
    solid.add(&mut model, "right", |_| steel)?;
    model.load(t, "middle", |_| Scalar::from(3.0))?;
    model.fix(t, "xmin", 0.0)?;
    model.fix(u.component(0), "xmin", 0.0)?;
    model.fix(u.component(1), Region::ALL, 0.0)?;
    let mut solver = solved(&model, plan)?;
    let state = solver.state()?;
    assert_abs_diff_eq!(state.value_at(t, [0.5, 0.3])?, 1.0, epsilon = 1e-9);
    assert_abs_diff_eq!(state.reaction(t, "xmin")?, -3.0, epsilon = 1e-9);
    // The integral of sqrt(1 + 6x) - 1 up to 1/2.
    assert_abs_diff_eq!(
        state.value_at(u, [1.0, 0.7])?[0],
        0.01 * 5.0 / 18.0,
        epsilon = 1e-7
    );
    Ok(())
}

/// A platen with a force of 6 presses two columns of stiffness 1/2 and 5/2.
fn platen(comm: &Comm, plan: PlanKind, is_global: bool) -> halofem::Result<()> {
    let mesh = Mesh::distribute(comm, || unit_box(CellType::Tri3, 4), Partition::curve())?
        .with_group("corner", Entities::Nodes, |x| x == [1.0, 1.0, 0.0])?;
    let mut model = Model::<2>::new(&mesh)?;
    let (u, young) = (
        model.vector_field("u"),
        model.per_cell(|_, [x, ..]| if x < 0.5 { 1.0 } else { 5.0 }),
    );
    Solid::new(u).add(&mut model, Region::ALL, |p| {
        LinearElastic::new(p.cell(young), 0.0)
    })?;
    model.fix(u, "ymin", [0.0; 2])?;
    if is_global {
        let height = model.global("height");
        model.tie_to(u.component(1), "ymax", height)?;
        model.load(height, Region::GLOBAL, |_| Scalar::from(-6.0))?;
    } else {
        model.tie(u.component(1), "ymax")?;
        model.load(u.component(1), "corner", |_| Scalar::from(-6.0))?;
    }
    let mut solver = solved(&model, plan)?;
    assert_abs_diff_eq!(
        solver.state()?.value_at(u, [0.0, 1.0])?[1],
        -2.0,
        epsilon = 1e-10
    );
    assert_abs_diff_eq!(
        solver.state()?.reaction(u, "ymin")?[1],
        6.0,
        epsilon = 1e-10
    );
    Ok(())
}

/// Heat enters on one side, and a multiplier that holds the mean at zero takes it out everywhere.
fn zero_mean(comm: &Comm, plan: PlanKind) -> halofem::Result<()> {
    let mut model = Model::<2>::new(&distorted_box(comm, CellType::Tri6, 3))?;
    let (t, sink) = (model.scalar_field("t"), model.global("sink"));
    model.energy(Region::ALL, |p| {
        0.5 * p.grad(t).norm_squared() + p.value(sink) * p.value(t)
    })?;
    model.load(t, "xmax", |_| Scalar::from(2.0))?;
    let mut solver = solved(&model, plan)?;
    assert_abs_diff_eq!(solver.state()?.global(sink)?, 2.0, epsilon = 1e-10);
    assert_abs_diff_eq!(
        solver.state()?.value_at(t, [0.7, 0.2])?,
        0.49 - 1.0 / 3.0,
        epsilon = 1e-10
    );
    Ok(())
}

/// Two squares with nodes of their own conduct as one.
fn glued(comm: &Comm, plan: PlanKind) -> halofem::Result<()> {
    let square = |x: f64| {
        [
            [x, 0.0, 0.0],
            [x + 1.0, 0.0, 0.0],
            [x + 1.0, 1.0, 0.0],
            [x, 1.0, 0.0],
        ]
    };
    let data = || {
        let data = MeshData::new([square(0.0), square(1.0)].concat())
            .with_cells(CellType::Quad4, &[0, 1, 2, 3, 4, 5, 6, 7])?;
        [
            ("cold", [0, 3]),
            ("a", [1, 2]),
            ("b", [4, 7]),
            ("hot", [5, 6]),
        ]
        .iter()
        .try_fold(data, |data, (name, nodes)| {
            data.with_node_group(name, nodes)
        })
    };
    let mut model = Model::<2>::new(&Mesh::distribute(comm, data, Partition::curve())?)?;
    let t = model.scalar_field("t");
    model.energy(Region::ALL, |p| {
        Conduction::isotropic(3.0).energy(p.grad(t))
    })?;
    model.glue(t, "a", "b")?;
    model.fix(t, "cold", 0.0)?;
    model.fix(t, "hot", 4.0)?;
    assert_abs_diff_eq!(
        solved(&model, plan)?.state()?.reaction(t, "hot")?,
        6.0,
        epsilon = 1e-10
    );
    Ok(())
}

/// Backward Euler for T' = 1 - T, whose heat balance must be that of the step just taken.
fn cooling(comm: &Comm, plan: PlanKind) -> halofem::Result<()> {
    let mut model = Model::<2>::new(&distorted_box(comm, CellType::Quad4, 2))?;
    let (t, time) = (model.scalar_field("t"), model.parameter("time"));
    let old = model.history("old t", Region::ALL, |_| Scalar::from(0.0))?;
    let then = model.history("old time", Region::ALL, |_| Scalar::from(0.0))?;
    model.update(old, |p| p.value(t))?;
    model.update(then, |p| p.parameter(time))?;
    model.energy(Region::ALL, |p| {
        (p.value(t) - p.previous(old)).powi(2)
            + (p.parameter(time) - p.previous(then)) * (p.value(t) - 1.0).powi(2)
    })?;
    let warming = model.expression(Region::ALL, |p| p.updated(old) - p.previous(old))?;
    Solver::with_plan(&model, plan)?.ramp(time, 0.0..=3.0, 3, |step| {
        assert_abs_diff_eq!(
            step.integral(&warming)?,
            0.5_f64.powi(step.number() as i32),
            epsilon = 1e-10
        );
        assert_abs_diff_eq!(step.reaction(t, Region::ALL)?, 0.0, epsilon = 1e-10);
        Ok(())
    })?;
    Ok(())
}

/// Gravity acts on all cells, but only some have a material.
fn forgotten_material(comm: &Comm) -> halofem::Result<Solver> {
    let mesh = distorted_box(comm, CellType::Quad4, 2).with_group(
        "left",
        Entities::Cells,
        |[x, ..]| x < 0.5,
    )?;
    let mut model = Model::<2>::new(&mesh)?;
    let u = model.vector_field("u");
    Solid::new(u).add(&mut model, "left", |_| LinearElastic::new(1.0, 0.3))?;
    model.load(u.component(1), Region::ALL, |_| Scalar::from(-1.0))?;
    Solver::new(&model)
}

/// It is fixed, but has no stiffness at rest.
fn quartic(comm: &Comm) -> halofem::Result<Solver> {
    let mut model = Model::<2>::new(&distorted_box(comm, CellType::Quad4, 2))?;
    let t = model.scalar_field("t");
    model.energy(Region::ALL, |p| {
        p.grad(t).norm_squared().powi(2) - p.value(t)
    })?;
    model.fix(t, "xmin", 0.0)?;
    solved(&model, PlanKind::Exchange)
}

#[test]
fn coupled_models_reach_their_closed_forms() {
    on_mpi(rank_counts(), |comm| {
        let refused = forgotten_material(comm).err().unwrap().to_string();
        assert!(
            refused.starts_with("no term stiffens field \"u\" at node 2"),
            "{refused}"
        );
        let slack = quartic(comm).err().unwrap().to_string();
        assert!(slack.contains("without stiffness in this state"), "{slack}");
        for plan in PLANS {
            half_heated_bar(comm, plan).unwrap();
            platen(comm, plan, false).unwrap();
            platen(comm, plan, true).unwrap();
            zero_mean(comm, plan).unwrap();
            glued(comm, plan).unwrap();
            cooling(comm, plan).unwrap();
        }
    });
}
