//! A `.pvd` file: an index of frames by their times.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::folder::{Folders, remove_file};
use super::{Format, Vtu, from_root, has_extension, index, on_root, pieces, xml};
use crate::Result;
use crate::comm::Comm;
use crate::error::{IoError, MeshError};
use crate::mesh::whole_file::{WholeFile, failure, folder_of};

const KIND: &str = "frames";

/// A `.pvd` file, which ParaView plays as an animation.
///
/// The frames are `.vtu` or `.pvtu` files in a folder `NAME-frames-N` beside it, and each may have
/// its own mesh. The index is valid after every frame, so there is nothing to close. As with
/// [`Vtu::write`], the path and settings are those of rank 0.
///
/// ```
/// use halofem::comm::Comm;
/// use halofem::mesh::{CellType, Mesh, MeshData, Partition, Series};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("wave.pvd");
/// let comm = Comm::serial();
/// let string = || MeshData::grid(CellType::Line2, &[50], &[1.0]);
/// let mesh = Mesh::distribute(&comm, string, Partition::default())?;
/// let mut series = Series::create(&comm, &path)?;
/// for time in [0.0, 0.5, 1.0] {
///     let height: Vec<_> = mesh.coordinates().iter().map(|x| (x[0] - time).sin()).collect();
///     series.add(time, mesh.vtu().point_data("height", 1, &height))?;
/// }
///
/// // After a restart from the state at time 0.5:
/// let series = Series::resume(&comm, &path, 0.5)?;
/// assert!(series.times().eq([0.0, 0.5]));
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Debug)]
pub struct Series {
    /// Absolute, so that it survives a change of the working folder.
    path: OsString,
    format: Format,
    frames: Vec<Frame>,
    /// Where new frames go, once there is one.
    folder: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Frame {
    time: f64,
    source: String,
}

impl Series {
    /// Starts a series of `.vtu` frames, or fails if it could not be written. An earlier series of
    /// that name stays whole until the first frame replaces it.
    ///
    /// Collective.
    pub fn create(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Self::open(comm, path.as_ref(), |_| Ok(Vec::new()))
    }

    /// Continues a series after its frames up to and including `time`, in the format of the last
    /// of them. Later frames go when the next is added; `f64::INFINITY` keeps all.
    ///
    /// Collective.
    pub fn resume(comm: &Comm, path: impl AsRef<Path>, time: f64) -> Result<Self> {
        check_same_time(comm, time)?;
        if time.is_nan() {
            return Err(MeshError::invalid("a series cannot resume at the time NaN").into());
        }
        Self::open(comm, path.as_ref(), |path| {
            let mut frames = Vec::new();
            read_frames(path, &mut frames)?;
            frames.retain(|frame| frame.time <= time);
            for frame in &frames {
                let file = folder_of(path).join(&frame.source);
                std::fs::metadata(&file).map_err(|cause| MeshError::Read {
                    path: file.display().to_string(),
                    cause: cause.into(),
                })?;
            }
            Ok(frames)
        })
    }

    /// Writes the frames from now on as `.pvtu`, with a piece from each rank.
    #[must_use]
    pub fn in_pieces(mut self) -> Self {
        self.format = Format::Pieces;
        self
    }

    /// The time of each frame so far.
    pub fn times(&self) -> impl DoubleEndedIterator<Item = f64> + ExactSizeIterator {
        self.frames.iter().map(|frame| frame.time)
    }

    /// Adds a frame. Its time must be finite, later than the last and the same on all ranks. After
    /// a failure the series is as it was, and can go on.
    ///
    /// Collective.
    pub fn add(&mut self, time: f64, frame: Vtu<'_>) -> Result<()> {
        let (comm, path) = (frame.mesh.comm(), Path::new(&self.path));
        check_same_time(comm, time)?;
        comm.agree(self.check_next(time).map_err(Into::into))?;
        let staged = on_root(comm, || {
            let index = WholeFile::create_index(path)?;
            let first = self
                .folder
                .is_none()
                .then(|| Folders::of(path, KIND).create());
            Ok((index, first.transpose()?))
        })?;
        let (index, new_folder) = staged.unzip();
        let new_folder = new_folder.flatten();
        let (folder, format) = from_root(comm, || {
            let new = new_folder.as_ref().map(|folder| folder.name.clone());
            Ok((new.or(self.folder.clone()).unwrap_or_default(), self.format))
        })?;
        let source = format!("{folder}/{}.{}", self.frames.len(), format.extension());
        let file = folder_of(path).join(&source);
        frame.write(&file)?;

        let added = Frame { time, source };
        let publish = |index: WholeFile| {
            let mut earlier = Vec::new();
            if new_folder.is_some() {
                // What cannot be read of the earlier index is replaced all the same.
                let _ = read_frames(path, &mut earlier);
            }
            let frames = || self.frames.iter().chain([&added]);
            index
                .write(|out| write_index(out, frames()))
                .inspect_err(|_| remove_frame(&file))?;
            if let Some(folder) = new_folder {
                folder.keep();
            }
            let current: HashSet<_> = frames().map(|frame| &*frame.source).collect();
            let earlier = earlier.iter().map(|frame| &*frame.source);
            let stale = earlier.filter(|source| !current.contains(source));
            Folders::of(path, KIND).remove(stale, remove_frame);
            Ok(())
        };
        comm.agree(index.map_or(Ok(()), publish))?;
        self.frames.push(added);
        self.folder = Some(folder);
        Ok(())
    }

    fn open(
        comm: &Comm,
        path: &Path,
        kept: impl FnOnce(&Path) -> Result<Vec<Frame>, MeshError>,
    ) -> Result<Self> {
        let (path, frames): (OsString, Vec<Frame>) = from_root(comm, || {
            if !has_extension(path, "pvd") {
                return Err(failure(
                    path,
                    IoError::bad_path("its name must end in .pvd"),
                ));
            }
            let frames = kept(path)?;
            WholeFile::create_index(path)?;
            Folders::of(path, KIND).create()?;
            let absolute = std::path::absolute(path).map_err(|cause| failure(path, cause))?;
            Ok((absolute.into(), frames))
        })?;
        let format = frames
            .last()
            .and_then(|last| Format::of(last.source.as_ref()).ok());
        Ok(Self {
            path,
            format: format.unwrap_or(Format::Gathered),
            frames,
            folder: None,
        })
    }

    fn check_next(&self, time: f64) -> Result<(), MeshError> {
        let why = match self.frames.last() {
            _ if !time.is_finite() => "it is not finite".to_owned(),
            Some(last) if time <= last.time => {
                format!("the last is at {:?}, and times must increase", last.time)
            }
            _ => return Ok(()),
        };
        let path = self.path.display();
        Err(MeshError::invalid(format!(
            "{path} cannot have a frame at the time {time:?}: {why}"
        )))
    }
}

/// Collective.
fn check_same_time(comm: &Comm, time: f64) -> Result<()> {
    let (of_root, rank) = (from_root(comm, || Ok(time))?, comm.rank());
    comm.agree(if of_root == time || (of_root.is_nan() && time.is_nan()) {
        Ok(())
    } else {
        let reason = format!(
            "ranks 0 and {rank} give a series the different times {of_root:?} and {time:?}"
        );
        Err(MeshError::invalid(reason).into())
    })
}

fn read_frames(path: &Path, frames: &mut Vec<Frame>) -> Result<(), MeshError> {
    let entries = ("DataSet", ["timestep", "file"]);
    index::read(path, "Collection", entries, |[text, source]| {
        let last = frames.last().map_or(f64::NEG_INFINITY, |frame| frame.time);
        let time = text.trim().parse().ok();
        let time = time
            .filter(|&time: &f64| time.is_finite() && time > last)
            .ok_or_else(|| index::malformed("a finite time after the last", format!("{text:?}")))?;
        frames.push(Frame { time, source });
        Ok(())
    })
}

fn write_index<'a>(out: &mut dyn Write, frames: impl Iterator<Item = &'a Frame>) -> io::Result<()> {
    xml::start_file(out, "Collection")?;
    writeln!(out, "<Collection>")?;
    for Frame { time, source } in frames {
        let source = xml::escape(source);
        writeln!(
            out,
            r#"<DataSet timestep="{time:?}" part="0" file="{source}"/>"#
        )?;
    }
    writeln!(out, "</Collection>\n</VTKFile>")
}

fn remove_frame(path: &Path) {
    match Format::of(path) {
        Ok(Format::Pieces) => pieces::remove(path),
        _ => remove_file(path),
    }
}
