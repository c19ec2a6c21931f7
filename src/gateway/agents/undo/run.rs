//! Carries out approved undos: each step is checked, sent and read back.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::propose::left_out;
use super::sealed::SealedUndo;
use super::signer::Signer;
use crate::action::plan::{self, Candidate, Demands};
use crate::action::undo::{self, StepResult};
use crate::action::{self, ActionId, Code};
use crate::gateway::agents::answer::AnswerBody;
use crate::gateway::agents::pipeline::Agents;
use crate::recipes::UNDO_CONVENTIONS;
use crate::store::StoreError;
use crate::undo::{Standing, Step};
use crate::wire::{self, Call, Outcome};

pub struct Undoer {
    agents: Arc<Agents>,
    under_way: Mutex<HashSet<ActionId>>,
}

/// One undo, on this node.
struct Run<'a> {
    agents: &'a Arc<Agents>,
    id: ActionId,
    /// The operator, as an action names them.
    name: String,
    /// It has deleted something that AWS is still taking down.
    is_any_going: bool,
}

/// Why a call did not succeed.
enum Setback {
    /// It had no effect, and may succeed within this time.
    Passing(String, Duration),
    Failed(String),
    /// It may have had its effect, so it is not sent again.
    Unknown,
}

/// For undos that another replica left. One that is approved here starts at once.
const TICK: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// For AWS's answers to show a change. A deletion may take longer.
const LAG: Duration = Duration::from_secs(20);
const WHILE_BUSY: Duration = Duration::from_secs(90);
const WHILE_GOING: Duration = Duration::from_mins(3);
const WHILE_DEPENDED_ON: Duration = Duration::from_secs(5);

impl Undoer {
    /// Until the shutdown.
    pub async fn follow(agents: Arc<Agents>) {
        let (shared, undoer) = (agents.shared.clone(), Arc::new(Self { agents, under_way: Mutex::default() }));
        loop {
            for id in shared.store.view(undo::approved).unwrap_or_default() {
                if undoer.under_way.lock().insert(id) {
                    tokio::spawn(undoer.clone().carry_out(id));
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
    async fn carry_out(self: Arc<Self>, id: ActionId) {
        let shared = &self.agents.shared;
        let claim = || shared.store.transact(move |tx| undo::claim(tx, id));
        if let Ok(Some(settled)) = claim().await {
            // It ends once the undo is rejected. A call that is out by then is a task of its own.
            let lease = async {
                loop {
                    sleep(undo::LEASE.unsigned_abs() / 5).await;
                    if !matches!(claim().await, Ok(Some(_))) {
                        return;
                    }
                }
            };
            tokio::select! {
                biased;
                () = shared.closing() => {}
                _ = Box::pin(self.run(id, &settled)) => {}
                () = lease => {}
            }
        }
        self.under_way.lock().remove(&id);
    }

    async fn run(&self, id: ActionId, settled: &[usize]) -> Result<(), StoreError> {
        let shared = &self.agents.shared;
        let stored = shared.store.view(|view| Ok(action::find(view, id)?.zip(action::secrets(view, id)?)))?;
        let Some((action, sealed)) = stored else { return Ok(()) };
        let SealedUndo { steps, .. } = shared.vault.open(&action.fingerprint, &sealed)?;
        let mut run = Run { agents: &self.agents, id, name: action.case.agent.clone(), is_any_going: false };
        let mut first_call = 0;
        for (at, (step, demands)) in steps.iter().enumerate() {
            let position = first_call;
            first_call += step.calls().len();
            if settled.contains(&at) {
                continue;
            }
            let result = match step.left_out {
                Some(_) => left_out(step),
                None => {
                    let outcome = run.step(step, demands, position).await;
                    let restored = outcome.is_ok();
                    let detail = outcome.err().unwrap_or_else(|| {
                        step.lost.iter().map(|lost| format!("but for this: {lost}")).collect::<Vec<_>>().join("; ")
                    });
                    StepResult { step: step.title.clone(), restored, detail }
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
    /// `position` is that of its first call among the undo's. The error says why it is not restored.
    async fn step(&mut self, step: &Step, demands: &Arc<Demands>, position: usize) -> Result<(), String> {
        let shared = &self.agents.shared;
        let signer = Signer::new(shared, self.agents.admission.share_of(&self.name), &self.name, &step.key).await;
        let signer = signer.map_err(|refusal| refusal.explain().1)?;
        let progress = shared.store.view(|view| plan::progress(view, self.id)).map_err(|error| error.to_string())?;
        let calls = Vec::from_iter(step.calls().into_iter().zip(position..));
        // After a crash, some may have been sent.
        let unsent = Vec::from_iter(calls.iter().filter(|(_, at)| progress.left(*at, 1) > 0));
        let mut is_unknown =
            calls.iter().any(|(_, at)| progress.left(*at, 1) == 0 && progress.done.get(*at) == Some(&0));
        let mut is_untouched = unsent.len() == calls.len();
        for (call, at) in unsent.into_iter().take_while({
            let was_unknown = is_unknown;
            move |_| !was_unknown
        }) {
            let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
            loop {
                match if is_untouched { self.standing(&signer, step).await? } else { Standing::Pending } {
                    Standing::Pending => {}
                    Standing::Restored | Standing::Going => return Ok(()),
                    Standing::Changed(what) => return Err(format!("it has changed since the card was made: {what}")),
                }
                let (address, demands) = (step.title.clone(), demands.clone());
                match self
                    .send(&signer, call.clone(), Candidate { at: *at, times: 1, address, sha256: None, demands })
                    .await
                {
                    Ok(()) => break,
                    Err(Setback::Passing(_, patience)) if began.elapsed() < patience => {}
                    Err(Setback::Passing(why, _) | Setback::Failed(why)) => return Err(why),
                    Err(Setback::Unknown) => {
                        is_unknown = true;
                        break;
                    }
                }
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            is_untouched = false;
            if is_unknown {
                break;
            }
        }
        self.read_back(&signer, step).await.map_err(|why| match is_unknown {
            true => format!("the outcome of its call is not known, and {why}"),
            false => format!("its calls succeeded, but {why}"),
        })
    }

    async fn read_back(&mut self, signer: &Signer, step: &Step) -> Result<(), String> {
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let why = match self.standing(signer, step).await {
                Ok(Standing::Restored) => return Ok(()),
                Ok(Standing::Going) => {
                    self.is_any_going = true;
                    return Ok(());
                }
                Ok(Standing::Pending) => "AWS still shows it as before".to_owned(),
                Ok(Standing::Changed(what)) => format!("it does not read back as it was: {what}"),
                Err(why) => why,
            };
            if began.elapsed() > LAG {
                return Err(why);
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn standing(&self, signer: &Signer, step: &Step) -> Result<Standing, String> {
        let Agents { shared, judge, .. } = &**self.agents;
        let mask = |secret: &[u8]| judge.mask(secret);
        let standing = step.standing(&signer.reader(shared), &judge.card_masks(&mask)).await;
        standing.map_err(|why| format!("it cannot be read: {why}"))
    }

    /// AWS's messages can quote the request, so only their codes are told.
    async fn send(&self, signer: &Signer, call: Call, planned: Candidate) -> Result<(), Setback> {
        let op = call.op;
        let sent = async {
            let mut proposal = signer.propose(call)?;
            let protocol = proposal.protocol;
            proposal.step = Some(Box::new((self.id, planned)));
            Ok((self.agents.decide(proposal, &http::Request::new(()).into_parts().0).await?, protocol))
        };
        let (answer, protocol) =
            sent.await.map_err(|refusal: crate::gateway::agents::refusal::Refusal| match refusal.explain() {
                (Code::Unknown | Code::AlreadyDone, _) => Setback::Unknown,
                (Code::Unavailable, why) => Setback::Passing(why, LAG),
                (_, why) => Setback::Failed(format!("{} was not sent: {why}", op.id())),
            })?;
        let AnswerBody::Whole(body) = answer.body() else { return Ok(()) };
        match wire::outcome(op, protocol, answer.status(), answer.headers(), body) {
            Outcome::Succeeded { .. } => Ok(()),
            Outcome::Untrustworthy(_) => Err(Setback::Unknown),
            Outcome::Throttled(error) => {
                Err(Setback::Passing(format!("AWS throttles {}: {}", op.id(), error.code), WHILE_BUSY))
            }
            Outcome::Refused(error) => {
                let why = format!("AWS refused {}: {}", op.id(), error.code);
                Err(match &error.code {
                    _ if !wire::had_no_effect(op, &error, false) => Setback::Failed(why),
                    code if UNDO_CONVENTIONS.busy.is_match(code) => Setback::Passing(why, WHILE_BUSY),
                    code if UNDO_CONVENTIONS.depended_on.is_match(code) => {
                        Setback::Passing(why, if self.is_any_going { WHILE_GOING } else { WHILE_DEPENDED_ON })
                    }
                    _ => Setback::Failed(why),
                })
            }
        }
    }
}
