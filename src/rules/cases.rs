//! A call as one case for each class and target, with the rules that may match it.

use std::collections::HashMap;
use std::rc::Rc;

use super::condition::{Gap, Truth};
use super::inputs::Input;
use super::load::PROTECTION;
use super::rule::Rule;
use super::scene::{Scene, Setting, Values};
use super::slice::Slice;
use super::view::View;
use super::{Question, kinds};
use crate::catalog::{Class, Classes};
use crate::dossier::{Role, Target};
use crate::findings::Finding;

pub(super) struct Case<'a> {
    pub class: Class,
    /// `None` where the call has no subject, or may have one that is not listed.
    pub target: Option<&'a Target>,
    /// The call is a change that only reads this target.
    pub is_source: bool,
    /// Every rule whose condition is not plainly false.
    pub matches: Matches<'a>,
}

type Matches<'a> = Rc<[(&'a Rule, Truth)]>;

pub(super) fn of<'a>(
    slice: &'a Slice,
    question: &'a Question<'a>,
    findings: &[Finding],
    values: Values,
) -> Vec<Case<'a>> {
    let setting = Setting::new(slice, question, findings, values);
    let mut matcher = Matcher { slice, setting, values, candidates: HashMap::new(), seen: HashMap::new() };
    let mut cases = Vec::new();
    let mut add = |classes: Classes, target, is_source, view: View<'a>| {
        let case = |class| Case { class, target, is_source, matches: matcher.matches(class, &view) };
        cases.extend(classes.iter().map(case));
    };

    let mut has_subject = false;
    for target in question.dossier.iter().flat_map(|dossier| &dossier.targets) {
        let is_source = target.role == Role::Source && question.classes.is_change();
        let classes = if is_source { source_classes(question.classes, target) } else { question.classes };
        has_subject |= !is_source;
        add(classes, Some(target), is_source, View::of(target, &slice.inputs, question));
    }
    match question.dossier {
        None => add(question.classes, None, false, View::unknown(Gap::Unread)),
        Some(dossier) if dossier.guessed => add(question.classes, None, false, View::unknown(Gap::Unchecked)),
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

struct Matcher<'a> {
    slice: &'a Slice,
    setting: Setting<'a>,
    values: Values,
    /// The rules that the call itself does not rule out.
    candidates: HashMap<Class, Vec<(&'a Rule, Truth)>>,
    seen: HashMap<(Class, View<'a>), Matches<'a>>,
}

impl<'a> Matcher<'a> {
    fn matches(&mut self, class: Class, view: &View<'a>) -> Matches<'a> {
        let Self { slice, setting, values, candidates, seen } = self;
        let may_match = |(_, truth): &(&Rule, Truth)| *truth != Truth::No;
        let candidates = candidates.entry(class).or_insert_with(|| {
            let any_target = View::unknown(Gap::Unread);
            let scene = Scene::new(setting, class, &any_target);
            slice.rules(class).iter().map(|rule| (rule.as_ref(), scene.truth(rule))).filter(may_match).collect()
        });
        let matches = seen.entry((class, view.clone())).or_insert_with(|| {
            let scene = Scene::new(setting, class, view);
            let believed = view.believed();
            let believed = believed.as_ref().map(|view| Scene::new(setting, class, view));
            // What is guessed can make a rule bite, and can never excuse the call from it.
            let bites =
                |rule: &Rule| rule.restricts() && believed.as_ref().is_some_and(|it| it.truth(rule) == Truth::Yes);
            let for_target = |rule: &Rule| match scene.truth(rule) {
                Truth::Unknown(Gap::Unchecked | Gap::Failed) if bites(rule) => Truth::Yes,
                // Before there was a gateway, nothing was tagged for its protection.
                Truth::Unknown(Gap::Unread) if *values == Values::Partial && rule.id == PROTECTION => Truth::No,
                truth => truth,
            };
            let settle = |&(rule, truth): &(&'a Rule, Truth)| {
                (rule, if rule.inputs.iter().any(Input::is_about_target) { for_target(rule) } else { truth })
            };
            candidates.iter().map(settle).filter(may_match).collect()
        });
        Rc::clone(matches)
    }
}
