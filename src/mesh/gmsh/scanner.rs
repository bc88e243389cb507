//! Reads the words and numbers of a Gmsh file, whether text or binary, and locates its errors.

use crate::error::MeshError;

/// How numbers are stored inside the sections that Gmsh can write in binary.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    Text,
    Binary {
        is_big_endian: bool,
        size_bytes: usize,
    },
}

/// Boxed, so that the result of reading a number stays small.
pub(super) type Scan<T> = Result<T, Box<MeshError>>;

pub(super) struct Scanner<'a> {
    path: &'a str,
    bytes: &'a [u8],
    position: usize,
    /// Where the item that was read last begins.
    item_start: usize,
    pub encoding: Encoding,
}

impl<'a> Scanner<'a> {
    pub fn new(path: &'a str, bytes: &'a [u8]) -> Self {
        let position = if bytes.starts_with("\u{feff}".as_bytes()) {
            3
        } else {
            0
        };
        Self {
            path,
            bytes,
            position,
            item_start: position,
            encoding: Encoding::Text,
        }
    }

    pub fn item_start(&self) -> usize {
        self.item_start
    }

    pub fn is_at_end(&self) -> bool {
        self.position == self.bytes.len()
    }

    pub fn file_size(&self) -> usize {
        self.bytes.len()
    }

    /// What has not been read yet.
    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    /// Skips all but `rest`, which the caller has left of [`Self::rest`].
    pub fn resume(&mut self, rest: &[u8]) {
        self.position = self.bytes.len() - rest.len();
    }

    /// Adds the file's name, and the line or byte of `offset`.
    #[cold]
    pub fn error_at(&self, offset: Option<usize>, fault: MeshError) -> Box<MeshError> {
        let line_of =
            |offset: usize| 1 + self.bytes[..offset].iter().filter(|&&b| b == b'\n').count() as u64;
        let (line, offset) = match self.encoding {
            Encoding::Text => (offset.map(line_of), None),
            Encoding::Binary { .. } => (None, offset.map(|offset| offset as u64)),
        };
        Box::new(MeshError::InFile {
            path: self.path.to_owned(),
            line,
            offset,
            fault: Box::new(fault),
        })
    }

    /// An error at the item that was read last.
    pub fn error(&self, fault: MeshError) -> Box<MeshError> {
        self.error_at(Some(self.item_start), fault)
    }

    pub fn malformed(&self, expected: &str, found: impl ToString) -> Box<MeshError> {
        self.error(MeshError::Malformed {
            expected: expected.to_owned(),
            found: found.to_string(),
        })
    }

    #[cold]
    pub fn truncated(&self, expected: &str) -> Box<MeshError> {
        let last = self
            .bytes
            .len()
            .saturating_sub(usize::from(self.encoding == Encoding::Text));
        self.error_at(
            Some(last),
            MeshError::Truncated {
                expected: expected.to_owned(),
            },
        )
    }

    /// Rejects the text that was read last. If the file ends with it, it was probably cut short.
    #[cold]
    pub fn unexpected(&self, expected: &str) -> Box<MeshError> {
        if self.is_at_end() {
            return self.truncated(expected);
        }
        self.malformed(
            expected,
            excerpt(&self.bytes[self.item_start..self.position]),
        )
    }

    #[inline]
    fn take_while(&mut self, keep: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = &self.bytes[self.position..];
        let length = rest
            .iter()
            .position(|&byte| !keep(byte))
            .unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    #[inline]
    fn start_item(&mut self) {
        self.take_while(|byte| byte.is_ascii_whitespace());
        self.item_start = self.position;
    }

    /// The next word, which is empty at the end of the file.
    #[inline]
    pub fn word(&mut self) -> &'a [u8] {
        self.start_item();
        self.take_while(|byte| !byte.is_ascii_whitespace())
    }

    /// The rest of this line, trimmed. The line end stays unread.
    pub fn rest_of_line(&mut self) -> &'a [u8] {
        self.item_start = self.position;
        self.take_while(|byte| byte != b'\n').trim_ascii()
    }

    /// Reads exactly one line end, since binary data may start with what looks like white space.
    #[inline]
    pub fn end_line(&mut self) -> Scan<()> {
        self.take_while(|byte| byte != b'\n' && byte.is_ascii_whitespace());
        if self.bytes.get(self.position) == Some(&b'\n') {
            self.position += 1;
            return Ok(());
        }
        self.word();
        Err(self.unexpected("the end of the line"))
    }

    /// Ends a record of a text file, which must have filled exactly the line that began at `start`.
    /// A missing or surplus number would otherwise shift all that follow.
    #[inline]
    pub fn end_record(&mut self, start: usize) -> Scan<()> {
        if self.encoding != Encoding::Text {
            return Ok(());
        }
        if self.bytes[start..self.position].contains(&b'\n') {
            self.item_start = start;
            return Err(self.malformed("more numbers", "the end of the line"));
        }
        self.end_line()
    }

    pub fn end_section(&mut self, name: &[u8]) -> Scan<()> {
        let marker = end_marker(name);
        if self.word().eq_ignore_ascii_case(&marker) {
            return Ok(());
        }
        Err(self.unexpected(&String::from_utf8_lossy(&marker)))
    }

    pub fn skip_section(&mut self, name: &[u8]) -> Scan<()> {
        let marker = end_marker(name);
        loop {
            self.take_while(|byte| byte != b'$');
            let rest = &self.bytes[self.position..];
            let Some((start, after)) = rest.split_at_checked(marker.len()) else {
                return Err(self.truncated(&String::from_utf8_lossy(&marker)));
            };
            if start.eq_ignore_ascii_case(&marker)
                && after.first().is_none_or(u8::is_ascii_whitespace)
            {
                self.position += marker.len();
                return Ok(());
            }
            self.position += 1;
        }
    }

    /// The next `N` bytes, lowest first.
    #[inline]
    pub fn raw<const N: usize>(&mut self, is_big_endian: bool, what: &str) -> Scan<[u8; N]> {
        let Some(&(mut bytes)) = self.bytes[self.position..].first_chunk::<N>() else {
            return Err(self.truncated(what));
        };
        self.item_start = self.position;
        self.position += N;
        if is_big_endian {
            bytes.reverse();
        }
        Ok(bytes)
    }

    /// A whole number without a sign, in text even in a binary file.
    #[inline]
    pub fn text_size(&mut self, what: &str) -> Scan<u64> {
        let word = self.word();
        let append = |value: u64, byte: &u8| {
            let digit = byte.wrapping_sub(b'0');
            if digit > 9 {
                None
            } else {
                value.checked_mul(10)?.checked_add(digit.into())
            }
        };
        let value = word.iter().try_fold(0, append).filter(|_| !word.is_empty());
        value
            .or_else(|| parse(word))
            .ok_or_else(|| self.unexpected(what))
    }

    /// A whole number, in text even in a binary file.
    pub fn text_int(&mut self, what: &str) -> Scan<i64> {
        parse(self.word()).ok_or_else(|| self.unexpected(what))
    }

    /// What the format calls `size_t`. Version 2.2 has 4 bytes in its place.
    #[inline]
    pub fn size(&mut self, what: &str) -> Scan<u64> {
        match self.encoding {
            Encoding::Text => self.text_size(what),
            Encoding::Binary {
                is_big_endian,
                size_bytes: 8,
            } => Ok(u64::from_le_bytes(self.raw(is_big_endian, what)?)),
            Encoding::Binary { is_big_endian, .. } => {
                Ok(u32::from_le_bytes(self.raw(is_big_endian, what)?).into())
            }
        }
    }

    #[inline]
    pub fn int(&mut self, what: &str) -> Scan<i64> {
        match self.encoding {
            Encoding::Text => self.text_int(what),
            Encoding::Binary { is_big_endian, .. } => {
                Ok(i32::from_le_bytes(self.raw(is_big_endian, what)?).into())
            }
        }
    }

    #[inline]
    pub fn real(&mut self, what: &str) -> Scan<f64> {
        if let Encoding::Binary { is_big_endian, .. } = self.encoding {
            return Ok(f64::from_le_bytes(self.raw(is_big_endian, what)?));
        }
        let word = self.word();
        let from_fortran = || {
            String::from_utf8_lossy(word)
                .replace(['D', 'd'], "e")
                .parse()
                .ok()
        };
        parse(word)
            .or_else(from_fortran)
            .ok_or_else(|| self.unexpected(what))
    }

    /// Checks that the rest of the file can hold `count` items of so many numbers each, which makes
    /// it safe to allocate for them.
    pub fn bounded(&self, count: u64, numbers_each: usize, items: &str) -> Scan<usize> {
        let least_bytes = numbers_each
            * if self.encoding == Encoding::Text {
                2
            } else {
                4
            };
        if count > ((self.bytes.len() - self.position) / least_bytes) as u64 {
            return Err(self.error(MeshError::CountExceedsFile {
                count,
                items: items.to_owned(),
            }));
        }
        Ok(count as usize)
    }

    /// Reads a count and checks it with [`Self::bounded`].
    pub fn count(&mut self, numbers_each: usize, items: &str) -> Scan<usize> {
        let count = self.size("a count")?;
        self.bounded(count, numbers_each, items)
    }
}

fn parse<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    std::str::from_utf8(word).ok()?.parse().ok()
}

fn end_marker(name: &[u8]) -> Vec<u8> {
    [b"$End", name].concat()
}

/// The start of some bytes, quoted and safe to print.
pub(super) fn excerpt(bytes: &[u8]) -> String {
    const LENGTH: usize = 32;
    let ellipsis = if bytes.len() > LENGTH { "..." } else { "" };
    format!(
        "\"{}{ellipsis}\"",
        bytes[..bytes.len().min(LENGTH)].escape_ascii()
    )
}
