//! Preconditions that make AWS itself refuse a change if its target moves after the last read.

use super::format::recipe::Precondition;
use super::format::{embedded, template};
use crate::facts::{EXISTS, Fact, Facts, Role, Target};
use crate::wire::{Call, Params};

/// The members to add to `call`. It is never one that the agent set. The fields that conditions use are read only for
/// the call in hand, except that a recent listing may have shown a name to be new.
pub fn conditions(call: &Call, facts: &Facts, account: &str) -> Params {
    let Some(Target { role: Role::Subject, fact: Fact::Found(resource), .. }) = facts.targets.first() else {
        return Params::new();
    };
    let fields = |label: &str| if label == "account" { Some(account.into()) } else { resource.field(label) };
    let all = embedded::recipe(&call.op.service.name).into_iter().flat_map(|recipe| &recipe.conditions);
    all.filter(|condition| suits(condition, call) && template::passes(&condition.when, &fields, &fields) == Some(true))
        .filter_map(|condition| Some((condition.member.clone(), template::text(&condition.value, &fields)?.into())))
        .collect()
}

/// Whether AWS can be made to refuse the call if its target exists.
pub(super) fn can_require_new(call: &Call) -> bool {
    let mut all = embedded::recipe(&call.op.service.name).into_iter().flat_map(|recipe| &recipe.conditions);
    all.any(|condition| condition.when.get(EXISTS).is_some_and(|it| it == &["false"]) && suits(condition, call))
}

fn suits(condition: &Precondition, call: &Call) -> bool {
    let Precondition { member, operations, unless, .. } = condition;
    call.op.possible_classes().is_change()
        && (operations.is_empty() || operations.contains(&call.op.model.name))
        && !unless.iter().chain([member]).any(|member| call.params.contains_key(member))
        && call.op.input().iter().any(|input| input.name == *member)
}
