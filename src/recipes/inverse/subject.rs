//! The resources that a change acts on, as a list of changes names them.

use serde::{Deserialize, Serialize};

use super::deleter::only_deletes;
use super::format::only_drafts;
use crate::facts::{Fact, Facts, Role, STACK, Target, Tier};
use crate::recipes::creation::ended::ended;
use crate::recipes::creation::key::resource_key;
use crate::recipes::creation::making::is_trial;
use crate::recipes::format::embedded;
use crate::recipes::format::relation::Relation;
use crate::recipes::naming::name::ResourceName;
use crate::recipes::naming::references::Reference;
use crate::recipes::naming::targeting::Targeting;
use crate::wire::Call;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// The same however a call names it.
    pub key: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub arn: String,
    /// The key of what it is a part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<String>,
    pub fate: Fate,
}

/// What a call does to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Created,
    Changed,
    Deleted,
    /// Only its contents or parts are acted on.
    Entered,
    /// It is only referred to.
    Used,
}

/// One for each target, before it is known what the call has made.
pub fn subjects(call: &Call, facts: &Facts, account: &str) -> Vec<Subject> {
    let (references, deletes) = (Reference::all(call, account), Targeting::of(call.op).deletes());
    // A purge or a rebuild destroys what a resource holds, and a function outlives the delete of a version.
    let deletes = deletes && !is_trial(call, Tier::Reviewed);
    let is_destroying =
        deletes || call.op.classes(&call.params).contains(crate::catalog::Class::Destroy) && only_deletes(call.op);
    let ended = if is_destroying { ended(call.op, || Some(call.clone()), account, facts) } else { Vec::new() };
    let stack = || facts.targets.iter().position(|it| it.kind == STACK && it.role == Role::Subject);
    let deployed = facts.inspection.as_ref().filter(|it| it.is_of_change_set()).and_then(|_| stack());
    let each = facts.targets.iter().enumerate().map(|(at, target)| {
        let reference = references.get(at);
        let subject = Subject::of(target, reference.map(|it| &it.named), account, &call.region);
        let fate = match reference.map(|it| it.relation) {
            _ if target.role == Role::Source || only_drafts(call.op) => Fate::Used,
            // Executing a change set changes its stack, which is listed before any that is nested in it.
            _ if Some(at) == deployed => Fate::Changed,
            Some(Relation::On) if deployed.is_some() => Fate::Used,
            _ if ended.contains(&subject.key) => Fate::Deleted,
            Some(Relation::On) if deletes && facts.targets.first().is_some_and(|it| it.kind == target.kind) => {
                Fate::Deleted
            }
            Some(Relation::On) => Fate::Changed,
            _ => Fate::Entered,
        };
        let was_absent = target.fact == Fact::Absent || target.is_missing_part();
        Subject { fate: if fate == Fate::Deleted && was_absent { Fate::Used } else { fate }, ..subject }
    });
    each.collect()
}

impl Subject {
    pub(super) fn of(target: &Target, named: Option<&ResourceName>, account: &str, region: &str) -> Self {
        let key = |it: &Target| {
            resource_key(it, account, region).unwrap_or_else(|| format!("{account}/{region}/{}/{}", it.kind, it.name))
        };
        let whole = named.filter(|named| !named.kind.alias).and_then(ResourceName::named_whole);
        let whole = whole.map(|named| key(&Reference { named, relation: Relation::Inside }.target(Fact::NotRead)));
        let Target { kind, name, arn, .. } = target;
        Self { key: key(target), kind: kind.clone(), name: name.clone(), arn: arn.clone(), whole, fate: Fate::Changed }
    }

    /// For a call that names no resource, such as one that sets something for the whole account.
    pub fn of_service(service: &str, account: &str, region: &str) -> Self {
        let (key, kind) = (format!("{account}/{region}/{service}"), format!("{service}:account"));
        Self { key, kind, name: account.into(), arn: String::new(), whole: None, fate: Fate::Changed }
    }

    /// The type and name of the whole, for a part whose name starts with that: `s3:bucket logs`, of `logs/today.txt`.
    pub fn whole_of<'a>(kind: &str, name: &'a str) -> Option<(&'static str, &'a str)> {
        let kind = Some(embedded::kind("", kind)).filter(|kind| kind.whole_is_named() && kind.scope.len() <= 1)?;
        Some((&kind.whole_kind()?.id, name.split_once('/')?.0))
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }

    /// Before it is made, a resource may have no ARN for its key.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.key == other.key || (&self.kind, &self.name) == (&other.kind, &other.name)
    }

    /// By its ARN, its name, or its name within its whole.
    pub fn is_called(&self, name: &str) -> bool {
        !name.is_empty()
            && (self.arn == name || self.name == name || self.name.split_once('/').is_some_and(|it| it.1 == name))
    }

    pub fn is_acted_on(&self) -> bool {
        matches!(self.fate, Fate::Created | Fate::Changed | Fate::Deleted)
    }

    /// Whether it is that resource, or a part of it.
    pub fn is_within(&self, key: &str) -> bool {
        self.key == key || self.whole.as_deref() == Some(key)
    }
}
