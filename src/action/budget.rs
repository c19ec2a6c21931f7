//! What rules know of the past: how much of each `@after` budget is spent, and when things last happened.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Action, ActionId};
use crate::clock::later;
use crate::rules::{Budget, Decision, History};
use crate::store::{Lapsing, StoreError, Table, Tx, View};

/// By rule id: the releases within its window.
const SPENT: Table<Vec<Charge>> = Table::new("spent");
/// By the key that a rule chose.
const LAST: Lapsing<Timestamp> = Lapsing::new("history");

const HISTORY_LIFETIME: SignedDuration = SignedDuration::from_hours(90 * 24);

#[derive(Serialize, Deserialize)]
struct Charge {
    action: ActionId,
    time: Timestamp,
    count: u64,
}

pub fn history(view: &View<'_>, keys: Vec<String>) -> Result<History, StoreError> {
    let found = keys.into_iter().filter_map(|key| view.recall(&LAST, &key).map(|time| Some((key, time?))).transpose());
    Ok(History { now: view.now(), last: found.collect::<Result<_, _>>()? })
}

/// The decision once every budget that the call would overdraw has bitten.
pub fn tighten(view: &View<'_>, decision: Arc<Decision>) -> Result<Arc<Decision>, StoreError> {
    decision.budgets.iter().try_fold(decision.clone(), |decision, budget| {
        let spent: u64 = charges(view, budget)?.iter().map(|charge| charge.count).sum();
        Ok(if spent + budget.count > budget.limit { Arc::new(decision.over_budget(budget)) } else { decision })
    })
}

pub fn charge(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    for budget in &action.case.decision.budgets {
        let mut charges = charges(&tx.view(), budget)?;
        charges.push(Charge { action: action.id, time: tx.now(), count: budget.count });
        tx.put(&SPENT, &budget.rule, &charges)?;
    }
    remember(tx, &action.case.decision.remember_released)
}

pub fn refund(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    for budget in &action.case.decision.budgets {
        let mut charges = charges(&tx.view(), budget)?;
        charges.retain(|charge| charge.action != action.id);
        tx.put(&SPENT, &budget.rule, &charges)?;
    }
    Ok(())
}

pub fn remember(tx: &mut Tx<'_>, keys: &[String]) -> Result<(), StoreError> {
    keys.iter().try_for_each(|key| tx.keep(&LAST, key, tx.now(), HISTORY_LIFETIME))
}

fn charges(view: &View<'_>, budget: &Budget) -> Result<Vec<Charge>, StoreError> {
    let mut charges = view.get(&SPENT, &budget.rule)?.unwrap_or_default();
    charges.retain(|charge| later(charge.time, budget.window) > view.now());
    Ok(charges)
}
