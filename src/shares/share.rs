//! One agent's share of memory, of connections on both sides, and of the cores.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::Semaphore;

use super::limits::Limits;
use super::memory::Memory;
use super::pool::{Account, OverShare, Pool, Reservation};

pub struct Shares {
    memory: Arc<Pool>,
    connections: Arc<Pool>,
    upstream: Arc<Pool>,
    agents: RwLock<HashMap<String, Arc<Share>>>,
}

/// Its memory is in five accounts, so that filling one does not stop the agent's other work.
pub struct Share {
    /// Bodies whose sender has shown only the key's id so far, which is no secret.
    unverified: Arc<Account>,
    calls: Arc<Account>,
    /// AWS's answers, to lookups too.
    answers: Arc<Account>,
    /// Uploads that are taken in while they are held.
    held_uploads: Arc<Account>,
    /// Each connection's own, which covers a small call and its answer.
    connection_memory: Arc<Account>,
    connections: Arc<Account>,
    upstream: Arc<Account>,
    /// Apart, so that calls which hang do not keep a retry from being judged, and so from being known as one.
    lookups: Arc<Account>,
    /// How many of its large calls may compute at once.
    turns: Arc<Semaphore>,
    /// How many of its refused bodies may be read out at once.
    pub drains: Semaphore,
}

/// How long a call waits for its agent's share before it is refused.
pub const BRIEFLY: Duration = Duration::from_secs(5);

/// Measured, with a small call waiting on it.
const CONNECTION_BYTES: usize = 40 << 10;
const MOST_CONNECTIONS: usize = 2048;
const MOST_UPSTREAM: usize = 512;
const DRAINS: usize = 16;

impl Shares {
    pub fn new(limits: &Limits) -> Self {
        Self {
            memory: Pool::new(limits.memory),
            connections: Pool::new(limits.agent_connections),
            upstream: Pool::new(limits.upstream_connections),
            agents: RwLock::default(),
        }
    }

    pub fn of(&self, agent: &str) -> Arc<Share> {
        let known = self.agents.read().get(agent).cloned();
        known.unwrap_or_else(|| self.agents.write().entry(agent.to_owned()).or_insert_with(|| self.share()).clone())
    }

    /// For all who have not yet said whose key they have. No agent has this name.
    pub fn of_strangers(&self) -> Arc<Share> {
        self.of("")
    }

    fn share(&self) -> Arc<Share> {
        let memory = |eighths| {
            self.memory.account(self.memory.size() / 8 * eighths, "the gateway's memory (see --memory)".into())
        };
        let counted = |pool: &Arc<Pool>, most: usize, what| {
            pool.account(most, format!("{what} (at most {})", most.min(pool.size() / 2)))
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Arc::new(Share {
            unverified: memory(2),
            calls: memory(4),
            answers: memory(2),
            held_uploads: memory(2),
            connection_memory: memory(4),
            connections: counted(&self.connections, MOST_CONNECTIONS, "connections to the gateway"),
            upstream: counted(&self.upstream, MOST_UPSTREAM, "connections to AWS"),
            lookups: counted(&self.upstream, MOST_UPSTREAM, "connections for lookups"),
            turns: Arc::new(Semaphore::new((cores / 2).clamp(1, 8))),
            drains: Semaphore::new(DRAINS),
        })
    }
}

impl Share {
    pub fn connect(&self) -> Result<[Reservation; 2], OverShare> {
        Ok([self.connections.try_reserve(1)?, self.connection_memory.try_reserve(CONNECTION_BYTES)?])
    }

    pub fn connections(&self) -> usize {
        self.connections.used()
    }

    pub fn try_connect_upstream(&self) -> Option<Reservation> {
        self.upstream.try_reserve(1).ok()
    }

    pub async fn connect_upstream(&self) -> Result<Reservation, OverShare> {
        self.upstream.reserve(1, BRIEFLY).await
    }

    pub async fn connect_for_lookup(&self) -> Result<Reservation, OverShare> {
        self.lookups.reserve(1, BRIEFLY).await
    }

    /// Room for a body that is about to be read. `is_verified` says that its connection has carried a valid signature.
    pub async fn memory_to_read(&self, bytes: usize, is_verified: bool) -> Result<Memory, OverShare> {
        Memory::reserve(if is_verified { &self.calls } else { &self.unverified }, &self.turns, bytes, BRIEFLY).await
    }

    pub fn memory_for_call(&self) -> Memory {
        Memory::none(&self.calls, &self.turns)
    }

    pub fn memory_for_held_upload(&self) -> Memory {
        Memory::none(&self.held_uploads, &self.turns)
    }

    pub fn memory_for_answer(&self) -> Memory {
        Memory::none(&self.answers, &self.turns)
    }
}
