//! Percent-encoded pairs: query strings, and the bodies of the query protocols.

use std::borrow::Cow;

use percent_encoding::{percent_decode_str, utf8_percent_encode};

use super::node::{Fields, Node, Side, ValueLimit};
use crate::value::Exact;
use crate::wire::error::{WireError, refuse};
use crate::wire::sigv4::UNRESERVED;

pub type Pair<'a> = (Cow<'a, str>, Cow<'a, str>);

/// Decodes each pair. As at AWS, `+` is a space.
pub fn read(text: &str) -> Result<Vec<Pair<'_>>, WireError> {
    let mut limit = ValueLimit::new(Side::Request);
    let mut pairs = Exact::new();
    for pair in text.split('&').filter(|pair| !pair.is_empty()) {
        limit.spend(0)?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        pairs.push((component(key)?, component(value)?));
    }
    Ok(pairs.finish())
}

/// A body goes upstream as it came, so it may hold nothing that parsers disagree on. Some split pairs at `;`.
pub fn read_body(body: &[u8]) -> Result<Vec<Pair<'_>>, WireError> {
    let is_plain = body.iter().all(|byte| byte.is_ascii_graphic() && *byte != b';');
    match str::from_utf8(body) {
        Ok(text) if is_plain && !text.starts_with(['{', '[', '"', '<']) => read(text),
        _ => refuse!("the form holds a character that must be percent-encoded"),
    }
}

/// Encodes and sorts pairs as SigV4 does.
pub fn write<'a>(pairs: impl IntoIterator<Item = &'a Pair<'a>>) -> String {
    let mut encoded: Vec<_> = pairs.into_iter().map(|(key, value)| (escape(key), escape(value))).collect();
    encoded.sort_unstable();
    let mut out: String = encoded.iter().flat_map(|(key, value)| [key, "=", value, "&"]).collect();
    out.pop();
    out
}

pub fn escape(text: &str) -> Cow<'_, str> {
    utf8_percent_encode(text, UNRESERVED).into()
}

pub fn unescape(text: &str) -> Result<Cow<'_, str>, WireError> {
    if !text.contains('%') {
        return Ok(text.into());
    }
    let is_hex = |digits: &[u8]| digits.iter().all(u8::is_ascii_hexdigit);
    if !text.split('%').skip(1).all(|rest| rest.as_bytes().get(..2).is_some_and(is_hex)) {
        refuse!("a `%` is not followed by two hex digits");
    }
    percent_decode_str(text).decode_utf8().map_err(|_| WireError::new("percent-encoded text is not UTF-8"))
}

/// Nests pairs by the dots in their keys: `A.1=x` is a field `A` that holds a field `1`.
pub fn nest<'a>(pairs: &'a [Pair]) -> Result<Fields<'a>, WireError> {
    let mut sorted: Vec<_> = pairs.iter().map(|(key, value)| (key.as_ref(), value.as_ref())).collect();
    sorted.sort_unstable_by_key(|(key, _)| *key);
    nest_sorted(&mut sorted, &mut ValueLimit::new(Side::Request), 0)
}

/// The reverse of [`nest`].
pub fn flatten<'a>(fields: Fields<'a>, prefix: &str, pairs: &mut Vec<Pair<'a>>) {
    for (name, node) in fields {
        match node {
            Node::Fields(fields) => flatten(fields, &format!("{prefix}{name}."), pairs),
            Node::Text(text) => pairs.push((format!("{prefix}{name}").into(), text)),
            _ => {}
        }
    }
}

fn component(text: &str) -> Result<Cow<'_, str>, WireError> {
    if text.contains('+') { Ok(unescape(&text.replace('+', " "))?.into_owned().into()) } else { unescape(text) }
}

fn nest_sorted<'a>(
    pairs: &mut [(&'a str, &'a str)],
    limit: &mut ValueLimit,
    depth: usize,
) -> Result<Fields<'a>, WireError> {
    let parent = |key: &'a str| key.split_once('.').map(|(parent, _)| parent);
    let groups = pairs.chunk_by_mut(|(a, _), (b, _)| parent(a).is_some() && parent(a) == parent(b));
    let mut fields = Exact::new();
    for group in groups {
        limit.spend(depth)?;
        let Some(&(key, value)) = group.first() else { continue };
        fields.push(match parent(key) {
            None => (key.into(), Node::text(value)),
            Some(name) => {
                group.iter_mut().for_each(|(key, _)| *key = key.get(name.len() + 1..).unwrap_or_default());
                (name.into(), Node::Fields(nest_sorted(group, limit, depth + 1)?))
            }
        });
    }
    Ok(fields.finish())
}
