//! What rules know of the past: how much of each `@after` budget is spent, and when things last happened.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Action;
use super::ledger::unless_bad;
use crate::rules::{Budget, Charges, Decision, History};
use crate::store::{Lapsing, StoreError, Table, Tx, View};

/// By rule id: the releases within its window.
const SPENT: Table<Charges> = Table::new("spent");
/// By the key that a rule chose.
const LAST: Lapsing<Timestamp> = Lapsing::new("history");

const HISTORY_LIFETIME: SignedDuration = SignedDuration::from_hours(90 * 24);

pub fn history(view: &View<'_>, keys: Vec<String>) -> Result<History, StoreError> {
    let found = keys.into_iter().filter_map(|key| view.recall(&LAST, &key).map(|time| Some((key, time?))).transpose());
    Ok(History { now: view.now(), last: found.collect::<Result<_, _>>()? })
}

/// The decision, with every budget that the call would overdraw.
pub fn tighten(view: &View<'_>, decision: Arc<Decision>) -> Result<Arc<Decision>, StoreError> {
    let spent = decision.budgets.iter().map(|budget| Ok(charges(view, budget)?.spent(budget.window, view.now())));
    let spent = spent.collect::<Result<Vec<_>, StoreError>>()?;
    Ok(decision.after_spending(&spent))
}

pub fn charge(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    for budget in &action.case.decision.budgets {
        let mut charges = charges(&tx.view(), budget)?;
        charges.add(budget.count, budget.window, tx.now());
        tx.put(&SPENT, &budget.rule, &charges)?;
    }
    remember(tx, &action.case.decision.remember_released)
}

/// The action must still have its flight, which was sent in the transaction that charged it.
pub fn refund(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    let Some(flight) = &action.flight else { return Ok(()) };
    for budget in &action.case.decision.budgets {
        let Some(mut charges) = unless_bad(tx.view().get(&SPENT, &budget.rule))? else { continue };
        charges.refund(budget.count, flight.sent, budget.window, tx.now());
        tx.put(&SPENT, &budget.rule, &charges)?;
    }
    Ok(())
}

pub fn remember(tx: &mut Tx<'_>, keys: &[String]) -> Result<(), StoreError> {
    keys.iter().try_for_each(|key| tx.keep(&LAST, key, tx.now(), HISTORY_LIFETIME))
}

/// The rule whose charges the row with this key holds.
pub fn rule_of(key: &str) -> Option<&str> {
    SPENT.key_in(key)
}

/// Charges that cannot be read count as the whole budget, spent now.
pub fn exhaust_if_bad(tx: &mut Tx<'_>, rule: &str) -> Result<(), StoreError> {
    let charges = match tx.view().get(&SPENT, rule) {
        Err(StoreError::BadRow { .. }) => {
            let mut all = Charges::default();
            all.add(u64::MAX / 2, SignedDuration::ZERO, tx.now());
            all
        }
        stored => stored?.unwrap_or_default(),
    };
    tx.put(&SPENT, rule, &charges)
}

fn charges(view: &View<'_>, budget: &Budget) -> Result<Charges, StoreError> {
    Ok(view.get(&SPENT, &budget.rule)?.unwrap_or_default())
}
