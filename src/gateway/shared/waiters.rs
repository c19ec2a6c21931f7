//! The live requests that wait for an action to move, by fingerprint.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub struct Waiters(Mutex<HashMap<String, Waiting>>);

#[derive(Default)]
struct Waiting {
    agent: String,
    changes: watch::Sender<()>,
}

/// Taken before the store is asked, so that no change is missed.
pub struct Waiter<'a> {
    waiters: &'a Waiters,
    fingerprint: String,
    /// Taken only by `drop`.
    changes: Option<watch::Receiver<()>>,
}

impl Waiters {
    pub fn join(&self, agent: &str, fingerprint: &str) -> Waiter<'_> {
        let new = || Waiting { agent: agent.to_owned(), ..Waiting::default() };
        let changes = Some(self.0.lock().entry(fingerprint.to_owned()).or_insert_with(new).changes.subscribe());
        Waiter { waiters: self, fingerprint: fingerprint.to_owned(), changes }
    }

    pub fn any(&self, fingerprint: &str) -> bool {
        self.0.lock().contains_key(fingerprint)
    }

    pub fn wake(&self, fingerprint: &str) {
        if let Some(waiting) = self.0.lock().get(fingerprint) {
            waiting.changes.send_replace(());
        }
    }

    pub fn wake_agent(&self, agent: &str) {
        self.0
            .lock()
            .values()
            .filter(|waiting| waiting.agent == agent)
            .for_each(|waiting| waiting.changes.send_replace(()));
    }

    pub fn wake_all(&self) {
        self.0.lock().values().for_each(|waiting| waiting.changes.send_replace(()));
    }
}

impl Waiter<'_> {
    pub async fn woken(&mut self) {
        if let Some(changes) = &mut self.changes {
            // The sender outlives its receivers.
            let _ = changes.changed().await;
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut waiters = self.waiters.0.lock();
        // The receiver goes while the lock is held, so that exactly one waiter finds itself to be the last.
        self.changes = None;
        if waiters.get(&self.fingerprint).is_some_and(|waiting| waiting.changes.receiver_count() == 0) {
            waiters.remove(&self.fingerprint);
        }
    }
}
