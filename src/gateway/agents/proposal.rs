//! An authenticated, decoded request, on its way through the gateway.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, header};
use tokio::time::Instant;

use super::admission::{Admitted, CONTINUE_WAIT, DRAIN_LIMIT};
use super::clients;
use super::refusal::{Exposure, Refusal};
use crate::action::plan::Claim;
use crate::action::settle::Opens;
use crate::action::{Case, OPERATOR, Party, Request};
use crate::catalog::{Class, Classes, Protocol};
use crate::gateway::shared::Caller;
use crate::identity::Upload;
use crate::plans::Plan;
use crate::shares::{Memory, Share};
use crate::upstream::Identity;
use crate::value::Value;
use crate::wire::{Call, Dialect, Params};

pub struct Proposal {
    pub caller: Arc<Caller>,
    pub share: Arc<Share>,
    pub identity: Identity,
    pub call: Arc<Call>,
    pub classes: Classes,
    pub protocol: Protocol,
    /// What would be sent. It is away while the store decides, and gone once it is released.
    pub request: Option<Box<Request<Identity>>>,
    pub memory: Memory,
    received: usize,
    pub answer_memory: Memory,
    /// For as much of its upload as was taken in while it waited.
    pub upload_memory: Option<Memory>,
    /// Set if it holds secrets that the agent sent as markers.
    pub restored: Option<Box<Restored>>,
    /// Set if it is proposed for the second time, having turned out to read a secret.
    pub exposure: Option<Exposure>,
    /// It is a step of a plan that is being proposed.
    pub is_planned: bool,
    /// For a call that the gateway makes for an operator: what releases it.
    pub step: Option<Box<Claim>>,
    /// For such a call: it has the values that its record masks, as the records of the undone calls did.
    pub hidden: Option<Arc<Plan>>,
    /// Set if it may upload an asset.
    pub is_named_for_content: Option<bool>,
    /// The address that the agent called, where an answer has to name one.
    pub host: Option<HeaderValue>,
    user_agent: Option<HeaderValue>,
    attempts: Option<HeaderValue>,
    /// The rest is filled in only for calls other than plain reads.
    pub fingerprint: String,
    pub essence: Option<Box<Essence>>,
    pub invocation: Option<String>,
    pub arrived: Instant,
}

pub struct Restored {
    /// AWS's errors are rewritten in this dialect.
    pub dialect: Dialect,
    /// The parameters with their markers, which is all that the agent itself wrote.
    pub as_sent: Params,
}

/// What is known of a call that is identified by what it would do.
pub struct Essence {
    /// It executes a draft, and its fingerprint is of what that holds.
    pub is_of_draft: bool,
    /// What an approval of it opens, and what it continues.
    pub opens: Option<Opens>,
    /// For a call that makes a draft: the member of its answer that has the id, and the hash of what it holds.
    pub drafts: Option<(&'static str, String)>,
}

/// The case, its row and its line, and those on their way to the disk.
const RECORD_COPIES: usize = 4;

impl Proposal {
    pub fn new(admitted: Admitted, identity: Identity, restored: Option<Box<Restored>>, parts: &Parts) -> Box<Self> {
        let Admitted { caller, share, memory, received, decoded, upload } = admitted;
        let (classes, protocol) = (decoded.call.op.classes(&decoded.call.params), decoded.protocol);
        let request = Request::new(decoded, upload, identity.clone());
        Box::new(Self {
            caller,
            answer_memory: share.memory_for_answer(),
            share,
            identity,
            call: request.call().clone(),
            classes,
            protocol,
            request: Some(request),
            memory,
            upload_memory: None,
            received,
            restored,
            exposure: None,
            is_planned: false,
            step: None,
            hidden: None,
            is_named_for_content: None,
            host: parts.headers.get(header::HOST).cloned(),
            user_agent: parts.headers.get(header::USER_AGENT).cloned(),
            attempts: parts.headers.get("amz-sdk-request").cloned(),
            fingerprint: String::new(),
            essence: None,
            invocation: None,
            arrived: Instant::now(),
        })
    }

    /// One call of the plan that this proposes. It is only ever judged.
    pub fn for_step(&self, call: Call) -> Self {
        Self {
            caller: self.caller.clone(),
            share: self.share.clone(),
            identity: self.identity.clone(),
            classes: call.op.classes(&call.params),
            call: Arc::new(call),
            protocol: self.protocol,
            request: None,
            memory: self.share.memory_for_call(),
            received: 0,
            answer_memory: self.share.memory_for_answer(),
            upload_memory: None,
            restored: None,
            exposure: None,
            is_planned: true,
            step: None,
            hidden: None,
            is_named_for_content: None,
            host: None,
            user_agent: None,
            attempts: None,
            fingerprint: String::new(),
            essence: None,
            invocation: None,
            arrived: Instant::now(),
        }
    }

    /// Notes what the request says of the client that sent it.
    pub fn with_client(mut self: Box<Self>, parts: &Parts) -> Box<Self> {
        let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
        self.invocation = header("amz-sdk-invocation-id").filter(|id| (1..=128).contains(&id.len())).map(str::to_owned);
        self
    }

    pub fn agent(&self) -> &str {
        &self.caller.key.agent
    }

    pub fn party(&self) -> Party<'_> {
        Party { account: self.identity.account(), ..self.caller.party() }
    }

    pub fn is_by_operator(&self) -> bool {
        self.agent().starts_with(OPERATOR)
    }

    /// Once it is judged, a large call counts for what it keeps, and no longer for what parsing it might take.
    pub fn fit_memory(&mut self, case: &Case) {
        if self.memory.bytes() > 0 {
            let values: usize = self.call.params.values().map(Value::heap_bytes).sum();
            self.memory.shrink_to(self.received + values + RECORD_COPIES * case.params.as_str().len());
        }
    }

    /// Whether it is a read that has not been judged as one of a secret.
    pub fn is_ordinary_read(&self) -> bool {
        !self.classes.is_change() && !self.classes.contains(Class::ReadSecret)
    }

    pub fn user_agent(&self) -> &str {
        clients::text(self.user_agent.as_ref())
    }

    /// How long its client can wait for an answer. `None` is for as long as it takes.
    pub fn patience(&self) -> Option<Duration> {
        clients::patience(self.user_agent(), clients::text(self.attempts.as_ref()))
    }

    /// By its client's own word.
    pub fn keeps_state(&self) -> bool {
        clients::keeps_state(self.user_agent())
    }

    pub fn take_request(&mut self) -> Result<Box<Request<Identity>>, Refusal> {
        self.request.take().ok_or(Refusal::CLOSING)
    }

    pub async fn hash_upload(&mut self) -> Result<(), Refusal> {
        let mut request = self.take_request()?;
        request.hash_upload().await?;
        (self.call, self.request) = (request.call().clone(), Some(request));
        Ok(())
    }

    /// Takes in the whole upload, of `length` bytes. Gives it as its client sent it.
    pub async fn read_upload(&mut self, length: usize) -> Result<Bytes, Refusal> {
        self.received += length;
        let mut request = self.take_request()?;
        let content = request.read_upload().await?.unwrap_or_default();
        let original = request.upload_mut().and_then(|upload| upload.original().cloned());
        (self.call, self.request) = (request.call().clone(), Some(request));
        Ok(original.unwrap_or(content))
    }

    pub async fn drain(&mut self, refusal: Refusal) -> Refusal {
        if let Some(upload) = self.request.take().and_then(|request| request.into_upload()) {
            self.discard(upload).await;
        }
        refusal
    }

    /// A client that is still sending would see a reset in place of its refusal, so its body is read out first.
    pub async fn discard(&mut self, upload: Upload) {
        if !upload.awaits_continue() || self.arrived.elapsed() > CONTINUE_WAIT {
            drop(tokio::time::timeout(DRAIN_LIMIT, upload.hash_and_discard()).await);
        }
    }
}
