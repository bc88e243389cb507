//! Maps between two arrays, stored as runs so that applying one is mostly `memcpy`.

#[derive(Clone, Copy, Debug)]
struct Span {
    left: usize,
    right: usize,
    len: usize,
}

/// Pairs of positions in a left and a right array. They are applied in the order given.
#[derive(Clone, Debug, Default)]
pub(super) struct Spans(Vec<Span>);

impl Spans {
    pub fn push(&mut self, left: usize, right: usize, len: usize) {
        match self.0.last_mut() {
            Some(last) if last.left + last.len == left && last.right + last.len == right => {
                last.len += len
            }
            _ if len == 0 => {}
            _ => self.0.push(Span { left, right, len }),
        }
    }

    pub fn single(left: usize, right: usize, len: usize) -> Self {
        Self(vec![Span { left, right, len }])
    }

    pub fn copy_left(&self, left: &mut [f64], right: &[f64]) {
        for span in &self.0 {
            copy(
                &mut left[span.left..][..span.len],
                &right[span.right..][..span.len],
            );
        }
    }

    pub fn copy_right(&self, left: &[f64], right: &mut [f64]) {
        for span in &self.0 {
            copy(
                &mut right[span.right..][..span.len],
                &left[span.left..][..span.len],
            );
        }
    }

    pub fn add_right(&self, left: &[f64], right: &mut [f64]) {
        for span in &self.0 {
            for (sum, value) in right[span.right..][..span.len]
                .iter_mut()
                .zip(&left[span.left..])
            {
                *sum += value;
            }
        }
    }

    pub fn zero_left(&self, left: &mut [f64]) {
        self.0
            .iter()
            .for_each(|span| left[span.left..][..span.len].fill(0.0));
    }
}

#[inline]
fn copy(target: &mut [f64], source: &[f64]) {
    // A call to `memcpy` costs more than moving one node.
    match (target, source) {
        ([a], &[x]) => *a = x,
        ([a, b], &[x, y]) => (*a, *b) = (x, y),
        ([a, b, c], &[x, y, z]) => (*a, *b, *c) = (x, y, z),
        (target, source) => target.copy_from_slice(source),
    }
}

impl FromIterator<(usize, usize)> for Spans {
    fn from_iter<I: IntoIterator<Item = (usize, usize)>>(pairs: I) -> Self {
        let mut spans = Self::default();
        pairs
            .into_iter()
            .for_each(|(left, right)| spans.push(left, right, 1));
        spans.0.shrink_to_fit();
        spans
    }
}
