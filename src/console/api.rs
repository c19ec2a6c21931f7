//! The operator API: JSON over HTTP, with an operator's token as the bearer. `docs/operating.md` lists it.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::action::grant::Given;
use crate::action::review::{Consent, Declined};
use crate::action::stop::Stops;
use crate::action::{ActionId, Card, State};
use crate::gateway::{AgentKey, Desk, DeskError, Gateway, GrantRequest, Halted, Lease, Shown};
use crate::roster::Name;
use crate::roster::keys::Key;
use crate::roster::operators::{Operator, Role};
use crate::rules::Proposal;
use crate::store::{Cursor, Log, Page, StoreError};
use crate::wire::Params;

/// The header that carries a log page's `next` cursor.
pub const NEXT: &str = "x-countersign-next";

/// A page of the log: the one after a cursor, or from a time, or before a cursor, or else the last.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct PageQuery {
    pub after: Option<Cursor>,
    pub since: Option<Timestamp>,
    pub before: Option<Cursor>,
    /// At the end of the log, wait a while for more.
    #[serde(default)]
    pub wait: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rejection {
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resolution {
    pub succeeded: bool,
}

/// One agent, or all.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Whom {
    pub agent: Option<Name>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyRequest {
    pub agent: Name,
    pub lease: Lease,
    pub task: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewOperator {
    pub name: Name,
    pub roles: Vec<Role>,
}

#[derive(Serialize, Deserialize)]
pub struct Loaded {
    pub count: usize,
    pub digest: String,
}

type Answer<T> = Result<Json<T>, DeskError>;

const LOG_WAIT: Duration = Duration::from_secs(2);

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/holds", get(|desk| cards(desk, State::HeldForReview)))
        .route("/unknowns", get(|desk| cards(desk, State::Unknown)))
        .route("/actions/{id}", get(show))
        .route("/actions/{id}/approve", post(approve))
        .route("/actions/{id}/reject", post(reject))
        .route("/actions/{id}/resolve", post(resolve))
        .route("/actions/{id}/reveal", post(reveal))
        .route("/actions/{id}/offers", get(offers))
        .route("/actions/{id}/grant", post(grant))
        .route("/grants", get(grants))
        .route("/grants/{id}", delete(revoke_grant))
        .route("/stops", get(stops))
        .route("/stop", post(stop))
        .route("/resume", post(resume))
        .route("/rules/reload", post(reload))
        .route("/keys", get(keys).post(issue_key))
        .route("/keys/{id}", delete(revoke_key))
        .route("/keys/{id}/renew", post(renew_key))
        .route("/operators", get(operators).post(add_operator))
        .route("/operators/{name}", delete(remove_operator))
        .route("/log", get(log))
}

impl PageQuery {
    pub fn read(self, log: &Log) -> Result<Page, StoreError> {
        match self {
            Self { after: Some(cursor), before: Some(end), .. } => log.between(cursor, end),
            Self { after: Some(cursor), .. } => log.after(cursor),
            Self { since: Some(time), .. } => log.after(log.seek(time)?),
            Self { before, .. } => log.before(before.map_or_else(|| log.end(), Ok)?),
        }
    }
}

async fn cards(desk: Desk, state: State) -> Answer<Vec<Card>> {
    blocking(move || desk.cards(state)).await.map(Json)
}

async fn show(desk: Desk, Path(id): Path<ActionId>) -> Answer<Value> {
    let Shown { card, history } = blocking(move || desk.show(id)).await?;
    let mut shown = match (card, history.last()) {
        (Some(card), _) => json!(card),
        (None, last) => json!({ "id": id, "state": last.and_then(|line| line.state) }),
    };
    shown.as_object_mut().map(|shown| shown.insert("history".into(), json!(history)));
    Ok(Json(shown))
}

async fn approve(desk: Desk, Path(id): Path<ActionId>, Json(consent): Json<Consent>) -> Answer<Card> {
    desk.approve(id, consent).await.map(Json)
}

async fn reject(desk: Desk, Path(id): Path<ActionId>, Json(rejection): Json<Rejection>) -> Answer<Card> {
    desk.reject(id, rejection.reason).await.map(Json)
}

async fn resolve(desk: Desk, Path(id): Path<ActionId>, Json(resolution): Json<Resolution>) -> Answer<Card> {
    desk.resolve(id, resolution.succeeded).await.map(Json)
}

async fn reveal(desk: Desk, Path(id): Path<ActionId>) -> Answer<Params> {
    desk.reveal(id).await.map(Json)
}

async fn offers(desk: Desk, Path(id): Path<ActionId>) -> Answer<Vec<Proposal>> {
    desk.offers(id).await.map(Json)
}

async fn grant(desk: Desk, Path(id): Path<ActionId>, Json(request): Json<GrantRequest>) -> Answer<Given> {
    desk.grant(id, request).await.map(Json)
}

async fn grants(desk: Desk) -> Answer<Vec<Given>> {
    desk.grants().map(Json)
}

async fn revoke_grant(desk: Desk, Path(id): Path<ActionId>) -> Answer<()> {
    desk.revoke_grant(id).await.map(Json)
}

async fn stops(desk: Desk) -> Answer<Stops> {
    desk.stops().map(Json)
}

async fn stop(desk: Desk, Json(whom): Json<Whom>) -> Answer<Halted> {
    desk.stop(whom.agent).await.map(Json)
}

async fn resume(desk: Desk, Json(whom): Json<Whom>) -> Answer<Stops> {
    desk.resume(whom.agent).await.map(Json)
}

async fn reload(desk: Desk) -> Answer<Loaded> {
    desk.reload().await.map(|rules| Json(Loaded { count: rules.len(), digest: rules.digest().into() }))
}

async fn keys(desk: Desk) -> Answer<Vec<Key>> {
    desk.keys().map(Json)
}

async fn issue_key(desk: Desk, Json(request): Json<KeyRequest>) -> Answer<AgentKey> {
    desk.issue_key(request.agent, request.lease, request.task).await.map(Json)
}

async fn renew_key(desk: Desk, Path(id): Path<String>) -> Answer<()> {
    desk.renew_key(id).await.map(Json)
}

async fn revoke_key(desk: Desk, Path(id): Path<String>) -> Answer<Vec<String>> {
    desk.revoke_key(id).await.map(Json)
}

async fn operators(desk: Desk) -> Answer<Vec<Operator>> {
    desk.operators().map(Json)
}

async fn add_operator(desk: Desk, Json(new): Json<NewOperator>) -> Answer<String> {
    desk.add_operator(new.name, new.roles).await.map(Json)
}

async fn remove_operator(desk: Desk, Path(name): Path<Name>) -> Answer<()> {
    desk.remove_operator(name).await.map(Json)
}

async fn log(desk: Desk, Query(query): Query<PageQuery>) -> Result<Response, DeskError> {
    let mut commits = desk.commits();
    let read = || {
        let log = desk.log();
        blocking(move || Ok(query.read(&log)?))
    };
    let mut page = read().await?;
    if query.wait && page.lines.is_empty() && tokio::time::timeout(LOG_WAIT, commits.changed()).await.is_ok() {
        page = read().await?;
    }
    Ok(([(NEXT, page.next.0.to_string()), ("content-type", "application/jsonl".into())], page.lines).into_response())
}

/// Long reads must not hold up agents' calls.
pub async fn blocking<T: Send + 'static>(
    read: impl FnOnce() -> Result<T, DeskError> + Send + 'static,
) -> Result<T, DeskError> {
    tokio::task::spawn_blocking(read).await.map_err(|_| StoreError::Closed)?
}

impl FromRequestParts<Arc<Gateway>> for Desk {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self, Response> {
        let token = credential(&parts.headers, "Bearer ");
        let desk = token.map(|token| gateway.desk_for_token(token)).transpose();
        let desk = desk.map_err(|error| DeskError::from(error).into_response())?.flatten();
        desk.ok_or_else(no_token)
    }
}

/// What follows `scheme` in the `Authorization` header.
pub(super) fn credential<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix(scheme)
}

pub(super) fn no_token() -> Response {
    failure(StatusCode::UNAUTHORIZED, "this needs an operator's token".into())
}

fn status(error: &DeskError) -> StatusCode {
    match error {
        DeskError::Role(_) => StatusCode::FORBIDDEN,
        DeskError::Missing(_) => StatusCode::NOT_FOUND,
        DeskError::Declined(Declined::WrongDigest | Declined::WrongState(..) | Declined::NotOpen(_)) => {
            StatusCode::CONFLICT
        }
        DeskError::Declined(_) | DeskError::Rules(_) => StatusCode::UNPROCESSABLE_ENTITY,
        DeskError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl IntoResponse for DeskError {
    fn into_response(self) -> Response {
        failure(status(&self), self.to_string())
    }
}

pub(super) fn failure(status: StatusCode, error: String) -> Response {
    (status, Json(json!({ "error": error }))).into_response()
}
