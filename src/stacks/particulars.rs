//! Notes what decides which calls AWS makes for a change, while both versions of the resource are at hand.

use std::collections::{BTreeMap, HashSet};

use super::json::text_of;
use super::resolve::{TemplateResource, UNKNOWN, is_unknown, mentioned};
use super::schemas::{SCHEMAS, Schema};
use crate::facts::{Change, Effect, Particulars, PropertyEdit, PropertyValues};
use crate::value::Value;
use crate::wire::Params;

/// No identifier, and no parameter that a rule would compare, is longer.
const MAX_TEXT: usize = 2048;
/// No type has as many.
const MAX_PROPERTIES: usize = 200;
const MAX_PROPERTY_NAME: usize = 128;

/// `is_foreseen` says that the two versions are all that decides the change: no macro or change set has a say.
pub fn of(change: Change, physical_id: &str, [old, new]: [Option<&TemplateResource>; 2], is_foreseen: bool) -> Change {
    let Some(schema) = SCHEMAS.get(change.kind.as_str()) else { return change };
    let is_clear = |it: &&TemplateResource| !it.vague && !it.doubtful && it.kind == change.kind && is_small(it);
    let [before, after] = [old, new].map(|version| version.filter(is_clear).map(|it| &it.properties));
    let nothing = Params::new();
    let edits = match change.effect {
        Effect::Add => after.map(|after| edits(&nothing, after)),
        Effect::Delete => before.map(|before| edits(before, &nothing)),
        _ => before.zip(after).map(|(before, after)| edits(before, after)),
    };
    let is_open = is_foreseen && change.effect == Effect::ChangeOrReplace;
    let particulars = Particulars {
        physical_id: Some(physical_id).filter(|id| id.len() <= MAX_TEXT).unwrap_or_default().to_owned(),
        attached: Vec::new(),
        retained: is_retained(change.effect, old, new),
        replaced: edits.as_ref().zip(after).filter(|_| is_open).and_then(|(it, after)| is_replaced(schema, it, after)),
        edits,
        values: PropertyValues(
            if change.effect == Effect::Delete { before } else { after }.map(|it| values(schema, it)),
        ),
    };
    Change { particulars, ..change }
}

/// A change set says that the tags change. They may be the stack's, which no template shows.
pub fn note_retagging(change: &mut Change) {
    if let Some(edits) = &mut change.particulars.edits {
        let edit = edits.entry("Tags".to_owned()).or_insert(PropertyEdit::Kept);
        if *edit == PropertyEdit::Kept {
            *edit = PropertyEdit::Unknown;
        }
    }
}

/// Its properties' names are recorded.
fn is_small(resource: &TemplateResource) -> bool {
    resource.properties.len() <= MAX_PROPERTIES && resource.properties.keys().all(|it| it.len() <= MAX_PROPERTY_NAME)
}

fn edits(before: &Params, after: &Params) -> BTreeMap<String, PropertyEdit> {
    let has_value = |value: &&Value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty());
    let edit = |name: &String| {
        let edit = match [before, after].map(|version| version.get(name).filter(has_value)) {
            [None, None] => return None,
            [None, Some(_)] => PropertyEdit::Gains,
            [Some(_), None] => PropertyEdit::Loses,
            [Some(old), Some(new)] => difference(old, new),
        };
        Some((name.clone(), edit))
    };
    before.keys().chain(after.keys()).filter_map(edit).collect()
}

fn difference(old: &Value, new: &Value) -> PropertyEdit {
    // CloudFormation compares scalars as text, so `5` and `"5"` are the same.
    let items = |value: &Value| -> HashSet<String> {
        value.as_array().map_or_else(|| [text_of(value)].into(), |items| items.iter().map(text_of).collect())
    };
    let (before, after) = (items(old), items(new));
    if before.iter().chain(&after).any(|text| text.contains(UNKNOWN)) {
        return PropertyEdit::Unknown;
    }
    match (!after.is_subset(&before), old.is_array() && !before.is_subset(&after)) {
        (true, true) => PropertyEdit::GainsAndLoses,
        (true, false) => PropertyEdit::Gains,
        (false, true) => PropertyEdit::Loses,
        // The order of a list may matter, and a resource that it refers to may be replaced.
        _ if text_of(old) != text_of(new) || after.iter().any(|text| mentioned(text).next().is_some()) => {
            PropertyEdit::Unknown
        }
        (false, false) => PropertyEdit::Kept,
    }
}

fn is_replaced(schema: &Schema, edits: &BTreeMap<String, PropertyEdit>, after: &Params) -> Option<bool> {
    let differs = |name: &&str| edits.get(*name).is_some_and(|edit| *edit != PropertyEdit::Kept);
    let surely = |name: &&str| {
        // A value that is spelt another way may be the same.
        let is_plain = after.get(name).is_none_or(|value| is_known(&text_of(value)));
        differs(name) && edits.get(*name) != Some(&PropertyEdit::Unknown) && is_plain
    };
    if schema.replaced_by.iter().any(surely) {
        return Some(true);
    }
    (!schema.replaced_by.iter().chain(&schema.maybe_replaced_by).any(differs)).then_some(false)
}

/// A resource that leaves a stack goes by the policy that it had. One that is replaced is kept only if both agree.
fn is_retained(effect: Effect, old: Option<&TemplateResource>, new: Option<&TemplateResource>) -> bool {
    let keeps = |version: Option<&TemplateResource>, policy| {
        let policy = version.and_then(|it| it.attributes.get(policy)).and_then(Value::as_str);
        matches!(policy, Some("Retain" | "RetainExceptOnCreate"))
    };
    let survives_replacement = keeps(old, "UpdateReplacePolicy") && keeps(new, "UpdateReplacePolicy");
    match effect {
        Effect::Delete => keeps(old, "DeletionPolicy"),
        Effect::Replace => survives_replacement,
        Effect::ChangeOrReplace => survives_replacement && keeps(old, "DeletionPolicy"),
        Effect::Add | Effect::Import | Effect::Change => false,
    }
}

/// Null stands for a property that is not set. One that is not known is left out.
fn values(schema: &Schema, properties: &Params) -> Params {
    let value = |name: &&str| {
        let value = properties.get(name).unwrap_or(&Value::Null);
        let text = text_of(value);
        (text.len() <= MAX_TEXT && is_known(&text)).then(|| ((*name).to_owned(), value.clone()))
    };
    schema.parameters.values().filter_map(value).collect()
}

fn is_known(text: &str) -> bool {
    !is_unknown(text) && mentioned(text).next().is_none()
}
