//! Coulomb friction on a rigid plane, and between two elastic bodies.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use halofem::expr::Vector;
use halofem::fem::{Model, Region};
use halofem::mechanics::{Contact, LinearElastic, Obstacle, Solid};
use halofem::solve::{Cutback, LoadPath, Solver};

use super::*;

/// The shear, the slip and the dissipation of a periodic block that is dragged to and fro. If asked,
/// each step is first solved at three times its size, and then rejected.
fn drag<const D: usize>(
    comm: &Comm,
    plan: PlanKind,
    contact: Contact,
    rejects: bool,
) -> halofem::Result<Vec<[f64; 4]>> {
    let mesh = in_stripes(
        comm,
        || boxes::<D>(&[("b", std::array::from_fn(|_| evenly(0.0, 1.0, 3)))]),
        0.34,
    )?;
    let mut model = Model::<D>::new(&mesh)?;
    let (u, press, shift) = (
        model.vector_field("u"),
        model.parameter("press"),
        model.parameter("shift"),
    );
    let angle = if D == 3 { 30.0_f64.to_radians() } else { 0.0 };
    let [along, up] = [[angle.cos(), 0.0, angle.sin()], [0.0, 1.0, 0.0]]
        .map(|x| std::array::from_fn(|axis| x[axis]));
    let solid = Solid::new(u);
    solid.add(&mut model, Region::ALL, |_| {
        LinearElastic::new(1000.0, 0.25)
    })?;
    model.periodic(u, &[["b xmin", "b xmax"], ["b zmin", "b zmax"]][..D - 1])?;
    model.fix_with(u, "b ymax", |p| {
        p.parameter(shift) * Vector::from(along) - p.parameter(press) * Vector::from(up)
    })?;
    let touch = solid.add_obstacle(
        &mut model,
        "b ymin",
        Obstacle::plane([0.0; D], up),
        contact.friction(0.3),
    )?;
    let veto = add_veto(&mut model)?;

    let (mut solver, mut rows, mut last) = (Solver::with_plan(&model, plan)?, Vec::new(), 0.0);
    solver.set_cutback(Cutback::OFF)?;
    solver.ramp(press, 0.0..=0.001, 1, |_| Ok(()))?;
    for end in [0.0005, 0.002, 0.001, -0.001] {
        if rejects {
            let too_far = LoadPath::new().leg([(shift, last + 3.0 * (end - last)), (veto, 1.0)], 1);
            assert!(solver.follow(&too_far, |_| Ok(())).is_err());
        }
        solver.follow(&LoadPath::new().leg([(shift, end), (veto, 0.0)], 1), |_| {
            Ok(())
        })?;
        let (state, dot) = (solver.state()?, |x: &[f64]| {
            x.iter().zip(along).map(|(x, y)| x * y).sum()
        });
        let check = state.check_jacobian()?;
        assert!(check.error < 1e-6, "{check}");
        let (force, slip) = (state.reaction(u, "b ymax")?, state.integral(&touch.slip)?);
        rows.push([
            dot(&force),
            dot(slip.as_slice()),
            state.integral(&touch.dissipated)?,
            state.integral(&touch.status)?,
        ]);
        last = end;
    }
    Ok(rows)
}

#[test]
fn a_block_sticks_slides_and_reverses() {
    in_parallel(|comm, plan| {
        let exact = Contact::default().penalty(1e6).gap_tolerance(1e-14);
        let table = [
            [0.2, 0.0, 0.0, 1.0],
            [0.36, 0.0011, 3.96e-4, 2.0],
            [-0.04, 0.0011, 3.96e-4, 1.0],
            [-0.36, -0.0001, 8.28e-4, 2.0],
        ];
        let plane = drag::<2>(comm, plan, exact, false)?;
        assert_abs_diff_eq!(plane.as_flattened(), table.as_flattened(), epsilon = 1e-9);
        assert_abs_diff_eq!(
            drag::<3>(comm, plan, exact, false)?.as_flattened(),
            table.as_flattened(),
            epsilon = 1e-9
        );
        let epsilon = if comm.size() == 1 { 0.0 } else { 1e-12 };
        assert_abs_diff_eq!(
            drag::<2>(comm, plan, exact, true)?.as_flattened(),
            plane.as_flattened(),
            epsilon = epsilon
        );

        let (limit, modulus) = (
            0.3 * 0.001 / (1.0 / 1200.0 + 1e-4),
            1.0 / (1.0 / 400.0 + 1e-4),
        );
        let soft = drag::<2>(comm, plan, Contact::default().penalty(1e4), false)?;
        let slip = 0.002 - limit / modulus;
        let expected = [
            [0.0005 * modulus, 0.0, 0.0, 1.0],
            [limit, slip, limit * slip, 2.0],
        ];
        assert_abs_diff_eq!(
            soft[..2].as_flattened(),
            expected.as_flattened(),
            epsilon = 1e-9
        );
        Ok(())
    });
}

#[test]
#[ignore = "slow"]
fn two_cylinders_slip_at_the_edges_as_cattaneo_and_mindlin_found() {
    sparingly(|comm, plan| {
        let (half, deep) = (graded(0.05, 1.5, 1.3), graded(0.05, 0.5, 1.3));
        let across = [mirrored(&half), half[1..].into()].concat();
        let data = || {
            let data = boxes(&[
                ("lower", [across.clone(), mirrored(&deep)]),
                ("upper", [across.clone(), deep.clone()]),
            ])?;
            let (count, mut node, height) = (across.len() * deep.len(), 0, deep[deep.len() - 1]);
            Ok(data.map_coordinates(|[x, y, z]| {
                node += 1;
                // A slight overlap at the middle node holds the upper body from the start.
                let set_back = (x * x / 400.0 - 3e-6) * (1.0 - y.abs() / height);
                [
                    x,
                    if node <= count {
                        y - set_back
                    } else {
                        y + set_back
                    },
                    z,
                ]
            }))
        };
        let mesh = in_stripes(comm, data, 0.7)?;
        let mut model = Model::<2>::new(&mesh)?;
        let (u, down_load, side_load) = (
            model.vector_field("u"),
            model.parameter("P"),
            model.parameter("Q"),
        );
        let solid = Solid::new(u);
        solid.add(&mut model, Region::ALL, |_| LinearElastic::new(1000.0, 0.3))?;
        model.fix(u, "lower ymin", [0.0; 2])?;
        let (normal_force, limit) = (4.315375, 0.3 * 4.315375);
        for (axis, load, sign) in [(0, side_load, limit), (1, down_load, -normal_force)] {
            let top = model.global(["sideways", "upwards"][axis]);
            model.tie_to(u.component(axis), "upper ymax", top)?;
            model.load(top, Region::GLOBAL, |p| sign * p.parameter(load))?;
        }
        let contact = Contact::default().friction(0.3).gap_tolerance(1e-8);
        let touch = solid.add_contact(&mut model, ["upper ymin", "lower ymax"], contact)?;
        let mut solver = Solver::with_plan(&model, plan)?;
        solver.ramp(down_load, 0.0..=1.0, 1, |_| Ok(()))?;
        for (share, stuck, shear) in [(0.36, 0.8, 0.164835), (0.75, 0.5, 0.412088)] {
            solver.follow(&LoadPath::new().leg([(side_load, share)], 2), |_| Ok(()))?;
            let state = solver.state()?;
            let (status, traction) = (
                state.at_nodes(&touch.status)?,
                state.at_nodes(&touch.traction)?,
            );
            let nodes = gathered(&mesh, "upper ymin", |node| status[node])?;
            let last_stuck = nodes
                .iter()
                .filter(|node| node.1 == 1.0)
                .map(|node| node.0[0].abs())
                .fold(0.0, f64::max);
            assert_abs_diff_eq!(last_stuck, stuck, epsilon = 0.0501);
            let shears = gathered(&mesh, "upper ymin", |node| -traction[node][0])?;
            assert_relative_eq!(
                shears.iter().find(|node| node.0[0] == 0.0).unwrap().1,
                shear,
                max_relative = 0.02
            );
        }
        Ok(())
    });
}
