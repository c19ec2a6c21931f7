//! Keeps lookups to a part of one of AWS's quotas, and to less while AWS throttles them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::catalog::Quota;

/// A token bucket, as AWS's own are.
pub struct Pace {
    tokens: Mutex<Tokens>,
    /// Only the first of each lane waits here, so lanes take turns however long they are.
    front: Queue,
    lanes: Mutex<HashMap<Lane, Weak<Queue>>>,
}

/// Tokio's lock is fair.
type Queue = tokio::sync::Mutex<()>;

/// Whose lookups wait behind one another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lane {
    /// Tells agents apart.
    pub owner: usize,
    /// No client's next step depends on it.
    pub is_background: bool,
}

struct Tokens {
    full_rate: f64,
    burst: f64,
    left: f64,
    counted: Instant,
    rate: f64,
    /// Set while every answer is a throttle.
    throttled_since: Option<Instant>,
    slowed: Option<Instant>,
    /// The last time that an answer was no throttle.
    served: Option<Instant>,
    /// When the rate was last changed, either way.
    adjusted: Instant,
}

/// The lookups that are out together are throttled together, and that is one sign.
const ADJUST_EVERY: Duration = Duration::from_secs(1);
const SLOWEST: f64 = 1.0;
const RECOVERY: f64 = 1.25;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);
const STALLED_AFTER: Duration = Duration::from_secs(5);

impl Pace {
    /// `part` is how much of the quota it may use, where 1 is all.
    pub fn new(quota: Quota, part: f64) -> Self {
        let tokens = Mutex::new(Tokens::new(quota, part, Instant::now()));
        Self { tokens, front: Queue::default(), lanes: Mutex::default() }
    }

    /// Returns when one lookup may be sent. Dropped before that, it has used nothing.
    pub async fn turn(&self, lane: Lane) {
        let take = || self.tokens.lock().take(Instant::now());
        if self.front.try_lock().is_ok() && take().is_ok() {
            return;
        }
        let lane = self.queue(lane);
        let _first_of_lane = lane.lock().await;
        let _first = self.front.lock().await;
        while let Err(wait) = take() {
            sleep(wait).await;
        }
    }

    pub fn note_answer(&self, is_throttle: bool) {
        self.tokens.lock().note_answer(is_throttle, Instant::now());
    }

    /// AWS has throttled every lookup for a while, so a turn is not worth a long wait.
    pub fn is_stalled(&self) -> bool {
        self.tokens.lock().throttled_since.is_some_and(|since| since.elapsed() >= STALLED_AFTER)
    }

    pub fn has_served_since(&self, time: Instant) -> bool {
        self.tokens.lock().served > Some(time)
    }

    fn queue(&self, lane: Lane) -> Arc<Queue> {
        let mut lanes = self.lanes.lock();
        lanes.get(&lane).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            lanes.retain(|_, queue| queue.strong_count() > 0);
            lanes.insert(lane, Arc::downgrade(&queue));
            queue
        })
    }
}

impl Tokens {
    fn new(quota: Quota, part: f64, now: Instant) -> Self {
        let (rate, burst) = (quota.rate * part, (quota.burst * part).round().max(1.0));
        Self {
            full_rate: rate,
            burst,
            left: burst,
            counted: now,
            rate,
            throttled_since: None,
            slowed: None,
            served: None,
            adjusted: now,
        }
    }

    /// The error is how long it will be until there is one.
    fn take(&mut self, now: Instant) -> Result<(), Duration> {
        self.left = self.burst.min(self.left + (now - self.counted).as_secs_f64() * self.rate);
        self.counted = now;
        if self.left < 1.0 {
            return Err(Duration::try_from_secs_f64((1.0 - self.left) / self.rate).unwrap_or(Duration::MAX));
        }
        self.left -= 1.0;
        Ok(())
    }

    fn note_answer(&mut self, is_throttle: bool, now: Instant) {
        if !is_throttle {
            let steps = (now - self.adjusted).div_duration_f64(ADJUST_EVERY).floor();
            if steps >= 1.0 {
                (self.rate, self.adjusted) = (self.full_rate.min(self.rate * RECOVERY.powf(steps)), now);
            }
            (self.throttled_since, self.served) = (None, Some(now));
            return;
        }
        let is_lasting = self.slowed.is_some_and(|slowed| now - slowed < FORGOTTEN_AFTER);
        self.throttled_since = self.throttled_since.filter(|_| is_lasting).or(Some(now));
        if self.slowed.is_none_or(|slowed| now - slowed >= ADJUST_EVERY) {
            self.rate = (self.rate / 2.0).max(SLOWEST.min(self.full_rate));
            (self.left, self.counted, self.slowed, self.adjusted) = (0.0, now, Some(now), now);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    const QUOTA: Quota = Quota { rate: 30.0, burst: 15.0, global: false, each: false };

    fn seconds_for(tokens: &mut Tokens, now: &mut Instant, lookups: usize) -> f64 {
        let start = *now;
        for _ in 0..lookups {
            while let Err(wait) = tokens.take(*now) {
                *now += wait + Duration::from_nanos(1);
            }
        }
        ((*now - start).as_secs_f64() * 10.0).round() / 10.0
    }

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let now = &mut Instant::now();
        let tokens = &mut Tokens::new(QUOTA, 1.0 / 3.0, *now);
        assert_eq!(seconds_for(tokens, now, 5), 0.0);
        assert_eq!(seconds_for(tokens, now, 100), 10.0);
        *now += Duration::from_secs(60);
        assert_eq!(seconds_for(tokens, now, 15), 1.0, "an idle minute saves no more than a burst");
    }

    #[test]
    fn throttles_slow_it_and_answers_bring_it_back() {
        let now = &mut Instant::now();
        let tokens = &mut Tokens::new(QUOTA, 1.0 / 3.0, *now);
        (0..16).for_each(|_| tokens.note_answer(true, *now));
        assert_eq!(seconds_for(tokens, now, 10), 2.0, "throttles that come together count once");
        for _ in 0..10 {
            *now += ADJUST_EVERY;
            tokens.note_answer(true, *now);
        }
        assert_eq!(seconds_for(tokens, now, 3), 3.0);
        (0..100).for_each(|_| tokens.note_answer(false, *now));
        assert_eq!(
            (tokens.rate, tokens.throttled_since),
            (RECOVERY.powi(3), None),
            "it recovers by time, not by count"
        );
        tokens.note_answer(false, *now + Duration::from_secs(8));
        assert_eq!(tokens.rate, 10.0);
    }

    #[tokio::test]
    async fn a_long_lane_does_not_keep_a_short_one_waiting() {
        let (pace, order) =
            (Pace::new(Quota { rate: 200.0, burst: 1.0, global: false, each: false }, 1.0), Mutex::new(Vec::new()));
        let ask = async |owner| {
            pace.turn(Lane { owner, is_background: false }).await;
            order.lock().push(owner);
        };
        let first = pace.front.lock().await;
        tokio::join!(join_all([0; 20].into_iter().chain([1; 3]).map(ask)), async move { drop(first) });
        assert_eq!(order.lock()[..6], [0, 1, 0, 1, 0, 1]);
    }
}
