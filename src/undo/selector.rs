//! Which changes are meant.

use std::collections::{HashMap, HashSet};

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

/// How many changes are held in memory at once, for a list or an undo. Each takes about 4 KB.
pub const MAX_CALLS: usize = if cfg!(test) { 3 } else { 200_000 };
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

    /// Oldest first: those that it picks, and the later ones that may stand in their way. `None` if those are over
    /// [`MAX_CALLS`].
    pub fn load(&self, view: &View<'_>, vault: &Vault) -> Result<Option<Vec<Recorded>>, StoreError> {
        let (mut all, mut named, mut made) = (Vec::new(), HashSet::new(), HashSet::new());
        // What a selected call wrote may be the only copy of the last thing of its type that was deleted.
        let mut last_deletes = HashMap::new();
        for record in changes::records(view, self.start()) {
            let record = record?;
            let is_selected = record.has_succeeded && self.picks(&record.origin);
            if !is_selected && all.is_empty() {
                continue;
            }
            let created = record.subjects.iter().filter(|it| is_selected && it.fate == Fate::Created);
            made.extend(created.map(|it| it.key.clone()));
            // One that has been undone is no longer in the way.
            let may_obstruct = record.has_succeeded && record.subjects.iter().any(|it| made.contains(&it.key));
            let edits = if is_selected || may_obstruct { record.edits(vault) } else { Edits::default() };
            if is_selected {
                let edited = edits.settings.iter().map(|it| &it.subject);
                let subjects = record.subjects.iter().chain(edited).chain(edits.resources.iter().map(|it| &it.subject));
                named.extend(subjects.map(|it| it.key.clone()));
            }
            let acts_on_named = record.subjects.iter().any(|it| it.is_acted_on() && named.contains(&it.key));
            if is_selected || acts_on_named || !edits.sensitive.is_empty() {
                let recoveries = record.backups.iter().filter_map(|it| Some((it.name.clone(), it.recovery(vault)?)));
                all.push(Recorded { recoveries: recoveries.collect(), ..Recorded::new(record, edits, is_selected) });
            } else {
                let deleted = record.subjects.iter().filter(|it| it.fate == Fate::Deleted);
                let kinds = HashSet::<&String>::from_iter(deleted.map(|it| &it.kind));
                last_deletes.extend(kinds.into_iter().map(|kind| (kind.clone(), record.clone())));
            }
            if all.len() > MAX_CALLS {
                return Ok(None);
            }
        }
        all.extend(last_deletes.into_values().map(|record| Recorded::new(record, Edits::default(), false)));
        all.sort_by_cached_key(|it| it.record.row());
        all.dedup_by_key(|it| it.record.row());
        Ok(Some(all))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::action::Ids;
    use crate::clock::Clock;
    use crate::store::testing::Disk;
    use crate::store::{Store, Table, sortable};

    pub struct History {
        pub store: Store,
        pub clock: Clock,
        pub vault: Vault,
    }

    impl History {
        /// Each call is an agent, and what it did to which queue.
        pub async fn of(calls: &[(&str, &str, &str)]) -> Self {
            let (clock, ids) = (Clock::default(), Ids::new().unwrap());
            let store = Disk::default().store(&clock).unwrap();
            for (agent, fate, name) in calls {
                clock.advance(jiff::SignedDuration::from_secs(1));
                let (sent, action) = (clock.now(), ids.next(clock.now()));
                let record = json!({
                    "action": action, "sent": sent, "agent": agent, "key": "k", "account": "1", "principal": "p",
                    "region": "r", "operation": "sqs:DeleteQueue", "allowed": { "rules": [] }, "has_succeeded": true,
                    "fingerprint": "", "subjects": [{ "key": name, "type": "sqs:queue", "name": name, "fate": fate }],
                });
                let (table, key) = (Table::<Value>::new("changes"), format!("{}/{action}", sortable(sent)));
                store.transact(move |tx| tx.put(&table, &key, &record)).await.unwrap();
            }
            Self { store, clock, vault: Vault::new(&[1; 32]) }
        }
    }

    /// The queues of the calls that an undo of the agent `mine` reads.
    async fn loaded(calls: &[(&str, &str, &str)]) -> Option<String> {
        let History { store, vault, .. } = History::of(calls).await;
        let selector = Selector { agent: Some("mine".into()), ..Selector::default() };
        let recorded = store.view(|view| selector.load(view, &vault)).unwrap()?;
        Some(recorded.iter().map(|it| it.record.subjects[0].name.as_str()).collect())
    }

    #[tokio::test]
    async fn an_undo_reads_only_the_later_calls_that_may_be_in_its_way() {
        let mut calls = vec![("other", "deleted", "x"), ("mine", "created", "a")];
        calls.extend([("other", "created", "b"), ("other", "entered", "a"), ("other", "deleted", "c")].repeat(5));
        calls.extend([("other", "deleted", "d"), ("other", "changed", "a"), ("other", "changed", "e")]);
        assert_eq!(loaded(&calls).await.unwrap(), "ada");
    }

    #[tokio::test]
    async fn an_undo_of_too_many_calls_is_not_read() {
        let calls = [("mine", "changed", "a"); MAX_CALLS + 1];
        assert_eq!((loaded(&calls[1..]).await, loaded(&calls).await), (Some("aaa".into()), None));
    }
}
