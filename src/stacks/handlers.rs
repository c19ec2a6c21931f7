//! The calls that AWS makes to carry out a change to a resource.
//!
//! What a custom resource's code does is not among them. A stack's own tags count only where a change set says that
//! they change a member's.

use std::collections::{BTreeMap, BTreeSet};

use super::json::text_of;
use super::schemas::{Handler, SCHEMAS, Schema};
use super::types::TYPES;
use crate::catalog::{Member, Op, Shape};
use crate::facts::{Change, Effect, PropertyEdit};
use crate::value::Value;

pub struct HandlerCall {
    /// `sqs:DeleteQueue`.
    pub id: &'static str,
    pub handler: Handler,
    /// It makes, changes or deletes the resource as a whole.
    pub is_main: bool,
    /// Otherwise it may or may not be made.
    pub is_certain: bool,
    schema: &'static Schema<'static>,
}

type Edits = BTreeMap<String, PropertyEdit>;

/// Every call that the change can lead to.
pub fn calls_of(change: &Change) -> Vec<HandlerCall> {
    let Some(schema) = SCHEMAS.get(change.kind.as_str()) else { return Vec::new() };
    let runs: &[(Handler, bool)] = match (change.effect, change.particulars.replaced) {
        (Effect::Import, _) => &[],
        (Effect::Add, _) => &[(Handler::Create, true)],
        (Effect::Delete, _) => &[(Handler::Delete, true)],
        (Effect::Change, _) | (Effect::ChangeOrReplace, Some(false)) => &[(Handler::Update, true)],
        (Effect::Replace, _) | (Effect::ChangeOrReplace, Some(true)) => {
            &[(Handler::Create, true), (Handler::Delete, true)]
        }
        (Effect::ChangeOrReplace, None) => {
            &[(Handler::Create, false), (Handler::Update, false), (Handler::Delete, false)]
        }
    };
    let mut calls = Vec::new();
    for &(handler, is_certain) in runs {
        if handler == Handler::Delete && change.particulars.retained {
            continue;
        }
        let (operations, edits) = (schema.operations(handler), change.particulars.edits.as_ref());
        let edits = edits.map(|edits| as_seen_by(handler, change.effect, edits));
        let main = if handler == Handler::Update { updates(schema, edits.as_ref()) } else { Some(true) };
        let main = operations.main.iter().map(|id| (*id, true, main));
        let other = operations.other.iter().map(|id| (*id, false, is_brought_about(schema, id, edits.as_ref())));
        for (id, is_main, is_made) in main.chain(other).filter(|(.., is_made)| *is_made != Some(false)) {
            calls.push(HandlerCall { id, handler, is_main, is_certain: is_certain && is_made.is_some(), schema });
        }
    }
    calls
}

/// The calls behind Cloud Control's reads.
pub fn reads_of(kind: &str, handler: Handler) -> Vec<HandlerCall> {
    let Some(schema) = SCHEMAS.get(kind) else { return Vec::new() };
    let call = |id| HandlerCall { id, handler, is_main: false, is_certain: true, schema };
    schema.operations(handler).all().map(call).collect()
}

/// The wanted operations that these handlers call, for any type.
pub fn handler_calls(handlers: &[Handler], is_wanted: impl Fn(&str) -> bool) -> BTreeSet<&'static str> {
    let all = SCHEMAS.values().flat_map(|schema| handlers.iter().flat_map(|it| schema.operations(*it).all()));
    all.filter(|id| is_wanted(id)).collect()
}

pub fn types_that_call(is_wanted: impl Fn(&str) -> bool) -> Vec<&'static str> {
    let calls = |schema: &Schema| Handler::ALL.iter().any(|it| schema.operations(*it).all().any(&is_wanted));
    SCHEMAS.iter().filter(|(_, schema)| calls(schema)).map(|(kind, _)| *kind).collect()
}

/// Whether a change of this type lists all the existing resources that it is attached to.
pub fn knows_attachments(kind: &str) -> bool {
    TYPES.attached_to(kind).is_some()
}

/// Whether a member of this type changes only itself and resources that its properties name.
pub fn is_attached_or_reviewed(kind: &str) -> bool {
    TYPES.is_reviewed(kind) || TYPES.attached_to(kind).is_some_and(|paths| !paths.is_empty())
}

impl HandlerCall {
    /// What the call has for a member of `op`: null if it has none, and `None` if that is not known.
    pub fn parameter(&self, op: Op, member: &Member, change: &Change) -> Option<Value> {
        let property = self.schema.parameters.get(member.name.as_str()).copied();
        let physical_id = change.particulars.physical_id.as_str();
        let is_identifier = property.unwrap_or(&member.name).eq_ignore_ascii_case(self.schema.identifier);
        if is_identifier && self.handler != Handler::Create && !physical_id.is_empty() {
            return typed(op, member, &physical_id.into());
        }
        // Of a replaced resource, the values are those of its successor.
        let is_successor = self.handler == Handler::Delete && change.effect != Effect::Delete;
        let is_own = (self.is_main || is_identifier) && !is_successor;
        match change.particulars.values.0.as_ref()?.get(property.filter(|_| is_own)?)? {
            // CloudFormation makes up the names that a template leaves out, and may reset what an update does.
            Value::Null if member.required || is_identifier || self.handler != Handler::Create => None,
            Value::Null if member.name.to_lowercase().ends_with("name") => None,
            Value::Null => Some(Value::Null),
            value => typed(op, member, value),
        }
    }
}

/// A template may write any scalar as text.
fn typed(op: Op, member: &Member, value: &Value) -> Option<Value> {
    match (op.service.shape(member.shape), value) {
        (Shape::List(item), Value::Array(items)) => items.iter().map(|value| typed(op, item, value)).collect(),
        (_, Value::Array(_) | Value::Object(_) | Value::Null) => None,
        (Shape::String, _) => Some(text_of(value).into()),
        (Shape::Boolean, _) => text_of(value).parse::<bool>().ok().map(Value::from),
        // YAML 1.1 reads `020` as 16.
        (Shape::Integer, _) => {
            let text = text_of(value);
            text.parse::<i64>().ok().filter(|number| number.to_string() == text).map(Value::from)
        }
        _ => None,
    }
}

/// In a replacement, the new resource gains all that it has, and the old one loses all that it had.
fn as_seen_by(handler: Handler, effect: Effect, edits: &Edits) -> Edits {
    let seen = |edit| match (handler, edit) {
        _ if matches!(effect, Effect::Add | Effect::Delete) => edit,
        (Handler::Create, PropertyEdit::Loses) | (Handler::Delete, PropertyEdit::Gains) => PropertyEdit::Unknown,
        (Handler::Create, _) => PropertyEdit::Gains,
        (Handler::Delete, _) => PropertyEdit::Loses,
        _ => edit,
    };
    edits.iter().map(|(name, edit)| (name.clone(), seen(*edit))).collect()
}

/// Whether a property changes that has no call of its own.
fn updates(schema: &Schema, edits: Option<&Edits>) -> Option<bool> {
    let is_claimed = |name: &str| schema.when.values().flatten().any(|trigger| trigger.get(1..) == Some(name));
    any(edits?.iter().map(|(name, edit)| match edit {
        PropertyEdit::Kept => Some(false),
        _ if is_claimed(name) && name.ends_with("Tags") => Some(false),
        PropertyEdit::Unknown => None,
        // Its own call may be made beside the main one, or in its place.
        _ if is_claimed(name) => None,
        _ => Some(true),
    }))
}

fn is_brought_about(schema: &Schema, id: &str, edits: Option<&Edits>) -> Option<bool> {
    let (triggers, edits) = (schema.when.get(id)?, edits?);
    any(triggers.iter().map(|trigger| {
        let (sign, name) = trigger.split_at_checked(1)?;
        match (sign, edits.get(name)) {
            (_, None) => Some(false),
            ("=", Some(PropertyEdit::Loses)) => None,
            ("=", _) | (_, Some(PropertyEdit::GainsAndLoses)) => Some(true),
            (_, Some(PropertyEdit::Unknown)) => None,
            ("+", Some(PropertyEdit::Gains)) | ("-", Some(PropertyEdit::Loses)) => Some(true),
            // What is left of a list is written again.
            ("+", Some(PropertyEdit::Loses)) => None,
            _ => Some(false),
        }
    }))
}

/// Yes if any is, and otherwise unknown if any is.
fn any(answers: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let answers: Vec<_> = answers.collect();
    if answers.contains(&Some(true)) { Some(true) } else { (!answers.contains(&None)).then_some(false) }
}
