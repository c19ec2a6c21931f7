//! Who an IAM policy document lets in, and whether it makes them an administrator.
//!
//! Only `Allow` statements are read. A `Deny` that takes the access back does not clear a finding.
//! These findings have not been compared with AWS's own policy analysis.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::conditions::{Conditions, Pin};
use super::document::{Object, PolicyNode};
use super::finding::{Finding, Risk, quoted};
use super::terms::{TERMS, Terms};
use super::values::{account_of, glob, has_wildcard};

/// The risks in a policy's JSON text, for a caller in `account`. What cannot be read is `unreadable-policy`.
pub fn policy_findings(text: &str, account: &str) -> Vec<Finding> {
    let unreadable = |why: String| vec![Finding::new(Risk::UnreadablePolicy, format!("a policy {why}"))];
    let read = |document: PolicyNode| {
        let statements = document.object()?.get("statement")?.items().iter();
        let terms = TERMS.as_ref()?;
        let found = statements.map(|node| Statement { fields: node.object()?, account, terms }.findings());
        Some(found.collect::<Option<Vec<_>>>()?.concat())
    };
    match serde_json::from_str(text) {
        Ok(document) => read(document).unwrap_or_else(|| unreadable("does not follow IAM's grammar".to_owned())),
        Err(error) => unreadable(format!("cannot be read: {error}")),
    }
}

/// For members that hold other JSON as often as a policy.
pub(super) fn findings_if_policy(text: &str, account: &str) -> Vec<Finding> {
    if !text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}').starts_with('{') {
        return Vec::new();
    }
    // Other JSON may well have keys that differ only in case.
    let keys = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(text);
    if keys.is_ok_and(|keys| !keys.keys().any(|key| key.eq_ignore_ascii_case("statement"))) {
        return Vec::new();
    }
    policy_findings(text, account)
}

/// The risk in giving access to an account, an ARN, a service or everyone.
pub(super) fn principal_finding(principal: &str, account: &str) -> Option<Finding> {
    if principal.eq_ignore_ascii_case("all") || (account_of(principal).is_none() && has_wildcard(principal)) {
        return Some(public());
    }
    let is_service = principal.ends_with(".amazonaws.com") || principal.ends_with(".amazonaws.com.cn");
    let is_own = account_of(principal).map_or(is_service, |found| found == account);
    // An organization's ARN holds the account that manages it, and stands for all its members.
    (!is_own || principal.contains(":organizations:")).then(|| external(principal))
}

struct Statement<'a> {
    fields: &'a Object,
    account: &'a str,
    terms: &'a Terms,
}

impl Statement<'_> {
    /// `None` where the statement is malformed.
    fn findings(&self) -> Option<Vec<Finding>> {
        match self.fields.get("effect")?.texts()?.as_slice() {
            [effect] if effect.eq_ignore_ascii_case("deny") => return Some(Vec::new()),
            [effect] if effect.eq_ignore_ascii_case("allow") => {}
            _ => return None,
        }
        let conditions = Conditions::of(self.fields, self.terms);
        let pin = conditions.pin(self.account);
        let everyone = match pin {
            Pin::Anyone => Some(public()),
            Pin::Outside(who) => Some(external(who)),
            Pin::ThisAccount => None,
        };
        let principals: Vec<(&str, Vec<&str>)> = match self.fields.get("principal") {
            _ if self.fields.contains_key("notprincipal") => return Some(everyone.into_iter().collect()),
            None => return Some(self.admin()?.into_iter().collect()),
            Some(PolicyNode::Object(kinds)) => {
                kinds.iter().map(|(kind, names)| Some((kind.as_str(), names.texts()?))).collect::<Option<_>>()?
            }
            Some(names) => vec![("aws", names.texts()?)],
        };
        if principals.iter().all(|(_, names)| names.is_empty()) {
            return None;
        }
        // A service acts for whichever account the conditions name.
        let service = everyone
            .clone()
            .filter(|finding| finding.is(Risk::ExternalTrust) && conditions.name_other_account(self.account));
        let finding = |kind: &str, name: &str| match kind {
            "federated" if pin == Pin::Anyone && conditions.admit_anyone_from(name) => {
                let detail = format!("it gives access to anyone who can get a token from {}", quoted(name));
                Some(Finding::new(Risk::PublicAccess, detail))
            }
            "federated" => Some(external(name)),
            _ if account_of(name).is_none() && has_wildcard(name) => everyone.clone(),
            "aws" => principal_finding(name, self.account),
            "service" => service.clone(),
            _ => Some(external(name)),
        };
        let mut findings = Vec::new();
        for (kind, names) in principals {
            names.iter().filter_map(|name| finding(kind, name)).for_each(|found| found.add_to(&mut findings));
        }
        Some(findings)
    }

    fn admin(&self) -> Option<Option<Finding>> {
        let (patterns, listed) = match (self.fields.get("action"), self.fields.get("notaction")) {
            (Some(actions), None) => (actions.texts()?, true),
            (None, Some(actions)) => (actions.texts()?, false),
            _ => return None,
        };
        let resources = match self.fields.get("resource") {
            Some(resources) if !self.fields.contains_key("notresource") => resources.texts()?,
            _ => vec!["*"],
        };
        let reaches_iam = |arn: &&str| match arn.split(':').nth(2) {
            Some(service) if !arn.split(':').take(2).any(has_wildcard) => {
                glob(service, "iam") || service.contains("${")
            }
            _ => true,
        };
        let resources: Vec<_> = resources.into_iter().filter(reaches_iam).collect();
        let on_any_role =
            self.terms.admin_actions_on_any_role.iter().filter(|_| resources.iter().any(|it| has_wildcard(it)));
        let mut actions = self.terms.admin_actions.iter().filter(|_| !resources.is_empty()).chain(on_any_role);
        let allowed = actions.find(|action| patterns.iter().any(|pattern| glob(pattern, action)) == listed);
        Some(allowed.map(|action| {
            Finding::new(Risk::AdminAccess, format!("a policy allows {action}, which leads to everything"))
        }))
    }
}

fn public() -> Finding {
    Finding::new(Risk::PublicAccess, "it gives access to everyone")
}

fn external(who: &str) -> Finding {
    Finding::new(Risk::ExternalTrust, format!("it gives access to {}, beyond this account", quoted(who)))
}
