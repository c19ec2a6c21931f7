//! What one agent does again and again, and the conditions that say just that.

use std::collections::BTreeSet;

use super::cedar::{Clause, action_in};
use super::names::Name;
use super::params::Bounds;
use super::past::PastCall;
use crate::catalog::{Class, Classes, Op};
use crate::rules::grant::text::{literal, starts_with};
use crate::rules::implied;

#[derive(Clone)]
pub struct Habit<'p> {
    pub agent: &'p str,
    pub account: &'p str,
    pub regions: Vec<String>,
    /// The types of what it acts on. A call with no subject has the empty one.
    pub kinds: Vec<String>,
    /// Empty where any name will do.
    pub names: Vec<Name>,
    pub uses: Vec<Use>,
    /// The approvals that it was learnt from.
    pub calls: Vec<&'p PastCall<'p>>,
}

/// One operation of a habit.
#[derive(Clone, PartialEq)]
pub struct Use {
    pub op: Op,
    /// A parameter that adds a class makes it another call.
    pub classes: Classes,
    /// What its subjects' ARNs start with. Another account may have a queue of the same name.
    pub homes: Vec<String>,
    pub owner: Owner,
    pub tags: Vec<(String, String)>,
    pub params: Bounds,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Anybody,
    Agent,
    AgentOrNew,
}

/// What a rule's conditions are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Permit,
    /// It counts by the resource alone, which keeps it short.
    Budget,
    /// A forbid on the same resources, which matches every call that has the habit's effect on them.
    Effects,
}

impl<'p> Habit<'p> {
    /// How many approvals it stands for.
    pub fn weight(&self) -> u64 {
        self.calls.iter().map(|call| call.weight).sum()
    }

    /// It destroys, runs code, reads secrets or changes rights.
    pub fn is_grave(&self) -> bool {
        let is_grave = |class: Class| class >= Class::ReadSecret && class != Class::Write;
        self.uses.iter().any(|it| it.classes.iter().any(is_grave))
    }

    /// Its operations, and those that they have the effect of.
    pub fn effects(&self) -> impl Iterator<Item = &'static str> {
        self.uses.iter().flat_map(|it| {
            let routes = implied::routes_of(it.op).iter().filter(|route| !route.is_optional());
            routes.flat_map(|route| &route.does).map(String::as_str).chain([it.op.id()])
        })
    }

    /// Whether only the names and the operations can tell it from `other`.
    pub fn is_beside(&self, other: &Self) -> bool {
        (self.agent, self.account, &self.regions, &self.kinds)
            == (other.agent, other.account, &other.regions, &other.kinds)
    }

    /// A rule for some habits of one agent in one account, without its annotations.
    pub fn rule(habits: &[Self], purpose: Purpose) -> String {
        let Some(first) = habits.first() else { return String::new() };
        let mut ops = BTreeSet::from_iter(habits.iter().flat_map(|habit| &habit.uses).map(|it| it.op.id()));
        let (has_several, mut effect) = (ops.len() > 1, "permit");
        if purpose == Purpose::Effects {
            (ops, effect) = (habits.iter().flat_map(Self::effects).collect(), "forbid");
        }
        let (principal, actions) = (format!("principal == Agent::{}", literal(first.agent)), action_in(ops));
        let head = match has_several {
            false => format!("{effect} ({principal}, {actions}, resource)"),
            true => format!("{effect} (\n    {principal},\n    {actions},\n    resource\n)"),
        };
        let in_regions = |habit: &Self| Clause::one_of("context.region", &habit.regions);
        let is_one_place = habits.iter().all(|habit| habit.regions == first.regions);
        let place = [Clause::one_of("context.account", &[first.account.to_owned()])];
        let place = place.into_iter().chain(is_one_place.then(|| in_regions(first)));
        let place = Clause::all(place.chain([Clause::Test("!resource.production".to_owned())]));
        let no_findings = if purpose == Purpose::Permit { "when { context.findings.isEmpty() }\n" } else { "" };
        let clause = |habit: &Self| {
            let regions = (!is_one_place).then(|| in_regions(habit));
            Clause::all([habit.clause(purpose, has_several)].into_iter().chain(regions))
        };
        format!("{head}\n{}\n{no_findings}{};\n", place.when(), Clause::any(habits.iter().map(clause)).when())
    }

    /// `sqs:SendMessage on sqs:queue "ci-*"`, and so on.
    pub fn words(&self) -> String {
        let mut uses = Vec::from_iter(self.uses.iter().map(Use::words));
        uses.dedup();
        let uses = uses.join(", ");
        let names = Vec::from_iter(self.names.iter().map(|name| format!(" {}", name.words()))).join(",");
        let regions = self.regions.join(" and ");
        match self.kinds.join(" and ") {
            kinds if kinds.is_empty() => format!("{uses} in {regions}"),
            kinds => format!("{uses} on {kinds}{names} in {regions}"),
        }
    }

    fn clause(&self, purpose: Purpose, is_among_others: bool) -> Clause {
        let op = |it: &Use| is_among_others.then(|| Clause::Test(format!("action == Action::{}", literal(it.op.id()))));
        let resources = [Clause::one_of("resource.type", &self.kinds), Name::clause(&self.names)];
        if let [only] = self.uses.as_slice() {
            return Clause::all(op(only).into_iter().chain(resources).chain([only.clause(purpose)]));
        }
        let uses = self.uses.iter().map(|it| Clause::all(op(it).into_iter().chain([it.clause(purpose)])));
        Clause::all(resources.into_iter().chain([Clause::any(uses)]))
    }
}

impl Use {
    fn clause(&self, purpose: Purpose) -> Clause {
        let test = |text: &str| Clause::Test(text.to_owned());
        let own = test("resource.createdBy == principal.name");
        let mut clauses = match self.owner {
            Owner::Anybody => Vec::new(),
            Owner::Agent => vec![own],
            Owner::AgentOrNew => vec![Clause::any([test("resource.new"), own])],
        };
        for (key, value) in self.tags.iter().map(|(key, value)| (literal(key), literal(value))) {
            clauses.push(test(&format!("resource.hasTag({key}) && resource.getTag({key}) == {value}")));
        }
        if purpose == Purpose::Permit {
            let homes = self.homes.iter().map(|home| test(&format!("resource.arn like {}", starts_with(home))));
            clauses.extend((!self.homes.is_empty()).then(|| Clause::any(homes)));
            clauses.extend([test(&action_in(self.classes.iter().map(Class::name))), self.params.clause.clone()]);
        }
        Clause::all(clauses)
    }

    fn words(&self) -> String {
        let owner = match self.owner {
            Owner::Anybody => None,
            Owner::Agent => Some("its own".to_owned()),
            Owner::AgentOrNew => Some("new or its own".to_owned()),
        };
        let tags = self.tags.iter().map(|(key, value)| format!("tagged {}", literal(&format!("{key}={value}"))));
        match Vec::from_iter(owner.into_iter().chain(tags)).join(", ") {
            traits if traits.is_empty() => self.op.id().to_owned(),
            traits => format!("{} ({traits})", self.op.id()),
        }
    }
}
