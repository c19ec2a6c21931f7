//! Sending a released call, and finding out how far its answer can be trusted.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Response;

use super::Gateway;
use super::proposal::Proposal;
use super::refusal::Refusal;
use crate::action::Released;
use crate::upstream::{self, Prepared, SendError};
use crate::wire::{self, Outcome};

pub enum Received {
    Whole(Response<Bytes>, Outcome),
    /// A success whose body is passed on as it comes.
    Streaming(Response<upstream::Answer>),
    /// It provably had no effect.
    Unsent(Refusal),
    /// It may have been sent, and no whole answer came.
    Lost(String),
}

/// An answer is held in memory to be screened. AWS pages its own at a few megabytes.
const MAX_ANSWER: usize = 64 << 20;
/// For the body. S3 sends a 200 at once, and then takes minutes to complete a large copy.
const MAX_WAIT: Duration = Duration::from_mins(16);

impl Gateway {
    pub(super) async fn prepare(self: &Arc<Self>, proposal: &mut Proposal) -> Result<Prepared, Refusal> {
        let (outgoing, mut upload) = (std::mem::take(&mut proposal.outgoing), proposal.upload.take());
        if let Some(upload) = &mut upload {
            let (gateway, caller) = (self.clone(), proposal.caller.clone());
            upload.end_only_if(move || gateway.still_admits(&caller));
        }
        Ok(self.upstream.prepare(&proposal.identity, &proposal.call, outgoing, upload).await?)
    }

    pub(super) async fn exchange(&self, released: Released, prepared: Prepared, proposal: &Proposal) -> Received {
        match self.upstream.send(released, prepared).await {
            Ok(response) => receive(proposal, response).await,
            Err(SendError::Unsent(why)) => Received::Unsent(Refusal::Unavailable(why.into())),
            Err(SendError::Upload(error)) => Received::Unsent(Refusal::Signature(error)),
            Err(SendError::PossiblySent(why)) => Received::Lost(why),
        }
    }
}

async fn receive(proposal: &Proposal, response: Response<upstream::Answer>) -> Received {
    let op = proposal.call.op;
    if response.status().is_success() && wire::streams_answer(op) {
        return Received::Streaming(response);
    }
    let (head, body) = response.into_parts();
    match tokio::time::timeout(MAX_WAIT, pin!(body.whole(MAX_ANSWER))).await {
        Ok(Ok(body)) => match wire::outcome(op, proposal.protocol, head.status, &head.headers, &body) {
            Outcome::Refused(error) if error.is_about_credentials() => {
                let why = format!("AWS does not accept the gateway's own credentials ({})", error.code);
                Received::Unsent(Refusal::Unavailable(why.into()))
            }
            outcome => Received::Whole(Response::from_parts(head, body), outcome),
        },
        Ok(Err(error)) => Received::Lost(format!("the answer could not be read to its end: {error}")),
        Err(_) => Received::Lost("the answer did not end in time".into()),
    }
}
