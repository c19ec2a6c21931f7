//! What is known about an action.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::aws_backup::AwsBackup;
use super::{ActionId, Party, State};
use crate::catalog::{self, Classes};
use crate::facts::{Fact, Facts, Inspection, Role, ShownStep, Target};
use crate::rules::judgment::Judgment;
use crate::rules::{Decision, History, Question};
use crate::wire::{Call, ParamsText, Payload};

/// The operation of a plan's hold.
pub const PLAN: &str = "countersign:Plan";
/// An undo is a plan that the gateway makes, and carries out itself.
pub const UNDO: &str = "countersign:Undo";
/// What comes before an operator's name where an agent's would be. No agent's has it, and a session's may.
pub const OPERATOR: &str = "operator=";
/// Among a plan's parameters: what its card cautions of.
pub const REMARKS: &str = "Remarks";

/// One call as it was judged: enough to show its card, and to replay the decision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    pub agent: String,
    pub operation: Cow<'static, str>,
    pub account: String,
    /// Empty where the gateway has none for it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account_name: String,
    /// Everything in the account is production.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub production: bool,
    /// The upstream role or user.
    pub principal: String,
    pub region: String,
    pub classes: Classes,
    /// With each secret replaced by a keyed hash.
    pub params: ParamsText,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_members: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload: Option<Payload>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Facts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
    pub decision: Arc<Decision>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assessment: Option<Judgment>,
    pub rules_digest: String,
    pub catalog: Cow<'static, str>,
}

/// An action that has not reached a final state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Action {
    pub id: ActionId,
    pub state: State,
    /// The keyed hash of agent, account, upstream role, region, operation and arguments. A repeat has the same one.
    pub fingerprint: String,
    /// The keyed hash of the fingerprint and of all else that the card shows. An approval names it.
    /// Neither hash is an authority to send anything. Only the stored record is.
    pub digest: String,
    pub case: Arc<Case>,
    /// The agent key that last asked for it.
    pub key: String,
    pub harmless_to_repeat: bool,
    /// Set while it is held or authorized.
    pub expires: Option<Timestamp>,
    pub approvals: Vec<Approval>,
    /// The action that its approvals were given for, where AWS refused that one with no effect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_as: Option<ActionId>,
    /// Why it was not released, although it is approved and its agent asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stuck: Option<String>,
    /// What is no longer as its earlier cards showed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
    /// Of what it deletes, where an approver has asked for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backups: Vec<AwsBackup>,
    pub earlier: Vec<Earlier>,
    /// The same SDK call's earlier attempts with no known outcome, if it is harmless to repeat. Its success is theirs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) unknown_attempts: Vec<ActionId>,
    /// Repeats can find it by its fingerprint.
    pub(super) findable: bool,
    /// What its agent's usage includes for it.
    #[serde(default, skip_serializing_if = "Usage::is_none")]
    pub(super) counted: Usage,
    /// The size of its row in `SECRETS`.
    #[serde(default)]
    pub(super) secret_bytes: i64,
    pub flight: Option<Flight>,
}

/// What the actions that wait for a person or a repeat take of their agent's share of the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub holds: i64,
    pub unknowns: i64,
    pub bytes: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub operator: String,
    pub time: Timestamp,
    /// It was given by breaking the glass.
    pub emergency: bool,
    /// Why the glass was broken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Another attempt by the same agent at the same operation and targets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Earlier {
    pub action: ActionId,
    pub state: State,
}

/// A release, and what must be given back if it turns out that nothing happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Flight {
    pub node: String,
    pub sent: Timestamp,
    /// The SDK's id for the call, which its retries share.
    pub invocation: Option<String>,
    pub grant: Option<ActionId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanUse>,
    /// The action that it takes a backup for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup_for: Option<ActionId>,
    /// The client hung up before the answer.
    pub abandoned: bool,
    #[serde(default)]
    pub keeps: Keeps,
}

/// What is kept of a call for the list of changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Keeps {
    #[default]
    Nothing,
    Count,
    Record,
}

/// The plan that released a call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanUse {
    pub plan: ActionId,
    /// Which of its calls this is. A read of what it made is none of them.
    pub call: Option<usize>,
    /// Its step can be used again already, though its outcome is not known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_given_back: bool,
}

/// What an agent is told in place of AWS's answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub code: Code,
    pub action: ActionId,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    Held,
    Denied,
    Unknown,
    AlreadyDone,
    Stopped,
    /// Malformed, ambiguous or over a limit.
    Refused,
    /// Nothing was sent, or nothing changed.
    Unavailable,
}

pub fn as_caller(operator: &str) -> String {
    [OPERATOR, operator].concat()
}

impl Case {
    /// With its secrets masked. `None` if the catalog no longer has the operation.
    pub fn call(&self) -> Option<Call> {
        Some(Call {
            op: catalog::operation(&self.operation)?,
            region: self.region.clone(),
            params: self.params.parse().ok()?,
            unknown: self.unknown_members.clone(),
            payload: self.payload.clone(),
        })
    }

    /// What the rules were asked, about `call`.
    pub fn question<'a>(&'a self, call: &'a Call) -> Question<'a> {
        let (facts, history) = (self.facts.as_ref(), self.history.as_ref());
        let (Party { agent, account, account_name }, production) = (self.party(), self.production);
        Question { agent, account, account_name, production, call, classes: self.classes, facts, history }
    }

    pub fn party(&self) -> Party<'_> {
        Party { agent: &self.agent, account: &self.account, account_name: &self.account_name }
    }

    pub fn is_plan(&self) -> bool {
        self.operation == PLAN || self.operation == UNDO
    }

    pub fn is_by_operator(&self) -> bool {
        self.agent.starts_with(OPERATOR)
    }

    pub fn steps(&self) -> &[ShownStep] {
        self.facts.as_ref().map_or(&[], |facts| &facts.steps)
    }

    pub fn targets(&self) -> &[Target] {
        self.facts.as_ref().map_or(&[], |facts| &facts.targets)
    }

    /// The names of the targets that it acts on.
    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        self.targets().iter().filter(|target| target.role == Role::Subject).map(|target| target.name.as_str())
    }

    /// Its subjects in a few words.
    pub fn subjects_in_brief(&self) -> Option<String> {
        let first = self.subjects().next()?;
        Some(match self.subjects().count() - 1 {
            0 => first.to_owned(),
            more => format!("{first} and {more} more"),
        })
    }

    pub(super) fn shows_change_set(&self) -> bool {
        self.facts.iter().flat_map(|facts| &facts.inspection).any(Inspection::shows_change_set)
    }

    /// Some lookup failed, and another may not.
    pub fn lacks_facts(&self) -> bool {
        let has_failed = |it: &Target| matches!(it.fact, Fact::Failed(_)) || it.why_own_tags_are_unread().is_some();
        let is_unread = self.facts.as_ref().and_then(|facts| facts.reversal.as_ref()).is_some_and(|it| it.unread);
        self.decision.awaits_facts || is_unread || self.targets().iter().any(has_failed)
    }
}

impl Approval {
    /// The log has all of a longer one.
    const REASON_BYTES: usize = 2000;

    /// `emergency` is the reason for breaking the glass.
    pub(super) fn new(operator: String, time: Timestamp, emergency: Option<&str>) -> Self {
        let reason = emergency.map(|reason| crate::text::clipped(reason, Self::REASON_BYTES).into());
        Self { operator, time, emergency: emergency.is_some(), reason }
    }
}

impl Usage {
    #[must_use]
    pub fn plus(self, other: Self, times: i64) -> Self {
        let sum = |one: i64, other: i64| one.saturating_add(other.saturating_mul(times));
        Self {
            holds: sum(self.holds, other.holds),
            unknowns: sum(self.unknowns, other.unknowns),
            bytes: sum(self.bytes, other.bytes),
        }
    }

    fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

impl Action {
    /// One that has been judged, and has no line yet.
    pub(super) fn new(id: ActionId, fingerprint: String, case: Arc<Case>) -> Self {
        Self {
            id,
            state: State::Evaluated,
            fingerprint,
            digest: String::new(),
            case,
            key: String::new(),
            harmless_to_repeat: false,
            expires: None,
            approvals: Vec::new(),
            approved_as: None,
            stuck: None,
            changed: Vec::new(),
            backups: Vec::new(),
            earlier: Vec::new(),
            unknown_attempts: Vec::new(),
            findable: false,
            counted: Usage::default(),
            secret_bytes: 0,
            flight: None,
        }
    }

    /// Its share of the store, while it waits.
    pub fn stored_bytes(&self) -> usize {
        self.counted.bytes.try_into().unwrap_or_default()
    }

    pub fn notice(&self, code: Code, reason: impl Into<String>) -> Notice {
        Notice { code, action: self.id, reason: reason.into() }
    }

    /// Two operators have broken the glass.
    pub fn is_emergency(&self) -> bool {
        self.approvals.iter().filter(|approval| approval.emergency).count() >= 2
    }

    pub fn is_approved(&self) -> bool {
        let ordinary = self.approvals.iter().filter(|approval| !approval.emergency).count();
        self.is_emergency() || ordinary >= usize::from(self.case.decision.approvers.max(1))
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }
}
