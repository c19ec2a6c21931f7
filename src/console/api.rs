//! The operator API: JSON over HTTP, with an operator's token as the bearer. `docs/reference/api.md` lists it.

use std::time::Duration;

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use jiff::Timestamp;
use serde::ser::SerializeSeq;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::suggestions::{self, Period};
use super::{markdown, streamed};
use crate::action::grant::Given;
use crate::action::review::{Consent, Declined};
use crate::action::stop::{Lift, Stops};
use crate::action::{ActionId, Card, Line, State};
use crate::gateway::{
    Access, AccessError, AgentKey, GrantRequest, Halted, Lease, Operators, Shown, ShownAccount, UndoProposed,
};
use crate::listener::{Connection, Owner};
use crate::rules::{Offer, Suggestions};
use crate::store::{Cursor, Log, Page, StopScope, StoreError};
use crate::undo::Selector;
use crate::undo::listing::{Length, Listing};
use crate::users::Name;
use crate::users::keys::Key;
use crate::users::operators::{Operator, Role};
use crate::wire::Params;

/// The header that carries a log page's `next` cursor.
pub const NEXT: &str = "x-countersign-next";

/// A page of the log: the one after a cursor, or from a time, or before a cursor, or else the last.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct PageQuery {
    pub after: Option<Cursor>,
    pub since: Option<Timestamp>,
    /// Starts past every line of this time or earlier.
    pub until: Option<Timestamp>,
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

/// One agent, one account, or all.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Whom {
    pub agent: Option<Name>,
    pub account: Option<String>,
}

/// A name or an id. Without one, every account.
#[derive(Default, Deserialize)]
pub struct InAccount {
    pub account: Option<String>,
}

#[derive(Deserialize)]
struct AccountsQuery {
    /// Ask AWS about each first.
    #[serde(default)]
    describe: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyRequest {
    pub agent: Name,
    pub account: Option<String>,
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

#[derive(Deserialize)]
struct ApprovalQuery {
    /// Answer with the card as it is once a waiting request has been checked again.
    #[serde(default)]
    wait: bool,
}

type ApiResult<T> = Result<Json<T>, AccessError>;

const LOG_WAIT: Duration = Duration::from_secs(2);

pub fn routes() -> Router<Operators> {
    Router::new()
        .route("/holds", get(|access, query| cards(access, query, State::HeldForReview, |_| true)))
        .route("/plans", get(|access, query| cards(access, query, State::Authorized, Card::is_plan)))
        .route("/unknowns", get(|access, query| cards(access, query, State::Unknown, |_| true)))
        .route("/actions/{id}", get(show))
        .route("/actions/{id}/approve", post(approve))
        .route("/actions/{id}/reject", post(reject))
        .route("/actions/{id}/resolve", post(resolve))
        .route("/actions/{id}/reveal", post(reveal))
        .route("/actions/{id}/offers", get(offers))
        .route("/actions/{id}/grant", post(grant))
        .route("/changes", get(|access, selector| changes(access, selector, Length::Whole)))
        .route("/changes/brief", get(|access, selector| changes(access, selector, Length::Brief)))
        .route("/changes/markdown", get(changes_in_markdown))
        .route("/undo", post(undo))
        .route("/grants", get(grants))
        .route("/grants/{id}", delete(revoke_grant))
        .route("/accounts", get(accounts))
        .route("/stops", get(stops))
        .route("/stop", post(stop))
        .route("/resume", post(resume))
        .route("/rules/reload", post(reload))
        .route("/rules/suggestions", get(suggest))
        .route("/keys", get(keys).post(issue_key))
        .route("/keys/{id}", delete(revoke_key))
        .route("/keys/{id}/renew", post(renew_key))
        .route("/operators", get(operators).post(add_operator))
        .route("/operators/{name}", delete(remove_operator))
        .route("/log", get(log))
}

impl Whom {
    pub fn scope(&self, access: &Access) -> Result<StopScope, AccessError> {
        match (&self.agent, &self.account) {
            (Some(_), Some(_)) => Err(Declined::Invalid("give an agent or an account, not both".into()).into()),
            (Some(agent), None) => Ok(StopScope::Agent(agent.to_string())),
            (None, Some(account)) => access.scope_of_account(account),
            (None, None) => Ok(StopScope::Everyone),
        }
    }

    pub fn lift_or(&self, access: &Access, for_all: Lift) -> Result<Lift, AccessError> {
        // The gateway may no longer have an account that was stopped.
        if let (None, Some(name)) = (&self.agent, &self.account)
            && access.stops()?.accounts.contains_key(name)
        {
            return Ok(Lift::Account(name.clone()));
        }
        Ok(match self.scope(access)? {
            StopScope::Everyone => for_all,
            StopScope::Agent(agent) => Lift::Agent(agent),
            StopScope::Account { name, id } => {
                // It may have been stopped under another of its names.
                let stopped = access.stops()?.accounts.into_iter().find(|it| !id.is_empty() && it.1 == id);
                Lift::Account(stopped.map_or(name, |(other, _)| other))
            }
        })
    }
}

impl PageQuery {
    pub fn read(self, log: &Log) -> Result<Page, StoreError> {
        let start = match self {
            Self { after: Some(cursor), .. } => cursor,
            Self { since: Some(time), .. } => log.seek(time)?,
            Self { until: Some(time), .. } => log.seek_end(time)?,
            Self { before, .. } => return log.before(before.map_or_else(|| log.end(), Ok)?),
        };
        self.before.map_or_else(|| log.after(start), |end| log.between(start, end))
    }
}

async fn cards(
    access: Access,
    Query(query): Query<InAccount>,
    state: State,
    is_wanted: fn(&Card) -> bool,
) -> Result<Response, AccessError> {
    let account = access.account_meant(query.account.as_deref())?;
    let is_wanted = move |card: &Card| is_wanted(card) && account.as_ref().is_none_or(|it| card.is_in(it));
    Ok(streamed::json(move |body| {
        let mut serializer = serde_json::Serializer::new(body);
        let mut list = serializer.serialize_seq(None)?;
        access.each_card(state, |card| if is_wanted(&card) { Ok(list.serialize_element(&card)?) } else { Ok(()) })?;
        Ok(list.end()?)
    }))
}

async fn show(access: Access, Path(id): Path<ActionId>) -> ApiResult<impl Serialize> {
    #[derive(Serialize)]
    struct WithHistory {
        #[serde(flatten)]
        card: Option<Card>,
        #[serde(flatten)]
        without_card: Option<Value>,
        history: Vec<Line>,
    }
    let Shown { card, history } = blocking(move || access.show(id)).await?;
    let without_card = card.is_none().then(|| json!({ "id": id, "state": history.last().and_then(|line| line.state) }));
    Ok(Json(WithHistory { card, without_card, history }))
}

async fn approve(
    access: Access,
    Path(id): Path<ActionId>,
    Query(query): Query<ApprovalQuery>,
    Json(consent): Json<Consent>,
) -> ApiResult<Card> {
    let card = access.approve(id, consent).await?;
    Ok(Json(if query.wait { access.after_recheck(card).await? } else { card }))
}

async fn reject(access: Access, Path(id): Path<ActionId>, Json(rejection): Json<Rejection>) -> ApiResult<Card> {
    access.reject(id, rejection.reason).await.map(Json)
}

async fn resolve(access: Access, Path(id): Path<ActionId>, Json(resolution): Json<Resolution>) -> ApiResult<Card> {
    access.resolve(id, resolution.succeeded).await.map(Json)
}

async fn reveal(access: Access, Path(id): Path<ActionId>) -> ApiResult<Params> {
    access.reveal(id).await.map(Json)
}

async fn offers(access: Access, Path(id): Path<ActionId>) -> ApiResult<Vec<Offer>> {
    access.offers(id).await.map(Json)
}

async fn grant(access: Access, Path(id): Path<ActionId>, Json(request): Json<GrantRequest>) -> ApiResult<Given> {
    access.grant(id, request).await.map(Json)
}

async fn changes(access: Access, Query(selector): Query<Selector>, length: Length) -> Result<Response, AccessError> {
    let listing: Listing = blocking(move || access.changes(selector, length)).await?;
    Ok(streamed::json(move |body| Ok(serde_json::to_writer(body, &listing)?)))
}

async fn changes_in_markdown(access: Access, Query(selector): Query<Selector>) -> Result<Response, AccessError> {
    let text = blocking(move || Ok(markdown::changes(&access.changes(selector, Length::Brief)?))).await?;
    Ok(([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], text).into_response())
}

async fn undo(access: Access, Json(selector): Json<Selector>) -> ApiResult<UndoProposed> {
    access.undo(selector).await.map(Json)
}

async fn grants(access: Access, Query(query): Query<InAccount>) -> ApiResult<Vec<Given>> {
    let (account, mut grants) = (access.account_meant(query.account.as_deref())?, access.grants()?);
    grants.retain(|grant| account.as_ref().is_none_or(|it| [&grant.account, &grant.account_name].contains(&it)));
    Ok(Json(grants))
}

async fn revoke_grant(access: Access, Path(id): Path<ActionId>) -> ApiResult<()> {
    access.revoke_grant(id).await.map(Json)
}

async fn accounts(access: Access, Query(query): Query<AccountsQuery>) -> ApiResult<Vec<ShownAccount>> {
    if query.describe { access.describe_accounts().await } else { access.accounts() }.map(Json)
}

async fn stops(access: Access) -> ApiResult<Stops> {
    access.stops().map(Json)
}

async fn stop(access: Access, Json(whom): Json<Whom>) -> ApiResult<Halted> {
    access.stop(whom.scope(&access)?).await.map(Json)
}

async fn resume(access: Access, Json(whom): Json<Whom>) -> ApiResult<Stops> {
    access.resume(whom.lift_or(&access, Lift::Widest)?).await.map(Json)
}

async fn reload(access: Access) -> ApiResult<Loaded> {
    access.reload().await.map(|rules| Json(Loaded { count: rules.len(), digest: rules.digest().into() }))
}

async fn suggest(access: Access, Query(period): Query<Period>) -> ApiResult<Suggestions> {
    blocking(move || suggestions::of(&access, period)).await.map(Json)
}

async fn keys(access: Access) -> ApiResult<Vec<Key>> {
    access.keys().map(Json)
}

async fn issue_key(access: Access, Json(request): Json<KeyRequest>) -> ApiResult<AgentKey> {
    access.issue_key((request.agent, request.account.as_deref()), request.lease, request.task).await.map(Json)
}

async fn renew_key(access: Access, Path(id): Path<String>) -> ApiResult<()> {
    access.renew_key(id).await.map(Json)
}

async fn revoke_key(access: Access, Path(id): Path<String>) -> ApiResult<Vec<String>> {
    access.revoke_key(id).await.map(Json)
}

async fn operators(access: Access) -> ApiResult<Vec<Operator>> {
    access.operators().map(Json)
}

async fn add_operator(access: Access, Json(new): Json<NewOperator>) -> ApiResult<String> {
    access.add_operator(new.name, new.roles).await.map(Json)
}

async fn remove_operator(access: Access, Path(name): Path<Name>) -> ApiResult<()> {
    access.remove_operator(name).await.map(Json)
}

async fn log(access: Access, Query(query): Query<PageQuery>) -> Result<Response, AccessError> {
    let mut commits = access.commits();
    let read = || {
        let log = access.log();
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
    read: impl FnOnce() -> Result<T, AccessError> + Send + 'static,
) -> Result<T, AccessError> {
    tokio::task::spawn_blocking(read).await.map_err(|_| StoreError::Closed)?
}

impl FromRequestParts<Operators> for Access {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, gateway: &Operators) -> Result<Self, Response> {
        let token = credential(&parts.headers, "Bearer ");
        let access = token.map(|token| gateway.access_for_token(token)).transpose();
        let access = access.map_err(|error| AccessError::from(error).into_response())?.flatten();
        let access = access.ok_or_else(no_token)?;
        if let Some(connection) = parts.extensions.get::<Connection>() {
            connection.give_to(access.clone());
        }
        Ok(access)
    }
}

impl Owner for Access {
    fn name(&self) -> &str {
        &self.operator.name
    }
}

/// What follows `scheme` in the `Authorization` header.
pub(super) fn credential<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix(scheme)
}

pub(super) fn no_token() -> Response {
    let why = "this needs an operator's token. If yours was replaced or removed, an admin can issue another with \
               `countersign operators add`";
    failure(StatusCode::UNAUTHORIZED, why.into())
}

fn status(error: &AccessError) -> StatusCode {
    match error {
        AccessError::Role(_) => StatusCode::FORBIDDEN,
        AccessError::Missing(_) => StatusCode::NOT_FOUND,
        AccessError::Declined(Declined::WrongDigest | Declined::WrongState(..) | Declined::NotOpen(_)) => {
            StatusCode::CONFLICT
        }
        AccessError::Declined(_) | AccessError::Rules(_) => StatusCode::UNPROCESSABLE_ENTITY,
        AccessError::Store(_) | AccessError::Stop(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl IntoResponse for AccessError {
    fn into_response(self) -> Response {
        failure(status(&self), self.to_string())
    }
}

pub(super) fn failure(status: StatusCode, error: String) -> Response {
    (status, Json(json!({ "error": error }))).into_response()
}
