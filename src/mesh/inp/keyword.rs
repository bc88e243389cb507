//! A keyword line and its parameters.

use super::fault::{Parsed, Place};
use super::fields::{self, decode, excerpt};

/// A parameter may be cut down to so many letters, as in `GEN`.
const SHORTEST_ABBREVIATION: usize = 3;

pub(super) struct Keyword<'a> {
    /// In upper case, without the star and without blanks.
    pub name: String,
    pub place: Place,
    parameters: Vec<(String, &'a [u8])>,
}

impl<'a> Keyword<'a> {
    /// `line` starts with its star, and has its continuations joined to it.
    pub fn new(line: &'a [u8], place: Place) -> Parsed<Self> {
        let mut fields = fields::split(&line[1..]);
        let name = normalise(fields.next().unwrap_or_default());
        if name.contains(['=', ';']) {
            return Err(place.malformed("a comma after the keyword", excerpt(line)));
        }
        let parameter = |field: &'a [u8]| {
            let mut sides = field.splitn(2, |&byte| byte == b'=');
            let name = normalise(sides.next().unwrap_or_default());
            (name, sides.next().unwrap_or_default().trim_ascii())
        };
        let parameters = fields.filter(|field| !field.is_empty()).map(parameter);
        Ok(Self {
            name,
            place,
            parameters: parameters.collect(),
        })
    }

    /// Whether a line goes on with a keyword line that ends in a comma. Many files have such a
    /// comma before their data.
    pub fn is_continued_by(line: &[u8]) -> bool {
        let first = normalise(fields::split(line).next().unwrap_or_default());
        let has_value = first.contains('=') && !first.starts_with(['"', '*']);
        has_value || matches!(&*first, "GENERATE" | "GEN" | "INTERNAL" | "UNSORTED")
    }

    pub fn value(&self, parameter: &str) -> Option<&'a [u8]> {
        let mut parameters = self.parameters.iter();
        let found = parameters.find(|(written, _)| abbreviates(written, parameter));
        found.map(|&(_, value)| value)
    }

    /// A value that is one of the format's own words.
    pub fn word(&self, parameter: &str) -> Option<String> {
        self.value(parameter).map(normalise)
    }

    pub fn label(&self, parameter: &str) -> Parsed<Option<String>> {
        let label = |value| fields::name(value, self.place);
        self.value(parameter).map(label).transpose()
    }

    pub fn required_label(&self, parameter: &str) -> Parsed<String> {
        self.label(parameter)?.ok_or_else(|| {
            let expected = format!("{parameter}= on *{}", self.name);
            self.place.malformed(expected, "none")
        })
    }

    /// Any other parameter might change what the data mean.
    pub fn allow_only(&self, known: &[&str]) -> Parsed<()> {
        let mut is_seen = vec![false; known.len()];
        for (written, _) in &self.parameters {
            let Some(which) = known.iter().position(|known| abbreviates(written, known)) else {
                let parameter = excerpt(written.as_bytes());
                let feature = format!("the parameter {parameter} of *{}", self.name);
                let cure = format!("use only {}", known.join(", "));
                return Err(self.place.unsupported(feature, &cure));
            };
            if std::mem::replace(&mut is_seen[which], true) {
                let expected = format!("{} once on *{}", known[which], self.name);
                return Err(self.place.malformed(expected, "it twice"));
            }
        }
        Ok(())
    }
}

fn abbreviates(written: &str, parameter: &str) -> bool {
    written.len() >= SHORTEST_ABBREVIATION && parameter.starts_with(written)
}

pub(super) fn normalise(word: &[u8]) -> String {
    let mut word = decode(word).to_ascii_uppercase();
    word.retain(|letter| !letter.is_whitespace());
    word
}
