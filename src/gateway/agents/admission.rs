//! From a request to an authenticated, decoded call. Nothing large is read or parsed before its agent has the memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::HeaderValue;
use http::header::EXPECT;
use http::request::Parts;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use super::refusal::{Known, Refusal};
use crate::action::Party;
use crate::gateway::shared::{Caller, Shared};
use crate::identity::{self, AuthError, Authenticated, Claim, Posted, Reading, RequestBody, Upload};
use crate::listener::{Connection, Owner};
use crate::shares::{BRIEFLY, Limits, Memory, Reservation, SMALL, STREAM_BUFFERS, Share, Shares};
use crate::upstream::UpstreamReader;
use crate::wire::{self, Call, Decoded, Route, SignedParams, sigv4};

pub struct Admission {
    shared: Arc<Shared>,
    shares: Shares,
    host_names: Vec<String>,
    is_tls: bool,
}

pub struct Admitted {
    pub caller: Arc<Caller>,
    pub share: Arc<Share>,
    pub memory: Memory,
    /// The bytes of the request itself that stay in memory.
    pub received: usize,
    pub decoded: Decoded,
    pub upload: Option<Upload>,
}

/// An agent, as the owner of one connection.
struct Agent {
    name: String,
    shared: Arc<Shared>,
    _reserved: [Reservation; 2],
}

/// A stopped agent's body is read up to this size, so that the log can say what was refused.
const SMALL_BODY: usize = 64 << 10;
/// Longer than for a body that is not read yet, since its client has done the work of sending it.
pub const PARSE_WAIT: Duration = Duration::from_secs(20);
const GZIP: [u8; 2] = [0x1f, 0x8b];
/// A connection keeps the buffer that a large request made it grow, so an agent with more than this keeps no such one.
const FEW_CONNECTIONS: usize = 64;
/// botocore sends its body after waiting one second for `100 Continue`.
pub const CONTINUE_WAIT: Duration = Duration::from_millis(800);
pub const DRAIN_LIMIT: Duration = Duration::from_secs(10);

impl Admission {
    pub fn new(shared: Arc<Shared>, host_names: Vec<String>, is_tls: bool, limits: &Limits) -> Self {
        Self { shared, shares: Shares::new(limits), host_names, is_tls }
    }

    pub fn share_of(&self, agent: &str) -> Arc<Share> {
        self.shares.of(agent)
    }

    pub async fn admit(
        &self,
        parts: &Parts,
        mut body: Incoming,
        connection: &Connection,
        known: &mut Known,
    ) -> Result<Admitted, Refusal> {
        // A form has its signature among its fields, and is from here on the PutObject that it stands for.
        let form = match wire::form_boundary(parts) {
            Some(_) => Some(Box::pin(self.read_form(parts, &mut body, known)).await?),
            None => None,
        };
        let signed = match wire::may_sign_params(parts) {
            true => Some(Box::pin(self.read_signed_params(parts, &mut body, known)).await?),
            false => None,
        };
        let (claim, parts) = match (form.as_deref(), signed.as_deref()) {
            (Some((posted, put)), _) => (Claim::of_form(parts, posted)?, put),
            (None, Some((signed, _))) => (Claim::of_params(signed)?, &signed.parts),
            (None, None) => (Claim::parse(parts, &self.host_names)?, parts),
        };
        let caller = self.caller(&claim)?;
        let (agent, arrived) = (caller.key.agent.as_str(), Instant::now());
        // The route comes before the signature only because it says how the body is to be read.
        let route = wire::route(parts, claim.signing_name(), &self.host_names);
        let reading = match &route {
            Ok(route) if !route.streams_body() => Reading::buffer(route.body_limit()),
            _ => Reading::stream(),
        };
        let (share, bytes) = (self.shares.of(agent), bytes_to_read(&claim, reading, &body));
        let head: usize =
            parts.headers.values().map(HeaderValue::len).sum::<usize>() + parts.uri.query().map_or(0, str::len);
        let (is_large, is_verified) = (bytes > SMALL_BODY, connection.belongs_to(agent));
        known.is_last_on_connection = head + bytes > SMALL && share.connections() > FEW_CONNECTIONS;

        let room =
            self.unless_stopped(&caller, is_large, async { Ok(share.memory_to_read(bytes, is_verified).await?) });
        let read = match room.await {
            Ok(read) => read,
            Err(refusal) => {
                known.is_last_on_connection = true;
                if !parts.headers.contains_key(EXPECT) || arrived.elapsed() > CONTINUE_WAIT {
                    tokio::spawn(drain(share, body));
                }
                return Err(refusal);
            }
        };
        if bytes > SMALL {
            connection.widen();
            read.step_aside_if_large().await;
        }
        let verifying = async { Ok(claim.verify(body, &caller.secret, reading, self.shared.clock.now()).await?) };
        let verified = self.unless_stopped(&caller, is_large, verifying).await;
        let adopted = verified.and_then(|verified| self.adopt(connection, agent, &share).map(|()| verified));
        // A connection that counts against nobody is not kept.
        let (authenticated, body) = adopted.inspect_err(|_| known.is_last_on_connection |= !is_verified)?;
        // Only a refusal from here on is logged. An earlier one, as for too many connections, is only counted.
        known.caller = Some(caller.clone());

        let (route, (body, mut upload)) = (route?, split(body));
        let (mut memory, _unverified) = if is_verified { (read, None) } else { (share.memory_for_call(), Some(read)) };
        let received = 2 * head + if upload.is_some() { bytes } else { body.len() };
        if body.starts_with(&GZIP) {
            // Only inflating it tells how large it is.
            memory.grow_to(received + route.body_limit(), PARSE_WAIT).await?;
            memory.step_aside_if_large().await;
        }
        // Its text is written once more for its fingerprint, and once for its case.
        memory.grow_to(received + wire::memory_to_decode_request(&route, &body) + body.len(), PARSE_WAIT).await?;
        memory.step_aside_if_large().await;
        let upstream = caller.upstream()?;
        let region = claim.region().unwrap_or(upstream.region());
        let mut decoded = decode(authenticated, route, parts, region, body)?;
        known.op = Some(decoded.call.op);
        upstream.check_one_reading(&decoded)?;
        if claim.region().is_none() && sigv4::is_s3(claim.signing_name()) {
            Box::pin(self.move_to_bucket(&mut decoded.call, &caller, &share)).await?;
        }
        if let Some(upload) = &mut upload {
            let (shared, caller) = (self.shared.clone(), caller.clone());
            upload.end_only_if(move || still_admits(&shared, &caller));
        }
        Ok(Admitted { caller, share, memory, received, decoded, upload })
    }

    async fn read_form(
        &self,
        parts: &Parts,
        body: &mut Incoming,
        known: &mut Known,
    ) -> Result<Box<(Posted, Parts)>, Refusal> {
        // Until it is read, its connection counts against nobody.
        known.is_last_on_connection = true;
        let posted = Posted::read(parts, body, &self.host_names).await?;
        let put = posted.form.as_put(parts)?;
        known.form_answer = Some(Box::new(posted.form.answer(parts, self.is_tls)));
        Ok(Box::new((posted, put)))
    }

    /// Nobody is known to be sending them until all are read, so all such senders have one share between them.
    async fn read_signed_params(
        &self,
        parts: &Parts,
        body: &mut Incoming,
        known: &mut Known,
    ) -> Result<Box<(SignedParams, Memory)>, Refusal> {
        known.is_last_on_connection = true;
        let length = body.size_hint().exact().and_then(|length| usize::try_from(length).ok());
        let length = length.unwrap_or(usize::MAX).min(identity::MAX_SIGNED_PARAMS);
        let mut memory = self.shares.of_strangers().memory_to_read(length, false).await?;
        let body = identity::read_signed_params(body).await?;
        let params = parts.uri.query().map_or(&*body, str::as_bytes);
        // They are written again for the signature, and for the call.
        memory.grow_to(body.len() + 2 * wire::memory_to_decode(params), BRIEFLY).await?;
        memory.step_aside_if_large().await;
        Ok(Box::new((SignedParams::read(parts, &body).map_err(AuthError::from)?, memory)))
    }

    /// Signature Version 2 names no region, since at AWS a bucket's host name leads to its own. If S3 does not say which
    /// that is, the call is judged and sent in the gateway's.
    async fn move_to_bucket(&self, call: &mut Call, caller: &Caller, share: &Share) -> Result<(), Refusal> {
        let Some(bucket) = call.params.get("Bucket").and_then(|bucket| bucket.as_str()) else { return Ok(()) };
        self.shared.gate.check(caller.party())?;
        let identity = self.shared.callers.identity(caller).await?;
        let found = UpstreamReader::new(&identity, Some(share)).bucket_region(bucket).await;
        if let Some(region) = found.map_err(|why| Refusal::Unavailable(why.to_string().into()))? {
            call.region = region;
        }
        Ok(())
    }

    fn caller(&self, claim: &Claim<'_>) -> Result<Arc<Caller>, Refusal> {
        let caller = self.shared.callers.holder_of(claim.key_id())?.ok_or(AuthError::UnknownKey)?;
        if caller.key.has_expired(self.shared.clock.now()) {
            return Err(AuthError::ExpiredKey.into());
        }
        if claim.session_token() != caller.key.session_token().as_deref() {
            return Err(AuthError::WrongToken.into());
        }
        Ok(caller)
    }

    /// Behind a load balancer, one connection may carry one agent's call and then another's.
    fn adopt(&self, connection: &Connection, agent: &str, share: &Share) -> Result<(), Refusal> {
        if !connection.belongs_to(agent) {
            connection.give_to(Agent { name: agent.into(), shared: self.shared.clone(), _reserved: share.connect()? });
        }
        Ok(())
    }

    async fn unless_stopped<T>(
        &self,
        caller: &Caller,
        is_large: bool,
        work: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        tokio::select! {
            biased;
            stopped = self.shared.gate.stopped(caller.party()), if is_large => Err(stopped.into()),
            done = work => done,
        }
    }
}

impl Owner for Agent {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_stopped(&self) -> bool {
        self.shared.gate.check(Party { agent: &self.name, ..Party::default() }).is_err()
    }
}

/// How much of the body will be in memory at once. One that declares too much is refused unread.
fn bytes_to_read(claim: &Claim<'_>, reading: Reading, body: &Incoming) -> usize {
    let unread = body.size_hint().exact();
    let declared = unread.map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    match claim.buffer_limit(reading, unread) {
        Some(limit) => declared.map_or(limit, |length| length.min(limit + STREAM_BUFFERS)),
        None => declared.unwrap_or(usize::MAX).min(STREAM_BUFFERS),
    }
}

fn split(body: RequestBody) -> (Bytes, Option<Upload>) {
    match body {
        RequestBody::Buffered(body) => (body, None),
        RequestBody::Streamed(upload) => (Bytes::new(), Some(upload)),
    }
}

fn decode(_: Authenticated, route: Route, parts: &Parts, region: &str, body: Bytes) -> Result<Decoded, Refusal> {
    Ok(wire::decode(route, parts, region, body)?)
}

fn still_admits(shared: &Shared, caller: &Caller) -> bool {
    // A stand-in may expire during a long upload, as a real session may.
    shared.gate.check(caller.party()).is_ok() && matches!(shared.callers.holder_of(&caller.key.id), Ok(Some(_)))
}

/// A client that is still sending would see a reset in place of its refusal, so the rest is thrown away as it comes.
async fn drain(share: Arc<Share>, mut body: Incoming) {
    let draining = async {
        let _turn = share.drains.acquire().await;
        while let Ok(Some(Ok(_))) = timeout(CONTINUE_WAIT, body.frame()).await {
            tokio::task::yield_now().await;
        }
    };
    drop(timeout(DRAIN_LIMIT, draining).await);
}
