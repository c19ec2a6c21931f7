//! The named risks, and one finding of one.

use serde::{Deserialize, Serialize};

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
}

/// Text from an agent or from AWS, made fit for one line of a message.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}
