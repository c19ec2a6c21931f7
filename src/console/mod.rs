//! The listener that operators talk to, and the messages that call them to it. Agents' keys mean nothing here.

pub mod api;
pub mod caption;
mod chart;
pub mod chat;
mod guard;
mod open;
mod records;
pub mod report;
mod search;
pub mod sections;
pub mod service;
mod sessions;
mod snapshot;
mod web;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};
use parking_lot::Mutex;

use crate::gateway::Gateway;

pub struct Console {
    gateway: Arc<Gateway>,
    /// The names that it answers to. It also answers to any IP address.
    host_names: Vec<String>,
    sessions: sessions::Sessions,
    open: Mutex<open::Open>,
    tally: Mutex<chart::MinuteCounts>,
}

impl Console {
    pub fn new(gateway: Arc<Gateway>, host_names: Vec<String>) -> Arc<Self> {
        Arc::new(Self { gateway, host_names, sessions: <_>::default(), open: <_>::default(), tally: <_>::default() })
    }

    /// `/healthz` and `callbacks` answer under any host name: one tells nothing, and the others are signed.
    pub fn router(self: &Arc<Self>, callbacks: Router) -> Router {
        let guarded =
            web::routes().with_state(self.clone()).nest("/api", api::routes().with_state(self.gateway.clone()));
        let guarded = guarded.layer(middleware::from_fn_with_state(self.clone(), guard::guard));
        Router::new().route("/healthz", get(health)).with_state(self.gateway.clone()).merge(callbacks).merge(guarded)
    }

    /// What follows the console's address in a link that signs in the holder of `token`, once.
    pub fn sign_in_path(&self, token: &str) -> Result<Option<String>, crate::store::StoreError> {
        let Some(access) = self.gateway.access_for_token(token)? else { return Ok(None) };
        // A fragment is sent to no server, so neither a proxy's log nor a link preview sees the code.
        Ok(Some(format!("/#/sign-in/{}", self.sessions.invite(token, access.now())?)))
    }
}

async fn health(State(gateway): State<Arc<Gateway>>) -> (StatusCode, &'static str) {
    if gateway.is_serving() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the store is shut\n")
    }
}
