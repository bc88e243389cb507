//! The numbers of one `<DataArray>`, however they are stored.

use std::borrow::Cow;
use std::str::FromStr;

use super::binary::{Packing, decode_base64};
use super::source::{excerpt, malformed};
use super::xml::{Document, Tag};
use crate::error::MeshError;

/// Arrays may share appended data, until all together have read this many times the file's size.
const READS_PER_BYTE: usize = 4;
/// A file may unpack to this many numbers for each of its bytes.
const VALUES_PER_BYTE: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Real,
}

/// The kind and the width in bytes.
fn number_type(tag: &Tag) -> Option<(Kind, usize)> {
    Some(
        match &tag.attribute("type")?.trim().to_ascii_lowercase()[..] {
            "int8" => (Kind::Signed, 1),
            "int16" => (Kind::Signed, 2),
            "int32" => (Kind::Signed, 4),
            "int64" => (Kind::Signed, 8),
            "uint8" => (Kind::Unsigned, 1),
            "uint16" => (Kind::Unsigned, 2),
            "uint32" => (Kind::Unsigned, 4),
            "uint64" => (Kind::Unsigned, 8),
            "float32" => (Kind::Real, 4),
            "float64" => (Kind::Real, 8),
            _ => return None,
        },
    )
}

pub(super) fn holds_numbers(tag: &Tag) -> bool {
    number_type(tag).is_some()
}

fn label(tag: &Tag) -> String {
    let named = |name| format!("the array {}", excerpt(name));
    tag.attribute("Name").map_or("the array".to_owned(), named)
}

/// Where an array is, to place errors after its numbers are gone.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub document: &'a Document<'a>,
    pub tag: &'a Tag,
}

impl<'a> Place<'a> {
    /// On the line of this value in an ASCII array, and on that of the tag otherwise.
    pub fn error(&self, index: usize, fault: MeshError) -> MeshError {
        let is_ascii = self.tag.has_value("format", "ascii");
        let word = self.words().nth(index).filter(|_| is_ascii);
        let position = |word: &str| word.as_ptr().addr() - self.document.text.as_ptr().addr();
        let position = word.map_or(self.tag.start, position);
        self.document.source.error(position, fault)
    }

    fn stretches(self) -> impl Iterator<Item = &'a str> {
        let ranges = self.tag.text.iter();
        ranges.map(move |range| &self.document.text[range.clone()])
    }

    fn words(self) -> impl Iterator<Item = &'a str> {
        self.stretches().flat_map(str::split_ascii_whitespace)
    }
}

pub(super) struct Array<'a> {
    pub place: Place<'a>,
    pub components: usize,
    kind: Kind,
    /// The bits of an `i64`, a `u64` or an `f64`, so that no id loses a digit.
    words: Vec<u64>,
}

impl<'a> Array<'a> {
    pub fn empty(place: Place<'a>) -> Self {
        Self {
            place,
            components: 1,
            kind: Kind::Unsigned,
            words: Vec::new(),
        }
    }

    pub fn is_one_integer_a_row(&self) -> bool {
        self.kind != Kind::Real && self.components == 1
    }

    pub fn real(&self, index: usize) -> f64 {
        let word = self.words[index];
        match self.kind {
            Kind::Signed => word as i64 as f64,
            Kind::Unsigned => word as f64,
            Kind::Real => f64::from_bits(word),
        }
    }

    /// Drops the fraction of a real.
    pub fn integer(&self, index: usize) -> i128 {
        let word = self.words[index];
        match self.kind {
            Kind::Signed => (word as i64).into(),
            Kind::Unsigned => word.into(),
            Kind::Real => f64::from_bits(word) as i128,
        }
    }

    /// Fails unless all values are whole and not negative.
    pub fn into_naturals(mut self) -> Result<Vec<u64>, MeshError> {
        for index in 0..self.words.len() {
            let is_whole = self.kind != Kind::Real || self.real(index).fract() == 0.0;
            match u64::try_from(self.integer(index)) {
                Ok(natural) if is_whole => self.words[index] = natural,
                _ => {
                    let array = label(self.place.tag);
                    let expected = format!("a whole number from 0 as value {index} of {array}");
                    let fault = malformed(expected, format!("{:?}", self.real(index)));
                    return Err(self.place.error(index, fault));
                }
            }
        }
        Ok(self.words)
    }
}

/// Reads the arrays of one file, within the limits that its size sets.
pub(super) struct Decoder<'a> {
    pub document: &'a Document<'a>,
    packing: Packing<'a>,
    bytes_read: usize,
    values_unpacked: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(document: &'a Document) -> Result<Self, MeshError> {
        let Document { source, root, .. } = document;
        Ok(Self {
            document,
            packing: Packing::new(root).map_err(|fault| source.error(root.start, fault))?,
            bytes_read: 0,
            values_unpacked: 0,
        })
    }

    /// Fails unless the array has exactly so many rows.
    pub fn read(&mut self, tag: &'a Tag, rows: usize) -> Result<Array<'a>, MeshError> {
        let (document, source) = (self.document, self.document.source);
        let fail = |fault| source.error(tag.start, fault);
        let type_name = source.attribute(tag, "type")?;
        let (kind, width) = number_type(tag)
            .ok_or_else(|| fail(malformed("a type of number", excerpt(type_name))))?;
        let components = match tag.attribute("NumberOfComponents").map(str::trim) {
            None | Some("") => 1,
            Some(_) => source.count(tag, "NumberOfComponents")?,
        };
        if components == 0 && rows > 0 {
            return Err(fail(malformed("at least one component", 0)));
        }
        let (place, count) = (Place { document, tag }, rows.saturating_mul(components));
        let words = if tag.has_value("format", "ascii") {
            let words = parse_text(place, kind, width)?;
            check_length(tag, count, words.len()).map_err(fail)?;
            words
        } else {
            let mut words = self.read_binary(place, count, width).map_err(fail)?;
            words.iter_mut().for_each(|w| *w = widen(*w, kind, width));
            words
        };
        Ok(Array {
            place,
            components,
            kind,
            words,
        })
    }

    fn read_binary(
        &mut self,
        place: Place<'a>,
        count: usize,
        width: usize,
    ) -> Result<Vec<u64>, MeshError> {
        let array = label(place.tag);
        let (stored, may_have_gap) = if place.tag.has_value("format", "binary") {
            let stretches = place.stretches().map(str::as_bytes);
            (decode_base64(stretches, &array)?.into(), false)
        } else if place.tag.has_value("format", "appended") {
            self.appended(place.tag, &array)?
        } else {
            let found = place.tag.attribute("format").map_or("none".into(), excerpt);
            return Err(malformed("the format ascii, binary or appended", found));
        };
        if count == 0 && stored.trim_ascii().is_empty() {
            return Ok(Vec::new());
        }

        let mut rest = &stored[..];
        let packed = self.packing.split(&mut rest, &array)?;
        if packed.size() % width != 0 {
            let expected = format!("numbers of {width} bytes in {array}");
            return Err(malformed(expected, format!("{} bytes", packed.size())));
        }
        check_length(place.tag, count, packed.size() / width)?;
        if !may_have_gap && !rest.trim_ascii().is_empty() {
            return Err(malformed(format!("the end of {array}"), "more data"));
        }
        self.values_unpacked += count;
        self.check_limit(self.values_unpacked, VALUES_PER_BYTE, "values unpacked")?;
        Ok(self.packing.words(&packed.unpack(&array)?, width))
    }

    /// The bytes up to the next array, and whether there is one.
    fn appended(&mut self, tag: &Tag, array: &str) -> Result<(Cow<'a, [u8]>, bool), MeshError> {
        let Some(appended) = &self.document.appended else {
            return Err(malformed(format!("<AppendedData> for {array}"), "none"));
        };
        let offset = tag.attribute("offset").unwrap_or("").trim();
        let Ok(start) = offset.parse::<usize>() else {
            return Err(malformed(format!("the offset of {array}"), excerpt(offset)));
        };
        let (offsets, length) = (&appended.offsets, appended.bytes.len());
        let next = offsets.get(offsets.partition_point(|&other| other <= start));
        let end = next.map_or(length, |&next| next.min(length));
        let Some(bytes) = appended.bytes.get(start..end) else {
            return Err(MeshError::CountExceedsFile {
                count: start as u64,
                items: format!("bytes before {array}"),
            });
        };
        self.bytes_read += bytes.len();
        self.check_limit(self.bytes_read, READS_PER_BYTE, "bytes that arrays share")?;
        let stored = if appended.is_base64 {
            decode_base64([bytes].into_iter(), array)?.into()
        } else {
            bytes.into()
        };
        Ok((stored, next.is_some()))
    }

    fn check_limit(&self, used: usize, per_byte: usize, items: &str) -> Result<(), MeshError> {
        let limit = self.document.source.bytes.len().saturating_mul(per_byte);
        if used <= limit {
            return Ok(());
        }
        Err(MeshError::LimitExceeded {
            what: format!("the number of {items}, for a file of this size,"),
            limit: limit as u64,
        })
    }
}

fn check_length(tag: &Tag, expected: usize, found: usize) -> Result<(), MeshError> {
    if expected == found {
        return Ok(());
    }
    Err(MeshError::Length {
        what: label(tag),
        expected,
        found,
    })
}

fn widen(word: u64, kind: Kind, width: usize) -> u64 {
    let unused_bits = 64 - 8 * width;
    match (kind, width) {
        (Kind::Signed, _) => ((word << unused_bits) as i64 >> unused_bits) as u64,
        (Kind::Real, 4) => f64::from(f32::from_bits(word as u32)).to_bits(),
        _ => word,
    }
}

fn parse_text(place: Place, kind: Kind, width: usize) -> Result<Vec<u64>, MeshError> {
    let parse = |(index, word): (usize, &str)| {
        let bits = match (kind, width) {
            (Kind::Signed, _) => word.parse::<i64>().ok().map(|value| value as u64),
            (Kind::Unsigned, _) => word.parse().ok(),
            (Kind::Real, 4) => parse_real::<f32>(word).map(|value| f64::from(value).to_bits()),
            (Kind::Real, _) => parse_real(word).map(f64::to_bits),
        };
        bits.ok_or_else(|| {
            let type_name = place.tag.attribute("type").unwrap_or_default();
            let expected = format!("a number of type {type_name} in {}", label(place.tag));
            place.error(index, malformed(expected, excerpt(word)))
        })
    };
    place.words().enumerate().map(parse).collect()
}

/// Also takes Fortran's `1.0D+00` and the `-nan(ind)` of Windows.
fn parse_real<T: FromStr>(word: &str) -> Option<T> {
    let respelt = || word.replace("nan(ind)", "nan").replace(['D', 'd'], "e");
    word.parse().or_else(|_| respelt().parse()).ok()
}
