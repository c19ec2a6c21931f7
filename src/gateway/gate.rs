//! The stop, as every call sees it, and the count of calls that are on their way to AWS.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use super::refusal::Refusal;
use crate::action::stop::Stops;

#[derive(Default)]
pub struct Gate(RwLock<Inner>);

/// Held by a call from just before its release until AWS has answered.
#[derive(Clone, Default)]
pub struct Ticket(Arc<()>);

#[derive(Default)]
struct Inner {
    stops: Stops,
    ticket: Ticket,
}

impl Gate {
    /// Runs `queue` unless the agent is stopped. What it hands to the store is ahead of any later stop's record.
    pub fn pass<T>(&self, agent: &str, queue: impl FnOnce() -> T) -> Result<(Ticket, T), Refusal> {
        let inner = self.0.read();
        if inner.stops.covers(agent) { Err(Refusal::Stopped) } else { Ok((inner.ticket.clone(), queue())) }
    }

    /// A stopped agent does not get the gateway to look things up for it either.
    pub fn check(&self, agent: &str) -> Result<(), Refusal> {
        self.pass(agent, || ()).map(drop)
    }

    pub fn change(&self, change: impl FnOnce(&mut Stops)) {
        change(&mut self.0.write().stops);
    }

    /// Waits for the calls that have passed so far. Returns how many are still unanswered after `limit`.
    pub async fn settle(&self, limit: Duration) -> usize {
        let Ticket(passed) = std::mem::take(&mut self.0.write().ticket);
        let started = Instant::now();
        while Arc::strong_count(&passed) > 1 && started.elapsed() < limit {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Arc::strong_count(&passed) - 1
    }
}
