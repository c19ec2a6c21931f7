//! The steps for a resource that the selected calls made. If anything of it has changed since, all of it stays.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::context::{CHANGED_SINCE, Context, NEVER_SHOWN, last_call};
use super::entries::Examined;
use super::restoring::examine;
use crate::facts::{Effect, Extent};
use crate::recipes::{self, Edit, Entries, Fate, Presence, Reader, ResourceEdit, Setting};
use crate::undo::drift::drift;
use crate::undo::net::{Net, Placed};
use crate::undo::obstacles::Planned;
use crate::undo::step::{Delete, Step, Work};
use crate::wire::Call;

/// The step that deletes it, as far as it is known.
struct Deleting<'a, R> {
    context: &'a Context<'a, R>,
    net: &'a Net<'a>,
    step: Step,
    delete: Delete,
}

pub async fn steps<'a>(
    context: &'a Context<'a, impl Reader>,
    net: &'a Net<'a>,
    create: &Placed<'_, ResourceEdit>,
) -> Planned {
    let (call, (seen, excused, settings, rows)) = (create.call, Default::default());
    let delete = Delete { resource: create.edit.clone(), seen, excused, settings, rows };
    let mut it = Deleting { context, net, step: context.step(net, call, net.subject.title(), Effect::Delete), delete };
    let rows = it.own_and_parts().flat_map(|it| &it.calls).map(|call| context.row(*call));
    it.delete.rows = Vec::from_iter(IndexSet::<_>::from_iter(rows));
    match it.plan(call).await {
        Ok((mut planned, calls)) => {
            planned.push((call, Step { work: Work::Delete(it.delete.into()), ..it.step }.with_calls(calls)));
            planned
        }
        Err(why) => vec![(call, it.step.leave_out(why))],
    }
}

impl<'a, R: Reader> Deleting<'a, R> {
    /// The steps that come first, and its own calls. `call` is its create.
    async fn plan(&mut self, call: usize) -> Result<(Planned, Vec<Call>), String> {
        let (context, reader) = (self.context, self.context.reader(call)?);
        match self.delete.resource.presence(reader).await? {
            Presence::There(now) => self.delete.seen = now,
            Presence::Replaced => return Err("another has been made under its name".into()),
            Presence::Deleting => return Err("AWS is deleting it already".into()),
            Presence::Going | Presence::Gone => return Ok(Default::default()),
        }
        let said = context.recorded.get(call).and_then(|it| it.record.reversal.as_ref());
        self.step.lost.extend(said.into_iter().flat_map(|it| it.lost.clone()));
        if let Some(reversal) = said.filter(|it| it.extent == Extent::None) {
            return Err(format!("its create {reversal}"));
        }
        let deletion = self.delete.resource.deletion(reader).await?;
        let planned = self.detach().await;
        self.check_state();
        self.check_later_settings(reader).await?;
        let mut calls = self.emptying(reader).await;
        calls.push(deletion);

        let other = context.others.get(&*self.net.subject.key).filter(|other| **other > call);
        let other = other.and_then(|at| context.origin(*at)).map(|other| {
            format!("{} has changed it since, in action {}, which is not being undone", other.agent, other.action)
        });
        let why = other.or_else(|| (!self.step.differences.is_empty()).then(|| CHANGED_SINCE.into()));
        self.step.left_out = self.step.left_out.take().or(why);
        Ok((planned, calls))
    }

    /// Checks the settings that the calls changed, and gives the steps for those that are in the way of its delete.
    async fn detach(&mut self) -> Planned {
        let mut planned = Planned::new();
        for edits in self.net.settings.values() {
            let Some(setting) = edits.last().map(|it| &it.edit.setting) else { continue };
            let Examined { now, restore, rest, keys } =
                examine(self.context, self.net, edits, false, |key| setting.is_attached(key)).await;
            planned.extend(restore.map(|step| (last_call(edits), step)));
            if rest.iter().any(|it| it.left_out.as_deref() == Some(NEVER_SHOWN)) {
                self.step.left_out.get_or_insert(format!("there has been a later change to its {}", setting.title()));
            }
            self.step.differences.extend(rest.into_iter().flat_map(|it| it.differences));
            self.delete.excused.extend(keys);
            self.delete.settings.push((setting.clone(), now));
        }
        planned
    }

    /// Its tags and state, but for what [`Self::detach`] has checked.
    fn check_state(&mut self) {
        let (context, Delete { seen, excused, settings, .. }) = (self.context, &mut self.delete);
        let retagged = context.namesakes.retagged(self.net.subject, seen);
        excused.extend(retagged.clone());
        self.step.differences.extend(drift(self.net, context.recorded, seen, excused, context.masks));
        excused.retain(|key| !key.is_empty() && settings.iter().any(|(it, _)| it.is_attached(key)));
        excused.extend(retagged);
    }

    /// Finds the entries that none of the calls explains, in the settings that a new one lacks.
    async fn check_later_settings(&mut self, reader: &R) -> Result<(), String> {
        let (context, subject) = (self.context, self.net.subject);
        let holders = [&subject.name, &subject.arn].into_iter().filter_map(|it| context.added_to.get(&**it)).flatten();
        let holders = holders.flat_map(|setting| setting.plain_names().map(str::to_owned));
        let added = HashSet::<_>::from_iter(self.edits().flat_map(Edit::additions).chain(holders));
        let made = Vec::from_iter(self.own_and_parts().filter(|it| it.fate == Fate::Created).map(|it| it.subject));
        let is_explained = |setting: &Setting, key: &str| {
            setting.is_initial(key)
                || added.contains(&setting.listed_as(key))
                || made.iter().any(|it| it.is_called(key))
        };
        for setting in self.delete.resource.later_settings() {
            let now =
                setting.read(reader).await.map_err(|why| format!("it cannot be read: {why}"))?.unwrap_or_default();
            for (key, value) in now.iter().filter(|(key, _)| !is_explained(&setting, key)) {
                self.step.differences.extend(setting.differences(
                    &subject.name,
                    key,
                    [None, Some(value)],
                    context.masks,
                ));
            }
            self.delete.settings.push((setting, now));
        }
        Ok(())
    }

    /// The calls that remove data which no other step does. The approver must then type its name.
    async fn emptying(&mut self, reader: &R) -> Vec<Call> {
        let stored = self.edits().filter(|edit| edit.setting.newest().is_some()).flat_map(Edit::additions);
        let (stored, contents) = (HashSet::<_>::from_iter(stored), self.delete.resource.contents());
        if contents.is_empty() && recipes::holds_data(&self.net.subject.kind) {
            self.step.holds = Some("it may hold data".into());
        }
        let mut calls = Vec::new();
        for setting in contents {
            let now = match setting.read(reader).await {
                Ok(now) => now.unwrap_or_default(),
                Err(why) => {
                    self.step.holds = Some(format!("it may hold data: {why}"));
                    continue;
                }
            };
            let mut foreign = now.clone();
            foreign.retain(|key, _| !stored.contains(key));
            if foreign.is_empty() {
                self.delete.settings.push((setting, now));
            } else {
                self.step.holds = Some(format!("it holds {}", setting.title()));
                calls.extend(setting.calls(&foreign, &Entries::new()).unwrap_or_default());
            }
        }
        calls
    }

    fn own_and_parts(&self) -> impl Iterator<Item = &'a Net<'a>> + use<'a, R> {
        [self.net].into_iter().chain(self.context.parts.get(&*self.net.subject.key).into_iter().flatten().copied())
    }

    /// The agent chooses the keys of tags and the like, so those are left out: they explain nothing else.
    fn edits(&self) -> impl Iterator<Item = &'a Edit> + use<'a, R> {
        let edits = self.own_and_parts().flat_map(|it| it.settings.values().flatten());
        edits.map(|it| it.edit).filter(|edit| !edit.setting.has_free_keys())
    }
}
