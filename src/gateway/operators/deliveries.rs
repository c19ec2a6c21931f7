//! What chat and the webhook have been told.

use serde::{Deserialize, Serialize};

use super::sign_in::Operators;
use crate::action::ActionId;
use crate::store::{StoreError, Table};

/// What a channel was last told about a hold.
#[derive(Clone, Serialize, Deserialize)]
pub struct Delivered {
    pub action: ActionId,
    pub version: String,
    /// What the channel needs to find its message again.
    pub receipt: serde_json::Value,
}

/// By `channel/action`.
const DELIVERED: Table<Delivered> = Table::new("delivered");

impl Operators {
    /// The deliveries whose `channel/action` starts with `prefix`.
    pub fn delivered(&self, prefix: &str) -> Result<Vec<Delivered>, StoreError> {
        Ok(self.shared.store.view(|view| view.scan(&DELIVERED, prefix))?.into_iter().map(|(_, row)| row).collect())
    }

    /// `None` forgets the hold.
    pub async fn note_delivery(&self, key: String, delivered: Option<Delivered>) -> Result<(), StoreError> {
        let noted = self.shared.store.transact(move |tx| match &delivered {
            Some(delivered) => tx.put(&DELIVERED, &key, delivered),
            None => tx.remove(&DELIVERED, &key),
        });
        noted.await
    }
}
