//! What an agent gets to see of AWS's answer.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;

use super::answer::{Answer, AnswerBody, relayed};
use super::clients::{self, Address};
use super::downloads::{self, Downloads};
use super::exchange::Received;
use super::proposal::Proposal;
use super::refusal::{Exposure, Refusal};
use super::replies::Replies;
use super::secret_read::Exposures;
use super::stand_in::{self, StandIns};
use crate::action::{ActionId, Code, Notice};
use crate::catalog::Class;
use crate::gateway::shared::Shared;
use crate::prefixes::HostsFolder;
use crate::rules::{Decision, Verdict};
use crate::screen::{self, Screen, Screened, Viewer};
use crate::shares::{BRIEFLY, Memory};
use crate::upstream::UpstreamBody;
use crate::wire::Outcome;

pub struct Responder {
    screen: Arc<Screen>,
    downloads: Downloads,
    exposures: Exposures,
    stand_ins: StandIns,
    replies: Replies,
    is_tls: bool,
}

impl Responder {
    pub fn new(shared: Arc<Shared>, screen: Arc<Screen>, hosts_files: Option<HostsFolder>, is_tls: bool) -> Self {
        let (downloads, exposures) = (Downloads::new(screen.clone()), Exposures::new());
        Self {
            screen,
            downloads,
            exposures,
            stand_ins: StandIns { shared, hosts_files },
            replies: Replies::default(),
            is_tls,
        }
    }

    /// Fails if a call is known, before it is sent, to read a secret that its classes do not show.
    pub async fn foresee(&self, proposal: &Proposal, decision: &Decision) -> Result<(), Refusal> {
        let verdict = decision.verdict;
        let exposure = if verdict == Verdict::Deny || proposal.classes.contains(Class::ReadSecret) {
            None
        } else if downloads::is_copy(&proposal.call) {
            Box::pin(self.downloads.copies_secret(proposal)).await?.then_some(Exposure::File)
        } else if screen::delivers_secrets(proposal.classes) {
            None
        } else if !decision.unscreen && clients::stores_secret(proposal.user_agent(), &proposal.call) {
            Some(Exposure::Stored)
        } else if verdict == Verdict::Hold && proposal.is_ordinary_read() {
            self.exposures.recall(proposal)
        } else {
            None
        };
        exposure.map_or(Ok(()), |exposure| Err(Refusal::Exposes(exposure)))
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
                let (answer, screened) =
                    self.screened(id, proposal, unscreen, answer, &outcome).await.map_err(|why| {
                        let is_done = is_change && matches!(outcome, Outcome::Succeeded { .. });
                        notice(
                            if is_done { Code::AlreadyDone } else { Code::Unavailable },
                            format!("AWS's answer is withheld: {why}"),
                        )
                    })?;
                if matches!(outcome, Outcome::Succeeded { .. }) {
                    self.check_read_back(proposal, screened)?;
                }
                let answer = relayed(answer, id);
                let is_final = matches!(outcome, Outcome::Succeeded { .. } | Outcome::Refused(_));
                if is_change && is_final && proposal.invocation.is_some() {
                    self.replies.keep(id, &answer);
                }
                Ok(answer.map(AnswerBody::Whole))
            }
            Received::Streaming(mut answer, connection) => {
                Box::pin(self.screen_stream(proposal, unscreen, &mut answer)).await?;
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

    /// A streamed body passes as it is, or not at all.
    async fn screen_stream(
        &self,
        proposal: &Proposal,
        unscreen: bool,
        answer: &mut Response<UpstreamBody>,
    ) -> Result<(), Refusal> {
        if proposal.is_ordinary_read()
            && downloads::is_download(proposal.call.op)
            && self.downloads.is_secret(proposal, answer).await?
        {
            return Err(self.withhold(proposal, Exposure::File));
        }
        if unscreen || screen::delivers_secrets(proposal.classes) {
            return Ok(());
        }
        self.check_read_back(proposal, self.screen.headers(viewer(proposal), &proposal.call, answer.headers_mut()))
    }

    fn check_read_back(&self, proposal: &Proposal, screened: Screened) -> Result<(), Refusal> {
        if screened == Screened::Altered && proposal.is_ordinary_read() && proposal.keeps_state() {
            return Err(self.withhold(proposal, Exposure::ReadBack));
        }
        Ok(())
    }

    fn withhold(&self, proposal: &Proposal, exposure: Exposure) -> Refusal {
        self.exposures.note(proposal, exposure);
        Refusal::Exposes(exposure)
    }

    async fn screened(
        &self,
        id: ActionId,
        proposal: &Proposal,
        unscreen: bool,
        mut answer: Response<Bytes>,
        outcome: &Outcome,
    ) -> Result<(Response<Bytes>, Screened), String> {
        let Proposal { call, protocol, restored, .. } = proposal;
        match outcome {
            Outcome::Succeeded { .. } if stand_in::applies(call.op) => {
                return Ok((Box::pin(self.stand_ins.replace(proposal, answer)).await?, Screened::Intact));
            }
            Outcome::Succeeded { .. } => {
                let address = Address { host: clients::text(proposal.host.as_ref()), is_tls: self.is_tls };
                clients::keep_at_gateway((call.op, *protocol), proposal.user_agent(), address, &mut answer)?;
                if proposal.classes.is_change() {
                    let as_sent = restored.as_ref().map_or(&call.params, |restored| &restored.as_sent);
                    self.screen.note_written(viewer(proposal), call, as_sent);
                }
                if unscreen || screen::delivers_secrets(proposal.classes) {
                    return Ok((answer, Screened::Intact));
                }
            }
            // AWS's errors can quote the request.
            _ if let Some(restored) = restored => {
                let code = match outcome {
                    Outcome::Refused(error) | Outcome::Throttled(error) => &error.code,
                    _ => "InternalFailure",
                };
                return Ok((
                    restored.dialect.error(answer.status(), code, screen::WITHHELD, id.as_str()),
                    Screened::Intact,
                ));
            }
            _ => {}
        }
        let screened =
            self.screen.answer(viewer(proposal), call, *protocol, &mut answer).map_err(|error| error.to_string())?;
        Ok((answer, screened))
    }
}

fn viewer(proposal: &Proposal) -> Viewer<'_> {
    Viewer { agent: proposal.agent(), account: proposal.identity.account() }
}
