//! Where each of a caller's values belongs: among the owned ones, among the ghosts, or nowhere.
//!
//! The same map takes a local vector to rows, and a pattern's entries to matrix values.

use std::ops::Range;

use super::spans::{Spans, SpansBuilder};

#[derive(Debug, Default)]
pub(super) struct Placement {
    pub owned: Targets,
    pub ghosts: Targets,
    /// The caller's values that belong nowhere.
    pub absent: Spans,
}

/// From the caller's array, on the left, to one array of targets. Most targets have one source,
/// so that they can be set by copying, with no need to zero them first.
#[derive(Debug, Default)]
pub(super) struct Targets {
    pub first: Spans,
    again: Spans,
    unreached: Spans,
}

impl Placement {
    /// `positions` count through the owned targets and then the ghosts.
    pub fn new(
        positions: impl Iterator<Item = Option<usize>>,
        owned_len: usize,
        ghost_len: usize,
    ) -> Self {
        let [mut owned, mut ghosts] = [owned_len, ghost_len].map(TargetsBuilder::new);
        let mut absent = SpansBuilder::default();
        for (source, position) in positions.enumerate() {
            match position {
                None => absent.push(source, source, 1),
                Some(position) if position < owned_len => owned.push(source, position),
                Some(position) => ghosts.push(source, position - owned_len),
            }
        }
        Self {
            owned: owned.finish(),
            ghosts: ghosts.finish(),
            absent: absent.finish(),
        }
    }

    /// For a caller's array that is the whole vector, of which one range is owned.
    pub fn of_whole(len: usize, owned: Range<usize>) -> Self {
        let targets = |runs: &[[usize; 3]]| Targets {
            first: Spans::of_runs(runs.iter().copied()),
            ..Targets::default()
        };
        let Range { start, end } = owned;
        Self {
            owned: targets(&[[start, 0, end - start]]),
            ghosts: targets(&[[0, 0, start], [end, start, len - end]]),
            absent: Spans::default(),
        }
    }
}

impl Targets {
    /// Sets each target to the sum of its sources.
    pub fn set(&self, sources: &[f64], targets: &mut [f64]) {
        self.first.copy_right(sources, targets);
        self.again.add_right(sources, targets);
        self.unreached.zero(targets);
    }

    pub fn add(&self, sources: &[f64], targets: &mut [f64]) {
        self.first.add_right(sources, targets);
        self.again.add_right(sources, targets);
    }

    /// Sets each source to its target.
    pub fn spread(&self, targets: &[f64], sources: &mut [f64]) {
        self.first.copy_left(sources, targets);
        self.again.copy_left(sources, targets);
    }

    /// Calls `apply` with each source and its target.
    pub fn for_each(&self, mut apply: impl FnMut(usize, usize)) {
        for spans in [&self.first, &self.again] {
            spans.for_each_pair(&mut apply);
        }
    }
}

struct TargetsBuilder {
    first: SpansBuilder,
    again: SpansBuilder,
    /// One bit for each target.
    reached: Vec<u64>,
    len: usize,
}

impl TargetsBuilder {
    fn new(len: usize) -> Self {
        Self {
            first: SpansBuilder::default(),
            again: SpansBuilder::default(),
            reached: vec![0; len.div_ceil(64)],
            len,
        }
    }

    #[inline]
    fn push(&mut self, source: usize, target: usize) {
        let (word, bit) = (&mut self.reached[target / 64], 1 << (target % 64));
        if *word & bit == 0 {
            *word |= bit;
            self.first.push(source, target, 1);
        } else {
            self.again.push(source, target, 1);
        }
    }

    fn finish(self) -> Targets {
        let mut unreached = SpansBuilder::default();
        for (word, start) in self.reached.into_iter().zip((0..).step_by(64)) {
            let end = self.len.min(start + 64);
            match word {
                u64::MAX => {}
                0 => unreached.push(start, start, end - start),
                _ => (start..end)
                    .filter(|target| word >> (target - start) & 1 == 0)
                    .for_each(|target| unreached.push(target, target, 1)),
            }
        }
        Targets {
            first: self.first.finish(),
            again: self.again.finish(),
            unreached: unreached.finish(),
        }
    }
}
