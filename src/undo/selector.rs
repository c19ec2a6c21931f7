//! Which changes are meant.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::action::ActionId;
use crate::action::changes::{self, ChangeRecord, Origin, Tally};
use crate::clock::later;
use crate::recipes::{Edits, Fate, Recovery, Subject};
use crate::store::{StoreError, View};
use crate::vault::Vault;

/// A change must pass each part that is given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selector {
    /// Of calls, or of the plans that released them.
    pub ids: Vec<ActionId>,
    pub agent: Option<String>,
    /// A name or an id.
    pub account: Option<String>,
    pub since: Option<Timestamp>,
    pub plan: Option<ActionId>,
}

/// A change that succeeded, decrypted.
pub struct Recorded {
    pub record: ChangeRecord,
    pub edits: Edits,
    /// By the name of each of its backups.
    pub recoveries: Vec<(String, Recovery)>,
    pub is_selected: bool,
}

/// Allows for a clock that was set back a little.
const CLOCK_SLACK: jiff::SignedDuration = jiff::SignedDuration::from_mins(1);

/// The texts that their plans marked so.
pub fn sensitive(recorded: &[Recorded]) -> impl Iterator<Item = &String> {
    recorded.iter().flat_map(|it| &it.edits.sensitive)
}

impl Recorded {
    /// Many are held at once, and their lists have room for four items where most have one.
    pub fn new(mut record: ChangeRecord, mut edits: Edits, is_selected: bool) -> Self {
        record.subjects.shrink_to_fit();
        edits.settings.shrink_to_fit();
        edits.resources.shrink_to_fit();
        Self { record, edits, recoveries: Vec::new(), is_selected }
    }

    /// Whether what the call did to it was to settings that are as they were, such as after an undo.
    pub fn is_void_for(&self, subject: &Subject) -> bool {
        let mut own = self.edits.settings.iter().filter(|edit| edit.subject.key == subject.key).peekable();
        subject.fate != Fate::Created && own.peek().is_some() && own.all(|edit| edit.is_void())
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
            && self.agent.is_none()
            && self.account.is_none()
            && self.since.is_none()
            && self.plan.is_none()
    }

    pub fn picks(&self, origin: &Origin) -> bool {
        let is_named = |id: &ActionId| *id == origin.action || Some(*id) == origin.plan();
        (self.ids.is_empty() || self.ids.iter().any(is_named))
            && self.agent.as_ref().is_none_or(|agent| *agent == origin.agent)
            && self.account.as_ref().is_none_or(|it| [&origin.account, &origin.account_name].contains(&it))
            && self.since.is_none_or(|since| origin.sent >= since)
            && self.plan.is_none_or(|plan| Some(plan) == origin.plan())
    }

    /// One that began too early counts if it went on.
    pub fn picks_tally(&self, tally: &Tally) -> bool {
        self.picks(&Origin { sent: tally.last, ..tally.origin.clone() })
    }

    /// Nothing that it picks was sent before this.
    pub fn start(&self) -> Timestamp {
        let by_id = self.ids.iter().min().into_iter().chain(&self.plan).map(|id| later(id.made(), -CLOCK_SLACK));
        by_id.chain(self.since).max().unwrap_or_default().max(Timestamp::UNIX_EPOCH)
    }

    /// Oldest first: those that it picks, and all later ones, which may stand in their way.
    pub fn load(&self, view: &View<'_>, vault: &Vault) -> Result<Vec<Recorded>, StoreError> {
        let (mut all, mut made) = (Vec::new(), HashSet::new());
        for record in changes::records(view, self.start()) {
            let record = record?;
            let is_selected = record.has_succeeded && self.picks(&record.origin);
            if is_selected || !all.is_empty() {
                let created = record.subjects.iter().filter(|it| is_selected && it.fate == Fate::Created);
                made.extend(created.map(|it| it.key.clone()));
                // One that has been undone is no longer in the way.
                let may_obstruct = record.has_succeeded && record.subjects.iter().any(|it| made.contains(&it.key));
                let edits = if is_selected || may_obstruct { record.edits(vault) } else { Edits::default() };
                let recoveries = record.backups.iter().filter_map(|it| Some((it.name.clone(), it.recovery(vault)?)));
                all.push(Recorded { recoveries: recoveries.collect(), ..Recorded::new(record, edits, is_selected) });
            }
        }
        Ok(all)
    }
}
