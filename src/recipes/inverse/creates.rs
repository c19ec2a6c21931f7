//! Whether what a call makes can be undone by deleting it.

use super::deleter::Deleter;
use super::format::{COMMON, inverses, only_drafts, resource_spec};
use super::touch;
use crate::catalog::{self, Op};
use crate::facts::{Extent, Facts, Reversal, Tier};
use crate::recipes::creation::earlier::Earlier;
use crate::recipes::creation::making::{Making, is_plain_create, is_trial};
use crate::recipes::format::relation::Relation;
use crate::recipes::format::resource_type::ResourceType;
use crate::recipes::lookup::existence::exists;
use crate::recipes::lookup::failure::Failure;
use crate::recipes::naming::references::Reference;
use crate::recipes::naming::targeting::Targeting;
use crate::value::Value;
use crate::wire::{Call, Params};

/// Whether it can make something that an undo could delete.
pub fn may_make_undoable(op: Op) -> bool {
    Making::of(op).iter().any(|making| is_undone_by_deleting(op, making))
}

/// Whether one that `op` has made is a change of its own. The record of some work that was started is not, nor is a
/// draft, nor an entry of a setting.
pub fn is_listed(op: Op, kind: &'static ResourceType) -> bool {
    let is_undoable = || Making::of(op).iter().any(|it| it.kind.id == kind.id && is_undone_by_deleting(op, it));
    !(COMMON.running.is_match(&op.model.name) || is_covered_otherwise(op, kind)) || is_undoable()
}

/// Whether every call that makes one is [unlisted](is_listed), so that no undo will delete it.
pub fn is_never_listed(kind: &'static ResourceType) -> bool {
    let is_unlisted = |name: &String| {
        catalog::operation(&format!("{}:{name}", kind.service())).is_some_and(|op| !is_listed(op, kind))
    };
    !kind.created_by.is_empty() && kind.created_by.keys().all(is_unlisted)
}

fn is_covered_otherwise(op: Op, kind: &'static ResourceType) -> bool {
    touch::makes_only_settings(op) || kind.inherits() && only_drafts(op)
}

fn is_deletable(kind: &'static ResourceType) -> bool {
    resource_spec(kind).is_some_and(|spec| spec.delete.is_some()) || Deleter::of(kind).is_some()
}

fn is_undone_by_deleting(op: Op, making: &Making) -> bool {
    let is_reviewed = resource_spec(making.kind).is_some_and(|spec| spec.delete.is_some());
    let is_streamed = op.input().iter().any(|member| member.streaming);
    let mut acted_on = Targeting::of(op).specs.iter().filter(|(relation, _)| *relation == Relation::On);
    let is_named = acted_on.any(|(_, spec)| {
        let kind = spec.fixed_kind(&op.service.name);
        kind.is_some_and(|it| it.whole_kind().filter(|_| it.alias).unwrap_or(it).id == making.kind.id)
    });
    (is_reviewed || !COMMON.running.is_match(&op.model.name) && !is_streamed)
        && (is_named || is_answered(op, making))
        && !inverses(&op.service.name).never.contains_key(&op.model.name)
        && !is_covered_otherwise(op, making.kind)
        && is_deletable(making.kind)
}

/// Whether its answer and its request together name a new one.
fn is_answered(op: Op, Making { kind, name, .. }: &Making) -> bool {
    let is_member = |label: &String| op.input().iter().any(|it| it.name.eq_ignore_ascii_case(label));
    let is_placed = kind.scope.len() < 2
        || kind.scope.iter().all(is_member)
        || !kind.arn.is_empty() && name.is_some_and(|it| it.to_lowercase().ends_with("arn"));
    name.is_some() && is_placed && (!kind.inherits() || is_plain_create(op))
}

/// `None` if it makes nothing. The facts start with a target for each of `references`.
/// `is_planned`: what it is made in may not be there yet.
pub fn reversal(
    call: &Call,
    references: &[Reference],
    facts: &Facts,
    earlier: &Earlier,
    is_planned: bool,
) -> Option<Reversal> {
    let op = call.op;
    let each = Making::of(op).iter().filter(|making| is_undone_by_deleting(op, making)).filter_map(|making| {
        let named = references.iter().zip(&facts.targets).filter(|(it, _)| making.is_named_by(it));
        let named = Vec::from_iter(named.map(|(_, target)| target));
        let is_early = is_planned && making.within(call, references).is_some();
        let unlisted = earlier.failure(making).filter(|_| !(is_early || making.answers_with_time(op)));
        Some(match named.iter().find(|target| !making.is_new_after(op, target)) {
            _ if is_trial(call, Tier::Derived) => return None,
            Some(_) if only_drafts(op) => Reversal::losing(["the draft stays, and does nothing until it is used"]),
            Some(target) if exists(making.kind, target) == Some(true) => {
                Reversal::none(format!("{} is there already, and would not be deleted", target.title()))
            }
            Some(target) => Reversal::none(format!("it is not known whether {} is new", target.title())),
            None if named.is_empty() && !(is_answered(op, making) && making.shows_newness(call)) => {
                Reversal::none("AWS does not show whether what it answers with is new")
            }
            None => match (guard(&call.params), unlisted) {
                (Some(member), _) => {
                    Reversal::none(format!("it is made with {member}, which an undo does not turn off"))
                }
                (_, Some(Failure { error, why })) => Reversal {
                    unread: error.may_pass(),
                    ..Reversal::none(format!("AWS may answer with an old one, and those could not be listed: {why}"))
                },
                _ => Reversal::losing(resource_spec(making.kind).and_then(|spec| spec.lost.clone())),
            },
        })
    });
    let each = Vec::from_iter(each);
    let is_any = each.iter().any(|it| it.extent != Extent::None);
    Reversal::of_all(each.into_iter().filter(|it| !is_any || it.extent != Extent::None))
}

/// The member by which a create keeps its resource from being deleted.
fn guard(params: &Params) -> Option<&str> {
    let is_on = |value: &Value| value.as_bool() == Some(true) || ["ACTIVE", "ENABLED"].iter().any(|word| value == word);
    params.iter().find(|(name, value)| COMMON.guarding.is_match(name) && is_on(value)).map(|(name, _)| &**name)
}
