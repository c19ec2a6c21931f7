//! The rows by which the backups that an action waits for are found, kept in step with that action.

use super::plans::RUNS;
use crate::action::aws_backup::{AwsBackup, BackupProgress};
use crate::action::{Action, ActionId, State};
use crate::store::{StoreError, Table, Tx};

/// By `resource/action`.
pub const ASKED: Table<ActionId> = Table::new("aws-backups");
/// By action: those whose backups are being taken.
pub const UNDER_WAY: Table<ActionId> = Table::new("aws-backups-under-way");
/// By AWS's id for a backup: the title of what it is of.
pub const TAKEN: Table<String> = Table::new("aws-backups-taken");
/// By resource: one that was asked for, and that its action ended without. It lasts until the resource is deleted.
pub const MISSED: Table<AwsBackup> = Table::new("aws-backups-missed");

pub fn set(tx: &mut Tx<'_>, action: &mut Action, backups: Vec<AwsBackup>) -> Result<(), StoreError> {
    erase(tx, action)?;
    action.backups = backups;
    action.backups.iter().try_for_each(|backup| tx.put(&ASKED, &key(backup, action.id), &action.id))
}

/// For an action that has reached a final state.
pub(super) fn end(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    for backup in &action.backups {
        let why = match &backup.progress {
            _ if action.state == State::Succeeded => {
                tx.remove(&MISSED, &backup.offer.key)?;
                continue;
            }
            BackupProgress::Complete(_) => continue,
            BackupProgress::Pending(_) => format!("action {} ended before it was complete", action.id),
            BackupProgress::Failed(why) => why.clone(),
        };
        tx.put(&MISSED, &backup.offer.key, &AwsBackup { progress: BackupProgress::Failed(why), ..backup.clone() })?;
    }
    erase(tx, action)
}

fn erase(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    if action.backups.is_empty() {
        return Ok(());
    }
    tx.remove(&UNDER_WAY, action.id.as_str())?;
    tx.remove(&RUNS, action.id.as_str())?;
    action.backups.iter().try_for_each(|backup| tx.remove(&ASKED, &key(backup, action.id)))
}

fn key(backup: &AwsBackup, action: ActionId) -> String {
    format!("{}/{action}", backup.offer.key)
}
