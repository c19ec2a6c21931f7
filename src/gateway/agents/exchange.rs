//! Sending a released call, and finding out how far its answer can be trusted.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body::Body;

use super::answer;
use super::proposal::Proposal;
use super::refusal::Refusal;
use crate::action::Released;
use crate::identity::Upload;
use crate::shares::{BRIEFLY, Reservation, SMALL, STREAM_BUFFERS};
use crate::upstream::{self, Identity, Presigned, SendError, UpstreamBody};
use crate::value::json;
use crate::wire::{self, Outcome, Params};

pub enum Received {
    Whole(Response<Bytes>, Outcome),
    /// A success whose body is passed on as it comes, and its connection's place in the agent's share.
    Streaming(Response<UpstreamBody>, Reservation),
    /// It provably had no effect.
    Unsent(Refusal),
    /// It may have been sent, and no whole answer came.
    Lost(String),
}

impl Received {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Whole(_, Outcome::Succeeded { .. }) | Self::Streaming(..))
    }

    /// What a successful answer says, if it came whole.
    pub fn results(&self, Proposal { call, protocol, .. }: &Proposal) -> Option<Params> {
        let Self::Whole(answer, Outcome::Succeeded { .. }) = self else { return None };
        wire::decode_answer(call.op, *protocol, answer.status(), answer.headers(), answer.body()).ok()
    }
}

/// An answer is held in memory to be screened. AWS pages its own at a few megabytes.
const MAX_ANSWER: usize = 64 << 20;
/// For the body. S3 sends a 200 at once, and then takes minutes to complete a large copy.
const MAX_WAIT: Duration = Duration::from_mins(16);

pub async fn exchange(released: Released<Identity>, connection: Reservation, proposal: &mut Proposal) -> Received {
    if proposal.call.op.is_token() {
        return Box::pin(upstream::presign(released)).await.map_or_else(|why| Received::Unsent(why.into()), signed);
    }
    match upstream::send(released).await {
        Ok(mut response) => {
            let unsent = response.body_mut().take_unsent_upload();
            let received = receive(proposal, response, connection).await.unwrap_or_else(Received::Lost);
            match unsent {
                Some(upload) => Box::pin(without_upload(proposal, upload, received)).await,
                None => received,
            }
        }
        Err(SendError::Unavailable(error)) => Received::Unsent(error.into()),
        Err(SendError::Unsent(why)) => Received::Unsent(Refusal::Unavailable(why.into())),
        Err(SendError::Upload(error)) => Received::Unsent(Refusal::Signature(error)),
        Err(SendError::PossiblySent(why)) => Received::Lost(why),
    }
}

/// From here on a token is an answer like any of AWS's: the agent gets it once the outcome is recorded.
fn signed(Presigned { token, expires }: Presigned) -> Received {
    let answer = answer::in_json(&json!({ "Token": token, "Expiration": expires.to_string() }));
    Received::Whole(answer, Outcome::Succeeded { failed_items: 0 })
}

/// Whatever went wrong with an upload that was refused on its headers, it had no effect.
async fn without_upload(proposal: &mut Proposal, upload: Upload, received: Received) -> Received {
    proposal.discard(upload).await;
    match received {
        Received::Whole(_, Outcome::Untrustworthy(why)) | Received::Lost(why) => {
            Received::Unsent(Refusal::Unavailable(why.into()))
        }
        received => received,
    }
}

async fn receive(
    Proposal { call, protocol, classes, answer_memory: memory, .. }: &mut Proposal,
    response: Response<UpstreamBody>,
    connection: Reservation,
) -> Result<Received, String> {
    // A read can be made again, and a change's answer cannot.
    let wait = if classes.is_change() { MAX_WAIT } else { BRIEFLY };
    if response.status().is_success() && wire::streams_answer(call.op) {
        let length = response.body().size_hint().exact().and_then(|length| length.try_into().ok());
        memory
            .grow_to(length.unwrap_or(usize::MAX).min(STREAM_BUFFERS), wait)
            .await
            .map_err(|over| over.to_string())?;
        return Ok(Received::Streaming(response, connection));
    }
    let (head, body) = response.into_parts();
    let body = tokio::time::timeout(MAX_WAIT, pin!(body.whole(MAX_ANSWER, Some((memory, wait))))).await;
    let body = body.map_err(|_| "the answer did not end in time")?.map_err(|error| error.to_string())?;
    drop(connection);
    if body.len() > SMALL {
        // Screening makes a copy, and decodes the answers that are known to hold secrets.
        let is_decoded = classes.is_change() || !call.op.model.screened.is_empty();
        let needed = 2 * body.len() + if is_decoded { wire::memory_to_decode(&body) } else { 0 };
        memory.grow_to(needed, wait).await.map_err(|over| over.to_string())?;
        memory.step_aside_if_large().await;
    }
    Ok(match wire::outcome(call.op, *protocol, head.status, &head.headers, &body) {
        Outcome::Refused(error) if error.is_about_credentials() && !error.is_about_a_parameter(call.op) => {
            let why = format!("AWS does not accept the gateway's own credentials ({})", error.code);
            Received::Unsent(Refusal::Unavailable(why.into()))
        }
        outcome => Received::Whole(Response::from_parts(head, body), outcome),
    })
}
