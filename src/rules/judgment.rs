//! The assessor's judgment of one call, and what it does to a decision. It holds no argument, key or raw error.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::decision::{Decision, Verdict};
use crate::findings::Finding;

/// The name of the finding that an enforced judgment adds. No rule can accept it.
const FINDING: &str = "assessor";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgment {
    pub purpose: String,
    pub version: u32,
    pub mode: Mode,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub elapsed_ms: u64,
    /// `permit` or `hold`.
    pub recommendation: Verdict,
    /// For `harm`, the probability that it is serious or worse. For the other questions, that of a yes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub answers: BTreeMap<String, f64>,
    /// It was made for an earlier attempt, and the model was not asked again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reused: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Off,
    Shadow,
    Enforce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Decided,
    /// No answer reached the threshold, but one came near it.
    Inconclusive,
    Error,
    /// The gateway began to shut down.
    Cancelled,
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Reason {
    Timeout,
    Overloaded,
    CallOrResponseError,
    InputTooLarge,
}

impl Judgment {
    /// All that a judgment can do: in enforce, make the call wait for a person. The agent is not told which answer did.
    pub fn tighten(&self, decision: &mut Decision) {
        if self.mode != Mode::Enforce || self.recommendation == Verdict::Permit || decision.verdict == Verdict::Deny {
            return;
        }
        let detail = "the assessor did not clear it";
        decision.reason = format!("{} The assessor asks for a person.", decision.reason).trim_start().to_owned();
        decision.findings.push(Finding { name: FINDING.into(), detail: detail.into(), accepted: false });
        (decision.verdict, decision.grantable) = (Verdict::Hold, false);
    }

    /// For a card.
    pub fn rows(&self) -> Vec<String> {
        let opinion = match (self.status, self.reason) {
            (Status::Decided, _) if self.recommendation == Verdict::Permit => "a model saw no concern",
            (Status::Decided, _) => "a model flagged it",
            (Status::Inconclusive, _) => "a model was unsure",
            (_, Some(Reason::Timeout)) => "no judgment: the model was too slow",
            (_, Some(Reason::Overloaded)) => "no judgment: the model was overloaded",
            (_, Some(Reason::InputTooLarge)) => "no judgment: the call is too large",
            _ => "no judgment: the model gave no usable answer",
        };
        let answers = self.answers.iter().map(|(question, yes)| format!("{question} {:.0}%", yes * 100.0));
        std::iter::once(opinion.to_owned()).chain(answers).collect()
    }
}
