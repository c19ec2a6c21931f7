//! The query protocol's Signature Version 2, which is the only one that SimpleDB takes. It is among the parameters.

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use http::request::Parts;
use http::{HeaderValue, Method, Request};
use jiff::Timestamp;

use super::head::single;
use crate::wire::call::Outgoing;
use crate::wire::error::{WireError, refuse};
use crate::wire::members::quirks::QUIRKS;
use crate::wire::sigv4::{Secret, V2Hash};
use crate::wire::syntax::form::{self, Pair};

/// A request, taken apart into its signature and its call. None of it is believed until the signature is checked.
#[derive(Debug)]
pub struct SignedParams {
    /// Of the service that has its API version, if that service is signed for in this way.
    pub signing_name: Option<&'static str>,
    /// What was signed.
    pub text: String,
    /// The call, as a form posted to `/`. No other header is signed, so none that could change the call is kept.
    pub parts: Parts,
    pub body: Bytes,
    fields: Vec<(String, String)>,
}

const FORM: &str = "application/x-www-form-urlencoded";
const SIGNATURE: &str = "Signature";
const FIELDS: [&str; 7] =
    ["AWSAccessKeyId", "Expires", "SecurityToken", SIGNATURE, "SignatureMethod", "SignatureVersion", "Timestamp"];

/// Whether the request has its signature among its parameters, or else has none.
pub fn may_sign_params(parts: &Parts) -> bool {
    let is_form = || parts.headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(FORM.as_bytes()));
    !parts.headers.contains_key(AUTHORIZATION)
        && match parts.uri.query() {
            Some(query) => query.split('&').any(|pair| pair.starts_with("SignatureVersion=")),
            None => parts.method == Method::POST && is_form(),
        }
}

impl SignedParams {
    pub fn read(sent: &Parts, body: &[u8]) -> Result<Self, WireError> {
        let mut pairs = match sent.uri.query() {
            None => form::read_body(body)?,
            Some(query) if body.is_empty() => form::read(query)?,
            Some(_) => refuse!("its parameters must be either in the query or in the body"),
        };
        let host = single(&sent.headers, &HOST)?.unwrap_or_default();
        let text = text(&sent.method, host, sent.uri.path(), &pairs);
        let fields = pairs.extract_if(.., |(key, _)| FIELDS.contains(&&**key));
        let fields = fields.map(|(key, value)| (key.into_owned(), value.into_owned())).collect();
        let version = pairs.iter().find(|(key, _)| key == "Version");
        let signing_name = version.and_then(|(_, version)| QUIRKS.signed_with_v2.get(&**version)).map(String::as_str);

        let (mut parts, ()) = Request::post(sent.uri.path()).body(()).map_err(WireError::new)?.into_parts();
        parts.headers.extend([HOST, USER_AGENT].into_iter().filter_map(|name| {
            let value = sent.headers.get(&name)?.clone();
            Some((name, value))
        }));
        parts.headers.insert(CONTENT_TYPE, HeaderValue::from_static(FORM));
        Ok(Self { signing_name, text, parts, body: form::write(&pairs).into(), fields })
    }

    /// One of the signature's own parameters.
    pub fn field(&self, name: &str) -> Result<Option<&str>, WireError> {
        let mut found = self.fields.iter().filter(|(key, _)| key == name);
        match (found.next(), found.next()) {
            (first, None) => Ok(first.map(|(_, value)| value.as_str())),
            _ => refuse!("{name} is given more than once"),
        }
    }
}

/// Signs a request whose headers already have its host. It is posted, however it came.
pub fn sign_params(
    request: &mut Outgoing,
    (key_id, secret, token): (&str, &Secret, Option<&str>),
    now: Timestamp,
) -> Result<(), WireError> {
    let mut pairs = if request.body.is_empty() { form::read(&request.query)? } else { form::read_body(&request.body)? };
    if let Some((key, _)) = pairs.iter().find(|(key, _)| FIELDS.iter().any(|field| field.eq_ignore_ascii_case(key))) {
        refuse!("{key} belongs to the signature");
    }
    let time = format!("{now:.0}");
    let own = [("AWSAccessKeyId", key_id), ("SignatureMethod", "HmacSHA256"), ("SignatureVersion", "2")];
    let own = own.into_iter().chain([("Timestamp", &*time)]).chain(token.map(|token| ("SecurityToken", token)));
    pairs.extend(own.map(|(key, value)| (key.into(), value.into())));
    let host = single(&request.headers, &HOST)?.unwrap_or_default();
    let signature = secret.sign_with_v2(V2Hash::Sha256, &text(&Method::POST, host, &request.path, &pairs));
    pairs.push((SIGNATURE.into(), signature.into()));
    let body = form::write(&pairs).into();
    (request.method, request.query, request.body) = (Method::POST, String::new(), body);
    request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded; charset=utf-8"));
    Ok(())
}

fn text(method: &Method, host: &str, path: &str, pairs: &[Pair<'_>]) -> String {
    let signed = form::write(pairs.iter().filter(|(key, _)| key != SIGNATURE));
    format!("{method}\n{}\n{path}\n{signed}", host.to_ascii_lowercase())
}
