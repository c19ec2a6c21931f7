//! What an agent gets to see of AWS's answer.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;

use super::answer::{Answer, AnswerBody, relayed};
use super::clients::{self, Address};
use super::exchange::Received;
use super::proposal::Proposal;
use super::refusal::Refusal;
use super::replies::Replies;
use super::stand_in::{self, StandIns};
use crate::action::{ActionId, Code, Notice};
use crate::gateway::shared::Shared;
use crate::prefixes::HostsFolder;
use crate::screen::{self, Screen};
use crate::shares::{BRIEFLY, Memory};
use crate::wire::Outcome;

pub struct Responder {
    screen: Arc<Screen>,
    stand_ins: StandIns,
    replies: Replies,
    is_tls: bool,
}

impl Responder {
    pub fn new(shared: Arc<Shared>, screen: Arc<Screen>, hosts_files: Option<HostsFolder>, is_tls: bool) -> Self {
        Self { screen, stand_ins: StandIns { shared, hosts_files }, replies: Replies::default(), is_tls }
    }

    /// For an SDK's retry: the answer to its first attempt if that is still kept, and otherwise `notice`.
    pub async fn replay(&self, notice: Notice, memory: &mut Memory) -> Result<Answer, Refusal> {
        let Some(first) = self.replies.get(notice.action) else { return Err(Refusal::Recorded(notice)) };
        memory.grow_to(first.body().len(), BRIEFLY).await?;
        Ok(first.map(AnswerBody::Whole))
    }

    pub async fn answer(
        &self,
        id: ActionId,
        proposal: &Proposal,
        unscreen: bool,
        received: Received,
    ) -> Result<Answer, Refusal> {
        let is_change = proposal.classes.is_change();
        let notice = |code, reason| Refusal::Recorded(Notice { code, action: id, reason });
        match received {
            Received::Whole(answer, outcome) => {
                let answer = self.screened(id, proposal, unscreen, answer, &outcome).await.map_err(|why| {
                    let is_done = is_change && matches!(outcome, Outcome::Succeeded { .. });
                    notice(
                        if is_done { Code::AlreadyDone } else { Code::Unavailable },
                        format!("AWS's answer is withheld: {why}"),
                    )
                })?;
                let answer = relayed(answer, id);
                let is_final = matches!(outcome, Outcome::Succeeded { .. } | Outcome::Refused(_));
                if is_change && is_final && proposal.invocation.is_some() {
                    self.replies.keep(id, &answer);
                }
                Ok(answer.map(AnswerBody::Whole))
            }
            Received::Streaming(answer, connection) => {
                Ok(relayed(answer, id).map(|body| AnswerBody::Stream(Box::new((body, connection, None)))))
            }
            Received::Unsent(Refusal::Signature(error)) => Err(Refusal::Upload(id, error)),
            Received::Unsent(refusal) => {
                let (code, reason) = refusal.explain();
                Err(notice(code, reason))
            }
            Received::Lost(why) => Err(notice(if is_change { Code::Unknown } else { Code::Unavailable }, why)),
        }
    }

    async fn screened(
        &self,
        id: ActionId,
        proposal: &Proposal,
        unscreen: bool,
        mut answer: Response<Bytes>,
        outcome: &Outcome,
    ) -> Result<Response<Bytes>, String> {
        let Proposal { call, protocol, identity, .. } = proposal;
        match outcome {
            Outcome::Succeeded { .. } if stand_in::applies(call.op) => {
                return Box::pin(self.stand_ins.replace(proposal, answer)).await;
            }
            Outcome::Succeeded { .. } => {
                let address = Address { host: clients::text(proposal.host.as_ref()), is_tls: self.is_tls };
                let user_agent = clients::text(proposal.user_agent.as_ref());
                clients::keep_at_gateway((call.op, *protocol), user_agent, address, &mut answer)?;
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
                return Ok(dialect.error(answer.status(), code, screen::WITHHELD, id.as_str()));
            }
            _ => {}
        }
        self.screen.answer(identity.account(), call, *protocol, &mut answer).map_err(|error| error.to_string())?;
        Ok(answer)
    }
}
