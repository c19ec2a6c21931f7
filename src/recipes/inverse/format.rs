//! The format of `catalog/inverses/<service>.toml`.
//!
//! A setting is a piece of a resource's state, read as a map of entries. An undo puts back each entry that is still as
//! the calls left it.
//!
//! ```toml
//! [settings.retention]
//! reads = [{ call = "DescribeLogGroups", with.logGroupNamePrefix = "{logGroupName}", item = "logGroups.*" }]
//! when = ["logGroupName=={names.logGroupName}"]
//! value.retentionInDays = "{retentionInDays}"
//! put = [{ call = "PutRetentionPolicy", with = { logGroupName = "{logGroupName}", "..." = "{value}" } }]
//! remove = [{ call = "DeleteRetentionPolicy", with.logGroupName = "{logGroupName}" }]
//!
//! [[settings.retention.by]]
//! operations = ["PutRetentionPolicy"]
//! names.logGroupName = "{logGroupName}"
//! losses = [{ when = ["retentionInDays<{old.retentionInDays}"], why = "older log events are gone" }]
//! ```
//!
//! Reads are written as in a recipe. `fill.rs` has the templates' operators, `condition.rs` the conditions, and
//! `reviewed.rs` the variables of `put` and `remove`. `countersign coverage SERVICE` shows each operation's inverse,
//! and `integration/test_undo_sequences.py` tries the changes in `integration/undoable/`.

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, OnceLock};

use include_dir::{Dir, include_dir};
use serde::Deserialize;

use super::condition::Condition;
use crate::catalog::{self, Op, Path, Pattern};
use crate::recipes::format::param_test::ParamTest;
use crate::recipes::format::resource_type::{Read, ResourceType};
use crate::value::Value;
use crate::wire::Params;

pub static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/catalog/inverses");

#[expect(clippy::expect_used, reason = "the file is built in, and a test reads it")]
pub static COMMON: LazyLock<Common> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../catalog/inverses/_common.toml")).expect("_common.toml is well formed")
});

/// `_common.toml`, which explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Common {
    pub(super) deleting: Pattern,
    pub(super) deleting_less: Pattern,
    pub running: Pattern,
    pub admitting: Pattern,
    pub(super) delete_with: Params,
    pub(super) drifting: Pattern,
    pub(super) settling: Pattern,
    pub(super) automatic_tags: Pattern,
    pub(super) acting: Pattern,
    pub(super) replacing: Pattern,
    pub(super) kept_apart: Pattern,
    pub(super) counter: Pattern,
    pub(super) needed: Pattern,
    pub(super) answered_as: BTreeMap<String, Vec<String>>,
    pub(super) renaming: Pattern,
    pub(super) hastening: Pattern,
    pub(super) hidden: Pattern,
    pub(super) free_text: Pattern,
    pub(super) lasting: Vec<Lasting>,
    pub(super) stale: Pattern,
    pub(super) one_way: Pattern,
    pub(super) guarding: Pattern,
    pub data: Pattern,
    pub busy: Pattern,
    pub depended_on: Pattern,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Lasting {
    pub operations: Pattern,
    pub when: ParamTest,
    pub lost: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Inverses {
    /// Operations that only prepare a later call, or throw such a draft away. They are not listed as changes.
    pub drafts: Vec<String>,
    /// Operations whose derived inverse would be wrong, each with the reason that a card gives.
    pub never: BTreeMap<String, String>,
    /// Operations whose derived inverse leaves something, each with what that is.
    pub partly: BTreeMap<String, String>,
    /// By the name of a type in the service's recipe.
    pub resources: BTreeMap<String, ResourceSpec>,
    pub settings: BTreeMap<String, SettingSpec>,
}

/// Its templates take the resource's `{name}`, `{given}`, `{arn}` and scope, and the state that its create left.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResourceSpec {
    /// In place of the derived call.
    pub delete: Option<CallSpec>,
    /// What deleting one does not take back.
    pub lost: Option<String>,
    /// The state in which that call leaves one that AWS never deletes.
    pub ended: Option<ParamTest>,
    /// The state in which AWS is deleting one, and may yet fail. An undo waits that out.
    pub deleting: Option<ParamTest>,
    /// Labels of its state that only a call changes, and those that change without one, whatever their names suggest.
    pub steady: Vec<String>,
    /// `tags` stands for all of its tags.
    pub drifts: Vec<String>,
    /// Labels of state that a new one lacks. Each counts only while its test of the state holds.
    pub marks: BTreeMap<String, ParamTest>,
    /// Settings that a new one lacks, each with its names. An entry that the undo does not remove is a later change.
    pub has: BTreeMap<String, Params>,
    /// The same for its data, for which its name must be typed.
    pub holds: BTreeMap<String, Params>,
}

/// Its templates take its names first. Those for an entry then take the item's fields, and `{item}`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SettingSpec {
    /// The calls that change it.
    pub by: Vec<Changer>,
    /// The first one's `absent` means that the resource is gone, and its `empty` that there are no entries. The others
    /// are made for each entry, and add to its item's fields.
    pub reads: Vec<Read>,
    /// The variable under which each answer, or each of its `item`s, has the entries. By default it is one.
    pub each: Option<String>,
    /// Which items count.
    pub when: Vec<Condition>,
    /// What tells one entry from another. With none there is one entry. Of items with one key, the last counts.
    pub key: String,
    /// `entries.rs` says how its members `_aside` and `_exact` are compared.
    pub value: Params,
    /// Each member of `value` is an entry of its own.
    pub spread: bool,
    pub pointer: Option<Pointer>,
    /// Passing states, each with the one that it leads to.
    pub means: BTreeMap<String, String>,
    /// What to put for an entry that was not there, where nothing removes one.
    pub defaults: Params,
    /// The keys of the entries that a new resource comes with.
    pub initial: Vec<String>,
    /// Made for each entry that differs, removals first. A call that is the same as an earlier one is left out.
    pub put: Vec<CallSpec>,
    /// An entry that differs cannot be put back if no call of these or of `put` is for it, and its card says so.
    pub remove: Vec<CallSpec>,
    /// An entry that is there must be removed before another is put in its place.
    pub replaced: bool,
    pub puts_first: bool,
    /// It must be put back before its resource can be deleted.
    pub attached: bool,
}

/// One more entry, whose value is the key of the item that passes `when`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pointer {
    pub key: String,
    pub when: Vec<Condition>,
    /// It is of the entry that hides the others, and the resource's other settings are that entry's. It is never put
    /// back, and once somebody else has moved it nothing is.
    #[serde(default)]
    pub is_newest: bool,
}

/// Its templates take the call's parameters, and `{target}`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Changer {
    pub operations: Vec<String>,
    pub when: Vec<Condition>,
    /// The type of the targets whose setting it changes. By default it is the first one that is acted on.
    pub on: Option<String>,
    /// The setting is listed under the whole that its target is a part of.
    pub on_whole: bool,
    /// The call changes one setting for each item of this variable. Templates take its fields too, and `{item}`.
    pub each: Option<String>,
    /// Gives templates `{found}`: its first item that passes `found`.
    pub finds: Option<Read>,
    pub found: Vec<Condition>,
    /// What the setting's reads and calls need in order to name it.
    pub names: Params,
    /// The keys of the only entries that it can change: one, a map that has them, or a list of those.
    pub keys: Option<Value>,
    /// Each of the call's members but these is such a key too.
    pub members_but: Option<Vec<String>>,
    /// It may make its resource, which an undo then deletes. Otherwise the setting stands for whatever it makes.
    pub makes: bool,
    /// In place of the read before it.
    pub replaces: Option<Replaces>,
    /// In place of the read after it: it removes the entries under `keys`, or else all,
    pub removes: bool,
    /// or it leaves these,
    pub leaves: Vec<Leaf>,
    /// or these, whose templates take `{answer}` too.
    pub answers: Vec<Leaf>,
    /// Reads for `losses` alone, which take their fields as `{asked}`. They are made only for a card or a rule.
    pub asks: Vec<Read>,
    pub losses: Vec<Loss>,
}

/// An entry whose value is not read, so that it cannot be put back.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replaces {
    pub key: String,
    /// Says by `absent` that it is not there. It should be one that the rules need anyway.
    pub read: Option<Read>,
}

/// An entry as a call leaves it. With no `value` it is removed.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Leaf {
    /// One for each item here that has no other value under one of the setting's names.
    pub each: Option<Path>,
    pub when: Vec<Condition>,
    /// By default, the setting's.
    pub key: Option<String>,
    pub value: Option<Value>,
    /// In place of `value`: the setting's own, for an item that is as its read gives one.
    pub is_as_read: bool,
}

/// What putting it back does not restore. Its conditions take `{old}` too: the one entry, or else all.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Loss {
    pub why: String,
    #[serde(default)]
    pub when: Vec<Condition>,
    /// Nothing is put back.
    #[serde(default)]
    pub is_total: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CallSpec {
    /// With none, it says that the entry needs no call of its own.
    pub call: String,
    /// A member whose template cannot be filled is left out, as is one that the operation lacks. `"..."` adds a map's others.
    pub with: Params,
    pub when: Vec<Condition>,
    /// It is made only if none before it is.
    pub otherwise: bool,
}

pub fn inverses(service: &str) -> &'static Inverses {
    static ALL: LazyLock<HashMap<&str, OnceLock<Inverses>>> =
        LazyLock::new(|| catalog::names().map(|service| (service, OnceLock::new())).collect());
    static NONE: LazyLock<Inverses> = LazyLock::new(Inverses::default);
    // A test loads every file.
    ALL.get(service).map_or(&NONE, |kept| kept.get_or_init(|| load(service).unwrap_or_default()))
}

pub fn load(service: &str) -> Result<Inverses, String> {
    let text = FILES.get_file(format!("{service}.toml")).and_then(|file| file.contents_utf8());
    let mut file: toml::Table = toml::from_str(text.unwrap_or_default()).map_err(|error| error.to_string())?;
    file.get_mut("settings").and_then(toml::Value::as_table_mut).map_or(Ok(()), inherit)?;
    let mut inverses: Inverses = file.try_into().map_err(|error| error.to_string())?;
    for SettingSpec { by, reads, .. } in inverses.settings.values_mut() {
        let changers = by.iter_mut().flat_map(|Changer { finds, replaces, asks, .. }| {
            asks.iter_mut().chain(finds).chain(replaces.iter_mut().flat_map(|it| &mut it.read))
        });
        reads.iter_mut().chain(changers).try_for_each(|read| read.link(service))?;
    }
    Ok(inverses)
}

/// A setting that is `like` another has all of that one's keys but `by`. Its own lists and maps add to that one's.
fn inherit(settings: &mut toml::Table) -> Result<(), String> {
    let written = settings.clone();
    for setting in settings.iter_mut().filter_map(|(_, setting)| setting.as_table_mut()) {
        let Some(like) = setting.remove("like") else { continue };
        let base = like.as_str().and_then(|name| written.get(name)?.as_table());
        let mut all = base.cloned().ok_or_else(|| format!("there is no setting {like}"))?;
        all.remove("by");
        for (key, own) in std::mem::take(setting) {
            match (all.get_mut(&key), own) {
                (Some(toml::Value::Array(items)), toml::Value::Array(more)) => items.extend(more),
                (Some(toml::Value::Table(members)), toml::Value::Table(more)) => members.extend(more),
                (_, own) => drop(all.insert(key, own)),
            }
        }
        *setting = all;
    }
    Ok(())
}

pub fn resource_spec(kind: &ResourceType) -> Option<&'static ResourceSpec> {
    inverses(kind.service()).resources.get(kind.id.split_once(':')?.1)
}

impl CallSpec {
    pub fn op(&self, home: &str) -> Option<Op> {
        catalog::operation(&self.call).or_else(|| catalog::service(home)?.operation(&self.call))
    }
}

/// Whether it only prepares a later call, or throws such a draft away.
pub fn only_drafts(op: Op) -> bool {
    inverses(&op.service.name).drafts.contains(&op.model.name)
}
