//! What keeps `own` and `build` to the agent's own resources, beyond the test in their text.

use std::borrow::Cow;

use crate::catalog::Class;
use crate::facts::{Effect, Fact, Mark, Role, Target};
use crate::recipes;
use crate::rules::evaluate::resource_types;
use crate::rules::question::Question;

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
    if text.contains(BUILD) && !text.contains(&format!("\n{CLAUSE}")) {
        return format!("{NOTICE}{}", text.replace(BUILD, &format!("{BUILD}{CLAUSE}\n"))).into();
    }
    text.into()
}

/// Whether a change takes in something of another's without acting on it, so that no permit is asked about that.
pub fn takes_from_others(question: &Question) -> bool {
    let Some(facts) = question.facts.filter(|_| question.classes.is_change()) else { return false };
    let imports = |it: &crate::facts::Inspection| it.changes.iter().any(|change| change.effect == Effect::Import);
    let mut others = facts.targets.iter().filter(|it| it.role == Role::Source && !it.is_created_by(question.agent));
    let is_taken = |source: &Target| {
        let is_only_referred_to = || {
            let is_harmless = resource_types::source_class(&source.kind) == Class::Read;
            is_harmless && source.has(Mark::Production) != Some(true) && !matches!(source.fact, Fact::Failed(_))
        };
        recipes::copied_types(question.call, question.account).contains(&source.kind.as_str())
            || !(source.fact == Fact::Absent || recipes::is_catch_all(&source.kind) || is_only_referred_to())
    };
    facts.inspection.as_ref().is_some_and(|it| imports(it) || it.unlisted.is_some()) || others.any(is_taken)
}
