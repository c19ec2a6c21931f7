//! Applies the patterns to a body without parsing all of it: only a string that holds a hint is read and rewritten.

use std::borrow::Cow;
use std::ops::Range;

use http::StatusCode;
use memchr::{memchr, memchr_iter, memrchr, memrchr_iter};
use minicbor::data::Token;

use super::error::ScreenError;
use super::marker::Markers;
use super::patterns::{Patterns, splice};
use crate::catalog::{Location, Member, Op, Protocol, Shape};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    Json,
    Xml,
    Cbor,
    /// The body is one member's value, such as a function's result.
    Plain,
}

/// `body` with markers in place of secrets, or `None` if it has none.
pub(super) fn screen(
    syntax: impl FnOnce() -> Syntax,
    body: &[u8],
    patterns: &Patterns,
    markers: &Markers,
) -> Result<Option<Vec<u8>>, ScreenError> {
    let mut hints = patterns.hints(body);
    if hints.is_empty() {
        return Ok(None);
    }
    let syntax = syntax();
    let malformed = || ScreenError("it is not well formed".to_owned());
    let mut cbor = Cbor { decoder: minicbor::Decoder::new(body), key: None, array_items: 0 };
    let mut edits = Vec::new();
    let mut done = 0;
    while let Some(at) = hints.next_from(done) {
        let (span, name) = match syntax {
            Syntax::Json => json_string(body, at),
            Syntax::Xml => xml_text(body, at),
            Syntax::Cbor => cbor.item(at),
            Syntax::Plain => Some((0..body.len(), None)),
        }
        .ok_or_else(malformed)?;
        done = span.end.max(at + 1);
        if syntax == Syntax::Json
            && let Some(value) = patterns.attribute.group_after(body, span.start)
        {
            let (name, secret) = body.get(span).zip(body.get(value.clone())).ok_or_else(malformed)?;
            let marker = markers.make(&[], &[&String::from_utf8_lossy(name)], secret);
            done = value.end;
            edits.push((value, syntax.write(marker.into()).ok_or_else(malformed)?));
            continue;
        }
        if !span.contains(&at) || name.is_some_and(|name| patterns.names.kept.matches(name)) {
            continue;
        }
        let text = body.get(span.clone()).and_then(|raw| syntax.read(raw)).ok_or_else(malformed)?;
        let field = String::from_utf8_lossy(name.unwrap_or_default());
        if let Some(screened) = patterns.replace(&text, |secret| markers.make(&[], &[&field], secret)) {
            edits.push((span, syntax.write(screened).ok_or_else(malformed)?));
        }
    }
    Ok(splice(body, edits))
}

impl Syntax {
    pub fn of(op: Op, protocol: Protocol, status: StatusCode) -> Self {
        let is_bare = |member: &Member| {
            member.location == Location::Payload
                && matches!(op.service.shape(member.shape), Shape::Blob | Shape::String)
        };
        match protocol {
            Protocol::RestJson | Protocol::RestXml if status.is_success() && op.output().iter().any(is_bare) => {
                Self::Plain
            }
            Protocol::Json | Protocol::RestJson => Self::Json,
            Protocol::Query | Protocol::Ec2 | Protocol::RestXml => Self::Xml,
            Protocol::Cbor => Self::Cbor,
        }
    }

    fn read(self, raw: &[u8]) -> Option<Cow<'_, [u8]>> {
        Some(match self {
            Self::Json => serde_json::from_slice::<String>(raw).ok()?.into_bytes().into(),
            Self::Xml => quick_xml::escape::unescape(str::from_utf8(raw).ok()?).ok()?.into_owned().into_bytes().into(),
            Self::Cbor => minicbor::decode::<&str>(raw).ok()?.as_bytes().into(),
            Self::Plain => raw.into(),
        })
    }

    fn write(self, text: Vec<u8>) -> Option<Vec<u8>> {
        match self {
            Self::Json => serde_json::to_vec(str::from_utf8(&text).ok()?).ok(),
            Self::Xml => Some(quick_xml::escape::partial_escape(str::from_utf8(&text).ok()?).into_owned().into_bytes()),
            Self::Cbor => minicbor::to_vec(str::from_utf8(&text).ok()?).ok(),
            Self::Plain => Some(text),
        }
    }
}

/// Where a string is, and the name of the member that it is the value of. If the place asked about is in no
/// string, the span is empty, and ends where the search can go on.
type Found<'a> = Option<(Range<usize>, Option<&'a [u8]>)>;

/// Outside its strings JSON has nothing that a hint matches, so the nearest real quotes enclose `at`.
fn json_string(body: &[u8], at: usize) -> Found<'_> {
    let is_real = |quote: &usize| body.iter().take(*quote).rev().take_while(|byte| **byte == b'\\').count() % 2 == 0;
    let (before, after) = body.split_at_checked(at)?;
    let start = memrchr_iter(b'"', before).find(is_real)?;
    let end = memchr_iter(b'"', after).map(|offset| at + offset).find(is_real)?;
    let key = before.get(..start)?.trim_ascii_end().strip_suffix(b":");
    let name = key.and_then(|key| key.trim_ascii_end().strip_suffix(b"\"")?.rsplit(|byte| *byte == b'"').next());
    Some((start..end + 1, name))
}

fn xml_text(body: &[u8], at: usize) -> Found<'_> {
    let (before, after) = body.split_at_checked(at)?;
    let tag = memrchr(b'<', before)? + 1;
    let start = tag + memchr(b'>', body.get(tag..)?)? + 1;
    if start > at {
        return Some((start..start, None));
    }
    Some((start..at + memchr(b'<', after)?, body.get(tag..start - 1)?.split(u8::is_ascii_whitespace).next()))
}

/// CBOR can only be read forwards, so this keeps its place between hints.
struct Cbor<'a> {
    decoder: minicbor::Decoder<'a>,
    /// The last item, if it was a string that may be a map's key.
    key: Option<&'a [u8]>,
    /// How many more strings in a row would be items of an array.
    array_items: u64,
}

impl<'a> Cbor<'a> {
    fn item(&mut self, at: usize) -> Found<'a> {
        loop {
            let (start, name) = (self.decoder.position(), self.key.take());
            let token = self.decoder.decode().ok()?;
            match token {
                Token::String(text) if self.array_items == 0 => self.key = name.is_none().then_some(text.as_bytes()),
                Token::Array(items) => self.array_items = items,
                Token::BeginArray => self.array_items = u64::MAX,
                Token::Map(_) | Token::BeginMap | Token::Break => self.array_items = 0,
                _ => self.array_items = self.array_items.saturating_sub(1),
            }
            let end = self.decoder.position();
            if end > at {
                return Some((if matches!(token, Token::String(_)) { start..end } else { end..end }, name));
            }
        }
    }
}
