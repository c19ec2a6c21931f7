//! Calling the gateway as an SDK would.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::Uri;
use http_body_util::BodyExt;

use super::settings::Settings;
use crate::action::ActionId;
use crate::catalog::{self, Location, Op, Shape};
use crate::clock::Clock;
use crate::http_client::{Connector, RequestError, Route};
use crate::tls::Trust;
use crate::vault;
use crate::wire::sigv4::{Hex, Secret};
use crate::wire::{self, AwsError, Outgoing, Params};

pub struct Client {
    http: Connector,
    gateway: Uri,
    key_id: String,
    secret: Secret,
    token: Option<String>,
    region: String,
}

/// A call, which is the same each time that it is sent.
#[derive(Clone)]
pub struct Request {
    op: Op,
    /// The region and the service that it is signed for.
    scope: [String; 2],
    outgoing: Outgoing,
    /// Tells the gateway that a repeat is not a second call.
    invocation: String,
}

/// What the gateway should do with a request that it holds. `catalog/clients.toml` says how long it waits.
#[derive(Clone, Copy)]
pub enum IfHeld {
    Answer,
    Wait,
    /// Wait until the hold ends.
    Stay,
}

pub struct Reply {
    pub action: Option<ActionId>,
    pub results: Result<Params, AwsError>,
    /// Only the start of a stream was read.
    pub is_partial: bool,
    pub is_from_aws: bool,
}

const MAX_ANSWER: usize = 64 << 20;
/// A model could not take in more.
const MAX_STREAM: usize = 32 << 10;

impl Client {
    pub async fn from_environment() -> Result<Self> {
        Self::new(Settings::load(None).await?)
    }

    pub fn new(Settings { key_id, secret, token, region, gateway, ca_bundle }: Settings) -> Result<Self> {
        let http = Connector::new(&Trust::only(ca_bundle), Route::Direct)?;
        let gateway = gateway.parse().context("AWS_ENDPOINT_URL is not a URL")?;
        Ok(Self { http, gateway, key_id, secret: Secret::new(secret), token, region })
    }

    #[must_use]
    pub fn with_key(self, key_id: String, secret: String, token: Option<String>) -> Self {
        Self { key_id, secret: Secret::new(secret), token, ..self }
    }

    pub fn key_id(&self) -> &str {
        &self.key_id
    }

    pub fn prepare(&self, op: Op, mut params: Params, region: Option<String>, body: Option<String>) -> Result<Request> {
        let invocation = hex::encode(vault::random::<18>()?);
        for member in op.input().iter().filter(|member| member.idempotency_token) {
            params.get_or_insert(&member.name, invocation.as_str().into());
        }
        if let Some(text) = body {
            let mut payloads = op.input().iter().filter(|member| member.location == Location::Payload);
            let blob = payloads.find(|member| matches!(op.service.shape(member.shape), Shape::Blob));
            let name = &blob.with_context(|| format!("{} takes no `body`: use `params`", op.id()))?.name;
            ensure!(
                params.insert(name.clone(), STANDARD.encode(text).into()).is_none(),
                "give `body` or {name}, not both"
            );
        }
        let outgoing = wire::encode(op, &params)?;
        let region = region.unwrap_or_else(|| self.region.clone());
        let endpoint = (!op.is_own()).then(|| catalog::endpoint(op, &region, &params)).transpose()?;
        let scope = endpoint.map_or_else(
            || [region, op.service.signing_name.clone()],
            |it| [it.signing_region.clone(), it.signing_name.clone()],
        );
        Ok(Request { op, scope, outgoing, invocation })
    }

    pub async fn send(&self, request: &Request, if_held: IfHeld) -> Result<Reply> {
        const LOST: &str = "the gateway's answer was lost, so the call may have taken effect. Check with a read";
        let (head, mut stream) = match self.http.send(self.sign(request, if_held)?).await {
            Err(error @ RequestError::Unconnected { .. }) => {
                return Err(error).context("the gateway cannot be reached. Nothing was sent");
            }
            response => response.context(LOST)?.into_parts(),
        };
        let op = request.op;
        let is_stream = head.status.is_success() && wire::streams_answer(op);
        let (mut body, limit) = (Vec::new(), if is_stream { MAX_STREAM } else { MAX_ANSWER });
        while body.len() <= limit
            && let Some(frame) = stream.frame().await
        {
            body.extend(frame.context(LOST)?.into_data().unwrap_or_default());
        }
        let protocol = op.protocols().first().context("the service has no protocol")?;
        let mut results = wire::decode_answer(op, *protocol, head.status, &head.headers, &body);
        let is_partial = body.len() > limit;
        if let (Ok(results), true) = (&mut results, is_stream) {
            body.truncate(limit);
            results.extend([stream_as_member(&body, is_partial)]);
        }
        let action = head.headers.get("x-countersign-action").and_then(|id| id.to_str().ok()?.parse().ok());
        Ok(Reply { action, results, is_partial, is_from_aws: head.headers.contains_key("x-countersign-untrusted") })
    }

    fn sign(&self, request: &Request, if_held: IfHeld) -> Result<http::Request<Bytes>> {
        let Request { scope: [region, service], outgoing, invocation, .. } = request;
        let mut outgoing = outgoing.clone();
        let host = self.gateway.authority().context("AWS_ENDPOINT_URL has no host")?.as_str();
        let payload = Hex::sha256(&outgoing.body);
        let user_agent = match if_held {
            IfHeld::Answer => "countersign-mcp/call",
            IfHeld::Wait => "countersign-mcp/wait",
            IfHeld::Stay => "countersign-token",
        };
        let own = [
            ("host", host),
            ("user-agent", user_agent),
            ("amz-sdk-invocation-id", invocation),
            ("x-amz-content-sha256", payload.as_str()),
        ];
        for (name, value) in own.into_iter().chain(self.token.as_deref().map(|token| ("x-amz-security-token", token))) {
            outgoing.headers.insert(name, value.parse()?);
        }
        let signer = self.secret.signer(Clock::default().now(), region, service);
        signer.authorize(&self.key_id, &mut outgoing)?;
        let body = outgoing.body.clone();
        Ok(outgoing.into_request(&format!("{}://{host}", self.gateway.scheme_str().unwrap_or("http")), body)?)
    }
}

impl Reply {
    /// The code of an error that the gateway wrote. Whatever answers at AWS cannot pass for one.
    pub fn own_code(&self) -> Option<&str> {
        self.results.as_ref().err().filter(|_| !self.is_from_aws).map(|error| error.code.as_str())
    }

    pub fn hold(&self) -> Option<ActionId> {
        self.action.filter(|_| self.own_code() == Some("CountersignHeld"))
    }
}

fn stream_as_member(bytes: &[u8], is_partial: bool) -> (String, crate::value::Value) {
    // The cut may fall inside a character.
    let is_text = str::from_utf8(bytes).err().is_none_or(|error| is_partial && error.error_len().is_none());
    if is_text {
        ("body".into(), String::from_utf8_lossy(bytes).into())
    } else {
        ("body_base64".into(), STANDARD.encode(bytes).into())
    }
}
