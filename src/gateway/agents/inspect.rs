//! The facts about a call: its targets, and for some calls their templates and their price.

use super::proposal::Proposal;
use crate::catalog::Classes;
use crate::clock::Clock;
use crate::cost::{self, Prices};
use crate::facts::Facts;
use crate::recipes::{self, Freshness, Gatherer, Masks, Scope};
use crate::rules::{Needs, RuleSet};
use crate::stacks::{self, Guard, Inspector};
use crate::upstream::UpstreamReader;

/// Finds out what there is to know about a call.
pub struct Investigator {
    pub gatherer: Gatherer,
    prices: Prices,
    guard: Option<Guard>,
}

impl Investigator {
    pub fn new(clock: &Clock, guard: Option<Guard>) -> Self {
        Self { gatherer: Gatherer::new(clock.clone()), prices: Prices::new(clock.clone()), guard }
    }

    pub async fn gather(
        &self,
        reader: &UpstreamReader<'_>,
        proposal: &Proposal,
        needs: Needs,
        freshness: Freshness,
    ) -> Option<Facts> {
        let (call, scope) = (&proposal.call, scope(proposal));
        match needs {
            Needs::Nothing => None,
            Needs::Targets => Some(recipes::targets(call, scope.account)),
            // Boxed, so that the calls that need no facts do not carry this large future around.
            Needs::Facts | Needs::Creators => {
                Some(Box::pin(self.gatherer.gather(reader, scope, call, freshness)).await)
            }
        }
    }

    /// Adds the current values of what a change sets, for its card. Those of a stack come with its inspection.
    pub async fn compare(
        &self,
        reader: &UpstreamReader<'_>,
        proposal: &Proposal,
        facts: &mut Facts,
        masks: &dyn Masks,
    ) {
        let Proposal { call, classes, identity, .. } = proposal;
        if classes.is_change() && !stacks::inspects(call.op) {
            let found = Box::pin(recipes::compare_settings(reader, call, facts, identity.account(), masks)).await;
            facts.differences = found.map(Box::new);
        }
    }

    /// Adds what a stack call would do and what the call would cost. Returns its classes, with those that this adds.
    /// `masks` are given for a card, which needs fresh facts.
    pub async fn inspect(
        &self,
        reader: &UpstreamReader<'_>,
        proposal: &Proposal,
        rules: &RuleSet,
        facts: &mut Option<Facts>,
        freshness: Freshness,
        masks: Option<&dyn Masks>,
    ) -> Classes {
        let Proposal { call, classes, identity, .. } = proposal;
        let wants_price = || freshness == Freshness::Fresh || rules.reads_cost(proposal.agent(), call, *classes);
        if !(classes.is_change() && (stacks::inspects(call.op) || wants_price() && cost::is_costly(call))) {
            return *classes;
        }
        let facts = facts.get_or_insert_with(|| recipes::targets(call, identity.account()));
        let scope = scope(proposal);
        let inspector = Inspector { reader, gatherer: &self.gatherer, scope, guard: self.guard.as_ref(), masks };
        // Boxed, so that other calls do not carry these large futures around.
        let stack = Box::pin(inspector.inspect(call, facts, freshness)).await;
        facts.cost = Box::pin(self.prices.estimate(reader, call, stack.as_ref().zip(facts.inspection.as_ref()))).await;
        facts.inspection.as_ref().map_or(*classes, |inspection| stacks::classes(inspection, *classes))
    }
}

fn scope(Proposal { identity, is_planned, .. }: &Proposal) -> Scope<'_> {
    Scope { account: identity.account(), principal: identity.principal(), is_planned: *is_planned }
}
