//! What a change would replace: current against requested values, for a card.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::format::field::{Field, FieldReading};
use super::format::relation::Relation;
use super::format::tags::{TagEffect, Tags};
use super::naming::name::Place;
use super::naming::references::references;
use super::naming::targeting::Targeting;
use crate::catalog::Op;
use crate::facts::{FEW_TARGETS, Facts, Resource, Target};
use crate::text::{and_more, unquoted};
use crate::value::Value;
use crate::wire::{Call, Params};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// The target's name. Where a call has many, it may go on `and 999 more`.
    pub target: String,
    /// A field of its state, or `tag KEY`. A list has a difference for each item that is added or removed.
    pub field: String,
    /// `None` where there is none yet.
    pub current: Option<Value>,
    /// `None` where the call removes it.
    pub requested: Option<Value>,
}

type Change = (String, Option<Value>, Option<Value>);

/// Whether a call of this operation can have [`differences`].
pub fn compares(op: Op) -> bool {
    Targeting::of(op).calls.is_some_and(|calls| calls.tags.is_some() || !calls.sets.is_empty())
}

/// Removals come first. Only tags and the fields that a recipe maps are compared, so the list may not be all that
/// the call changes.
pub fn differences(call: &Call, facts: &Facts) -> Vec<Difference> {
    let targeting = Targeting::of(call.op);
    let Some(calls) = targeting.calls else { return Vec::new() };
    let references = references(targeting, call, &Place::new(&call.region, ""));
    let acted_on = references.iter().zip(&facts.targets).filter(|(reference, _)| reference.relation == Relation::On);
    let acted_on: Vec<_> = acted_on.map(|(_, target)| target).collect();
    let mut differences = Vec::new();
    if let Some(effect) = &calls.tags {
        differences = tag_differences(effect, &call.params, &acted_on);
    }
    if let Some((target, resource)) = acted_on.first().and_then(|target| Some((target, target.fact.resource()?))) {
        let fields = calls.sets.iter().flat_map(|field| changes(field, &call.params, resource)).filter(is_real);
        let after_its_tags = differences.iter().take_while(|difference| difference.target == target.name).count();
        differences.splice(after_its_tags..after_its_tags, fields.map(|change| difference(&target.name, change)));
    }
    differences.sort_by_key(|difference| difference.requested.is_some());
    differences
}

/// Among many targets, each difference is given once, with the first target that has it and a count of the rest.
fn tag_differences(effect: &TagEffect, params: &Params, targets: &[&Target]) -> Vec<Difference> {
    let edits = |before: &Tags| {
        let edits = effect.edits(params, before).into_iter().filter(|(key, value)| before.get(key) != value.as_ref());
        Vec::from_iter(edits.map(|(key, value)| (format!("tag {key}"), before.get(&key).cloned(), value)))
    };
    let of = |target: &str, (field, current, requested): (_, Option<String>, Option<String>)| {
        difference(target, (field, current.map(Value::from), requested.map(Value::from)))
    };
    let tagged =
        targets.iter().filter_map(|target| Some((target.name.as_str(), target.fact.resource()?.editable_tags()?)));
    if targets.len() <= FEW_TARGETS {
        return tagged.flat_map(|(name, tags)| edits(tags).into_iter().map(move |edit| of(name, edit))).collect();
    }
    let (mut by_tags, mut by_edit) = (IndexMap::new(), IndexMap::new());
    tagged.for_each(|(name, tags)| by_tags.entry(tags).or_insert((name, 0)).1 += 1);
    for (tags, (name, count)) in by_tags {
        edits(tags).into_iter().for_each(|edit| by_edit.entry(edit).or_insert((name, 0)).1 += count);
    }
    by_edit.into_iter().map(|(edit, (name, count))| of(&and_more(name, count), edit)).collect()
}

fn difference(target: &str, (field, current, requested): Change) -> Difference {
    Difference { target: target.to_owned(), field, current, requested }
}

fn is_real((_, current, requested): &Change) -> bool {
    current.as_ref().map(unquoted) != requested.as_ref().map(unquoted)
}

fn changes(field: &Field, params: &Params, resource: &Resource) -> Vec<Change> {
    // An environment that is given at all replaces the old one, even with no variables in it.
    let is_given = match field.reading {
        FieldReading::Keys => field.path.steps().next().is_some_and(|member| params.contains_key(member)),
        _ => field.path.first(params).is_some(),
    };
    match (resource.field(&field.label), field.value(&[params])) {
        _ if !is_given => Vec::new(),
        (current, requested) if [&current, &requested].into_iter().flatten().all(Value::is_array) => {
            let [old, new] =
                [current, requested].map(|list| if let Some(Value::Array(items)) = list { items } else { Vec::new() });
            let removed = old.iter().filter(|item| !new.contains(item)).map(|item| (Some(item.clone()), None));
            let added = new.iter().filter(|item| !old.contains(item)).map(|item| (None, Some(item.clone())));
            removed.chain(added).map(|(current, requested)| (field.label.clone(), current, requested)).collect()
        }
        (current, requested) => vec![(field.label.clone(), current, requested)],
    }
}
