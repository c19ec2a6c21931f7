//! What a setter changes, read by its getter and put back by the same call with the old values.

use serde::{Deserialize, Serialize};

use super::calls::complete;
use super::entries::{Entries, differing, same};
use super::fit::Fit;
use super::format::COMMON;
use super::named::Named;
use super::tokens;
use crate::catalog::{self, Class, Member, Op, Shape};
use crate::facts::Reversal;
use crate::recipes::difference::{Current, is_empty, undone_by, what_is_set};
use crate::recipes::lookup::failure::Failure;
use crate::recipes::naming::references::Reference;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::{Call, Params};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fitted {
    pub setter: String,
    /// The members that name the resource, or say how the call is made.
    pub with: Params,
    /// Set where its recipe's first read gives the values, and no getter does.
    named: Option<Named>,
    /// The settings that the call gave.
    given: Vec<String>,
    /// The members that must have the resource's current values. They are among its entries, and are no settings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<String>,
}

const UNREAD: &str = "no read gives the values that it replaces";
/// Of the paths in one sentence.
const MAX_NAMED: usize = 4;

impl Fitted {
    /// The error says why this call cannot be put back, although others of its operation can.
    pub fn of(call: &Call, own: Option<&Reference>) -> Option<Result<Self, String>> {
        let is_given = |member: &&&Member| call.params.contains_key(&member.name);
        let fit = Fit::of(call.op, |name| call.params.contains_key(name))?;
        let given = Vec::from_iter(fit.settings.iter().filter(is_given).map(|it| it.name.clone()));
        if given.iter().any(|name| COMMON.renaming.is_match(name)) {
            return Some(Err("it renames its resource".into()));
        }
        if fit.strays.iter().any(|it| is_given(&it))
            || !given.is_empty() && given.iter().all(|it| fit.unreadable.contains(it))
        {
            return Some(Err(UNREAD.into()));
        }
        let is_kept = |it: &Member| {
            let is_other = fit.settings.iter().chain(&fit.tokens).any(|other| other.name == it.name);
            !(is_other || it.idempotency_token || COMMON.stale.is_match(&it.name))
        };
        let mut with = call.params.clone();
        with.retain(|name, _| fit.setter.input().iter().any(|it| it.name == *name && is_kept(it)));
        let named = match fit.getter {
            Some(_) => None,
            None => Some(Named::of(&own?.named)),
        };
        let tokens = fit.tokens.iter().map(|it| it.name.clone()).collect();
        Some(Ok(Self { setter: fit.setter.id().into(), with, named, given, tokens }))
    }

    pub async fn read(&self, reader: &impl Reader, region: &str) -> Result<Option<Entries>, Failure> {
        Ok(self.read_known(reader, region).await?.map(|(entries, _)| entries))
    }

    /// With the paths of which the answer says nothing.
    pub async fn read_known(
        &self,
        reader: &impl Reader,
        region: &str,
    ) -> Result<Option<(Entries, Vec<String>)>, Failure> {
        let fit = catalog::operation(&self.setter).and_then(|op| Fit::of(op, |name| self.with.contains_key(name)));
        let fit = fit.ok_or_else(|| Failure::unfit(UNREAD.into()))?;
        let (call, named) = (Call::new(fit.setter, region, self.with.clone()), self.named.as_ref().map(Named::parsed));
        let Some(Current { mut values, mut unknown }) = Current::read(reader, &call, named.as_ref()).await? else {
            return Ok(None);
        };
        let is_setting = |name: &String| fit.settings.iter().any(|it| it.name == *name);
        values.retain(|name, value| is_setting(name) && !is_empty(value));
        unknown.retain(|name| is_setting(name) && !fit.unreadable.contains(name));
        unknown.extend(fit.unreadable);
        if !values.is_empty() {
            let asked = named.and_then(|named| Some(named.asking(named.kind.reads.first()?)));
            let asked = asked.unwrap_or_else(|| self.members_for(fit.read));
            values.extend(tokens::read(reader, (fit.read, region, asked), &fit.tokens).await?);
        }
        Ok(Some((values, unknown)))
    }

    fn members_for(&self, op: Op) -> Params {
        let mut params = self.with.clone();
        params.retain(|name, _| op.input().iter().any(|it| it.name == *name));
        params
    }

    /// How far an undo could put this call back. `unknown` is as `read_known` gave it.
    pub fn reversal(&self, call: &Call, before: &Entries, unknown: &[String]) -> Reversal {
        let Some(setter) = catalog::operation(&self.setter) else { return Reversal::none(UNREAD) };
        let given = || call.params.iter().filter(|(name, _)| self.given.contains(name));
        let (mut lost, mut is_any_back) = (Vec::new(), false);
        for (name, value) in given().filter(|(name, _)| !unknown.contains(name)) {
            let mut after = before.clone();
            after.insert(name.clone(), value.clone());
            match self.calls(&after, before) {
                // It is put back by the call that removes it all.
                Ok(calls) if calls.iter().all(|(op, _)| *op != setter) => is_any_back = true,
                Ok(_) => {
                    is_any_back = true;
                    doubts(name, (before.get(name), value), replaces(setter), &mut lost);
                }
                Err(why) => lost.push(why),
            }
        }
        if self.given.is_empty() {
            let calls = self.calls(&Entries::from_iter(self.token_entries(before)), before);
            lost.extend(calls.err().filter(|_| !before.is_empty()));
            is_any_back = lost.is_empty();
        }
        // A call that replaces the whole resets what it leaves out.
        let is_reached = |path: &&String| {
            let member = path.split('.').next().unwrap_or_default();
            self.given.iter().any(|it| it == member)
                || (replaces(setter) || setter != call.op) && !before.is_empty() && !COMMON.kept_apart.is_match(member)
        };
        let unread = Vec::from_iter(unknown.iter().filter(is_reached).map(String::as_str));
        if !unread.is_empty() {
            let more = if unread.len() > MAX_NAMED { " and more" } else { "" };
            let named = unread.get(..MAX_NAMED).unwrap_or(&unread).join(", ");
            lost.push(format!("the old {named}{more} cannot be read"));
        }
        if !is_any_back {
            return Reversal { lost, ..Reversal::default() };
        }
        let is_deferred =
            |it: &Member| COMMON.hastening.is_match(&it.name) && call.params.get(&it.name) != Some(&true.into());
        if setter.input().iter().any(is_deferred) {
            lost.push("what AWS leaves for the next maintenance window".into());
        }
        if setter == call.op && call.op.classes(&call.params).contains(Class::Destroy) {
            lost.push("what it destroys does not come back".into());
        }
        Reversal::losing(lost)
    }

    /// Whether its call unsets a member that it leaves out.
    pub fn resets(&self) -> bool {
        self.given.is_empty() || catalog::operation(&self.setter).is_some_and(replaces)
    }

    fn token_entries(&self, entries: &Entries) -> impl Iterator<Item = (String, Value)> {
        self.tokens.iter().filter_map(|name| Some((name.clone(), entries.get(name)?.clone())))
    }

    pub fn calls(&self, now: &Entries, wanted: &Entries) -> Result<Vec<(Op, Params)>, String> {
        let op = catalog::operation(&self.setter).ok_or("its operation is gone")?;
        let changed = Vec::from_iter(differing(now, wanted));
        let remover = what_is_set(op).and_then(|noun| op.service.operation(&format!("Delete{noun}")));
        let is_unset = wanted.keys().all(|name| self.tokens.contains(name));
        if let Some(remover) = remover.filter(|it| is_unset && undone_by(*it) == Some(op)) {
            return Ok(vec![complete(remover, self.members_for(remover))?]);
        }
        let mut params = self.with.clone();
        params.extend(self.token_entries(now));
        let settings =
            op.input().iter().filter(|it| !self.with.contains_key(&it.name) && !self.tokens.contains(&it.name));
        // One that needs its settings every time is likely to reset those that it is not given.
        let sends_all = replaces(op) || settings.clone().any(|it| it.required && !it.idempotency_token);
        for member @ Member { name, .. } in settings {
            let is_sent = sends_all || changed.contains(&name) || self.given.contains(name);
            match wanted.get(name) {
                Some(value) if is_sent => drop(params.insert(name.clone(), value.clone())),
                None if changed.contains(&name) && (!replaces(op) || member.required) => {
                    params.insert(name.clone(), emptied(op, member).ok_or_else(|| format!("{name} cannot be unset"))?);
                }
                _ => {}
            }
        }
        Ok(vec![complete(op, params)?])
    }
}

/// Adds why the old value at `path` may not take the place of the new one again.
fn doubts(path: &str, (old, new): (Option<&Value>, &Value), is_replaced: bool, found: &mut Vec<String>) {
    let name = path.rsplit('.').next().unwrap_or(path);
    match (old, new) {
        _ if COMMON.hidden.is_match(name) && new.is_string() => found.push(format!("AWS may not show the old {path}")),
        _ if same(name, old, Some(new)) || old.is_none() && is_empty(new) => {}
        (None, _) if !is_replaced => found.push(format!("AWS may not let {path} be unset")),
        (_, Value::Object(members)) => {
            for (name, new) in members {
                doubts(&format!("{path}.{name}"), (old.and_then(|it| it.get(name)), new), is_replaced, found);
            }
        }
        _ if COMMON.one_way.is_match(name) => found.push(format!("AWS may not let {path} go back")),
        _ => {}
    }
}

/// Whether it resets what it leaves out.
fn replaces(op: Op) -> bool {
    COMMON.replacing.is_match(op.id())
}

fn emptied(op: Op, member: &Member) -> Option<Value> {
    match op.service.shape(member.shape) {
        Shape::List(_) => Some(Value::Array(Vec::new())),
        Shape::Map { .. } => Some(Params::new().into()),
        Shape::String if COMMON.free_text.is_match(&member.name) => Some("".into()),
        _ => None,
    }
}
