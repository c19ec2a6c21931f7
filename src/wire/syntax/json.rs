//! JSON.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use super::node::{Node, Side, ValueLimit};
use crate::value::{Exact, Number, Value};
use crate::wire::error::WireError;

pub fn read(body: &[u8], side: Side) -> Result<Node<'_>, WireError> {
    let mut reader = serde_json::Deserializer::from_slice(body);
    Seed { limit: &mut ValueLimit::new(side), depth: 0 }
        .deserialize(&mut reader)
        .and_then(|node| reader.end().map(|()| node))
        .map_err(|error| WireError::new(format_args!("unreadable JSON: {error}")))
}

/// JSON that travels inside a parameter, such as a template. As in a request, a repeated key is refused.
pub fn read_document(text: &[u8]) -> Result<Value, WireError> {
    fn repeats(node: &Node) -> bool {
        match node {
            Node::List(items) => items.iter().any(repeats),
            Node::Fields(fields) => {
                let mut seen = HashSet::new();
                fields.iter().any(|(key, node)| !seen.insert(key) || repeats(node))
            }
            _ => false,
        }
    }
    if repeats(&read(text, Side::Request)?) {
        return Err(WireError::new("a key is repeated"));
    }
    serde_json::from_slice(text).map_err(WireError::new)
}

pub fn write(node: &Node) -> Result<Vec<u8>, WireError> {
    serde_json::to_vec(node).map_err(WireError::new)
}

struct Seed<'b> {
    limit: &'b mut ValueLimit,
    depth: usize,
}

impl Seed<'_> {
    fn child(&mut self) -> Seed<'_> {
        Seed { limit: self.limit, depth: self.depth + 1 }
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = Node<'de>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Node<'de>, D::Error> {
        self.limit.spend(self.depth).map_err(de::Error::custom)?;
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = Node<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node<'de>, E> {
        Ok(Node::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node<'de>, E> {
        Ok(Node::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node<'de>, E> {
        Ok(Node::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node<'de>, E> {
        Ok(Node::Number(value.into()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Node<'de>, E> {
        Number::from_f64(value).map(Node::Number).ok_or_else(|| E::custom("number out of range"))
    }

    fn visit_borrowed_str<E>(self, value: &'de str) -> Result<Node<'de>, E> {
        Ok(Node::Text(Cow::Borrowed(value)))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node<'de>, E> {
        Ok(Node::text(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut source: A) -> Result<Node<'de>, A::Error> {
        let mut items = Exact::new();
        while let Some(item) = source.next_element_seed(self.child())? {
            items.push(item);
        }
        Ok(Node::List(items.finish()))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut source: A) -> Result<Node<'de>, A::Error> {
        let mut fields = Exact::new();
        while let Some(key) = source.next_key_seed(self.child())? {
            let Node::Text(key) = key else { return Err(de::Error::custom("a key is not a string")) };
            fields.push((key, source.next_value_seed(self.child())?));
        }
        Ok(Node::Fields(fields.finish()))
    }
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => writer.serialize_unit(),
            Self::Bool(value) => writer.serialize_bool(*value),
            Self::Number(number) | Self::Time(number) => number.serialize(writer),
            Self::Text(text) => writer.serialize_str(text),
            Self::List(items) => writer.collect_seq(items),
            Self::Fields(fields) => writer.collect_map(fields.iter().map(|(key, node)| (key, node))),
            Self::NotFinite(_) | Self::Bytes(_) => Err(serde::ser::Error::custom("JSON cannot hold a CBOR value")),
        }
    }
}
