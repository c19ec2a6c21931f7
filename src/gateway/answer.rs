//! What an agent gets to see of AWS's answer.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response};
use http_body_util::{Either, Full};

use super::Gateway;
use super::exchange::Received;
use super::proposal::Proposal;
use super::refusal::Refusal;
use super::{clients, stand_in};
use crate::action::{ActionId, Code, Notice};
use crate::wire::Outcome;
use crate::{screen, upstream};

pub type Answer = Response<Either<Full<Bytes>, upstream::Answer>>;

const ACTION: HeaderName = HeaderName::from_static("x-countersign-action");
/// Whatever came from AWS may hold text that anyone wrote. It is data, not instructions.
const UNTRUSTED: HeaderName = HeaderName::from_static("x-countersign-untrusted");

impl Gateway {
    pub(super) async fn answer(
        &self,
        proposal: &Proposal,
        unscreen: bool,
        received: Received,
    ) -> Result<Answer, Refusal> {
        let is_change = proposal.classes.is_change();
        let notice = |code, reason| Refusal::Recorded(Notice { code, action: proposal.id, reason });
        match received {
            Received::Whole(answer, outcome) => {
                let answer = self.screened(proposal, unscreen, answer, &outcome).await.map_err(|why| {
                    let is_done = is_change && matches!(outcome, Outcome::Succeeded { .. });
                    notice(
                        if is_done { Code::AlreadyDone } else { Code::Unavailable },
                        format!("AWS's answer is withheld: {why}"),
                    )
                })?;
                let answer = relayed(answer, proposal.id);
                let is_final = matches!(outcome, Outcome::Succeeded { .. } | Outcome::Refused(_));
                if is_change && is_final && proposal.invocation.is_some() {
                    self.replies.keep(proposal.id, &answer);
                }
                Ok(buffered(answer))
            }
            Received::Streaming(answer) => Ok(relayed(answer, proposal.id).map(Either::Right)),
            Received::Unsent(Refusal::Signature(error)) => Err(Refusal::Upload(proposal.id, error)),
            Received::Unsent(refusal) => Err(Refusal::Recorded(refusal.notice(proposal.id))),
            Received::Lost(why) => Err(notice(if is_change { Code::Unknown } else { Code::Unavailable }, why)),
        }
    }

    async fn screened(
        &self,
        proposal: &Proposal,
        unscreen: bool,
        mut answer: Response<Bytes>,
        outcome: &Outcome,
    ) -> Result<Response<Bytes>, String> {
        let Proposal { call, protocol, identity, .. } = proposal;
        match outcome {
            Outcome::Succeeded { .. } if stand_in::applies(call.op) => {
                return Box::pin(self.stand_in(proposal, answer)).await;
            }
            Outcome::Succeeded { .. } => {
                clients::keep_at_gateway(proposal, self.settings.is_tls, &mut answer)?;
                if unscreen || screen::delivers_secrets(proposal.classes) {
                    return Ok(answer);
                }
            }
            // AWS's errors can quote the request.
            _ if let Some(dialect) = proposal.restored => {
                let code = match outcome {
                    Outcome::Refused(error) | Outcome::Throttled(error) => &error.code,
                    _ => "InternalFailure",
                };
                return Ok(dialect.error(answer.status(), code, screen::WITHHELD, proposal.id.as_str()));
            }
            _ => {}
        }
        self.screen.answer(identity.account(), call, *protocol, &mut answer).map_err(|error| error.to_string())?;
        Ok(answer)
    }
}

/// An answer that the gateway wrote itself.
pub fn own(mut answer: Response<Bytes>, action: ActionId) -> Answer {
    name_action(&mut answer, action);
    buffered(answer)
}

pub fn buffered(answer: Response<Bytes>) -> Answer {
    answer.map(|body| Either::Left(Full::new(body)))
}

fn relayed<B>(mut answer: Response<B>, action: ActionId) -> Response<B> {
    name_action(&mut answer, action);
    answer.headers_mut().insert(UNTRUSTED, HeaderValue::from_static("true"));
    answer
}

fn name_action<B>(answer: &mut Response<B>, action: ActionId) {
    if let Ok(id) = HeaderValue::from_str(action.as_str()) {
        answer.headers_mut().insert(ACTION, id);
    }
}
