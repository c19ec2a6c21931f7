//! Keeps other sites out: their scripts, their frames, and their names rebound to this address.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::Console;
use super::api::failure;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn guard(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let mut response = match check(request.headers(), &console.host_names) {
        Ok(()) => next.run(request).await,
        Err(why) => failure(StatusCode::FORBIDDEN, why.into()),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn check(headers: &HeaderMap, names: &[String]) -> Result<(), &'static str> {
    let text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    // Rebinding needs a name, so an address is safe.
    let is_own = |host: &Authority| {
        host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || names.iter().any(|name| name.eq_ignore_ascii_case(host.host()))
    };
    let host = text(header::HOST).and_then(|host| host.parse().ok()).filter(is_own);
    let host = host.ok_or("the console does not answer to this host name: give it to `serve --host`")?;
    match text(header::ORIGIN) {
        Some(origin) if origin.split_once("://").is_none_or(|(_, from)| host != from) => {
            Err("the console takes no requests from other sites")
        }
        _ => Ok(()),
    }
}
