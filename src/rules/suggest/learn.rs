//! Finds the habits in a history.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::forms::FORMS;
use super::habit::{Habit, Owner, Use};
use super::names::{self, Name};
use super::params::Bounds;
use super::past::{Fate, HABIT, LeftOut, Past, PastCall};
use super::rejections;
use crate::catalog::{Arn, Class};
use crate::facts::{TagChange, Target};
use crate::rules::rule_set::RuleSet;

const MAX_NAMES: usize = 12;
const MAX_TAGS: usize = 2;
/// How many shared tags are tried for one operation's calls.
const MAX_TRIES: usize = 8;

type Calls<'p> = Vec<&'p PastCall<'p>>;
type Tag<'p> = (&'p str, &'p str);

pub struct Learnt<'p> {
    /// The most approved first.
    pub habits: Vec<Habit<'p>>,
    /// By a call's id. One that is in no habit and not here was too rare.
    pub left_out: BTreeMap<&'p str, LeftOut>,
}

/// What some calls were picked by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trait<'p> {
    Own,
    Tag(Tag<'p>),
}

struct Learner<'p> {
    past: &'p Past<'p>,
    /// In lower case. Once a rule reads a tag, changing it is a finding, so no draft reads one that agents set.
    changed_tags: BTreeSet<String>,
    learnt: Learnt<'p>,
}

/// The calls of `past` are in order of time.
pub fn habits<'p>(past: &'p Past<'p>, rules: &RuleSet) -> Learnt<'p> {
    let sent = past.calls.iter().filter(|call| !matches!(call.fate, Fate::Rejected | Fate::Denied | Fate::Unanswered));
    let changed_tags = sent.filter_map(|call| match &call.question.facts?.tag_change {
        TagChange::Keys(keys) => Some(keys),
        _ => None,
    });
    let changed_tags = changed_tags.flatten().map(|key| key.to_lowercase()).collect();
    let mut learner = Learner { past, changed_tags, learnt: Learnt { habits: Vec::new(), left_out: BTreeMap::new() } };
    // An account may have been marked since.
    let in_production = past.calls.iter().filter(|call| call.question.production);
    let in_production = BTreeSet::from_iter(in_production.map(|call| call.question.account));
    let mut alike = BTreeMap::<_, Calls>::new();
    for call in past.calls.iter().filter(|call| call.fate == Fate::Approved) {
        let (asked, op) = (&call.question, call.question.call.op.id());
        let obstacle = call.obstacle(rules).or(in_production.contains(asked.account).then_some(LeftOut::Production));
        match obstacle.or(past.often_rejected.contains(op).then_some(LeftOut::LikeRejected)) {
            Some(why) => drop(learner.learnt.left_out.insert(call.id, why)),
            None => alike.entry((asked.agent, asked.account, op, Vec::from(asked.classes))).or_default().push(call),
        }
    }
    alike.values().filter(|calls| calls.len() >= HABIT).for_each(|calls| learner.learn(calls));

    let is_short = |one: &Habit, other: &Habit| one.names.len() + other.names.len() <= MAX_NAMES;
    let are_named = |one: &Habit, other: &Habit| !one.names.is_empty() && !other.names.is_empty();
    let habits = merged(learner.learnt.habits, |a, b| a.uses == b.uses && are_named(a, b) && is_short(a, b));
    let mut habits = merged(habits, |one, other| one.names == other.names);
    habits.sort_by_key(|habit| Reverse(habit.weight()));
    Learnt { habits, ..learner.learnt }
}

impl<'p> Learner<'p> {
    /// From calls of one operation: by a prefix, then by a trait, and then by the very names.
    fn learn(&mut self, calls: &[&'p PastCall<'p>]) {
        // As with grants, a secret or a right is given for what a person saw, or for the agent's own.
        let is_delicate = calls
            .iter()
            .any(|it| [Class::ReadSecret, Class::Permissions].iter().any(|class| it.question.classes.contains(*class)));
        let mut left = names::offer_prefixes(calls, |prefix, calls| {
            (!is_delicate || calls.iter().all(|call| call.is_on_own_or_new()))
                && self.take(vec![Name::Prefix(prefix)], None, calls)
        });
        let mut traits = Vec::from_iter(self.traits(&left));
        traits.sort_by_key(|(shared, count)| (*shared != Trait::Own, Reverse(*count)));
        for (shared, _) in traits.into_iter().filter(|(it, _)| !is_delicate || *it == Trait::Own).take(MAX_TRIES) {
            let (with, without): (Calls, Calls) = left.iter().partition(|call| shared.is_of(call));
            let is_fixed = by_names(&with).values().all(|positions| names::lasts(positions, with.len()));
            let prefix = names::shared_prefix(&Vec::from_iter(with.iter().flat_map(|call| names::of(call))));
            if resources(&with) >= HABIT
                && !(is_fixed && resources(&with) <= MAX_NAMES)
                && self.take(Vec::from_iter(prefix.map(Name::Prefix)), Some(shared), &with)
            {
                left = without;
            }
        }
        for (names, positions) in by_names(&left) {
            let calls = Vec::from_iter(positions.iter().filter_map(|at| left.get(*at).copied()));
            if calls.len() >= HABIT && names.len() <= MAX_NAMES {
                self.take(names.into_iter().map(|name| Name::Exact(name.to_owned())).collect(), None, &calls);
            }
        }
    }

    /// Keeps the habit, unless it is none, it cannot be bounded or it would cover what was rejected.
    fn take(&mut self, names: Vec<Name>, picked_by: Option<Trait<'p>>, calls: &[&'p PastCall<'p>]) -> bool {
        if occasions(calls) < HABIT {
            return false;
        }
        let Some(habit) = self.habit(names, picked_by, calls) else { return false };
        if rejections::bar(&habit, self.past) {
            self.learnt.left_out.extend(calls.iter().map(|call| (call.id, LeftOut::LikeRejected)));
            return false;
        }
        self.learnt.habits.push(habit);
        true
    }

    /// With all else that the calls share.
    fn habit(&self, names: Vec<Name>, picked_by: Option<Trait<'p>>, calls: &[&'p PastCall<'p>]) -> Option<Habit<'p>> {
        let first = calls.first()?.question;
        let subjects = || calls.iter().flat_map(|call| call.subjects());
        let owner = match (calls.iter().all(|it| it.is_on_own()), calls.iter().all(|it| it.is_on_own_or_new())) {
            (true, _) => Owner::Agent,
            (false, true) => Owner::AgentOrNew,
            (false, false) => Owner::Anybody,
        };
        // Anybody can make a bucket with a name or a tag like these, in an account of their own.
        let is_one_place = |name: &Name| !matches!(name, Name::Prefix(prefix) if !prefix.contains('/'));
        if owner == Owner::Anybody && subjects().any(is_global) && (names.is_empty() || !names.iter().all(is_one_place))
        {
            return None;
        }
        // The tags of one resource say no more than its name, and a number in one is likely to change.
        let is_telling = |tag: &Tag| resources(calls) > 1 && !tag.1.contains(|letter: char| letter.is_ascii_digit());
        let mut tags = Vec::from_iter(self.traits(calls).into_iter().filter_map(|(shared, count)| match shared {
            Trait::Tag(tag) if count == calls.len() && (picked_by == Some(shared) || is_telling(&tag)) => Some(tag),
            _ => None,
        }));
        tags.sort_by_key(|tag| picked_by != Some(Trait::Tag(*tag)));
        let tags = tags.into_iter().take(MAX_TAGS).map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        let homes = Vec::from_iter(subjects().map(home).collect::<Option<BTreeSet<_>>>().unwrap_or_default());
        let params = Bounds::of(first.call.op, calls, self.past.recorded_by, !homes.is_empty())?;
        let kinds = BTreeSet::from_iter(subjects().map(|target| target.kind.clone()));
        Some(Habit {
            agent: first.agent,
            account: first.account,
            regions: Vec::from_iter(BTreeSet::from_iter(calls.iter().map(|call| call.question.call.region.clone()))),
            kinds: if kinds.is_empty() { vec![String::new()] } else { Vec::from_iter(kinds) },
            names,
            uses: vec![Use { op: first.call.op, classes: first.classes, homes, owner, tags, params }],
            calls: calls.to_vec(),
        })
    }

    /// Each with how many of the calls have it.
    fn traits(&self, calls: &[&'p PastCall<'p>]) -> BTreeMap<Trait<'p>, usize> {
        let mut traits = BTreeMap::new();
        for call in calls {
            let tags =
                call.subjects().next().and_then(|first| first.fact.resource()).into_iter().flat_map(|it| &*it.tags);
            let is_fit = |(key, value): &Tag| {
                !self.changed_tags.contains(&key.to_lowercase())
                    && ![key, value].iter().any(|it| FORMS.hidden.is_match(it))
            };
            let tags = tags.map(|(key, value)| (key.as_str(), value.as_str())).filter(is_fit).map(Trait::Tag);
            tags.chain([Trait::Own]).filter(|it| it.is_of(call)).for_each(|it| *traits.entry(it).or_default() += 1);
        }
        traits
    }
}

impl Trait<'_> {
    fn is_of(self, call: &PastCall) -> bool {
        let Self::Tag((key, value)) = self else { return call.is_on_own_or_new() };
        let has = |it: &Target| it.fact.resource().and_then(|it| it.tags.get(key)).is_some_and(|found| found == value);
        call.subjects().next().is_some() && call.subjects().all(has)
    }
}

/// How often a person came back to say yes. Calls that waited together may have been approved with one click.
fn occasions(calls: &[&PastCall]) -> usize {
    let mut answered = None;
    let is_new = |call: &&&PastCall| {
        let is_new = answered.is_none_or(|answered| call.time > answered);
        answered = if is_new { Some(call.answered) } else { answered };
        is_new
    };
    calls.iter().filter(is_new).count()
}

/// Its ARN does not say whose it is.
fn is_global(target: &Target) -> bool {
    Arn::parse(&target.arn).is_some_and(|arn| arn.account.is_empty() && arn.region.is_empty())
}

/// The positions of the calls on each set of names.
fn by_names<'p>(calls: &[&'p PastCall<'p>]) -> BTreeMap<Vec<&'p str>, Vec<usize>> {
    let mut positions = BTreeMap::<_, Vec<_>>::new();
    calls.iter().enumerate().for_each(|(at, call)| positions.entry(names::of(call)).or_default().push(at));
    positions
}

/// How many things the calls act on. The parts of one whole, which show its identity, count as one.
fn resources(calls: &[&PastCall]) -> usize {
    let whole = |target: &Target| match target.fact.resource().filter(|found| !found.identity.is_empty()) {
        Some(found) => {
            (target.name.split('/').next().map(str::to_owned), found.identity.values().next().map(ToString::to_string))
        }
        None => (Some(target.name.clone()), None),
    };
    BTreeSet::from_iter(calls.iter().flat_map(|call| call.subjects()).map(whole)).len()
}

/// Its ARN up to the account, if it has one.
fn home(target: &Target) -> Option<String> {
    let arn = Arn::parse(&target.arn).filter(|arn| !arn.account.is_empty())?;
    target.arn.strip_suffix(arn.resource).map(str::to_owned)
}

/// Joins those that differ only in their names, or only in their operations, so together they cover nothing more.
fn merged<'p>(habits: Vec<Habit<'p>>, belong_together: impl Fn(&Habit, &Habit) -> bool) -> Vec<Habit<'p>> {
    let mut merged = Vec::<Habit>::new();
    for habit in habits {
        let Some(kept) = merged.iter_mut().find(|kept| kept.is_beside(&habit) && belong_together(kept, &habit)) else {
            merged.push(habit);
            continue;
        };
        kept.names = Vec::from_iter(BTreeSet::from_iter(kept.names.drain(..).chain(habit.names)));
        let new = Vec::from_iter(habit.uses.into_iter().filter(|it| !kept.uses.contains(it)));
        kept.uses.extend(new);
        kept.calls.extend(habit.calls);
    }
    merged
}
