//! Collectives within one process, over a list with one array for each replica.
//!
//! The inputs are arrays or views of any strides. Every result is a new row-major array. An empty
//! list is an error, and a negative axis counts from the end.
//!
//! ```
//! use halofem::comm::{Op, replicas};
//! use ndarray::array;
//!
//! let inputs = [array![1, 2, 3, 4], array![10, 20, 30, 40]];
//! let shards = replicas::reduce_scatter(&inputs, Op::Sum, 0)?;
//! assert_eq!(shards, [array![11, 22], array![33, 44]]);
//! assert_eq!(replicas::all_gather(&shards, 0)?, array![11, 22, 33, 44]);
//! # Ok::<(), halofem::Error>(())
//! ```

use ndarray::{Array, ArrayBase, ArrayRef, Axis, Data, Dimension, Slice};

use super::{Chunk, Element, Op, normalise_axis};
use crate::error::CommError;
use crate::{Error, Result};

/// Combines arrays of one shape element by element, in list order. Each replica gets a copy.
pub fn all_reduce<T: Element, D: Dimension>(
    replicas: &[ArrayBase<impl Data<Elem = T>, D>],
    op: Op,
) -> Result<Vec<Array<T, D>>> {
    copies(reduce(replicas, op)?, replicas.len())
}

/// Joins the arrays in list order along an axis. Their lengths may differ on that axis only.
pub fn all_gather<T: Element, D: Dimension>(
    replicas: &[ArrayBase<impl Data<Elem = T>, D>],
    axis: isize,
) -> Result<Array<T, D>> {
    let mut shape = first(replicas)?.raw_dim();
    let axis = normalise_axis(axis, shape.ndim())?;
    let mut total = 0_usize;
    for (index, replica) in replicas.iter().enumerate() {
        if let Some(&length) = replica.shape().get(axis) {
            shape[axis] = length;
        }
        check_shape(index, replica.shape(), shape.slice())?;
        total = total.checked_add(shape[axis]).ok_or_else(too_large)?;
    }
    shape[axis] = total;
    let mut joined = allocate(shape)?;
    let mut rest = joined.view_mut();
    for replica in replicas {
        let (mut piece, after) = rest.split_at(Axis(axis), replica.shape()[axis]);
        piece.assign(replica);
        rest = after;
    }
    Ok(joined)
}

/// Combines the arrays as [`all_reduce`] does, and cuts the result along an axis into one shard for
/// each replica, by the [block rule](super::BlockRule).
pub fn reduce_scatter<T: Element, D: Dimension>(
    replicas: &[ArrayBase<impl Data<Elem = T>, D>],
    op: Op,
    axis: isize,
) -> Result<Vec<Array<T, D>>> {
    let cut = Axis(normalise_axis(axis, first(replicas)?.ndim())?);
    let reduced = reduce(replicas, op)?;
    let shard = |replica| {
        let chunk = Chunk::new(reduced.shape(), axis, replica, replicas.len())?;
        copy(&reduced.slice_axis(cut, Slice::from(chunk.span())))
    };
    (0..replicas.len()).map(shard).collect()
}

/// A copy of the root's array for each replica. The other arrays are ignored.
pub fn broadcast<T: Element, D: Dimension>(
    replicas: &[ArrayBase<impl Data<Elem = T>, D>],
    root: usize,
) -> Result<Vec<Array<T, D>>> {
    first(replicas)?;
    let size = replicas.len();
    let source = (replicas.get(root)).ok_or(CommError::NoSuchRank { rank: root, size })?;
    copies(copy(source)?, size)
}

fn reduce<T: Element, D: Dimension>(
    replicas: &[ArrayBase<impl Data<Elem = T>, D>],
    op: Op,
) -> Result<Array<T, D>> {
    let mut reduced = copy(first(replicas)?)?;
    let (combine, second_half) = match op {
        Op::PackedMinMax if reduced.len() % 2 == 1 => {
            let why = "packed min/max needs an even number of elements";
            return Err(CommError::invalid("array of replica 0", why));
        }
        Op::PackedMinMax => (Op::Min.function::<T>()?, Some(Op::Max.function::<T>()?)),
        _ => (op.function::<T>()?, None),
    };
    let half = reduced.len() / 2;
    for (index, replica) in replicas.iter().enumerate().skip(1) {
        check_shape(index, replica.shape(), reduced.shape())?;
        let Some(second_half) = second_half else {
            reduced.zip_mut_with(replica, |left, &right| *left = combine(*left, right));
            continue;
        };
        for (place, (left, &right)) in reduced.iter_mut().zip(replica).enumerate() {
            *left = if place < half { combine } else { second_half }(*left, right);
        }
    }
    Ok(reduced)
}

fn first<A>(replicas: &[A]) -> Result<&A> {
    (replicas.first()).ok_or_else(|| CommError::invalid("list of replicas", "it is empty"))
}

fn check_shape(replica: usize, found: &[usize], expected: &[usize]) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    Err(CommError::Shape {
        what: format!("array of replica {replica}"),
        expected: expected.to_vec(),
        found: found.to_vec(),
    }
    .into())
}

fn copies<T: Element, D: Dimension>(array: Array<T, D>, count: usize) -> Result<Vec<Array<T, D>>> {
    let mut all: Vec<_> = (1..count).map(|_| copy(&array)).collect::<Result<_>>()?;
    all.push(array);
    Ok(all)
}

fn copy<T: Element, D: Dimension>(source: &ArrayRef<T, D>) -> Result<Array<T, D>> {
    let mut array = allocate(source.raw_dim())?;
    array.assign(source);
    Ok(array)
}

/// A view with a zero stride can be larger than any memory, where `ndarray` would panic.
fn allocate<T: Element, D: Dimension>(shape: D) -> Result<Array<T, D>> {
    let count = shape.size_checked().ok_or_else(too_large)?;
    let mut elements = Vec::new();
    elements.try_reserve_exact(count).map_err(|_| too_large())?;
    elements.resize(count, T::default());
    Array::from_shape_vec(shape, elements).map_err(|_| too_large())
}

fn too_large() -> Error {
    CommError::invalid("list of replicas", "the result does not fit in memory")
}
