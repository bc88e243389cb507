//! Every element type under every operator.

use std::fmt::Debug;

use half::{bf16, f16};
use halofem::Error;
use halofem::comm::{Comm, Element, Located, Op};
use halofem::error::CommError;
use num_complex::Complex;

use super::support::{Context, on_every_setup, ring};

const OPERATORS: [Op; 11] = [
    Op::Sum,
    Op::Product,
    Op::Min,
    Op::Max,
    Op::LogicalAnd,
    Op::LogicalOr,
    Op::LogicalXor,
    Op::BitAnd,
    Op::BitOr,
    Op::BitXor,
    Op::PackedMinMax,
];

/// Longer than the lowered count limit, and long enough for vectorised kernels.
const LENGTH: usize = 134;

#[test]
fn every_type_is_sent_and_reduced_as_itself() {
    on_every_setup(|comm| {
        integers(comm);
        floats(comm);
        booleans(comm);
        located_values(comm);
        all_ranks_get_identical_bits(comm);
    });
}

/// A number in 0..4 that varies with the rank and the position.
fn digit(rank: usize, index: usize) -> usize {
    ((rank + 1) * (index + 3) * (index + rank + 7) / 5 + index / 3) % 4
}

/// Checks a type against `combine`, which gives `None` for the operators that it lacks. Values are
/// compared as text, which tells -0 from +0 and takes one NaN for another.
fn check<T: Element + Debug>(comm: &Comm, digits: [T; 4], combine: fn(Op, T, T) -> Option<T>) {
    let of_rank = |rank| -> Vec<_> { (0..LENGTH).map(|i| digits[digit(rank, i)]).collect() };
    let (mine, (previous, next)) = (of_rank(comm.rank()), ring(comm));
    let mut output = vec![digits[0]; LENGTH];
    let _type = Context(std::any::type_name::<T>().into());
    let status = comm
        .send_receive(&mine[..], next, &mut output[..], previous)
        .run()
        .unwrap();
    assert_eq!(status.count, LENGTH);
    assert_eq!(format!("{output:?}"), format!("{:?}", of_rank(previous)));

    let is_located = std::any::type_name::<T>().contains("Located");
    for op in OPERATORS {
        let fold = |index| {
            let op = match op {
                Op::PackedMinMax if is_located => return None,
                Op::PackedMinMax if index < LENGTH / 2 => Op::Min,
                Op::PackedMinMax => Op::Max,
                op => op,
            };
            combine(op, digits[0], digits[0])?;
            let mut column = (0..comm.size()).map(|rank| digits[digit(rank, index)]);
            let first = column.next()?;
            column.try_fold(first, |a, b| combine(op, a, b))
        };
        let result = comm.all_reduce(&mine[..], &mut output[..]).op(op).run();
        match (0..LENGTH).map(fold).collect::<Option<Vec<_>>>() {
            Some(expected) => {
                assert_eq!(result, Ok(()), "{op:?}");
                assert_eq!(format!("{output:?}"), format!("{expected:?}"), "{op:?}");
            }
            None => assert!(
                matches!(result, Err(Error::Comm(CommError::UnsupportedOp { .. }))),
                "{op:?} gave {result:?}"
            ),
        }
    }
}

fn integers(comm: &Comm) {
    macro_rules! check_types {
        ($($type:ty),*) => {$(
            // The extremes tell signed from unsigned, and wrapping from saturating.
            check::<$type>(comm, [0, 3, <$type>::MAX, <$type>::MAX.wrapping_add(3)], |op, a, b| {
                Some(match op {
                    Op::Sum => a.wrapping_add(b),
                    Op::Product => a.wrapping_mul(b),
                    Op::Min => a.min(b),
                    Op::Max => a.max(b),
                    Op::LogicalAnd => (a != 0 && b != 0).into(),
                    Op::LogicalOr => (a != 0 || b != 0).into(),
                    Op::LogicalXor => ((a != 0) != (b != 0)).into(),
                    Op::BitAnd => a & b,
                    Op::BitOr => a | b,
                    Op::BitXor => a ^ b,
                    _ => return None,
                })
            });
        )*};
    }
    check_types!(u8, i8, u16, i16, u32, i32, u64, i64, usize);
}

fn floats(comm: &Comm) {
    macro_rules! check_types {
        ($($type:ty: $convert:expr),*) => {$(
            // Sums and products of these are exact in any order, even in bf16.
            for digits in [
                [1.0, -2.0, 0.5, 1.0],
                [0.0, -0.0, 0.0, -0.0],
                [1.0, f32::NAN, -1.0, f32::INFINITY],
            ] {
                check::<$type>(comm, digits.map($convert), |op, a, b| match op {
                    Op::Sum => Some(a + b),
                    Op::Product => Some(a * b),
                    Op::Min | Op::Max if a.is_nan() || b.is_nan() => Some(a + b),
                    Op::Min => Some(std::cmp::min_by(a, b, <$type>::total_cmp)),
                    Op::Max => Some(std::cmp::max_by(a, b, <$type>::total_cmp)),
                    _ => None,
                });
            }
        )*};
    }
    check_types!(f16: f16::from_f32, bf16: bf16::from_f32, f32: f32::from, f64: f64::from);

    macro_rules! check_complex_types {
        ($($part:ty),*) => {$(
            // No product of these has a zero part, whose sign would depend on the order.
            let digits = [(2.0, 1.0), (-3.0, 2.0), (-4.0, -2.0), (1.0, -4.0)];
            let digits = digits.map(|(re, im)| Complex::new(re, im));
            check::<Complex<$part>>(comm, digits, |op, a, b| match op {
                Op::Sum => Some(a + b),
                Op::Product => Some(a * b),
                _ => None,
            });
        )*};
    }
    check_complex_types!(f32, f64);
}

fn booleans(comm: &Comm) {
    for digits in [[true, true, true, false], [false, false, false, true]] {
        check(comm, digits, |op, a, b| match op {
            Op::LogicalAnd | Op::BitAnd | Op::Min | Op::Product => Some(a & b),
            Op::LogicalOr | Op::BitOr | Op::Max | Op::Sum => Some(a | b),
            Op::LogicalXor | Op::BitXor => Some(a ^ b),
            _ => None,
        });
    }
}

fn located_values(comm: &Comm) {
    macro_rules! check_types {
        ($($type:ty),*) => {$(
            // Two ties, in which the lower index must win whichever rank holds it.
            let digits = [(2_i8, 1 << 40), (-1, 9), (2, 5), (-1, -4)];
            let digits = digits.map(|(value, index)| Located::new(<$type>::from(value), index));
            check(comm, digits, |op, a, b| {
                let first_wins = match op {
                    Op::Min | Op::Max if a.value() == b.value() => a.index() < b.index(),
                    Op::Min => a.value() < b.value(),
                    Op::Max => a.value() > b.value(),
                    _ => return None,
                };
                Some(if first_wins { a } else { b })
            });
        )*};
    }
    check_types!(i16, f64);
}

fn all_ranks_get_identical_bits(comm: &Comm) {
    // MPI picks its algorithm by the length, and these sums depend on the order.
    for length in [1, 37, 3001] {
        let term = |i: usize| ((i + 1) as f64 * (comm.rank() as f64 + 0.3)).tan();
        let mine: Vec<_> = (0..length).map(term).collect();
        let mut sums = vec![0.0; length];
        comm.all_reduce(&mine[..], &mut sums[..]).run().unwrap();
        let everyones = comm.all_gather_vec(&sums).unwrap();
        assert!(everyones.chunks(length).all(|theirs| theirs == sums));
    }
}
