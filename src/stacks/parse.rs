//! A template's text as JSON values. What could be read two ways is refused, and no error quotes the text.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use crate::value::{Value, json};
use crate::wire::{self, Params};

/// CloudFormation's own limit, for a template in S3.
const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
/// What anchors and aliases may copy, in bytes, counting each value as at least [`VALUE_SIZE`].
const MAX_COPIED: usize = 8 << 20;
pub const VALUE_SIZE: usize = 32;

pub fn template(text: &str) -> Result<Params, String> {
    if text.len() > MAX_BYTES {
        return Err("it is larger than 1 MiB".into());
    }
    let text = text.trim_start_matches('\u{feff}');
    let document = if text.trim_start().starts_with('{') { json(text)? } else { yaml(text)? };
    match document {
        Value::Object(template) => Ok(template),
        _ => Err("it is not a map".into()),
    }
}

pub fn json(text: &str) -> Result<Value, String> {
    wire::read_document(text.as_bytes()).map_err(|_| "it is not JSON, repeats a key or nests too deeply".into())
}

/// Roughly the memory that a value takes, and how deep it goes.
pub fn measure(value: &Value) -> (usize, usize) {
    let add = |(size, depth): (usize, usize), (key, item): (usize, &Value)| {
        let (more, below) = measure(item);
        (size + key + more, depth.max(below + 1))
    };
    match value {
        Value::String(text) => (VALUE_SIZE + text.len(), 0),
        Value::Array(items) => items.iter().map(|item| (0, item)).fold((VALUE_SIZE, 0), add),
        Value::Object(map) => map.iter().map(|(key, item)| (key.len(), item)).fold((VALUE_SIZE, 0), add),
        _ => (VALUE_SIZE, 0),
    }
}

fn yaml(text: &str) -> Result<Value, String> {
    let mut reader = Yaml { events: Parser::new_from_str(text), anchors: HashMap::new(), copied: 0, line: 1 };
    reader.document().map_err(|why| format!("{why}, at line {}", reader.line))
}

struct Yaml<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    copied: usize,
    line: usize,
}

impl<'a> Yaml<'a> {
    fn document(&mut self) -> Result<Value, &'static str> {
        let first = self.next()?;
        let document = self.value(first, 0)?;
        if self.next()? == Event::StreamEnd { Ok(document) } else { Err("it holds a second document") }
    }

    fn next(&mut self) -> Result<Event<'a>, &'static str> {
        loop {
            let (event, span) = self.events.next().ok_or("it ends early")?.map_err(|error| {
                self.line = error.marker().line();
                "it is not YAML"
            })?;
            self.line = span.start.line();
            if !matches!(event, Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd) {
                return Ok(event);
            }
        }
    }

    fn value(&mut self, event: Event<'a>, depth: usize) -> Result<Value, &'static str> {
        if depth > MAX_DEPTH {
            return Err("it nests too deeply");
        }
        let (value, anchor, tag) = match event {
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor).ok_or("an alias refers to itself")?.clone();
                return self.count_copy(&value, depth).map(|()| value);
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, None) => (plain(&text), anchor, None),
            Event::Scalar(text, _, anchor, tag) => (text.as_ref().into(), anchor, tag),
            Event::SequenceStart(anchor, tag) => (self.list(depth)?, anchor, tag),
            Event::MappingStart(anchor, tag) => (self.map(depth)?, anchor, tag),
            _ => return Err("it is empty"),
        };
        let value = match tag {
            Some(tag) => tagged(&tag, value)?,
            None => value,
        };
        if anchor != 0 {
            self.count_copy(&value, depth)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn list(&mut self, depth: usize) -> Result<Value, &'static str> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items.into()),
                event => items.push(self.value(event, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value, &'static str> {
        let mut map = Params::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(map.into()),
                // Parsers differ on which of a merged and a written key wins.
                Event::Scalar(key, ..) if key == "<<" => return Err("it has a merge key"),
                Event::Scalar(key, _, _, None) => key.into_owned(),
                _ => return Err("a key is not plain text"),
            };
            let event = self.next()?;
            if map.insert(key, self.value(event, depth + 1)?).is_some() {
                return Err("a key is repeated");
            }
        }
    }

    fn count_copy(&mut self, value: &Value, depth: usize) -> Result<(), &'static str> {
        let (size, below) = measure(value);
        self.copied += size;
        if self.copied > MAX_COPIED || depth + below > MAX_DEPTH { Err("its aliases expand too far") } else { Ok(()) }
    }
}

/// CloudFormation reads YAML 1.1, where `yes` and `on` are true. A number in any but its usual spelling stays text.
fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ => text.parse::<i64>().ok().filter(|number| number.to_string() == text).map_or(text.into(), Value::from),
    }
}

/// `!Sub x` is short for `{"Fn::Sub": x}`.
fn tagged(tag: &Tag, value: Value) -> Result<Value, &'static str> {
    match (tag.handle.as_str(), tag.suffix.as_str()) {
        (_, "str") if tag.is_yaml_core_schema() => Ok(value),
        ("!", name @ ("Ref" | "Condition")) => Ok(json!({ name: value })),
        ("!", name) => Ok(json!({ format!("Fn::{name}"): value })),
        _ => Err("it has a tag that is not CloudFormation's"),
    }
}
