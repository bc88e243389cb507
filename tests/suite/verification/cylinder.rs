//! A thick cylinder of perfectly plastic steel in plane strain, whose bore is pushed outwards.

use std::f64::consts::TAU;

use halofem::Result;
use halofem::fem::{Model, Parameter, Region, State, VectorField};
use halofem::mechanics::{J2Plasticity, LinearElastic, Plastic, Solid};
use halofem::mesh::CellType::{self, Quad4, Quad9};
use halofem::mesh::MeshData;
use halofem::solve::LoadPath;

use super::figures::Tolerance::{Absolute, Percent};
use super::figures::{Run, verify};
use super::{INNER, hold_cuts, quarter_ring};
use crate::mesh::support::spread;

const BORE: f64 = 100.0;
const RIM: f64 = 200.0;
const YOUNG: f64 = 210e3;
const POISSON: f64 = 0.3;
const YIELD_STRESS: f64 = 240.0;
/// Of the axisymmetric model.
const HEIGHT: f64 = 10.0;

/// The steps to a push of 0.5, and from there to 2.
const SMALL_STEPS: [usize; 2] = [25, 15];
const HUGE_STEPS: [usize; 2] = [2, 1];

fn shear_strength() -> f64 {
    YIELD_STRESS / 3.0_f64.sqrt()
}

fn limit_pressure() -> f64 {
    2.0 * shear_strength() * (RIM / BORE).ln()
}

/// Hill's displacement of the rim and pressure, when the plastic zone has this radius.
fn hill(front: f64) -> [f64; 2] {
    let k = shear_strength();
    [
        2.0 * k * front.powi(2) * (1.0 - POISSON.powi(2)) / (YOUNG * RIM),
        k * (1.0 - (front / RIM).powi(2) + 2.0 * (front / BORE).ln()),
    ]
}

struct Cylinder {
    model: Model<2>,
    u: VectorField<2>,
    push: Parameter,
    plastic: Plastic,
}

/// At the end of a planned step.
#[derive(Clone, Copy)]
struct Reading {
    rim_shift: f64,
    pressure: f64,
    has_yielded: bool,
}

impl Cylinder {
    fn quarter(run: &Run<'_>, cell_type: CellType, n: usize, is_plain: bool) -> Result<Self> {
        let mesh = quarter_ring(run.comm, cell_type, n, [BORE, RIM])?;
        let mut cylinder = Self::of_steel(Model::new(&mesh)?, is_plain)?;
        let Self { model, u, push, .. } = &mut cylinder;
        hold_cuts(model, *u)?;
        model.fix_with(*u, INNER, |p| p.parameter(*push) / BORE * p.position())?;
        Ok(cylinder)
    }

    fn axisymmetric(run: &Run<'_>, cell_type: CellType, n: usize, is_plain: bool) -> Result<Self> {
        let mesh = spread(run.comm, || {
            let wall = MeshData::grid(cell_type, &[n, 2], &[RIM - BORE, HEIGHT])?;
            Ok(wall.map_coordinates(|[x, y, z]| [BORE + x, y, z]))
        })?;
        let mut cylinder = Self::of_steel(Model::axisymmetric(&mesh)?, is_plain)?;
        let Self { model, u, push, .. } = &mut cylinder;
        model.fix(u.component(1), "ymin", 0.0)?;
        model.fix(u.component(1), "ymax", 0.0)?;
        model.fix(u.component(0), INNER, *push)?;
        Ok(cylinder)
    }

    fn of_steel(mut model: Model<2>, is_plain: bool) -> Result<Self> {
        let (u, push) = (model.vector_field("u"), model.parameter("push"));
        let solid = match is_plain {
            true => Solid::new(u),
            false => Solid::new(u).locking_free(),
        };
        let steel = J2Plasticity::new(LinearElastic::new(YOUNG, POISSON), YIELD_STRESS, 0.0);
        let plastic = solid.add_plastic(&mut model, Region::ALL, |_| steel)?;
        Ok(Self {
            model,
            u,
            push,
            plastic,
        })
    }

    /// The uniform pressure that has the radial reactions on the bore.
    fn pressure(&self, state: &State<'_>) -> Result<f64> {
        if self.model.is_axisymmetric() {
            return Ok(state.reaction(self.u, INNER)?[0] / (TAU * BORE * HEIGHT));
        }
        // By the work in a uniform expansion, to which the cuts add nothing.
        let swept = self
            .model
            .expression(INNER, |p| -p.position().dot(p.normal()))?;
        let total = state.integral(&self.plastic.stress)?;
        Ok((total[(0, 0)] + total[(1, 1)]) / state.integral(&swept)?)
    }

    fn curve(&self, run: &Run<'_>, [early, late]: [usize; 2]) -> Result<Vec<Reading>> {
        let path = LoadPath::new()
            .leg([(self.push, 0.5)], early)
            .leg([(self.push, 2.0)], late);
        let history = self.plastic.equivalent_strain;
        let flow = self.model.expression(Region::ALL, |p| p.updated(history))?;
        let mut curve = Vec::new();
        run.solver(&self.model)?.follow(&path, |step| {
            if step.is_planned() {
                curve.push(Reading {
                    rim_shift: step.value_at(self.u, [RIM, 0.0])?[0],
                    pressure: self.pressure(step)?,
                    has_yielded: step.integral(&flow)? > 0.0,
                });
            }
            Ok(())
        })?;
        assert_eq!(curve.len(), early + late);
        Ok(curve)
    }

    fn compare_with_theory(&self, run: &Run<'_>, name: &str) -> Result<()> {
        let figure = |what: &str, value, reference, percent| {
            run.figure(
                &format!("{name}, {what}"),
                value,
                reference,
                Percent(percent),
            );
        };
        let curve = self.curve(run, SMALL_STEPS)?;
        let compliance = 2.0 * BORE.powi(2) * RIM * (1.0 - POISSON.powi(2))
            / (YOUNG * (RIM * RIM - BORE * BORE));
        let shift = 50.0 * curve[0].rim_shift / curve[0].pressure;
        figure("elastic u(b) at p = 50", shift, 50.0 * compliance, 0.01);

        let first = curve.iter().position(|at| at.has_yielded).unwrap();
        let bracket = curve[first - 1].pressure..curve[first].pressure;
        assert!(bracket.contains(&103.750), "first yield in {bracket:?}");

        for front in [125.0, 150.0, 175.0] {
            let [shift, reference] = hill(front);
            let next = curve.partition_point(|at| at.rim_shift < shift);
            let (below, above) = (curve[next - 1], curve[next]);
            let share = (shift - below.rim_shift) / (above.rim_shift - below.rim_shift);
            let pressure = below.pressure + share * (above.pressure - below.pressure);
            figure(&format!("p at c = {front}"), pressure, reference, 0.5);
        }
        let limit = last_pressure(&curve);
        figure("limit", limit, limit_pressure(), 0.1);
        let hurried = last_pressure(&self.curve(run, HUGE_STEPS)?);
        figure("limit in 3 steps", hurried, limit_pressure(), 0.1);
        assert!((hurried / limit - 1.0).abs() < 1e-4, "{hurried}, {limit}");
        Ok(())
    }
}

fn last_pressure(curve: &[Reading]) -> f64 {
    curve[curve.len() - 1].pressure
}

#[test]
fn a_plastic_cylinder_follows_hill_to_its_limit_in_steps_of_any_size() {
    verify(|run| {
        Cylinder::quarter(run, Quad9, 8, true)?.compare_with_theory(run, "quarter")?;
        Cylinder::axisymmetric(run, Quad9, 8, true)?.compare_with_theory(run, "axisymmetric")
    });
}

#[test]
fn plastic_flow_locks_only_plain_linear_cells() {
    /// The pressure at a push of 2, and its gain since 1.
    fn end(run: &Run<'_>, cylinder: &Cylinder) -> Result<[f64; 2]> {
        let curve = cylinder.curve(run, SMALL_STEPS)?;
        let (halfway, last) = (curve[curve.len() - 11].pressure, last_pressure(&curve));
        Ok([last, last - halfway])
    }
    verify(|run| {
        let [limit, gain] = end(run, &Cylinder::quarter(run, Quad4, 16, false)?)?;
        run.figure("locking-free, limit", limit, limit_pressure(), Percent(0.1));
        run.figure("locking-free, limit", limit, 192.24, Absolute(0.01));
        assert!(gain.abs() < 0.1, "it still gains {gain}");

        let [limit, _] = end(run, &Cylinder::axisymmetric(run, Quad4, 16, false)?)?;
        run.figure("axisymmetric, limit", limit, limit_pressure(), Percent(0.1));

        let [locked, gain] = end(run, &Cylinder::quarter(run, Quad4, 8, true)?)?;
        run.figure("plain, last pressure", locked, 196.9, Absolute(0.1));
        assert!(gain > 1.0, "it gains only {gain}");
        Ok(())
    });
}
