//! What running it as a service needs: readiness, metrics, backups and new signing keys.
//!
//! These are outside `guard.rs`, and answer under any host name. All but `/readyz` need an operator's token.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};

use super::api::blocking;
use super::streamed;
use crate::evidence::Keeper;
use crate::gateway::{Access, AccessError, Operators};
use crate::users::operators::Role;

pub fn routes(gateway: Operators, keeper: Arc<Keeper>) -> Router {
    Router::new()
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/api/snapshot", get(snapshot))
        .route("/api/log/rotate-key", post(rotate_key))
        .route_layer(Extension(keeper))
        .with_state(gateway)
}

async fn ready(State(gateway): State<Operators>) -> (StatusCode, String) {
    match gateway.unreadiness().await {
        None => (StatusCode::OK, "ready\n".into()),
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    }
}

async fn metrics(
    access: Access,
    State(gateway): State<Operators>,
    Extension(keeper): Extension<Arc<Keeper>>,
) -> Result<impl IntoResponse, AccessError> {
    let (vitals, stops, end) = blocking(move || Ok((access.vitals()?, access.stops()?, access.log().end()?))).await?;
    let chores = [("anchor", &keeper.anchoring), ("archive", &keeper.archiving)];
    let text = [
        family("requests_total", "Agents' requests, by how they ended.", "result", vitals.requests),
        family("open_actions", "Actions that have not ended.", "state", vitals.open),
        family(
            "stops",
            "Stops in force.",
            "scope",
            [("all", stops.all.into()), ("agent", stops.agents.len()), ("account", stops.accounts.len())],
        ),
        family("store_writable", "1 while calls can be recorded.", "", [("", u8::from(gateway.is_serving().await))]),
        family("store_bad_rows", "Stored rows that cannot be read.", "", [("", vitals.bad_rows)]),
        family("log_commits_total", "Commits in the log, of all nodes.", "", [("", end.0)]),
        family(
            "evidence_failures_total",
            "Anchors and archives that could not be written.",
            "task",
            chores.map(|(name, chore)| (name, chore.failures.load(Relaxed))),
        ),
        family(
            "evidence_last_success_timestamp_seconds",
            "When the task last succeeded, or 0.",
            "task",
            chores.map(|(name, chore)| (name, chore.last_success.load(Relaxed))),
        ),
    ];
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text.concat()))
}

/// In Prometheus's text format. Label values are the program's own words, so there are few and none needs escaping.
fn family(
    name: &str,
    help: &str,
    label: &str,
    samples: impl IntoIterator<Item = (&'static str, impl Display)>,
) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let head = format!("# HELP countersign_{name} {help}\n# TYPE countersign_{name} {kind}\n");
    let samples = samples.into_iter().map(|(word, value)| match label {
        "" => format!("countersign_{name} {value}\n"),
        _ => format!("countersign_{name}{{{label}=\"{word}\"}} {value}\n"),
    });
    std::iter::once(head).chain(samples).collect()
}

async fn snapshot(access: Access) -> Result<impl IntoResponse, AccessError> {
    access.require(Role::Admin)?;
    Ok(streamed::json(move |body| Ok(access.log().write_snapshot(body)?)))
}

async fn rotate_key(access: Access, Extension(keeper): Extension<Arc<Keeper>>) -> Result<Json<String>, AccessError> {
    access.require(Role::Admin)?;
    // A client that hangs up must not leave it half done.
    let rotation = tokio::spawn(async move { keeper.rotate_key(access.operator.name).await });
    Ok(Json(rotation.await.map_err(|_| crate::store::StoreError::Closed)??))
}
