//! The list of changes, with old and new values masked as on a card.

use super::pipeline::Agents;
use crate::store::StoreError;
use crate::undo::Selector;
use crate::undo::listing::{Length, Listing, Selection};

impl Agents {
    /// It reads only the store. Call it where blocking is allowed.
    pub fn list_changes(&self, selector: Selector, length: Length) -> Result<Listing, StoreError> {
        let (shared, mask) = (&self.shared, |secret: &[u8]| self.judge.mask(secret));
        let selection =
            shared.store.view(|view| Selection::read(view, &shared.vault, selector, shared.actions.keep_changes))?;
        Ok(selection.list(length, &self.judge.card_masks(&mask)))
    }
}
