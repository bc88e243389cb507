//! Residuals and Jacobians from a kernel of one element at a time.

use std::sync::{Mutex, MutexGuard};

use super::numbering::ABSENT;
use super::{Batch, ElementMap, Elements, Plan, check};
use crate::Result;

/// Does all that a solver's callback needs around a kernel: the forward scatter, the loop over the
/// elements on the current `rayon` pool, and the reverse add.
///
/// A kernel gets an element, the values of its unknowns in the order that [`Elements`] describes,
/// and an output of zeros. It must not communicate or start `rayon` jobs. A panic in it becomes an
/// error, and a NaN makes SNES shorten its step. The bits do not depend on the number of threads.
#[derive(Debug)]
pub struct ElementLoop {
    sets: Vec<Elements>,
    /// Locked, so that a solver's two closures can both borrow the loop.
    state: Mutex<State>,
    plan: super::AnyPlan,
}

/// Names an element for its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Element {
    /// The position of its set in the list that the loop was made from.
    pub set: usize,
    /// Its position in that set.
    pub index: usize,
}

#[derive(Debug)]
struct State {
    map: ElementMap,
    /// Local vectors.
    unknowns: Vec<f64>,
    forces: Vec<f64>,
    prescribed: Vec<(u32, f64)>,
    workers: Vec<Worker>,
}

#[derive(Clone, Debug)]
struct Worker {
    input: Vec<f64>,
    output: Vec<f64>,
}

impl ElementLoop {
    /// For elements whose couplings are all in the plan's pattern. Collective.
    pub fn new(plan: &dyn Plan, sets: &[Elements]) -> Result<Self> {
        let map = ElementMap::new(plan, sets)?;
        let size = sets.iter().map(Elements::unknowns_each).max().unwrap_or(0);
        let worker = Worker {
            input: vec![0.0; size],
            output: vec![0.0; size * size],
        };
        let state = State {
            map,
            unknowns: vec![0.0; plan.local_len()],
            forces: vec![0.0; plan.local_len()],
            prescribed: Vec::new(),
            workers: vec![worker; rayon::current_num_threads()],
        };
        Ok(Self {
            sets: sets.to_vec(),
            state: Mutex::new(state),
            plan: plan.share(),
        })
    }

    /// Sets the values of fixed local unknowns. Those that are not listed read as 0. Every rank
    /// that holds an unknown must list it. Collective.
    pub fn prescribe(&self, values: impl IntoIterator<Item = (u32, f64)>) -> Result<()> {
        let (comm, row_of) = (self.plan.comm(), &self.plan.sparsity()?.numbering.row_of);
        let values: Vec<_> = values.into_iter().collect();
        comm.agree(values.iter().try_for_each(|&(unknown, _)| {
            check::indices(comm, "local unknown", &[unknown], row_of.len())?;
            match row_of[unknown as usize] {
                ABSENT => Ok(()),
                _ => Err(check::not_fixed(comm, unknown)),
            }
        }))?;
        self.lock()?.prescribed = values;
        Ok(())
    }

    /// The local vector for the owned rows `x`, with the prescribed values. Collective.
    pub fn local(&self, x: &[f64]) -> Result<Vec<f64>> {
        let mut state = self.lock()?;
        self.load(&mut state, x)?;
        Ok(state.unknowns.clone())
    }

    /// Sets `residual` to the sum of the kernel's element vectors at the owned rows `x`. Collective.
    pub fn residual(
        &self,
        x: &[f64],
        residual: &mut [f64],
        kernel: impl Fn(Element, &[f64], &mut [f64]) + Sync,
    ) -> Result<()> {
        let state = &mut *self.lock()?;
        if let fault @ Err(_) = self.load(state, x) {
            return state.map.plan.spoil_reverse_add(fault);
        }
        let State {
            map,
            unknowns,
            forces,
            workers,
            ..
        } = state;
        map.assemble_vector(forces, residual, workers, |worker, batch, sink| {
            self.run(worker, batch, unknowns, 1, &kernel, |at, vector| {
                sink.add(at, vector)
            });
        })
    }

    /// Sets the matrix `values` to the sum of the kernel's element matrices, each given row by row,
    /// at the owned rows `x`. Collective.
    pub fn jacobian(
        &self,
        x: &[f64],
        values: &mut [f64],
        kernel: impl Fn(Element, &[f64], &mut [f64]) + Sync,
    ) -> Result<()> {
        let state = &mut *self.lock()?;
        if let fault @ Err(_) = self.load(state, x) {
            return state.map.plan.spoil_matrix(fault);
        }
        let State {
            map,
            unknowns,
            workers,
            ..
        } = state;
        map.assemble_matrix(values, workers, |worker, batch, sink| {
            self.run(worker, batch, unknowns, 2, &kernel, |at, matrix| {
                sink.add(at, matrix)
            });
        })
    }

    fn lock(&self) -> Result<MutexGuard<'_, State>> {
        let why = "it is already running, on another thread or around this kernel";
        let busy = |_| check::invalid(self.plan.comm(), "element loop", why);
        self.state.try_lock().map_err(busy)
    }

    /// Collective.
    fn load(&self, state: &mut State, x: &[f64]) -> Result<()> {
        self.plan.scatter_forward(x, &mut state.unknowns)?;
        for &(unknown, value) in &state.prescribed {
            state.unknowns[unknown as usize] = value;
        }
        Ok(())
    }

    /// `order` is 1 for vectors and 2 for matrices.
    #[inline]
    fn run(
        &self,
        Worker { input, output }: &mut Worker,
        batch: Batch<'_>,
        unknowns: &[f64],
        order: u32,
        kernel: &impl Fn(Element, &[f64], &mut [f64]),
        mut add: impl FnMut(usize, &[f64]),
    ) {
        let (set, elements) = (batch.set(), &self.sets[batch.set()]);
        let size = elements.unknowns_each();
        let (input, output) = (&mut input[..size], &mut output[..size.pow(order)]);
        for (at, &element) in batch.elements().iter().enumerate() {
            let gathered = elements.unknowns(element).enumerate();
            gathered.for_each(|(slot, unknown)| input[slot] = unknowns[unknown]);
            output.fill(0.0);
            let index = element as usize;
            kernel(Element { set, index }, input, output);
            add(at, output);
        }
    }
}
