//! Cook's membrane at finite strain, with a hand-written kernel on bilinear cells.

use std::collections::BTreeMap;
use std::time::Duration;

use halofem::comm::{Comm, Threads};
use halofem::plan::{
    AnyPlan, ElementIndex, ElementLoop, Elements, Layout, Pattern, Plan, PlanKind,
};
use nalgebra::{Matrix2, Matrix2x4};
use num_complex::Complex64;

use super::{PLANS, corners, localise};
use crate::launch::on_both;

/// Cells along each side.
pub const N: u64 = 8;

pub struct Membrane {
    pub ids: Vec<u64>,
    pub connectivity: Vec<u32>,
    pub layout: Layout,
    pub plan: AnyPlan,
    pub cells: ElementLoop,
}

fn position(id: u64) -> [f64; 2] {
    let [s, t] = [id % (N + 1), id / (N + 1)].map(|i| i as f64 / N as f64);
    [48.0 * s, 44.0 * s + t * (44.0 - 28.0 * s)]
}

impl Membrane {
    /// Neighbouring cells are on different ranks, so that most sums have several terms.
    pub fn new(comm: &Comm, kind: PlanKind) -> Self {
        let cells = (0..N * N)
            .filter(|cell| (cell % N + 2 * (cell / N)) as usize % comm.size() == comm.rank());
        let (ids, connectivity) = localise(cells.flat_map(|cell| corners(N, cell)));
        let clamped =
            (0..2 * ids.len() as u32).filter(|&unknown| ids[unknown as usize / 2] % (N + 1) == 0);
        let layout = Layout::builder(comm, &ids).field(2).build().unwrap();
        let layout = layout.with_fixed(&clamped.collect::<Vec<_>>()).unwrap();
        let sets = [Elements::new(layout.fields()[0], 4, connectivity.clone())];
        let plan = AnyPlan::new(kind, &layout, Some(&Pattern::from_elements(&sets))).unwrap();
        let cells = ElementLoop::new(&plan, &sets).unwrap();
        Self {
            ids,
            connectivity,
            layout,
            plan,
            cells,
        }
    }

    /// The internal forces of a compressible neo-Hookean cell. Complex numbers give their derivatives.
    fn forces(&self, cell: usize, u: Matrix2x4<Complex64>) -> Matrix2x4<Complex64> {
        let (shear, bulk) = (0.4225, 2.0 * 0.4225 * 1.3 / 1.2);
        let signs = Matrix2x4::new(-1.0, 1.0, 1.0, -1.0, -1.0, -1.0, 1.0, 1.0);
        let x = Matrix2x4::from_fn(|i, a| {
            position(self.ids[self.connectivity[4 * cell + a] as usize])[i]
        });
        let at = |point: nalgebra::Vector2<f64>| {
            let slopes = Matrix2x4::from_fn(|i, a| {
                signs[(i, a)] * (1.0 + signs[(1 - i, a)] * point[1 - i]) / 4.0
            });
            let jacobian = slopes * x.transpose();
            let gradients = (jacobian.try_inverse().unwrap() * slopes).map(Complex64::from);
            let f = Matrix2::identity() + u * gradients.transpose();
            let (j, trace) = (f.determinant(), f.dot(&f) + 1.0);
            let inverse_transpose = Matrix2::new(f[(1, 1)], -f[(1, 0)], -f[(0, 1)], f[(0, 0)]) / j;
            let stress = (f - inverse_transpose * (trace / 3.0)) * (shear * j.powf(-2.0 / 3.0))
                + inverse_transpose * (bulk / 2.0 * (j * j - 1.0));
            stress * gradients * Complex64::from(jacobian.determinant())
        };
        signs
            .column_iter()
            .map(|corner| at(corner / 3_f64.sqrt()))
            .sum()
    }

    pub fn residual(&self, cell: usize, u: &[f64], r: &mut [f64]) {
        let forces = self.forces(cell, Matrix2x4::from_column_slice(u).map(Complex64::from));
        r.iter_mut()
            .zip(&forces)
            .for_each(|(r, force)| *r += force.re);
    }

    pub fn tangent(&self, cell: ElementIndex, u: &[f64], k: &mut [f64]) {
        for column in 0..8 {
            let mut u = Matrix2x4::from_column_slice(u).map(Complex64::from);
            u[column].im = 1e-100;
            let forces = self.forces(cell.index, u);
            (0..8).for_each(|row| k[8 * row + column] = forces[row].im * 1e100);
        }
    }

    /// The residual of this rank's cells, on local vectors.
    pub fn local_residual(&self, u: &[f64], r: &mut [f64]) -> halofem::Result<()> {
        for (cell, nodes) in self.connectivity.chunks(4).enumerate() {
            let unknowns: [usize; 8] =
                std::array::from_fn(|at| 2 * nodes[at / 2] as usize + at % 2);
            let mut forces = [0.0; 8];
            self.residual(cell, &unknowns.map(|unknown| u[unknown]), &mut forces);
            unknowns
                .iter()
                .zip(forces)
                .for_each(|(&unknown, force)| r[unknown] += force);
        }
        Ok(())
    }

    /// The owned rows of a function of each node's id.
    pub fn sample(&self, at: impl Fn(u64) -> [f64; 2]) -> Vec<f64> {
        let local: Vec<_> = self.ids.iter().flat_map(|&id| at(id)).collect();
        let mut owned = vec![0.0; self.plan.owned_len()];
        self.plan.take_owned(&local, &mut owned).unwrap();
        owned
    }

    pub fn bent(&self) -> Vec<f64> {
        self.sample(|id| {
            let [x, y] = position(id);
            [-0.003 * x * (y - 30.0), 0.005 * x * x]
        })
    }

    /// The residual and the matrix of the bent membrane, by the unknowns' names, on every rank.
    fn assemble(&self) -> BTreeMap<(u64, Option<u64>), f64> {
        let (comm, x) = (self.layout.comm(), self.bent());
        let (mut r, mut values) = (
            x.clone(),
            vec![0.0; self.plan.sparsity().unwrap().value_count()],
        );
        self.cells
            .residual(&x, &mut r, |cell, u, r| self.residual(cell.index, u, r))
            .unwrap();
        self.cells
            .jacobian(&x, &mut values, |cell, u, k| self.tangent(cell, u, k))
            .unwrap();
        let own = self.sample(|id| [2.0 * id as f64, 2.0 * id as f64 + 1.0]);
        let names = comm.all_gather_vec(&own).unwrap();
        let vector = own.iter().zip(r).map(|(&row, value)| [row, -1.0, value]);
        let matrix = self.plan.owned_matrix(&values).unwrap();
        let entries: Vec<_> = vector
            .chain(
                matrix
                    .iter()
                    .map(|(&value, (i, j))| [own[i], names[j], value]),
            )
            .collect();
        let all = comm.all_gather_vec(entries.as_flattened()).unwrap();
        all.chunks(3)
            .map(|e| ((e[0] as u64, (e[1] >= 0.0).then_some(e[1] as u64)), e[2]))
            .collect()
    }
}

#[test]
fn delaying_any_rank_changes_no_bit() {
    for size in [2, 3, 7] {
        let assemble = |comm: &Comm| Membrane::new(comm, PlanKind::Exchange).assemble();
        let undisturbed = Threads::new(size).run(assemble);
        for run in 0..10 {
            let threads = Threads::new(size).delay(run % size, Duration::from_micros(200));
            assert_eq!(threads.run(assemble), undisturbed);
        }
    }
}

#[test]
fn runs_repeat_bit_for_bit_and_partitions_agree_to_rounding() {
    on_both(&[1, 2, 3, 7], |comm| {
        let serial = Membrane::new(&comm.alone().unwrap(), PlanKind::Exchange).assemble();
        for kind in PLANS {
            let membrane = Membrane::new(comm, kind);
            let first = membrane.assemble();
            assert!(first.keys().eq(serial.keys()));
            for is_matrix in [false, true] {
                let pairs = || {
                    serial
                        .iter()
                        .filter(|((_, column), _)| column.is_some() == is_matrix)
                };
                let largest = pairs().fold(0.0, |largest, (_, value)| value.abs().max(largest));
                assert!(pairs().all(|(name, value)| (first[name] - value).abs() < 1e-13 * largest));
            }
            for run in (0..10).filter(|_| kind == PlanKind::Exchange) {
                let is_late =
                    |cell: ElementIndex| cell.index == 0 && run % comm.size() == comm.rank();
                let (x, mut r) = (membrane.bent(), membrane.bent());
                let kernel = |cell: ElementIndex, u: &[f64], r: &mut [f64]| {
                    std::thread::sleep(Duration::from_millis(2 * u64::from(is_late(cell))));
                    membrane.residual(cell.index, u, r);
                };
                membrane.cells.residual(&x, &mut r, kernel).unwrap();
                let names = membrane.sample(|id| [2.0 * id as f64, 2.0 * id as f64 + 1.0]);
                assert!(
                    names
                        .iter()
                        .zip(r)
                        .all(|(&name, r)| first[&(name as u64, None)] == r)
                );
                assert_eq!(membrane.assemble(), first);
            }
        }
    });
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let n = 60;
    let cells: Vec<_> = (0..n * n)
        .flat_map(|cell| corners(n, cell))
        .map(|id| id as u32)
        .collect();
    let layout = Layout::from_ids(&Comm::serial(), &Vec::from_iter(0..(n + 1) * (n + 1))).unwrap();
    let sets = [Elements::new(layout.fields()[0], 4, cells)];
    let plan = AnyPlan::new(
        PlanKind::Exchange,
        &layout,
        Some(&Pattern::from_elements(&sets)),
    )
    .unwrap();
    let assemble = || {
        let (cells, x) = (
            ElementLoop::new(&plan, &sets).unwrap(),
            vec![0.0; plan.owned_len()],
        );
        let kernel =
            |cell: ElementIndex, _: &[f64], out: &mut [f64]| out.fill((cell.index as f64).sin());
        let (mut r, mut values) = (x.clone(), vec![0.0; plan.owned_nnz().unwrap()]);
        cells.residual(&x, &mut r, kernel).unwrap();
        cells.jacobian(&x, &mut values, kernel).unwrap();
        (r, values)
    };
    let pool = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
    };
    let [one, two, five] = [1, 2, 5].map(|threads| pool(threads).install(assemble));
    assert!(one == two && one == five);
}
