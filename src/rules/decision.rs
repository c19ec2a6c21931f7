//! What the rules say about one call.

use std::sync::Arc;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::language::rule::PROTECTION;
use crate::catalog::Classes;
use crate::findings::Finding;

/// Ordered from the most lenient. Verdicts combine only by taking the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Permit,
    Hold,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub verdict: Verdict,
    /// The ids of the rules that gave the verdict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: Vec<String>,
    /// Why it is held or denied, in words for the agent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub findings: Vec<Finding>,
    /// The forbids that could not be checked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unchecked: Vec<String>,
    /// A forbid depends on a lookup that failed. Nothing may release the call until it is decided again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaits_facts: bool,
    /// What an approver must type.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confirm: Option<String>,
    /// How many people must approve, if it is held.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub approvers: u8,
    /// Only `@otherwise` rules hold it, so a grant may release it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grantable: bool,
    /// Its one finding is that it passes a role that its agent made. Only a grant over the agent's own things covers it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub passes_own_role: bool,
    /// The classes that a grant has to cover.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: Classes,
    /// The answer goes to the agent with its secrets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unscreen: bool,
    /// It is a read of settings that is held because its client needs their secrets. Only a grant that unscreens covers it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reads_back: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shadow: Vec<Shadowed>,
    /// To be counted and charged when the call is released.
    #[serde(default, skip_serializing_if = "is_default")]
    pub budgets: Vec<Budget>,
    /// History keys to stamp with the time of release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remember_released: Vec<String>,
    /// History keys to stamp with the time of success.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remember_succeeded: Vec<String>,
}

/// A shadow rule, and the other verdict that it would have led to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shadowed {
    pub rule: String,
    pub verdict: Verdict,
}

/// An `@after` rule that matches the call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub rule: String,
    pub limit: u64,
    pub window: SignedDuration,
    /// How many of this call's targets match. At least one.
    pub count: u64,
    /// What becomes of a call that would go over the limit.
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shadow: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) confirm: Option<String>,
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub(super) approvers: u8,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Permit => "permit",
            Self::Hold => "hold",
            Self::Deny => "deny",
        }
    }
}

impl Decision {
    /// For a read of these classes that was judged as a `read-secret` on its client's word that it keeps state. Any
    /// agent can say that, so it takes a person, even where the rules would permit a `read-secret`.
    pub fn hold_read_back(&mut self, classes: Classes) {
        if self.verdict == Verdict::Permit {
            (self.verdict, self.grantable, self.rules) = (Verdict::Hold, true, Vec::new());
        }
        if self.verdict == Verdict::Hold {
            (self.held, self.reads_back) = (classes, true);
        }
    }

    /// A verdict with nothing attached.
    pub fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            rules: Vec::new(),
            reason: String::new(),
            findings: Vec::new(),
            unchecked: Vec::new(),
            awaits_facts: false,
            confirm: None,
            approvers: 1,
            grantable: false,
            passes_own_role: false,
            held: Classes::default(),
            unscreen: false,
            reads_back: false,
            shadow: Vec::new(),
            budgets: Vec::new(),
            remember_released: Vec::new(),
            remember_succeeded: Vec::new(),
        }
    }

    /// A target may be protected, and waiting for a lookup is not how this call will find out.
    pub fn leaves_protection_unchecked(&self) -> bool {
        !self.awaits_facts && self.unchecked.iter().any(|rule| rule == PROTECTION)
    }

    /// Permitted, with no budget to charge and nothing to remember.
    pub fn is_plain(&self) -> bool {
        self.verdict == Verdict::Permit
            && self.budgets.is_empty()
            && self.remember_released.is_empty()
            && self.remember_succeeded.is_empty()
    }

    /// The decision, given how much of each of its budgets is `spent` already.
    #[must_use]
    pub fn after_spending(self: Arc<Self>, spent: &[u64]) -> Arc<Self> {
        let over =
            self.budgets.iter().zip(spent).filter(|(budget, spent)| spent.saturating_add(budget.count) > budget.limit);
        over.fold(Arc::clone(&self), |decision, (budget, _)| Arc::new(decision.over_budget(budget)))
    }

    /// The decision once releasing the call would take `budget` over its limit.
    #[must_use]
    pub(super) fn over_budget(&self, budget: &Budget) -> Self {
        let mut decision = self.clone();
        if budget.shadow {
            if budget.verdict > self.verdict {
                decision.shadow.push(Shadowed { rule: budget.rule.clone(), verdict: budget.verdict });
            }
        } else if budget.verdict >= self.verdict {
            if budget.verdict > self.verdict {
                decision.rules.clear();
                decision.reason.clear();
            }
            let Budget { rule, limit, window, message, .. } = budget;
            let limit = format!("The rule `{rule}` allows {limit} in {window:#}, and this call would go over.");
            decision.reason = format!("{message} {limit} {}", decision.reason).trim().to_owned();
            decision.verdict = budget.verdict;
            decision.rules.push(rule.clone());
            decision.confirm = decision.confirm.or_else(|| budget.confirm.clone());
            decision.approvers = decision.approvers.max(budget.approvers);
            decision.grantable = false;
        }
        decision
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn one() -> u8 {
    1
}

fn is_one(count: &u8) -> bool {
    *count == 1
}
