//! An authenticated, decoded request, on its way through the gateway.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, header};

use super::authorize::Release;
use super::callers::Caller;
use super::clients;
use super::refusal::Refusal;
use crate::action::{ActionId, Content};
use crate::catalog::{Classes, Protocol};
use crate::identity::{self, Authenticated, Upload};
use crate::upstream::Identity;
use crate::wire::{self, Call, Decoded, Dialect, Outgoing, Params, Route};

pub struct Proposal {
    /// Its own id, until it turns out to be a repeat of another action.
    pub id: ActionId,
    pub caller: Arc<Caller>,
    pub identity: Identity,
    pub call: Call,
    pub classes: Classes,
    pub protocol: Protocol,
    pub outgoing: Outgoing,
    pub upload: Option<Upload>,
    pub content: Content,
    /// Set if it holds secrets that the agent sent as markers. AWS's errors are then rewritten in this dialect.
    pub restored: Option<Dialect>,
    /// The address that the agent called, where an answer has to name one.
    pub host: Option<HeaderValue>,
    pub user_agent: Option<HeaderValue>,
    /// The rest is filled in only for calls other than plain reads.
    pub fingerprint: String,
    pub invocation: Option<String>,
    pub arrived: Instant,
    /// How long its client can wait for an answer. `None` is for as long as it takes.
    pub patience: Option<Duration>,
    expects_continue: bool,
}

/// botocore sends its body after waiting one second for `100 Continue`.
const CONTINUE_WAIT: Duration = Duration::from_millis(800);
const DRAIN_LIMIT: Duration = Duration::from_secs(10);

impl Proposal {
    pub fn decode(
        _proof: Authenticated,
        route: Route,
        parts: &Parts,
        region: &str,
        content: identity::Content,
    ) -> Result<(Decoded, Option<Upload>), Refusal> {
        let (body, upload) = match content {
            identity::Content::Buffered(body) => (body, None),
            identity::Content::Streamed(upload) => (Bytes::new(), Some(upload)),
        };
        let mut decoded = wire::decode(route, parts, region, body)?;
        decoded.call.payload = upload.as_ref().map(Upload::payload);
        Ok((decoded, upload))
    }

    pub fn new(
        id: ActionId,
        caller: Arc<Caller>,
        identity: Identity,
        decoded: Decoded,
        upload: Option<Upload>,
        parts: &Parts,
    ) -> Self {
        let Decoded { call, protocol, outgoing } = decoded;
        let unhashed = upload.as_ref().is_some_and(|upload| upload.sha256().is_none());
        Self {
            id,
            caller,
            identity,
            classes: call.op.classes(&call.params),
            call,
            protocol,
            outgoing,
            upload,
            content: if unhashed { Content::Unhashed } else { Content::Bound },
            restored: None,
            host: parts.headers.get(header::HOST).cloned(),
            user_agent: parts.headers.get(header::USER_AGENT).cloned(),
            fingerprint: String::new(),
            invocation: None,
            arrived: Instant::now(),
            patience: None,
            expects_continue: false,
        }
    }

    /// Notes what the request says of the client that sent it.
    pub fn note_client(&mut self, parts: &Parts) {
        let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
        self.invocation = header("amz-sdk-invocation-id").filter(|id| (1..=128).contains(&id.len())).map(str::to_owned);
        self.patience =
            clients::patience(clients::text(&self.user_agent), header("amz-sdk-request").unwrap_or_default());
        self.expects_continue = header("expect").is_some();
    }

    pub fn agent(&self) -> &str {
        &self.caller.key.agent
    }

    /// Reads a body that declared no hash, so that an approval can be bound to it.
    pub async fn hash_upload(&mut self) -> Result<(), Refusal> {
        if let Some(upload) = self.upload.take() {
            self.call.payload = Some(upload.hash_and_discard().await?);
        }
        self.content = Content::Spent;
        Ok(())
    }

    /// Holds the request to what its release saw: the body's hash, and the preconditions from the facts.
    pub fn bind(&mut self, release: &Release) -> Result<(), Refusal> {
        self.id = release.sending.action;
        if let Some((upload, sha256)) = self.upload.as_mut().zip(release.sending.sha256.as_ref()) {
            upload.require_sha256(sha256)?;
        }
        if release.conditions.is_empty() {
            return Ok(());
        }
        self.amend(self.call.params.clone().into_iter().chain(release.conditions.clone()).collect())
    }

    pub fn amend(&mut self, params: Params) -> Result<(), Refusal> {
        self.outgoing = wire::amend(&self.outgoing, self.call.op, self.protocol, &self.call.params, &params)?;
        self.call.params = params;
        Ok(())
    }

    /// A client that is still sending would see a reset in place of the refusal, so its body is read out first.
    pub async fn drain(&mut self, refusal: Refusal) -> Refusal {
        let is_sending = !self.expects_continue || self.arrived.elapsed() > CONTINUE_WAIT;
        if let Some(upload) = self.upload.take().filter(|_| is_sending) {
            drop(tokio::time::timeout(DRAIN_LIMIT, upload.hash_and_discard()).await);
        }
        refusal
    }
}
