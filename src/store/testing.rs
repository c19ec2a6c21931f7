//! A disk that fails on request, and loses what was not synced.

use std::sync::Arc;

use ed25519_dalek::SigningKey;
use parking_lot::Mutex;
use redb::{BackendError, Builder, StorageBackend};

use super::{Broken, Cursor, Embedded, Intact, Signer, Store, StoreError, Verifier};
use crate::clock::Clock;

#[derive(Clone, Debug, Default)]
pub struct Disk(Arc<Mutex<Platter>>);

#[derive(Debug, Default)]
struct Platter {
    written: Vec<u8>,
    synced: Vec<u8>,
    operations: usize,
    fail_from: Option<usize>,
}

impl Disk {
    pub fn store(&self, clock: &Clock) -> Result<Store, StoreError> {
        Store::open(Arc::new(Embedded::new(Builder::new().create_with_backend(self.clone()))?), signer(), clock.clone())
    }

    /// Lets `count` more operations succeed, and fails all after them.
    pub fn fail_after(&self, count: usize) {
        let mut platter = self.0.lock();
        platter.fail_from = Some(platter.operations + count);
    }

    /// What a power cut would leave. This disk fails from now on.
    pub fn after_power_cut(&self) -> Self {
        self.fail_after(0);
        let synced = self.0.lock().synced.clone();
        Self(Arc::new(Mutex::new(Platter { written: synced.clone(), synced, ..Platter::default() })))
    }

    fn change(&self, change: impl FnOnce(&mut Platter)) -> Result<(), BackendError> {
        let mut platter = self.0.lock();
        if platter.fail_from.is_some_and(|from| platter.operations >= from) {
            return Err(std::io::Error::other("the disk failed").into());
        }
        platter.operations += 1;
        change(&mut platter);
        Ok(())
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().written.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let platter = self.0.lock();
        let bytes = platter.written.get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(bytes.ok_or_else(|| std::io::Error::other("past the end"))?);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.change(|platter| {
            let more = vec![0; (len as usize).saturating_sub(platter.written.len())];
            platter.written.extend_from_slice(&more);
            platter.written.truncate(len as usize);
        })
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.change(|platter| platter.synced = platter.written.clone())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.change(|platter| platter.written[offset as usize..][..data.len()].copy_from_slice(data))
    }
}

pub fn signer() -> Signer {
    Signer { node: "0000test".into(), key: SigningKey::from_bytes(&[7; 32]) }
}

pub fn export(store: &Store) -> Vec<String> {
    let (mut lines, mut cursor) = (Vec::new(), Cursor::default());
    loop {
        let page = store.log().after(cursor).unwrap();
        if page.lines.is_empty() {
            return lines;
        }
        lines.extend(page.lines().map(|line| String::from_utf8(line.to_vec()).unwrap()));
        cursor = page.next;
    }
}

pub fn verify(lines: &[String]) -> Result<Intact, Broken> {
    let mut verifier = Verifier::new(signer().key.verifying_key());
    lines.iter().try_for_each(|line| verifier.push(line.as_bytes()))?;
    verifier.finish()
}
