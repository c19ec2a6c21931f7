//! One agent's share of memory, of connections on both sides, and of the cores.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::RwLock;
use tokio::sync::Semaphore;

use super::aside::step_aside;
use super::limits::Limits;
use super::pool::{Account, OverShare, Pool, Reservation};

pub struct Shares {
    memory: Arc<Pool>,
    connections: Arc<Pool>,
    upstream: Arc<Pool>,
    agents: RwLock<HashMap<String, Arc<Share>>>,
}

pub struct Share {
    /// Large calls and answers.
    memory: Arc<Account>,
    /// Each connection's own memory, which covers a small call. It is apart so that large calls do not starve those.
    connection_memory: Arc<Account>,
    connections: Arc<Account>,
    upstream: Arc<Account>,
    /// How many of its large calls may compute at once.
    turns: Arc<Semaphore>,
    /// How many of its refused bodies may be read out at once.
    pub drains: Semaphore,
}

/// The memory of one call.
pub struct Memory {
    reserved: Reservation,
    turns: Arc<Semaphore>,
}

/// Bytes that count against a share for as long as anything holds them.
struct Counted {
    bytes: Bytes,
    _memory: Reservation,
}

/// How long a call waits for its agent's share before it is refused.
pub const BRIEFLY: Duration = Duration::from_secs(5);
/// What the two connections of a streamed body may buffer.
pub const STREAM_BUFFERS: usize = 1 << 20;

/// Measured, with a small call waiting on it.
const CONNECTION_BYTES: usize = 40 << 10;
/// A call that needs no more than this is covered by its connection.
const SMALL: usize = 32 << 10;
/// Above this, a call's work could take a millisecond or more.
const LARGE: usize = 256 << 10;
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

    fn share(&self) -> Arc<Share> {
        let memory = || {
            let limit = format!("the gateway's memory (at most {} MiB; see --memory)", self.memory.size() >> 21);
            self.memory.account(usize::MAX, limit)
        };
        let counted = |pool: &Arc<Pool>, most: usize, what| {
            pool.account(most, format!("{what} (at most {})", most.min(pool.size() / 2)))
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Arc::new(Share {
            memory: memory(),
            connection_memory: memory(),
            connections: counted(&self.connections, MOST_CONNECTIONS, "connections to the gateway"),
            upstream: counted(&self.upstream, MOST_UPSTREAM, "connections to AWS"),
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

    pub async fn connect_upstream(&self, wait: Duration) -> Result<Reservation, OverShare> {
        self.upstream.reserve(1, wait).await
    }

    /// For a call that begins by taking `bytes`.
    pub async fn memory(&self, bytes: usize) -> Result<Memory, OverShare> {
        let reserved = self.memory.reserve(if bytes > SMALL { bytes } else { 0 }, BRIEFLY).await?;
        let memory = Memory { reserved, turns: self.turns.clone() };
        memory.step_aside_if_large().await;
        Ok(memory)
    }
}

impl Memory {
    /// Takes `bytes` more.
    pub async fn grow(&mut self, bytes: usize, wait: Duration) -> Result<(), OverShare> {
        if bytes > SMALL {
            self.reserved.grow_to(self.reserved.amount().saturating_add(bytes), wait).await?;
        }
        Ok(())
    }

    /// It has that effect only inside [`may_step_aside`](super::may_step_aside).
    pub async fn step_aside_if_large(&self) {
        if self.reserved.amount() > LARGE {
            step_aside(&self.turns).await;
        }
    }

    /// Gives back all but `bytes`.
    pub fn keep(mut self, bytes: usize) -> Reservation {
        self.reserved.shrink_to(bytes);
        self.reserved
    }

    /// Keeps only what `bytes` take, and that until they have been written out or dropped.
    pub fn keep_for(self, bytes: Bytes) -> Bytes {
        if bytes.len() <= SMALL { bytes } else { Bytes::from_owner(Counted { _memory: self.keep(bytes.len()), bytes }) }
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
