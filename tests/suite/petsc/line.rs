//! Fields on a line, whose nodal values are exactly a parabola, with terms that can be switched on.

use halofem::Result;
use halofem::comm::Comm;
use halofem::petsc::{Mat, NonlinearSystem, Split, Vector};
use halofem::plan::{AnyPlan, Layout, Pattern, Plan, PlanKind};
use sprs::{CsMat, TriMat};

use super::problems::distance;

/// How far the errors of two nodes may differ before a contact spring joins them.
const GAP: f64 = 1e-3;

/// Every component obeys `-u'' = 2 load` between fixed ends, so that it is `load x (1 - x)`.
pub struct Line {
    pub layout: Layout,
    pub plan: AnyPlan,
    pub load: f64,
    /// Terms that vanish at the solution: between the components of a node, the cube of the error,
    /// and springs that skip a node.
    pub coupling: f64,
    pub cubic: f64,
    pub contact: f64,
    /// Whether the pattern holds the closed contacts alone, and is renewed for each Jacobian.
    pub follows_contact: bool,
    /// The size of each pattern that was made for a Jacobian.
    pub nonzero_counts: Vec<u64>,
    kind: PlanKind,
    cells: usize,
    own_cells: usize,
    nodes: Vec<u64>,
    /// The error at the last Jacobian, and the reciprocal of the matrix's diagonal.
    tangent_point: Vec<f64>,
    inverse_diagonal: Vec<f64>,
}

impl Line {
    pub fn new(comm: &Comm, kind: PlanKind, cells: usize, fields: &[usize]) -> Self {
        let [start, end] = [0, 1].map(|next| cells * (comm.rank() + next) / comm.size());
        let nodes = Vec::from_iter(start as u64..=(end + 1).min(cells) as u64);
        let builder = Layout::builder(comm, &nodes);
        let layout = fields
            .iter()
            .fold(builder, |builder, &width| builder.field(width));
        let layout = layout.build().unwrap();
        let ends = (0..nodes.len()).filter(|&node| nodes[node].is_multiple_of(cells as u64));
        let fixed: Vec<_> = ends
            .flat_map(|node| unknowns(&layout, node))
            .map(|i| i as u32)
            .collect();
        let layout = layout.with_fixed(&fixed).unwrap();
        let mut line = Self {
            plan: AnyPlan::new(kind, &layout, None).unwrap(),
            tangent_point: vec![0.0; layout.local_len()],
            layout,
            load: 1.0,
            coupling: 0.0,
            cubic: 0.0,
            contact: 0.0,
            follows_contact: false,
            nonzero_counts: Vec::new(),
            kind,
            cells,
            own_cells: end - start,
            nodes,
            inverse_diagonal: Vec::new(),
        };
        line.renew_plan();
        line
    }

    /// With a cubic term of the size of the springs' forces.
    pub fn nonlinear(comm: &Comm, kind: PlanKind, cells: usize, fields: &[usize]) -> Self {
        Self {
            cubic: 200.0 / (cells * cells) as f64,
            ..Self::new(comm, kind, cells, fields)
        }
    }

    pub fn renew_plan(&mut self) {
        let pattern = Pattern::from_sprs(self.tangent().view());
        self.plan = AnyPlan::new(self.kind, &self.layout, Some(&pattern)).unwrap();
    }

    fn local_sample(&self, function: impl Fn(f64) -> f64) -> Vec<f64> {
        let mut local = vec![0.0; self.layout.local_len()];
        for (node, &id) in self.nodes.iter().enumerate() {
            let value = function(id as f64 / self.cells as f64);
            unknowns(&self.layout, node)
                .into_iter()
                .for_each(|i| local[i] = value);
        }
        local
    }

    /// A function of position, on the owned rows.
    pub fn sample(&self, function: impl Fn(f64) -> f64) -> Vector {
        let mut owned = Vector::from_plan(&self.plan).unwrap();
        self.plan
            .take_owned(&self.local_sample(function), &mut owned)
            .unwrap();
        owned
    }

    pub fn zeros(&self) -> Vector {
        self.sample(|_| 0.0)
    }

    /// The right-hand side of the linear problem.
    pub fn forces(&self) -> Vector {
        let others = (unknowns(&self.layout, 0).len() - 1) as f64;
        let source = 2.0 / (self.cells * self.cells) as f64;
        self.sample(|x| self.load * (source + others * self.coupling * x * (1.0 - x)))
    }

    #[track_caller]
    pub fn assert_solved(&self, x: &[f64]) {
        let error = distance(
            self.plan.comm(),
            x,
            &self.sample(|x| self.load * x * (1.0 - x)),
        );
        assert!(error < 1e-7, "off by {error}");
    }

    /// The fields as "u" and "p".
    pub fn splits(&self) -> Vec<Split> {
        let named = ["u", "p"].into_iter().zip(self.layout.fields());
        named
            .map(|(name, &field)| Split::field(name, &self.plan, field).unwrap())
            .collect()
    }

    /// Visits this rank's terms as `(row, force, [(column, slope)])`, given the local error.
    fn terms(&self, error: &[f64], mut visit: impl FnMut(usize, f64, &[(usize, f64)])) {
        for cell in 0..self.own_cells {
            let [left, right] = [cell, cell + 1].map(|node| unknowns(&self.layout, node));
            for (here, there) in [(&left, &right), (&right, &left)] {
                for (&i, &j) in here.iter().zip(there) {
                    visit(i, error[i] - error[j], &[(i, 1.0), (j, -1.0)]);
                    let slope = self.cubic * error[i].powi(2) / 2.0;
                    visit(i, slope * error[i], &[(i, 3.0 * slope)]);
                    for &k in here.iter().filter(|&&k| k != i) {
                        visit(
                            i,
                            self.coupling * error[k] / 2.0,
                            &[(k, self.coupling / 2.0)],
                        );
                    }
                }
            }
            if self.contact > 0.0 && cell + 2 < self.nodes.len() {
                for (&i, j) in left.iter().zip(unknowns(&self.layout, cell + 2)) {
                    let overlap = (error[i] - error[j] - GAP).max(0.0);
                    if overlap > 0.0 || !self.follows_contact {
                        let (force, slope) =
                            (self.contact * overlap.powi(2), 2.0 * self.contact * overlap);
                        visit(i, force, &[(i, slope), (j, -slope)]);
                        visit(j, -force, &[(i, -slope), (j, slope)]);
                    }
                }
            }
        }
    }

    fn error_at(&self, x: &[f64]) -> Result<Vec<f64>> {
        let exact = self.local_sample(|x| self.load * x * (1.0 - x));
        Ok(self
            .local(x)?
            .iter()
            .zip(exact)
            .map(|(u, exact)| u - exact)
            .collect())
    }

    fn local(&self, x: &[f64]) -> Result<Vec<f64>> {
        let mut local = vec![0.0; self.layout.local_len()];
        self.plan.scatter_forward(x, &mut local).map(|()| local)
    }

    fn tangent(&self) -> CsMat<f64> {
        let mut entries = TriMat::new((self.layout.local_len(), self.layout.local_len()));
        self.terms(&self.tangent_point, |row, _, slopes| {
            slopes
                .iter()
                .for_each(|&(column, slope)| entries.add_triplet(row, column, slope))
        });
        entries.to_csr()
    }

    /// Assembles the tangent at the last Jacobian's point, which at first is the linear problem's.
    pub fn assemble(&self, matrix: &mut Mat) -> Result<()> {
        matrix.assemble(|values| self.plan.reverse_add_matrix(self.tangent().data(), values))
    }

    /// That tangent, marked as symmetric.
    pub fn matrix(&self) -> Mat {
        let mut matrix = Mat::from_plan(&self.plan).unwrap();
        matrix.set_symmetric(true).unwrap();
        self.assemble(&mut matrix).unwrap();
        matrix
    }

    pub fn no_matrix(&self) -> Mat {
        Mat::without_entries(self.plan.comm(), self.plan.owned_len()).unwrap()
    }

    /// The product with that tangent.
    pub fn multiply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        let (x, mut product) = (self.local(x)?, vec![0.0; self.layout.local_len()]);
        self.terms(&self.tangent_point, |row, _, slopes| {
            product[row] += slopes
                .iter()
                .map(|&(column, slope)| slope * x[column])
                .sum::<f64>()
        });
        self.plan.reverse_add(&product, y)
    }

    pub fn set_up_jacobi(&mut self, matrix: &Mat) -> Result<()> {
        let (rows, first) = (
            self.plan.owned_matrix(matrix.values())?,
            self.plan.owned_range().start,
        );
        let diagonal = (0..rows.rows()).map(|row| rows[[row, first as usize + row]]);
        self.inverse_diagonal = diagonal.map(f64::recip).collect();
        Ok(())
    }

    pub fn jacobi(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        (0..z.len()).for_each(|row| z[row] = self.inverse_diagonal[row] * r[row]);
        Ok(())
    }

    /// The inverse of the springs' matrix for one scalar field, by its Green's function.
    pub fn green(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        let (r, first) = (
            self.plan.comm().all_gather_vec(r)?,
            self.plan.owned_range().start as usize,
        );
        let entry =
            |i: usize, j: usize| (i.min(j) * (self.cells - i.max(j))) as f64 / self.cells as f64;
        for (i, z) in (first + 1..).zip(z) {
            *z = (1..).zip(&r).map(|(j, r)| entry(i, j) * r).sum();
        }
        Ok(())
    }
}

/// The local indices of all unknowns at a node.
fn unknowns(layout: &Layout, node: usize) -> Vec<usize> {
    let fields = layout.fields().iter();
    let of_field =
        fields.flat_map(|field| (0..field.components()).map(|c| field.index(node as u32, c)));
    of_field.map(|index| index as usize).collect()
}

impl NonlinearSystem for Line {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        let mut forces = vec![0.0; self.layout.local_len()];
        self.terms(&self.error_at(x)?, |row, force, _| forces[row] += force);
        self.plan.reverse_add(&forces, f)
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        self.tangent_point = self.error_at(x)?;
        if self.follows_contact {
            self.renew_plan();
            *matrix = Mat::from_plan(&self.plan)?;
            self.nonzero_counts.push(matrix.global_nnz());
        }
        match matrix.global_nnz() {
            0 => Ok(()),
            _ => self.assemble(matrix),
        }
    }
}
