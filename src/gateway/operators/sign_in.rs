//! The operators' side of the gateway, before it is known who asks.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::access::Access;
use crate::gateway::agents::Agents;
use crate::gateway::shared::Shared;
use crate::store::StoreError;
use crate::users::browsers::{self, SignedOut};
use crate::users::operators::{self, Operator};

#[derive(Clone)]
pub struct Operators {
    pub(super) shared: Arc<Shared>,
    agents: Arc<Agents>,
}

impl Operators {
    pub(in crate::gateway) fn new(shared: Arc<Shared>, agents: Arc<Agents>) -> Self {
        Self { shared, agents }
    }

    /// For a channel that has authenticated the operator in its own way.
    pub fn access_for_name(&self, name: &str) -> Result<Option<Access>, StoreError> {
        let operator = self.shared.store.view(operators::all)?.into_iter().find(|operator| operator.name == name);
        Ok(operator.map(|operator| self.access(operator)))
    }

    pub fn access_for_token(&self, token: &str) -> Result<Option<Access>, StoreError> {
        let operator = self.shared.store.view(|view| operators::with_token(view, token))?;
        Ok(operator.map(|operator| self.access(operator)))
    }

    pub fn access_for_session(&self, session: &str) -> Result<Result<Access, SignedOut>, StoreError> {
        Ok(self.shared.store.view(|view| browsers::operator(view, session))?.map(|operator| self.access(operator)))
    }

    /// A code that signs a browser in, once, as the holder of `token`. `None` if nobody holds it.
    pub async fn invite(&self, token: String) -> Result<Option<String>, StoreError> {
        if self.access_for_token(&token)?.is_none() {
            return Ok(None);
        }
        self.shared.store.transact(move |tx| browsers::invite(tx, &token)).await.map(Some)
    }

    /// Trades a code for a session. Anyone may ask, so a wrong code does not reach the store's writer.
    pub async fn sign_in(&self, code: String) -> Result<Result<String, SignedOut>, StoreError> {
        if !self.shared.store.view(|view| browsers::is_invited(view, &code))? {
            return Ok(Err(SignedOut::LinkSpent));
        }
        self.shared.store.transact(move |tx| browsers::sign_in(tx, &code)).await
    }

    pub async fn sign_out(&self, session: String) -> Result<(), StoreError> {
        self.shared.store.transact(move |tx| browsers::sign_out(tx, &session)).await
    }

    /// An access with no roles, which can only look.
    pub fn observer(&self) -> Access {
        self.access(Operator { name: String::new(), roles: BTreeSet::new() })
    }

    /// Resolves once a shutdown has begun.
    pub fn closing(&self) -> impl Future<Output = ()> + Send + use<> {
        self.shared.closing()
    }

    fn access(&self, operator: Operator) -> Access {
        Access { shared: self.shared.clone(), agents: self.agents.clone(), operator }
    }
}
