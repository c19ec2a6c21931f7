//! From the rules that match each case to one decision.

use std::collections::{BTreeMap, BTreeSet};

use super::cases::{self, Case};
use super::condition::{Gap, Truth};
use super::findings;
use super::inputs::Input;
use super::load::PROTECTION;
use super::rule::{Effect, Rule};
use super::scene::Values;
use super::slice::Slice;
use super::{Decision, Question, RuleSet, Shadowed, Verdict, ledger};
use crate::catalog::{Class, Classes};
use crate::facts::Fact;
use crate::findings::{Finding, Risk, quoted};

/// More rules than this are not worth listing to an agent.
const MAX_REASONS: usize = 5;

pub(super) struct Judged {
    pub decision: Decision,
    /// A rule that could have changed the verdict, had everything it reads been there.
    pub unread: Option<String>,
}

pub(super) fn judge(rules: &RuleSet, slice: &Slice, question: &Question, values: Values) -> Judged {
    let (mut findings, masked) = findings::of(question, &rules.enforced, values);
    let mut cases = cases::of(slice, question, &findings, values);
    let mut tally = Tally::of(&cases, None);
    if tally.gaps.contains(&Gap::Unchecked) && slice.inputs.contains(&Input::Findings) {
        findings.push(findings::unchecked_target(question));
        cases = cases::of(slice, question, &findings, values);
        tally = Tally::of(&cases, None);
    }
    let mut decision = tally.decision(question, findings.clone());

    let matched = cases.iter().flat_map(|case| case.matches.iter());
    let shadows: BTreeSet<_> = matched.filter(|(rule, _)| rule.shadow).map(|(rule, _)| rule.id.as_str()).collect();
    for rule in shadows {
        let verdict = Tally::of(&cases, Some(rule)).decision(question, findings.clone()).verdict;
        if verdict != decision.verdict {
            decision.shadow.push(Shadowed { rule: rule.to_owned(), verdict });
        }
    }
    if decision.verdict == Verdict::Deny {
        return Judged { decision, unread: None };
    }
    ledger::add(&mut decision, &cases, question);
    let unread = tally.unread(&decision.findings).map(|rule| rule.id.clone());
    let masked = masked && (decision.verdict == Verdict::Permit || slice.inputs.contains(&Input::Findings));
    Judged { decision, unread: unread.or_else(|| masked.then(|| "built-in findings".to_owned())) }
}

/// What the cases come to, before findings.
#[derive(Default)]
struct Tally<'a> {
    forbids: Bites<'a>,
    holds: Bites<'a>,
    otherwise: Bites<'a>,
    permits: BTreeSet<&'a str>,
    /// The first case that no rule could allow.
    unpermitted: Option<&'a Case<'a>>,
    /// A case that only an unknown fact could allow.
    doubtful: bool,
    /// The kinds of gap that matter to some rule.
    gaps: BTreeSet<Gap>,
    unread: BTreeMap<&'a str, &'a Rule>,
    unchecked: BTreeSet<&'a str>,
    awaits_facts: bool,
    held: Classes,
    /// The risks that some case has no rule to accept.
    refused: BTreeSet<Risk>,
    screened: bool,
}

/// By rule id, with the surest case that each bites on.
type Bites<'a> = BTreeMap<&'a str, Bite<'a>>;

#[derive(Clone, Copy)]
struct Bite<'a> {
    rule: &'a Rule,
    truth: Truth,
    case: &'a Case<'a>,
}

impl<'a> Tally<'a> {
    /// Counts the rules in force, and the one shadow rule named.
    fn of(cases: &'a [Case<'a>], shadow: Option<&str>) -> Self {
        let mut tally = Self::default();
        for case in cases {
            let counts = |rule: &Rule| rule.after.is_none() && (!rule.shadow || shadow == Some(&rule.id));
            let matches = case.matches.iter().filter(|(rule, _)| counts(rule));
            tally.add(case, &matches.map(|(rule, truth)| Bite { rule, truth: *truth, case }).collect::<Vec<_>>());
        }
        tally
    }

    fn add(&mut self, case: &'a Case<'a>, matches: &[Bite<'a>]) {
        let sure = |effect| matches.iter().filter(move |bite| bite.rule.effect == effect && bite.truth == Truth::Yes);
        let permitted = sure(Effect::Permit).next().is_some();
        let mut allowed = permitted;
        for &bite in matches {
            let Bite { rule, truth, .. } = bite;
            match (rule.effect, truth) {
                (Effect::Remember(_), _) => continue,
                (Effect::Permit, Truth::Yes) => drop(self.permits.insert(&rule.id)),
                // A permit that errors never permits, and one that is in doubt adds nothing to one that is not.
                (Effect::Permit | Effect::Otherwise, _) if permitted || truth == Truth::Error => continue,
                (Effect::Forbid, Truth::Unknown(gap)) => {
                    self.unchecked.insert(&rule.id);
                    self.awaits_facts |= gap != Gap::Unchecked;
                }
                (Effect::Forbid, _) => bite.add_to(&mut self.forbids),
                (Effect::Hold, _) => bite.add_to(&mut self.holds),
                (Effect::Otherwise, _) => bite.add_to(&mut self.otherwise),
                (Effect::Permit, _) => {}
            }
            allowed |= rule.effect != Effect::Forbid;
            if let Truth::Unknown(gap) = truth {
                self.gaps.insert(gap);
                self.unread.extend((gap == Gap::Unread).then_some((rule.id.as_str(), rule)));
                self.doubtful |= !rule.restricts();
            }
        }
        if !allowed {
            self.unpermitted.get_or_insert(case);
        }
        if !permitted {
            self.held = self.held.with(case.class);
        }
        if !case.is_source {
            let allowing = sure(if permitted { Effect::Permit } else { Effect::Otherwise }).chain(sure(Effect::Hold));
            let accepted = |risk: &Risk| allowing.clone().any(|bite| bite.rule.accept.contains(risk));
            let at_stake = |risk: &Risk| *risk != Risk::MintsCredentials || case.class == Class::Credentials;
            self.refused.extend(Risk::ALL.into_iter().filter(|risk| at_stake(risk) && !accepted(risk)));
            self.screened |= !sure(Effect::Permit).any(|bite| bite.rule.unscreen);
        }
    }

    fn decision(&self, question: &Question, mut findings: Vec<Finding>) -> Decision {
        if self.gaps.contains(&Gap::Unchecked) && !findings.iter().any(|found| found.is(Risk::UncheckedTarget)) {
            findings.push(findings::unchecked_target(question));
        }
        for finding in &mut findings {
            finding.accepted = !self.refused.iter().any(|risk| finding.is(*risk));
        }
        let decision = self.denial(question, &findings).unwrap_or_else(|| self.allowance(question, &findings));
        Decision { findings, ..decision }
    }

    /// One more hold changes nothing for a call that is held for certain.
    fn unread(&self, findings: &[Finding]) -> Option<&'a Rule> {
        let is_certain = |bite: &Bite| !matches!(bite.truth, Truth::Unknown(_));
        let is_held = self.holds.values().chain(self.otherwise.values()).any(is_certain)
            || findings.iter().any(|finding| !finding.accepted);
        self.unread.values().copied().find(|rule| rule.effect != Effect::Hold || !is_held)
    }

    fn denial(&self, question: &Question, findings: &[Finding]) -> Option<Decision> {
        let reason = if !self.forbids.is_empty() {
            reasons(self.forbids.values().map(Bite::reason))
        } else if findings.iter().any(|found| found.is(Risk::MintsCredentials) && !found.accepted) {
            "It would hand out credentials that work outside the gateway, and no rule accepts that.".to_owned()
        } else if question.classes == Classes::default() {
            "It has no class, so no rule can permit it.".to_owned()
        } else {
            let case = self.unpermitted?;
            format!("No rule permits it (class `{}`{}).", case.class.name(), on(case))
        };
        Some(Decision { rules: ids(self.forbids.keys()), reason, ..Decision::new(Verdict::Deny) })
    }

    fn allowance(&self, question: &Question, findings: &[Finding]) -> Decision {
        let holds = || self.holds.values().chain(self.otherwise.values());
        let risks: BTreeSet<_> = findings.iter().filter(|it| !it.accepted).map(|it| it.name.as_str()).collect();
        let failed = self.gaps.iter().any(|gap| *gap != Gap::Unchecked);
        let mut why: Vec<_> = failed.then(|| failure(question)).into_iter().collect();
        if !risks.is_empty() {
            why.push(format!("It carries a risk that no rule accepts: {}.", Vec::from_iter(risks).join(", ")));
        } else if self.doubtful && !failed {
            why.push("A rule might permit it, but its targets cannot be checked.".to_owned());
        }
        let only_otherwise = why.is_empty() && self.holds.is_empty();
        // A hold that only might apply explains little beside the finding that says so.
        let explains = |bite: &&Bite| why.is_empty() || !matches!(bite.truth, Truth::Unknown(_));
        let why: Vec<_> = holds().filter(explains).map(Bite::reason).take(MAX_REASONS).chain(why.clone()).collect();
        let common =
            Decision { unchecked: ids(&self.unchecked), unscreen: !self.screened, ..Decision::new(Verdict::Hold) };
        if why.is_empty() {
            return Decision { verdict: Verdict::Permit, rules: ids(&self.permits), ..common };
        }
        // A person cannot be asked to name a target that nobody can identify.
        let approvers = holds().map(|bite| bite.rule.approvers).max().unwrap_or(1);
        let confirm = holds().find(|bite| bite.rule.confirm && bite.truth != Truth::Unknown(Gap::Unchecked));
        Decision {
            rules: ids(self.holds.keys().chain(self.otherwise.keys())),
            reason: why.join(" "),
            awaits_facts: self.awaits_facts,
            confirm: confirm.map(|bite| ledger::name(bite.case, question)),
            approvers,
            // One operator gives a grant, and types nothing.
            grantable: only_otherwise && approvers == 1 && confirm.is_none(),
            held: self.held,
            ..common
        }
    }
}

impl<'a> Bite<'a> {
    fn add_to(self, bites: &mut Bites<'a>) {
        let doubt = |truth| match truth {
            Truth::Unknown(Gap::Unchecked) => 2,
            Truth::Unknown(_) => 1,
            _ => 0,
        };
        let kept = bites.entry(&self.rule.id).or_insert(self);
        if doubt(self.truth) < doubt(kept.truth) {
            *kept = self;
        }
    }

    fn reason(&self) -> String {
        let Rule { id, message, effect, .. } = self.rule;
        match (effect, self.truth) {
            (_, Truth::Error) => format!("The rule `{id}` could not be evaluated for this call, so it applies."),
            (_, Truth::Unknown(_)) => format!("The rule `{id}` may apply."),
            _ if id == PROTECTION => format!("It would change a resource tagged {PROTECTION}{}.", on(self.case)),
            (Effect::Forbid, _) => format!("The rule `{id}` forbids it{}.", self.target()),
            _ if message.is_empty() => format!("The rule `{id}` holds it{}.", self.target()),
            _ => format!("{} (rule `{id}`).", message.trim_end_matches('.')),
        }
    }

    fn target(&self) -> String {
        if self.rule.inputs.iter().any(Input::is_about_target) { on(self.case) } else { String::new() }
    }
}

fn on(case: &Case) -> String {
    case.target.map(|target| format!(", for {} {}", target.kind, quoted(&target.name))).unwrap_or_default()
}

fn failure(question: &Question) -> String {
    let mut targets = question.facts.iter().flat_map(|facts| &facts.targets);
    match targets.find(|target| matches!(target.fact, Fact::Failed(_))) {
        Some(target) => format!("The gateway could not look up {} {}.", target.kind, quoted(&target.name)),
        None => "A fact that the rules need has not been read.".to_owned(),
    }
}

fn reasons(reasons: impl Iterator<Item = String>) -> String {
    reasons.take(MAX_REASONS).collect::<Vec<_>>().join(" ")
}

fn ids<'a>(ids: impl IntoIterator<Item = &'a &'a str>) -> Vec<String> {
    ids.into_iter().map(|id| (*id).to_owned()).collect()
}
