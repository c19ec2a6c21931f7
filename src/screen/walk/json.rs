//! JSON anywhere in a text, and what is written like it: YAML's flow style, and Python's and JavaScript's literals.

use std::ops::Range;

use memchr::{memchr2, memchr3};

use super::Place;
use crate::screen::pairs::Pairs;

/// `string` is told of each string value, which may hold a structure of its own.
pub fn walk<'a>(text: &'a [u8], pairs: &mut Pairs<'a, Place>, mut string: impl FnMut(Range<usize>)) -> Option<()> {
    let (mut at, mut depth, mut key) = (0, 0_usize, None);
    loop {
        if depth == 0 {
            at += memchr2(b'{', b'[', text.get(at..)?)?;
            // JSON that is escaped is within a string, which started before it.
            let inside = text.get(at..)?.iter().find(|byte| !b"{[ ".contains(byte));
            if inside == Some(&b'\\') {
                let end = string_end(text, at, b'"');
                string(at..end);
                at = end;
                continue;
            }
        }
        let byte = *text.get(at)?;
        at += 1;
        let (span, is_bare) = match byte {
            b'{' | b'[' => {
                depth += 1;
                pairs.open(key.take());
                continue;
            }
            b'}' | b']' => {
                (depth, key) = (depth.saturating_sub(1), None);
                pairs.close();
                continue;
            }
            b',' => {
                key = None;
                continue;
            }
            b':' | b' ' | b'\t' | b'\r' | b'\n' => continue,
            b'"' | b'\'' => (at..string_end(text, at, byte), false),
            _ => (at - 1..word_end(text, at), true),
        };
        at = span.end + usize::from(!is_bare);
        let word = text.get(span.clone())?;
        if text.get(at..).is_some_and(|rest| rest.trim_ascii_start().starts_with(b":")) {
            key = Some(word);
            continue;
        }
        if !is_bare {
            string(span.clone());
        }
        // A tag, as in `!Ref Name`, makes what follows it a reference, and other words in a row are not one value.
        let is_alone = || {
            text.get(at..)
                .and_then(|rest| rest.iter().find(|byte| **byte != b' '))
                .is_none_or(|next| b",}]\r\n".contains(next))
        };
        if is_bare && !is_alone() {
            key = Some(b"");
        } else {
            pairs.value(key.take(), word, Place { span, is_bare });
        }
    }
}

/// The closing quote, or the end of the line if there is none.
pub fn string_end(text: &[u8], mut at: usize, quote: u8) -> usize {
    while let Some(offset) = text.get(at..).and_then(|rest| memchr3(quote, b'\\', b'\n', rest)) {
        at += offset;
        if text.get(at) != Some(&b'\\') {
            return at;
        }
        at += 2;
    }
    text.len()
}

fn word_end(text: &[u8], start: usize) -> usize {
    let ends = |at: &usize| match text.get(*at) {
        // A colon within a word, as in an ARN, does not make it a key.
        Some(b':') => text.get(at + 1).is_none_or(|next| b" \n\"'{[".contains(next)),
        Some(byte) => b",{}[]\" \t\r\n".contains(byte),
        None => true,
    };
    (start..text.len()).find(ends).unwrap_or(text.len())
}
