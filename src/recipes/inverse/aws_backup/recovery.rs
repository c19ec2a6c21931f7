//! What restores a deleted resource from its backup.

use serde::{Deserialize, Serialize};

use super::format::{Seen, Stage, spec};
use crate::catalog;
use crate::facts::BackupOffer;
use crate::recipes::reader::Reader;
use crate::wire::{Call, Params};

/// It has the resource's old settings and tags.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recovery {
    #[serde(rename = "type")]
    kind: String,
    region: String,
    names: Params,
    calls: Vec<(String, Params)>,
}

impl Recovery {
    pub(super) fn new(offer: &BackupOffer, names: Params, calls: Vec<Call>) -> Self {
        let calls = calls.into_iter().map(|call| (call.op.id().to_owned(), call.params)).collect();
        Self { kind: offer.kind.clone(), region: offer.region.clone(), names, calls }
    }

    /// The first brings the resource back, and the others need it to be complete.
    pub fn calls(&self) -> Vec<Call> {
        let call =
            |(id, params): &(String, Params)| Some(Call::new(catalog::operation(id)?, &self.region, params.clone()));
        self.calls.iter().filter_map(call).collect()
    }

    /// The error says why it cannot be restored from.
    pub async fn check_backup(&self, reader: &impl Reader) -> Result<(), String> {
        let found = async { spec(&self.kind)?.backup.find(reader, (&self.kind, &self.region), &self.names).await };
        let found = found.await.map_err(|failure| format!("its backup cannot be read: {}", failure.why))?;
        let id = self.names.get("backup_id").and_then(|id| id.as_str());
        match found.iter().find(|it| it.id.as_deref() == id) {
            Some(seen) if seen.stage == Stage::Complete => Ok(()),
            Some(seen) => Err(format!("its backup is {}", seen.status)),
            None => Err("its backup is gone".into()),
        }
    }

    /// What is now where it would be restored. The error says why that cannot be read.
    pub async fn occupant(&self, reader: &impl Reader) -> Result<Option<Seen>, String> {
        let found = async {
            let spec = spec(&self.kind)?;
            spec.restored.as_ref().unwrap_or(&spec.source).find(reader, (&self.kind, &self.region), &self.names).await
        };
        found.await.map(|mut found| found.pop()).map_err(|failure| format!("it cannot be read: {}", failure.why))
    }
}

impl Seen {
    /// Why nothing is restored where this is.
    pub fn as_obstacle(&self) -> String {
        self.id.as_ref().map_or("another has its name now".into(), |id| format!("{id} has been made from its backup"))
    }
}
