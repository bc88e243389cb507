//! The bytes of one file, and errors that point into them.

use std::borrow::Cow;
use std::path::Path;

use memchr::memmem;

use super::xml::Tag;
use crate::error::MeshError;

pub(super) struct Source<'a> {
    path: String,
    /// Without a byte-order mark, and in UTF-8 up to the appended data.
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> Source<'a> {
    pub fn new(path: &Path, mut bytes: Cow<'a, [u8]>) -> Self {
        let marks = bytes.chunks(3).take_while(|&c| c == "\u{feff}".as_bytes());
        if let length @ 1.. = 3 * marks.count() {
            bytes.to_mut().drain(..length);
        }
        let markup = memmem::find(&bytes, b"<AppendedData").unwrap_or(bytes.len());
        let (markup, appended) = bytes.split_at(markup);
        if std::str::from_utf8(markup).is_err() {
            // Programs on Windows write names in Latin-1.
            let text: String = markup.iter().copied().map(char::from).collect();
            bytes = [text.as_bytes(), appended].concat().into();
        }
        let path = path.display().to_string();
        Self { path, bytes }
    }

    /// Places `fault` on the line of this byte.
    pub fn error(&self, position: usize, fault: MeshError) -> MeshError {
        let before = &self.bytes[..position.min(self.bytes.len())];
        let count = |end| memchr::memchr_iter(end, before).count() as u64;
        self.place(Some(1 + count(b'\n').max(count(b'\r'))), fault)
    }

    pub fn file_error(&self, fault: MeshError) -> MeshError {
        self.place(None, fault)
    }

    fn place(&self, line: Option<u64>, fault: MeshError) -> MeshError {
        MeshError::InFile {
            path: self.path.clone(),
            line,
            offset: None,
            fault: Box::new(fault),
        }
    }

    pub fn attribute<'t>(&self, tag: &'t Tag, name: &str) -> Result<&'t str, MeshError> {
        tag.attribute(name).ok_or_else(|| {
            let expected = format!("the attribute {name} in <{}>", tag.name);
            self.error(tag.start, malformed(expected, "none"))
        })
    }

    pub fn count(&self, tag: &Tag, name: &str) -> Result<usize, MeshError> {
        let value = self.attribute(tag, name)?;
        value.trim().parse().map_err(|_| {
            let fault = malformed(format!("a count as {name}"), excerpt(value));
            self.error(tag.start, fault)
        })
    }
}

pub(super) fn malformed(expected: impl ToString, found: impl ToString) -> MeshError {
    MeshError::Malformed {
        expected: expected.to_string(),
        found: found.to_string(),
    }
}

/// The start of `text`, in quotes.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
