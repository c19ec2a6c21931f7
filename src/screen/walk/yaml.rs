//! YAML's block style, read line by line, so that a document within a block of text is read too.

use std::ops::Range;

use memchr::{memchr, memmem};

use super::{Place, json};
use crate::screen::pairs::Pairs;

/// Each block is read to its end once more.
const MAX_NESTED_BLOCKS: usize = 8;

pub fn walk<'a>(text: &'a [u8], pairs: &mut Pairs<'a, Place>) -> Option<()> {
    // Twice the column of each open key, and one more for a dash, which may stand right below its key.
    let mut levels = Vec::new();
    let (mut block_ends, mut awaits_value) = (Vec::new(), false);
    pairs.open(None);
    for (line_start, mut span) in lines(text, 0) {
        if text.get(span.start) == Some(&b'#') {
            continue;
        }
        let mut is_value = std::mem::take(&mut awaits_value);
        while matches!(text.get(span.clone())?, [b'-'] | [b'-', b' ', ..]) {
            let level = 2 * (span.start - line_start) + 1;
            close_to(level, &mut levels, pairs);
            levels.push(level);
            pairs.open(None);
            (span, is_value) = (trimmed(text, span.start + 1..span.end), true);
        }
        let column = span.start - line_start;
        close_to(2 * column, &mut levels, pairs);
        let Some((key, value)) = entry(text, span.clone()) else {
            if is_value {
                scalar(text, None, span, pairs);
            }
            continue;
        };
        let value = without_properties(text, value);
        match text.get(value.clone())? {
            [] => awaits_value = true,
            [b'|' | b'>'] | [b'|' | b'>', b'-' | b'+'] => {
                let block = lines(text, value.end).take_while(|(start, line)| line.start - start > column);
                block_ends.retain(|end| *end > line_start);
                if block_ends.len() < MAX_NESTED_BLOCKS
                    && let Some(span) = block.map(|(_, line)| line).reduce(|first, last| first.start..last.end)
                {
                    block_ends.push(span.end);
                    pairs.value(Some(key), text.get(span.clone())?, Place { span, is_bare: false });
                }
            }
            _ => {
                scalar(text, Some(key), value, pairs);
                continue;
            }
        }
        levels.push(2 * column);
        pairs.open(Some(key));
    }
    Some(())
}

fn close_to(level: usize, levels: &mut Vec<usize>, pairs: &mut Pairs<Place>) {
    while levels.pop_if(|open| *open >= level).is_some() {
        pairs.close();
    }
}

/// Where each line that is not blank starts, and its text.
fn lines(text: &[u8], mut at: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    let all = std::iter::from_fn(move || {
        let (start, rest) = (at, text.get(at..)?);
        at += memchr(b'\n', rest).unwrap_or(rest.len()) + 1;
        Some((start, trimmed(text, start..at - 1)))
    });
    all.filter(|(_, line)| !line.is_empty())
}

fn trimmed(text: &[u8], span: Range<usize>) -> Range<usize> {
    let rest = text.get(span.clone()).unwrap_or_default().trim_ascii_start();
    let start = span.end - rest.len();
    start..start + rest.trim_ascii_end().len()
}

/// `key: value`. A key with a space in it is prose.
fn entry(text: &[u8], span: Range<usize>) -> Option<(&[u8], Range<usize>)> {
    let line = text.get(span.clone())?;
    let word = line.split(|byte| *byte == b' ').next()?;
    let (key, length) = match word.strip_suffix(b":") {
        Some(key) => (key, word.len()),
        None => {
            let value = line.get(word.len()..)?.trim_ascii_start().strip_prefix(b":")?;
            (word, line.len() - value.len())
        }
    };
    let key = match key {
        [b'"', key @ .., b'"'] | [b'\'', key @ .., b'\''] => key,
        key => key,
    };
    Some((key, trimmed(text, span.start + length..span.end)))
}

/// An anchor or a standard tag stands before a value, as in `&name value` and `!!str value`.
fn without_properties(text: &[u8], mut span: Range<usize>) -> Range<usize> {
    while let Some(rest @ ([b'&', ..] | [b'!', b'!', ..])) = text.get(span.clone()) {
        span = trimmed(text, span.start + memchr(b' ', rest).unwrap_or(rest.len())..span.end);
    }
    span
}

fn scalar<'a>(text: &'a [u8], key: Option<&'a [u8]>, span: Range<usize>, pairs: &mut Pairs<'a, Place>) -> Option<()> {
    let line = text.get(span.clone())?;
    let place = match *line.first()? {
        quote @ (b'"' | b'\'') => {
            Place { span: span.start + 1..json::string_end(text, span.start + 1, quote), is_bare: false }
        }
        // Tags, aliases and anchors refer to other values, and the flow style has its own walker.
        b'!' | b'*' | b'&' | b'{' | b'[' | b'#' | b'`' => return None,
        _ => {
            let value = line.get(..memmem::find(line, b" #").unwrap_or(line.len()))?.trim_ascii_end();
            Place { span: span.start..span.start + value.strip_suffix(b",").unwrap_or(value).len(), is_bare: true }
        }
    };
    pairs.value(key, text.get(place.span.clone())?, place);
    Some(())
}
