//! What the console and the notifiers need in order to keep up with the gateway.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Access, AccessError, Gateway};
use crate::action::{self, ActionId, Card};
use crate::store::{StoreError, Table};
use crate::users::operators::Operator;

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

impl Gateway {
    /// A access with no roles, which can only look.
    pub fn observer(self: &Arc<Self>) -> Access {
        Access { gateway: self.clone(), operator: Operator { name: String::new(), roles: BTreeSet::new() } }
    }

    /// The deliveries whose `channel/action` starts with `prefix`.
    pub fn delivered(&self, prefix: &str) -> Result<Vec<Delivered>, StoreError> {
        Ok(self.store.view(|view| view.scan(&DELIVERED, prefix))?.into_iter().map(|(_, row)| row).collect())
    }

    /// `None` forgets the hold.
    pub async fn note_delivery(&self, key: String, delivered: Option<Delivered>) -> Result<(), StoreError> {
        let noted = self.store.transact(move |tx| match &delivered {
            Some(delivered) => tx.put(&DELIVERED, &key, delivered),
            None => tx.remove(&DELIVERED, &key),
        });
        noted.await
    }
}

impl Access {
    pub fn now(&self) -> Timestamp {
        self.gateway.clock.now()
    }

    /// Unlike [`Self::show`], this does not read the log.
    pub fn open_card(&self, id: ActionId) -> Result<Option<Card>, AccessError> {
        Ok(self.gateway.store.view(|view| action::find(view, id))?.map(|action| self.card(&action)))
    }
}
