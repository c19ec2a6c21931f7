//! The reads before and after a change that let it be undone.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::exchange::Received;
use super::proposal::Proposal;
use crate::action::changes::Draft;
use crate::action::{Case, awaited, ownership};
use crate::cost;
use crate::facts::{Estimate, Facts, Reversal};
use crate::gateway::shared::Shared;
use crate::recipes::{self, Earlier, Edits, Fate, Made, Subject};
use crate::upstream::{Kept, UpstreamReader};
use crate::vault::VaultError;

/// What a change acts on and replaces. It may hold secrets.
#[derive(Clone)]
pub struct Replaced {
    subjects: Vec<Subject>,
    pub edits: Edits,
    pub earlier: Arc<Earlier>,
    is_draft: bool,
}

/// How long these reads may keep the agent waiting. A call that outlasts the first cannot be undone.
const PATIENCE_BEFORE: Duration = Duration::from_secs(10);
const PATIENCE_AFTER: Duration = Duration::from_secs(3);

/// Says in the facts whether the change can be undone. `None` for one that is only counted. `is_weighed`: a card or a
/// rule will have that.
pub async fn before(
    shared: &Shared,
    proposal: &Proposal,
    facts: &mut Facts,
    kept: Option<&Kept>,
    is_weighed: bool,
) -> Option<Replaced> {
    let Proposal { call, identity, .. } = proposal;
    if !shared.actions.keeps_changes() || proposal.is_by_operator() {
        facts.reversal = Some(Reversal::none(if proposal.is_by_operator() {
            "it is part of an undo"
        } else {
            "changes are not kept"
        }));
        return None;
    }
    let may_create = awaited::may_create(call.op);
    if !(may_create || recipes::may_leave_edits(call.op)) {
        return None;
    }
    let (account, subjects) = (identity.account(), recipes::subjects(call, facts, identity.account()));
    let is_watched = |subject: &Subject| {
        !proposal.is_planned && shared.store.view(|view| ownership::is_owned(view, &subject.key)).unwrap_or(false)
    };
    let reader = reader(proposal, PATIENCE_BEFORE).keeping(kept).sharing();
    let purpose = (is_weighed, proposal.is_planned);
    let foreseen = Box::pin(recipes::foresee(&reader, (call, facts, account), &subjects, is_watched, purpose)).await;
    facts.reversal = match &facts.inspection {
        Some(inspection) => crate::stacks::reversal(inspection, foreseen.reversal),
        None => foreseen.reversal,
    };
    Draft::is_needed(&subjects, &foreseen.edits, may_create || foreseen.is_draft).then_some(Replaced {
        subjects,
        edits: foreseen.edits,
        earlier: foreseen.earlier,
        is_draft: foreseen.is_draft,
    })
}

/// For a change that has succeeded. `kept` has the reads made since its answer.
pub async fn after(
    (proposal, kept): (&Proposal, &Kept),
    case: &Case,
    replaced: &Replaced,
    received: &Received,
    made: &[Made],
) -> Edits {
    let (mut edits, reader) = (replaced.edits.clone(), reader(proposal, PATIENCE_AFTER).keeping(Some(kept)).sharing());
    edits
        .observe(
            &reader,
            (&proposal.call, &case.account),
            || received.results(proposal),
            &awaited::with_stack(made, case),
        )
        .await;
    edits
}

impl Replaced {
    pub fn draft(&self, shared: &Shared, proposal: &Proposal) -> Result<Box<Draft>, VaultError> {
        let is_any = !(self.edits.is_empty() && self.edits.sensitive.is_empty());
        let edits = is_any.then(|| shared.vault.seal(&proposal.fingerprint, &self.edits)).transpose()?;
        let mut subjects = self.subjects.clone();
        if subjects.iter().all(|it| it.fate == Fate::Used) && self.edits.is_empty() && !self.is_draft {
            let Proposal { call, identity, .. } = proposal;
            subjects.push(Subject::of_service(&call.op.service.name, identity.account(), &call.region));
        }
        let cost = cost::is_costly(&proposal.call).then(|| {
            cost::without_lookups(&proposal.call).unwrap_or_else(|| Estimate::failed("no rule asked for its price"))
        });
        Ok(Box::new(Draft { subjects, edits, cost }))
    }
}

fn reader(proposal: &Proposal, patience: Duration) -> UpstreamReader<'_> {
    let reader = UpstreamReader::new(&proposal.identity, Some(&proposal.share));
    reader.for_facts(proposal.agent()).until(Instant::now() + patience)
}
