//! Gathering the facts that the rules need, and asking them.

use std::sync::Arc;

use serde_json::Value;

use super::Gateway;
use super::proposal::Proposal;
use super::refusal::Refusal;
use crate::action::{self, Action, ActionId, Case};
use crate::catalog::{self, Op};
use crate::facts::{self, Dossier, Freshness, ReadError, Reader, Scope};
use crate::rules::{Needs, Question, RuleSet};
use crate::store::StoreError;
use crate::upstream::{Identity, LookUpError, Upstream};
use crate::vault::Sealed;
use crate::wire::{Call, Params};

pub struct Judged {
    pub case: Case,
    pub rules: Arc<RuleSet>,
    pub fresh: bool,
    /// The grants whose permits match.
    pub grants: Vec<ActionId>,
}

/// The gateway's own reads, made as the call's upstream identity.
pub struct Lookups<'a> {
    pub upstream: &'a Upstream,
    pub identity: &'a Identity,
}

/// A longer secret, such as a function's code, is kept only as its hash: no probe or approver reads it.
const MAX_SEALED_VALUE: usize = 256 << 10;

impl Gateway {
    pub(super) async fn judge(&self, proposal: &Proposal, freshness: Freshness) -> Result<Judged, Refusal> {
        let Proposal { call, classes, identity, .. } = proposal;
        let (rules, agent, fresh) = (self.rules(), proposal.agent(), freshness == Freshness::Fresh);
        let needs = if fresh { Needs::Facts } else { rules.needs(agent, call, *classes) };
        let facts = self.gather(proposal, needs, freshness).await;

        let account = identity.account();
        let mut question = Question { agent, account, call, classes: *classes, dossier: facts.as_ref(), history: None };
        let keys = rules.history_keys(&question);
        let history = (!keys.is_empty()).then(|| self.store.view(|view| action::history(view, keys))).transpose()?;
        question.history = history.as_ref();
        let decision = rules.decide(&question);
        let grants = Vec::new();
        let case = Case {
            agent: agent.to_owned(),
            operation: call.op.id().into(),
            account: account.to_owned(),
            principal: identity.principal().to_owned(),
            region: call.region.clone(),
            classes: *classes,
            params: call.masked(|secret| self.mask(secret)),
            unknown_members: call.unknown.clone(),
            payload: call.payload.clone(),
            facts,
            history,
            decision,
            rules_digest: rules.digest().to_owned(),
            catalog: catalog::version().into(),
        };
        Ok(Judged { case, rules, fresh, grants })
    }

    /// The parameters that `case` masks, for an approver who asks and for a probe.
    pub(super) fn seal(&self, proposal: &Proposal, case: &Case) -> Result<Option<Sealed>, Refusal> {
        if case.params == proposal.call.params {
            return Ok(None);
        }
        let is_long = |secret: &Value| secret.as_str().is_some_and(|text| text.len() > MAX_SEALED_VALUE);
        let params = proposal.call.masked(|secret| if is_long(secret) { self.mask(secret) } else { secret.clone() });
        Ok(Some(self.vault.seal(&proposal.fingerprint, &params)?))
    }

    /// The call that `action` stands for, with its secrets.
    pub(super) fn unseal(&self, action: &Action) -> Result<Call, StoreError> {
        let sealed = self.store.view(|view| action::secrets(view, action.id))?;
        let params = sealed.map(|sealed| self.vault.open(&action.fingerprint, &sealed)).transpose()?;
        let call = action.case.call().ok_or_else(|| StoreError::Damaged(format!("no {}", action.case.operation)))?;
        Ok(Call { params: params.unwrap_or(call.params), ..call })
    }

    async fn gather(&self, proposal: &Proposal, needs: Needs, freshness: Freshness) -> Option<Dossier> {
        let Proposal { call, identity, .. } = proposal;
        match needs {
            Needs::Nothing => None,
            Needs::Targets => Some(facts::targets(call, identity.account())),
            Needs::Facts => {
                let scope = Scope { account: identity.account(), principal: identity.principal() };
                // Boxed, so that the calls that need no facts do not carry this large future around.
                Some(Box::pin(self.facts.gather(&Lookups { upstream: &self.upstream, identity }, scope, call, freshness)).await)
            }
        }
    }

    /// Equal secrets have equal masks, so a reader of the log can tell whether a value changed.
    fn mask(&self, secret: &Value) -> Value {
        let hash = match secret {
            Value::String(text) => self.masks.hash(&[text.as_bytes()]),
            other => self.masks.hash(&[b"json", other.to_string().as_bytes()]),
        };
        format!("[secret {}]", hex::encode(hash.split_at(8).0)).into()
    }
}

impl Reader for Lookups<'_> {
    async fn read(&self, op: Op, region: &str, params: Params) -> Result<Params, ReadError> {
        self.upstream.look_up(self.identity, op, region, params).await.map_err(|error| match error {
            LookUpError::Aws(error) => ReadError::Aws(error),
            other => ReadError::Unanswered(other.to_string()),
        })
    }
}
