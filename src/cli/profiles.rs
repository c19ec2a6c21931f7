//! The AWS config that gives an agent a profile for each account, with that account's worthless key.

use std::fmt::Write;
use std::path::Path;

use crate::gateway::AgentKey;
use crate::upstream::Account;

/// One account as an agent has it.
pub struct Profile {
    pub account: Account,
    pub region: String,
    pub key: AgentKey,
}

/// The first line of both files.
pub const HEADING: &str = "# Written by Countersign. These keys work only at its gateway.\n";

/// Each file's variable, name and text. Some SDKs look for keys only in the second.
pub fn files(profiles: &[Profile]) -> [(&'static str, &'static str, String); 2] {
    let (mut config, mut credentials) = (HEADING.to_owned(), HEADING.to_owned());
    for Profile { account, region, key: AgentKey { id, secret, .. } } in profiles {
        for name in account.names() {
            let kind = if name == "default" { "" } else { "profile " };
            let _ = writeln!(config, "\n[{kind}{name}]\nregion = {region}");
            let _ = writeln!(credentials, "\n[{name}]\naws_access_key_id = {id}\naws_secret_access_key = {secret}");
        }
    }
    [("AWS_CONFIG_FILE", "config", config), ("AWS_SHARED_CREDENTIALS_FILE", "credentials", credentials)]
}

/// Whether the file is one of those, and has nothing added that could be a real key.
pub fn is_own(path: &Path) -> bool {
    let is_plain = |line: &str| match line.split_once(" = ") {
        Some(("aws_access_key_id", id)) => id.starts_with(crate::identity::AGENT_KEY_PREFIX),
        Some((name, _)) => ["aws_secret_access_key", "region"].contains(&name),
        None => line.is_empty() || line.starts_with('[') && line.ends_with(']'),
    };
    let text = path.is_file().then(|| std::fs::read_to_string(path).ok()).flatten().unwrap_or_default();
    text.strip_prefix(HEADING).is_some_and(|rest| rest.lines().all(is_plain))
}
