//! From the rules that match in each evaluation to one decision.

use std::collections::{BTreeMap, BTreeSet};

use super::evaluations::{self, Evaluation};
use super::slice::Slice;
use super::{indirect, on_release, own_roles, risks};
use crate::catalog::{Class, Classes};
use crate::facts::Fact;
use crate::findings::{Finding, Risk, quoted};
use crate::rules::decision::{Decision, Shadowed, Verdict};
use crate::rules::language::condition::{Gap, Truth};
use crate::rules::language::inputs::Input;
use crate::rules::language::rule::{PROTECTION, Rule, RuleKind};
use crate::rules::question::{Completeness, Question};

/// More rules than this are not worth listing to an agent.
const MAX_REASONS: usize = 5;

pub struct Decided {
    pub decision: Decision,
    /// A rule that could have changed the verdict, had everything it reads been there.
    pub unread: Option<String>,
}

/// `enforced` is everything that a rule in force reads.
pub fn decide(enforced: &BTreeSet<Input>, slice: &Slice, question: &Question, completeness: Completeness) -> Decided {
    let (mut findings, masked) = risks::of(question, enforced, completeness);
    let implied = slice.reach.as_ref().map(|reach| reach.calls(question, completeness)).unwrap_or_default();
    let evaluate = |findings: &[Finding]| {
        let mut evaluations = evaluations::of(slice, question, findings, completeness);
        evaluations.extend(indirect::of(&implied, question, findings, completeness));
        evaluations
    };
    let mut evaluations = evaluate(&findings);
    let mut tally = Tally::of(&evaluations, None);
    if tally.gaps.contains(&Gap::Unchecked) && slice.all_inputs().contains(&Input::Findings) {
        findings.push(risks::unchecked_target(question));
        evaluations = evaluate(&findings);
        tally = Tally::of(&evaluations, None);
    }
    let mut decision = tally.decision(question, findings.clone());

    let matched = evaluations.iter().flat_map(|evaluation| evaluation.matches.iter());
    let shadows: BTreeSet<_> = matched.filter(|(rule, _)| rule.shadow).map(|(rule, _)| rule.id.as_str()).collect();
    for rule in shadows {
        let verdict = Tally::of(&evaluations, Some(rule)).decision(question, findings.clone()).verdict;
        if verdict != decision.verdict {
            decision.shadow.push(Shadowed { rule: rule.to_owned(), verdict });
        }
    }
    if decision.verdict == Verdict::Deny {
        return Decided { decision, unread: None };
    }
    on_release::add(&mut decision, &evaluations, question);
    super::unchecked_protection::tighten(&mut decision, question);
    let unread = tally.unread(&decision.findings).map(|rule| rule.id.clone());
    let masked = masked && (decision.verdict == Verdict::Permit || slice.inputs.contains(&Input::Findings));
    Decided { decision, unread: unread.or_else(|| masked.then(|| "built-in findings".to_owned())) }
}

/// What the evaluations come to, before findings.
#[derive(Default)]
struct Tally<'a> {
    forbids: RuleMatches<'a>,
    holds: RuleMatches<'a>,
    otherwise: RuleMatches<'a>,
    /// Forbids that may apply through an effect. No rule can accept that doubt, so it is a person's to settle.
    suspected: RuleMatches<'a>,
    permits: BTreeSet<&'a str>,
    /// The first evaluation that no rule could allow.
    unpermitted: Option<&'a Evaluation<'a>>,
    /// An evaluation that only an unknown fact could allow.
    doubtful: bool,
    /// The kinds of gap that matter to some rule.
    gaps: BTreeSet<Gap>,
    unread: BTreeMap<&'a str, &'a Rule>,
    unchecked: BTreeSet<&'a str>,
    awaits_facts: bool,
    held: Classes,
    /// The risks that some evaluation has no rule to accept.
    refused: BTreeSet<Risk>,
    screened: bool,
}

/// By rule id, with the surest match of each.
type RuleMatches<'a> = BTreeMap<&'a str, RuleMatch<'a>>;

#[derive(Clone, Copy)]
struct RuleMatch<'a> {
    rule: &'a Rule,
    truth: Truth,
    evaluation: &'a Evaluation<'a>,
}

impl<'a> Tally<'a> {
    /// Counts the rules in force, and the one shadow rule named.
    fn of(evaluations: &'a [Evaluation<'a>], shadow: Option<&str>) -> Self {
        let mut tally = Self::default();
        for evaluation in evaluations {
            let counts = |rule: &Rule| rule.after.is_none() && (!rule.shadow || shadow == Some(&rule.id));
            let matches = evaluation.matches.iter().filter(|(rule, _)| counts(rule));
            let matches = matches.map(|(rule, truth)| RuleMatch { rule, truth: *truth, evaluation });
            match evaluation.through {
                None => tally.add(evaluation, &matches.collect::<Vec<_>>()),
                Some(_) => matches.for_each(|matched| tally.tighten(matched)),
            }
        }
        tally
    }

    /// A match through an effect allows nothing and accepts nothing. These come after the call's own evaluations.
    fn tighten(&mut self, matched: RuleMatch<'a>) {
        let RuleMatch { rule, truth, .. } = matched;
        match (rule.kind, truth) {
            (RuleKind::Forbid, Truth::Unknown(gap)) => {
                self.unchecked.insert(&rule.id);
                self.awaits_facts |= gap != Gap::Unchecked;
                matched.add_to(&mut self.suspected);
            }
            (RuleKind::Forbid, _) => matched.add_to(&mut self.forbids),
            (RuleKind::Hold, _) => matched.add_to(&mut self.holds),
            (RuleKind::Otherwise, _) if self.held != Classes::default() => matched.add_to(&mut self.otherwise),
            _ => return,
        }
        if let Truth::Unknown(gap @ (Gap::Failed | Gap::Unread)) = truth {
            self.gaps.insert(gap);
            self.unread.extend((gap == Gap::Unread).then_some((rule.id.as_str(), rule)));
        }
    }

    fn add(&mut self, evaluation: &'a Evaluation<'a>, matches: &[RuleMatch<'a>]) {
        let sure =
            |kind| matches.iter().filter(move |matched| matched.rule.kind == kind && matched.truth == Truth::Yes);
        let permitted = sure(RuleKind::Permit).next().is_some();
        let mut allowed = permitted;
        for &matched in matches {
            let RuleMatch { rule, truth, .. } = matched;
            match (rule.kind, truth) {
                (RuleKind::Remember(_), _) => continue,
                (RuleKind::Permit, Truth::Yes) => drop(self.permits.insert(&rule.id)),
                // A permit that errors never permits, and one that is in doubt adds nothing to one that is not.
                (RuleKind::Permit | RuleKind::Otherwise, _) if permitted || truth == Truth::Error => continue,
                (RuleKind::Forbid, Truth::Unknown(gap)) => {
                    self.unchecked.insert(&rule.id);
                    self.awaits_facts |= gap != Gap::Unchecked;
                }
                (RuleKind::Forbid, _) => matched.add_to(&mut self.forbids),
                (RuleKind::Hold, _) => matched.add_to(&mut self.holds),
                (RuleKind::Otherwise, _) => matched.add_to(&mut self.otherwise),
                (RuleKind::Permit, _) => {}
            }
            allowed |= rule.kind != RuleKind::Forbid;
            if let Truth::Unknown(gap) = truth {
                self.gaps.insert(gap);
                self.unread.extend((gap == Gap::Unread).then_some((rule.id.as_str(), rule)));
                self.doubtful |= !rule.restricts();
            }
        }
        if !allowed {
            self.unpermitted.get_or_insert(evaluation);
        }
        if !permitted {
            self.held = self.held.with(evaluation.class);
        }
        if !evaluation.is_source {
            let allowing =
                sure(if permitted { RuleKind::Permit } else { RuleKind::Otherwise }).chain(sure(RuleKind::Hold));
            let accepted = |risk: &Risk| allowing.clone().any(|matched| matched.rule.accept.contains(risk));
            let at_stake = |risk: &Risk| *risk != Risk::MintsCredentials || evaluation.class == Class::Credentials;
            self.refused.extend(Risk::ALL.into_iter().filter(|risk| at_stake(risk) && !accepted(risk)));
            self.screened |= !sure(RuleKind::Permit).any(|matched| matched.rule.unscreen);
        }
    }

    fn decision(&self, question: &Question, mut findings: Vec<Finding>) -> Decision {
        if self.gaps.contains(&Gap::Unchecked) && !findings.iter().any(|found| found.is(Risk::UncheckedTarget)) {
            findings.push(risks::unchecked_target(question));
        }
        for finding in &mut findings {
            finding.accepted = !self.refused.iter().any(|risk| finding.is(*risk));
        }
        let decision = self.denial(question, &findings).unwrap_or_else(|| self.allowance(question, &findings));
        Decision { findings, ..decision }
    }

    /// One more hold changes nothing for a call that is held for certain.
    fn unread(&self, findings: &[Finding]) -> Option<&'a Rule> {
        let is_certain = |matched: &RuleMatch| !matches!(matched.truth, Truth::Unknown(_));
        let is_held = self.holds.values().chain(self.otherwise.values()).any(is_certain)
            || findings.iter().any(|finding| !finding.accepted);
        self.unread.values().copied().find(|rule| rule.kind != RuleKind::Hold || !is_held)
    }

    fn denial(&self, question: &Question, findings: &[Finding]) -> Option<Decision> {
        let reason = if !self.forbids.is_empty() {
            reasons(self.forbids.values().map(RuleMatch::reason))
        } else if findings.iter().any(|found| found.is(Risk::MintsCredentials) && !found.accepted) {
            "It would hand out credentials that work outside the gateway, and no rule accepts that.".to_owned()
        } else if question.classes == Classes::default() {
            "It has no class, so no rule can permit it.".to_owned()
        } else {
            let evaluation = self.unpermitted?;
            format!("No rule permits it (class `{}`{}).", evaluation.class.name(), on(evaluation))
        };
        Some(Decision { rules: ids(self.forbids.keys()), reason, ..Decision::new(Verdict::Deny) })
    }

    fn allowance(&self, question: &Question, findings: &[Finding]) -> Decision {
        let holds = || self.holds.values().chain(self.otherwise.values());
        let risks: BTreeSet<_> = findings.iter().filter(|it| !it.accepted).map(|it| it.name.as_str()).collect();
        let failed = self.gaps.iter().any(|gap| *gap != Gap::Unchecked);
        let passes_own_role = risks.iter().eq([&Risk::PassesRole.name()])
            && !(failed || self.doubtful)
            && self.suspected.is_empty()
            && own_roles::passes_only_own(question);
        let mut why: Vec<_> = failed.then(|| failure(question)).into_iter().collect();
        if !risks.is_empty() {
            why.push(format!("It carries a risk that no rule accepts: {}.", Vec::from_iter(risks).join(", ")));
        } else if self.doubtful && !failed {
            why.push("A rule might permit it, but its targets cannot be checked.".to_owned());
        }
        // Where the changes cannot be listed, every forbid is in doubt, and a finding says so already.
        let is_telling = |matched: &&RuleMatch| matched.evaluation.through.is_some_and(|call| !call.is_speculative);
        let has_reason = !why.is_empty();
        let suspected = self.suspected.values().filter(|matched| !has_reason || is_telling(matched));
        why.extend(suspected.map(RuleMatch::reason).take(MAX_REASONS));
        let only_otherwise = (why.is_empty() || passes_own_role) && self.holds.is_empty();
        // A hold that only might apply explains little beside the finding that says so.
        let explains = |matched: &&RuleMatch| why.is_empty() || !matches!(matched.truth, Truth::Unknown(_));
        let why: Vec<_> =
            holds().filter(explains).map(RuleMatch::reason).take(MAX_REASONS).chain(why.clone()).collect();
        let common =
            Decision { unchecked: ids(&self.unchecked), unscreen: !self.screened, ..Decision::new(Verdict::Hold) };
        if why.is_empty() {
            return Decision { verdict: Verdict::Permit, rules: ids(&self.permits), ..common };
        }
        // A person cannot be asked to name a target that nobody can identify.
        let approvers = holds().map(|matched| matched.rule.approvers).max().unwrap_or(1);
        let confirm = holds().find(|matched| matched.rule.confirm && matched.truth != Truth::Unknown(Gap::Unchecked));
        Decision {
            rules: ids(self.holds.keys().chain(self.otherwise.keys())),
            reason: why.join(" "),
            awaits_facts: self.awaits_facts,
            confirm: confirm.map(|matched| on_release::name(matched.evaluation, question)),
            approvers,
            // One operator gives a grant, and types nothing.
            grantable: only_otherwise && approvers == 1 && confirm.is_none(),
            passes_own_role,
            held: if passes_own_role { question.classes.iter().fold(self.held, Classes::with) } else { self.held },
            ..common
        }
    }
}

impl<'a> RuleMatch<'a> {
    fn add_to(self, matches: &mut RuleMatches<'a>) {
        let doubt = |truth| match truth {
            Truth::Unknown(Gap::Unchecked) => 2,
            Truth::Unknown(_) => 1,
            _ => 0,
        };
        let kept = matches.entry(&self.rule.id).or_insert(self);
        if doubt(self.truth) < doubt(kept.truth) {
            *kept = self;
        }
    }

    fn reason(&self) -> String {
        match self.evaluation.through {
            Some(call) => format!("{} {}", self.own_reason(), call.sentence()),
            None => self.own_reason(),
        }
    }

    fn own_reason(&self) -> String {
        let Rule { id, message, kind, .. } = self.rule;
        match (kind, self.truth) {
            (_, Truth::Error) => format!("The rule `{id}` could not be evaluated for this call, so it applies."),
            (_, Truth::Unknown(_)) => format!("The rule `{id}` may apply."),
            _ if id == PROTECTION => format!("It would change a resource tagged {PROTECTION}{}.", on(self.evaluation)),
            (RuleKind::Forbid, _) => format!("The rule `{id}` forbids it{}.", self.target()),
            _ if message.is_empty() => format!("The rule `{id}` holds it{}.", self.target()),
            _ => format!("{} (rule `{id}`).", message.trim_end_matches('.')),
        }
    }

    fn target(&self) -> String {
        if self.rule.inputs.iter().any(Input::is_about_target) { on(self.evaluation) } else { String::new() }
    }
}

fn on(evaluation: &Evaluation) -> String {
    evaluation.target.map(|target| format!(", for {} {}", target.kind, quoted(&target.name))).unwrap_or_default()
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
