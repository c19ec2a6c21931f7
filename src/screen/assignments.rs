//! `name = value` in running text, and how to tell a value from an expression in source code.

use std::ops::Range;

use memchr::memmem;
use serde::Deserialize;

use super::names::{Form, Names, Telling, Values};

/// `catalog/patterns.toml` says what each is for.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Code {
    assigned: Form,
    argument: Form,
    syntax_error: Form,
    message: Form,
    between_strings: Form,
    expression: Form,
    variable: Form,
    source: Form,
}

/// How far around a value to look for signs of source code.
const NEARBY: usize = 600;

impl Code {
    /// Where the value is that `text` assigns to the word at `name`, and whether it is a secret.
    pub fn assigned(
        &self,
        names: &Names,
        values: &Values,
        text: &[u8],
        name: Range<usize>,
    ) -> Option<(Range<usize>, bool)> {
        let (word, rest) = (text.get(name.clone())?, text.get(name.end..)?);
        let told = Some(names.tell(word)).filter(|told| *told != Telling::No)?;
        let argument = word.starts_with(b"--").then(|| self.argument.groups(rest)).flatten();
        // A manual says "the --password option".
        let may_be_manual = argument.as_ref().is_some_and(|groups| groups.get(3).is_some());
        let groups = argument.or_else(|| self.assigned.groups(rest))?;
        let (value, is_bare) = (groups.iter().skip(1).flatten().next()?, groups.get(3).is_some());
        let span = name.end + value.start()..name.end + value.end();
        let follows_word = matches!(text.get(..name.start)?, [.., letter, b' '] if letter.is_ascii_alphabetic());
        let before = text.get(name.start.saturating_sub(NEARBY)..name.start)?;
        let is_prose = may_be_manual
            || names.phrase.matches(word) && self.message.matches(rest)
            || rest.starts_with(b":")
                && names.prose.matches(word)
                && (follows_word || self.syntax_error.matches(before));
        let telling = told.min(if is_prose { Telling::Perhaps } else { Telling::Surely });
        let is_code = || {
            if is_bare { self.is_expression(text, &span) } else { self.between_strings.matches(value.as_bytes()) }
        };
        let is_secret = values.is_secret(telling, value.as_bytes()) && !is_code();
        Some((span, is_secret))
    }

    /// For a value that has no quotes around it.
    pub fn is_expression(&self, text: &[u8], value: &Range<usize>) -> bool {
        let part = |span: Range<usize>| text.get(span.start..span.end.min(text.len())).unwrap_or_default();
        if self.expression.matches(part(value.start..value.end + NEARBY)) {
            return true;
        }
        let Some(word) = self.variable.groups(part(value.clone())).and_then(|groups| groups.get(1)) else {
            return false;
        };
        let (before, after) =
            (part(value.start.saturating_sub(NEARBY)..value.start), part(value.end..value.end + NEARBY));
        // A template may have code beside `Password: word`, or beside a shell's `PASSWORD=word`.
        let is_repeated = || [before, after].iter().any(|nearby| memmem::find(nearby, word.as_bytes()).is_some());
        let is_used_as_one = before.ends_with(b" = ")
            || word.len() < value.len()
            || [&b","[..], b";", b"}", b" }"].iter().any(|end| after.starts_with(end)) && before.ends_with(b" ")
            || !word.as_bytes().iter().any(u8::is_ascii_digit) && is_repeated();
        is_used_as_one && (self.source.matches(before) || self.source.matches(after))
    }
}
