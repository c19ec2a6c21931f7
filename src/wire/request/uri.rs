//! The members of a REST request that travel in its path and query.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use crate::catalog::{Location, Member, Op, Shape};
use crate::value::Value;
use crate::wire::call::{Call, Outgoing, Params};
use crate::wire::error::{WireError, quoted, refuse};
use crate::wire::members::bind::{self, Binder};
use crate::wire::members::path::MemberPath;
use crate::wire::members::quirks::QUIRKS;
use crate::wire::members::scalar::{self, Style};
use crate::wire::members::{names, quirks};
use crate::wire::syntax::form::{self, Pair};
use crate::wire::syntax::node::Side;

/// Several SDKs name the S3 operation under this key, which S3 ignores.
pub const OPERATION_HINT: &str = "x-id";

/// A model's path template with its literal query: `/{Bucket}/{Key+}?tagging`.
#[derive(Clone, Copy, Debug)]
pub struct Template {
    path: &'static str,
    query: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Segment {
    Literal(&'static str),
    Label(&'static str),
    /// A label that takes one or more segments.
    Greedy(&'static str),
}

/// A request's path, split and then decoded.
pub struct UriPath<'a> {
    pub segments: Vec<Cow<'a, str>>,
    pub ends_in_slash: bool,
    raw: &'a str,
}

impl Template {
    pub fn of(op: Op) -> Self {
        let (path, query) = op.model.uri.split_once('?').unwrap_or((&op.model.uri, ""));
        Self { path, query }
    }

    pub fn segments(self) -> impl Iterator<Item = Segment> {
        self.path.split('/').filter(|text| !text.is_empty()).map(|text| {
            let label = text.strip_prefix('{').and_then(|text| text.strip_suffix('}'));
            label.map_or(Segment::Literal(text), |it| it.strip_suffix('+').map_or(Segment::Label(it), Segment::Greedy))
        })
    }

    pub fn literals(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.query.split_terminator('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")))
    }

    pub fn ends_in_slash(self) -> bool {
        self.path.ends_with('/')
    }

    pub fn has_same_path(self, other: Self) -> bool {
        let literal = |segment| if let Segment::Literal(text) = segment { Some(text) } else { None };
        self.segments().map(literal).eq(other.segments().map(literal)) && self.query == other.query
    }
}

impl<'a> UriPath<'a> {
    pub fn parse(raw: &'a str) -> Result<Self, WireError> {
        let Some(path) = raw.strip_prefix('/') else { refuse!("the path does not start with `/`") };
        let segments = path.split_terminator('/').map(form::unescape).collect::<Result<_, _>>()?;
        Ok(Self { segments, ends_in_slash: raw.ends_with('/'), raw })
    }
}

/// Reads the labels of a path that was routed to `op`.
pub fn read_path(op: Op, path: &UriPath, params: &mut Params) -> Result<(), WireError> {
    let template = Template::of(op);
    let has_bucket = quirks::of(op.service).buckets;
    if has_bucket && path.raw.contains('+') {
        refuse!("S3 reads `+` in a path as a space: write %2B or %20");
    }
    let spare = path.segments.len().saturating_sub(template.segments().count());
    let mut given = path.segments.iter().map(Cow::as_ref);
    for segment in template.segments() {
        let (label, text) = match segment {
            Segment::Literal(_) => {
                given.next();
                continue;
            }
            Segment::Label(label) => (label, Cow::from(given.next().unwrap_or_default())),
            Segment::Greedy(label) => {
                let mut parts: Vec<_> = given.by_ref().take(spare + 1).collect();
                // S3 decodes a path before it splits it. Other services may route `%2F` and `/` differently.
                if !has_bucket && parts.iter().any(|part| part.contains('/')) {
                    refuse!("the path label {label} holds an encoded `/`");
                }
                if path.ends_in_slash && template.path.ends_with("+}") {
                    parts.push("");
                }
                (label, parts.join("/").into())
            }
        };
        let member = label_member(op, label)?;
        params.insert(member.name.clone(), read_text(op, member, &text, &member.name)?);
    }
    Ok(())
}

/// Writes the one spelling of a path, and refuses a label that would give the path another shape.
pub fn write_path(op: Op, params: &Params) -> Result<String, WireError> {
    let template = Template::of(op);
    let has_bucket = quirks::of(op.service).buckets;
    let mut path = String::with_capacity(128);
    for segment in template.segments() {
        let label = match segment {
            Segment::Literal(text) => {
                path.extend(["/", text]);
                continue;
            }
            Segment::Label(label) | Segment::Greedy(label) => label,
        };
        let member = label_member(op, label)?;
        let text = write_text(op, member, params.get(&member.name).unwrap_or(&Value::Null), &member.name)?;
        let is_greedy = matches!(segment, Segment::Greedy(_));
        if has_bucket && !is_greedy && !text.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_".contains(&it)) {
            refuse!("{} is not a bucket name", member.name);
        }
        let is_key = has_bucket && is_greedy;
        if is_key && climbs_out(&text) {
            refuse!("{} has a `..` segment with no segment left for it to undo, which S3 does not take", member.name);
        }
        for part in text.split(|character| is_greedy && character == '/') {
            // Clients and servers may remove these. Only S3 keeps them, in a key.
            if text.is_empty() || (!is_key && matches!(part, "" | "." | "..")) {
                refuse!("{} makes a path with an empty, `.` or `..` segment", member.name);
            }
            path.extend(["/", &form::escape(part)]);
        }
    }
    if template.ends_in_slash() {
        path.push('/');
    }
    Ok(path)
}

/// Refuses the keys that S3 takes as they are and that another server may shorten, wherever the call names them.
///
/// To S3, `a/../b` and `b` are two objects. So a rule sees a key as it is written, as IAM does, and `public/../x`
/// matches `like "public/*"`.
pub fn check_no_dot_segments(call: &Call, outgoing: &Outgoing) -> Result<(), WireError> {
    let quirks = quirks::of(call.op.service);
    let mut keys = quirks.key_members.iter().flat_map(|path| path.values(&call.params)).filter_map(Value::as_str);
    let mut headers = quirks.key_headers.iter().filter_map(|name| outgoing.headers.get(name));
    let has_dots = |value: &http::HeaderValue| {
        let named = percent_decode(value.as_bytes()).decode_utf8_lossy();
        named.split('?').any(has_dot_segment)
    };
    if quirks.buckets && (has_dot_segment(&outgoing.path) || headers.any(has_dots) || keys.any(has_dot_segment)) {
        refuse!("a key has a `.` or `..` segment, which an upstream other than AWS may take for another key");
    }
    Ok(())
}

pub fn has_dot_segment(path: &str) -> bool {
    path.split('/').any(|segment| matches!(segment, "." | ".."))
}

/// Whether the key, read as a file's path, would at any point leave its bucket.
fn climbs_out(key: &str) -> bool {
    let step = |depth: usize, segment| match segment {
        ".." => depth.checked_sub(1),
        "" | "." => Some(depth),
        _ => Some(depth + 1),
    };
    key.split('/').try_fold(0, step).is_none()
}

/// Reads the query of a request that was routed to `op`, and returns the query to send.
pub fn read_query(op: Op, query: &[Pair], params: &mut Params, binder: &mut Binder) -> Result<String, WireError> {
    let members = || op.input().iter().filter(|member| member.location == Location::Query);
    let is_map = |member: &&Member| matches!(op.service.shape(member.shape), Shape::Map { .. });
    let has_bucket = quirks::of(op.service).buckets;
    let mut literals: Vec<_> = Template::of(op).literals().collect();
    let mut ignored = Vec::new();
    for (key, text) in query {
        if let Some(at) = literals.iter().position(|literal| *literal == (key, text)) {
            literals.swap_remove(at);
        } else if let Some(member) = members().find(|member| names::wire(member) == key && !is_map(member)) {
            add(op, params, &member.name, member, text)?;
        } else if Template::of(op).literals().any(|(literal, _)| literal.eq_ignore_ascii_case(key)) {
            refuse!("the query key {} is given more than once", quoted(key));
        } else if has_bucket {
            // S3 takes most keys for a subresource, and so for another operation.
            let is_for_another = key.starts_with("x-amz-") || (key == OPERATION_HINT && *text != op.model.name);
            let is_paging = op.model.method == "GET" && QUIRKS.query.paging_in_s3.has(key);
            if is_for_another || !(is_paging || QUIRKS.query.ignored_by_s3.has(&key.to_ascii_lowercase())) {
                refuse!("the query key {} does not belong to {}", quoted(key), op.id());
            }
            ignored.push(key);
        } else {
            names::check_unreserved(key)?;
            match members().find(is_map) {
                Some(map) => add_to_map(op, params, map, key, text)?,
                None => add_unknown(op, params, key, text, binder)?,
            }
        }
    }
    ignored.sort_unstable();
    Ok(form::write(query.iter().filter(|(key, _)| ignored.binary_search(&key).is_err())))
}

/// Whether S3's Signature Version 2 must cover this query key.
pub fn is_signed_in_v2(key: &str) -> bool {
    let lists = &QUIRKS.query;
    !(lists.ignored_by_s3.has(&key.to_ascii_lowercase())
        || lists.paging_in_s3.has(key)
        || lists.unsigned_in_v2.has(key))
}

/// The pairs that a query member's value makes.
pub fn write_query<'a>(op: Op, member: &'static Member, value: &'a Value) -> Result<Vec<Pair<'a>>, WireError> {
    let pairs = |key: &'a str, member: &'static Member, value: &'a Value| {
        let texts = write_texts(op, member, value, Style::Text)?;
        Ok(texts.into_iter().map(|text| (key.into(), text)).collect::<Vec<Pair>>())
    };
    match (op.service.shape(member.shape), value) {
        (Shape::Map { value: item, .. }, Value::Object(map)) => {
            let nested: Result<Vec<_>, _> = map.iter().map(|(key, value)| pairs(key, item, value)).collect();
            nested.map(|nested| nested.concat())
        }
        _ => pairs(names::wire(member), member, value),
    }
}

/// The text of a scalar, or of each item of a list.
pub fn write_texts<'a>(
    op: Op,
    member: &Member,
    value: &'a Value,
    style: Style,
) -> Result<Vec<Cow<'a, str>>, WireError> {
    let (item, values) = match (op.service.shape(member.shape), value) {
        (Shape::List(item), Value::Array(values)) => (item, values.as_slice()),
        _ => (member, std::slice::from_ref(value)),
    };
    let shape = op.service.shape(item.shape);
    let texts = values.iter().map(|value| scalar::write_text(value, shape, item, style));
    texts.collect::<Option<_>>().ok_or_else(|| MemberPath::default().key(&member.name).is_not(shape))
}

fn add(op: Op, map: &mut Params, name: &str, member: &Member, text: &str) -> Result<(), WireError> {
    let Shape::List(item) = op.service.shape(member.shape) else {
        return bind::insert(map, name, read_text(op, member, text, name)?, &MemberPath::default().key(name));
    };
    map.get_or_insert(name, Value::Array(Vec::new()));
    bind::gather(map, name, read_text(op, item, text, name)?);
    Ok(())
}

fn add_to_map(op: Op, params: &mut Params, member: &Member, key: &str, text: &str) -> Result<(), WireError> {
    names::check_spelling(key, op.input())?;
    match (op.service.shape(member.shape), params.get_or_insert(&member.name, Params::new().into())) {
        (Shape::Map { value, .. }, Value::Object(map)) => add(op, map, key, value, text),
        (shape, _) => Err(MemberPath::default().key(&member.name).is_not(shape)),
    }
}

fn add_unknown(op: Op, params: &mut Params, key: &str, text: &str, binder: &mut Binder) -> Result<(), WireError> {
    names::check_unknown(key, op.input())?;
    let name = format!("query:{key}");
    if !params.contains_key(&name) {
        binder.note_unknown(&MemberPath::default().key(&name))?;
    }
    bind::gather(params, &name, text.into());
    Ok(())
}

fn label_member(op: Op, label: &str) -> Result<&'static Member, WireError> {
    let member = op.input().iter().find(|member| member.location == Location::Uri && names::wire(member) == label);
    member.ok_or_else(|| WireError::new(format_args!("the model of {} has no member for the label {label}", op.id())))
}

fn read_text(op: Op, member: &Member, text: &str, name: &str) -> Result<Value, WireError> {
    let shape = op.service.shape(member.shape);
    let value = scalar::read_text(text, shape, member, Style::Text, Side::Request);
    value.ok_or_else(|| MemberPath::default().key(name).is_not(shape))
}

fn write_text<'a>(op: Op, member: &Member, value: &'a Value, name: &str) -> Result<Cow<'a, str>, WireError> {
    let shape = op.service.shape(member.shape);
    scalar::write_text(value, shape, member, Style::Text).ok_or_else(|| MemberPath::default().key(name).is_not(shape))
}
