//! The format of `catalog/backups.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::recipes::format::embedded;
use crate::recipes::format::resource_type::Read;
use crate::recipes::format::template::{self, FieldTest, Variables};
use crate::recipes::inverse::fill::{self, variables};
use crate::recipes::inverse::format::CallSpec;
use crate::recipes::lookup::failure::Failure;
use crate::recipes::lookup::reads::LookupRunner;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::Params;

/// By type. A test loads the file.
pub static SPECS: LazyLock<BTreeMap<String, BackupSpec>> = LazyLock::new(|| load().unwrap_or_default());

/// Its templates take the resource's fields, its `{name}` and `{tags}`, and the backup's name as `{backup}`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BackupSpec {
    /// The operation that deletes the resource.
    pub before: String,
    pub source: Finder,
    /// Fields that the resource must have, or must not, for AWS to take a backup.
    pub only: FieldTest,
    pub except: FieldTest,
    /// What the resource shows while a backup of it is taken.
    pub busy: FieldTest,
    /// Where its reads list its tags.
    pub tags: String,
    /// It takes `{backup_tags}` too.
    pub take: CallSpec,
    pub backup: Finder,
    /// Operations that delete a backup which has no tags, each with the member that has its id.
    pub deleted_by: BTreeMap<String, String>,
    /// These take `{backup_id}` too.
    pub restore: CallSpec,
    /// More members for that call, each under its own `when`.
    pub restore_also: Vec<CallSpec>,
    /// The calls to make once the resource is back.
    pub then: Vec<CallSpec>,
    /// In place of `source`, for what comes back under another name.
    pub restored: Option<Finder>,
    /// What a restore does not bring back, in the words of the card.
    pub lost: Vec<String>,
    /// By a field that the resource may have.
    pub lost_if: BTreeMap<String, String>,
}

/// How to read a resource or its backup, and how far AWS is with it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Finder {
    /// By default, the first one in the type's recipe.
    pub read: Option<Read>,
    /// Which of the read's items count.
    only: FieldTest,
    except: FieldTest,
    /// This and the next two are templates over an item's fields.
    id: Option<String>,
    status: String,
    progress: Option<String>,
    /// The statuses that mean each [`Stage`]. Any other means that it is still coming.
    complete: Vec<String>,
    failed: Vec<String>,
    going: Vec<String>,
}

pub struct Seen {
    pub id: Option<String>,
    pub stage: Stage,
    /// In AWS's words, with its progress.
    pub status: String,
    pub(super) fields: Params,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Coming,
    Complete,
    Failed,
    Going,
}

pub fn load() -> Result<BTreeMap<String, BackupSpec>, String> {
    let text = include_str!("../../../../catalog/backups.toml");
    let mut specs: BTreeMap<String, BackupSpec> = toml::from_str(text).map_err(|error| error.to_string())?;
    for (kind, spec) in &mut specs {
        let finders = [&mut spec.source, &mut spec.backup].into_iter().chain(&mut spec.restored);
        finders.flat_map(|finder| &mut finder.read).try_for_each(|read| read.link(service_of(kind)))?;
    }
    Ok(specs)
}

pub fn spec(kind: &str) -> Result<&'static BackupSpec, Failure> {
    SPECS.get(kind).ok_or_else(|| Failure::unfit(format!("this version of Countersign knows no backup of {kind}")))
}

pub fn service_of(kind: &str) -> &str {
    kind.split(':').next().unwrap_or_default()
}

impl Finder {
    pub async fn find(
        &self,
        reader: &impl Reader,
        (kind, region): (&str, &str),
        names: &Params,
    ) -> Result<Vec<Seen>, Failure> {
        let read = self.read.as_ref().or(embedded::kind("", kind).reads.first());
        let read = read.ok_or_else(|| Failure::unfit(format!("no recipe reads {kind}")))?;
        let params = fill::params(&read.with, &variables(&[names]));
        let items = LookupRunner::new(reader).ask(read, region, params).await?.unwrap_or_default();
        Ok(items.into_iter().filter_map(|item| self.see(without_blanks(item), names)).collect())
    }

    fn see(&self, fields: Params, names: &Params) -> Option<Seen> {
        let (id, stage, status) = {
            let layers = [names, &fields];
            let variables = variables(&layers);
            if !is_wanted(&self.only, &self.except, &variables) {
                return None;
            }
            let text = |template: &String| template::text(template, &variables);
            let status = text(&self.status).unwrap_or_default();
            let stages =
                [(&self.complete, Stage::Complete), (&self.failed, Stage::Failed), (&self.going, Stage::Going)];
            let stage = stages.iter().find(|(words, _)| words.contains(&status)).map_or(Stage::Coming, |it| it.1);
            let progress = self.progress.as_ref().and_then(text).map(|it| format!(", {it}")).unwrap_or_default();
            (self.id.as_ref().and_then(text), stage, status + &progress)
        };
        Some(Seen { id, stage, status, fields })
    }
}

/// AWS gives some settings that are not set as empty, and would refuse them so.
fn without_blanks(fields: Params) -> Params {
    let kept = fields.into_iter().filter_map(|(name, value)| {
        let value = match value {
            Value::Object(inner) => Some(without_blanks(inner)).filter(|it| !it.is_empty())?.into(),
            Value::Array(items) if items.is_empty() => return None,
            Value::String(text) if text.is_empty() => return None,
            value => value,
        };
        Some((name, value))
    });
    kept.collect()
}

/// Whether the fields pass `only`, and none passes its part of `except`.
pub fn is_wanted(only: &FieldTest, except: &FieldTest, variables: Variables<'_>) -> bool {
    let passes = |test: &FieldTest| template::passes(test, variables, variables) == Some(true);
    passes(only) && !except.iter().any(|(label, values)| passes(&[(label.clone(), values.clone())].into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog;

    #[test]
    fn the_file_names_only_what_each_service_has() {
        let specs = load().unwrap();
        assert!(!specs.is_empty());
        for (kind, spec) in &specs {
            let service = catalog::service(service_of(kind)).unwrap();
            assert!(embedded::kind("", kind).destroyed_by.contains(&spec.before), "{kind}");
            let calls = [&spec.take, &spec.restore].into_iter().chain(&spec.then).map(|it| (&it.call, &it.with));
            let reads = [&spec.backup].into_iter().chain(&spec.restored).flat_map(|it| &it.read);
            let also = spec.restore_also.iter().map(|it| (&spec.restore.call, &it.with));
            let members = calls.chain(also).chain(reads.map(|it| (&it.call, &it.with)));
            let members = members.flat_map(|(call, with)| with.keys().map(move |member| (call, member)));
            for (call, member) in members.chain(&spec.deleted_by) {
                let op = service.operation(call).unwrap_or_else(|| panic!("{kind}: {call}"));
                assert!(op.input().iter().any(|it| it.name == *member), "{kind}: {call} {member}");
            }
        }
    }
}
