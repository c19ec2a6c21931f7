//! Probing an UNKNOWN until it settles.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Gateway;
use super::judge::Lookups;
use crate::action::{self, Action, ActionId, Note, State, settle};
use crate::recipes::{self, Probe};
use crate::store::StoreError;
use crate::upstream::Identity;

pub struct Probes {
    /// Keeps a crash with many calls in flight from becoming a burst of Describe calls.
    turns: Semaphore,
    under_way: Mutex<HashSet<ActionId>>,
}

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After this long, what a probe finds may be someone else's doing.
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(24);

impl Default for Probes {
    fn default() -> Self {
        Self { turns: Semaphore::new(8), under_way: Mutex::default() }
    }
}

impl Gateway {
    pub(super) fn reconcile_all(self: &Arc<Self>) -> Result<(), StoreError> {
        for action in self.store.view(action::live)?.iter().filter(|action| action.state == State::Unknown) {
            tokio::spawn(self.clone().reconcile(action.id));
        }
        Ok(())
    }

    /// Ends when the action is settled, or when only a person can settle it.
    pub(super) async fn reconcile(self: Arc<Self>, id: ActionId) {
        if self.probes.under_way.lock().insert(id) {
            self.probe_with_backoff(id).await;
            self.probes.under_way.lock().remove(&id);
        }
    }

    async fn probe_with_backoff(&self, id: ActionId) {
        let mut pause = FIRST_PAUSE;
        while let Ok(Some(action)) = self.store.view(|view| action::find(view, id))
            && action.state == State::Unknown
        {
            let (succeeded, evidence) = match self.probe(&action).await {
                Probe::Succeeded(evidence) => (true, evidence),
                Probe::Failed(evidence) => (false, evidence),
                Probe::Unknowable => return,
                Probe::NotYet => {
                    if tokio::time::timeout(pause, self.closing()).await.is_ok() {
                        return;
                    }
                    pause = LONGEST_PAUSE.min(pause * 2);
                    continue;
                }
            };
            let note = Note { evidence: Some(evidence), ..Note::default() };
            drop(self.store.transact(move |tx| settle::reconcile(tx, id, succeeded, &note)).await);
            return self.waiters.wake(&action.fingerprint);
        }
    }

    async fn probe(&self, action: &Action) -> Probe {
        let now = self.clock.now();
        let sent =
            action.flight.as_ref().map(|flight| flight.sent).filter(|sent| now.duration_since(*sent) < GIVE_UP_AFTER);
        let (Some(sent), Some(before), Ok(call)) = (sent, &action.case.facts, self.unseal(action)) else {
            return Probe::Unknowable;
        };
        let _turn = self.probes.turns.acquire().await;
        let Some(identity) = self.identity_for(action).await else { return Probe::NotYet };
        let lookups = Lookups { upstream: &self.upstream, identity: &identity };
        recipes::probe(&lookups, &call, &action.case.account, before, sent, now).await
    }

    /// The identity that sent it. If that key is gone, the agent's own will do within the same account.
    async fn identity_for(&self, action: &Action) -> Option<Identity> {
        let identity = match self.holder_of(&action.key).ok()? {
            Some(caller) if !caller.key.has_expired(self.clock.now()) => self.identity(&caller).await.ok()?,
            _ => self.upstream.identity(&action.case.agent).await.ok()?,
        };
        Some(identity).filter(|identity| identity.account() == action.case.account)
    }
}
