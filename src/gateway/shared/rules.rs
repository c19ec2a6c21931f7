//! The rules in force.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::RwLock;
use serde_json::json;

use crate::action::Event;
use crate::rules::{LoadError, RuleSet};
use crate::store::{Store, StoreError};

pub struct RulesInForce {
    current: Arc<RwLock<Arc<RuleSet>>>,
    /// `None` is the built-in set.
    path: Option<PathBuf>,
    store: Store,
}

#[derive(Debug, thiserror::Error)]
pub enum ReloadError {
    #[error("the rules in force stay, because the new ones do not load:\n{0}")]
    Load(#[from] LoadError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl RulesInForce {
    pub fn new(rules: RuleSet, path: Option<PathBuf>, store: Store) -> Self {
        Self { current: Arc::new(RwLock::new(Arc::new(rules))), path, store }
    }

    pub fn get(&self) -> Arc<RuleSet> {
        self.current.read().clone()
    }

    /// The line that says which they are.
    pub fn event(&self) -> Event<'static> {
        loaded(&self.get())
    }

    /// Reads them again, and puts them in force in the transaction that records it.
    pub async fn reload(&self, operator: Option<String>) -> Result<Arc<RuleSet>, ReloadError> {
        let rules = Arc::new(self.path.as_deref().map_or_else(RuleSet::built_in, RuleSet::load)?);
        let (current, new, old) = (self.current.clone(), rules.clone(), self.get());
        let swap = self.store.transact(move |tx| {
            tx.log(&operator.iter().fold(loaded(&new), |event, operator| event.by(operator)))?;
            *current.write() = new;
            Ok(())
        });
        swap.await.inspect_err(|_| *self.current.write() = old)?;
        Ok(rules)
    }
}

fn loaded(rules: &RuleSet) -> Event<'static> {
    Event::new("rules-loaded", json!({ "rules_digest": rules.digest(), "count": rules.len() }))
}
