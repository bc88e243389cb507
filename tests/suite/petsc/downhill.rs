//! The line search on the energy, from starts at which the Hessian is indefinite.

use halofem::Result;
use halofem::petsc::{Mat, NonlinearSystem, Search, Snes};
use halofem::plan::Plan;

use super::problems::{Bars, Scalar, distance, one_row_each, with_both_plans, with_options};

/// `-u'' = LOAD sin(u)` with held ends: Euler's column at four times its buckling load.
struct Column(Bars);

const CELLS: usize = 200;
const LOAD: f64 = 39.0;
const SPACING: f64 = 1.0 / CELLS as f64;

impl Column {
    fn local(&self, x: &[f64]) -> Result<Vec<f64>> {
        let mut u = vec![0.0; self.0.plan.local_len()];
        self.0.plan.scatter_forward(x, &mut u).map(|()| u)
    }
}

impl NonlinearSystem for Column {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        let u = self.local(x)?;
        let mut force = vec![0.0; u.len()];
        for (a, b) in self.0.bars.iter().flat_map(|&[a, b]| [(a, b), (b, a)]) {
            force[a] += (u[a] - u[b]) / SPACING - LOAD * u[a].sin() * SPACING / 2.0;
        }
        self.0.plan.reverse_add(&force, f)
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        let u = self.local(x)?;
        self.0.assemble(matrix, |bar, [a, b], _| match a == b {
            true => 1.0 / SPACING - LOAD * u[bar[a]].cos() * SPACING / 2.0,
            false => -1.0 / SPACING,
        })
    }
}

#[test]
fn the_energy_search_finds_stable_states_where_newtons_method_finds_unstable_ones() {
    with_both_plans(|comm, kind| {
        let mut column = Column(Bars::chain(comm, kind, CELLS));
        let zeros = vec![0.0; column.0.plan.owned_len()];
        let mut amplitude = |search, options| {
            let mut x = column.0.sample(|[x, ..], _| 0.1 * x * (1.0 - x));
            with_options(options, || {
                let mut snes = Snes::new(column.0.stiffness())?;
                snes.matrix_mut().set_symmetric(true)?;
                snes.set_search(search)?;
                snes.solve(&mut column, &mut x)
            })
            .unwrap();
            distance(comm, &x, &zeros)
        };
        assert!(amplitude(Search::Residual, "") < 1e-9);
        assert!(amplitude(Search::Energy, "-snes_linesearch_type=bt") < 1e-9);
        for options in ["", "-pc_type=gamg"] {
            // The elastica's elliptic integral, by the arithmetic-geometric mean.
            let half = amplitude(Search::Energy, options) / 2.0;
            let (mean, _) = (0..9).fold((1.0, half.cos()), |(a, b): (f64, f64), _| {
                (a.midpoint(b), (a * b).sqrt())
            });
            let load = (std::f64::consts::PI / mean).powi(2);
            assert!((load / LOAD - 1.0).abs() < 1e-3, "{options}: {load}");
        }

        // The solver keeps the search of an option that has been cleared since.
        let mut snes = with_options("-snes_linesearch_type=basic", || {
            let mut snes = Snes::new(one_row_each(comm, kind))?;
            snes.as_raw().map(|_| snes)
        })
        .unwrap();
        snes.set_search(Search::Energy).unwrap();
        let mut x = [9.0];
        snes.solve(&mut Scalar(|x: f64| (x - 3.0, 1.0)), &mut x)
            .unwrap();
        assert!((x[0] - 3.0).abs() < 1e-12);

        let mut snes = Snes::new(one_row_each(comm, kind)).unwrap();
        snes.set_search(Search::Energy).unwrap();
        // Newton's first step leaves the domain, and then there is an energy with no bottom.
        let mut x = [9.0];
        let report = snes
            .solve(&mut Scalar(|x: f64| (x.ln(), x.recip())), &mut x)
            .unwrap();
        assert!((x[0] - 1.0).abs() < 1e-9 && report.rejected_trials > 0);
        snes.solve(&mut Scalar(|x: f64| (3.0 - x, -1.0)), &mut x)
            .unwrap();
        assert!((x[0] - 3.0).abs() < 1e-12);
        let singular = snes.solve(&mut Scalar(|_| (1.0, 0.0)), &mut x).unwrap_err();
        assert!(singular.to_string().contains("singular"), "{singular}");
    });
}
