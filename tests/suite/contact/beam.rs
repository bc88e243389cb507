//! A double cantilever beam, whose crack grows in mode I.

use approx::assert_relative_eq;
use halofem::fem::{Model, Region};
use halofem::mechanics::{Bilinear, Orthotropic, Solid};
use halofem::mesh::Entities;
use halofem::solve::{LoadPath, Solver};

use super::*;

#[test]
fn a_crack_grows_as_beam_theory_says() {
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
                y == 0.0 && x <= 30.0
            })?
            .with_group("bond", Entities::Facets, |[x, y, _]| y == 0.0 && x >= 30.0)?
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

        let (mut curve, mut work) = (vec![[0.0; 3]], 0.0);
        let report = Solver::with_plan(&model, plan)?.follow(
            &LoadPath::new().leg([(d, 6.0)], 120),
            |step| {
                let (force, [last_opening, last_force, _]) =
                    (step.reaction(u, "upper end")?[1], curve[curve.len() - 1]);
                work += (step.value() - last_opening) * (force + last_force) / 2.0;
                curve.push([step.value(), force, step.integral(&bond.dissipated)?]);
                if std::env::var_os("SHOW").is_some() && comm.rank() == 0 {
                    eprintln!("{step} {:?}", curve.last());
                } // TEMP
                Ok(())
            },
        )?;
        println!("{report:?}");
        assert_relative_eq!(curve[1][0] / curve[1][1], 0.68293, max_relative = 0.01);
        let peak = curve.iter().map(|point| point[1]).fold(0.0, f64::max);
        assert!((0.96..=1.0).contains(&(peak / 2.8755)), "{peak}");
        for [opening, force, _] in curve.iter().filter(|point| point[0] >= 2.5) {
            assert_relative_eq!(*force, (16.2370 / opening).sqrt(), max_relative = 0.015);
        }
        let [_, force, dissipated] = curve[curve.len() - 1];
        assert_relative_eq!(work, force * 6.0 / 2.0 + dissipated, max_relative = 0.005);
        let halfway = curve.iter().find(|point| point[0] == 3.0).unwrap()[2];
        assert_relative_eq!(dissipated - halfway, 4.336, max_relative = 0.01);
        Ok(())
    });
}
