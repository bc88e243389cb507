//! Bars and membranes whose finite element solution is the exact one.

use std::f64::consts::TAU;

use approx::assert_abs_diff_eq;
use halofem::comm::Comm;
use halofem::fem::{Model, Region};
use halofem::mesh::{CellType, MeshData};
use halofem::solve::Solver;

use super::rank_counts;
use crate::fem::distorted_data;
use crate::fem::embedded::{TILTED, bar, mapped, membrane, rotate};
use crate::launch::on_mpi;

/// Three bars of length 5 meet at a height of 3, and sink under their weight to one of 2.5.
fn tripod(comm: &Comm) {
    let (ea, height) = (10.0, 2.5);
    let length = f64::hypot(4.0, height);
    // Half of each bar's weight rests on the apex.
    let weight = 2.0 * ea * (1.0 - length / 5.0) * height / length;
    let foot = |turn: f64| [4.0 * (TAU * turn).cos(), 4.0 * (TAU * turn).sin(), 0.0];
    let data = || {
        MeshData::new(vec![
            foot(0.0),
            foot(1.0 / 3.0),
            foot(2.0 / 3.0),
            [0.0, 0.0, 3.0],
        ])
        .with_cells(CellType::Line2, &[0, 3, 3, 1, 2, 3])?
        .with_node_group("feet", &[0, 1, 2])
    };
    let mesh = mapped(comm, data, |x| x);
    let mut model = Model::<3>::new(&mesh).unwrap();
    let u = model.vector_field("u");
    model
        .energy(Region::ALL, |p| {
            bar(p, u, ea) + weight / 5.0 * p.value(u)[2]
        })
        .unwrap();
    model.fix(u, "feet", [0.0; 3]).unwrap();
    let mut solver = Solver::new(&model).unwrap();
    solver.solve().unwrap();
    let state = solver.state().unwrap();
    let support = state.reaction(u, "feet").unwrap();
    assert_abs_diff_eq!(&support[..], &[0.0, 0.0, 3.0 * weight][..], epsilon = 1e-8);
    for (&id, u) in mesh.node_ids().iter().zip(state.values(u).unwrap()) {
        let sinking = if id == 3 { height - 3.0 } else { 0.0 };
        assert_abs_diff_eq!(&u[..], &[0.0, 0.0, sinking][..], epsilon = 1e-8);
    }
}

/// A tilted square is stretched by half in both directions, and pulls itself flat.
fn drum(comm: &Comm) {
    let mesh = mapped(
        comm,
        || distorted_data(CellType::Tri6, 4),
        |x| rotate(TILTED, x),
    );
    let mut model = Model::<3>::new(&mesh).unwrap();
    let u = model.vector_field("u");
    model.energy(Region::ALL, |p| membrane(p, u)).unwrap();
    for side in ["xmin", "xmax", "ymin", "ymax"] {
        model.fix_with(u, side, |p| 0.5 * p.position()).unwrap();
    }
    let mut solver = Solver::new(&model).unwrap();
    let crumpled = |x: [f64; 3]| x.map(|x| 0.5 * x + 0.02 * (5.0 * x).sin());
    solver.set_guess(u, crumpled).unwrap();
    let energy = solver.solve().unwrap().energy;
    assert_abs_diff_eq!(
        energy,
        0.5 * (4.5 + 1.5_f64.powi(-4) - 3.0),
        epsilon = 1e-10
    );
    let found = solver.state().unwrap().values(u).unwrap();
    for (x, u) in mesh.coordinates().iter().zip(found) {
        assert_abs_diff_eq!(&u[..], &x.map(|x| 0.5 * x)[..], epsilon = 1e-8);
    }
}

#[test]
fn a_truss_and_a_membrane_find_their_equilibrium() {
    on_mpi(rank_counts(), |comm| {
        tripod(comm);
        drum(comm);
    });
}
