//! A resource's values, known or not.

use std::collections::{BTreeMap, BTreeSet};

use crate::plans::planned::Planned;
use crate::text::unquoted;
use crate::value::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Attribute {
    #[default]
    Null,
    Scalar(Value),
    List(Vec<Attribute>),
    Block(Attributes),
    /// Nothing sets it, and the provider or AWS will choose it.
    Computed,
    /// `at` is a position in the plan's list of unknowns. If it is not `is_sure`, it may be computed instead.
    Unknown {
        at: usize,
        is_sure: bool,
    },
    /// A document of which only some values are unknown.
    Document(Planned),
}

pub type Attributes = BTreeMap<String, Attribute>;

impl Attribute {
    pub fn known(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Array(items) => Self::List(items.iter().map(Self::known).collect()),
            Value::Object(map) => {
                Self::Block(map.iter().map(|(key, value)| (key.clone(), Self::known(value))).collect())
            }
            scalar => Self::Scalar(scalar.clone()),
        }
    }

    /// Whether a provider would send it. It takes `""`, `0`, `false` and often `-1` for nothing.
    pub fn is_set(&self) -> bool {
        match self {
            Self::Null | Self::Computed => false,
            Self::Scalar(Value::Bool(is_on)) => *is_on,
            Self::Scalar(value) => value.as_f64().map_or(*value != "", |number| number > 0.0),
            Self::List(items) => items.iter().any(Self::is_set),
            Self::Block(attributes) => attributes.values().any(Self::is_set),
            Self::Unknown { is_sure, .. } => *is_sure,
            Self::Document(_) => true,
        }
    }

    /// Whether it has a value, though that may be `0` or `false`.
    pub fn is_given(&self) -> bool {
        match self {
            Self::Scalar(value) => *value != "",
            Self::List(items) => !items.is_empty(),
            other => other.is_set() || matches!(other, Self::Unknown { .. }),
        }
    }

    /// Whether it sets nothing that `before` does not have.
    pub fn is_still(&self, before: &Self) -> bool {
        let has_each = |ours: &[Self], theirs: &[Self]| ours.iter().zip(theirs).all(|(now, then)| now.is_still(then));
        match (self, before) {
            (Self::Computed, _) => true,
            (Self::List(now), Self::List(then)) if now.len() == then.len() => has_each(now, then),
            (Self::Block(now), Self::Block(then)) => {
                let get = |it, key| Attributes::get(it, key).unwrap_or(&Self::Null);
                now.keys().chain(then.keys()).all(|key| get(now, key).is_still(get(then, key)))
            }
            _ => self == before || !(self.is_set() || before.is_set()),
        }
    }

    /// A block is written as a list of one.
    pub fn block(&self) -> Option<&Attributes> {
        match self {
            Self::Block(attributes) => Some(attributes),
            Self::List(items) if items.len() == 1 => items.first()?.block(),
            _ => None,
        }
    }

    /// A block that is written, and has no values to set.
    pub fn is_bare_block(&self) -> bool {
        let is_absent = |value: &Self| matches!(value, Self::List(items) if items.is_empty());
        matches!(self, Self::List(_)) && self.block().is_some_and(|block| block.values().all(is_absent))
    }

    pub fn add_texts(&self, found: &mut BTreeSet<String>) {
        match self {
            Self::List(items) => items.iter().for_each(|item| item.add_texts(found)),
            Self::Block(attributes) => attributes.values().for_each(|value| value.add_texts(found)),
            _ => found.extend(self.text().map(str::to_owned)),
        }
    }

    pub fn get(&self, name: &str) -> &Self {
        self.block().and_then(|block| block.get(name)).unwrap_or(&Self::Null)
    }

    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ if self.is_given() => std::slice::from_ref(self),
            _ => &[],
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Scalar(Value::String(text)) = self {
            Some(text.as_str()).filter(|it| !it.is_empty())
        } else {
            None
        }
    }
}

/// Adds the texts and numbers of `value` that `marks` says are sensitive.
pub fn add_sensitive(value: &Value, marks: &Value, found: &mut BTreeSet<String>) {
    let is_all = marks.as_bool() == Some(true);
    let inner = |marks_there: Option<&Value>| marks_there.filter(|_| !is_all).cloned().unwrap_or(is_all.into());
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, it)| add_sensitive(it, &inner(marks.item(at)), found))
        }
        Value::Object(map) => map.iter().for_each(|(key, it)| add_sensitive(it, &inner(marks.get(key)), found)),
        Value::String(_) | Value::Number(_) if is_all && *value != "" => drop(found.insert(unquoted(value).into())),
        _ => {}
    }
}
