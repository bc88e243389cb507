//! How Newton's method ends, at finite deformation.

use halofem::fem::Model;
use halofem::mechanics::{Contact, NeoHookean, Obstacle, Solid};
use halofem::solve::{Cutback, LoadPath, Solver};

use super::surfaces::SIDES;
use super::*;

/// Squeezes a rubber pad by a fifth against a rigid ball or a stiffer block, and shears it. Returns the
/// last step's residual norms over the normal force, and each node's status.
fn shear<const D: usize>(
    comm: &Comm,
    plan: PlanKind,
    is_rigid: bool,
    friction: f64,
) -> halofem::Result<(Vec<f64>, Vec<f64>)> {
    let lines = |half: f64, cells, from: f64| {
        std::array::from_fn(|axis| match axis {
            1 => evenly(from, from + 1.0, 2),
            _ => evenly(-half, half, cells),
        })
    };
    let parts = [
        ("upper", lines(0.5, 2, 0.0)),
        ("lower", lines(1.5, 3, -1.0)),
    ];
    let mesh = in_stripes(
        comm,
        || boxes::<D>(&parts[..2 - usize::from(is_rigid)]),
        0.4,
    )?;
    let mut model = Model::<D>::new(&mesh)?;
    let (u, press, shift) = (
        model.vector_field("u"),
        model.parameter("press"),
        model.parameter("shift"),
    );
    let (solid, contact) = (Solid::new(u), Contact::default().friction(friction));
    solid.add(&mut model, "upper", |_| NeoHookean::new(1.0, 0.5))?;
    let top = [1.0 * shift, -1.0 * press, 0.5 * shift];
    model.fix(
        u,
        "upper ymax",
        std::array::from_fn(|axis| top[axis].clone()),
    )?;
    let touch = if is_rigid {
        let centre = std::array::from_fn(|axis| if axis == 1 { -5.0 } else { 0.0 });
        solid.add_obstacle(&mut model, SIDES[0], Obstacle::sphere(centre, 5.0), contact)?
    } else {
        solid.add(&mut model, "lower", |_| NeoHookean::new(3.0, 3.0))?;
        model.fix(u, "lower ymin", [0.0; D])?;
        solid.add_contact(&mut model, SIDES, contact)?
    };
    let mut solver = Solver::with_plan(&model, plan)?;
    solver.follow(
        &LoadPath::new()
            .leg([(press, 0.2)], 2)
            .leg([(shift, 0.1)], 1),
        |_| Ok(()),
    )?;
    solver.set_cutback(Cutback::OFF)?;
    let report = solver.follow(&LoadPath::new().leg([(shift, 0.2)], 1), |_| Ok(()))?;
    let state = solver.state()?;
    let (force, status) = (
        state.reaction(u, "upper ymax")?[1],
        state.at_nodes(&touch.status)?,
    );
    let nodes = gathered(&mesh, SIDES[0], |node| status[node])?;
    Ok((
        report
            .residual_norms
            .iter()
            .map(|norm| norm / -force)
            .collect(),
        nodes.into_iter().map(|(_, status)| status).collect(),
    ))
}

/// Checks the step's first solve. Between deformable surfaces others follow, with renewed overlaps.
fn assert_quadratic((norms, statuses): (Vec<f64>, Vec<f64>), status: f64) {
    let touching = Vec::from_iter(statuses.iter().filter(|&&it| it > 0.0));
    assert!(
        touching.len() >= 3 && touching.iter().all(|&&it| it == status),
        "{statuses:?}"
    );
    let first = norms
        .chunk_by(|before, after| after < before)
        .next()
        .unwrap();
    let close = Vec::from_iter(first.windows(2).filter(|pair| pair[0] < 0.05));
    let is_squared = |pair: &&[f64]| pair[1] < 5.0 * pair[0].powi(2) + 1e-14;
    assert!(
        !close.is_empty() && close.iter().all(is_squared),
        "{norms:?}"
    );
    assert!(first[first.len() - 1] < 2e-5, "{norms:?}");
}

#[test]
fn newton_ends_quadratically_in_stick_and_in_slip() {
    sparingly(|comm, plan| {
        let laws = [(2.0, 1.0), (0.05, 2.0), (0.0, 2.0)];
        for is_rigid in [true, false] {
            for &(friction, status) in &laws[..quick_or_full(2, 3)] {
                assert_quadratic(shear::<2>(comm, plan, is_rigid, friction)?, status);
                if quick_or_full(false, true) {
                    assert_quadratic(shear::<3>(comm, plan, is_rigid, friction)?, status);
                }
            }
        }
        Ok(())
    });
}
