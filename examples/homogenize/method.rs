//! What both methods share: Newton's method on the periodic part of the field, then one linear solve
//! for each column of the effective tangent.

use halofem::petsc::{Criteria, Mat, NonlinearReport, NonlinearSystem, Snes};
use halofem::{Error, Result};

/// The relative error that a flux may have.
const TOLERANCE: f64 = 1e-8;

/// Each solve gains eight digits or more, so these cover any contrast.
const MOST_SOLVES: usize = 8;

/// The equations of the periodic part under one mean gradient. All but `len` are collective.
pub trait Method: NonlinearSystem + Sized {
    /// This rank's number of unknowns.
    fn len(&self) -> usize;

    /// The solver's matrix.
    fn matrix(&mut self) -> Result<Mat>;

    /// Solves these equations or their linearisation.
    fn solve(
        snes: &mut Snes,
        system: &mut Equations<Self>,
        x: &mut [f64],
        until: Criteria,
    ) -> Result<NonlinearReport>;

    fn mean_flux(&mut self, x: &[f64]) -> Result<Vec<f64>>;

    /// Shows the node and the component of each unknown, in order.
    fn visit_unknowns(&mut self, visit: impl FnMut([usize; 3], usize)) -> Result<()>;

    // The rest is about the state of the latest Jacobian.

    fn multiply(&mut self, change: &[f64], product: &mut [f64]) -> Result<()>;

    /// How the residual and the mean flux change with one entry of the mean gradient.
    fn response(&mut self, entry: usize) -> Result<(Vec<f64>, Vec<f64>)>;

    /// How the mean flux changes with the periodic part.
    fn flux_change(&mut self, change: &[f64]) -> Result<Vec<f64>>;
}

/// With a `load`, the linearised equations.
pub struct Equations<'a, M> {
    pub method: &'a mut M,
    load: Option<&'a [f64]>,
}

impl<M: Method> NonlinearSystem for Equations<'_, M> {
    fn residual(&mut self, x: &[f64], f: &mut [f64]) -> Result<()> {
        let Some(load) = self.load else {
            return self.method.residual(x, f);
        };
        self.method.multiply(x, f)?;
        f.iter_mut().zip(load).for_each(|(f, load)| *f += load);
        Ok(())
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        match self.load {
            Some(_) => Ok(()),
            None => self.method.jacobian(x, matrix),
        }
    }
}

pub struct Effective {
    pub periodic_part: Vec<f64>,
    pub mean_flux: Vec<f64>,
    /// Its derivative by the mean gradient, column by column.
    pub tangent: Vec<Vec<f64>>,
}

fn norm(entries: &[f64]) -> f64 {
    entries
        .iter()
        .map(|entry| entry * entry)
        .sum::<f64>()
        .sqrt()
}

/// Solves until the residual is small beside the flux of the solution itself, and returns that flux with
/// the Newton and Krylov iterations. The flux of a uniform gradient can be larger by the whole contrast,
/// and only tells the size of rounding. Collective.
fn converge<M: Method>(
    snes: &mut Snes,
    mut equations: Equations<M>,
    x: &mut [f64],
    (dims, uniform_flux): ([usize; 3], f64),
    mut flux_at: impl FnMut(&mut M, &[f64]) -> Result<Vec<f64>>,
) -> Result<(Vec<f64>, [usize; 2])> {
    // The mean flux is off by the work that the residual does on a periodic part, over the volume. For
    // a unit gradient, such a part's mean size is under a quarter of the longest side.
    let root_volume = (dims.iter().product::<usize>() as f64).sqrt();
    let scale = 4.0 * root_volume / dims.into_iter().fold(1, usize::max) as f64;
    let noise = 100.0 * f64::EPSILON * root_volume * uniform_flux;
    let (mut flux, mut iterations) = (flux_at(equations.method, x)?, [0; 2]);
    for _ in 0..MOST_SOLVES {
        let until = Criteria::default()
            .reference_norm(scale * norm(&flux))
            .noise(noise);
        let report = M::solve(snes, &mut equations, x, until)?;
        iterations = [
            iterations[0] + report.newton_iterations,
            iterations[1] + report.krylov_iterations,
        ];
        let (first, last) = (
            report.residual_norms[0],
            report.residual_norms[report.residual_norms.len() - 1],
        );
        if report.newton_iterations > 0 {
            flux = flux_at(equations.method, x)?;
        }
        if last <= TOLERANCE * scale * norm(&flux) || last > first / 2.0 {
            return Ok((flux, iterations));
        }
    }
    Err(Error::other("the flux keeps shrinking, and never settles"))
}

/// `mean` is the method's mean gradient, and `dims` its image's. Collective.
pub fn homogenise<M: Method>(
    method: &mut M,
    mean: &[f64],
    dims: [usize; 3],
    mut progress: impl FnMut(&str, [usize; 2]),
) -> Result<Effective> {
    let (mut snes, mut x) = (Snes::new(method.matrix()?)?, vec![0.0; method.len()]);
    let sizes = (dims, norm(&method.mean_flux(&x)?));
    let equations = Equations { method, load: None };
    let (mean_flux, iterations) = converge(&mut snes, equations, &mut x, sizes, M::mean_flux)?;
    progress("equilibrium", iterations);

    method.jacobian(&x, snes.matrix_mut())?;
    let mut tangent = Vec::new();
    for entry in 0..mean.len() {
        let (load, direct) = method.response(entry)?;
        // For a linear material and a mean along this entry, the answer is known already.
        let share = if mean[entry] == 0.0 {
            0.0
        } else {
            mean[entry] / norm(mean).powi(2)
        };
        let mut change = Vec::from_iter(x.iter().map(|x| share * x));
        let equations = Equations {
            method,
            load: Some(&load),
        };
        let (column, iterations) = converge(
            &mut snes,
            equations,
            &mut change,
            (dims, norm(&direct)),
            |method, change| {
                Ok(direct
                    .iter()
                    .zip(method.flux_change(change)?)
                    .map(|(a, b)| a + b)
                    .collect())
            },
        )?;
        progress(
            &format!("tangent {} of {}", entry + 1, mean.len()),
            iterations,
        );
        tangent.push(column);
    }
    Ok(Effective {
        periodic_part: x,
        mean_flux,
        tangent,
    })
}
