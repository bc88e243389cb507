//! Orders of convergence towards manufactured solutions, on a unit box that is bent smoothly.
//!
//! The side "xmax" carries the solution's flux, and the others its values.

use halofem::Result;
use halofem::expr::{Scalar, Tensor, Vector, derivative};
use halofem::fem::{Model, Point, Region};
use halofem::mechanics::{Conduction, NeoHookean, Solid};
use halofem::mesh::CellType::{self, *};

use super::figures::Tolerance::Absolute;
use super::figures::{Run, verify};
use crate::fem::unit_box;
use crate::launch::quick_or_full;
use crate::mesh::support::spread;

const HELD: [&str; 5] = ["xmin", "ymin", "ymax", "zmin", "zmax"];

/// Far above the degree of the squared error's leading term.
const FINE: usize = 8;

fn bent_box<const D: usize>(run: &Run<'_>, cell_type: CellType, n: usize) -> Result<Model<D>> {
    let bend = |x: [f64; 3]| {
        std::array::from_fn(|axis| {
            let phase = 1.3 * x[axis] + 2.0 * x[(axis + 1) % 3] - x[(axis + 2) % 3] + axis as f64;
            x[axis] + if axis < D { 0.08 * phase.sin() } else { 0.0 }
        })
    };
    let data = || Ok(unit_box(cell_type, n)?.map_coordinates(bend));
    Model::new(&spread(run.comm, data)?)
}

/// The plane wave of this number, and its gradient.
fn wave<const D: usize>(number: usize, x: Vector<D>) -> (Scalar, Vector<D>) {
    let k = wave_vector(number);
    let phase = k.dot(x) + 0.4 + number as f64;
    (phase.sin(), phase.cos() * k)
}

fn wave_vector<const D: usize>(number: usize) -> Vector<D> {
    Vector::from_fn(|axis, _| [2.5, -1.5, 2.0][(axis + number) % 3])
}

/// Of the side "xmax".
fn outward<const D: usize>(p: &Point<'_, D>) -> Vector<D> {
    match D {
        1 => Vector::from_fn(|_, _| 1.0),
        _ => p.normal(),
    }
}

/// Solves, and integrates the squares of the errors in the value and in the gradient.
fn norms<const D: usize>(
    run: &Run<'_>,
    model: &Model<D>,
    squares: impl FnOnce(&Point<'_, D>) -> [Scalar; 2],
) -> Result<[f64; 2]> {
    let squares = model.expression(Region::ALL.degree(FINE), |p| Vector::from(squares(p)))?;
    let integrals = run.solved(model)?.state()?.integral(&squares)?;
    Ok([integrals[0].sqrt(), integrals.sum().sqrt()])
}

fn poisson<const D: usize>(run: &Run<'_>, cell_type: CellType, n: usize) -> Result<[f64; 2]> {
    let mut model = bent_box::<D>(run, cell_type, n)?;
    let t = model.scalar_field("temperature");
    let exact = |p: &Point<'_, D>| wave(0, p.position());
    model.energy(Region::ALL, |p| {
        Conduction::isotropic(1.0).energy(p.grad(t))
    })?;
    model.load(t, Region::ALL, |p| {
        wave_vector::<D>(0).norm_squared() * exact(p).0
    })?;
    model.load(t, "xmax", |p| exact(p).1.dot(outward(p)))?;
    for side in &HELD[..2 * D - 1] {
        model.fix_with(t, side, |p| exact(p).0)?;
    }
    norms(run, &model, |p| {
        let (value, gradient) = exact(p);
        [
            (p.value(t) - value).powi(2),
            (p.grad(t) - gradient).norm_squared(),
        ]
    })
}

fn rubber<const D: usize>(run: &Run<'_>, cell_type: CellType, n: usize) -> Result<[f64; 2]> {
    // Strains reach 15 %.
    const AMPLITUDE: f64 = 0.04;
    let (mu, lambda) = (1.0, 1.5);
    let value = |x| AMPLITUDE * Vector::<D>::from_fn(|i, _| wave::<D>(i, x).0);
    let gradient = |x| AMPLITUDE * Tensor::<D>::from_fn(|i, j| wave::<D>(i, x).1[j]);
    let piola = |x| {
        let f = Tensor::identity() + gradient(x);
        mu * f + (lambda * f.determinant().ln() - mu) * f.inverse().transpose()
    };
    let divergence = |x: Vector<D>| {
        let slope = |i, j| derivative(|x| piola(x)[(i, j)], x)[j];
        Vector::<D>::from_fn(|i, _| (0..D).map(|j| slope(i, j)).sum::<Scalar>())
    };

    let mut model = bent_box::<D>(run, cell_type, n)?;
    let u = model.vector_field("u");
    Solid::new(u).add(&mut model, Region::ALL, |_| NeoHookean::new(mu, lambda))?;
    model.load(u, Region::ALL, |p| -divergence(p.position()))?;
    model.load(u, "xmax", |p| piola(p.position()) * outward(p))?;
    for side in &HELD[..2 * D - 1] {
        model.fix_with(u, side, |p| value(p.position()))?;
    }
    norms(run, &model, |p| {
        [
            (p.value(u) - value(p.position())).norm_squared(),
            (p.grad(u) - gradient(p.position())).norm_squared(),
        ]
    })
}

type Errors = fn(&Run<'_>, CellType, usize) -> Result<[f64; 2]>;

/// Each case has its cells' degree, and the divisions of the coarser of two meshes.
fn compare_rates(run: &Run<'_>, errors: Errors, cases: &[(CellType, f64, usize)]) -> Result<()> {
    for &(cell_type, degree, n) in cases {
        let (coarse, fine) = (errors(run, cell_type, n)?, errors(run, cell_type, 2 * n)?);
        for (index, (norm, order)) in [("L2", degree + 1.0), ("H1", degree)].iter().enumerate() {
            let name = format!("{cell_type} {n} to {}, {norm}", 2 * n);
            let rate = (coarse[index] / fine[index]).log2();
            run.figure(&name, rate, *order, Absolute(0.1));
        }
    }
    Ok(())
}

#[test]
fn every_cell_type_converges_at_its_order() {
    let lines = [(Line2, 1.0, 8), (Line3, 2.0, 8)];
    let faces = [
        (Tri3, 1.0, 8),
        (Tri6, 2.0, 8),
        (Quad4, 1.0, 8),
        (Quad8, 2.0, 8),
        (Quad9, 2.0, 8),
    ];
    let solids = [
        (Tet4, 1.0, 6),
        (Tet10, 2.0, 4),
        (Hex8, 1.0, 6),
        (Hex20, 2.0, 4),
        (Hex27, 2.0, 4),
        (Wedge6, 1.0, 6),
    ];
    verify(|run| {
        compare_rates(run, poisson::<1>, &lines)?;
        compare_rates(run, poisson::<2>, &faces)?;
        compare_rates(run, poisson::<3>, &solids)
    });
}

#[test]
fn finite_strain_converges_at_the_same_orders() {
    verify(|run| {
        compare_rates(run, rubber::<2>, &[(Tri6, 2.0, 8)])?;
        let solids = [(Tet10, 2.0, 3), (Hex8, 1.0, 6)];
        compare_rates(run, rubber::<3>, quick_or_full(&solids[..1], &solids))
    });
}
