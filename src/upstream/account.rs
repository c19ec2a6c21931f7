//! One account's settings.

use serde::{Deserialize, Serialize};

/// What its operator says of an account. A gateway that was given no profile has one, with no name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    /// Where its credentials come from, in place of AWS's standard chain.
    pub profile: Option<String>,
    /// The ARN of a role of which each agent gets its own session.
    pub role: Option<String>,
    /// Its calls go here instead of to AWS.
    pub upstream: Option<String>,
    /// Its agents' default.
    pub region: Option<String>,
    pub production: bool,
    /// `None` is all.
    pub agents: Option<Vec<String>>,
}

impl Account {
    pub fn admits(&self, agent: &str) -> bool {
        self.agents.as_ref().is_none_or(|agents| agents.iter().any(|it| it == agent))
    }

    /// One that no agent may use is only there to be recognised.
    pub fn is_served(&self) -> bool {
        self.agents.as_ref().is_none_or(|agents| !agents.is_empty())
    }

    /// What an agent can give as `--profile`. The profile that a role is assumed from is for another account.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()]
            .into_iter()
            .chain(self.profile.as_deref().filter(|it| *it != self.name && self.role.is_none()))
    }
}
