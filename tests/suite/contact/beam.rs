//! A double cantilever beam, opened in mode I up to its peak.

use approx::assert_relative_eq;
use halofem::fem::{Model, Region};
use halofem::mechanics::{Bilinear, Orthotropic, Solid};
use halofem::mesh::Entities;
use halofem::solve::{LoadPath, Solver};

use super::*;

#[test]
fn a_cracked_beam_has_the_compliance_and_the_peak_of_beam_theory() {
    sparingly(|comm, plan| {
        // 30 cells of length 1, 140 of 0.25 and 35 of 1.
        let graded = |[i, y, z]: [f64; 3]| {
            [
                i.min(30.0) + (i - 30.0).clamp(0.0, 140.0) / 4.0 + (i - 170.0).max(0.0),
                y - 1.5,
                z,
            ]
        };
        let data = || {
            Ok(MeshData::grid(CellType::Quad9, &[205, 4], &[205.0, 3.0])?.map_coordinates(graded))
        };
        let mesh = in_stripes(comm, data, 40.0)?
            .with_group("starter", Entities::Facets, |[x, y, _]| {
                y == 0.0 && x < 30.01
            })?
            .with_group("bond", Entities::Facets, |[x, y, _]| y == 0.0 && x > 29.99)?
            .with_group("upper end", Entities::BoundaryFacets, |[x, y, _]| {
                x == 0.0 && y >= 0.0
            })?
            .with_group("lower end", Entities::BoundaryFacets, |[x, y, _]| {
                x == 0.0 && y <= 0.0
            })?
            .split_along(&["starter", "bond"])?;
        let mut model = Model::<2>::new(&mesh)?;
        let (u, d) = (model.vector_field("u"), model.parameter("opening"));
        let solid = Solid::new(u).plane_stress();
        let ply = Orthotropic::new([120e3, 10.5e3, 10.5e3], [0.3; 3], [5250.0; 3]);
        solid.add(&mut model, Region::ALL, |_| ply)?;
        let bond = solid.add_cohesion(&mut model, ["bond-", "bond+"], |_| {
            Bilinear::new(1e5, 30.0, 0.26)
        })?;
        model.fix(u.component(1), "upper end", 0.5 * d)?;
        model.fix(u.component(1), "lower end", -0.5 * d)?;
        model.fix(u.component(0), "xmax", 0.0)?;

        let (mut solver, mut curve) = (Solver::with_plan(&model, plan)?, Vec::new());
        solver.follow(
            &LoadPath::new().leg([(d, 0.05)], 1).leg([(d, 2.05)], 4),
            |step| {
                curve.push([step.value(), step.reaction(u, "upper end")?[1]]);
                Ok(())
            },
        )?;
        let ([first_opening, first_force], [opening, peak]) = (curve[0], curve[curve.len() - 1]);
        assert_relative_eq!(first_opening / first_force, 0.68293, max_relative = 0.01);
        assert!((0.96..=1.0).contains(&(peak / 2.8755)), "{peak}");
        // Clapeyron's theorem holds for the secant stiffness.
        let state = solver.state()?;
        let stored = state.energy()? + state.integral(&bond.stored)?;
        assert_relative_eq!(stored, peak * opening / 2.0, max_relative = 1e-8);
        Ok(())
    });
}
