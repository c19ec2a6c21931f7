//! What an operator can learn of the accounts, and which one a name means.

use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::access::{Access, AccessError};
use crate::action::Party;
use crate::catalog;
use crate::store::StopScope;
use crate::upstream::{KnownAccount, Upstream};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShownAccount {
    #[serde(flatten)]
    pub known: KnownAccount,
    pub stopped: bool,
}

pub(super) const AWS_WAIT: Duration = Duration::from_secs(20);

impl Access {
    /// Those that agents can use, the default first, as they were last seen.
    pub fn accounts(&self) -> Result<Vec<ShownAccount>, AccessError> {
        self.shown(self.shared.accounts.served().map(Upstream::known))
    }

    /// The same, once AWS has been asked about each.
    pub async fn describe_accounts(&self) -> Result<Vec<ShownAccount>, AccessError> {
        let accounts = &self.shared.accounts;
        let each = Vec::from_iter(accounts.served().map(|it| timeout(AWS_WAIT, it.describe(accounts))));
        let late =
            |it: &Upstream| KnownAccount { problem: Some(format!("no answer within {AWS_WAIT:?}")), ..it.known() };
        let described = join_all(each).await.into_iter().zip(accounts.served());
        self.shown(described.map(|(known, upstream)| known.unwrap_or_else(|_| late(upstream))))
    }

    /// For a filter: the id if that is known, which also finds what was done under another name or none.
    pub fn account_meant(&self, given: Option<&str>) -> Result<Option<String>, AccessError> {
        let Some(given) = given.filter(|it| !it.is_empty()) else { return Ok(None) };
        if catalog::is_account_id(given) {
            return Ok(Some(given.into()));
        }
        let upstream = self.account_named(given)?;
        Ok(Some(upstream.id().as_deref().unwrap_or(&upstream.account().name).to_owned()))
    }

    /// A stop that names no account must not look as if it had worked.
    pub fn scope_of_account(&self, given: &str) -> Result<StopScope, AccessError> {
        let upstream = self.account_named(given)?;
        Ok(StopScope::Account {
            name: upstream.account().name.clone(),
            id: upstream.id().as_deref().unwrap_or_default().into(),
        })
    }

    /// By its name, its profile's or its id.
    pub(super) fn account_named(&self, given: &str) -> Result<&Upstream, AccessError> {
        let accounts = &self.shared.accounts;
        let found = accounts.named(given).or_else(|| accounts.all().find(|it| it.id().as_deref() == Some(given)));
        found.filter(|it| !it.account().name.is_empty()).ok_or_else(|| {
            let names = Vec::from_iter(accounts.served().map(|it| it.account().name.as_str())).join(", ");
            AccessError::Missing(match names.is_empty() {
                true => format!("account `{given}`: this gateway was started with no --profile and no [accounts]"),
                false => format!("account `{given}`: this gateway serves {names}"),
            })
        })
    }

    fn shown(&self, all: impl Iterator<Item = KnownAccount>) -> Result<Vec<ShownAccount>, AccessError> {
        let stops = self.stops()?;
        let show = |known: KnownAccount| {
            let party = Party {
                account: known.id.as_deref().unwrap_or_default(),
                account_name: &known.account.name,
                agent: "",
            };
            let mut names = self.shared.accounts.names_of(party.account, party.account_name);
            let stopped = stops.has_account(party) || names.any(|(name, _)| stops.accounts.contains_key(name));
            drop(names);
            ShownAccount { stopped, known }
        };
        Ok(all.map(show).collect())
    }
}
