//! Who an IAM policy document lets in, and whether it makes them an administrator.
//!
//! Only `Allow` statements are read. A `Deny` that takes the access back does not clear a finding.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::document::{Object, PolicyNode};
use super::finding::{Finding, Risk, quoted};
use crate::catalog::is_account_id;

static TERMS: LazyLock<Option<Terms>> =
    LazyLock::new(|| toml::from_str(include_str!("../../catalog/findings/policies.toml")).ok());

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Terms {
    admin_actions: Vec<String>,
    admin_actions_on_any_role: Vec<String>,
    pinning_operators: Vec<String>,
    account_keys: Vec<String>,
    group_keys: Vec<String>,
}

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

/// How far a statement's conditions narrow who the caller can be, from the least.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Pin<'a> {
    Anyone,
    Outside(&'a str),
    ThisAccount,
}

impl<'a> Statement<'a> {
    /// `None` where the statement is malformed.
    fn findings(&self) -> Option<Vec<Finding>> {
        match self.fields.get("effect")?.texts()?.as_slice() {
            [effect] if effect.eq_ignore_ascii_case("deny") => return Some(Vec::new()),
            [effect] if effect.eq_ignore_ascii_case("allow") => {}
            _ => return None,
        }
        let everyone = match self.pin() {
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
        let service = everyone.clone().filter(|finding| finding.is(Risk::ExternalTrust) && self.names_other_account());
        let finding = |kind: &str, name: &str| match kind {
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

    /// Every condition must hold, so the narrowest counts. Any of its values may match, so the widest counts.
    fn pin(&self) -> Pin<'a> {
        let pin = |(key, values): (&String, Vec<&'a str>)| {
            let by_account = self.terms.account_keys.contains(key);
            let of_value = |value: &'a str| match account_of(value) {
                Some(account) if by_account && account == self.account => Pin::ThisAccount,
                Some(_) if by_account => Pin::Outside(value),
                _ if has_wildcard(value) || value.contains("${") => Pin::Anyone,
                _ if by_account || self.terms.group_keys.contains(key) => Pin::Outside(value),
                _ => Pin::Anyone,
            };
            values.into_iter().map(of_value).min().unwrap_or(Pin::Anyone)
        };
        self.conditions().map(pin).max().unwrap_or(Pin::Anyone)
    }

    fn names_other_account(&self) -> bool {
        self.conditions().flat_map(|(_, values)| values).filter_map(account_of).any(|account| account != self.account)
    }

    /// The keys and values of the conditions that a request cannot pass by leaving the key out.
    fn conditions(&self) -> impl Iterator<Item = (&'a String, Vec<&'a str>)> {
        let operators = self.fields.get("condition").and_then(PolicyNode::object).into_iter().flatten();
        let pins =
            |name: &str| self.terms.pinning_operators.iter().any(|it| it == name.trim_start_matches("foranyvalue:"));
        let keys = operators.filter(move |(name, _)| pins(name)).filter_map(|(_, keys)| keys.object()).flatten();
        keys.filter_map(|(key, values)| Some((key, values.texts()?)))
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

/// The account that an id or ARN certainly belongs to.
fn account_of(text: &str) -> Option<&str> {
    // Not `Arn::parse`: this may be a pattern, or lack its resource.
    let account = if text.starts_with("arn:") { text.split(':').nth(4)? } else { text };
    // With StringLike, a wildcard earlier in an ARN can swallow colons, and so the real account.
    let shifted = text.starts_with("arn:") && text.split(':').take(4).any(|part| part.contains('*'));
    (is_account_id(account) && !shifted).then_some(account)
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// IAM's matching: `*` is any run, `?` any one character, and case is ignored. `name` is short and ASCII.
fn glob(pattern: &str, name: &str) -> bool {
    // Bit n is set where the pattern so far can match the first n bytes.
    let mut reached: u128 = 1;
    for wanted in pattern.trim().bytes() {
        let fits = |(_, byte): &(usize, u8)| wanted == b'?' || wanted.eq_ignore_ascii_case(byte);
        reached = match wanted {
            _ if reached == 0 => return false,
            b'*' => u128::MAX << reached.trailing_zeros(),
            _ => (reached & name.bytes().enumerate().filter(fits).fold(0, |bits, (at, _)| bits | 1 << at)) << 1,
        };
    }
    reached >> name.len() & 1 == 1
}
