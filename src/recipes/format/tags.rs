//! Reads tags in each of the shapes that AWS uses, and works out which of them a call changes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::path::path_of;
use super::relation::Relation;
use crate::catalog::Path;
use crate::facts::{Fact, TagChange, Target};
use crate::value::Value;
use crate::wire::{Call, Params};

pub type Tags = BTreeMap<String, String>;

/// `VERB [PATH]...`, where the paths lead to the tags or keys in the request.
///
/// The verbs are `set`, `remove`, `remove-or-clear`, `replace`, `copy` and `unknown`. `clear` is `replace` with no
/// path, and `draft` is a `replace` that a later call carries out.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct TagEffect {
    verb: Verb,
    pub paths: Vec<Path>,
    /// The call only drafts the change, and a later one makes it.
    pub is_drafted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verb {
    /// Sets these tags. A key given alone is removed.
    Set,
    Remove,
    /// Removes these keys, or all if the call gives none.
    RemoveOrClear,
    /// Leaves only these tags, if the call has the member. Without a path, leaves none.
    Replace,
    /// The copy gets these tags. Without a path, it gets those of the resource that it is put in.
    Copy,
    /// There is no telling from the request.
    Unknown,
}

/// The new value of each key, or `None` to remove it.
type Edits = BTreeMap<String, Option<String>>;

pub fn tags_at(path: &Path, params: &Params) -> Tags {
    edits_at(path, params).into_iter().map(|(key, value)| (key, value.unwrap_or_default())).collect()
}

/// Those in any of its members that is named for tags.
pub fn given_tags(call: &Call) -> Tags {
    let given = call.params.iter().filter(|(member, _)| member.contains("Tag") || member.starts_with("tag"));
    given.flat_map(|(_, value)| tags_within(value)).collect()
}

/// The tags in a member of a request: a map of texts, or pairs of key and value at any depth.
fn tags_within(value: &Value) -> Tags {
    match value {
        Value::Array(items) => items.iter().flat_map(tags_within).collect(),
        Value::Object(tag) if KEY.iter().any(|key| tag.contains_key(key)) => {
            [(field(tag, KEY), field(tag, VALUE))].into()
        }
        Value::Object(map) if map.values().all(Value::is_string) => {
            map.iter().map(|(key, value)| (key.clone(), text(Some(value)))).collect()
        }
        Value::Object(map) => map.values().flat_map(tags_within).collect(),
        _ => Tags::new(),
    }
}

impl TagEffect {
    /// `named` holds the targets that the call itself names.
    pub fn change(&self, params: &Params, named: &[(Relation, &Target)]) -> TagChange {
        match self.keys(params, named) {
            None => TagChange::All,
            Some(keys) if keys.is_empty() => TagChange::None,
            Some(keys) => TagChange::Keys(keys),
        }
    }

    /// The request says what it does to the tags of the resource that it names.
    pub fn is_plain(&self) -> bool {
        !matches!(self.verb, Verb::Copy | Verb::Unknown)
    }

    /// Where the request takes tags to set, or keys to remove. A call that does both takes the keys last.
    pub fn path_for(&self, removes: bool) -> Option<&Path> {
        match (self.verb, removes) {
            (Verb::Set, false) | (Verb::Remove | Verb::RemoveOrClear, true) => self.paths.first(),
            (Verb::Set, true) => self.paths.get(1),
            _ => None,
        }
    }

    /// What the call does to a resource that now has the tags `before`.
    pub fn edits(&self, params: &Params, before: &Tags) -> Edits {
        let given = self.given(params);
        match self.verb {
            Verb::Set => given,
            Verb::Copy | Verb::Unknown => Edits::new(),
            _ if self.replaces_all(params) => replacing(before, given),
            _ => given.into_keys().map(|key| (key, None)).collect(),
        }
    }

    /// `None` where the keys depend on tags that have not been read.
    fn keys(&self, params: &Params, named: &[(Relation, &Target)]) -> Option<BTreeSet<String>> {
        let tags_of = |target| tags_of(target, self.verb);
        let now =
            |wanted| named.iter().filter(move |(relation, _)| *relation == wanted).map(|(_, target)| tags_of(target));
        let (changed, after) = match self.verb {
            Verb::Unknown => return None,
            Verb::Copy if self.paths.is_empty() => {
                let destination = now(Relation::On).chain(now(Relation::Inside)).next().unwrap_or(Some(&NO_TAGS))?;
                (Relation::Copies, destination.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect())
            }
            Verb::Copy => (Relation::Copies, self.given(params)),
            _ if self.replaces_all(params) => (Relation::On, self.given(params)),
            _ => return Some(self.given(params).into_keys().collect()),
        };
        let mut keys = BTreeSet::new();
        for before in now(changed).collect::<BTreeSet<_>>() {
            keys.extend(replacing(before?, after.clone()).into_keys());
        }
        Some(keys)
    }

    fn given(&self, params: &Params) -> Edits {
        self.paths.iter().flat_map(|path| edits_at(path, params)).collect()
    }

    fn replaces_all(&self, params: &Params) -> bool {
        let has_member = |path: &Path| path.steps().next().is_some_and(|member| params.contains_key(member));
        match self.verb {
            Verb::RemoveOrClear => self.given(params).keys().all(String::is_empty),
            Verb::Replace => self.paths.iter().all(has_member),
            _ => false,
        }
    }
}

impl TryFrom<String> for TagEffect {
    type Error = String;

    fn try_from(line: String) -> Result<Self, String> {
        let mut words = line.split_whitespace();
        let verb = words.next().unwrap_or_default();
        let paths = words.map(path_of).collect::<Result<Vec<_>, _>>()?;
        let is_drafted = verb == "draft";
        let verb = match (verb, paths.first()) {
            ("set", Some(_)) => Verb::Set,
            ("remove", Some(_)) => Verb::Remove,
            ("remove-or-clear", Some(_)) => Verb::RemoveOrClear,
            ("replace" | "draft", Some(_)) | ("clear", None) => Verb::Replace,
            ("copy", _) => Verb::Copy,
            ("unknown", None) => Verb::Unknown,
            _ => return Err(format!("`{line}` is not a change of tags")),
        };
        Ok(Self { verb, paths, is_drafted })
    }
}

pub const KEY: [&str; 4] = ["Key", "key", "TagKey", "tagKey"];
pub const VALUE: [&str; 4] = ["Value", "value", "TagValue", "tagValue"];
static NO_TAGS: Tags = Tags::new();

/// From maps, from lists of key and value, or from lists of keys.
fn edits_at(path: &Path, params: &Params) -> Edits {
    let mut edits = Edits::new();
    for value in path.values(params) {
        match value {
            Value::Object(map) => edits.extend(map.iter().map(|(key, value)| (key.clone(), Some(text(Some(value)))))),
            Value::Array(items) => edits.extend(items.iter().map(|item| match item {
                Value::Object(tag) => (field(tag, KEY), Some(field(tag, VALUE))),
                key => (text(Some(key)), None),
            })),
            _ => {}
        }
    }
    edits
}

/// The fewest edits that turn `before` into `after`.
fn replacing(before: &Tags, after: Edits) -> Edits {
    let removed = before.keys().map(|key| (key.clone(), None));
    let mut edits: Edits = removed.chain(after).collect();
    edits.retain(|key, value| before.get(key) != value.as_ref());
    edits
}

fn tags_of(target: &Target, verb: Verb) -> Option<&Tags> {
    match &target.fact {
        Fact::Found(resource) if verb == Verb::Copy => Some(&resource.tags),
        Fact::Found(resource) => resource.editable_tags(),
        Fact::Absent => Some(&NO_TAGS),
        Fact::NotRead | Fact::Failed(_) | Fact::Unchecked(_) => None,
    }
}

fn field(tag: &Params, spellings: [&str; 4]) -> String {
    text(spellings.iter().find_map(|spelling| tag.get(spelling)))
}

fn text(value: Option<&Value>) -> String {
    value.and_then(Value::as_str).unwrap_or_default().into()
}
