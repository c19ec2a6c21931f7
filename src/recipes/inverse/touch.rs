//! The reviewed settings that a call changes: what it replaces of each, what it leaves, and what an undo would not restore.

use std::collections::HashMap;

use futures_util::future::join_all;

use super::condition::all_hold;
use super::edit::Edit;
use super::entries::{Entries, UNREAD};
use super::fill::{self, layer, plain_values, variables};
use super::format::{Changer, Leaf, inverses};
use super::reviewed::{Reviewed, Touch};
use crate::catalog::Op;
use crate::facts::{Extent, Fact, NEW, Reversal, Role, Target};
use crate::recipes::format::resource_type::Read;
use crate::recipes::format::template;
use crate::recipes::lookup::failure::Failure;
use crate::recipes::lookup::reads::LookupRunner;
use crate::recipes::naming::references::Reference;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::{Call, Params};

pub fn changers(op: Op) -> impl Iterator<Item = (&'static str, &'static Changer)> {
    let settings = inverses(&op.service.name).settings.iter();
    let all = settings.flat_map(|(name, setting)| setting.by.iter().map(move |by| (name.as_str(), by)));
    all.filter(move |(_, by)| by.operations.contains(&op.model.name))
}

/// Whether its settings stand for whatever it makes.
pub fn makes_only_settings(op: Op) -> bool {
    changers(op).next().is_some() && changers(op).all(|(_, by)| !by.makes)
}

/// `targets` starts with one for each of `references`.
pub async fn touched(reader: &impl Reader, call: &Call, references: &[Reference], targets: &[Target]) -> Vec<Touch> {
    let mut touches = Vec::<Touch>::new();
    for (name, by) in changers(call.op) {
        for (at, mut own) in places(by, call, references, targets) {
            let target = at.and_then(|at| targets.get(at));
            own.extend(layer([("target", target.map(described)), ("region", Some(call.region.as_str().into()))]));
            if !all_hold(&by.when, &variables(&[&own, &call.params])) {
                continue;
            }
            let is_absent = target.is_some_and(|it| it.fact == Fact::Absent || it.is_missing_part());
            let setting = Reviewed { service: call.op.service.name.clone(), name: name.into(), names: Params::new() };
            let mut touch = Touch { by, setting, at, own, keys: None, is_absent, is_lost: false };
            touch.name(reader, call).await;
            let is_same = |it: &&mut Touch| it.at == touch.at && it.setting == touch.setting;
            match touches.iter_mut().filter(|_| touch.is_read_after()).find(is_same) {
                Some(earlier) => earlier.keys = earlier.keys.take().zip(touch.keys).map(|(a, b)| [a, b].concat()),
                None if touch.keys.as_ref().is_some_and(Vec::is_empty) && by.members_but.is_some() => {}
                None => touches.push(touch),
            }
        }
    }
    touches
}

/// For each setting that a changer is for: the position of its target, and its item.
fn places(by: &Changer, call: &Call, references: &[Reference], targets: &[Target]) -> Vec<(Option<usize>, Params)> {
    let is_its = |target: &Target| by.on.as_ref().is_none_or(|on| target.kind.split(':').nth(1) == Some(on));
    let own = targets.iter().enumerate().filter(|(_, it)| it.role == Role::Subject && is_its(it)).map(|(at, _)| at);
    let own = Vec::from_iter(own);
    let Some(each) = &by.each else {
        let all = if by.on.is_some() { Vec::from_iter(own.into_iter().map(Some)) } else { vec![own.first().copied()] };
        return all.into_iter().map(|at| (at, Params::new())).collect();
    };
    let given = own.iter().rev().filter_map(|at| Some((&*references.get(*at)?.named.given, *at)));
    let given = HashMap::<_, _>::from_iter(given);
    let placed = fill::items(each, &variables(&[&call.params])).into_iter().map(|item| {
        let at = item.values().find_map(|value| given.get(value.as_str()?)).or(own.first());
        (at.copied(), item)
    });
    placed.collect()
}

fn described(target: &Target) -> Value {
    let mut fields = target.fact.resource().map(|it| it.state.clone()).unwrap_or_default();
    let arn = Some(target.arn.as_str()).filter(|arn| !arn.is_empty());
    fields.extend(layer([("name", Some(target.name.as_str().into())), ("arn", arn.map(Value::from))]));
    fields.into()
}

impl Touch {
    pub fn is_on_whole(&self) -> bool {
        self.by.on_whole
    }

    /// Whether it takes lookups of its own.
    pub fn is_looked_up(&self) -> bool {
        self.by.replaces.is_none()
    }

    fn is_read_after(&self) -> bool {
        !self.by.removes && self.by.leaves.is_empty() && self.by.answers.is_empty()
    }

    async fn name(&mut self, reader: &impl Reader, call: &Call) {
        let by = self.by;
        if let Some(read) = &by.finds {
            let items = self.ask(reader, call, read).await.ok().flatten().unwrap_or_default();
            let found = items.into_iter().find(|item| all_hold(&by.found, &variables(&[item, &call.params])));
            self.own.set("found", found.map(Value::from));
        }
        let layers = [&self.own, &call.params];
        self.setting.names = fill::params(&by.names, &variables(&layers));
        let listed = by.keys.as_ref().map(|keys| fill::value(keys, &variables(&layers)));
        self.keys = listed.map(|keys| keys.as_ref().map(plain_values).unwrap_or_default());
        if let Some(others) = &by.members_but {
            let members = call.params.keys().filter(|member| !others.contains(member));
            self.keys.get_or_insert_default().extend(members.cloned());
        }
    }

    async fn ask(&self, reader: &impl Reader, call: &Call, read: &Read) -> Result<Option<Vec<Params>>, Failure> {
        let params = fill::params(&read.with, &variables(&[&self.own, &call.params]));
        Box::pin(LookupRunner::new(reader).ask(read, &call.region, params)).await
    }

    /// `None` if its resource is not there.
    pub async fn before(&self, reader: &impl Reader, call: &Call) -> Result<Option<Entries>, Failure> {
        let Some(replaces) = &self.by.replaces else {
            return match self.by.finds {
                Some(_) if !self.own.contains_key("found") => Ok(None),
                _ if self.by.makes && self.is_absent => Ok(Some(Entries::new())),
                _ => Box::pin(self.setting.read(reader, &call.region)).await,
            };
        };
        let is_there = match &replaces.read {
            Some(read) => !self.is_absent && !matches!(self.ask(reader, call, read).await, Ok(None)),
            None => true,
        };
        let key = template::text(&replaces.key, &variables(&[&self.own, &call.params])).filter(|_| is_there);
        Ok(Some(key.map(|key| (key, UNREAD)).into_iter().collect()))
    }

    /// Completes an edit whose `before` has been read. `is_weighed`: a person or a rule will read the reversal.
    pub async fn foresee(
        self,
        reader: &impl Reader,
        call: &Call,
        mut edit: Edit,
        is_weighed: bool,
    ) -> (Option<Edit>, Reversal) {
        let asks = self.by.asks.iter().filter(|_| is_weighed).map(|read| self.ask(reader, call, read));
        let asked = Params::from_iter(join_all(asks).await.into_iter().flatten().flatten().flatten().flatten());
        let old = edit.before.get("").cloned().unwrap_or_else(|| edit.before.clone().into());
        let known = layer([("old", Some(old)), ("asked", Some(asked.into()))]);
        let layers = [&known, &self.own, &call.params];
        let losses = Vec::from_iter(self.by.losses.iter().filter(|it| all_hold(&it.when, &variables(&layers))));
        edit.lost = losses.iter().filter(|it| !it.is_total).map(|it| it.why.clone()).collect();
        edit.keys.clone_from(&self.keys);
        // A call with many items would be kept once for each.
        let params = if self.by.each.is_some() { Params::new() } else { call.params.clone() };
        edit.asked = Some((call.op.id().into(), params));
        if self.by.removes {
            let mut after = edit.before.clone();
            after.retain(|key, _| self.keys.as_ref().is_some_and(|keys| !keys.contains(key)));
            (edit.after, edit.asked) = (Some(after), None);
        }
        self.leave(&self.by.leaves, &[&self.own, &call.params], &mut edit);
        let reversal = match losses.iter().find(|it| it.is_total) {
            // What it did to an entry that the agent made still counts.
            Some(loss) if self.by.replaces.is_none() => return (None, Reversal::none(&loss.why)),
            Some(loss) => Reversal::none(&loss.why),
            None => self.reversal(&edit),
        };
        let is_lost = is_weighed && reversal.extent == Extent::None;
        edit.touch = (!self.by.answers.is_empty()).then(|| Self { is_lost, ..self }.into());
        (Some(edit), reversal)
    }

    fn leave(&self, leaves: &[Leaf], layers: &[&Params], edit: &mut Edit) {
        let (names, Some(spec)) = (&self.setting.names, self.setting.spec()) else { return };
        let is_own = |item: &Params| names.iter().all(|(name, value)| item.get(name).is_none_or(|it| it == value));
        let (mut after, mut keys) = (edit.before.clone(), Vec::new());
        for leaf in leaves {
            let items = match &leaf.each {
                Some(path) => {
                    let items = layers.iter().flat_map(|layer| path.values(layer)).filter_map(Value::as_object);
                    items.filter(|item| is_own(item)).cloned().collect()
                }
                None => vec![Params::new()],
            };
            for item in &items {
                let layers = [&[item], layers].concat();
                let variables = variables(&layers);
                let Some(key) = template::text(leaf.key.as_ref().unwrap_or(&spec.key), &variables)
                    .filter(|_| all_hold(&leaf.when, &variables))
                else {
                    continue;
                };
                let as_read = leaf.is_as_read.then(|| spec.value_of(&variables).into());
                after.set(&key, as_read.or_else(|| fill::value(leaf.value.as_ref()?, &variables)));
                keys.push(key);
            }
        }
        if !keys.is_empty() {
            keys.retain(|key| Some(&**key) != edit.setting.newest());
            (edit.after, edit.keys, edit.asked) = (Some(after), Some(keys), None);
        }
    }

    /// Tries to put back each entry that it may change, from how it leaves it or else from another value.
    fn reversal(&self, edit: &Edit) -> Reversal {
        let before = &edit.before;
        let keys = match &edit.keys {
            _ if edit.after.is_some() => edit.changed().into_iter().cloned().collect(),
            Some(keys) => keys.clone(),
            None => Vec::from_iter(before.keys().filter(|it| it.is_empty()).cloned()),
        };
        let faults = keys.iter().filter_map(|key| {
            let mut changed = before.clone();
            changed.set(key, edit.after.as_ref().map_or(Some(NEW.into()), |after| after.get(key).cloned()));
            let why = match self.setting.spec() {
                Some(spec) if self.by.members_but.is_some() && !spec.value.contains_key(key) => "it is not kept".into(),
                _ => self.setting.calls(&changed, before).err()?,
            };
            // A removal's members come from a value that is not known yet.
            let is_known = edit.after.is_some() || before.contains_key(key) || !why.contains(" needs ");
            is_known.then(|| if key.is_empty() { why } else { format!("{key}: {why}") })
        });
        match Vec::from_iter(faults) {
            faults if !faults.is_empty() && faults.len() == keys.len() => {
                Reversal { lost: faults, ..Reversal::default() }
            }
            faults => Reversal::losing([edit.lost.clone(), faults].concat()),
        }
    }
}

impl Edit {
    /// Takes what the call left from its answer, where that says it. `true` if it is still to be read.
    pub(super) fn take_answer(&mut self, call: &Call, answer: Option<&Params>) -> bool {
        let Some(touch) = self.touch.take() else { return self.after.is_none() };
        if let Some(answer) = answer {
            touch.leave(&touch.by.answers, &[answer, &touch.own, &call.params], self);
        }
        // With nothing read before, all that a read gave would pass for the call's doing.
        self.touch = Some(touch).filter(|it| !it.is_looked_up());
        self.after.is_none() && self.touch.is_none()
    }

    /// For one whose old value was not read, once its call has been answered.
    pub(super) fn answered_reversal(&self) -> Option<Reversal> {
        let touch = self.touch.as_ref()?;
        Some(match &self.after {
            None => Reversal::none("AWS did not say what it left"),
            Some(_) if touch.is_lost => return None,
            Some(_) if self.changed().iter().any(|key| self.before.get(key) == Some(&UNREAD)) => {
                Reversal::none("what it replaced is gone")
            }
            Some(_) => Reversal::losing(self.lost.clone()),
        })
    }
}
