//! Named risks in a call. One that no rule accepts holds the call, whatever else the rules say.

mod checks;
mod document;
mod policy;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use checks::{Pattern, Reading};
pub use policy::policy_findings;

use super::Question;
use super::error::Fault;
use super::inputs::Input;
use super::scene::Values;
use crate::catalog::Class;
use crate::facts::{Fact, TagChange};
use crate::stacks;

/// A card lists this many findings of one kind, and counts the rest.
const MAX_OF_A_KIND: usize = 10;
/// Past this many of one kind, they are not even counted.
const MAX_KEPT: usize = 100;
const MAX_QUOTED_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    /// A [`Risk`]'s name.
    pub name: String,
    /// One line. It may quote the agent.
    pub detail: String,
    /// A rule that allows the call has `@accept` for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accepted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Risk {
    AdminAccess,
    BreaksGuardRule,
    ChangesRuleTag,
    ExternalTrust,
    MintsCredentials,
    OpenToWorld,
    PassesRole,
    PublicAccess,
    UncheckedTarget,
    Uninspected,
    UnknownMember,
    UnreadablePolicy,
}

impl Finding {
    pub fn new(risk: Risk, detail: impl Into<String>) -> Self {
        Self { name: risk.name().to_owned(), detail: detail.into(), accepted: false }
    }

    pub fn is(&self, risk: Risk) -> bool {
        self.name == risk.name()
    }

    /// Leaves it out if it is a repeat, or there are plenty of its kind.
    pub fn add_to(self, findings: &mut Vec<Self>) {
        let is_plenty = findings.iter().filter(|other| other.name == self.name).nth(MAX_KEPT - 1).is_some();
        if !is_plenty && !findings.contains(&self) {
            findings.push(self);
        }
    }
}

impl Risk {
    pub const ALL: [Self; 12] = [
        Self::AdminAccess,
        Self::BreaksGuardRule,
        Self::ChangesRuleTag,
        Self::ExternalTrust,
        Self::MintsCredentials,
        Self::OpenToWorld,
        Self::PassesRole,
        Self::PublicAccess,
        Self::UncheckedTarget,
        Self::Uninspected,
        Self::UnknownMember,
        Self::UnreadablePolicy,
    ];

    /// The name that rules use.
    pub fn name(self) -> &'static str {
        match self {
            Self::AdminAccess => "admin-access",
            Self::BreaksGuardRule => "breaks-guard-rule",
            Self::ChangesRuleTag => "changes-rule-tag",
            Self::ExternalTrust => "external-trust",
            Self::MintsCredentials => "mints-credentials",
            Self::OpenToWorld => "open-to-world",
            Self::PassesRole => "passes-role",
            Self::PublicAccess => "public-access",
            Self::UncheckedTarget => "unchecked-target",
            Self::Uninspected => "uninspected",
            Self::UnknownMember => "unknown-member",
            Self::UnreadablePolicy => "unreadable-policy",
        }
    }

    pub(super) fn named(name: &str) -> Result<Self, Fault> {
        let name = name.trim();
        Self::ALL.into_iter().find(|risk| risk.name() == name).ok_or_else(|| {
            Fault::new(name, format!("unknown finding `{name}`; there are {}", Self::ALL.map(Self::name).join(", ")))
        })
    }
}

/// The findings that do not depend on which rules match, and whether a masked value may hide another.
pub(super) fn of(question: &Question, enforced: &BTreeSet<Input>, values: Values) -> (Vec<Finding>, bool) {
    let Question { call, classes, .. } = question;
    if !classes.is_change() {
        return (Vec::new(), false);
    }
    let (mut findings, masked) = checks::run(call, question.account, values);
    // AssumeRole is answered with stand-ins that work only at the gateway.
    if classes.contains(Class::Credentials) && call.op.id() != "sts:AssumeRole" {
        findings
            .push(Finding::new(Risk::MintsCredentials, "the answer holds credentials that work outside the gateway"));
    }
    let unknown = |path: &String| format!("{} is newer than the gateway's catalog", quoted(path));
    findings.extend(call.unknown.iter().map(|path| Finding::new(Risk::UnknownMember, unknown(path))));
    if let Some(dossier) = question.dossier {
        findings.extend(rule_tags(&dossier.tag_change, enforced).map(|it| Finding::new(Risk::ChangesRuleTag, it)));
    }
    match question.inspection() {
        Some(inspection) => findings.extend(inspection.findings.iter().cloned()),
        None if stacks::inspects(call.op) => findings.push(Finding::new(Risk::Uninspected, "it was not inspected")),
        None => {}
    }
    (shortened(findings), masked)
}

pub(super) fn unchecked_target(question: &Question) -> Finding {
    let mut targets = question.dossier.iter().flat_map(|dossier| &dossier.targets);
    let detail = match targets.find(|target| matches!(target.fact, Fact::Unchecked(_))) {
        Some(target) => format!("no reviewed recipe reads {} {}", target.kind, quoted(&target.name)),
        None => format!("no reviewed recipe gives all that the rules ask about the targets of {:?}", question.call.op),
    };
    Finding::new(Risk::UncheckedTarget, detail)
}

/// Text from an agent or from AWS, made fit for one line of a message.
pub(super) fn quoted(text: &str) -> String {
    let start: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

fn rule_tags(change: &TagChange, enforced: &BTreeSet<Input>) -> Option<String> {
    // IAM ignores case in the tag keys of users and roles, so `ENV` can replace `env`.
    let is_read = |key: &&String| {
        let reads = |input: &Input| match input {
            Input::Tag(read) => read.as_ref().is_none_or(|read| read.to_lowercase() == key.to_lowercase()),
            _ => false,
        };
        enforced.range(Input::Tag(None)..).any(reads)
    };
    match change {
        TagChange::None => None,
        TagChange::All => Some("it may change any tag, those that rules read included".to_owned()),
        TagChange::Keys(keys) => {
            let keys: Vec<_> = keys.iter().filter(is_read).take(MAX_OF_A_KIND).map(|key| quoted(key)).collect();
            (!keys.is_empty()).then(|| format!("it changes a tag that rules read: {}", keys.join(", ")))
        }
    }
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
