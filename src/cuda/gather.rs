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

/// The most terms that one thread of a gather sums. A global unknown has one from every cell.
const LONGEST_RUN: usize = 256;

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
    long_runs: Option<Box<LongRuns>>,
}

/// The terms past the first [`LONGEST_RUN`] of a sum go by way of subtotals.
#[derive(Debug)]
struct LongRuns {
    to_subtotals: Gather,
    subtotals: Allocation,
    to_targets: Gather,
}

/// The tiles of one shape.
#[derive(Debug)]
struct Part {
    shape: [usize; 2],
    tiles: usize,
    places: Allocation,
    starts: Allocation,
    terms: Allocation,
    are_wide: bool,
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

    /// Up to [`LONGEST_RUN`] terms of one shape are summed in the order in which they were added.
    pub fn finish(self, device: &Device, target_len: usize) -> Result<Gather> {
        check_count("values", target_len)?;
        let (mut parts, mut subtotal_len) = (Vec::new(), 0);
        let [mut to_subtotals, mut to_targets] = [(); 2].map(|()| Self::default());
        for (shape, mut terms) in self.0 {
            check_count("terms of sums", terms.len())?;
            terms.par_sort_by_key(|term| term.place[0]);
            let (mut places, mut starts, mut sources) =
                (Vec::new(), vec![0], Vec::with_capacity(terms.len()));
            for run in terms.chunk_by(|left, right| left.place[0] == right.place[0]) {
                let [position, stride] = run[0].place.map(|number| number as usize);
                assert!(position + shape[0] * stride + shape[1] <= target_len + stride);
                let (own, rest) = run.split_at(run.len().min(LONGEST_RUN));
                sources.extend(own.iter().map(|term| term.source));
                starts.push(sources.len() as u32);
                places.push(run[0].place);
                for share in rest.chunks(LONGEST_RUN) {
                    let place = [subtotal_len, shape[1]].map(|number| number as u32);
                    (to_subtotals.0.entry(shape).or_default())
                        .extend(share.iter().map(|&term| Term { place, ..term }));
                    to_targets.add_tile(
                        shape,
                        (subtotal_len, false),
                        run[0].place.map(|number| number as usize),
                    );
                    subtotal_len += shape[0] * shape[1];
                }
            }
            parts.push(Part::new(device, shape, &places, &starts, &sources)?);
        }
        parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
        let long_runs = (subtotal_len > 0).then(|| -> Result<_> {
            Ok(Box::new(LongRuns {
                to_subtotals: to_subtotals.finish(device, subtotal_len)?,
                subtotals: Allocation::new(device, subtotal_len * size_of::<f64>())?,
                to_targets: to_targets.finish(device, target_len)?,
            }))
        });
        Ok(Gather {
            target_len,
            parts,
            long_runs: long_runs.transpose()?,
        })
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
    fn new(
        device: &Device,
        shape: [usize; 2],
        places: &[[u32; 2]],
        starts: &[u32],
        terms: &[u64],
    ) -> Result<Self> {
        let narrow: Option<Vec<u32>> = terms.iter().map(|&term| term.try_into().ok()).collect();
        Ok(Self {
            shape,
            tiles: places.len(),
            places: Allocation::of(device, places)?,
            starts: Allocation::of(device, starts)?,
            are_wide: narrow.is_none(),
            terms: narrow.map_or_else(
                || Allocation::of(device, terms),
                |narrow| Allocation::of(device, &narrow),
            )?,
        })
    }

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
                u64::from(part.are_wide),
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
        let Some(long) = &self.long_runs else {
            return Ok(());
        };
        let subtotals = long.subtotals.on(queue)?;
        // SAFETY: the caller's promise, and the subtotals are ours.
        unsafe {
            long.to_subtotals
                .run(queue, Mode::Set, sources, subtotals)?;
            long.to_targets.run(queue, Mode::Add, subtotals, targets)
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::DeviceBuffer;

    /// Sources past 2³¹ would need 16 GiB, so the array is taken to start that much earlier.
    #[test]
    #[ignore = "needs a device"]
    fn far_terms_and_very_long_sums_are_gathered() {
        let (device, far, count) = (Device::new(0).unwrap(), 1 << 31, 70_000);
        let mut gathers = Gathers::default();
        (0..count).for_each(|term| gathers.add_tile([2, 2], (far + term, true), [1, 3]));
        let sources =
            DeviceBuffer::from_slice(&device, &Vec::from_iter((0..count + 3).map(|at| at as f64)))
                .unwrap();
        let (targets, queue) = (
            DeviceBuffer::from_slice(&device, &[9.0; 6]).unwrap(),
            device.queue(),
        );
        let first = sources
            .memory
            .address()
            .wrapping_sub((far * size_of::<f64>()) as u64);
        // SAFETY: every term is within the sources, and every place within the targets.
        unsafe {
            gathers.finish(&device, 6).unwrap().run(
                &queue,
                Mode::Set,
                first,
                targets.memory.address(),
            )
        }
        .unwrap();
        let sum = |entry: usize| (count * (count - 1) / 2 + entry * count) as f64;
        assert_eq!(
            targets.to_vec().unwrap(),
            [0.0, sum(0), sum(2), 0.0, sum(1), sum(3)]
        );
    }
}
