//! Reads back the list of files in a `.pvtu` or `.pvd` index.

use std::path::Path;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::error::MeshError;

/// Calls `take` with the values of `attributes` for every element named `tag` in a VTK file of the
/// type `kind`.
pub(super) fn read<const N: usize>(
    path: &Path,
    kind: &str,
    (tag, attributes): (&str, [&str; N]),
    mut take: impl FnMut([String; N]) -> Result<(), MeshError>,
) -> Result<(), MeshError> {
    let text = contents(path).map_err(|cause| MeshError::Read {
        path: path.display().to_string(),
        cause: cause.into(),
    })?;
    let mut reader = Reader::from_str(&text);
    let mut scan = || {
        let mut has_kind = false;
        loop {
            match reader
                .read_event()
                .map_err(|cause| malformed("XML", cause))?
            {
                Event::Start(element) | Event::Empty(element) if element.name().0 == tag => {
                    let mut values = [const { String::new() }; N];
                    for (value, name) in values.iter_mut().zip(attributes) {
                        *value = attribute(&element, name)?;
                    }
                    take(values)?;
                }
                Event::Start(element) | Event::Empty(element) => {
                    has_kind |= element.name().0 == kind
                }
                Event::End(element) if has_kind && element.name().0 == "VTKFile" => return Ok(()),
                Event::Eof if has_kind => {
                    let expected = "</VTKFile>".to_owned();
                    return Err(MeshError::Truncated { expected });
                }
                Event::Eof => return Err(malformed(&format!("a VTK {kind}"), "none")),
                _ => {}
            }
        }
    };
    scan().map_err(|fault| {
        let read = text.bytes().take(reader.buffer_position() as usize);
        MeshError::InFile {
            path: path.display().to_string(),
            line: Some(1 + read.filter(|&byte| byte == b'\n').count() as u64),
            offset: None,
            fault: Box::new(fault),
        }
    })
}

/// Devices and pipes are refused, since they may never end.
fn contents(path: &Path) -> std::io::Result<String> {
    if !std::fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    std::fs::read_to_string(path)
}

fn attribute(element: &BytesStart, name: &str) -> Result<String, MeshError> {
    let expected = || format!("the attribute {name}");
    let found = element
        .try_get_attribute(name)
        .map_err(|cause| malformed(&expected(), cause))?
        .ok_or_else(|| malformed(&expected(), "none"))?;
    let value = found.normalized_value(XmlVersion::Implicit1_0);
    Ok(value
        .map_err(|cause| malformed(&expected(), cause))?
        .into_owned())
}

pub(super) fn malformed(expected: &str, found: impl std::fmt::Display) -> MeshError {
    MeshError::Malformed {
        expected: expected.to_owned(),
        found: found.to_string(),
    }
}
