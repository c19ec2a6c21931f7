//! `catalog/patterns.toml`, compiled.

use std::collections::BTreeMap;
use std::ops::Range;

use regex::bytes::Regex;
use serde::Deserialize;

use super::assignments::Code;
use super::error::ScreenError;
use super::hints::{Hints, Passes};
use super::marker;
use super::names::{Form, MAX_NAME, Names, Telling, Values, compile};

pub(super) struct Patterns {
    pub names: Names,
    pub values: Values,
    pub code: Code,
    /// By the kind of file.
    pub files: BTreeMap<String, Form>,
    pub passes: Passes,
    finders: Vec<Regex>,
}

impl Patterns {
    pub fn load() -> Result<Self, ScreenError> {
        let invalid = |error: &dyn std::fmt::Display| ScreenError(format!("catalog/patterns.toml: {error}"));
        let File { names, values, code, files, patterns } =
            toml::from_str(include_str!("../../catalog/patterns.toml")).map_err(|error| invalid(&error))?;
        let finder = |pattern: &Pattern| {
            compile(&pattern.find).map_err(|error| invalid(&format_args!("{}: {error}", pattern.name)))
        };
        let formats = Vec::from_iter(patterns.iter().flat_map(|pattern| &pattern.hints).map(String::as_str)).join("|");
        Ok(Self {
            passes: Passes::new(&formats, &names).map_err(|error| invalid(&error))?,
            finders: patterns.iter().map(finder).collect::<Result<_, _>>()?,
            names,
            values,
            code,
            files,
        })
    }

    pub fn hints<'a>(&'a self, text: &'a [u8]) -> Hints<'a> {
        self.hints_in(text, true)
    }

    /// Without `has_words`, as in CBOR, nothing shows where a name ends, so every hint of one counts.
    pub fn hints_in<'a>(&'a self, text: &'a [u8], has_words: bool) -> Hints<'a> {
        Hints::new(&self.passes, &self.names, text, has_words)
    }

    /// Where secrets of a well-known format are.
    pub fn formats<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
        // Asking for captures allocates, so ask only the patterns that match.
        let matches = self.finders.iter().filter(|it| it.is_match(text)).flat_map(|it| it.captures_iter(text));
        matches.flat_map(|found| {
            let groups = found.iter().skip(1).flatten();
            Vec::from_iter(groups.filter(|group| !marker::is_marker(group.as_bytes())).map(|group| group.range()))
        })
    }

    /// Whether `text` is short enough for a name, and has a word that makes it that of a secret.
    pub fn is_name(&self, text: &[u8]) -> bool {
        text.len() <= MAX_NAME && (self.names.tell(text) != Telling::No || self.hints(text).has_name())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    names: Names,
    values: Values,
    code: Code,
    files: BTreeMap<String, Form>,
    patterns: Vec<Pattern>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pattern {
    name: String,
    hints: Vec<String>,
    find: String,
}
