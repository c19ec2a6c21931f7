//! What each released change did, kept for a while so that it can be listed and undone.

use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::aws_backup::AwsBackup;
use super::case::Keeps;
use super::ledger::plans::{APPROVED, key as plan_key};
use super::ledger::unless_bad;
use super::{Action, ActionId, grant};
use crate::catalog::{self, Class};
use crate::clock::later;
use crate::facts::{Change, Estimate, Particulars, Reversal, Role, STACK};
use crate::recipes::{Edits, Fate, Subject};
use crate::rules::Verdict;
use crate::store::{Expected, StoreError, Table, Tx, View, sortable};
use crate::vault::{Sealed, Vault};
use crate::{cost, stacks};

/// Who made a call, and who allowed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub action: ActionId,
    pub sent: Timestamp,
    pub agent: String,
    /// The agent key, which may stand for a session of `principal`.
    pub key: String,
    pub account: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account_name: String,
    pub principal: String,
    pub region: String,
    pub operation: String,
    pub allowed: Allowed,
    /// It is in the class `execute`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub executes: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Allowed {
    Rules(Vec<String>),
    /// By these operators. There are none for a call that continued an approved one.
    Approval(Vec<String>),
    Grant {
        id: ActionId,
        by: String,
    },
    Plan {
        id: ActionId,
        by: Vec<String>,
    },
}

/// A call that made, changed or deleted a resource.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangeRecord {
    #[serde(flatten)]
    pub origin: Origin,
    /// Until then it is out, or its outcome is unknown.
    pub has_succeeded: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Estimate>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reversal: Option<Reversal>,
    pub subjects: Vec<Subject>,
    /// How many resources `cost` is for. An undo may have taken some out of `subjects`.
    #[serde(default)]
    pub priced: usize,
    /// What it had CloudFormation add, change and delete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Change>,
    /// There may be more of those.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unlisted: bool,
    /// The complete ones of what it deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backups: Vec<AwsBackup>,
    /// What `edits` is sealed for.
    fingerprint: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    edits: Option<Sealed>,
}

/// Calls of one kind that only sent something, ran something or worked inside a resource.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tally {
    /// Of the first.
    #[serde(flatten)]
    pub origin: Origin,
    /// The type and name of the first thing that they act on, or of the whole that it is a part of.
    pub subject: Option<(String, String)>,
    /// They may start a standing charge.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_costly: bool,
    #[serde(skip)]
    pub count: u64,
    #[serde(skip)]
    pub last: Timestamp,
}

/// What goes into a change's record when it is released.
pub struct Draft {
    pub subjects: Vec<Subject>,
    pub edits: Option<Sealed>,
    /// For a costly call, in case its facts have no estimate.
    pub cost: Option<Estimate>,
}

/// By `time/action`, in the order in which they were sent.
const RECORDS: Table<ChangeRecord> = Table::new("changes");
/// By `minute/hash`. The count is apart, since every such call rewrites it.
const TALLIES: Table<Tally> = Table::new("tallies");
const COUNTS: Table<(u64, i64)> = Table::new("tally-counts");

/// Before the call is sent, so that a crash cannot lose what it replaces.
pub(super) fn begin(tx: &mut Tx<'_>, action: &Action, draft: Draft) -> Result<(), StoreError> {
    let Some(origin) = Origin::of(&tx.view(), action)? else { return Ok(()) };
    let facts = action.case.facts.as_ref();
    let inspection = facts.and_then(|it| it.inspection.as_ref());
    let is_preview = inspection.is_some() && catalog::operation(&origin.operation).is_some_and(stacks::previews);
    let inspection = inspection.filter(|_| !is_preview);
    let mut record = ChangeRecord {
        origin,
        has_succeeded: false,
        cost: facts.and_then(|it| it.cost.clone()).or(draft.cost).filter(|_| !is_preview),
        reversal: facts.and_then(|it| it.reversal.clone()),
        subjects: draft.subjects,
        priced: 0,
        members: inspection.iter().flat_map(|it| &it.changes).map(as_member).collect(),
        has_unlisted: inspection.is_some_and(|it| it.unlisted.is_some()),
        backups: action.backups.iter().filter(|it| it.is_complete()).cloned().collect(),
        fingerprint: action.fingerprint.clone(),
        edits: draft.edits,
    };
    if inspection.is_some() {
        lay_on_stack(&mut record.subjects);
    }
    tx.put(&RECORDS, &record.row(), &record)
}

fn as_member(change: &Change) -> Change {
    let Particulars { physical_id, retained, replaced, .. } = change.particulars.clone();
    Change { particulars: Particulars { physical_id, retained, replaced, ..Particulars::default() }, ..change.clone() }
}

/// A deployment changes its stack, whether it names that or a change set. The rest is told by the stack's members.
fn lay_on_stack(subjects: &mut [Subject]) {
    let Some(own) = subjects.iter().position(|it| it.kind == STACK) else { return };
    for (at, subject) in subjects.iter_mut().enumerate() {
        match subject.fate {
            Fate::Entered if at == own => subject.fate = Fate::Changed,
            Fate::Changed | Fate::Deleted if at != own => subject.fate = Fate::Entered,
            _ => {}
        }
    }
}

pub(super) fn expect_record(expected: &mut Expected, action: &Action) {
    let flight = action.flight.iter().filter(|flight| flight.keeps == Keeps::Record);
    flight.for_each(|flight| expected.row(&RECORDS, &row(flight.sent, action.id)));
}

/// For a call that has succeeded.
pub(super) fn confirm(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    let Some(flight) = action.flight.as_ref() else { return Ok(()) };
    match flight.keeps {
        Keeps::Nothing => Ok(()),
        Keeps::Count => count(tx, action, flight.sent),
        Keeps::Record => match unless_bad(tx.view().get(&RECORDS, &row(flight.sent, action.id)))? {
            Some(record) => tx.put(&RECORDS, &record.row(), &ChangeRecord { has_succeeded: true, ..record }),
            None => Ok(()),
        },
    }
}

/// For a call that has failed, or had no effect.
pub(super) fn cancel(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    let flight = action.flight.as_ref().filter(|flight| flight.keeps == Keeps::Record);
    flight.map_or(Ok(()), |flight| tx.remove(&RECORDS, &row(flight.sent, action.id)))
}

/// Amends the record of a call that is out or has just been settled, with what was seen after it.
pub fn complete(
    tx: &mut Tx<'_>,
    vault: &Vault,
    action: &Action,
    add: impl FnOnce(&mut Edits),
) -> Result<(), StoreError> {
    let Some(flight) = action.flight.as_ref().filter(|flight| flight.keeps == Keeps::Record) else { return Ok(()) };
    amend(tx, vault, &row(flight.sent, action.id), |subjects, edits| {
        add(edits);
        for made in edits.resources.iter().filter(|it| it.is_create()).map(|it| &it.subject) {
            subjects.retain(|it| !it.is_same_as(made));
            subjects.push(made.clone());
        }
    })
}

/// A record that is left with nothing that it acted on goes.
pub fn amend(
    tx: &mut Tx<'_>,
    vault: &Vault,
    row: &str,
    change: impl FnOnce(&mut Vec<Subject>, &mut Edits),
) -> Result<(), StoreError> {
    let Some(mut record) = unless_bad(tx.view().get(&RECORDS, row))? else { return Ok(()) };
    let (mut edits, acts) = (record.edits(vault), |subjects: &[Subject]| subjects.iter().any(Subject::is_acted_on));
    let did_act = acts(&record.subjects) || !edits.is_empty();
    change(&mut record.subjects, &mut edits);
    record.reversal = edits.answered_reversal().or(record.reversal);
    record.priced = record.priced.max(record.payers().count());
    if did_act && !acts(&record.subjects) && edits.is_empty() {
        return tx.remove(&RECORDS, row);
    }
    record.edits = (!edits.is_empty()).then(|| vault.seal(&record.fingerprint, &edits)).transpose()?;
    tx.put(&RECORDS, row, &record)
}

/// Those of calls that were sent at `since` or later, oldest first.
pub fn records<'a>(
    view: &View<'a>,
    since: Timestamp,
) -> impl Iterator<Item = Result<ChangeRecord, StoreError>> + use<'a> {
    view.iter(&RECORDS, &sortable(since)).map(|row| row.map(|(_, record)| record))
}

/// One for each kind of call. Of the minute that `since` is in, all calls count if the last of them does.
pub fn tallies(view: &View<'_>, since: Timestamp) -> Result<Vec<Tally>, StoreError> {
    let mut kinds = IndexMap::<String, (String, u64, i64)>::new();
    for row in view.iter(&COUNTS, &minute(since)) {
        let (key, (count, last)) = row?;
        let Some((_, kind)) = key.split_once('/').filter(|_| last >= since.as_millisecond()) else { continue };
        match kinds.get_mut(kind) {
            Some((_, sum, latest)) => (*sum, *latest) = (sum.saturating_add(count), last),
            None => drop(kinds.insert(kind.to_owned(), (key, count, last))),
        }
    }
    let each = kinds.into_values().map(|(first, count, last)| {
        let last = Timestamp::from_millisecond(last).unwrap_or_default();
        Ok(unless_bad(view.get(&TALLIES, &first))?.map(|tally| Tally { count, last, ..tally }))
    });
    each.filter_map(Result::transpose).collect()
}

pub fn any_outdated(view: &View<'_>, lifetime: SignedDuration) -> Result<bool, StoreError> {
    let end = oldest_kept(view.now(), lifetime);
    Ok(!view.keys(&RECORDS, "", &end, 1)?.is_empty() || !view.keys(&TALLIES, "", &end, 1)?.is_empty())
}

/// Deletes up to `limit` rows of each kind that are older than `lifetime`.
pub fn sweep(tx: &mut Tx<'_>, lifetime: SignedDuration, limit: usize) -> Result<(), StoreError> {
    let end = oldest_kept(tx.now(), lifetime);
    tx.view().keys(&RECORDS, "", &end, limit)?.iter().try_for_each(|key| tx.remove(&RECORDS, key))?;
    let tallies = tx.view().keys(&TALLIES, "", &end, limit)?;
    tallies.iter().try_for_each(|key| tx.remove(&TALLIES, key).and_then(|()| tx.remove(&COUNTS, key)))
}

/// Rows go a minute's at a time, unless none is to be kept.
fn oldest_kept(now: Timestamp, lifetime: SignedDuration) -> String {
    if lifetime.is_zero() { sortable(now) } else { minute(later(now, -lifetime)) }
}

fn count(tx: &mut Tx<'_>, action: &Action, sent: Timestamp) -> Result<(), StoreError> {
    let (case, flight) = (&action.case, action.flight.as_ref());
    let subject = case.targets().iter().find(|it| it.role == Role::Subject);
    let subject = subject.map(|it| Subject::whole_of(&it.kind, &it.name).unwrap_or((&it.kind, &it.name)));
    let authority = flight.and_then(|it| it.plan.map(|used| used.plan).or(it.grant));
    let authority = authority.or(action.approvals.first().map(|_| action.id));
    let (name, authority) = (subject.map_or("", |it| it.1), authority.as_ref().map_or("", ActionId::as_str));
    let parts = [&case.agent, &case.account, &case.region, &*case.operation, name, authority];
    let parts = parts.into_iter().chain(case.decision.rules.iter().map(String::as_str));
    let hash = parts.fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize();
    let key = format!("{}/{}", minute(sent), hex::encode(hash.split_at(8).0));
    let earlier = unless_bad(tx.view().get(&COUNTS, &key))?;
    if let Some(origin) = earlier.is_none().then(|| Origin::of(&tx.view(), action)).transpose()?.flatten() {
        let subject = subject.map(|(kind, name)| (kind.to_owned(), name.to_owned()));
        let is_costly = match case.facts.as_ref().and_then(|it| it.cost.as_ref()) {
            Some(cost) => cost.dollars() > 0,
            None => case.call().is_some_and(|call| cost::is_costly(&call)),
        };
        tx.put(&TALLIES, &key, &Tally { origin, subject, is_costly, count: 0, last: sent })?;
    }
    let (count, last) = earlier.unwrap_or_default();
    tx.put(&COUNTS, &key, &(count.saturating_add(1), last.max(sent.as_millisecond())))
}

fn row(sent: Timestamp, action: ActionId) -> String {
    format!("{}/{action}", sortable(sent))
}

fn minute(time: Timestamp) -> String {
    sortable(Timestamp::from_second(time.as_second().max(0) / 60 * 60).unwrap_or_default())
}

impl ChangeRecord {
    pub fn row(&self) -> String {
        row(self.origin.sent, self.origin.action)
    }

    /// The resources that share `cost`: the first that it made, or else changed, and the others of that type.
    pub fn payers(&self) -> impl Iterator<Item = &Subject> {
        let first_with = |fate| self.subjects.iter().find(|it| it.fate == fate);
        let first = first_with(Fate::Created).or_else(|| first_with(Fate::Changed));
        self.subjects
            .iter()
            .filter(move |it| first.is_some_and(|first| (first.fate, &first.kind) == (it.fate, &it.kind)))
    }

    pub fn backup_of(&self, subject: &Subject) -> Option<&AwsBackup> {
        self.backups.iter().find(|it| it.offer.key == subject.key)
    }

    /// There are none if they cannot be opened.
    pub fn edits(&self, vault: &Vault) -> Edits {
        self.edits.as_ref().and_then(|sealed| vault.open(&self.fingerprint, sealed).ok()).unwrap_or_default()
    }
}

impl Origin {
    /// `None` for an action that is not out.
    pub fn of(view: &View<'_>, action: &Action) -> Result<Option<Self>, StoreError> {
        let (case, Some(flight)) = (&action.case, &action.flight) else { return Ok(None) };
        let approvers = || action.approvals.iter().map(|it| it.operator.clone()).collect();
        let allowed = match (flight.plan.filter(|_| action.approvals.is_empty()), flight.grant) {
            (Some(used), _) => {
                let plan = unless_bad(view.recall(&APPROVED, &plan_key(&case.agent, used.plan)))?;
                Allowed::Plan { id: used.plan, by: plan.map(|it| it.by).unwrap_or_default() }
            }
            (_, Some(id)) => Allowed::Grant { id, by: grant::giver(view, &case.agent, id)?.unwrap_or_default() },
            _ if case.decision.verdict == Verdict::Permit => Allowed::Rules(case.decision.rules.clone()),
            _ => Allowed::Approval(approvers()),
        };
        Ok(Some(Self {
            action: action.id,
            sent: flight.sent,
            agent: case.agent.clone(),
            key: action.key.clone(),
            account: case.account.clone(),
            account_name: case.account_name.clone(),
            principal: case.principal.clone(),
            region: case.region.clone(),
            operation: case.operation.to_string(),
            allowed,
            executes: case.classes.contains(Class::Execute),
        }))
    }

    pub fn plan(&self) -> Option<ActionId> {
        if let Allowed::Plan { id, .. } = self.allowed { Some(id) } else { None }
    }
}

impl Draft {
    /// Whether the call is worth a record of its own, and not only a count.
    pub fn is_needed(subjects: &[Subject], edits: &Edits, may_create: bool) -> bool {
        may_create || !edits.is_empty() || subjects.iter().any(|it| matches!(it.fate, Fate::Changed | Fate::Deleted))
    }
}
