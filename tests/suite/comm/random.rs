//! Random calls against serial models. Every rank draws the same problem and works out the whole
//! answer, but lays out its own buffers differently from the others.

use std::ops::Range;

use halofem::comm::{Comm, InPlace, Op, SendMode};
use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Axis, Slice};

use super::strided::{BLANK, Dice, Strided};
use super::support::{Completion, Context, complete, on_every_setup, ring};
use crate::launch::{on_both, quick_or_full};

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

#[test]
fn reductions_match_a_serial_fold() {
    on_every_setup(|comm| {
        check(comm, "all-reduce", |case| reduce(case, Reduction::All));
        check(comm, "reduce", |case| reduce(case, Reduction::Root));
        check(comm, "scan", |case| reduce(case, Reduction::Scan));
        check(comm, "exclusive scan", |case| {
            reduce(case, Reduction::ExclusiveScan)
        });
        check(comm, "reduce-scatter", reduce_scatter);
    });
}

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

fn swapped(mut array: ArrayD<i64>, axis: usize) -> ArrayD<i64> {
    array.swap_axes(0, axis);
    array
}

fn copy_row_major(from: ArrayViewD<i64>, mut to: ArrayViewMutD<i64>) {
    assert_eq!(from.len(), to.len());
    to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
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

/// Composes the maps x -> ax + b modulo a prime, which is associative but not commutative.
fn compose(first: i64, second: i64) -> i64 {
    let (a, b, c, d) = (first / PRIME, first % PRIME, second / PRIME, second % PRIME);
    a * c % PRIME * PRIME + (b * c + d) % PRIME
}

fn add_modulo(a: i64, b: i64) -> i64 {
    (a + b) % (PRIME * PRIME)
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Sum,
    Max,
    PackedMinMax,
    Ordered,
    Commutative,
}

impl Operator {
    const ALL: [Self; 5] = [
        Self::Sum,
        Self::Max,
        Self::Ordered,
        Self::Commutative,
        Self::PackedMinMax,
    ];

    fn fold(self, ranks: Range<usize>, shape: &[usize]) -> Option<ArrayD<i64>> {
        ranks
            .map(|rank| values(rank, shape))
            .reduce(|mut all, next| {
                let half = all.len() / 2;
                for (index, (a, b)) in all.iter_mut().zip(next).enumerate() {
                    *a = match self {
                        Self::Sum => *a + b,
                        Self::PackedMinMax if index < half => b.min(*a),
                        Self::Max | Self::PackedMinMax => b.max(*a),
                        Self::Ordered => compose(*a, b),
                        Self::Commutative => add_modulo(*a, b),
                    };
                }
                all
            })
    }
}

macro_rules! with_operator {
    ($operator:expr, $call:expr) => {{
        let call = $call;
        match $operator {
            Operator::Sum => call,
            Operator::Max => call.op(Op::Max),
            Operator::PackedMinMax => call.op(Op::PackedMinMax),
            Operator::Ordered => call.with(compose),
            Operator::Commutative => call.with_commutative(add_modulo),
        }
    }};
}

#[derive(Clone, Copy)]
enum Reduction {
    All,
    Root,
    Scan,
    ExclusiveScan,
}

fn reduce(case: &mut Case, reduction: Reduction) {
    let (comm, how, rank) = (case.comm, case.how, case.comm.rank());
    let (operator, root) = (case.dice.pick(&Operator::ALL), case.root());
    let packed = operator == Operator::PackedMinMax;
    let mut shape = case.shape(packed.into());
    if packed {
        *shape.last_mut().unwrap() *= 2;
    }
    let input = values(rank, &shape);
    macro_rules! call {
        ($send:expr, $receive:expr) => {
            match reduction {
                Reduction::All => {
                    complete!(
                        how,
                        with_operator!(operator, comm.all_reduce($send, $receive))
                    )
                }
                Reduction::Root => complete!(
                    how,
                    with_operator!(operator, comm.reduce($send, $receive).root(root))
                ),
                Reduction::Scan => {
                    complete!(how, with_operator!(operator, comm.scan($send, $receive)))
                }
                Reduction::ExclusiveScan => complete!(
                    how,
                    with_operator!(operator, comm.exclusive_scan($send, $receive))
                ),
            }
        };
    }
    let in_place = case.dice.one_in(3);
    let before = if in_place {
        input.clone()
    } else {
        ArrayD::from_elem(shape.clone(), BLANK)
    };
    let mut receive = case.lay_out(&before);
    if in_place {
        call!(InPlace, receive.view_mut()).unwrap();
    } else {
        let send = case.lay_out(&input);
        call!(send.view(), receive.view_mut()).unwrap();
        send.assert_holds(&input);
    }
    let contributors = match reduction {
        Reduction::Root if rank != root => 0,
        Reduction::All | Reduction::Root => comm.size(),
        Reduction::Scan => rank + 1,
        Reduction::ExclusiveScan => rank,
    };
    receive.assert_holds(&operator.fold(0..contributors, &shape).unwrap_or(before));
}

fn reduce_scatter(case: &mut Case) {
    let (comm, rank, size) = (case.comm, case.comm.rank(), case.comm.size());
    let operator = case.dice.pick(&Operator::ALL[..4]);
    let shape = case.shape(1);
    let axis = case.dice.roll(0..shape.len());
    let counted = case.dice.one_in(2);
    let cut = if counted {
        Cut::packed(case.counts())
    } else {
        Cut::by_block_rule(case.dice.roll(0..3 * size), size)
    };
    let shape = with_length(&shape, axis, cut.length);
    let whole = operator.fold(0..size, &shape).unwrap();
    let expected = whole.slice_axis(Axis(axis), cut.slice(rank)).to_owned();

    let send = case.lay_out(&values(rank, &shape));
    let mut receive = case.blank(expected.shape());
    let mut call = comm
        .reduce_scatter(send.view(), receive.view_mut())
        .axis(case.spell(axis, shape.len()));
    if counted {
        call = call.counts(cut.counts);
    }
    complete!(case.how, with_operator!(operator, call)).unwrap();
    receive.assert_holds(&expected);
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
