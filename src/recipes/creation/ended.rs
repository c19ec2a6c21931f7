//! The resources that a successful call has deleted.

use super::key::resource_key;
use super::making::is_trial;
use crate::catalog::Op;
use crate::facts::{Facts, Role, Target, Tier};
use crate::recipes::format::embedded;
use crate::recipes::format::relation::Relation;
use crate::recipes::naming::references::Reference;
use crate::recipes::naming::targeting::Targeting;
use crate::wire::Call;

/// False for an operation that only deletes what is inside something, such as an object or a message.
fn may_end(op: Op) -> bool {
    let mut acted_on = Targeting::of(op).specs.iter().filter(|(relation, _)| *relation == Relation::On);
    acted_on.any(|(_, spec)| spec.fixed_kind(&op.service.name).is_none_or(|kind| kind.alias || !kind.is_plain_part()))
}

/// Their keys. It may give one too many, such as what a stack retains, since that only costs a question later.
/// `call` is asked for only where `op` can end anything.
pub fn ended(op: Op, call: impl FnOnce() -> Option<Call>, account: &str, facts: &Facts) -> Vec<String> {
    let Some(call) = &may_end(op).then(call).flatten() else { return Vec::new() };
    // A reviewed entry knows the parameters with which it deletes something less, such as a function's version.
    if is_trial(call, Tier::Reviewed) {
        return Vec::new();
    }
    let (references, deletes) = (Reference::all(call, account), Targeting::of(call.op).deletes());
    let changes = || facts.inspection.iter().flat_map(|inspection| &inspection.changes);
    let is_ended = |(at, target): &(usize, &Target)| {
        let kind = embedded::kind("", &target.kind);
        let is_itself = references.get(*at).is_some_and(|it| it.relation == Relation::On);
        let is_dropped = changes().any(|change| {
            let id = &change.particulars.physical_id;
            let is_it = !id.is_empty()
                && (*id == target.arn || id.rsplit(['/', '|']).next() == Some(&target.name) || *id == target.name);
            is_it && change.effect.may_destroy() && change.particulars.replaced != Some(false)
        });
        let is_destroyed = kind.service() == call.op.service.name && kind.destroyed_by.contains(&call.op.model.name);
        !kind.inherits() && (is_dropped || is_itself && (deletes || is_destroyed))
    };
    let subjects = facts.targets.iter().enumerate().filter(|(_, target)| target.role == Role::Subject);
    subjects.filter(is_ended).filter_map(|(_, target)| resource_key(target, account, &call.region)).collect()
}
