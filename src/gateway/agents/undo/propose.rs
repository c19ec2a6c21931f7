//! From the selected changes to one hold.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::sealed::SealedUndo;
use super::signer::Signer;
use crate::action::changes::Origin;
use crate::action::undo::StepResult;
use crate::action::{self, ActionId, Case, Next, Party, Submission, changes};
use crate::catalog::{Classes, LOOKUPS};
use crate::facts::{Effect, Fact, Reversal, Role};
use crate::gateway::agents::judge::Judge;
use crate::gateway::agents::pipeline::Agents;
use crate::gateway::agents::plans::{Outline, Outlined, Sensitive, plan_case};
use crate::gateway::agents::refusal::Refusal;
use crate::gateway::shared::Shared;
use crate::plans::Plan;
use crate::recipes;
use crate::rules::Verdict;
use crate::store::StoreError;
use crate::text::counted;
use crate::undo::{self, Needed, Recorded, Selector, Step};
use crate::upstream::Kept;
use crate::wire::Params;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum UndoProposed {
    Held(ActionId),
    /// No call would put anything back, for these reasons.
    Nothing(Vec<String>),
}

const MAX_STEPS: usize = 10_000;
const MAX_LEFT_OUT: usize = 25;
/// A change that AWS does not show after this long has been put back by somebody else, and is forgotten.
const SURELY_SHOWN: Duration = Duration::from_mins(2);
const JUDGED_AT_ONCE: usize = 32;

pub async fn propose(agents: &Agents, operator: &str, selector: Selector) -> Result<UndoProposed, Refusal> {
    let (shared, judge, name) = (&agents.shared, &agents.judge, action::as_caller(operator));
    let (recorded, mut remarks) = load(shared.clone(), selector).await?;
    let selected = || recorded.iter().filter(|it| it.is_selected).map(|it| &it.record.origin);
    let Some(newest) = selected().next_back() else { return Ok(UndoProposed::Nothing(remarks)) };

    let (share, mut signers) = (agents.admission.share_of(&name), HashMap::new());
    // An undo stays in the account of its latest change.
    let party = Party { agent: &name, account: &newest.account, account_name: &newest.account_name };
    let mut obstacles = HashMap::new();
    for Origin { key, account, account_name, .. } in selected() {
        if *account != newest.account {
            let other = if account_name.is_empty() { account } else { account_name };
            obstacles.insert(
                &**key,
                format!("it is in the account {other}, which needs an undo of its own: add --account {other}"),
            );
        } else if !signers.contains_key(&**key) && !obstacles.contains_key(&**key) {
            match Signer::or_reason(agents, party, key).await {
                Ok(signer) => drop(signers.insert(&**key, signer)),
                Err(why) => drop(obstacles.insert(&**key, why)),
            }
        }
    }
    let mut kept = Kept::new(&share);
    let mut steps = read_steps(judge, &recorded, (&signers, &obstacles), &kept).await;
    // What looks gone, put back or changed by another may only be too new for AWS to show.
    let shown_by =
        |it: &Origin| LOOKUPS.lag(it.operation.split(':').next().unwrap_or_default()).saturating_sub(age(shared, it));
    let lag = selected().map(shown_by).max().unwrap_or_default();
    if !lag.is_zero() && steps.iter().any(|step| step.calls().is_empty()) {
        tokio::time::sleep(lag).await;
        kept = Kept::new(&share);
        steps = read_steps(judge, &recorded, (&signers, &obstacles), &kept).await;
    }
    let (needless, mut steps): (Vec<_>, Vec<_>) = steps.into_iter().partition(Step::is_needless);
    remarks.extend(cut_left_out(&mut steps));
    if steps.len() > MAX_STEPS {
        return Err(Refusal::Malformed(format!(
            "it would have {} steps, and the limit is {MAX_STEPS}: select fewer changes",
            steps.len()
        )));
    }
    if age(shared, newest) > SURELY_SHOWN {
        let vault = shared.vault.clone();
        shared.store.transact(move |tx| needless.iter().try_for_each(|step| step.settle(tx, &vault))).await?;
    }

    let mut cases = judge_all(judge, &mut steps, &signers, &kept).await?;
    keep_needed(&mut steps, &mut cases);
    let Some(signer) = signers.get(&*newest.key).filter(|_| steps.iter().any(|step| step.left_out.is_none())) else {
        return Ok(UndoProposed::Nothing(steps.iter().map(|step| left_out(step).to_string()).chain(remarks).collect()));
    };
    let listed = steps.iter().map(|step| (step.title.clone(), step.effect, step.calls()));
    let mut plan = Plan::of_calls(listed).map_err(|error| Refusal::Malformed(error.to_string()))?.with_data_hidden();
    plan.sensitive.extend(undo::sensitive(&recorded).cloned());
    let Outlined { mut facts, mut decision, seen, secrets } = outline(judge, &plan, &steps, &cases);
    facts.reversal = Some(Reversal::none("an undo's own calls are not kept"));
    decision.verdict = Verdict::Hold;
    decision.reason = decision.reason.replacen("A plan", "An undo", 1);

    let classes = cases.iter().flatten().flat_map(|case| case.classes.iter()).fold(Default::default(), Classes::with);
    let agents_named = Vec::from_iter(BTreeSet::from_iter(selected().map(|it| &*it.agent)));
    let params = [(action::undo::AGENTS.to_owned(), agents_named.into()), (action::REMARKS.to_owned(), remarks.into())];
    let case = plan_case(
        shared,
        action::UNDO,
        (&name, &signer.identity, &newest.region),
        classes,
        &Params::from_iter(params),
        facts,
        decision,
    );
    let sealed = SealedUndo {
        steps: steps.into_iter().zip(seen.into_iter().map(|it| it.demands)).collect(),
        secrets,
        sensitive: plan.sensitive,
    };
    let fingerprint =
        agents.authorizer.fingerprints.of_undo(&name, &serde_json::to_vec(&sealed.steps).map_err(StoreError::from)?);
    let secrets = Some(shared.vault.seal(&fingerprint, &sealed)?);
    let (submission, own) =
        (Submission { secrets, ..Submission::new(fingerprint, String::new(), case) }, shared.clone());
    match shared.store.transact(move |tx| action::submit_plan(tx, &own.actions, submission)).await? {
        Next::Wait { notice, .. } => Ok(UndoProposed::Held(notice.action)),
        Next::Tell(notice) | Next::Replay(notice) => Err(Refusal::Recorded(notice)),
        _ => Err(Refusal::Malformed("the same undo is approved already, and under way".into())),
    }
}

/// Keeps the first few of each type that are left out, and says how many more there are.
fn cut_left_out(steps: &mut Vec<Step>) -> Vec<String> {
    let mut counts = indexmap::IndexMap::<String, usize>::new();
    steps.retain(|step| {
        let count = counts.entry(step.subject.kind.clone()).or_default();
        *count += usize::from(step.left_out.is_some());
        step.left_out.is_none() || *count <= MAX_LEFT_OUT
    });
    let more = counts.into_iter().filter(|(_, count)| *count > MAX_LEFT_OUT);
    more.map(|(kind, count)| format!("Also left out: {} more of the type {kind}.", count - MAX_LEFT_OUT)).collect()
}

/// Both maps are by the agent key that made a change. One that is in both has been used in two accounts.
async fn read_steps(
    judge: &Judge,
    recorded: &[Recorded],
    (signers, obstacles): (&HashMap<&str, Signer>, &HashMap<&str, String>),
    kept: &Kept,
) -> Vec<Step> {
    let readers = signers.iter().map(|(key, signer)| (*key, Ok(signer.reader().keeping(Some(kept)))));
    let readers = HashMap::from_iter(readers.chain(obstacles.iter().map(|(key, why)| (*key, Err(why.clone())))));
    let plan = &Plan::hiding(undo::sensitive(recorded)).with_data_hidden();
    undo::plan(recorded, &readers, &Sensitive { judge, plan, later: Vec::new() }).await
}

fn age(shared: &Shared, origin: &Origin) -> Duration {
    shared.clock.now().duration_since(origin.sent).try_into().unwrap_or_default()
}

/// With a sentence on each kind of selected call that has no record to undo it by.
async fn load(shared: Arc<Shared>, selector: Selector) -> Result<(Vec<Recorded>, Vec<String>), Refusal> {
    let read = move || {
        shared.store.view(|view| {
            let Some(recorded) = selector.load(view, &shared.vault)? else { return Ok(None) };
            let mut counts = indexmap::IndexMap::<String, u64>::new();
            let mut found = BTreeSet::from_iter(recorded.iter().filter(|it| it.is_selected).map(|it| &it.record.origin).flat_map(|it| [Some(it.action), it.plan()]));
            for tally in changes::tallies(view, selector.start())?.into_iter().filter(|it| selector.picks_tally(it)) {
                found.extend([Some(tally.origin.action), tally.origin.plan()]);
                *counts.entry(tally.origin.operation).or_default() += tally.count;
            }
            let mut remarks = Vec::from_iter(counts.iter().map(|(operation, count)| format!("{} of {operation} cannot be undone.", counted(count, "call"))));
            for action in action::live(view) {
                let action = action?;
                if let Some(origin) = Origin::of(view, &action)?.filter(|it| action.case.classes.is_change() && selector.picks(it)) {
                    found.insert(Some(origin.action));
                    remarks.push(format!("The outcome of action {} ({}) is not known, so it is not undone.", origin.action, origin.operation));
                }
            }
            let missing = selector.ids.iter().filter(|id| !found.contains(&Some(**id)));
            remarks.extend(missing.map(|id| format!("Nothing is kept of action {id}: it changed nothing, cannot be undone, has been undone, or is too old.")));
            Ok(Some((recorded, remarks)))
        })
    };
    tokio::task::spawn_blocking(read).await.map_err(|_| StoreError::Closed)??.ok_or_else(|| {
        let limit = undo::MAX_CALLS;
        Refusal::Malformed(format!("over {limit} calls are selected, or changed the same resources afterwards"))
    })
}

/// Each step's calls as the rules judge them now. A step that they forbid is left out.
async fn judge_all(
    judge: &Judge,
    steps: &mut [Step],
    signers: &HashMap<&str, Signer>,
    kept: &Kept,
) -> Result<Vec<Vec<Arc<Case>>>, Refusal> {
    let judge_step = async |step: &mut Step| {
        let (mut cases, Some(signer)) = (Vec::new(), signers.get(&*step.key)) else { return Ok(Vec::new()) };
        for call in step.calls() {
            let case = match signer.propose(call) {
                Ok(proposal) => judge.judge_planned(&proposal, kept).await?,
                Err(refusal) => {
                    step.left_out = Some(refusal.explain().1);
                    return Ok(Vec::new());
                }
            };
            if case.decision.verdict == Verdict::Deny {
                step.left_out = Some(format!("the rules forbid {}. {}", case.operation, case.decision.reason));
                return Ok(Vec::new());
            }
            cases.push(case);
        }
        Ok::<_, Refusal>(cases)
    };
    let each = Vec::from_iter(steps.iter_mut().map(|step| Box::pin(judge_step(step))));
    stream::iter(each).buffered(JUDGED_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}

/// A resource whose delete the rules forbid keeps what it uses.
fn keep_needed(steps: &mut [Step], cases: &mut [Vec<Arc<Case>>]) {
    let mut needed = Needed::default();
    for (step, cases) in steps.iter_mut().zip(cases) {
        step.left_out = step.left_out.take().or_else(|| needed.obstacle(step));
        if step.left_out.is_some() {
            cases.clear();
            needed.by(step);
        }
    }
}

fn outline(judge: &Judge, plan: &Plan, steps: &[Step], cases: &[Vec<Arc<Case>>]) -> Outlined {
    let sensitive = Sensitive { judge, plan, later: Vec::new() };
    let (mut outline, mut planned) = (Outline::new(&sensitive), plan.calls.iter());
    for (at, (step, cases)) in steps.iter().zip(cases).enumerate() {
        if let Some(why) = &step.left_out {
            outline.leave_out(at, why, step.differences.iter().map(|it| it.since()));
        }
        for ((call, case), planned) in step.calls().iter().zip(cases).zip(planned.by_ref()) {
            outline.add(planned, call, case);
        }
        let own = step.holds.iter().map(|why| (&*step.subject.name, why.clone()));
        let typed =
            own.chain(cases.last().into_iter().flat_map(|case| taken_along(step, case))).filter(|_| !cases.is_empty());
        for (name, why) in typed {
            outline.require_name(at, name, why);
        }
        step.lost
            .iter()
            .filter(|_| !cases.is_empty())
            .for_each(|lost| outline.remark(at, format!("not restored: {lost}")));
    }
    outline.finish()
}

/// What a delete takes down with its subject, where that may hold data or be somebody else's.
fn taken_along<'a>(step: &'a Step, case: &'a Case) -> impl Iterator<Item = (&'a str, String)> {
    let ended =
        case.call().zip(case.facts.as_ref()).map(|(call, facts)| recipes::subjects(&call, facts, &case.account));
    let ended = ended.into_iter().flatten().zip(case.targets()).filter(|(subject, target)| {
        step.effect == Effect::Delete
            && subject.fate == recipes::Fate::Deleted
            && !subject.is_same_as(&step.subject)
            && target.role == Role::Subject
            && target.fact != Fact::Absent
    });
    ended.filter_map(|(_, target)| {
        let why = if target.created.is_none() { "is not known to be the agent's" } else { "may hold data" };
        (target.created.is_none() || recipes::holds_data(&target.kind))
            .then(|| (&*target.name, format!("{} goes with it, and {why}", target.title())))
    })
}

pub(super) fn left_out(step: &Step) -> StepResult {
    let why = step.left_out.iter().cloned().chain(step.differences.iter().map(|it| it.since()));
    result(step, false, Vec::from_iter(why).join("; "))
}

pub(super) fn result(step: &Step, restored: bool, detail: String) -> StepResult {
    StepResult { step: step.title.clone(), restored, deletes: step.effect == Effect::Delete, detail }
}
