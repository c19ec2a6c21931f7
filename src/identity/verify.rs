//! Checking a claim against the agent's secret.

use std::borrow::Cow;
use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use http::header::EXPECT;
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body::Body;
use http_body_util::Full;
use jiff::{SignedDuration, Timestamp};

use super::body::Checked;
use super::chunks::Chunks;
use super::claim::Covered;
use super::{AuthError, Claim, Secret, Upload, form};
use crate::clock::later;
use crate::wire::sigv4::{self, Canonical, Hex, Signer, UNSIGNED_CHUNKS, UNSIGNED_PAYLOAD, V2Hash};

/// Proof that the holder of the secret signed this request. Only [`Claim::verify`] makes one.
#[must_use]
#[derive(Debug)]
pub struct Authenticated(());

/// How a body is to be read.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    streamed: bool,
    limit: usize,
    /// How long a sender may go quiet.
    pub(super) idle: Duration,
}

#[derive(Debug)]
pub enum RequestBody {
    /// Verified, and without chunk framing.
    Buffered(Bytes),
    /// Not read yet.
    Streamed(Upload),
}

const MAX_SKEW: SignedDuration = SignedDuration::from_mins(15);
/// S3 waits as long.
const IDLE: Duration = Duration::from_secs(20);
/// A stream whose signature covers a hash that it does not declare has to be read before it can be believed.
const UNDECLARED_STREAM_LIMIT: usize = 64 << 20;
/// These are bound to the signature in another way, or say nothing about the call, and SDKs leave them unsigned.
const MAY_BE_UNSIGNED: [&str; 6] = [
    "x-amz-checksum-mode",
    "x-amz-content-sha256",
    "x-amz-date",
    "x-amz-security-token",
    "x-amz-user-agent",
    "x-amzn-trace-id",
];

impl Reading {
    pub fn buffer(limit: usize) -> Self {
        Self { streamed: false, limit, idle: IDLE }
    }

    pub fn stream() -> Self {
        Self { streamed: true, limit: UNDECLARED_STREAM_LIMIT, idle: IDLE }
    }
}

impl Claim<'_> {
    /// The most that [`Self::verify`] would hold in memory. `None` where the body is passed on as it comes.
    pub fn buffer_limit(&self, reading: Reading, unread: Option<u64>) -> Option<usize> {
        match self.covered {
            Covered::Form { .. } => (!form::is_streamed(unread)).then_some(form::BUFFERED),
            _ => (!reading.streamed || self.declared_payload().is_none()).then_some(reading.limit),
        }
    }

    /// Checks the time, the signature and a buffered body. A streamed body is checked as it is read.
    pub async fn verify<B>(
        &self,
        body: B,
        secret: &Secret,
        reading: Reading,
        now: Timestamp,
    ) -> Result<(Authenticated, RequestBody), AuthError>
    where
        B: Body<Data = Bytes> + Send + Sync + Unpin + 'static,
    {
        self.check_time(now)?;
        let signer = || secret.signer(self.time, self.region().unwrap_or_default(), self.signing_name());
        let is_v2_of = |hash, text: &str| secret.signed_with_v2(hash, text, &self.signature);
        let signed_headers = match &self.covered {
            Covered::Request { signed_headers } => signed_headers,
            Covered::Texts(texts) if texts.iter().any(|text| is_v2_of(V2Hash::Sha1, text)) => {
                let hash = self.declared_payload().filter(|hash| *hash != UNSIGNED_PAYLOAD).map(parse_hash);
                return self.content(Checked::plain(body, hash.transpose()?, reading.idle), reading).await;
            }
            Covered::Form { posted, policy }
                if match self.region() {
                    Some(_) => signer().policy(policy).is(&self.signature),
                    None => is_v2_of(V2Hash::Sha1, policy),
                } =>
            {
                let file = Box::pin(posted.file(policy, body, reading.idle, now)).await?;
                return Ok((Authenticated(()), RequestBody::Streamed(file)));
            }
            Covered::Params { signed, hash } if is_v2_of(*hash, &signed.text) => {
                return Ok((Authenticated(()), RequestBody::Buffered(signed.body.clone())));
            }
            Covered::Texts(_) | Covered::Form { .. } | Covered::Params { .. } => return Err(AuthError::Mismatch),
        };
        self.check_coverage(signed_headers)?;
        let signer = signer();
        let Some(payload) = self.declared_payload() else {
            let bytes = Checked::plain(body, None, reading.idle).buffer(reading.limit).await?;
            let hash = Hex::sha256(&bytes);
            self.check_signature(&signer, signed_headers, hash.as_str())?;
            let content = match reading.streamed {
                true => RequestBody::Streamed(Upload::new(Checked::plain(Full::new(bytes), Some(hash), reading.idle))),
                false => RequestBody::Buffered(bytes),
            };
            return Ok((Authenticated(()), content));
        };

        let seed = self.check_signature(&signer, signed_headers, payload)?;
        let chunks = |signing, trailer| Chunks::new(&self.parts.headers, signing, trailer);
        let checked = match payload {
            UNSIGNED_PAYLOAD => Checked::plain(body, None, reading.idle),
            UNSIGNED_CHUNKS => Checked::chunked(body, chunks(None, true)?, reading.idle),
            sigv4::SIGNED_CHUNKS => Checked::chunked(body, chunks(Some((signer, seed)), false)?, reading.idle),
            sigv4::SIGNED_CHUNKS_AND_TRAILER => {
                Checked::chunked(body, chunks(Some((signer, seed)), true)?, reading.idle)
            }
            "STREAMING-AWS4-HMAC-SHA256-EVENTS" => return Err(AuthError::Unsupported("event streams in requests")),
            hash => Checked::plain(body, Some(parse_hash(hash)?), reading.idle),
        };
        self.content(checked, reading).await
    }

    /// For a request whose signature holds.
    async fn content<B>(&self, checked: Checked<B>, reading: Reading) -> Result<(Authenticated, RequestBody), AuthError>
    where
        B: Body<Data = Bytes> + Send + Sync + Unpin + 'static,
    {
        let content = match reading.streamed {
            true if self.parts.headers.contains_key(EXPECT) => {
                RequestBody::Streamed(Upload::awaiting_continue(checked))
            }
            true => RequestBody::Streamed(Upload::new(checked)),
            false => RequestBody::Buffered(checked.buffer(reading.limit).await?),
        };
        Ok((Authenticated(()), content))
    }

    fn declared_payload(&self) -> Option<&str> {
        let implied = || (self.is_presigned() && sigv4::is_s3(self.signing_name())).then_some(UNSIGNED_PAYLOAD);
        self.payload.as_deref().or_else(implied)
    }

    fn check_time(&self, now: Timestamp) -> Result<(), AuthError> {
        match self.lifetime {
            _ if self.time > later(now, MAX_SKEW) => Err(AuthError::Skewed),
            None if now > later(self.time, MAX_SKEW) => Err(AuthError::Skewed),
            Some(lifetime) if now > later(self.time, lifetime) => Err(AuthError::Expired),
            _ => Ok(()),
        }
    }

    /// Whoever holds a signed request must not be able to make another call of it by adding a header. AWS lets HTTP's own
    /// go unsigned, such as `Range`, and the rules see those like any other.
    fn check_coverage(&self, signed_headers: &str) -> Result<(), AuthError> {
        let signed: Vec<&str> = signed_headers.split(';').collect();
        // A name that could repeat would make the canonical request grow with the square of the request's size.
        if !signed.is_sorted_by(|a, b| a < b) || signed_headers.bytes().any(|byte| byte.is_ascii_uppercase()) {
            return Err(AuthError::Malformed("its SignedHeaders are not sorted lower-case names"));
        }
        let present = self.parts.headers.keys().map(HeaderName::as_str);
        let mut needed = present.filter(|name| must_be_signed(name)).chain(["host"]);
        match needed.find(|name| signed.binary_search(name).is_err()) {
            Some(name) => Err(AuthError::UnsignedHeader(name.to_owned())),
            None => Ok(()),
        }
    }

    /// The JavaScript SDK v2 signs `x-amz-acl` and the like as headers, and sends them only in the URL. AWS finds them there.
    fn headers_as_signed(&self, signed_headers: &str) -> Cow<'_, HeaderMap> {
        let mut headers = Cow::Borrowed(&self.parts.headers);
        if self.is_presigned() {
            let signed: HashSet<_> = signed_headers.split(';').filter(|name| name.starts_with("x-amz-")).collect();
            for (key, value) in form_urlencoded::parse(self.parts.uri.query().unwrap_or_default().as_bytes()) {
                if let (Ok(name), Ok(value)) = (HeaderName::try_from(&*key), HeaderValue::from_str(&value))
                    && signed.contains(name.as_str())
                    && !headers.contains_key(&name)
                {
                    drop(headers.to_mut().try_insert(name, value));
                }
            }
        }
        headers
    }

    fn check_signature(&self, signer: &Signer, signed_headers: &str, payload: &str) -> Result<Hex, AuthError> {
        let uri = &self.parts.uri;
        let query = sigv4::canonical_query(uri.query().unwrap_or_default(), Some("X-Amz-Signature"));
        let headers = self.headers_as_signed(signed_headers);
        let matching = |path: &str| {
            let signature = signer.request(&Canonical {
                method: self.parts.method.as_str(),
                path,
                query: &query,
                headers: &headers,
                signed_headers,
                payload,
            });
            signature.is(&self.signature).then_some(signature)
        };
        // S3 re-encodes a key before it checks, so a URL still works after a browser has unescaped part of it.
        let reencoded = || uri.path().split('/').map(sigv4::reencode).collect::<Vec<_>>().join("/");
        matching(&sigv4::canonical_path(uri.path(), self.signing_name()))
            .or_else(|| sigv4::is_s3(self.signing_name()).then(|| matching(&reencoded()))?)
            .ok_or(AuthError::Mismatch)
    }
}

fn parse_hash(declared: &str) -> Result<Hex, AuthError> {
    Hex::parse(declared).ok_or(AuthError::Malformed("x-amz-content-sha256 is not a hash"))
}

fn must_be_signed(name: &str) -> bool {
    name == "smithy-protocol" || (name.starts_with("x-amz") && !MAY_BE_UNSIGNED.contains(&name))
}
