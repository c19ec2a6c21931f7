//! The calls that drafts are made from, and which of them may count towards a habit.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::forms::FORMS;
use crate::catalog::Class;
use crate::facts::{Mark, Role, Target};
use crate::recipes;
use crate::rules::decision::{Decision, Verdict};
use crate::rules::offline::replay::{RecordedBy, Replay};
use crate::rules::question::Question;
use crate::rules::rule_set::RuleSet;
use crate::value::Value;

/// Approvals on fewer occasions than this are no habit.
pub const HABIT: usize = 3;

pub struct Past<'a> {
    pub calls: Vec<PastCall<'a>>,
    pub recorded_by: RecordedBy,
    /// The operations of which there were more rejections than `calls` has. None of them gets a draft.
    pub often_rejected: BTreeSet<String>,
    /// Those of the rules that were last in force, where the record says.
    pub rules_digest: Option<String>,
}

pub struct PastCall<'a> {
    /// The action's id, or CloudTrail's.
    pub id: &'a str,
    pub time: Timestamp,
    /// When a person approved it. For any other call, its time.
    pub answered: Timestamp,
    pub question: Question<'a>,
    /// It may have had more parameters, or other values: it is a step of a plan, or CloudTrail logged it.
    pub is_outline: bool,
    /// What the rules of its day said.
    pub decision: Option<&'a Decision>,
    pub fate: Fate,
    /// How many calls it stands for in a sample.
    pub weight: u64,
}

/// What became of a call. Only `Approved` is evidence of a habit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// A person said yes to its own card, with an approval or a grant. In CloudTrail: it was made, and succeeded.
    /// An approval counts even if its call failed or was undone.
    Approved,
    /// Alone, or with its plan. One that has been archived is not seen. In CloudTrail: AWS denied it.
    Rejected,
    /// It was held, and is still open or has lapsed.
    Unanswered,
    Denied,
    /// By a grant that was given for another call. Nobody looked at it.
    Granted,
    /// As a step of a plan. That was approved as a whole, and no permit would save its decision.
    Planned,
    /// By the approval of an earlier call.
    Continued,
    Permitted,
}

/// Why no draft saves an approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftOut {
    Rare,
    LikeRejected,
    Production,
    Finding,
    DestroysOthers,
    Unchecked,
    Unbounded,
    HeldByRule,
    PermittedNow,
    NoRoom,
}

impl LeftOut {
    pub fn words(self) -> &'static str {
        match self {
            Self::Rare => "too rare to be a habit, or too varied to be bounded",
            Self::LikeRejected => "too like a call that was refused",
            Self::Production => "in production",
            Self::Finding => "with a finding",
            Self::DestroysOthers => "destroying what the agent is not known to have created",
            Self::Unchecked => "on targets that could not be checked",
            Self::Unbounded => "of a kind that no permit can bound: a plan, a stack, credentials or an upload in parts",
            Self::HeldByRule => "held or denied by a rule that no permit overrides",
            Self::PermittedNow => "that the rules permit now",
            Self::NoRoom => "in lesser habits, which a later run will draft once these are in force",
        }
    }
}

impl<'a> PastCall<'a> {
    pub fn targets(&self, role: Role) -> impl Iterator<Item = &'a Target> + use<'a> {
        let targets = self.question.facts.map_or(&[][..], |facts| &facts.targets);
        targets.iter().filter(move |target| target.role == role)
    }

    pub fn subjects(&self) -> impl Iterator<Item = &'a Target> + use<'a> {
        self.targets(Role::Subject)
    }

    /// It acts on something, and only on what its agent made.
    pub fn is_on_own(&self) -> bool {
        self.subjects().next().is_some() && self.subjects().all(|target| target.is_created_by(self.question.agent))
    }

    /// The same, or on what it would make itself.
    pub fn is_on_own_or_new(&self) -> bool {
        let Question { agent, call, .. } = self.question;
        let is_so = |target| Target::is_created_by(target, agent) || recipes::would_make(call.op, Some(target));
        self.subjects().next().is_some() && self.subjects().all(is_so)
    }

    /// What `rules` say of it, with no budget spent. `None` if they read what the record lacks.
    pub fn decided_by(&self, rules: &RuleSet) -> Option<Decision> {
        Replay::new(rules).decide(&self.question, RecordedBy::Gateway, self.time).ok()
    }

    /// Why an approval cannot count towards a habit, however often it is given.
    pub fn obstacle(&self, rules: &RuleSet) -> Option<LeftOut> {
        let Question { call, classes, .. } = self.question;
        let Some(facts) = self.question.facts.filter(|_| !call.op.is_own()) else { return Some(LeftOut::Unbounded) };
        let now = self.decided_by(rules);
        let decisions = || self.decision.into_iter().chain(&now);
        let is_unread = |target: &Target| target.has(Mark::Production).is_none() || FORMS.hidden.is_match(&target.name);
        Some(if now.as_ref().is_some_and(|now| now.verdict == Verdict::Permit) {
            LeftOut::PermittedNow
        } else if self.question.production
            || facts.targets.iter().any(|target| target.has(Mark::Production) == Some(true))
            || call.params.values().any(tags_as_production)
        {
            LeftOut::Production
        } else if facts.inspection.is_some() || classes.contains(Class::Credentials) || recipes::opens(call.op) {
            // Only an approval or a grant of an upload's start covers its parts, so a permit would strand them.
            LeftOut::Unbounded
        } else if decisions().any(|decision| !decision.findings.is_empty()) {
            LeftOut::Finding
        } else if classes.contains(Class::Destroy) && !self.is_on_own() {
            LeftOut::DestroysOthers
        } else if facts.guessed || facts.targets.iter().any(is_unread) || now.is_none() {
            LeftOut::Unchecked
        } else if decisions().any(|decision| !decision.grantable || decision.reads_back) {
            LeftOut::HeldByRule
        } else {
            return None;
        })
    }
}

/// Whether it holds such a tag, as an entry of a map or as a key beside a value.
fn tags_as_production(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(tags_as_production),
        Value::Object(members) => {
            let texts = || members.values().filter_map(Value::as_str);
            let sets = |key: &str, value: &str| Mark::Production.is_set_by(key, value);
            members.iter().any(|(key, value)| value.as_str().is_some_and(|value| sets(key, value)))
                || members.len() <= 3 && texts().any(|key| texts().any(|value| sets(key, value)))
                || members.values().any(tags_as_production)
        }
        _ => false,
    }
}
