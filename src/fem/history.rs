//! What is kept at quadrature points between steps, and the one place where it changes.

use super::evaluate::Step;
use super::formula::Formula;
use super::kernel::{Cells, Job, Pass, Program};
use super::model::HistoryRules;
use super::names::Names;
use super::piece::Piece;
use super::plain::Request;
use super::quadrature::Rule;
use super::support::Context;
use super::term::{Code, Term, Worker};
use super::{Assembler, State};
use crate::error::ModelError;
use crate::plan::Plan;
use crate::{Error, Result};

/// Where one history of some elements lies in the array of all.
#[derive(Clone, Debug)]
pub(super) struct Store {
    /// Of the history or the kernel.
    #[cfg_attr(
        not(feature = "petsc"),
        expect(dead_code, reason = "checkpoints read it")
    )]
    pub name: String,
    pub piece: Piece,
    pub start: usize,
    /// How many numbers each element has.
    pub row_len: usize,
}

impl Store {
    /// Reserves room at `end`, and moves that on.
    pub fn new(name: &str, piece: Piece, row_len: usize, end: &mut usize) -> Self {
        let start = *end;
        *end += piece.len() * row_len;
        Self {
            name: name.into(),
            piece,
            start,
            row_len,
        }
    }

    /// Those of each history.
    pub fn all(
        names: &Names,
        rules: &[HistoryRules],
        hosts_globals: bool,
        end: &mut usize,
    ) -> Result<Vec<Vec<Self>>> {
        let stores = names.histories.iter().zip(rules).map(|(info, rules)| {
            let quadrature = info.quadrature(names);
            let pieces = Piece::all_of(&info.region.place, &names.mesh, hosts_globals)?;
            let store = |piece: Piece| {
                let points = Rule::new(piece.cell_type, quadrature).weights.len();
                Self::new(&info.name, piece, points * rules.initial.width(), end)
            };
            Ok(pieces.into_iter().map(store).collect())
        });
        stores.collect()
    }

    pub fn row(&self, cell: u32) -> std::ops::Range<usize> {
        let first = self.start + cell as usize * self.row_len;
        first..first + self.row_len
    }
}

/// A formula whose values go to a history's stores.
#[derive(Debug)]
struct Filler {
    program: Program,
    width: usize,
    parts: Vec<(Store, Cells)>,
}

impl Filler {
    fn new(formula: &Formula, history: usize, context: &Context) -> Result<Self> {
        let (stores, quadrature) = (
            &context.stores[history],
            context.names.histories[history].quadrature(&context.names),
        );
        let part = |store: &Store| {
            let rule = Rule::new(store.piece.cell_type, quadrature);
            Ok((store.clone(), context.cells(formula, &store.piece, rule)?))
        };
        Ok(Self {
            program: Program::of_formula(formula)?,
            width: formula.width(),
            parts: stores.iter().map(part).collect::<Result<_>>()?,
        })
    }

    fn fill(&self, worker: &mut Worker, pass: Pass<'_>, history: &mut [f64]) {
        self.each(worker, pass, |store, cell, points| {
            let kept = history[store.row(cell)].chunks_exact_mut(self.width);
            for (kept, point) in kept.zip(points.chunks_exact(self.width + 1)) {
                kept.copy_from_slice(&point[..self.width]);
            }
        });
    }

    /// Calls `take` with each element, and the outputs and the weight at each of its points.
    fn each(&self, worker: &mut Worker, pass: Pass<'_>, mut take: impl FnMut(&Store, u32, &[f64])) {
        for (store, cells) in &self.parts {
            let mut take = |cell, points: &[f64]| take(store, cell, points);
            worker.run(
                cells,
                &self.program,
                pass,
                &store.piece.all(),
                Job::Points(&mut take),
            );
        }
    }
}

/// All history of a model on this rank.
#[derive(Debug)]
pub(super) struct Memory {
    updates: Vec<Filler>,
    /// For each multiplier, the measure of how far it is from settled.
    excesses: Vec<Filler>,
    /// At the start and the end of the last accepted step.
    older: Vec<f64>,
    committed: Vec<f64>,
    /// What the step that is being tried starts from, once it has changed multipliers.
    augmented: Option<Vec<f64>>,
    /// At the end of the step that is being tried, once that has been asked for.
    trial: Vec<f64>,
    /// Changes whenever what a step starts from does.
    pub edition: u64,
}

impl Memory {
    pub fn new(rules: &[HistoryRules], context: &Context, len: usize) -> Result<Self> {
        let (mut committed, mut updates, mut excesses) = (vec![0.0; len], Vec::new(), Vec::new());
        let pass = Pass {
            epoch: 0,
            parameters: &vec![0.0; context.names.parameters.len()],
            sources: &[],
            previous: &[],
            updated: &[],
            paired: &[],
        };
        for (history, (rules, info)) in rules.iter().zip(&context.names.histories).enumerate() {
            let update = rules.update.as_ref().ok_or_else(|| {
                ModelError::invalid(format!("history \"{}\" has no update", info.name))
            })?;
            if let Some(excess) = &rules.excess {
                excesses.push(Filler::new(excess, history, context)?);
            }
            updates.push(Filler::new(update, history, context)?);
            Filler::new(&rules.initial, history, context)?.fill(
                &mut Worker::default(),
                pass,
                &mut committed,
            );
        }
        Ok(Self {
            updates,
            excesses,
            augmented: None,
            older: committed.clone(),
            trial: Vec::new(),
            edition: 0,
            committed,
        })
    }

    /// The history at a step's start and end.
    pub fn around(&self, step: Step) -> [&[f64]; 2] {
        match step {
            Step::Trial => [
                self.augmented.as_ref().unwrap_or(&self.committed),
                &self.trial,
            ],
            Step::Accepted => [&self.older, &self.committed],
        }
    }

    /// Replaces the history around the last accepted step.
    #[cfg(feature = "petsc")]
    pub fn restore(&mut self, [older, committed]: [Vec<f64>; 2]) {
        (self.older, self.committed, self.augmented) = (older, committed, None);
        self.edition += 1;
    }
}

impl Assembler {
    /// Ends a step at the free unknowns `x`: all history takes its updated value, from which the next
    /// step starts. On failure, as when a value is not finite, none does. Collective.
    ///
    /// Nothing else changes history for good, so a step is rejected by not committing it. Take the step's
    /// results from the state that is returned: [`at`](Self::at) now gives trials of the next.
    pub fn commit(&mut self, x: &[f64]) -> Result<State<'_>> {
        self.load_together(x)?;
        self.update_trial_history()?;
        let Memory {
            older,
            committed,
            trial,
            augmented,
            ..
        } = &mut self.history;
        std::mem::swap(older, augmented.take().as_mut().unwrap_or(committed));
        std::mem::swap(committed, trial);
        self.history.edition += 1;
        self.contacts.commit(&self.unknowns);
        Ok(State::new(self, Step::Accepted))
    }

    /// Renews the [multipliers](super::Model::augment) at the free unknowns `x`, unless they have settled.
    /// Returns whether it did, in which case the step must be solved again. Collective.
    pub fn augment(&mut self, x: &[f64]) -> Result<bool> {
        if self.history.excesses.is_empty() {
            return Ok(false);
        }
        self.load_together(x)?;
        let mut is_unsettled = false;
        self.with_pass(Step::Trial, 1, |pass, tools| {
            for excess in &tools.history.excesses {
                excess.each(&mut tools.workers[0], pass, |_, _, points| {
                    is_unsettled |= points.iter().step_by(2).any(|&excess| excess > 1.0);
                });
            }
        });
        if !self.plan.comm().any(is_unsettled)? {
            return Ok(false);
        }
        self.update_trial_history()?;
        let Memory {
            excesses,
            augmented,
            committed,
            trial,
            ..
        } = &mut self.history;
        let augmented = augmented.get_or_insert_with(|| committed.clone());
        for (store, _) in excesses.iter().flat_map(|excess| &excess.parts) {
            let all = store.start..store.row(store.piece.len() as u32).start;
            augmented[all.clone()].copy_from_slice(&trial[all]);
        }
        self.history.edition += 1;
        Ok(true)
    }

    /// Takes the multipliers back to their committed values, as a step that is given up must. Collective,
    /// but it sends no message.
    pub fn reject(&mut self) {
        self.history.edition += u64::from(self.history.augmented.take().is_some());
    }

    /// Every history's stores, and every kernel's.
    pub(super) fn stores(&self) -> impl Iterator<Item = &Store> {
        let of_kernels = self.terms.iter().filter_map(|term| match &term.code {
            Code::Plain(code) if code.store.row_len > 0 => Some(&code.store),
            _ => None,
        });
        self.context.stores.iter().flatten().chain(of_kernels)
    }

    /// Computes the history at the end of a step that led to the current unknowns. Collective.
    pub(super) fn update_trial_history(&mut self) -> Result<()> {
        if self.stores().next().is_none() {
            return Ok(());
        }
        let (comm, mut trial) = (
            self.plan.comm().clone(),
            std::mem::take(&mut self.history.trial),
        );
        trial.resize(self.history.committed.len(), 0.0);
        let filled = self.with_pass(Step::Trial, 1, |pass, tools| {
            Error::catch(comm.rank(), || {
                let worker = &mut tools.workers[0];
                for update in &tools.history.updates {
                    update.fill(worker, pass, &mut trial);
                }
                for Term { piece, code, .. } in tools.sets.terms {
                    let Code::Plain(code) = code else { continue };
                    for cell in piece.all().into_iter().filter(|_| code.store.row_len > 0) {
                        let updated = code.compute(Request::Update, cell, &pass, &mut worker.plain);
                        trial[code.store.row(cell)].copy_from_slice(updated);
                    }
                }
                Ok(())
            })
        });
        self.history.trial = trial;
        comm.agree(filled)?;
        let bad = self.stores().flat_map(|store| {
            let is_bad = |&cell: &u32| {
                !self.history.trial[store.row(cell)]
                    .iter()
                    .all(|value| value.is_finite())
            };
            (0..store.piece.len() as u32)
                .filter(is_bad)
                .map(|cell| store.piece.id(cell))
        });
        super::agree_on_cell(&comm, bad.min())
    }
}
