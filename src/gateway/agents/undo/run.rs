//! Carries out approved undos: each step is checked, sent and read back.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::backing_up::take_all;
use super::propose::{left_out, result};
use super::restoring::Restoring;
use super::running::Running;
use super::sealed::SealedUndo;
use super::sender::{LAG, Pauses, Sender, Sent};
use super::signer::Signer;
use crate::action::plan::{self, Candidate, Claim, Demands};
use crate::action::undo;
use crate::action::{self, ActionId, backing_up};
use crate::facts::Extent;
use crate::gateway::agents::pipeline::Agents;
use crate::plans::Plan;
use crate::store::StoreError;
use crate::undo::{Needed, Standing, Step};

pub struct Undoer {
    agents: Arc<Agents>,
    under_way: Mutex<HashSet<ActionId>>,
}

/// One undo, on this node.
struct Run<'a> {
    undo: Running<'a>,
    /// It has deleted something that AWS is still taking down.
    is_any_going: bool,
}

#[derive(Clone, Copy)]
enum Job {
    Undo,
    /// Those that an approved action waits for.
    Backups,
}

/// For undos that another replica left. One that is approved here starts at once.
const TICK: Duration = Duration::from_secs(2);
/// For a deletion that is followed to its end, and for the reads that fail meanwhile.
const WHILE_DELETING: Duration = Duration::from_hours(3);
const WHILE_UNREAD: Duration = Duration::from_mins(2);

impl Undoer {
    /// Until the shutdown.
    pub async fn follow(agents: Arc<Agents>) {
        let (shared, undoer) = (agents.shared.clone(), Arc::new(Self { agents, under_way: Mutex::default() }));
        loop {
            let due = [
                (Job::Undo, shared.store.view(undo::approved)),
                (Job::Backups, shared.store.view(backing_up::under_way)),
            ];
            for (job, id) in due.into_iter().flat_map(|(job, ids)| ids.into_iter().flatten().map(move |id| (job, id))) {
                if undoer.under_way.lock().insert(id) {
                    tokio::spawn(undoer.clone().carry_out(job, id));
                }
            }
            tokio::select! {
                () = shared.undo_approved.notified() => {}
                () = sleep(TICK) => {}
                () = shared.closing() => return,
            }
        }
    }

    /// What fails here is taken up again at the next tick.
    async fn carry_out(self: Arc<Self>, job: Job, id: ActionId) {
        let shared = &self.agents.shared;
        let claim = || {
            shared.store.transact(move |tx| match job {
                Job::Undo => undo::claim(tx, id),
                Job::Backups => backing_up::claim(tx, id),
            })
        };
        if let Ok(Some(settled)) = claim().await {
            // It ends once the action is rejected. A call that is out by then is a task of its own.
            let lease = async {
                loop {
                    sleep(undo::LEASE.unsigned_abs() / 5).await;
                    if !matches!(claim().await, Ok(Some(_))) {
                        return;
                    }
                }
            };
            let work = async {
                match job {
                    Job::Undo => self.run(id, &settled).await,
                    Job::Backups => take_all(&self.agents, id).await,
                }
            };
            tokio::select! {
                biased;
                () = shared.closing() => {}
                _ = Box::pin(work) => {}
                () = lease => {}
            }
        }
        self.under_way.lock().remove(&id);
    }

    async fn run(&self, id: ActionId, settled: &[usize]) -> Result<(), StoreError> {
        let shared = &self.agents.shared;
        let stored = shared.store.view(|view| Ok(action::find(view, id)?.zip(action::secrets(view, id)?)))?;
        let Some((action, sealed)) = stored else { return Ok(()) };
        let SealedUndo { steps, sensitive, .. } = shared.vault.open(&action.fingerprint, &sealed)?;
        let hidden = Arc::new(Plan::hiding(sensitive.iter()).with_data_hidden());
        let undo = Running { agents: &self.agents, id, hidden, party: action.case.party() };
        let mut run = Run { undo, is_any_going: false };
        let (mut first_call, mut needed) = (0, Needed::default());
        for (at, (step, demands)) in steps.iter().enumerate() {
            let position = first_call;
            first_call += step.calls().len();
            if settled.contains(&at) {
                run.note_unless_deleted(step, first_call, &mut needed).await?;
                continue;
            }
            let result = match step.left_out {
                Some(_) => left_out(step),
                None => {
                    let outcome = match needed.obstacle(step) {
                        Some(why) => Err(why),
                        None => run.step(step, demands, position).await,
                    };
                    let restored = outcome.is_ok();
                    if !restored {
                        run.note_unless_deleted(step, first_call, &mut needed).await?;
                    }
                    let lost = step.lost.iter().map(|lost| format!("but for this: {lost}"));
                    let detail = outcome.map_or_else(
                        |why| why,
                        |id| Vec::from_iter(id.map(|id| format!("as {id}")).into_iter().chain(lost)).join("; "),
                    );
                    result(step, restored, detail)
                }
            };
            let (step, vault) = (step.clone(), shared.vault.clone());
            let settling = shared.store.transact(move |tx| {
                if result.restored {
                    step.settle(tx, &vault)?;
                }
                undo::settle_step(tx, id, at, &result)?;
                Ok(undo::approved(&tx.view())?.contains(&id))
            });
            if !settling.await? {
                return Ok(());
            }
        }
        let promised = steps.iter().filter(|(step, _)| step.left_out.is_none()).count();
        shared.store.transact(move |tx| undo::finish(tx, id, promised)).await
    }
}

impl Run<'_> {
    /// `position` is that of its first call among the undo's. Gives its id if that is new, or why it is not restored.
    async fn step(&mut self, step: &Step, demands: &Arc<Demands>, position: usize) -> Result<Option<String>, String> {
        let progress = self.undo.agents.shared.store.view(|view| plan::progress(view, self.undo.id));
        let progress = progress.map_err(|error| error.to_string())?;
        if let Some(recovery) = step.recovery() {
            let restoring = Restoring { undo: &self.undo, step, recovery };
            return Box::pin(restoring.run(&progress, position, |at| self.claim(step, demands, at))).await;
        }
        let signer = self.undo.signer(step).await?;
        let calls = Vec::from_iter(step.calls().into_iter().zip(position..));
        // After a crash, some may have been sent.
        let unsent = Vec::from_iter(calls.iter().filter(|(_, at)| progress.left(*at, 1) > 0));
        let mut is_unknown =
            calls.iter().any(|(_, at)| progress.left(*at, 1) == 0 && progress.done.get(*at) == Some(&0));
        let mut is_untouched = unsent.len() == calls.len();
        let sender = Sender { agents: self.undo.agents, signer: &signer, is_any_going: self.is_any_going };
        for (call, at) in unsent {
            if is_unknown {
                break;
            }
            let (this, signer) = (&*self, &signer);
            let is_needed = move || async move {
                match if is_untouched { this.standing_patiently(signer, step).await? } else { Standing::Pending } {
                    Standing::Pending => Ok(true),
                    Standing::Restored | Standing::Going | Standing::Deleting => Ok(false),
                    Standing::Changed(what) => Err(format!("it has changed since the card was made: {what}")),
                }
            };
            match sender.deliver(call, &self.claim(step, demands, *at), is_needed).await? {
                Sent::NoLongerNeeded => return self.read_back(signer, step).await.map(|()| None),
                sent => (is_untouched, is_unknown) = (false, sent == Sent::Unknown),
            }
        }
        self.read_back(&signer, step).await.map(|()| None).map_err(|why| match is_unknown {
            true => format!("the outcome of its call is not known, and {why}"),
            false => format!("its calls succeeded, but {why}"),
        })
    }

    /// `end` is the position after its last call. A delete that AWS has accepted may only be slow, unless it
    /// was followed to its end.
    async fn note_unless_deleted(&self, step: &Step, end: usize, needed: &mut Needed) -> Result<(), StoreError> {
        if !step.uses.is_empty() && step.left_out.is_none() {
            let progress = self.undo.agents.shared.store.view(|view| plan::progress(view, self.undo.id))?;
            let is_accepted = progress.done.get(end.saturating_sub(1)).is_some_and(|done| *done > 0);
            if !is_accepted || step.is_followed() && self.standing_anew(step).await != Ok(Standing::Restored) {
                needed.by(step);
            }
        }
        Ok(())
    }

    fn claim(&self, step: &Step, demands: &Arc<Demands>, at: usize) -> Claim {
        let (address, demands) = (step.title.clone(), demands.clone());
        let call = Candidate { at, times: 1, address, sha256: None, extent: Extent::None, demands };
        Claim::Step { plan: self.undo.id, calls: vec![call] }
    }

    async fn read_back(&mut self, signer: &Signer, step: &Step) -> Result<(), String> {
        let mut pauses = Pauses::new();
        loop {
            let why = match self.standing(signer, step).await {
                Ok(Standing::Restored) => return Ok(()),
                Ok(Standing::Going) => {
                    self.is_any_going = true;
                    return Ok(());
                }
                Ok(Standing::Deleting) => return Box::pin(self.until_deleted(step)).await,
                Ok(Standing::Pending) => "AWS still shows it as before".to_owned(),
                Ok(Standing::Changed(what)) => format!("it does not read back as it was: {what}"),
                Err(why) => why,
            };
            if pauses.elapsed() > LAG {
                return Err(why);
            }
            pauses.wait().await;
        }
    }

    async fn until_deleted(&self, step: &Step) -> Result<(), String> {
        let (mut pauses, mut last_seen) = (Pauses::new(), Duration::ZERO);
        loop {
            self.undo.wait(&mut pauses).await?;
            let why = match self.standing_anew(step).await {
                Ok(Standing::Restored | Standing::Going) => return Ok(()),
                Ok(Standing::Pending | Standing::Changed(_)) => return Err("AWS failed to delete it".into()),
                Ok(Standing::Deleting) => {
                    last_seen = pauses.elapsed();
                    "AWS is still deleting it".into()
                }
                Err(why) => why,
            };
            if pauses.elapsed() > WHILE_DELETING.min(last_seen + WHILE_UNREAD) {
                return Err(why);
            }
        }
    }

    async fn standing_anew(&self, step: &Step) -> Result<Standing, String> {
        self.standing(&self.undo.signer(step).await?, step).await
    }

    /// One read that fails must not end a step.
    async fn standing_patiently(&self, signer: &Signer, step: &Step) -> Result<Standing, String> {
        let mut pauses = Pauses::new();
        loop {
            match self.standing(signer, step).await {
                Err(_) if pauses.elapsed() < LAG => pauses.wait().await,
                standing => return standing,
            }
        }
    }

    async fn standing(&self, signer: &Signer, step: &Step) -> Result<Standing, String> {
        let standing = step.standing(&signer.reader(), &self.undo.masks()).await;
        standing.map_err(|why| format!("it cannot be read: {why}"))
    }
}
