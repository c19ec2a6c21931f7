//! A file in two halves, with one frame for each commit that redb may lack. `docs/log.md` gives the format.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use redb::StorageBackend;
use redb::backends::FileBackend;

use super::failed;
use crate::store::StoreError;
use crate::vault;

pub struct Journal {
    medium: Box<dyn Medium>,
    /// It stays open, since a busy gateway may have no descriptor to spare.
    file: Option<Box<dyn StorageBackend>>,
    half: usize,
    tail: Option<Tail>,
}

/// Where a journal is kept. A program that only reads a store that was shut down never opens it.
pub trait Medium: Send {
    fn open(&self) -> io::Result<Box<dyn StorageBackend>>;
}

/// Numbers the passes over a half: even ones over the first. It starts at random, so no agent's text holds it.
pub type Epoch = u128;

/// Where the next frame goes.
struct Tail {
    epoch: Epoch,
    began: Instant,
    /// Within the half.
    offset: usize,
    /// How much of each half has been written to, and so has its blocks on the disk.
    allocated: [usize; 2],
}

pub const NAME: &str = "store.journal";
/// Frames are whole pages, so that a write that is cut short cannot harm the frame before it.
const PAGE: usize = 4096;
/// A sync that also has to record new blocks takes twice as long, so they are taken this many bytes at a time.
const ALLOCATION: usize = 256 << 10;
/// The epoch, the length and the checksum.
const HEAD: usize = 16 + 4 + 4;

impl Journal {
    pub fn new(medium: Box<dyn Medium>, size: usize) -> Self {
        Self { medium, file: None, half: size / 2, tail: None }
    }

    /// Visits the changes of each commit since `oldest` began, in order.
    pub fn replay(
        &mut self,
        oldest: Epoch,
        mut visit: impl FnMut(&[u8]) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let damaged = |how| Err(StoreError::Damaged(format!("{NAME} {how}, and it holds the last records")));
        let (half, file) = (self.half, self.file()?);
        if file.len().map_err(at_fault)? < 2 * half as u64 {
            return damaged("is missing or cut short");
        }
        let (mut bytes, mut is_torn) = (vec![0; half], false);
        for epoch in [oldest, oldest.wrapping_add(1)] {
            file.read(place(epoch, half), &mut bytes).map_err(at_fault)?;
            let mut rest = bytes.as_slice();
            while let Some(changes) = unframe(epoch, rest).filter(|_| !is_torn) {
                visit(changes)?;
                rest = rest.get(framed_length(changes)..).unwrap_or_default();
            }
            // A crash can tear only the last frame, since none is begun before the one before it is durable.
            let is_frame = |page: &[u8]| page.starts_with(&epoch.to_be_bytes());
            if rest.chunks(PAGE).skip(usize::from(!is_torn)).any(is_frame) {
                return damaged("has a bad frame");
            }
            is_torn = is_frame(rest);
        }
        Ok(())
    }

    /// Of the current epoch.
    pub fn age(&self) -> Duration {
        self.tail.as_ref().map_or(Duration::ZERO, |tail| tail.began.elapsed())
    }

    /// Never at first, nor after [`Self::retire`], until [`Self::start_over`].
    pub fn has_room_for(&self, changes: &[u8]) -> bool {
        self.tail.as_ref().is_some_and(|tail| tail.offset + framed_length(changes) <= self.half)
    }

    /// Returns once the changes are durable.
    pub fn append(&mut self, changes: &[u8]) -> Result<(), StoreError> {
        let Tail { epoch, offset, allocated: [even, odd], .. } = self.tail.as_mut().ok_or(StoreError::Closed)?;
        if changes.is_empty() {
            return Ok(());
        }
        let (mut frame, allocated) = (frame(*epoch, changes), if epoch.is_multiple_of(2) { even } else { odd });
        let start = std::mem::replace(offset, *offset + frame.len());
        if *offset > *allocated {
            *allocated = offset.next_multiple_of(ALLOCATION).min(self.half);
            frame.resize(*allocated - start, 0);
        }
        let (place, file) = (place(*epoch, self.half) + start as u64, self.file()?);
        file.write(place, &frame).and_then(|()| file.sync_data()).map_err(at_fault)
    }

    /// Goes on in the other half, whose frames redb must have by now, unless `changes` would not fit there either.
    pub fn turn_for(&mut self, changes: &[u8]) -> Option<Epoch> {
        let tail = self.tail.as_mut().filter(|_| framed_length(changes) <= self.half)?;
        (tail.epoch, tail.began, tail.offset) = (tail.epoch.wrapping_add(1), Instant::now(), 0);
        Some(tail.epoch)
    }

    /// Makes every frame void, by way of `checkpoint`, which stores what they held together with the new epoch.
    pub fn start_over(&mut self, checkpoint: impl FnOnce(Epoch) -> Result<(), StoreError>) -> Result<(), StoreError> {
        let (length, file) = (2 * self.half as u64, self.file()?);
        file.set_len(length).and_then(|()| file.sync_data()).map_err(at_fault)?;
        let epoch = Epoch::from_be_bytes(vault::random()?);
        checkpoint(epoch)?;
        self.tail = Some(Tail { epoch, began: Instant::now(), offset: 0, allocated: [0; 2] });
        Ok(())
    }

    /// Empties the file, once `checkpoint` has stored all that it held.
    pub fn retire(&mut self, checkpoint: impl FnOnce() -> Result<(), StoreError>) -> Result<(), StoreError> {
        checkpoint()?;
        self.tail = None;
        self.file()?.set_len(0).map_err(at_fault)
    }

    fn file(&mut self) -> Result<&dyn StorageBackend, StoreError> {
        let file = self.file.take().map_or_else(|| self.medium.open(), Ok).map_err(at_fault)?;
        Ok(&**self.file.insert(file))
    }
}

impl Medium for PathBuf {
    fn open(&self) -> io::Result<Box<dyn StorageBackend>> {
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(self)?;
        File::open(self.with_file_name("."))?.sync_all()?;
        Ok(Box::new(FileBackend::new(file)))
    }
}

/// Where an epoch's half starts.
fn place(epoch: Epoch, half: usize) -> u64 {
    if epoch.is_multiple_of(2) { 0 } else { half as u64 }
}

fn frame(epoch: Epoch, changes: &[u8]) -> Vec<u8> {
    let (length, checksum) = (changes.len() as u32, crc32fast::hash(changes));
    let mut frame = Vec::with_capacity(framed_length(changes));
    for part in [&epoch.to_be_bytes()[..], &length.to_be_bytes(), &checksum.to_be_bytes(), changes] {
        frame.extend_from_slice(part);
    }
    frame.resize(framed_length(changes), 0);
    frame
}

fn unframe(epoch: Epoch, bytes: &[u8]) -> Option<&[u8]> {
    let (length, bytes) = bytes.strip_prefix(&epoch.to_be_bytes())?.split_first_chunk()?;
    let (checksum, bytes) = bytes.split_first_chunk()?;
    let changes = bytes.get(..u32::from_be_bytes(*length).try_into().ok()?)?;
    (crc32fast::hash(changes) == u32::from_be_bytes(*checksum)).then_some(changes)
}

fn framed_length(changes: &[u8]) -> usize {
    (HEAD + changes.len()).next_multiple_of(PAGE)
}

fn at_fault(error: impl std::fmt::Display) -> StoreError {
    failed(format_args!("{NAME}: {error}"))
}
