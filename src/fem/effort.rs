//! The outer forces of a state, and the work that they do.

use super::{Assembler, State};
use crate::Result;
use crate::comm::{Comm, InPlace};
use crate::plan::Plan;

/// This rank's share of a state's unknowns and parameters, each with the outer force that holds it.
#[derive(Debug)]
pub(crate) struct Effort(Vec<[f64; 2]>);

impl Effort {
    /// For a state that is no equilibrium, whose forces nothing holds.
    pub fn without_forces(self) -> Self {
        Self(self.0.iter().map(|&[value, _]| [value, 0.0]).collect())
    }

    /// The work of its own forces and of a later state's on the way there. Collective.
    pub fn works_until(&self, later: &Self, comm: &Comm) -> Result<[f64; 2]> {
        let moved = (self.0.iter().zip(&later.0)).filter(|(from, to)| from[0] != to[0]);
        let mut works = moved.fold([0.0; 2], |[first, last], (from, to)| {
            let way = to[0] - from[0];
            [first + from[1] * way, last + to[1] * way]
        });
        comm.all_reduce(InPlace, &mut works).run()?;
        Ok(works)
    }
}

impl State<'_> {
    /// At an equilibrium, the loads and reactions are the forces of the other terms. Collective.
    pub(crate) fn effort(&self) -> Result<Effort> {
        let count = self.assembler.borrow().parameters.len();
        let on_parameters = self.total(|accounts| &accounts.on_parameters, count)?;
        let assembler = &mut **self.assembler.borrow_mut();
        let mut residual = vec![0.0; assembler.plan.owned_len()];
        assembler.without_loads(|all| all.residual(self.step, &mut residual))?;
        assembler.total_forces()?;
        let (fields, layout) = (assembler.context.layouts.iter(), assembler.whole.layout());
        let own = fields
            .flat_map(|field| field.range())
            .filter(|&at| layout.is_owned(at as u32))
            .map(|at| [assembler.unknowns[at], assembler.forces[at]]);
        let shared = (assembler.parameters.iter().zip(on_parameters))
            .filter(|_| layout.comm().rank() == 0)
            .map(|(&value, force)| [value, force]);
        Ok(Effort(own.chain(shared).collect()))
    }
}

impl Assembler {
    pub(crate) fn counts_dissipation(&self) -> bool {
        !self.accounts.dissipated.is_empty()
    }
}
