//! The ways of reading a value that the checks in `catalog/findings/checks.toml` and `catalog/stacks.toml` name.

use std::net::IpAddr;

use serde::Deserialize;

use super::finding::{Finding, Risk, quoted};
use super::policy;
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

/// Private, or no wider than one organization's addresses. Two halves of the internet are not narrow.
fn is_narrow(range: &str) -> bool {
    let Some((address, bits)) = range.split_once('/') else { return range.parse::<IpAddr>().is_ok() };
    match (address.parse(), bits.parse::<u8>()) {
        (Ok(IpAddr::V4(address)), Ok(bits)) => match address.octets() {
            [10, ..] => bits >= 8,
            [100, 64..128, ..] => bits >= 10,
            [172, 16..32, ..] => bits >= 12,
            _ => bits >= 16,
        },
        (Ok(IpAddr::V6(address)), Ok(bits)) => bits >= if address.is_unique_local() { 7 } else { 32 },
        _ => false,
    }
}
