//! A disk that fails on request, and loses what was not synced.

use std::sync::Arc;

use ed25519_dalek::SigningKey;
use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::backend::embedded::Thresholds;
use super::{Broken, Cursor, Embedded, Intact, LogSigner, Store, StoreError, Verifier};
use crate::clock::Clock;

/// Holds a redb file.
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
    /// So low that every few commits begin a pass, which takes several.
    pub const THRESHOLDS: Thresholds = Thresholds { rows: 16, groups: 6, bytes: 48 << 10, slice: 1 };

    pub fn holding(file: Vec<u8>) -> Self {
        Self(Arc::new(Mutex::new(Platter { written: file.clone(), synced: file, ..Platter::default() })))
    }

    pub fn backend(&self) -> Result<Embedded, StoreError> {
        Embedded::on(self, Self::THRESHOLDS)
    }

    pub fn store(&self, clock: &Clock) -> Result<Store, StoreError> {
        Store::open(Arc::new(self.backend()?), signer(), clock.clone())
    }

    /// Lets `count` more operations succeed, and fails all after them.
    pub fn fail_after(&self, count: usize) {
        let mut platter = self.0.lock();
        platter.fail_from = Some(platter.operations + count);
    }

    /// What `kill -9` would leave.
    pub fn file(&self) -> Vec<u8> {
        self.0.lock().written.clone()
    }

    /// What a power cut would leave. This disk fails from now on.
    pub fn after_power_cut(&self) -> Self {
        self.after_power_cut_sparing(|| false)
    }

    /// The same, where each sector that was written but not synced has got there if `is_spared` says so.
    pub fn after_power_cut_sparing(&self, mut is_spared: impl FnMut() -> bool) -> Self {
        self.fail_after(0);
        let Platter { written, synced, .. } = &*self.0.lock();
        let mut synced = synced.clone();
        for (sector, newer) in synced.chunks_exact_mut(512).zip(written.chunks_exact(512)) {
            if sector != newer && is_spared() {
                sector.copy_from_slice(newer);
            }
        }
        Self::holding(synced)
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
        self.change(|file| file.set_len(len as usize))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.change(|file| file.synced.clone_from(&file.written))
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.change(|file| {
            file.set_len(file.written.len().max(offset as usize + data.len()));
            file.written[offset as usize..][..data.len()].copy_from_slice(data);
        })
    }
}

impl Platter {
    /// `Vec::resize` is slow in a debug build.
    fn set_len(&mut self, len: usize) {
        self.written.extend_from_slice(&vec![0; len.saturating_sub(self.written.len())]);
        self.written.truncate(len);
    }
}

pub fn signer() -> LogSigner {
    LogSigner { node: "0000test".into(), key: SigningKey::from_bytes(&[7; 32]) }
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
