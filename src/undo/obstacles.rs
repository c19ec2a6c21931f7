//! What stays because something else does.

use std::collections::{HashMap, HashSet};

use super::net::Net;
use super::selector::Recorded;
use super::step::Step;
use crate::facts::Effect;
use crate::recipes::{Fate, Subject};

/// One resource's steps, each with the position of the last call that it undoes.
pub type Planned = Vec<(usize, Step)>;

/// The new resources that are needed by one whose delete has been forbidden or has failed: by key, why each stays.
#[derive(Default)]
pub struct Needed(HashMap<String, String>);

impl Needed {
    /// For a step that is not carried out.
    pub fn by(&mut self, step: &Step) {
        self.0.extend(step.uses.iter().map(|key| (key.clone(), stays(&step.subject))));
    }

    pub fn obstacle(&self, step: &Step) -> Option<String> {
        self.0.get(&step.subject.key).cloned()
    }
}

/// A new resource that stays keeps its parts, its whole and the new resources that it uses. `planned` is by net.
pub fn spread(recorded: &[Recorded], nets: &[Net<'_>], planned: &mut [Planned]) {
    let (mut made, mut parts) = (HashMap::<&str, Vec<usize>>::new(), HashMap::<&str, Vec<usize>>::new());
    for (at, net) in nets.iter().enumerate() {
        if net.fate == Fate::Created {
            made.entry(&net.subject.key).or_default().push(at);
        }
        net.subject.whole.iter().for_each(|whole| parts.entry(whole).or_default().push(at));
    }
    let used = |net: &Net<'_>| {
        // Those that one call makes side by side do not use each other.
        let named = subjects(recorded, net).filter(|(_, it)| it.fate != Fate::Created || it.kind != net.subject.kind);
        let keys = named.map(|(_, it)| &it.key).chain(&net.subject.whole);
        indexmap::IndexSet::<String>::from_iter(keys.filter(|key| made.contains_key(key.as_str())).cloned())
    };

    let mut queue = keep_last_copies(recorded, nets, planned);
    for (at, (net, steps)) in nets.iter().zip(&mut *planned).enumerate() {
        for (_, step) in steps {
            let is_delete = step.effect == Effect::Delete;
            if is_delete {
                step.uses.extend(used(net).into_iter().filter(|key| *key != net.subject.key));
            }
            let is_changed_part = net.subject.whole.is_some() && !step.differences.is_empty();
            queue.extend((step.left_out.is_some() && (is_delete || is_changed_part)).then_some(at));
        }
    }
    queue.dedup();
    let mut seen = HashSet::<usize>::from_iter(queue.iter().copied());
    while let Some((at, net)) = queue.pop().and_then(|at| Some((at, nets.get(at)?))) {
        let parts = parts.get(&*net.subject.key).filter(|_| net.fate == Fate::Created);
        let used = used(net).into_iter().filter_map(|key| made.get(&*key));
        for other in [at].into_iter().chain(parts.into_iter().chain(used).flatten().copied()) {
            planned.get_mut(other).into_iter().for_each(|steps| leave_out(steps, &stays(net.subject)));
            queue.extend(seen.insert(other).then_some(other));
        }
    }
}

/// An object that was moved is all that is left of its source, unless that comes back. Gives the nets that stay so.
fn keep_last_copies(recorded: &[Recorded], nets: &[Net<'_>], planned: &mut [Planned]) -> Vec<usize> {
    let lost = nets.iter().zip(&*planned).filter_map(|(net, steps)| {
        Some((&*net.subject.key, steps.iter().filter(|(_, it)| it.left_out.is_some()).map(|(call, _)| *call).max()?))
    });
    let all = recorded.iter().enumerate().flat_map(|(call, it)| it.record.subjects.iter().map(move |it| (call, it)));
    let deleted = all.filter(|(_, subject)| subject.fate == Fate::Deleted);
    let unselected = deleted.clone().filter(|(call, _)| recorded.get(*call).is_some_and(|it| !it.is_selected));
    let lost = HashMap::<_, _>::from_iter(lost.chain(unselected.map(|(call, it)| (&*it.key, call))));
    let gone = deleted.filter(|(call, it)| lost.get(&*it.key) == Some(call));
    let last_gone = HashMap::<_, _>::from_iter(gone.map(|(call, it)| (&*it.kind, (call, it))));
    let copies = nets.iter().zip(planned).enumerate().filter_map(|(at, (net, steps))| {
        net.settings.values().flatten().find_map(|it| it.edit.setting.newest())?;
        // A copy in parts, or by way of the agent's own disk, names no source.
        let gone = last_gone.get(&*net.subject.kind).filter(|(call, it)| {
            net.fate != Fate::Deleted && it.key != net.subject.key && net.calls.first().is_some_and(|made| made < call)
        });
        for (_, step) in steps.iter_mut() {
            step.holds = gone.map(|(_, it)| format!("it may be the only copy of {}, which is gone", it.title()));
        }
        let (_, source) = subjects(recorded, net).find(|(call, it)| {
            it.fate == Fate::Used && it.kind == net.subject.kind && lost.get(&*it.key).is_some_and(|lost| lost > call)
        })?;
        leave_out(steps, &format!("it is a copy of {}, which does not come back", source.title()));
        Some(at)
    });
    copies.collect()
}

/// All that its calls name, each with the position of its call.
fn subjects<'a>(recorded: &'a [Recorded], net: &'a Net<'_>) -> impl Iterator<Item = (usize, &'a Subject)> {
    let calls = net.calls.iter().filter_map(|call| Some((*call, recorded.get(*call)?)));
    calls.flat_map(|(call, it)| it.record.subjects.iter().map(move |subject| (call, subject)))
}

fn leave_out(steps: &mut Planned, why: &str) {
    for (_, step) in steps.iter_mut().filter(|(_, step)| !step.is_needless()) {
        step.left_out.get_or_insert_with(|| why.into());
    }
}

fn stays(subject: &Subject) -> String {
    format!("{} stays", subject.title())
}
