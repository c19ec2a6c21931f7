//! What a change would replace: current against requested values, for a card.

use serde::{Deserialize, Serialize};

use super::embedded;
use super::field::{Field, Reading};
use super::name::Place;
use super::plan::Mode;
use super::targets::wants;
use crate::catalog::Op;
use crate::facts::{Facts, Resource};
use crate::text::unquoted;
use crate::value::Value;
use crate::wire::{Call, Params};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// The target's name.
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
    embedded::plan(op).calls.is_some_and(|calls| calls.tags.is_some() || !calls.sets.is_empty())
}

/// Removals come first. Only tags and the fields that a recipe maps are compared, so the list may not be all that
/// the call changes.
pub fn differences(call: &Call, facts: &Facts) -> Vec<Difference> {
    let plan = embedded::plan(call.op);
    let Some(calls) = plan.calls else { return Vec::new() };
    let wants = wants(plan, call, &Place::new(&call.region, ""));
    let acted_on = wants.iter().zip(&facts.targets).filter(|(want, _)| want.mode == Mode::On);
    let mut differences = Vec::new();
    for (at, (_, target)) in acted_on.enumerate() {
        let Some(resource) = target.fact.resource() else { continue };
        let tags = calls.tags.iter().flat_map(|effect| effect.edits(&call.params, &resource.tags));
        let tags = tags.map(|(key, value)| {
            (format!("tag {key}"), resource.tags.get(&key).map(|value| value.as_str().into()), value.map(Value::from))
        });
        let fields = calls.sets.iter().filter(|_| at == 0).flat_map(|field| changes(field, &call.params, resource));
        let real = tags
            .chain(fields)
            .filter(|(_, current, requested)| current.as_ref().map(unquoted) != requested.as_ref().map(unquoted));
        differences.extend(real.map(|(field, current, requested)| Difference {
            target: target.name.clone(),
            field,
            current,
            requested,
        }));
    }
    differences.sort_by_key(|difference| difference.requested.is_some());
    differences
}

fn changes(field: &Field, params: &Params, resource: &Resource) -> Vec<Change> {
    // An environment that is given at all replaces the old one, even with no variables in it.
    let is_given = match field.reading {
        Reading::Keys => field.path.steps().next().is_some_and(|member| params.contains_key(member)),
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
