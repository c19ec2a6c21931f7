//! Each agent's approved plans, decrypted. The store has the last word on whether a step can still be used.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard, RwLock};
use serde::{Deserialize, Serialize};

use crate::action::plan::{self, Approved, Demands, Progress};
use crate::action::{self, Action, ActionId};
use crate::facts::{Extent, Inspection, Target};
use crate::plans::{Learnt, Plan};
use crate::store::{Store, StoreError, View};
use crate::vault::Vault;
use crate::wire::Params;

pub struct Plans {
    by_agent: RwLock<HashMap<String, Known>>,
    changes: AtomicU64,
    store: Store,
    vault: Arc<Vault>,
}

struct Known {
    plans: Arc<[Arc<ApprovedPlan>]>,
    /// After this the store must be asked again.
    until: Timestamp,
    /// And once the count of changes is no longer this.
    changes: u64,
}

/// What a plan's action keeps encrypted.
#[derive(Serialize, Deserialize)]
pub struct SealedPlan {
    pub plan: Plan,
    /// One for each step.
    pub seen: Vec<Seen>,
    /// By step, the parameters that its card masks.
    pub secrets: Params,
}

/// The part that an undo's has too.
#[derive(Deserialize)]
struct Masked {
    secrets: Params,
}

/// What a card showed of a step.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seen {
    pub demands: Arc<Demands>,
    /// Without their tags and state, which the plan itself may change, and which the rules see anew.
    pub targets: Vec<Target>,
    /// What each of its calls on a stack would do.
    pub inspections: Vec<Inspection>,
    /// By operation: how far its calls could be undone.
    #[serde(default)]
    pub extents: BTreeMap<String, Extent>,
}

pub struct ApprovedPlan {
    pub id: ActionId,
    pub since: Timestamp,
    pub account: String,
    pub principal: String,
    pub plan: Plan,
    pub seen: Vec<Seen>,
    /// The positions of its calls.
    by_operation: HashMap<String, Vec<usize>>,
    learnt: Mutex<HashMap<usize, Learnt>>,
}

impl Plans {
    pub fn new(store: Store, vault: Arc<Vault>) -> Self {
        Self { by_agent: RwLock::default(), changes: AtomicU64::new(0), store, vault }
    }

    /// As they were last read, the newest first.
    pub fn of(&self, agent: &str, now: Timestamp) -> Result<Arc<[Arc<ApprovedPlan>]>, StoreError> {
        let known = self
            .by_agent
            .read()
            .get(agent)
            .filter(|known| now < known.until && known.changes == self.changes.load(Ordering::SeqCst))
            .map(|known| known.plans.clone());
        known.map_or_else(|| self.read(agent), Ok)
    }

    /// As the store has them now.
    pub fn read(&self, agent: &str) -> Result<Arc<[Arc<ApprovedPlan>]>, StoreError> {
        let changes = self.changes.load(Ordering::SeqCst);
        let earlier = self.by_agent.read().get(agent).map(|known| known.plans.clone()).unwrap_or_default();
        let known = self.store.view(|view| {
            let approved = plan::approved(view, agent)?;
            let until = approved.iter().map(|it| it.expires).min().unwrap_or(Timestamp::MAX);
            let each = approved.into_iter().rev().filter_map(|approved| {
                match earlier.iter().find(|it| it.id == approved.id) {
                    Some(plan) => Some(Ok(plan.clone())),
                    None => self.load(view, &approved).transpose(),
                }
            });
            Ok(Known { plans: each.collect::<Result<_, StoreError>>()?, until, changes })
        })?;
        let plans = known.plans.clone();
        self.by_agent.write().insert(agent.to_owned(), known);
        Ok(plans)
    }

    /// Call it after a plan has been approved or has ended.
    pub fn forget(&self) {
        self.changes.fetch_add(1, Ordering::SeqCst);
    }

    /// How far it has got, and what each call that is done has learnt.
    pub fn progress<'a>(
        &self,
        plan: &'a ApprovedPlan,
    ) -> Result<(Progress, MutexGuard<'a, HashMap<usize, Learnt>>), StoreError> {
        let mut learnt = plan.learnt.lock();
        let progress = self.store.view(|view| {
            let progress = plan::progress(view, plan.id)?;
            for (at, _) in progress.done.iter().enumerate().filter(|(_, times)| **times > 0) {
                if let std::collections::hash_map::Entry::Vacant(place) = learnt.entry(at) {
                    let sealed = plan::learnt(view, plan.id, at)?;
                    place.insert(sealed.and_then(|it| self.vault.open(plan.id.as_str(), &it).ok()).unwrap_or_default());
                }
            }
            Ok(progress)
        })?;
        Ok((progress, learnt))
    }

    /// What its card masks.
    pub fn secrets(&self, action: &Action) -> Result<Params, StoreError> {
        let sealed = self.store.view(|view| action::secrets(view, action.id))?;
        let opened = sealed.map(|sealed| self.vault.open::<Masked>(&action.fingerprint, &sealed)).transpose()?;
        Ok(opened.map(|it| it.secrets).unwrap_or_default())
    }

    /// One that cannot be read releases nothing, and its calls are held.
    fn load(&self, view: &View<'_>, approved: &Approved) -> Result<Option<Arc<ApprovedPlan>>, StoreError> {
        let (action, sealed) = match (action::find(view, approved.id), action::secrets(view, approved.id)) {
            (Err(StoreError::BadRow { .. }), _) | (_, Err(StoreError::BadRow { .. })) => return Ok(None),
            (action, sealed) => (action?, sealed?),
        };
        let Some((action, sealed)) = action.zip(sealed) else { return Ok(None) };
        let Ok(SealedPlan { plan, seen, .. }) = self.vault.open(&action.fingerprint, &sealed) else { return Ok(None) };
        let mut by_operation = HashMap::<_, Vec<_>>::new();
        plan.calls
            .iter()
            .enumerate()
            .for_each(|(at, call)| by_operation.entry(call.operation.clone()).or_default().push(at));
        let (account, principal) = (action.case.account.clone(), action.case.principal.clone());
        let (id, since, learnt) = (approved.id, approved.since, Mutex::default());
        Ok(Some(Arc::new(ApprovedPlan { id, since, account, principal, plan, seen, by_operation, learnt })))
    }
}

impl ApprovedPlan {
    /// The positions of its calls of one operation.
    pub fn calls_of(&self, operation: &str) -> &[usize] {
        self.by_operation.get(operation).map_or(&[], Vec::as_slice)
    }
}
