//! Reads the selected changes, and lists them.

use std::collections::HashMap;

use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};

use super::format::{Authority, Calls, Cost, Later, Length, Listing, Resource};
use super::resource::{Differing, Undeletable, distinct};
use crate::action::changes::{self, ChangeRecord, Origin, Tally};
use crate::action::{self, State};
use crate::clock::later;
use crate::facts::{Reversal, Role};
use crate::recipes::{Edits, Fate, Masks, Subject, UNDO_CONVENTIONS};
use crate::store::{StoreError, View};
use crate::text::counted;
use crate::undo::net::net;
use crate::undo::selector::{MAX_CALLS, Recorded, Selector};
use crate::vault::Vault;
use crate::{catalog, stacks};

pub struct Selection {
    since: Timestamp,
    recorded: Vec<Recorded>,
    /// By the key of each resource that they act on: a later call on it that is not selected.
    later: HashMap<String, Option<Later>>,
    tallies: Vec<Tally>,
    unknown: Vec<Tally>,
    notes: Vec<String>,
}

/// A brief list has one entry for more like parts of one whole than this.
const FEW_PARTS: usize = 10;
const BRIEF_ROWS: usize = 20;
const BRIEF_ACTIONS: usize = 1000;

impl Selection {
    /// `lifetime` is how long changes are kept. It holds only the selected ones in memory.
    pub fn read(view: &View<'_>, vault: &Vault, asked: Selector, lifetime: SignedDuration) -> Result<Self, StoreError> {
        let oldest = later(view.now(), -lifetime).max(Timestamp::UNIX_EPOCH);
        let notes = Vec::from_iter((asked.start() < oldest || lifetime.is_zero()).then(|| horizon(lifetime)));
        let since = asked.since.map_or(oldest, |since| since.max(oldest));
        let selector = Selector { since: Some(since), ..asked.clone() };
        let mut tallies = changes::tallies(view, selector.start())?;
        tallies.retain(|tally| selector.picks_tally(tally));
        let (recorded, later, unknown) = (Vec::new(), HashMap::new(), unknown(view, &asked)?);
        let mut selection = Self { since, recorded, later, tallies, unknown, notes };
        let (mut room, mut rest) = (MAX_CALLS, None);
        for record in changes::records(view, selector.start()) {
            match record? {
                record if !record.has_succeeded => {}
                record if !selector.picks(&record.origin) => selection.note_later(record, vault),
                record if room > 0 => {
                    room -= 1;
                    selection.add(record, vault);
                }
                record => {
                    rest.get_or_insert(record.origin.sent);
                    selection.note_later(record, vault);
                }
            }
        }
        selection.notes.extend(rest.map(|rest| {
            format!("Only the first {MAX_CALLS} changes are listed. For the rest, ask again with `--since {rest}`.")
        }));
        Ok(selection)
    }

    fn add(&mut self, record: ChangeRecord, vault: &Vault) {
        let edits = record.edits(vault);
        let is_run = record.origin.executes && starts_work(&record.origin);
        let is_only_work = is_only_work(&record, &edits);
        if is_run || is_only_work {
            let named = record.subjects.iter().filter(|it| !is_account(it, &record.origin));
            let subject = named.min_by_key(|it| it.fate == Fate::Used).map(|it| (it.kind.clone(), it.name.clone()));
            let is_costly = is_only_work && record.cost.as_ref().is_some_and(|it| it.dollars() > 0);
            self.tallies.push(Tally { is_costly, ..single(record.origin.clone(), subject) });
        }
        if !is_only_work {
            self.later.extend(record.subjects.iter().filter(|it| it.is_acted_on()).map(|it| (it.key.clone(), None)));
            self.recorded.push(Recorded::new(record, edits, true));
        }
    }

    fn note_later(&mut self, record: ChangeRecord, vault: &Vault) {
        if !record.subjects.iter().any(|it| it.is_acted_on() && self.later.contains_key(&it.key)) {
            return;
        }
        let recorded = Recorded { edits: record.edits(vault), record, recoveries: Vec::new(), is_selected: false };
        let Recorded { record: record @ ChangeRecord { origin, subjects, .. }, edits, .. } = &recorded;
        let acted_on = subjects.iter().filter(|it| it.is_acted_on() && !recorded.is_void_for(it));
        for subject in acted_on.filter(|_| !is_only_work(record, edits)) {
            let place = self.later.get_mut(&subject.key);
            if let Some(place) = place.filter(|place| place.as_ref().is_none_or(|it| it.change != Fate::Deleted)) {
                *place = Some(Later { change: subject.fate, agent: origin.agent.clone(), action: origin.action });
            }
        }
    }

    pub fn recorded(&self) -> &[Recorded] {
        &self.recorded
    }

    pub fn list(self, length: Length, masks: &dyn Masks) -> Listing {
        let resources = self.resources(length, masks);
        let mut monthly_cost = Cost::FREE;
        resources.iter().filter_map(|it| it.monthly_cost.as_ref()).for_each(|cost| monthly_cost.add(cost));
        for Tally { origin, .. } in self.tallies.iter().chain(&self.unknown).filter(|it| it.is_costly) {
            monthly_cost.lack(&format!("{} may have started a charge", origin.operation));
        }
        let (executed, other) = self.tallies.into_iter().partition(|it| it.origin.executes);
        let unknown = self.unknown.into_iter().map(calls).collect();
        let (since, notes) = (self.since, self.notes);
        Listing { since, resources, unknown, executed: summed(executed), other: summed(other), monthly_cost, notes }
    }

    fn resources(&self, length: Length, masks: &dyn Masks) -> Vec<Resource> {
        let (mut groups, mut undeletable) = (IndexMap::<_, Vec<_>>::new(), Undeletable::new());
        for (at, net) in net(&self.recorded).into_iter().enumerate() {
            let Some(differing) = Differing::new(net, &self.recorded) else { continue };
            let (subject, fate) = (differing.net.subject, differing.net.fate);
            let whole = subject.whole.as_deref().filter(|_| length == Length::Brief);
            let key = whole.map(|whole| (whole, &*subject.kind, fate as u8)).ok_or(at);
            groups.entry(key).or_default().push(differing);
        }
        let (rows, mut all) = (if length == Length::Brief { BRIEF_ROWS } else { usize::MAX }, Vec::new());
        for group in groups.into_values() {
            let is_many = group.len() > FEW_PARTS;
            let each = group.into_iter().filter_map(|differing| {
                let later = self.later.get(&differing.net.subject.key).and_then(Option::as_ref);
                let mut resource = differing.outline(later, &mut undeletable)?;
                if !is_many {
                    let omitted = differing.add_settings(&mut resource, rows, masks);
                    let omitted = omitted
                        + cut(&mut resource.differences, rows)
                        + cut(&mut resource.members, rows.saturating_mul(5));
                    resource.omitted = Some(omitted).filter(|count| *count > 0);
                }
                Some(resource)
            });
            if is_many { all.extend(as_one(each)) } else { all.extend(each) }
        }
        all.sort_by_key(|it| it.first);
        for resource in all.iter_mut().filter(|it| length == Length::Brief && it.actions.len() > BRIEF_ACTIONS) {
            resource.actions = Vec::new();
        }
        all
    }
}

/// Gives the number that it took off.
fn cut<T>(items: &mut Vec<T>, limit: usize) -> usize {
    items.drain(limit.min(items.len())..).count()
}

/// Many like parts of one whole.
fn as_one(mut parts: impl Iterator<Item = Resource>) -> Option<Resource> {
    let mut all = parts.next()?;
    let whole = Subject::whole_of(&all.kind, &all.name).map(|(_, name)| name);
    all.name = whole.or_else(|| Some(all.name.rsplit_once('/')?.0)).unwrap_or_default().to_owned();
    let mut count = 1;
    for part in parts {
        count += 1;
        all.agents.extend(part.agents);
        all.operations.extend(part.operations);
        all.allowed_by.extend(part.allowed_by);
        all.actions.extend(part.actions);
        all.last = all.last.max(part.last);
        all.undo = Reversal::of_all([all.undo, part.undo])?;
        part.monthly_cost.into_iter().for_each(|cost| all.monthly_cost.get_or_insert(Cost::FREE).add(&cost));
    }
    let (agents, operations) = (distinct(all.agents), distinct(all.operations));
    let (allowed_by, actions, changed_by) = (distinct(all.allowed_by), distinct(all.actions), operations.clone());
    Some(Resource {
        parts: Some(count),
        arn: None,
        later: None,
        agents,
        operations,
        allowed_by,
        actions,
        changed_by,
        ..all
    })
}

/// It ran something, got credentials, drafted a deployment or worked inside a resource, and is not known to have
/// changed one.
fn is_only_work(record @ ChangeRecord { origin, subjects, .. }: &ChangeRecord, edits: &Edits) -> bool {
    let is_shown = !edits.settings.is_empty() || edits.resources.iter().any(|it| it.is_create());
    let mut acted_on = subjects.iter().filter(|it| it.is_acted_on());
    match () {
        () if is_shown || subjects.iter().any(|it| it.fate == Fate::Deleted) => false,
        () if UNDO_CONVENTIONS.admitting.is_match(operation_name(origin)) => true,
        () if starts_work(origin) => record.origin.executes || acted_on.all(|it| is_account(it, origin)),
        () => acted_on.next().is_none() || catalog::operation(&origin.operation).is_some_and(stacks::previews),
    }
}

fn starts_work(origin: &Origin) -> bool {
    UNDO_CONVENTIONS.running.is_match(operation_name(origin))
}

/// Without its service.
fn operation_name(origin: &Origin) -> &str {
    origin.operation.split_once(':').map_or("", |(_, name)| name)
}

/// It stands in for a resource that the call does not name.
fn is_account(subject: &Subject, origin: &Origin) -> bool {
    subject.name == origin.account && subject.kind.ends_with(":account")
}

/// These are open actions, so they are listed however long changes are kept.
fn unknown(view: &View<'_>, selector: &Selector) -> Result<Vec<Tally>, StoreError> {
    let mut all = Vec::new();
    for action in action::live(view) {
        let action = action?;
        if action.state != State::Unknown {
            continue;
        }
        if let Some(origin) = Origin::of(view, &action)?.filter(|it| selector.picks(it)) {
            let subject = action.case.targets().iter().find(|it| it.role == Role::Subject);
            let is_costly = action.case.facts.iter().flat_map(|it| &it.cost).any(|it| it.dollars() > 0);
            all.push(Tally { is_costly, ..single(origin, subject.map(|it| (it.kind.clone(), it.name.clone()))) });
        }
    }
    Ok(all)
}

fn single(origin: Origin, subject: Option<(String, String)>) -> Tally {
    Tally { subject, is_costly: false, count: 1, last: origin.sent, origin }
}

fn calls(Tally { origin, subject, count, last, .. }: Tally) -> Calls {
    let ((kind, name), allowed_by) = (subject.unzip(), Authority::from(&origin.allowed));
    let Origin { action, sent: first, agent, account, account_name, region, operation, .. } = origin;
    Calls { operation, count, kind, name, account, account_name, region, agent, allowed_by, action, first, last }
}

/// Those that differ only in their times become one.
fn summed(mut tallies: Vec<Tally>) -> Vec<Calls> {
    tallies.sort_by_key(|it| it.origin.sent);
    let mut all = IndexMap::<_, Calls>::new();
    for next in tallies.into_iter().map(calls) {
        let Calls { operation, name, account, region, agent, allowed_by, count, last, .. } = &next;
        let key = ([operation, account, region, agent].map(String::clone), name.clone(), allowed_by.clone());
        match all.get_mut(&key) {
            Some(sum) => (sum.count, sum.last) = (sum.count.saturating_add(*count), sum.last.max(*last)),
            None => drop(all.insert(key, next)),
        }
    }
    all.into_values().collect()
}

fn horizon(lifetime: SignedDuration) -> String {
    const DAY: i64 = 24 * 60 * 60;
    let span = match lifetime.as_secs() {
        _ if lifetime.is_zero() => return "This gateway runs with --keep-changes 0s, so no change is listed.".into(),
        seconds @ DAY.. if seconds % DAY == 0 => counted(seconds / DAY, "day"),
        _ => format!("{lifetime:#}"),
    };
    format!(
        "Records go back {span} at most. Changes made with --keep-changes 0s, or by a version of Countersign that kept \
         none, are not listed."
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::undo::selector::tests::History;

    #[tokio::test]
    async fn a_list_that_is_too_long_says_where_the_next_begins() {
        let History { store, clock, vault, .. } =
            History::of(&["a", "b", "c", "d", "e"].map(|name| ("a", "deleted", name))).await;
        let read = |since| {
            let (selector, lifetime) =
                (Selector { since: Some(since), ..Selector::default() }, SignedDuration::from_hours(1));
            let Selection { recorded, notes, .. } =
                store.view(|view| Selection::read(view, &vault, selector, lifetime)).unwrap();
            (String::from_iter(recorded.iter().map(|it| it.record.subjects[0].name.as_str())), notes)
        };
        let (first, notes) = read(later(clock.now(), SignedDuration::from_mins(-1)));
        let since = notes[0].split_once("--since ").unwrap().1.trim_end_matches("`.");
        assert_eq!((&*first, read(since.parse().unwrap())), ("abc", ("de".into(), Vec::new())));
    }
}
