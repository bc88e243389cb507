//! Grids of ranks, and the communicators along their dimensions.

use halofem::comm::{Comm, Op, RankMesh};
use halofem::error::CommError;
use halofem::{Error, Result};

use crate::launch::{on_both, on_threads};

fn two_by_three() -> RankMesh {
    let mesh = RankMesh::new(&[2, 3]).unwrap();
    mesh.with_names(["data", "model"]).unwrap()
}

#[test]
fn ids_fill_the_grid_row_by_row() {
    let mesh = two_by_three();
    assert_eq!(mesh.coordinates(5).unwrap(), [1, 2]);
    assert_eq!(mesh.id(&[1, 0]), Ok(3));
    assert_eq!((mesh.shape(), mesh.size()), (&[2, 3][..], 6));
    assert_eq!(mesh.names(), ["data", "model"]);
    assert_eq!((mesh.dimension("model"), mesh.dimension(0)), (Ok(1), Ok(0)));

    let ids = [40, 1, 0, 7, 2, 30];
    let mesh = mesh.with_ids(&ids).unwrap();
    assert_eq!(mesh.ids(), ids);
    for (position, id) in ids.into_iter().enumerate() {
        let place = [position / 3, position % 3];
        assert_eq!(mesh.coordinates(id).unwrap(), place);
        assert_eq!(mesh.id(&place), Ok(id));
    }
    assert_eq!(invalid(mesh.coordinates(3)), "mesh id");
    assert_eq!(mesh.with_ids(&[0, 1, 2, 3, 4, 5]), Ok(two_by_three()));
}

/// Which argument was refused.
fn invalid<T: std::fmt::Debug>(result: Result<T>) -> String {
    match result {
        Err(Error::Comm(CommError::Invalid { what, .. })) => what,
        other => panic!("{other:?}"),
    }
}

/// The lengths expected and found.
fn lengths<T: std::fmt::Debug>(result: Result<T>) -> (usize, usize) {
    match result {
        Err(Error::Comm(CommError::Length {
            expected, found, ..
        })) => (expected, found),
        other => panic!("{other:?}"),
    }
}

#[test]
fn bad_meshes_and_queries_are_errors() {
    for shape in [[2, 0], [usize::MAX, 2], [usize::MAX, 1]] {
        assert_eq!(invalid(RankMesh::new(&shape)), "mesh shape");
    }
    let mesh = two_by_three;
    assert_eq!(lengths(mesh().with_ids(&[0, 1])), (6, 2));
    assert_eq!(lengths(mesh().with_names(["x"])), (2, 1));
    assert_eq!(lengths(mesh().id(&[0, 0, 0])), (2, 3));
    assert_eq!(invalid(mesh().with_ids(&[0, 1, 2, 3, 4, 1])), "mesh id");
    assert_eq!(invalid(mesh().with_names(["x", "x"])), "mesh name");
    assert_eq!(invalid(mesh().coordinates(6)), "mesh id");
    assert_eq!(invalid(mesh().id(&[0, 3])), "mesh coordinate");
    assert_eq!(invalid(mesh().dimension("pipeline")), "mesh name");
    let error = CommError::NoSuchAxis { axis: 2, ndim: 2 };
    assert_eq!(mesh().dimension(2), Err(error.into()));
    assert!(mesh().dimension(usize::MAX).is_err());
}

fn check_lines(comm: &Comm, mesh: &RankMesh) {
    let own = mesh.coordinates(comm.rank()).unwrap();
    for (dimension, name) in mesh.names().iter().enumerate() {
        let line = match comm.rank() % 2 {
            0 => mesh.along(comm, dimension).unwrap(),
            _ => mesh.along(comm, name.as_str()).unwrap(),
        };
        assert_eq!(line.rank(), own[dimension]);
        assert_eq!(line.size(), mesh.shape()[dimension]);
        let mut place = own.clone();
        for member in 0..line.size() {
            place[dimension] = member;
            let offered = if member == line.rank() {
                comm.rank()
            } else {
                0
            };
            assert_eq!(line.all_reduce_value(offered, Op::Sum), mesh.id(&place));
        }
    }
}

fn check_that_all_ranks_fail(comm: &Comm) {
    let (size, last) = (comm.size(), comm.rank() + 1 == comm.size());
    let mesh = RankMesh::new(&[size, 1]).unwrap();
    let mesh = mesh.with_names(["x", "y"]).unwrap();
    let name = if last { "z" } else { "x" };
    let cause = match mesh.along(comm, name) {
        Err(Error::Comm(CommError::OnRank { rank, cause })) if rank + 1 == size => Err(*cause),
        other if size == 1 => other,
        other => panic!("the last rank is not named: {other:?}"),
    };
    assert_eq!(invalid(cause), "mesh name");
    let larger = RankMesh::new(&[size + 1]).unwrap();
    assert_eq!(lengths(larger.along(comm, 0)), (size, size + 1));
    let shifted = mesh.clone().with_ids(&Vec::from_iter(1..=size)).unwrap();
    assert_eq!(
        shifted.along(comm, 0).unwrap_err(),
        CommError::NoSuchRank { rank: size, size }.into()
    );
    if size > 1 {
        let reversed = mesh.clone().with_ids(&Vec::from_iter((0..size).rev()));
        for result in [
            mesh.along(comm, usize::from(last)),
            if last { reversed.unwrap() } else { mesh }.along(comm, 0),
        ] {
            let error = result.unwrap_err();
            assert!(matches!(error, Error::Comm(CommError::Mismatch { .. })));
        }
    }
}

#[test]
fn a_line_holds_the_ranks_along_one_dimension_in_order() {
    let body = |comm: &Comm| {
        let size = comm.size();
        let shape = match size {
            4 => [2, 1, 2],
            12 => [2, 3, 2],
            _ => [1, size, 1],
        };
        let mesh = RankMesh::new(&shape).unwrap();
        let mesh = mesh.with_names(["x", "y", "z"]).unwrap();
        check_that_all_ranks_fail(comm);
        check_lines(comm, &mesh);
        let permuted: Vec<_> = (0..size).map(|i| (11 * i + 1) % size).collect();
        check_lines(comm, &mesh.with_ids(&permuted).unwrap());
    };
    on_both(&[1, 2, 3, 4, 7], body);
    on_threads(&[12], body);
}
