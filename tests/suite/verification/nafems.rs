//! NAFEMS LE1 and LE10: a quarter of an elliptic ring, in metres and megapascals.

use std::f64::consts::FRAC_PI_4;

use halofem::Result;
use halofem::fem::{Assembler, Model, Region};
use halofem::mechanics::{LinearElastic, Solid};
use halofem::mesh::{CellType, MeshData};
use halofem::plan::Plan;

use super::figures::Tolerance::{Absolute, Percent};
use super::figures::verify;
use super::{ON_X_AXIS, ON_Y_AXIS, OUTER, hold_cuts, quarter_ring_data};
use crate::mesh::support::spread;

fn ring(cell_type: CellType, divisions: &[usize]) -> Result<MeshData> {
    quarter_ring_data(cell_type, divisions, [2.0, 1.0], [3.25, 2.75])
}

fn steel() -> LinearElastic {
    LinearElastic::new(210e3, 0.3)
}

#[test]
fn the_elliptic_membrane_has_its_stress() {
    verify(|run| {
        let mesh = spread(run.comm, || ring(CellType::Quad9, &[16, 32]))?;
        let mut model = Model::<2>::new(&mesh)?;
        let u = model.vector_field("u");
        let solid = Solid::new(u).plane_stress();
        let stress = solid.add(&mut model, Region::ALL, |_| steel())?;
        solid.add_pressure(&mut model, OUTER, |_| (-10.0).into())?;
        hold_cuts(&mut model, u)?;

        let mut solver = run.solved(&model)?;
        let (state, d) = (solver.state()?, [2.0, 0.0]);
        let at_d = state.evaluate_at(&stress, d)?;
        run.figure("LE1, σ_yy", at_d[(1, 1)], 92.7, Percent(0.5));
        run.figure("LE1, σ_zz", at_d[(2, 2)], 0.0, Absolute(1e-9));
        let shift = state.value_at(u, d)?[0];
        run.figure("LE1, u_x", shift, -1.02208e-4, Percent(0.05));
        let load = -state.reaction(u, ON_Y_AXIS)?[0];
        run.figure("LE1, load in x", load, 27.5, Absolute(1e-9));
        let load = -state.reaction(u, ON_X_AXIS)?[1];
        run.figure("LE1, load in y", load, 32.5, Absolute(1e-9));
        Ok(())
    });
}

#[test]
fn the_thick_plate_on_a_line_support_has_its_stress() {
    // The nodes are a lattice of 17 by 25 by 9.
    let on_support = |along: u32| 16 + 17 * (along + 25 * 4);
    let edges = (0..12).flat_map(|edge| [0, 2, 1].map(|node| on_support(2 * edge + node)));
    let edges: Vec<_> = edges.collect();
    verify(|run| {
        let mesh = spread(run.comm, || {
            ring(CellType::Hex27, &[8, 12, 4])?
                .map_coordinates(|[x, y, z]| [x, y, 0.6 * z])
                .with_facet_group("support", CellType::Line3, &edges)
        })?;
        let mut model = Model::<3>::new(&mesh)?;
        let u = model.vector_field("u");
        model.fix(u.component(2), "support", 0.0)?;
        let free = Assembler::new(&model, run.plan)?.plan().global_size();
        let held = 3 * mesh.global_node_count() - free;
        run.figure("LE10, held nodes", held as f64, 25.0, Absolute(0.0));

        hold_cuts(&mut model, u)?;
        model.fix(u.component(0), OUTER, 0.0)?;
        model.fix(u.component(1), OUTER, 0.0)?;
        let solid = Solid::new(u);
        let stress = solid.add(&mut model, Region::ALL, |_| steel())?;
        solid.add_pressure(&mut model, "zmax", |_| 1.0.into())?;

        let mut solver = run.solved(&model)?;
        let state = solver.state()?;
        let at_d = state.evaluate_at(&stress, [2.0, 0.0, 0.6])?;
        run.figure("LE10, σ_yy", at_d[(1, 1)], -5.38, Percent(3.0));
        run.figure("LE10, σ_yy", at_d[(1, 1)], -5.509, Absolute(1e-3));
        let (load, area) = (
            state.reaction(u, "support")?[2],
            FRAC_PI_4 * (3.25 * 2.75 - 2.0),
        );
        run.figure("LE10, load", load, area, Absolute(1e-5));
        Ok(())
    });
}
