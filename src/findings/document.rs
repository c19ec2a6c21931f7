//! A policy's JSON, read so that no spelling of it can mean one thing here and another to IAM.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// JSON with its keys in lower case, none of them repeated, and every scalar as text.
pub(super) enum PolicyNode {
    Text(String),
    List(Vec<PolicyNode>),
    Object(Object),
}

pub(super) type Object = BTreeMap<String, PolicyNode>;

impl PolicyNode {
    pub fn object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// IAM takes one value wherever it takes a list.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    pub fn texts(&self) -> Option<Vec<&str>> {
        self.items().iter().map(|item| if let Self::Text(text) = item { Some(text.as_str()) } else { None }).collect()
    }
}

impl<'de> Deserialize<'de> for PolicyNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = PolicyNode;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_str<E>(self, value: &str) -> Result<PolicyNode, E> {
        Ok(PolicyNode::Text(value.to_owned()))
    }

    fn visit_bool<E>(self, value: bool) -> Result<PolicyNode, E> {
        Ok(PolicyNode::Text(value.to_string()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<PolicyNode, E> {
        Ok(PolicyNode::Text(value.to_string()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<PolicyNode, E> {
        Ok(PolicyNode::Text(value.to_string()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<PolicyNode, E> {
        Ok(PolicyNode::Text(value.to_string()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<PolicyNode, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(PolicyNode::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<PolicyNode, A::Error> {
        let mut object = Object::new();
        while let Some((key, value)) = entries.next_entry::<String, PolicyNode>()? {
            if object.insert(key.to_lowercase(), value).is_some() {
                return Err(de::Error::custom("a key is repeated"));
            }
        }
        Ok(PolicyNode::Object(object))
    }
}
