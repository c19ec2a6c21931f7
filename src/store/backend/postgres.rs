//! The backend that replicas share: two tables in PostgreSQL, and an advisory lock that admits one writer at a time.

pub mod address;
mod locked;

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::try_join;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, NoTls};

use self::address::{PostgresAddress, Way, describe};
use self::locked::{Locked, UsualRows};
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

/// Drives the connections, so that they do not depend on the threads that are blocked waiting for them.
static DRIVER: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build());

const TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_IDLE: usize = 8;

/// A replica that freezes while it has the lock is cut off, and a commit is never acknowledged before it is durable.
const SET_UP: &str = "
    SET idle_in_transaction_session_timeout = '5s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
/// Each later statement must see what the last writer committed, whatever the server's default isolation is.
/// The server gives up before [`TIME_LIMIT`], or changes that were reported as failed would land with their `COMMIT`.
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL statement_timeout = '8s';
    SELECT pg_advisory_xact_lock(hashtext('countersign'))";
/// It takes no lock, so it may wait longer for a slow reader.
const BEGIN_SNAPSHOT: &str =
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = '5min'";
const CREATE: &str = "
    CREATE TABLE IF NOT EXISTS countersign_state (key bytea PRIMARY KEY, value bytea NOT NULL);
    CREATE TABLE IF NOT EXISTS countersign_log (key bytea PRIMARY KEY, value bytea NOT NULL)";
/// No key is both removed and written, so the order of the parts does not matter.
const APPLY: &str = "
    WITH removed_state AS (DELETE FROM countersign_state WHERE key = ANY($1)),
    written_state AS (
        INSERT INTO countersign_state SELECT * FROM unnest($2, $3) ON CONFLICT (key) DO UPDATE SET value = excluded.value
    ),
    removed_log AS (DELETE FROM countersign_log WHERE key = ANY($4))
    INSERT INTO countersign_log SELECT * FROM unnest($5, $6) ON CONFLICT (key) DO UPDATE SET value = excluded.value";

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
        self.in_transaction(|pooled| {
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
    fn in_transaction(&self, work: impl FnOnce(&Pooled<'_>) -> Result<(), StoreError>) -> Result<(), StoreError> {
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
        self.in_transaction(|pooled| {
            let changes = work(&Locked::begin(pooled, expected, &mut self.usual.lock())?)?;
            let client = pooled.client()?;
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
        let statement = format!("SELECT key, value FROM {} WHERE key = $1", table(space));
        Ok(wait(fetch(self.client()?, &statement, &[(&key, Type::BYTEA)]))?.pop().map(|(_, value)| value))
    }

    fn scan(&self, space: Space, scan: Scan<'_>) -> Result<Vec<KeyValue>, StoreError> {
        let (table, order) = (table(space), if scan.backwards { "ORDER BY key DESC" } else { "ORDER BY key" });
        let (value, limit) = (if scan.keys_only { "''::bytea" } else { "value" }, scan.rows.min(i32::MAX as usize));
        let mut statement =
            format!("SELECT key, {value} FROM {table} WHERE key >= $1 AND key < $2 {order} LIMIT {limit}");
        if scan.bytes < usize::MAX && !scan.keys_only {
            // The server knows a value's length without reading it.
            let before = format!("sum(octet_length(value)) OVER ({order}) - octet_length(value)");
            let counted = format!("SELECT key, value, {before} AS before FROM ({statement}) AS page");
            statement =
                format!("SELECT key, value FROM ({counted}) AS counted WHERE before < {} {order}", scan.bytes.max(1));
        }
        wait(fetch(self.client()?, &statement, &[(&scan.keys.start, Type::BYTEA), (&scan.keys.end, Type::BYTEA)]))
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

fn table(space: Space) -> &'static str {
    match space {
        Space::State => "countersign_state",
        Space::Log => "countersign_log",
    }
}

async fn fetch(
    client: &Client,
    statement: &str,
    values: &[(&(dyn ToSql + Sync), Type)],
) -> Result<Vec<KeyValue>, tokio_postgres::Error> {
    let rows = client.query_typed(statement, values).await?;
    rows.iter().map(|row| Ok((row.try_get::<_, &[u8]>(0)?.into(), row.try_get::<_, &[u8]>(1)?.into()))).collect()
}

async fn apply(client: &Client, changes: &Changes) -> Result<(), tokio_postgres::Error> {
    let lists = Space::BOTH.map(|space| {
        let [mut removed, mut keys, mut values] = <[Vec<&[u8]>; 3]>::default();
        for (key, value) in changes.of(space) {
            if value.is_some() { &mut keys } else { &mut removed }.push(key);
            values.extend(value.as_deref());
        }
        [removed, keys, values]
    });
    if lists.as_flattened().iter().all(Vec::is_empty) {
        return Ok(());
    }
    let lists = lists.as_flattened().iter().map(|list| (list as &(dyn ToSql + Sync), Type::BYTEA_ARRAY));
    fetch(client, APPLY, &lists.collect::<Vec<_>>()).await.map(drop)
}

async fn open(way: &Way) -> Result<Client, tokio_postgres::Error> {
    match way.tls.clone() {
        Some(tls) => way.config.connect(tls).await.map(|(client, io)| (client, tokio::spawn(io)).0),
        None => way.config.connect(NoTls).await.map(|(client, io)| (client, tokio::spawn(io)).0),
    }
}

fn wait<T>(work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, StoreError> {
    let driver = DRIVER.as_ref().map_err(|error| StoreError::Failed(error.to_string()))?;
    match tokio::task::block_in_place(|| driver.block_on(async { tokio::time::timeout(TIME_LIMIT, work).await })) {
        Ok(done) => done.map_err(|error| StoreError::Unreachable(describe(&error))),
        Err(_) => Err(StoreError::Unreachable("it did not answer in time".into())),
    }
}
