//! What the lookups of all calls have in common.

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::kept::{LookupKey, ReadResult};
use super::pace::{Lane, Pace};
use crate::catalog::{LOOKUPS, Op};

/// The percentage of each of AWS's quotas that lookups may use.
const DEFAULT_SHARE: u32 = 33;

const CAPACITY: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4095);
const DENIAL_LIFETIME: Duration = Duration::from_secs(60);
const REGION_LIFETIME: Duration = Duration::from_secs(5);

/// The account, the region and the quota's name.
type QuotaKey = (String, String, &'static str);
type SaidRegion = (Option<String>, Instant);

/// One lookup, for all who ask it.
#[derive(Default)]
pub struct SharedLookup {
    pub answer: OnceCell<ReadResult>,
    sent: OnceLock<Instant>,
}

pub struct Traffic {
    part: f64,
    paces: Mutex<LruCache<QuotaKey, Arc<Pace>>>,
    unanswered: Mutex<LruCache<(LookupKey, Lane), Weak<SharedLookup>>>,
    /// When a principal was last denied an operation.
    denials: Mutex<LruCache<(String, Op), Instant>>,
    /// By account and bucket: what S3 last said of its region, and when.
    regions: Mutex<LruCache<[String; 2], SaidRegion>>,
}

impl Traffic {
    pub fn new(percent: Option<NonZeroU32>) -> Self {
        Self {
            part: f64::from(percent.map_or(DEFAULT_SHARE, NonZeroU32::get)) / 100.0,
            paces: Mutex::new(LruCache::sparse(CAPACITY)),
            unanswered: Mutex::new(LruCache::sparse(CAPACITY)),
            denials: Mutex::new(LruCache::sparse(CAPACITY)),
            regions: Mutex::new(LruCache::sparse(CAPACITY)),
        }
    }

    pub fn pace(&self, account: &str, region: &str, op: Op) -> Arc<Pace> {
        let (name, quota) = LOOKUPS.quota(op);
        let key = (account.to_owned(), if quota.global { String::new() } else { region.to_owned() }, name);
        self.paces.lock().get_or_insert(key, || Arc::new(Pace::new(quota, self.part))).clone()
    }

    /// One that has been sent is shared only if that was after `since`, so no answer is older than its asker allows.
    pub fn join(&self, key: LookupKey, lane: Lane, since: Option<Instant>) -> Arc<SharedLookup> {
        let is_new_enough = |lookup: &Arc<SharedLookup>| {
            !lookup.answer.initialized() && lookup.sent.get().is_none_or(|sent| since.is_some_and(|it| *sent > it))
        };
        let mut unanswered = self.unanswered.lock();
        unanswered.get(&(key, lane)).and_then(Weak::upgrade).filter(is_new_enough).unwrap_or_else(|| {
            let lookup = Arc::default();
            unanswered.put((key, lane), Arc::downgrade(&lookup));
            lookup
        })
    }

    pub fn note_bucket_region(&self, account: &str, bucket: &str, region: Option<String>) {
        self.regions.lock().put([account, bucket].map(str::to_owned), (region, Instant::now()));
    }

    pub fn bucket_region(&self, account: &str, bucket: &str) -> Option<Option<String>> {
        let key = [account, bucket].map(str::to_owned);
        self.regions.lock().get(&key).filter(|(_, at)| at.elapsed() < REGION_LIFETIME).map(|(it, _)| it.clone())
    }

    pub fn note_denial(&self, principal: &str, op: Op) {
        self.denials.lock().put((principal.to_owned(), op), Instant::now());
    }

    pub fn was_denied(&self, principal: &str, op: Op) -> bool {
        let mut denials = self.denials.lock();
        !denials.is_empty() && denials.get(&(principal.to_owned(), op)).is_some_and(|at| at.elapsed() < DENIAL_LIFETIME)
    }
}

impl SharedLookup {
    /// Call it just before each try. The first counts.
    pub fn note_sent(&self) {
        self.sent.get_or_init(Instant::now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lookup_is_shared_unless_its_answer_may_be_older_than_the_asker_allows() {
        let (traffic, tick) = (Traffic::new(None), Duration::from_millis(1));
        let is_shared = |prepare: &dyn Fn(&SharedLookup), since: Option<Instant>| {
            let first = traffic.join([0; 32], Lane::default(), None);
            prepare(&first);
            Arc::ptr_eq(&first, &traffic.join([0; 32], Lane::default(), since))
        };
        let (earlier, later) = (Instant::now() - tick, Instant::now() + Duration::from_mins(1));
        assert!(is_shared(&|_| {}, None));
        assert!(is_shared(&SharedLookup::note_sent, Some(earlier)));
        assert!(!is_shared(&SharedLookup::note_sent, Some(later)));
        assert!(!is_shared(&SharedLookup::note_sent, None));
        assert!(!is_shared(&|it| it.answer.set(Ok(<_>::default())).unwrap(), Some(earlier)));
    }
}
