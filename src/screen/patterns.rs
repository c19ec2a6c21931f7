//! `catalog/patterns.toml`, compiled, and the quick search for the places in a text where a secret may be.

use std::collections::BTreeMap;
use std::ops::Range;

use memchr::{memchr_iter, memchr3, memrchr3};
use regex::bytes::Regex;
use regex_automata::util::syntax;
use regex_automata::{Input, meta};
use serde::Deserialize;

use super::assignments::Code;
use super::error::ScreenError;
use super::marker;
use super::names::{Form, MAX_NAME, Names, Telling, Values, compile};

pub(super) struct Patterns {
    pub names: Names,
    pub values: Values,
    pub code: Code,
    /// By the kind of file.
    pub files: BTreeMap<String, Form>,
    format_hints: meta::Regex,
    name_hints: meta::Regex,
    /// For a text that has no words.
    wordless_hints: meta::Regex,
    /// Matches both kinds of hint. It is slow for each byte, but the others are slow to start.
    any_hint: meta::Regex,
    finders: Vec<Regex>,
}

/// The places in one text where a secret may be. The text may still be escaped as JSON or XML.
pub(super) struct Hints<'a> {
    patterns: &'a Patterns,
    text: &'a [u8],
    format: Option<usize>,
    name: Option<Range<usize>>,
    has_words: bool,
}

const SHORT: usize = 256;
const MAX_SPACES_IN_A_NAME: usize = 5;

impl Patterns {
    pub fn load() -> Result<Self, ScreenError> {
        let invalid = |error: &dyn std::fmt::Display| ScreenError(format!("catalog/patterns.toml: {error}"));
        let File { names, values, code, files, patterns } =
            toml::from_str(include_str!("../../catalog/patterns.toml")).map_err(|error| invalid(&error))?;
        let pass = |hint: &str, is_for_long: bool| {
            meta::Regex::builder()
                .configure(meta::Config::new().utf8_empty(false).auto_prefilter(is_for_long))
                .syntax(syntax::Config::new().unicode(false).utf8(false).ignore_whitespace(true))
                .build(hint)
                .map_err(|error| invalid(&error))
        };
        let finder = |pattern: &Pattern| {
            compile(&pattern.find).map_err(|error| invalid(&format_args!("{}: {error}", pattern.name)))
        };
        let formats = Vec::from_iter(patterns.iter().flat_map(|pattern| &pattern.hints).map(String::as_str)).join("|");
        Ok(Self {
            format_hints: pass(&formats, true)?,
            name_hints: pass(&names.hint, true)?,
            wordless_hints: pass(&format!("{}|{}", names.hint, names.short_hint), true)?,
            any_hint: pass(&format!("{formats}|{}", names.hint), false)?,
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
        let mut hints = Hints { patterns: self, text, format: None, name: None, has_words };
        if text.len() >= SHORT || !has_words || search(&self.any_hint, text, 0).is_some() {
            (hints.format, hints.name) = (search(&self.format_hints, text, 0), hints.name_from(0));
        }
        hints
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
        text.len() <= MAX_NAME && (self.names.tell(text) != Telling::No || self.hints(text).name.is_some())
    }
}

impl Hints<'_> {
    /// The next word that may be the name of a secret.
    fn name_from(&self, mut start: usize) -> Option<Range<usize>> {
        let Patterns { names, name_hints, wordless_hints, .. } = self.patterns;
        if !self.has_words {
            return search(wordless_hints, self.text, start).map(|at| at..at + 1);
        }
        let tells = |name: &[u8]| names.tell(name) != Telling::No;
        loop {
            let at = search(name_hints, self.text, start)?;
            // A hint may end with what ends its word.
            let word = word_around(self.text, if self.text.get(at).is_some_and(is_in_word) { at } else { at - 1 });
            let name = self.text.get(word.clone())?;
            // `/prod/api/key` tells more than its last word does.
            let whole = || string_around(self.text, &word).filter(|whole| whole.len() > name.len());
            if tells(name) || name.len() > "key".len() && names.hidden.matches(name) || whole().is_some_and(tells) {
                return Some(word);
            }
            start = word.end;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.format.is_none() && self.name.is_none()
    }

    pub fn has_format(&self) -> bool {
        self.format.is_some()
    }

    /// The first from `start` on. Each call's `start` is later than the last one's.
    pub fn next_from(&mut self, start: usize) -> Option<usize> {
        if self.format.is_some_and(|at| at < start) {
            self.format = search(&self.patterns.format_hints, self.text, start);
        }
        if self.name.as_ref().is_some_and(|name| name.end <= start) {
            self.name = self.name_from(start);
        }
        self.format.into_iter().chain(self.name.as_ref().map(|name| name.end - 1)).min()
    }

    pub fn names(self) -> impl Iterator<Item = Range<usize>> {
        std::iter::successors(self.name.clone(), move |name| self.name_from(name.end))
    }
}

fn search(pass: &meta::Regex, text: &[u8], start: usize) -> Option<usize> {
    let rest = Input::new(text).span(start.min(text.len())..text.len()).earliest(true);
    pass.search_half(&rest)?.offset().checked_sub(1)
}

/// To be a name.
pub(super) fn is_short_enough(text: &[u8]) -> bool {
    text.len() <= MAX_NAME && memchr_iter(b' ', text).nth(MAX_SPACES_IN_A_NAME).is_none()
}

/// The string or element that `word` is in, if that may be a name. The `&` and `;` are those of XML's `&quot;`.
fn string_around<'a>(text: &'a [u8], word: &Range<usize>) -> Option<&'a [u8]> {
    let earliest = word.start.saturating_sub(MAX_NAME);
    let (before, after) = (text.get(earliest..word.start)?, text.get(word.end..text.len().min(word.end + MAX_NAME))?);
    let start = memrchr3(b'"', b'>', b';', before).map_or(earliest, |at| earliest + at + 1);
    let end = word.end + memchr3(b'"', b'<', b'&', after).unwrap_or(after.len());
    text.get(start..end).filter(|string| is_short_enough(string))
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(byte)
}

fn word_around(text: &[u8], at: usize) -> Range<usize> {
    let is_word = |byte: &&u8| is_in_word(byte);
    let before = |end: usize| text.get(..end).unwrap_or_default();
    let start_of = |end: usize| end - before(end).iter().rev().take(MAX_NAME / 2).take_while(is_word).count();
    let after = text.get(at + 1..).unwrap_or_default();
    let (mut start, end) = (start_of(at), at + 1 + after.iter().take(MAX_NAME / 2 - 1).take_while(is_word).count());
    // "API key" is one name.
    if end - start == "key".len() && before(start).ends_with(b" ") {
        start = start_of(start - 1);
    }
    // The `n` of an escaped newline is no part of it.
    let is_escape = before(start).ends_with(b"\\") && text.get(start).is_some_and(|byte| b"nrt".contains(byte));
    start + usize::from(is_escape && start < at)..end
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

#[cfg(test)]
mod tests {
    #[test]
    fn the_hints_are_few_enough_for_the_vector_search() {
        let patterns = super::Patterns::load().unwrap();
        assert_eq!([patterns.format_hints.is_accelerated(), patterns.name_hints.is_accelerated()], [true, true]);
    }
}
