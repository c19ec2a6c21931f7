//! What a grant releases only by name, however wide its permits are.

use crate::catalog::Class;
use crate::facts::{Mark, Role, Target};
use crate::recipes;
use crate::rules::language::action_name::ActionName;
use crate::rules::language::inputs::Input;
use crate::rules::language::rule::Rule;
use crate::rules::question::Question;

/// Heads the text of a grant that has a permit for any resource.
pub const NOTICE: &str = "\
// Only a permit that names the resource releases a change to something in production, or the
// destruction of a database, table, bucket, volume, file system, stream or key.
";

pub fn must_be_named(question: &Question, target: &Target) -> bool {
    let is_changed = question.classes.is_change() && target.role == Role::Subject;
    is_changed
        && (question.production || target.has(Mark::Production) == Some(true) || destroys_store(question, target))
}

/// A change with no target that is known, such as to a setting of a production account, is named by its operation.
pub fn may_have_no_target(question: &Question, permit: &Rule) -> bool {
    let is_own = |action: &ActionName| matches!(action, ActionName::Operation(id) if id == question.call.op.id());
    !(question.production && question.classes.is_change()) || permit.actions.iter().any(is_own)
}

pub fn destroys_store(question: &Question, target: &Target) -> bool {
    question.classes.contains(Class::Destroy) && recipes::may_destroy_store(question.call.op, &target.kind)
}

/// Every version has written a test of a name only from the card, and only to narrow the permit. The lock table of a
/// Terraform state, and the CDK's roles, are named by the parameter.
pub fn names_its_resources(permit: &Rule) -> bool {
    permit.inputs.iter().any(|input| match input {
        Input::Name => true,
        Input::Param(path) => path == &["TableName"] || path == &["RoleArn"],
        _ => false,
    })
}
