//! Signing in with a link, and signing out.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::visit::session;
use crate::console::Console;
use crate::console::api::{self, failure};
use crate::gateway::AccessError;
use crate::store::StoreError;

#[derive(Deserialize)]
pub struct SignIn {
    code: String,
}

pub async fn link(State(console): State<Arc<Console>>, headers: HeaderMap) -> Result<Response, AccessError> {
    let path = console.sign_in_path(api::credential(&headers, "Bearer ").unwrap_or_default())?;
    Ok(path.map_or_else(api::no_token, |path| Json(path).into_response()))
}

pub async fn sign_in(State(console): State<Arc<Console>>, Json(form): Json<SignIn>) -> Result<Response, AccessError> {
    let session = console.sessions.sign_in(&form.code, console.gateway.observer().now()).map_err(StoreError::from)?;
    let spent = || failure(StatusCode::FORBIDDEN, "that link has expired, or has been used already".into());
    Ok(session.map_or_else(spent, IntoResponse::into_response))
}

pub async fn sign_out(State(console): State<Arc<Console>>, headers: HeaderMap) -> &'static str {
    console.sessions.sign_out(session(&headers));
    "Signed out."
}
