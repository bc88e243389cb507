//! Writes a file so that it appears whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::MeshError;

/// A temporary file beside its destination. It is removed unless [`WholeFile::write`] succeeds.
pub(super) struct WholeFile<'a> {
    path: &'a Path,
    destination: PathBuf,
    temporary: NamedTempFile,
}

impl<'a> WholeFile<'a> {
    pub fn create(path: &'a Path) -> Result<Self, MeshError> {
        let destination = destination(path).map_err(|cause| failure(path, cause))?;
        let folder = folder_of(&destination);
        // Our own open call gives ordinary permissions, and errors that omit the temporary name.
        let temporary = tempfile::Builder::new()
            .prefix(".halofem-")
            .make_in(folder, |name| File::create_new(name))
            .map_err(|cause| failure(path, cause))?;
        copy_permissions(&destination, temporary.as_file())
            .map_err(|cause| failure(path, cause))?;
        Ok(Self {
            path,
            destination,
            temporary,
        })
    }

    /// For a file that names others by relative paths, which a link from another folder would break.
    pub fn create_index(path: &'a Path) -> Result<Self, MeshError> {
        let file = Self::create(path)?;
        let real_folder = |path| folder_of(path).canonicalize().ok();
        if real_folder(path) != real_folder(&file.destination) {
            return Err(failure(path, "it is a link to another folder"));
        }
        Ok(file)
    }

    pub fn write(
        self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), MeshError> {
        let Self {
            path,
            destination,
            temporary,
        } = self;
        let write = || -> io::Result<()> {
            let mut writer = BufWriter::new(temporary.as_file());
            contents(&mut writer)?;
            writer.into_inner()?.sync_all()?;
            temporary.persist(&destination)?;
            sync_folder(folder_of(&destination));
            Ok(())
        };
        write().map_err(|cause| failure(path, cause))
    }
}

/// Follows links, since a rename would replace a link or a device instead of writing to it.
fn destination(path: &Path) -> io::Result<PathBuf> {
    match std::fs::metadata(path) {
        Ok(metadata) if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
        // A rename asks only for the folder's permission, so the file's own is checked here.
        Ok(metadata) if metadata.permissions().readonly() => {
            Err(io::Error::other("it is read-only"))
        }
        Ok(_) => File::options()
            .write(true)
            .open(path)
            .and_then(|_| path.canonicalize()),
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
        Err(_) if path.to_string_lossy().ends_with(std::path::is_separator) => {
            Err(io::Error::other("it names a folder"))
        }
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

pub(super) fn failure(path: &Path, cause: impl std::fmt::Display) -> MeshError {
    MeshError::Write {
        path: path.display().to_string(),
        cause: cause.to_string(),
    }
}
