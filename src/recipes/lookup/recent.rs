//! Lets reads and calls on parts share a lookup for a few seconds, so that a sync of 1,000 files makes a few.

use std::num::NonZeroUsize;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::reads::LookupResult;
use crate::clock::Clock;
use crate::recipes::naming::name::Place;

/// Counted from when the lookup began.
const MAX_AGE: SignedDuration = SignedDuration::from_secs(5);
const CAPACITY: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4095);

pub struct Recent {
    clock: Clock,
    slots: Mutex<LruCache<Key, Arc<Slot>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    /// Another identity may be allowed to see less.
    pub principal: String,
    pub kind: &'static str,
    pub place: Place,
    pub names: Vec<(String, Option<String>)>,
    pub identity: bool,
}

struct Slot {
    began: Timestamp,
    seen: OnceCell<Vec<LookupResult>>,
}

impl Recent {
    pub fn new(clock: Clock) -> Self {
        Self { clock, slots: Mutex::new(LruCache::new(CAPACITY)) }
    }

    /// What a recent or running lookup of the same key found, or else what `look` finds.
    pub async fn get_or<F: Future<Output = Vec<LookupResult>>>(
        &self,
        key: Key,
        look: impl FnOnce() -> F,
    ) -> Vec<LookupResult> {
        let now = self.clock.now();
        let slot = {
            let mut slots = self.slots.lock();
            slots.get(&key).filter(|slot| slot.is_usable(now)).cloned().unwrap_or_else(|| {
                let slot = Arc::new(Slot { began: now, seen: OnceCell::new() });
                slots.put(key, slot.clone());
                slot
            })
        };
        slot.seen.get_or_init(look).await.clone()
    }

    /// Lookups that are still running are dropped too, since they may have been answered before the change.
    pub fn clear(&self) {
        self.slots.lock().clear();
    }
}

impl Slot {
    /// What is absent may be made at any moment, and what failed is worth another try.
    fn is_usable(&self, now: Timestamp) -> bool {
        (SignedDuration::ZERO..MAX_AGE).contains(&now.duration_since(self.began))
            && self.seen.get().is_none_or(|seen| seen.iter().all(|seen| matches!(seen, LookupResult::Found(_))))
    }
}
