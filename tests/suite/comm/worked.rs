//! Small examples worked out on paper, and cases that other libraries get wrong.

use halofem::comm::{Comm, Op};
use ndarray::{Array, ArrayD, Axis, Dimension, Slice, array};

use super::strided::{BLANK, Dice, Strided};
use super::support::{Completion, complete, on_every_setup, on_first};

#[test]
fn the_worked_examples_hold() {
    on_every_setup(|comm| {
        on_first(comm, 3, three_vectors_are_reduced_and_scanned);
        on_first(comm, 2, |pair| {
            two_matrices_are_gathered_and_scattered_back(pair);
            blocks_change_places(pair);
            the_split_axis_changes(pair);
            a_sum_is_scattered(pair);
            ranks_may_disagree_on_contiguity(pair);
            boxes_of_six_elements_turn_rows_into_columns(pair);
        });
        on_first(comm, 4, a_split_orders_by_key);
        two_axes_mean_the_same_for_every_pair(comm);
        ranks_with_nothing_take_part(comm);
    });
}

fn dynamic(array: Array<i64, impl Dimension>) -> ArrayD<i64> {
    array.into_dyn()
}

fn counting(shape: &[usize]) -> ArrayD<i64> {
    let count = shape.iter().product::<usize>() as i64;
    ArrayD::from_shape_vec(shape, (0..count).collect()).unwrap()
}

/// Checks that a call fills a blank output with `$expected`, however it is completed.
macro_rules! assert_gives {
    (|$output:ident| $call:expr, $expected:expr) => {
        let expected = dynamic($expected.clone());
        for how in Completion::ALL {
            let mut output = ArrayD::from_elem(expected.shape(), BLANK);
            let $output = output.view_mut();
            complete!(how, $call).unwrap();
            assert_eq!(output, expected, "{how:?}");
        }
    };
}

fn three_vectors_are_reduced_and_scanned(comm: &Comm) {
    let rank = comm.rank();
    let [x, y] = [[1, 5], [2, -1], [3, 4]][rank];
    let mine = dynamic(array![x, y]);
    assert_gives!(|out| comm.all_reduce(mine.view(), out), array![6, 8]);
    for (op, expected) in [
        (Op::Sum, array![6, 8]),
        (Op::Product, array![6, -20]),
        (Op::Min, array![1, -1]),
        (Op::Max, array![3, 5]),
    ] {
        assert_gives!(|out| comm.all_reduce(mine.view(), out).op(op), expected);
    }
    let blank = array![BLANK, BLANK];
    let on_root = if rank == 0 { &array![6, 8] } else { &blank };
    assert_gives!(|out| comm.reduce(mine.view(), out), on_root);
    let scans = [blank, array![1, 5], array![3, 4], array![6, 8]];
    assert_gives!(|out| comm.scan(mine.view(), out), scans[rank + 1]);
    assert_gives!(|out| comm.exclusive_scan(mine.view(), out), scans[rank]);
    let twice = dynamic(array![x, y, x, y]);
    assert_gives!(
        |out| comm.all_reduce(twice.view(), out).op(Op::PackedMinMax),
        array![1, -1, 3, 5]
    );
}

fn two_matrices_are_gathered_and_scattered_back(comm: &Comm) {
    let mine = counting(&[2, 3]) + 10 * comm.rank() as i64;
    let beside = dynamic(array![[0, 1, 2, 10, 11, 12], [3, 4, 5, 13, 14, 15]]);
    let turned = dynamic(array![[0, 3, 10, 13], [1, 4, 11, 14], [2, 5, 12, 15]]);
    for axis in [1, -1] {
        assert_gives!(|out| comm.all_gather(mine.view(), out).axis(axis), beside);
        assert_gives!(|out| comm.scatter(beside.view(), out).axis(axis), mine);
    }
    assert_gives!(
        |out| comm.all_gather(mine.view(), out).receive_axis(1),
        turned
    );
    let on_root = turned.mapv(|x| if comm.rank() == 0 { x } else { BLANK });
    assert_gives!(|out| comm.gather(mine.view(), out).receive_axis(1), on_root);
    assert_gives!(
        |out| comm.scatter(on_root.view(), out).axis(1).receive_axis(0),
        mine
    );
}

fn blocks_change_places(comm: &Comm) {
    let mine = counting(&[4]) + 10 * comm.rank() as i64;
    let expected = [array![0, 1, 10, 11], array![2, 3, 12, 13]];
    assert_gives!(
        |out| comm.all_to_all(mine.view(), out),
        expected[comm.rank()]
    );
}

fn the_split_axis_changes(comm: &Comm) {
    let rows = [array![[0, 1, 2], [3, 4, 5]], array![[6, 7, 8]]].map(dynamic);
    let columns = [array![[0, 1], [3, 4], [6, 7]], array![[2], [5], [8]]].map(dynamic);
    let (rows, columns) = (&rows[comm.rank()], &columns[comm.rank()]);
    assert_gives!(|out| comm.all_to_all(rows.view(), out).axes(1, 0), columns);
    assert_gives!(|out| comm.all_to_all(columns.view(), out).axes(0, 1), rows);
}

fn a_sum_is_scattered(comm: &Comm) {
    let mine = [array![1, 2, 3, 4], array![10, 20, 30, 40]].map(dynamic);
    let expected = [array![11, 22], array![33, 44]];
    assert_gives!(
        |out| comm.reduce_scatter(mine[comm.rank()].view(), out),
        expected[comm.rank()]
    );
}

fn a_split_orders_by_key(comm: &Comm) {
    let rank = comm.rank();
    let half = comm.split(rank as u32 % 2, -(rank as i32)).unwrap();
    let members = half.all_gather_vec(&[rank]).unwrap();
    assert_eq!(members, [[2, 0], [3, 1]][rank % 2]);
}

fn ranks_may_disagree_on_contiguity(comm: &Comm) {
    let pieces = [array![[0, 1], [3, 4]], array![[2], [5]]].map(dynamic);
    let (mine, whole) = (&pieces[comm.rank()], counting(&[2, 3]));
    assert_gives!(
        |out| comm.all_gather(mine.view(), out).axis(1).counts([2, 1]),
        whole
    );
    assert_gives!(
        |out| comm.scatter(whole.view(), out).axis(1).counts([2, 1]),
        mine
    );
    assert_eq!(comm.all_gathered(&mine.view(), 1), Ok(whole));
}

fn boxes_of_six_elements_turn_rows_into_columns(comm: &Comm) {
    let rank = comm.rank();
    let rows = counting(&[2, 6]) + 12 * rank as i64;
    let columns = array![[0, 1, 2], [6, 7, 8], [12, 13, 14], [18, 19, 20]] + 3 * rank as i64;
    let mut dice = Dice::new(rank as u64);
    for depth in [None, Some(1), Some(2)] {
        let deepen = |flat: ArrayD<i64>| match depth {
            None => flat,
            Some(depth) => {
                let shape = vec![flat.shape()[0], flat.shape()[1], depth];
                ArrayD::from_shape_fn(shape, |at| flat[[at[0], at[1]]] + 100 * at[2] as i64)
            }
        };
        let boxes = |mut boxes: Vec<Vec<_>>| {
            for ranges in &mut boxes {
                ranges.extend(depth.map(|depth| 0..depth));
            }
            boxes
        };
        let (input, expected) = (deepen(rows.clone()), deepen(dynamic(columns.clone())));
        let from = boxes(vec![vec![0..2, 0..3], vec![0..2, 3..6]]);
        let to = boxes(vec![vec![0..2, 0..3], vec![2..4, 0..3]]);
        assert_gives!(
            |out| comm.all_to_all_boxes(input.view(), from.clone(), out, to.clone()),
            expected
        );
        for how in Completion::ALL {
            let send = Strided::new(&mut dice, &input);
            let mut receive = Strided::blank(&mut dice, expected.shape());
            let out = receive.view_mut();
            let call = comm.all_to_all_boxes(send.view(), from.clone(), out, to.clone());
            complete!(how, call).unwrap();
            receive.assert_holds(&expected);
        }
    }
}

fn two_axes_mean_the_same_for_every_pair(comm: &Comm) {
    // With equal lengths, a transposed block would still fit.
    let global = counting(&[2 * comm.size(); 3]);
    let mine = Slice::from(2 * comm.rank()..2 * comm.rank() + 2);
    for (new, old) in [(0, 1), (1, 0), (0, 2), (2, 0), (1, 2), (2, 1)] {
        let input = global.slice_axis(Axis(old), mine);
        assert_gives!(
            |out| comm
                .all_to_all(input.view(), out)
                .axes(new as isize, old as isize),
            global.slice_axis(Axis(new), mine).to_owned()
        );
    }
}

fn ranks_with_nothing_take_part(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    let counts: Vec<_> = (0..size).map(|r| usize::from(r == 0)).collect();
    let (whole, row) = (counting(&[1, 1]) + 7, counting(&[counts[rank], 1]) + 7);
    assert_gives!(
        |out| comm.all_gather(row.view(), out).counts(counts.clone()),
        whole
    );
    assert_gives!(
        |out| comm
            .scatter(whole.view(), out)
            .counts(counts.clone())
            .root(size - 1),
        row
    );
    assert_gives!(
        |out| comm.reduce_scatter(whole.view(), out),
        &row * size as i64
    );
    assert_gives!(
        |out| comm.all_to_all(row.view(), out).axes(1, 0),
        row.t().to_owned()
    );
}
