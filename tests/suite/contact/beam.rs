//! A double cantilever beam, opened in mode I far past its peak.

use approx::assert_relative_eq;
use halofem::fem::{Model, Parameter, Region, VectorField};
use halofem::mechanics::{Bilinear, LinearElastic, Orthotropic, Solid};
use halofem::mesh::Entities;
use halofem::solve::{LoadPath, Solver};

use super::*;
use crate::folder_jobs::{on_root, run, when_launched};

struct Beam {
    solver: Solver,
    u: VectorField<2>,
    opening: Parameter,
}

impl Beam {
    /// With cells of length 1, and of a quarter of that where the crack grows, all times `coarseness`.
    fn new(comm: &Comm, plan: PlanKind, coarseness: f64) -> halofem::Result<Self> {
        let graded = |[i, y, z]: [f64; 3]| {
            let fine = (i - 30.0).clamp(0.0, 140.0);
            [i - 0.75 * fine, y - 1.5, z]
        };
        let divisions = [205.0 / coarseness, (4.0 / coarseness).max(2.0)].map(|n| n as usize);
        let data = || {
            Ok(MeshData::grid(CellType::Quad9, &divisions, &[205.0, 3.0])?.map_coordinates(graded))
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
        let (u, opening) = (model.vector_field("u"), model.parameter("opening"));
        let solid = Solid::new(u).plane_stress();
        let ply = Orthotropic::new([120e3, 10.5e3, 10.5e3], [0.3; 3], [5250.0; 3]);
        solid.add(&mut model, Region::ALL, |_| ply)?;
        solid.add_cohesion(&mut model, ["bond-", "bond+"], |_| {
            Bilinear::new(1e5, 30.0 / coarseness, 0.26)
        })?;
        model.fix(u.component(1), "upper end", 0.5 * opening)?;
        model.fix(u.component(1), "lower end", -0.5 * opening)?;
        model.fix(u.component(0), "xmax", 0.0)?;
        let solver = Solver::with_plan(&model, plan)?;
        Ok(Self { solver, u, opening })
    }

    /// The opening, the force, the work and the dissipation after each step.
    fn open(&mut self, end: f64, steps: usize) -> Vec<[f64; 4]> {
        let (path, mut rows) = (
            LoadPath::new().leg([(self.opening, end)], steps),
            Vec::new(),
        );
        let report = self.solver.follow(&path, |step| {
            let (force, ledger) = (step.reaction(self.u, "upper end")?[1], step.ledger()?);
            assert_relative_eq!(ledger.stored, force * step.value() / 2.0, epsilon = 1e-7);
            rows.push([step.value(), force, ledger.work, ledger.dissipated]);
            Ok(())
        });
        assert_eq!(report.unwrap().cutbacks, 0);
        rows
    }
}

#[test]
fn a_cracked_beam_peels_as_beam_theory_says() {
    sparingly(|comm, plan| {
        let rows = Beam::new(comm, plan, 1.0)?.open(6.0, 120);
        assert_relative_eq!(rows[0][0] / rows[0][1], 0.68293, max_relative = 0.01);
        let peak = rows.iter().map(|row| row[1]).fold(0.0, f64::max);
        assert!((0.96..=1.0).contains(&(peak / 2.8755)), "{peak}");
        for &[opening, force, work, dissipated] in &rows[49..] {
            assert_relative_eq!(force, (16.2370 / opening).sqrt(), max_relative = 0.015);
            assert_relative_eq!(
                work,
                force * opening / 2.0 + dissipated,
                max_relative = 0.005
            );
        }
        assert_relative_eq!(rows[119][3] - rows[59][3], 4.336, max_relative = 0.01);
        Ok(())
    });
}

/// One arm is lifted, which opens and shears the bond. The far end is clamped.
#[test]
fn a_path_through_mixed_modes_keeps_to_its_branch() {
    sparingly(|comm, plan| {
        let lines = |from: f64| [evenly(0.0, 20.0, 40), evenly(from, from + 1.0, 2)];
        let arms = || boxes(&[("lower", lines(-1.0)), ("upper", lines(0.0))]);
        let mesh = in_stripes(comm, arms, 7.0)?;
        let mut model = Model::<2>::new(&mesh)?;
        let (u, lift) = (model.vector_field("u"), model.parameter("lift"));
        let solid = Solid::new(u).plane_stress();
        solid.add(&mut model, Region::ALL, |_| LinearElastic::new(1e4, 0.3))?;
        let law = Bilinear::new(1e4, 3.0, 0.1).in_shear(5.0, 0.3, 2.0);
        solid.add_cohesion(&mut model, ["lower ymax", "upper ymin"], |_| law)?;
        model.fix(u, "lower xmax", [0.0; 2])?;
        model.fix(u, "upper xmax", [0.0; 2])?;
        model.fix(u.component(1), "upper xmin", lift)?;
        let (mut solver, mut lost) = (Solver::with_plan(&model, plan)?, 0.0);
        solver.follow(
            &LoadPath::new().dissipating_leg([(lift, 6.0)], 0.05, 20),
            |step| {
                let now = step.dissipated_energy()?;
                assert!(
                    step.value() >= 0.0 && (-1e-12..=0.075).contains(&(now - lost)),
                    "{step}"
                );
                lost = now;
                Ok(())
            },
        )?;
        let ledger = solver.ledger()?;
        assert!(ledger.dissipated > 0.5, "{ledger}");
        assert!(ledger.imbalance().abs() < 0.05 * ledger.work, "{ledger}");
        Ok(())
    });
}

#[test]
fn a_beam_saved_on_three_ranks_closes_and_peels_on_alike_on_two_and_five() {
    when_launched(|comm, folder, orders| {
        let (checkpoint, curve) = (folder.join("beam"), folder.join("curve.json"));
        let (coarseness, steps) = quick_or_full((5.0, 3), (1.0, 60));
        let go_on =
            |mut beam: Beam| [beam.open(0.0, 2), beam.open(3.0, 1), beam.open(6.0, steps)].concat();
        if orders == "save" {
            let mut beam = Beam::new(comm, PLANS[0], coarseness).unwrap();
            let saved = beam.open(3.0, steps)[steps - 1];
            beam.solver.save(&checkpoint).unwrap();
            let rows = go_on(beam);
            // The damage stays, so it unloads to the origin and comes back the same way.
            assert_relative_eq!(rows[0][1], saved[1] / 2.0, max_relative = 1e-4);
            assert_relative_eq!(rows[2][..], saved[..], max_relative = 1e-4);
            assert_relative_eq!(rows[steps + 2][1], 1.6450, max_relative = 0.015);
            return on_root(comm, || {
                std::fs::write(&curve, serde_json::to_vec(&rows).unwrap()).unwrap()
            });
        }
        let expected: Vec<[f64; 4]> =
            serde_json::from_slice(&std::fs::read(&curve).unwrap()).unwrap();
        let mut beam = Beam::new(comm, PLANS[comm.size() % 2], coarseness).unwrap();
        beam.solver.restore(&checkpoint).unwrap();
        assert_relative_eq!(
            go_on(beam).as_flattened(),
            expected.as_flattened(),
            max_relative = 1e-9,
            epsilon = 1e-9
        );
    });
    let folder = tempfile::tempdir().unwrap();
    run(3, folder.path(), "save");
    run(2, folder.path(), "restore");
    run(5, folder.path(), "restore");
}
