//! What a load balancer and a monitor want to know.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::{Access, AccessError, Gateway};
use crate::action::{self, Code, State};

/// Requests since the start, by how they ended.
#[derive(Default)]
pub struct Requests([AtomicU64; ENDINGS.len()]);

pub struct Vitals {
    pub requests: Vec<(&'static str, u64)>,
    pub open: Vec<(&'static str, u64)>,
}

/// `None` is an answer from AWS, even if that is an error.
const ENDINGS: [(Option<Code>, &str); 8] = [
    (None, "answered"),
    (Some(Code::Held), "held"),
    (Some(Code::Denied), "denied"),
    (Some(Code::Unknown), "unknown"),
    (Some(Code::AlreadyDone), "already_done"),
    (Some(Code::Stopped), "stopped"),
    (Some(Code::Refused), "refused"),
    (Some(Code::Unavailable), "unavailable"),
];
const OPEN: [(State, &str); 4] = [
    (State::HeldForReview, "held"),
    (State::Authorized, "authorized"),
    (State::Executing, "executing"),
    (State::Unknown, "unknown"),
];
const IDENTITY_WAIT: Duration = Duration::from_secs(2);

impl Requests {
    pub fn count(&self, ending: Option<Code>) {
        if let Some((_, count)) = ENDINGS.iter().zip(&self.0).find(|((code, _), _)| *code == ending) {
            count.fetch_add(1, Ordering::Relaxed);
        }
    }
}

impl Gateway {
    /// Why agents should not be sent here, in words that anyone may read.
    pub async fn unreadiness(&self) -> Option<&'static str> {
        if *self.closing.borrow() {
            return Some("shutting down");
        }
        if !self.is_serving() {
            return Some("the store cannot be written");
        }
        // A task of its own, so that credentials that are slow to come are there for the next probe.
        let upstream = self.upstream.clone();
        let known =
            tokio::time::timeout(IDENTITY_WAIT, tokio::spawn(async move { upstream.knows_itself().await })).await;
        (!matches!(known, Ok(Ok(true)))).then_some("the gateway's AWS identity is not known")
    }
}

impl Access {
    /// Reads every open action, so call it where blocking is allowed.
    pub fn vitals(&self) -> Result<Vitals, AccessError> {
        let live = self.gateway.store.view(action::live)?;
        let requests = ENDINGS.iter().zip(&self.gateway.requests.0);
        Ok(Vitals {
            requests: requests.map(|((_, name), count)| (*name, count.load(Ordering::Relaxed))).collect(),
            open: OPEN.map(|(state, name)| (name, live.iter().filter(|it| it.state == state).count() as u64)).into(),
        })
    }
}
