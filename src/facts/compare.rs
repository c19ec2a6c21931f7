//! Whether the facts at release are still those that a person approved.

use std::collections::BTreeSet;

use super::call::Facts;
use super::difference::in_brief;
use super::estimate::Estimate;
use super::inspection::Inspection;
use super::target::{Fact, Resource, Target, UNREAD};
use crate::value::Value;
use crate::wire::Params;

/// Each but `Same` says what differs, in words. A later one is the graver.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    Same,
    Changed(String),
    /// Another resource now goes by the approved name.
    Replaced(String),
    /// What was read for the approval cannot be read now, so there is no telling yet.
    Unread(String),
}

impl Facts {
    /// As if each target that cannot be read now, and a cost that cannot be estimated, were as it was approved.
    pub fn compare_readable(&self, approved: &Self) -> Comparison {
        let mut readable = self.clone();
        for (now, then) in readable.targets.iter_mut().zip(&approved.targets) {
            if matches!(compare_targets(now, then), Comparison::Unread(_)) {
                now.clone_from(then);
            }
        }
        if readable.cost.as_ref().is_some_and(|cost| !cost.gaps.is_empty()) {
            readable.cost.clone_from(&approved.cost);
        }
        if readable.differences.as_ref().is_some_and(|it| it.unread) {
            readable.differences.clone_from(&approved.differences);
        }
        if readable.reversal.as_ref().is_some_and(|it| it.unread) {
            readable.reversal.clone_from(&approved.reversal);
        }
        readable.compare(approved)
    }

    /// Both facts must have been gathered `Fresh`, for the same call.
    pub fn compare(&self, approved: &Self) -> Comparison {
        let gravest = self.compare_parts(approved).max().unwrap_or(Comparison::Same);
        if matches!(gravest, Comparison::Replaced(_) | Comparison::Unread(_)) {
            return gravest;
        }
        let (now, then) = (titles(self), titles(approved));
        match (now.difference(&then).next(), then.difference(&now).next()) {
            (Some(added), _) => Comparison::Changed(format!("the call now reaches {added}")),
            (_, Some(dropped)) => Comparison::Changed(format!("the call no longer reaches {dropped}")),
            _ if gravest == Comparison::Same => compare_costs(self.cost.as_ref(), approved.cost.as_ref()),
            _ => gravest,
        }
    }

    /// All that is no longer as `shown`, in words, where [`Self::compare`] gives only the gravest.
    pub fn changes_since(&self, shown: &Self) -> impl Iterator<Item = String> {
        self.compare_parts(shown).filter_map(|part| match part {
            Comparison::Changed(what) | Comparison::Replaced(what) => Some(what),
            Comparison::Same | Comparison::Unread(_) => None,
        })
    }

    fn compare_parts(&self, approved: &Self) -> impl Iterator<Item = Comparison> {
        let each = self.targets.iter().zip(&approved.targets).map(|(now, then)| compare_targets(now, then));
        let inspected =
            self.inspection.iter().zip(&approved.inspection).map(|(now, then)| compare_inspections(now, then));
        let values = self.differences.iter().zip(&approved.differences).flat_map(|(now, then)| match now.unread {
            true if then.unread => Vec::new(),
            true => vec![Comparison::Unread("the current values on its card could not be read again".into())],
            false => now.changes_since(then).into_iter().map(Comparison::Changed).collect(),
        });
        let assets = self.inspection.iter().zip(&approved.inspection).flat_map(|(now, then)| {
            then.assets.iter().filter_map(|(name, then)| Some(compare_assets(name, now.assets.get(name)?, then)))
        });
        let steps = (self.steps != approved.steps)
            .then(|| Comparison::Changed("what is known of its steps has changed".into()));
        let reversals = self.reversal.iter().zip(&approved.reversal).filter(|(now, then)| now.extent < then.extent);
        // A target that could not be read says which lookup failed.
        let is_told = each.clone().any(|it| matches!(it, Comparison::Unread(_)));
        let reversal = reversals.filter(move |(now, _)| !(now.unread && is_told)).map(|(now, _)| match now.unread {
            true => Comparison::Unread("what would undo it could not be read again".into()),
            false => Comparison::Changed(format!("it now {now}")),
        });
        each.chain(inspected).chain(assets).chain(values).chain(steps).chain(reversal)
    }

    /// For a call on another change set than the `approved` one: its facts, as if the two had one name and id.
    pub fn as_copy_of(&self, approved: &Self) -> Option<Self> {
        let (now, then) = self.targets.first().zip(approved.targets.first())?;
        let is_other = |(now, then): (&Resource, _)| now.is_other_than(then);
        if now.name == then.name && !now.fact.resource().zip(then.fact.resource()).is_some_and(is_other) {
            return None;
        }
        // The next target is the stack. One that holds nothing yet may have been made anew with the change set.
        let makes_stack = [self, approved].iter().all(|it| it.inspection.as_ref().is_some_and(|it| it.makes_stack));
        let mut copy = self.clone();
        for (now, then) in copy.targets.iter_mut().zip(&approved.targets).take(if makes_stack { 2 } else { 1 }) {
            (now.name, now.arn) = (then.name.clone(), then.arn.clone());
            if let Some((now, then)) = now.fact.resource_mut().zip(then.fact.resource()) {
                now.identity.clone_from(&then.identity);
            }
        }
        Some(copy)
    }
}

fn titles(facts: &Facts) -> BTreeSet<String> {
    facts.targets.iter().map(Target::title).collect()
}

fn compare_targets(now: &Target, then: &Target) -> Comparison {
    let title = then.title();
    match (&now.fact, &then.fact) {
        (Fact::Failed(_), Fact::Failed(_)) => Comparison::Same,
        (Fact::Failed(reason), _) => Comparison::Unread(format!("{} could not be read: {reason}", now.title())),
        (Fact::NotRead, Fact::Found(_) | Fact::Absent) => Comparison::Unread(format!("{title} was not read")),
        (_, Fact::NotRead) => Comparison::Same,
        (Fact::Absent, Fact::Found(_)) => Comparison::Changed(format!("{title} no longer exists")),
        (Fact::Found(_), Fact::Absent) => Comparison::Changed(format!("{title} now exists")),
        (new, old) => match (new.resource(), old.resource()) {
            (Some(new), Some(old)) if now.title() == title => {
                // A lookup that was denied gives no ARN.
                let other_arn = now.arn != then.arn && new.unreadable.is_none() && old.unreadable.is_none();
                compare_resources(&title, other_arn, new, old)
            }
            _ if new == old && now.title() == title => Comparison::Same,
            _ => Comparison::Changed(format!("what is known of {title} has changed")),
        },
    }
}

fn compare_resources(title: &str, other_arn: bool, now: &Resource, then: &Resource) -> Comparison {
    if now.unreadable.is_some() != then.unreadable.is_some() && !now.is_other_than(then) {
        return Comparison::Changed(format!("what can be read of {title} has changed"));
    }
    if now.state.contains_key(UNREAD) && now.state.get(UNREAD) != then.state.get(UNREAD) {
        return Comparison::Unread(format!("some details of {title} could not be read"));
    }
    if other_arn || now.is_other_than(then) {
        return Comparison::Replaced(format!("{title} has been replaced by another of that name"));
    }
    // Tags that were just sent stand in as a resource's own until AWS shows them.
    let stands_in = now.own_tags.is_some() != then.own_tags.is_some();
    let [new, old] = [now, then].map(|it| {
        let own = it.own_tags().map(|tag| (if stands_in { "tag" } else { "own tag" }, tag));
        let tags = it.tags.iter().map(|tag| ("tag", tag)).chain(own);
        Params::from_iter(tags.map(|(kind, (key, value))| (format!("{kind} {key}"), Value::from(value.as_str()))))
    });
    let pairs = [(&new, &old), (&now.state, &then.state), (&now.identity, &then.identity)];
    let changed: BTreeSet<_> = pairs.into_iter().flat_map(|(now, then)| differing(now, then)).collect();
    if changed.is_empty() {
        return Comparison::Same;
    }
    Comparison::Changed(format!("{title} has changed: {}", Vec::from_iter(changed).join(", ")))
}

fn compare_inspections(now: &Inspection, then: &Inspection) -> Comparison {
    let same_changes = now.changes.len() == then.changes.len()
        && now.changes.iter().zip(&then.changes).all(|(now, then)| now.is_still(then));
    if now.templates != then.templates {
        Comparison::Changed("a template's content has changed".into())
    } else if then.resolved.iter().any(|(path, then)| now.resolved.get(path).is_some_and(|now| now != then)) {
        Comparison::Changed("a value that it takes from Parameter Store has changed".into())
    } else if !same_changes || now.unlisted != then.unlisted {
        Comparison::Changed("it would now change other resources, or in other ways".into())
    } else {
        Comparison::Same
    }
}

fn compare_assets(name: &str, now: &Params, then: &Params) -> Comparison {
    match Vec::from_iter(differing(now, then).collect::<BTreeSet<_>>()) {
        changed if changed.is_empty() => Comparison::Same,
        _ if now.contains_key(UNREAD) => Comparison::Unread(format!("the asset {name} could not be read")),
        changed => Comparison::Changed(format!("the asset {name} has changed: {}", changed.join(", "))),
    }
}

fn compare_costs(now: Option<&Estimate>, then: Option<&Estimate>) -> Comparison {
    match now.zip(then).map(|(now, then)| (now.total(), then.total())) {
        Some((now, then)) if now != then => {
            Comparison::Changed(format!("its estimated cost has changed from {then} to {now}"))
        }
        _ => Comparison::Same,
    }
}

fn differing<'a>(now: &'a Params, then: &'a Params) -> impl Iterator<Item = String> {
    let labels = now.keys().chain(then.keys()).filter(|label| now.get(label) != then.get(label));
    labels.map(|label| format!("{label} from {} to {}", in_brief(then.get(label)), in_brief(now.get(label))))
}
