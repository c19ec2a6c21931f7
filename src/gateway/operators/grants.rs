//! Giving grants from a card, and revoking them.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::access::{Access, AccessError};
use crate::action::grant::{self, Given};
use crate::action::review::{self, Declined};
use crate::action::{Action, ActionId, State};
use crate::clock::later;
use crate::rules;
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
        let (count, lifetime) = (request.count.unwrap_or(offer.count), request.lifetime.unwrap_or(offer.lifetime()));
        if count == 0 || !lifetime.is_positive() || lifetime > MAX_LIFETIME {
            return Err(invalid("a grant is for at least one call, and lasts for up to 7 days"));
        }
        let now = self.shared.clock.now();
        let given = Given {
            id: self.shared.actions.ids.next(now),
            agent: action.case.agent.clone(),
            account: action.case.account.clone(),
            account_name: action.case.account_name.clone(),
            title: offer.title,
            permit: offer.text,
            remaining: count.into(),
            spent_cents: 0,
            expires: later(now, lifetime),
            from: id,
            given_by: self.operator.name.clone(),
        };
        let give = self.transact(move |tx, _| match review::open(tx, id, &[State::HeldForReview])? {
            Ok(action) if action.digest == request.digest => grant::give(tx, given),
            Ok(_) => Ok(Err(Declined::WrongDigest)),
            Err(declined) => Ok(Err(declined)),
        });
        let given = give.await??;
        self.shared.grants.forget();
        self.shared.waiters.wake_agent(&given.agent);
        Ok(given)
    }

    pub fn grants(&self) -> Result<Vec<Given>, AccessError> {
        let mut grants = self.shared.store.view(|view| grant::unexpired(view, None))?;
        grants.retain(|grant| grant.remaining > 0);
        Ok(grants)
    }

    pub async fn revoke_grant(&self, id: ActionId) -> Result<(), AccessError> {
        self.require(Role::Approve)?;
        let revoked = self.transact(move |tx, operator| grant::revoke(tx, operator, |grant| grant.id == id)).await?;
        self.shared.grants.forget();
        if revoked == 0 { Err(AccessError::Missing(format!("grant {id}"))) } else { Ok(()) }
    }

    fn offers_for(&self, action: &Action) -> Result<Vec<rules::Offer>, AccessError> {
        // From the masked call, since a grant's text is shown and logged.
        let call =
            action.case.call().ok_or_else(|| AccessError::Missing(format!("operation {}", action.case.operation)))?;
        Ok(rules::offers(&action.case.question(&call), &action.case.decision))
    }
}
