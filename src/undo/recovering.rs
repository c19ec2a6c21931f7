//! The step that restores a deleted resource from its backup.

use super::selector::Recorded;
use super::step::{Recover, Step, Work};
use crate::facts::Effect;
use crate::recipes::{Reader, Stage};

/// `None` unless `delete` has a backup of the step's subject. `is_vacated`: an earlier step deletes what has its name.
pub async fn recovering(
    delete: &Recorded,
    step: &Step,
    reader: Result<&impl Reader, String>,
    is_vacated: bool,
) -> Option<Step> {
    let backup = delete.record.backup_of(&step.subject)?;
    let step = Step { effect: Effect::Add, lost: backup.offer.reversal.lost.clone(), ..step.clone() };
    let recovery = delete.recoveries.iter().find(|(name, _)| *name == backup.name).map(|(_, recovery)| recovery);
    let checked = async {
        let (reader, recovery) = (reader?, recovery.ok_or("what would restore it cannot be decrypted")?);
        recovery.check_backup(reader).await?;
        match recovery.occupant(reader).await? {
            Some(other) if !is_vacated && other.stage != Stage::Going => Err(other.as_obstacle()),
            _ => Ok(recovery.clone()),
        }
    };
    Some(match checked.await {
        Ok(recovery) => {
            let calls = recovery.calls();
            Step { work: Work::Recover(Recover { recovery, row: delete.record.row() }.into()), ..step }
                .with_calls(calls)
        }
        Err(why) => step.leave_out(why),
    })
}
