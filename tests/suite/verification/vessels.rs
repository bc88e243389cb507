//! Thick tubes and spheres under inner pressure.

use std::f64::consts::PI;

use halofem::Result;
use halofem::fem::{Model, Region};
use halofem::mechanics::{LinearElastic, MooneyRivlin, Solid};
use halofem::mesh::CellType::{self, Hex8, Quad4, Quad9, Tri6};

use super::figures::Tolerance::Percent;
use super::figures::{Run, verify};
use super::{INNER, ON_X_AXIS, hold_cuts, hold_layer, in_plane, is_at, largest, quarter_ring};
use crate::launch::quick_or_full;

const RADII: [f64; 2] = [1.0, 2.0];

/// The pressure that stretches the bore of an incompressible neo-Hookean vessel by this factor, over
/// the shear modulus.
fn inflating_pressure(is_sphere: bool, inner: f64) -> f64 {
    let power = if is_sphere { 3.0 } else { 2.0 };
    let outer =
        (1.0 + (inner.powf(power) - 1.0) * (RADII[0] / RADII[1]).powf(power)).powf(power.recip());
    let primitive = |stretch: f64| match is_sphere {
        true => -2.0 / stretch - 0.5 / stretch.powi(4),
        false => stretch.ln() - 0.5 / stretch.powi(2),
    };
    primitive(inner) - primitive(outer)
}

/// With a bulk modulus of 1e4 times the shear modulus.
fn inflate<const D: usize>(run: &Run<'_>, name: &str, mut model: Model<D>) -> Result<()> {
    const SHIFT: f64 = 0.4;
    let (u, pressure) = (model.vector_field("u"), model.parameter("pressure"));
    let solid = Solid::new(u).locking_free();
    solid.add(&mut model, Region::ALL, |_| {
        MooneyRivlin::new(0.5, 0.0, 1e4)
    })?;
    solid.add_following_pressure(&mut model, INNER, |p| p.parameter(pressure))?;
    hold_cuts(&mut model, u)?;
    hold_layer(&mut model, u)?;

    let last = inflating_pressure(model.is_axisymmetric(), 1.0 + SHIFT);
    let mut solver = run.solver(&model)?;
    solver.ramp(pressure, 0.0..=last, 4, |_| Ok(()))?;
    let state = solver.state()?;
    let shift = state.value_at(u, in_plane::<D>([RADII[0], 0.0]))?[0];
    run.figure(&format!("{name}, u_x"), shift, SHIFT, Percent(0.5));
    let shift = state.value_at(u, in_plane::<D>([0.0, RADII[0]]))?[1];
    run.figure(&format!("{name}, u_y"), shift, SHIFT, Percent(0.5));
    Ok(())
}

#[test]
fn a_following_pressure_inflates_rubber_tubes_and_spheres() {
    verify(|run| {
        let ring = |cell_type| quarter_ring(run.comm, cell_type, 16, RADII);
        inflate(run, "tube, quad4", Model::<2>::new(&ring(Quad4)?)?)?;
        if quick_or_full(false, true) {
            inflate(run, "tube, hex8", Model::<3>::new(&ring(Hex8)?)?)?;
        }
        inflate(run, "sphere, quad4", Model::axisymmetric(&ring(Quad4)?)?)
    });
}

/// The nodes of the axis are off it by the rounding of a cosine, as a mesher leaves them.
fn compare_with_lame(run: &Run<'_>, cell_type: CellType) -> Result<()> {
    let (young, poisson, [a, b]) = (1000.0, 0.3, RADII);
    let mut model = Model::axisymmetric(&quarter_ring(run.comm, cell_type, 16, RADII)?)?;
    let u = model.vector_field("u");
    let solid = Solid::new(u);
    let stress = solid.add(&mut model, Region::ALL, |_| {
        LinearElastic::new(young, poisson)
    })?;
    solid.add_pressure(&mut model, INNER, |_| 1.0.into())?;
    hold_cuts(&mut model, u)?;

    let mut solver = run.solved(&model)?;
    let state = solver.state()?;
    let figure = |what, value, reference, percent| {
        let name = format!("{cell_type}, {what}");
        run.figure(&name, value, reference, Percent(percent));
    };
    let (mean, ratio) = (a.powi(3) / (b.powi(3) - a.powi(3)), (b / a).powi(3));
    let shift = mean * a / young * (1.0 - 2.0 * poisson + (1.0 + poisson) * ratio / 2.0);
    figure(
        "u at the equator",
        state.value_at(u, [a, 0.0])?[0],
        shift,
        0.05,
    );
    figure(
        "u at the pole",
        state.value_at(u, [0.0, a])?[1],
        shift,
        0.05,
    );
    for (what, place) in [
        ("outer hoop stress at the equator", [b, 0.0]),
        ("outer hoop stress at the pole", [0.0, b]),
    ] {
        figure(
            what,
            state.evaluate_at(&stress, place)?[(2, 2)],
            1.5 * mean,
            0.5,
        );
    }
    let nodal = state.at_nodes(&stress)?.into_iter();
    let pole = (model.mesh().coordinates().iter().zip(nodal))
        .filter(|(x, _)| is_at([0.0, b])(**x))
        .map(|(_, stress)| stress[(2, 2)]);
    figure(
        "the same from nodes",
        largest(run.comm, pole)?,
        1.5 * mean,
        0.5,
    );
    let lift = -state.reaction(u, ON_X_AXIS)?[1];
    figure("force on the half", lift, PI * a * a, 1e-7);
    Ok(())
}

#[test]
fn a_thick_sphere_has_lames_solution_up_to_its_axis() {
    verify(|run| {
        compare_with_lame(run, Quad9)?;
        compare_with_lame(run, Tri6)
    });
}
