//! What an update may do to each resource, where no change set says.

use std::collections::{BTreeMap, BTreeSet};

use super::resolve::{Resources, UNKNOWN, mentioned};
use super::source::StackResource;
use super::types::NESTED;
use crate::facts::Effect;
use crate::value::Value;

/// A resource that changes, with its `ResourceChange` if a change set lists it, and otherwise null.
pub type Predicted = (String, Effect, Value);

/// An unknown value may differ from the last, and so may the template behind a URL.
/// Unless `is_sure` that the stack becomes `after`, anything may happen to any member.
pub fn differences(
    before: &Resources,
    members: &BTreeMap<String, StackResource>,
    after: &Resources,
    is_sure: bool,
) -> Vec<Predicted> {
    let texts: BTreeMap<_, _> =
        after.iter().map(|(id, new)| (id, Value::from(new.properties.clone()).to_string())).collect();
    let may_differ = |id: &String| texts.get(id).is_some_and(|text| text.contains(UNKNOWN));
    let predict = |id: &String| match after.get(id) {
        _ if !members.contains_key(id) => Some(Effect::Add),
        _ if !is_sure => Some(Effect::ChangeOrReplace),
        None => Some(Effect::Delete),
        Some(new) if new.doubtful => Some(Effect::ChangeOrReplace),
        Some(new) if new.kind == NESTED => Some(Effect::Change),
        Some(new) => (before.get(id) != Some(new) || may_differ(id)).then_some(Effect::ChangeOrReplace),
    };
    let mut effects: BTreeMap<_, _> =
        members.keys().chain(after.keys()).filter_map(|id| Some((id, predict(id)?))).collect();

    // A replacement gets a new name, which changes whatever refers to it. Each resource is visited once.
    let mut referrers: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (id, text) in &texts {
        for named in mentioned(text).filter(|named| after.contains_key(*named)) {
            referrers.entry(named).or_default().insert(*id);
        }
    }
    let mut replaced: Vec<_> = effects.iter().filter(|(_, effect)| effect.may_create()).map(|(id, _)| *id).collect();
    while let Some(id) = replaced.pop() {
        for referrer in referrers.remove(id.as_str()).into_iter().flatten() {
            effects.entry(referrer).or_insert_with(|| {
                replaced.push(referrer);
                Effect::ChangeOrReplace
            });
        }
    }
    effects.into_iter().map(|(id, effect)| (id.clone(), effect, Value::Null)).collect()
}
