//! The gateway as one authenticated operator may use it. Each method checks the role that it needs.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;

use crate::action::review::Declined;
use crate::gateway::agents::Agents;
use crate::gateway::shared::{ReloadError, Shared, StopError};
use crate::rules::RuleSet;
use crate::store::{Log, StoreError, Tx};
use crate::users::operators::{Operator, Role};

#[derive(Clone)]
pub struct Access {
    pub(super) shared: Arc<Shared>,
    pub(super) agents: Arc<Agents>,
    pub operator: Operator,
}

#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    #[error("this needs the {0} role")]
    Role(Role),
    #[error("there is no {0}")]
    Missing(String),
    #[error(transparent)]
    Declined(#[from] Declined),
    #[error("{0}")]
    Rules(String),
    #[error(transparent)]
    Stop(#[from] StopError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Access {
    pub fn now(&self) -> Timestamp {
        self.shared.clock.now()
    }

    pub fn log(&self) -> Log {
        self.shared.store.log()
    }

    pub fn rules(&self) -> Arc<RuleSet> {
        self.shared.rules.get()
    }

    /// Changes after every commit.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.shared.store.commits()
    }

    /// Reads the rules again, and returns the set now in force.
    pub async fn reload(&self) -> Result<Arc<RuleSet>, AccessError> {
        self.require(Role::Admin)?;
        let rules = self.shared.rules.reload(Some(self.operator.name.clone())).await.map_err(|error| match error {
            ReloadError::Store(error) => AccessError::Store(error),
            error => AccessError::Rules(error.to_string()),
        })?;
        self.shared.waiters.wake_all();
        Ok(rules)
    }

    pub fn require(&self, role: Role) -> Result<(), AccessError> {
        if self.operator.may(role) { Ok(()) } else { Err(AccessError::Role(role)) }
    }

    /// `work` gets the operator's name, for the log.
    pub(super) async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>, &str) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, AccessError> {
        let operator = self.operator.name.clone();
        Ok(self.shared.store.transact(move |tx| work(tx, &operator)).await?)
    }
}
