//! What keeps `own` and `build` to the agent's own resources, beyond the test in their text.

use std::borrow::Cow;
use std::cell::LazyCell;

use crate::catalog::Arn;
use crate::facts::{Change, Effect, Fact, Inspection, Mark, Role, Target};
use crate::rules::evaluate::resource_types;
use crate::rules::question::Question;
use crate::{recipes, stacks};

pub const CLAUSE: &str = "when { resource.createdBy == principal.name || resource.new }";

/// Heads the text of such a grant.
pub const NOTICE: &str = "\
// What the agent creates under this grant counts as named. It may pass a role that it created. Of
// others' resources it may copy none, and refer only to networks, images, keys and settings outside production.
";

/// The head of each permit of a `build` grant.
const BUILD: &str = r#"[Action::"read", Action::"read-secret", Action::"write", Action::"permissions", Action::"execute"],
    resource
)
"#;

/// The text of a stored grant as it is enforced. Earlier versions wrote `build` for any resource.
pub fn confined(text: &str) -> Cow<'_, str> {
    if text.contains(BUILD) && !is_confined(text) {
        return format!("{NOTICE}{}", text.replace(BUILD, &format!("{BUILD}{CLAUSE}\n"))).into();
    }
    text.into()
}

/// Text from an agent stays within one line, so it cannot pass for this.
pub fn is_confined(text: &str) -> bool {
    text.lines().any(|line| line.starts_with(CLAUSE))
}

/// Whether a change takes in something of another's without acting on it, so that no permit is asked about that.
pub fn takes_from_others(question: &Question) -> bool {
    let Some(facts) = question.facts.filter(|_| question.classes.is_change()) else { return false };
    let mut others = facts.targets.iter().filter(|it| it.role == Role::Source && !it.is_created_by(question.agent));
    let copied = LazyCell::new(|| recipes::copied_types(question.call, question.account));
    let is_taken = |source: &Target| {
        let is_harmless = source.fact == Fact::Absent || resource_types::is_shared(&source.kind);
        let is_free_to_use = is_harmless && source.has(Mark::Production) == Some(false);
        !is_free_to_use || is_abroad(source, question.account) || copied.contains(&source.kind.as_str())
    };
    facts.inspection.as_ref().is_some_and(reaches_outside) || others.any(is_taken)
}

/// What AWS provides, such as a managed policy, is in no account or in `aws`.
fn is_abroad(source: &Target, account: &str) -> bool {
    Arn::parse(&source.arn).is_some_and(|arn| !["", "aws", account].contains(&arn.account))
}

/// A member that is neither a resource with a recipe nor attached to one may be a setting of the whole account.
fn reaches_outside(inspection: &Inspection) -> bool {
    let is_traced = |kind: &str| recipes::reads_cloudformation_type(kind) || stacks::is_attached_or_reviewed(kind);
    let is_outside = |change: &Change| change.effect == Effect::Import || !is_traced(&change.kind);
    inspection.reaches_outside || inspection.unlisted.is_some() || inspection.changes.iter().any(is_outside)
}
