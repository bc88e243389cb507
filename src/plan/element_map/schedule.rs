//! A fixed order of work that threads can share.
//!
//! Consecutive elements form chunks. The chunks are coloured, so that those of one colour share no
//! row, and are listed colour by colour. A thread takes the next chunk of the list, and waits only
//! for the earlier ones that share a row with it. Every row thus gets its terms in list order,
//! however many threads there are.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use super::Batch;
use super::positions::{Class, Group, SetPositions};
use crate::plan::numbering::ABSENT;
use crate::plan::{Elements, Sparsity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// The elements that touch a ghost row.
    Ghosts,
    Rest,
}

#[derive(Debug)]
pub(super) struct Schedule {
    chunks: Vec<Chunk>,
    untouched_rows: Vec<u32>,
}

#[derive(Debug)]
struct Chunk {
    phase: Phase,
    class: Class,
    set: usize,
    elements: Vec<u32>,
    batch_len: usize,
    /// The values of the rows that each batch is the first to touch, as CSR.
    fresh_starts: Vec<u32>,
    fresh_values: Vec<Range<usize>>,
    /// The earlier chunks that must be done first.
    after: Vec<u32>,
    done: AtomicBool,
    sum_bits: AtomicU64,
}

pub(super) struct Step<'a> {
    pub batch: Batch<'a>,
    pub class: Class,
    pub fresh_values: &'a [Range<usize>],
}

/// What a chunk writes to, in the order of first use: block rows, and the entries of fixed unknowns
/// in a local vector, which are numbered after them. Each comes with the batch that first uses it.
type Footprint = Vec<(u32, usize)>;

impl Schedule {
    pub fn new(
        sets: &[SetPositions],
        groups: Vec<Vec<Group>>,
        block_of: &[u32],
        sparsity: &Sparsity,
    ) -> Self {
        let block_count = sparsity.blocks.len();
        let mut chunks = Vec::new();
        for (set, groups) in groups.into_iter().enumerate() {
            // Long chunks keep rows in cache, and many keep threads busy.
            let batch_len = batch_len(&sets[set].elements);
            let len = (sets[set].elements.len() / 96)
                .clamp(128, 16384)
                .next_multiple_of(batch_len);
            for Group {
                phase,
                class,
                elements,
            } in groups
            {
                chunks.extend(
                    elements
                        .chunks(len)
                        .map(|elements| Chunk::new(phase, class, set, elements, batch_len)),
                );
            }
        }
        chunks.sort_by_key(|chunk| chunk.phase);
        let resource_count = block_count + block_of.len();
        let mut last_user = vec![ABSENT; block_of.len()];
        let mut chunks: Vec<_> = (chunks.into_iter().zip(0..))
            .map(|(chunk, stamp)| {
                let footprint = chunk.footprint(
                    &sets[chunk.set],
                    block_of,
                    block_count,
                    (&mut last_user, stamp),
                );
                (chunk, footprint, 0)
            })
            .collect();
        for phase in chunks.chunk_by_mut(|a, b| a.0.phase == b.0.phase) {
            colour(phase, resource_count);
        }
        chunks.sort_by_key(|(chunk, _, colour)| (chunk.phase, *colour));

        let mut last_user = vec![ABSENT; resource_count];
        let link = |(index, (mut chunk, footprint, _)): (usize, (Chunk, Footprint, u32))| {
            chunk.link(index as u32, &footprint, sparsity, &mut last_user);
            chunk
        };
        let chunks = chunks.into_iter().enumerate().map(link).collect();
        Self {
            chunks,
            untouched_rows: (0..block_count as u32)
                .filter(|&row| last_user[row as usize] == ABSENT)
                .collect(),
        }
    }

    pub fn untouched_rows(&self) -> &[u32] {
        &self.untouched_rows
    }

    /// The sum of what the jobs returned in the last run of both phases.
    pub fn total(&self) -> f64 {
        self.chunks.iter().fold(0.0, |sum, chunk| {
            sum + f64::from_bits(chunk.sum_bits.load(Ordering::Relaxed))
        })
    }

    /// Runs one phase. The phases run in order, and never two runs at once.
    pub fn run<W: Send>(
        &self,
        phase: Phase,
        workers: &mut [W],
        job: impl Fn(&mut W, Step<'_>) -> f64 + Sync,
    ) {
        let Range { start, end } = self.chunks.partition_point(|chunk| chunk.phase < phase)
            ..self.chunks.partition_point(|chunk| chunk.phase <= phase);
        self.chunks[start..end]
            .iter()
            .for_each(|chunk| chunk.done.store(false, Ordering::Relaxed));
        let next = AtomicUsize::new(start);
        let work = |worker: &mut W| {
            while let Some(chunk) = self.chunks[..end].get(next.fetch_add(1, Ordering::Relaxed)) {
                // An earlier chunk has been taken by a running thread, so this wait ends.
                while !chunk
                    .after
                    .iter()
                    .all(|&earlier| self.chunks[earlier as usize].done.load(Ordering::Acquire))
                {
                    std::thread::yield_now();
                }
                chunk.run(|step| job(worker, step));
            }
        };
        let helper_count = workers.len().min(end - start).saturating_sub(1);
        let Some((own, others)) = workers.split_first_mut() else {
            return;
        };
        if helper_count == 0 {
            return work(own);
        }
        rayon::in_place_scope(|scope| {
            others[..helper_count]
                .iter_mut()
                .for_each(|worker| scope.spawn(|_| work(worker)));
            work(own);
        });
    }
}

impl Chunk {
    fn new(phase: Phase, class: Class, set: usize, elements: &[u32], batch_len: usize) -> Self {
        Self {
            phase,
            class,
            set,
            elements: elements.to_vec(),
            batch_len,
            fresh_starts: vec![0; elements.len().div_ceil(batch_len) + 1],
            fresh_values: Vec::new(),
            after: Vec::new(),
            done: AtomicBool::new(false),
            sum_bits: AtomicU64::new(0),
        }
    }

    fn footprint(
        &self,
        set: &SetPositions,
        block_of: &[u32],
        block_count: usize,
        (last_user, stamp): (&mut [u32], u32),
    ) -> Footprint {
        let mut footprint = Footprint::new();
        for (elements, batch) in self.elements.chunks(self.batch_len).zip(0..) {
            for part in &set.elements.parts {
                let (field, width) = (part.field.range(), part.field.components);
                let last_user = &mut last_user[field.clone()];
                for &element in elements {
                    for &node in part.nodes(element) {
                        let user = &mut last_user[node as usize];
                        if *user != stamp {
                            *user = stamp;
                            let first = field.start + node as usize * width;
                            note(
                                &mut footprint,
                                batch,
                                first..first + width,
                                block_of,
                                block_count,
                            );
                        }
                    }
                }
            }
        }
        footprint
    }

    /// Finds what must come before this chunk, and the rows that it is the first to touch.
    fn link(
        &mut self,
        index: u32,
        footprint: &Footprint,
        sparsity: &Sparsity,
        last_user: &mut [u32],
    ) {
        let mut fresh = Vec::new();
        for footprint in footprint.chunk_by(|a, b| a.0 == b.0) {
            fresh.clear();
            for &(_, resource) in footprint {
                match std::mem::replace(&mut last_user[resource], index) {
                    ABSENT if resource < sparsity.blocks.len() => fresh.push(resource),
                    earlier if earlier < index => self.after.push(earlier),
                    _ => {}
                }
            }
            let before = self.fresh_values.len();
            // Long runs are zeroed fastest.
            for rows in fresh.chunk_by(|a, b| a + 1 == *b) {
                (self.fresh_values).extend(sparsity.values_of(rows[0]..rows[0] + rows.len()));
            }
            self.fresh_starts[footprint[0].0 as usize + 1] =
                (self.fresh_values.len() - before) as u32;
        }
        (1..self.fresh_starts.len())
            .for_each(|batch| self.fresh_starts[batch] += self.fresh_starts[batch - 1]);
        self.after.sort_unstable();
        self.after.dedup();
        self.after.shrink_to_fit();
        self.fresh_values.shrink_to_fit();
    }

    fn run(&self, mut job: impl FnMut(Step<'_>) -> f64) {
        /// Releases the waiting threads on a panic too.
        struct Done<'a>(&'a AtomicBool);
        impl Drop for Done<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Release);
            }
        }
        let _done = Done(&self.done);
        let mut sum = 0.0;
        for (elements, fresh) in self
            .elements
            .chunks(self.batch_len)
            .zip(self.fresh_starts.windows(2))
        {
            let fresh_values = &self.fresh_values[fresh[0] as usize..fresh[1] as usize];
            sum += job(Step {
                batch: Batch {
                    set: self.set,
                    elements,
                },
                class: self.class,
                fresh_values,
            });
        }
        self.sum_bits.store(sum.to_bits(), Ordering::Relaxed);
    }
}

/// Small elements are too little work for the cost of a short batch. The rows of large ones, which are
/// zeroed as a batch begins, would not stay in cache through a long one.
fn batch_len(elements: &Elements) -> usize {
    match elements.unknowns_each() {
        ..=4 => Batch::CAPACITY,
        5..=12 => Batch::CAPACITY / 2,
        _ => Batch::CAPACITY / 4,
    }
}

/// Out of line, since most nodes of an element have been noted before.
#[inline(never)]
fn note(
    footprint: &mut Footprint,
    batch: u32,
    unknowns: Range<usize>,
    block_of: &[u32],
    block_count: usize,
) {
    for unknown in unknowns {
        let resource = match block_of[unknown] {
            ABSENT => block_count + unknown,
            block => block as usize,
        };
        if footprint.last() != Some(&(batch, resource)) {
            footprint.push((batch, resource));
        }
    }
}

/// Gives each chunk the first colour that none of its neighbours has. Those that find all 64 taken
/// share one more, in which they simply wait for each other.
fn colour(chunks: &mut [(Chunk, Footprint, u32)], resource_count: usize) {
    let mut colours_at = vec![0_u64; resource_count];
    for (_, footprint, colour) in chunks {
        *colour = footprint
            .iter()
            .fold(0, |taken, &(_, resource)| taken | colours_at[resource])
            .trailing_ones();
        let bit = 1_u64.checked_shl(*colour).unwrap_or(0);
        footprint
            .iter()
            .for_each(|&(_, resource)| colours_at[resource] |= bit);
    }
}
