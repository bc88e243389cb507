//! Random calls against serial models. Every rank draws the same problem and works out the whole
//! answer, but lays out its own buffers differently from the others.

mod movements;
mod reductions;

use halofem::comm::Comm;
use ndarray::{ArrayD, Slice};

use super::strided::{Dice, Strided};
use super::support::{Completion, Context};
use crate::launch::quick_or_full;

struct Case<'a> {
    comm: &'a Comm,
    how: Completion,
    /// The same on every rank.
    dice: Dice,
    /// This rank's own.
    layouts: Dice,
}

fn check(comm: &Comm, name: &str, property: fn(&mut Case)) {
    for seed in 0..quick_or_full(60, 600) {
        let how = Completion::ALL[seed as usize % 3];
        let _case = Context(format!("{name}, seed {seed}, {how:?}"));
        property(&mut Case {
            comm,
            how,
            dice: Dice::new(seed),
            layouts: Dice::new(seed + ((comm.rank() as u64 + 1) << 32)),
        });
    }
}

const PRIME: i64 = 1009;

/// Scattered values that differ between owners and between positions.
fn values(owner: usize, shape: &[usize]) -> ArrayD<i64> {
    let count = shape.iter().product::<usize>();
    let value = |index| (1 + index as i64 + 5003 * owner as i64) * 618_041 % (PRIME * PRIME);
    ArrayD::from_shape_vec(shape, (0..count).map(value).collect()).unwrap()
}

fn with_length(shape: &[usize], axis: usize, length: usize) -> Vec<usize> {
    let mut shape = shape.to_vec();
    shape[axis] = length;
    shape
}

/// Where each rank's piece lies along an axis.
#[derive(Clone)]
struct Cut {
    counts: Vec<usize>,
    starts: Vec<usize>,
    length: usize,
}

impl Cut {
    fn packed(counts: Vec<usize>) -> Self {
        let starts = (0..counts.len()).map(|r| counts[..r].iter().sum());
        Self {
            starts: starts.collect(),
            length: counts.iter().sum(),
            counts,
        }
    }

    fn by_block_rule(length: usize, parts: usize) -> Self {
        let count = |part| length / parts + usize::from(part < length % parts);
        Self::packed((0..parts).map(count).collect())
    }

    /// The pieces in any order, with gaps.
    fn scattered(dice: &mut Dice, counts: Vec<usize>) -> Self {
        let (mut starts, mut length) = (vec![0; counts.len()], dice.roll(0..2));
        for part in dice.permutation(counts.len()) {
            starts[part] = length;
            length += counts[part] + dice.roll(0..2);
        }
        Self {
            counts,
            starts,
            length,
        }
    }

    fn slice(&self, part: usize) -> Slice {
        Slice::from(self.starts[part]..self.starts[part] + self.counts[part])
    }
}

/// Which lists a call is given.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Implied,
    Counts,
    Displacements,
}

impl Case<'_> {
    fn shape(&mut self, least_dimensions: usize) -> Vec<usize> {
        (0..self.dice.roll(least_dimensions..4))
            .map(|_| self.dice.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5]))
            .collect()
    }

    fn root(&mut self) -> usize {
        self.dice.roll(0..self.comm.size())
    }

    fn counts(&mut self) -> Vec<usize> {
        (0..self.comm.size())
            .map(|_| self.dice.roll(0..4))
            .collect()
    }

    fn form(&mut self) -> Form {
        self.dice
            .pick(&[Form::Implied, Form::Counts, Form::Displacements])
    }

    fn cut(&mut self, form: Form, counts: Vec<usize>) -> Cut {
        match form {
            Form::Displacements => Cut::scattered(&mut self.dice, counts),
            _ => Cut::packed(counts),
        }
    }

    /// An axis counted from the front or from the end, which ranks need not do alike.
    fn spell(&mut self, axis: usize, dimensions: usize) -> isize {
        axis as isize - self.layouts.pick(&[0, dimensions as isize])
    }

    fn lay_out(&mut self, values: &ArrayD<i64>) -> Strided {
        Strided::new(&mut self.layouts, values)
    }

    fn blank(&mut self, shape: &[usize]) -> Strided {
        Strided::blank(&mut self.layouts, shape)
    }
}
