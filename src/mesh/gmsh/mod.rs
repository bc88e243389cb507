//! Gmsh's MSH format, versions 4.1 and 2.2, ASCII and binary.

mod contents;
mod element_type;
mod plain;
mod scanner;
mod v2;
mod v4;

use std::path::Path;

use self::contents::Contents;
use self::scanner::{Encoding, Scan, Scanner, excerpt};
use super::MeshData;
use crate::error::MeshError;

/// Keeps the search for a section's end linear.
const LONGEST_SECTION_NAME: usize = 255;

#[derive(Clone, Copy, PartialEq)]
enum Version {
    Two,
    Four,
}

/// `path` only names the file in errors.
pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<MeshData, MeshError> {
    if !bytes.contains(&b'\n') && bytes.contains(&b'\r') {
        // Lines end in carriage returns alone.
        let lines: Vec<_> = bytes.split(|&byte| byte == b'\r').collect();
        return parse(path, &lines.join(&b'\n'));
    }
    let path = path.display().to_string();
    let read = |contents| read_file(&mut Scanner::new(&path, bytes), contents).map_err(|e| *e);
    match read(Contents::default()) {
        // Noting where each node and element stands is slow, so it waits until one is to blame.
        Err(MeshError::InFile {
            line: None,
            offset: None,
            ..
        }) => read(Contents::with_offsets()),
        result => result,
    }
}

fn read_file(scanner: &mut Scanner, mut contents: Contents) -> Scan<MeshData> {
    let version = read_format(scanner)?;
    let mut entities = v4::Entities::default();
    let mut node_index = None;
    let mut has_elements = false;

    while let Some(name) = next_section(scanner)? {
        match (&name.to_ascii_lowercase()[..], version) {
            (b"physicalnames", _) => contents.read_physical_names(scanner)?,
            (b"entities", Version::Four) => entities.read(scanner, false)?,
            (b"partitionedentities", Version::Four) => entities.read(scanner, true)?,
            (kind @ (b"nodes" | b"parametricnodes"), _) => {
                if node_index.is_some() {
                    return Err(scanner.malformed("one $Nodes section", "a second"));
                }
                match version {
                    Version::Two => v2::read_nodes(scanner, &mut contents, kind != b"nodes")?,
                    Version::Four => v4::read_nodes(scanner, &mut contents)?,
                }
                node_index = Some(contents.index_nodes(scanner)?);
            }
            (b"elements", _) => {
                let Some(index) = &node_index else {
                    return Err(scanner.malformed("$Nodes", "$Elements"));
                };
                if std::mem::replace(&mut has_elements, true) {
                    return Err(scanner.malformed("one $Elements section", "a second"));
                }
                match version {
                    Version::Two => v2::read_elements(scanner, &mut contents, index)?,
                    Version::Four => entities.read_elements(scanner, &mut contents, index)?,
                }
            }
            _ => {
                scanner.skip_section(name)?;
                continue;
            }
        }
        scanner.end_section(name)?;
    }

    if !has_elements {
        return Err(scanner.truncated(if node_index.is_some() {
            "$Elements"
        } else {
            "$Nodes"
        }));
    }
    entities.fill_groups(scanner, &mut contents)?;
    contents.into_mesh(scanner)
}

/// Reads the line that opens a section and returns its name, or `None` at the end of the file.
fn next_section<'a>(scanner: &mut Scanner<'a>) -> Scan<Option<&'a [u8]>> {
    match scanner.word() {
        [] => Ok(None),
        [b'$', name @ ..] if !scanner.is_at_end() && name.len() <= LONGEST_SECTION_NAME => {
            scanner.end_line().map(|()| Some(name))
        }
        _ => Err(scanner.unexpected("a section such as $Nodes")),
    }
}

/// Reads up to the end of `$MeshFormat`, and sets the scanner's encoding.
fn read_format(scanner: &mut Scanner) -> Scan<Version> {
    let unsupported = |scanner: &Scanner, found| {
        scanner.error(MeshError::UnsupportedFormat {
            expected: "a Gmsh mesh of version 4.1 or 2.2".into(),
            found,
        })
    };
    let mut word = scanner.word();
    if word.is_empty() {
        return Err(scanner.error_at(None, MeshError::EmptyFile));
    }
    while word.eq_ignore_ascii_case(b"$Comments") {
        scanner.skip_section(b"Comments")?;
        word = scanner.word();
    }
    if !word.eq_ignore_ascii_case(b"$MeshFormat") {
        if scanner.is_at_end() && b"$MeshFormat".starts_with(word) {
            return Err(scanner.truncated("$MeshFormat"));
        }
        return Err(unsupported(scanner, describe_other_format(word)));
    }

    let version = match scanner.word() {
        _ if scanner.is_at_end() => return Err(scanner.truncated("$EndMeshFormat")),
        b"4.1" => Version::Four,
        b"2" | b"2.0" | b"2.1" | b"2.2" => Version::Two,
        other => return Err(unsupported(scanner, format!("version {}", excerpt(other)))),
    };
    let file_type = scanner.text_size("0 for ASCII or 1 for binary")?;
    let data_size = scanner.text_size("the size of a number")?;
    scanner.end_line()?;
    match file_type {
        0 => {}
        1 => scanner.encoding = read_binary_encoding(scanner, version, data_size)?,
        other => return Err(scanner.malformed("0 for ASCII or 1 for binary", other)),
    }
    scanner.end_section(b"MeshFormat")?;
    Ok(version)
}

fn read_binary_encoding(scanner: &mut Scanner, version: Version, data_size: u64) -> Scan<Encoding> {
    // The header gives the size of a real in version 2, and of a count in version 4.
    let size_bytes = match (version, data_size) {
        (Version::Two, 8) | (Version::Four, 4) => 4,
        (Version::Four, 8) => 8,
        _ => return Err(scanner.malformed("numbers of 8 bytes", data_size)),
    };
    let is_big_endian = match scanner.raw(false, "the binary number 1")? {
        [1, 0, 0, 0] => false,
        [0, 0, 0, 1] => true,
        other => return Err(scanner.malformed("the binary number 1", excerpt(&other))),
    };
    Ok(Encoding::Binary {
        is_big_endian,
        size_bytes,
    })
}

fn describe_other_format(first_word: &[u8]) -> String {
    match first_word {
        b"$NOD" => "version 1".to_owned(),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "UTF-16 text; save it as UTF-8".to_owned(),
        [0x1f, 0x8b, ..] => "a gzip archive; unpack it first".to_owned(),
        _ => format!("a file that starts with {}", excerpt(first_word)),
    }
}
