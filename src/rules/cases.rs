//! A call as one case for each class and target, with the rules that may match it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::condition::{Gap, Truth};
use super::inputs::Input;
use super::load::PROTECTION;
use super::memo::{Key, Matches, Memo};
use super::rule::Rule;
use super::scene::{Scene, Setting, Values};
use super::slice::Slice;
use super::view::View;
use super::{Question, kinds};
use crate::catalog::{Class, Classes};
use crate::facts::{Role, Target};
use crate::findings::Finding;

pub(super) struct Case<'a> {
    pub class: Class,
    /// `None` where the call has no subject, or may have one that is not listed.
    pub target: Option<&'a Target>,
    /// The call is a change that only reads this target.
    pub is_source: bool,
    pub matches: Matches,
}

pub(super) fn of<'a>(
    slice: &'a Slice,
    question: &'a Question<'a>,
    findings: &[Finding],
    values: Values,
) -> Vec<Case<'a>> {
    let mut matcher =
        Matcher { slice, question, findings, values, setting: OnceCell::new(), candidates: BTreeMap::new() };
    let call = (values == Values::Clear).then(|| Key::of_call(slice, question, findings)).flatten();
    // Where other calls' answers will not do, targets that look alike are still evaluated once.
    let own = call.is_none().then(Memo::default);
    let (memo, call) = (own.as_ref().unwrap_or(&slice.memo), call.unwrap_or_default());
    let mut cases = Vec::new();
    let mut add = |classes: Classes, target, is_source, view: View<'a>| {
        let case = |class: Class| {
            let matches = match call.and(&(class.name(), &view)) {
                Some(key) => memo.get_or(key, || matcher.matches(class, &view)),
                None => matcher.matches(class, &view),
            };
            Case { class, target, is_source, matches }
        };
        cases.extend(classes.iter().map(case));
    };

    let mut has_subject = false;
    for target in question.facts.iter().flat_map(|facts| &facts.targets) {
        let is_source = target.role == Role::Source && question.classes.is_change();
        let classes = if is_source { source_classes(question.classes, target) } else { question.classes };
        has_subject |= !is_source;
        add(classes, Some(target), is_source, View::of(target, &slice.inputs, question));
    }
    match question.facts {
        None => add(question.classes, None, false, View::unknown(Gap::Unread)),
        Some(facts) if facts.guessed => add(question.classes, None, false, View::unknown(Gap::Unchecked)),
        Some(_) if !has_subject => add(question.classes, None, false, View::default()),
        Some(_) => {}
    }
    cases
}

/// A copy of a secret is a read of that secret.
fn source_classes(call: Classes, source: &Target) -> Classes {
    let classes = Classes::default().with(kinds::source_class(&source.kind));
    if call.contains(Class::ReadSecret) { classes.with(Class::ReadSecret) } else { classes }
}

struct Matcher<'a, 'f> {
    slice: &'a Slice,
    question: &'a Question<'a>,
    findings: &'f [Finding],
    values: Values,
    setting: OnceCell<Setting<'a>>,
    /// The rules that the call itself does not rule out.
    candidates: BTreeMap<Class, Vec<(&'a Arc<Rule>, Truth)>>,
}

impl Matcher<'_, '_> {
    fn matches(&mut self, class: Class, view: &View<'_>) -> Matches {
        let Self { slice, question, findings, values, .. } = *self;
        let setting = self.setting.get_or_init(|| Setting::new(slice, question, findings, values));
        let candidates = self.candidates.entry(class).or_insert_with(|| {
            let any_target = View::unknown(Gap::Unread);
            let scene = Scene::new(setting, class, &any_target);
            slice.rules(class).iter().map(|rule| (rule, scene.truth(rule))).filter(may_match).collect()
        });
        let scene = Scene::new(setting, class, view);
        let believed = view.believed();
        let believed = believed.as_ref().map(|view| Scene::new(setting, class, view));
        // What is guessed can make a rule bite, and can never excuse the call from it.
        let bites = |rule: &Rule| rule.restricts() && believed.as_ref().is_some_and(|it| it.truth(rule) == Truth::Yes);
        let for_target = |rule: &Rule| match scene.truth(rule) {
            Truth::Unknown(Gap::Unchecked | Gap::Failed) if bites(rule) => Truth::Yes,
            // Before there was a gateway, nothing was tagged for its protection.
            Truth::Unknown(Gap::Unread) if values == Values::Partial && rule.id == PROTECTION => Truth::No,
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
