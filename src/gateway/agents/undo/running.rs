//! What the steps of an undo share while it runs.

use std::sync::Arc;

use super::sender::Pauses;
use super::signer::Signer;
use crate::action::{ActionId, Party, plan};
use crate::gateway::agents::pipeline::Agents;
use crate::gateway::agents::plans::Sensitive;
use crate::plans::Plan;
use crate::undo::Step;

pub struct Running<'a> {
    pub agents: &'a Arc<Agents>,
    pub id: ActionId,
    /// The operator, as an action names them.
    pub party: Party<'a>,
    /// It has the values that stay masked.
    pub hidden: Arc<Plan>,
}

impl Running<'_> {
    /// Ask anew after a long wait, which credentials may not outlast.
    pub async fn signer(&self, step: &Step) -> Result<Signer, String> {
        let mut signer = Signer::or_reason(self.agents, self.party, &step.key).await?;
        signer.hidden = Some(self.hidden.clone());
        Ok(signer)
    }

    pub fn masks(&self) -> Sensitive<'_> {
        Sensitive { judge: &self.agents.judge, plan: &self.hidden, later: Vec::new() }
    }

    /// The undo must not expire meanwhile.
    pub async fn wait(&self, pauses: &mut Pauses) -> Result<(), String> {
        let (shared, id, name) = (self.agents.shared.clone(), self.id, self.party.agent.to_owned());
        let renewed = self.agents.shared.store.transact(move |tx| plan::renew(tx, &shared.actions, &name, id));
        renewed.await.map_err(|error| error.to_string())?;
        pauses.wait().await;
        Ok(())
    }
}
