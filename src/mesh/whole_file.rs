//! Writes a file so that it appears whole or not at all.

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
        let destination = destination(path).map_err(|cause| failure(path, &cause))?;
        let folder = destination.parent().unwrap_or(&destination);
        // Our own open call gives ordinary permissions, and errors that omit the temporary name.
        let temporary = tempfile::Builder::new()
            .prefix(".halofem-")
            .make_in(folder, |name| std::fs::File::create_new(name))
            .map_err(|cause| failure(path, &cause))?;
        Ok(Self {
            path,
            destination,
            temporary,
        })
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
        let write = || {
            let mut writer = BufWriter::new(temporary.as_file());
            contents(&mut writer)?;
            writer.into_inner()?.sync_all()?;
            temporary.persist(destination)?;
            Ok(())
        };
        write().map_err(|cause| failure(path, &cause))
    }
}

/// Follows links, since a rename would replace a link or a device instead of writing to it.
fn destination(path: &Path) -> io::Result<PathBuf> {
    match std::fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => path.canonicalize(),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
        Err(_) if path.to_string_lossy().ends_with(std::path::is_separator) => {
            Err(io::Error::other("it names a folder"))
        }
        Err(_) => std::path::absolute(path),
    }
}

fn failure(path: &Path, cause: &io::Error) -> MeshError {
    MeshError::Write {
        path: path.display().to_string(),
        cause: cause.to_string(),
    }
}
