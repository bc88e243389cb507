use approx::assert_abs_diff_eq;
use halofem::error::ModelError;
use halofem::expr::Scalar;
use halofem::fem::{Assembler, Model, Region};
use halofem::mesh::{CellType, Entities};

use super::faults::cause;
use super::*;
use crate::launch::on_threads;
use crate::plan::PLANS;

#[test]
fn history_moves_only_when_a_step_is_committed() {
    on_threads(&[1, 3], |comm| {
        for (cell_type, region) in [
            (CellType::Tet4, "all"),
            (CellType::Hex20, "all"),
            (CellType::Hex8, "zmax"),
        ] {
            let mut model = Model::<3>::new(&distorted_box(comm, cell_type, 2)).unwrap();
            let t = model.scalar_field("t");
            let peak = model.history("peak", region, |p| p.position()[0]).unwrap();
            model
                .update(peak, |p| p.previous(peak).max(p.value(t)))
                .unwrap();
            let guard = model
                .history("guard", region, |_| Scalar::from(0.0))
                .unwrap();
            model.update(guard, |p| (p.value(t) + 10.0).ln()).unwrap();
            model
                .energy(region, |p| p.previous(peak) * p.value(t))
                .unwrap();
            let updated = model.expression(region, |p| p.updated(peak)).unwrap();
            let mut assembler = assembler(&model);
            let mut slope = |slope: f64| {
                let mut x = zeros(&assembler);
                assembler
                    .interpolate(t, |[x, ..]| slope * x, &mut x)
                    .unwrap();
                x
            };
            let [high, middle, low, bad] = [9.0, 4.0, 2.0, -100.0].map(&mut slope);
            // The residual sums to the integral of the previous peak.
            let read = |assembler: &mut Assembler, x: &[f64]| {
                let state = assembler.at(x).unwrap();
                [
                    state.reaction(t, Region::ALL).unwrap(),
                    state.integral(&updated).unwrap(),
                ]
            };
            assert_abs_diff_eq!(
                &read(&mut assembler, &high)[..],
                &[0.5, 4.5][..],
                epsilon = 1e-13
            );
            assert_abs_diff_eq!(
                &read(&mut assembler, &middle)[..],
                &[0.5, 2.0][..],
                epsilon = 1e-13
            );
            let accepted = assembler.commit(&middle).unwrap().reaction(t, Region::ALL);
            assert_abs_diff_eq!(accepted.unwrap(), 0.5, epsilon = 1e-13);
            assert!(matches!(
                cause(assembler.commit(&bad)),
                ModelError::BadCell { .. }
            ));
            assert_abs_diff_eq!(
                &read(&mut assembler, &low)[..],
                &[2.0, 2.0][..],
                epsilon = 1e-13
            );
        }
    });
}

#[test]
fn history_is_read_on_a_part_of_its_region_and_extrapolated_to_nodes() {
    on_threads(&[1, 3], |comm| {
        for cell_type in [CellType::Quad4, CellType::Tri6, CellType::Quad8] {
            let mesh = distorted_box(comm, cell_type, 4)
                .with_group("right", Entities::Cells, |[x, ..]| x > 0.25)
                .and_then(|mesh| mesh.with_group("far", Entities::Cells, |[x, ..]| x > 0.75))
                .unwrap();
            let mut model = Model::<2>::new(&mesh).unwrap();
            model.scalar_field("unused");
            let kept = model.history("kept", "right", |p| p.position()).unwrap();
            model.update(kept, |p| p.previous(kept)).unwrap();
            let mut assembler = assembler(&model);
            let x = zeros(&assembler);
            let state = assembler.at(&x).unwrap();
            let on = |region| model.expression(region, |p| p.previous(kept)).unwrap();
            let nodal = state.at_nodes(&on("far")).unwrap();
            for &node in mesh.group("far").unwrap().nodes() {
                let position = &mesh.coordinates()[node as usize][..2];
                assert_abs_diff_eq!(nodal[node as usize].as_slice(), position, epsilon = 1e-12);
            }
            let probed = state.evaluate_at(&on("right"), [0.6, 0.3]).unwrap();
            assert_abs_diff_eq!(probed.as_slice(), &[0.6, 0.3][..], epsilon = 1e-12);
            let side = state.integral(&on("xmax")).unwrap();
            assert_abs_diff_eq!(side.as_slice(), &[1.0, 0.5][..], epsilon = 1e-12);
            for beyond in ["all", "xmin"] {
                assert!(matches!(
                    cause(state.integral(&on(beyond))),
                    ModelError::Outside { .. }
                ));
            }
        }
    });
}

#[test]
fn misused_history_is_refused() {
    let mut model = Model::<2>::new(&distorted_box(&Comm::serial(), CellType::Quad4, 2)).unwrap();
    let t = model.scalar_field("t");
    let time = model.parameter("time");
    let old = model.history("old", "all", |_| Scalar::from(0.0)).unwrap();
    let forgotten = Assembler::new(&model, PLANS[0]).map(drop);
    model.update(old, |p| p.value(t)).unwrap();
    for (result, words) in [
        (forgotten, "history \"old\" has no update"),
        (model.update(old, |p| p.value(t)), "has an update already"),
        (
            model.history("set", "all", |p| p.parameter(time)).map(drop),
            "a parameter",
        ),
        (
            model.history("first", "all", |p| p.value(t)).map(drop),
            "first value",
        ),
        (
            model.energy("all", |p| p.updated(old) * p.value(t)),
            "only results",
        ),
        (
            model.energy(Region::ALL.at_nodes(), |p| p.previous(old) * p.value(t)),
            "other quadrature points",
        ),
    ] {
        let message = cause(result).to_string();
        assert!(message.contains(words), "{message}");
    }
}
