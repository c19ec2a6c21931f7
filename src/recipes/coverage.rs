//! How much the recipes know of an operation.

use serde::Serialize;

use super::format::resource_type::ResourceType;
use super::naming::targeting::Targeting;
use crate::catalog::Op;
use crate::facts::Role;

/// One operation's line in the coverage register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Coverage {
    /// Is the list of resources that a call names complete?
    pub targets: Review,
    /// Can the tags of those that it acts on be read?
    pub facts: Review,
    pub probe: Review,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Review {
    Reviewed,
    Guessed,
    Missing,
}

pub fn coverage(op: Op) -> Coverage {
    let targeting = Targeting::of(op);
    let subjects = targeting.specs.iter().filter(|(relation, _)| relation.role() == Role::Subject);
    let readable: Vec<_> =
        subjects.map(|(_, spec)| spec.fixed_kind(&op.service.name).is_none_or(ResourceType::is_readable)).collect();
    let guessed_if = |found| if found { Review::Guessed } else { Review::Missing };
    let (targets, facts) = if targeting.is_reviewed() {
        (
            Review::Reviewed,
            if readable.is_empty() || readable.contains(&true) { Review::Reviewed } else { Review::Missing },
        )
    } else {
        (guessed_if(!targeting.specs.is_empty()), guessed_if(readable.contains(&true)))
    };
    let probe =
        if targeting.calls.is_some_and(|calls| calls.probe.is_some()) { Review::Reviewed } else { Review::Missing };
    Coverage { targets, facts, probe }
}

impl Review {
    pub fn name(self) -> &'static str {
        match self {
            Self::Reviewed => "reviewed",
            Self::Guessed => "guessed",
            Self::Missing => "missing",
        }
    }
}
