//! Restores a deleted resource from its backup, which can take AWS hours.

use std::time::Duration;

use super::running::Running;
use super::sender::{Pauses, Sender};
use crate::action::plan::{Claim, Progress};
use crate::recipes::{Recovery, Seen, Stage};
use crate::undo::Step;

pub struct Restoring<'a> {
    pub undo: &'a Running<'a>,
    pub step: &'a Step,
    pub recovery: &'a Recovery,
}

/// An undo lasts for 12 hours at most.
const WHILE_COMING: Duration = Duration::from_hours(10);
const WHILE_GOING: Duration = Duration::from_hours(1);
const WHILE_UNSEEN: Duration = Duration::from_mins(2);

impl Restoring<'_> {
    /// `position` is that of its first call among the undo's. Gives its id if that is new, or why it is not restored.
    pub async fn run(
        &self,
        progress: &Progress,
        position: usize,
        claim: impl Fn(usize) -> Claim,
    ) -> Result<Option<String>, String> {
        let mut id = None;
        for (call, at) in self.step.calls().iter().zip(position..) {
            // After a crash, some may have been sent.
            if progress.left(at, 1) > 0 {
                if at == position {
                    self.until_vacant().await?;
                }
                let signer = self.undo.signer(self.step).await?;
                let sender = Sender { agents: self.undo.agents, signer: &signer, is_any_going: true };
                let sent = sender.deliver(call, &claim(at), || async { Ok(true) }).await;
                sent.map_err(|why| if at == position { why } else { format!("it is back with its data, but {why}") })?;
            }
            if at == position {
                id = self.until_complete().await?;
            }
        }
        Ok(id)
    }

    async fn until_vacant(&self) -> Result<(), String> {
        let mut pauses = Pauses::new();
        loop {
            let (why, patience) = match self.occupant().await {
                Ok(None) => return Ok(()),
                Ok(Some(old)) if old.stage == Stage::Going => ("AWS is still deleting it".into(), WHILE_GOING),
                Ok(Some(other)) => return Err(other.as_obstacle()),
                Err(why) => (why, WHILE_UNSEEN),
            };
            if pauses.elapsed() > patience {
                return Err(why);
            }
            self.undo.wait(&mut pauses).await?;
        }
    }

    async fn until_complete(&self) -> Result<Option<String>, String> {
        let (mut pauses, mut last_seen) = (Pauses::new(), Duration::ZERO);
        loop {
            let why = match self.occupant().await {
                Ok(Some(Seen { stage: Stage::Complete, id, .. })) => return Ok(id),
                Ok(Some(Seen { stage: Stage::Failed, status, .. })) => {
                    return Err(format!("AWS gives its status as {status}"));
                }
                Ok(Some(Seen { stage: Stage::Coming, status, .. })) => {
                    last_seen = pauses.elapsed();
                    format!("its status is still {status}")
                }
                Ok(_) => "AWS does not show it".into(),
                Err(why) => why,
            };
            if pauses.elapsed() > WHILE_COMING.min(last_seen + WHILE_UNSEEN) {
                return Err(format!("the call that restores it was sent, but {why}"));
            }
            self.undo.wait(&mut pauses).await?;
        }
    }

    async fn occupant(&self) -> Result<Option<Seen>, String> {
        self.recovery.occupant(&self.undo.signer(self.step).await?.reader()).await
    }
}
