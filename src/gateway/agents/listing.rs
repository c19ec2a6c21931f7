//! The list of changes, with old and new values masked as on a card.

use super::pipeline::Agents;
use super::plans::Sensitive;
use crate::plans::Plan;
use crate::store::StoreError;
use crate::undo::Selector;
use crate::undo::listing::{Length, Listing, Selection};

impl Agents {
    /// It reads only the store. Call it where blocking is allowed.
    pub fn list_changes(&self, selector: Selector, length: Length) -> Result<Listing, StoreError> {
        let shared = &self.shared;
        let selection =
            shared.store.view(|view| Selection::read(view, &shared.vault, selector, shared.actions.keep_changes))?;
        let plan = &Plan::hiding(crate::undo::sensitive(selection.recorded()));
        Ok(selection.list(length, &Sensitive { judge: &self.judge, plan, later: Vec::new() }))
    }
}
