//! Reads each changed resource as it is now, and makes the steps that put it back.

use std::collections::{HashMap, HashSet};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::chain::{self, Chain};
use super::drift::{Namesakes, drift};
use super::net::{Net, Placed, net};
use super::obstacles::{self, Planned};
use super::recovering::recovering;
use super::selector::Recorded;
use super::step::{BARE, Delete, Restore, Step, Work};
use crate::action::changes::Origin;
use crate::facts::{Difference, Effect, Extent};
use crate::recipes::{self, Edit, Entries, Fate, Masks, Presence, Reader, ResourceEdit, Setting, same};

/// Lookups have a pace of their own. This only bounds the memory.
const READ_AT_ONCE: usize = 16;
const NEVER_SHOWN: &str = "AWS never showed what the call asked for, and it has changed since";
const GONE: &str = "its resource is gone";
const CHANGED_SINCE: &str = "it is no longer as the call left it";

/// The latest change first, which is the reverse of the order in which things came to depend on each other.
///
/// `readers` has one for each agent key, or why that key's changes cannot be undone.
pub async fn plan<R: Reader>(
    recorded: &[Recorded],
    readers: &HashMap<&str, Result<R, String>>,
    masks: &dyn Masks,
) -> Vec<Step> {
    let nets = net(recorded);
    let planner = Planner::new(recorded, &nets, readers, masks);
    let each = Vec::from_iter(nets.iter().map(|net| Box::pin(planner.steps_for(net))));
    let mut planned: Vec<Planned> = stream::iter(each).buffered(READ_AT_ONCE).collect().await;
    obstacles::spread(recorded, &nets, &mut planned);
    let mut steps = Vec::from_iter(planned.into_iter().flatten().enumerate());
    // Among one call's, what it attached goes first, so that what it detached has room, and what it made goes last.
    let adds = |step: &Step| matches!(&step.work, Work::Restore(restore) if !restore.wanted.is_empty());
    steps.sort_by_key(|(at, (call, step))| (std::cmp::Reverse(*call), step.effect == Effect::Delete, adds(step), *at));
    steps.into_iter().map(|(_, (_, step))| step).collect()
}

struct Planner<'a, R> {
    recorded: &'a [Recorded],
    readers: &'a HashMap<&'a str, Result<R, String>>,
    masks: &'a dyn Masks,
    /// By key: the last call that made or deleted it.
    last_turn: HashMap<&'a str, usize>,
    parts: HashMap<&'a str, Vec<&'a Net<'a>>>,
    namesakes: Namesakes<'a>,
    /// By key: the last call on it that is not among the selected ones.
    others: HashMap<&'a str, usize>,
    /// By an entry's key: the settings that it was added to, as a policy's ARN is to a role's policies.
    added_to: HashMap<&'a str, Vec<&'a Setting>>,
}

/// What a setting's edits come to, against what is there now.
struct Examined {
    now: Entries,
    restore: Option<Step>,
    /// For the entries that cannot be put back.
    rest: Vec<Step>,
    keys: Vec<String>,
}

impl<'a, R: Reader> Planner<'a, R> {
    fn new(
        recorded: &'a [Recorded],
        nets: &'a [Net<'a>],
        readers: &'a HashMap<&'a str, Result<R, String>>,
        masks: &'a dyn Masks,
    ) -> Self {
        let (mut last_turn, mut parts, mut others) = (HashMap::new(), HashMap::<_, Vec<_>>::new(), HashMap::new());
        for net in nets {
            let turn = if net.fate == Fate::Created { net.calls.first() } else { net.calls.last() };
            last_turn.extend(turn.filter(|_| net.fate != Fate::Changed).map(|turn| (&*net.subject.key, *turn)));
            net.subject.whole.iter().for_each(|whole| parts.entry(&**whole).or_default().push(net));
        }
        for (at, it) in recorded.iter().enumerate().filter(|(_, it)| !it.is_selected) {
            let changed = it.record.subjects.iter().filter(|subject| match subject.fate {
                Fate::Changed => subject.whole.is_none() && !it.is_void_for(subject),
                Fate::Deleted => !it.is_void_for(subject),
                fate => fate == Fate::Created,
            });
            others.extend(changed.map(|subject| (&*subject.key, at)));
        }
        let mut added_to = HashMap::<_, Vec<_>>::new();
        for Placed { edit, .. } in nets.iter().flat_map(|net| net.settings.values().flatten()) {
            let added = edit.changed().into_iter().filter(|key| !edit.before.contains_key(key));
            added.for_each(|key| added_to.entry(&**key).or_default().push(&edit.setting));
        }
        Self { recorded, readers, masks, last_turn, parts, namesakes: Namesakes::new(nets), others, added_to }
    }

    fn origin(&self, call: usize) -> Option<&'a Origin> {
        self.recorded.get(call).map(|it| &it.record.origin)
    }

    fn row(&self, call: usize) -> String {
        self.recorded.get(call).map(|it| it.record.row()).unwrap_or_default()
    }

    fn reader(&self, call: usize) -> Result<&'a R, String> {
        let reader = self.origin(call).and_then(|origin| self.readers.get(&*origin.key));
        reader.ok_or("nobody can sign for it")?.as_ref().map_err(String::clone)
    }

    fn step(&self, net: &Net<'_>, call: usize, title: String, effect: Effect) -> Step {
        Step::new(title, effect, net.subject, self.origin(call).map_or("", |it| &it.key))
    }

    async fn steps_for(&self, net: &Net<'_>) -> Planned {
        if let Some(create) = net.looks.iter().rfind(|it| it.edit.is_create()).filter(|_| net.fate == Fate::Created) {
            return self.deleting(net, create).await;
        }
        let mut planned = self.restoring(net).await;
        for call in &net.irreversible {
            let Some(recorded @ Recorded { record, .. }) = self.recorded.get(*call) else { continue };
            let why = record.reversal.clone().unwrap_or_default();
            let step = self.step(net, *call, net.subject.title(), Effect::Change);
            let is_vacated = self.last_turn.get(&*net.subject.key).is_some_and(|turn| turn > call);
            if let Some(step) = Box::pin(recovering(recorded, &step, self.reader(*call), is_vacated)).await {
                planned.push((*call, step));
                continue;
            }
            planned.push((
                *call,
                step.leave_out(format!(
                    "{} (action {}) {}",
                    record.origin.operation,
                    record.origin.action,
                    why.as_failure()
                )),
            ));
        }
        let is_lost = |(call, step): &(usize, Step)| Some(call) == net.calls.last() && step.left_out.is_some();
        if net.fate == Fate::Deleted && planned.iter().any(is_lost) {
            let earlier =
                planned.iter_mut().filter(|(call, step)| Some(call) != net.calls.last() && !step.is_needless());
            earlier.for_each(|(_, step)| _ = step.left_out.get_or_insert_with(|| GONE.into()));
        }
        planned
    }

    /// Removing an object's new versions takes their tags along, and uncovers the version that earlier calls tagged.
    async fn restoring(&self, net: &Net<'_>) -> Planned {
        let is_versions = |edits: &[Placed<'_, Edit>]| edits.iter().any(|it| it.edit.setting.newest().is_some());
        let (mut planned, mut covering) = (Planned::new(), None);
        if let Some(edits) = net.settings.values().find(|edits| is_versions(edits)) {
            let Examined { restore, rest, .. } = self.examine(net, edits, false, |_| true).await;
            covering = edits.iter().find(|it| !it.edit.is_void()).filter(|_| restore.is_some() && rest.is_empty());
            planned.extend(restore.into_iter().chain(rest).map(|step| (last_call(edits), step)));
        }
        let others = net.settings.values().filter(|edits| !is_versions(edits)).map(|edits| {
            let first =
                covering.filter(|first| edits.iter().all(|it| it.edit.setting.is_named_as(&first.edit.setting)));
            let (own, along) =
                edits.split_at(edits.partition_point(|it| first.is_none_or(|first| it.call < first.call)));
            if let Some((_, Step { work: Work::Restore(restore), .. })) = planned.first_mut() {
                for Placed { call, index, edit } in along {
                    restore.edits.extend(edit.changed().into_iter().map(|key| (self.row(*call), *index, key.clone())));
                }
            }
            (own, first.is_some())
        });
        let others = Vec::from_iter(others);
        let examined =
            join_all(others.iter().map(|(edits, is_covered)| self.examine(net, edits, *is_covered, |_| true)));
        for ((edits, _), Examined { restore, rest, .. }) in others.iter().zip(examined.await) {
            planned.extend(restore.into_iter().chain(rest).map(|step| (last_call(edits), step)));
        }
        planned
    }

    /// `is_wanted` picks the entries to put back. The others are only checked for later changes.
    async fn examine(
        &self,
        net: &Net<'_>,
        edits: &[Placed<'_, Edit>],
        is_covered: bool,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Examined {
        let mut examined = Examined { now: Entries::new(), restore: None, rest: Vec::new(), keys: Vec::new() };
        let Some(Placed { call, edit: last, .. }) = edits.last() else { return examined };
        let (setting, is_remade) = (&last.setting, last.subject.fate == Fate::Deleted);
        let title =
            if is_remade { net.subject.title() } else { format!("the {} of {}", setting.title(), net.subject.title()) };
        let blank = self.step(net, *call, title, if is_remade { Effect::Add } else { Effect::Change });
        // An earlier step will make it again, or delete what has its name, so it cannot be read yet.
        let keys = [Some(&net.subject.key), net.subject.whole.as_ref()];
        let is_blind = is_covered
            || keys.into_iter().flatten().any(|key| self.last_turn.get(&**key).is_some_and(|turn| turn > call));
        let read = match self.reader(*call) {
            Ok(_) if is_blind => Ok(None),
            Ok(reader) => setting.read(reader).await,
            Err(why) => Err(why),
        };
        let chain = chain::fold(edits, read.as_ref().ok().and_then(Option::as_ref));
        examined.keys = chain.entries.keys().cloned().collect();
        let is_idle = !chain.is_unseen && chain.entries.iter().all(|(key, it)| !it.is_changed(key));
        match read {
            _ if is_idle => examined.now = read.ok().flatten().unwrap_or_default(),
            Err(why) => examined.rest.push(blank.leave_out(format!("it cannot be read: {why}"))),
            Ok(None) if !(is_blind || is_remade) => examined.rest.push(blank.leave_out(GONE)),
            Ok(now) => {
                examined.now = now.unwrap_or_else(|| if is_blind { chain.left.clone() } else { Entries::new() });
                let lost =
                    Vec::from_iter(edits.iter().flat_map(|it| it.edit.lost.clone()).collect::<indexmap::IndexSet<_>>());
                self.compare(setting, &chain, Step { lost, ..blank }, is_wanted, &mut examined);
                if let Some(Step { work: Work::Restore(restore), left_out, .. }) = &mut examined.restore {
                    let first = edits.iter().find(|it| !it.edit.is_void()).filter(|_| setting.newest().is_some());
                    restore.uncovers = first.is_some_and(|it| !it.edit.before.is_empty()) && !restore.keys.is_empty();
                    *left_out = restore.is_bare(&examined.now).then(|| BARE.into());
                }
                examined.rest.extend(examined.restore.take_if(|step| step.left_out.is_some()));
                let overtaken = overtaken(&net.subject.name, edits, &examined.now);
                if let Some(step) = examined.restore.take_if(|step| overtaken.is_some() && !step.is_needless()) {
                    examined.rest =
                        vec![Step { differences: Vec::from_iter(overtaken), ..step }.leave_out(CHANGED_SINCE)];
                }
            }
        }
        examined
    }

    fn compare(
        &self,
        setting: &Setting,
        chain: &Chain,
        blank: Step,
        is_wanted: impl Fn(&str) -> bool,
        examined: &mut Examined,
    ) {
        let (now, name) = (&examined.now, &blank.subject.name);
        let (keys, left, wanted, edits) = Default::default();
        let mut restore = Restore { setting: setting.clone(), keys, left, wanted, edits, uncovers: false };
        let (mut step, mut differences, mut faults) = (blank.clone(), Vec::new(), Vec::new());
        let changed = || chain.entries.iter().filter(|(key, entry)| entry.is_changed(key));
        // Some entries go back only together, as those of a setting that is removed whole.
        let mut all = now.clone();
        changed().for_each(|(key, entry)| all.set(key, entry.before.clone()));
        let go_together = all.is_empty() && setting.calls(now, &all).is_ok();
        for (key, entry) in changed() {
            let is_back = setting.shows(key, now.get(key), entry.before.as_ref());
            if !is_back && !same(key, now.get(key), entry.after.as_ref()) {
                differences.extend(setting.differences(name, key, [entry.after.as_ref(), now.get(key)], self.masks));
                continue;
            }
            if entry.was_interrupted && !is_wanted(key) {
                differences.extend(setting.differences(name, key, [None, entry.before.as_ref()], self.masks));
            }
            if !is_wanted(key) {
                continue;
            }
            let mut alone = now.clone();
            alone.set(key, entry.before.clone());
            if let Some(why) = setting.calls(now, &alone).err().filter(|_| !(is_back || go_together)) {
                faults.push(why);
                continue;
            }
            if entry.was_interrupted && step.lost.iter().all(|it| it != INTERRUPTED) {
                step.lost.push(INTERRUPTED.into());
            }
            restore.edits.extend(entry.edits.iter().map(|(call, index)| (self.row(*call), *index, key.clone())));
            if !is_back {
                restore.keys.push(key.clone());
                restore.left.set(key, entry.after.clone());
                restore.wanted.set(key, entry.before.clone());
            }
        }
        restore.edits.sort();
        match if restore.keys.is_empty() { Ok(Vec::new()) } else { setting.calls(now, &restore.applied_to(now)) } {
            _ if restore.edits.is_empty() => {}
            Ok(calls) => {
                examined.restore = Some(Step { work: Work::Restore(restore.into()), ..step }.with_calls(calls))
            }
            Err(why) => faults.push(why),
        }
        faults.dedup();
        if !differences.is_empty() {
            examined.rest.push(Step { differences, ..blank.clone() }.leave_out(CHANGED_SINCE));
        } else if chain.is_unseen {
            examined.rest.push(blank.clone().leave_out(NEVER_SHOWN));
        }
        examined.rest.extend((!faults.is_empty()).then(|| blank.leave_out(faults.join("; "))));
    }

    /// For a resource that the selected calls made. If anything of it has changed since, all of it stays.
    async fn deleting(&self, net: &Net<'_>, create: &Placed<'_, ResourceEdit>) -> Planned {
        let (resource, call) = (create.edit, create.call);
        let mut step = self.step(net, call, net.subject.title(), Effect::Delete);
        let own_and_parts =
            || [net].into_iter().chain(self.parts.get(&*net.subject.key).into_iter().flatten().copied());
        let rows =
            own_and_parts().flat_map(|it| &it.calls).map(|call| self.row(*call)).collect::<indexmap::IndexSet<_>>();
        let (seen, excused, settings) = Default::default();
        let mut delete = Delete { resource: resource.clone(), seen, excused, settings, rows: Vec::from_iter(rows) };
        let found = async { Ok::<_, String>((self.reader(call)?, resource.presence(self.reader(call)?).await?)) };
        let (reader, deletion) = match found.await {
            Ok((reader, Presence::There(now))) => {
                delete.seen = now;
                let said = self.recorded.get(call).and_then(|it| it.record.reversal.as_ref());
                let deletion = match said.filter(|it| it.extent == Extent::None) {
                    Some(reversal) => Err(format!("its create {reversal}")),
                    None => resource.deletion(reader).await,
                };
                step.lost.extend(said.into_iter().flat_map(|it| it.lost.clone()));
                match deletion {
                    Ok(deletion) => (reader, deletion),
                    Err(why) => return vec![(call, step.leave_out(why))],
                }
            }
            Ok((.., Presence::Replaced)) => {
                return vec![(call, step.leave_out("another has been made under its name"))];
            }
            Ok(_) => return vec![(call, Step { work: Work::Delete(delete.into()), ..step })],
            Err(why) => return vec![(call, step.leave_out(why))],
        };
        let mut planned = Planned::new();
        for edits in net.settings.values() {
            let Some(setting) = edits.last().map(|it| &it.edit.setting) else { continue };
            let Examined { now, restore, rest, keys } =
                self.examine(net, edits, false, |key| setting.is_attached(key)).await;
            planned.extend(restore.map(|step| (last_call(edits), step)));
            if rest.iter().any(|it| it.left_out.as_deref() == Some(NEVER_SHOWN)) {
                step = step.leave_out(format!("there has been a later change to its {}", setting.title()));
            }
            step.differences.extend(rest.into_iter().flat_map(|it| it.differences));
            delete.excused.extend(keys);
            delete.settings.push((setting.clone(), now));
        }
        let retagged = self.namesakes.retagged(net.subject, &delete.seen);
        delete.excused.extend(retagged.clone());
        step.differences.extend(drift(net, self.recorded, &delete.seen, &delete.excused, self.masks));
        delete.excused.retain(|key| !key.is_empty() && delete.settings.iter().any(|(it, _)| it.is_attached(key)));
        delete.excused.extend(retagged);

        // The agent chooses the keys of tags and the like, so those explain nothing else.
        let edits = own_and_parts().flat_map(|it| it.settings.values().flatten());
        let edits = edits.filter(|it| !it.edit.setting.has_free_keys());
        let stored = edits.clone().filter(|it| it.edit.setting.newest().is_some());
        let stored = HashSet::<_>::from_iter(stored.flat_map(|it| it.edit.additions()));
        let holders =
            [&net.subject.name, &net.subject.arn].into_iter().filter_map(|it| self.added_to.get(&**it)).flatten();
        let holders = holders.flat_map(|setting| setting.plain_names().map(str::to_owned));
        let added = HashSet::<_>::from_iter(edits.flat_map(|it| it.edit.additions()).chain(holders));
        let made = Vec::from_iter(own_and_parts().filter(|it| it.fate == Fate::Created).map(|it| it.subject));
        let is_explained = |setting: &Setting, key: &str| {
            setting.is_initial(key)
                || added.contains(&setting.listed_as(key))
                || made.iter().any(|it| it.is_called(key))
        };
        let contents = resource.contents();
        if contents.is_empty() && recipes::holds_data(&net.subject.kind) {
            step.holds = Some("it may hold data".into());
        }
        let mut calls = Vec::new();
        for (setting, is_data) in
            resource.later_settings().into_iter().map(|it| (it, false)).chain(contents.into_iter().map(|it| (it, true)))
        {
            let now = match setting.read(reader).await {
                Ok(now) => now.unwrap_or_default(),
                Err(why) if is_data => {
                    step.holds = Some(format!("it may hold data: {why}"));
                    continue;
                }
                Err(why) => return vec![(call, step.leave_out(format!("it cannot be read: {why}")))],
            };
            let foreign = Entries::from_iter(
                now.iter()
                    .filter(
                        |(key, _)| if is_data { !stored.contains(key.as_str()) } else { !is_explained(&setting, key) },
                    )
                    .map(|(key, value)| (key.clone(), value.clone())),
            );
            if is_data && !foreign.is_empty() {
                step.holds = Some(format!("it holds {}", setting.title()));
                calls.extend(setting.calls(&foreign, &Entries::new()).unwrap_or_default());
                continue;
            }
            step.differences.extend(
                foreign.iter().flat_map(|(key, value)| {
                    setting.differences(&net.subject.name, key, [None, Some(value)], self.masks)
                }),
            );
            delete.settings.push((setting, now));
        }
        if let Some(other) =
            self.others.get(&*net.subject.key).filter(|other| **other > call).and_then(|at| self.origin(*at))
        {
            step = step.leave_out(format!(
                "{} has changed it since, in action {}, which is not being undone",
                other.agent, other.action
            ));
        } else if !step.differences.is_empty() {
            step = step.leave_out(CHANGED_SINCE);
        }
        calls.push(deletion);
        planned.push((call, Step { work: Work::Delete(delete.into()), ..step }.with_calls(calls)));
        planned
    }
}

const INTERRUPTED: &str = "somebody else changed it between the calls, so it goes back only to what they left";

/// How the newest of an object's versions is no longer the one that the calls left.
fn overtaken(name: &str, edits: &[Placed<'_, Edit>], now: &Entries) -> Option<Difference> {
    let last = edits.iter().rfind(|it| !it.edit.is_void())?.edit;
    let key = last.setting.newest()?;
    let left = last.after.as_ref()?.get(key).filter(|left| now.get(key) != Some(left))?;
    Some(Difference::new(name, key, Some(left.clone()), now.get(key).cloned()))
}

fn last_call(edits: &[Placed<'_, Edit>]) -> usize {
    edits.last().map_or(0, |it| it.call)
}
