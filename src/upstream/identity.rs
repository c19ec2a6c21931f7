//! As whom a call goes upstream.

use std::sync::Arc;

use super::session::{Session, session};
use super::{Keys, Unavailable, Upstream};
use crate::value::{Value, json};

/// A principal at AWS. It stays the same while the keys behind it are renewed.
#[derive(Clone)]
pub struct Identity {
    pub(super) session: Arc<Session>,
    pub(super) source: Source,
    /// The account whose credentials it is, or was assumed with.
    pub(super) upstream: Upstream,
}

#[derive(Clone, PartialEq)]
pub(super) enum Source {
    Gateway,
    Agent(Arc<str>),
    /// A session that cannot be renewed.
    Given,
}

impl Identity {
    /// The real session behind an agent's stand-in keys.
    pub fn of_session(upstream: &Upstream, keys: Keys, role_arn: &str) -> Result<Self, Unavailable> {
        Ok(Self { session: Arc::new(session(keys, role_arn)?), source: Source::Given, upstream: upstream.clone() })
    }

    /// Where its calls go.
    pub fn upstream(&self) -> &Upstream {
        &self.upstream
    }

    pub fn account(&self) -> &str {
        &self.session.account
    }

    /// The ARN of a user or a role, and never of one session.
    pub fn principal(&self) -> &str {
        &self.session.principal
    }
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.principal())
    }
}

/// An IAM policy that denies changes to protected resources, after the statements in `allowed`.
///
/// It names 21 services, since IAM has no wildcard for every service's reads, and a session policy may have only 2,048
/// characters. It works only where AWS supports `aws:ResourceTag`, so not for a delete or overwrite of an S3 object.
pub fn protect_policy(allowed: impl IntoIterator<Item = Value>) -> Value {
    #[expect(clippy::expect_used, reason = "the file is built in, and a test reads it")]
    let deny = serde_json::from_str(include_str!("protect.json")).expect("protect.json is JSON");
    json!({ "Version": "2012-10-17", "Statement": allowed.into_iter().chain([deny]).collect::<Vec<Value>>() })
}
