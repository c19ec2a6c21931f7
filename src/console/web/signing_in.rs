//! Signing in with a link, and signing out.
//!
//! There is no cookie. Cookies ignore ports, so any server that an agent started on this host would be sent one.
//! The session travels in a header instead, which a request from another site cannot set.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::visit::{Visit, session};
use crate::console::Console;
use crate::console::api::{self, failure};
use crate::gateway::AccessError;
use crate::users::browsers::SignedOut;

#[derive(Deserialize)]
pub struct SignIn {
    code: String,
}

pub async fn link(State(console): State<Arc<Console>>, headers: HeaderMap) -> Result<Response, AccessError> {
    let path = console.sign_in_path(api::credential(&headers, "Bearer ").unwrap_or_default()).await?;
    Ok(path.map_or_else(api::no_token, |path| Json(path).into_response()))
}

pub async fn sign_in(State(console): State<Arc<Console>>, Json(form): Json<SignIn>) -> Result<Response, AccessError> {
    let refused = |why: SignedOut| failure(StatusCode::FORBIDDEN, why.to_string());
    Ok(console.gateway.sign_in(form.code).await?.map_or_else(refused, IntoResponse::into_response))
}

pub async fn sign_out(visit: Visit, headers: HeaderMap) -> Result<&'static str, AccessError> {
    visit.console.gateway.sign_out(session(&headers).to_owned()).await?;
    Ok("Signed out.")
}
