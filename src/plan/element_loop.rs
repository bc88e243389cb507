//! Residuals and Jacobians from a kernel of one element at a time.

use std::sync::{Mutex, MutexGuard};

use super::interface::Sealed;
use super::{AnyPlan, Batch, ElementMap, Elements, ExchangePlan, Layout, Pattern, Plan, check};
use crate::Result;
use crate::comm::Comm;

/// Does all that a solver's callback needs around a kernel: the forward scatter, the loop over the
/// elements on the current `rayon` pool, and the reverse add.
///
/// A kernel gets an element, the values of its unknowns in the order that [`Elements`] describes,
/// and an output of zeros. It must not communicate or start `rayon` jobs. A panic in it becomes an
/// error, and a NaN makes SNES shorten its step. The bits do not depend on the number of threads.
///
/// All methods take `&self`, so that a solver's two closures can share the loop.
///
/// ```
/// use halofem::plan::{ElementLoop, Elements, ExchangePlan, Layout, Pattern, Plan};
///
/// let ranks = halofem::comm::Threads::new(2).run(|comm| -> halofem::Result<()> {
///     // Both ranks have node 20.
///     let layout = Layout::from_ids(comm, [&[10, 20], &[20, 30]][comm.rank()])?;
///     let cells = [Elements::new(layout.fields()[0], 2, [0, 1])];
///     let plan = ExchangePlan::new(&layout, Some(&Pattern::from_elements(&cells)))?;
///     let bars = ElementLoop::new(&plan, &cells)?;
///     let x = vec![1.5; plan.owned_len()];
///     let (mut owned, mut local) = (x.clone(), [0.0; 2]);
///     bars.residual(&x, &mut owned, |_, u, r| r.copy_from_slice(u))?;
///     plan.scatter_forward(&owned, &mut local)?;
///     assert_eq!(local, [[1.5, 3.0], [3.0, 1.5]][comm.rank()]);
///     Ok(())
/// });
/// assert!(ranks.iter().all(Result::is_ok));
/// ```
#[derive(Debug)]
pub struct ElementLoop {
    comm: Comm,
    state: Mutex<State>,
}

/// Names an element for its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ElementIndex {
    /// The position of its set in the list that the loop was made from.
    pub set: usize,
    /// Its position in that set.
    pub index: usize,
}

#[derive(Debug)]
struct State {
    plan: AnyPlan,
    map: ElementMap,
    inputs: Inputs,
    prescribed: Vec<(u32, f64)>,
    /// A local vector.
    forces: Vec<f64>,
    workers: Vec<Worker>,
}

#[derive(Debug)]
struct Inputs {
    sets: Vec<Elements>,
    /// A local vector.
    unknowns: Vec<f64>,
}

#[derive(Clone, Debug)]
struct Worker {
    input: Vec<f64>,
    output: Vec<f64>,
}

impl ElementLoop {
    /// For elements whose couplings are all in the plan's pattern. Collective.
    pub fn new(plan: &dyn Plan, sets: &[Elements]) -> Result<Self> {
        Ok(Self {
            comm: plan.comm().clone(),
            state: Mutex::new(State::new(
                plan.to_any(),
                ElementMap::new(plan, sets)?,
                sets,
            )),
        })
    }

    /// The plan, as of the last [`update`](Self::update).
    pub fn plan(&self) -> Result<AnyPlan> {
        Ok(self.lock()?.plan.clone())
    }

    /// Goes over to other elements, and [updates](Plan::update) the plan to their couplings.
    /// Prescribed values are kept, and reach the new ghosts too. Collective.
    pub fn update(&self, layout: &Layout, sets: &[Elements]) -> Result<()> {
        let state = &mut *self.lock()?;
        let plan = state
            .plan
            .update(layout, Some(&Pattern::from_elements(sets)))?;
        let mut kept = state.prescribed.clone();
        kept.retain(|&(unknown, _)| {
            let old = state.plan.layout().and_then(|old| old.natural_id(unknown));
            (unknown as usize) < layout.local_len() && old == layout.natural_id(unknown)
        });
        let prescribed = plan.shared().spread_prescribed(&kept)?;
        let map = state.map.update(&plan, sets)?;
        *state = State {
            prescribed,
            ..State::new(plan, map, sets)
        };
        Ok(())
    }

    /// Sets the values of fixed local unknowns, as [`Layout::spread_prescribed`] spreads them. Those
    /// that no rank lists read as 0. Collective.
    pub fn prescribe(&self, values: &[(u32, f64)]) -> Result<()> {
        let mut state = self.lock()?;
        state.prescribed = state.plan.shared().spread_prescribed(values)?;
        Ok(())
    }

    /// The local vector for the owned rows `x`, with the prescribed values. Collective.
    pub fn local(&self, x: &[f64]) -> Result<Vec<f64>> {
        let mut state = self.lock()?;
        state.load(x)?;
        Ok(state.inputs.unknowns.clone())
    }

    /// Shows each element its unknowns at the owned rows `x`, in order and on this thread: to commit
    /// history after a step, or to sum an energy. Collective.
    pub fn for_each(&self, x: &[f64], mut visit: impl FnMut(ElementIndex, &[f64])) -> Result<()> {
        let state = &mut *self.lock()?;
        state.load(x)?;
        for (set, elements) in state.inputs.sets.iter().enumerate() {
            for element in (0..elements.len()).map(|index| ElementIndex { set, index }) {
                visit(
                    element,
                    state.inputs.gather(element, &mut state.workers[0].input),
                );
            }
        }
        Ok(())
    }

    /// Sets `residual` to the sum of the kernel's element vectors at the owned rows `x`. Collective.
    pub fn residual(
        &self,
        x: &[f64],
        residual: &mut [f64],
        kernel: impl Fn(ElementIndex, &[f64], &mut [f64]) + Sync,
    ) -> Result<()> {
        self.lock()?.residual(x, residual, kernel)
    }

    /// The same sum as a local vector, whose fixed unknowns have their reactions. Every copy of an
    /// unknown has the total, so count those that [`Layout::unfixed`] owns. Collective.
    pub fn reactions(
        &self,
        x: &[f64],
        kernel: impl Fn(ElementIndex, &[f64], &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let state = &mut *self.lock()?;
        let mut owned = vec![0.0; state.plan.owned_len()];
        self.comm.agree(state.residual(x, &mut owned, kernel))?;
        let plan = match state.plan.layout() {
            Some(layout) => ExchangePlan::new(layout.unfixed()?, None)?.to_any(),
            None => state.plan.clone(),
        };
        let (mut totals, mut local) = (vec![0.0; plan.owned_len()], state.forces.clone());
        plan.reverse_add(&local, &mut totals)?;
        plan.scatter_forward(&totals, &mut local)?;
        Ok(local)
    }

    /// Sets the matrix `values` to the sum of the kernel's element matrices, each given row by row,
    /// at the owned rows `x`. Collective.
    pub fn jacobian(
        &self,
        x: &[f64],
        values: &mut [f64],
        kernel: impl Fn(ElementIndex, &[f64], &mut [f64]) + Sync,
    ) -> Result<()> {
        let state = &mut *self.lock()?;
        if let fault @ Err(_) = state.load(x) {
            return state.plan.shared().spoil_matrix(fault);
        }
        state
            .map
            .assemble_matrix(values, &mut state.workers, |worker, batch, sink| {
                state
                    .inputs
                    .run(worker, batch, 2, &kernel, |at, matrix| sink.add(at, matrix));
            })
    }

    fn lock(&self) -> Result<MutexGuard<'_, State>> {
        use std::sync::TryLockError::{Poisoned, WouldBlock};
        match self.state.try_lock() {
            Ok(state) => Ok(state),
            // Only scratch space was being written.
            Err(Poisoned(state)) => Ok(state.into_inner()),
            Err(WouldBlock) => {
                let why = "it is already running, on another thread or around this kernel";
                Err(check::invalid(&self.comm, "element loop", why))
            }
        }
    }
}

impl State {
    fn new(plan: AnyPlan, map: ElementMap, sets: &[Elements]) -> Self {
        let used = sets.iter().filter(|set| set.len() > 0);
        let size = used.map(Elements::unknowns_each).max().unwrap_or(0);
        let worker = Worker {
            input: vec![0.0; size],
            output: vec![0.0; size * size],
        };
        Self {
            map,
            inputs: Inputs {
                sets: sets.to_vec(),
                unknowns: vec![0.0; plan.local_len()],
            },
            prescribed: Vec::new(),
            forces: vec![0.0; plan.local_len()],
            workers: vec![worker; rayon::current_num_threads()],
            plan,
        }
    }

    /// Collective.
    fn load(&mut self, x: &[f64]) -> Result<()> {
        self.plan.scatter_forward(x, &mut self.inputs.unknowns)?;
        for &(unknown, value) in &self.prescribed {
            self.inputs.unknowns[unknown as usize] = value;
        }
        Ok(())
    }

    /// Leaves this rank's own terms in `forces`. Collective.
    fn residual(
        &mut self,
        x: &[f64],
        residual: &mut [f64],
        kernel: impl Fn(ElementIndex, &[f64], &mut [f64]) + Sync,
    ) -> Result<()> {
        if let fault @ Err(_) = self.load(x) {
            return self.plan.shared().spoil_reverse_add(fault);
        }
        self.map.assemble_vector(
            &mut self.forces,
            residual,
            &mut self.workers,
            |worker, batch, sink| {
                self.inputs
                    .run(worker, batch, 1, &kernel, |at, vector| sink.add(at, vector));
            },
        )
    }
}

impl Inputs {
    /// The element's values, at the front of `room`.
    #[inline]
    fn gather<'r>(&self, element: ElementIndex, room: &'r mut [f64]) -> &'r [f64] {
        let mut len = 0;
        self.sets[element.set]
            .unknowns(element.index as u32)
            .for_each(|unknown| {
                room[len] = self.unknowns[unknown];
                len += 1;
            });
        &room[..len]
    }

    /// `order` is 1 for vectors and 2 for matrices.
    #[inline]
    fn run(
        &self,
        worker: &mut Worker,
        batch: Batch<'_>,
        order: u32,
        kernel: &impl Fn(ElementIndex, &[f64], &mut [f64]),
        mut add: impl FnMut(usize, &[f64]),
    ) {
        for (at, &index) in batch.elements().iter().enumerate() {
            let (set, index) = (batch.set(), index as usize);
            let input = self.gather(ElementIndex { set, index }, &mut worker.input);
            let output = &mut worker.output[..input.len().pow(order)];
            output.fill(0.0);
            kernel(ElementIndex { set, index }, input, output);
            add(at, output);
        }
    }
}
