//! The web console. The page at `/` is the same for everyone; its script fetches each view from `/ui` with a session.

mod activity;
mod card;
mod forms;
mod log;
mod queue;

use std::fmt::Write;
use std::sync::Arc;

use askama::Template;
use askama::filters::Escaper;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;

use super::Console;
use super::api::{self, blocking, failure};
use crate::gateway::{Access, AccessError};
use crate::store::StoreError;
use crate::users::operators::Role;

/// The escaper for every value in a template: neither markup nor control characters get through.
#[derive(Clone, Copy)]
pub struct Visible;

/// A request from a signed-in browser.
struct Visit {
    console: Arc<Console>,
    access: Access,
}

/// What is around every view.
struct Frame {
    tab: &'static str,
    access: Access,
    holds: usize,
    unknowns: usize,
    all_stopped: bool,
}

#[derive(Deserialize)]
struct SignIn {
    code: String,
}

type View = Result<Html<String>, AccessError>;

pub fn routes() -> Router<Arc<Console>> {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", asset("text/html; charset=utf-8", include_str!("assets/index.html")))
        .route("/console.css", asset("text/css; charset=utf-8", include_str!("assets/console.css")))
        .route("/console.js", asset("text/javascript; charset=utf-8", include_str!("assets/console.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/api/sign-in-links", post(link))
        .route("/ui/sign-in", post(sign_in))
        .route("/ui/sign-out", post(sign_out))
        .route("/ui/queue", get(queue::queue))
        .route("/ui/queue/group", get(queue::group))
        .route("/ui/unknowns", get(queue::unknowns))
        .route("/ui/actions/{id}", get(card::card))
        .route("/ui/actions/{id}/reveal", post(card::reveal))
        .route("/ui/log", get(log::log))
        .route("/ui/log/rows", get(log::rows))
        .route("/ui/agents", get(activity::agents))
        .route("/ui/activity", get(activity::chart))
        .route("/ui/report", get(activity::report))
        .merge(forms::routes())
}

impl Escaper for Visible {
    fn write_escaped_str<W: Write>(&self, page: W, text: &str) -> std::fmt::Result {
        askama::filters::Html.write_escaped_str(page, &crate::text::visible(text))
    }
}

impl Visit {
    /// Builds a view where blocking is allowed, with the open actions up to date.
    async fn view<T: Template>(
        self,
        tab: &'static str,
        build: impl FnOnce(&Console, Frame) -> Result<T, AccessError> + Send + 'static,
    ) -> View {
        let Self { console, access } = self;
        let draw = move || {
            let mut open = console.open.lock();
            open.catch_up(&access)?;
            let (holds, unknowns) = (open.holds.len(), open.unknowns.len());
            drop(open);
            render(&build(&console, Frame { tab, holds, unknowns, all_stopped: access.stops()?.all, access })?)
        };
        blocking(draw).await
    }
}

impl Frame {
    fn tabs(&self) -> [(&'static str, &'static str, usize); 6] {
        [
            ("queue", "Queue", self.holds),
            ("unknowns", "Unknowns", self.unknowns),
            ("log", "Log", 0),
            ("agents", "Agents", 0),
            ("activity", "Activity", 0),
            ("report", "Report", 0),
        ]
    }

    fn may_approve(&self) -> bool {
        self.access.operator.may(Role::Approve)
    }

    fn may_stop(&self) -> bool {
        self.access.operator.may(Role::Stop)
    }
}

impl FromRequestParts<Arc<Console>> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Result<Self, Response> {
        let token = console.sessions.token(session(&parts.headers), console.gateway.observer().now());
        let access = token.map(|token| console.gateway.access_for_token(&token)).transpose();
        let access = access.map_err(|error| AccessError::from(error).into_response())?.flatten();
        let visit = access.map(|access| Self { console: console.clone(), access });
        visit.ok_or_else(|| failure(StatusCode::UNAUTHORIZED, "you are not signed in".into()))
    }
}

fn render(template: &impl Template) -> View {
    Ok(Html(template.render().map_err(|error| StoreError::Failed(error.to_string()))?))
}

fn session(headers: &HeaderMap) -> &str {
    api::credential(headers, "Session ").unwrap_or_default()
}

async fn link(State(console): State<Arc<Console>>, headers: HeaderMap) -> Result<Response, AccessError> {
    let path = console.sign_in_path(api::credential(&headers, "Bearer ").unwrap_or_default())?;
    Ok(path.map_or_else(api::no_token, |path| Json(path).into_response()))
}

async fn sign_in(State(console): State<Arc<Console>>, Json(form): Json<SignIn>) -> Result<Response, AccessError> {
    let session = console.sessions.sign_in(&form.code, console.gateway.observer().now()).map_err(StoreError::from)?;
    let spent = || failure(StatusCode::FORBIDDEN, "that link has expired, or has been used already".into());
    Ok(session.map_or_else(spent, IntoResponse::into_response))
}

async fn sign_out(State(console): State<Arc<Console>>, headers: HeaderMap) -> &'static str {
    console.sessions.sign_out(session(&headers));
    "Signed out."
}
