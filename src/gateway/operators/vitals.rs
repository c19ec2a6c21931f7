//! What a load balancer and a monitor want to know.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::access::{Access, AccessError};
use super::sign_in::Operators;
use crate::action::{self, State};
use crate::upstream::Upstream;

pub struct Vitals {
    pub requests: Vec<(&'static str, u64)>,
    pub open: Vec<(&'static str, u64)>,
    pub bad_rows: usize,
}

const OPEN: [(State, &str); 4] = [
    (State::HeldForReview, "held"),
    (State::Authorized, "authorized"),
    (State::Executing, "executing"),
    (State::Unknown, "unknown"),
];
const IDENTITY_WAIT: Duration = Duration::from_secs(2);
/// A database that is frozen fails no commit for a long while.
const DATABASE_WAIT: Duration = Duration::from_millis(800);

impl Operators {
    /// The gateway can record calls, and so may send them.
    pub async fn is_serving(&self) -> bool {
        let store = &self.shared.store;
        !store.is_shut() && (!store.is_shared() || store.responds(DATABASE_WAIT).await)
    }

    /// Why agents should not be sent here, in words that anyone may read.
    pub async fn unreadiness(&self) -> Option<&'static str> {
        if *self.shared.closing.borrow() {
            return Some("shutting down");
        }
        if !self.is_serving().await {
            return Some("the store cannot be written");
        }
        // Tasks of their own, so that credentials that are slow to come are there for the next probe.
        let ask = |upstream: Upstream| tokio::spawn(async move { upstream.knows_itself().await });
        let asked = FuturesUnordered::from_iter(self.shared.accounts.served().cloned().map(ask));
        // One account that is out of reach must not take the others out of service.
        let known = tokio::time::timeout(IDENTITY_WAIT, asked.any(|known| async { known.unwrap_or(false) })).await;
        (known != Ok(true)).then_some("the gateway's AWS identity is not known")
    }
}

impl Access {
    /// Reads every open action, so call it where blocking is allowed.
    pub fn vitals(&self) -> Result<Vitals, AccessError> {
        let store = &self.shared.store;
        let states: Vec<State> = store.view(|view| action::live(view).map(|action| Ok(action?.state)).collect())?;
        Ok(Vitals {
            requests: self.shared.requests.counts(),
            open: OPEN.map(|(state, name)| (name, states.iter().filter(|it| **it == state).count() as u64)).into(),
            bad_rows: store.bad_rows().len(),
        })
    }
}
