//! A disk that fails on request, and loses what was not synced.

use std::sync::Arc;

use ed25519_dalek::SigningKey;
use parking_lot::Mutex;
use redb::{BackendError, Builder, StorageBackend};

use super::backend::embedded::{Journal, Medium};
use super::{Broken, Cursor, Embedded, Intact, Signer, Store, StoreError, Verifier};
use crate::clock::Clock;

/// Holds a redb file, and a journal so small that every few commits fill it.
#[derive(Clone, Debug, Default)]
pub struct Disk(Arc<Mutex<Platter>>);

#[derive(Debug)]
struct DiskFile(Disk, usize);

#[derive(Debug, Default)]
struct Platter {
    files: [Content; 2],
    operations: usize,
    fail_from: Option<usize>,
    fails_database: bool,
}

#[derive(Debug, Default)]
struct Content {
    written: Vec<u8>,
    synced: Vec<u8>,
}

const DATABASE: usize = 0;
const JOURNAL: usize = 1;

impl Disk {
    pub const JOURNAL_BYTES: usize = 48 << 10;

    pub fn backend(&self) -> Result<Embedded, StoreError> {
        let database = Builder::new().create_with_backend(DiskFile(self.clone(), DATABASE));
        Embedded::new(database, Journal::new(Box::new(self.clone()), Self::JOURNAL_BYTES))
    }

    pub fn store(&self, clock: &Clock) -> Result<Store, StoreError> {
        Store::open(Arc::new(self.backend()?), signer(), clock.clone())
    }

    /// Lets `count` more operations succeed, and fails all after them.
    pub fn fail_after(&self, count: usize) {
        let mut platter = self.0.lock();
        platter.fail_from = Some(platter.operations + count);
    }

    /// Fails every change to the redb file, and none to the journal.
    pub fn fail_database(&self) {
        self.0.lock().fails_database = true;
    }

    /// What a power cut would leave. This disk fails from now on.
    pub fn after_power_cut(&self) -> Self {
        self.after_power_cut_sparing(|| false)
    }

    /// The same, where each sector that was written but not synced has got there if `is_spared` says so.
    pub fn after_power_cut_sparing(&self, mut is_spared: impl FnMut() -> bool) -> Self {
        self.fail_after(0);
        let files = self.0.lock().files.each_ref().map(|Content { written, synced }| {
            let mut synced = synced.clone();
            for (sector, newer) in synced.chunks_exact_mut(512).zip(written.chunks_exact(512)) {
                if sector != newer && is_spared() {
                    sector.copy_from_slice(newer);
                }
            }
            Content { written: synced.clone(), synced }
        });
        Self(Arc::new(Mutex::new(Platter { files, ..Platter::default() })))
    }

    pub fn edit_journal(&self, edit: impl FnOnce(&mut Vec<u8>)) {
        edit(&mut self.0.lock().files[JOURNAL].written);
    }
}

impl Medium for Disk {
    fn open(&self) -> std::io::Result<Box<dyn StorageBackend>> {
        Ok(Box::new(DiskFile(self.clone(), JOURNAL)))
    }
}

impl DiskFile {
    fn change(&self, change: impl FnOnce(&mut Content)) -> Result<(), BackendError> {
        let mut platter = self.0.0.lock();
        if platter.fail_from.is_some_and(|from| platter.operations >= from)
            || platter.fails_database && self.1 == DATABASE
        {
            return Err(std::io::Error::other("the disk failed").into());
        }
        platter.operations += 1;
        change(&mut platter.files[self.1]);
        Ok(())
    }
}

impl StorageBackend for DiskFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.0.lock().files[self.1].written.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let platter = self.0.0.lock();
        let bytes = platter.files[self.1].written.get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(bytes.ok_or_else(|| std::io::Error::other("past the end"))?);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.change(|file| file.set_len(len as usize))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.change(|file| file.synced = file.written.clone())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.change(|file| {
            file.set_len(file.written.len().max(offset as usize + data.len()));
            file.written[offset as usize..][..data.len()].copy_from_slice(data);
        })
    }
}

impl Content {
    /// `Vec::resize` is slow in a debug build.
    fn set_len(&mut self, len: usize) {
        self.written.extend_from_slice(&vec![0; len.saturating_sub(self.written.len())]);
        self.written.truncate(len);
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
