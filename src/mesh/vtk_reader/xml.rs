//! The tags of a file, as a tree, and the appended data that follow them.

use std::ops::Range;

use memchr::memmem;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::source::{Source, excerpt, malformed};
use crate::error::MeshError;

/// That of an array. Deeper tags, such as `InformationKey`, are skipped with their text.
const MAX_DEPTH: usize = 5;

/// Names and keywords match in any letter case.
pub(super) struct Tag {
    pub name: String,
    /// The position of its `<`.
    pub start: usize,
    /// The stretches of text directly inside it.
    pub text: Vec<Range<usize>>,
    attributes: Vec<(String, String)>,
    children: Vec<Tag>,
}

impl Tag {
    fn new(tag: &BytesStart, start: usize) -> Result<Self, quick_xml::Error> {
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            let attribute = attribute?;
            // VTK does not escape an ampersand in a name.
            let value = attribute.normalized_value(XmlVersion::Implicit1_0);
            let value = value.unwrap_or(attribute.value);
            attributes.push((attribute.key.as_ref().to_owned(), value.into_owned()));
        }
        Ok(Self {
            name: tag.name().as_ref().to_owned(),
            start,
            text: Vec::new(),
            attributes,
            children: Vec::new(),
        })
    }

    fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        let mut attributes = self.attributes.iter();
        let found = attributes.find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub fn has_value(&self, name: &str, keyword: &str) -> bool {
        self.attribute(name)
            .is_some_and(|value| value.trim().eq_ignore_ascii_case(keyword))
    }

    pub fn children(&self, name: &'static str) -> impl Iterator<Item = &Tag> {
        self.children.iter().filter(move |child| child.is(name))
    }

    /// The arrays in the sections of this name.
    pub fn arrays(&self, section: &'static str) -> impl Iterator<Item = &Tag> {
        self.children(section)
            .flat_map(|section| &section.children)
            .filter(|tag| tag.is("DataArray") || tag.is("Array"))
    }

    fn collect_offsets(&self, offsets: &mut Vec<usize>) {
        let offset = self.attribute("offset");
        offsets.extend(offset.and_then(|offset| offset.trim().parse::<usize>().ok()));
        for child in &self.children {
            child.collect_offsets(offsets);
        }
    }
}

pub(super) struct Appended<'a> {
    pub is_base64: bool,
    /// From after the underscore to the closing tag.
    pub bytes: &'a [u8],
    /// Where arrays start, sorted.
    pub offsets: Vec<usize>,
}

pub(super) struct Document<'a> {
    pub source: &'a Source<'a>,
    /// The markup, at the same positions as in the source.
    pub text: &'a str,
    pub root: Tag,
    pub appended: Option<Appended<'a>>,
}

impl<'a> Document<'a> {
    pub fn parse(source: &'a Source) -> Result<Self, MeshError> {
        let text = source.bytes.utf8_chunks().next().map_or("", |c| c.valid());
        check_start(text).map_err(|fault| source.file_error(fault))?;
        let (root, appended) = read_tags(source, text)?;
        let appended = appended
            .map(|(tag, start)| read_appended(source, &root, &tag, start))
            .transpose()?;
        Ok(Self {
            source,
            text,
            root,
            appended,
        })
    }

    /// The one dataset, which must be of this type.
    pub fn dataset(&self, kind: &'static str) -> Result<&Tag, MeshError> {
        let found = self.source.attribute(&self.root, "type")?;
        if !self.root.has_value("type", kind) {
            let fault = MeshError::UnsupportedFormat {
                expected: format!("a VTK dataset of type {kind}"),
                found: format!("one of type {}", excerpt(found)),
            };
            return Err(self.source.error(self.root.start, fault));
        }
        match self.root.children(kind).collect::<Vec<_>>()[..] {
            [dataset] => Ok(dataset),
            ref all => {
                let fault = malformed(format!("one <{kind}>"), all.len());
                Err(self.source.error(self.root.start, fault))
            }
        }
    }
}

fn other_format(found: impl ToString) -> MeshError {
    MeshError::UnsupportedFormat {
        expected: "a VTK XML file".to_owned(),
        found: found.to_string(),
    }
}

fn truncated(expected: impl ToString) -> MeshError {
    let expected = expected.to_string();
    MeshError::Truncated { expected }
}

fn check_start(text: &str) -> Result<(), MeshError> {
    let text = text.trim_ascii_start();
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
    if text.is_empty() {
        Err(MeshError::EmptyFile)
    } else if starts_with(&["\u{ff}\u{fe}", "\u{fe}\u{ff}", "<\0", "\0<"]) {
        Err(other_format("UTF-16 text; save it as UTF-8"))
    } else if starts_with(&["\u{1f}\u{8b}"]) {
        Err(other_format("a gzip archive; unpack it first"))
    } else if starts_with(&["# vtk"]) {
        Err(other_format("a legacy VTK file; save it as .vtu"))
    } else if starts_with(&["<"]) {
        Ok(())
    } else {
        let start = excerpt(text.lines().next().unwrap_or(text));
        Err(other_format(format!("a file that starts with {start}")))
    }
}

/// Returns the root, and `<AppendedData>` with the position after it. Raw data are no XML, so
/// reading stops there.
fn read_tags(source: &Source, text: &str) -> Result<(Tag, Option<(Tag, usize)>), MeshError> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut open: Vec<Tag> = Vec::new();
    let mut root = None;
    let mut depth = 0;
    loop {
        let start = reader.buffer_position() as usize;
        let event = reader.read_event();
        let end = reader.buffer_position() as usize;
        let fail = |fault| source.error(start, fault);
        let not_xml = |error: quick_xml::Error| {
            fail(malformed("well-formed XML", excerpt(&error.to_string())))
        };
        let content = match event {
            Ok(Event::Start(_)) if depth >= MAX_DEPTH => {
                depth += 1;
                continue;
            }
            Ok(Event::Start(tag)) => {
                let tag = Tag::new(&tag, start).map_err(not_xml)?;
                if root.is_some() {
                    return Err(fail(malformed("nothing after </VTKFile>", "another tag")));
                } else if depth == 0 && !tag.is("VTKFile") {
                    let name = excerpt(&tag.name);
                    return Err(fail(other_format(format!("XML with the root {name}"))));
                } else if depth == 1 && tag.is("AppendedData") && !text[..end].ends_with("/>") {
                    return Ok((open.remove(0), Some((tag, end))));
                }
                open.push(tag);
                depth += 1;
                continue;
            }
            Ok(Event::End(_)) => {
                if depth == open.len() {
                    match (open.pop(), open.last_mut()) {
                        (Some(tag), Some(parent)) => parent.children.push(tag),
                        (tag, _) => root = tag,
                    }
                }
                depth -= 1;
                continue;
            }
            Ok(Event::GeneralRef(reference)) => match reference.resolve_char_ref() {
                Ok(Some(character)) if character.is_ascii_whitespace() => continue,
                _ => start..end,
            },
            Ok(Event::Text(_)) => start..end,
            Ok(Event::CData(_)) => start + "<![CDATA[".len()..end - "]]>".len(),
            Ok(Event::Eof) => break,
            Ok(_) => continue,
            Err(_) if root.is_none() && !text[start..].contains('>') => break,
            Err(error) => return Err(not_xml(error)),
        };
        if depth == open.len()
            && let Some(tag) = open.last_mut()
            && !text[content.clone()].trim_ascii_start().is_empty()
        {
            tag.text.push(content);
        }
    }
    let name = open.last().map_or("VTKFile", |tag| &tag.name);
    let unclosed = || source.error(text.len(), truncated(format!("</{name}>")));
    Ok((root.ok_or_else(unclosed)?, None))
}

fn read_appended<'a>(
    source: &'a Source,
    root: &Tag,
    tag: &Tag,
    start: usize,
) -> Result<Appended<'a>, MeshError> {
    let fail = |fault| source.error(tag.start, fault);
    let is_base64 = tag.has_value("encoding", "base64");
    if !is_base64 && !tag.has_value("encoding", "raw") {
        let found = excerpt(source.attribute(tag, "encoding")?);
        return Err(fail(malformed("the encoding raw or base64", found)));
    }
    let rest = source.bytes[start..].trim_ascii_start();
    let end = memmem::rfind(rest, b"</AppendedData");
    let end = end.ok_or_else(|| fail(truncated("</AppendedData>")))?;
    let after = memmem::find(&rest[end..], b"</VTKFile>");
    after.ok_or_else(|| fail(truncated("</VTKFile>")))?;
    let ([b'_', bytes @ ..] | bytes @ []) = &rest[..end] else {
        return Err(fail(malformed("_ before the appended data", "none")));
    };
    let mut offsets = Vec::new();
    root.collect_offsets(&mut offsets);
    offsets.sort_unstable();
    Ok(Appended {
        is_base64,
        bytes,
        offsets,
    })
}
