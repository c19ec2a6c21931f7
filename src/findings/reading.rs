//! The ways of reading a value that the checks in `catalog/findings/checks.toml` and `catalog/stacks.toml` name.

use serde::Deserialize;

use super::finding::{Finding, Risk, quoted};
use super::policy;
use super::values::is_narrow;
use crate::catalog::Pattern;

/// How a value is read for risks.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reading {
    Policy,
    MaybePolicy,
    Range,
    Principal,
    RoleArn,
    Is(Sign),
    IsNot(Sign),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    risk: Risk,
    pattern: Pattern,
    says: String,
}

impl Reading {
    pub fn findings(&self, text: &str, account: &str) -> Vec<Finding> {
        match self {
            // An empty policy removes the one that is there.
            Self::Policy if text.is_empty() => Vec::new(),
            Self::Policy => policy::policy_findings(text, account),
            Self::MaybePolicy => policy::findings_if_policy(text, account),
            Self::Range if is_narrow(text) => Vec::new(),
            Self::Range => {
                vec![Finding::new(Risk::OpenToWorld, format!("it lets in traffic from {}", quoted(text)))]
            }
            Self::Principal => policy::principal_finding(text, account).into_iter().collect(),
            Self::RoleArn if text.trim_start().starts_with("arn:") && text.contains(":role/") => {
                vec![Finding::new(Risk::PassesRole, format!("it hands a role to a service: {}", quoted(text)))]
            }
            Self::Is(sign) if !sign.pattern.is_match(text) => Vec::new(),
            Self::IsNot(sign) if sign.pattern.is_match(text) => Vec::new(),
            Self::Is(Sign { risk, says, .. }) | Self::IsNot(Sign { risk, says, .. }) => {
                vec![Finding::new(*risk, format!("it {says}: {}", quoted(text)))]
            }
            Self::RoleArn => Vec::new(),
        }
    }
}
