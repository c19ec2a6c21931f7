//! Everything about a request that can fail without anything being sent, and its signature.

use std::sync::Arc;

use aws_smithy_checksums::ChecksumAlgorithm;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use jiff::Timestamp;

use super::payload::Outbound;
use super::session::Signing;
use super::{Identity, Unavailable, Upstream};
use crate::catalog::{self, Endpoint, Op};
use crate::identity::Upload;
use crate::wire::sigv4::{self, Canonical, Hex};
use crate::wire::{Call, Outgoing, Params};

/// A request that lacks only its signature.
pub struct Prepared {
    pub(super) head: Head,
    pub(super) body: Bytes,
    pub(super) upload: Option<Upload>,
}

#[derive(Clone)]
pub(super) struct Head {
    pub host: HeaderValue,
    pub path: String,
    pub endpoint: Arc<Endpoint>,
    pub is_change: bool,
    method: Method,
    query: String,
    headers: HeaderMap,
    signing: Arc<Signing>,
}

const CONTENT_SHA256: HeaderName = HeaderName::from_static("x-amz-content-sha256");
const DATE: HeaderName = HeaderName::from_static("x-amz-date");
const SECURITY_TOKEN: HeaderName = HeaderName::from_static("x-amz-security-token");
const CHECKSUM_ALGORITHM: HeaderName = HeaderName::from_static("x-amz-sdk-checksum-algorithm");
/// Proxies may change these, so AWS's SDKs do not sign them.
const UNSIGNED: [&str; 2] = ["user-agent", "x-amzn-trace-id"];

impl Upstream {
    pub async fn prepare(
        &self,
        identity: &Identity,
        call: &Call,
        outgoing: Outgoing,
        upload: Option<Upload>,
    ) -> Result<Prepared, Unavailable> {
        let signing = self.signing(identity).await?;
        let mut prepared = self.assemble(signing, call.op, &call.region, &call.params, outgoing, upload)?;
        if self.needs_discovery(call.op) {
            prepared.head.host = Box::pin(self.discover(&prepared.head.signing, call.op, &call.region)).await?;
        }
        Ok(prepared)
    }

    pub(super) fn assemble(
        &self,
        signing: Arc<Signing>,
        op: Op,
        region: &str,
        params: &Params,
        outgoing: Outgoing,
        upload: Option<Upload>,
    ) -> Result<Prepared, Unavailable> {
        let unusable = |cause: &dyn std::fmt::Display| Unavailable::NoEndpoint(cause.to_string());
        let endpoint = catalog::endpoint(op, region, params).map_err(|error| unusable(&error))?;
        if endpoint.sigv4a {
            return Err(unusable(&"it needs SigV4a"));
        }
        let Outgoing { method, path, query, mut headers, body } = outgoing;
        let (host, path) = self.locate(&endpoint, path)?;
        headers.extend(endpoint.headers.clone());
        match &upload {
            Some(upload) => describe_upload(&mut headers, upload, op),
            None => describe_body(&mut headers, &body),
        }
        .map_err(|error| unusable(&error))?;
        let is_change = op.possible_classes().is_change();
        Ok(Prepared { head: Head { host, path, endpoint, is_change, method, query, headers, signing }, body, upload })
    }
}

impl Head {
    pub fn sign(self, body: Outbound, now: Timestamp) -> http::Result<Request<Outbound>> {
        let Self { host, mut path, endpoint, method, query, mut headers, signing, .. } = self;
        let signer = signing.secret.signer(now, &endpoint.signing_region, &endpoint.signing_name);
        headers.insert(HOST, host);
        headers.insert(DATE, signer.stamp().parse()?);
        if let Some(token) = &signing.token {
            headers.insert(SECURITY_TOKEN, token.clone());
        }
        let mut names: Vec<_> =
            headers.keys().map(HeaderName::as_str).filter(|name| !UNSIGNED.contains(name)).collect();
        names.sort_unstable();
        let signed_headers = &names.join(";");
        let signature = signer.request(&Canonical {
            method: method.as_str(),
            path: &sigv4::canonical_path(&path, &endpoint.signing_name),
            query: &query,
            headers: &headers,
            signed_headers,
            payload: headers.get(CONTENT_SHA256).and_then(|hash| hash.to_str().ok()).unwrap_or_default(),
        });
        let credential = [sigv4::ALGORITHM, " Credential=", &signing.id, "/", signer.scope()];
        let proof = [", SignedHeaders=", signed_headers, ", Signature=", signature.as_str(), ""];
        headers.insert(AUTHORIZATION, [credential, proof].as_flattened().concat().try_into()?);

        // hyper leaves out a length of zero, and S3 refuses a PUT without one.
        if http_body::Body::is_end_stream(&body) && [Method::PUT, Method::POST, Method::PATCH].contains(&method) {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        if !query.is_empty() {
            path.extend(["?", &query]);
        }
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, path.try_into()?, headers);
        Ok(request)
    }
}

fn describe_body(headers: &mut HeaderMap, body: &[u8]) -> http::Result<()> {
    let hash = match body.is_empty() {
        true => HeaderValue::from_static(sigv4::EMPTY_SHA256),
        false => Hex::sha256(body).as_str().parse()?,
    };
    headers.insert(CONTENT_SHA256, hash);
    // A checksum that came as a trailer went with the framing, and S3 refuses an algorithm without its checksum.
    let algorithm = headers.get(CHECKSUM_ALGORITHM).and_then(|name| name.to_str().ok()?.parse().ok());
    if let Some(mut checksum) = algorithm.map(ChecksumAlgorithm::into_impl)
        && !headers.keys().any(|name| name.as_str().starts_with("x-amz-checksum-"))
    {
        checksum.update(body);
        headers.extend(checksum.headers());
    }
    Ok(())
}

/// Chunk signatures are checked here and not made again: signing a chunk means holding all of it, and TLS guards it.
fn describe_upload(headers: &mut HeaderMap, upload: &Upload, op: Op) -> http::Result<()> {
    let Some((trailer, _)) = upload.trailer() else {
        let hash = upload.sha256().filter(|_| !op.model.unsigned_payload);
        headers.insert(CONTENT_SHA256, hash.unwrap_or(sigv4::UNSIGNED_PAYLOAD).parse()?);
        return Ok(());
    };
    let encoding = match headers.get(CONTENT_ENCODING) {
        Some(inner) => [inner.as_bytes(), b",aws-chunked"].concat().try_into()?,
        None => HeaderValue::from_static("aws-chunked"),
    };
    headers.insert(CONTENT_ENCODING, encoding);
    headers.insert(CONTENT_SHA256, HeaderValue::from_static(sigv4::UNSIGNED_CHUNKS));
    headers.insert("x-amz-trailer", trailer.parse()?);
    headers.insert("x-amz-decoded-content-length", upload.length().unwrap_or_default().into());
    Ok(())
}
