//! What the console keeps between requests.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{chart, open, sessions};
use crate::gateway::Operators;

pub struct Console {
    pub(super) gateway: Operators,
    /// The names that it answers to. It also answers to any IP address.
    pub(super) host_names: Vec<String>,
    pub(super) sessions: sessions::Sessions,
    pub(super) open: Mutex<open::Open>,
    pub(super) tally: Mutex<chart::MinuteCounts>,
}

impl Console {
    pub fn new(gateway: Operators, host_names: Vec<String>) -> Arc<Self> {
        Arc::new(Self { gateway, host_names, sessions: <_>::default(), open: <_>::default(), tally: <_>::default() })
    }

    /// What follows the console's address in a link that signs in the holder of `token`, once.
    pub fn sign_in_path(&self, token: &str) -> Result<Option<String>, crate::store::StoreError> {
        let Some(access) = self.gateway.access_for_token(token)? else { return Ok(None) };
        // A fragment is sent to no server, so neither a proxy's log nor a link preview sees the code.
        Ok(Some(format!("/#/sign-in/{}", self.sessions.invite(token, access.now())?)))
    }
}
