//! The IAM action that a read needs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::{Op, Pattern};
use crate::wire::AwsError;

/// `catalog/permissions.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exceptions {
    by_method: Vec<String>,
    pub beyond_power_user: Vec<String>,
    unavailable: Pattern,
    prefixes: BTreeMap<String, String>,
    actions: BTreeMap<String, String>,
    pub also: BTreeMap<String, String>,
    pub judging: BTreeMap<String, Vec<String>>,
}

#[expect(clippy::expect_used, reason = "the file is built in, and a test reads it")]
pub static EXCEPTIONS: LazyLock<Exceptions> = LazyLock::new(|| {
    toml::from_str(include_str!("../../catalog/permissions.toml")).expect("permissions.toml is well formed")
});

/// The action that `op` needs, such as `cloudwatch:DescribeAlarms`.
pub fn permission(op: Op) -> String {
    let prefix = EXCEPTIONS.prefixes.get(&op.service.signing_name).unwrap_or(&op.service.signing_name);
    let name = if EXCEPTIONS.by_method.contains(prefix) { &op.model.method } else { &op.model.name };
    EXCEPTIONS.actions.get(op.id()).cloned().unwrap_or_else(|| format!("{prefix}:{name}"))
}

/// No permission would help, even if the error is a denial.
pub fn is_unavailable(error: &AwsError) -> bool {
    EXCEPTIONS.unavailable.is_match(&error.to_string())
}
