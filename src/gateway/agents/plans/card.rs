//! A plan's card, from each of its calls as the rules judge it on the gateway's own lookups.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;

use super::masks::Sensitive;
use crate::action::Case;
use crate::action::plan::Demands;
use crate::catalog::{self, Classes};
use crate::facts::{
    Difference, Differences, Effect, Estimate, Fact, Facts, Mark, NEW, Resource, Reversal, Role, ShownCall, ShownStep,
    Target, money,
};
use crate::findings::Finding;
use crate::gateway::shared::{Seen, Shared};
use crate::plans::{Plan, PlannedCall, Step};
use crate::recipes;
use crate::rules::{Budget, Decision, Verdict};
use crate::text::{and_more, unquoted};
use crate::upstream::Identity;
use crate::value::Value;
use crate::wire::{Call, Params, ParamsText};

/// It takes the calls in their order.
pub struct Outline<'a> {
    sensitive: &'a Sensitive<'a>,
    facts: Facts,
    differences: Differences,
    cost: Estimate,
    decision: Decision,
    seen: Vec<Seen>,
    secrets: Params,
    listed: HashSet<String>,
    reasons: IndexSet<String>,
    denials: IndexSet<String>,
    /// The names to type, those of what holds data first.
    confirms: [IndexSet<String>; 2],
    budgets: BTreeMap<String, Budget>,
    pub classes: Classes,
}

pub struct Outlined {
    pub facts: Facts,
    pub decision: Decision,
    pub seen: Vec<Seen>,
    pub secrets: Params,
}

const MAX_DIFFERENCES: usize = 20;
const MAX_REASONS: usize = 5;
/// Past this many, an approver types the first name and how many more there are.
const MAX_TYPED: usize = 3;

/// The case of a plan or an undo, of this agent, as this identity, in this region.
pub fn plan_case(
    shared: &Shared,
    operation: &'static str,
    (agent, identity, region): (&str, &Identity, &str),
    classes: Classes,
    params: &Params,
    facts: Facts,
    decision: Decision,
) -> Case {
    Case {
        agent: agent.to_owned(),
        operation: operation.into(),
        account: identity.account().to_owned(),
        account_name: shared.accounts.name_of(identity).to_owned(),
        production: shared.accounts.is_production(identity.account()),
        principal: identity.principal().to_owned(),
        region: region.to_owned(),
        classes,
        params: ParamsText::of(params),
        unknown_members: Vec::new(),
        payload: None,
        facts: Some(facts),
        history: None,
        decision: Arc::new(decision),
        assessment: None,
        rules_digest: shared.rules.get().digest().to_owned(),
        catalog: catalog::version().into(),
    }
}

impl<'a> Outline<'a> {
    pub fn new(sensitive: &'a Sensitive<'a>) -> Self {
        let shown = |Step { effect, address, gap, role, is_state, .. }: &Step| {
            let remarks = [
                gap.as_ref().map(|gap| format!("NOT COVERED: {gap}")),
                role.as_ref().map(|role| format!("runs as {role}")),
                is_state.then(|| "only the agent says that this is its state, which it may read and overwrite".into()),
            ];
            let (address, remarks) = (address.clone(), remarks.into_iter().flatten().collect());
            ShownStep {
                effect: *effect,
                address,
                remarks,
                calls: Vec::new(),
                is_state: *is_state,
                has_gap: gap.is_some(),
                is_left_out: false,
            }
        };
        let Plan { steps, .. } = sensitive.plan;
        Self {
            sensitive,
            facts: Facts { steps: steps.iter().map(shown).collect(), ..Facts::default() },
            differences: Differences::default(),
            cost: Estimate::default(),
            decision: Decision::new(Verdict::Permit),
            seen: steps.iter().map(|_| Seen { demands: Demands::new().into(), ..Seen::default() }).collect(),
            secrets: Params::new(),
            listed: HashSet::new(),
            reasons: IndexSet::new(),
            denials: IndexSet::new(),
            confirms: Default::default(),
            budgets: BTreeMap::new(),
            classes: Default::default(),
        }
    }

    /// `case` is of the `sample`.
    pub fn add(&mut self, planned: &PlannedCall, sample: &Call, case: &Case) {
        let Some(address) = self.facts.steps.get(planned.step).map(|step| step.address.clone()) else { return };
        self.classes = case.classes.iter().fold(self.classes, Classes::with);
        self.add_decision(&address, planned, case);
        let mut remarks = self.add_facts(&address, planned, sample, case);
        let findings = case.decision.findings.iter().filter(|finding| !finding.accepted);
        remarks.extend(findings.map(|finding| format!("finding: {}", finding.name)));

        remarks.extend(
            recipes::opens(sample.op).then(|| "it is uploaded in parts, whose content is NOT CHECKED".to_owned()),
        );

        let is_state = self.facts.steps.get(planned.step).is_some_and(|step| step.is_state);
        if case.classes.is_change() && !is_state && !case.is_by_operator() {
            remarks.extend(self.add_reversal(&address, planned, case));
        }

        let [mut params, optional] = self.sensitive.planned(planned, sample);
        if sample.op.input().iter().any(|member| member.streaming) {
            let body =
                planned.sha256.as_ref().map_or("(any)".into(), |hash| format!("(the bytes whose SHA-256 is {hash})"));
            params.insert("Body".into(), body.into());
        }
        if [&params, &optional].iter().any(|it| serde_json::to_string(it).is_ok_and(|text| text.contains("[secret "))) {
            self.secrets.insert(format!("{address}: {}", planned.operation), sample.params.clone().into());
        }
        let (operation, region) = (planned.operation.clone(), planned.region.clone());
        let call = ShownCall { operation, region, params, optional, times: planned.times, is_main: planned.is_main };
        if let Some(step) = self.facts.steps.get_mut(planned.step) {
            step.calls.push(call);
            step.remarks = IndexSet::<_>::from_iter(step.remarks.drain(..).chain(remarks)).into_iter().collect();
        }
        if let Some(Seen { demands, targets, inspections, .. }) = self.seen.get_mut(planned.step) {
            Arc::make_mut(demands).add(case);
            inspections.extend(case.facts.iter().flat_map(|facts| facts.inspection.clone()));
            targets.extend(case.targets().iter().map(identified));
        }
    }

    /// Returns what its step says, unless all of it can be undone. A new resource's settings go when it does.
    fn add_reversal(&mut self, address: &str, planned: &PlannedCall, case: &Case) -> Option<String> {
        let effect = self.facts.steps.get(planned.step)?.effect;
        if !planned.is_main && effect != Effect::Change {
            return None;
        }
        let foreseen = || case.facts.as_ref().and_then(|facts| facts.reversal.clone()).unwrap_or_default();
        let own = planned.loss.as_ref().map_or_else(foreseen, Reversal::none);
        let least = self.seen.get_mut(planned.step)?.extents.entry(planned.operation.clone()).or_insert(own.extent);
        *least = own.extent.min(*least);
        let remark = (own != Reversal::WHOLE).then(|| self.sensitive.text(&format!("{} {own}", planned.operation)));
        let own =
            Reversal { lost: Vec::from_iter(remark.as_ref().map(|_| format!("see {address}"))), unread: false, ..own };
        self.facts.reversal = Reversal::of_all(self.facts.reversal.take().into_iter().chain([own]));
        remark
    }

    pub fn remark(&mut self, step: usize, remark: String) {
        self.facts.steps.get_mut(step).into_iter().for_each(|step| step.remarks.push(remark.clone()));
    }

    pub fn leave_out(&mut self, step: usize, why: &str, differences: impl Iterator<Item = String>) {
        if let Some(step) = self.facts.steps.get_mut(step) {
            step.is_left_out = true;
            step.remarks.extend([why.to_owned()].into_iter().chain(differences.take(MAX_DIFFERENCES)));
        }
    }

    /// The approver must type it, whatever the rules ask.
    pub fn require_name(&mut self, step: usize, name: &str, why: String) {
        let [stores, _] = &mut self.confirms;
        stores.insert(name.to_owned());
        self.remark(step, why);
    }

    fn add_decision(&mut self, address: &str, planned: &PlannedCall, case: &Case) {
        let (own, whole) = (&*case.decision, &mut self.decision);
        let reason = self.sensitive.text(&own.reason);
        if own.verdict == Verdict::Deny {
            self.denials.insert(format!("{address} ({}): {reason}", planned.operation));
        } else if own.verdict == Verdict::Hold && !own.grantable {
            self.reasons.extend(reason.split_inclusive(". ").map(|sentence| sentence.trim_end().to_owned()));
        }
        if own.verdict > whole.verdict {
            (whole.verdict, whole.rules) = (own.verdict, Vec::new());
        }
        let add = |to: &mut Vec<String>, from: &[String]| {
            *to = IndexSet::<_>::from_iter(to.iter().chain(from).cloned()).into_iter().collect()
        };
        add(&mut whole.rules, if own.verdict == whole.verdict { &own.rules } else { &[] });
        add(&mut whole.unchecked, &own.unchecked);
        whole.approvers = whole.approvers.max(own.approvers);
        for finding in &own.findings {
            let detail = format!("{address}: {}", self.sensitive.text(&finding.detail));
            Finding { detail, ..finding.clone() }.add_to(&mut whole.findings);
        }
        let holds_data = case.targets().iter().any(|it| it.role == Role::Subject && recipes::holds_data(&it.kind));
        let [stores, others] = &mut self.confirms;
        if holds_data { stores } else { others }.extend(own.confirm.clone());
        for budget in &own.budgets {
            let total = self.budgets.entry(budget.rule.clone()).and_modify(|total| total.count += budget.count);
            total.or_insert_with(|| budget.clone());
        }
    }

    /// Returns what the step's own rows say of them.
    fn add_facts(&mut self, address: &str, planned: &PlannedCall, sample: &Call, case: &Case) -> Vec<String> {
        let Some(facts) = &case.facts else { return Vec::new() };
        let step = self.sensitive.plan.steps.get(planned.step);
        let is_added = planned.is_main && step.is_some_and(|step| step.effect == Effect::Add);
        let (mut remarks, is_state) = (Vec::new(), step.is_some_and(|step| step.is_state));
        self.facts.guessed |= facts.guessed;
        for offer in &facts.backups {
            self.facts.backups.retain(|it| it.key != offer.key);
            self.facts.backups.push(offer.clone());
        }
        for target in
            facts.targets.iter().filter(|it| !it.name.contains(NEW) && (case.classes.is_change() || !is_state))
        {
            let is_there = target.fact != Fact::Absent && !target.is_missing_part();
            if is_there && self.listed.insert(format!("{:?} {} {}", target.role, target.title(), target.arn)) {
                let mut shown = target.clone();
                self.sensitive.state(&mut shown);
                self.facts.targets.push(shown);
            }
            let status = match &target.fact {
                _ if target.role == Role::Source || !is_there && step.is_some_and(|it| it.effect == Effect::Add) => {
                    continue;
                }
                _ if !is_there => "does not exist",
                Fact::Found(found)
                    if is_added
                        && Some(target) == facts.targets.first()
                        && (found.whole.0.is_some() || planned.makes_kind_of(target)) =>
                {
                    "EXISTS ALREADY"
                }
                Fact::Found(_) => "exists",
                _ => "could not be checked",
            };
            let production = if target.has(Mark::Production) == Some(true) { ", in PRODUCTION" } else { "" };
            remarks.push(format!("acts on {} ({status}{production})", target.title()));
        }
        if !is_state && facts.targets.iter().any(|it| it.role == Role::Subject && matches!(it.fact, Fact::Found(_))) {
            let found = self.differences_of(sample, facts);
            // What is not known yet cannot be compared, and its step says what it is made of.
            let is_known = |it: &Difference| !it.requested.iter().any(|it| it.to_string().contains(NEW));
            found.listed.into_iter().filter(is_known).for_each(|difference| self.add_difference(difference));
            found.gaps.iter().for_each(|gap| self.differences.gap(format!("{address}: {gap}")));
        }
        if let Some(cost) = &facts.cost {
            self.cost.lines.extend(cost.lines.iter().map(|(what, cents)| (format!("{address}: {what}"), *cents)));
            self.cost.gaps.extend(cost.gaps.iter().map(|gap| format!("{address}: {}", self.sensitive.text(gap))));
            remarks.extend((cost.cents() > 0).then(|| format!("costs {} a month", money(cost.cents()))));
        }
        remarks.extend(
            facts.inspection.iter().flat_map(|it| &it.changes).map(|change| format!("its stack would {change}")),
        );
        remarks
    }

    /// `case` is of a call with all emptied that may be. A file can leave out a setting that its call then removes.
    pub fn add_removals(&mut self, emptied: &Call, case: &Case) {
        let found = case.facts.as_ref().map(|facts| self.differences_of(emptied, facts).listed).unwrap_or_default();
        let is_removal = |it: &Difference| it.requested.iter().all(is_unset) && !it.current.iter().all(is_unset);
        found.into_iter().filter(is_removal).for_each(|difference| self.add_difference(difference));
    }

    fn differences_of(&self, call: &Call, facts: &Facts) -> Differences {
        let masked = Call { params: self.sensitive.call(call), ..call.clone() };
        recipes::differences(Some(&masked).filter(|call| recipes::compares(call.op)), facts)
    }

    fn add_difference(&mut self, mut difference: Difference) {
        difference.current.iter_mut().chain(&mut difference.requested).for_each(|it| self.sensitive.value(it));
        difference.meaning = difference.meaning.map(|meaning| self.sensitive.text(&meaning));
        if !self.differences.listed.contains(&difference) {
            self.differences.add(difference);
        }
    }

    pub fn finish(mut self) -> Outlined {
        let names = Vec::from_iter(IndexSet::<_>::from_iter(self.confirms.into_iter().flatten()));
        self.decision.confirm = match names.first() {
            Some(first) if names.len() > MAX_TYPED => Some(and_more(first, names.len())),
            first => first.map(|_| names.join(" ")),
        };
        self.decision.budgets = self.budgets.into_values().collect();
        self.decision.reason = match self.denials.len() {
            0 => {
                Vec::from_iter(["A plan needs a person.".into()].into_iter().chain(self.reasons).take(1 + MAX_REASONS))
                    .join(" ")
            }
            count => {
                let more =
                    count.checked_sub(MAX_REASONS).filter(|more| *more > 0).map(|more| format!("And {more} more."));
                let listed = Vec::from_iter(self.denials.into_iter().take(MAX_REASONS).chain(more));
                format!("The rules forbid a step. {}", listed.join(" "))
            }
        };
        self.facts.cost = (self.cost != Estimate::default()).then_some(self.cost);
        self.facts.differences = Some(Box::new(self.differences));
        // Nobody will be shown it, and the log has the reason.
        if self.decision.verdict == Verdict::Deny {
            self.facts = Facts::default();
        }
        Outlined { facts: self.facts, decision: self.decision, seen: self.seen, secrets: self.secrets }
    }
}

fn is_unset(value: &Value) -> bool {
    ["", "0", "false", "[]", "{}", "null"].contains(&&*unquoted(value))
}

fn identified(target: &Target) -> Target {
    let fact = match &target.fact {
        _ if target.is_missing_part() => Fact::Absent,
        Fact::Found(resource) => Fact::Found(Resource { identity: resource.identity.clone(), ..Resource::default() }),
        Fact::Absent => Fact::Absent,
        _ => Fact::NotRead,
    };
    Target { fact, created: None, ..target.clone() }
}
