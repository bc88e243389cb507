//! Cook's membrane: a tapered panel that is clamped on the left and sheared on the right.

use halofem::Result;
use halofem::expr::{Scalar, Tensor, Vector};
use halofem::fem::{Model, Region, VectorField};
use halofem::mechanics::{LinearElastic, Material, Solid, Theory};
use halofem::mesh::CellType::{self, Hex8, Quad4, Quad9};
use halofem::mesh::MeshData;
use halofem::plan::PlanKind;

use super::figures::Tolerance::{Absolute, Percent};
use super::figures::{Run, verify, verify_on, verify_with_both_plans};
use super::{hold_layer, in_plane};
use crate::launch::quick_or_full;
use crate::mesh::support::spread;

/// Of `n` by `n` cells, with a vertical traction that grows to its value in equal steps.
struct Panel {
    cell_type: CellType,
    n: usize,
    traction: f64,
    steps: usize,
}

/// How far two points of the loaded edge rise.
struct Rise {
    middle: f64,
    corner: f64,
}

impl Panel {
    /// With a total load of 1, in one step.
    fn new(cell_type: CellType, n: usize) -> Self {
        Self {
            cell_type,
            n,
            traction: 1.0 / 16.0,
            steps: 1,
        }
    }

    fn rise<const D: usize>(
        &self,
        run: &Run<'_>,
        solid: impl Fn(VectorField<D>) -> Solid<D>,
        material: impl Material + Copy,
    ) -> Result<Rise> {
        let mesh = spread(run.comm, || {
            let grid = MeshData::grid(self.cell_type, &[self.n, self.n, 1][..D], &[1.0; D])?;
            Ok(grid.map_coordinates(|[s, t, z]| [48.0 * s, 44.0 * (s + t) - 28.0 * s * t, z]))
        })?;
        let mut model = Model::<D>::new(&mesh)?;
        let (u, traction) = (model.vector_field("u"), model.parameter("traction"));
        solid(u).add(&mut model, Region::ALL, |_| material)?;
        model.load(u, "xmax", |p| {
            p.parameter(traction) * Vector::from_fn(|axis, _| f64::from(axis == 1))
        })?;
        model.fix(u, "xmin", [0.0; D])?;
        hold_layer(&mut model, u)?;

        let mut solver = run.solver(&model)?;
        let report = solver.ramp(traction, 0.0..=self.traction, self.steps, |_| Ok(()))?;
        assert_eq!(report.cutbacks, 0);
        let state = solver.state()?;
        Ok(Rise {
            middle: state.value_at(u, in_plane::<D>([48.0, 52.0]))?[1],
            corner: state.value_at(u, in_plane::<D>([48.0, 60.0]))?[1],
        })
    }
}

#[test]
fn a_linear_panel_matches_published_deflections_and_another_code() {
    verify_with_both_plans(|run| {
        let thin = |cell_type, n| {
            let material = LinearElastic::new(1.0, 1.0 / 3.0);
            Panel::new(cell_type, n).rise(run, |u| Solid::new(u).plane_stress(), material)
        };
        let middle = thin(Quad9, 16)?.middle;
        run.figure("plane stress, quad9 16", middle, 23.96, Percent(0.1));

        let other_code = [
            (Quad4, 4, 18.2992),
            (Quad4, 8, 22.0792),
            (Quad4, 16, 23.4304),
            (Quad4, 32, 23.8176),
            (Quad9, 8, 23.9254),
            (Quad9, 16, 23.9494),
            (Quad9, 64, 23.9650),
        ];
        for &(cell_type, n, reference) in quick_or_full(&other_code[..6], &other_code) {
            let (name, rise) = (
                format!("plane stress, {cell_type} {n}"),
                thin(cell_type, n)?,
            );
            run.figure(&name, rise.middle, reference, Absolute(1e-4));
            if n == 64 {
                run.figure(
                    &format!("{name}, corner"),
                    rise.corner,
                    25.16,
                    Absolute(0.01),
                );
            }
        }

        let thick = Panel {
            traction: 6.25,
            ..Panel::new(Quad9, 32)
        };
        let rise = thick.rise::<2>(run, Solid::new, LinearElastic::new(70.0, 1.0 / 3.0))?;
        run.figure("plane strain, corner", rise.corner, 32.27, Percent(0.3));
        Ok(())
    });
}

#[test]
fn a_nearly_incompressible_panel_locks_only_on_plain_linear_cells() {
    fn middle<const D: usize>(run: &Run<'_>, cell_type: CellType, is_plain: bool) -> Result<f64> {
        let solid = |u| match is_plain {
            true => Solid::<D>::new(u),
            false => Solid::new(u).locking_free(),
        };
        let rise = Panel::new(cell_type, 16).rise(run, solid, LinearElastic::new(1.0, 0.4999))?;
        Ok(rise.middle)
    }
    verify(|run| {
        for (name, rise) in [
            ("quad4, locking-free", middle::<2>(run, Quad4, false)?),
            ("hex8, locking-free", middle::<3>(run, Hex8, false)?),
            ("quad9, plain", middle::<2>(run, Quad9, true)?),
        ] {
            run.figure(name, rise, 18.5, Percent(3.0));
        }
        for (name, rise) in [
            ("quad4, plain", middle::<2>(run, Quad4, true)?),
            ("hex8, plain", middle::<3>(run, Hex8, true)?),
        ] {
            run.figure(name, rise, 5.79, Absolute(0.01));
        }
        Ok(())
    });
}

/// The neo-Hookean solid of deal.II's code gallery.
#[derive(Clone, Copy)]
struct SplitNeoHookean {
    shear: f64,
    poisson: f64,
}

impl Material for SplitNeoHookean {
    const THEORY: Theory = Theory::FiniteStrain;

    fn energy(&self, f: Tensor<3>) -> Scalar {
        let (Self { shear, poisson }, j) = (*self, f.determinant());
        let bulk = 2.0 * shear * (1.0 + poisson) / (3.0 * (1.0 - 2.0 * poisson));
        shear / 2.0 * (j.powf(-2.0 / 3.0) * f.norm_squared() - 3.0)
            + bulk / 4.0 * (j * j - 1.0 - 2.0 * j.ln())
    }
}

/// The cells along each side, and the published rise with linear and with quadratic ones.
const DEAL_II: [(usize, [f64; 2]); 6] = [
    (2, [8.638, 14.30]),
    (4, [12.07, 14.65]),
    (8, [13.86, 14.71]),
    (16, [14.49, 14.73]),
    (32, [14.67, 14.74]),
    (64, [14.72, 14.74]),
];

fn compare_rubber(run: &Run<'_>, cell_type: CellType, rows: &[(usize, [f64; 2])]) -> Result<()> {
    let rubber = SplitNeoHookean {
        shear: 0.4225,
        poisson: 0.3,
    };
    for &(n, published) in rows {
        let panel = Panel {
            steps: 4,
            ..Panel::new(cell_type, n)
        };
        let rise = match cell_type.dim() {
            2 => panel.rise::<2>(run, Solid::new, rubber)?,
            _ => panel.rise::<3>(run, Solid::new, rubber)?,
        };
        let (name, reference) = (
            format!("{cell_type} {n}"),
            published[usize::from(cell_type == Quad9)],
        );
        run.figure(&name, rise.middle, reference, Absolute(0.006));
    }
    Ok(())
}

#[test]
fn a_rubber_panel_matches_the_table_of_deal_ii() {
    verify(|run| {
        compare_rubber(run, Quad4, &DEAL_II[..quick_or_full(4, 6)])?;
        compare_rubber(run, Quad9, &DEAL_II[..quick_or_full(4, 5)])?;
        compare_rubber(run, Hex8, &DEAL_II[..quick_or_full(2, 4)])
    });
}

#[test]
#[ignore = "slow"]
fn the_finest_rubber_panel_matches_the_table_of_deal_ii() {
    verify_on(&[2], &[PlanKind::Exchange], |run| {
        compare_rubber(run, Quad9, &DEAL_II[5..])
    });
}
