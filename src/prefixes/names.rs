//! The base name, and what prefixes make of it.

use crate::catalog;

/// With any prefix it is still under `localhost`, which never leaves the machine and which the local authority may sign.
pub const BASE: &str = "countersign.localhost";

/// [`BASE`], and what each prefix makes of it, except those that come from a parameter.
pub fn fixed_names() -> impl Iterator<Item = String> {
    let prefixes = catalog::host_prefixes().values().flatten().copied().filter(|prefix| !prefix.contains('{'));
    let prefixes: std::collections::BTreeSet<_> = prefixes.chain([""]).collect();
    prefixes.into_iter().map(|prefix| format!("{prefix}{BASE}"))
}

/// Where S3 Control's clients go for an account.
pub fn account_name(account: &str) -> Option<String> {
    catalog::is_account_id(account).then(|| format!("{account}.{BASE}"))
}
