//! Screens a body without decoding it. Only a string that holds a hint is read and rewritten, and the structure is
//! walked only if such a string could be the name of another.

use std::borrow::Cow;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::StatusCode;
use memchr::{memchr, memchr_iter, memrchr, memrchr_iter};
use minicbor::data::Token;

use super::error::ScreenError;
use super::hiding::Markers;
use super::marker::is_marker;
use super::pairs::{Model, Pair, Pairs};
use super::patterns::Patterns;
use super::text::splice;
use super::walk::{self, Place};
use crate::catalog::{Location, Member, Op, Protocol, Shape};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    Json,
    Xml,
    Cbor,
    /// The body is one member's value, such as a function's result.
    Plain,
}

type Edit = (Range<usize>, Vec<u8>);

/// `body` with markers in place of secrets, or `None` if it has none.
pub(super) fn screen(
    op: Op,
    syntax: Syntax,
    body: &[u8],
    patterns: &Patterns,
    markers: &Markers,
) -> Result<Option<Vec<u8>>, ScreenError> {
    let mut hints = patterns.hints_in(body, syntax != Syntax::Cbor);
    if hints.is_empty() {
        return Ok(None);
    }
    let mut cbor = Cbor { decoder: minicbor::Decoder::new(body), key: None, array_items: 0 };
    let mut edits = Vec::new();
    let (mut done, mut has_names, mut last_clean) = (0, false, None);
    while let Some(at) = hints.next_from(done) {
        let (span, name) = match syntax {
            Syntax::Json => json_string(body, at),
            Syntax::Xml => xml_text(body, at),
            Syntax::Cbor => cbor.item(at),
            Syntax::Plain => Some((0..body.len(), None)),
        }
        .ok_or_else(malformed)?;
        done = span.end.max(at + 1);
        // Each item of a table repeats the names of its attributes.
        if !span.contains(&at) || last_clean.is_some() && last_clean == body.get(span.clone()) {
            continue;
        }
        let text = body.get(span.clone()).and_then(|raw| syntax.read(raw)).ok_or_else(malformed)?;
        // A JSON member's value names another only as `Name` does, so a short log line is no reason for a walk.
        let is_mere_value = syntax == Syntax::Json && name.is_some_and(|name| !patterns.names.naming.matches(name));
        has_names = has_names || !is_mere_value && patterns.is_name(&text);
        if name.is_some_and(|name| patterns.names.kept.matches(name)) || markers.is_shown(&text) {
            continue;
        }
        let field = String::from_utf8_lossy(name.unwrap_or_default());
        match patterns.replace(&text, |secret| markers.hide(&[], &[&field], b"", secret)) {
            Some(screened) => edits.push((span, syntax.write(screened).ok_or_else(malformed)?)),
            // The same text may come next as a key.
            None if is_mere_value && !has_names => {}
            None => last_clean = body.get(span),
        }
    }
    if has_names {
        // A value that is replaced whole comes first, and so is the one that stays.
        edits = named(op, syntax, body, patterns, markers)?.into_iter().chain(edits).collect();
        edits.sort_by_key(|(span, _)| span.start);
        edits.dedup_by(|next, kept| next.0.start < kept.0.end);
    }
    Ok(splice(body, edits))
}

/// Replaces the values that have a telling name.
fn named(
    op: Op,
    syntax: Syntax,
    body: &[u8],
    patterns: &Patterns,
    markers: &Markers,
) -> Result<Vec<Edit>, ScreenError> {
    let payload = op.output().iter().find(|member| member.location == Location::Payload);
    let model = match payload.map(|member| op.service.shape(member.shape)) {
        _ if syntax == Syntax::Xml => Model::AllKeys,
        Some(Shape::Structure(structure)) => Model::Members(op.service, &structure.members),
        _ => Model::Members(op.service, op.output()),
    };
    let mut pairs = Pairs::new(&patterns.names, &patterns.values, model);
    match syntax {
        Syntax::Json => walk::json::walk(body, &mut pairs, drop),
        Syntax::Xml => walk::xml::walk(body, &patterns.names, &mut pairs),
        Syntax::Cbor => walk::cbor::walk(body, &mut pairs),
        Syntax::Plain => None,
    };
    let mut edits = Vec::new();
    // An SDK would not take a marker for a number.
    for Pair { name, place: Place { span, .. }, is_binary, .. } in
        pairs.finish().into_iter().filter(|it| !it.place.is_bare)
    {
        let span = if syntax == Syntax::Json { span.start.saturating_sub(1)..span.end + 1 } else { span };
        let secret = body.get(span.clone()).and_then(|raw| syntax.read(raw)).ok_or_else(malformed)?;
        if markers.is_shown(&secret) || is_binary && STANDARD.decode(&secret).is_ok_and(|bytes| is_marker(&bytes)) {
            continue;
        }
        if let Some(marker) = markers.hide(&[], &[&String::from_utf8_lossy(name)], name, &secret) {
            let marker = if is_binary { STANDARD.encode(marker) } else { marker };
            edits.push((span, syntax.write(marker.into()).ok_or_else(malformed)?));
        }
    }
    Ok(edits)
}

fn malformed() -> ScreenError {
    ScreenError("it is not well formed".to_owned())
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
            Protocol::Cbor | Protocol::JsonAsCbor => Self::Cbor,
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
