//! The backend that replicas share: two tables in PostgreSQL, and an advisory lock that admits one writer at a time.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Backend, Entry, Rows, RowsMut, Space, Span, StoreError};
use crate::tls;

/// Its methods block, so inside a runtime they need a multi-threaded one.
pub struct Postgres {
    config: Config,
    tls: Option<MakeRustlsConnect>,
    idle: Mutex<Vec<Client>>,
}

/// One connection. It goes back to the pool only if nothing went wrong on it.
struct Session<'a> {
    backend: &'a Postgres,
    client: Option<Client>,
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
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext('countersign'))";
const CREATE: &str = "
    CREATE TABLE IF NOT EXISTS countersign_state (key bytea PRIMARY KEY, value bytea NOT NULL);
    CREATE TABLE IF NOT EXISTS countersign_log (key bytea PRIMARY KEY, value bytea NOT NULL)";

impl Postgres {
    /// Reads `PGPASSWORD` and `PGSSLROOTCERT`, as other clients do. No error quotes the URL, which may hold a password.
    pub fn connect(url: &str) -> Result<Self, StoreError> {
        let mut config: Config = url.parse().map_err(|error| StoreError::Failed(describe(&error)))?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        // `prefer` would let whoever is on the path turn TLS off.
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_local = config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(is_local);
            config.ssl_mode(if is_local { SslMode::Disable } else { SslMode::Require });
        }
        let ca = std::env::var_os("PGSSLROOTCERT").map(PathBuf::from);
        let tls = (config.get_ssl_mode() != SslMode::Disable).then(|| tls::Trust::only(ca).client_config()).transpose();
        let tls = tls.map_err(|error| StoreError::Failed(error.to_string()))?;
        let backend =
            Self { config, tls: tls.map(|tls| MakeRustlsConnect::new((*tls).clone())), idle: Mutex::default() };
        backend.session()?.run(&format!("{BEGIN}; {CREATE}; COMMIT"))?;
        Ok(backend)
    }

    fn session(&self) -> Result<Session<'_>, StoreError> {
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(|client| !client.is_closed());
        let client = idle.map_or_else(|| wait(self.dial()), Ok)?;
        Ok(Session { backend: self, client: Some(client) })
    }

    async fn dial(&self) -> Result<Client, tokio_postgres::Error> {
        let client = match self.tls.clone() {
            Some(tls) => self.config.connect(tls).await.map(|(client, io)| (client, tokio::spawn(io)).0)?,
            None => self.config.connect(NoTls).await.map(|(client, io)| (client, tokio::spawn(io)).0)?,
        };
        client.batch_execute(SET_UP).await.map(|()| client)
    }
}

impl Backend for Postgres {
    fn write(&self, work: &mut dyn FnMut(&mut dyn RowsMut) -> Result<(), StoreError>) -> Result<(), StoreError> {
        let mut session = self.session()?;
        let written = session.run(BEGIN).and_then(|()| work(&mut session)).and_then(|()| session.run("COMMIT"));
        // Closing the connection rolls back.
        written.inspect_err(|_| session.client = None)
    }

    /// Each read sees the latest commit. Only `write` decides anything from more than one.
    fn snapshot(&self) -> Result<Box<dyn Rows + '_>, StoreError> {
        Ok(Box::new(self.session()?))
    }

    fn is_shared(&self) -> bool {
        true
    }
}

impl Session<'_> {
    fn client(&self) -> Result<&Client, StoreError> {
        self.client.as_ref().ok_or(StoreError::Closed)
    }

    fn run(&self, statements: &str) -> Result<(), StoreError> {
        wait(self.client()?.batch_execute(statements))
    }

    fn query(&self, statement: &str, values: &[&[u8]]) -> Result<Vec<Entry>, StoreError> {
        let values: Vec<_> = values.iter().map(|value| (value as &(dyn ToSql + Sync), Type::BYTEA)).collect();
        let client = self.client()?;
        wait(async {
            let rows = client.query_typed(statement, &values).await?;
            rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
        })
    }
}

impl Rows for Session<'_> {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let mut rows = self.query(&format!("SELECT key, value FROM {} WHERE key = $1", table(space)), &[key])?;
        Ok(rows.pop().map(|(_, value)| value))
    }

    fn scan(&self, space: Space, Span { keys, backwards, limit }: Span<'_>) -> Result<Vec<Entry>, StoreError> {
        let (table, order) = (table(space), if backwards { "DESC" } else { "ASC" });
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let statement =
            format!("SELECT key, value FROM {table} WHERE key >= $1 AND key < $2 ORDER BY key {order} LIMIT {limit}");
        self.query(&statement, &[keys.start, keys.end])
    }
}

impl RowsMut for Session<'_> {
    fn put(&mut self, space: Space, key: &[u8], value: &[u8]) -> Result<(), StoreError> {
        let statement =
            format!("INSERT INTO {} VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET value = $2", table(space));
        self.query(&statement, &[key, value]).map(drop)
    }

    fn remove(&mut self, space: Space, key: &[u8]) -> Result<(), StoreError> {
        self.query(&format!("DELETE FROM {} WHERE key = $1", table(space)), &[key]).map(drop)
    }

    fn remove_range(&mut self, space: Space, keys: Range<&[u8]>) -> Result<(), StoreError> {
        self.query(&format!("DELETE FROM {} WHERE key >= $1 AND key < $2", table(space)), &[keys.start, keys.end])
            .map(drop)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let mut idle = self.backend.idle.lock();
        if idle.len() < MAX_IDLE {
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

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    }
}

fn wait<T>(work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, StoreError> {
    let driver = DRIVER.as_ref().map_err(|error| StoreError::Failed(error.to_string()))?;
    match tokio::task::block_in_place(|| driver.block_on(async { tokio::time::timeout(TIME_LIMIT, work).await })) {
        Ok(done) => done.map_err(|error| StoreError::Unreachable(describe(&error))),
        Err(_) => Err(StoreError::Unreachable("it did not answer in time".into())),
    }
}

fn describe(error: &tokio_postgres::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}
