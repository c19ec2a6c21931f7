//! Follows a route: one implied call for each item that takes it, with its own parameters and targets.

use std::borrow::Cow;

use super::call::{ImpliedCall, UnseenTarget};
use super::route::{Origin, Route};
use super::targets::KnownTargets;
use crate::catalog::{Member, Op, Shape};
use crate::facts::{Fact, Role, Target, UNTRACED};
use crate::recipes::{self, ParamTest};
use crate::rules::language::condition::Gap;
use crate::rules::question::{Completeness, Question};
use crate::value::Value;
use crate::wire::{Call, Params};

/// As many as a call's targets are checked for. AWS takes no batch that large.
const MAX_ITEMS: usize = 10_000;
/// What the items share is copied for each, so this bounds its size times their number.
const MAX_REPEATED: usize = 32 << 20;

/// One item, with the keys that lead to it from the call's root. `None` is a position in a list.
struct Item<'a> {
    keys: Vec<Option<&'a str>>,
    value: &'a Value,
}

/// The calls of `op` that the question's call makes by this route. Of their parameters, only `wanted` are worked out.
pub fn along<'a>(
    route: &Route,
    op: Op,
    wanted: &[&'static Member],
    (question, completeness): (&Question<'a>, Completeness),
    known: &KnownTargets<'a>,
) -> Vec<ImpliedCall<'a>> {
    let call = question.call;
    let origins = wanted.iter().map(|member| (*member, route.origin(call.op, member))).collect();
    let follower = Follower { route, op, origins, question: *question, completeness, known };
    let Some(each) = &route.each else { return Vec::from_iter(follower.implied(None, &call.params)) };
    let steps: Vec<_> = each.steps().collect();
    let mut items = Vec::new();
    collect_members(&steps, &call.params, &mut Vec::new(), &mut items);
    if items.is_empty() {
        let doubt = (completeness == Completeness::Partial).then_some(Gap::Unread);
        let whole = (route.open_ended || doubt.is_some()).then(|| ImpliedCall::of(op, &call.region));
        return Vec::from_iter(whole.map(|whole| ImpliedCall { doubt: doubt.filter(|_| !route.open_ended), ..whole }));
    }
    let shared = call.params.iter().filter(|(name, _)| steps.first() != Some(&name.as_str()));
    let shared: Params = shared.map(|(name, value)| (name.clone(), value.clone())).collect();
    let size = Value::from(shared.clone()).to_string().len();
    let repeated = items.iter().map(|item| size + item.keys.iter().flatten().map(|key| key.len()).sum::<usize>());
    if items.len() > MAX_ITEMS || repeated.sum::<usize>() > MAX_REPEATED {
        let targets = known.all.iter().filter(|target| target.role == Role::Subject).map(Cow::Borrowed).collect();
        let stands_for = each.values(&call.params).len();
        return vec![ImpliedCall { targets, stands_for, ..ImpliedCall::of(op, &call.region) }];
    }
    items.iter().filter_map(|item| follower.implied(Some(item), &shared)).collect()
}

struct Follower<'a, 'r> {
    route: &'r Route,
    op: Op,
    origins: Vec<(&'static Member, Origin)>,
    question: Question<'a>,
    completeness: Completeness,
    known: &'r KnownTargets<'a>,
}

impl<'a> Follower<'a, '_> {
    /// `shared` is the call's parameters without its items.
    fn implied(&self, item: Option<&Item>, shared: &Params) -> Option<ImpliedCall<'a>> {
        let (route, call, nothing) = (self.route, self.question.call, Params::new());
        let scope = item.map_or(&call.params, |item| item.value.as_object().unwrap_or(&nothing));
        let mut doubt = route.maybe.then_some(Gap::Unchecked);
        for (test, expected) in [(&route.when, true), (&route.unless, false)] {
            match test {
                Some(test) if self.is_hidden(test, scope) => doubt = Some(Gap::Unread),
                Some(test) if test.holds(scope) != expected => return None,
                _ => {}
            }
        }
        if !route.given.is_empty() && route.given.iter().all(|path| path.first(scope).is_none()) {
            if self.completeness != Completeness::Partial {
                return None;
            }
            doubt = Some(Gap::Unread);
        }
        let named = self.named(item, shared);
        let is_whole = !self.known.guessed
            && named.iter().all(|target| target.name != UNTRACED)
            && !(named.is_empty() && route.names.is_some());
        let named: Vec<_> = named.into_iter().filter(|target| target.name != UNTRACED).collect();
        let mut implied = ImpliedCall {
            unknown: Vec::new(),
            unseen: (!is_whole).then_some(UnseenTarget::Unknown),
            doubt,
            item: item.map_or(0, |item| std::ptr::from_ref(item.value).addr()),
            ..ImpliedCall::of(self.op, &call.region)
        };
        for (member, origin) in &self.origins {
            match self.value(member, origin, item, named.first()) {
                None => implied.unknown.push(&member.name),
                Some(Value::Null) => {}
                Some(value) => drop(implied.call.params.insert(member.name.clone(), value)),
            }
        }
        implied.targets = named.into_iter().map(|named| self.known.find(named, Fact::Unchecked(None))).collect();
        Some(implied)
    }

    /// Whether a record masks or lacks what the test reads.
    fn is_hidden(&self, test: &ParamTest, scope: &Params) -> bool {
        match test.path.first(scope) {
            _ if self.completeness == Completeness::Clear => false,
            None => self.completeness == Completeness::Partial,
            Some(_) => {
                let via = self.question.call.op;
                test.path.member(via.service, self.route.scope(via)).is_some_and(|member| member.secret)
            }
        }
    }

    /// The targets of the call as it would be with this item alone.
    fn named(&self, item: Option<&Item>, shared: &Params) -> Vec<Target> {
        let is_kept = |name: &String| self.route.names.as_ref().is_none_or(|names| names.contains(name));
        let kept = shared.iter().filter(|(name, _)| is_kept(name));
        let mut params: Params = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        if let Some(Value::Object(alone)) = item.map(Item::alone) {
            params.extend(alone);
        }
        let Call { op, region, .. } = self.question.call;
        let call = Call { op: *op, region: region.clone(), params, unknown: Vec::new(), payload: None };
        let mut targets = recipes::targets(&call, self.question.account).targets;
        targets.retain(|target| target.role == Role::Subject || self.route.names.is_some());
        targets
    }

    /// Null if the implied call has none, and `None` if there is no telling.
    fn value(&self, member: &Member, origin: &Origin, item: Option<&Item>, target: Option<&Target>) -> Option<Value> {
        let params = &self.question.call.params;
        if self.route.known_if.get(&member.name).is_some_and(|test| !test.holds(params)) {
            return None;
        }
        let value = match origin {
            Origin::Unknown => return None,
            Origin::Absent => None,
            Origin::Call(path) => path.first(params).cloned(),
            Origin::Item(None) => Some(item?.value.clone()),
            Origin::Item(Some(path)) => path.values_in(item?.value).first().copied().cloned(),
            Origin::TargetName => Some(target?.name.as_str().into()),
            Origin::TargetWhole => Some(target?.name.split_once('/')?.0.into()),
            Origin::TargetPart => Some(target?.name.split_once('/')?.1.into()),
        };
        Some(match (value, self.op.service.shape(member.shape)) {
            (None, _) if member.required => return None,
            (None, _) => Value::Null,
            (Some(value), Shape::List(_)) if !value.is_array() => vec![value].into(),
            (Some(value), _) => value,
        })
    }
}

impl Item<'_> {
    fn alone(&self) -> Value {
        self.keys.iter().rev().fold(self.value.clone(), |inner, key| match key {
            Some(key) => Params::from_iter([((*key).to_owned(), inner)]).into(),
            None => vec![inner].into(),
        })
    }
}

/// Stops at one more than [`MAX_ITEMS`].
fn collect<'a>(steps: &[&str], value: &'a Value, keys: &mut Vec<Option<&'a str>>, found: &mut Vec<Item<'a>>) {
    match (steps, value) {
        _ if found.len() > MAX_ITEMS => {}
        ([], _) => found.push(Item { keys: keys.clone(), value }),
        (_, Value::Object(members)) => collect_members(steps, members, keys, found),
        (["*", rest @ ..], Value::Array(items)) => {
            keys.push(None);
            items.iter().for_each(|item| collect(rest, item, keys, found));
            keys.pop();
        }
        _ => {}
    }
}

fn collect_members<'a>(steps: &[&str], map: &'a Params, keys: &mut Vec<Option<&'a str>>, found: &mut Vec<Item<'a>>) {
    let Some((step, rest)) = steps.split_first() else { return };
    for (key, value) in map.iter().filter(|(key, _)| *step == "*" || key == step) {
        keys.push(Some(key));
        collect(rest, value, keys, found);
        keys.pop();
    }
}
