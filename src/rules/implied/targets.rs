//! Finds what was looked up about a resource among the targets of the call as it was made.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::facts::{Fact, Target};
use crate::recipes;
use crate::rules::question::Question;

pub struct KnownTargets<'a> {
    /// By type, and by each name that is known for it: the call's, AWS's and the ARN.
    by_name: HashMap<(&'a str, Cow<'a, str>), &'a Target>,
    pub(super) all: &'a [Target],
    /// No reviewed recipe says which resources the call names.
    pub(super) guessed: bool,
}

impl<'a> KnownTargets<'a> {
    pub fn of(question: &Question<'a>) -> Self {
        let all = question.facts.map_or(&[][..], |facts| &facts.targets);
        let named = recipes::targets(question.call, question.account);
        let mut by_name = HashMap::new();
        for target in all {
            for name in [&target.name, &target.arn].into_iter().filter(|name| !name.is_empty()) {
                by_name.entry((target.kind.as_str(), name.as_str().into())).or_insert(target);
            }
        }
        // A lookup keeps the order in which the call names its targets, and adds others after them.
        for (named, target) in named.targets.into_iter().zip(all).filter(|(named, target)| named.kind == target.kind) {
            by_name.entry((target.kind.as_str(), named.name.into())).or_insert(target);
        }
        Self { by_name, all, guessed: named.guessed }
    }

    /// `named` as it was looked up. One that was not is given the fact `otherwise`.
    pub(super) fn find(&self, named: Target, otherwise: Fact) -> Cow<'a, Target> {
        let by_name: &HashMap<(&str, Cow<str>), &'a Target> = &self.by_name;
        let get = |name: &str| by_name.get(&(named.kind.as_str(), name.into())).copied();
        // Two accounts may each have one of that name.
        match get(&named.arn).or_else(|| get(&named.name)) {
            Some(target) => Cow::Borrowed(target),
            None => Cow::Owned(Target { fact: otherwise, ..named }),
        }
    }
}
