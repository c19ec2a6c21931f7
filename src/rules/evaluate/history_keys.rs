//! The keys under which the last match of a `@remember` rule is kept, by agent and by resource.

use std::collections::BTreeSet;

use serde_json::json;

use crate::facts::{Fact, Target};
use crate::rules::language::inputs::Input;
use crate::rules::question::Question;

pub fn keys(inputs: &BTreeSet<Input>, question: &Question) -> Vec<String> {
    let targets = question.facts.iter().flat_map(|facts| &facts.targets);
    let mut keys = Vec::new();
    for input in inputs {
        match input {
            Input::AgentHistory(rule) => keys.push(agent_key(rule, question)),
            Input::TargetHistory(rule) => keys.extend(targets.clone().filter_map(|it| target_key(rule, question, it))),
            _ => {}
        }
    }
    keys
}

pub fn agent_key(rule: &str, question: &Question) -> String {
    json!([rule, question.agent]).to_string()
}

/// Only a resource that was found has a history, and one made later under the same name does not inherit it.
pub fn target_key(rule: &str, question: &Question, target: &Target) -> Option<String> {
    let Fact::Found(resource) = &target.fact else { return None };
    // An ARN says itself whether the region matters.
    let region = if target.arn.is_empty() { question.call.region.as_str() } else { "" };
    Some(json!([rule, question.account, region, target.kind, target.name, target.arn, resource.identity]).to_string())
}
