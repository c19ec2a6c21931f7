//! The files in the state folder.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::vault::{self, Vault};

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

/// Where a running gateway listens, and which of its files an agent must be kept from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Addresses {
    pub endpoint: String,
    /// The same endpoint by a name that can take a host prefix, where the listener and its certificate serve one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub named_endpoint: Option<String>,
    pub console: String,
    /// The CA that clients must trust, where the gateway made its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_bundle: Option<PathBuf>,
    #[serde(default)]
    pub read_only: Vec<PathBuf>,
    #[serde(default)]
    pub hidden: Vec<PathBuf>,
    /// Its setting of that name.
    pub upstream_ca: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FolderError {
    path: PathBuf,
    cause: io::Error,
}

const MASTER_KEY: &str = "master.key";
pub(super) const SIGNING_KEY: &str = "signing.key";
pub(super) const NODE: &str = "node";
const OPERATOR_TOKEN: &str = "operator.token";
/// Present once the store is in PostgreSQL.
const SHARED: &str = "store.shared";
/// Present once a gateway has started on it. An empty store would forget every stop, and start the chain again.
const USED: &str = "store.used";
const ADDRESSES: &str = "gateway.json";
const LAST_START: &str = "last-start.json";

impl Folder {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("store.redb")
    }

    /// Makes the folder private, and on first use fills it with new keys.
    pub fn prepare(&self) -> Result<(), FolderError> {
        let private = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        private
            .and_then(|()| fs::set_permissions(&self.0, PermissionsExt::from_mode(0o700)))
            .map_err(self.at_fault(""))?;
        // A key that is missing beside an existing store is an error to report, since a new one would not fit.
        if self.database().exists() || self.has_had_store() {
            return Ok(());
        }
        for (name, length) in [(MASTER_KEY, 32), (SIGNING_KEY, 32), (OPERATOR_TOKEN, 32), (NODE, 4)] {
            if !self.0.join(name).exists() {
                let secret: [u8; 32] = vault::random().map_err(io::Error::other).map_err(self.at_fault(name))?;
                self.write(name, &hex::encode(secret.get(..length).unwrap_or(&secret)))?;
            }
        }
        Ok(())
    }

    /// Makes `other` a folder for another node of the same shared store.
    pub fn replicate(&self, other: &Self) -> Result<(), FolderError> {
        let copies = [MASTER_KEY, SIGNING_KEY, OPERATOR_TOKEN].map(|name| self.read(name).map(|text| (name, text)));
        let copies = copies.into_iter().collect::<Result<Vec<_>, _>>()?;
        other.prepare()?;
        copies.iter().try_for_each(|(name, text)| other.write(name, text))?;
        other.note_store()?;
        other.mark_shared()
    }

    pub fn has_had_store(&self) -> bool {
        self.0.join(USED).exists()
    }

    pub fn note_store(&self) -> Result<(), FolderError> {
        if self.has_had_store() { Ok(()) } else { self.write(USED, "This gateway has a store.") }
    }

    /// How the gateway was last started, if that was noted.
    pub fn last_start(&self) -> Result<Option<String>, FolderError> {
        self.0.join(LAST_START).exists().then(|| self.read(LAST_START)).transpose()
    }

    pub fn note_start(&self, text: &str) -> Result<(), FolderError> {
        self.write(LAST_START, text)
    }

    pub fn is_shared(&self) -> bool {
        self.0.join(SHARED).exists()
    }

    pub fn mark_shared(&self) -> Result<(), FolderError> {
        self.write(SHARED, "This gateway's store is in PostgreSQL.")
    }

    pub fn vault(&self) -> Result<Vault, FolderError> {
        Ok(Vault::new(&self.key(MASTER_KEY)?))
    }

    /// The keys that a backup must hold, by file name.
    pub fn secrets(&self) -> Result<BTreeMap<String, String>, FolderError> {
        [MASTER_KEY, SIGNING_KEY].into_iter().map(|name| Ok((name.into(), self.read(name)?))).collect()
    }

    pub fn adopt_secrets(&self, secrets: &BTreeMap<String, String>) -> Result<(), FolderError> {
        [MASTER_KEY, SIGNING_KEY].iter().try_for_each(|name| self.write(name, secrets.get(*name).map_or("", |it| it)))
    }

    /// The token of the operator that the first start created.
    pub fn operator_token(&self) -> Result<String, FolderError> {
        self.read(OPERATOR_TOKEN)
    }

    /// Where the running gateway listens. After a crash anyone may have that port, and must not be sent a token.
    pub fn addresses(&self) -> Option<Addresses> {
        let file = fs::File::open(self.0.join(ADDRESSES)).ok()?;
        let is_live = matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock));
        serde_json::from_reader(io::BufReader::new(file)).ok().filter(|_| is_live)
    }

    /// The addresses are believed for as long as the returned file is open.
    pub fn publish(&self, addresses: &Addresses) -> Result<fs::File, FolderError> {
        let text = serde_json::to_string(addresses).map_err(io::Error::other).map_err(self.at_fault(ADDRESSES))?;
        self.write_locked(ADDRESSES, &text)
    }

    pub fn withdraw(&self) {
        // If it stays, its lock still ends with this process.
        let _ = fs::remove_file(self.0.join(ADDRESSES));
    }

    pub(super) fn key<const N: usize>(&self, name: &str) -> Result<[u8; N], FolderError> {
        let mut key = [0; N];
        hex::decode_to_slice(self.read(name)?, &mut key).map_err(io::Error::other).map_err(self.at_fault(name))?;
        Ok(key)
    }

    pub(super) fn read(&self, name: &str) -> Result<String, FolderError> {
        if !self.0.exists() {
            return Err(self.at_fault(name)(io::Error::other("this needs the gateway's state folder: give --state")));
        }
        Ok(fs::read_to_string(self.0.join(name)).map_err(self.at_fault(name))?.trim().to_owned())
    }

    pub(super) fn write(&self, name: &str, text: &str) -> Result<(), FolderError> {
        self.write_locked(name, text).map(drop)
    }

    /// Whole or not at all, and durable.
    fn write_locked(&self, name: &str, text: &str) -> Result<fs::File, FolderError> {
        let draft = format!("{name}.{}.new", std::process::id());
        let write = || {
            let mut file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(self.0.join(&draft))?;
            file.lock()?;
            writeln!(file, "{text}")?;
            file.sync_all().map(|()| file)
        };
        let file = write().map_err(self.at_fault(name))?;
        self.rename(&draft, name).map(|()| file)
    }

    pub(super) fn rename(&self, from: &str, to: &str) -> Result<(), FolderError> {
        let renamed = fs::rename(self.0.join(from), self.0.join(to));
        renamed.and_then(|()| self.sync()).map_err(self.at_fault(to))
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        fs::File::open(&self.0)?.sync_all()
    }

    pub(super) fn at_fault(&self, name: &str) -> impl FnOnce(io::Error) -> FolderError {
        let path = self.0.join(name);
        |cause| FolderError { path, cause }
    }
}
