//! Finding out what a stack or an instance came with, so that it belongs to whoever made that.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::state::Shared;
use crate::action::awaited::{self, Awaited, What};
use crate::recipes::Origin;
use crate::stacks;
use crate::store::StoreError;
use crate::upstream::UpstreamReader;

const AT_ONCE: usize = 4;
/// Between the starts of two looks at one row.
const INTERVAL: Duration = Duration::from_millis(250);
/// A look that takes longer, and leaves something awaited, is being throttled or not answered.
const SLOW: Duration = Duration::from_secs(2);

/// The agent whose call waits, and where that call goes.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub agent: &'a str,
    pub account: &'a str,
    pub region: &'a str,
}

/// For one asker, or for all. What is not read by the deadline stays awaited. Says whether any was.
pub async fn find(shared: &Shared, asker: Option<Asker<'_>>, deadline: Instant) -> Result<bool, StoreError> {
    let mut all = shared.store.view(|view| awaited::all(view, asker.map(|it| (it.account, it.region))))?;
    all.retain(|awaited| asker.is_none_or(|asker| asker.agent == awaited.maker.agent));
    let (is_any, asked) = (!all.is_empty(), Instant::now());
    let key = |awaited: &Awaited| (awaited.maker.action, awaited.name.clone());
    if asker.is_none() {
        let keys: Vec<_> = all.iter().map(key).collect();
        shared.following.lock().retain(|known, _| keys.contains(known));
    }
    let looks = futures_util::stream::iter(all).for_each_concurrent(AT_ONCE, |awaited| async move {
        let pace = shared.following.lock().entry(key(&awaited)).or_default().clone();
        let is_left_alone = || asker.is_some() && pace.is_slow.load(Ordering::Relaxed);
        if is_left_alone() {
            return;
        }
        let Ok(mut began) = timeout_at(deadline, pace.began.lock()).await else { return };
        if is_left_alone() || began.is_some_and(|began| began > asked) {
            return;
        }
        sleep_until(began.map_or(asked, |began| began + INTERVAL)).await;
        let start = *began.insert(Instant::now());
        let is_over = follow(shared, awaited, deadline).await;
        pace.is_slow.store(!is_over && start.elapsed() > SLOW, Ordering::Relaxed);
    });
    looks.await;
    Ok(is_any)
}

/// Says whether nothing of it is awaited any more.
async fn follow(shared: &Shared, before: Awaited, deadline: Instant) -> bool {
    let Awaited { maker, key, since, name, .. } = &before;
    let Some(identity) = shared.identity_for(key, &maker.agent, &maker.account).await else { return false };
    let reader = UpstreamReader::new(&identity, None).for_facts(&maker.agent).until(deadline);
    let origin = Origin { account: &maker.account, region: &maker.region, since: *since };
    let (made, rest) = match before.what.clone() {
        What::Members(mut members) => {
            let made = stacks::added(&reader, origin, name, &mut members).await;
            (made, (!members.is_empty()).then_some(What::Members(members)))
        }
        What::Companions { kind, named } => {
            let Some(mut made) = origin.companions(&reader, &kind, name).await else { return false };
            made.retain(|made| !named.contains(&made.target.name));
            (made, None)
        }
    };
    let is_over = rest.is_none();
    if rest.as_ref() != Some(&before.what) {
        drop(shared.store.transact(move |tx| awaited::settle(tx, &before, &made, rest)).await);
    }
    is_over
}
