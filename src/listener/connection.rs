//! Whose a connection is. Until that is known, it gives way to newer ones.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A client's connection, as its requests' handler sees it.
#[derive(Clone)]
pub struct Connection(Arc<Open>);

/// Whoever a connection counts against. It is dropped when the connection closes.
pub trait Owner: Send {
    fn name(&self) -> &str;

    /// Then an answer that the client does not take is not kept waiting.
    fn is_stopped(&self) -> bool {
        false
    }
}

/// One listener's connections that have no owner yet, by age.
#[derive(Default)]
pub struct Strangers(Mutex<BTreeMap<u64, Arc<Notify>>>);

struct Open {
    number: u64,
    strangers: Arc<Strangers>,
    evicted: Arc<Notify>,
    owner: Mutex<Option<Box<dyn Owner>>>,
    is_wide: AtomicBool,
}

impl Strangers {
    pub fn add(self: &Arc<Self>, number: u64) -> Connection {
        let evicted = Arc::new(Notify::new());
        self.0.lock().insert(number, evicted.clone());
        Connection(Arc::new(Open {
            number,
            strangers: self.clone(),
            evicted,
            owner: Mutex::default(),
            is_wide: false.into(),
        }))
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// Says whether there was one.
    pub fn evict_oldest(&self) -> bool {
        self.0.lock().pop_first().map(|(_, evicted)| evicted.notify_one()).is_some()
    }
}

impl Connection {
    pub fn belongs_to(&self, name: &str) -> bool {
        self.0.owner.lock().as_ref().is_some_and(|owner| owner.name() == name)
    }

    pub fn give_to(&self, owner: impl Owner + 'static) {
        self.0.strangers.0.lock().remove(&self.0.number);
        *self.0.owner.lock() = Some(Box::new(owner));
    }

    /// Lets it read in large blocks, into a buffer that it then keeps. The caller has found the memory for that.
    pub fn widen(&self) {
        self.0.is_wide.store(true, Relaxed);
    }

    pub(super) fn is_wide(&self) -> bool {
        self.0.is_wide.load(Relaxed)
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.0.owner.lock().as_ref().is_some_and(|owner| owner.is_stopped())
    }

    pub(super) async fn evicted(&self) {
        self.0.evicted.notified().await;
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.strangers.0.lock().remove(&self.number);
    }
}
