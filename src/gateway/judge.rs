//! Gathering the facts that the rules need, and asking them.

use std::sync::Arc;

use http::request::Parts;

use super::Gateway;
use super::grants::Match;
use super::proposal::Proposal;
use super::refusal::Refusal;
use crate::action::{self, Action, Case};
use crate::catalog::{self, Op};
use crate::facts::Facts;
use crate::recipes::{self, Freshness, ReadError, Reader, Scope};
use crate::rules::{Needs, Question, RuleSet};
use crate::store::StoreError;
use crate::upstream::{Identity, LookUpError, Upstream};
use crate::value::Value;
use crate::vault::Sealed;
use crate::wire::{Call, Dialect, Masked, Params};

pub struct Judged {
    pub case: Arc<Case>,
    /// The case masks some of the parameters.
    pub hides_values: bool,
    pub rules: Arc<RuleSet>,
    pub fresh: bool,
    /// The grants whose permits match.
    pub grants: Vec<Match>,
}

/// The gateway's own reads, made as the call's upstream identity.
pub struct Lookups<'a> {
    pub upstream: &'a Upstream,
    pub identity: &'a Identity,
}

/// A longer secret, such as a function's code, is kept only as its hash: no probe or approver reads it.
const MAX_SEALED_VALUE: usize = 256 << 10;

impl Gateway {
    /// Puts secrets in place of markers, and S3's address in place of ours, so that the rules see what would be sent.
    pub(super) async fn restore(&self, proposal: &mut Proposal, parts: &Parts) -> Result<(), Refusal> {
        if let Some(params) = super::clients::with_real_urls(proposal, self.settings.is_tls) {
            proposal.amend(params)?;
        }
        let lookups = Lookups { upstream: &self.upstream, identity: &proposal.identity };
        if let Some(params) = self.screen.restore(&lookups, proposal.identity.account(), &proposal.call).await? {
            proposal.amend(params)?;
            proposal.classes = proposal.call.op.classes(&proposal.call.params);
            proposal.restored = Some(Dialect::of(parts, Some(&proposal.call.op.service.signing_name)));
        }
        Ok(())
    }

    pub(super) async fn judge(&self, proposal: &Proposal, freshness: Freshness) -> Result<Judged, Refusal> {
        let Proposal { call, classes, identity, .. } = proposal;
        let (rules, agent, account) = (self.rules(), proposal.agent(), identity.account());
        let permits = self.permits_of(agent)?;
        let permits = || permits.iter().filter(|permit| !permit.has_expired(self.clock.now()));
        let mut question = Question { agent, account, call, classes: *classes, facts: None, history: None };

        let fresh = freshness == Freshness::Fresh;
        let needs = if fresh { Needs::Facts } else { rules.needs(agent, call, *classes) };
        let needs = permits().map(|permit| permit.needs(&rules, &question)).fold(needs, Needs::max);
        let mut facts = self.gather(proposal, needs, freshness).await;
        question.classes = self.inspect(proposal, &rules, &mut facts, freshness).await;
        question.facts = facts.as_ref();
        let keys = rules.history_keys(&question);
        let history = (!keys.is_empty()).then(|| self.store.view(|view| action::history(view, keys))).transpose()?;
        question.history = history.as_ref();

        let decision = rules.decide(&question);
        let mut grants: Vec<Match> =
            permits().filter_map(|permit| permit.matches(&rules, &question, &decision)).collect();
        grants.sort_by_key(|grant| !grant.unscreens);

        let Masked { params, hides_values } = call.masked(
            |secret| Some(self.mask_value(secret)),
            |text| self.screen.mask_text(text, |secret| self.mask(secret)),
        );
        let case = Case {
            agent: agent.to_owned(),
            operation: call.op.id().into(),
            account: account.to_owned(),
            principal: identity.principal().to_owned(),
            region: call.region.clone(),
            classes: question.classes,
            params,
            unknown_members: call.unknown.clone(),
            payload: call.payload.clone(),
            facts,
            history,
            decision,
            assessment: None,
            rules_digest: rules.digest().to_owned(),
            catalog: catalog::version().into(),
        };
        Ok(Judged { case: Arc::new(case), hides_values, rules, fresh, grants })
    }

    /// The parameters that the case masks, for an approver who asks and for a probe.
    pub(super) fn seal(&self, proposal: &Proposal, judged: &Judged) -> Result<Option<Sealed>, Refusal> {
        if !judged.hides_values {
            return Ok(None);
        }
        let is_long = |secret: &Value| secret.as_str().is_some_and(|text| text.len() > MAX_SEALED_VALUE);
        let Masked { params, .. } =
            proposal.call.masked(|secret| is_long(secret).then(|| self.mask_value(secret)), |text| text.into());
        Ok(Some(self.vault.seal(&proposal.fingerprint, &params)?))
    }

    /// The call that `action` stands for, with its secrets.
    pub(super) fn unseal(&self, action: &Action) -> Result<Call, StoreError> {
        let sealed = self.store.view(|view| action::secrets(view, action.id))?;
        let params = sealed.map(|sealed| self.vault.open(&action.fingerprint, &sealed)).transpose()?;
        let call = action.case.call().ok_or_else(|| StoreError::Damaged(format!("no {}", action.case.operation)))?;
        Ok(Call { params: params.unwrap_or(call.params), ..call })
    }

    async fn gather(&self, proposal: &Proposal, needs: Needs, freshness: Freshness) -> Option<Facts> {
        let Proposal { call, identity, .. } = proposal;
        match needs {
            Needs::Nothing => None,
            Needs::Targets => Some(recipes::targets(call, identity.account())),
            Needs::Facts => {
                let scope = Scope { account: identity.account(), principal: identity.principal() };
                // Boxed, so that the calls that need no facts do not carry this large future around.
                Some(
                    Box::pin(self.gatherer.gather(
                        &Lookups { upstream: &self.upstream, identity },
                        scope,
                        call,
                        freshness,
                    ))
                    .await,
                )
            }
        }
    }

    fn mask_value(&self, secret: &Value) -> String {
        match secret {
            Value::String(text) => self.mask(text.as_bytes()),
            other => self.mask(other.to_string().as_bytes()),
        }
    }

    /// Equal secrets have equal masks, so a reader of the log can tell whether a value changed.
    fn mask(&self, secret: &[u8]) -> String {
        format!("[secret {}]", hex::encode(self.masks.hash(&[secret]).split_at(8).0))
    }
}

impl Reader for Lookups<'_> {
    async fn read(&self, op: Op, region: &str, params: Params) -> Result<Params, ReadError> {
        Box::pin(self.upstream.look_up(self.identity, op, region, params)).await.map_err(|error| match error {
            LookUpError::Aws(error) => ReadError::Aws(error),
            other => ReadError::Unanswered(other.to_string()),
        })
    }
}
