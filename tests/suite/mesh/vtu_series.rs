//! `.pvd` series: their index, restarts and failures.

use std::path::Path;

use halofem::comm::Comm;
use halofem::error::MeshError;
use halofem::mesh::Series;

use super::arrays::mixed_strip;
use super::support::*;
use super::vtu::array;
use super::vtu_pieces::{files_in, listed, tree};
use crate::launch::{on_both, on_threads};

/// Adds a frame whose array `t` is its time.
fn add(comm: &Comm, series: &mut Series, time: f64) -> halofem::Result<()> {
    let mesh = spread(comm, mixed_strip)?;
    let values = vec![time; mesh.coordinates().len()];
    series.add(time, mesh.vtu().point_data("t", 1, &values))
}

/// The times in `run.pvd`, each checked against its frame's data. Nothing else may lie about.
fn times_on_disk(folder: &Path) -> Vec<f64> {
    let mut files = tree(folder);
    let index = files.remove("run.pvd").unwrap();
    assert!(index.ends_with("</VTKFile>\n"));
    let times: Vec<f64> = listed(&index, "timestep")
        .iter()
        .map(|time| time.parse().unwrap())
        .collect();
    for (source, &time) in listed(&index, "file").into_iter().zip(&times) {
        let (frame, inner) = (
            files.remove(source).unwrap(),
            source.split_once('/').unwrap().0,
        );
        let pieces = listed(&frame, "Source").into_iter();
        let mut grids: Vec<_> = pieces
            .map(|piece| files.remove(&format!("{inner}/{piece}")).unwrap())
            .collect();
        if source.ends_with(".vtu") {
            grids.push(frame);
        }
        let values: Vec<_> = grids
            .iter()
            .flat_map(|xml| array::<f64>(xml, "t"))
            .collect();
        assert!(
            values.len() >= 6
                && values
                    .iter()
                    .all(|value| (value - time).abs() <= 1e-6 * time.abs())
        );
    }
    assert_eq!(Vec::from_iter(files.keys()), [""; 0]);
    times
}

#[test]
fn the_index_is_valid_after_every_frame() {
    on_both(&[1, 3], |comm| {
        let folder = tempfile::tempdir().unwrap();
        let create = || Series::create(comm, folder.path().join("run.pvd")).unwrap();
        let times = [-1e300, 0.0, 5e-324, 0.3, 0.1 + 0.2];
        for mut series in [create(), create().in_pieces(), create()] {
            for (count, time) in (1..).zip(times) {
                add(comm, &mut series, time).unwrap();
                assert_eq!(Vec::from_iter(series.times()), times[..count]);
                if comm.rank() == 0 {
                    assert_eq!(times_on_disk(folder.path()), times[..count]);
                }
            }
        }
    });
}

#[test]
fn a_restart_on_other_ranks_keeps_the_frames_up_to_its_time() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.pvd");
    on_threads(&[3], |comm| {
        let mut series = Series::create(comm, &path).unwrap().in_pieces();
        [1.0, 2.0, 3.0, 4.0]
            .into_iter()
            .for_each(|time| add(comm, &mut series, time).unwrap());
    });
    let earlier = tree(folder.path());
    on_threads(&[2], |comm| {
        Series::create(comm, &path).unwrap();
        let mut series = Series::resume(comm, &path, 2.0).unwrap();
        assert!(series.times().eq([1.0, 2.0]));
        add(comm, &mut series, 2.0).unwrap_err();
    });
    assert_eq!(tree(folder.path()), earlier);

    for (restart, time, expected) in [
        (2.0, 2.5, &[1.0, 2.0, 2.5][..]),
        (f64::INFINITY, 7.0, &[1.0, 2.0, 2.5, 7.0]),
        (1.5, 1.75, &[1.0, 1.75]),
    ] {
        on_threads(&[2], |comm| {
            add(
                comm,
                &mut Series::resume(comm, &path, restart).unwrap(),
                time,
            )
            .unwrap()
        });
        assert_eq!(times_on_disk(folder.path()), expected);
        assert!(!tree(folder.path())["run.pvd"].contains(".vtu"));
    }
}

#[test]
fn a_bad_frame_fails_everywhere_and_the_series_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.pvd");
    on_threads(&[3, 2], |comm| {
        let mut series = Series::create(comm, &path).unwrap().in_pieces();
        let mesh = spread(comm, mixed_strip).unwrap();
        for time in [1.0, 2.0] {
            let error = mesh_error(series.add(time, mesh.vtu().point_data("t", 1, &[0.0])));
            assert!(matches!(error, MeshError::Length { .. }));
            add(comm, &mut series, time).unwrap();
        }
        for (time, cause) in [
            (2.0, "must increase"),
            (-3.0, "must increase"),
            (f64::NAN, "not finite"),
            (f64::INFINITY, "not finite"),
            (3.0 + comm.rank() as f64, "different times 3.0 and 4.0"),
        ] {
            let error = mesh_error(add(comm, &mut series, time)).to_string();
            assert!(error.contains(cause), "{error}");
        }
        add(comm, &mut series, 3.0).unwrap();
    });
    assert_eq!(times_on_disk(folder.path()), [1.0, 2.0, 3.0]);
}

#[test]
fn a_series_that_cannot_be_written_or_resumed_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.pvd");
    on_threads(&[2], |comm| {
        for name in ["run.vtu", "missing/run.pvd"] {
            let error = mesh_error(Series::create(comm, folder.path().join(name)));
            assert!(matches!(error, MeshError::Write { .. }));
        }
        assert!(matches!(
            mesh_error(Series::resume(comm, &path, 1.0)),
            MeshError::Read { .. }
        ));
        assert!(
            mesh_error(Series::resume(comm, &path, f64::NAN))
                .to_string()
                .contains("NaN")
        );
    });
    let start =
        "<VTKFile type='Collection'><Collection>\n<DataSet timestep='1' file='gone.vtu'/>\n";
    for (text, cause) in [
        (String::new(), "expected a VTK Collection"),
        (start.to_owned(), "truncated"),
        (
            format!("{start}<DataSet timestep='1' file='b'/>"),
            "line 3: expected a finite time",
        ),
        (
            format!("{start}<DataSet timestep='soon' file='b'/>"),
            "\"soon\"",
        ),
        (
            format!("{start}<DataSet timestep='2'/>"),
            "the attribute file",
        ),
        (format!("{start}</VTKFile>"), "expected XML"),
        (format!("{start}</Collection></VTKFile>"), "gone.vtu"),
    ] {
        std::fs::write(&path, text).unwrap();
        on_threads(&[2], |comm| {
            let error = mesh_error(Series::resume(comm, &path, 5.0)).to_string();
            assert!(error.contains(cause), "{error}");
        });
    }
    assert_eq!(files_in(folder.path()), ["run.pvd"]);
}

#[cfg(feature = "petsc")]
#[test]
fn a_ramp_writes_a_frame_for_each_step() {
    use halofem::fem::{Model, Region};
    use halofem::mesh::{CellType, MeshData};

    crate::launch::on_mpi(&[2], |comm| {
        let mesh = spread(comm, || MeshData::grid(CellType::Quad4, &[4, 1], &[1.0; 2])).unwrap();
        let mut model = Model::<2>::new(&mesh).unwrap();
        let (heat, level) = (model.scalar_field("t"), model.parameter("level"));
        model
            .energy(Region::ALL, |p| p.grad(heat).norm_squared())
            .unwrap();
        model.fix(heat, "ymin", level).unwrap();
        model.fix(heat, "xmin", level).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let mut series = Series::create(comm, folder.path().join("run.pvd"))
            .unwrap()
            .in_pieces();
        let mut solver = halofem::solve::Solver::new(&model).unwrap();
        solver
            .ramp(level, 0.0..=1.0, 4, |step| step.add_to(&mut series))
            .unwrap();
        if comm.rank() == 0 {
            assert_eq!(times_on_disk(folder.path()), [0.25, 0.5, 0.75, 1.0]);
        }
    });
}
