//! The gateway's operations for plans: `countersign:Plan` makes a plan's hold, and `countersign:GetPlan` waits for it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::card::{Outline, Outlined, plan_case};
use super::masks::Sensitive;
use crate::action::plan::READ_BACK_DAYS;
use crate::action::{self, ActionId, Code, Next, Notice, State, Submission, review};
use crate::catalog::Class;
use crate::facts::{Effect, Role, Target};
use crate::gateway::agents::admission::PARSE_WAIT;
use crate::gateway::agents::answer::{self, Answer};
use crate::gateway::agents::clients;
use crate::gateway::agents::fingerprint::Fingerprints;
use crate::gateway::agents::judge::Judge;
use crate::gateway::agents::proposal::Proposal;
use crate::gateway::agents::refusal::Refusal;
use crate::gateway::shared::{ApprovedPlan, SealedPlan, Shared};
use crate::plans::{self, Matcher, Plan, PlannedCall, Surroundings};
use crate::rules::Verdict;
use crate::text::clipped;
use crate::upstream::Kept;
use crate::value::{Value, json};
use crate::wire::{self, Call, Params};

/// Each is also a word of the answer.
enum Standing {
    Held(ActionId),
    Approved(ActionId),
    /// The rules permit all that it does.
    Unneeded,
}

/// Lookups have a pace of their own. This only bounds the memory.
const JUDGED_AT_ONCE: usize = 32;
/// Under the timeouts of load balancers and of MCP clients.
const WAIT: Duration = Duration::from_secs(20);
const MAX_WHY: usize = 2000;
/// The plan, its card and their records, for each byte of its file.
const COPIES: usize = 4;

pub async fn answer(
    shared: &Arc<Shared>,
    judge: &Judge,
    fingerprints: &Fingerprints,
    mut proposal: Box<Proposal>,
) -> Result<Answer, Refusal> {
    let standing = match proposal.call.params.get("Id").and_then(Value::as_str) {
        Some(id) if proposal.call.op.id() != action::PLAN => {
            wait(shared, &proposal, id.parse().map_err(|_| Refusal::Malformed("that is not the id of a plan".into()))?)
                .await?
        }
        _ => propose(shared, judge, fingerprints, &mut proposal).await?,
    };
    let (state, id) = match standing {
        Standing::Held(id) => ("held", Some(id)),
        Standing::Approved(id) => ("approved", Some(id)),
        Standing::Unneeded => ("unneeded", None),
    };
    let answer = answer::in_json(&json!({ "State": state, "Id": id }));
    Ok(answer::own(answer, id.unwrap_or_else(|| shared.actions.ids.next(shared.clock.now()))))
}

async fn propose(
    shared: &Arc<Shared>,
    judge: &Judge,
    fingerprints: &Fingerprints,
    proposal: &mut Proposal,
) -> Result<Standing, Refusal> {
    let mut plan = read(proposal).await?;
    let approved = shared.plans.read(proposal.agent())?;
    for earlier in approved.iter().filter(|it| it.principal == proposal.identity.principal() && !plan.calls.is_empty())
    {
        if has_all(shared, earlier, &plan)? {
            return Ok(Standing::Approved(earlier.id));
        }
    }

    let sensitive = Sensitive { judge, plan: &plan, later: Vec::new() };
    let outline = outline(&sensitive, proposal).await?;
    let classes = outline.classes;
    let Outlined { facts, mut decision, seen, secrets } = outline.finish();
    // Where a step's calls are not known, a person should hear that they will be asked one by one.
    let is_known =
        facts.steps.iter().zip(&plan.steps).all(|(shown, step)| step.gap.is_none() || !shown.calls.is_empty());
    if decision.verdict == Verdict::Permit && is_known {
        let decision = shared.store.view(|view| action::with_budgets(view, Arc::new(decision.clone())))?;
        if decision.verdict == Verdict::Permit {
            return Ok(Standing::Unneeded);
        }
    }
    decision.verdict = decision.verdict.max(Verdict::Hold);

    let why = proposal.call.params.get("Why").and_then(Value::as_str);
    let why = why.map(|why| ("Why".to_owned(), sensitive.text(&judge.mask_text(&clipped(why, MAX_WHY))).into()));
    let (whose, params) =
        ((proposal.agent(), &proposal.identity, &*proposal.call.region), why.into_iter().chain(remarks(&plan)));
    let case = plan_case(shared, action::PLAN, whose, classes, &params.collect(), facts, decision);
    // A plan that has been used is not the hold that its twin should join.
    let ids = Vec::from_iter(approved.iter().filter(|plan| plan.account == case.account).map(|plan| plan.id));
    let fingerprint = fingerprints.of_plan(proposal, &serde_json::to_vec(&(&plan, ids)).unwrap_or_default());
    let is_named =
        |target: &Target, id: &str| target.role == Role::Subject && [&*target.name, &*target.arn].contains(&id);
    plan.keep_ids(|step, id| seen.get(step).is_some_and(|it| it.targets.iter().any(|it| is_named(it, id))));
    let sealed = shared.vault.seal(&fingerprint, &SealedPlan { plan, seen, secrets })?;
    let submission =
        Submission { secrets: Some(sealed), ..Submission::new(fingerprint, proposal.caller.key.id.clone(), case) };
    let own = shared.clone();
    let (_ticket, commit) = shared.gate.pass(proposal.party(), || {
        shared.store.transact(move |tx| action::submit_plan(tx, &own.actions, submission))
    })?;
    match commit.await? {
        Next::Wait { notice, .. } => Ok(Standing::Held(notice.action)),
        Next::Tell(notice) | Next::Replay(notice) => Err(Refusal::Recorded(notice)),
        _ => Err(Refusal::Unavailable("the same plan was approved just now".into())),
    }
}

/// Whether each call of `plan` is one that `earlier` has left.
fn has_all(shared: &Shared, earlier: &ApprovedPlan, plan: &Plan) -> Result<bool, Refusal> {
    let (mut progress, learnt) = shared.plans.progress(earlier).map(|(progress, learnt)| (progress, learnt.clone()))?;
    let matcher = Matcher::new(&earlier.plan, &earlier.account, learnt.iter().map(|(at, it)| (*at, it)));
    let role = |plan: &Plan, call: &PlannedCall| plan.steps.get(call.step).map(|step| step.role.clone());
    let mut last = None;
    Ok(plan.calls.iter().all(|later| {
        let is_it = |at: &&usize| {
            earlier.plan.calls.get(**at).is_some_and(|it| {
                progress.left(**at, it.times) > 0
                    && matcher.is_still(it, later)
                    && role(&earlier.plan, it) == role(plan, later)
            })
        };
        // Both are in the same order, so the search starts after the last one found.
        let positions = earlier.calls_of(&later.operation);
        let (before, after) = positions.split_at(positions.partition_point(|at| Some(*at) <= last));
        last = after.iter().chain(before).find(is_it).copied();
        last.and_then(|at| progress.released.get_mut(at)).map(|released| *released += 1).is_some()
    }))
}

async fn read(proposal: &mut Proposal) -> Result<Plan, Refusal> {
    let call = proposal.call.clone();
    let text = |name| call.params.get(name).and_then(Value::as_str);
    let file = text("File").unwrap_or_default();
    let needed = proposal.memory.bytes() + wire::memory_to_decode(file.as_bytes()) + COPIES * file.len();
    proposal.memory.grow_to(needed, PARSE_WAIT).await?;
    proposal.memory.step_aside_if_large().await;
    let surroundings: Surroundings = text("Surroundings")
        .map_or(Ok(Surroundings::default()), serde_json::from_str)
        .map_err(|_| Refusal::Malformed("`Surroundings` is not as `countersign propose` writes it".into()))?;
    plans::read(file, &surroundings, proposal.identity.account(), &call.region)
        .map_err(|error| Refusal::Malformed(format!("the plan cannot be read: {error}")))
}

/// Judges each call as it would be judged on the wire now.
async fn outline<'a>(sensitive: &'a Sensitive<'a>, proposal: &Proposal) -> Result<Outline<'a>, Refusal> {
    let (kept, mut outline) = (Kept::new(&proposal.share), Outline::new(sensitive));
    let judge_as = async |planned: &PlannedCall, sample: Call| {
        let mut step = proposal.for_step(sample);
        if planned.reads_secret || sensitive.plan.is_of_terraform && clients::answers_secret(&step.call) {
            step.classes = step.classes.with(Class::ReadSecret);
        }
        Ok::<_, Refusal>((sensitive.judge.judge_planned(&step, &kept).await?, step.call))
    };
    let judge = async |planned: &PlannedCall| {
        let sample = planned.sample(proposal.identity.account());
        let sample = sample.ok_or_else(|| Refusal::Malformed(format!("{} cannot be planned", planned.operation)))?;
        let is_change = sensitive.plan.steps.get(planned.step).is_some_and(|step| step.effect == Effect::Change);
        let emptied = match planned.emptied(&sample).filter(|_| is_change) {
            Some(emptied) => Some(judge_as(planned, emptied).await?),
            None => None,
        };
        Ok::<_, Refusal>((judge_as(planned, sample).await?, emptied))
    };
    let calls = &sensitive.plan.calls;
    let each: Vec<_> = calls.iter().map(|planned| async { Box::pin(judge(planned)).await }).collect();
    let mut judged = stream::iter(each).buffered(JUDGED_AT_ONCE);
    for planned in calls {
        let Some(((case, sample), emptied)) = judged.next().await.transpose()? else { break };
        outline.add(planned, &sample, &case);
        emptied.into_iter().for_each(|(case, emptied)| outline.add_removals(&emptied, &case));
    }
    Ok(outline)
}

/// What the card says of the plan as a whole.
fn remarks(plan: &Plan) -> Params {
    let mut remarks = plan.remarks.clone();
    if plan.calls.iter().any(Plan::has_unknown_document) {
        remarks.push(
            "What is \"built from\" something is not known yet. It may be any text or document that has one of those \
             values in it, and no other ARN, URL, account or id."
                .into(),
        );
    }
    if !plan.sensitive.is_empty() {
        remarks.push("The values that the plan itself marks as sensitive are masked, and could be anything.".into());
    }
    remarks.push(format!(
        "For {READ_BACK_DAYS} days the agent may also read back what it makes, secrets too. Rejecting the plan or \
         stopping the agent ends that sooner."
    ));
    [(action::REMARKS.to_owned(), remarks.into())].into_iter().collect()
}

/// Returns when the plan is no longer held, or after a while.
async fn wait(shared: &Shared, proposal: &Proposal, id: ActionId) -> Result<Standing, Refusal> {
    let find = || shared.store.view(|view| action::find(view, id));
    let is_own = |action: &action::Action| action.case.is_plan() && action.case.agent == proposal.agent();
    let mut open = find()?;
    if let Some(held) = open.as_ref().filter(|it| is_own(it) && it.state == State::HeldForReview) {
        let mut waiter = shared.waiters.join(proposal.agent(), &held.fingerprint);
        let left = held.expires.map(|time| time.duration_since(shared.clock.now()).try_into().unwrap_or_default());
        // It may have moved before the waiter joined.
        if find()?.is_some_and(|it| it.state == State::HeldForReview) {
            tokio::select! {
                _ = waiter.woken() => {}
                () = tokio::time::sleep(left.map_or(WAIT, |left| WAIT.min(left))) => {}
                () = shared.closing() => {}
            }
        }
        open = find()?;
    }
    if open.as_ref().is_some_and(|it| it.has_expired(shared.clock.now())) {
        drop(shared.store.transact(move |tx| review::open(tx, id, &[])).await?);
        open = None;
    }
    match open.map(|action| is_own(&action).then_some(action.state)) {
        Some(Some(State::Authorized)) => Ok(Standing::Approved(id)),
        Some(Some(_)) => Ok(Standing::Held(id)),
        Some(None) => Err(Refusal::Malformed(format!("{id} is not a plan of this agent's"))),
        None => {
            let ended = Notice { code: Code::Denied, action: id, reason: "it has ended".into() };
            let ending = shared.store.view(|view| action::ending(view, id))?;
            Err(Refusal::Recorded(ending.map_or(ended, |(_, notice)| notice)))
        }
    }
}
