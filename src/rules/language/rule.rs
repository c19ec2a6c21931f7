//! One rule: its annotations and its scope.

use std::collections::BTreeSet;

use cedar_policy::pst::{self, ActionConstraint, EntityOrSlot, PrincipalConstraint, ResourceConstraint};
use jiff::{SignedDuration, Span, SpanRelativeTo};

use super::action_name::ActionName;
use super::condition::{Condition, Tests};
use super::error::Fault;
use super::inputs::{Input, risk_named};
use crate::catalog::{Class, Op};
use crate::findings::Risk;

#[derive(Debug)]
pub struct Rule {
    pub id: String,
    pub kind: RuleKind,
    /// The text of `@hold`.
    pub message: String,
    pub confirm: bool,
    pub approvers: u8,
    pub shadow: bool,
    /// A limit and its window, which all agents and accounts share. Below it, the rule neither permits nor holds.
    pub after: Option<(u64, SignedDuration)>,
    pub accept: Vec<Risk>,
    pub unscreen: bool,
    /// Another rule reads this one's history by resource, so its targets must be looked up.
    pub remembers_targets: bool,
    /// `None` is every agent.
    pub agent: Option<String>,
    /// Empty is every action.
    pub actions: Vec<ActionName>,
    pub condition: Condition,
    pub inputs: BTreeSet<Input>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleKind {
    Forbid,
    Hold,
    Permit,
    Otherwise,
    /// Decides nothing. Other rules can read when a matching call last got this far.
    Remember(RememberOn),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RememberOn {
    Released,
    /// AWS accepted the call. What that started, such as a snapshot, may still be in progress.
    Succeeded,
}

const ANNOTATIONS: [&str; 10] =
    ["id", "hold", "otherwise", "confirm", "approvers", "shadow", "after", "accept", "unscreen", "remember"];

/// Annotations that take no value. `@shadow("false")` must not quietly mean `@shadow`.
const FLAGS: [&str; 4] = ["otherwise", "confirm", "shadow", "unscreen"];

impl Rule {
    pub fn new(policy: &pst::Template, tests: &mut Tests) -> Result<Self, Fault> {
        let note = |name: &str| policy.annotations.get(name).map(|value| value.trim());
        let id = note("id").filter(|id| !id.is_empty());
        let id = id.ok_or_else(|| Fault::new("", "every rule needs an id, such as @id(\"read-freely\")"))?;
        let kind = kind(policy)?;
        if policy.resource != ResourceConstraint::Any {
            return Err(Fault::new("resource", "test `resource.arn`, `.type`, `.name` or a tag in a `when` clause"));
        }
        let condition = Condition::of(policy.clauses(), tests)?;
        if kind == RuleKind::Permit {
            condition.refuse_loose_sets(Some(true))?;
        }
        Ok(Self {
            id: id.to_owned(),
            kind,
            message: note("hold").unwrap_or_default().to_owned(),
            confirm: note("confirm").is_some(),
            approvers: note("approvers").map_or(Ok(1), approvers)?,
            shadow: note("shadow").is_some(),
            after: note("after").map(after).transpose()?,
            accept: note("accept").map_or(Ok(Vec::new()), |names| names.split(',').map(risk_named).collect())?,
            unscreen: note("unscreen").is_some(),
            remembers_targets: false,
            agent: agent(&policy.principal)?,
            actions: actions(&policy.action)?,
            inputs: condition.inputs(),
            condition,
        })
    }

    pub fn applies(&self, agent: &str, op: Op, class: Class) -> bool {
        self.agent.as_ref().is_none_or(|named| named == agent) && self.selects(op, class)
    }

    pub fn selects(&self, op: Op, class: Class) -> bool {
        self.actions.is_empty() || self.actions.iter().any(|named| named.selects(op, class))
    }

    /// The operations and services that it names, in its scope or in a test.
    pub fn named_calls(&self) -> impl Iterator<Item = &ActionName> {
        let tested = self.inputs.iter().filter_map(|input| match input {
            Input::Action(named) => Some(named),
            _ => None,
        });
        let is_call = |named: &&ActionName| matches!(named, ActionName::Operation(_) | ActionName::Service(_));
        self.actions.iter().chain(tested).filter(is_call)
    }

    /// Whether it applies to calls that have the effect of those that it names. What lets a call through does not.
    pub fn follows_effects(&self) -> bool {
        (self.restricts() || self.kind == RuleKind::Otherwise) && self.named_calls().next().is_some()
    }

    /// It can only make a verdict stricter, so doubt counts as a match.
    pub fn restricts(&self) -> bool {
        matches!(self.kind, RuleKind::Forbid | RuleKind::Hold)
    }
}

/// A time above zero, such as `90m` or `7d`.
pub fn duration(text: &str) -> Option<SignedDuration> {
    let duration = text.trim().parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    duration.is_positive().then_some(duration)
}

/// Also refuses any annotation that would do nothing on a rule of this kind.
fn kind(policy: &pst::Template) -> Result<RuleKind, Fault> {
    let notes = &policy.annotations;
    let (kind, called, allowed): (_, _, &[&str]) = match notes.get("remember").map(|moment| moment.trim()) {
        _ if policy.effect == pst::Effect::Forbid => (RuleKind::Forbid, "a forbid", &["shadow", "after"]),
        Some("released") => (RuleKind::Remember(RememberOn::Released), "a @remember rule", &["remember"]),
        Some("succeeded") => (RuleKind::Remember(RememberOn::Succeeded), "a @remember rule", &["remember"]),
        Some(_) => return Err(Fault::new("@remember", "@remember takes \"released\" or \"succeeded\"")),
        None if !notes.contains_key("hold") => {
            (RuleKind::Permit, "a permit without @hold", &["shadow", "accept", "unscreen"])
        }
        None if notes.contains_key("otherwise") => {
            let allowed = &["hold", "otherwise", "confirm", "approvers", "shadow", "accept"];
            (RuleKind::Otherwise, "an @otherwise hold", allowed)
        }
        None if notes.contains_key("after") => {
            (RuleKind::Hold, "an @after hold", &["hold", "confirm", "approvers", "shadow", "after"])
        }
        None => (RuleKind::Hold, "a hold", &["hold", "confirm", "approvers", "shadow", "accept"]),
    };
    for (name, value) in notes.iter().filter(|(name, _)| *name != "id") {
        let problem = if !ANNOTATIONS.contains(&name.as_str()) {
            format!("unknown annotation @{name}; there are @{}", ANNOTATIONS.join(", @"))
        } else if !allowed.contains(&name.as_str()) {
            format!("@{name} has no meaning on {called}")
        } else if FLAGS.contains(&name.as_str()) && !value.is_empty() {
            format!("@{name} takes no value")
        } else {
            continue;
        };
        return Err(Fault::new(format!("@{name}"), problem));
    }
    Ok(kind)
}

fn approvers(count: &str) -> Result<u8, Fault> {
    let count = count.parse().ok().filter(|count| *count > 0);
    count.ok_or_else(|| Fault::new("@approvers", "@approvers takes a number of people, such as \"2\""))
}

fn after(budget: &str) -> Result<(u64, SignedDuration), Fault> {
    let parse = || {
        let (limit, window) = budget.split_once('/')?;
        Some((limit.trim().parse().ok()?, duration(window)?))
    };
    parse().ok_or_else(|| Fault::new("@after", "@after takes a count and a window, such as \"5/1h\" or \"100/7d\""))
}

fn agent(scope: &PrincipalConstraint) -> Result<Option<String>, Fault> {
    match scope {
        PrincipalConstraint::Any => Ok(None),
        PrincipalConstraint::Is(kind) if kind.to_string() == "Agent" => Ok(None),
        PrincipalConstraint::Eq(EntityOrSlot::Entity(uid)) | PrincipalConstraint::In(EntityOrSlot::Entity(uid))
            if uid.ty.to_string() == "Agent" =>
        {
            Ok(Some(uid.eid.to_string()))
        }
        _ => Err(Fault::new("principal", "a principal is an agent: write `principal == Agent::\"name\"`")),
    }
}

fn actions(scope: &ActionConstraint) -> Result<Vec<ActionName>, Fault> {
    match scope {
        ActionConstraint::Any => Ok(Vec::new()),
        ActionConstraint::Eq(uid) => Ok(vec![ActionName::parse_exact(uid)?]),
        ActionConstraint::In(uids) if uids.is_empty() => Err(Fault::new("action", "the list of actions is empty")),
        ActionConstraint::In(uids) => uids.iter().map(ActionName::parse).collect(),
    }
}

/// The id under which decisions name the built-in protection.
pub const PROTECTION: &str = "countersign=protect";
