//! Finds well-known kinds of secret in text, as `catalog/patterns.toml` describes them.

use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};
use regex_automata::{Input, meta, util::syntax};
use serde::{Deserialize, Deserializer};

use super::{ScreenError, marker};

pub(super) struct Patterns {
    pub names: Names,
    any_hint: meta::Regex,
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

impl Patterns {
    pub fn load() -> Result<Self, ScreenError> {
        let invalid = |error: &dyn std::fmt::Display| ScreenError(format!("catalog/patterns.toml: {error}"));
        let file: File =
            toml::from_str(include_str!("../../catalog/patterns.toml")).map_err(|error| invalid(&error))?;
        let hints: Vec<&str> = file.patterns.iter().map(|pattern| pattern.hint.as_str()).collect();
        let finder = |pattern: &Pattern| {
            compile(&pattern.find).map_err(|error| invalid(&format_args!("{}: {error}", pattern.name)))
        };
        Ok(Self {
            // Hints start with common letters, so a prefilter would stop every few bytes, and halve the speed.
            any_hint: meta::Regex::builder()
                .configure(meta::Config::new().auto_prefilter(false).utf8_empty(false))
                .syntax(syntax::Config::new().unicode(false).utf8(false).ignore_whitespace(true))
                .build(&hints.join("|"))
                .map_err(|error| invalid(&error))?,
            finders: file.patterns.iter().map(finder).collect::<Result<_, _>>()?,
            names: file.names,
        })
    }

    /// The next place from `start` on where a secret may be. `body` may still be escaped as JSON or XML.
    pub fn hint(&self, body: &[u8], start: usize) -> Option<usize> {
        let rest = Input::new(body).span(start.min(body.len())..body.len()).earliest(true);
        self.any_hint.search_half(&rest)?.offset().checked_sub(1)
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
        if self.hint(text, 0).is_none() {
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

impl Name {
    pub fn matches(&self, name: impl AsRef<[u8]>) -> bool {
        self.0.is_match(name.as_ref())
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
    names: Names,
    patterns: Vec<Pattern>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pattern {
    name: String,
    hint: String,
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
