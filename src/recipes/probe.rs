//! Finds out what became of a change whose answer was lost. A wrong verdict is worse than none.

use jiff::{SignedDuration, Timestamp};

use super::format::field::fields;
use super::format::path::path_of;
use super::format::recipe::ProbeSpec;
use super::format::relation::Relation;
use super::format::resource_type::{Read, ResourceType};
use super::format::template::{self, FieldTest};
use super::lookup::existence::exists;
use super::lookup::failure::Failure;
use super::lookup::gather::look_again;
use super::lookup::reads::LookupRunner;
use super::naming::name::Place;
use super::naming::references::{Reference, references};
use super::naming::targeting::Targeting;
use super::reader::Reader;
use crate::catalog::Op;
use crate::facts::{Fact, Facts, Role, Target, Tier, UNREAD};
use crate::value::Value;
use crate::wire::{Call, Params};

/// A verdict carries its evidence, in words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Probe {
    Succeeded(String),
    Failed(String),
    /// Ask again later.
    NotYet,
    /// Asking again will not help; a person must settle it.
    Unknowable,
}

/// Describe calls lag behind changes. AWS's advice for EC2 is to keep asking for up to five minutes.
const SETTLED_AFTER: SignedDuration = SignedDuration::from_mins(5);
/// After this long, what is there or not there may as well be somebody else's doing.
const STALE_AFTER: SignedDuration = SignedDuration::from_hours(1);

/// `before` is the facts with which the call was released.
pub async fn probe(
    reader: &impl Reader,
    call: &Call,
    account: &str,
    before: &Facts,
    sent_at: Timestamp,
    now: Timestamp,
) -> Probe {
    let age = now.duration_since(sent_at);
    let is_dry_run = call.params.get("DryRun") == Some(&Value::Bool(true));
    let mut guards = Targeting::of(call.op).calls.into_iter().flat_map(|calls| &calls.unprobed);
    let targeting = Targeting::of(call.op);
    let may_name_more =
        targeting.calls.is_some_and(|it| it.tier == Tier::Derived && it.tier != targeting.tier(&call.params));
    let would_mislead = is_dry_run || may_name_more || guards.any(|guard| guard.holds(&call.params));
    let signs = match check_for(call.op).filter(|_| !would_mislead) {
        // Only this call could have made what bears its token, however long ago.
        Some(ProbeSpec::Finds { read, with }) => vec![search(reader, call, read, with).await],
        Some(check) if age < STALE_AFTER => inspect(reader, call, account, before, check).await,
        _ => Vec::new(),
    };
    let evidence = |wanted: Sign| {
        let all = signs.iter().all(|(sign, _)| *sign == wanted);
        all.then(|| signs.iter().map(|(_, words)| words.as_str()).collect::<Vec<_>>().join("; "))
    };
    let any = |wanted: Sign| signs.iter().any(|(sign, _)| *sign == wanted);
    match (evidence(Sign::Done), evidence(Sign::Untouched)) {
        _ if signs.is_empty() || any(Sign::Unknowable) => Probe::Unknowable,
        (Some(words), _) => Probe::Succeeded(words),
        _ if age >= STALE_AFTER => Probe::Unknowable,
        _ if age < SETTLED_AFTER || any(Sign::Unread) => Probe::NotYet,
        (_, Some(words)) => Probe::Failed(format!("{words}, {} seconds after the call", age.as_secs())),
        _ => Probe::Unknowable,
    }
}

/// What one target says about the call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sign {
    Done,
    Untouched,
    /// It has changed, but not as the call would change it.
    Unclear,
    Unread,
    /// It would look the same whether or not the call took effect.
    Unknowable,
}

fn check_for(op: Op) -> Option<&'static ProbeSpec> {
    Targeting::of(op).calls?.probe.as_ref()
}

fn parameter(call: &Call, path: &str) -> Option<Value> {
    path_of(path).ok()?.first(&call.params).cloned()
}

async fn search(reader: &impl Reader, call: &Call, read: &Read, test: &FieldTest) -> (Sign, String) {
    match bearing_token(reader, call, read, test).await {
        Err(_) => (Sign::Unread, String::new()),
        Ok(None) => (Sign::Unknowable, String::new()),
        Ok(Some(own)) if own.is_empty() => (Sign::Untouched, format!("{} lists nothing that the call made", read.call)),
        Ok(Some(own)) => {
            let shown = Value::from(fields(&read.state, &Vec::from_iter(&own)));
            (Sign::Done, format!("{} lists {shown}", read.call))
        }
    }
}

/// What `read` lists that only a call with this one's token could have made. `None` if it has no token.
pub(super) async fn bearing_token(
    reader: &impl Reader,
    call: &Call,
    read: &Read,
    test: &FieldTest,
) -> Result<Option<Vec<Params>>, Failure> {
    let params = template::params(&read.with, &|path| parameter(call, path));
    if params.len() < read.with.len() || template::passes(test, &|_| None, &|path| parameter(call, path)).is_none() {
        return Ok(None);
    }
    let items = LookupRunner::new(reader).ask(read, &call.region, params).await?;
    let mut items = items.unwrap_or_default();
    // The filter is tested again here: a server that ignored it would list everything.
    items.retain(|item| {
        template::passes(test, &|member| item.get(member).cloned(), &|path| parameter(call, path)) == Some(true)
    });
    Ok(Some(items))
}

async fn inspect(
    reader: &impl Reader,
    call: &Call,
    account: &str,
    before: &Facts,
    check: &ProbeSpec,
) -> Vec<(Sign, String)> {
    let home = Place::new(&call.region, account);
    let targeting = Targeting::of(call.op);
    let references = references(targeting, call, &home);
    // An entry lists what it acts on before what that is in, and the facts keeps the order.
    let sort = |reference: &Reference| (reference.relation, &reference.named.real_kind().id);
    let first = references.first().filter(|reference| reference.relation.role() == Role::Subject).map(sort);
    let references: Vec<_> = references
        .into_iter()
        .take_while(|reference| Some(sort(reference)) == first)
        .map(|reference| Reference { relation: Relation::On, ..reference })
        .collect();
    if before.targets.len() < references.len() {
        return Vec::new();
    }

    let now = look_again(reader, call, home, &references).await;
    let sign = |((reference, then), now): ((&Reference, &Target), &Target)| match check {
        ProbeSpec::Has(test) => state_sign(call, test, true, then, now),
        ProbeSpec::Lacks(test) => state_sign(call, test, false, then, now),
        _ => existence_sign(reference.named.real_kind(), matches!(check, ProbeSpec::Made), then, now),
    };
    references.iter().zip(&before.targets).zip(&now).map(sign).collect()
}

fn existence_sign(kind: &ResourceType, makes: bool, then: &Target, now: &Target) -> (Sign, String) {
    let title = if now.arn.is_empty() { now.title() } else { now.arn.clone() };
    // A deletion that began and failed, or a creation that was rolled back, leaves a trace in the state.
    let is_as_before = match (now.fact.resource(), then.fact.resource()) {
        (Some(now), Some(then)) => {
            !now.is_other_than(then) && then.state.iter().all(|(label, value)| now.state.get(label) == Some(value))
        }
        (now, _) => now.is_none(),
    };
    match (exists(kind, then), exists(kind, now)) {
        (before, _) if before != Some(!makes) => (Sign::Unknowable, String::new()),
        (_, None) => (Sign::Unread, String::new()),
        (_, Some(true)) if makes => (Sign::Done, format!("{title} did not exist before the call, and does now")),
        (_, Some(false)) if !makes => (Sign::Done, format!("{title} existed before the call, and is gone or going")),
        _ if !is_as_before => (Sign::Unclear, String::new()),
        (_, Some(false)) => (Sign::Untouched, format!("{title} does not exist")),
        (_, Some(true)) => (Sign::Untouched, format!("{title} still exists")),
    }
}

fn state_sign(call: &Call, test: &FieldTest, wanted: bool, then: &Target, now: &Target) -> (Sign, String) {
    let nothing = |sign| (sign, String::new());
    let Fact::Found(before) = &then.fact else { return nothing(Sign::Unknowable) };
    let passes = |fields: template::Variables<'_>| template::passes(test, fields, &|path| parameter(call, path));
    // The facts for a rule leave out details, and then what held before is not known.
    let known_before = test.keys().any(|label| before.field(label).is_some());
    match passes(&|label| before.field(label)) {
        Some(passed) if passed != wanted || !known_before => {}
        _ => return nothing(Sign::Unknowable),
    }
    let after = match &now.fact {
        Fact::Found(after) if after.is_other_than(before) => return nothing(Sign::Unclear),
        Fact::Found(after) => after,
        Fact::Absent => return nothing(Sign::Unclear),
        _ => return nothing(Sign::Unread),
    };
    if after.state.contains_key(UNREAD) && test.keys().any(|label| after.field(label).is_none()) {
        return nothing(Sign::Unread);
    }
    let shown = test.keys().map(|label| format!("{label} {}", after.field(label).unwrap_or_default()));
    let words = format!("{} has {}", now.title(), shown.collect::<Vec<_>>().join(", "));
    if passes(&|label| after.field(label)) == Some(wanted) {
        (Sign::Done, words)
    } else if !known_before || test.keys().all(|label| after.field(label) == before.field(label)) {
        (Sign::Untouched, words)
    } else {
        nothing(Sign::Unclear)
    }
}
