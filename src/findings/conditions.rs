//! How far a statement's conditions really narrow who its caller can be.

use super::document::{Object, PolicyNode};
use super::terms::Terms;
use super::values::{account_in_arn, account_of, glob, has_wildcard, is_narrow};

/// The conditions that a request can pass only by having one of their values.
pub struct Conditions<'a> {
    pinning: Vec<Condition<'a>>,
    terms: &'a Terms,
}

struct Condition<'a> {
    operator: &'a str,
    key: &'a str,
    values: Vec<&'a str>,
}

/// From the widest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Pin<'a> {
    Anyone,
    Outside(&'a str),
    ThisAccount,
}

impl<'a> Conditions<'a> {
    pub fn of(statement: &'a Object, terms: &'a Terms) -> Self {
        let operators = statement.get("condition").and_then(PolicyNode::object);
        let is_demanded = |key: &str| {
            let null = operators.and_then(|all| all.get("null")?.object()?.get(key)?.texts());
            matches!(null.as_deref(), Some([value]) if value.eq_ignore_ascii_case("false"))
        };
        let mut pinning = Vec::new();
        for (name, keys) in operators.into_iter().flatten() {
            let name = name.trim_start_matches("foranyvalue:");
            let operator = name.trim_start_matches("forallvalues:").trim_end_matches("ifexists");
            let pins = terms.pinning_operators.iter().any(|it| it == operator);
            let keys =
                keys.object().into_iter().flatten().filter(|(key, _)| pins && (operator == name || is_demanded(key)));
            pinning.extend(keys.filter_map(|(key, values)| Some(Condition { operator, key, values: values.texts()? })));
        }
        Self { pinning, terms }
    }

    /// Every condition must hold, so the narrowest counts. Any of its values may match, so the widest counts.
    pub fn pin(&self, account: &str) -> Pin<'a> {
        let widest = |it: &Condition<'a>| it.values.iter().map(|value| self.pin_of(it, value, account)).min();
        self.pinning.iter().filter_map(widest).max().unwrap_or(Pin::Anyone)
    }

    pub fn name_other_account(&self, own: &str) -> bool {
        let mut accounts = self.pinning.iter().flat_map(|it| it.values.iter().filter_map(|value| it.account_in(value)));
        accounts.any(|account| account != own)
    }

    /// Whether anybody could get a token from this identity provider that passes them.
    pub fn admit_anyone_from(&self, provider: &str) -> bool {
        let provider = provider.to_lowercase();
        let issuer =
            provider.split_once(":oidc-provider/").map_or(&*provider, |(_, issuer)| issuer).trim_end_matches('/');
        // A template's own provider has no name yet, so the claims that are tested must say which it is.
        let is_unnamed = has_wildcard(issuer) || issuer.contains('‹');
        if !is_unnamed && !self.terms.shared_issuers.contains_key(issuer) {
            return false;
        }
        let claims = || {
            let claims = self.pinning.iter().filter_map(|it| Some((it.key.rsplit_once(':')?, &it.values)));
            claims.filter(|((of, _), _)| *of == issuer || is_unnamed && (of.contains('.') || *of == "saml"))
        };
        let names_tenant = claims().any(|((of, claim), values)| {
            let shared = self.terms.shared_issuers.get(of);
            let is_tenant = |value: &&str| match shared {
                Some(shared) => shared.tenant.get(claim).is_some_and(|it| it.is_match(&value.to_lowercase())),
                None => true,
            };
            !values.is_empty() && values.iter().all(|value| is_tenant(value) && !value.contains("${"))
        });
        // One provider names its tenant in a key that is not among its claims.
        let names_tenant = names_tenant
            || self.pinning.iter().any(|it| {
                let tenant = self.terms.shared_issuers.get(issuer).and_then(|shared| shared.tenant.get(it.key));
                let is_tenant = |value: &&str| tenant.is_some_and(|it| it.is_match(value)) && !value.contains("${");
                it.key.contains(':') && !it.values.is_empty() && it.values.iter().all(is_tenant)
            });
        let admits_guests = claims().any(|((of, claim), values)| {
            let guest = self.terms.shared_issuers.get(of).and_then(|shared| shared.guests.get(claim));
            guest.is_some_and(|guest| values.iter().any(|value| glob(value, guest)))
        });
        !names_tenant || admits_guests
    }

    fn pin_of(&self, condition: &Condition<'a>, value: &'a str, account: &str) -> Pin<'a> {
        let is_among = |keys: &[String]| keys.iter().any(|key| key == condition.key);
        if is_among(&self.terms.account_keys) {
            match condition.account_in(value) {
                Some(found) if found == account => return Pin::ThisAccount,
                Some(_) => return Pin::Outside(value),
                None if value.eq_ignore_ascii_case(&self.terms.own_account) => return Pin::ThisAccount,
                None => {}
            }
        }
        let is_group = self.terms.group_keys.get(condition.key).is_some_and(|it| it.is_match(&value.to_lowercase()));
        if is_group || is_among(&self.terms.address_keys) && is_narrow(value) {
            Pin::Outside(value)
        } else {
            Pin::Anyone
        }
    }
}

impl Condition<'_> {
    /// The ARN operators match each part apart, so with them no wildcard can swallow the account.
    fn account_in<'v>(&self, value: &'v str) -> Option<&'v str> {
        if self.operator.starts_with("arn") { account_in_arn(value) } else { account_of(value) }
    }
}
