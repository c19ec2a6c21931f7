//! One step of a plan, as its card shows it.

use serde::{Deserialize, Serialize};

use super::inspection::Effect;
use crate::wire::Params;

/// In a call that is only planned, it stands for what an earlier step will make. Nothing of such a name is looked up.
pub const NEW: &str = "(new)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownStep {
    pub effect: Effect,
    /// The agent's name for it, which is not a fact.
    pub address: String,
    /// What the gateway found of what it acts on, and what is not covered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    pub calls: Vec<ShownCall>,
    /// Terraform's use of its state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_state: bool,
    /// It has calls that are not known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_gap: bool,
    /// An undo cannot take it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_left_out: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownCall {
    pub operation: String,
    pub region: String,
    /// Masked, with words for the values that are not known yet.
    pub params: Params,
    /// Those that it may have beside them.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub optional: Params,
    pub times: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_main: bool,
}

impl ShownStep {
    pub fn title(&self) -> String {
        let verb = match self.effect {
            _ if self.is_left_out => "LEFT OUT",
            Effect::Add | Effect::Import => "add",
            Effect::Change => "change",
            Effect::Delete => "DELETE",
            Effect::Replace | Effect::ChangeOrReplace => "REPLACE",
        };
        format!("{verb} {}", self.address)
    }
}

/// The titles of the steps that are not done. `is_done` takes the position of a call among those of all the steps.
pub fn undone(steps: &[ShownStep], is_done: impl Fn(usize) -> bool) -> Vec<String> {
    let mut start = 0;
    let left = steps.iter().filter(|step| {
        let calls = || step.calls.iter().zip(start..);
        let is_done = match calls().find(|(call, _)| call.is_main) {
            Some((_, at)) => is_done(at),
            None => step.calls.is_empty() && !step.has_gap || calls().any(|(_, at)| is_done(at)),
        };
        start += step.calls.len();
        !is_done
    });
    titles(left)
}

/// One for the two steps of a replacement, and none for the state.
pub fn titles<'a>(steps: impl IntoIterator<Item = &'a ShownStep>) -> Vec<String> {
    let mut titles: Vec<_> = steps.into_iter().filter(|step| !step.is_state).map(ShownStep::title).collect();
    titles.dedup();
    titles
}
