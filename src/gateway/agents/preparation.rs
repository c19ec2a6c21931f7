//! Finds out whether a call only prepares a deployment, which rules read as `context.prepares`.

use super::admission::PARSE_WAIT;
use super::exchange::Received;
use super::proposal::Proposal;
use super::refusal::Refusal;
use crate::action::preparations::Upload;
use crate::action::{Authority, Case};
use crate::facts::{Facts, Preparation};
use crate::recipes::Reader;
use crate::rules::RuleSet;
use crate::shares::STREAM_BUFFERS;
use crate::stacks;
use crate::stacks::assets::Asset;

/// The tools send a larger one in parts.
const MAX_CHECKED: usize = 8 << 20;

pub fn may_be_asset(proposal: &Proposal, case: &Case, rules: &RuleSet) -> bool {
    let both = Asset::started_by(&proposal.call).zip(case.facts.as_ref());
    both.is_some_and(|(asset, facts)| rules.reads_prepares() && asset.may_be_in_asset_bucket(facts))
}

/// Reads an upload that may be an asset's, and checks it against its name. It must then be judged again.
pub async fn check_upload(proposal: &mut Proposal) -> Result<(), Refusal> {
    let call = proposal.call.clone();
    let Some(asset) = Asset::started_by(&call) else { return Ok(()) };
    let length = call.payload.as_ref().and_then(|payload| usize::try_from(payload.length?).ok());
    let mut is_named_for_content = false;
    if let Some(length) = length.filter(|length| *length <= MAX_CHECKED) {
        // Unpacking is work enough to step aside for, however small the zip.
        proposal.memory.grow_to(proposal.memory.bytes() + 2 * length + STREAM_BUFFERS, PARSE_WAIT).await?;
        let content = proposal.read_upload(length).await?;
        proposal.memory.step_aside_if_large().await;
        is_named_for_content = asset.is_named_for(&content);
    }
    proposal.is_named_for_content = Some(is_named_for_content);
    Ok(())
}

/// The facts must be fresh for an upload, and hold the inspection of a change set.
pub async fn of(reader: &impl Reader, proposal: &Proposal, facts: &Facts) -> Option<Preparation> {
    if stacks::only_drafts(&proposal.call, facts) {
        return Some(Preparation::ChangeSet);
    }
    let kind = if proposal.is_named_for_content? { Preparation::Asset } else { Preparation::UnverifiedAsset };
    let asset = Asset::started_by(&proposal.call)?;
    Box::pin(asset.is_addition(reader, facts, proposal.identity.account())).await.then_some(kind)
}

/// Whether the call ends an asset's upload, and might replace an object. The upload's start may have found none there.
pub fn may_replace_asset(proposal: &Proposal, Case { facts, account, .. }: &Case) -> bool {
    Asset::ended_by(&proposal.call)
        .is_some_and(|it| !facts.as_ref().is_some_and(|facts| it.replaces_nothing(facts, account)))
}

/// The asset that a call has put in place. What rules permit in other buckets is too much to keep a record of.
pub fn uploaded(proposal: &Proposal, authority: Authority, received: &Received) -> Option<(String, Upload)> {
    let Proposal { call, is_named_for_content, .. } = proposal;
    let asset = Asset::ended_by(call).filter(|_| is_named_for_content.is_some() || authority != Authority::Rule)?;
    let (agent, etag) = (proposal.agent().to_owned(), received.results(proposal)?.get("ETag")?.as_str()?.to_owned());
    let sha256 = call.payload.as_ref().and_then(|payload| payload.sha256.clone());
    Some((asset.name(), Upload { agent, etag, sha256, is_named_for_content: *is_named_for_content == Some(true) }))
}
