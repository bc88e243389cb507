//! The parts of a distributed array.

use halofem::comm::{Chunk, ChunkCounts};
use halofem::error::CommError;

use crate::launch::on_both;

#[test]
fn seven_rows_over_three_ranks() {
    for axis in [0, -2] {
        let chunk = Chunk::new(&[7, 3], axis, 1, 3).unwrap();
        assert_eq!((chunk.offset(), chunk.span()), (3, 3..5));
        assert_eq!(chunk.shape(), [2, 3]);
        assert_eq!(chunk.ranges(), [3..5, 0..3]);
        for (rank, rows) in [9, 6, 6].into_iter().enumerate() {
            let chunks = ChunkCounts::new(&[7, 3], axis, rank, 3).unwrap();
            assert_eq!(chunks.counts(), [3, 2, 2]);
            assert_eq!(chunks.displacements(), [0, 3, 5]);
            assert_eq!(chunks.receive_shape(), [rows, 3]);
        }
    }
}

#[test]
fn without_a_split_axis_every_rank_holds_everything() {
    let chunk = Chunk::new(&[7, 3], None, 2, 3).unwrap();
    assert_eq!((chunk.offset(), chunk.span()), (0, 0..7));
    assert_eq!(chunk.shape(), [7, 3]);
    assert_eq!(chunk.ranges(), [0..7, 0..3]);
    let scalar = Chunk::new(&[], None, 2, 3).unwrap();
    assert_eq!((scalar.offset(), scalar.shape().len()), (0, 0));
}

#[test]
fn the_ranks_chunks_tile_the_axis() {
    on_both(&[1, 2, 3, 4, 7], |comm| {
        let (rank, size) = (comm.rank(), comm.size());
        for columns in [0, 2, 7, 12] {
            let dealt_to = |rank| (0..columns).filter(|item| item % size == rank).count();
            let counts: Vec<_> = (0..size).map(dealt_to).collect();
            let starts: Vec<usize> = (0..size).map(|r| counts[..r].iter().sum()).collect();
            let span = starts[rank]..starts[rank] + counts[rank];

            let chunk = comm.chunk(&[5, columns], -1).unwrap();
            assert_eq!((chunk.offset(), chunk.span()), (span.start, span.clone()));
            assert_eq!(chunk.shape(), [5, counts[rank]]);
            assert_eq!(chunk.ranges(), [0..5, span]);
            let chunks = comm.chunk_counts(&[5, columns], 1).unwrap();
            assert_eq!(chunks.counts(), counts);
            assert_eq!(chunks.displacements(), starts);
            assert_eq!(chunks.receive_shape(), [5, size * counts[rank]]);
        }
    });
}

#[test]
fn bad_arguments_are_errors() {
    for (shape, axis) in [
        (&[7, 3][..], 2),
        (&[7, 3], -3),
        (&[], 0),
        (&[7], isize::MIN),
    ] {
        let ndim = shape.len();
        let error = halofem::Error::from(CommError::NoSuchAxis { axis, ndim });
        assert_eq!(Chunk::new(shape, axis, 0, 1).unwrap_err(), error);
        assert_eq!(ChunkCounts::new(shape, axis, 0, 1).unwrap_err(), error);
    }
    for (rank, size) in [(3, 3), (0, 0)] {
        let error = halofem::Error::from(CommError::NoSuchRank { rank, size });
        assert_eq!(Chunk::new(&[7], None, rank, size).unwrap_err(), error);
        assert_eq!(ChunkCounts::new(&[7], 0, rank, size).unwrap_err(), error);
    }
    for (length, size) in [(usize::MAX, 2), (7, usize::MAX)] {
        assert!(matches!(
            ChunkCounts::new(&[length], 0, 0, size),
            Err(halofem::Error::Comm(CommError::Invalid { .. }))
        ));
    }
}
