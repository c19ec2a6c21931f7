//! The resources that a call names, before anything is looked up.

use std::collections::HashSet;

use super::name::{Place, ResourceName};
use super::pick::MAX_NAMED;
use super::targeting::Targeting;
use crate::catalog::Op;
use crate::facts::{Fact, Facts, Resource, Role, TagChange, Target, Tier, UNTRACED};
use crate::recipes::format::embedded::UNKNOWN;
use crate::recipes::format::relation::Relation;
use crate::wire::Call;

/// What the call alone says. It does no I/O, so names are as the agent wrote them and no fact is read.
pub fn targets(call: &Call, account: &str) -> Facts {
    let targeting = Targeting::of(call.op);
    let references = references(targeting, call, &Place::new(&call.region, account));
    let targets = references
        .iter()
        .map(|reference| reference.target(if reference.named.kind.is_readable() { Fact::NotRead } else { UNCHECKED }));
    assemble(targeting, call, &references, targets.collect())
}

/// Whether some call of the operation has a target that it only reads from or refers to.
pub fn may_have_sources(op: Op) -> bool {
    Targeting::of(op).specs.iter().any(|(relation, _)| relation.role() == Role::Source)
}

/// Whether some call of the operation has a [`TagChange`].
pub fn may_change_tags(op: Op) -> bool {
    Targeting::of(op).calls.is_some_and(|calls| calls.tags.is_some())
}

pub const UNCHECKED: Fact = Fact::Unchecked(None);
pub const TOO_MANY: &str = "the call reaches too many resources to check";

/// A resource to look up, and why.
#[derive(Clone, Debug)]
pub struct Reference {
    pub named: ResourceName,
    pub relation: Relation,
}

/// In the order of the recipe's lines, without repeats. A list that is longer than [`MAX_NAMED`] is not all of them.
pub fn references(targeting: &Targeting, call: &Call, home: &Place) -> Vec<Reference> {
    let mut references = Vec::new();
    for (relation, spec) in &targeting.specs {
        let picked = spec.pick(&call.op.service.name, &call.params, home);
        references.extend(picked.into_iter().map(|named| Reference { named, relation: *relation }));
    }
    references.truncate(MAX_NAMED + 1);
    if !(2..=MAX_NAMED).contains(&references.len()) {
        return references;
    }
    let mut seen = HashSet::new();
    references.iter().filter(|reference| seen.insert((reference.named.key(), reference.relation))).cloned().collect()
}

/// `targets` starts with one for each of `references`, in order.
pub fn assemble(targeting: &Targeting, call: &Call, references: &[Reference], mut targets: Vec<Target>) -> Facts {
    if references.len() > MAX_NAMED {
        let (kind, name, fact) = (UNKNOWN.id.clone(), "(the rest)".into(), Fact::Failed(TOO_MANY.into()));
        targets.push(Target {
            kind,
            name,
            arn: String::new(),
            role: Role::Subject,
            fact,
            tier: None,
            created: None,
            production: false,
        });
        let tag_change = if may_change_tags(call.op) { TagChange::All } else { TagChange::None };
        return Facts { targets, guessed: true, tag_change, ..Facts::default() };
    }
    let Some(calls) = targeting.calls else {
        for target in &mut targets {
            target.fact = Fact::Unchecked(target.fact.resource().cloned());
            target.tier = Some(Tier::Guessed);
        }
        return Facts { targets, guessed: true, ..Facts::default() };
    };
    // AWS has defaults: CreateAccessKey without a user acts on the caller, whom no member names.
    let expects_subject = !(calls.optional || calls.on.is_empty() && calls.inside.is_empty());
    let lacks_subject = expects_subject && references.iter().all(|reference| reference.relation.role() == Role::Source);
    let tag_change = calls.tags.as_ref().map(|effect| {
        effect.change(
            &call.params,
            &references.iter().map(|reference| reference.relation).zip(&targets).collect::<Vec<_>>(),
        )
    });
    for target in &mut targets {
        // A token has only a name in it. A cluster, for one, takes a token that was signed for any region.
        if matches!(target.fact, Fact::Absent) && call.op.is_token() {
            let why = format!("it is not found in {}, and the token may open one elsewhere", call.region);
            target.fact = Fact::Unchecked(Some(Resource { unreadable: Some(why), ..Resource::default() }));
        }
        let is_guess = matches!(target.fact, Fact::Unchecked(_));
        target.tier = target.tier.max(Some(if is_guess { Tier::Guessed } else { calls.tier }));
    }
    let guessed = lacks_subject || targeting.tier(&call.params) == Tier::Guessed;
    Facts { targets, guessed, tag_change: tag_change.unwrap_or_default(), ..Facts::default() }
}

impl Reference {
    /// A call's facts start with a target for each.
    pub fn all(call: &Call, account: &str) -> Vec<Self> {
        references(Targeting::of(call.op), call, &Place::new(&call.region, account))
    }

    /// The target under the name that the call gives it.
    pub fn target(&self, mut fact: Fact) -> Target {
        let named = &self.named;
        if let Fact::Unchecked(Some(resource)) = &mut fact {
            resource.is_untaggable &= !named.kind.unsure;
        }
        let name = match &named.within {
            // It may be a statement, with data in it.
            _ if named.kind.alias && !named.understood => UNTRACED.into(),
            Some(scope) if named.kind.scope.len() > 1 => {
                let pieces = named.pieces().unwrap_or_else(|| vec![scope]).into_iter().filter(|it| !it.is_empty());
                pieces.chain([&*named.name]).collect::<Vec<_>>().join("/")
            }
            Some(whole) if named.kind.whole_is_named() || !named.kind.scope.is_empty() => {
                format!("{whole}/{}", named.name)
            }
            _ => named.name.clone(),
        };
        Target {
            kind: named.real_kind().id.clone(),
            name,
            arn: named.arn().unwrap_or_default(),
            role: self.relation.role(),
            fact,
            tier: Some(named.kind.tier),
            created: None,
            production: false,
        }
    }
}
