//! The findings of one call. One that no rule accepts holds the call, whatever else the rules say.

use std::collections::BTreeSet;

use super::param_checks;
use crate::catalog::Class;
use crate::facts::{Fact, Facts, Mark, TagChange};
use crate::findings::{Finding, Risk, quoted};
use crate::rules::language::inputs::Input;
use crate::rules::question::{Completeness, Question};
use crate::stacks;
use crate::value::Value;
use crate::wire::Params;

/// A card lists this many findings of one kind, and counts the rest.
pub const MAX_OF_A_KIND: usize = 10;

/// It is answered with stand-ins that work only at the gateway, so it mints nothing.
pub const ASSUME_ROLE: &str = "sts:AssumeRole";

/// The findings that do not depend on which rules match, and whether a masked value may hide another.
pub fn of(question: &Question, enforced: &BTreeSet<Input>, completeness: Completeness) -> (Vec<Finding>, bool) {
    let Question { call, classes, .. } = question;
    if !classes.is_change() {
        return (Vec::new(), false);
    }
    let (mut findings, masked) = param_checks::run(call, question.account, completeness);
    if classes.contains(Class::Credentials) && call.op.id() != ASSUME_ROLE {
        findings
            .push(Finding::new(Risk::MintsCredentials, "the answer holds credentials that work outside the gateway"));
    }
    let unknown = |path: &String| format!("{} is newer than the gateway's catalog", quoted(path));
    findings.extend(call.unknown.iter().map(|path| Finding::new(Risk::UnknownMember, unknown(path))));
    if let Some(facts) = question.facts {
        findings.extend(rule_tags(facts, question, enforced).map(|it| Finding::new(Risk::ChangesRuleTag, it)));
    }
    match question.inspection() {
        Some(inspection) => findings.extend(inspection.findings.iter().cloned()),
        None if stacks::inspects(call.op) => findings.push(Finding::new(Risk::Uninspected, "it was not inspected")),
        None => {}
    }
    // No number of other findings may push these off the card.
    let drafted = question.facts.into_iter().flat_map(|facts| &facts.drafted_roles);
    (drafted.cloned().chain(shortened(findings)).collect(), masked)
}

pub fn unchecked_target(question: &Question) -> Finding {
    let targets = question.facts.iter().flat_map(|facts| &facts.targets);
    let unchecked =
        targets.filter(|it| matches!(it.fact, Fact::Unchecked(_)) || it.why_own_tags_are_unread().is_some());
    let detail = match unchecked.min_by_key(|target| target.why_unread().is_none()) {
        Some(target) => match target.why_unread() {
            Some(why) => format!("{} {} cannot be read: {why}", target.kind, quoted(&target.name)),
            None => format!("no recipe reads {} {}", target.kind, quoted(&target.name)),
        },
        None => format!("no recipe gives all that the rules ask about the targets of {:?}", question.call.op),
    };
    Finding::new(Risk::UncheckedTarget, detail)
}

fn rule_tags(facts: &Facts, question: &Question, enforced: &BTreeSet<Input>) -> Option<String> {
    // IAM ignores case in the tag keys of users and roles, so `ENV` can replace `env`.
    let is_read = |key: &&String| {
        let reads = |input: &Input| match input {
            Input::Tag(read) => read.as_ref().is_none_or(|read| read.to_lowercase() == key.to_lowercase()),
            Input::Mark(Mark::Protected) => Mark::Protected.reads(key),
            Input::Mark(Mark::Production) => {
                !question.production && may_change_production(key, facts, &question.call.params)
            }
            _ => false,
        };
        enforced.range(Input::Tag(None)..).any(reads)
    };
    match &facts.tag_change {
        TagChange::None => None,
        TagChange::All => Some("it may change any tag, those that rules read included".to_owned()),
        TagChange::Keys(keys) => {
            let keys: Vec<_> = keys.iter().filter(is_read).take(MAX_OF_A_KIND).map(|key| quoted(key)).collect();
            (!keys.is_empty()).then(|| format!("it changes a tag that rules read: {}", keys.join(", ")))
        }
    }
}

/// Nearly every configuration sets `Environment`, so only a move into or out of production is worth a question.
fn may_change_production(key: &str, facts: &Facts, params: &Params) -> bool {
    fn would_set(key: &str, value: &Value) -> bool {
        match value {
            Value::String(text) => Mark::Production.is_set_by(key, text),
            Value::Array(items) => items.iter().any(|item| would_set(key, item)),
            Value::Object(members) => members.values().any(|member| would_set(key, member)),
            _ => false,
        }
    }
    Mark::Production.reads(key)
        && (facts.targets.iter().any(|target| target.has(Mark::Production) != Some(false))
            || params.values().any(|value| would_set(key, value)))
}

fn shortened(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort();
    findings.dedup();
    let mut short = Vec::new();
    for kind in findings.chunk_by(|one, other| one.name == other.name) {
        short.extend(kind.iter().take(MAX_OF_A_KIND).cloned());
        if let Some(next) = kind.get(MAX_OF_A_KIND) {
            short.push(Finding { detail: format!("and {} more", kind.len() - MAX_OF_A_KIND), ..next.clone() });
        }
    }
    short
}
