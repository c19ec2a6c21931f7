//! What an operation can make, worked out once.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use super::binding::is_creation_time;
use crate::catalog::{self, Member, Op, Path, Shape};
use crate::facts::{Fact, NEW, Role, Target, Tier};
use crate::recipes::format::embedded::{self, COMMON};
use crate::recipes::format::name_form::NameForm;
use crate::recipes::format::path::path_of;
use crate::recipes::format::recipe::{CreationNames, ProbeSpec};
use crate::recipes::format::relation::Relation;
use crate::recipes::format::resource_type::ResourceType;
use crate::recipes::lookup::existence::exists;
use crate::recipes::naming::name::joined;
use crate::recipes::naming::references::Reference;
use crate::recipes::naming::targeting::Targeting;
use crate::value::Value;
use crate::wire::{Call, Params};

/// One type that an operation makes.
pub(in crate::recipes) struct Making {
    pub kind: &'static ResourceType,
    /// Where the answer describes each new one. By default, at its root.
    item: Option<Path>,
    /// The item's member that names it.
    pub name: Option<&'static str>,
}

impl Making {
    pub fn of(op: Op) -> &'static [Self] {
        type ByOperation = HashMap<&'static str, Vec<Making>>;
        static BY_SERVICE: LazyLock<HashMap<&str, OnceLock<ByOperation>>> =
            LazyLock::new(|| catalog::names().map(|service| (service, OnceLock::new())).collect());
        let service = BY_SERVICE.get(op.service.name.as_str());
        let all = service.map(|kept| kept.get_or_init(|| Self::work_out(&op.service.name)));
        all.and_then(|all| all.get(op.model.name.as_str())).map_or(&[], Vec::as_slice)
    }

    fn work_out(service: &str) -> HashMap<&'static str, Vec<Self>> {
        let mut all = HashMap::<_, Vec<Self>>::new();
        let Some(recipe) = embedded::recipe(service) else { return all };
        for kind in recipe.types.values().filter(|kind| kind.is_readable() && !kind.unsure && !kind.alias) {
            for (operation, path) in &kind.created_by {
                let (item, name) = path.rsplit_once('.').unwrap_or(("", path));
                let making = Self { kind, item: path_of(item).ok(), name: Some(name).filter(|it| !it.is_empty()) };
                all.entry(operation.as_str()).or_default().push(making);
            }
        }
        // An entry whose probe looks for its first subject makes that, whatever the operation is called.
        for calls in recipe.calls.iter().filter(|calls| calls.makes()) {
            let Some(kind) = calls.on.first().and_then(|spec| spec.fixed_kind(service)) else { continue };
            let kind = kind.whole_kind().filter(|_| kind.alias).unwrap_or(kind);
            for operation in &calls.operations {
                let listed = all.entry(operation.as_str()).or_default();
                if listed.iter().all(|it| it.kind.id != kind.id) {
                    listed.push(Self { kind, item: None, name: None });
                }
            }
        }
        let CreationNames { revival, from_source, .. } = &COMMON.creation;
        all.retain(|name, _| !matches(revival.as_ref(), name) || matches(from_source.as_ref(), name));
        all
    }

    pub fn items<'a>(&self, results: &'a Params) -> Vec<&'a Params> {
        let Some(path) = &self.item else { return vec![results] };
        path.values(results).into_iter().filter_map(Value::as_object).collect()
    }

    /// Whether the call names one, as the one to make.
    pub fn is_named_by(&self, reference: &Reference) -> bool {
        reference.relation == Relation::On && reference.named.real_kind().id == self.kind.id
    }

    /// Whether a name that the call gives to the one to make was free. An id of AWS's is never free: a call that names
    /// one brings back something old, as from a recycle bin.
    pub fn was_free(&self, target: &Target) -> bool {
        exists(self.kind, target) == Some(false) && !self.kind.exact.as_ref().is_some_and(|id| id.matches(&target.name))
    }

    /// The same, or it is a part that was not looked for, and `op` fails on one that is there.
    pub fn is_new_after(&self, op: Op, target: &Target) -> bool {
        let is_unread = matches!(target.fact, Fact::Found(_)) && exists(self.kind, target).is_none();
        self.was_free(target) || is_unread && op.model.name.starts_with("Create") && !is_upsert(self.kind, op)
    }

    /// Whether AWS may answer with one that was there already.
    pub fn may_reuse(&self, call: &Call) -> bool {
        is_upsert(self.kind, call.op) || has_member(call.op, call.op.input(), &call.params, &is_token)
    }

    /// For one that the call does not name as a target: whether it will be known if what AWS answers with is new.
    pub fn shows_newness(&self, call: &Call) -> bool {
        let probe = Targeting::of(call.op).calls.and_then(|it| it.probe.as_ref());
        let is_listed = self.kind.list.is_some() || matches!(probe, Some(ProbeSpec::Finds { .. }));
        let is_chosen = call.params.keys().any(|member| self.name.is_some_and(|it| it.eq_ignore_ascii_case(member)));
        match self.may_reuse(call) {
            _ if self.answers_with_time(call.op) => true,
            _ if self.kind.inherits() => !is_upsert(self.kind, call.op),
            true => is_listed,
            false => !is_chosen,
        }
    }

    pub fn answers_with_time(&self, op: Op) -> bool {
        let item = self.item.as_ref().map(|item| item.member(op.service, op.output()));
        let members = match item.map(|member| member.map(|it| op.service.shape(it.shape))) {
            None => op.output(),
            Some(Some(Shape::Structure(structure))) => &structure.members,
            Some(_) => &[],
        };
        members.iter().any(|member| is_creation_time(&member.name))
    }

    /// What the new one is in, as its type's reads need that.
    pub fn within(&self, call: &Call, references: &[Reference]) -> Option<String> {
        let given = |label: &String| {
            let member = call.params.iter().find(|(member, _)| member.eq_ignore_ascii_case(label));
            member.and_then(|(_, value)| value.as_str()).unwrap_or_default()
        };
        joined(self.kind.scope.iter().map(given)).or_else(|| {
            let whole = self.kind.whole_kind()?;
            Some(references.iter().find(|it| it.named.real_kind().id == whole.id)?.named.given.clone())
        })
    }
}

/// Whether a call of `op` can make a resource, or a part to which AWS gives an id. An upload does neither.
pub fn may_make(op: Op) -> bool {
    Making::of(op).iter().any(|making| !making.kind.inherits() || making.name.is_some())
}

/// Whether the call would make this target. With none: whether it makes something that it does not name.
pub fn would_make(op: Op, target: Option<&Target>) -> bool {
    let mut makings = Making::of(op).iter().filter(|making| !making.kind.inherits());
    match target {
        None => makings.any(|making| making.name.is_some() && is_plain_create(op)),
        Some(Target { role: Role::Source, .. } | Target { fact: Fact::Unchecked(_), .. }) => false,
        Some(target) => makings.any(|making| making.kind.id == target.kind && making.was_free(target)),
    }
}

/// The types of resource that the call copies.
pub fn copied_types(call: &Call, account: &str) -> Vec<&'static str> {
    let copied = Reference::all(call, account).into_iter().filter(|it| it.relation == Relation::Copies);
    copied.map(|it| it.named.real_kind().id.as_str()).collect()
}

/// Whether the operation succeeds on one that exists, with or without a token.
pub(super) fn is_upsert(kind: &ResourceType, op: Op) -> bool {
    kind.reused_by.contains(&op.model.name) || !is_plain_create(op)
}

/// Whether the call has a parameter with which it makes or ends nothing, or something else.
pub(in crate::recipes) fn is_trial(call: &Call, tier: Tier) -> bool {
    let mut guards = Targeting::of(call.op).calls.filter(|it| it.tier == tier).into_iter().flat_map(|it| &it.unprobed);
    call.params.get("DryRun") == Some(&Value::Bool(true)) || guards.any(|guard| guard.holds(&call.params))
}

pub(in crate::recipes) fn is_plain_create(op: Op) -> bool {
    matches(COMMON.creation.operation.as_ref(), &op.model.name)
}

pub(super) fn starts_work(op: Op) -> bool {
    matches(COMMON.creation.work.as_ref(), &op.model.name)
}

/// A plan's call as a client will send it.
pub(in crate::recipes) fn with_tokens(call: &Call) -> Call {
    let mut call = call.clone();
    call.op.input().iter().filter(|it| is_token(it)).for_each(|it| _ = call.params.get_or_insert(&it.name, NEW.into()));
    call
}

fn is_token(member: &Member) -> bool {
    member.idempotency_token || matches(COMMON.creation.token.as_ref(), &member.name)
}

fn matches(form: Option<&NameForm>, name: &str) -> bool {
    form.is_some_and(|form| form.matches(name))
}

/// In the request or in its structures, as CloudFront has it.
fn has_member(op: Op, members: &[Member], params: &Params, is_it: &dyn Fn(&Member) -> bool) -> bool {
    members.iter().any(|member| match (params.get(&member.name), op.service.shape(member.shape)) {
        (Some(Value::Object(inner)), Shape::Structure(structure)) => has_member(op, &structure.members, inner, is_it),
        (given, _) => given.is_some() && is_it(member),
    })
}
