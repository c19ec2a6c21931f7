//! Reads tags in each of the shapes that AWS uses, and works out which of them a call changes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::dossier::{Fact, TagChange, Target};
use super::plan::Mode;
use super::recipe::path_of;
use crate::catalog::Path;
use crate::wire::Params;

pub type Tags = BTreeMap<String, String>;

/// `VERB [PATH]...`, where the paths lead to the tags or keys in the request.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct TagEffect {
    verb: Verb,
    pub paths: Vec<Path>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verb {
    /// Sets or removes these keys.
    Change,
    /// Removes these keys, or all if the call gives none.
    RemoveOrClear,
    /// Leaves only these tags, if the call has the member. Without a path, leaves none.
    Replace,
    /// The copy gets these tags. Without a path, it gets those of the whole that it is put in.
    Copy,
    /// There is no telling from the request.
    Unknown,
}

/// Tags from maps, from lists of key and value, or from lists of keys.
pub fn tags_at(path: &Path, params: &Params) -> Tags {
    let mut tags = Tags::new();
    for value in path.values(params) {
        match value {
            Value::Object(map) => tags.extend(map.iter().map(|(key, value)| (key.clone(), text(Some(value))))),
            Value::Array(items) => tags.extend(items.iter().map(|item| match item {
                Value::Object(tag) => {
                    (field(tag, ["Key", "key", "TagKey"]), field(tag, ["Value", "value", "TagValue"]))
                }
                key => (text(Some(key)), String::new()),
            })),
            _ => {}
        }
    }
    tags
}

impl TagEffect {
    /// `named` holds the targets that the call itself names.
    pub fn change(&self, params: &Params, named: &[(Mode, &Target)]) -> TagChange {
        match self.keys(params, named) {
            None => TagChange::All,
            Some(keys) if keys.is_empty() => TagChange::None,
            Some(keys) => TagChange::Keys(keys),
        }
    }

    /// `None` where the keys depend on tags that have not been read.
    fn keys(&self, params: &Params, named: &[(Mode, &Target)]) -> Option<BTreeSet<String>> {
        let given: Tags = self.paths.iter().flat_map(|path| tags_at(path, params)).collect();
        let left_out = self.paths.iter().any(|path| path.first(params).is_none());
        let now = |wanted| named.iter().filter(move |(mode, _)| *mode == wanted).map(|(_, target)| tags_of(target));
        let (before, after) = match self.verb {
            Verb::Unknown => return None,
            Verb::Change => return Some(given.into_keys().collect()),
            Verb::RemoveOrClear if !given.is_empty() => return Some(given.into_keys().collect()),
            Verb::Replace if left_out => return Some(BTreeSet::new()),
            Verb::RemoveOrClear | Verb::Replace => (Mode::On, &given),
            Verb::Copy if !self.paths.is_empty() => (Mode::Copies, &given),
            Verb::Copy => (Mode::Copies, now(Mode::On).chain(now(Mode::Inside)).next().unwrap_or(Some(&NO_TAGS))?),
        };
        let mut keys = BTreeSet::new();
        for before in now(before) {
            let before = before?;
            keys.extend(before.keys().chain(after.keys()).filter(|key| before.get(*key) != after.get(*key)).cloned());
        }
        Some(keys)
    }
}

impl TryFrom<String> for TagEffect {
    type Error = String;

    fn try_from(line: String) -> Result<Self, String> {
        let mut words = line.split_whitespace();
        let verb = words.next().unwrap_or_default();
        let paths = words.map(path_of).collect::<Result<Vec<_>, _>>()?;
        let verb = match (verb, paths.first()) {
            ("set" | "remove", Some(_)) => Verb::Change,
            ("remove-or-clear", Some(_)) => Verb::RemoveOrClear,
            ("replace", Some(_)) | ("clear", None) => Verb::Replace,
            ("copy", _) => Verb::Copy,
            ("unknown", None) => Verb::Unknown,
            _ => return Err(format!("`{line}` is not a change of tags")),
        };
        Ok(Self { verb, paths })
    }
}

static NO_TAGS: Tags = Tags::new();

fn tags_of(target: &Target) -> Option<&Tags> {
    match &target.fact {
        Fact::Found(resource) => Some(&resource.tags),
        Fact::Absent => Some(&NO_TAGS),
        Fact::NotRead | Fact::Failed(_) | Fact::Unchecked(_) => None,
    }
}

fn field(tag: &Params, spellings: [&str; 3]) -> String {
    text(spellings.iter().find_map(|spelling| tag.get(*spelling)))
}

fn text(value: Option<&Value>) -> String {
    value.and_then(Value::as_str).unwrap_or_default().into()
}
