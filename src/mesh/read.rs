//! Choosing a reader for a file.

use std::path::Path;

use super::{MeshData, gmsh};
use crate::Result;
use crate::error::MeshError;

impl MeshData {
    /// Reads a mesh file, and checks and orients its cells. The extension says which format it has.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = read_file(path).map_err(|cause| MeshError::Read {
            path: path.display().to_string(),
            cause: cause.into(),
        })?;
        Self::parse(path, &bytes)
    }

    /// Like [`read`](Self::read), for contents that are in memory. `path` gives the format, names
    /// the file in errors, and is where the files that it refers to are looked for.
    pub fn parse(path: impl AsRef<Path>, bytes: &[u8]) -> Result<Self> {
        let path = path.as_ref();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let mesh = match extension.to_str() {
            Some("inp") => super::inp::parse(path, bytes),
            Some("vtu" | "pvtu") => super::vtk_reader::parse(path, bytes),
            _ => gmsh::parse(path, bytes),
        };
        Ok(mesh?)
    }
}

/// Devices and pipes are refused, since they may never end.
pub(super) fn read_file(path: &Path) -> std::io::Result<Vec<u8>> {
    if !std::fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    let size = std::fs::metadata(path)?.len();
    if size >= crate::huge_pages::SIZE as u64 {
        return crate::huge_pages::read(path, size);
    }
    std::fs::read(path)
}
