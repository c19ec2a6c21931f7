//! Which handler gets which request.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};

use super::state::Console;
use super::{api, guard, web};
use crate::gateway::Operators;

impl Console {
    /// `/healthz` and `callbacks` answer under any host name: one tells nothing, and the others are signed.
    pub fn router(self: &Arc<Self>, callbacks: Router) -> Router {
        let guarded =
            web::routes().with_state(self.clone()).nest("/api", api::routes().with_state(self.gateway.clone()));
        let guarded = guarded.layer(middleware::from_fn_with_state(self.clone(), guard::guard));
        Router::new().route("/healthz", get(health)).with_state(self.gateway.clone()).merge(callbacks).merge(guarded)
    }
}

async fn health(State(gateway): State<Operators>) -> (StatusCode, &'static str) {
    if gateway.is_serving().await {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the store cannot be written\n")
    }
}
