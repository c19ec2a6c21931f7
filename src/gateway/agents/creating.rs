//! The reads before and after a create that show what it made, and who made a later call's targets.

use std::sync::Arc;
use std::time::Duration;

use http::header::DATE;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::exchange::Received;
use super::proposal::Proposal;
use crate::action::awaited::{self, Creations};
use crate::action::{Case, ownership};
use crate::clock::later;
use crate::facts::{Fact, Facts};
use crate::gateway::shared::Shared;
use crate::gateway::shared::members::{self, Asker};
use crate::recipes::{Earlier, Succeeded};
use crate::rules::Verdict;
use crate::store::StoreError;
use crate::upstream::{Kept, UpstreamReader};
use crate::wire::Outcome;

/// How long any of these may keep the agent waiting.
const PATIENCE: Duration = Duration::from_secs(5);
/// AWS rounds its times down to seconds, and its clocks differ a little.
const SLACK: SignedDuration = SignedDuration::from_secs(2);

/// What was there just before a create was sent.
pub struct Before {
    earlier: Arc<Earlier>,
    /// It was not sent before this.
    sent: Timestamp,
}

/// `None` for a call that can make nothing. `listed` is from its judgment, if changes are kept.
pub async fn before(
    shared: &Shared,
    proposal: &Proposal,
    case: &Case,
    listed: Option<Arc<Earlier>>,
) -> Option<Box<Before>> {
    if !(case.classes.is_change() && awaited::may_create(proposal.call.op)) || case.decision.verdict == Verdict::Deny {
        return None;
    }
    let earlier = match listed {
        Some(listed) => listed,
        None => Box::pin(Earlier::list(&reader(proposal), &proposal.call, &case.account)).await.into(),
    };
    Some(Box::new(Before { earlier, sent: shared.clock.now() }))
}

/// Nothing, unless it succeeded. `kept` has the reads made since the answer.
pub async fn made(
    shared: &Shared,
    (proposal, kept): (&Proposal, &Kept),
    case: &Case,
    Before { earlier, sent }: &Before,
    received: &Received,
) -> Option<Creations> {
    let (Some(facts), Received::Whole(answer, Outcome::Succeeded { .. })) = (&case.facts, received) else {
        return None;
    };
    let now = shared.clock.now();
    let date = answer.headers().get(DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
    let answered = date.unwrap_or(now);
    let between = (later(answered, -(now.duration_since(*sent) + SLACK)), later(answered, SLACK));
    let succeeded = Succeeded { call: &proposal.call, account: &case.account, facts, earlier, between };
    let results = received.results(proposal);
    let (mut made, is_old) = (succeeded.made(results.as_ref()), results.is_some_and(|it| succeeded.answers_old(&it)));
    succeeded.bind(&reader(proposal).keeping(Some(kept)), &mut made).await;
    succeeded.bind_unseen(&mut made);
    Some(Creations { made, since: between.0, is_old })
}

/// Says of each target who made it. One that is nobody's may have come with something that the asker has just made.
pub async fn add_creators(shared: &Shared, facts: &mut Facts, asker: Asker<'_>) -> Result<(), StoreError> {
    let Asker { account, region, .. } = asker;
    let add = |facts: &mut Facts| shared.store.view(|view| ownership::add_creators(view, facts, account, region));
    add(facts)?;
    let is_any_unowned = facts.targets.iter().any(|it| it.created.is_none() && matches!(it.fact, Fact::Found(_)));
    if is_any_unowned && Box::pin(members::find(shared, Some(asker), Instant::now() + PATIENCE)).await? {
        add(facts)?;
    }
    Ok(())
}

fn reader(proposal: &Proposal) -> UpstreamReader<'_> {
    let reader = UpstreamReader::new(&proposal.identity, Some(&proposal.share));
    reader.for_facts(proposal.agent()).until(Instant::now() + PATIENCE)
}
