//! Reductions and scans against a serial fold.

use std::ops::Range;

use halofem::comm::{InPlace, Op};
use ndarray::{ArrayD, Axis};

use super::{Case, Cut, PRIME, check, values, with_length};
use crate::comm::strided::BLANK;
use crate::comm::support::{complete, on_every_setup};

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

/// Composes the maps x -> ax + b modulo a prime, which is associative but not commutative.
fn compose(first: i64, second: i64) -> i64 {
    let (a, b, c, d) = (first / PRIME, first % PRIME, second / PRIME, second % PRIME);
    a * c % PRIME * PRIME + (b * c + d) % PRIME
}

fn add_modulo(a: i64, b: i64) -> i64 {
    (a + b) % (PRIME * PRIME)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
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

    pub fn fold(self, ranks: Range<usize>, shape: &[usize]) -> Option<ArrayD<i64>> {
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
