//! A call as one evaluation for each class and target, with the rules that may match it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::cedar_request::{CallContext, CedarRequest};
use super::memo::{Key, Matches, Memo};
use super::resource_types;
use super::slice::Slice;
use super::target_view::TargetView;
use crate::catalog::{Class, Classes};
use crate::facts::{Role, Target};
use crate::findings::Finding;
use crate::rules::implied::ImpliedCall;
use crate::rules::language::condition::{Gap, Truth};
use crate::rules::language::inputs::Input;
use crate::rules::language::rule::{PROTECTION, Rule};
use crate::rules::question::{Completeness, Question};

pub struct Evaluation<'a> {
    pub class: Class,
    /// `None` where the call has no subject, or may have one that is not listed.
    pub target: Option<&'a Target>,
    /// The call is a change that only reads this target.
    pub is_source: bool,
    pub matches: Matches,
    /// It is of a call that this one has the effect of, and can only make the verdict stricter.
    pub through: Option<&'a ImpliedCall<'a>>,
}

pub fn of<'a>(
    slice: &'a Slice,
    question: &'a Question<'a>,
    findings: &[Finding],
    completeness: Completeness,
) -> Vec<Evaluation<'a>> {
    let mut matcher =
        Matcher { slice, question, findings, completeness, call_context: OnceCell::new(), candidates: BTreeMap::new() };
    let call = (completeness == Completeness::Clear)
        .then(|| Key::of_call(&slice.wanted, &slice.inputs, question, findings))
        .flatten();
    // Where other calls' answers will not do, targets that look alike are still evaluated once.
    let own = call.is_none().then(Memo::default);
    let (memo, call) = (own.as_ref().unwrap_or(&slice.memo), call.unwrap_or_default());
    let mut evaluations = Vec::new();
    let mut add = |classes: Classes, target, is_source: bool, view: TargetView<'a>| {
        let view = view.in_production_if(question.production && !is_source);
        let evaluation = |class: Class| {
            let matches = match call.and(&(class.name(), &view)) {
                Some(key) => memo.get_or(key, || matcher.matches(class, &view)),
                None => matcher.matches(class, &view),
            };
            Evaluation { class, target, is_source, matches, through: None }
        };
        evaluations.extend(classes.iter().map(evaluation));
    };

    let mut has_subject = false;
    for target in question.facts.iter().flat_map(|facts| &facts.targets) {
        let is_source = target.role == Role::Source && question.classes.is_change();
        let classes = if is_source { source_classes(question.classes, target) } else { question.classes };
        has_subject |= !is_source;
        add(classes, Some(target), is_source, TargetView::of(target, &slice.inputs, question));
    }
    match question.facts {
        None => add(question.classes, None, false, TargetView::unknown(Gap::Unread)),
        Some(facts) if facts.guessed => add(question.classes, None, false, TargetView::unknown(Gap::Unchecked)),
        Some(_) if !has_subject => add(question.classes, None, false, TargetView::none(&slice.inputs, question)),
        Some(_) => {}
    }
    evaluations
}

/// A copy of a secret is a read of that secret.
fn source_classes(call: Classes, source: &Target) -> Classes {
    let classes = Classes::default().with(resource_types::source_class(&source.kind));
    if call.contains(Class::ReadSecret) { classes.with(Class::ReadSecret) } else { classes }
}

struct Matcher<'a, 'f> {
    slice: &'a Slice,
    question: &'a Question<'a>,
    findings: &'f [Finding],
    completeness: Completeness,
    call_context: OnceCell<CallContext<'a>>,
    /// The rules that the call itself does not rule out.
    candidates: BTreeMap<Class, Vec<(&'a Arc<Rule>, Truth)>>,
}

impl Matcher<'_, '_> {
    fn matches(&mut self, class: Class, view: &TargetView<'_>) -> Matches {
        let Self { slice, question, findings, completeness, .. } = *self;
        let call_context = self
            .call_context
            .get_or_init(|| CallContext::new(&slice.wanted, &slice.inputs, question, findings, completeness));
        let candidates = self.candidates.entry(class).or_insert_with(|| {
            let any_target = TargetView::unknown(Gap::Unread);
            let request = CedarRequest::new(call_context, class, &any_target);
            slice.rules(class).iter().map(|rule| (rule, request.truth(rule))).filter(may_match).collect()
        });
        let request = CedarRequest::new(call_context, class, view);
        let believed = view.believed();
        let believed = believed.as_ref().map(|view| CedarRequest::new(call_context, class, view));
        // What is guessed can make a rule apply, and can never excuse the call from it.
        let applies =
            |rule: &Rule| rule.restricts() && believed.as_ref().is_some_and(|it| it.truth(rule) == Truth::Yes);
        let for_target = |rule: &Rule| match request.truth(rule) {
            Truth::No | Truth::Unknown(Gap::Unchecked | Gap::Failed) if applies(rule) => Truth::Yes,
            // Before there was a gateway, nothing was tagged for its protection.
            Truth::Unknown(Gap::Unread) if completeness == Completeness::Partial && rule.id == PROTECTION => Truth::No,
            truth => truth,
        };
        let settle = |&(rule, truth): &(&Arc<Rule>, Truth)| {
            (rule.clone(), if rule.inputs.iter().any(Input::is_about_target) { for_target(rule) } else { truth })
        };
        candidates.iter().map(settle).filter(may_match).collect()
    }
}

fn may_match<R>((_, truth): &(R, Truth)) -> bool {
    *truth != Truth::No
}
