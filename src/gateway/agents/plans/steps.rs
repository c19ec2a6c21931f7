//! Finding the step of an approved plan that a call is, or else the nearest.

use std::sync::Arc;

use super::masks::Sensitive;
use crate::action::plan::{self, Candidate, Claim};
use crate::action::{ActionId, Case, PlanUse};
use crate::catalog::{self, Class};
use crate::cost;
use crate::facts::{Comparison, Fact, Facts, Inspection, Role, Target};
use crate::gateway::agents::exchange::Received;
use crate::gateway::agents::judge::{Judge, Judged};
use crate::gateway::agents::proposal::Proposal;
use crate::gateway::agents::refusal::Refusal;
use crate::gateway::shared::{ApprovedPlan, Seen, Shared};
use crate::plans::{Matcher, Mismatch, PlannedCall, Step, defaults_among, is_within};
use crate::recipes;
use crate::rules::Verdict;
use crate::text::{clipped, unquoted};
use crate::value::Value;
use crate::vault::Sealed;
use crate::wire::{Call, Params, ParamsText};

/// Why a call is not one of a plan's. The first is the nearest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Miss {
    /// Its values are the planned ones.
    Fits(String),
    /// By how many, and whether the step has been used.
    Differs(usize, bool, usize, Vec<Vec<String>>),
    NoStep,
}

/// With the creates that the call could take the place of.
type Missed = (Miss, Vec<Candidate>);

/// More calls than this seldom race for the same steps.
const MAX_CANDIDATES: usize = 256;
const MAX_DIFFERENCES: usize = 3;
const MAX_VALUE: usize = 200;

/// Whether a plan has this operation, so that the call's targets are worth identifying at the first look.
pub fn is_expected(shared: &Shared, proposal: &Proposal) -> Result<bool, Refusal> {
    let plans = shared.plans.of(proposal.agent(), shared.clock.now())?;
    Ok(plans.iter().any(|plan| !plan.calls_of(proposal.call.op.id()).is_empty()))
}

/// A held call that no step fits gets the reason in its case.
pub fn claim(
    shared: &Shared,
    judge: &Judge,
    proposal: &Proposal,
    judged: &mut Judged,
) -> Result<Option<Box<Claim>>, Refusal> {
    if proposal.step.is_some() {
        proposal.hidden.iter().for_each(|plan| mask(&Sensitive { judge, plan, later: Vec::new() }, judged));
        return Ok(proposal.step.clone());
    }
    let verdict = judged.case.decision.verdict;
    let is_last_word = verdict == Verdict::Hold && judged.fresh;
    let plans = match is_last_word {
        // Another replica may have approved one a moment ago.
        true => shared.plans.read(proposal.agent())?,
        false => shared.plans.of(proposal.agent(), shared.clock.now())?,
    };
    for plan in plans.iter() {
        let sensitive = sensitive(judge, plan, &proposal.call);
        mask(&sensitive, judged);
        keep_masked(&sensitive, &proposal.call, judged);
    }
    if verdict == Verdict::Deny {
        return Ok(None);
    }
    let mut nearest: Option<(Miss, &ApprovedPlan, Vec<Candidate>)> = None;
    for plan in plans.iter().filter(|plan| plan.account == judged.case.account) {
        match candidates(shared, plan, &proposal.call, judged)? {
            Ok(calls) => return Ok(Some(Box::new(Claim::Step { plan: plan.id, calls }))),
            Err((miss, calls)) => nearest = nearest.filter(|it| it.0 <= miss).or(Some((miss, plan, calls))),
        }
    }
    if !judged.case.classes.is_change() {
        return Ok(made_by_plan(&judged.case).map(|plan| Box::new(Claim::ReadBack(plan))));
    }
    let Some((miss, plan, calls)) = nearest.filter(|_| is_last_word) else { return Ok(None) };
    let why = plan::not_in(plan.id, &explain(miss, plan, &sensitive(judge, plan, &proposal.call), &proposal.call));
    let decision = Arc::make_mut(&mut Arc::make_mut(&mut judged.case).decision);
    decision.reason = format!("{why} {}", decision.reason);
    Ok(Some(Box::new(Claim::Nearly { plan: plan.id, calls })))
}

/// What a planned call that may have had its effect has learnt, for the steps that refer to it.
pub fn learn(
    shared: &Shared,
    proposal: &Proposal,
    case: &Case,
    used: PlanUse,
    received: &Received,
) -> Option<(usize, Sealed)> {
    let plans = shared.plans.of(proposal.agent(), shared.clock.now()).ok()?;
    let (plan, at) = (plans.iter().find(|plan| plan.id == used.plan)?, used.call?);
    let answer = received.results(proposal).unwrap_or_default();
    let learnt = plan.plan.learn(at, &proposal.call, &case.account, case.targets(), &answer);
    Some((at, shared.vault.seal(plan.id.as_str(), &Some(learnt).filter(|it| !it.is_empty())?).ok()?))
}

fn candidates(
    shared: &Shared,
    plan: &ApprovedPlan,
    call: &Call,
    judged: &Judged,
) -> Result<Result<Vec<Candidate>, Missed>, Refusal> {
    let positions = plan.calls_of(call.op.id());
    if positions.is_empty() {
        return Ok(Err((Miss::NoStep, Vec::new())));
    }
    let (progress, learnt) = shared.plans.progress(plan)?;
    let defaults = defaults_among(judged.case.targets(), &learnt);
    let known = learnt.iter().map(|(at, it)| (*at, it)).chain(defaults.iter().map(|(at, it)| (*at, it)));
    let matcher = Matcher::new(&plan.plan, &plan.account, known);
    let (mut found, mut nearest) = (Vec::new(), Miss::NoStep);
    let is_on_own =
        judged.case.targets().iter().any(|it| it.role == Role::Subject && is_there(it) && matcher.has_made(it));
    let candidate = |at, step| candidate(at, step, is_on_own);
    let steps = || positions.iter().filter_map(|&at| Some((at, step_at(plan, at)?)));
    for (at, (step, seen, planned)) in steps() {
        let is_used = progress.left(at, planned.times) == 0;
        let miss = match matcher.check(planned, call) {
            Err(Mismatch { paths }) => Miss::Differs(paths.len(), is_used, at, paths),
            Ok(()) if is_used && !found.is_empty() => continue,
            Ok(()) if is_used => Miss::Fits(format!("its step, {}, has been used", step.address)),
            Ok(()) => match obstacle(plan, (step, seen, planned), &matcher, call, judged) {
                Some(what) => Miss::Fits(format!("its step is {}, but {what}", step.address)),
                None => {
                    found.push(((Matcher::looseness(planned), !planned.is_main), candidate(at, (step, seen, planned))));
                    if found.len() == MAX_CANDIDATES {
                        break;
                    }
                    continue;
                }
            },
        };
        nearest = nearest.min(miss);
    }
    found.sort_by_key(|(rank, _)| *rank);
    if !found.is_empty() {
        return Ok(Ok(found.into_iter().map(|(_, call)| call).collect()));
    }
    let Miss::Differs(_, false, first, _) = nearest else { return Ok(Err((nearest, Vec::new()))) };
    // Like calls that are approved together all have the same nearest step, so its other instances follow it.
    let resource = step_at(plan, first).map(|(step, ..)| plan::resource_of(&step.address));
    let instances = steps().skip_while(|(at, _)| *at != first).filter(|(_, each @ (step, _, planned))| {
        planned.makes
            && Some(plan::resource_of(&step.address)) == resource
            && obstacle(plan, *each, &matcher, call, judged).is_none()
    });
    Ok(Err((nearest, instances.take(MAX_CANDIDATES).map(|(at, step)| candidate(at, step)).collect())))
}

fn step_at(plan: &ApprovedPlan, at: usize) -> Option<(&Step, &Seen, &PlannedCall)> {
    let planned = plan.plan.calls.get(at)?;
    Some((plan.plan.steps.get(planned.step)?, plan.seen.get(planned.step)?, planned))
}

/// `is_on_own`: the call acts on what the plan has made, so an undo takes its effect along with that.
fn candidate(at: usize, (step, seen, planned): (&Step, &Seen, &PlannedCall), is_on_own: bool) -> Candidate {
    let extent = seen.extents.get(&planned.operation).copied().filter(|_| !is_on_own).unwrap_or_default();
    let (address, sha256) = (step.address.clone(), planned.sha256.clone());
    Candidate { at, times: planned.times, address, sha256, extent, demands: seen.demands.clone() }
}

/// Why a call with the planned values is not the planned call.
fn obstacle(
    plan: &ApprovedPlan,
    (step, seen, planned): (&Step, &Seen, &PlannedCall),
    matcher: &Matcher<'_>,
    call: &Call,
    Judged { case, fresh, is_identified, .. }: &Judged,
) -> Option<String> {
    // A global service has one region, whichever it is called in.
    let signed_for = |region| catalog::endpoint(call.op, region, &call.params).ok().map(|it| it.signing_region.clone());
    if planned.region != call.region
        && signed_for(&planned.region).is_none_or(|own| Some(own) != signed_for(&call.region))
    {
        return Some(format!("that is in {}", planned.region));
    }
    // A session's ARN leaves out its role's path.
    let is_role =
        |role: &str| case.principal.contains(":role/") && role.rsplit('/').next() == case.principal.rsplit('/').next();
    if step.role.as_deref().map_or(case.principal != plan.principal, |role| !is_role(role)) {
        return Some(format!("that is for {}", step.role.as_ref().unwrap_or(&plan.principal)));
    }
    let sent = call.payload.as_ref().and_then(|payload| payload.sha256.as_ref());
    if planned.sha256.as_ref().zip(sent).is_some_and(|(own, sent)| own != sent) {
        return Some("its content is not the planned one".into());
    }
    let is_unpriced = cost::is_costly(call) && case.facts.as_ref().is_none_or(|facts| facts.cost.is_none());
    if !(*fresh || *is_identified && !(is_unpriced && case.decision.verdict == Verdict::Hold)) {
        return Some("its facts have not been read".into());
    }
    if let Some(now) = case.facts.as_ref().and_then(|facts| facts.inspection.as_ref()) {
        let alone = |inspection: &Inspection| Facts { inspection: Some(inspection.clone()), ..Facts::default() };
        if !seen.inspections.iter().any(|then| alone(now).compare(&alone(then)) == Comparison::Same) {
            return Some("its stack would not change as its card showed".into());
        }
    }
    // This goes for a call that the rules permit too, since later steps would take its subject for a new one.
    wrong_subject(step, seen, matcher, case).or_else(|| namesake(seen, matcher, case))
}

/// The first thing that a call uses or adds to, and that would pass for the plan's own by its name alone.
fn namesake(seen: &Seen, matcher: &Matcher<'_>, case: &Case) -> Option<String> {
    let is_shown = |now: &Target, name| seen.targets.iter().any(|then| then.kind == now.kind && is_within(then, name));
    let mut others =
        case.targets().iter().filter(|it| it.role == Role::Source && it.fact != Fact::Absent || it.is_missing_part());
    let other = others.find(|it| matcher.shared_name(it).is_some_and(|name| !is_shown(it, name)))?;
    Some(format!("{} has only a name in common with what the plan made", other.title()))
}

/// The first thing that a call acts on which is neither on its step's card nor made by the plan.
fn wrong_subject(step: &Step, seen: &Seen, matcher: &Matcher<'_>, case: &Case) -> Option<String> {
    let mut others =
        case.targets().iter().filter(|it| it.role == Role::Subject && is_there(it) && !matcher.has_made(it));
    let subjects = || seen.targets.iter().filter(|it| it.role == Role::Subject);
    others.find_map(|now| {
        let is_whole = |then: &Target| {
            now.kind != then.kind && now.name.strip_prefix(&then.name).is_some_and(|it| it.starts_with('/'))
        };
        let then = subjects().find(|then| then.title() == now.title());
        let what = match (then.map(|then| &then.fact), &now.fact) {
            (None, _) if subjects().any(is_whole) => return None,
            (None, _) => "was not on its card",
            (Some(_), _) if step.is_state => return None,
            (Some(Fact::Absent), Fact::Found(_)) => "has been made since by something else",
            (Some(Fact::Found(then)), Fact::Found(now)) if now.is_other_than(then) => {
                "has been replaced by another of that name"
            }
            _ => return None,
        };
        Some(format!("{} {what}", now.title()))
    })
}

fn is_there(target: &Target) -> bool {
    target.fact != Fact::Absent && !target.is_missing_part()
}

/// The plan under which the agent made all that a read is of.
fn made_by_plan(case: &Case) -> Option<ActionId> {
    let facts = case.facts.as_ref().filter(|facts| !facts.guessed && case.classes.contains(Class::ReadSecret))?;
    let mut plans = facts.targets.iter().map(|target| {
        let created = target.created.as_ref().filter(|it| it.by == case.agent && !it.of_whole)?;
        created.plan.as_ref()?.parse().ok()
    });
    let first = plans.next()??;
    plans.all(|plan| plan == Some(first)).then_some(first)
}

fn sensitive<'a>(judge: &'a Judge, plan: &'a ApprovedPlan, call: &Call) -> Sensitive<'a> {
    let planned = plan.calls_of(call.op.id()).iter().filter_map(|at| plan.plan.calls.get(*at));
    Sensitive { judge, plan: &plan.plan, later: plan.plan.later_secrets(planned, &call.params) }
}

/// The record of a call shows no more than its plan's card did.
fn mask(sensitive: &Sensitive<'_>, judged: &mut Judged) {
    let Some(Ok(params)) = (!sensitive.is_empty()).then(|| judged.case.params.parse()) else { return };
    let (masked, case) = (sensitive.params(params.clone()), Arc::make_mut(&mut judged.case));
    judged.hides_values |= masked != params;
    case.params = ParamsText::of(&masked);
    Arc::make_mut(&mut case.decision).findings.iter_mut().for_each(|it| it.detail = sensitive.text(&it.detail));
    case.facts.iter_mut().flat_map(|facts| &mut facts.targets).for_each(|target| sensitive.state(target));
    let differences = case.facts.iter_mut().flat_map(|facts| &mut facts.differences).flat_map(|it| &mut it.listed);
    differences.flat_map(|it| it.current.iter_mut().chain(&mut it.requested)).for_each(|value| sensitive.value(value));
}

/// Nor do `changes` and an undo, which outlive the plan.
fn keep_masked(sensitive: &Sensitive<'_>, call: &Call, judged: &mut Judged) {
    let Some(replaced) = judged.replaced.as_mut().filter(|_| !sensitive.is_empty()) else { return };
    let edits = &mut Arc::make_mut(replaced).edits;
    for value in call.params.values().chain(edits.settings.iter().flat_map(|it| it.before.values())) {
        sensitive.find(value, &mut edits.sensitive);
    }
    edits.sensitive.extend(sensitive.later.iter().cloned());
    // Any of them may be among the settings that a restore gives back, which are read only once its backup is complete.
    if recipes::may_follow_backup(call.op) {
        edits.sensitive.extend(sensitive.plan.sensitive.iter().cloned());
    }
}

fn explain(miss: Miss, plan: &ApprovedPlan, sensitive: &Sensitive<'_>, call: &Call) -> String {
    let differs = |at: usize, is_used, paths: &[Vec<String>]| {
        let planned = plan.plan.calls.get(at)?;
        let [set, optional] = sensitive.planned(planned, &planned.sample(&plan.account)?);
        let (shown, sent): (Params, _) = (set.into_iter().chain(optional).collect(), sensitive.call(call));
        let each = paths.iter().take(MAX_DIFFERENCES).map(|path| {
            let [own, sent] = [&shown, &sent].map(|params| in_brief(params, path));
            format!("{} is {own} and not {sent}", clipped(&path.join("."), MAX_VALUE))
        });
        let (address, used) =
            (&plan.plan.steps.get(planned.step)?.address, if is_used { ", which has been used" } else { "" });
        Some(format!("the nearest step is {address}{used}, where {}", Vec::from_iter(each).join(", and ")))
    };
    let no_step = || format!("no step calls {}", call.op.id());
    match miss {
        Miss::Fits(why) => why,
        Miss::Differs(_, is_used, at, paths) => differs(at, is_used, &paths).unwrap_or_else(no_step),
        Miss::NoStep => no_step(),
    }
}

/// The value at a path, or the mask of whatever holds it.
fn in_brief(params: &Params, path: &[String]) -> String {
    let mut steps = path.iter();
    let first = steps.next().and_then(|name| params.get(name));
    let value =
        first.and_then(|first| steps.try_fold(first, |it, name| if it.is_object() { it.get(name) } else { Some(it) }));
    value.map_or("left out".into(), |value: &Value| format!("`{}`", clipped(&unquoted(value), MAX_VALUE)))
}
