//! The numbers and names between the commas of a line.

use super::fault::{Parsed, Place};

/// Abaqus allows nine digits. One more still leaves room for the offsets of instances and faces.
const HIGHEST_ID: u64 = 9_999_999_999;
const LONGEST_NAME: usize = 255;

/// The trimmed fields, without the empty ones at the end. Commas in quotes do not count.
pub(super) fn split(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_content = |byte: &u8| *byte != b',' && !byte.is_ascii_whitespace();
    let content = line.iter().rposition(is_content).map(|last| &line[..=last]);
    let mut is_quoted = false;
    let is_separator = move |&byte: &u8| {
        is_quoted ^= byte == b'"';
        byte == b',' && !is_quoted
    };
    (content.into_iter())
        .flat_map(move |content| content.split(is_separator))
        .map(<[u8]>::trim_ascii)
}

/// UTF-8, or else Latin-1.
pub(super) fn decode(bytes: &[u8]) -> String {
    let latin1 = |_| bytes.iter().copied().map(char::from).collect();
    str::from_utf8(bytes).map_or_else(latin1, str::to_owned)
}

/// The start of some text, in quotes, for a message.
pub(super) fn excerpt(bytes: &[u8]) -> String {
    const LENGTH: usize = 40;
    let ellipsis = if bytes.len() > LENGTH { "..." } else { "" };
    let start = decode(&bytes[..bytes.len().min(LENGTH)]);
    format!("{:?}", start + ellipsis)
}

/// Takes away the quotes, also those of `"Left plate"."Top edge"`.
pub(super) fn name(field: &[u8], place: Place) -> Parsed<String> {
    if field.len() > LONGEST_NAME {
        return Err(place.over_limit("the length of a name", LONGEST_NAME as u64));
    }
    let text = decode(field);
    if text.matches('"').count() % 2 == 1 {
        return Err(place.malformed("a name with a closing quote", excerpt(field)));
    }
    match text.replace('"', "").trim() {
        "" => Err(place.malformed("a name", excerpt(field))),
        name => Ok(name.to_owned()),
    }
}

/// What two spellings of a name have in common.
pub(super) fn key(name: &str) -> String {
    name.to_lowercase()
}

pub(super) fn is_id(field: &[u8]) -> bool {
    !field.is_empty() && field.iter().all(u8::is_ascii_digit)
}

pub(super) fn id(field: &[u8], expected: &str, place: Place) -> Parsed<u64> {
    let id = integer(field, expected, place)?;
    if id > HIGHEST_ID {
        return Err(place.over_limit(format!("the id {id}"), HIGHEST_ID));
    }
    Ok(id)
}

pub(super) fn integer(field: &[u8], expected: &str, place: Place) -> Parsed<u64> {
    let number = str::from_utf8(field).ok().and_then(|x| x.parse().ok());
    number.ok_or_else(|| place.malformed(expected, excerpt(field)))
}

/// A number as Fortran reads it: an empty field is 0, and `1.5D-3` and `1.5-3` have exponents.
pub(super) fn real(field: &[u8]) -> Option<f64> {
    let text = str::from_utf8(field).ok()?;
    if text.is_empty() {
        return Some(0.0);
    }
    text.parse().ok().or_else(|| {
        let (mantissa, exponent) = match text.split_once(['d', 'D']) {
            Some(parts) => parts,
            None => text.split_at(text.rfind(['+', '-']).filter(|_| text.contains('.'))?),
        };
        format!("{mantissa}e{exponent}").parse().ok()
    })
}
