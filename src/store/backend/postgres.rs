//! The backend that replicas share: two tables in PostgreSQL, and an advisory lock that admits one writer at a time.
//!
//! The keys are never in it, so whoever only reads it gets no secret and no agent key.

pub mod address;
mod locked;
mod statements;

use futures_util::future::try_join;
use parking_lot::Mutex;
use tokio_postgres::{Client, NoTls};

use self::address::{PostgresAddress, Way};
use self::locked::{BEGIN, Locked, UsualRows};
use self::statements::{apply, wait};
use super::rows::{Backend, Changes, Expected, KeyValue, RowBytes, Rows, Scan, Space, Work};
use crate::store::error::StoreError;

/// Its methods block, so inside a runtime they need a multi-threaded one.
pub struct Postgres {
    way: Way,
    /// Tried where the first way fails.
    other_way: Option<Way>,
    idle: Mutex<Vec<Client>>,
    usual: Mutex<UsualRows>,
}

/// One connection from the pool. It goes back only if nothing went wrong on it.
struct Pooled<'a> {
    backend: &'a Postgres,
    client: Option<Client>,
    /// Closing the connection is what ends its transaction.
    is_single_use: bool,
}

const MAX_IDLE: usize = 8;

/// A replica that freezes while it has the lock is cut off, and a commit is never acknowledged before it is durable.
/// These settings are the session's, so a pooler must be in session mode.
const SET_UP: &str = "
    SET idle_in_transaction_session_timeout = '5s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
/// It takes no lock, so it may wait longer for a slow reader.
const BEGIN_SNAPSHOT: &str =
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = '5min'";
const CREATE: &str = "
    CREATE TABLE IF NOT EXISTS countersign_state (key bytea PRIMARY KEY, value bytea NOT NULL);
    CREATE TABLE IF NOT EXISTS countersign_log (key bytea PRIMARY KEY, value bytea NOT NULL)";

impl Postgres {
    pub fn connect(address: &PostgresAddress) -> Result<Self, StoreError> {
        let (way, other_way) = address.ways()?;
        let backend = Self { way, other_way, idle: Mutex::default(), usual: Mutex::new(UsualRows::new()) };
        backend.pooled()?.run(&format!("{BEGIN}; {CREATE}; COMMIT"))?;
        Ok(backend)
    }

    /// Copies every row of `source` into this database, which must be empty, all or nothing. Returns how many there were.
    pub fn fill_from(&self, source: &dyn Backend) -> Result<u64, StoreError> {
        let (source, mut copied) = (source.snapshot()?, 0);
        self.or_roll_back(|pooled| {
            pooled.run(BEGIN)?;
            for space in Space::BOTH {
                if !pooled.scan(space, Scan::all(1).keys_only())?.is_empty() {
                    return Err(StoreError::Failed("the database already holds a store".into()));
                }
                let (mut batch, mut bytes) = (Changes::default(), 0);
                for row in Scan::all(usize::MAX).paged(&*source, space) {
                    let (key, value) = row?;
                    (copied, bytes) = (copied + 1, bytes + key.len() + value.len());
                    batch.of_mut(space).insert(key, Some(value));
                    if bytes >= 1 << 20 {
                        wait(apply(pooled.client()?, &std::mem::take(&mut batch)))?;
                        bytes = 0;
                    }
                }
                wait(apply(pooled.client()?, &batch))?;
            }
            pooled.run("COMMIT")
        })?;
        Ok(copied)
    }

    /// `work` begins the transaction and commits it.
    fn or_roll_back(&self, work: impl FnOnce(&Pooled<'_>) -> Result<(), StoreError>) -> Result<(), StoreError> {
        let mut pooled = self.pooled()?;
        let written = work(&pooled);
        // Closing the connection rolls back.
        written.inspect_err(|_| pooled.client = None)
    }

    fn pooled(&self) -> Result<Pooled<'_>, StoreError> {
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(|client| !client.is_closed());
        let client = idle.map_or_else(|| wait(self.dial()), Ok)?;
        Ok(Pooled { backend: self, client: Some(client), is_single_use: false })
    }

    async fn dial(&self) -> Result<Client, tokio_postgres::Error> {
        let client = match (open(&self.way).await, &self.other_way) {
            // A server that demands TLS refuses the plain way whatever else is wrong, so that error says less.
            (Err(first), Some(other)) => {
                open(other).await.map_err(|last| if other.tls.is_some() { last } else { first })?
            }
            (opened, _) => opened?,
        };
        client.batch_execute(SET_UP).await.map(|()| client)
    }
}

impl Backend for Postgres {
    /// Two round trips, if `work` reads only what was expected or is usual. The lock is held for one of them.
    fn write(&self, expected: &Expected, work: &mut Work<'_>) -> Result<(), StoreError> {
        self.or_roll_back(|pooled| {
            let client = pooled.client()?;
            let changes = work(&Locked::begin(client, expected, &mut self.usual.lock())?)?;
            // If the changes fail, the server takes the `COMMIT` behind them for a `ROLLBACK`.
            wait(try_join(apply(client, &changes), client.batch_execute("COMMIT"))).map(drop)
        })
    }

    /// Each read sees the latest commit. Only `write` decides anything from more than one.
    fn snapshot(&self) -> Result<Box<dyn Rows + '_>, StoreError> {
        Ok(Box::new(self.pooled()?))
    }

    fn lasting_snapshot(&self) -> Result<Box<dyn Rows + '_>, StoreError> {
        let mut pooled = self.pooled()?;
        pooled.is_single_use = true;
        pooled.run(BEGIN_SNAPSHOT)?;
        Ok(Box::new(pooled))
    }

    fn is_shared(&self) -> bool {
        true
    }
}

impl Pooled<'_> {
    fn client(&self) -> Result<&Client, StoreError> {
        self.client.as_ref().ok_or(StoreError::Closed)
    }

    fn run(&self, statements: &str) -> Result<(), StoreError> {
        wait(self.client()?.batch_execute(statements))
    }
}

impl Rows for Pooled<'_> {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<RowBytes>, StoreError> {
        self.client()?.get(space, key)
    }

    fn scan(&self, space: Space, scan: Scan<'_>) -> Result<Vec<KeyValue>, StoreError> {
        self.client()?.scan(space, scan)
    }
}

impl Drop for Pooled<'_> {
    fn drop(&mut self) {
        let mut idle = self.backend.idle.lock();
        if idle.len() < MAX_IDLE && !self.is_single_use {
            idle.extend(self.client.take());
        }
    }
}

async fn open(way: &Way) -> Result<Client, tokio_postgres::Error> {
    match way.tls.clone() {
        Some(tls) => way.config.connect(tls).await.map(|(client, io)| (client, tokio::spawn(io)).0),
        None => way.config.connect(NoTls).await.map(|(client, io)| (client, tokio::spawn(io)).0),
    }
}
