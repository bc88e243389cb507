//! Reads records. Every call is collective, and gives all ranks the same outcome.

use rustc_hash::FxHashMap;

use super::WORD_BYTES;
use super::pages::Pages;
use crate::comm::Op;
use crate::error::Refusal;
use crate::{Error, Result};

/// The body of one record. Nothing is allocated on the word of a length alone.
pub(super) struct Record<'r, 'a> {
    pages: &'r mut Pages<'a>,
    pub kind: String,
    may_be_skipped: bool,
    unread: u64,
}

impl<'a> Pages<'a> {
    /// Reads the next record with `read`, which must use all of it.
    pub fn record<T>(&mut self, read: impl FnOnce(&mut Record<'_, 'a>) -> Result<T>) -> Result<T> {
        let mut record = Record {
            pages: self,
            kind: String::new(),
            may_be_skipped: false,
            unread: u64::MAX,
        };
        record.kind = record.text()?;
        record.may_be_skipped = record.integer()? == 1;
        record.unread = record.integer()?;
        let value = read(&mut record)?;
        if record.unread > 0 {
            return Err(record.malformed("is longer than its contents"));
        }
        Ok(value)
    }

    /// The same for a record whose place is fixed.
    pub fn expect<T>(
        &mut self,
        kind: &str,
        read: impl FnOnce(&mut Record<'_, 'a>) -> Result<T>,
    ) -> Result<T> {
        self.record(|record| match record.kind == kind {
            true => read(record),
            false => Err(record.pages.lacks(kind)),
        })
    }

    pub fn lacks(&self, kind: &str) -> Error {
        self.damaged(format!("its record {kind:?} is missing"))
    }
}

impl Record<'_, '_> {
    pub fn integer(&mut self) -> Result<u64> {
        let (mut word, mut filled) = ([0; WORD_BYTES], 0);
        self.take(WORD_BYTES as u64, |part| {
            word[filled..][..part.len()].copy_from_slice(part);
            filled += part.len();
        })?;
        Ok(u64::from_le_bytes(word))
    }

    pub fn number(&mut self) -> Result<f64> {
        self.integer().map(f64::from_bits)
    }

    pub fn text(&mut self) -> Result<String> {
        let (length, mut bytes) = (self.integer()?, Vec::new());
        self.take(length, |part| bytes.extend(part))?;
        String::from_utf8(bytes).map_err(|_| self.pages.damaged("a name is not UTF-8"))
    }

    pub fn list<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..self.integer()? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn named_numbers(&mut self) -> Result<Vec<(String, f64)>> {
        self.list(|record| Ok((record.text()?, record.number()?)))
    }

    /// The width and the number of the rows that fill the rest of the record.
    pub fn shape(&mut self) -> Result<[u64; 2]> {
        let [width, count] = [self.integer()?, self.integer()?];
        let row_bytes = width.saturating_add(1).saturating_mul(WORD_BYTES as u64);
        if row_bytes.checked_mul(count) != Some(self.unread) {
            return Err(self.malformed("has the wrong length for its rows"));
        }
        Ok([width, count])
    }

    /// Overwrites the values of this rank's `ids`, once the [shape](Self::shape) has shown `width`.
    /// Returns the lowest id that a rank wants and the file lacks.
    pub fn rows(&mut self, width: usize, ids: &[u64], values: &mut [f64]) -> Result<Option<u64>> {
        let row_of: FxHashMap<u64, usize> = ids.iter().copied().zip(0..).collect();
        let (mut is_read, mut repeated) = (vec![false; ids.len()], None);
        while self.unread > 0 {
            let id = self.integer()?;
            let Some(&row) = row_of.get(&id) else {
                self.take((width * WORD_BYTES) as u64, |_| {})?;
                continue;
            };
            if std::mem::replace(&mut is_read[row], true) {
                repeated = Some(id.min(repeated.unwrap_or(id)));
            }
            for value in &mut values[row * width..][..width] {
                *value = self.number()?;
            }
        }
        if let Some(id) = self.lowest(repeated)? {
            return Err(self.malformed(&format!("has id {id} twice")));
        }
        let missing = ids.iter().zip(is_read).filter(|(_, is_read)| !is_read);
        self.lowest(missing.map(|(&id, _)| id).min())
    }

    /// The lowest of the ranks' ids, so that a message does not depend on the partition.
    pub fn lowest(&self, id: Option<u64>) -> Result<Option<u64>> {
        let comm = self.pages.comm;
        let lowest = comm.all_reduce_value(id.unwrap_or(u64::MAX), Op::Min)?;
        Ok(comm.any(id.is_some())?.then_some(lowest))
    }

    pub fn skip(&mut self) -> Result<()> {
        self.take(self.unread, |_| {})
    }

    /// Passes over a record of a kind that this version does not know, if its writer allows that.
    pub fn skip_unknown(&mut self) -> Result<()> {
        if !self.may_be_skipped {
            return Err(self.refuse(Refusal::UnknownRecord(self.kind.clone())));
        }
        self.skip()
    }

    pub fn refuse(&self, reason: Refusal) -> Error {
        self.pages.refuse(reason)
    }

    pub fn malformed(&self, fault: &str) -> Error {
        self.pages
            .damaged(format!("its record {:?} {fault}", self.kind))
    }

    fn take(&mut self, count: u64, visit: impl FnMut(&[u8])) -> Result<()> {
        self.unread = (self.unread.checked_sub(count))
            .ok_or_else(|| self.malformed("is shorter than its contents"))?;
        self.pages.take(count, visit)
    }
}
