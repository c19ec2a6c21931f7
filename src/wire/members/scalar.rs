//! Strings, numbers, booleans, timestamps and blobs: between a tree's leaves and canonical values.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use jiff::fmt::rfc2822::{DateTimeParser, DateTimePrinter};

use crate::catalog::{Member, Protocol, Shape, TimestampFormat};
use crate::value::{Number, Value};
use crate::wire::syntax::node::{Node, Side};

/// How scalars are written in one part of a message.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Json,
    Cbor,
    /// CBOR whose times are in milliseconds, though their tag says seconds.
    CborMillis,
    /// XML, forms, paths and query strings.
    Text,
    Header,
}

impl Style {
    pub fn of(protocol: Protocol) -> Self {
        match protocol {
            Protocol::Json | Protocol::RestJson => Self::Json,
            Protocol::Cbor => Self::Cbor,
            Protocol::JsonAsCbor => Self::CborMillis,
            Protocol::Query | Protocol::Ec2 | Protocol::RestXml => Self::Text,
        }
    }

    pub fn is_cbor(self) -> bool {
        matches!(self, Self::Cbor | Self::CborMillis)
    }

    fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Header)
    }

    fn timestamps(self, member: &Member) -> TimestampFormat {
        member.timestamp_format.unwrap_or(match self {
            Self::Json | Self::Cbor | Self::CborMillis => TimestampFormat::Unix,
            Self::Text => TimestampFormat::Iso8601,
            Self::Header => TimestampFormat::Rfc822,
        })
    }
}

/// The canonical value, or `None` if the node is not of the shape's type. A request's values are never coerced.
pub fn read(node: &Node, shape: &Shape, member: &Member, style: Style, side: Side) -> Option<Value> {
    let lenient = side == Side::Answer;
    match (shape, node) {
        (Shape::String, Node::Text(text)) if member.json_value && style == Style::Header => {
            String::from_utf8(STANDARD.decode(text.as_ref()).ok()?).ok().map(Value::from)
        }
        (Shape::String, Node::Text(text)) => Some(text.as_ref().into()),
        (Shape::String, Node::Number(number)) if lenient => Some(number.to_string().into()),
        (Shape::String, Node::Bool(value)) if lenient => Some(value.to_string().into()),
        (Shape::Blob, Node::Bytes(bytes)) => Some(STANDARD.encode(bytes).into()),
        (Shape::Blob, Node::Text(text)) if lenient || !style.is_cbor() => {
            (lenient || STANDARD.decode(text.as_ref()).is_ok()).then(|| text.as_ref().into())
        }
        (Shape::Boolean, Node::Bool(value)) => Some((*value).into()),
        (Shape::Integer, Node::Number(number)) if lenient || number.is_i64() => Some(number.clone().into()),
        (Shape::Float, Node::Number(number)) => number.as_f64().map(float),
        (Shape::Float, Node::NotFinite(value)) => Some(float(*value)),
        (Shape::Timestamp, Node::Number(millis) | Node::Time(millis)) if style == Style::CborMillis => {
            // A request with a fraction may mean seconds.
            epoch(millis.as_f64().filter(|_| lenient || millis.is_i64())? / 1e3).map(time)
        }
        (Shape::Timestamp, Node::Text(_)) if style == Style::CborMillis && !lenient => None,
        (Shape::Timestamp, Node::Number(seconds) | Node::Time(seconds)) => {
            epoch(seconds.as_f64()?).map(time).or_else(|| lenient.then(|| seconds.to_string().into()))
        }
        // A time or a number that is not one is kept as text, so that it does not cost the rest of the answer.
        (Shape::Timestamp | Shape::Integer | Shape::Float, Node::Text(text)) if lenient => {
            read_loosely(text.trim_ascii(), shape).or_else(|| Some(text.as_ref().into()))
        }
        (_, Node::Text(text)) if lenient => read_loosely(text.trim_ascii(), shape),
        (Shape::Boolean, Node::Text(text)) if style.is_text() => text.parse::<bool>().ok().map(Value::from),
        // JSON's grammar has no `+1`, `010` or `0x10`, which parsers read differently.
        (Shape::Integer, Node::Text(text)) if style.is_text() => number(text)?.as_i64().map(Value::from),
        (Shape::Float, Node::Text(text)) => match not_finite(text) {
            Some(value) => Some(float(value)),
            None => number(text).filter(|_| style.is_text())?.as_f64().map(float),
        },
        (Shape::Timestamp, Node::Text(text)) => match number(text) {
            Some(seconds) if style.timestamps(member) == TimestampFormat::Unix => epoch(seconds.as_f64()?).map(time),
            _ => date(text).map(time),
        },
        _ => None,
    }
}

/// The leaf for a canonical value, or `None` if the value is not of the shape's type.
pub fn write<'a>(value: &'a Value, shape: &Shape, member: &Member, style: Style) -> Option<Node<'a>> {
    let node = match (shape, value) {
        (Shape::String, Value::String(text)) if member.json_value && style == Style::Header => {
            Node::text(STANDARD.encode(text))
        }
        (Shape::Blob, Value::String(text)) if style.is_cbor() => Node::Bytes(STANDARD.decode(text).ok()?.into()),
        (Shape::String | Shape::Blob, Value::String(text)) => Node::text(text),
        (Shape::Boolean, Value::Bool(value)) => Node::Bool(*value),
        (Shape::Integer, Value::Number(number)) if number.is_i64() => Node::Number(number.clone()),
        (Shape::Float, Value::Number(number)) => Node::Number(Number::from_f64(number.as_f64()?)?),
        (Shape::Float, Value::String(text)) => match (not_finite(text)?, style) {
            (value, Style::Cbor | Style::CborMillis) => Node::NotFinite(value),
            _ => Node::text(text),
        },
        (Shape::Timestamp, Value::String(text)) => write_time(text.parse().ok()?, member, style)?,
        _ => return None,
    };
    Some(match node {
        Node::Bool(value) if style.is_text() => Node::text(value.to_string()),
        Node::Number(number) if style.is_text() => Node::text(number.to_string()),
        node => node,
    })
}

pub fn read_text(text: &str, shape: &Shape, member: &Member, style: Style, side: Side) -> Option<Value> {
    read(&Node::text(text), shape, member, style, side)
}

/// A value as a call would have it, from one that a person wrote: `"30"` for a number, or a time in any zone.
pub fn canonical(value: &Value, shape: &Shape, member: &Member) -> Option<Value> {
    read_text(&crate::text::unquoted(value), shape, member, Style::Text, Side::Request)
}

pub fn write_text<'a>(value: &'a Value, shape: &Shape, member: &Member, style: Style) -> Option<Cow<'a, str>> {
    if let Node::Text(text) = write(value, shape, member, style)? { Some(text) } else { None }
}

/// What a shape holds, for messages.
pub fn describe(shape: &Shape) -> &'static str {
    match shape {
        Shape::Structure(_) => "a structure",
        Shape::List(_) => "a list",
        Shape::Map { .. } => "a map",
        Shape::String => "a string",
        Shape::Boolean => "`true` or `false`",
        Shape::Integer => "an integer",
        Shape::Float => "a number",
        Shape::Timestamp => "a timestamp with a time zone",
        Shape::Blob => "a blob",
        Shape::Document => "a document",
    }
}

/// JSON has no number for three floats, so Smithy spells them out.
pub fn float(value: f64) -> Value {
    match Number::from_f64(value) {
        Some(number) => number.into(),
        None if value.is_nan() => "NaN".into(),
        None if value > 0.0 => "Infinity".into(),
        None => "-Infinity".into(),
    }
}

/// Answers leave an element empty for "none", and some give a time with no zone, meaning UTC.
fn read_loosely(text: &str, shape: &Shape) -> Option<Value> {
    match shape {
        _ if text.is_empty() => Some(Value::Null),
        Shape::Boolean => text.to_ascii_lowercase().parse::<bool>().ok().map(Value::from),
        Shape::Integer => text.parse::<i64>().ok().map(Value::from),
        Shape::Float => text.parse().ok().map(float),
        Shape::Timestamp => match text.parse() {
            Ok(seconds) => epoch(seconds).map(time),
            Err(_) => date(text).or_else(|| date(&format!("{text}Z"))).map(time),
        },
        _ => None,
    }
}

fn number(text: &str) -> Option<Number> {
    text.parse().ok()
}

fn not_finite(text: &str) -> Option<f64> {
    matches!(text, "NaN" | "Infinity" | "-Infinity").then(|| text.parse().ok())?
}

fn date(text: &str) -> Option<Timestamp> {
    text.parse().or_else(|_| DateTimeParser::new().parse_timestamp(text)).ok()
}

/// A double holds today's times to about a quarter of a microsecond.
fn epoch(seconds: f64) -> Option<Timestamp> {
    Timestamp::from_microsecond((seconds * 1e6).round() as i64).ok().filter(|_| seconds.is_finite())
}

fn time(time: Timestamp) -> Value {
    time.to_string().into()
}

fn write_time(time: Timestamp, member: &Member, style: Style) -> Option<Node<'static>> {
    let seconds = match time.subsec_nanosecond() {
        0 => time.as_second().into(),
        _ => Number::from_f64(time.as_microsecond() as f64 / 1e6)?,
    };
    Some(match style.timestamps(member) {
        _ if style == Style::Cbor => Node::Time(seconds),
        _ if style == Style::CborMillis => Node::Time(time.as_millisecond().into()),
        TimestampFormat::Unix => Node::Number(seconds),
        TimestampFormat::Iso8601 => Node::text(time.to_string()),
        TimestampFormat::Rfc822 => Node::text(DateTimePrinter::new().timestamp_to_rfc9110_string(&time).ok()?),
    })
}
