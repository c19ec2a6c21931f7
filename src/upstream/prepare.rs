//! Everything about a request that can fail without anything being sent, and its signature.

use std::sync::Arc;

use aws_smithy_checksums::ChecksumAlgorithm;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use jiff::Timestamp;

use super::framing::Framer;
use super::payload::{Outbound, Unframed};
use super::session::Signing;
use super::{Identity, Unavailable, Upstream};
use crate::action::Finished;
use crate::catalog::{self, Auth, Endpoint, Op};
use crate::identity::Upload;
use crate::wire::sigv4::{self, CONTENT_SHA256, Hex};
use crate::wire::{self, Outgoing, Params};

/// A request that lacks only its signature.
pub(super) struct Prepared {
    pub(super) head: Head,
    pub(super) upload: Option<Upload>,
}

#[derive(Clone)]
pub(super) struct Head {
    pub host: HeaderValue,
    pub request: Outgoing,
    pub endpoint: Arc<Endpoint>,
    pub is_change: bool,
    /// `None` if the parameters hold the signature already.
    signing: Option<Arc<Signing>>,
}

const CHECKSUM_ALGORITHM: HeaderName = HeaderName::from_static("x-amz-sdk-checksum-algorithm");

impl Upstream {
    pub(super) async fn prepare(&self, request: Finished<Identity>) -> Result<Prepared, Unavailable> {
        let Finished { call, outgoing, upload, signer } = request;
        let signing = self.signing(&signer).await?;
        let mut prepared = self.assemble(signing.clone(), call.op, &call.region, &call.params, outgoing, upload)?;
        if self.needs_discovery(call.op) {
            prepared.head.host = Box::pin(self.discover(&signing, call.op, &call.region)).await?;
        }
        Ok(prepared)
    }

    pub(super) fn assemble(
        &self,
        signing: Arc<Signing>,
        op: Op,
        region: &str,
        params: &Params,
        mut request: Outgoing,
        upload: Option<Upload>,
    ) -> Result<Prepared, Unavailable> {
        let unusable = |cause: &dyn std::fmt::Display| Unavailable::NoEndpoint(cause.to_string());
        let endpoint = catalog::endpoint(op, region, params).map_err(|error| unusable(&error))?;
        if endpoint.sigv4a {
            return Err(unusable(&"it needs SigV4a"));
        }
        let host;
        (host, request.path) = self.locate(&endpoint, request.path)?;
        request.headers.extend(endpoint.headers.clone());
        let is_change = op.possible_classes().is_change();
        if matches!(op.model.auth, Auth::Sigv2) {
            request.headers.insert(HOST, host.clone());
            let token = signing.token.as_ref().and_then(|token| token.to_str().ok());
            wire::sign_params(&mut request, (&signing.id, &signing.secret, token), self.0.clock.now())
                .map_err(|error| unusable(&error))?;
            return Ok(Prepared { head: Head { host, request, endpoint, is_change, signing: None }, upload });
        }
        match &upload {
            Some(upload) => describe_upload(&mut request.headers, upload, op, &endpoint),
            None => describe_body(&mut request.headers, &request.body),
        }
        .map_err(|error| unusable(&error))?;
        Ok(Prepared { head: Head { host, request, endpoint, is_change, signing: Some(signing) }, upload })
    }
}

impl Head {
    pub fn sign(self, content: Unframed, now: Timestamp) -> http::Result<Request<Outbound>> {
        let Self { host, mut request, endpoint, signing, .. } = self;
        let Some(signing) = signing else { return request.into_request("", content.framed(None)) };
        let signer = signing.secret.signer(now, &endpoint.signing_region, &endpoint.signing_name);
        request.headers.insert(HOST, host);
        if let Some(token) = &signing.token {
            request.headers.insert(sigv4::SECURITY_TOKEN, token.clone());
        }
        let signature = signer.authorize(&signing.id, &mut request)?;
        let body = content.framed(match request.headers.get(CONTENT_SHA256).and_then(|it| it.to_str().ok()) {
            Some(sigv4::SIGNED_CHUNKS | sigv4::SIGNED_CHUNKS_AND_TRAILER) => {
                Some(Framer::new(Some((signer, signature))))
            }
            Some(sigv4::UNSIGNED_CHUNKS) => Some(Framer::new(None)),
            _ => None,
        });
        // hyper leaves out a length of zero, and S3 refuses a PUT without one.
        if http_body::Body::is_end_stream(&body) && [Method::PUT, Method::POST, Method::PATCH].contains(&request.method)
        {
            request.headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        request.into_request("", body)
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

/// It goes as it came, except that a hash which an approval named takes the place of no signature or of chunks'.
fn describe_upload(headers: &mut HeaderMap, upload: &Upload, op: Op, endpoint: &Endpoint) -> http::Result<()> {
    let framing = match (upload.trailer(), upload.has_signed_chunks()) {
        (Some(_), true) => Some(sigv4::SIGNED_CHUNKS_AND_TRAILER),
        (Some(_), false) => Some(sigv4::UNSIGNED_CHUNKS),
        (None, true) if upload.sha256().is_none() => Some(sigv4::SIGNED_CHUNKS),
        (None, _) => None,
    };
    // Another service might take the framing for content.
    let Some(framing) = framing.filter(|_| sigv4::is_s3(&endpoint.signing_name)) else {
        let hash = upload.sha256().filter(|_| !op.model.unsigned_payload);
        headers.insert(CONTENT_SHA256, hash.unwrap_or(sigv4::UNSIGNED_PAYLOAD).parse()?);
        return Ok(());
    };
    let encoding = match headers.get(CONTENT_ENCODING) {
        Some(inner) => [inner.as_bytes(), b",aws-chunked"].concat().try_into()?,
        None => HeaderValue::from_static("aws-chunked"),
    };
    headers.insert(CONTENT_ENCODING, encoding);
    headers.insert(CONTENT_SHA256, HeaderValue::from_static(framing));
    if let Some((name, _)) = upload.trailer() {
        headers.insert("x-amz-trailer", name.parse()?);
    }
    headers.insert("x-amz-decoded-content-length", upload.length().unwrap_or_default().into());
    Ok(())
}
