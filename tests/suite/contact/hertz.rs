//! A rigid ball on an axisymmetric block. The `hertz` example has the plane and the solid model.

use approx::assert_relative_eq;
use halofem::expr::Vector;
use halofem::fem::{Model, Region};
use halofem::mechanics::{Contact, LinearElastic, Obstacle, Solid};
use halofem::solve::Solver;

use super::*;

#[test]
fn an_axisymmetric_ball_has_hertzs_pressure() {
    sparingly(|comm, plan| {
        let lines = graded(0.1, 1.3, 1.6);
        let block = [("block", [lines.clone(), mirrored(&lines)])];
        let mesh = in_stripes(comm, || boxes(&block), 0.5)?;
        let mut model = Model::axisymmetric(&mesh)?;
        let (u, depth) = (model.vector_field("u"), model.global("depth"));
        let (solid, force) = (Solid::new(u), 14.652015);
        solid.add(&mut model, Region::ALL, |_| LinearElastic::new(1000.0, 0.3))?;
        model.fix(u, "block ymin", [0.0; 2])?;
        model.fix(u.component(0), "block xmin", 0.0)?;
        // The overlap makes a Gauss point touch from the start.
        let ball = Obstacle::sphere([0.0, 100.0 - 1e-5], 100.0)
            .moved_by(|p| p.value(depth) * Vector::from([0.0, -1.0]));
        let contact = Contact::default().gap_tolerance(1e-6);
        let touch = solid.add_obstacle(&mut model, "block ymax", ball, contact)?;
        model.load(depth, Region::GLOBAL, |_| force.into())?;

        let mut solver = Solver::with_plan(&model, plan)?;
        solver.solve()?;
        let state = solver.state()?;
        assert_relative_eq!(
            state.reaction(u, "block ymin")?[1],
            force,
            max_relative = 1e-8
        );
        let pressures = state.at_nodes(&touch.pressure)?;
        for ([radius, ..], pressure) in gathered(&mesh, "block ymax", |node| pressures[node])? {
            let hertz = 6.995822 * (1.0 - radius * radius).max(0.0).sqrt();
            // The node on the axis has hardly any area, and at the edge the pressure's slope is infinite.
            let tolerance = if radius == 0.0 { 0.05 } else { 0.005 };
            if !(0.65..1.05).contains(&radius) {
                assert_relative_eq!(pressure, hertz, max_relative = tolerance);
            }
        }
        Ok(())
    });
}
