//! The stored rows that were found not to parse.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::store::error::StoreError;

#[derive(Default)]
pub struct BadRows(Mutex<Reported>);

#[derive(Default)]
struct Reported {
    keys: BTreeSet<String>,
    /// Oldest first.
    unlogged: Vec<String>,
}

/// Further ones are reported when they are met again after some of these have gone.
const MAX_KEYS: usize = 4096;

impl BadRows {
    /// Returns the error for whoever needed the row. The parser's own message could quote a secret.
    pub fn report(&self, key: &str) -> StoreError {
        let error = StoreError::BadRow { key: key.to_owned() };
        let mut found = self.0.lock();
        if found.keys.len().max(found.unlogged.len()) < MAX_KEYS && found.keys.insert(key.to_owned()) {
            tracing::error!("{}", crate::text::visible(&error.to_string()));
            found.unlogged.push(key.to_owned());
        }
        error
    }

    pub fn keys(&self) -> Vec<String> {
        self.0.lock().keys.iter().cloned().collect()
    }

    pub fn unlogged(&self) -> Vec<String> {
        self.0.lock().unlogged.clone()
    }

    pub fn is_any_unlogged(&self) -> bool {
        !self.0.lock().unlogged.is_empty()
    }

    /// A commit has logged the first `logged` of [`Self::unlogged`], and has written or removed the rows `replaced`.
    pub fn note_commit(&self, logged: usize, replaced: &[String]) {
        let mut found = self.0.lock();
        let logged = logged.min(found.unlogged.len());
        found.unlogged.drain(..logged);
        for key in replaced {
            found.keys.remove(key);
        }
    }
}
