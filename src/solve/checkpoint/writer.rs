//! Writes records through rank 0, in checksummed pages.

use std::io::{self, Seek, Write};
use std::path::Path;

use crc32fast::Hasher;

use super::header::{HEADER_BYTES, header};
use super::{PAGE_BYTES, WORD_BYTES};
use crate::Result;
use crate::comm::{Comm, SendMode};
use crate::error::CheckpointError;
use crate::mesh::whole_file::WholeFile;

/// Values in the file's encoding.
#[derive(Default)]
pub(super) struct Bytes(Vec<u8>);

impl Bytes {
    pub fn integer(mut self, value: u64) -> Self {
        self.0.extend(value.to_le_bytes());
        self
    }

    pub fn number(self, value: f64) -> Self {
        self.integer(value.to_bits())
    }

    pub fn text(self, text: &str) -> Self {
        let mut bytes = self.integer(text.len() as u64);
        bytes.0.extend(text.as_bytes());
        bytes
    }

    pub fn list<T>(self, items: &[T], add: impl FnMut(Self, &T) -> Self) -> Self {
        items.iter().fold(self.integer(items.len() as u64), add)
    }

    pub fn named_numbers(self, items: &[(String, f64)]) -> Self {
        self.list(items, |bytes, (name, value)| {
            bytes.text(name).number(*value)
        })
    }
}

/// This rank's ids, each with `width` values.
pub(super) struct Rows<'a> {
    pub width: usize,
    pub ids: &'a [u64],
    pub values: &'a [f64],
}

impl Rows<'_> {
    fn encode(&self, rows: std::ops::Range<usize>) -> Bytes {
        rows.fold(Bytes::default(), |bytes, row| {
            let values = self.values[row * self.width..][..self.width].iter();
            values
                .copied()
                .fold(bytes.integer(self.ids[row]), Bytes::number)
        })
    }
}

/// All ranks make the same calls. A failure to write shows only in [`Writer::finish`], so that no
/// rank is left with rows that nobody takes.
pub(super) struct Writer<'a> {
    comm: &'a Comm,
    path: &'a Path,
    /// On rank 0.
    pages: Option<Pages<'a>>,
}

impl<'a> Writer<'a> {
    /// Collective.
    pub fn create(comm: &'a Comm, path: &'a Path) -> Result<Self> {
        let pages = (comm.rank() == 0).then(|| Pages::begin(path)).transpose();
        let pages = agree(comm, path, pages)?;
        Ok(Self { comm, path, pages })
    }

    /// Adds a record with rank 0's body.
    pub fn record(&mut self, kind: &str, body: Bytes) {
        self.start_record(kind, body, 0);
    }

    /// Adds a record in which the rows of all ranks follow `head`. Collective.
    pub fn record_with_rows(&mut self, kind: &str, head: Bytes, rows: Rows<'_>) -> Result<()> {
        let comm = self.comm;
        let counts = comm.all_gather_vec(&[rows.ids.len()])?;
        let total = counts.iter().sum::<usize>() as u64;
        let row_bytes = (1 + rows.width) * WORD_BYTES;
        let head = head.integer(rows.width as u64).integer(total);
        self.start_record(kind, head, total * row_bytes as u64);

        let step = PAGE_BYTES.div_ceil(row_bytes);
        let pieces = |count| {
            (0..count)
                .step_by(step)
                .map(move |first| first..count.min(first + step))
        };
        for piece in pieces(rows.ids.len()) {
            let Bytes(bytes) = rows.encode(piece);
            match &mut self.pages {
                Some(pages) => pages.put(&bytes),
                // Synchronous, or rank 0's MPI might buffer everybody's rows.
                None => comm.send(&bytes, 0).mode(SendMode::Synchronous).run()?,
            }
        }
        if let Some(pages) = &mut self.pages {
            for (rank, &count) in counts.iter().enumerate().skip(1) {
                for piece in pieces(count) {
                    let mut bytes = vec![0_u8; piece.len() * row_bytes];
                    comm.receive(&mut bytes).from(rank).run()?;
                    pages.put(&bytes);
                }
            }
        }
        Ok(())
    }

    /// Replaces the earlier file, if all went well. Collective.
    pub fn finish(self) -> Result<()> {
        agree(
            self.comm,
            self.path,
            self.pages.map_or(Ok(()), Pages::commit),
        )
    }

    fn start_record(&mut self, kind: &str, start: Bytes, further_bytes: u64) {
        const MAY_NOT_BE_SKIPPED: u64 = 0;
        if let Some(pages) = &mut self.pages {
            let length = start.0.len() as u64 + further_bytes;
            let label = Bytes::default().text(kind).integer(MAY_NOT_BE_SKIPPED);
            pages.put(&label.integer(length).0);
            pages.put(&start.0);
        }
    }
}

fn agree<T>(comm: &Comm, path: &Path, outcome: io::Result<T>) -> Result<T> {
    comm.agree(outcome.map_err(|cause| {
        let (path, cause) = (path.display().to_string(), cause.into());
        CheckpointError::Write { path, cause }.into()
    }))
}

struct Pages<'a> {
    output: WholeFile<'a>,
    page: Vec<u8>,
    /// Of all pages so far.
    checksum: Hasher,
    outcome: io::Result<()>,
}

impl<'a> Pages<'a> {
    fn begin(path: &'a Path) -> io::Result<Self> {
        let output = WholeFile::begin_anew(path)?;
        output.file().write_all(&[0; HEADER_BYTES])?;
        Ok(Self {
            output,
            page: Vec::new(),
            checksum: Hasher::new(),
            outcome: Ok(()),
        })
    }

    fn put(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.page.len() == PAGE_BYTES {
                self.end_page();
            }
            let (now, later) = bytes.split_at(bytes.len().min(PAGE_BYTES - self.page.len()));
            self.page.extend(now);
            bytes = later;
        }
    }

    fn end_page(&mut self) {
        self.checksum.update(&self.page);
        self.page
            .extend(self.checksum.clone().finalize().to_le_bytes());
        if self.outcome.is_ok() {
            self.outcome = self.output.file().write_all(&self.page);
        }
        self.page.clear();
    }

    fn commit(mut self) -> io::Result<()> {
        self.end_page();
        self.outcome?;
        let mut file = self.output.file();
        let length = file.stream_position()?;
        file.rewind()?;
        file.write_all(&header(length))?;
        self.output.commit()
    }
}
