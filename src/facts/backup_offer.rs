//! A backup that AWS can take of what a call would delete.

use serde::{Deserialize, Serialize};

use super::reversal::Reversal;
use crate::wire::Params;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackupOffer {
    /// The same however a call names the resource.
    pub key: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    pub arn: String,
    pub region: String,
    /// What tells the resource from a later one of its name.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub identity: Params,
    /// The one that takes the backup.
    pub operation: String,
    /// Of the delete, once there is a backup.
    pub reversal: Reversal,
}

impl BackupOffer {
    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }
}
