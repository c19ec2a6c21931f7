//! What a resource was like, in the ways that only somebody's call changes.

use serde::{Deserialize, Serialize};

use super::entries::differing;
use super::format::{COMMON, resource_spec};
use super::setting::masked_tag;
use crate::catalog::Path;
use crate::facts::{Difference, Resource};
use crate::recipes::difference::{Masks, is_dependent};
use crate::recipes::format::field::{Field, fields};
use crate::recipes::format::resource_type::ResourceType;
use crate::recipes::format::tags::{given_tags, tags_at};
use crate::value::Value;
use crate::wire::{Call, Params};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    /// The type that it was read as. A call that tags a resource may know it as another, which has other state.
    #[serde(rename = "type")]
    kind: String,
    #[serde(skip_serializing_if = "Params::is_empty")]
    tags: Params,
    /// The keys of those that its create gave, and AWS has not shown. They may be for other things.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unseen: Vec<String>,
    #[serde(skip_serializing_if = "Params::is_empty")]
    state: Params,
    /// It is from a create's answer, or AWS was still at work on it, so it may lack state.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_partial: bool,
    /// The state that a new one surely lacks.
    #[serde(skip_serializing_if = "Params::is_empty")]
    marks: Params,
}

/// Stands for all of a resource's tags in its type's `drifts`.
const TAGS: &str = "tags";

impl Snapshot {
    pub(super) fn of(kind: &ResourceType, found: &Resource) -> Self {
        let state = steady(kind).filter_map(|it| Some((it.label.clone(), found.state.get(&it.label)?.clone())));
        let marks = resource_spec(kind).into_iter().flat_map(|it| &it.marks).filter(|(_, it)| it.holds(&found.state));
        Self {
            kind: kind.id.clone(),
            tags: own_tags(kind, found.tags.iter()),
            unseen: Vec::new(),
            state: state.collect(),
            is_partial: found.state.values().filter_map(Value::as_str).any(|it| COMMON.settling.is_match(it)),
            marks: marks.map(|(it, _)| (it.clone(), found.state.get(it).cloned().unwrap_or(true.into()))).collect(),
        }
    }

    /// A create's answer may describe the resource as its read does, with one wrapper fewer.
    pub(super) fn answered(kind: &ResourceType, call: &Call, item: Option<&Params>) -> Self {
        let mut found = Resource::default();
        if let Some((read, item)) = kind.reads.first().zip(item) {
            let paths = read.state.iter().map(|it| &it.path).chain(&read.tags).filter(|_| read.item.is_none());
            let wrapper = |path: &Path| path.steps().next().filter(|_| path.steps().count() > 1).map(str::to_owned);
            let mut described = Params::from_iter(paths.filter_map(wrapper).map(|it| (it, item.clone().into())));
            described.extend(item.clone());
            found.state = fields(&read.state, &[&described]);
            found.tags = read.tags.as_ref().map(|path| tags_at(path, &described)).unwrap_or_default().into();
        }
        let inner = call.params.values().filter_map(Value::as_object).flatten().filter(|(name, _)| is_for_tags(name));
        let inner = Call::new(call.op, &call.region, inner.map(|(name, it)| (name.clone(), it.clone())).collect());
        let given = own_tags(kind, given_tags(&inner).iter().chain(&given_tags(call)));
        Self { is_partial: true, ..Self::of(kind, &found) }.with_unseen(&given)
    }

    /// For a read from just after the create that `answered` is of. Its tags may lag.
    pub(super) fn following(self, answered: &Self) -> Self {
        self.with_unseen(&answered.tags)
    }

    fn with_unseen(mut self, given: &Params) -> Self {
        for (key, value) in given {
            if !self.tags.contains_key(key) {
                self.tags.insert(key.clone(), value.clone());
                self.unseen.push(key.clone());
            }
        }
        self
    }

    /// What is known after a later read, which tells only of tags if it was of another type.
    #[must_use]
    pub fn then(&self, later: &Self) -> Self {
        let own = if later.kind == self.kind { later } else { self };
        Self { tags: later.tags.clone(), unseen: later.unseen.clone(), ..own.clone() }
    }

    pub fn tag(&self, key: &str) -> Option<&Value> {
        self.tags.get(key)
    }

    pub(super) fn field(&self, label: &str) -> Option<Value> {
        self.state.get(label).cloned()
    }

    /// It has none of the state that a read of it would give.
    pub(super) fn lacks_state(&self, kind: &ResourceType) -> bool {
        self.state.is_empty() && steady(kind).next().is_some()
    }

    /// How `now` is no longer as this.
    pub fn differences(&self, target: &str, now: &Self, masks: &dyn Masks) -> Vec<Difference> {
        let now = &self.then(now);
        let tags =
            differing(&self.tags, &now.tags).filter(|key| now.tags.contains_key(key) || !self.unseen.contains(key));
        let tags = tags.map(|key| {
            let [old, new] = [self, now].map(|it| Some(masked_tag(key, it.tags.get(key)?.as_str()?, masks)));
            Difference::new(target, &format!("tag {key}"), old, new)
        });
        let of = |label: &str, old: &Params, new: &Params| {
            let [old, new] = [old, new].map(|it| Some(masks.state(it.get(label)?)));
            Difference::new(target, label, old, new)
        };
        let state = differing(&self.state, &now.state).filter(|it| !self.is_partial || self.state.contains_key(it));
        let marks = differing(&self.marks, &now.marks).map(|label| of(label, &self.marks, &now.marks));
        tags.chain(state.map(|label| of(label, &self.state, &now.state))).chain(marks).collect()
    }
}

fn is_for_tags(member: &str) -> bool {
    member.eq_ignore_ascii_case(TAGS)
}

/// The fields of its first read that only a call on it changes, but for those that name it.
fn steady(kind: &ResourceType) -> impl Iterator<Item = &Field> {
    let (spec, read) = (resource_spec(kind), kind.reads.first());
    read.into_iter().flat_map(|read| &read.state).filter(move |Field { label, .. }| {
        let is_name = |name: &String| name.eq_ignore_ascii_case(label);
        match spec {
            Some(spec) if spec.steady.contains(label) => true,
            Some(spec) if spec.drifts.contains(label) || spec.marks.contains_key(label) => false,
            _ if kind.scope.iter().chain(read.iter().flat_map(|it| it.with.keys())).any(is_name) => false,
            _ => !(COMMON.drifting.is_match(label) || is_dependent(label)),
        }
    })
}

/// Not those of its whole, nor those that AWS sets itself.
fn own_tags<'a>(kind: &ResourceType, tags: impl Iterator<Item = (&'a String, &'a String)>) -> Params {
    let has_own = !kind.inherits() && resource_spec(kind).is_none_or(|spec| !spec.drifts.iter().any(|it| it == TAGS));
    let own = tags.filter(|(key, _)| has_own && !COMMON.automatic_tags.is_match(key));
    own.map(|(key, value)| (key.clone(), value.as_str().into())).collect()
}
