//! Maps between two arrays: long runs for `memcpy`, and lists for what is scattered.

use std::ops::Range;

#[derive(Clone, Copy, Debug, Default)]
struct Run {
    left: usize,
    right: usize,
    len: usize,
}

/// Pairs of positions in a left and a right array. They are always applied in the same order.
#[derive(Clone, Debug, Default)]
pub(super) struct Spans {
    runs: Vec<Run>,
    /// Runs of three, as the nodes of a solid are.
    triples: Vec<[u32; 2]>,
    singles: Vec<[u32; 2]>,
    /// Right positions, whose left ones count from 0. A scattered message packs fastest so.
    list: Vec<u32>,
    /// How long the two arrays must be.
    ends: [usize; 2],
}

/// Joins pairs into runs.
#[derive(Default)]
pub(super) struct SpansBuilder {
    spans: Spans,
    open: Run,
}

impl SpansBuilder {
    /// Below this length a loop or a call to `memcpy` costs more than it saves.
    const SHORTEST_RUN: usize = 8;

    #[inline]
    pub fn push(&mut self, left: usize, right: usize, len: usize) {
        let open = &mut self.open;
        if (open.left + open.len, open.right + open.len) == (left, right) {
            open.len += len;
        } else if len > 0 {
            self.close();
            self.open = Run { left, right, len };
        }
    }

    fn close(&mut self) {
        let (run @ Run { left, right, len }, spans) = (self.open, &mut self.spans);
        spans.ends = [
            spans.ends[0].max(left + len),
            spans.ends[1].max(right + len),
        ];
        let pair = |offset: usize| [(left + offset) as u32, (right + offset) as u32];
        if len >= Self::SHORTEST_RUN || left.max(right) + len > u32::MAX as usize {
            spans.runs.push(run);
        } else if len.is_multiple_of(3) {
            spans.triples.extend((0..len).step_by(3).map(pair));
        } else {
            spans.singles.extend((0..len).map(pair));
        }
    }

    pub fn finish(mut self) -> Spans {
        self.close();
        self.spans.runs.shrink_to_fit();
        self.spans.triples.shrink_to_fit();
        self.spans.singles.shrink_to_fit();
        self.spans
    }
}

impl Spans {
    /// From runs of (left, right, length).
    pub fn of_runs(runs: impl IntoIterator<Item = [usize; 3]>) -> Self {
        let mut builder = SpansBuilder::default();
        for [left, right, len] in runs {
            builder.push(left, right, len);
        }
        builder.finish()
    }

    /// From runs of (right, length) that follow one another on the left, and their total length.
    pub fn packing(runs: impl IntoIterator<Item = [usize; 2]>) -> (Self, usize) {
        let mut end = 0;
        let spans = Self::of_runs(runs.into_iter().map(|[right, len]| {
            end += len;
            [end - len, right, len]
        }));
        if spans.singles.len() <= end - end / 8 || spans.ends[1] > u32::MAX as usize {
            return (spans, end);
        }
        let mut list = vec![0; end];
        spans.for_each_pair(|left, right| list[left] = right as u32);
        let ends = spans.ends;
        (
            Self {
                list,
                ends,
                ..Self::default()
            },
            end,
        )
    }

    pub fn is_empty(&self) -> bool {
        self.ends == [0, 0]
    }

    /// The right side, if it is one long run.
    pub fn contiguous_right(&self) -> Option<Range<usize>> {
        match (&*self.runs, &*self.triples, &*self.singles) {
            ([run], [], []) => Some(run.right..run.right + run.len),
            _ => None,
        }
    }

    /// Calls `apply` with the left position, the right one and the length of each run.
    #[inline(always)]
    pub fn for_each(&self, mut apply: impl FnMut(usize, usize, usize)) {
        for run in &self.runs {
            apply(run.left, run.right, run.len);
        }
        for &[left, right] in &self.triples {
            apply(left as usize, right as usize, 3);
        }
        for &[left, right] in &self.singles {
            apply(left as usize, right as usize, 1);
        }
        for (left, &right) in self.list.iter().enumerate() {
            apply(left, right as usize, 1);
        }
    }

    /// Calls `apply` with each left position and its right one.
    pub fn for_each_pair(&self, mut apply: impl FnMut(usize, usize)) {
        self.for_each(|left, right, len| (0..len).for_each(|i| apply(left + i, right + i)));
    }

    pub fn copy_left(&self, left: &mut [f64], right: &[f64]) {
        assert!(self.ends[0] <= left.len() && self.ends[1] <= right.len());
        let (left, right) = (left.as_mut_ptr(), right.as_ptr());
        // SAFETY: no run reaches past `ends`, and the arrays are distinct.
        self.for_each(|l, r, len| unsafe {
            left.add(l).copy_from_nonoverlapping(right.add(r), len)
        });
    }

    pub fn copy_right(&self, left: &[f64], right: &mut [f64]) {
        assert!(self.ends[0] <= left.len() && self.ends[1] <= right.len());
        let (left, right) = (left.as_ptr(), right.as_mut_ptr());
        // SAFETY: no run reaches past `ends`, and the arrays are distinct.
        self.for_each(|l, r, len| unsafe {
            right.add(r).copy_from_nonoverlapping(left.add(l), len)
        });
    }

    pub fn add_right(&self, left: &[f64], right: &mut [f64]) {
        assert!(self.ends[0] <= left.len() && self.ends[1] <= right.len());
        self.for_each(|l, r, len| {
            // SAFETY: no run reaches past `ends`.
            let (terms, sums) = unsafe {
                (
                    left.get_unchecked(l..l + len),
                    right.get_unchecked_mut(r..r + len),
                )
            };
            for (sum, term) in sums.iter_mut().zip(terms) {
                *sum += term;
            }
        });
    }

    /// Zeroes the positions on the left.
    pub fn zero(&self, left: &mut [f64]) {
        self.for_each(|l, _, len| left[l..l + len].fill(0.0));
    }
}
