//! Putting the parts together.

use std::sync::Arc;

use super::agents::{Agents, Undoer};
use super::operators::Operators;
use super::settings::Settings;
use super::shared::Shared;
use super::upkeep::Upkeep;
use crate::clock::Clock;
use crate::rules::RuleSet;
use crate::store::Store;
use crate::upstream::Accounts;
use crate::vault::Vault;

pub struct Gateway {
    /// Serves agents' calls.
    pub agents: Arc<Agents>,
    /// Serves the command line, the console and chat.
    pub operators: Operators,
    /// Works in the background, and shuts the gateway down.
    pub upkeep: Upkeep,
}

impl Gateway {
    /// Takes over whatever the last run left in the store, and starts the background work.
    pub async fn start(
        settings: Settings,
        rules: RuleSet,
        store: Store,
        vault: Vault,
        accounts: Accounts,
        clock: Clock,
    ) -> anyhow::Result<Self> {
        let shared = Arc::new(Shared::new(&settings, rules, store, vault, accounts, clock)?);
        let upkeep = Upkeep::start(shared.clone(), settings.first_token.clone()).await?;
        let agents = Arc::new(Agents::new(shared.clone(), upkeep.reconciler(), settings)?);
        tokio::spawn(Undoer::follow(agents.clone()));
        Ok(Self { operators: Operators::new(shared, agents.clone()), agents, upkeep })
    }
}
