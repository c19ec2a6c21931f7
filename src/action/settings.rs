//! What every step of an action's life works with.

use jiff::SignedDuration;

use super::Ids;
use crate::vault::{Hasher, Vault, VaultError};

pub struct Settings {
    /// How long a hold waits for a person, and then how long the approval waits to be used.
    pub hold_expiry: SignedDuration,
    /// How long a change can be listed and undone.
    pub keep_changes: SignedDuration,
    pub ids: Ids,
    pub(super) digests: Hasher,
}

impl Settings {
    pub fn new(hold_expiry: SignedDuration, keep_changes: SignedDuration, vault: &Vault) -> Result<Self, VaultError> {
        Ok(Self { hold_expiry, keep_changes, ids: Ids::new()?, digests: vault.hasher("digest") })
    }

    pub fn keeps_changes(&self) -> bool {
        self.keep_changes.is_positive()
    }
}
