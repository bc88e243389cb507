//! A rejected step between deformable surfaces leaves no trace.

use approx::assert_abs_diff_eq;
use halofem::fem::{Model, State};
use halofem::mechanics::{Contact, NeoHookean, Solid};
use halofem::solve::{Cutback, LoadPath, Solver};

use super::surfaces::SIDES;
use super::*;

/// Drags a pad to and fro along a track. If asked, each step is first solved at three times its size, and
/// then rejected. Returns the results of all steps, and how often those changed the plan.
fn drag(comm: &Comm, plan: PlanKind, rejects: bool) -> halofem::Result<(Vec<f64>, usize)> {
    let parts = [
        ("lower", [evenly(0.0, 4.0, 16), vec![-0.5, 0.0]]),
        ("upper", [evenly(1.4, 2.1, 3), vec![0.0, 0.3]]),
    ];
    let mut model = Model::<2>::new(&in_stripes(comm, || boxes(&parts), 0.5)?)?;
    let (u, press, shift) = (
        model.vector_field("u"),
        model.parameter("press"),
        model.parameter("shift"),
    );
    let solid = Solid::new(u);
    solid.add(&mut model, "lower", |_| NeoHookean::new(20.0, 20.0))?;
    solid.add(&mut model, "upper", |_| NeoHookean::new(1.0, 1.0))?;
    model.fix(u, "lower ymin", [0.0; 2])?;
    model.fix(u, "upper ymax", [1.0 * shift, -1.0 * press])?;
    let contact = Contact::default().friction(0.3).gap_tolerance(1e-6);
    let touch = solid.add_contact(&mut model, SIDES, contact)?;
    let veto = add_veto(&mut model)?;
    let results = |state: &State<'_>| -> halofem::Result<Vec<f64>> {
        let mut all = state.values(u)?.into_flattened();
        all.extend(state.reaction(u, "upper ymax")?);
        all.extend(state.integral(&touch.slip)?.as_slice());
        all.extend(state.at_nodes(&touch.pressure)?);
        all.push(state.integral(&touch.dissipated)?);
        Ok(all)
    };

    let (mut solver, mut rows, mut updates) = (Solver::with_plan(&model, plan)?, Vec::new(), 0);
    solver.set_cutback(Cutback::OFF)?;
    solver.ramp(press, 0.0..=0.03, 1, |_| Ok(()))?;
    for [start, end] in [[0.0, 0.01], [0.01, 0.21], [0.21, 0.41], [0.41, 0.26]] {
        if rejects {
            let too_far =
                LoadPath::new().leg([(shift, start + 3.0 * (end - start)), (veto, 1.0)], 1);
            let message = solver.follow(&too_far, |_| Ok(())).unwrap_err().to_string();
            assert!(message.contains("not finite"), "{message}");
        }
        let path = LoadPath::new().leg([(shift, end), (veto, 0.0)], 1);
        updates += solver.follow(&path, |_| Ok(()))?.plan_updates;
        rows.extend(results(&solver.state()?)?);
    }
    Ok((rows, updates))
}

#[test]
fn a_rejected_step_takes_its_pairs_with_it() {
    in_parallel(|comm, plan| {
        let (plain, fewer) = drag(comm, plan, false)?;
        let (rejected, more) = drag(comm, plan, true)?;
        // The rejected steps had other pairs, so the plan had to be changed back.
        assert!(more > fewer, "{more} against {fewer}");
        let epsilon = if comm.size() == 1 { 0.0 } else { 1e-12 };
        assert_abs_diff_eq!(rejected[..], plain[..], epsilon = epsilon);
        Ok(())
    });
}
