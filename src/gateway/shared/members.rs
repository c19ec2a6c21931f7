//! Finding out what a stack or an instance came with, so that it belongs to whoever made that.

use futures_util::StreamExt;
use tokio::time::Instant;

use super::state::Shared;
use crate::action::awaited::{self, Awaited, What};
use crate::recipes::Origin;
use crate::stacks;
use crate::store::StoreError;
use crate::upstream::UpstreamReader;

const AT_ONCE: usize = 4;

/// For one account and region, or for all. What is not read by the deadline stays awaited. Says whether any was.
pub async fn find(shared: &Shared, place: Option<(&str, &str)>, deadline: Instant) -> Result<bool, StoreError> {
    let all = shared.store.view(|view| awaited::all(view, place))?;
    let is_any = !all.is_empty();
    futures_util::stream::iter(all).for_each_concurrent(AT_ONCE, |awaited| follow(shared, awaited, deadline)).await;
    Ok(is_any)
}

async fn follow(shared: &Shared, before: Awaited, deadline: Instant) {
    let Awaited { maker, key, since, name, .. } = &before;
    let Some(identity) = shared.identity_for(key, &maker.agent, &maker.account).await else { return };
    let reader = UpstreamReader::new(&shared.upstream, &identity, None).for_facts(&maker.agent).until(deadline);
    let origin = Origin { account: &maker.account, region: &maker.region, since: *since };
    let (made, rest) = match before.what.clone() {
        What::Members(mut members) => {
            let made = stacks::added(&reader, origin, name, &mut members).await;
            (made, (!members.is_empty()).then_some(What::Members(members)))
        }
        What::Companions { kind, named } => {
            let Some(mut made) = origin.companions(&reader, &kind, name).await else { return };
            made.retain(|made| !named.contains(&made.target.name));
            (made, None)
        }
    };
    if rest.as_ref() != Some(&before.what) {
        drop(shared.store.transact(move |tx| awaited::settle(tx, &before, &made, rest)).await);
    }
}
