//! Resources that AWS makes after it has answered: a stack's members, and an instance's volumes.

use jiff::Timestamp;

use super::binding::{Binding, creation_time};
use super::key::is_id;
use super::made::Made;
use super::making::is_upsert;
use crate::facts::{Fact, Target};
use crate::recipes::format::embedded;
use crate::recipes::format::relation::Relation;
use crate::recipes::format::template;
use crate::recipes::lookup::gather::identify_with;
use crate::recipes::naming::name::{Place, ResourceName};
use crate::recipes::naming::references::Reference;
use crate::recipes::naming::stack_types;
use crate::recipes::reader::Reader;
use crate::wire::{Call, Params};

/// Where a create was sent, and the earliest time by AWS's clock at which it can have taken effect.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub account: &'a str,
    pub region: &'a str,
    pub since: Timestamp,
}

/// A member that its stack did not have before.
pub struct Added<'a> {
    /// CloudFormation's name for its type.
    pub kind: &'a str,
    /// The outermost stack's name, if the template leaves the member's name to CloudFormation.
    pub unnamed_in: Option<&'a str>,
    pub logical_id: &'a str,
    pub physical_id: &'a str,
}

/// Whether more comes into being with a resource of this type.
pub fn has_companions(kind: &str) -> bool {
    !embedded::kind("", kind).made_with.is_empty()
}

impl Origin<'_> {
    /// What came with a new resource. `None` until that can be told.
    pub async fn companions(self, reader: &impl Reader, kind: &str, name: &str) -> Option<Vec<Made>> {
        let named = ResourceName::parse(embedded::kind("", kind), name, None, self.home());
        let (kind, (target, linked)) = (named.kind, self.look(reader, named).await?);
        let Fact::Found(found) = &target.fact else { return None };
        let is_starting = template::passes(&kind.starting, &|label| found.field(label), &|_| None) != Some(false);
        let is_read = linked.iter().all(|target| !matches!(target.fact, Fact::Failed(_)));
        (is_read && !is_starting).then(|| linked.into_iter().filter_map(Made::found).collect())
    }

    /// The member and what came with it. One that may have been there before is not bound. `None` until that can be told.
    pub async fn member(self, reader: &impl Reader, added: &Added<'_>) -> Option<Vec<Made>> {
        let named = stack_types::resource(added.kind, added.physical_id, self.home());
        let kind = named.real_kind();
        if kind.inherits() || !kind.is_readable() {
            return Some(Vec::new());
        }
        let (target, linked) = self.look(reader, named).await?;
        let Fact::Found(found) = &target.fact else {
            return (!matches!(target.fact, Fact::Failed(_))).then(Vec::new);
        };
        // CloudFormation makes a member with the type's own create, which may take over one of the same name.
        let service = crate::catalog::service(kind.service());
        let mut creates = kind.created_by.keys().chain(&kind.reused_by).filter_map(|name| service?.operation(name));
        let may_be_old = kind.created_by.is_empty() || creates.any(|op| is_upsert(kind, op));
        let is_made_up = is_id(kind, &target.name) || added.has_generated(&target.name);
        let is_new = creation_time(&found.identity).map_or(is_made_up || !may_be_old, |at| at >= self.since);
        if !is_new {
            return Some(vec![Made::unbound(target)]);
        }
        Some([target].into_iter().chain(linked).filter_map(Made::found).collect())
    }

    fn home(self) -> Place {
        Place::new(self.region, self.account)
    }

    async fn look(self, reader: &impl Reader, named: ResourceName) -> Option<(Target, Vec<Target>)> {
        let (op, links) =
            (named.kind.reads.first().or(named.real_kind().reads.first())?.op?, &named.real_kind().made_with);
        let call = Call { op, region: self.region.into(), params: Params::new(), unknown: Vec::new(), payload: None };
        let (target, mut linked) =
            identify_with(reader, &call, self.home(), Reference { named, relation: Relation::On }, links).await?;
        // Without links, the others are what it is in.
        linked.retain(|_| !links.is_empty());
        Some((target, linked))
    }
}

impl Made {
    /// One that is known to be new, as it was looked up.
    pub fn found(target: Target) -> Option<Self> {
        let Fact::Found(found) = &target.fact else { return None };
        Some(Self::bound(Binding::of(found)?, target))
    }
}

impl Added<'_> {
    /// CloudFormation names a member `stack-LogicalId-RANDOM`, and a parameter `CFN-LogicalId-RANDOM`. The form alone
    /// shows nothing, since the agent chooses the stack's name and the logical id.
    fn has_generated(&self, name: &str) -> bool {
        let name = name.rsplit(['/', ':', '|']).next().unwrap_or(name).to_lowercase();
        let Some((stack, (start, random))) = self.unnamed_in.zip(name.rsplit_once('-')) else { return false };
        [stack, "CFN"].iter().any(|prefix| start.starts_with(&format!("{}-", prefix.to_lowercase())))
            && start.ends_with(&format!("-{}", self.logical_id.to_lowercase()))
            && (12..=13).contains(&random.len())
            && random.bytes().all(|byte| byte.is_ascii_alphanumeric())
    }
}
