//! Messages, gathers, scatters and all-to-alls against serial copies.

use std::ops::Range;

use halofem::comm::{Op, SendMode};
use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Axis};

use super::reductions::Operator;
use super::{Case, Cut, Form, check, values, with_length};
use crate::comm::strided::{BLANK, Dice, Strided};
use crate::comm::support::{Completion, Context, complete, on_every_setup, ring};
use crate::launch::on_both;

#[test]
fn movements_match_serial_copies() {
    on_every_setup(|comm| {
        check(comm, "message", message);
        check(comm, "broadcast", broadcast);
        check(comm, "gather", |case| gather(case, false));
        check(comm, "all-gather", |case| gather(case, true));
        check(comm, "scatter", scatter);
        check(comm, "block all-to-all", all_to_all_blocks);
        check(comm, "two-axis all-to-all", all_to_all_axes);
        check(comm, "all-to-all of boxes", all_to_all_boxes);
        check(comm, "value forms", value_forms);
    });
}

/// Large pieces that interleave take other paths than small ones, and may travel in slabs of rows.
#[test]
fn large_interleaved_pieces_match_a_serial_join() {
    let cases = [
        (&[40, 30][..], 1),
        (&[37, 3, 1001], 1),
        (&[1, 3, 30_001], 2),
        (&[2, 50_001], 1),
    ];
    on_both(&[3], |world| {
        let (rank, size) = (world.rank(), world.size());
        let mut layouts = Dice::new(rank as u64);
        let unchecked = world.with_checking(false).unwrap();
        for (shape, axis) in cases {
            let cut = Cut::packed(vec![shape[axis]; size]);
            let whole = values(0, &with_length(shape, axis, cut.length));
            let mine = whole.slice_axis(Axis(axis), cut.slice(rank)).to_owned();
            for (comm, how, counted) in [
                (world, Completion::Blocking, false),
                (&unchecked, Completion::Blocking, false),
                (&unchecked, Completion::Blocking, true),
                (world, Completion::Tested, false),
            ] {
                let _case = Context(format!("{shape:?}, {how:?}, counts: {counted}"));
                let send = Strided::new(&mut layouts, &mine);
                let mut receive = Strided::blank(&mut layouts, whole.shape());
                let mut call = comm.all_gather(send.view(), receive.view_mut());
                if counted {
                    call = call.counts(cut.counts.clone());
                }
                complete!(how, call.axis(axis as isize)).unwrap();
                receive.assert_holds(&whole);
            }
        }
    });
}

fn swapped(mut array: ArrayD<i64>, axis: usize) -> ArrayD<i64> {
    array.swap_axes(0, axis);
    array
}

fn copy_row_major(from: ArrayViewD<i64>, mut to: ArrayViewMutD<i64>) {
    assert_eq!(from.len(), to.len());
    to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
}

fn message(case: &mut Case) {
    let (comm, (previous, next)) = (case.comm, ring(case.comm));
    let (shape, room) = (case.shape(0), case.shape(0));
    let modes = [
        SendMode::Standard,
        SendMode::Buffered,
        SendMode::Synchronous,
    ];
    let mode = case.dice.pick(&modes);
    let send = case.lay_out(&values(comm.rank(), &shape));
    let mut receive = case.blank(&room);
    let received = halofem::comm::scope(|scope| {
        let _sending = comm.send(send.view(), next).mode(mode).start_in(scope)?;
        let call = comm.receive(receive.view_mut()).from(previous);
        Ok(complete!(case.how, call))
    })
    .unwrap();
    let (sent, mut expected) = (values(previous, &shape), ArrayD::from_elem(room, BLANK));
    assert_eq!(received.is_ok(), sent.len() <= expected.len());
    if received.is_ok() {
        expected.iter_mut().zip(sent).for_each(|(to, x)| *to = x);
        receive.assert_holds(&expected);
    }
    receive.assert_guards_stand();
}

fn broadcast(case: &mut Case) {
    let (comm, shape, root) = (case.comm, case.shape(0), case.root());
    let mut buffer = case.lay_out(&values(comm.rank(), &shape));
    complete!(case.how, comm.broadcast(buffer.view_mut()).root(root)).unwrap();
    buffer.assert_holds(&values(root, &shape));
}

/// The ranks' pieces and the array that they make up, for a gather or a scatter.
struct Joined {
    form: Form,
    cut: Cut,
    piece_axis: usize,
    whole_axis: usize,
    pieces: Vec<ArrayD<i64>>,
    whole: ArrayD<i64>,
}

impl Joined {
    fn new(case: &mut Case) -> Self {
        let (shape, form) = (case.shape(1), case.form());
        let piece_axis = case.dice.roll(0..shape.len());
        let other_axis = case.dice.roll(0..shape.len());
        let whole_axis = case.dice.pick(&[piece_axis, other_axis]);
        let counts = match form {
            Form::Implied => vec![shape[0]; case.comm.size()],
            _ => case.counts(),
        };
        let cut = case.cut(form, counts);
        let mut whole = ArrayD::from_elem(with_length(&shape, 0, cut.length), BLANK);
        let piece = |rank| {
            let piece = values(rank, &with_length(&shape, 0, cut.counts[rank]));
            whole
                .slice_axis_mut(Axis(0), cut.slice(rank))
                .assign(&piece);
            swapped(piece, piece_axis)
        };
        Self {
            pieces: (0..case.comm.size()).map(piece).collect(),
            whole: swapped(whole, whole_axis),
            form,
            cut,
            piece_axis,
            whole_axis,
        }
    }
}

/// Sets a gather's or a scatter's options. The lists are empty unless they are `$needed`.
macro_rules! with_cut {
    ($case:expr, $call:expr, $joined:expr, $axes:expr, $needed:expr) => {{
        let ((send_axis, receive_axis), dimensions) = ($axes, $joined.whole.ndim());
        let list = |list: &[usize]| if $needed { list.to_vec() } else { Vec::new() };
        let mut call = $call.axis($case.spell(send_axis, dimensions));
        if receive_axis != send_axis {
            call = call.receive_axis($case.spell(receive_axis, dimensions));
        }
        if $joined.form != Form::Implied {
            call = call.counts(list(&$joined.cut.counts));
        }
        if $joined.form == Form::Displacements {
            call = call.displacements(list(&$joined.cut.starts));
        }
        call
    }};
}

fn gather(case: &mut Case, on_all: bool) {
    let (comm, root, joined) = (case.comm, case.root(), Joined::new(case));
    let receives = on_all || comm.rank() == root;
    let complete_arguments = receives || case.layouts.one_in(2);
    let send = case.lay_out(&joined.pieces[comm.rank()]);
    let mut receive = case.blank(if complete_arguments {
        joined.whole.shape()
    } else {
        &[0]
    });
    let axes = (joined.piece_axis, joined.whole_axis);
    if on_all {
        let call = comm.all_gather(send.view(), receive.view_mut());
        complete!(case.how, with_cut!(case, call, joined, axes, true)).unwrap();
    } else {
        let call = comm.gather(send.view(), receive.view_mut()).root(root);
        let call = with_cut!(case, call, joined, axes, complete_arguments);
        complete!(case.how, call).unwrap();
    }
    if receives {
        receive.assert_holds(&joined.whole);
    } else {
        receive.assert_blank();
    }
}

fn scatter(case: &mut Case) {
    let (comm, root, joined) = (case.comm, case.root(), Joined::new(case));
    let sends = comm.rank() == root;
    let send = if sends {
        case.lay_out(&joined.whole)
    } else {
        case.blank(&[0])
    };
    let expected = &joined.pieces[comm.rank()];
    let mut receive = case.blank(expected.shape());
    let call = comm.scatter(send.view(), receive.view_mut()).root(root);
    let axes = (joined.whole_axis, joined.piece_axis);
    complete!(case.how, with_cut!(case, call, joined, axes, sends)).unwrap();
    receive.assert_holds(expected);
}

macro_rules! with_cuts {
    ($call:expr, $form:expr, $sent:expr, $received:expr) => {{
        let mut call = $call;
        if $form != Form::Implied {
            call = call
                .send_counts($sent.counts.clone())
                .receive_counts($received.counts.clone());
        }
        if $form == Form::Displacements {
            call = call
                .send_displacements($sent.starts.clone())
                .receive_displacements($received.starts.clone());
        }
        call
    }};
}

fn all_to_all_blocks(case: &mut Case) {
    let (comm, rank, size) = (case.comm, case.comm.rank(), case.comm.size());
    let (shape, form) = (case.shape(1), case.form());
    let axis = case.dice.roll(0..shape.len());
    let sent: Vec<_> = (0..size)
        .map(|_| {
            let counts = match form {
                Form::Implied => vec![shape[axis]; size],
                _ => case.counts(),
            };
            case.cut(form, counts)
        })
        .collect();
    let received = case.cut(form, sent.iter().map(|cut| cut.counts[rank]).collect());
    let input = |from: usize| values(from, &with_length(&shape, axis, sent[from].length));
    let mut expected = ArrayD::from_elem(with_length(&shape, axis, received.length), BLANK);
    for (from, cut) in sent.iter().enumerate() {
        expected
            .slice_axis_mut(Axis(axis), received.slice(from))
            .assign(&input(from).slice_axis(Axis(axis), cut.slice(rank)));
    }

    let (send, mut receive) = (case.lay_out(&input(rank)), case.blank(expected.shape()));
    let call = comm
        .all_to_all(send.view(), receive.view_mut())
        .axis(case.spell(axis, shape.len()));
    complete!(case.how, with_cuts!(call, form, sent[rank], received)).unwrap();
    receive.assert_holds(&expected);
}

fn all_to_all_axes(case: &mut Case) {
    let (comm, rank, size) = (case.comm, case.comm.rank(), case.comm.size());
    let (mut shape, form) = (case.shape(2), case.form());
    let axes = case.dice.permutation(shape.len());
    let (new_axis, old_axis) = (axes[0], axes[1]);
    let [new, old] = [new_axis, old_axis].map(|axis| {
        let counts = match form {
            Form::Implied => Cut::by_block_rule(case.dice.roll(0..3 * size), size).counts,
            _ => case.counts(),
        };
        let cut = case.cut(form, counts);
        shape[axis] = cut.length;
        cut
    });
    let global = values(0, &shape);
    let input = global.slice_axis(Axis(old_axis), old.slice(rank));
    let mine = global.slice_axis(Axis(new_axis), new.slice(rank));
    let mut expected = ArrayD::from_elem(mine.shape(), BLANK);
    for from in 0..size {
        expected
            .slice_axis_mut(Axis(old_axis), old.slice(from))
            .assign(&mine.slice_axis(Axis(old_axis), old.slice(from)));
    }

    let send = case.lay_out(&input.to_owned());
    let mut receive = case.blank(expected.shape());
    let call = comm.all_to_all(send.view(), receive.view_mut()).axes(
        case.spell(new_axis, shape.len()),
        case.spell(old_axis, shape.len()),
    );
    complete!(case.how, with_cuts!(call, form, new, old)).unwrap();
    receive.assert_holds(&expected);
}

/// Boxes of the given sizes that do not overlap, and the shape of an array that holds them.
fn place_boxes(dice: &mut Dice, sizes: &[Vec<usize>]) -> (Vec<Vec<Range<usize>>>, Vec<usize>) {
    let dimensions = sizes[0].len();
    let axis = dice.roll(0..dimensions);
    let cut = Cut::scattered(dice, sizes.iter().map(|size| size[axis]).collect());
    let place = |(peer, size): (usize, &Vec<usize>)| {
        let range = |(a, length): (usize, &usize)| {
            let start = if a == axis {
                cut.starts[peer]
            } else {
                dice.roll(0..2)
            };
            start..start + length
        };
        size.iter().enumerate().map(range).collect()
    };
    let boxes = sizes.iter().enumerate().map(place).collect();
    (boxes, with_length(&vec![4; dimensions], axis, cut.length))
}

fn all_to_all_boxes(case: &mut Case) {
    let (comm, rank, size) = (case.comm, case.comm.rank(), case.comm.size());
    let dimensions = case.dice.roll(1..4);
    let sent: Vec<_> = (0..size)
        .map(|_| {
            let mut box_size = |_| {
                (0..dimensions)
                    .map(|_| case.dice.pick(&[0, 1, 2, 2, 3, 3]))
                    .collect()
            };
            let sizes: Vec<_> = (0..size).map(&mut box_size).collect();
            place_boxes(&mut case.dice, &sizes)
        })
        .collect();
    // A box arrives with its lengths in another order.
    let arriving = sent.iter().map(|(boxes, _)| {
        let order = case.layouts.permutation(dimensions);
        order.iter().map(|&axis| boxes[rank][axis].len()).collect()
    });
    let sizes: Vec<_> = arriving.collect();
    let (receive_boxes, shape) = place_boxes(&mut case.layouts, &sizes);
    let mut expected = ArrayD::from_elem(shape, BLANK);
    for (from, ((boxes, shape), target)) in sent.iter().zip(&receive_boxes).enumerate() {
        copy_row_major(
            values(from, shape).slice_each_axis(|a| boxes[rank][a.axis.index()].clone().into()),
            expected.slice_each_axis_mut(|a| target[a.axis.index()].clone().into()),
        );
    }

    let (send_boxes, shape) = sent[rank].clone();
    let send = case.lay_out(&values(rank, &shape));
    let mut receive = case.blank(expected.shape());
    let call = comm.all_to_all_boxes(send.view(), send_boxes, receive.view_mut(), receive_boxes);
    complete!(case.how, call).unwrap();
    receive.assert_holds(&expected);
}

fn value_forms(case: &mut Case) {
    let (comm, rank, size) = (case.comm, case.comm.rank(), case.comm.size());
    let shape = case.shape(1);
    let mine = case.lay_out(&values(rank, &shape));
    let largest = comm.all_reduced(&mine.view(), Op::Max).unwrap();
    assert_eq!(Some(largest), Operator::Max.fold(0..size, &shape));

    let (axis, cut) = (case.dice.roll(0..shape.len()), Cut::packed(case.counts()));
    let whole = values(0, &with_length(&shape, axis, cut.length));
    let mine = case.lay_out(&whole.slice_axis(Axis(axis), cut.slice(rank)).to_owned());
    let axis = case.spell(axis, shape.len());
    assert_eq!(comm.all_gathered(&mine.view(), axis), Ok(whole));
}
