//! The folders beside an index that hold the files it lists.
//!
//! New files always go into a new folder, and the old ones are removed only after the index has
//! been replaced. So one rename switches from a whole result to the next.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::xml::can_carry;
use crate::error::{IoError, MeshError};
use crate::mesh::whole_file::{failure, folder_of};

/// The folders `STEM-KIND-0`, `STEM-KIND-1` and so on of one index.
pub(super) struct Folders<'a> {
    index: &'a Path,
    prefix: String,
}

impl<'a> Folders<'a> {
    pub fn of(index: &'a Path, kind: &str) -> Self {
        let prefix = format!("{}-{kind}-", portable_stem(index));
        Self { index, prefix }
    }

    /// Makes the first that does not exist.
    pub fn create(&self) -> Result<NewFolder, MeshError> {
        let beside = std::path::absolute(folder_of(self.index));
        let beside = beside.map_err(|cause| failure(self.index, cause))?;
        let mut number = 0_u64;
        loop {
            let name = format!("{}{number}", self.prefix);
            let path = beside.join(&name);
            match std::fs::create_dir(&path) {
                Ok(()) => {
                    return Ok(NewFolder {
                        name,
                        path,
                        is_kept: false,
                    });
                }
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => number += 1,
                Err(cause) => {
                    let cause = IoError::of_part(&format!("its folder {name:?}"), cause);
                    return Err(failure(self.index, cause));
                }
            }
        }
    }

    /// Removes those of the listed files that are numbered files in these folders, and the folders
    /// that this empties. Others belong to someone else, as when the index is a copy or a folder
    /// is a link.
    pub fn remove<'s>(&self, sources: impl IntoIterator<Item = &'s str>, remove_file: fn(&Path)) {
        for source in sources.into_iter().filter(|source| self.holds(source)) {
            let path = folder_of(self.index).join(source);
            let folder = folder_of(&path);
            if folder.symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
                remove_file(&path);
                let _ = std::fs::remove_dir(folder);
            }
        }
    }

    fn holds(&self, source: &str) -> bool {
        let is_number = |text: &str| text.parse::<u64>().is_ok();
        let parts = || {
            let (folder, file) = source.strip_prefix(&self.prefix)?.split_once('/')?;
            Some((folder, file.split_once('.')?))
        };
        parts().is_some_and(|(folder, (file, extension))| {
            is_number(folder) && is_number(file) && matches!(extension, "vtu" | "pvtu")
        })
    }
}

/// A folder that is removed with all that is in it, unless it is kept.
pub(super) struct NewFolder {
    pub name: String,
    /// Absolute, since ranks may differ in their working folders.
    pub path: PathBuf,
    is_kept: bool,
}

impl NewFolder {
    pub fn keep(mut self) {
        self.is_kept = true;
    }
}

impl Drop for NewFolder {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = std::fs::remove_dir_all(&self.path);
        }
    }
}

/// The new result is whole whether or not an old file goes, so a failure is only a warning.
pub(super) fn remove_file(path: &Path) {
    if let Err(cause) = std::fs::remove_file(path)
        && cause.kind() != ErrorKind::NotFound
    {
        log::warn!("cannot remove {}: {cause}", path.display());
    }
}

/// The name without its extension, with `%XX` for the bytes that an index could not spell, and for
/// the backslash, which some readers take for a separator.
fn portable_stem(path: &Path) -> String {
    let encode = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("%{byte:02X}")));
    let mut stem = String::new();
    for chunk in path
        .file_stem()
        .unwrap_or_default()
        .as_encoded_bytes()
        .utf8_chunks()
    {
        for character in chunk.valid().chars() {
            if can_carry(character) && character != '\\' {
                stem.push(character);
            } else {
                stem += &encode(character.to_string().as_bytes());
            }
        }
        stem += &encode(chunk.invalid());
    }
    stem
}
