//! Solves with bonds that break.

use approx::assert_abs_diff_eq;
use halofem::comm::Comm;
use halofem::fem::{Model, Region};
use halofem::mechanics::{Bilinear, LinearElastic, Solid};
use halofem::plan::PlanKind;
use halofem::solve::{LoadPath, Solver};
use nalgebra::Matrix3;

use super::checkpoints_support::in_folders;
use super::rank_counts;
use crate::mechanics::cohesive::{FACES, two_blocks};
use crate::plan::PLANS;

/// An elastic block hangs on a bond alone, and is pulled by its top. Its stiffness is 1000.
fn pull(comm: &Comm, plan: PlanKind, checkpoint: &std::path::Path) -> halofem::Result<()> {
    let mut model = Model::<3>::new(&two_blocks(comm, 3, Matrix3::identity()))?;
    let (u, lift) = (model.vector_field("u"), model.parameter("lift"));
    let solid = Solid::new(u);
    solid.add(&mut model, "upper", |_| LinearElastic::new(1000.0, 0.0))?;
    let bond = solid.add_cohesion(&mut model, FACES, |_| Bilinear::new(1e4, 10.0, 0.5))?;
    model.fix(u, "lower", [0.0; 3])?;
    model.fix(u, "top", [0.0 * lift, 1.0 * lift, 0.0 * lift])?;
    // The lift is the bond's opening plus the block's stretch.
    let stages = [
        [0.0505 + 0.005, 5.0, 0.25],
        [0.02525 + 0.0025, 2.5, 0.25],
        [0.07525 + 0.0025, 2.5, 0.375],
    ];
    for (stage, [end, force, dissipated]) in stages.into_iter().enumerate() {
        let mut solver = Solver::with_plan(&model, plan)?;
        if stage > 0 {
            solver.restore(checkpoint)?;
        }
        solver.follow(&LoadPath::new().leg([(lift, end)], 3), |step| {
            step.save(checkpoint)
        })?;
        let state = solver.state()?;
        assert_abs_diff_eq!(state.reaction(u, "top")?[1], force, epsilon = 1e-8);
        assert_abs_diff_eq!(state.reaction(u, Region::ALL)?[1], 0.0, epsilon = 1e-8);
        assert_abs_diff_eq!(
            state.integral(&bond.dissipated)?,
            dissipated,
            epsilon = 1e-9
        );
        state.write_vtu(checkpoint.with_extension("vtu"))?;
    }
    Ok(())
}

#[test]
fn a_bond_softens_past_its_peak_and_keeps_its_damage_in_a_checkpoint() {
    in_folders(rank_counts(), |comm, folder| {
        for plan in PLANS {
            pull(comm, plan, &folder.join("bond")).unwrap();
        }
    });
}
