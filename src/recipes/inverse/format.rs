//! The format of `catalog/inverses/<service>.toml`.

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, OnceLock};

use include_dir::{Dir, include_dir};
use serde::Deserialize;

use crate::catalog::{self, Op, Path, Pattern};
use crate::recipes::format::param_test::ParamTest;
use crate::recipes::format::resource_type::{Read, ResourceType};
use crate::recipes::format::template::FieldTest;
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
    pub running: Pattern,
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

/// Its templates take its names first. Those for an entry then take the item's fields, or `{item}` for a plain value.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SettingSpec {
    /// The calls that change it.
    pub by: Vec<Changer>,
    /// The first one's `absent` means that the resource is gone, and its `empty` that there are no entries. The others
    /// are made for each item, and add to its fields.
    pub reads: Vec<Read>,
    /// Where each answer, or each of its `item`s, has the entries. By default it is one.
    pub each: Option<Path>,
    /// Fields that an item must have, or must not.
    pub only: FieldTest,
    pub except: FieldTest,
    /// What tells one entry from another. With none there is one entry.
    pub key: String,
    pub value: Params,
    /// Each member of `value` is an entry of its own.
    pub spread: bool,
    /// What to put for an entry that was not there, where nothing removes one.
    pub defaults: Params,
    /// These take `{key}` and `{value}`, and the value's members. With `spread`, one that takes `{values}` or `{keys}`
    /// is made once for all entries, and `{all}` has the unchanged ones too.
    pub put: Vec<CallSpec>,
    pub remove: Vec<CallSpec>,
    /// An entry that is there must be removed before another is put in its place.
    pub replaced: bool,
    /// It must be put back before its resource can be deleted.
    pub attached: bool,
}

/// Its templates take the call's parameters.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Changer {
    pub operations: Vec<String>,
    pub when: Option<ParamTest>,
    pub unless: Option<ParamTest>,
    /// The call changes one setting for each item here. Templates take its fields too, or `{item}`.
    pub each: Option<Path>,
    pub names: Params,
    /// The keys of the only entries that it can change: a list, or a map that has them.
    pub keys: Option<Value>,
    /// What putting it back does not restore.
    pub lost: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CallSpec {
    pub call: String,
    /// A member whose template cannot be filled is left out, as is one that the operation lacks. `"..."` adds a map's.
    pub with: Params,
    pub only: FieldTest,
    pub except: FieldTest,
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
    let mut inverses: Inverses = toml::from_str(text.unwrap_or_default()).map_err(|error| error.to_string())?;
    inverses.settings.values_mut().flat_map(|it| &mut it.reads).try_for_each(|read| read.link(service))?;
    Ok(inverses)
}

pub fn resource_spec(kind: &ResourceType) -> Option<&'static ResourceSpec> {
    inverses(kind.service()).resources.get(kind.id.split_once(':')?.1)
}

impl CallSpec {
    pub fn op(&self, home: &str) -> Option<Op> {
        catalog::operation(&self.call).or_else(|| catalog::service(home)?.operation(&self.call))
    }
}
