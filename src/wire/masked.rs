//! A call's parameters as they are recorded and shown: JSON text, with masks in place of secrets.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use super::call::{Call, Params};
use crate::catalog::{Member, Service, Shape};
use crate::value::Value;

/// Parameters that are kept as their JSON, and so cost no more than that. A clone shares the text.
///
/// It cannot be deserialized below `#[serde(flatten)]`, or in an untagged enum.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ParamsText(Arc<RawValue>);

pub struct Masked {
    pub params: ParamsText,
    /// Something was masked, so `params` is not the whole call.
    pub hides_values: bool,
}

impl ParamsText {
    pub fn of(params: &Params) -> Self {
        Self::write(params)
    }

    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Fails only for text that the gateway did not write.
    pub fn parse(&self) -> serde_json::Result<Params> {
        serde_json::from_str(self.as_str())
    }

    fn write(params: &impl Serialize) -> Self {
        // Writing JSON to memory fails only for a key that is not a string.
        Self(to_raw_value(params).unwrap_or_default().into())
    }
}

impl Call {
    /// `secret` may give a mask for each secret, blob and unknown member. Every other string goes through `text`.
    pub fn masked(&self, secret: impl Fn(&Value) -> Option<String>, text: impl Fn(&str) -> Cow<'_, str>) -> Masked {
        let masks = Masks { service: self.op.service, secret: &secret, text: &text, used: Cell::new(false) };
        let params = ParamsText::write(&Members { masks: &masks, params: &self.params, members: self.op.input() });
        Masked { params, hides_values: masks.used.get() }
    }
}

struct Masks<'a> {
    service: &'a Service,
    secret: &'a dyn Fn(&Value) -> Option<String>,
    text: &'a dyn Fn(&str) -> Cow<'_, str>,
    used: Cell<bool>,
}

struct Members<'a> {
    masks: &'a Masks<'a>,
    params: &'a Params,
    members: &'a [Member],
}

/// A value, and what the model says that it is.
struct Modelled<'a> {
    masks: &'a Masks<'a>,
    value: &'a Value,
    member: Option<&'a Member>,
}

/// A value that the model says no more about, such as a document.
struct Plain<'a> {
    masks: &'a Masks<'a>,
    value: &'a Value,
}

impl Serialize for Members<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        writer.collect_map(self.params.iter().map(|(key, value)| {
            let member = self.members.iter().find(|member| member.name == *key);
            (key, Modelled { masks: self.masks, value, member })
        }))
    }
}

impl Serialize for Modelled<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        let Self { masks, value, member } = *self;
        let shape = member.filter(|member| !member.secret).map(|member| masks.service.shape(member.shape));
        match (shape, value) {
            (None | Some(Shape::Blob), _) => match (masks.secret)(value) {
                Some(mask) => {
                    masks.used.set(true);
                    writer.serialize_str(&mask)
                }
                None => Plain { masks, value }.serialize(writer),
            },
            (Some(Shape::Structure(structure)), Value::Object(params)) => {
                Members { masks, params, members: &structure.members }.serialize(writer)
            }
            (Some(Shape::List(item)), Value::Array(items)) => {
                writer.collect_seq(items.iter().map(|value| Self { masks, value, member: Some(item) }))
            }
            (Some(Shape::Map { value: item, .. }), Value::Object(map)) => {
                writer.collect_map(map.iter().map(|(key, value)| (key, Self { masks, value, member: Some(item) })))
            }
            _ => Plain { masks, value }.serialize(writer),
        }
    }
}

impl Serialize for Plain<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        let masks = self.masks;
        match self.value {
            Value::String(text) => {
                let shown = (masks.text)(text);
                masks.used.set(masks.used.get() || matches!(shown, Cow::Owned(_)));
                writer.serialize_str(&shown)
            }
            Value::Array(items) => writer.collect_seq(items.iter().map(|value| Self { masks, value })),
            Value::Object(map) => writer.collect_map(map.iter().map(|(key, value)| (key, Self { masks, value }))),
            scalar => scalar.serialize(writer),
        }
    }
}
