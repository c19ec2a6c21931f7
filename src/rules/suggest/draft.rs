//! A permit and its budget, for one habit or a few.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use super::habit::{Habit, Purpose};
use crate::rules::grant::text::literal;

/// With their budgets, that is ten rules.
const MAX_DRAFTS: usize = 5;

pub struct Draft<'p> {
    pub id: String,
    /// Of one agent, in one account.
    pub habits: Vec<Habit<'p>>,
    /// So many releases in so many hours.
    pub budget: (u64, i64),
}

impl<'p> Draft<'p> {
    /// One for each habit while there is room. After that, those of an agent that are most alike share one, and if none
    /// can, the last is left out. `salt` keeps the ids from those of the drafts that are in force.
    pub fn all(habits: Vec<Habit<'p>>, salt: &str) -> Vec<Self> {
        let mut bundles = Vec::from_iter(habits.into_iter().map(|habit| vec![habit]));
        while bundles.len() > MAX_DRAFTS {
            let pairs = bundles.iter().enumerate().flat_map(|(later, one)| {
                let earlier = bundles.iter().take(later).enumerate();
                earlier.filter_map(move |(earlier, other)| Some((distance(one, other)?, earlier, later)))
            });
            let Some((_, earlier, later)) = pairs.min() else { break };
            let moved = bundles.remove(later);
            bundles.get_mut(earlier).into_iter().for_each(|bundle| bundle.extend(moved.iter().cloned()));
        }
        bundles.into_iter().take(MAX_DRAFTS).map(|habits| Self::new(habits, salt)).collect()
    }

    pub fn new(habits: Vec<Habit<'p>>, salt: &str) -> Self {
        let hash = hex::encode(Sha256::digest(Habit::rule(&habits, Purpose::Permit) + salt).split_at(3).0);
        let agent = habits.first().map(|habit| habit.agent);
        let id = Vec::from_iter(agent.into_iter().chain(services(&habits)).chain([hash.as_str()])).join("-");
        // Until a replay has measured the rate, the budget only counts.
        Self { id, habits, budget: (u64::from(u32::MAX), 1) }
    }

    pub fn budget_id(&self) -> String {
        format!("{}-budget", self.id)
    }

    pub fn permit(&self) -> String {
        format!("@id({})\n{}", literal(&self.id), Habit::rule(&self.habits, Purpose::Permit))
    }

    pub fn text(&self) -> String {
        let (id, (limit, hours)) = (literal(&self.budget_id()), self.budget);
        let notes = format!("@id({id}) @hold(\"That is more than usual\") @after(\"{limit}/{hours}h\")");
        format!("{}\n{notes}\n{}", self.permit(), Habit::rule(&self.habits, Purpose::Budget))
    }
}

fn services(habits: &[Habit]) -> BTreeSet<&'static str> {
    habits.iter().flat_map(|habit| &habit.uses).map(|it| it.op.service.name.as_str()).collect()
}

/// How badly two would share a budget, or `None` if they cannot share a rule. What is grave is kept apart longest.
fn distance(one: &[Habit], other: &[Habit]) -> Option<(bool, u64, bool)> {
    let whose = |habits: &[Habit]| habits.first().map(|habit| (habit.agent.to_owned(), habit.account.to_owned()));
    let least = one.iter().chain(other).map(Habit::weight).min()?;
    let total: u64 = one.iter().chain(other).map(Habit::weight).sum();
    let is_grave = one.iter().chain(other).any(Habit::is_grave);
    (whose(one) == whose(other)).then(|| (is_grave, total / least.max(1), services(one) != services(other)))
}
