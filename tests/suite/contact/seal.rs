//! Nearly incompressible rubber between plates that close and part again.

use approx::assert_relative_eq;
use halofem::expr::Vector;
use halofem::fem::{Model, Region};
use halofem::mechanics::{Contact, NeoHookean, Obstacle, Solid};
use halofem::mesh::Partition;
use halofem::solve::{Cutback, LoadPath, Solver};

use super::*;

/// The height and the force on the lid after each step, for a unit square of unit shear modulus.
fn squeeze(comm: &Comm, plan: PlanKind, contact: Contact) -> halofem::Result<Vec<[f64; 2]>> {
    let square = || MeshData::grid(CellType::Quad4, &[6, 6], &[1.0, 1.0]);
    let mut model = Model::<2>::new(&Mesh::distribute(comm, square, Partition::curve())?)?;
    let (u, travel) = (model.vector_field("u"), model.parameter("travel"));
    let solid = Solid::new(u).locking_free();
    solid.add(&mut model, Region::ALL, |_| NeoHookean::new(1.0, 5000.0))?;
    model.fix(u.component(0), "xmin", 0.0)?;
    let lid = Obstacle::plane([0.0, 1.0], [0.0, -1.0])
        .moved_by(|p| p.parameter(travel) * Vector::from([0.0, -1.0]));
    let touch = solid.add_obstacle(&mut model, "ymax", lid, contact)?;
    solid.add_obstacle(
        &mut model,
        "ymin",
        Obstacle::plane([0.0; 2], [0.0, 1.0]),
        contact,
    )?;
    let mut solver = Solver::with_plan(&model, plan)?;
    solver.set_cutback(Cutback::down_to(0.2))?;
    let path = LoadPath::new()
        .leg([(travel, 0.2)], 4)
        .leg([(travel, 0.05)], 3);
    let mut curve = Vec::new();
    solver.follow(&path, |step| {
        let force = -step.integral(&touch.traction)?[1];
        curve.extend(step.is_planned().then_some([1.0 - step.value(), force]));
        Ok(())
    })?;
    Ok(curve)
}

#[test]
fn rubber_follows_a_plate_that_retreats() {
    in_parallel(|comm, plan| {
        let tight = Contact::default().gap_tolerance(1e-6);
        let smooth = squeeze(comm, plan, tight)?;
        let rough = squeeze(comm, plan, tight.friction(0.1))?;
        assert_eq!((smooth.len(), rough.len()), (7, 7));
        for (step, ([height, force], [_, with_friction])) in
            smooth.into_iter().zip(rough).enumerate()
        {
            // Incompressible pure shear.
            assert_relative_eq!(force, height.powi(-3) - height, max_relative = 1e-3);
            // Friction opposes the spreading, and in the end the return.
            assert!(step > 3 || with_friction > force, "{step}: {with_friction}");
            assert!(step < 6 || with_friction < force, "{with_friction}");
        }
        Ok(())
    });
}
