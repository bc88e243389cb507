//! Where the energy goes: what is stored, and what is dissipated.

use super::formula::{Formula, Source};
use super::kernel::{Cells, Job, Program};
use super::quadrature::Rule;
use super::results::add_weighted;
use super::support::Context;
use super::{Assembler, Model, State};
use crate::Result;
use crate::comm::InPlace;
use crate::plan::Plan;

/// The densities that a model has asked to be counted.
#[derive(Clone, Debug, Default)]
pub(super) struct Counted {
    pub stored: Vec<Formula>,
    pub dissipated: Vec<Formula>,
}

#[derive(Debug)]
pub(super) struct Accounts {
    stored: Vec<Integrand>,
    pub dissipated: Vec<Integrand>,
    /// What the terms other than loads exert on each parameter.
    #[cfg(feature = "petsc")]
    pub on_parameters: Vec<Integrand>,
}

#[derive(Debug)]
pub(super) struct Integrand {
    program: Program,
    /// Each with its number of elements.
    parts: Vec<(Cells, u32)>,
    reads_updated: bool,
}

impl Integrand {
    /// The program has the formula's inputs.
    fn new(formula: &Formula, program: Program, context: &Context) -> Result<Self> {
        let (quadrature, mut parts) = (formula.quadrature(&context.names)?, Vec::new());
        for piece in context.pieces(&formula.region.place)? {
            let rule = Rule::new(piece.cell_type, quadrature);
            parts.push((context.cells(formula, &piece, rule)?, piece.len() as u32));
        }
        Ok(Self {
            program,
            parts,
            reads_updated: formula.uses(|source| matches!(source, Source::Updated(_))),
        })
    }
}

impl Accounts {
    pub fn new<const D: usize>(model: &Model<D>, context: &Context) -> Result<Self> {
        let compile = |formulas: &[Formula]| -> Result<_> {
            let one = |formula| Integrand::new(formula, Program::of_formula(formula)?, context);
            formulas.iter().map(one).collect()
        };
        Ok(Self {
            stored: compile(&model.counted.stored)?,
            dissipated: compile(&model.counted.dissipated)?,
            #[cfg(feature = "petsc")]
            on_parameters: (model.laws.iter())
                .filter(|law| !law.is_load && law.formula.reads_parameter)
                .map(|law| {
                    let program = Program::on_parameters(law, context.names.parameters.len())?;
                    Integrand::new(&law.formula, program, context)
                })
                .collect::<Result<_>>()?,
        })
    }
}

impl State<'_> {
    /// The energy that unloading would give back: that of the terms other than
    /// [loads](Model::load), and what is [counted as stored](Model::count_as_stored). Collective.
    pub fn stored_energy(&self) -> Result<f64> {
        let of_terms = (self.assembler.borrow_mut()).without_loads(|all| all.energy(self.step))?;
        Ok(of_terms + self.total(|accounts| &accounts.stored, 1)?[0])
    }

    /// All that is [counted as dissipated](Model::count_as_dissipated). Collective.
    pub fn dissipated_energy(&self) -> Result<f64> {
        Ok(self.total(|accounts| &accounts.dissipated, 1)?[0])
    }

    /// Collective.
    pub(super) fn total(
        &self,
        account: fn(&Accounts) -> &[Integrand],
        width: usize,
    ) -> Result<Vec<f64>> {
        let (assembler, mut sums) = (&mut **self.assembler.borrow_mut(), vec![0.0; width]);
        let accounts = assembler.accounts.clone();
        let integrands = account(&accounts);
        if self.step == super::evaluate::Step::Trial && integrands.iter().any(|it| it.reads_updated)
        {
            assembler.update_trial_history()?;
        }
        assembler.with_pass(self.step, 1, |pass, tools| {
            for Integrand { program, parts, .. } in integrands {
                for (cells, count) in parts {
                    let (all, worker) = (Vec::from_iter(0..*count), &mut tools.workers[0]);
                    let mut add = |_, points: &[f64]| add_weighted(points, &mut sums);
                    worker.run(cells, program, pass, &all, Job::Points(&mut add));
                }
            }
        });
        assembler.plan.comm().all_reduce(InPlace, &mut sums).run()?;
        Ok(sums)
    }
}

impl Assembler {
    pub(super) fn without_loads<T>(&mut self, job: impl FnOnce(&mut Self) -> T) -> T {
        self.skips_loads = true;
        let result = job(self);
        self.skips_loads = false;
        result
    }
}
