//! One target, as far as the applicable rules can see it. Targets that look alike are evaluated once.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{history_keys, resource_types};
use crate::facts::{Fact, Mark, Resource, Target};
use crate::recipes;
use crate::rules::language::condition::Gap;
use crate::rules::language::inputs::Input;
use crate::rules::question::Question;

/// The default is what a call with no target shows: empty names and no tags.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct TargetView<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub arn: &'a str,
    pub tags: BTreeMap<&'a str, &'a str>,
    /// They count only in [`Self::believed`].
    own_tags: BTreeMap<&'a str, &'a str>,
    pub protected: bool,
    pub production: bool,
    pub creator: &'a str,
    pub is_new: bool,
    /// Milliseconds, by `@remember` rule.
    pub since: BTreeMap<&'a str, i64>,
    kind_gap: Option<Gap>,
    name_gap: Option<Gap>,
    arn_gap: Option<Gap>,
    tags_gap: Option<Gap>,
    protected_gap: Option<Gap>,
    production_gap: Option<Gap>,
    since_gap: Option<Gap>,
    creator_gap: Option<Gap>,
    new_gap: Option<Gap>,
}

impl<'a> TargetView<'a> {
    /// A target of which nothing is known, not even whether there is one.
    pub fn unknown(gap: Gap) -> Self {
        let gap = Some(gap);
        Self {
            kind_gap: gap,
            name_gap: gap,
            arn_gap: gap,
            tags_gap: gap,
            protected_gap: gap,
            production_gap: gap,
            since_gap: gap,
            creator_gap: gap,
            new_gap: gap,
            ..Self::default()
        }
    }

    /// A resource that is yet to be made, under a name that is not known.
    pub fn unnamed(gap: Gap) -> Self {
        let gap = Some(gap);
        Self { kind_gap: gap, name_gap: gap, arn_gap: gap, is_new: true, ..Self::default() }
    }

    /// For a call that has no subject.
    pub fn none(inputs: &BTreeSet<Input>, question: &Question) -> Self {
        let is_new =
            inputs.contains(&Input::New) && question.classes.is_change() && recipes::would_make(question.call.op, None);
        Self { is_new, ..Self::default() }
    }

    pub fn of(target: &'a Target, inputs: &'a BTreeSet<Input>, question: &Question) -> Self {
        let (resource, gap) = match &target.fact {
            Fact::Found(resource) => (Some(resource), None),
            Fact::Absent => (None, None),
            Fact::Unchecked(guess) => (guess.as_ref(), Some(Gap::Unchecked)),
            Fact::Failed(_) => (None, Some(Gap::Failed)),
            Fact::NotRead => (None, Some(Gap::Unread)),
        };
        // Until it is looked up, a name may be an alias, an ARN or another spelling.
        let name_gap =
            gap.filter(|_| !resource_types::has_exact_names(target.kind.split(':').next().unwrap_or_default()));
        let tags_gap = gap.filter(|_| !target.fact.has_all_tags());
        let mut view = Self {
            name_gap,
            arn_gap: if target.arn.is_empty() { gap.or(Some(Gap::Unchecked)) } else { name_gap },
            tags_gap,
            protected_gap: tags_gap,
            production_gap: tags_gap,
            since_gap: gap.max(question.history.is_none().then_some(Gap::Unread)),
            ..Self::default()
        };
        let tags = resource.into_iter().flat_map(|resource| resource.tags.iter());
        let any_tag = inputs.contains(&Input::Tag(None));
        let is_read = |key: &String| any_tag || inputs.contains(&Input::Tag(Some(key.clone())));
        view.tags = tags.filter(|(key, _)| is_read(key)).map(|(key, value)| (key.as_str(), value.as_str())).collect();
        let own = resource.into_iter().flat_map(Resource::own_tags).filter(|(key, _)| is_read(key));
        view.own_tags = own.map(|(key, value)| (key.as_str(), value.as_str())).collect();
        let has = |mark| inputs.contains(&Input::Mark(mark)) && resource.is_some_and(|resource| resource.has(mark));
        (view.protected, view.production) = (has(Mark::Protected), has(Mark::Production));
        let mut view = view.in_production_if(target.production);
        let shown = |input: Input, value: &'a str| if inputs.contains(&input) { value } else { "" };
        view.kind = shown(Input::Kind, &target.kind);
        view.name = shown(Input::Name, &target.name);
        view.arn = shown(Input::Arn, &target.arn);
        // Where no lookup will ever tell, it is nobody's.
        let pending = gap.filter(|gap| *gap != Gap::Unchecked);
        let has_creators = question.facts.is_some_and(|facts| facts.has_creators);
        (view.creator_gap, view.new_gap) = (pending.or((!has_creators).then_some(Gap::Unread)), pending);
        view.creator = shown(Input::Creator, target.created.as_ref().map_or("", |created| &created.by));
        view.is_new = inputs.contains(&Input::New) && recipes::would_make(question.call.op, Some(target));
        let since = |input: &'a Input| {
            let Input::TargetHistory(rule) = input else { return None };
            Some((rule.as_str(), question.history?.millis_since(&history_keys::target_key(rule, question, target)?)?))
        };
        view.since = inputs.range(Input::TargetHistory(String::new())..).filter_map(since).collect();
        view
    }

    /// In a production account no tag has to be read to tell.
    #[must_use]
    pub fn in_production_if(self, is_so: bool) -> Self {
        if is_so { Self { production: true, production_gap: None, ..self } } else { self }
    }

    /// The same target, with what was guessed or said about it taken as true. `None` if that adds nothing.
    pub fn believed(&self) -> Option<Self> {
        let believed = Self {
            name_gap: self.name_gap.filter(|_| self.name.is_empty()),
            arn_gap: self.arn_gap.filter(|_| self.arn.is_empty()),
            tags_gap: self.tags_gap.filter(|_| self.tags.is_empty()),
            protected_gap: self.protected_gap.filter(|_| !self.protected),
            production_gap: self.production_gap.filter(|_| !self.production),
            tags: self.tags.iter().chain(&self.own_tags).map(|(key, value)| (*key, *value)).collect(),
            ..self.clone()
        };
        (believed != *self).then_some(believed)
    }

    pub fn gap(&self, input: &Input) -> Option<Gap> {
        match input {
            Input::Kind => self.kind_gap,
            Input::Name => self.name_gap,
            Input::Arn => self.arn_gap,
            Input::Tag(_) => self.tags_gap,
            Input::Mark(Mark::Protected) => self.protected_gap,
            Input::Mark(Mark::Production) => self.production_gap,
            Input::Creator => self.creator_gap,
            Input::New => self.new_gap,
            Input::TargetHistory(_) => self.since_gap,
            _ => None,
        }
    }
}
