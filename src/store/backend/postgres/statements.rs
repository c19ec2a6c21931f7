//! Reading and writing rows on one connection, and waiting for that from a thread that may block.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use super::address::describe;
use crate::store::backend::rows::{Changes, KeyValue, RowBytes, Rows, Scan, Space};
use crate::store::error::StoreError;

/// Drives the connections, so that they do not depend on the threads that are blocked waiting for them.
static DRIVER: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build());

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// No key is both removed and written, so the order of the parts does not matter.
const APPLY: &str = "
    WITH removed_state AS (DELETE FROM countersign_state WHERE key = ANY($1)),
    written_state AS (
        INSERT INTO countersign_state SELECT * FROM unnest($2, $3) ON CONFLICT (key) DO UPDATE SET value = excluded.value
    ),
    removed_log AS (DELETE FROM countersign_log WHERE key = ANY($4))
    INSERT INTO countersign_log SELECT * FROM unnest($5, $6) ON CONFLICT (key) DO UPDATE SET value = excluded.value";

impl Rows for Client {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<RowBytes>, StoreError> {
        let statement = format!("SELECT key, value FROM {} WHERE key = $1", table(space));
        Ok(wait(fetch(self, &statement, &[(&key, Type::BYTEA)]))?.pop().map(|(_, value)| value))
    }

    fn scan(&self, space: Space, scan: Scan<'_>) -> Result<Vec<KeyValue>, StoreError> {
        wait(fetch_range(self, space, scan))
    }
}

pub async fn fetch_range(
    client: &Client,
    space: Space,
    scan: Scan<'_>,
) -> Result<Vec<KeyValue>, tokio_postgres::Error> {
    let (table, order) = (table(space), if scan.backwards { "ORDER BY key DESC" } else { "ORDER BY key" });
    let (value, limit) = (if scan.keys_only { "''::bytea" } else { "value" }, scan.rows.min(i32::MAX as usize));
    let mut statement = format!("SELECT key, {value} FROM {table} WHERE key >= $1 AND key < $2 {order} LIMIT {limit}");
    if scan.bytes < usize::MAX && !scan.keys_only {
        // The server knows a value's length without reading it.
        let before = format!("sum(octet_length(value)) OVER ({order}) - octet_length(value)");
        let counted = format!("SELECT key, value, {before} AS before FROM ({statement}) AS page");
        statement =
            format!("SELECT key, value FROM ({counted}) AS counted WHERE before < {} {order}", scan.bytes.max(1));
    }
    fetch(client, &statement, &[(&scan.keys.start, Type::BYTEA), (&scan.keys.end, Type::BYTEA)]).await
}

pub async fn fetch(
    client: &Client,
    statement: &str,
    values: &[(&(dyn ToSql + Sync), Type)],
) -> Result<Vec<KeyValue>, tokio_postgres::Error> {
    let rows = client.query_typed(statement, values).await?;
    rows.iter().map(|row| Ok((row.try_get::<_, &[u8]>(0)?.into(), row.try_get::<_, &[u8]>(1)?.into()))).collect()
}

pub async fn apply(client: &Client, changes: &Changes) -> Result<(), tokio_postgres::Error> {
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

pub fn wait<T>(work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, StoreError> {
    let driver = DRIVER.as_ref().map_err(|error| StoreError::Failed(error.to_string()))?;
    match tokio::task::block_in_place(|| driver.block_on(async { tokio::time::timeout(TIME_LIMIT, work).await })) {
        Ok(done) => done.map_err(|error| StoreError::Unreachable(describe(&error))),
        Err(_) => Err(StoreError::Unreachable("it did not answer in time".into())),
    }
}

fn table(space: Space) -> &'static str {
    match space {
        Space::State => "countersign_state",
        Space::Log => "countersign_log",
    }
}
