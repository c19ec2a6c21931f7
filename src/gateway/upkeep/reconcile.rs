//! Probing an UNKNOWN until it settles.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::action::awaited::{self, Creations};
use crate::action::{self, ActionId, Note, State, changes, settle};
use crate::clock::later;
use crate::gateway::shared::Shared;
use crate::recipes::{self, Earlier, Probe, Succeeded};
use crate::store::StoreError;
use crate::upstream::UpstreamReader;
use crate::wire::Call;

pub struct Reconciler {
    shared: Arc<Shared>,
    /// Keeps a crash with many calls in flight from becoming a burst of Describe calls.
    turns: Semaphore,
    under_way: Mutex<HashSet<ActionId>>,
}

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After this long, what a probe finds may be someone else's doing.
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(24);
/// How far the gateway's clock may be from AWS's, with no answer to tell.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

impl Reconciler {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, turns: Semaphore::new(8), under_way: Mutex::default() }
    }

    pub fn reconcile_all(self: &Arc<Self>) -> Result<(), StoreError> {
        for id in self.shared.store.view(|view| action::select(view, |action| action.state == State::Unknown))? {
            tokio::spawn(self.clone().reconcile(id));
        }
        Ok(())
    }

    /// Ends when the action is settled, or when only a person can settle it.
    pub async fn reconcile(self: Arc<Self>, id: ActionId) {
        if self.under_way.lock().insert(id) {
            self.probe_with_backoff(id).await;
            self.under_way.lock().remove(&id);
        }
    }

    async fn probe_with_backoff(&self, id: ActionId) {
        let mut pause = FIRST_PAUSE;
        while let Some((fingerprint, probe, made)) = self.probe(id).await {
            let (succeeded, evidence) = match probe {
                Probe::Succeeded(evidence) => (true, evidence),
                Probe::Failed(evidence) => (false, evidence),
                Probe::Unknowable => return,
                Probe::NotYet => {
                    if tokio::time::timeout(pause, self.shared.closing()).await.is_ok() {
                        return;
                    }
                    pause = LONGEST_PAUSE.min(pause * 2);
                    continue;
                }
            };
            let note = Note { evidence: Some(evidence), ..Note::default() };
            let vault = self.shared.vault.clone();
            let settling = self.shared.store.transact(move |tx| match settle::reconcile(tx, id, succeeded, &note)? {
                Ok(action) => made.map_or(Ok(()), |(made, call)| {
                    let (account, all) = (&action.case.account, awaited::with_stack(&made.made, &action.case));
                    changes::complete(tx, &vault, &action, |edits| edits.add_made(&call, account, &all))?;
                    awaited::note(tx, &action, &made)
                }),
                Err(_) => Ok(()),
            });
            drop(settling.await);
            return self.shared.waiters.wake(&fingerprint);
        }
    }

    /// The action's fingerprint, what a probe found, and what the call made. `None` once there is nothing to probe.
    async fn probe(&self, id: ActionId) -> Option<(String, Probe, Option<(Creations, Call)>)> {
        // Only those whose turn it is are in memory.
        let (_turn, shared) = (self.turns.acquire().await, self.shared.clone());
        let (action, call) = tokio::task::spawn_blocking(move || {
            let action = shared.store.view(|view| action::find(view, id)).ok()?;
            let action = action.filter(|action| action.state == State::Unknown && action.case.facts.is_some())?;
            shared.unseal(&action).ok().map(|call| (action, call))
        })
        .await
        .ok()??;
        let now = self.shared.clock.now();
        let sent = Some(action.flight.as_ref()?.sent).filter(|sent| now.duration_since(*sent) < GIVE_UP_AFTER)?;
        let Some(identity) = self.shared.identity_for(&action.key, &action.case.agent, &action.case.account).await
        else {
            return Some((action.fingerprint, Probe::NotYet, None));
        };
        let reader = UpstreamReader::new(&identity, None).for_facts(&action.case.agent);
        let (account, facts) = (&action.case.account, action.case.facts.as_ref()?);
        let probe = recipes::probe(&reader, &call, account, facts, sent, now).await;
        let mut creations = None;
        if matches!(probe, Probe::Succeeded(_)) && awaited::may_create(call.op) {
            let between = (later(sent, -CLOCK_SKEW), later(now, CLOCK_SKEW));
            let succeeded = Succeeded { call: &call, account, facts, earlier: &Earlier::default(), between };
            let mut made = succeeded.made_unseen(&reader).await;
            succeeded.bind(&reader, &mut made).await;
            creations = Some((Creations { made, since: between.0, is_old: false }, call.clone()));
        }
        Some((action.fingerprint, probe, creations))
    }
}
