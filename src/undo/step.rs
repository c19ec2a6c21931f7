//! One step of an undo, and whether it is still to be done.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::action::changes;
use crate::catalog;
use crate::facts::{Difference, Effect};
use crate::recipes::{
    Entries, Masks, Presence, Reader, Recovery, ResourceEdit, Setting, Snapshot, Subject, differing, same,
};
use crate::store::{StoreError, Tx};
use crate::vault::Vault;
use crate::wire::{Call, Params};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// `sqs:queue jobs`, or `the tags of sqs:queue jobs`.
    pub title: String,
    pub effect: Effect,
    pub subject: Subject,
    /// The agent key of the call that it undoes.
    pub key: String,
    /// Each with its operation and region.
    pub(super) calls: Vec<(String, String, Params)>,
    pub(super) work: Work,
    /// For a delete: the keys of the new resources that stay if its own does.
    #[serde(default)]
    pub uses: Vec<String>,
    /// What it does not bring back.
    pub lost: Vec<String>,
    /// Why the approver must type its name.
    pub holds: Option<String>,
    /// Why it makes no call.
    pub left_out: Option<String>,
    /// How its resource is no longer as the call left it, masked.
    pub differences: Vec<Difference>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Work {
    Nothing,
    Restore(Box<Restore>),
    Delete(Box<Delete>),
    Recover(Box<Recover>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Recover {
    pub recovery: Recovery,
    /// Of the record of its delete.
    pub row: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Restore {
    pub setting: Setting,
    /// The entries to put back, as the calls left them and as they were.
    pub keys: Vec<String>,
    pub left: Entries,
    pub wanted: Entries,
    /// The row of each record that it settles, with the position of an edit and the key of an entry.
    pub edits: Vec<(String, usize, String)>,
    /// It removes an object's versions in order to uncover an earlier one.
    #[serde(default)]
    pub uncovers: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Delete {
    pub resource: ResourceEdit,
    /// As its card was made. Earlier steps may change the fields in `excused`, and remove entries.
    pub seen: Snapshot,
    pub excused: Vec<String>,
    pub settings: Vec<(Setting, Entries)>,
    /// Of each record that has it or a part of it.
    pub rows: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum Standing {
    /// It is as its card showed.
    Pending,
    Restored,
    /// It is deleted, and AWS may still be taking it down.
    Going,
    /// AWS is deleting it, and may yet fail.
    Deleting,
    /// In these words.
    Changed(String),
}

pub(super) const BARE: &str = "the version that it replaced is no longer there";

impl Step {
    pub(super) fn new(title: String, effect: Effect, subject: &Subject, key: &str) -> Self {
        let (calls, uses, lost, holds, left_out, differences) = Default::default();
        let (subject, key) = (subject.clone(), key.to_owned());
        Self { title, effect, subject, key, calls, work: Work::Nothing, uses, lost, holds, left_out, differences }
    }

    pub(super) fn with_calls(self, calls: Vec<Call>) -> Self {
        Self { calls: calls.into_iter().map(|it| (it.op.id().to_owned(), it.region, it.params)).collect(), ..self }
    }

    /// None for one that is left out.
    pub fn calls(&self) -> Vec<Call> {
        let calls = self.calls.iter().filter(|_| self.left_out.is_none());
        calls
            .filter_map(|(id, region, params)| Some(Call::new(catalog::operation(id)?, region, params.clone())))
            .collect()
    }

    #[must_use]
    pub fn leave_out(self, why: impl Into<String>) -> Self {
        Self { left_out: self.left_out.or(Some(why.into())), ..self }
    }

    /// It was found to be as it was before, so it needs no call.
    pub fn is_needless(&self) -> bool {
        self.calls.is_empty() && self.left_out.is_none()
    }

    /// For one that restores from a backup. That is followed through this, and not by its standing.
    pub fn recovery(&self) -> Option<&Recovery> {
        if let Work::Recover(it) = &self.work { Some(&it.recovery) } else { None }
    }

    /// It deletes something, and is not done before AWS is.
    pub fn is_followed(&self) -> bool {
        matches!(&self.work, Work::Delete(delete) if delete.resource.is_followed())
    }

    /// Reads its resource. The error says why that failed.
    pub async fn standing(&self, reader: &impl Reader, masks: &dyn Masks) -> Result<Standing, String> {
        let changed = |found: Vec<Difference>| {
            Standing::Changed(Vec::from_iter(found.iter().take(3).map(Difference::since)).join("; "))
        };
        match &self.work {
            Work::Nothing => Ok(Standing::Restored),
            Work::Recover(_) => Ok(Standing::Pending),
            Work::Restore(restore) => {
                let Restore { setting, keys, left, wanted, .. } = &**restore;
                let now = setting.read(reader).await?;
                let is_gone = now.is_none();
                let now = now.unwrap_or_default();
                if keys.iter().all(|key| setting.shows(key, now.get(key), wanted.get(key))) {
                    return Ok(Standing::Restored);
                }
                if let Some(key) = keys.iter().find(|key| !same(key, now.get(key), left.get(key))) {
                    return Ok(match is_gone {
                        true => Standing::Changed("it is gone".into()),
                        false => {
                            changed(setting.differences(&self.subject.name, key, [left.get(key), now.get(key)], masks))
                        }
                    });
                }
                if restore.is_bare(&now) {
                    return Ok(Standing::Changed(BARE.into()));
                }
                // A call that replaces a whole document has the other entries too.
                let is_same =
                    setting.calls(&now, &restore.applied_to(&now)).is_ok_and(|calls| are_same(&calls, &self.calls()));
                Ok(if is_same { Standing::Pending } else { Standing::Changed("another part of it has changed".into()) })
            }
            Work::Delete(delete) => {
                let now = match delete.resource.presence(reader).await? {
                    Presence::There(now) => now,
                    Presence::Deleting => return Ok(Standing::Deleting),
                    Presence::Going => return Ok(Standing::Going),
                    Presence::Gone | Presence::Replaced => return Ok(Standing::Restored),
                };
                let mut found = delete.seen.differences(&self.subject.name, &now, masks);
                found.retain(|it| !is_excused(it, &delete.excused));
                for (setting, seen) in &delete.settings {
                    let now = setting.read(reader).await?.unwrap_or_default();
                    let added =
                        differing(seen, &now).filter(|key| now.contains_key(key) && !delete.excused.contains(key));
                    found.extend(added.flat_map(|key| {
                        setting.differences(&self.subject.name, key, [seen.get(key), now.get(key)], masks)
                    }));
                }
                Ok(if found.is_empty() { Standing::Pending } else { changed(found) })
            }
        }
    }

    /// Takes what it has put back out of the records, so that it is no longer listed as a change.
    pub fn settle(&self, tx: &mut Tx<'_>, vault: &Vault) -> Result<(), StoreError> {
        match &self.work {
            Work::Nothing => Ok(()),
            Work::Recover(it) => {
                changes::amend(tx, vault, &it.row, |subjects, edits| edits.forget(&self.subject.key, subjects))
            }
            Work::Restore(restore) => restore.edits.chunk_by(|one, next| one.0 == next.0).try_for_each(|own| {
                let Some((row, ..)) = own.first() else { return Ok(()) };
                changes::amend(tx, vault, row, |_, edits| {
                    own.iter().for_each(|(_, index, key)| edits.restore(*index, key))
                })
            }),
            Work::Delete(delete) => delete.rows.iter().try_for_each(|row| {
                changes::amend(tx, vault, row, |subjects, edits| edits.forget(&self.subject.key, subjects))
            }),
        }
    }
}

impl Restore {
    /// The version that it would uncover has gone, as by a lifecycle rule, so it would leave nothing.
    pub(super) fn is_bare(&self, now: &Entries) -> bool {
        self.uncovers && self.applied_to(now).keys().all(|key| Some(&**key) == self.setting.newest())
    }

    pub(super) fn applied_to(&self, now: &Entries) -> Entries {
        let keys = HashSet::<_>::from_iter(&self.keys);
        let kept = now.iter().filter(|(key, _)| !keys.contains(key));
        kept.chain(&self.wanted).map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

/// Whether a difference is in a tag or a field that has one of these keys.
pub(super) fn is_excused(difference: &Difference, keys: &[String]) -> bool {
    let field = difference.field.strip_prefix("tag ").unwrap_or(&difference.field);
    keys.iter().any(|key| key == field)
}

fn are_same(one: &[Call], other: &[Call]) -> bool {
    let is_among =
        |call: &Call| other.iter().any(|it| it.op == call.op && differing(&it.params, &call.params).next().is_none());
    one.len() == other.len() && one.iter().all(is_among)
}
