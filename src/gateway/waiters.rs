//! The live requests that wait for an action to move, by fingerprint.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub struct Waiters(Mutex<HashMap<String, watch::Sender<()>>>);

/// Taken before the store is asked, so that no change is missed.
pub struct Waiter<'a> {
    waiters: &'a Waiters,
    fingerprint: String,
    changes: watch::Receiver<()>,
}

impl Waiters {
    pub fn join(&self, fingerprint: &str) -> Waiter<'_> {
        let changes = self.0.lock().entry(fingerprint.to_owned()).or_default().subscribe();
        Waiter { waiters: self, fingerprint: fingerprint.to_owned(), changes }
    }

    pub fn any(&self, fingerprint: &str) -> bool {
        self.0.lock().contains_key(fingerprint)
    }

    pub fn wake(&self, fingerprint: &str) {
        if let Some(changes) = self.0.lock().get(fingerprint) {
            changes.send_replace(());
        }
    }

    pub fn wake_all(&self) {
        self.0.lock().values().for_each(|changes| changes.send_replace(()));
    }
}

impl Waiter<'_> {
    pub async fn woken(&mut self) {
        // The sender outlives its receivers.
        let _ = self.changes.changed().await;
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut waiters = self.waiters.0.lock();
        // The receiver goes while the lock is held, so that exactly one waiter finds itself to be the last.
        self.changes = watch::channel(()).1;
        if waiters.get(&self.fingerprint).is_some_and(|changes| changes.receiver_count() == 0) {
            waiters.remove(&self.fingerprint);
        }
    }
}
