//! The quick search for the places in a text where a secret may be.
//!
//! What it passes over is not screened, so it must find every name that [`Names::tell`] accepts, in any surroundings.

use std::ops::Range;

use regex_automata::util::syntax;
use regex_automata::{Input, meta};

use super::names::{MAX_NAME, Names, Telling};

pub(super) struct Passes {
    formats: meta::Regex,
    names: meta::Regex,
    short_names: meta::Regex,
    wordless_names: meta::Regex,
    /// Matches every hint of a text with words. It is slow for each byte, but the others are slow to start.
    any: meta::Regex,
}

/// The places in one text. The text may still be escaped as JSON or XML.
pub(super) struct Hints<'a> {
    names: &'a Names,
    text: &'a [u8],
    has_words: bool,
    format: Search<'a>,
    words: [Search<'a>; 2],
    name: Option<Range<usize>>,
}

/// One pass over one text.
struct Search<'a> {
    pass: &'a meta::Regex,
    /// The last byte of its latest match.
    found: Option<usize>,
}

const SHORT: usize = 256;
/// What stands between the words of one name, as in `/prod/api/key` and `Connection String`.
const JOINERS: &[u8] = b" /:\\+=@#|";

impl Passes {
    pub fn new(formats: &str, names: &Names) -> Result<Self, Box<meta::BuildError>> {
        let pass = |hint: &str, is_for_long: bool| {
            meta::Regex::builder()
                .configure(meta::Config::new().utf8_empty(false).auto_prefilter(is_for_long))
                .syntax(syntax::Config::new().unicode(false).utf8(false).ignore_whitespace(true))
                .build(hint)
                .map_err(Box::new)
        };
        Ok(Self {
            formats: pass(formats, true)?,
            names: pass(&names.hint, true)?,
            short_names: pass(&names.short_hint, true)?,
            wordless_names: pass(&names.wordless_hint, true)?,
            any: pass(&format!("{formats}|{}|{}", names.hint, names.short_hint), false)?,
        })
    }
}

impl<'a> Hints<'a> {
    pub fn new(passes: &'a Passes, names: &'a Names, text: &'a [u8], has_words: bool) -> Self {
        let may_have_any = text.len() >= SHORT || !has_words || search(&passes.any, text, 0).is_some();
        let begin = |pass| Search { pass, found: if may_have_any { search(pass, text, 0) } else { None } };
        let words = [&passes.names, if has_words { &passes.short_names } else { &passes.wordless_names }].map(begin);
        let mut hints = Self { names, text, has_words, format: begin(&passes.formats), words, name: None };
        hints.name = hints.name_from(0);
        hints
    }

    pub fn is_empty(&self) -> bool {
        !self.has_format() && !self.has_name()
    }

    pub fn has_format(&self) -> bool {
        self.format.found.is_some()
    }

    pub fn has_name(&self) -> bool {
        self.name.is_some()
    }

    /// The first from `start` on. Each call's `start` is later than the last one's.
    pub fn next_from(&mut self, start: usize) -> Option<usize> {
        if self.name.as_ref().is_some_and(|name| name.end <= start) {
            self.name = self.name_from(start);
        }
        self.format.next_from(self.text, start).into_iter().chain(self.name.as_ref().map(|name| name.end - 1)).min()
    }

    pub fn names(mut self) -> impl Iterator<Item = Range<usize>> {
        std::iter::successors(self.name.clone(), move |name| self.name_from(name.end))
    }

    /// The next that may be the name of a secret, or a part of one.
    fn name_from(&mut self, mut start: usize) -> Option<Range<usize>> {
        let mut passed = 0;
        loop {
            let at = self.words.iter_mut().filter_map(|search| search.next_from(self.text, start)).min()?;
            if !self.has_words {
                return Some(at..at + 1);
            }
            // The next hint may begin in this word and end in the one after it.
            start = at + 1;
            if at < passed {
                continue;
            }
            let word = word_around(self.text, at);
            passed = word.end;
            let after_escape = without_escape(self.text, &word).and_then(|word| self.name_ending_in(word));
            if let Some(name) = after_escape.or_else(|| self.name_ending_in(word)) {
                return Some(name);
            }
        }
    }

    fn name_ending_in(&self, word: Range<usize>) -> Option<Range<usize>> {
        let Self { names, text, .. } = *self;
        if names.secret.matches(text.get(word.clone())?) {
            // `clientToken` is a bookmark, but `vault/clientToken` is not.
            let is_part = !stands_alone(text.get(..word.start)?, text.get(word.end..)?);
            return (is_part || names.tell(text.get(word.clone())?) != Telling::No).then_some(word);
        }
        if word.len() > "key".len() && names.hidden.matches(text.get(word.clone())?) {
            return Some(word);
        }
        let (between, before) = text.get(..word.start)?.split_last()?;
        let end = before.len() - before.iter().rev().take(MAX_NAME).take_while(|byte| **byte == b'\\').count();
        let last = end.checked_sub(1).filter(|last| text.get(*last).is_some_and(is_in_word))?;
        let both = word_around(text, last).start..word.end;
        // In `/app?key=`, only `key` is assigned to.
        names.secret.matches(text.get(both.clone())?).then_some(if JOINERS.contains(between) { both } else { word })
    }
}

impl Search<'_> {
    fn next_from(&mut self, text: &[u8], start: usize) -> Option<usize> {
        if self.found.is_some_and(|at| at < start) {
            self.found = search(self.pass, text, start);
        }
        self.found
    }
}

fn search(pass: &meta::Regex, text: &[u8], start: usize) -> Option<usize> {
    let rest = Input::new(text).span(start.min(text.len())..text.len()).earliest(true);
    pass.search_half(&rest)?.offset().checked_sub(1)
}

/// Whether the word between these is all of a string, of a tag or of an element's text.
fn stands_alone(before: &[u8], after: &[u8]) -> bool {
    ["\"", "&quot;", "<", "</", ">"].iter().any(|start| before.ends_with(start.as_bytes()))
        && ["\"", "\\\"", "&quot;", "<", ">"].iter().any(|end| after.starts_with(end.as_bytes()))
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(byte)
}

fn word_around(text: &[u8], at: usize) -> Range<usize> {
    let (before, after) = (text.get(..at).unwrap_or_default(), text.get(at + 1..).unwrap_or_default());
    let start = at - before.iter().rev().take(MAX_NAME / 2).take_while(|byte| is_in_word(byte)).count();
    let end = at + 1 + after.iter().take(MAX_NAME / 2 - 1).take_while(|byte| is_in_word(byte)).count();
    start..end
}

/// The word without its first letter, if that may be the `n` of an escaped newline. In `HKLM:\token` it is none.
fn without_escape(text: &[u8], word: &Range<usize>) -> Option<Range<usize>> {
    let may_be_escape = matches!(text.get(word.start.checked_sub(1)?..word.end)?, [b'\\', b'n' | b'r' | b't', _, ..]);
    may_be_escape.then_some(word.start + 1..word.end)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_hints_are_few_enough_for_the_vector_search() {
        let passes = crate::screen::patterns::Patterns::load().unwrap().passes;
        assert_eq!([passes.formats.is_accelerated(), passes.names.is_accelerated()], [true, true]);
    }
}
