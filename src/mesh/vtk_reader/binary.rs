//! Unpacks a binary array: base64, the header with its sizes, and zlib.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use flate2::{Decompress, FlushDecompress, Status};

use super::source::{excerpt, malformed};
use super::xml::Tag;
use crate::error::MeshError;

/// Deflate cannot pack more bytes into one.
const DEFLATE_RATIO: u64 = 1032;

/// How all the binary arrays of a file are stored.
pub(super) struct Packing<'a> {
    is_big_endian: bool,
    header_width: usize,
    compressor: &'a str,
}

impl<'a> Packing<'a> {
    pub fn new(root: &'a Tag) -> Result<Self, MeshError> {
        let is_second = |name, [default, second]: [&str; 2]| match root.attribute(name) {
            Some(_) if root.has_value(name, second) => Ok(true),
            Some(other) if !root.has_value(name, default) => {
                let expected = format!("{default} or {second} as {name}");
                Err(malformed(expected, excerpt(other)))
            }
            _ => Ok(false),
        };
        let is_wide = is_second("header_type", ["UInt32", "UInt64"])?;
        Ok(Self {
            is_big_endian: is_second("byte_order", ["LittleEndian", "BigEndian"])?,
            header_width: if is_wide { 8 } else { 4 },
            compressor: root.attribute("compressor").unwrap_or("").trim(),
        })
    }

    /// The unsigned numbers of `width` bytes each.
    pub fn words(&self, bytes: &[u8], width: usize) -> Vec<u64> {
        match width {
            1 => self.words_of::<1>(bytes),
            2 => self.words_of::<2>(bytes),
            4 => self.words_of::<4>(bytes),
            _ => self.words_of::<8>(bytes),
        }
    }

    fn words_of<const WIDTH: usize>(&self, bytes: &[u8]) -> Vec<u64> {
        let word = |bytes: &[u8; WIDTH]| {
            let mut word = [0; 8];
            word[..WIDTH].copy_from_slice(bytes);
            if self.is_big_endian {
                word[..WIDTH].reverse();
            }
            u64::from_le_bytes(word)
        };
        bytes.as_chunks().0.iter().map(word).collect()
    }

    /// Reads the header and takes the data off `stored`, but decompresses nothing yet. `array`
    /// names it in errors.
    pub fn split<'b>(&self, stored: &mut &'b [u8], array: &str) -> Result<Packed<'b>, MeshError> {
        let header = |stored: &mut &[u8], count: u64| {
            let length = count.saturating_mul(self.header_width as u64);
            take(stored, length, "header", array).map(|bytes| self.words(bytes, self.header_width))
        };
        if self.compressor.is_empty() {
            let size = header(stored, 1)?[0];
            return take(stored, size, "data", array).map(Packed::Plain);
        }
        if !self
            .compressor
            .eq_ignore_ascii_case("vtkZLibDataCompressor")
        {
            return Err(MeshError::UnsupportedFeature {
                feature: format!("the compressor {}", excerpt(self.compressor)),
                cure: "save the file with zlib or without compression".to_owned(),
            });
        }
        let sizes = header(stored, 3)?;
        let (count, full_size, last_size) = (sizes[0], sizes[1], sizes[2]);
        let mut blocks = Vec::new();
        for (length, number) in header(stored, count)?.into_iter().zip(1..) {
            let is_partial = number == count && last_size > 0;
            let size = if is_partial { last_size } else { full_size };
            let block = take(stored, length, "compressed data", array)?;
            if size > length.saturating_mul(DEFLATE_RATIO) {
                return Err(too_short(size, "data", array));
            }
            blocks.push((block, size as usize));
        }
        Ok(Packed::Blocks(blocks))
    }
}

pub(super) enum Packed<'a> {
    Plain(&'a [u8]),
    /// Each with its size once decompressed.
    Blocks(Vec<(&'a [u8], usize)>),
}

impl<'a> Packed<'a> {
    pub fn size(&self) -> usize {
        match self {
            Self::Plain(bytes) => bytes.len(),
            Self::Blocks(blocks) => blocks.iter().map(|(_, size)| size).sum(),
        }
    }

    pub fn unpack(&self, array: &str) -> Result<Cow<'a, [u8]>, MeshError> {
        let blocks = match self {
            Self::Plain(bytes) => return Ok(Cow::Borrowed(bytes)),
            Self::Blocks(blocks) => blocks,
        };
        let mut bytes = Vec::new();
        let mut zlib = Decompress::new(true);
        for (number, &(block, size)) in blocks.iter().enumerate() {
            let start = bytes.len();
            // The spare byte shows a block that is longer than it says.
            bytes.resize(start + size + 1, 0);
            zlib.reset(true);
            let status = zlib.decompress(block, &mut bytes[start..], FlushDecompress::Finish);
            if !matches!(status, Ok(Status::StreamEnd)) || zlib.total_out() != size as u64 {
                let expected = format!("{size} bytes in zlib block {number} of {array}");
                return Err(malformed(expected, "damaged data"));
            }
            bytes.pop();
        }
        Ok(bytes.into())
    }
}

fn take<'a>(
    stored: &mut &'a [u8],
    length: u64,
    what: &str,
    array: &str,
) -> Result<&'a [u8], MeshError> {
    let taken = usize::try_from(length)
        .ok()
        .and_then(|length| stored.split_off(..length));
    taken.ok_or_else(|| too_short(length, what, array))
}

fn too_short(count: u64, what: &str, array: &str) -> MeshError {
    let items = format!("bytes of {what} for {array}");
    MeshError::CountExceedsFile { count, items }
}

/// Decodes base64 that may be broken into lines, and may be several padded runs in a row, as when
/// the header is encoded apart from the data.
pub(super) fn decode_base64<'a>(
    stretches: impl Iterator<Item = &'a [u8]>,
    array: &str,
) -> Result<Vec<u8>, MeshError> {
    let mut text = Vec::new();
    for word in stretches.flat_map(|stretch| stretch.split(u8::is_ascii_whitespace)) {
        text.extend_from_slice(word);
    }
    let mut bytes = Vec::new();
    let mut rest = &text[..];
    while !rest.is_empty() {
        let end = memchr::memchr(b'=', rest).map_or(rest.len(), |pad| pad / 4 * 4 + 4);
        let (run, after) = rest.split_at(end.min(rest.len()));
        STANDARD_PAD_INDIFFERENT
            .decode_vec(run, &mut bytes)
            .map_err(|_| malformed(format!("base64 in {array}"), "other text"))?;
        rest = after;
    }
    Ok(bytes)
}
