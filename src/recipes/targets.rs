//! The resources that a call names, before anything is looked up.

use std::collections::HashSet;

use super::aim::MAX_NAMED;
use super::embedded::{self, UNKNOWN};
use super::name::{Named, Place};
use super::plan::{Mode, Plan};
use crate::facts::{Fact, Facts, Role, TagChange, Target};
use crate::wire::Call;

/// What the call alone says. It does no I/O, so names are as the agent wrote them and no fact is read.
pub fn targets(call: &Call, account: &str) -> Facts {
    let plan = embedded::plan(call.op);
    let wants = wants(plan, call, &Place::new(&call.region, account));
    let targets =
        wants.iter().map(|want| want.target(if want.named.kind.is_readable() { Fact::NotRead } else { UNCHECKED }));
    assemble(plan, call, &wants, targets.collect())
}

pub const UNCHECKED: Fact = Fact::Unchecked(None);
pub const TOO_MANY: &str = "the call reaches too many resources to check";

/// A resource to look up, and why.
#[derive(Clone, Debug)]
pub struct Want {
    pub named: Named,
    pub mode: Mode,
}

/// In the order of the plan's aims, without repeats. A list that is longer than [`MAX_NAMED`] is not all of them.
pub fn wants(plan: &Plan, call: &Call, home: &Place) -> Vec<Want> {
    let mut wants = Vec::new();
    for (mode, aim) in &plan.aims {
        let picked = aim.pick(&call.op.service.name, &call.params, home);
        wants.extend(picked.into_iter().map(|named| Want { named, mode: *mode }));
    }
    wants.truncate(MAX_NAMED + 1);
    if !(2..=MAX_NAMED).contains(&wants.len()) {
        return wants;
    }
    let mut seen = HashSet::new();
    wants.iter().filter(|want| seen.insert((want.named.key(), want.mode))).cloned().collect()
}

/// `targets` starts with one for each of `wants`, in order.
pub fn assemble(plan: &Plan, call: &Call, wants: &[Want], mut targets: Vec<Target>) -> Facts {
    if wants.len() > MAX_NAMED {
        let (kind, name, fact) = (UNKNOWN.id.clone(), "(the rest)".into(), Fact::Failed(TOO_MANY.into()));
        targets.push(Target { kind, name, arn: String::new(), role: Role::Subject, fact });
        let tag_change = if plan.calls.is_some_and(|it| it.tags.is_some()) { TagChange::All } else { TagChange::None };
        return Facts { targets, guessed: true, tag_change, ..Facts::default() };
    }
    let Some(calls) = plan.calls else {
        for target in &mut targets {
            target.fact = Fact::Unchecked(target.fact.resource().cloned());
        }
        return Facts { targets, guessed: true, ..Facts::default() };
    };
    // AWS has defaults: CreateAccessKey without a user acts on the caller, whom no member names.
    let expects_subject = !(calls.optional || calls.on.is_empty() && calls.inside.is_empty());
    let lacks_subject = expects_subject && wants.iter().all(|want| want.mode.role() == Role::Source);
    let tag_change = calls.tags.as_ref().map(|effect| {
        effect.change(&call.params, &wants.iter().map(|want| want.mode).zip(&targets).collect::<Vec<_>>())
    });
    let guessed = lacks_subject || !plan.is_reviewed();
    Facts { targets, guessed, tag_change: tag_change.unwrap_or_default(), ..Facts::default() }
}

impl Want {
    /// The target under the name that the call gives it.
    pub fn target(&self, fact: Fact) -> Target {
        let named = &self.named;

        let name = match &named.within {
            // It may be a statement, with data in it.
            _ if named.kind.alias && !named.understood => "(not traced)".into(),
            Some(whole) if named.kind.whole_is_named() => format!("{whole}/{}", named.name),
            _ => named.name.clone(),
        };
        Target {
            kind: named.real_kind().id.clone(),
            name,
            arn: named.arn().unwrap_or_default(),
            role: self.mode.role(),
            fact,
        }
    }
}
