//! Work, stored and dissipated energy, against closed forms.

use approx::assert_abs_diff_eq;
use halofem::comm::Comm;
use halofem::expr::{Tensor, Vector};
use halofem::fem::{Model, Region};
use halofem::mechanics::{Contact, J2Plasticity, LinearElastic, Material, Obstacle, Solid};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::solve::{LoadPath, Solver};

use super::rank_counts;
use crate::launch::on_mpi;
use crate::plan::PLANS;

fn model<const D: usize>(comm: &Comm) -> halofem::Result<Model<D>> {
    let cube = || MeshData::grid([CellType::Quad4, CellType::Hex8][D - 2], &[2; D], &[1.0; D]);
    Model::new(&Mesh::distribute(comm, cube, Partition::curve())?)
}

/// Follows a path, and compares the ledger with the stored and the dissipated energy.
fn check<const D: usize>(
    model: &Model<D>,
    path: LoadPath,
    [stored, dissipated]: [f64; 2],
) -> halofem::Result<()> {
    let mut solver = Solver::with_plan(model, PLANS[model.mesh().comm().size() / 2 % 2])?;
    solver.follow(&path, |_| Ok(()))?;
    let ledger = solver.ledger()?;
    let expected = [stored + dissipated, stored, dissipated];
    assert_abs_diff_eq!(
        &[ledger.work, ledger.stored, ledger.dissipated][..],
        &expected[..],
        epsilon = 1e-9
    );
    Ok(())
}

/// A bar yields at a stress of 2, and hardens to 3. Then it is unloaded to 1.
fn plastic_bar(comm: &Comm) -> halofem::Result<()> {
    let mut model = model::<3>(comm)?;
    let (u, stress) = (model.vector_field("u"), model.parameter("stress"));
    let (solid, steel) = (Solid::new(u).locking_free(), LinearElastic::new(100.0, 0.3));
    solid.add_plastic(&mut model, Region::ALL, |_| {
        J2Plasticity::new(steel, 2.0, 10.0)
    })?;
    for (axis, side) in ["xmin", "ymin", "zmin"].into_iter().enumerate() {
        model.fix(u.component(axis), side, 0.0)?;
    }
    solid.add_pressure(&mut model, "xmax", |p| -p.parameter(stress))?;
    let yielding = || {
        LoadPath::new()
            .leg([(stress, 2.0)], 1)
            .leg([(stress, 3.0)], 2)
    };
    check(&model, yielding(), [0.045 + 0.05, 0.2])?;
    check(
        &model,
        yielding().leg([(stress, 1.0)], 1),
        [0.005 + 0.05, 0.2],
    )?;
    // A plastic strain of 0.1 dissipates 0.2.
    let following = LoadPath::new().dissipating_leg([(stress, 9.0)], 0.1, 2);
    check(&model, following, [0.045 + 0.05, 0.2])
}

/// A plane presses on a block, and then drags it until it slides by 0.01.
fn moving_obstacle(comm: &Comm) -> halofem::Result<()> {
    let mut model = model::<2>(comm)?;
    let (u, lift, shift) = (
        model.vector_field("u"),
        model.parameter("lift"),
        model.parameter("shift"),
    );
    let solid = Solid::new(u);
    solid.add(&mut model, Region::ALL, |_| LinearElastic::new(100.0, 0.0))?;
    model.periodic(u, &[["xmin", "xmax"]])?;
    model.fix(u, "ymax", [0.0; 2])?;
    let floor = Obstacle::plane([0.0; 2], [0.0, 1.0])
        .moved_by(|p| Vector::from([p.parameter(shift), p.parameter(lift)]));
    solid.add_obstacle(
        &mut model,
        "ymin",
        floor,
        Contact::default().penalty(100.0).friction(0.5),
    )?;
    // The pressure is 1, and the shear reaches 0.5 at a shift of 0.5 / 50 + 0.5 / 100.
    let path = LoadPath::new()
        .leg([(lift, 0.02)], 1)
        .leg([(shift, 0.015)], 1)
        .leg([(shift, 0.025)], 1);
    check(&model, path, [0.02 / 2.0 + 0.5 * 0.015 / 2.0, 0.5 * 0.01])
}

/// A held plate is heated, so that no force moves.
fn thermal_strain(comm: &Comm) -> halofem::Result<()> {
    let mut model = model::<2>(comm)?;
    let (u, heat) = (model.vector_field("u"), model.parameter("heat"));
    model.energy(Region::ALL, |p| {
        let swelling = p.cell_mean(p.parameter(heat)) * Tensor::identity();
        LinearElastic::new(100.0, 0.0).energy(p.grad_3d(u).symmetric() - swelling)
    })?;
    model.fix(u.component(0), "xmin", 0.0)?;
    model.fix(u.component(0), "xmax", 0.0)?;
    model.fix(u.component(1), "ymin", 0.0)?;
    check(
        &model,
        LoadPath::new().leg([(heat, 0.1)], 2),
        [2.0 * 50.0 * 0.01, 0.0],
    )
}

#[test]
fn the_work_of_loads_obstacles_and_parameters_is_stored_or_dissipated() {
    on_mpi(rank_counts(), |comm| {
        plastic_bar(comm).unwrap();
        moving_obstacle(comm).unwrap();
        thermal_strain(comm).unwrap();
    });
}
