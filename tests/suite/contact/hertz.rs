//! A rigid cylinder and a rigid sphere on an elastic block, each driven by a force.

use approx::assert_relative_eq;
use halofem::expr::Vector;
use halofem::fem::{Model, Region};
use halofem::mechanics::{Contact, LinearElastic, Obstacle, Solid};
use halofem::solve::Solver;

use super::*;

/// The peak pressure, and the contact's half width from the second moment of its forces.
fn indent<const D: usize>(
    comm: &Comm,
    plan: PlanKind,
    lines: &[f64],
    force: f64,
) -> halofem::Result<[f64; 2]> {
    let lines = std::array::from_fn(|axis| {
        if axis == 1 {
            mirrored(lines)
        } else {
            lines.into()
        }
    });
    let mesh = in_stripes(comm, || boxes::<D>(&[("block", lines)]), 0.5)?;
    let mut model = Model::<D>::new(&mesh)?;
    let (u, depth, load) = (
        model.vector_field("u"),
        model.global("depth"),
        model.parameter("load"),
    );
    let solid = Solid::new(u);
    solid.add(&mut model, Region::ALL, |_| LinearElastic::new(1000.0, 0.3))?;
    model.fix(u, "block ymin", [0.0; D])?;
    for (axis, side) in [(0, "block xmin"), (2, "block zmin")]
        .into_iter()
        .take(D - 1)
    {
        model.fix(u.component(axis), side, 0.0)?;
    }
    let up = std::array::from_fn(|axis| f64::from(axis == 1));
    let ball = Obstacle::sphere(up.map(|y| 100.0 * y), 100.0)
        .moved_by(|p| -p.value(depth) * Vector::from(up));
    let touch = solid.add_obstacle(
        &mut model,
        "block ymax",
        ball,
        Contact::default().gap_tolerance(1e-8),
    )?;
    model.load(depth, Region::GLOBAL, |p| force * p.parameter(load))?;

    let mut solver = Solver::with_plan(&model, plan)?;
    let report = solver.ramp(load, 0.0..=1.0, 1, |_| Ok(()))?;
    assert!(report.newton_iterations < 40, "{report:?}");
    let state = solver.state()?;
    assert_relative_eq!(state.integral(&touch.pressure)?, force, max_relative = 1e-4);
    let (pressures, gaps) = (
        state.at_nodes(&touch.pressure)?,
        state.at_nodes(&touch.gap)?,
    );
    assert!(gaps.iter().all(|&gap| gap > -1e-8));
    // On a grid, a node's share of the area is the product of its shares of the axes.
    let nodes = gathered(&mesh, "block ymax", |node| pressures[node])?;
    let share = |x: f64| -> f64 {
        let others = || nodes.iter().map(|(at, _)| at[0]);
        let before = others().filter(|&other| other < x).fold(0.0, f64::max);
        (others()
            .filter(|&other| other > x)
            .reduce(f64::min)
            .unwrap_or(x)
            - before)
            / 2.0
    };
    let moment = |power: i32| -> f64 {
        let area = |[x, _, z]: [f64; 3]| share(x) * if D == 3 { share(z) } else { 1.0 };
        nodes
            .iter()
            .map(|&(at, p)| p * area(at) * at[0].hypot(at[2]).powi(power))
            .sum()
    };
    let peak = state.evaluate_at(&touch.pressure, [0.0; 3])?;
    Ok([peak, ([4.0, 2.5][D - 2] * moment(2) / moment(0)).sqrt()])
}

#[test]
fn a_cylinder_has_hertzs_pressure_and_width() {
    in_parallel(|comm, plan| {
        let [peak, width] = indent::<2>(comm, plan, &graded(0.1, 1.5, 1.3), 8.630749 / 2.0)?;
        assert_relative_eq!(peak, 5.494505, max_relative = 0.005);
        assert_relative_eq!(width, 1.0, max_relative = 0.005);
        Ok(())
    });
}

#[test]
#[ignore = "slow"]
fn a_sphere_has_hertzs_pressure_and_width() {
    sparingly(|comm, plan| {
        let [peak, width] = indent::<3>(comm, plan, &graded(0.25, 1.25, 1.6), 14.652015 / 4.0)?;
        assert_relative_eq!(peak, 6.995822, max_relative = 0.01);
        assert_relative_eq!(width, 1.0, max_relative = 0.015);
        Ok(())
    });
}
