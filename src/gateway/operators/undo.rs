//! An operator asks what has changed, or for changes to be put back.

use super::access::{Access, AccessError};
use crate::action::review::Declined;
use crate::gateway::agents::{self, UndoProposed};
use crate::undo::Selector;
use crate::undo::listing::{Length, Listing};
use crate::users::operators::Role;

impl Access {
    /// Call it where blocking is allowed.
    pub fn changes(&self, selector: Selector, length: Length) -> Result<Listing, AccessError> {
        Ok(self.agents.list_changes(self.resolved(selector)?, length)?)
    }

    fn resolved(&self, selector: Selector) -> Result<Selector, AccessError> {
        Ok(Selector { account: self.account_meant(selector.account.as_deref())?, ..selector })
    }

    pub async fn undo(&self, selector: Selector) -> Result<UndoProposed, AccessError> {
        self.require(Role::Approve)?;
        if selector.is_empty() {
            return Err(
                Declined::Invalid("say what to undo: give ids, an agent, an account, a time or a plan".into()).into()
            );
        }
        let proposed =
            Box::pin(agents::propose_undo(&self.agents, &self.operator.name, self.resolved(selector)?)).await;
        Ok(proposed.map_err(|refusal| Declined::Invalid(refusal.explain().1))?)
    }
}
