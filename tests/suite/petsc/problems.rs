//! Small problems made of two-node bars, and the helpers that the tests share.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::PI;

use halofem::comm::{Comm, Op};
use halofem::error::PetscError;
use halofem::petsc::{Mat, NonlinearSystem, Vector, clear_option, rigid_body_modes, set_option};
use halofem::plan::{AnyPlan, Layout, Pattern, Plan, PlanKind};
use halofem::{Error, Result};
use sprs::{CsMat, TriMat};

use crate::launch::{on_mpi, quick_or_full};

pub fn with_both_plans(body: impl Fn(&Comm, PlanKind)) {
    on_mpi(quick_or_full(&[3], &[1, 2, 3, 7]), |comm| {
        body(comm, PlanKind::Exchange);
        body(comm, PlanKind::Allreduce);
    });
}

/// Runs `body` with options such as `"-pc_type=lu -snes_monitor"`.
pub fn with_options<T>(options: &str, body: impl FnOnce() -> T) -> T {
    let pairs = options
        .split_whitespace()
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs
        .clone()
        .for_each(|(name, value)| set_option(name, value).unwrap());
    let value = body();
    pairs.for_each(|(name, _)| clear_option(name).unwrap());
    value
}

/// The largest difference on any rank; infinite if there is a NaN.
pub fn distance(comm: &Comm, a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    let gaps = a.iter().zip(b).map(|(a, b)| (a - b).abs());
    let own = gaps
        .map(|gap| if gap.is_nan() { f64::INFINITY } else { gap })
        .fold(0.0, f64::max);
    comm.all_reduce_value(own, Op::Max).unwrap()
}

/// Checks that a solve failed for this reason on all ranks alike, and says so in these words.
#[track_caller]
pub fn assert_not_converged<T: std::fmt::Debug>(
    comm: &Comm,
    result: Result<T>,
    because: &str,
    words: &str,
) {
    let error = result.unwrap_err();
    assert_eq!(comm.agree::<()>(Err(error.clone())), Err(error.clone()));
    let matches = matches!(&error, Error::Petsc(PetscError::NotConverged { reason, .. }) if reason.contains(because));
    assert!(matches && error.to_string().contains(words), "{error}");
}

type Node = [usize; 3];

/// Bars between the points of a grid, dealt out to the ranks in order.
pub struct Bars {
    pub plan: AnyPlan,
    components: usize,
    positions: Vec<[f64; 3]>,
    pub bars: Vec<[usize; 2]>,
    pattern: CsMat<f64>,
}

impl Bars {
    /// `cells` bars along the unit interval, with both ends fixed.
    pub fn chain(comm: &Comm, kind: PlanKind, cells: usize) -> Self {
        let is_fixed = |node: Node, _| node[0].is_multiple_of(cells);
        Self::new(comm, kind, [cells, 0, 0], 1, &[[1, 0, 0]], is_fixed)
    }

    /// The edges of a grid on the unit square, with its boundary fixed.
    pub fn net(comm: &Comm, kind: PlanKind, cells: usize) -> Self {
        let is_fixed =
            |node: Node, _| node[0].is_multiple_of(cells) || node[1].is_multiple_of(cells);
        Self::new(
            comm,
            kind,
            [cells, cells, 0],
            1,
            &[[1, 0, 0], [0, 1, 0]],
            is_fixed,
        )
    }

    /// A braced truss of length 1, which is plane if it has no cells along z.
    pub fn truss(
        comm: &Comm,
        kind: PlanKind,
        cells: Node,
        is_fixed: impl Fn(Node, usize) -> bool,
    ) -> Self {
        let steps: Vec<_> = (1..8)
            .map(|bits| [bits & 1, (bits >> 1) & 1, bits >> 2])
            .collect();
        Self::new(
            comm,
            kind,
            cells,
            if cells[2] == 0 { 2 } else { 3 },
            &steps,
            is_fixed,
        )
    }

    fn new(
        comm: &Comm,
        kind: PlanKind,
        cells: Node,
        components: usize,
        steps: &[Node],
        is_fixed: impl Fn(Node, usize) -> bool,
    ) -> Self {
        let [nx, ny, nz] = cells.map(|count| count + 1);
        let mut all = Vec::new();
        for from in (0..nx * ny * nz).map(|i| [i / (ny * nz), i / nz % ny, i % nz]) {
            let ends = steps
                .iter()
                .map(|step| [0, 1, 2].map(|axis| from[axis] + step[axis]));
            all.extend(
                ends.filter(|to| (0..3).all(|axis| to[axis] <= cells[axis]))
                    .map(|to| [from, to]),
            );
        }
        // Rounding down leaves rank 0 empty when there are few bars.
        let [start, end] = [0, 1].map(|next| all.len() * (comm.rank() + next) / comm.size());
        let nodes: BTreeSet<Node> = all[start..end].iter().flatten().copied().collect();
        let index: BTreeMap<Node, usize> = nodes.iter().copied().zip(0..).collect();
        let bars: Vec<_> = all[start..end]
            .iter()
            .map(|bar| bar.map(|node| index[&node]))
            .collect();

        let ids: Vec<_> = nodes
            .iter()
            .map(|[i, j, k]| ((i * ny + j) * nz + k) as u64)
            .collect();
        let unknowns = nodes
            .iter()
            .flat_map(|&node| (0..components).map(move |c| (node, c)));
        let fixed: Vec<u32> = (0..)
            .zip(unknowns)
            .filter(|&(_, (node, c))| is_fixed(node, c))
            .map(|(i, _)| i)
            .collect();
        let layout = Layout::builder(comm, &ids)
            .field(components)
            .build()
            .unwrap()
            .with_fixed(&fixed)
            .unwrap();

        let mut pattern = TriMat::new((layout.local_len(), layout.local_len()));
        for bar in &bars {
            let unknowns = || {
                bar.iter()
                    .flat_map(|node| node * components..(node + 1) * components)
            };
            unknowns().for_each(|row| {
                unknowns().for_each(|column| pattern.add_triplet(row, column, 0.0))
            });
        }
        let pattern: CsMat<f64> = pattern.to_csr();
        Self {
            plan: AnyPlan::new(kind, &layout, Some(&Pattern::from_sprs(pattern.view()))).unwrap(),
            components,
            positions: nodes
                .iter()
                .map(|node| node.map(|i| i as f64 / cells[0] as f64))
                .collect(),
            bars,
            pattern,
        }
    }

    /// A function of position and component, on the owned rows.
    pub fn sample(&self, function: impl Fn([f64; 3], usize) -> f64) -> Vector {
        let local = (0..self.plan.local_len())
            .map(|i| function(self.positions[i / self.components], i % self.components));
        let mut owned = Vector::from_plan(&self.plan).unwrap();
        self.plan
            .take_owned(&local.collect::<Vec<_>>(), &mut owned)
            .unwrap();
        owned
    }

    /// An eigenvector of a net's matrix, with `4 - 4 cos(pi h)` as its eigenvalue.
    pub fn bump(&self) -> Vector {
        self.sample(|[x, y, _], _| (PI * x).sin() * (PI * y).sin())
    }

    /// The modes of this body after it is moved by `shift` along every axis.
    pub fn rigid_body_modes(&self, shift: f64) -> Vec<Vec<f64>> {
        let [x, y, z] = [0, 1, 2].map(|axis| self.sample(|position, _| position[axis] + shift));
        let components = self.sample(|_, component| component as f64);
        let rows = (0..x.len()).map(|row| ([x[row], y[row], z[row]], components[row] as usize));
        rigid_body_modes(self.plan.comm(), self.components, rows).unwrap()
    }

    /// Assembles `entry(bar, [end, end], [component, component])`.
    pub fn assemble(
        &self,
        matrix: &mut Mat,
        entry: impl Fn([usize; 2], [usize; 2], [usize; 2]) -> f64,
    ) -> Result<()> {
        let (mut local, n) = (self.pattern.clone(), self.components);
        for &bar in &self.bars {
            for (i, j) in (0..2 * n).flat_map(|i| (0..2 * n).map(move |j| (i, j))) {
                let at = [bar[i / n] * n + i % n, bar[j / n] * n + j % n];
                local[at] += entry(bar, [i / n, j / n], [i % n, j % n]);
            }
        }
        matrix.assemble(|values| self.plan.reverse_add_matrix(local.data(), values))
    }

    /// Springs of one stiffness. In a truss they act along the bars.
    pub fn assemble_springs(&self, matrix: &mut Mat, stiffness: f64) {
        let entry = |bar: [usize; 2], ends: [usize; 2], [i, j]: [usize; 2]| {
            let along =
                [0, 1, 2].map(|axis| self.positions[bar[1]][axis] - self.positions[bar[0]][axis]);
            let share = along[i] * along[j] / along.iter().map(|x| x * x).sum::<f64>();
            let sign = if ends[0] == ends[1] { 1.0 } else { -1.0 };
            sign * stiffness * if self.components == 1 { 1.0 } else { share }
        };
        self.assemble(matrix, entry).unwrap();
    }

    /// The matrix of unit springs, marked as symmetric.
    pub fn stiffness(&self) -> Mat {
        let mut matrix = Mat::from_plan(&self.plan).unwrap();
        matrix.set_symmetric(true).unwrap();
        self.assemble_springs(&mut matrix, 1.0);
        matrix
    }
}

/// `-u'' = lambda exp(u)` on a chain, by linear elements with a lumped source.
pub struct Bratu {
    pub chain: Bars,
    pub lambda: f64,
    spacing: f64,
}

impl Bratu {
    const THETA: f64 = 3.0;

    pub fn new(comm: &Comm, kind: PlanKind, cells: usize) -> Self {
        let lambda = (Self::THETA / (Self::THETA / 4.0).cosh()).powi(2) / 2.0;
        Self {
            chain: Bars::chain(comm, kind, cells),
            lambda,
            spacing: 1.0 / cells as f64,
        }
    }

    pub fn exact(&self) -> Vector {
        let ratio = |x: f64| ((x - 0.5) * Self::THETA / 2.0).cosh() / (Self::THETA / 4.0).cosh();
        self.chain.sample(|[x, ..], _| -2.0 * ratio(x).ln())
    }

    pub fn zeros(&self) -> Vec<f64> {
        vec![0.0; self.chain.plan.owned_len()]
    }

    fn local(&self, x: &[f64]) -> Result<Vec<f64>> {
        let mut u = vec![0.0; self.chain.plan.local_len()];
        self.chain.plan.scatter_forward(x, &mut u).map(|()| u)
    }

    fn source(&self, u: f64) -> f64 {
        self.lambda * u.exp() * self.spacing / 2.0
    }
}

impl NonlinearSystem for Bratu {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        let u = self.local(x)?;
        let mut force = vec![0.0; u.len()];
        for (a, b) in self.chain.bars.iter().flat_map(|&[a, b]| [(a, b), (b, a)]) {
            force[a] += (u[a] - u[b]) / self.spacing - self.source(u[a]);
        }
        self.chain.plan.reverse_add(&force, f)
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        let u = self.local(x)?;
        self.chain.assemble(matrix, |bar, [a, b], _| match a == b {
            true => 1.0 / self.spacing - self.source(u[bar[a]]),
            false => -1.0 / self.spacing,
        })
    }
}

/// Uncoupled equations, one on each rank. The function gives a value and its slope.
pub struct Scalar<F>(pub F);

/// The matrix for a [`Scalar`] system.
pub fn one_row_each(comm: &Comm, kind: PlanKind) -> Mat {
    let layout = Layout::from_ids(comm, &[comm.rank() as u64]).unwrap();
    let pattern = Pattern::from_sprs(CsMat::<f64>::eye(1).view());
    Mat::from_plan(&AnyPlan::new(kind, &layout, Some(&pattern)).unwrap()).unwrap()
}

impl<F: FnMut(f64) -> (f64, f64)> NonlinearSystem for Scalar<F> {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        f[0] = self.0(x[0]).0;
        Ok(())
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        matrix.assemble(|values| {
            values[0] = self.0(x[0]).1;
            Ok(())
        })
    }
}

/// A system made of two closures around another.
pub struct Wrapped<'a, S, R, J>(pub &'a mut S, pub R, pub J);

pub fn wrap<S, R, J>(system: &mut S, residual: R, jacobian: J) -> Wrapped<'_, S, R, J>
where
    R: FnMut(&mut S, &[f64], &mut [f64]) -> Result<()>,
    J: FnMut(&mut S, &[f64], &mut Mat) -> Result<()>,
{
    Wrapped(system, residual, jacobian)
}

impl<S, R, J> NonlinearSystem for Wrapped<'_, S, R, J>
where
    R: FnMut(&mut S, &[f64], &mut [f64]) -> Result<()>,
    J: FnMut(&mut S, &[f64], &mut Mat) -> Result<()>,
{
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        self.1(self.0, x, f)
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        self.2(self.0, x, matrix)
    }
}
