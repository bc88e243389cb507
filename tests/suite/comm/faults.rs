//! Bad arguments and ranks that disagree. Each call is also made without its fault, and must then
//! succeed, which shows both that the fault is the cause and that the communicator still works.

use std::ops::Range;

use halofem::comm::{Comm, InPlace, Op};
use halofem::error::CommError;
use halofem::{Error, Result};
use ndarray::ArrayD;

use super::support::{Completion, Context, complete, on_every_setup};

/// One rank's attempt at a call.
struct Attempt<'a> {
    comm: &'a Comm,
    how: Completion,
    faulty: bool,
}

impl Attempt<'_> {
    fn or<T>(&self, good: T, bad: T) -> T {
        if self.faulty { bad } else { good }
    }

    /// `each` for every rank, but `last` for the last one if this attempt is faulty.
    fn list<T: Clone>(&self, each: T, last: T) -> Vec<T> {
        let mut list = vec![each.clone(); self.comm.size() - 1];
        list.push(self.or(each, last));
        list
    }

    /// 0, 1, 2 and so on, but `last` for the last rank if this attempt is faulty.
    fn starts(&self, last: usize) -> Vec<usize> {
        let good = self.comm.size() - 1;
        (0..good).chain([self.or(good, last)]).collect()
    }

    /// One cell for each rank, but `last` for the last one if this attempt is faulty.
    fn boxes(&self, last: &[Range<usize>]) -> Vec<Vec<Range<usize>>> {
        let good = self.comm.size() - 1;
        let cell = |rank| vec![rank..rank + 1, 0..1];
        let last = self.or(cell(good), last.to_vec());
        (0..good).map(cell).chain([last]).collect()
    }
}

type Fault = (&'static str, fn(&Attempt) -> Result<()>);

/// Lists faults. `$a` is the attempt, and `$comm` has `$p` ranks.
macro_rules! faults {
    (|$a:ident, $comm:ident, $p:ident| $($name:literal => $call:expr,)*) => {
        &[$(($name, |$a| {
            #[allow(unused_variables)]
            let ($comm, $p) = ($a.comm, $a.comm.size());
            $call
        })),*]
    };
}

macro_rules! zeros {
    ($($length:expr),*) => {
        ArrayD::<i64>::zeros(vec![$($length),*])
    };
}

/// Makes a two-buffer call on views of new arrays.
macro_rules! attempt {
    ($a:ident, $method:ident([$($send:expr),*], [$($receive:expr),*]) $($options:tt)*) => {{
        let (send, mut receive) = (zeros![$($send),*], zeros![$($receive),*]);
        complete!($a.how, $a.comm.$method(send.view(), receive.view_mut()) $($options)*)
    }};
}

fn broadcast(a: &Attempt, length: usize, root: usize) -> Result<()> {
    complete!(a.how, a.comm.broadcast(zeros![length]).root(root))
}

fn boxes(a: &Attempt, from: Vec<Vec<Range<usize>>>, to: Vec<Vec<Range<usize>>>) -> Result<()> {
    let (send, mut receive) = (zeros![a.comm.size(), 2], zeros![a.comm.size(), 2]);
    let call = a
        .comm
        .all_to_all_boxes(send.view(), from, receive.view_mut(), to);
    complete!(a.how, call)
}

fn good_boxes(a: &Attempt) -> Vec<Vec<Range<usize>>> {
    Attempt {
        faulty: false,
        ..*a
    }
    .boxes(&[])
}

/// What any rank can see in its own arguments.
const BAD_ARGUMENTS: &[Fault] = faults![|a, comm, p|
    "broadcast root" => broadcast(a, 2, a.or(0, p)),
    "reduce root" => attempt!(a, reduce([2], [2]).root(a.or(0, usize::MAX))),
    "gather root" => attempt!(a, gather([1], [p]).root(a.or(0, p))),
    "scatter root" => attempt!(a, scatter([p], [1]).root(a.or(0, p))),
    "all-reduce length" => attempt!(a, all_reduce([2], [a.or(2, 3)])),
    "scan length" => attempt!(a, scan([2], [a.or(2, 1)])),
    "exclusive scan length" => attempt!(a, exclusive_scan([2], [a.or(2, 3)])),
    "odd packed length" => attempt!(a, all_reduce([a.or(2, 3)], [a.or(2, 3)]).op(Op::PackedMinMax)),
    "operator of another type" => complete!(
        a.how,
        comm.all_reduce(InPlace, vec![0.0_f64]).op(a.or(Op::Sum, Op::BitOr))
    ),
    "reduce-scatter length" => attempt!(a, reduce_scatter([p], [a.or(1, 2)])),
    "reduce-scatter axis" => attempt!(a, reduce_scatter([p], [1]).axis(a.or(0, 1))),
    "reduce-scatter counts" => attempt!(a, reduce_scatter([p], [1]).counts(a.list(1, 2))),
    "reduce-scatter that leaves a tail" => attempt!(a, reduce_scatter([a.or(p, p + 1)], [1]).counts(vec![1; p])),
    "packed reduce-scatter" => attempt!(
        a,
        reduce_scatter([2 * p], [2]).op(a.or(Op::Min, Op::PackedMinMax))
    ),
    "axis past the last" => attempt!(a, all_gather([1], [p]).axis(a.or(0, 1))),
    "axis before the first" => attempt!(a, all_gather([1], [p]).axis(a.or(-1, -2))),
    "most negative axis" => attempt!(a, all_gather([1], [p]).axis(a.or(0, isize::MIN))),
    "receive axis" => attempt!(a, all_gather([1], [p]).receive_axis(a.or(0, 1))),
    "no axes at all" => match a.faulty {
        false => attempt!(a, all_gather([1], [p])),
        true => attempt!(a, all_gather([], [])),
    },
    "short output" => attempt!(a, all_gather([2], [a.or(2 * p, 2 * p - 1)])),
    "long output" => attempt!(a, all_gather([2], [a.or(2 * p, 2 * p + 1)])),
    "other axis of the output" => attempt!(a, all_gather([1, 2], [p, a.or(2, 3)])),
    "too few counts" => attempt!(a, all_gather([1], [p]).counts(vec![1; a.or(p, p - 1)])),
    "too many counts" => attempt!(a, all_gather([1], [p]).counts(vec![1; a.or(p, p + 1)])),
    "own count" => attempt!(a, all_gather([a.or(1, 2)], [p]).counts(vec![1; p])),
    "overflowing count" => attempt!(a, all_gather([1], [p]).counts(a.list(1, usize::MAX))),
    "displacements alone" => match a.faulty {
        false => attempt!(a, all_gather([0], [0])),
        true => attempt!(a, all_gather([0], [0]).displacements(vec![0; p])),
    },
    "too few displacements" => attempt!(
        a,
        all_gather([0], [p]).counts(vec![0; p]).displacements(vec![0; a.or(p, p - 1)])
    ),
    "displacement past the end" => attempt!(
        a,
        all_gather([1], [p]).counts(vec![1; p]).displacements(a.starts(p))
    ),
    "overflowing displacement" => attempt!(
        a,
        all_gather([1], [p]).counts(vec![1; p]).displacements(a.starts(usize::MAX))
    ),
    "overlapping pieces" => attempt!(
        a,
        all_gather([1], [p]).counts(vec![1; p]).displacements(a.starts(usize::from(p == 1)))
    ),
    "all-to-all lengths" => attempt!(a, all_to_all([p], [a.or(p, 2 * p)])),
    "indivisible blocks" => attempt!(a, all_to_all([a.or(p, p + 1)], [a.or(p, 2 * p - 1)])),
    "all-to-all axis" => attempt!(a, all_to_all([p], [p]).axis(a.or(0, 1))),
    "equal axes" => attempt!(a, all_to_all([p, p], [p * p, 1]).axes(1, a.or(0, -1))),
    "second axis" => attempt!(a, all_to_all([1, p], [p, 1]).axes(1, a.or(0, 2))),
    "shape after changing axes" => attempt!(a, all_to_all([1, p], [p, a.or(1, 2)]).axes(1, 0)),
    "send counts past the end" => attempt!(
        a,
        all_to_all([p], [p]).send_counts(a.list(1, 2)).receive_counts(vec![1; p])
    ),
    "receive counts past the end" => attempt!(
        a,
        all_to_all([p], [p]).send_counts(vec![1; p]).receive_counts(a.list(1, 2))
    ),
    "too few boxes" => boxes(a, good_boxes(a)[a.or(0, 1)..].to_vec(), good_boxes(a)),
    "box past the end" => boxes(a, a.boxes(&[p..p + 1, 0..1]), good_boxes(a)),
    "box of three axes" => boxes(a, good_boxes(a), a.boxes(&[p - 1..p, 0..1, 0..1])),
    "box that ends before it starts" => boxes(a, good_boxes(a), a.boxes(&[p..p - 1, 0..1])),
    "overlapping boxes" => boxes(a, good_boxes(a), a.boxes(&[0..1, 0..1 + usize::from(p == 1)])),
    "axis of a value form" => comm.all_gathered(&zeros![1].view(), a.or(0, 1)).map(drop),
    "count limit of zero" => comm.with_count_limit(a.or(5, 0)).map(drop),
];

/// What only the root, here the last rank, can see.
const BAD_ON_THE_ROOT: &[Fault] = faults![|a, comm, p|
    "reduce length" => attempt!(a, reduce([2], [a.or(2, 3)]).root(p - 1)),
    "gather length" => attempt!(a, gather([1], [a.or(p, p + 1)]).root(p - 1)),
    "gather counts" => attempt!(a, gather([1], [p]).root(p - 1).counts(vec![1; a.or(p, 0)])),
    "indivisible scatter" => attempt!(a, scatter([a.or(p, p + 1)], [1]).root(p - 1)),
    "scatter counts" => attempt!(a, scatter([p], [1]).root(p - 1).counts(a.list(1, 2))),
];

/// Calls that are each valid, but do not belong together.
const DISAGREEMENTS: &[Fault] = faults![|a, comm, p|
    "broadcast root" => broadcast(a, 2, a.or(0, 1)),
    "broadcast length" => broadcast(a, a.or(2, 3), 0),
    "broadcast of nothing" => broadcast(a, a.or(2, 0), 0),
    "reduce root" => attempt!(a, reduce([2], [2]).root(a.or(0, 1))),
    "gather root" => attempt!(a, gather([1], [p]).root(a.or(0, 1))),
    "scatter root" => attempt!(a, scatter([p], [1]).root(a.or(0, 1))),
    "all-reduce length" => attempt!(a, all_reduce([a.or(2, 7)], [a.or(2, 7)])),
    "scan length" => attempt!(a, scan([a.or(0, 1)], [a.or(0, 1)])),
    "operator" => attempt!(a, all_reduce([2], [2]).op(a.or(Op::Min, Op::Max))),
    "user operator" => match a.faulty {
        false => attempt!(a, all_reduce([2], [2])),
        true => attempt!(a, all_reduce([2], [2]).with(|x, y| x + y)),
    },
    "types of one size" => match a.faulty {
        false => attempt!(a, all_reduce([1], [1])),
        true => complete!(a.how, comm.all_reduce(InPlace, vec![0.0_f64])),
    },
    "in place or not" => match a.faulty {
        false => attempt!(a, all_reduce([1], [1])),
        true => complete!(a.how, comm.all_reduce(InPlace, zeros![1])),
    },
    "the two half types" => match a.faulty {
        false => comm.all_reduce_value(half::f16::ONE, Op::Sum).map(drop),
        true => comm.all_reduce_value(half::bf16::ONE, Op::Sum).map(drop),
    },
    "scan or exclusive scan" => match a.faulty {
        false => attempt!(a, scan([2], [2])),
        true => attempt!(a, exclusive_scan([2], [2])),
    },
    "gather or all-gather" => match a.faulty {
        false => attempt!(a, gather([1], [p])),
        true => attempt!(a, all_gather([1], [p])),
    },
    "barrier or broadcast" => match (a.faulty, a.how) {
        (false, _) => broadcast(a, 0, 0),
        (true, Completion::Blocking) => comm.barrier(),
        (true, _) => comm.start_barrier().and_then(|barrier| barrier.wait()),
    },
    "blocking or not" => {
        let other = if a.how == Completion::Blocking { Completion::Waited } else { Completion::Blocking };
        broadcast(&Attempt { how: a.or(a.how, other), ..*a }, 2, 0)
    },
    "barrier or duplicate" => match a.faulty {
        false => comm.barrier(),
        true => comm.duplicate().map(drop),
    },
    "split or duplicate" => match a.faulty {
        false => comm.duplicate().map(drop),
        true => comm.split(0, 0).map(drop),
    },
    "count limit" => comm.with_count_limit(a.or(5, 6)).map(drop),
    "all-gather length" => attempt!(a, all_gather([a.or(1, 2)], [a.or(p, 2 * p)])),
    "all-gather shape" => attempt!(
        a,
        all_gather([1, a.or(2, 3), a.or(3, 2)], [p, a.or(2, 3), a.or(3, 2)])
    ),
    "shape of a value form" => comm.all_gathered(&zeros![1, a.or(2, 3)].view(), 0).map(drop),
    "all-gather counts" => attempt!(
        a,
        all_gather([a.or(1, 2)], [a.or(p, 2 * p)]).counts(vec![a.or(1, 2); p])
    ),
    "equal or varying form" => match a.faulty {
        false => attempt!(a, gather([1], [p])),
        true => attempt!(a, gather([1], [p]).counts(vec![1; p])),
    },
    "gathered piece" => attempt!(a, gather([a.or(1, 2)], [p])),
    "gathered piece and its count" => attempt!(a, gather([a.or(1, 2)], [p]).counts(vec![1; p])),
    "scattered piece" => attempt!(a, scatter([p], [a.or(1, 2)])),
    "scattered piece and its count" => attempt!(a, scatter([p], [a.or(1, 0)]).counts(vec![1; p])),
    "reduce-scatter counts" => {
        let mut counts = vec![1; p];
        counts[..2].copy_from_slice(a.or(&[1, 1], &[2, 0]));
        let mine = counts[comm.rank()];
        attempt!(a, reduce_scatter([p], [mine]).counts(counts))
    },
    "all-to-all block" => attempt!(a, all_to_all([a.or(p, 2 * p)], [a.or(p, 2 * p)])),
    "all-to-all counts" => {
        let mut counts = vec![1; p];
        counts[0] = a.or(1, 0);
        let sent = counts.iter().sum();
        attempt!(a, all_to_all([sent], [p]).send_counts(counts).receive_counts(vec![1; p]))
    },
    "all-to-all axes" => match a.faulty {
        false => attempt!(a, all_to_all([1, p], [p, 1]).axes(1, 0)),
        true => attempt!(a, all_to_all([p, 1], [1, p]).axes(0, 1)),
    },
    "box sizes" => {
        let mut from = good_boxes(a);
        from[0][1].end = a.or(1, 2);
        boxes(a, from, good_boxes(a))
    },
];

/// Tries each fault on the ranks in `culprits`, and hands the error to `judge`.
fn commit(comm: &Comm, faults: &[Fault], culprits: Range<usize>, judge: &dyn Fn(&CommError)) {
    for (name, call) in faults {
        for how in Completion::ALL {
            let _fault = Context(format!("{name} on ranks {culprits:?}, {how:?}"));
            let attempt = |faulty| call(&Attempt { comm, how, faulty });
            let error = match attempt(culprits.contains(&comm.rank())) {
                Err(Error::Comm(error)) => error,
                other => panic!("{other:?}"),
            };
            judge(&error);
            if comm.is_checking() {
                let text = error.to_string();
                let everyones = comm.all_gather_vec(text.as_bytes()).unwrap();
                assert_eq!(
                    String::from_utf8_lossy(&everyones),
                    text.repeat(comm.size())
                );
            }
            assert_eq!(attempt(false), Ok(()));
        }
    }
}

fn is_about_an_argument(error: &CommError) {
    assert!(
        !matches!(
            error,
            CommError::Mismatch { .. } | CommError::Deadlock { .. }
        ),
        "{error:?}"
    );
}

#[test]
fn faults_are_errors_on_every_rank() {
    on_every_setup(|comm| {
        let (last, size) = (comm.size() - 1, comm.size());
        commit(comm, BAD_ARGUMENTS, 0..size, &is_about_an_argument);
        bad_messages_are_refused(comm);
        if !comm.is_checking() {
            return;
        }
        let names_the_rank = |error: &CommError| {
            is_about_an_argument(error);
            assert!(
                size == 1 || matches!(error, CommError::OnRank { rank, .. } if *rank == last),
                "{error:?}"
            );
        };
        commit(comm, BAD_ARGUMENTS, last..size, &names_the_rank);
        commit(comm, BAD_ON_THE_ROOT, last..size, &names_the_rank);
        the_lowest_ranks_bad_argument_wins(comm);
        if size > 1 {
            commit(comm, DISAGREEMENTS, last..size, &|error| {
                assert!(
                    matches!(error, CommError::Mismatch { ranks, calls }
                        if ranks.contains(&last) && ranks[0] != ranks[1] && calls[0] != calls[1]),
                    "{error:?}"
                );
            });
        }
    });
}

fn the_lowest_ranks_bad_argument_wins(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    let root = if rank < size / 2 { 0 } else { size + rank };
    for how in Completion::ALL {
        let cause = Error::from(CommError::NoSuchRank {
            rank: size + size / 2,
            size,
        });
        let named = CommError::OnRank {
            rank: size / 2,
            cause: cause.clone().into(),
        };
        assert_eq!(
            complete!(how, comm.broadcast(zeros![1]).root(root)),
            Err(if size == 1 { cause } else { named.into() })
        );
    }
}

fn bad_messages_are_refused(comm: &Comm) {
    let size = comm.size();
    let stray = Err(CommError::NoSuchRank { rank: size, size }.into());
    let (data, buffer) = (&[0_i64][..], &mut [0_i64][..]);
    for how in Completion::ALL {
        assert_eq!(complete!(how, comm.send(data, size)), stray);
        assert_eq!(complete!(how, comm.receive(&mut *buffer).from(size)), stray);
        for (to, from) in [(size, 0), (0, size)] {
            let call = comm.send_receive(data, to, &mut *buffer, from);
            assert_eq!(complete!(how, call), stray);
        }
        // MPI's wildcard tag is -1.
        for tag in [-1, i32::MIN] {
            assert!(complete!(how, comm.send(data, 0).tag(tag)).is_err());
            assert!(complete!(how, comm.receive(&mut *buffer).tag(tag)).is_err());
            assert!(comm.probe::<i64>(None, Some(tag)).is_err());
        }
    }
    assert_eq!(comm.probe::<i64>(Some(size), None).map(drop), stray);
    assert_eq!(comm.try_probe::<i64>(Some(size), None).map(drop), stray);
    comm.barrier().unwrap();
    assert!(comm.try_probe::<i64>(None, None).unwrap().is_none());
}
