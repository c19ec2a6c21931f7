//! Two sets of rules, and which of their rules say the same.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::catalog::{Classes, Op};
use crate::facts::Mark;
use crate::recipes::ParamTest;
use crate::rules::language::condition::Condition;
use crate::rules::language::inputs::Input;
use crate::rules::language::rule::{Rule, RuleKind};
use crate::rules::rule_set::RuleSet;

/// The classes that the gateway may find a call to have, other than by its parameters.
#[derive(Clone, Copy, Default)]
pub struct LateClasses {
    /// It may turn out to be a `read-secret` too.
    pub reads_secret: bool,
    /// It may be shown to have one of these classes alone.
    pub lesser: Classes,
    /// What makes it a dry run, which is a `read`.
    pub dry_run: Option<&'static ParamTest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Old,
    New,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Both<T> {
    pub old: T,
    pub new: T,
}

pub struct Pair<'a> {
    pub sets: Both<&'a RuleSet>,
    pub late_classes: fn(Op) -> LateClasses,
    /// By side and id, a number that `@remember` rules share if they note the same calls under the same id.
    histories: BTreeMap<(Side, &'a str), usize>,
    /// By a rule's address, a number that rules share if they have the same effect.
    meanings: HashMap<usize, usize>,
    shared: BTreeSet<usize>,
    /// The tags whose change is a finding for this side alone.
    pub own_tags: Both<Vec<&'a Input>>,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Old, Self::New];

    pub fn other(self) -> Self {
        if self == Self::Old { Self::New } else { Self::Old }
    }
}

impl<T> Both<T> {
    pub fn of(mut each: impl FnMut(Side) -> T) -> Self {
        Self { old: each(Side::Old), new: each(Side::New) }
    }

    pub fn get(&self, side: Side) -> &T {
        if side == Side::Old { &self.old } else { &self.new }
    }
}

impl<'a> Pair<'a> {
    pub fn new(old: &'a RuleSet, new: &'a RuleSet, late_classes: fn(Op) -> LateClasses) -> Self {
        let sets = Both { old, new };
        let own_tags = Both::of(|side| tags_read_only_by(sets.get(side), sets.get(side.other())));
        let histories = histories(&sets);
        let (mut numbers, mut meanings) = (Numbers::default(), HashMap::new());
        let said = Both::of(|side| {
            let mut meaning = |rule: &Arc<Rule>| {
                let read = Vec::from_iter(histories_read(rule).map(|id| histories.get(&(side, id))));
                *meanings.entry(Arc::as_ptr(rule).addr()).or_insert(numbers.of(format!("{} {read:?}", text(rule))))
            };
            sets.get(side).rules.iter().map(&mut meaning).collect::<BTreeSet<_>>()
        });
        Self { sets, late_classes, histories, meanings, shared: &said.old & &said.new, own_tags }
    }

    pub fn rules(&self, side: Side) -> &'a [Arc<Rule>] {
        &self.sets.get(side).rules
    }

    pub fn all_rules(&self) -> impl Iterator<Item = &'a Arc<Rule>> + use<'a> {
        self.rules(Side::Old).iter().chain(self.rules(Side::New))
    }

    pub fn meaning(&self, rule: &Rule) -> usize {
        self.meanings.get(&std::ptr::from_ref(rule).addr()).copied().unwrap_or(usize::MAX)
    }

    /// The other side has no rule that says the same.
    pub fn is_changed(&self, rule: &Rule) -> bool {
        !self.shared.contains(&self.meaning(rule))
    }

    pub fn history(&self, side: Side, id: &str) -> Option<usize> {
        self.histories.iter().find(|((own, name), _)| *own == side && *name == id).map(|(_, number)| *number)
    }

    pub fn has_id(&self, side: Side, id: &str) -> bool {
        self.rules(side).iter().any(|rule| rule.id == id)
    }

    /// The ids of the `@remember` rules that keep this history.
    pub fn keepers(&self, history: usize) -> impl Iterator<Item = (Side, &'a str)> {
        self.histories.iter().filter(move |(_, number)| **number == history).map(|(key, _)| *key)
    }

    /// The ids of this side's `@remember` rules that have no equal on the other.
    pub fn own_histories(&self, side: Side) -> impl Iterator<Item = &'a str> {
        let is_own = move |number: &usize| self.keepers(*number).all(|(keeper, _)| keeper == side);
        self.histories.iter().filter(move |(_, number)| is_own(number)).map(|((_, id), _)| *id)
    }

    /// Whether the two can give one call different findings.
    pub fn differs_in_tags(&self) -> bool {
        !(self.own_tags.old.is_empty() && self.own_tags.new.is_empty())
    }
}

#[derive(Default)]
struct Numbers(HashMap<String, usize>);

impl Numbers {
    fn of(&mut self, text: String) -> usize {
        let next = self.0.len();
        *self.0.entry(text).or_insert(next)
    }
}

fn histories<'a>(sets: &Both<&'a RuleSet>) -> BTreeMap<(Side, &'a str), usize> {
    let keepers = |side| sets.get(side).owners().filter(|rule| matches!(rule.kind, RuleKind::Remember(_)));
    let all = Both::of(|side| keepers(side).map(text).collect::<BTreeSet<_>>());
    let whole = Both::of(|side| sets.get(side).owners().map(text).collect::<BTreeSet<_>>());
    let (mut numbers, mut histories) = (Numbers::default(), BTreeMap::new());
    for side in Side::BOTH {
        for rule in keepers(side) {
            // What such a rule notes depends on the rules around it.
            let is_apart = histories_read(rule).next().is_some() && all.old != all.new
                || rule.inputs.contains(&Input::Findings) && whole.old != whole.new;
            let number = numbers.of(format!("{} {:?}", text(rule), is_apart.then_some(side)));
            histories.insert((side, rule.id.as_str()), number);
        }
    }
    histories
}

pub fn histories_read(rule: &Rule) -> impl Iterator<Item = &str> {
    rule.inputs.iter().filter_map(|input| match input {
        Input::AgentHistory(id) | Input::TargetHistory(id) => Some(id.as_str()),
        _ => None,
    })
}

fn tags_read_only_by<'a>(set: &'a RuleSet, other: &RuleSet) -> Vec<&'a Input> {
    let covers = |theirs: &Input, own: &Input| match (theirs, own) {
        (Input::Tag(None), _) => true,
        (Input::Tag(Some(theirs)), Input::Tag(Some(own))) => theirs.to_lowercase() == own.to_lowercase(),
        (Input::Mark(Mark::Protected), Input::Tag(Some(own))) => Mark::Protected.reads(own),
        _ => theirs == own,
    };
    let tags = set.enforced.iter().filter(|input| matches!(input, Input::Tag(_) | Input::Mark(_)));
    tags.filter(|own| !other.enforced.iter().any(|theirs| covers(theirs, own))).collect()
}

/// All of a rule that has an effect.
fn text(rule: &Rule) -> String {
    let Rule {
        id,
        message: _,
        remembers_targets: _,
        inputs: _,
        kind,
        confirm,
        approvers,
        shadow,
        after,
        accept,
        unscreen,
        agent,
        actions,
        condition,
    } = rule;
    let (accept, actions) = (BTreeSet::from_iter(accept), BTreeSet::from_iter(actions));
    // Counts and histories are stored by id, so under a new one they start empty.
    let key = (after.is_some() || matches!(kind, RuleKind::Remember(_))).then_some(id);
    format!("{:?}", (key, kind, confirm, approvers, shadow, after, accept, unscreen, agent, actions, logic(condition)))
}

fn logic(condition: &Condition) -> String {
    let joined =
        |name: &str, parts: &[Condition]| format!("{name}({})", Vec::from_iter(parts.iter().map(logic)).join(", "));
    match condition {
        Condition::All(parts) => joined("all", parts),
        Condition::Any(parts) => joined("any", parts),
        Condition::If(parts) => joined("if", parts.as_slice()),
        Condition::Not(part) => format!("not({})", logic(part)),
        Condition::Test(test) => format!("{:?}", test.tree.to_string()),
    }
}
