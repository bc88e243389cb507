//! Hands the lines of a file and of those that it includes to the reader.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::budget::Budget;
use super::deck::Deck;
use super::fault::{Fault, Parsed, Place};
use super::fields::{decode, excerpt};
use super::keyword::Keyword;
use super::reader::Reader;
use crate::error::MeshError;
use crate::mesh::read::read_file;

const DEEPEST_INCLUDE: usize = 32;
/// What opening a file again takes from the budget, beside its bytes.
const REOPENING_COST: usize = 4096;

pub(super) struct Source {
    pub budget: Budget,
    /// By [`Place::file`].
    paths: Vec<PathBuf>,
    /// The canonical paths of the files that are being read, and of all that have been included.
    open: Vec<PathBuf>,
    seen: HashSet<PathBuf>,
}

impl Source {
    pub fn new(path: &Path) -> Self {
        Self {
            budget: Budget::default(),
            paths: vec![path.to_owned()],
            open: vec![canonical(path)],
            seen: HashSet::new(),
        }
    }

    pub fn read_deck(&mut self, bytes: &[u8]) -> Parsed<Deck> {
        if lines(bytes).all(<[u8]>::is_empty) {
            return Err(MeshError::EmptyFile.into());
        }
        self.budget.add_input(bytes.len());
        let mut reader = Reader::default();
        let end = self.read_lines(0, bytes, &mut reader)?;
        reader.finish(end)
    }

    pub fn locate(&self, Fault { place, error }: Fault) -> MeshError {
        let file = place.unwrap_or_default().file;
        MeshError::InFile {
            path: self.paths[file as usize].display().to_string(),
            line: place.map(|place| place.line.into()),
            offset: None,
            fault: Box::new(error),
        }
    }

    /// Returns the last line that is no comment.
    fn read_lines(&mut self, file: u32, bytes: &[u8], reader: &mut Reader) -> Parsed<Place> {
        let mut last = Place { file, line: 1 };
        if let Some(found) = other_encoding(bytes) {
            return Err(not_an_input_file(found.to_owned(), last));
        }
        if let Some(zero) = bytes.iter().position(|&byte| byte == 0) {
            last.line = lines(&bytes[..=zero]).count() as u32;
            let found = "a zero byte, so the file is binary or damaged".to_owned();
            return Err(not_an_input_file(found, last));
        }
        let mut lines = lines(bytes)
            .zip(1..=u32::MAX)
            .filter(|(text, _)| !text.is_empty() && !text.starts_with(b"**"))
            .peekable();
        while let Some((text, line)) = lines.next() {
            last = Place { file, line };
            if !text.starts_with(b"*") {
                if !reader.has_started() {
                    let found = format!("a file that starts with {}", excerpt(text));
                    return Err(not_an_input_file(found, last));
                }
                reader.data_line(text, last, lines.peek().is_none())?;
                continue;
            }
            let mut text = text.to_vec();
            while text.ends_with(b",")
                && let Some((more, _)) = lines.next_if(|(next, _)| Keyword::is_continued_by(next))
            {
                text.extend_from_slice(more);
            }
            let keyword = Keyword::new(&text, last)?;
            if keyword.name == "INCLUDE" {
                keyword.allow_only(&["INPUT"])?;
                self.include(&keyword, reader)?;
            } else if reader.keyword(&keyword)? && keyword.value("INPUT").is_some() {
                self.include(&keyword, reader)?;
            }
        }
        Ok(last)
    }

    fn include(&mut self, keyword: &Keyword, reader: &mut Reader) -> Parsed<()> {
        let place = keyword.place;
        let name = decode(keyword.value("INPUT").unwrap_or_default()).replace('"', "");
        if name.is_empty() {
            return Err(place.malformed("INPUT= and the name of a file", "none"));
        }
        let path = self.find(&name, place.file);
        let identity = canonical(&path);
        if self.open.contains(&identity) {
            let path = path.display().to_string();
            return Err(place.fault(MeshError::CircularInclude { path }));
        }
        if self.open.len() > DEEPEST_INCLUDE {
            return Err(place.over_limit("the depth of includes", DEEPEST_INCLUDE as u64));
        }
        let bytes = read_file(&path).map_err(|cause| {
            place.fault(MeshError::Read {
                path: path.display().to_string(),
                cause: cause.into(),
            })
        })?;
        if self.seen.insert(identity.clone()) {
            self.budget.add_input(bytes.len());
        } else {
            let cost = bytes.len() + REOPENING_COST;
            self.budget.spend(cost, "repeated includes", place)?;
        }
        let file = self.paths.len() as u32;
        self.paths.push(path);
        self.open.push(identity);
        self.read_lines(file, &bytes, reader)?;
        self.open.pop();
        Ok(())
    }

    /// Looks beside the including file, then beside the main one, where the solvers look.
    fn find(&self, name: &str, including: u32) -> PathBuf {
        let beside = |file: u32, name: &str| {
            let folder = self.paths[file as usize].parent();
            folder.unwrap_or(Path::new("")).join(name)
        };
        let from_windows = name.replace('\\', "/");
        [including, 0]
            .into_iter()
            .flat_map(|file| [beside(file, name), beside(file, &from_windows)])
            .find(|path| path.exists())
            .unwrap_or_else(|| beside(including, name))
    }
}

fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Trimmed lines that end in LF, CRLF or CR. Files that were joined have byte-order marks inside.
fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split(|&byte| byte == b'\n')
        .map(|line| line.strip_suffix(b"\r").unwrap_or(line))
        .flat_map(|line| line.split(|&byte| byte == b'\r'))
        .map(|line| line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line))
        .map(<[u8]>::trim_ascii)
}

fn other_encoding(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'*', 0, ..] | [0, b'*', ..] => {
            Some("UTF-16 text; save it as UTF-8")
        }
        [0x1f, 0x8b, ..] => Some("a gzip archive; unpack it first"),
        _ => None,
    }
}

fn not_an_input_file(found: String, place: Place) -> Fault {
    let expected = "an Abaqus or CalculiX input file".to_owned();
    place.fault(MeshError::UnsupportedFormat { expected, found })
}
