//! AWS's own backup of a resource, which an approver has asked for before it is deleted.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ActionId, State};
use crate::facts::{BackupOffer, Reversal};
use crate::recipes::Recovery;
use crate::vault::{Sealed, Vault};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwsBackup {
    pub offer: BackupOffer,
    /// Nobody can guess it, so no earlier backup can pass for this one.
    pub name: String,
    /// The operator who asked for it.
    pub by: String,
    /// When it last began, or ended.
    pub since: Timestamp,
    /// The action that took it, unless that had no effect.
    pub sent: Option<ActionId>,
    /// AWS's.
    pub id: Option<String>,
    pub progress: BackupProgress,
}

/// One backup, by the action that waits for it and by its name.
#[derive(Clone, Debug)]
pub struct BackupRef {
    pub action: ActionId,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BackupProgress {
    /// With how far it is.
    Pending(String),
    /// With its [`Recovery`], sealed for its name.
    Complete(Sealed),
    Failed(String),
}

/// As a card has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShownBackup {
    pub of: String,
    pub operation: String,
    /// Of the delete, with this backup.
    pub reversal: Reversal,
    pub state: BackupState,
    /// Its name and progress, or why it failed.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BackupState {
    Offered,
    /// It waits for another approval.
    Asked,
    UnderWay,
    Complete,
    Failed,
}

impl AwsBackup {
    pub fn is_pending(&self) -> bool {
        matches!(self.progress, BackupProgress::Pending(_))
    }

    pub fn is_complete(&self) -> bool {
        matches!(self.progress, BackupProgress::Complete(_))
    }

    pub fn recovery(&self, vault: &Vault) -> Option<Recovery> {
        let BackupProgress::Complete(sealed) = &self.progress else { return None };
        vault.open(&self.name, sealed).ok()
    }

    /// As AWS lists it.
    pub fn title(&self) -> &str {
        self.id.as_ref().unwrap_or(&self.name)
    }

    /// `state` is that of its action.
    pub(super) fn shown(&self, state: State) -> ShownBackup {
        let (state, detail) = match &self.progress {
            BackupProgress::Pending(_) if state != State::Authorized => (BackupState::Asked, format!("by {}", self.by)),
            BackupProgress::Pending(how) => (BackupState::UnderWay, format!("{} ({how})", self.title())),
            BackupProgress::Complete(_) => (BackupState::Complete, format!("{}, at {:.0}", self.title(), self.since)),
            BackupProgress::Failed(why) => (BackupState::Failed, why.clone()),
        };
        ShownBackup { state, detail, ..ShownBackup::offered(&self.offer) }
    }
}

impl ShownBackup {
    pub(super) fn offered(offer: &BackupOffer) -> Self {
        let (operation, reversal) = (offer.operation.clone(), offer.reversal.clone());
        Self { of: offer.title(), operation, reversal, state: BackupState::Offered, detail: String::new() }
    }
}

impl std::fmt::Display for ShownBackup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { of, operation, detail, .. } = self;
        match self.state {
            BackupState::Offered => write!(f, "{of} can be backed up first, with {operation}"),
            BackupState::Asked => write!(f, "{of} is backed up once this is approved, as asked {detail}"),
            BackupState::UnderWay => write!(f, "{of} is being backed up, and is not deleted until then: {detail}"),
            BackupState::Complete => write!(f, "{of} has been backed up: {detail}"),
            BackupState::Failed => write!(f, "the backup of {of} FAILED: {detail}"),
        }
    }
}
