//! What an operator can do about actions, whether from the command line, the console or chat.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;

use super::{Gateway, replicas};
use crate::action::review::{self, Consent, Declined, Reviewed};
use crate::action::stop::{self, Stops};
use crate::action::{self, Action, ActionId, Card, Event, Line, Note, State, Story, settle};
use crate::rules::{LoadError, RuleSet, Verdict};
use crate::store::{Log, StoreError, Tx};
use crate::users::Name;
use crate::users::operators::{self, Operator, Role};
use crate::wire::Params;

/// The gateway as one authenticated operator may use it. Each method checks the role that it needs.
#[derive(Clone)]
pub struct Access {
    pub(super) gateway: Arc<Gateway>,
    pub operator: Operator,
}

#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    #[error("this needs the {0} role")]
    Role(Role),
    #[error("there is no {0}")]
    Missing(String),
    #[error(transparent)]
    Declined(#[from] Declined),
    #[error("the rules in force stay, because the new ones do not load:\n{0}")]
    Rules(#[from] LoadError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// One action, open or ended.
#[derive(Debug)]
pub struct Shown {
    /// A request that could not be decoded has none.
    pub card: Option<Card>,
    pub history: Vec<Line>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Halted {
    /// The holds and unused approvals that ended.
    pub voided: usize,
    /// The calls, of any agent, that were sent before the stop and that AWS has not answered yet.
    pub unanswered: usize,
}

/// How long a stop waits for the calls that were released just before it.
const STOP_WAIT: Duration = Duration::from_secs(2);

impl Gateway {
    /// For a channel that has authenticated the operator in its own way.
    pub fn access_for_name(self: &Arc<Self>, name: &str) -> Result<Option<Access>, StoreError> {
        let operator = self.store.view(operators::all)?.into_iter().find(|operator| operator.name == name);
        Ok(operator.map(|operator| Access { gateway: self.clone(), operator }))
    }

    pub fn access_for_token(self: &Arc<Self>, token: &str) -> Result<Option<Access>, StoreError> {
        let operator = self.store.view(|view| operators::with_token(view, token))?;
        Ok(operator.map(|operator| Access { gateway: self.clone(), operator }))
    }
}

impl Access {
    /// The cards of the open actions in `state`, oldest first.
    pub fn cards(&self, state: State) -> Result<Vec<Card>, AccessError> {
        let live = self.gateway.store.view(action::live)?;
        Ok(live.iter().filter(|action| action.state == state).map(|action| self.card(action)).collect())
    }

    /// Reads the log, so call it where blocking is allowed.
    pub fn show(&self, id: ActionId) -> Result<Shown, AccessError> {
        let open = self.gateway.store.view(|view| action::find(view, id))?;
        // An action may stay open for longer than its lines stay in the store.
        let archived = || open.is_some().then(|| Story { case: None, lines: Vec::new() });
        let story = Story::find(&self.log(), id)?
            .or_else(archived)
            .ok_or_else(|| AccessError::Missing(format!("action {id}")))?;
        let card = open.map(|action| self.card(&action)).or_else(|| Card::recalled(id, &story));
        Ok(Shown { card, history: story.lines })
    }

    pub fn log(&self) -> Log {
        self.gateway.store.log()
    }

    /// Changes after every commit.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.gateway.store.commits()
    }

    pub async fn approve(&self, id: ActionId, consent: Consent) -> Result<Card, AccessError> {
        let action = self.open(id).await?;
        // The second operator at the glass may be any approver.
        let seconds = action.approvals.iter().any(|approval| approval.emergency) && self.operator.may(Role::Approve);
        self.require(if consent.emergency.is_some() && !seconds { Role::Emergency } else { Role::Approve })?;
        let call = self.gateway.unseal(&action)?;
        let decision = self.gateway.rules().decide(&action.case.question(&call));
        let forbidden = (decision.verdict == Verdict::Deny).then(|| decision.reason.clone());
        let terms = self.gateway.terms.clone();
        self.review(&action, move |tx, operator| review::approve(tx, &terms, id, operator, &consent, forbidden)).await
    }

    pub async fn reject(&self, id: ActionId, reason: Option<String>) -> Result<Card, AccessError> {
        self.require(Role::Approve)?;
        self.review(&self.open(id).await?, move |tx, operator| review::reject(tx, id, operator, reason.as_deref()))
            .await
    }

    /// Settles an UNKNOWN on the operator's word.
    pub async fn resolve(&self, id: ActionId, succeeded: bool) -> Result<Card, AccessError> {
        self.require(Role::Approve)?;
        let resolve = move |tx: &mut Tx<'_>, by: &str| settle::reconcile(tx, id, succeeded, &Note::default().by(by));
        self.review(&self.open(id).await?, resolve).await
    }

    /// An open action's parameters with their secrets. The log says who asked.
    pub async fn reveal(&self, id: ActionId) -> Result<Params, AccessError> {
        self.require(Role::Approve)?;
        let call = self.gateway.unseal(&self.open(id).await?)?;
        self.transact(move |tx, operator| tx.log(&Event::new("revealed", json!({ "about": id })).by(operator))).await?;
        Ok(call.params)
    }

    pub fn stops(&self) -> Result<Stops, AccessError> {
        Ok(self.gateway.store.view(Stops::read)?)
    }

    /// Once this returns, nothing more is released for `agent`, or for anyone.
    pub async fn stop(&self, agent: Option<Name>) -> Result<Halted, AccessError> {
        self.require(Role::Stop)?;
        self.gateway.gate.change(|stops| stops.add(agent.as_deref()));
        let gateway = self.gateway.clone();
        let voided = self.transact(move |tx, operator| {
            // A resume that was queued earlier has just put the stored stops back.
            gateway.gate.change(|stops| stops.add(agent.as_deref()));
            stop::stop(tx, agent.as_deref(), operator)
        });
        let voided = voided.await?;
        self.gateway.permits.forget();
        self.gateway.waiters.wake_all();
        if self.gateway.store.is_shared() {
            // Other replicas check the store before any change, and hear of the stop for their reads a moment later.
            tokio::time::sleep(3 * replicas::FOLLOW).await;
        }
        Ok(Halted { voided, unanswered: self.gateway.gate.settle(STOP_WAIT).await })
    }

    /// Returns the stops that remain.
    pub async fn resume(&self, agent: Option<Name>) -> Result<Stops, AccessError> {
        self.require(Role::Stop)?;
        let gateway = self.gateway.clone();
        let resume = self.transact(move |tx, operator| {
            let remaining = stop::resume(tx, agent.as_deref(), operator)?;
            gateway.adopt_stops(&tx.view()).map(|()| remaining)
        });
        resume.await
    }

    /// Reads the rules again, and returns the set now in force.
    pub async fn reload(&self) -> Result<Arc<RuleSet>, AccessError> {
        self.require(Role::Admin)?;
        self.gateway.reload_rules(Some(self.operator.name.clone())).await
    }

    pub fn require(&self, role: Role) -> Result<(), AccessError> {
        if self.operator.may(role) { Ok(()) } else { Err(AccessError::Role(role)) }
    }

    /// `work` gets the operator's name, for the log.
    pub(super) async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>, &str) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, AccessError> {
        let operator = self.operator.name.clone();
        Ok(self.gateway.store.transact(move |tx| work(tx, &operator)).await?)
    }

    /// The action if it is open, and otherwise an error that says what became of it.
    pub(super) async fn open(&self, id: ActionId) -> Result<Action, AccessError> {
        if let Some(action) = self.gateway.store.view(|view| action::find(view, id))? {
            return Ok(action);
        }
        let access = self.clone();
        let shown = tokio::task::spawn_blocking(move || access.show(id)).await.map_err(|_| StoreError::Closed)??;
        let last = shown.history.last();
        Err(AccessError::Declined(match last.and_then(|line| Some((line.state?, line.note.reason.clone()))) {
            Some((State::Blocked, reason)) => Declined::Forbidden(reason.unwrap_or_default()),
            Some((state, _)) => Declined::WrongState(id, state),
            None => Declined::NotOpen(id),
        }))
    }

    async fn review(
        &self,
        action: &Action,
        work: impl FnOnce(&mut Tx<'_>, &str) -> Reviewed + Send + 'static,
    ) -> Result<Card, AccessError> {
        let reviewed = self.transact(work).await?.map(|action| self.card(&action));
        self.gateway.waiters.wake(&action.fingerprint);
        Ok(reviewed?)
    }

    pub(super) fn card(&self, action: &Action) -> Card {
        Card::of(action, self.gateway.waiters.any(&action.fingerprint))
    }
}
