//! Collectives over a list of arrays in one process.

use half::{bf16, f16};
use halofem::comm::Op;
use halofem::comm::replicas::{all_gather, all_reduce, broadcast, reduce_scatter};
use halofem::error::CommError;
use halofem::{Error, Result};
use ndarray::{Array1, ArrayD, Axis, Dimension, Slice, arr0, array};
use num_complex::Complex64;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn reduce_scatter_gives_each_replica_its_shard() {
    let inputs = [array![1, 2, 3, 4], array![10, 20, 30, 40]];
    let shards = reduce_scatter(&inputs, Op::Sum, 0).unwrap();
    assert_eq!(shards, [array![11, 22], array![33, 44]]);
}

#[test]
fn elements_are_reduced_as_their_own_type_and_in_list_order() {
    fn reduced<T: halofem::comm::Element>(values: &[T], op: Op) -> T {
        let scalars: Vec<_> = values.iter().copied().map(arr0).collect();
        all_reduce(&scalars, op).unwrap()[0][()]
    }
    assert_eq!(reduced(&[f16::ONE; 2], Op::Sum).to_f32(), 2.0);
    assert_eq!(reduced(&[bf16::ONE; 2], Op::Sum).to_f32(), 2.0);
    assert_eq!(reduced(&[Complex64::I; 2], Op::Product), -Complex64::ONE);
    assert!(!reduced(&[true, false], Op::LogicalAnd));
    assert_eq!(reduced(&[1e30, -1e30, 1.0], Op::Sum), 1.0);
}

#[test]
fn packed_min_max_halves_the_row_major_order() {
    let columns = [array![[1, 1], [5, 5]], array![[2, 2], [-1, -1]]];
    let packed = all_reduce(&[columns[0].t(), columns[1].t()], Op::PackedMinMax);
    assert_eq!(packed.unwrap()[1], array![[1, -1], [2, 5]]);
    let odd = cause(all_reduce(&[array![1, 2, 3]], Op::PackedMinMax));
    assert!(matches!(odd, CommError::Invalid { .. }));
}

fn cause<T: std::fmt::Debug>(result: Result<T>) -> CommError {
    match result {
        Err(Error::Comm(cause)) => cause,
        other => panic!("{other:?}"),
    }
}

#[test]
fn empty_lists_and_oversized_results_are_errors() {
    let one = array![1_i64];
    let vast = [one.broadcast(isize::MAX as usize).unwrap(); 3];
    for list in [&vast[..0], &vast[..1], &vast] {
        for error in [
            cause(all_reduce(list, Op::Sum)),
            cause(all_gather(list, 0)),
            cause(reduce_scatter(list, Op::Sum, 0)),
            cause(broadcast(list, 0)),
        ] {
            assert!(matches!(error, CommError::Invalid { .. }));
        }
    }
}

#[test]
fn shapes_that_do_not_fit_are_errors() {
    let pair = |second: &[usize]| [ArrayD::<f32>::zeros(&[2, 3][..]), ArrayD::zeros(second)];
    let wrong = |expected: &[usize], found: &[usize]| CommError::Shape {
        what: "array of replica 1".into(),
        expected: expected.to_vec(),
        found: found.to_vec(),
    };
    // `ndarray` would broadcast the first two.
    for shape in [&[1, 3][..], &[3], &[3, 2], &[2, 3, 1]] {
        let (list, error) = (pair(shape), wrong(&[2, 3], shape));
        assert_eq!(cause(all_reduce(&list, Op::Sum)), error);
        assert_eq!(cause(reduce_scatter(&list, Op::Sum, 0)), error);
    }
    let gathered = |shape| cause(all_gather(&pair(shape), 1));
    assert_eq!(gathered(&[1, 4]), wrong(&[2, 4], &[1, 4]));
    assert_eq!(gathered(&[2]), wrong(&[2, 3], &[2]));
}

#[test]
fn bad_axes_roots_and_operators_are_errors() {
    let list = [array![Complex64::I], array![Complex64::ONE]];
    for axis in [1, -2] {
        let error = CommError::NoSuchAxis { axis, ndim: 1 };
        assert_eq!(cause(all_gather(&list, axis)), error);
        assert_eq!(cause(reduce_scatter(&list, Op::Sum, axis)), error);
    }
    let error = CommError::NoSuchRank { rank: 2, size: 2 };
    assert_eq!(cause(broadcast(&list, 2)), error);
    for error in [
        cause(all_reduce(&list[..1], Op::Min)),
        cause(reduce_scatter(&list, Op::Max, 0)),
    ] {
        assert!(matches!(error, CommError::UnsupportedOp { .. }));
    }
}

/// An array whose axes may be stored in reverse order, each with the given step.
fn strided(shape: &[usize], (transposed, step, seed): (bool, isize, usize)) -> ArrayD<i64> {
    let mut stored: Vec<_> = shape.iter().map(|n| n * step.unsigned_abs()).collect();
    if transposed {
        stored.reverse();
    }
    let values = (0..stored.iter().product()).map(|i: usize| ((i + seed).pow(2) % 23) as i64 - 9);
    let mut array = (Array1::from_iter(values).into_shape_with_order(stored)).unwrap();
    array.slice_each_axis_inplace(|_| Slice::new(0, None, step));
    if transposed {
        array.reversed_axes()
    } else {
        array
    }
}

fn storage() -> impl Strategy<Value = (bool, isize, usize)> {
    let steps = prop::sample::select(vec![1, 2, -1, -3]);
    (any::<bool>(), steps, 0..100_usize)
}

/// Checks that the pieces are `whole`, cut along an axis.
fn assert_pieces(pieces: &[ArrayD<i64>], whole: &ArrayD<i64>, axis: usize) {
    let mut start = 0;
    for piece in pieces {
        for (mut index, value) in piece.indexed_iter() {
            index[axis] += start;
            assert_eq!(whole[index.slice()], *value);
        }
        start += piece.len_of(Axis(axis));
        let mut shape = piece.shape().to_vec();
        shape[axis] = whole.len_of(Axis(axis));
        assert_eq!(shape, whole.shape());
    }
    assert_eq!(start, whole.len_of(Axis(axis)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn reductions_and_broadcasts_match_plain_loops(
        shape in vec(0..6_usize, 1..4),
        storages in vec(storage(), 1..6),
        op in prop::sample::select(vec![Op::Sum, Op::Product, Op::Min, Op::Max]),
        axis in -3..3_isize,
        root in 0..5_usize,
    ) {
        let list: Vec<_> = storages.iter().map(|&storage| strided(&shape, storage)).collect();
        let views: Vec<_> = list.iter().map(|replica| replica.view()).collect();
        let (count, ndim) = (list.len(), shape.len() as isize);
        let expected = ArrayD::from_shape_fn(&shape[..], |index| {
            let values = list.iter().map(|replica| replica[&index]);
            match op {
                Op::Sum => values.sum(),
                Op::Product => values.product(),
                Op::Min => values.min().unwrap(),
                _ => values.max().unwrap(),
            }
        });
        let reduced = all_reduce(&views, op).unwrap();
        assert_eq!(reduced, vec![expected.clone(); count]);

        let shards = reduce_scatter(&views, op, axis % ndim).unwrap();
        let axis = axis.rem_euclid(ndim) as usize;
        assert_eq!(shards.len(), count);
        assert_pieces(&shards, &expected, axis);
        for (replica, shard) in shards.iter().enumerate() {
            let dealt = (0..shape[axis]).filter(|item| item % count == replica);
            assert_eq!(shard.shape()[axis], dealt.count());
        }

        let copies = broadcast(&views, root % count).unwrap();
        assert_eq!(copies, vec![list[root % count].clone(); count]);
        assert!([reduced, shards, copies].iter().flatten().all(|a| a.is_standard_layout()));
    }

    #[test]
    fn a_gather_matches_plain_loops(
        mut shape in vec(0..5_usize, 1..4),
        pieces in vec((0..4_usize, storage()), 1..6),
        axis in -3..3_isize,
    ) {
        let ndim = shape.len() as isize;
        let joined_axis = axis.rem_euclid(ndim) as usize;
        let piece = |(length, storage)| {
            shape[joined_axis] = length;
            strided(&shape, storage)
        };
        let list: Vec<_> = pieces.into_iter().map(piece).collect();
        let joined = all_gather(&list, axis % ndim).unwrap();
        assert_pieces(&list, &joined, joined_axis);
        assert!(joined.is_standard_layout());
    }
}
