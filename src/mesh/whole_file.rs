//! Writes a file so that it appears whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{IoError, MeshError};

const PREFIX: &str = ".halofem-";

/// A temporary file beside its destination. It is removed unless it is committed.
pub(crate) struct WholeFile<'a> {
    path: &'a Path,
    destination: PathBuf,
    temporary: NamedTempFile,
}

impl<'a> WholeFile<'a> {
    /// For a file that is written again and again. It removes what killed writers of it have left.
    #[cfg(feature = "petsc")]
    pub fn begin_anew(path: &'a Path) -> io::Result<Self> {
        let destination = destination(path)?;
        // A digest, since the name itself may already be as long as the system allows.
        let name = destination.file_name().unwrap_or_default();
        let digest = twox_hash::XxHash64::oneshot(0, name.as_encoded_bytes());
        let prefix = format!("{PREFIX}{digest:016x}-");
        // A second live writer loses its file here and fails to commit, so the destination stays whole.
        for entry in folder_of(&destination)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
        {
            if entry.file_name().to_string_lossy().starts_with(&prefix) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
        Self::begin(path, destination, &prefix)
    }

    fn begin(path: &'a Path, destination: PathBuf, prefix: &str) -> io::Result<Self> {
        let folder = folder_of(&destination);
        // Our own open call gives ordinary permissions, and errors that omit the temporary name.
        let temporary = tempfile::Builder::new()
            .prefix(prefix)
            .make_in(folder, |name| File::create_new(name))?;
        copy_permissions(&destination, temporary.as_file())?;
        Ok(Self {
            path,
            destination,
            temporary,
        })
    }

    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    /// Flushes the file to the disk, and puts it in the place of any earlier one.
    pub fn commit(self) -> io::Result<()> {
        self.file().sync_all()?;
        self.temporary.persist(&self.destination)?;
        sync_folder(folder_of(&self.destination));
        Ok(())
    }

    pub(super) fn create(path: &'a Path) -> Result<Self, MeshError> {
        destination(path)
            .and_then(|destination| Self::begin(path, destination, PREFIX))
            .map_err(|cause| failure(path, cause))
    }

    /// For a file that names others by relative paths, which a link from another folder would break.
    pub(super) fn create_index(path: &'a Path) -> Result<Self, MeshError> {
        let file = Self::create(path)?;
        let real_folder = |path| folder_of(path).canonicalize().ok();
        if real_folder(path) != real_folder(&file.destination) {
            return Err(failure(
                path,
                IoError::bad_path("it is a link to another folder"),
            ));
        }
        Ok(file)
    }

    pub(super) fn write(
        self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), MeshError> {
        let path = self.path;
        let write = || -> io::Result<()> {
            let mut writer = BufWriter::new(self.file());
            contents(&mut writer)?;
            writer.into_inner()?;
            self.commit()
        };
        write().map_err(|cause| failure(path, cause))
    }
}

/// Follows links, since a rename would replace a link or a device instead of writing to it.
fn destination(path: &Path) -> io::Result<PathBuf> {
    match std::fs::metadata(path) {
        Ok(metadata) if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
        // A rename asks only for the folder's permission, so the file's own is checked here.
        Ok(metadata) if metadata.permissions().readonly() => Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "it is read-only",
        )),
        Ok(_) => File::options()
            .write(true)
            .open(path)
            .and_then(|_| path.canonicalize()),
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
        Err(_) if path.to_string_lossy().ends_with(std::path::is_separator) => Err(io::Error::new(
            io::ErrorKind::IsADirectory,
            "it names a folder",
        )),
        Err(_) => std::path::absolute(path),
    }
}

/// Makes no call that is not needed, since some file systems refuse every change of permissions.
fn copy_permissions(earlier: &Path, new: &File) -> io::Result<()> {
    match earlier.metadata().map(|metadata| metadata.permissions()) {
        Ok(permissions) if permissions != new.metadata()?.permissions() => {
            new.set_permissions(permissions)
        }
        _ => Ok(()),
    }
}

pub(super) fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}

/// Lets a folder's entries survive a power cut, on the systems that can.
pub(super) fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

pub(super) fn failure(path: &Path, cause: impl Into<IoError>) -> MeshError {
    MeshError::Write {
        path: path.display().to_string(),
        cause: cause.into(),
    }
}
