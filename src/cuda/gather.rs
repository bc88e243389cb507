//! Sums on a device whose order is fixed beforehand, so that they need no atomics and repeat bit for bit.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::slice::ParallelSliceMut;

use super::{Allocation, Device, Module, Queue};
use crate::Result;
use crate::error::CudaError;

const SOURCE: &str = include_str!("gather.cu");

/// As in the kernels.
const THREADS: usize = 256;

/// How many values a thread sums in each round of a long sum.
const FOLD: usize = 32;

/// What becomes of the targets' old values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// All are replaced, those that get no term by zero.
    Set,
    Add,
}

#[derive(Clone, Copy)]
struct Term {
    /// The position of the target's tile, and the step from row to row.
    place: [u32; 2],
    source: u64,
}

/// Collects the terms of a [`Gather`]. Each is a *tile*: a small dense matrix, or a single value.
#[derive(Default)]
pub(crate) struct Gathers(BTreeMap<[usize; 2], Vec<Term>>);

/// Sets or adds to an array of `f64` the sums of some values of another.
#[derive(Debug)]
pub(crate) struct Gather {
    target_len: usize,
    /// The one with the most values comes first.
    parts: Vec<Part>,
}

/// The tiles of one shape.
#[derive(Debug)]
struct Part {
    shape: [usize; 2],
    tiles: usize,
    places: Allocation,
    starts: Allocation,
    terms: Allocation,
}

impl Gathers {
    pub fn add_value(&mut self, source: usize, target: usize) {
        self.add_tile([1, 1], (source, false), [target, 0]);
    }

    /// The source is stored row by row, unless it is transposed. Targets of one shape that
    /// start at different positions must not overlap.
    #[inline]
    pub fn add_tile(
        &mut self,
        shape: [usize; 2],
        (source, is_transposed): (usize, bool),
        place: [usize; 2],
    ) {
        self.0.entry(shape).or_default().push(Term {
            place: place.map(|number| number as u32),
            source: 2 * source as u64 + u64::from(is_transposed),
        });
    }

    /// Terms of one shape are summed in the order in which they were added.
    pub fn finish(self, device: &Device, target_len: usize) -> Result<Gather> {
        check_count("values", target_len)?;
        let mut parts = Vec::new();
        for (shape, mut terms) in self.0 {
            check_count("terms of sums", terms.len())?;
            terms.par_sort_by_key(|term| term.place[0]);
            let (mut places, mut starts) = (Vec::new(), vec![0_u32]);
            for run in terms.chunk_by(|left, right| left.place[0] == right.place[0]) {
                starts.push(starts[places.len()] + run.len() as u32);
                places.push(run[0].place);
            }
            parts.push(Part {
                shape,
                tiles: places.len(),
                places: Allocation::of(device, &places)?,
                starts: Allocation::of(device, &starts)?,
                terms: Allocation::of(
                    device,
                    &Vec::from_iter(terms.iter().map(|term| term.source)),
                )?,
            });
        }
        parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
        Ok(Gather { target_len, parts })
    }
}

fn check_count(what: &str, count: usize) -> Result<()> {
    let what = what.into();
    match u32::try_from(count) {
        Ok(_) => Ok(()),
        Err(_) => Err(CudaError::TooLarge { what, count }.into()),
    }
}

impl Part {
    fn len(&self) -> usize {
        self.tiles * self.shape[0] * self.shape[1]
    }
}

impl Gather {
    /// # Safety
    /// The sources hold every term, the targets have their length, and no value is among both.
    pub unsafe fn run(
        &self,
        queue: &Arc<Queue>,
        mode: Mode,
        sources: u64,
        targets: u64,
    ) -> Result<()> {
        if mode == Mode::Set && self.parts.first().map_or(0, Part::len) < self.target_len {
            // SAFETY: the caller's promise.
            unsafe { queue.zero(targets, self.target_len * size_of::<f64>()) }?;
        }
        for (number, part) in self.parts.iter().enumerate() {
            let arguments = [
                part.tiles as u64,
                part.shape[0] as u64,
                part.shape[1] as u64,
                u64::from(mode == Mode::Add || number > 0),
                part.places.on(queue)?,
                part.starts.on(queue)?,
                part.terms.on(queue)?,
                sources,
                targets,
            ];
            let kernel = Module::lasting(queue, SOURCE)?.kernel(c"gather")?;
            // SAFETY: the caller's promise.
            unsafe { kernel.launch(queue, [part.len().div_ceil(THREADS), THREADS], arguments) }?;
        }
        Ok(())
    }
}

impl Queue {
    /// The sum of some `f64`, which are overwritten.
    ///
    /// # Safety
    /// There are so many.
    pub unsafe fn sum(&self, values: u64, mut len: usize) -> Result<f64> {
        let mut last = [0.0_f64; FOLD];
        // SAFETY: the caller's promise.
        unsafe {
            while len > FOLD {
                let (kept, kernel) = (
                    len.div_ceil(FOLD),
                    Module::lasting(self, SOURCE)?.kernel(c"fold")?,
                );
                kernel.launch(
                    self,
                    [kept.div_ceil(THREADS), THREADS],
                    [values, len as u64, kept as u64],
                )?;
                len = kept;
            }
            self.read(values, &mut last[..len], <[f64]>::copy_from_slice)?;
        }
        Ok(last.iter().sum())
    }
}
