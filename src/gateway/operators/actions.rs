//! What an operator can do about actions.

use std::time::Duration;

use serde_json::json;

use super::access::{Access, AccessError};
use crate::action::review::{self, Consent, Declined, Reviewed};
use crate::action::{self, Action, ActionId, Card, Event, Line, Note, State, Story, plan, settle};
use crate::rules::Verdict;
use crate::store::{StoreError, Tx};
use crate::users::operators::Role;
use crate::wire::Params;

/// One action, open or ended.
#[derive(Debug)]
pub struct Shown {
    /// A request that could not be decoded has none.
    pub card: Option<Card>,
    pub history: Vec<Line>,
}

const RECHECK_WAIT: Duration = Duration::from_secs(3);

impl Access {
    /// Visits the cards of the open actions that are listed as `state`, oldest first. Call it where blocking is allowed.
    pub fn each_card(
        &self,
        state: State,
        mut visit: impl FnMut(Card) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let mut visit = |action: Action| {
            let card = (action.state == state || action.stuck.is_some() || action.awaits_backups())
                .then(|| self.card(&action));
            card.filter(|card| card.listed_as() == state).map_or(Ok(()), &mut visit)
        };
        self.shared.store.view(|view| action::live(view).try_for_each(|action| visit(action?)))
    }

    /// Unlike [`Self::show`], this does not read the log.
    pub fn open_card(&self, id: ActionId) -> Result<Option<Card>, AccessError> {
        Ok(self.shared.store.view(|view| action::find(view, id))?.map(|action| self.card(&action)))
    }

    pub fn open_state(&self, id: ActionId) -> Result<Option<State>, StoreError> {
        Ok(self.shared.store.view(|view| action::find(view, id))?.map(|action| action.state))
    }

    /// A waiting call is judged again as soon as it is approved, and may then be held again or blocked. This waits a
    /// moment for that, and returns the card as it is then.
    pub async fn after_recheck(&self, approved: Card) -> Result<Card, AccessError> {
        if approved.state != State::Authorized || !approved.waiting || approved.is_plan() || approved.is_backing_up() {
            return Ok(approved);
        }
        let mut commits = self.commits();
        let rechecked = async {
            while self.open_state(approved.id)? == Some(State::Authorized) && commits.changed().await.is_ok() {}
            Ok::<_, StoreError>(())
        };
        tokio::time::timeout(RECHECK_WAIT, rechecked).await.unwrap_or(Ok(()))?;
        Ok(self.recall(approved.id).await?.card.unwrap_or(approved))
    }

    /// Reads the log, so call it where blocking is allowed.
    pub fn show(&self, id: ActionId) -> Result<Shown, AccessError> {
        let open = self.shared.store.view(|view| action::find(view, id))?;
        // An action may stay open for longer than its lines stay in the store.
        let archived = || open.is_some().then(Story::default);
        let story = Story::find(&self.log(), id)?
            .or_else(archived)
            .ok_or_else(|| AccessError::Missing(format!("action {id}")))?;
        let mut card = open.map(|action| self.card(&action)).or_else(|| Card::recalled(id, &story));
        if let Some(card) = &mut card {
            (card.grants, card.results) = (story.grants, story.results);
            // It may have been sent on the approval of an earlier action.
            let earlier = story.lines.iter().find_map(|line| line.note.continues).filter(|_| card.approvals.is_empty());
            let earlier = earlier.map(|id| Story::find(&self.log(), id)).transpose()?.flatten();
            card.approvals.extend(earlier.iter().flat_map(Story::approvals));
        }
        Ok(Shown { card, history: story.lines })
    }

    pub async fn approve(&self, id: ActionId, consent: Consent) -> Result<Card, AccessError> {
        let action = self.open(id).await?;
        // The second operator at the glass may be any approver.
        let seconds = action.approvals.iter().any(|approval| approval.emergency) && self.operator.may(Role::Approve);
        self.require(if consent.emergency.is_some() && !seconds { Role::Emergency } else { Role::Approve })?;
        // Each of a plan's calls is judged when it comes.
        let call = (!action.case.is_plan()).then(|| self.shared.unseal(&action)).transpose()?;
        let decision = call.map(|call| self.shared.rules.get().decide(&action.case.question(&call)));
        let forbidden = decision.filter(|it| it.verdict == Verdict::Deny).map(|it| it.reason.clone());
        let shared = self.shared.clone();
        self.review(&action, move |tx, operator| {
            review::approve(tx, &shared.actions, id, operator, &consent, forbidden)
        })
        .await
    }

    pub async fn reject(&self, id: ActionId, reason: Option<String>) -> Result<Card, AccessError> {
        self.require(Role::Approve)?;
        let action = match self.open(id).await {
            Ok(action) => action,
            // Its approval may outlive it.
            Err(ended) => {
                let heirs = self.shared.store.view(|view| action::select(view, |it| it.approved_as == Some(id)))?;
                match heirs.last() {
                    Some(heir) => self.open(*heir).await?,
                    None if self.transact(move |tx, by| review::withdraw(tx, id, by)).await? => {
                        return self.recall(id).await?.card.ok_or(ended);
                    }
                    None => return Err(ended),
                }
            }
        };
        let id = action.id;
        self.review(&action, move |tx, operator| review::reject(tx, id, operator, reason.as_deref())).await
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
        let action = self.open(id).await?;
        let params = match action.case.is_plan() {
            true => self.shared.plans.secrets(&action)?,
            false => self.shared.unseal(&action)?.params,
        };
        self.transact(move |tx, operator| tx.log(&Event::new("revealed", json!({ "about": id })).by(operator))).await?;
        Ok(params)
    }

    /// The action if it is open, and otherwise an error that says what became of it.
    pub(super) async fn open(&self, id: ActionId) -> Result<Action, AccessError> {
        if let Some(action) = self.shared.store.view(|view| action::find(view, id))? {
            return Ok(action);
        }
        let shown = self.recall(id).await?;
        let last = shown.history.last();
        Err(AccessError::Declined(match last.and_then(|line| Some((line.state?, line.note.reason.clone()))) {
            Some((State::Blocked, reason)) => Declined::Forbidden(reason.unwrap_or_default()),
            Some((state, _)) => Declined::WrongState(id, state),
            None => Declined::NotOpen(id),
        }))
    }

    async fn recall(&self, id: ActionId) -> Result<Shown, AccessError> {
        let access = self.clone();
        tokio::task::spawn_blocking(move || access.show(id)).await.map_err(|_| StoreError::Closed)?
    }

    async fn review(
        &self,
        action: &Action,
        work: impl FnOnce(&mut Tx<'_>, &str) -> Reviewed + Send + 'static,
    ) -> Result<Card, AccessError> {
        let reviewed = self.transact(work).await?.map(|action| self.card(&action));
        if action.case.is_plan() {
            self.shared.plans.forget();
            self.shared.undo_approved.notify_one();
            self.shared.waiters.wake_agent(&action.case.agent);
        }
        if reviewed.as_ref().is_ok_and(Card::is_backing_up) {
            self.shared.undo_approved.notify_one();
        }
        self.shared.waiters.wake(&action.fingerprint);
        Ok(reviewed?)
    }

    pub(super) fn card(&self, action: &Action) -> Card {
        let card = Card::of(action, self.shared.waiters.any(&action.fingerprint));
        let undone = action.case.is_plan().then(|| self.shared.store.view(|view| plan::undone(view, action)).ok()?);
        Card { undone: undone.flatten(), ..card }
    }
}
