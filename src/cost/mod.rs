//! A monthly estimate of what a call would start paying for, at on-demand list prices.
//!
//! It leaves out usage charges, discounts, extended support for old versions, and an image's own volumes and
//! Marketplace fee.

mod billable;
mod pricer;
mod prices;
mod recipe;
mod setting;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::OnceLock;

use futures_util::FutureExt;

use self::billable::BILLABLE;
use self::pricer::Pricer;
use self::recipe::RECIPES;
use crate::catalog::Op;
use crate::clock::Clock;
use crate::facts::{Estimate, Inspection};
use crate::recipes::{ReadError, Reader};
use crate::stacks::ResultingStack;
use crate::wire::{Call, Params};

pub use prices::Prices;

/// Asks nothing more once a lookup has gone unanswered, since each of the rest might wait as long. The wait for a turn
/// is no such failure: the reader's own deadline bounds that, and a repeat has the prices that were found.
struct Impatient<'a, R> {
    reader: &'a R,
    silence: OnceLock<ReadError>,
}

impl<R: Reader> Reader for Impatient<'_, R> {
    async fn read(&self, op: Op, region: &str, params: Params) -> Result<Params, ReadError> {
        if let Some(silence) = self.silence.get() {
            return Err(silence.clone());
        }
        self.reader.read(op, region, params).await.inspect_err(|error| {
            if matches!(error, ReadError::Unanswered(_)) {
                self.silence.get_or_init(|| error.clone());
            }
        })
    }
}

/// Whether the call itself may start or enlarge a standing charge.
pub fn is_costly(call: &Call) -> bool {
    let (name, params) = (call.op.id(), &call.params);
    call.op.model.classes.is_change()
        && RECIPES.as_ref().zip(BILLABLE.as_ref()).is_none_or(|(recipes, billable)| {
            let by_name = match recipes.covers(name) {
                true => {
                    recipes.charges(name).any(|it| it.may_apply(params)) || recipes.of_existing(name, params).is_some()
                }
                false => billable.by_name(name),
            };
            by_name || billable.settings_in(name, params).next().is_some()
        })
}

/// For a call from a record or an example that has no estimate: the one that it would get, if that takes no lookup.
pub fn without_lookups(call: &Call) -> Option<Estimate> {
    struct Offline;
    impl Reader for Offline {
        async fn read(&self, _: Op, _: &str, _: Params) -> Result<Params, ReadError> {
            std::future::pending().await
        }
    }
    let (recipes, billable) = RECIPES.as_ref().zip(BILLABLE.as_ref())?;
    let (prices, mut estimate) = (Prices::new(Clock::default()), Estimate::default());
    let pricer = Pricer { prices: &prices, reader: &Offline, recipes, billable, region: &call.region };
    pricer.add(&mut estimate, "", call.op.id(), &call.params).now_or_never()?;
    estimate.gaps.is_empty().then_some(estimate)
}

impl Prices {
    /// Of the call, and of the stack that it would leave. `None` if nothing is costly.
    pub async fn estimate(
        &self,
        reader: &impl Reader,
        call: &Call,
        stack: Option<(&ResultingStack, &Inspection)>,
    ) -> Option<Estimate> {
        let Some((recipes, billable)) = RECIPES.as_ref().zip(BILLABLE.as_ref()) else {
            return Some(Estimate::failed("the recipes are broken"));
        };
        let mut estimate = Estimate::default();
        let reader = &Impatient { reader, silence: OnceLock::new() };
        let pricer = Pricer { prices: self, reader, recipes, billable, region: &call.region };
        if is_costly(call) {
            pricer.add(&mut estimate, "", call.op.id(), &call.params).await;
        }
        if let Some((stack, inspection)) = stack {
            let changed: BTreeSet<_> = inspection.changes.iter().map(|change| &change.resource).collect();
            for (path, resource) in &stack.resources {
                let before = estimate.cents();
                pricer.add(&mut estimate, &format!("{path}: "), &resource.kind, &resource.properties).await;
                if !changed.contains(path) {
                    estimate.unchanged = estimate.unchanged.saturating_add(estimate.cents() - before);
                }
            }
        }
        if stack.is_some_and(|(stack, _)| stack.incomplete) {
            estimate.gaps.push("not all that it deploys could be inspected".into());
        }
        (is_costly(call) || estimate != Estimate::default()).then_some(estimate)
    }
}
