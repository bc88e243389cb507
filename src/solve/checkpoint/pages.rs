//! Reads a checkpoint's pages on rank 0, and shows each to all ranks once its checksum holds.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crc32fast::Hasher;

use super::PAGE_BYTES;
use super::header::{self, HEADER_BYTES};
use crate::comm::Comm;
use crate::error::{CheckpointError, Refusal};
use crate::{Error, Result};

/// The contents as one stream of bytes. All ranks go through all of it, so they find the same
/// faults, and none holds more than a page.
pub(super) struct Pages<'a> {
    pub comm: &'a Comm,
    /// Rank 0's.
    path: String,
    /// On rank 0.
    file: Option<File>,
    length: u64,
    /// Where the next page starts in the file.
    offset: u64,
    checksum: Hasher,
    page: Vec<u8>,
    used: usize,
}

impl<'a> Pages<'a> {
    /// Collective.
    pub fn open(comm: &'a Comm, path: &Path) -> Result<Self> {
        let name = comm.broadcast_serialized(Some(&path.display().to_string()), 0)?;
        let opened = (comm.rank() == 0).then(|| open(path)).transpose();
        let opened = comm.agree(opened.map_err(|cause| unreadable(&name, cause)))?;
        let (file, summary) = opened.unzip();
        let (start, length): (Vec<u8>, u64) = comm.broadcast_serialized(summary.as_ref(), 0)?;
        let pages = Self {
            comm,
            path: name,
            file,
            length,
            offset: HEADER_BYTES as u64,
            checksum: Hasher::new(),
            page: Vec::new(),
            used: 0,
        };
        header::check(&start, length).map_err(|reason| pages.refuse(reason))?;
        Ok(pages)
    }

    pub fn is_at_end(&self) -> bool {
        self.used == self.page.len() && self.offset == self.length
    }

    /// Shows the next bytes to `visit`, in one or more parts. Collective, in that all ranks must
    /// come as far before any makes another collective call.
    pub fn take(&mut self, mut count: u64, mut visit: impl FnMut(&[u8])) -> Result<()> {
        while count > 0 {
            if self.used == self.page.len() {
                self.turn()?;
            }
            let part = count.min((self.page.len() - self.used) as u64);
            visit(&self.page[self.used..][..part as usize]);
            self.used += part as usize;
            count -= part;
        }
        Ok(())
    }

    pub fn refuse(&self, reason: Refusal) -> Error {
        let path = self.path.clone();
        CheckpointError::Refused { path, reason }.into()
    }

    pub fn damaged(&self, reason: impl Into<String>) -> Error {
        self.refuse(Refusal::Damaged(reason.into()))
    }

    fn turn(&mut self) -> Result<()> {
        const CHECKSUM_BYTES: usize = size_of::<u32>();
        let size = (self.length - self.offset).min((PAGE_BYTES + CHECKSUM_BYTES) as u64) as usize;
        if size <= CHECKSUM_BYTES {
            return Err(self.damaged("it ends within a record"));
        }
        self.page.resize(size, 0);
        let read = (self.file.as_mut()).map_or(Ok(()), |file| file.read_exact(&mut self.page));
        self.comm
            .agree(read.map_err(|cause| unreadable(&self.path, cause)))?;
        self.comm.broadcast(&mut self.page).run()?;

        let stored = self.page.split_off(size - CHECKSUM_BYTES);
        let first = self.offset;
        self.offset += size as u64;
        self.used = 0;
        self.checksum.update(&self.page);
        if stored != self.checksum.clone().finalize().to_le_bytes() {
            let last = self.offset - 1;
            return Err(self.damaged(format!("bytes {first} to {last} fail their checksum")));
        }
        Ok(())
    }
}

/// Whether rank 0 finds anything at `path`. Collective.
pub(super) fn exists(comm: &Comm, path: &Path) -> Result<bool> {
    let found = if comm.rank() == 0 {
        path.try_exists()
    } else {
        Ok(false)
    };
    comm.any(comm.agree(found.map_err(|cause| unreadable(path.display(), cause)))?)
}

/// The file, with its header and its length.
fn open(path: &Path) -> io::Result<(File, (Vec<u8>, u64))> {
    // Opening a pipe would wait for a writer.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let (file, mut start) = (File::open(path)?, Vec::new());
    (&file).take(HEADER_BYTES as u64).read_to_end(&mut start)?;
    let length = file.metadata()?.len();
    Ok((file, (start, length)))
}

fn unreadable(path: impl ToString, cause: io::Error) -> Error {
    let (path, cause) = (path.to_string(), cause.into());
    CheckpointError::Read { path, cause }.into()
}
