//! Sends an operator's call down the agents' path, and says whether to try again.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::signer::Signer;
use crate::action::Code;
use crate::action::plan::Claim;
use crate::gateway::agents::answer::AnswerBody;
use crate::gateway::agents::pipeline::Agents;
use crate::gateway::agents::refusal::Refusal;
use crate::recipes::UNDO_CONVENTIONS;
use crate::wire::{self, Call, Outcome};

pub struct Sender<'a> {
    pub agents: &'a Arc<Agents>,
    pub signer: &'a Signer,
    /// An earlier call has deleted something that AWS is still taking down.
    pub is_any_going: bool,
}

#[derive(PartialEq)]
pub enum Sent {
    Succeeded,
    /// It may have had its effect, so it is not sent again.
    Unknown,
    NoLongerNeeded,
}

/// Waits that grow longer.
pub struct Pauses {
    began: Instant,
    next: Duration,
}

/// Why a call did not succeed.
enum Setback {
    /// It had no effect, and may succeed within this time.
    Passing(String, Duration),
    Failed(String),
    Unknown,
}

/// For AWS's answers to show a change. A deletion may take longer.
pub const LAG: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONG_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const WHILE_BUSY: Duration = Duration::from_secs(90);
const WHILE_GOING: Duration = Duration::from_mins(3);
const WHILE_DEPENDED_ON: Duration = Duration::from_secs(5);

impl Sender<'_> {
    /// `is_needed` is asked before each attempt. The error says why the call did not succeed.
    pub async fn deliver<F: Future<Output = Result<bool, String>>>(
        &self,
        call: &Call,
        claim: &Claim,
        is_needed: impl Fn() -> F,
    ) -> Result<Sent, String> {
        let mut pauses = Pauses::new();
        while is_needed().await? {
            match self.send(call.clone(), claim.clone()).await {
                Ok(()) => return Ok(Sent::Succeeded),
                Err(Setback::Passing(_, patience)) if pauses.elapsed() < patience => pauses.wait().await,
                Err(Setback::Passing(why, _) | Setback::Failed(why)) => return Err(why),
                Err(Setback::Unknown) => return Ok(Sent::Unknown),
            }
        }
        Ok(Sent::NoLongerNeeded)
    }

    /// AWS's messages can quote the request, so only their codes are told.
    async fn send(&self, call: Call, claim: Claim) -> Result<(), Setback> {
        if self.agents.shared.gate.has_unrecorded() {
            return Err(Setback::Passing("a stop is waiting to be recorded".into(), WHILE_BUSY));
        }
        let op = call.op;
        let sent = async {
            let mut proposal = self.signer.propose(call)?;
            let protocol = proposal.protocol;
            proposal.step = Some(Box::new(claim));
            Ok((self.agents.decide(proposal, &http::Request::new(()).into_parts().0).await?, protocol))
        };
        let (answer, protocol) = sent.await.map_err(|refusal: Refusal| match refusal.explain() {
            (Code::Unknown | Code::AlreadyDone, _) => Setback::Unknown,
            (Code::Unavailable, why) => Setback::Passing(why, LAG),
            (_, why) => Setback::Failed(format!("{} was not sent: {why}", op.id())),
        })?;
        let AnswerBody::Whole(body) = answer.body() else { return Ok(()) };
        match wire::outcome(op, protocol, answer.status(), answer.headers(), body) {
            Outcome::Succeeded { .. } => Ok(()),
            Outcome::Untrustworthy(_) => Err(Setback::Unknown),
            Outcome::Throttled(error) => {
                Err(Setback::Passing(format!("AWS throttles {}: {}", op.id(), error.code), WHILE_BUSY))
            }
            Outcome::Refused(error) => {
                let why = format!("AWS refused {}: {}", op.id(), error.code);
                Err(match &error.code {
                    _ if !wire::had_no_effect(op, &error, false) => Setback::Failed(why),
                    code if UNDO_CONVENTIONS.busy.is_match(code) => Setback::Passing(why, WHILE_BUSY),
                    code if UNDO_CONVENTIONS.depended_on.is_match(code) => {
                        Setback::Passing(why, if self.is_any_going { WHILE_GOING } else { WHILE_DEPENDED_ON })
                    }
                    _ => Setback::Failed(why),
                })
            }
        }
    }
}

impl Pauses {
    pub fn new() -> Self {
        Self { began: Instant::now(), next: FIRST_PAUSE }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub async fn wait(&mut self) {
        sleep(self.next).await;
        self.next = (self.elapsed() / 20).clamp(LONG_PAUSE, LONGEST_PAUSE).min(self.next * 2);
    }
}
