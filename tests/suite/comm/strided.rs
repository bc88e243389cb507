//! Seeded choices, and arrays that lie in memory in a random way among guard cells.

use std::ops::Range;

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Slice};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// What an output holds before a call. No input holds it.
pub const BLANK: i64 = -1;
const GUARD: i64 = -2;

pub struct Dice(TestRunner);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(TestRunner::new(Config {
            rng_seed: RngSeed::Fixed(seed),
            ..Config::default()
        }))
    }

    pub fn roll(&mut self, range: Range<usize>) -> usize {
        range.new_tree(&mut self.0).unwrap().current()
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.roll(0..times) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.roll(0..choices.len())]
    }

    pub fn permutation(&mut self, length: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..length).collect();
        for last in 1..length {
            order.swap(last, self.roll(0..last + 1));
        }
        order
    }
}

/// A contiguous, transposed, stepped, reversed or sub-box view, and the storage around it.
pub struct Strided {
    storage: ArrayD<i64>,
    slices: Vec<Slice>,
    axes: Vec<usize>,
}

impl Strided {
    pub fn new(dice: &mut Dice, values: &ArrayD<i64>) -> Self {
        let dimensions = values.ndim();
        let plain = dice.one_in(4);
        let axes = if plain || dice.one_in(2) {
            (0..dimensions).collect()
        } else {
            dice.permutation(dimensions)
        };
        let (mut shape, mut slices) = (vec![0; dimensions], vec![Slice::from(..); dimensions]);
        for (&axis, &length) in axes.iter().zip(values.shape()) {
            let (before, step, after) = if plain || dice.one_in(3) {
                (0, 1, 0)
            } else {
                let step = dice.pick(&[1_isize, 1, -1, 2, -2]);
                (dice.roll(0..2), step, dice.roll(0..2))
            };
            let end = before + length * step.unsigned_abs();
            shape[axis] = end + after;
            slices[axis] = Slice::from(before..end).step_by(step);
        }
        let mut strided = Self {
            storage: ArrayD::from_elem(shape, GUARD),
            slices,
            axes,
        };
        strided.view_mut().assign(values);
        strided
    }

    pub fn blank(dice: &mut Dice, shape: &[usize]) -> Self {
        Self::new(dice, &ArrayD::from_elem(shape, BLANK))
    }

    pub fn view(&self) -> ArrayViewD<'_, i64> {
        self.storage
            .slice_each_axis(|axis| self.slices[axis.axis.index()])
            .permuted_axes(self.axes.clone())
    }

    pub fn view_mut(&mut self) -> ArrayViewMutD<'_, i64> {
        self.storage
            .slice_each_axis_mut(|axis| self.slices[axis.axis.index()])
            .permuted_axes(self.axes.clone())
    }

    #[track_caller]
    pub fn assert_holds(&self, expected: &ArrayD<i64>) {
        assert_eq!(self.view(), expected.view());
        self.assert_guards_stand();
    }

    #[track_caller]
    pub fn assert_blank(&self) {
        self.assert_holds(&ArrayD::from_elem(self.view().shape(), BLANK));
    }

    #[track_caller]
    pub fn assert_guards_stand(&self) {
        let mut around = self.storage.clone();
        around
            .slice_each_axis_mut(|axis| self.slices[axis.axis.index()])
            .fill(GUARD);
        assert!(
            around.iter().all(|&cell| cell == GUARD),
            "a cell outside the view was written: {around}"
        );
    }
}
