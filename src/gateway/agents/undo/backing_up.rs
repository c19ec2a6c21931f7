//! Takes the backups that an approval waits for, and follows each until it is complete.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::sender::{Pauses, Sender};
use super::signer::Signer;
use crate::action::aws_backup::{AwsBackup, BackupProgress, BackupRef};
use crate::action::backing_up::{self, LONGEST};
use crate::action::plan::Claim;
use crate::action::{self, Action, ActionId, Note, Party, settle};
use crate::gateway::agents::pipeline::Agents;
use crate::plans::Plan;
use crate::recipes::{Failure, Stage, Taking};
use crate::store::StoreError;

/// One backup, on this node.
struct Watch<'a> {
    agents: &'a Arc<Agents>,
    of: BackupRef,
    /// What may pass, and since when it has been so.
    hitch: Option<(Hitch, Instant)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Hitch {
    Unlisted,
    Unread,
    /// Its resource still shows as being backed up, and AWS may refuse to delete it so.
    Busy,
}

const AT_ONCE: usize = 20;

pub async fn take_all(agents: &Arc<Agents>, id: ActionId) -> Result<(), StoreError> {
    let backups = agents.shared.store.view(|view| action::find(view, id))?.map(|it| it.backups).unwrap_or_default();
    let watch = |backup: AwsBackup| Watch { agents, of: BackupRef { action: id, name: backup.name }, hitch: None };
    let each = Vec::from_iter(backups.into_iter().map(|backup| Box::pin(watch(backup).until_ended())));
    stream::iter(each).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}

impl Watch<'_> {
    async fn until_ended(mut self) -> Result<(), StoreError> {
        let (shared, mut pauses) = (&self.agents.shared, Pauses::new());
        while let Some((action, backup)) = shared.store.view(|view| backing_up::pending(view, &self.of))? {
            let mut id = backup.id.clone();
            let progress = match self.advance(&action, &backup, &mut id).await {
                Ok(BackupProgress::Pending(_)) if shared.clock.now().duration_since(backup.since) > LONGEST => {
                    BackupProgress::Failed(format!("it was not complete after {LONGEST:#}"))
                }
                progress => progress.unwrap_or_else(BackupProgress::Failed),
            };
            let has_ended = !matches!(progress, BackupProgress::Pending(_));
            if progress != backup.progress || id != backup.id {
                let (own, of) = (shared.clone(), self.of.clone());
                let noted = shared.store.transact(move |tx| {
                    // If its answer was lost, this shows that the call had its effect.
                    if let Some((sent, id)) = backup.sent.zip(id.as_ref()).filter(|_| backup.id.is_none()) {
                        let note = Note { evidence: Some(format!("AWS lists the backup {id}")), ..Note::default() };
                        drop(settle::reconcile(tx, sent, true, &note)?);
                    }
                    backing_up::note_progress(tx, &own.actions, &of, id, progress)
                });
                noted.await?;
            }
            if has_ended {
                shared.plans.forget();
                shared.waiters.wake(&action.fingerprint);
                shared.waiters.wake_agent(&action.case.agent);
                break;
            }
            pauses.wait().await;
        }
        Ok(())
    }

    /// Does the next thing. The error says why the backup has failed.
    async fn advance(
        &mut self,
        action: &Action,
        backup: &AwsBackup,
        id: &mut Option<String>,
    ) -> Result<BackupProgress, String> {
        let shared = &self.agents.shared;
        let operator = action::as_caller(&backup.by);
        let party = Party { agent: &operator, ..action.case.party() };
        let mut signer = match Signer::or_reason(self.agents, party, &action.key).await {
            Ok(signer) => signer,
            Err(why) => return self.bear(Hitch::Unread, why),
        };
        let plans = match shared.plans.of(&action.case.agent, shared.clock.now()) {
            Ok(plans) => plans,
            Err(error) => return self.bear(Hitch::Unread, error.to_string()),
        };
        signer.hidden = Some(Plan::hiding(plans.iter().flat_map(|it| &it.plan.sensitive)).into());
        let (taking, reader) = (Taking { offer: &backup.offer, name: &backup.name }, signer.reader());
        if backup.sent.is_none() {
            let call = match taking.call(&reader).await {
                Ok(Some(call)) => call,
                Ok(None) => return Ok(self.report("AWS is busy with another backup".into())),
                Err(failure) => return self.unread(failure),
            };
            let sender = Sender { agents: self.agents, signer: &signer, is_any_going: false };
            sender.deliver(&call, &Claim::Backup(self.of.clone()), || async { Ok(true) }).await?;
            return Ok(self.report("begun".into()));
        }
        let mut found = match taking.find(&reader).await {
            Ok(found) => found,
            Err(failure) => return self.unread(failure),
        };
        found.retain(|it| id.is_none() || it.id == *id);
        let (seen, own) = match &found[..] {
            [] => return self.bear(Hitch::Unlisted, "AWS does not list it".into()),
            [seen] => (seen, id.insert(seen.id.clone().ok_or("AWS gives it no id")?)),
            _ => return Err("another backup has been given its name".into()),
        };
        match seen.stage {
            Stage::Coming => Ok(self.report(seen.status.clone())),
            Stage::Failed | Stage::Going => Err(format!("AWS gives its status as {}", seen.status)),
            Stage::Complete => match taking.recovery(&reader, own).await {
                Ok((recovery, is_busy)) => match is_busy.then(|| self.bear(Hitch::Busy, "finishing".into())) {
                    Some(Ok(waiting)) => Ok(waiting),
                    _ => shared
                        .vault
                        .seal(&backup.name, &recovery)
                        .map(BackupProgress::Complete)
                        .map_err(|it| it.to_string()),
                },
                Err(failure) => self.unread(failure),
            },
        }
    }

    fn report(&mut self, how: String) -> BackupProgress {
        self.hitch = None;
        BackupProgress::Pending(how)
    }

    fn unread(&mut self, Failure { error, why }: Failure) -> Result<BackupProgress, String> {
        if error.may_pass() { self.bear(Hitch::Unread, why) } else { Err(why) }
    }

    /// Fails once it has been so for too long.
    fn bear(&mut self, hitch: Hitch, why: String) -> Result<BackupProgress, String> {
        let since = self.hitch.filter(|it| it.0 == hitch).map_or_else(Instant::now, |it| it.1);
        self.hitch = Some((hitch, since));
        let patience = Duration::from_mins(if hitch == Hitch::Unlisted { 2 } else { 10 });
        if since.elapsed() < patience { Ok(BackupProgress::Pending(why)) } else { Err(why) }
    }
}
