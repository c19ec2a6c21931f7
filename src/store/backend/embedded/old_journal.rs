//! The way up from format 2, which kept its latest commits in a second file.
//!
//! That file has two halves, with one frame for each commit. A frame starts on a page boundary, with an epoch, a length
//! and a CRC-32, all big-endian, before the changes. An epoch is one pass over a half, the first half if it is even.
//!
//! If its last frames were wiped whole, nothing shows that those commits are lost.

use std::io::ErrorKind;
use std::path::Path;

use redb::TableDefinition;

use super::committed::Committed;
use super::encoding;
use super::file::DatabaseFile;
use super::tables::{self, KeyedTables};
use crate::store::backend::rows::{Rows, Scan, Space};
use crate::store::error::StoreError;

#[derive(Clone, Copy)]
pub enum IfDamaged<'a> {
    Refuse,
    /// Keep the commits before the damage. A journal that is sound, or not needed, is an error.
    /// After running this.
    Salvage(&'a dyn Fn() -> Result<(), StoreError>),
}

pub const NAME: &str = "store.journal";
/// The oldest epoch whose commits redb lacks. Those of the next count too. A store that was shut down has none.
const EPOCH: TableDefinition<'_, (), u128> = TableDefinition::new("epoch");
const HALF: usize = 16 << 20;
const PAGE: usize = 4096;
const HEAD: usize = 16 + 4 + 4;

/// Moves the journal's commits into the keyed tables, and removes it.
pub fn absorb(file: &DatabaseFile, path: &Path, if_damaged: IfDamaged<'_>) -> Result<(), StoreError> {
    let at_fault = |error| StoreError::failed(format_args!("{NAME}: {error}"));
    let nothing_to_salvage = || StoreError::Failed(format!("there is no damaged {NAME} to salvage"));
    let epoch = tables::open(&file.read()?, EPOCH)?.map(|table| table.get_owned(())).transpose();
    match epoch.map_err(StoreError::failed)?.flatten().map(|epoch| epoch.value()) {
        None if matches!(if_damaged, IfDamaged::Salvage(_)) => return Err(nothing_to_salvage()),
        None => {}
        Some(oldest) => {
            let journal = if_present(std::fs::read(path)).map_err(at_fault)?;
            let mut rows = Committed::new(KeyedTables::read(file)?);
            match (replay(&journal, oldest, &mut rows)?, if_damaged) {
                (Some(fault), IfDamaged::Refuse) => return Err(refusal(fault)),
                (None, IfDamaged::Salvage(_)) => return Err(nothing_to_salvage()),
                (Some(_), IfDamaged::Salvage(before)) => before()?,
                (None, IfDamaged::Refuse) => {}
            }
            file.commit(|tx| {
                tx.delete_table(EPOCH)?;
                tables::write(tx, rows.unfolded())
            })?;
        }
    }
    if path.exists() { if_present(std::fs::remove_file(path)).map_err(at_fault) } else { Ok(()) }
}

/// Applies the frames up to the first that is not sound. Returns what is wrong, if there may have been more.
fn replay(journal: &[u8], oldest: u128, rows: &mut Committed) -> Result<Option<&'static str>, StoreError> {
    for epoch in [oldest, oldest.wrapping_add(1)] {
        let half = journal.chunks(HALF).nth(usize::from(!epoch.is_multiple_of(2))).unwrap_or_default();
        let (mut rest, is_ours) = (half, |page: &[u8]| page.starts_with(&epoch.to_be_bytes()));
        while let Some(changes) = unframe(rest).filter(|_| is_ours(rest)) {
            rows.apply(encoding::decode(changes)?);
            rest = rest.get((HEAD + changes.len()).next_multiple_of(PAGE)..).unwrap_or_default();
        }
        if half.len() < HALF {
            return Ok(Some("is missing or cut short"));
        }
        if rest.chunks(PAGE).any(is_ours) || adds_to_log(rest, rows)? {
            return Ok(Some("has a bad frame"));
        }
        if epoch == oldest && rest.len() == HALF {
            return Ok(Some("holds no commit"));
        }
    }
    Ok(None)
}

/// The checksum does not cover the epoch. A frame whose epoch is damaged differs from one of an earlier pass only in this.
fn adds_to_log(frame: &[u8], rows: &Committed) -> Result<bool, StoreError> {
    let Some(changes) = unframe(frame).and_then(|changes| encoding::decode(changes).ok()) else { return Ok(false) };
    let last = rows.scan(Space::Log, Scan::all(1).keys_only().backwards())?.pop();
    Ok(changes.log.keys().next_back() > last.as_ref().map(|(key, _)| key))
}

fn unframe(bytes: &[u8]) -> Option<&[u8]> {
    let (length, bytes) = bytes.get(size_of::<u128>()..)?.split_first_chunk()?;
    let (checksum, bytes) = bytes.split_first_chunk()?;
    let (changes, mut crc) = (bytes.get(..u32::from_be_bytes(*length).try_into().ok()?)?, flate2::Crc::new());
    crc.update(changes);
    (crc.sum() == u32::from_be_bytes(*checksum)).then_some(changes)
}

fn refusal(fault: &str) -> StoreError {
    StoreError::Damaged(format!(
        "{NAME}, where the previous version kept its last commits, {fault}. Put back a sound copy, or run \
         `countersign store salvage`, which keeps what can be read and stops all agents"
    ))
}

fn if_present<T: Default>(done: std::io::Result<T>) -> std::io::Result<T> {
    done.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::backend::rows::Changes;
    use crate::store::testing::Disk;

    /// Each frame is an epoch and the number of the log block that it adds. Returns how many were read, and the fault.
    fn read(frames: &[(u128, u8)], damage: impl FnOnce(&mut [u8])) -> (usize, Option<&'static str>) {
        let (mut journal, mut next) = (vec![0; 2 * HALF], [0, HALF]);
        for (epoch, block) in frames {
            let log = [([*block].as_slice().into(), Some([0].into()))].into();
            let (changes, mut crc) =
                (encoding::encode(&Changes { log, ..<_>::default() }).unwrap(), flate2::Crc::new());
            crc.update(&changes);
            let head = [changes.len() as u32, crc.sum()].map(u32::to_be_bytes);
            let (frame, at) =
                ([&epoch.to_be_bytes(), head.as_flattened(), &changes].concat(), &mut next[*epoch as usize % 2]);
            journal[*at..][..frame.len()].copy_from_slice(&frame);
            *at += PAGE;
        }
        damage(&mut journal);
        let file = DatabaseFile::open(|| Ok(Disk::default())).unwrap();
        let mut rows = Committed::new(KeyedTables::read(&file).unwrap());
        let fault = replay(&journal, 7, &mut rows).unwrap();
        (rows.unfolded().log.len(), fault)
    }

    #[test]
    fn both_halves_are_read_and_frames_of_earlier_passes_are_not() {
        let frames = [(7, 3), (7, 4), (5, 1), (8, 5), (6, 2)];
        assert_eq!(read(&frames, |_| ()), (3, None));
        assert_eq!(read(&frames, |journal| journal[HALF + PAGE + HEAD] ^= 1), (1, Some("has a bad frame")));
        assert_eq!(read(&frames, |journal| journal[HALF + PAGE + 15] = 5), (1, Some("has a bad frame")));
        assert_eq!(read(&frames, |journal| journal[15] = 6), (2, Some("has a bad frame")));
    }
}
