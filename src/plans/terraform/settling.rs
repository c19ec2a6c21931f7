//! From a resource's attributes as a plan has them, to those that its calls are made of.

use super::attributes::{Attribute, Attributes};
use super::types::{Action, Type};

pub const TAGS: &str = "tags";

pub fn settle(now: &mut Attributes, before: &Attribute, kind: Type, action: Action) {
    settle_conditions(now, kind);
    let Some(own) = now.remove(TAGS) else { return };
    let all = now.remove("tags_all").filter(|all| *all != Attribute::Computed).unwrap_or_else(|| own.clone());
    match action {
        Action::Create => {
            let mut defaults = all.block().cloned().unwrap_or_default();
            defaults.retain(|key, _| *own.get(key) == Attribute::Null);
            for name in kind.reviewed.also_tagged.iter().filter(|_| !defaults.is_empty()) {
                add_tags(now.entry(name.clone()).or_default(), &defaults);
            }
            now.insert(TAGS.into(), all);
        }
        Action::Update => now.extend(changed_tags(all, before).map(|(name, value)| (name.into(), value))),
        Action::Delete => {}
    }
}

/// Where `test ? value : null` gives null and the provider then chooses, a plan says only that it is not known.
fn settle_conditions(now: &mut Attributes, kind: Type) {
    let prefixed =
        now.iter().filter(|(_, value)| value.text().is_some()).filter_map(|(it, _)| it.strip_suffix("_prefix"));
    let prefixed = Vec::from_iter(prefixed.map(str::to_owned));
    for name in &prefixed {
        // A name cannot be given beside its prefix.
        if let Some(value @ Attribute::Unknown { .. }) = now.get_mut(name) {
            *value = Attribute::Computed;
        }
    }
    for name in &kind.reviewed.conditional {
        if let Some(Attribute::Unknown { is_sure, .. }) = now.get_mut(name) {
            *is_sure = false;
        }
    }
}

fn add_tags(tags: &mut Attribute, defaults: &Attributes) {
    if !matches!(tags, Attribute::Unknown { .. }) {
        let own = tags.block().cloned().unwrap_or_default();
        *tags = Attribute::Block(defaults.clone().into_iter().chain(own).collect());
    }
}

fn changed_tags(all: Attribute, before: &Attribute) -> [(&'static str, Attribute); 3] {
    let none = Attributes::new();
    let old = before.get("tags_all").block().or(before.get(TAGS).block()).unwrap_or(&none);
    let (set, removed) = match all {
        Attribute::Unknown { .. } => (all, Attributes::new()),
        _ => {
            let (mut new, mut removed) = (all.block().unwrap_or(&none).clone(), old.clone());
            removed.retain(|key, _| !new.contains_key(key));
            new.retain(|key, value| old.get(key) != Some(value));
            (Attribute::Block(new), removed)
        }
    };
    let keys = Attribute::List(removed.keys().map(|key| Attribute::Scalar(key.as_str().into())).collect());
    [("set_tags", set), ("removed_tags", Attribute::Block(removed)), ("removed_keys", keys)]
}
