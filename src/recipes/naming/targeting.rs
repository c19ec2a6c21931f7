//! All that the recipes say about one operation, worked out once.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use super::guess;
use super::members::{Leaf, leaves};
use crate::catalog::{self, Op, Path};
use crate::facts::Tier;
use crate::recipes::format::embedded::{self, COMMON};
use crate::recipes::format::path::path_of;
use crate::recipes::format::recipe::{Calls, MemberMeanings, Recipe};
use crate::recipes::format::relation::Relation;
use crate::recipes::format::resource_type::{TargetSpec, TypeSpec};
use crate::wire::Params;

#[derive(Debug, Default)]
pub struct Targeting {
    /// The operation's entry in its recipe. Without one, all else here is a guess.
    pub calls: Option<&'static Calls>,
    pub specs: Vec<(Relation, TargetSpec)>,
    /// Paths of the members that look like names, and that no recipe accounts for.
    pub unaccounted: Vec<Path>,
}

impl Targeting {
    pub fn of(op: Op) -> &'static Self {
        type ByOperation = HashMap<Op, OnceLock<Targeting>>;
        static BY_SERVICE: LazyLock<HashMap<&str, OnceLock<ByOperation>>> =
            LazyLock::new(|| catalog::names_with_own().map(|service| (service, OnceLock::new())).collect());
        static NOTHING: LazyLock<Targeting> = LazyLock::new(Targeting::default);
        let service = BY_SERVICE.get(op.service.name.as_str());
        let operations =
            service.map(|it| it.get_or_init(|| op.service.ops().map(|op| (op, OnceLock::new())).collect()));
        operations.and_then(|all| all.get(&op)).map_or(&NOTHING, |kept| kept.get_or_init(|| Self::work_out(op)))
    }

    fn work_out(op: Op) -> Self {
        let recipe = embedded::recipe(&op.service.name);
        let mut targeting = Self { calls: recipe.and_then(|recipe| entry(recipe, op)), ..Self::default() };
        if let Some(Calls { on, inside, copies, from, .. }) = targeting.calls {
            for (relation, specs) in
                [(Relation::On, on), (Relation::Inside, inside), (Relation::Copies, copies), (Relation::From, from)]
            {
                targeting.specs.extend(specs.iter().map(|spec| (relation, spec.clone())));
            }
        }
        let claimed: Vec<String> = targeting.specs.iter().flat_map(|(_, spec)| claimed_by(spec)).collect();
        let leaves = leaves(op.service, op.input());
        // Such as a filter, which holds no name itself.
        let unsettled = targeting.calls.into_iter().flat_map(|calls| &calls.unsettled);
        let structures = unsettled.filter(|path| leaves.iter().all(|leaf| leaf.path != **path));
        targeting.unaccounted.extend(structures.filter_map(|path| path_of(path).ok()));
        for leaf in leaves.into_iter().filter(|leaf| !claimed.contains(&leaf.path)) {
            targeting.account_for(op, recipe, leaf);
        }
        targeting.specs.sort_by_key(|(relation, _)| *relation as u8);
        targeting
    }

    /// A member that AWS adds later turns a reviewed operation back into a guess, until a recipe accounts for it.
    pub fn is_reviewed(&self) -> bool {
        self.calls.is_some_and(|calls| !calls.incomplete) && self.unaccounted.is_empty()
    }

    /// What it acts on need not exist yet.
    pub fn makes(&self) -> bool {
        self.calls.is_some_and(Calls::makes)
    }

    pub fn deletes(&self) -> bool {
        self.calls.is_some_and(Calls::deletes)
    }

    /// The tier of the list of one call's targets. A member that the call leaves out names nothing.
    pub fn tier(&self, params: &Params) -> Tier {
        let names_more = self.unaccounted.iter().any(|path| !path.values(params).is_empty());
        self.calls.filter(|calls| !(names_more || calls.incomplete)).map_or(Tier::Guessed, |calls| calls.tier)
    }

    fn account_for(&mut self, op: Op, recipe: Option<&'static Recipe>, leaf: Leaf) {
        let Ok(path) = path_of(&leaf.path) else { return };
        let is_unsettled = self.calls.is_some_and(|calls| calls.unsettled.contains(&leaf.path));
        // With no entry to say which is acted on, any of the service's own resources may be.
        let may_be_subject = is_unsettled || self.calls.is_none_or(|calls| calls.incomplete);
        let common = (!is_unsettled).then_some(&COMMON.members);
        let tables = || recipe.map(|recipe| &recipe.members).into_iter().chain(common);
        let meant = |by_ending| tables().find_map(|members| meaning(members, op, &leaf, by_ending));
        let (relation, kind) = match meant(false).or_else(|| meant(true)) {
            Some(Meaning::Nothing) => return,
            Some(Meaning::Refers(id)) if may_be_subject && !id.contains(':') => (Relation::On, TypeSpec::of(id)),
            Some(Meaning::Refers(id)) => (Relation::From, TypeSpec::of(id)),
            None if !(is_unsettled || leaf.looks_like_a_name()) => return,
            None => {
                let is_open =
                    is_unsettled || !leaf.ends_with("arn") && self.calls.is_none_or(|it| it.tier == Tier::Reviewed);
                self.unaccounted.extend(is_open.then(|| path.clone()));
                match may_be_subject.then(|| guess::subject(op, &leaf)).flatten() {
                    Some(kind) => (Relation::On, TypeSpec::Guessed(kind)),
                    None if leaf.ends_with("arn") => (Relation::From, TypeSpec::Any),
                    None => return,
                }
            }
        };
        self.specs.push((relation, TargetSpec::new(kind, Some(path))));
    }
}

enum Meaning {
    Refers(&'static str),
    Nothing,
}

fn meaning(members: &'static MemberMeanings, op: Op, leaf: &Leaf, by_ending: bool) -> Option<Meaning> {
    let lists = |entries: &[String]| {
        entries.iter().any(|entry| entry.starts_with('*') == by_ending && leaf.is_called(op, entry))
    };
    let kind = members.refer.iter().find(|(_, entries)| lists(entries));
    kind.map(|(id, _)| Meaning::Refers(id)).or_else(|| lists(&members.ignore).then_some(Meaning::Nothing))
}

fn entry(recipe: &'static Recipe, op: Op) -> Option<&'static Calls> {
    let name = &op.model.name;
    let covers = |entry: &String| entry.strip_suffix('*').is_some_and(|start| name.starts_with(start));
    let is_read = !op.possible_classes().is_change();
    let lists = |calls: &&Calls| calls.operations.contains(name) || is_read && calls.operations.iter().any(covers);
    recipe.calls.iter().filter(lists).min_by_key(|calls| (calls.tier, !calls.operations.contains(name)))
}

/// The paths, from the request's root, of the members that a spec reads.
fn claimed_by(spec: &TargetSpec) -> Vec<String> {
    let start = spec.each.as_ref().map(|each| format!("{each}.")).unwrap_or_default();
    let kind = if let TypeSpec::CloudFormation(path) = &spec.kind { Some(path) } else { None };
    let paths =
        [spec.path.as_ref(), spec.account.as_ref(), kind].into_iter().chain(spec.within.iter().map(Option::as_ref));
    paths.flatten().map(|path| format!("{start}{path}")).collect()
}
