//! The gateway as the caller of an operator's calls.

use std::sync::Arc;

use crate::action::Party;
use crate::gateway::agents::admission::Admitted;
use crate::gateway::agents::pipeline::Agents;
use crate::gateway::agents::proposal::Proposal;
use crate::gateway::agents::refusal::Refusal;
use crate::gateway::shared::Caller;
use crate::plans::Plan;
use crate::shares::Share;
use crate::upstream::{Identity, UpstreamReader};
use crate::vault;
use crate::wire::{self, Call, Decoded};

pub struct Signer {
    caller: Arc<Caller>,
    share: Arc<Share>,
    pub identity: Identity,
    /// For its proposals.
    pub hidden: Option<Arc<Plan>>,
}

impl Signer {
    /// The party is the operator, as an action names one, in the account of the calls. If the agent `key` stands for a
    /// session there that still lasts, that signs, since the gateway's own role may not be able to undo what it did.
    pub async fn new(agents: &Agents, party: Party<'_>, key: &str) -> Result<Self, Refusal> {
        let (shared, Party { agent: name, account, account_name }) = (&agents.shared, party);
        let is_session = |it: &Arc<Caller>| it.key.stands_for.is_some() && !it.key.has_expired(shared.clock.now());
        let session = shared.callers.holder_of(key)?.filter(is_session).filter(|it| it.party().account == account);
        let (key, identity) = match session {
            Some(session) => (key, shared.callers.identity(&session).await?),
            None => ("", shared.accounts.identity_in(name, account, account_name).await?),
        };
        let caller = Arc::new(Caller::for_operator(name, key, identity.clone(), shared.clock.now()));
        Ok(Self { identity, caller, share: agents.admission.share_of(name), hidden: None })
    }

    /// The error says why there is none.
    pub async fn or_reason(agents: &Agents, party: Party<'_>, key: &str) -> Result<Self, String> {
        Self::new(agents, party, key).await.map_err(|refusal| refusal.explain().1)
    }

    pub fn reader(&self) -> UpstreamReader<'_> {
        UpstreamReader::new(&self.identity, Some(&self.share)).for_facts(&self.caller.key.agent)
    }

    /// With the tokens that an SDK would make up.
    pub fn propose(&self, mut call: Call) -> Result<Box<Proposal>, Refusal> {
        for member in call.op.input().iter().filter(|member| member.idempotency_token) {
            call.params.insert(member.name.clone(), vault::uuid()?.into());
        }
        let protocol = call.op.plainest_protocol().ok_or_else(|| Refusal::Malformed("it has no protocol".into()))?;
        let outgoing = wire::encode_in(call.op, protocol, &call.params)?;
        let (caller, share, memory) = (self.caller.clone(), self.share.clone(), self.share.memory_for_call());
        let decoded = Decoded { call, protocol, outgoing };
        let admitted = Admitted { caller, share, memory, received: 0, decoded, upload: None };
        let mut proposal = Proposal::new(admitted, self.identity.clone(), None, &http::Request::new(()).into_parts().0);
        proposal.hidden.clone_from(&self.hidden);
        Ok(proposal)
    }
}
