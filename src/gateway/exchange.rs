//! Sending a released call, and finding out how far its answer can be trusted.

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::{BodyExt, Limited};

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
/// A Lambda function may run for 15 minutes. An upload has no such limit.
const MAX_WAIT: Duration = Duration::from_mins(16);

impl Gateway {
    pub(super) async fn prepare(&self, proposal: &mut Proposal) -> Result<Prepared, Refusal> {
        let (outgoing, upload) = (std::mem::take(&mut proposal.outgoing), proposal.upload.take());
        Ok(self.upstream.prepare(&proposal.identity, &proposal.call, outgoing, upload).await?)
    }

    pub(super) async fn exchange(&self, released: Released, prepared: Prepared, proposal: &Proposal) -> Received {
        let exchange = async {
            match self.upstream.send(released, prepared).await {
                Ok(response) => receive(proposal, response).await,
                Err(SendError::Unsent(why)) => Received::Unsent(Refusal::Unavailable(why.into())),
                Err(SendError::Upload(error)) => Received::Unsent(Refusal::Signature(error)),
                Err(SendError::PossiblySent(why)) => Received::Lost(why),
            }
        };
        let limit = if proposal.call.payload.is_some() { Duration::from_hours(24) } else { MAX_WAIT };
        tokio::time::timeout(limit, exchange)
            .await
            .unwrap_or_else(|_| Received::Lost("AWS did not answer in time".into()))
    }
}

async fn receive(proposal: &Proposal, response: Response<upstream::Answer>) -> Received {
    let op = proposal.call.op;
    if response.status().is_success() && wire::streams_answer(op) {
        return Received::Streaming(response);
    }
    let (head, body) = response.into_parts();
    match Limited::new(body, MAX_ANSWER).collect().await {
        Ok(body) => {
            let body = body.to_bytes();
            let outcome = wire::outcome(op, proposal.protocol, head.status, &head.headers, &body);
            Received::Whole(Response::from_parts(head, body), outcome)
        }
        Err(error) => Received::Lost(format!("the answer could not be read to its end: {error}")),
    }
}
