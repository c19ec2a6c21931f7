//! Lays a service's reviewed recipe over its derived one, type by type and call by call.
//!
//! A reviewed file can use any derived type by its name. The two are joined when they are loaded, so an edit needs no
//! regeneration.
//!
//! ```toml
//! [amend.work-group]         # Changes the derived type.
//! holds_data = true
//! first.absent = ["InvalidRequestException: is not found"]
//! more_reads = [{ call = "ListTagsForResource", with.ResourceARN = "{arn}", tags = "Tags" }]
//!
//! [types.instance]           # Takes the place of the derived type of this name,
//! replaces = ["db-instance"] # and of these.
//! ```

use std::collections::BTreeMap;

use toml::{Table, Value};

use super::recipe::{Calls, Recipe};
use super::resource_type::{ResourceType, TargetSpec, TypeSpec};
use crate::facts::Tier;

/// For each derived type that a reviewed one replaces, that one's name. `None` if calls name the two in different ways,
/// so that what was derived about it cannot be kept.
type Replaced = BTreeMap<String, Option<String>>;

impl Recipe {
    /// Either text may be empty.
    pub fn layered(service: &str, reviewed: &str, derived: &str) -> Result<Self, String> {
        let mut recipe: Self = toml::from_str(reviewed).map_err(|error| error.to_string())?;
        let mut derived: Table = toml::from_str(derived).map_err(|error| error.to_string())?;
        for (name, amendment) in std::mem::take(&mut recipe.amend) {
            let kind = derived.get_mut("types").and_then(|types| types.get_mut(&name)?.as_table_mut());
            amend(kind.ok_or_else(|| format!("there is no derived type {name} to amend"))?, amendment);
        }
        recipe.lay_over(derived.try_into().map_err(|error| format!("with its amendments: {error}"))?)?;
        recipe.link(service)?;
        Ok(recipe)
    }

    fn lay_over(&mut self, mut derived: Self) -> Result<(), String> {
        let mut replaced = Replaced::new();
        for (name, kind) in &mut self.types {
            if let Some(stray) = kind.replaces.iter().find(|other| !derived.types.contains_key(*other)) {
                return Err(format!("there is no derived type {stray} for {name} to replace"));
            }
            for other in [name.clone()].into_iter().chain(kind.replaces.clone()) {
                if let Some(old) = derived.types.get(&other) {
                    let is_named_alike = kind.is_named_like(old);
                    replaced.insert(other, is_named_alike.then(|| name.clone()));
                    kind.inherit(old, is_named_alike);
                }
            }
        }
        // A part's scope starts with its whole's, which must keep its length.
        while let Some(name) = derived.types.iter().find_map(|(name, kind)| {
            let whole = kind.whole.as_ref()?.type_name()?;
            let scope_of = |types: &BTreeMap<String, ResourceType>, name| types.get(name).map(|it| it.scope.len());
            let new = replaced.get(whole)?.as_deref().and_then(|new| scope_of(&self.types, new));
            let is_lost = kind.whole_is_named() && new != scope_of(&derived.types, whole);
            ((is_lost || new.is_none()) && !replaced.contains_key(name)).then(|| name.clone())
        }) {
            replaced.insert(name, None);
        }
        for (name, mut kind) in derived.types.into_iter().filter(|(name, _)| !replaced.contains_key(name)) {
            if let Some(whole) = &mut kind.whole {
                rename(whole, &replaced);
            }
            kind.arn_forms.get_or_insert_default();
            self.types.insert(name, ResourceType { tier: Tier::Derived, ..kind });
        }
        let listed: Vec<_> = self.calls.iter().flat_map(|calls| &calls.operations).chain(&self.guessed).collect();
        derived.calls.retain_mut(|calls| {
            calls.operations.retain(|name| !listed.contains(&name));
            calls.tier = Tier::Derived;
            !calls.operations.is_empty() && carry_over(calls, &replaced)
        });
        self.calls.append(&mut derived.calls);
        Ok(())
    }
}

/// `first` changes keys of the first read, `more_reads` adds reads, and any other key replaces the type's.
fn amend(kind: &mut Table, amendment: Table) {
    for (key, value) in amendment {
        let reads = kind.get_mut("reads").and_then(Value::as_array_mut);
        match (key.as_str(), value, reads) {
            ("first", Value::Table(keys), Some(reads)) => {
                reads.first_mut().and_then(Value::as_table_mut).into_iter().for_each(|it| it.extend(keys.clone()));
            }
            ("more_reads", Value::Array(more), Some(reads)) => reads.extend(more),
            (_, value, _) => drop(kind.insert(key, value)),
        }
    }
}

/// Whether the entry still holds, now that some of its types are reviewed ones.
fn carry_over(calls: &mut Calls, replaced: &Replaced) -> bool {
    // They are fields of the derived type's state.
    if calls.on.first().and_then(TargetSpec::type_name).is_some_and(|name| replaced.contains_key(name)) {
        calls.sets.clear();
    }
    let lists = [&mut calls.on, &mut calls.inside, &mut calls.copies, &mut calls.from];
    lists.into_iter().flatten().all(|spec| rename(spec, replaced))
}

/// False if the line cannot be kept.
fn rename(spec: &mut TargetSpec, replaced: &Replaced) -> bool {
    match spec.type_name().and_then(|name| replaced.get(name)) {
        Some(Some(new)) => spec.kind = TypeSpec::Named(new.clone()),
        Some(None) => return false,
        None => {}
    }
    true
}

impl TargetSpec {
    fn type_name(&self) -> Option<&str> {
        if let TypeSpec::Named(name) = &self.kind { Some(name) } else { None }
    }
}

impl ResourceType {
    /// Whether a line that names the derived type gives this one what it needs.
    fn is_named_like(&self, derived: &Self) -> bool {
        let is_in_whole = self.whole_is_named() && !self.alias;
        if self.scope.is_empty() {
            derived.scope.len() == usize::from(is_in_whole)
        } else {
            self.scope == derived.scope
        }
    }

    /// Takes what is known of the type's life, where the reviewed file does not say it.
    fn inherit(&mut self, derived: &Self, is_named_alike: bool) {
        for (call, id) in &derived.created_by {
            self.created_by.entry(call.clone()).or_insert_with(|| id.clone());
        }
        for (own, other) in
            [(&mut self.changed_by, &derived.changed_by), (&mut self.destroyed_by, &derived.destroyed_by)]
        {
            if own.is_empty() {
                own.clone_from(other);
            }
        }
        if is_named_alike && self.scope == derived.scope {
            self.cloudformation.extend(derived.cloudformation.iter().cloned());
        }
    }
}
