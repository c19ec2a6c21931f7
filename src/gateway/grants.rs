//! Grants: giving them from a card, and matching calls against them.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::{Access, AccessError, Gateway};
use crate::action::grant::{self, Given};
use crate::action::review::{self, Declined};
use crate::action::{Action, ActionId, State};
use crate::clock::later;
use crate::rules::{self, Decision, Grant, Needs, Question, RuleSet, Verdict};
use crate::store::StoreError;
use crate::users::operators::Role;

/// An operator's choice among a card's offers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GrantRequest {
    /// Of the card that the offers were read from.
    pub digest: String,
    /// An offer's `scope`. By default, the first offer.
    pub scope: Option<String>,
    pub count: Option<u32>,
    pub lifetime: Option<SignedDuration>,
}

/// Each agent's grants, compiled. The store has the last word on whether one can still be used.
#[derive(Default)]
pub struct Permits(RwLock<HashMap<String, Arc<Vec<Permit>>>>);

pub struct Permit {
    id: ActionId,
    expires: Timestamp,
    grant: Grant,
}

/// A grant whose permit matches a call.
#[derive(Clone, Copy)]
pub struct Match {
    pub id: ActionId,
    pub unscreens: bool,
}

const DEFAULT_LIFETIME: SignedDuration = SignedDuration::from_hours(1);
/// What should last longer belongs in the rules.
const MAX_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Access {
    /// The grants that would cover a held call, the likeliest first.
    pub async fn offers(&self, id: ActionId) -> Result<Vec<rules::Offer>, AccessError> {
        self.offers_for(&self.open(id).await?)
    }

    pub async fn grant(&self, id: ActionId, request: GrantRequest) -> Result<Given, AccessError> {
        self.require(Role::Approve)?;
        let invalid = |why: &str| AccessError::from(Declined::Invalid(why.into()));
        let action = self.open(id).await?;
        let offers = self.offers_for(&action)?;
        if offers.is_empty() {
            return Err(invalid("no grant can cover this call: a `@hold` rule, a budget or a finding holds it"));
        }
        let offer = offers.into_iter().find(|offer| request.scope.as_ref().is_none_or(|scope| *scope == offer.scope));
        let offer = offer.ok_or_else(|| invalid("this card offers no grant of that scope"))?;
        let (count, lifetime) = (request.count.unwrap_or(offer.count), request.lifetime.unwrap_or(DEFAULT_LIFETIME));
        if count == 0 || !lifetime.is_positive() || lifetime > MAX_LIFETIME {
            return Err(invalid("a grant is for at least one call, and lasts for up to 7 days"));
        }
        let now = self.gateway.clock.now();
        let given = Given {
            id: self.gateway.ids.next(now),
            agent: action.case.agent.clone(),
            title: offer.title,
            permit: offer.text,
            remaining: count.into(),
            expires: later(now, lifetime),
            from: id,
            given_by: self.operator.name.clone(),
        };
        let give = self.transact(move |tx, _| match review::open(tx, id, &[State::HeldForReview])? {
            Ok(action) if action.digest == request.digest => grant::give(tx, &given).map(|()| Ok(given)),
            Ok(_) => Ok(Err(Declined::WrongDigest)),
            Err(declined) => Ok(Err(declined)),
        });
        let given = give.await??;
        self.gateway.permits.forget();
        self.gateway.waiters.wake_agent(&given.agent);
        Ok(given)
    }

    pub fn grants(&self) -> Result<Vec<Given>, AccessError> {
        let mut grants = self.gateway.store.view(|view| grant::unexpired(view, None))?;
        grants.retain(|grant| grant.remaining > 0);
        Ok(grants)
    }

    pub async fn revoke_grant(&self, id: ActionId) -> Result<(), AccessError> {
        self.require(Role::Approve)?;
        let revoked = self.transact(move |tx, operator| grant::revoke(tx, operator, |grant| grant.id == id)).await?;
        self.gateway.permits.forget();
        if revoked == 0 { Err(AccessError::Missing(format!("grant {id}"))) } else { Ok(()) }
    }

    fn offers_for(&self, action: &Action) -> Result<Vec<rules::Offer>, AccessError> {
        // From the masked call, since a grant's text is shown and logged.
        let call =
            action.case.call().ok_or_else(|| AccessError::Missing(format!("operation {}", action.case.operation)))?;
        Ok(rules::offers(&action.case.question(&call), &action.case.decision))
    }
}

impl Gateway {
    pub(super) fn permits_of(&self, agent: &str) -> Result<Arc<Vec<Permit>>, StoreError> {
        if let Some(permits) = self.permits.0.read().get(agent) {
            return Ok(permits.clone());
        }
        // The lock is held over the read, so that a new grant's `forget` cannot come between read and insert.
        let mut known = self.permits.0.write();
        let grants = self.store.view(|view| grant::unexpired(view, Some(agent)))?.into_iter();
        let compiled = grants.filter_map(|Given { id, expires, permit, .. }| {
            Some(Permit { id, expires, grant: Grant::compile(&permit).ok()? })
        });
        Ok(known.entry(agent.to_owned()).or_insert(Arc::new(compiled.collect())).clone())
    }
}

impl Permits {
    /// Call it after any grant has been given or revoked.
    pub fn forget(&self) {
        self.0.write().clear();
    }
}

impl Permit {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires <= now
    }

    pub fn needs(&self, rules: &RuleSet, question: &Question<'_>) -> Needs {
        self.grant.needs(rules, question.agent, question.call, question.classes)
    }

    /// A call that the rules permit anyway uses up a grant only where that lets it see a secret.
    pub fn matches(&self, rules: &RuleSet, question: &Question<'_>, decision: &Decision) -> Option<Match> {
        let unscreens = self.grant.unscreens(rules, question);
        let reveals = unscreens && !decision.unscreen && !question.call.op.model.screened.is_empty();
        let applies = self.grant.covers(question, decision) || decision.verdict == Verdict::Permit && reveals;
        applies.then_some(Match { id: self.id, unscreens })
    }
}
