//! Finds well-known kinds of secret in text, as `catalog/patterns.toml` describes them.

use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};
use regex_automata::util::syntax;
use regex_automata::{Input, meta};
use serde::{Deserialize, Deserializer};

use super::error::ScreenError;
use super::marker;

pub(super) struct Patterns {
    pub names: Names,
    pub attribute: Name,
    /// Together they match every hint.
    passes: Vec<meta::Regex>,
    /// One that matches them all. It is slow for each byte, but the others are slow to start.
    short_pass: [meta::Regex; 1],
    finders: Vec<Regex>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Names {
    pub kept: Name,
    pub label: Name,
    pub ordinary: Name,
    pub secret: Name,
    pub reference: Name,
}

pub(super) struct Name(Regex);

/// The places in one text where a secret may be. The text may still be escaped as JSON or XML.
pub(super) struct Hints<'a> {
    text: &'a [u8],
    /// The passes that have more to give, each with its next place.
    ahead: Vec<(usize, &'a meta::Regex)>,
}

const SHORT: usize = 256;

impl Patterns {
    pub fn load() -> Result<Self, ScreenError> {
        let invalid = |error: &dyn std::fmt::Display| ScreenError(format!("catalog/patterns.toml: {error}"));
        let file: File =
            toml::from_str(include_str!("../../catalog/patterns.toml")).map_err(|error| invalid(&error))?;
        // The vector search takes about 64 prefixes, and a word in every mix of cases is 16 of them.
        let hints = file.patterns.iter().flat_map(|pattern| &pattern.hints).map(String::as_str);
        let (caseless, exact): (Vec<_>, Vec<_>) = hints.clone().partition(|hint| hint.contains("(?i"));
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
        let exact = exact.join("|");
        Ok(Self {
            passes: caseless.into_iter().chain([&*exact]).map(|hint| pass(hint, true)).collect::<Result<_, _>>()?,
            short_pass: [pass(&hints.collect::<Vec<_>>().join("|"), false)?],
            finders: file.patterns.iter().map(finder).collect::<Result<_, _>>()?,
            names: file.names,
            attribute: file.attribute,
        })
    }

    pub fn hints<'a>(&'a self, text: &'a [u8]) -> Hints<'a> {
        let passes = if text.len() < SHORT { self.short_pass.as_slice() } else { &self.passes };
        Hints { text, ahead: passes.iter().filter_map(|pass| Some((search(pass, text, 0)?, pass))).collect() }
    }

    /// `text` with each secret replaced, or `None` if it has none.
    pub fn replace(&self, text: &[u8], mut with: impl FnMut(&[u8]) -> String) -> Option<Vec<u8>> {
        let secrets = self.secrets(text);
        let edits = secrets.into_iter().filter_map(|span| Some((span.clone(), with(text.get(span)?).into_bytes())));
        splice(text, edits.collect())
    }

    /// In order, with overlapping ones joined.
    pub fn secrets(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        if self.hints(text).is_empty() {
            return spans;
        }
        // Asking for captures allocates, so ask only the patterns that match.
        for found in self.finders.iter().filter(|it| it.is_match(text)).flat_map(|it| it.captures_iter(text)) {
            let groups = found.iter().skip(1).flatten();
            spans.extend(groups.filter(|group| !marker::is_marker(group.as_bytes())).map(|group| group.range()));
        }
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        spans
    }
}

impl Hints<'_> {
    pub fn is_empty(&self) -> bool {
        self.ahead.is_empty()
    }

    /// The first from `start` on. Each call's `start` is later than the last one's.
    pub fn next_from(&mut self, start: usize) -> Option<usize> {
        let text = self.text;
        self.ahead.retain_mut(|(at, pass)| *at >= start || search(pass, text, start).map(|next| *at = next).is_some());
        self.ahead.iter().map(|(at, _)| *at).min()
    }
}

fn search(pass: &meta::Regex, text: &[u8], start: usize) -> Option<usize> {
    let rest = Input::new(text).span(start.min(text.len())..text.len()).earliest(true);
    pass.search_half(&rest)?.offset().checked_sub(1)
}

impl Name {
    pub fn matches(&self, name: impl AsRef<[u8]>) -> bool {
        self.0.is_match(name.as_ref())
    }

    /// Where its group is, if it matches what follows `start`.
    pub fn group_after(&self, text: &[u8], start: usize) -> Option<Range<usize>> {
        let group = self.0.captures(text.get(start..)?)?.get(1)?;
        Some(start + group.start()..start + group.end())
    }
}

/// Applies edits that are in order and do not overlap. `None` if there are none.
pub(super) fn splice(text: &[u8], edits: Vec<(Range<usize>, Vec<u8>)>) -> Option<Vec<u8>> {
    edits.first()?;
    let mut spliced = Vec::with_capacity(text.len());
    let mut done = 0;
    for (span, replacement) in edits {
        spliced.extend_from_slice(text.get(done..span.start).unwrap_or_default());
        spliced.extend(replacement);
        done = span.end;
    }
    spliced.extend_from_slice(text.get(done..).unwrap_or_default());
    Some(spliced)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    attribute: Name,
    names: Names,
    patterns: Vec<Pattern>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pattern {
    name: String,
    hints: Vec<String>,
    find: String,
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        compile(&String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).unicode(false).ignore_whitespace(true).build()
}
