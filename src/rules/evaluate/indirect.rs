//! The evaluations of the calls that a call implies, by the rules that name them.

use std::sync::Arc;

use super::cedar_request::{CallContext, CedarRequest};
use super::evaluations::Evaluation;
use super::memo::{Key, Matches, Memo};
use super::reach::NamingRules;
use super::target_view::TargetView;
use crate::catalog::Class;
use crate::facts::Role;
use crate::findings::Finding;
use crate::rules::implied::{ImpliedCall, UnseenTarget};
use crate::rules::language::condition::{Gap, Truth};
use crate::rules::language::rule::Rule;
use crate::rules::question::{Completeness, Question};

pub fn of<'a>(
    implied: &'a [(ImpliedCall<'a>, Arc<NamingRules>)],
    question: &Question,
    findings: &[Finding],
    completeness: Completeness,
) -> Vec<Evaluation<'a>> {
    let mut evaluations = Vec::new();
    if implied.is_empty() {
        return evaluations;
    }
    // Items that look alike to the rules are evaluated once.
    let memo = Memo::default();
    for (through, naming) in implied {
        let ImpliedCall { call, unknown, gap, doubt, .. } = through;
        let asked = Question { call, classes: call.op.classes(&call.params), ..*question };
        let read: Vec<_> = naming.wanted.members().map(|name| call.params.get(name)).collect();
        let key = Key::default().and(&(Arc::as_ptr(naming).addr(), read, unknown, gap, doubt));
        let listed = through.targets.iter().map(|it| (Some(&**it), TargetView::of(it, &naming.inputs, &asked)));
        let unseen = match through.unseen {
            Some(UnseenTarget::Unknown) => Some(TargetView::unknown(*gap)),
            Some(UnseenTarget::New) => Some(TargetView::unnamed(*gap)),
            None => through.targets.is_empty().then(|| TargetView::none(&naming.inputs, &asked)),
        };
        for (target, view) in listed.chain(unseen.map(|view| (None, view))) {
            let view = view.in_production_if(question.production);
            for class in asked.classes.iter() {
                let evaluate = || matches(through, naming, (&asked, completeness), findings, class, &view);
                let matches = match key.and_then(|key| key.and(&(class.name(), &view))) {
                    Some(key) => memo.get_or(key, evaluate),
                    None => evaluate(),
                };
                let is_source = target.is_some_and(|target| target.role == Role::Source);
                evaluations.push(Evaluation { class, target, is_source, matches, through: Some(through) });
            }
        }
    }
    evaluations
}

fn matches(
    through: &ImpliedCall,
    naming: &NamingRules,
    (asked, completeness): (&Question, Completeness),
    findings: &[Finding],
    class: Class,
    view: &TargetView,
) -> Matches {
    let context = CallContext::new(&naming.wanted, &naming.inputs, asked, findings, completeness);
    let context = context.lacking(&through.unknown, through.gap);
    let (request, believed) = (CedarRequest::new(&context, class, view), view.believed());
    let believed = believed.as_ref().map(|view| CedarRequest::new(&context, class, view));
    let truth = |rule: &Rule| {
        let truth = match request.truth(rule) {
            // What is guessed can make a rule apply, and can never excuse the call from it.
            Truth::No | Truth::Unknown(_) if believed.as_ref().is_some_and(|it| it.truth(rule) == Truth::Yes) => {
                Truth::Yes
            }
            truth => truth,
        };
        match (truth, through.doubt) {
            (Truth::No, _) | (Truth::Yes | Truth::Error, None) => truth,
            (Truth::Yes | Truth::Error, Some(doubt)) => Truth::Unknown(doubt),
            (Truth::Unknown(gap), doubt) => Truth::Unknown(doubt.map_or(gap, |doubt| doubt.max(gap))),
        }
    };
    // Nothing more will be read for a live call, such as the price of an implied one, so waiting would never end.
    let endable = |truth| match truth {
        Truth::Unknown(Gap::Unread) if completeness == Completeness::Clear => Truth::Unknown(Gap::Unchecked),
        truth => truth,
    };
    let applying = naming.rules.iter().filter(|rule| rule.applies(asked.agent, asked.call.op, class));
    applying.map(|rule| (Arc::clone(rule), endable(truth(rule)))).filter(|(_, truth)| *truth != Truth::No).collect()
}
