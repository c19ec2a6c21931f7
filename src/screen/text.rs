//! Finds the secrets in any text: by their format, by a name that they are assigned to, and by the structure around them.

use std::ops::Range;

use memchr::{memchr, memchr2, memmem};

use super::pairs::{Model, Pairs};
use super::patterns::Patterns;
use super::walk::{Place, json, xml, yaml};

/// Strings within strings. Each level doubles the backslashes, so no real text comes near.
const MAX_NESTING: usize = 12;
const MAX_SEARCHED_AGAIN: usize = 1024;

impl Patterns {
    /// `text` with each secret replaced that `with` gives something for, or `None` if there is no such secret.
    pub fn replace(&self, text: &[u8], mut with: impl FnMut(&[u8]) -> Option<String>) -> Option<Vec<u8>> {
        let edit = |span: Range<usize>| {
            let (before, secret) = (text.get(..span.start)?, text.get(span.clone())?);
            let quote = quote_for_number(before, secret).unwrap_or_default();
            Some((span, [quote, with(secret)?.as_bytes(), quote].concat()))
        };
        splice(text, self.secrets(text).into_iter().filter_map(edit).collect())
    }

    /// In order, with overlapping ones joined.
    pub fn secrets(&self, text: &[u8]) -> Vec<Range<usize>> {
        self.secrets_within(text, 0)
    }

    fn secrets_within(&self, text: &[u8], nesting: usize) -> Vec<Range<usize>> {
        let (hints, mut spans) = (self.hints(text), Vec::new());
        if hints.is_empty() {
            return spans;
        }
        if hints.has_format() {
            spans.extend(self.formats(text));
        }
        let (mut names, mut done) = (Vec::new(), 0);
        for name in hints.names() {
            if name.start >= done
                && let Some((span, is_secret)) = self.code.assigned(&self.names, &self.values, text, name.clone())
            {
                // Any other value may hold an assignment of its own, but to search a long one again for each is quadratic.
                if is_secret || span.len() > MAX_SEARCHED_AGAIN {
                    done = span.end;
                }
                spans.extend(is_secret.then_some(span));
            }
            names.push(name.start);
        }
        if !names.is_empty() {
            self.add_named(text, &names, nesting, &mut spans);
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

    /// `names` is where the words are that may name a secret.
    fn add_named(&self, text: &[u8], names: &[usize], nesting: usize, spans: &mut Vec<Range<usize>>) {
        let pairs = || Pairs::<Place>::new(&self.names, &self.values, Model::NoKeys);
        let mut found = Vec::new();
        if memchr2(b'{', b'[', text).is_some() {
            let mut pairs = pairs();
            json::walk(text, &mut pairs, |string| {
                let has_name =
                    names.get(names.partition_point(|at| *at < string.start)).is_some_and(|at| *at < string.end);
                let raw = text.get(string.clone()).filter(|raw| has_name && memchr2(b'\\', b'{', raw).is_some());
                if let Some(raw) = raw.filter(|_| nesting < MAX_NESTING) {
                    let inner =
                        self.secrets_within(&unescaped(raw).map(|(_, byte)| byte).collect::<Vec<_>>(), nesting + 1);
                    spans.extend(in_escaped(raw, inner).map(|span| string.start + span.start..string.start + span.end));
                }
            });
            found.extend(pairs.finish());
        }
        if memchr(b'\n', text).is_some() {
            let mut pairs = pairs();
            yaml::walk(text, &mut pairs);
            found.extend(pairs.finish());
        }
        if [b"</", b"/>"].iter().any(|end| memmem::find(text, *end).is_some()) {
            let mut pairs = pairs();
            xml::walk(text, &self.names, &mut pairs);
            found.extend(pairs.finish());
        }
        let places = found.into_iter().map(|pair| pair.place);
        let is_kept = |span: &Range<usize>| self.code.is_expression(text, span) || is_number_in_list(text, span);
        spans.extend(places.filter(|it| !(it.is_bare && is_kept(&it.span))).map(|it| it.span));
    }
}

fn is_number(text: &[u8]) -> bool {
    serde_json::from_slice::<f64>(text).is_ok()
}

/// Such as the tokens of a language model.
fn is_number_in_list(text: &[u8], span: &Range<usize>) -> bool {
    let before = text.get(..span.start).unwrap_or_default().trim_ascii_end();
    matches!(before.last(), Some(b'[' | b',')) && text.get(span.clone()).is_some_and(is_number)
}

/// In JSON, what replaces a number needs quotes, escaped as those of its key are.
fn quote_for_number<'a>(before: &'a [u8], secret: &[u8]) -> Option<&'a [u8]> {
    is_number(secret).then_some(())?;
    let key = before.trim_ascii_end().strip_suffix(b":")?.trim_ascii_end();
    let backslashes = key.strip_suffix(b"\"")?.iter().rev().take_while(|byte| **byte == b'\\').count();
    key.get(key.len() - 1 - backslashes..)
}

/// Each byte that a JSON string stands for, with where it starts. An escape beyond ASCII gives `?`.
fn unescaped(raw: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (length, byte) = match *raw.get(at..)? {
            [] => return None,
            [b'\\', b'n', ..] => (2, b'\n'),
            [b'\\', b'r', ..] => (2, b'\r'),
            [b'\\', b't', ..] => (2, b'\t'),
            [b'\\', b'u', a, b, c, d, ..] => {
                let code = str::from_utf8(&[a, b, c, d]).ok().and_then(|hex| u8::from_str_radix(hex, 16).ok());
                (6, code.filter(u8::is_ascii).unwrap_or(b'?'))
            }
            [b'\\', byte, ..] => (2, byte),
            [byte, ..] => (1, byte),
        };
        at += length;
        Some((at - length, byte))
    })
}

/// Where spans of the unescaped text are in `raw`. They are in order, and none touches the next.
fn in_escaped(raw: &[u8], spans: Vec<Range<usize>>) -> impl Iterator<Item = Range<usize>> {
    let mut starts = unescaped(raw).map(|(start, _)| start).enumerate();
    let mut place =
        move |wanted: usize| starts.find(|(index, _)| *index == wanted).map_or(raw.len(), |(_, start)| start);
    spans.into_iter().map(move |span| place(span.start)..place(span.end))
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
