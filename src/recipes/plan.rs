//! All that the recipes say about one operation, worked out once.

use serde::Serialize;

use super::aim::{Aim, Selector};
use super::embedded::{self, COMMON};
use super::guess;
use super::members::{Leaf, leaves};
use super::recipe::{Calls, Kind, Members, Recipe, path_of};
use crate::catalog::Op;
use crate::facts::Role;

/// One operation's line in the coverage register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Coverage {
    /// Is the list of resources that a call names complete?
    pub targets: Review,
    /// Can the tags of those that it acts on be read?
    pub facts: Review,
    pub probe: Review,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Review {
    Reviewed,
    Guessed,
    Missing,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// The operation's entry in its recipe. Without one, all else here is a guess.
    pub calls: Option<&'static Calls>,
    pub aims: Vec<(Mode, Aim)>,
    /// Paths of the members that look like names, and that no recipe accounts for.
    pub unaccounted: Vec<String>,
}

/// The list of a recipe's entry that an aim is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    On,
    Inside,
    Copies,
    From,
}

pub fn coverage(op: Op) -> Coverage {
    let plan = embedded::plan(op);
    let subjects = plan.aims.iter().filter(|(mode, _)| mode.role() == Role::Subject);
    let readable: Vec<_> =
        subjects.map(|(_, aim)| aim.fixed_kind(&op.service.name).is_none_or(Kind::is_readable)).collect();
    let guessed_if = |found| if found { Review::Guessed } else { Review::Missing };
    let (targets, facts) = if plan.is_reviewed() {
        (
            Review::Reviewed,
            if readable.is_empty() || readable.contains(&true) { Review::Reviewed } else { Review::Missing },
        )
    } else {
        (guessed_if(!plan.aims.is_empty()), guessed_if(readable.contains(&true)))
    };
    let probe = if plan.calls.is_some_and(|calls| calls.probe.is_some()) { Review::Reviewed } else { Review::Missing };
    Coverage { targets, facts, probe }
}

impl Review {
    pub fn name(self) -> &'static str {
        match self {
            Self::Reviewed => "reviewed",
            Self::Guessed => "guessed",
            Self::Missing => "missing",
        }
    }
}

impl Mode {
    pub fn role(self) -> Role {
        match self {
            Self::On | Self::Inside => Role::Subject,
            Self::Copies | Self::From => Role::Source,
        }
    }
}

impl Plan {
    pub fn of(op: Op) -> Self {
        let recipe = embedded::recipe(&op.service.name);
        let mut plan = Self { calls: recipe.and_then(|recipe| entry(recipe, op)), ..Self::default() };
        if let Some(Calls { on, inside, copies, from, .. }) = plan.calls {
            for (mode, aims) in [(Mode::On, on), (Mode::Inside, inside), (Mode::Copies, copies), (Mode::From, from)] {
                plan.aims.extend(aims.iter().map(|aim| (mode, aim.clone())));
            }
        }
        let claimed: Vec<String> = plan.aims.iter().flat_map(|(_, aim)| claimed_by(aim)).collect();
        for leaf in leaves(op.service, op.input()).into_iter().filter(|leaf| !claimed.contains(&leaf.path)) {
            plan.account_for(op, recipe, leaf);
        }
        plan.aims.sort_by_key(|(mode, _)| *mode as u8);
        plan
    }

    /// A member that AWS adds later turns a reviewed operation back into a guess, until a recipe accounts for it.
    pub fn is_reviewed(&self) -> bool {
        self.calls.is_some() && self.unaccounted.is_empty()
    }

    fn account_for(&mut self, op: Op, recipe: Option<&'static Recipe>, leaf: Leaf) {
        let tables = || recipe.map(|recipe| &recipe.members).into_iter().chain([&COMMON.members]);
        let meant = |by_ending| tables().find_map(|members| meaning(members, op, &leaf, by_ending));
        let (mode, kind) = match meant(false).or_else(|| meant(true)) {
            Some(Meaning::Nothing) => return,

            // With no entry to say which is acted on, any of the service's own resources may be.
            Some(Meaning::Refers(id)) if self.calls.is_none() && !id.contains(':') => (Mode::On, Selector::of(id)),
            Some(Meaning::Refers(id)) => (Mode::From, Selector::of(id)),
            None if !leaf.looks_like_a_name() => return,
            None => match self.calls.is_none().then(|| guess::subject(op, &leaf)).flatten() {
                Some(kind) => (Mode::On, Selector::Guessed(kind)),
                None if leaf.ends_with("arn") => (Mode::From, Selector::Any),
                None => return self.unaccounted.push(leaf.path),
            },
        };
        self.aims.push((mode, Aim::new(kind, path_of(&leaf.path).ok())));
    }
}

enum Meaning {
    Refers(&'static str),
    Nothing,
}

fn meaning(members: &'static Members, op: Op, leaf: &Leaf, by_ending: bool) -> Option<Meaning> {
    let lists = |entries: &[String]| {
        entries.iter().any(|entry| entry.starts_with('*') == by_ending && leaf.is_called(op, entry))
    };
    let kind = members.refer.iter().find(|(_, entries)| lists(entries));
    kind.map(|(id, _)| Meaning::Refers(id)).or_else(|| lists(&members.ignore).then_some(Meaning::Nothing))
}

fn entry(recipe: &'static Recipe, op: Op) -> Option<&'static Calls> {
    let name = &op.model.name;
    let covers = |entry: &String| entry.strip_suffix('*').is_some_and(|start| name.starts_with(start));
    recipe.calls.iter().find(|calls| calls.operations.contains(name)).or_else(|| {
        recipe.calls.iter().find(|calls| !op.possible_classes().is_change() && calls.operations.iter().any(covers))
    })
}

/// The paths, from the request's root, of the members that an aim reads.
fn claimed_by(aim: &Aim) -> Vec<String> {
    let start = aim.each.as_ref().map(|each| format!("{each}.")).unwrap_or_default();
    let kind = if let Selector::CloudFormation(path) = &aim.kind { Some(path) } else { None };
    let paths = [aim.path.as_ref(), aim.within.as_ref(), aim.account.as_ref(), kind];
    paths.into_iter().flatten().map(|path| format!("{start}{path}")).collect()
}
