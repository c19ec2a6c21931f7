//! Stopping agents and accounts, and letting them go on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::access::{Access, AccessError};
use crate::action::stop::{Lift, Stops};
use crate::action::{ActionId, undo};
use crate::gateway::shared::Shared;
use crate::gateway::upkeep::FOLLOW;
use crate::store::StopScope;
use crate::users::operators::Role;

#[derive(Debug, Serialize, Deserialize)]
pub struct Halted {
    /// The holds and unused approvals that ended.
    pub voided: usize,
    /// The undos that were running, and are no longer.
    #[serde(default)]
    pub undos: Vec<ActionId>,
    /// The calls, of any agent, that were sent before the stop and that AWS has not answered yet.
    pub unanswered: usize,
}

/// How long a stop waits for the calls that were released just before it.
const STOP_WAIT: Duration = Duration::from_secs(2);

impl Access {
    pub fn stops(&self) -> Result<Stops, AccessError> {
        Ok(self.shared.store.view(Stops::read)?)
    }

    /// Once this returns, nothing more is released in its scope.
    pub async fn stop(&self, scope: StopScope) -> Result<Halted, AccessError> {
        self.require(Role::Stop)?;
        let Shared { stopper, grants, waiters, store, gate, .. } = &*self.shared;
        let mut undos = store.view(undo::approved).unwrap_or_default();
        let voided = async {
            stopper.stop(scope.clone(), &self.operator.name).await?;
            Ok::<_, AccessError>(stopper.void(Some(&self.operator.name)).await?)
        };
        let voided = voided.await;
        grants.forget();
        match &scope {
            StopScope::Agent(agent) => waiters.wake_agent(agent),
            _ => waiters.wake_all(),
        }
        let voided = voided?;
        if matches!(&scope, StopScope::Account { id, .. } if id.is_empty()) {
            // Its id stops its other names too.
            self.shared.accounts.learn_ids().await;
        }
        let running = store.view(undo::approved)?;
        undos.retain(|id| !running.contains(id));
        if store.is_shared() {
            // Other replicas check the store before any change, and hear of the stop for their reads a moment later.
            tokio::time::sleep(3 * FOLLOW).await;
        }
        Ok(Halted { voided, undos, unanswered: gate.settle(STOP_WAIT).await })
    }

    /// Returns the stops that remain.
    pub async fn resume(&self, lift: Lift) -> Result<Stops, AccessError> {
        self.require(Role::Stop)?;
        Ok(self.shared.stopper.resume(lift, self.operator.name.clone()).await?)
    }
}
