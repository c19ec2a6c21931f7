//! What a person is asked where the gateway cannot tell whether a target is protected.

use super::risks;
use crate::catalog::Class;
use crate::facts::{Role, Target};
use crate::findings::Risk;
use crate::rules::decision::{Decision, Verdict};
use crate::rules::language::rule::PROTECTION;
use crate::rules::question::Question;

/// `decision` is not a denial, and has its budgets.
pub fn tighten(decision: &mut Decision, question: &Question) {
    let subjects = || question.facts.iter().flat_map(|it| &it.targets).filter(|it| it.role == Role::Subject);
    // A rule can accept that no recipe reads a target. It cannot accept that a lookup failed.
    let is_unread = subjects().any(|target: &Target| target.why_own_tags_are_unread().is_some());
    if is_unread {
        if decision.verdict == Verdict::Permit {
            decision.rules.clear();
        }
        if !decision.unchecked.iter().any(|rule| rule == PROTECTION) {
            decision.unchecked.push(PROTECTION.to_owned());
        }
        if !decision.findings.iter().any(|finding| finding.is(Risk::UncheckedTarget)) {
            decision.findings.push(risks::unchecked_target(question));
        }
        decision.verdict = Verdict::Hold;
    }
    let destroys = question.classes.contains(Class::Destroy);
    let is_in_doubt = decision.unchecked.iter().any(|rule| rule == PROTECTION);
    let name = || subjects().next().map_or(question.call.op.id(), |target| &target.name).to_owned();
    // A budget that is spent holds the call later, and must ask as much as any other hold.
    for budget in decision.budgets.iter_mut().filter(|it| is_in_doubt && destroys && it.verdict == Verdict::Hold) {
        budget.confirm.get_or_insert_with(name);
    }
    if decision.verdict != Verdict::Hold || !is_in_doubt || !(destroys || is_unread) {
        return;
    }
    decision.grantable = false;
    decision.reason = format!("Protection could not be checked. {}", decision.reason).trim_end().to_owned();
    if destroys {
        decision.confirm.get_or_insert_with(name);
    }
}
