//! What became of one resource, and whether that can be undone.

use std::collections::HashMap;
use std::hash::Hash;

use indexmap::IndexSet;

use super::format::{Asked, Authority, Later, Resource, Setting};
use super::{cost, members};
use crate::action::changes::ChangeRecord;
use crate::facts::{Reversal, STACK};
use crate::recipes::{Edit, Fate, Masks};
use crate::undo::chain::{self, Chain};
use crate::undo::net::Net;
use crate::undo::selector::Recorded;

/// A resource that is not as it was.
pub struct Differing<'a> {
    pub net: Net<'a>,
    recorded: &'a [Recorded],
    /// One for each of its settings.
    chains: Vec<Chain>,
}

/// By type, why none of it can be deleted. Finding its delete is slow.
pub type Undeletable<'a> = HashMap<&'a str, Option<String>>;

impl<'a> Differing<'a> {
    /// `None` if it was set and set back, or uploaded and deleted again, or has been put back.
    pub fn new(mut net: Net<'a>, recorded: &'a [Recorded]) -> Option<Self> {
        let chains = Vec::from_iter(net.settings.values().map(|edits| chain::fold(edits, None)));
        let differs = net.fate != Fate::Changed || !net.irreversible.is_empty() || chains.iter().any(differs);
        match net.fate {
            Fate::Changed if is_new_object(&net) => net.fate = Fate::Created,
            Fate::Deleted if is_new_object(&net) => return None,
            _ => {}
        }
        differs.then_some(Self { net, recorded, chains })
    }

    fn record(&self, call: &usize) -> Option<&'a ChangeRecord> {
        self.recorded.get(*call).map(|it| &it.record)
    }

    /// All but its settings, which take longer.
    pub fn outline(&self, later: Option<&Later>, undeletable: &mut Undeletable<'a>) -> Option<Resource> {
        let Net { subject, fate, calls, irreversible, .. } = &self.net;
        let records = || calls.iter().filter_map(|call| self.record(call));
        let origins = || records().map(|record| &record.origin);
        let (first, last) = (origins().next()?, origins().next_back()?);
        let deployments = || records().filter(|_| subject.kind == STACK);
        let members = members::fold(deployments().flat_map(|record| &record.members));
        let later = later.filter(|_| *fate != Fate::Deleted).cloned();
        let is_taken = later.as_ref().is_some_and(|it| it.change == Fate::Deleted);
        // Members say more, and a delete says all.
        let unexplained = irreversible.iter().filter(|_| *fate != Fate::Deleted).filter_map(|call| self.record(call));
        let unexplained = unexplained.filter(|record| subject.kind != STACK || record.members.is_empty());
        let unlisted = deployments().any(|record| record.has_unlisted);
        let backup =
            records().find_map(|it| it.backup_of(subject)).map(|it| format!("AWS has its backup {}", it.title()));
        Some(Resource {
            change: *fate,
            kind: subject.kind.clone(),
            name: subject.name.clone(),
            arn: Some(subject.arn.clone()).filter(|arn| !arn.is_empty()),
            parts: None,
            account: last.account.clone(),
            account_name: last.account_name.clone(),
            region: last.region.clone(),
            differences: Vec::new(),
            asked: Vec::new(),
            changed_by: distinct(unexplained.map(|record| record.origin.operation.clone())),
            omitted: None,
            notes: backup.into_iter().chain(unlisted.then(|| "not all of its members are known".to_owned())).collect(),
            agents: distinct(origins().map(|it| it.agent.clone())),
            operations: distinct(origins().map(|it| it.operation.clone())),
            allowed_by: distinct(origins().map(|it| Authority::from(&it.allowed))),
            monthly_cost: (*fate != Fate::Deleted && !is_taken)
                .then(|| cost::of_resource((subject, *fate), records(), &members)),
            members,
            undo: if is_taken { Reversal::none("it is gone") } else { self.reversal(undeletable) },
            actions: origins().map(|it| it.action).collect(),
            first: first.sent,
            last: last.sent,
            later,
        })
    }

    /// Adds the differences of up to `limit` entries, and gives the number of the others.
    pub fn add_settings(&self, resource: &mut Resource, limit: usize, masks: &dyn Masks) -> usize {
        let (Net { subject, fate, settings, looks, irreversible, .. }, mut omitted) = (&self.net, 0);
        for (edits, chain) in settings.values().zip(&self.chains).filter(|_| *fate != Fate::Deleted) {
            let Some(setting) = edits.last().map(|it| &it.edit.setting) else { continue };
            // The ids of an object's versions would tell a reader nothing.
            if setting.newest().is_some() {
                let calls = edits.iter().filter_map(|it| self.record(&it.call)).filter(|_| *fate == Fate::Changed);
                let operations = calls.map(|record| record.origin.operation.clone());
                resource.changed_by = distinct(resource.changed_by.drain(..).chain(operations));
                continue;
            }
            let title = setting.title();
            for (key, entry) in chain.entries.iter().filter(|(key, entry)| entry.is_changed(key)) {
                if resource.differences.len() >= limit {
                    omitted += 1;
                    continue;
                }
                let found =
                    setting.differences(&subject.name, key, [entry.before.as_ref(), entry.after.as_ref()], masks);
                resource.differences.extend(found.into_iter().map(|it| Setting::new(&title, it)));
            }
            if chain.entries.values().any(|entry| entry.was_interrupted) {
                resource.notes.push(format!("somebody else changed its {title} between these calls"));
            }
            for edit in chain.unseen.iter().filter_map(|at| edits.get(*at)) {
                if resource.asked.len() >= limit {
                    omitted += 1;
                    continue;
                }
                let asked = edit.edit.asked(masks).map(|(name, params)| Asked { operation: name.into(), params });
                resource.asked.extend(asked);
            }
        }
        resource.asked.dedup();
        resource.notes = distinct(std::mem::take(&mut resource.notes));
        // A resource that an agent made is read around each call on it, whether or not that has an inverse.
        let mut looked =
            looks.iter().filter(|look| *fate != Fate::Deleted && irreversible.binary_search(&look.call).is_ok());
        let first = looked.next();
        let (before, after) = (first.and_then(|it| it.edit.before.as_ref()), looked.next_back().or(first));
        if let Some((before, after)) = before.zip(after.and_then(|it| it.edit.after.as_ref())) {
            let found = before.differences(&subject.name, after, masks).into_iter();
            let is_new = |field: &str| resource.differences.iter().all(|it| !it.field.ends_with(field));
            let found = Vec::from_iter(found.filter(|it| is_new(&it.field)).map(|it| Setting::new("state", it)));
            resource.differences.extend(found);
        }
        omitted
    }

    /// As far as the records tell. Only an undo reads what is there now.
    fn reversal(&self, undeletable: &mut Undeletable<'a>) -> Reversal {
        let Net { subject, fate, calls, settings, looks, irreversible } = &self.net;
        let foreseen = |call: &usize| self.record(call).and_then(|record| record.reversal.clone());
        if let Some(create) = looks.iter().rfind(|it| it.edit.is_create()).filter(|_| *fate == Fate::Created) {
            return match undeletable.entry(&subject.kind).or_insert_with(|| create.edit.delete().err()) {
                Some(why) => Reversal::none(why.clone()),
                None => foreseen(&create.call).unwrap_or_else(|| Reversal::losing(create.edit.lost())),
            };
        }
        let failure = |call: &usize| foreseen(call).unwrap_or_default().as_failure();
        if let Some(delete) = calls.last().filter(|call| *fate == Fate::Deleted && irreversible.last() == Some(*call)) {
            let backup = self.record(delete).and_then(|record| record.backup_of(subject));
            return backup.map_or_else(|| failure(delete), |it| it.offer.reversal.clone());
        }
        let changed = settings.values().zip(&self.chains).filter(|(_, chain)| differs(chain));
        let edited = changed.flat_map(|(edits, _)| edits).filter(|it| !it.edit.is_void());
        let each = edited.map(|it| foreseen(&it.call).unwrap_or(Reversal::WHOLE));
        Reversal::of_all(each.chain(irreversible.iter().map(failure))).unwrap_or_default()
    }
}

/// An upload is kept as a change to its object's versions. Before the first of these calls, it had none.
fn is_new_object(net: &Net<'_>) -> bool {
    let is_versions = |edit: &Edit| edit.setting.newest().is_some();
    let mut edits = net.settings.values().flatten().filter(|it| is_versions(it.edit) && !it.edit.is_void());
    edits.next().is_some_and(|first| {
        net.calls.first() == Some(&first.call)
            && first.edit.before.is_empty()
            && first.edit.subject.fate == Fate::Changed
    })
}

fn differs(chain: &Chain) -> bool {
    !chain.unseen.is_empty() || chain.entries.iter().any(|(key, entry)| entry.is_changed(key))
}

pub fn distinct<T: Hash + Eq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    Vec::from_iter(IndexSet::<T>::from_iter(items))
}
