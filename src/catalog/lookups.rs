//! How AWS treats the gateway's own reads, from `catalog/lookups.toml`, which explains each field.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use serde::Deserialize;

use super::model::Op;
use super::pattern::Pattern;

#[expect(clippy::expect_used, reason = "the file is built in, and a test reads it")]
pub static LOOKUPS: LazyLock<Lookups> =
    LazyLock::new(|| toml::from_str(include_str!("../../catalog/lookups.toml")).expect("lookups.toml is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lookups {
    pub errors: ErrorCodes,
    lag: HashMap<String, u64>,
    quotas: Quotas,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ErrorCodes {
    pub denied: Pattern,
    pub malformed: Pattern,
    pub invalid: Pattern,
}

#[derive(Deserialize)]
struct Quotas {
    default: Quota,
    #[serde(flatten)]
    named: HashMap<String, Quota>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quota {
    pub rate: f64,
    pub burst: f64,
    #[serde(default)]
    pub global: bool,
    #[serde(default)]
    pub each: bool,
}

impl Lookups {
    /// With the name of all that shares it.
    pub fn quota(&self, op: Op) -> (&'static str, Quota) {
        let named = |name: &'static str| Some((name, *self.quotas.named.get(name)?));
        let (name, quota) =
            named(op.id()).or_else(|| named(&op.service.name)).unwrap_or((&op.service.name, self.quotas.default));
        (if quota.each { op.id() } else { name }, quota)
    }

    pub fn lag(&self, service: &str) -> Duration {
        Duration::from_secs(self.lag.get(service).copied().unwrap_or(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{operation, service};

    #[test]
    fn operations_share_a_quota_only_where_aws_has_them_share_it() {
        let name = |id| LOOKUPS.quota(operation(id).unwrap()).0;
        assert_ne!(name("ec2:DescribeVpcs"), name("ec2:DescribeSubnets"));
        assert_ne!(name("lambda:GetFunction"), name("lambda:ListTags"));
        assert_eq!(name("lambda:ListAliases"), name("lambda:ListTags"));
    }

    #[test]
    fn each_entry_names_a_service_or_an_operation() {
        for name in LOOKUPS.lag.keys().chain(LOOKUPS.quotas.named.keys()) {
            assert!(service(name).is_some() || operation(name).is_some(), "{name}");
        }
    }
}
