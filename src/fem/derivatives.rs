//! From a law to the tapes of its residual and its tangent.
//!
//! A cell mean `m` of `h(x)` gets a multiplier, which is the mean of the flux that does work on `m`.
//! The flux on the point inputs `x` then gains that multiplier times `∂h/∂x`. Multipliers are means
//! like any other, each of which depends only on those before it.

use super::formula::Formula;
use super::kernel::{Pass, Program};
use super::model::Law;
use crate::Result;
use crate::expr::{Function, Scalar, directional, gradient, hessian};

/// The programs' outputs are as the kernels describe them.
#[derive(Debug)]
pub(super) struct Programs {
    /// A flux has none.
    pub energy: Option<Program>,
    pub residual: Program,
    pub product: Program,
    pub tangent: Program,
}

/// A law's residual at a point, inside a trace.
struct Balance {
    /// Each channel's value and gradient.
    x: Vec<Scalar>,
    /// The factor of the variation of each.
    flux: Vec<Scalar>,
    means: Vec<Scalar>,
    integrands: Vec<Scalar>,
    /// Something that is finite only if the law is.
    check: Scalar,
    /// What `flux` is the gradient of at fixed means, if there is such a thing.
    potential: Option<Scalar>,
}

impl Programs {
    /// That of the residual, or with a second source vector of the product.
    pub fn vector(&self, pass: &Pass<'_>) -> &Program {
        if pass.sources.len() > 1 {
            &self.product
        } else {
            &self.residual
        }
    }

    pub fn new(law: &Law) -> Result<Self> {
        let formula = &law.formula;
        let (count, means) = means_and_multipliers(formula);
        let unknowns = || variables(formula).map(Scalar::input).collect();
        let derive = |outputs: &dyn Fn(Balance) -> Vec<Scalar>| -> Result<Function> {
            (formula.function).derive(|own| outputs(Balance::new(law, own, &means, unknowns())))
        };
        let residual = derive(&|b| [b.flux, vec![b.check], b.integrands].concat())?;
        let product = derive(&|b| {
            let shifted = variables(formula).chain(means.iter().copied());
            let along: Vec<_> = shifted.map(|input| Scalar::input(count + input)).collect();
            let wrt = [b.x, b.means].concat();
            let change = |of: &[Scalar]| directional(of, &wrt, &along);
            [
                change(&b.flux),
                vec![b.check],
                b.integrands.clone(),
                change(&b.integrands),
            ]
            .concat()
        })?;
        let with_changes: Vec<_> = (means.iter().copied())
            .chain(means.iter().map(|input| count + input))
            .collect();
        Ok(Self {
            energy: law
                .has_energy
                .then(|| Program::of_formula(formula))
                .transpose()?,
            residual: Program::new(&residual, count, &means)?,
            product: Program::new(&product, 2 * count, &with_changes)?.with_second_source_at(count),
            tangent: Program::new(&derive(&Balance::tangent)?, count, &means)?
                .with_symmetry(law.has_energy),
        })
    }
}

impl Program {
    /// Computes a formula's own outputs.
    pub fn of_formula(formula: &Formula) -> Result<Self> {
        Self::new(
            &formula.function,
            formula.input_count,
            &formula.mean_inputs(),
        )
    }

    /// Computes the force on each parameter, as the residual is that on the unknowns.
    #[cfg(feature = "petsc")]
    pub fn on_parameters(law: &Law, parameter_count: usize) -> Result<Self> {
        let (count, means) = means_and_multipliers(&law.formula);
        let function = law.formula.function.derive(|own| {
            let parameters = (0..parameter_count).map(Scalar::parameter).collect();
            let balance = Balance::new(law, own, &means, parameters);
            [balance.flux, balance.integrands].concat()
        })?;
        Self::new(&function, count, &means)
    }
}

/// The number of inputs with the multipliers, and those of the means and the multipliers.
fn means_and_multipliers(formula: &Formula) -> (usize, Vec<usize>) {
    let means = formula.mean_inputs();
    let count = formula.input_count + means.len();
    let all = means.into_iter().chain(formula.input_count..count);
    (count, all.collect())
}

fn variables(formula: &Formula) -> impl Iterator<Item = usize> {
    formula.fields().into_iter().flat_map(|(_, inputs)| inputs)
}

impl Balance {
    fn new(law: &Law, outputs: &[Scalar], mean_inputs: &[usize], x: Vec<Scalar>) -> Self {
        let (own, integrands) = outputs.split_at(law.formula.width());
        let means: Vec<_> = mean_inputs.iter().copied().map(Scalar::input).collect();
        let wrt = [&x, &means[..integrands.len()]].concat();
        let mut flux = vec![Scalar::from(0.0); wrt.len()];
        let add_work = |flux: &mut [Scalar], measure, factor: Scalar| {
            for (flux, slope) in flux.iter_mut().zip(gradient(measure, &wrt)) {
                *flux += factor * slope;
            }
        };
        let (check, mut potential) = match law.has_energy {
            true => {
                add_work(&mut flux, own[0], 1.0.into());
                (own[0], Some(own[0]))
            }
            false => {
                let (measures, factors) = own.split_at(own.len() / 2);
                for (&measure, &factor) in measures.iter().zip(factors) {
                    add_work(&mut flux, measure, factor);
                }
                (own.iter().sum(), None)
            }
        };
        let mut all_integrands = integrands.to_vec();
        for (mean, &integrand) in integrands.iter().enumerate().rev() {
            let multiplier = means[all_integrands.len()];
            all_integrands.push(flux[x.len() + mean]);
            add_work(&mut flux, integrand, multiplier);
            potential = potential.map(|potential| potential + multiplier * integrand);
        }
        flux.truncate(x.len());
        Self {
            x,
            flux,
            means,
            integrands: all_integrands,
            check,
            potential,
        }
    }

    fn tangent(self) -> Vec<Scalar> {
        let column = |of: &[Scalar], by: Scalar| directional(of, &[by], &[1.0.into()]);
        let mut outputs = match self.potential {
            Some(potential) => hessian(potential, &self.x),
            None => {
                let columns: Vec<_> = self.x.iter().map(|&by| column(&self.flux, by)).collect();
                let row = |row: usize| columns.iter().map(move |column| column[row]);
                (0..self.x.len()).flat_map(row).collect()
            }
        };
        for (&mean, &integrand) in self.means.iter().zip(&self.integrands) {
            outputs.extend(column(&self.flux, mean));
            outputs.extend(gradient(integrand, &[&self.x[..], &self.means].concat()));
        }
        [outputs, self.integrands].concat()
    }
}
