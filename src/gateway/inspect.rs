//! The closer looks that some calls get: into their templates, at their price, and by the assessor.

use std::sync::Arc;

use super::Gateway;
use super::judge::{Judged, Lookups};
use super::proposal::Proposal;
use crate::assessor::Subject;
use crate::catalog::Classes;
use crate::cost;
use crate::facts::Facts;
use crate::recipes::{self, Freshness, Scope};
use crate::rules::{RuleSet, Verdict};
use crate::stacks::{self, Inspector};
use crate::store::StoreError;

impl Gateway {
    /// Adds what a stack call would do and what the call would cost. Returns its classes, with those that this adds.
    pub(super) async fn inspect(
        &self,
        proposal: &Proposal,
        rules: &RuleSet,
        facts: &mut Option<Facts>,
        freshness: Freshness,
    ) -> Classes {
        let Proposal { call, classes, identity, .. } = proposal;
        let wants_price = || freshness == Freshness::Fresh || rules.reads_cost(proposal.agent(), call, *classes);
        if !(classes.is_change() && (stacks::inspects(call.op) || wants_price() && cost::is_costly(call))) {
            return *classes;
        }
        let facts = facts.get_or_insert_with(|| recipes::targets(call, identity.account()));
        let reader = &Lookups { upstream: &self.upstream, identity };
        let scope = Scope { account: identity.account(), principal: identity.principal() };
        let inspector = Inspector { reader, gatherer: &self.gatherer, scope, guard: self.settings.guard.as_ref() };
        // Boxed, so that other calls do not carry these large futures around.
        let stack = Box::pin(inspector.inspect(call, facts, freshness)).await;
        facts.cost = Box::pin(self.prices.estimate(reader, call, stack.as_ref())).await;
        facts.inspection.as_ref().map_or(*classes, |inspection| stacks::classes(inspection, *classes))
    }

    /// Adds the assessor's judgment to the case, and lets it tighten the decision.
    pub(super) async fn assess(&self, proposal: &Proposal, judged: &mut Judged) -> Result<(), StoreError> {
        let Judged { case, fresh, grants, .. } = judged;
        // Such a hold is about to be judged again, with the facts for its card.
        let is_provisional = case.decision.verdict == Verdict::Hold && !*fresh && grants.is_empty();
        let Some(assessor) = self.settings.assessor.as_ref() else { return Ok(()) };
        if case.decision.verdict == Verdict::Deny || is_provisional {
            return Ok(());
        }
        let subject = Subject { case, call: &proposal.call, task: proposal.caller.key.task.as_deref() };
        let judgment = Box::pin(assessor.judge(&self.store, &self.fingerprints, subject, self.closing())).await?;
        let case = Arc::make_mut(case);
        judgment.tighten(Arc::make_mut(&mut case.decision));
        case.assessment = Some(judgment);
        Ok(())
    }
}
