//! Whether the roles that a call passes are its agent's own.

use super::param_checks;
use crate::facts::Target;
use crate::findings::Risk;
use crate::rules::question::Question;
use crate::value::Value;

const ROLE_TYPES: [&str; 2] = ["iam:role", "iam:instance-profile"];

/// Each must be among the call's targets, under the very name or ARN that the call gives.
pub fn passes_only_own(question: &Question) -> bool {
    let Some(facts) = question.facts else { return false };
    let roles = || facts.targets.iter().filter(|target| ROLE_TYPES.contains(&target.kind.as_str()));
    let is_own = |given: &Value| {
        let is_it = |role: &&Target| *given == *role.arn || *given == *role.name;
        roles().any(|role| is_it(&role)) && roles().filter(is_it).all(|role| role.is_created_by(question.agent))
    };
    // An instance profile is a structure that has its name or its ARN.
    let is_own = |given: &Value| given.as_object().map_or_else(|| is_own(given), |named| named.values().all(is_own));
    let in_template = facts.inspection.iter().flat_map(|it| &it.findings).any(|found| found.is(Risk::PassesRole));
    let passed = param_checks::passed_roles(question.call, question.account);
    !in_template && facts.drafted_roles.is_empty() && !passed.is_empty() && passed.iter().all(is_own)
}
