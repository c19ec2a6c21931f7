//! How much of an `@after` budget is spent. The gateway and a replay both count with this.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::clock::later;

/// Up to this many are kept one by one.
const MAX_CHARGES: usize = 128;
/// Past that, those in the same one of this many slots of the window become one.
const SLOTS: i128 = 64;

/// The releases in one rule's window, earliest first. A merged charge lapses with its latest part, so rounding only
/// ever counts a release for longer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Charges(Vec<Charge>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Charge {
    time: Timestamp,
    count: u64,
}

impl Charges {
    pub fn spent(&self, window: SignedDuration, now: Timestamp) -> u64 {
        let current = self.0.iter().filter(|charge| later(charge.time, window) > now);
        current.fold(0, |sum, charge| charge.count.saturating_add(sum))
    }

    pub fn add(&mut self, count: u64, window: SignedDuration, now: Timestamp) {
        // A slot is dropped whole, so that a refund never finds its neighbours without its own charge.
        let oldest = slot(later(now, -window), window);
        self.0.retain(|charge| slot(charge.time, window) >= oldest);
        self.0.push(Charge { time: now, count });
        // The clock may have stepped back.
        self.0.sort_by_key(|charge| charge.time);
        // The slots are fixed in time, or a steady stream of calls would carry its first charge along for ever. They
        // widen only for charges that a clock which was ahead has left in the future.
        let mut width = window;
        while self.0.len() > MAX_CHARGES {
            self.0.dedup_by(|next, kept| {
                let merges = slot(next.time, width) == slot(kept.time, width);
                if merges {
                    *kept = Charge { time: next.time, count: kept.count.saturating_add(next.count) };
                }
                merges
            });
            width = width.max(SignedDuration::from_nanos(1)).saturating_mul(2);
        }
    }

    /// Takes back what was added at `sent`, unless that has lapsed.
    pub fn refund(&mut self, mut count: u64, sent: Timestamp, window: SignedDuration, now: Timestamp) {
        if later(sent, window) <= now {
            return;
        }
        let may_hold_it = |charge: &&mut Charge| charge.time >= sent && slot(charge.time, window) == slot(sent, window);
        for charge in self.0.iter_mut().filter(may_hold_it) {
            let taken = count.min(charge.count);
            (charge.count, count) = (charge.count - taken, count - taken);
        }
        self.0.retain(|charge| charge.count > 0);
    }
}

fn slot(time: Timestamp, window: SignedDuration) -> i128 {
    time.as_nanosecond().div_euclid((window.as_nanos() / SLOTS).max(1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const SECONDS: i64 = 6400;
    const WINDOW: SignedDuration = SignedDuration::from_secs(SECONDS);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    /// The exact model: every release that was not refunded, by second.
    fn since(releases: &[(i64, u64)], second: i64) -> u64 {
        releases.iter().filter(|(time, _)| *time > second).map(|(_, count)| count).sum()
    }

    /// Each step moves the clock, adds a count, and may refund one of the last releases.
    fn steps(moves: impl Strategy<Value = i64>) -> impl Strategy<Value = Vec<(i64, u64, Option<usize>)>> {
        prop::collection::vec((moves, 1..5_u64, prop::option::weighted(0.2, 0..300_usize)), 0..700)
    }

    /// Calls `check` after each step, with the time, the latest time so far, and the model.
    fn run(steps: &[(i64, u64, Option<usize>)], check: impl Fn(&Charges, i64, i64, &[(i64, u64)])) {
        let (mut charges, mut releases, mut now, mut latest) = (Charges::default(), Vec::new(), 0, 0);
        for &(by, count, refund) in steps {
            now += by;
            latest = latest.max(now);
            charges.add(count, WINDOW, at(now));
            releases.push((now, count));
            let refunded = refund.and_then(|back| releases.len().checked_sub(back + 1));
            if let Some(index) = refunded.filter(|index| releases[*index].0 + SECONDS > latest) {
                let (sent, count) = releases.remove(index);
                charges.refund(count, at(sent), WINDOW, at(now));
            }
            assert!(charges.0.len() <= MAX_CHARGES);
            check(&charges, now, latest, &releases);
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn few_charges_are_exact(steps in steps(60..400_i64)) {
            run(&steps, |charges, now, _, releases| {
                assert_eq!(charges.spent(WINDOW, at(now)), since(releases, now - SECONDS));
            });
        }

        #[test]
        fn many_count_for_at_most_one_slot_longer(steps in steps(0..40_i64)) {
            run(&steps, |charges, now, _, releases| {
                let (least, most) = (since(releases, now - SECONDS), since(releases, now - SECONDS - SECONDS / 64));
                assert!((least..=most).contains(&charges.spent(WINDOW, at(now))));
            });
        }

        #[test]
        fn a_clock_that_steps_back_frees_nothing(steps in steps(prop_oneof![30 => 0..90_i64, 1 => -3000..0_i64])) {
            run(&steps, |charges, now, latest, releases| {
                assert!(charges.spent(WINDOW, at(now)) >= since(releases, latest - SECONDS));
            });
        }
    }

    #[test]
    fn a_clock_that_keeps_going_back_loses_no_charge_and_stays_bounded() {
        let steps = [(-SECONDS, 1, None); 1000];
        run(&steps, |charges, now, _, releases| assert_eq!(charges.spent(WINDOW, at(now)), releases.len() as u64));
    }

    #[test]
    fn refunding_what_has_lapsed_takes_nothing_from_the_rest() {
        let mut charges = Charges::default();
        charges.add(2, WINDOW, at(0));
        charges.add(3, WINDOW, at(50));
        charges.refund(5, at(0), WINDOW, at(SECONDS));
        assert_eq!(charges.spent(WINDOW, at(SECONDS)), 3);
    }

    #[test]
    fn a_stored_charge_may_name_its_action() {
        let row = format!(r#"[{{"action": "a", "time": "{}", "count": 4}}]"#, at(0));
        assert_eq!(serde_json::from_str::<Charges>(&row).unwrap().spent(WINDOW, at(1)), 4);
    }
}
