//! A resource that a call made: how it was left, and the call that deletes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::calls::complete;
use super::deleter::Deleter;
use super::fill;
use super::format::resource_spec;
use super::named::Named;
use super::reviewed::Reviewed;
use super::setting::{Kind, Setting};
use super::snapshot::Snapshot;
use super::subject::{Fate, Subject};
use super::tokens;
use crate::catalog::Op;
use crate::facts::Fact;
use crate::recipes::creation::binding::Binding;
use crate::recipes::creation::made::Made;
use crate::recipes::format::embedded;
use crate::recipes::lookup::existence::exists;
use crate::recipes::lookup::failure::Failure;
use crate::recipes::lookup::gather::{glance, identify, look_again};
use crate::recipes::naming::name::ResourceName;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::{Call, Params};

/// What a call did to a resource that came through the gateway: it made it, or changed it afterwards.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResourceEdit {
    pub subject: Subject,
    named: Named,
    /// What tells it from a later one of its name. Only its create has that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    binding: Option<Binding>,
    pub before: Option<Snapshot>,
    pub after: Option<Snapshot>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Presence {
    There(Snapshot),
    /// AWS lists it as ended, and may still be taking it down.
    Going,
    /// AWS is deleting it, and may yet fail.
    Deleting,
    Gone,
    /// Another has its name.
    Replaced,
}

const NO_DELETE: &str = "no call is known that deletes it by its name alone";

impl ResourceEdit {
    /// `None` where it may have been there before.
    pub(super) fn made(made: &Made, call: &Call, account: &str) -> Option<Self> {
        let named = made.named().filter(|named| !named.kind.alias);
        let stored = named.map_or_else(|| Named::of_target(&made.target, &call.region, account), Named::of);
        let subject = Subject { fate: Fate::Created, ..Subject::of(&made.target, named, account, &call.region) };
        let binding = Some(made.binding.clone().unwrap_or(Binding::Name));
        let after = Some(Snapshot::answered(stored.parsed().kind, call, made.item()));
        made.is_surely_new().then_some(Self { subject, named: stored, binding, before: None, after })
    }

    pub(super) fn changed(subject: Subject, named: Named) -> Self {
        Self { subject, named, binding: None, before: None, after: None }
    }

    pub fn is_create(&self) -> bool {
        self.binding.is_some()
    }

    /// Its create's answer has none of the state that its read gives, and an undo could delete it.
    pub(super) fn lacks_state(&self) -> bool {
        let named = self.named.parsed();
        self.after.as_ref().is_none_or(|it| it.lacks_state(named.kind)) && self.delete().is_ok()
    }

    /// Takes a read from just after the call.
    pub(super) fn observe(&mut self, seen: Snapshot) {
        self.after = Some(match &self.after {
            Some(answered) => seen.following(answered),
            None => seen,
        });
    }

    /// With the reads that the rules need anyway. Those leave out a part that has no tags of its own.
    pub(super) async fn glance(&self, reader: &impl Reader, call: &Call) -> Option<Snapshot> {
        let (place, references) = (self.named.place(), [self.named.reference()]);
        let target = match self.named.parsed().real_kind().is_plain_part() {
            true => look_again(reader, call, place, &references).await.pop()?,
            false => glance(reader, call, place, &references).await.pop()?,
        };
        let (kind, Fact::Found(found)) = (embedded::kind("", &target.kind), &target.fact) else { return None };
        (!kind.is_plain_part() || exists(kind, &target) == Some(true)).then(|| Snapshot::of(kind, found))
    }

    pub async fn presence(&self, reader: &impl Reader) -> Result<Presence, String> {
        let (op, params) = self.delete()?;
        let call = Call::new(op, &self.named.region, params);
        let (place, references) = (self.named.place(), [self.named.reference()]);
        let kind = self.named.parsed().real_kind();
        let mut targets = match kind.is_plain_part() {
            true => look_again(reader, &call, place, &references).await,
            false => identify(reader, &call, place, &references).await,
        };
        let target = targets.pop();
        let ended = resource_spec(kind).and_then(|spec| spec.ended.as_ref());
        let deleting = resource_spec(kind).and_then(|spec| spec.deleting.as_ref());
        match target.as_ref().map(|target| (exists(kind, target), &target.fact)) {
            Some((_, Fact::Found(found))) if ended.is_some_and(|it| it.holds(&found.state)) => Ok(Presence::Gone),
            Some((_, Fact::Found(found))) if deleting.is_some_and(|it| it.holds(&found.state)) => {
                Ok(Presence::Deleting)
            }
            Some((Some(true), Fact::Found(found))) if self.binding.as_ref().is_none_or(|it| it.is_still(found)) => {
                Ok(Presence::There(Snapshot::of(kind, found)))
            }
            Some((Some(true), _)) => Ok(Presence::Replaced),
            Some((Some(false), Fact::Found(_))) if !kind.is_plain_part() => Ok(Presence::Going),
            Some((Some(false), _)) => Ok(Presence::Gone),
            _ => Err(Failure::of_target(target.as_ref()).why),
        }
    }

    /// Whether its deletion is followed to its end.
    pub fn is_followed(&self) -> bool {
        resource_spec(self.named.parsed().real_kind()).is_some_and(|spec| spec.deleting.is_some())
    }

    /// The call that deletes it as it is now. It must be there.
    pub async fn deletion(&self, reader: &impl Reader) -> Result<Call, String> {
        let (named, region) = (self.named.parsed(), &*self.named.region);
        let (op, mut params) = self.delete()?;
        let derived = Deleter::of(named.kind).filter(|it| it.op == op);
        if let Some((mut deleter, (read, op))) = derived.zip(named.kind.reads.first().and_then(|it| Some((it, it.op?))))
        {
            deleter.current.retain(|member| !params.contains_key(&member.name));
            let current = tokens::read(reader, (op, region, named.asking(read)), &deleter.current).await;
            params.extend(current.map_err(|failure| failure.why)?);
        }
        complete(op, params).map(|(op, params)| Call::new(op, region, params))
    }

    /// Without the members that only a read can give.
    pub fn delete(&self) -> Result<(Op, Params), String> {
        let named = &self.named.parsed();
        let variables = |variable: &str| self.variable(named, variable);
        match resource_spec(named.kind).and_then(|spec| spec.delete.as_ref()) {
            Some(spec) => spec.fill(named.kind.service(), &variables).ok_or(NO_DELETE)?,
            None => Ok(Deleter::of(named.kind).map(|it| (it.op, it.params(named, &variables))).ok_or(NO_DELETE)?),
        }
    }

    fn variable(&self, named: &ResourceName, variable: &str) -> Option<Value> {
        let arn = Some(self.subject.arn.as_str()).filter(|arn| variable == "arn" && !arn.is_empty());
        arn.map(Value::from).or_else(|| named.variable(variable)).or_else(|| self.after.as_ref()?.field(variable))
    }

    /// What deleting it does not take back.
    pub fn lost(&self) -> Option<&'static str> {
        resource_spec(self.named.parsed().kind)?.lost.as_deref()
    }

    /// The settings that a new one lacks.
    pub fn later_settings(&self) -> Vec<Setting> {
        self.settings(resource_spec(self.named.parsed().kind).map(|spec| &spec.has))
    }

    /// The settings whose entries are its data.
    pub fn contents(&self) -> Vec<Setting> {
        self.settings(resource_spec(self.named.parsed().kind).map(|spec| &spec.holds))
    }

    fn settings(&self, listed: Option<&BTreeMap<String, Params>>) -> Vec<Setting> {
        let named = self.named.parsed();
        let each = listed.into_iter().flatten().map(|(name, names)| {
            let names = fill::params(names, &|variable| self.variable(&named, variable));
            let kind = Kind::Reviewed(Reviewed { service: named.kind.service().into(), name: name.clone(), names });
            Setting { region: self.named.region.clone(), kind }
        });
        each.collect()
    }
}
