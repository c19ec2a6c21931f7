//! One call that another has the effect of.

use std::borrow::Cow;

use crate::catalog::Op;
use crate::facts::Target;
use crate::findings::quoted;
use crate::rules::language::condition::Gap;
use crate::wire::{Call, Params};

pub struct ImpliedCall<'a> {
    /// With the parameters that correspond.
    pub call: Call,
    /// The members that it may or may not have, with any value.
    pub unknown: Vec<&'static str>,
    /// Why they are not known.
    pub gap: Gap,
    pub targets: Vec<Cow<'a, Target>>,
    /// Set where `targets` may not be all of them.
    pub unseen: Option<UnseenTarget>,
    /// Why the call may not have this effect after all.
    pub doubt: Option<Gap>,
    /// Nothing points to this effect, except that what the call does cannot be seen.
    pub is_speculative: bool,
    /// Equal for the calls that come of one item or one resource.
    pub item: usize,
    /// How many items it stands for, in a batch that is too large to take apart.
    pub stands_for: usize,
    /// The logical id of the stack's resource that it is made for.
    pub resource: Option<&'a str>,
}

/// A target that cannot be listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnseenTarget {
    Unknown,
    /// The call makes it, so it has no tags yet.
    New,
}

impl ImpliedCall<'_> {
    /// Of which nothing is known but its operation.
    pub fn of(op: Op, region: &str) -> Self {
        Self {
            call: Call { op, region: region.to_owned(), params: Params::new(), unknown: Vec::new(), payload: None },
            unknown: op.input().iter().map(|member| member.name.as_str()).collect(),
            gap: Gap::Unchecked,
            targets: Vec::new(),
            unseen: Some(UnseenTarget::Unknown),
            doubt: None,
            is_speculative: false,
            item: 0,
            stands_for: 1,
            resource: None,
        }
    }

    /// For an agent and a card, after the reason that a rule gives.
    pub fn sentence(&self) -> String {
        let has = if self.doubt.is_some() { "may have" } else { "has" };
        let resource = self.resource.map(|id| format!(", for {}", quoted(id))).unwrap_or_default();
        format!("The call {has} the effect of {}{resource}.", self.call.op.id())
    }
}
