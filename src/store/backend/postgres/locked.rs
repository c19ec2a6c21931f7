//! Reads under the writer's lock. No row can change then, so most are fetched in the round trip that takes the lock.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use futures_util::future::try_join4;
use lru::LruCache;
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::statements::{fetch, fetch_range, wait};
use crate::store::backend::rows::{Expected, KeyValue, RowBytes, RowKey, Rows, Scan, Space};
use crate::store::error::StoreError;

pub struct Locked<'a> {
    client: &'a Client,
    usual: RefCell<&'a mut UsualRows>,
    /// Rows of the state, and how many bytes they take.
    cache: RefCell<(HashMap<RowKey, Option<RowBytes>>, usize)>,
    /// The starts and ends of ranges of the state that have no row.
    empty: HashSet<(RowKey, RowKey)>,
    last_block: Vec<KeyValue>,
}

/// Small rows that commits have read unannounced, such as an agent's key, with when each was last read.
pub struct UsualRows(LruCache<RowKey, Instant>);

const MAX_CACHE_BYTES: usize = 16 << 20;
const MAX_USUAL_ROWS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(255);
const MAX_USUAL_BYTES: usize = 4 << 10;
const USUAL_FOR: Duration = Duration::from_secs(10);

/// Each later statement must see what the last writer committed, whatever the server's default isolation is.
/// The server gives up before the gateway does, or changes that were reported as failed would land with their `COMMIT`.
/// A stalled network or a slow flush can still do that, as a connection that is lost during a commit can.
pub const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL statement_timeout = '8s';
    SELECT pg_advisory_xact_lock(hashtext('countersign'))";
/// A large row comes without its value, since many such would fill the memory before the first was read.
const SMALL_ROWS: &str =
    "SELECT key, CASE WHEN octet_length(value) <= 65536 THEN value END FROM countersign_state WHERE key = ANY($1)";
const EMPTY_RANGES: &str = "
    SELECT low, high FROM unnest($1, $2) AS ranges (low, high)
    WHERE (SELECT key FROM countersign_state WHERE key >= low AND key < high ORDER BY key LIMIT 1) IS NULL";

impl<'a> Locked<'a> {
    /// Begins the transaction. The server runs a connection's statements in the order in which they were first polled,
    /// so each of these reads sees what the lock's last holder committed.
    pub fn begin(client: &'a Client, expected: &Expected, usual: &'a mut UsualRows) -> Result<Self, StoreError> {
        let keys = Vec::from_iter(expected.rows.iter().map(String::as_bytes).chain(usual.keys()));
        let ((), rows, empty, last_block) = wait(try_join4(
            client.batch_execute(BEGIN),
            small_rows(client, &keys),
            empty_ranges(client, expected),
            fetch_range(client, Space::Log, Scan::last_key()),
        ))?;
        Ok(Self { client, usual: RefCell::new(usual), cache: RefCell::new((rows, 0)), empty, last_block })
    }

    fn remember(&self, rows: impl IntoIterator<Item = (RowKey, Option<RowBytes>)>) {
        let (cache, bytes) = &mut *self.cache.borrow_mut();
        if *bytes > MAX_CACHE_BYTES {
            (*cache, *bytes) = Default::default();
        }
        for (key, value) in rows {
            *bytes += key.len() + value.as_deref().map_or(0, <[u8]>::len);
            cache.insert(key, value);
        }
    }
}

impl Rows for Locked<'_> {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<RowBytes>, StoreError> {
        if space == Space::Log {
            return self.client.get(space, key);
        }
        if let Some(row) = self.cache.borrow().0.get(key) {
            self.usual.borrow_mut().renew(key);
            return Ok(row.clone());
        }
        let row = self.client.get(space, key)?;
        if row.as_ref().is_none_or(|row| row.len() <= MAX_USUAL_BYTES) {
            self.usual.borrow_mut().0.put(key.into(), Instant::now());
        }
        self.remember([(key.into(), row.clone())]);
        Ok(row)
    }

    fn scan(&self, space: Space, scan: Scan<'_>) -> Result<Vec<KeyValue>, StoreError> {
        match space {
            Space::Log if scan == Scan::last_key() => Ok(self.last_block.clone()),
            Space::State if self.empty.contains(&(scan.keys.start.into(), scan.keys.end.into())) => Ok(Vec::new()),
            _ => self.client.scan(space, scan),
        }
    }

    fn prefetch(&self, keys: &mut dyn Iterator<Item = String>) -> Result<(), StoreError> {
        let keys: Vec<_> =
            keys.map(String::into_bytes).filter(|key| !self.cache.borrow().0.contains_key(&**key)).collect();
        if !keys.is_empty() {
            let statement = "SELECT key, value FROM countersign_state WHERE key = ANY($1)";
            let found = wait(fetch(self.client, statement, &[(&keys, Type::BYTEA_ARRAY)]))?;
            let absent = keys.iter().map(|key| (RowKey::from_slice(key), None));
            self.remember(absent.chain(found.into_iter().map(|(key, value)| (key, Some(value)))));
        }
        Ok(())
    }
}

impl UsualRows {
    pub fn new() -> Self {
        Self(LruCache::new(MAX_USUAL_ROWS))
    }

    fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().take_while(|(_, read)| read.elapsed() < USUAL_FOR).map(|(key, _)| &**key)
    }

    fn renew(&mut self, key: &[u8]) {
        self.0.get_mut(key).into_iter().for_each(|read| *read = Instant::now());
    }
}

/// With `None` for a key that has no row.
async fn small_rows(
    client: &Client,
    keys: &[&[u8]],
) -> Result<HashMap<RowKey, Option<RowBytes>>, tokio_postgres::Error> {
    let mut rows = HashMap::from_iter(keys.iter().map(|key| (RowKey::from_slice(key), None)));
    for row in client.query_typed(SMALL_ROWS, &[(&keys, Type::BYTEA_ARRAY)]).await? {
        let key: &[u8] = row.try_get(0)?;
        match row.try_get::<_, Option<&[u8]>>(1)? {
            Some(value) => rows.insert(key.into(), Some(value.into())),
            None => rows.remove(key),
        };
    }
    Ok(rows)
}

async fn empty_ranges(
    client: &Client,
    expected: &Expected,
) -> Result<HashSet<(RowKey, RowKey)>, tokio_postgres::Error> {
    if expected.ranges.is_empty() {
        return Ok(HashSet::new());
    }
    let (starts, ends): (Vec<_>, Vec<_>) =
        expected.ranges.iter().map(|range| (range.start.as_bytes(), range.end.as_bytes())).unzip();
    let empty = fetch(client, EMPTY_RANGES, &[(&starts, Type::BYTEA_ARRAY), (&ends, Type::BYTEA_ARRAY)]).await?;
    Ok(empty.into_iter().map(|(start, end)| (start, RowKey::from_slice(&end))).collect())
}
