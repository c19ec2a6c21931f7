//! An operator asks for changes to be put back.

use super::access::{Access, AccessError};
use crate::action::review::Declined;
use crate::gateway::agents::{self, UndoProposed};
use crate::undo::Selector;
use crate::users::operators::Role;

impl Access {
    pub async fn undo(&self, selector: Selector) -> Result<UndoProposed, AccessError> {
        self.require(Role::Approve)?;
        if selector.is_empty() {
            return Err(Declined::Invalid("say what to undo: give ids, an agent, a time or a plan".into()).into());
        }
        let proposed = Box::pin(agents::propose_undo(&self.agents, &self.operator.name, selector)).await;
        Ok(proposed.map_err(|refusal| Declined::Invalid(refusal.explain().1))?)
    }
}
