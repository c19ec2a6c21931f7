//! The operations that cannot go through the gateway.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::catalog::{Auth, Op};

/// Why an SDK's call to `op` is refused whatever the rules say, if it is.
pub fn unsupported(op: Op) -> Option<&'static str> {
    undecodable(op).or(match op.model.auth {
        Auth::Sigv4 | Auth::Sigv2 => None,
        Auth::Bearer => Some("clients send a bearer token instead of a signature"),
        Auth::Unsigned => Some("clients send it unsigned, so no agent can be identified"),
    })
}

pub fn undecodable(op: Op) -> Option<&'static str> {
    // A list that does not parse is empty, which the conformance test notices.
    static LISTED: LazyLock<BTreeMap<String, Vec<String>>> =
        LazyLock::new(|| toml::from_str(include_str!("../unsupported.toml")).unwrap_or_default());
    LISTED.iter().find(|(_, ids)| ids.iter().any(|id| id == op.id())).map(|(reason, _)| reason.as_str())
}
