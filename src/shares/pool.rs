//! An amount that agents divide among themselves. Each may hold as much as it leaves free, so one agent alone gets
//! half, two get a third each, and there is room for the next.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub struct Pool {
    size: usize,
    free: Mutex<usize>,
    freed: Notify,
}

/// What one agent holds of a pool.
pub struct Account {
    pool: Arc<Pool>,
    /// The limit, in words for the agent.
    limit: Arc<str>,
    most: usize,
    /// These two change only while the pool is locked.
    used: AtomicUsize,
    has_overrun: AtomicBool,
    /// Of those who wait, only the first in each line watches the pool.
    starting: tokio::sync::Mutex<()>,
    growing: tokio::sync::Mutex<()>,
}

/// Part of an account, until it is dropped.
pub struct Reservation {
    account: Arc<Account>,
    amount: usize,
    /// It is the account's one reservation that has grown past the share.
    overruns: bool,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("this agent has no room left in its share of {0}")]
pub struct OverShare(Arc<str>);

impl Pool {
    pub fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { size, free: Mutex::new(size), freed: Notify::new() })
    }

    /// An account that never holds over `most`, however much is free.
    pub fn account(self: &Arc<Self>, most: usize, limit: String) -> Arc<Account> {
        let (used, has_overrun, starting, growing) = Default::default();
        Arc::new(Account { pool: self.clone(), limit: limit.into(), most, used, has_overrun, starting, growing })
    }

    pub fn size(&self) -> usize {
        self.size
    }
}

impl Account {
    pub fn nothing(self: &Arc<Self>) -> Reservation {
        Reservation { account: self.clone(), amount: 0, overruns: false }
    }

    pub fn try_reserve(self: &Arc<Self>, amount: usize) -> Result<Reservation, OverShare> {
        let mut reservation = self.nothing();
        if reservation.try_grow(amount, false) { Ok(reservation) } else { Err(self.over()) }
    }

    pub async fn reserve(self: &Arc<Self>, amount: usize, wait: Duration) -> Result<Reservation, OverShare> {
        let mut reservation = self.nothing();
        reservation.wait_for(amount, false, wait).await.map(|()| reservation)
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    fn over(&self) -> OverShare {
        OverShare(self.limit.clone())
    }
}

impl Reservation {
    pub fn amount(&self) -> usize {
        self.amount
    }

    /// Grows to `amount`. Calls that have begun could fill a share and then all wait for each other, so one at a time
    /// may grow past it.
    pub async fn grow_to(&mut self, amount: usize, wait: Duration) -> Result<(), OverShare> {
        self.wait_for(amount, true, wait).await
    }

    pub fn shrink_to(&mut self, amount: usize) {
        let Account { pool, most, used, has_overrun, .. } = &*self.account;
        let less = self.amount.saturating_sub(amount);
        if less == 0 {
            return;
        }
        let mut free = pool.free.lock();
        (*free, self.amount) = (*free + less, amount);
        let is_within_share = used.fetch_sub(less, Relaxed) - less <= (*free).min(*most);
        if (amount == 0 || is_within_share) && std::mem::take(&mut self.overruns) {
            has_overrun.store(false, Relaxed);
        }
        drop(free);
        pool.freed.notify_waiters();
    }

    async fn wait_for(&mut self, amount: usize, may_overrun: bool, wait: Duration) -> Result<(), OverShare> {
        if self.try_grow(amount, may_overrun) {
            return Ok(());
        }
        let account = self.account.clone();
        let grown = async {
            let _first = if may_overrun { &account.growing } else { &account.starting }.lock().await;
            loop {
                let mut freed = pin!(account.pool.freed.notified());
                freed.as_mut().enable();
                if self.try_grow(amount, may_overrun) {
                    return;
                }
                freed.await;
            }
        };
        Box::pin(tokio::time::timeout(wait, grown)).await.map_err(|_| account.over())
    }

    fn try_grow(&mut self, amount: usize, may_overrun: bool) -> bool {
        let Account { pool, most, used, has_overrun, .. } = &*self.account;
        // A call that is larger than any share is let in alone, and counts for this much.
        let more = amount.min((pool.size / 8 * 3).max(1)).min(*most).saturating_sub(self.amount);
        if more == 0 {
            return true;
        }
        let mut free = pool.free.lock();
        let Some(left) = free.checked_sub(more) else { return false };
        if used.load(Relaxed) + more > left.min(*most) {
            if !may_overrun
                || left < (pool.size / 16).max(more / 2)
                || !self.overruns && has_overrun.swap(true, Relaxed)
            {
                return false;
            }
            self.overruns = true;
        }
        (*free, self.amount) = (left, self.amount + more);
        used.fetch_add(more, Relaxed);
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn fill(account: &Arc<Account>) -> Vec<Reservation> {
        std::iter::from_fn(|| account.try_reserve(1).ok()).collect()
    }

    #[test]
    fn each_agent_leaves_as_much_as_it_takes() {
        let pool = Pool::new(1600);
        let taken = [(); 4].map(|()| fill(&pool.account(500, "things".into())));
        assert_eq!(taken.each_ref().map(Vec::len), [500, 500, 300, 150]);
    }

    #[tokio::test]
    async fn calls_that_fill_a_share_go_on_one_at_a_time() {
        let account = Pool::new(1600).account(usize::MAX, "things".into());
        let [mut first, mut second] = [(); 2].map(|()| account.try_reserve(400).unwrap());
        first.grow_to(600, Duration::ZERO).await.unwrap();
        let refused = second.grow_to(600, Duration::ZERO).await.unwrap_err();
        assert_eq!(refused.to_string(), "this agent has no room left in its share of things");
        let (grown, ()) = tokio::join!(second.grow_to(600, Duration::from_secs(60)), async { drop(first) });
        assert_eq!((grown, account.used()), (Ok(()), 600));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(4570), failure_persistence: None, ..Config::default() })]

        #[test]
        fn whatever_one_agent_does_another_finds_room_and_all_comes_back(
            steps in prop::collection::vec((0..8_usize, 0..3_u8, 0..2000_usize), 1..80),
        ) {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
            let (_inside, pool) = (runtime.enter(), Pool::new(1600));
            let [greedy, other] = [(); 2].map(|()| pool.account(usize::MAX, String::new()));
            let mut held = [(); 8].map(|()| greedy.nothing());
            for (at, step, amount) in steps {
                match step {
                    0 => held[at] = greedy.try_reserve(amount).unwrap_or_else(|_| greedy.nothing()),
                    1 => drop(held[at].grow_to(amount, Duration::ZERO).now_or_never()),
                    _ => held[at].shrink_to(amount / 4),
                }
                assert_eq!(held.iter().map(Reservation::amount).sum::<usize>() + *pool.free.lock(), 1600);
                assert!(other.try_reserve(50).is_ok());
            }
            drop(held);
            assert_eq!((fill(&greedy).len(), greedy.has_overrun.load(Relaxed)), (800, false));
        }
    }
}
