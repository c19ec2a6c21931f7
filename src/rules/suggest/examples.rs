//! Cases for `rules test` that show where a draft ends.

use super::draft::Draft;
use super::evidence::Evidence;
use super::forms::FORMS;
use super::habit::{Owner, Use};
use super::past::{Fate, Past, PastCall};
use crate::catalog::{Member, Service, Shape};
use crate::rules::decision::Verdict;
use crate::rules::offline::examples::{Example, Lookup};
use crate::rules::rule_set::RuleSet;
use crate::text::visible;
use crate::value::Value;
use crate::wire::Params;

/// How many of the latest approvals are tried, and how many rejections listed.
const MAX_CALLS: usize = 3;

/// Each passes under `together`. The format cannot say all that the gateway knows, so an operation may lack some.
pub fn of(draft: &Draft, evidence: &Evidence, past: &Past, together: &RuleSet) -> Vec<Example> {
    let mut examples = Vec::new();
    for (habit, used) in draft.habits.iter().flat_map(|habit| habit.uses.iter().map(move |used| (habit, used))) {
        let title = format!("{}: {}", draft.id, used.op.id());
        let is_of_it =
            |call: &&&PastCall| call.question.call.op == used.op && habit.calls.iter().any(|it| it.id == call.id);
        let approved = evidence.saved().iter().rev().filter(is_of_it).take(MAX_CALLS);
        let approved =
            Vec::from_iter(approved.map(|call| Example { rule: Some(draft.id.clone()), ..example(&title, call) }));
        let Some(permitted) = approved.iter().find(|it| it.check(together).is_ok()).cloned() else {
            let stranger =
                approved.first().map(|it| Example { tags_of: [].into(), creator_of: [].into(), ..by_stranger(it) });
            examples.extend(stranger.and_then(|it| not_permitted(it, together)));
            continue;
        };
        let others = variations(&permitted, used, draft).into_iter().filter_map(|it| not_permitted(it, together));
        let others = Vec::from_iter(others);
        examples.extend([Example { name: format!("{title} is permitted"), ..permitted }].into_iter().chain(others));
    }
    let is_alike = |call: &&PastCall| {
        let mut habits = draft.habits.iter().filter(|habit| habit.agent == call.question.agent);
        call.fate == Fate::Rejected && habits.any(|it| it.uses.iter().any(|used| used.op == call.question.call.op))
    };
    let rejected = past.calls.iter().rev().filter(is_alike).take(MAX_CALLS);
    let rejected = rejected
        .map(|call| example(&format!("{}: {} was refused, and is not permitted", draft.id, visible(call.id)), call));
    examples.extend(rejected.filter_map(|it| not_permitted(it, together)));
    examples
}

fn variations(permitted: &Example, used: &Use, draft: &Draft) -> Vec<Example> {
    let varied = |how| varied(permitted, how);
    let mut production = Example { lookup: Lookup::Found, ..varied("is not permitted in production") };
    for tags in production.tags_of.values_mut().chain([&mut production.tags]) {
        tags.insert("production".to_owned(), "true".to_owned());
    }
    let mut variations = vec![
        production,
        Example { production: true, ..varied("is not permitted in a production account") },
        by_stranger(permitted),
        Example { used: [(draft.budget_id(), draft.budget.0)].into(), ..varied("is held once the budget is spent") },
    ];
    if used.owner != Owner::Anybody {
        let others = varied("is not permitted on what is another's");
        variations.push(Example { created_by: None, creator_of: [].into(), lookup: Lookup::Found, ..others });
    }
    variations
}

fn by_stranger(example: &Example) -> Example {
    Example { agent: Some("another-agent".to_owned()), ..varied(example, "is not permitted to another agent") }
}

fn varied(example: &Example, how: &str) -> Example {
    Example { name: format!("{} {how}", example.name), rule: None, ..example.clone() }
}

fn not_permitted(example: Example, together: &RuleSet) -> Option<Example> {
    let expect = example.decide(together).ok()?.verdict;
    (expect != Verdict::Permit).then_some(Example { expect, ..example })
}

/// With nothing that the record masks.
fn example(name: &str, call: &PastCall) -> Example {
    let (mut example, op) = (Example::of(name, &call.question, Verdict::Permit), call.question.call.op);
    example.params = unmasked_members(op.service, op.input(), &example.params);
    for tags in example.tags_of.values_mut().chain([&mut example.tags]) {
        tags.retain(|key, value| !FORMS.hidden.is_match(key) && !FORMS.hidden.is_match(value));
    }
    example
}

fn unmasked_members(service: &Service, members: &[Member], params: &Params) -> Params {
    let member = |name: &String| members.iter().find(|member| member.name == *name);
    params.iter().filter_map(|(name, value)| Some((name.clone(), unmasked(service, member(name)?, value)))).collect()
}

/// A mask is a string, whatever it stands for.
fn unmasked(service: &Service, member: &Member, value: &Value) -> Value {
    match (service.shape(member.shape), value) {
        (Shape::Structure(it), Value::Object(params)) => unmasked_members(service, &it.members, params).into(),
        (Shape::Map { value: item, .. }, Value::Object(map)) => {
            Value::Object(map.iter().map(|(key, value)| (key.clone(), unmasked(service, item, value))).collect())
        }
        (Shape::List(item), Value::Array(items)) => {
            Value::Array(items.iter().map(|value| unmasked(service, item, value)).collect())
        }
        _ if !FORMS.hidden.is_match(&value.to_string()) => value.clone(),
        (Shape::Structure(_) | Shape::Map { .. }, _) => Params::default().into(),
        (Shape::List(_), _) => Value::Array(Vec::new()),
        (Shape::Boolean, _) => false.into(),
        (Shape::Integer | Shape::Float, _) => 0_i64.into(),
        _ => "masked".into(),
    }
}
