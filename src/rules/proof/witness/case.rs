//! Test cases for one operation that come as near as they can to a solution. Any of them may miss.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde_json::json;

use super::params;
use crate::catalog::{Arn, Class, Classes, Op};
use crate::facts::{Mark, Preparation, Role, TagChange, Target};
use crate::findings::Risk;
use crate::rules::evaluate::param_checks;
use crate::rules::language::inputs::Input;
use crate::rules::offline::examples::{ACCOUNT, Example, Lookup, OPTIONAL};
use crate::rules::proof::groups::{Group, Member};
use crate::rules::proof::model::unknowns::{Attribute, Flag, Place, Solution, Unknown};
use crate::rules::proof::pair::{Pair, Side};
use crate::rules::proof::samples;
use crate::rules::question::Completeness;
use crate::value::Value;
use crate::wire::Params;
use crate::{cost, recipes, stacks};

const SUBJECT: Place = Place::Subject(0);
const SOURCE: Place = Place::Source(0);

pub struct Cases<'a> {
    pub pair: &'a Pair<'a>,
    pub group: &'a Group,
    pub solution: &'a Solution,
}

impl Cases<'_> {
    /// `plainest` are the operation's parameters before the solution has its say.
    pub fn of(&self, Member { op, effect }: Member, plainest: &Params) -> Vec<Example> {
        let Some(params) = self.provoked(op, self.params(op, plainest.clone())) else { return Vec::new() };
        let named = self.renamed(op, SUBJECT, &params).into_iter();
        let named = named.flat_map(|params| self.renamed(op, SOURCE, &params));
        let cases = named.filter_map(|params| self.case(op, params));
        match effect.filter(|_| stacks::inspects(op)) {
            Some(effect) => cases.flat_map(|case| self.with_members(&case, effect)).collect(),
            None => cases.collect(),
        }
    }

    pub fn has(&self, place: Place, flag: Flag) -> bool {
        self.holds(&Unknown::Flag(place, flag))
    }

    pub fn text(&self, place: Place, name: &str) -> Option<&str> {
        self.solution.get(&Unknown::Value(place, Attribute::Resource(name.to_owned())))?.as_str()
    }

    fn holds(&self, unknown: &Unknown) -> bool {
        self.solution.get(unknown) == Some(&Value::Bool(true))
    }

    fn is(&self, place: Place, name: &str) -> bool {
        self.holds(&Unknown::Value(place, Attribute::Resource(name.to_owned())))
    }

    /// The attributes that the solution says are there or not, each with its value if it is. That may be null.
    fn optional(&self, place: Place) -> impl Iterator<Item = (&Attribute, Option<&Value>)> {
        self.solution.keys().filter_map(move |unknown| match unknown {
            Unknown::Has(own, attribute) if *own == place => {
                let value = self.solution.get(&Unknown::Value(place, attribute.clone())).unwrap_or(&Value::Null);
                Some((attribute, self.holds(unknown).then_some(value)))
            }
            _ => None,
        })
    }

    fn params(&self, op: Op, mut params: Params) -> Params {
        for (attribute, value) in self.optional(Place::Call) {
            match (attribute, value) {
                (Attribute::Param(path), Some(value)) => params = params::with(op, &params, path, value),
                (Attribute::Param(path), None) => params::remove(&mut params, path),
                _ => {}
            }
        }
        // A batch's items have the members of the single call.
        for (attribute, value) in self.optional(Place::Implied) {
            let (Attribute::Param(path), Some(value)) = (attribute, value) else { continue };
            if let Some((own, _)) = params::leaves(op).iter().find(|(own, _)| own.ends_with(path)) {
                params = params::with(op, &params, own, value);
            }
        }
        params
    }

    /// With what gives the call its findings, its added classes and its source. `None` if nothing does.
    fn provoked(&self, op: Op, mut params: Params) -> Option<Params> {
        let call = |params: &Params| samples::call(op, params.clone());
        let anything = [Value::Null];
        for unknown in self.solution.keys().filter(|unknown| self.holds(unknown)) {
            let Unknown::Flag(Place::Call, flag) = unknown else { continue };
            params = match flag {
                Flag::Class(Class::ReadSecret) if (self.pair.late_classes)(op).reads_secret => continue,
                Flag::Class(_) if stacks::inspects(op) => continue,
                Flag::Class(class) if !op.possible_classes().contains(*class) => return None,
                Flag::Class(class) => params::provoke(op, &params, &anything, |it| op.classes(it).contains(*class))?,
                Flag::Finding(Risk::ChangesRuleTag) | Flag::ChangesTagOf(_) => {
                    let key = self.tag_to_change(flag);
                    let changes = |it: &Params| recipes::targets(&call(it), ACCOUNT).tag_change;
                    let is_changed = |it: &Params| matches!(changes(it), TagChange::Keys(keys) if keys.contains(key));
                    recipes::may_change_tags(op).then(|| params::provoke(op, &params, &[key.into()], is_changed))??
                }
                Flag::Finding(risk) => {
                    let found = |it: &Params| param_checks::run(&call(it), ACCOUNT, Completeness::Clear).0;
                    let has_it = |it: &Params| found(it).iter().any(|found| found.is(*risk));
                    params::provoke(op, &params, samples::values_with(*risk), has_it)?
                }
                Flag::Lesser(Class::Read) => {
                    let test = (self.pair.late_classes)(op).dry_run?;
                    params::provoke(op, &params, samples::dry_runs(), |it| test.holds(it))?
                }
                Flag::HasSource => {
                    let has_one = |it: &Params| target(op, it, SOURCE).is_some();
                    recipes::may_have_sources(op).then(|| params::provoke(op, &params, &anything, has_one))??
                }
                _ => continue,
            };
        }
        Some(params)
    }

    fn tag_to_change(&self, flag: &Flag) -> &str {
        let side = if *flag == Flag::ChangesTagOf(Side::New) { Side::New } else { Side::Old };
        match self.pair.own_tags.get(side).first().filter(|_| matches!(flag, Flag::ChangesTagOf(_))) {
            Some(Input::Tag(key)) => key.as_deref().unwrap_or(samples::ANY),
            Some(_) => samples::production().first().map_or("", |(key, _)| key),
            None => "countersign",
        }
    }

    /// The ways to give the target the solution's name or ARN, and then the parameters as they were.
    fn renamed(&self, op: Op, place: Place, params: &Params) -> Vec<Params> {
        let Some(target) = target(op, params, place) else { return vec![params.clone()] };
        let by_arn = self.text(place, "arn").and_then(|arn| {
            let start = Arn::parse(&target.arn)?.resource.strip_suffix(&target.name)?;
            Arn::parse(arn)?.resource.strip_prefix(start)
        });
        let mut ways = Vec::new();
        for name in self.text(place, "name").into_iter().chain(by_arn).filter(|name| !name.is_empty()) {
            let mut edits = vec![vec![(target.name.as_str(), name)]];
            match (target.name.split_once('/'), name.split_once('/')) {
                (Some((whole, part)), Some(wanted)) => edits.push(vec![(whole, wanted.0), (part, wanted.1)]),
                (Some((whole, part)), None) => edits.extend([vec![(whole, name)], vec![(part, name)]]),
                _ => {}
            }
            ways.extend(edits.into_iter().filter_map(|edits| {
                let mut params = params.clone();
                edits.iter().all(|(old, new)| params::rename(&mut params, old, new)).then_some(params)
            }));
        }
        ways.into_iter().chain([params.clone()]).collect()
    }

    fn case(&self, op: Op, params: Params) -> Option<Example> {
        let mut case = self.context(op, &params)?;
        case.agent = self.group.agent.clone().or(case.agent);
        // Without this, a costly call's cost would be in doubt.
        let is_costly = cost::is_costly(&samples::call(op, params.clone())) || stacks::inspects(op);
        case.cost = (is_costly && !self.has(Place::Call, Flag::NoEstimate)).then(|| case.cost.unwrap_or(0));
        let subject = target(op, &params, SUBJECT);
        case.prepares = case.prepares.filter(|prepares| match prepares {
            Preparation::ChangeSet => stacks::previews(op),
            Preparation::Asset | Preparation::UnverifiedAsset => {
                subject.as_ref().is_some_and(|it| it.kind == "s3:object")
            }
        });
        case.production =
            self.has(SUBJECT, Flag::InProductionAccount) || subject.is_none() && self.is(SUBJECT, "production");
        let is = |flag: Flag| self.has(SUBJECT, flag.clone()) || self.has(SOURCE, flag);
        case.lookup = match () {
            () if is(Flag::Failed) => Lookup::Failed,
            () if is(Flag::Unchecked) => Lookup::Unchecked,
            () if self.is(SUBJECT, "new") => Lookup::Absent,
            () => Lookup::Found,
        };
        if subject.is_some() || stacks::inspects(op) {
            (case.tags, case.created_by) = (self.tags(SUBJECT), self.creator(SUBJECT));
        }
        if let Some(source) = target(op, &params, SOURCE).filter(|_| self.has(Place::Call, Flag::HasSource)) {
            case.tags_of.extend(Some((source.name.clone(), self.tags(SOURCE))).filter(|it| it.1 != case.tags));
            case.creator_of.extend(self.creator(SOURCE).map(|creator| (source.name, creator)));
        }
        for (attribute, value) in self.optional(Place::Call).chain(self.optional(SUBJECT)) {
            let (Attribute::Since(history), Some(value)) = (attribute, value) else { continue };
            let ago = format!("{:#}", SignedDuration::from_millis(value.as_i64().unwrap_or(60_000)));
            case.since.extend(self.pair.keepers(*history).map(|(_, id)| (key_for(self.pair, id), ago.clone())));
        }
        self.reclass(&mut case, op, op.classes(&params));
        Some(Example { params, ..case })
    }

    /// A case's keys are the names of `context`'s attributes.
    fn context(&self, op: Op, params: &Params) -> Option<Example> {
        let mut keys = Params::new();
        for (unknown, value) in self.solution {
            let key = match unknown {
                Unknown::Value(_, Attribute::Agent) => "agent".to_owned(),
                Unknown::Value(_, Attribute::Context(name)) => crate::text::words(name).replace(' ', "-"),
                _ => continue,
            };
            keys.extend((*value != "").then(|| (key, value.clone())));
        }
        let arn = self.text(SUBJECT, "arn").and_then(Arn::parse).filter(|_| target(op, params, SUBJECT).is_some());
        for (key, value) in arn.into_iter().flat_map(|arn| [("region", arn.region), ("account", arn.account)]) {
            keys.extend((!value.is_empty() && !keys.contains_key(key)).then(|| (key.to_owned(), value.into())));
        }
        let mut case = json!({ "name": "", "call": op.id(), "expect": "deny" });
        case.as_object_mut()?.extend(serde_json::to_value(keys).ok()?.as_object()?.clone());
        serde_json::from_value(case).ok()
    }

    fn tags(&self, place: Place) -> BTreeMap<String, String> {
        let tag = |(attribute, value): (&Attribute, Option<&Value>)| match attribute {
            Attribute::Tag(key) => Some((key.clone(), value?.as_str().unwrap_or(samples::ANY).to_owned())),
            _ => None,
        };
        let mut tags: BTreeMap<_, _> = self.optional(place).filter_map(tag).collect();
        let is_marked = tags.iter().any(|(key, value)| Mark::Production.is_set_by(key, value));
        let moves = self.has(Place::Call, Flag::ChangesTagOf(Side::Old))
            && self.pair.own_tags.old.first() == Some(&&Input::Mark(Mark::Production));
        if (moves || self.is(place, "production")) && !is_marked && !self.has(place, Flag::InProductionAccount) {
            let is_unread =
                |key: &String| !self.solution.contains_key(&Unknown::Has(place, Attribute::Tag(key.clone())));
            tags.extend(samples::production().iter().find(|(key, _)| is_unread(key)).cloned());
        }
        tags.extend(self.is(place, "protected").then(|| ("countersign".to_owned(), "protect".to_owned())));
        tags
    }

    fn creator(&self, place: Place) -> Option<String> {
        self.text(place, "createdBy").filter(|name| !name.is_empty()).map(str::to_owned)
    }

    /// Says what the gateway would have to find out for the call to have the solution's classes.
    fn reclass(&self, case: &mut Example, op: Op, own: Classes) {
        let late = (self.pair.late_classes)(op);
        let is_secret = self.has(Place::Call, Flag::Class(Class::ReadSecret)) && !own.contains(Class::ReadSecret);
        let has_secrets = !own.contains(Class::ReadSecret) && (!own.is_change() || !op.model.screened.is_empty());
        case.reads_back = self.has(Place::Call, Flag::ReadsBack) && has_secrets;
        if let Some(lesser) = Class::ALL.into_iter().find(|class| self.has(Place::Call, Flag::Lesser(*class))) {
            case.classes = Some(vec![lesser].into());
        } else if is_secret && late.reads_secret {
            case.classes = Some(own.with(Class::ReadSecret));
        }
        if stacks::inspects(op) && case.deletes.is_empty() && self.has(Place::Call, Flag::Class(Class::Destroy)) {
            case.deletes = samples::usual("deletes").into_iter().take(1).collect();
        }
        if stacks::inspects(op) && self.has(Place::Call, Flag::Class(Class::Permissions)) {
            case.adds.extend(samples::usual("permissions"));
        }
    }

    /// The case with each change to a stack's resources that may have the effect.
    fn with_members(&self, case: &Example, effect: Op) -> Vec<Example> {
        let mut cases = Vec::new();
        for kind in stacks::types_that_call(|id| id == effect.id()).into_iter().take(4) {
            let member = format!("{kind} {}", self.text(SUBJECT, "name").unwrap_or(samples::ANY));
            let lists: [fn(&mut Example) -> &mut Vec<String>; 3] =
                [|case| &mut case.deletes, |case| &mut case.adds, |case| &mut case.changes];
            cases.extend(lists.map(|list| {
                let mut case = case.clone();
                list(&mut case).push(member.clone());
                case
            }));
        }
        cases
    }
}

/// How a case that is for both sets names a rule that only one may have.
pub fn key_for(pair: &Pair, id: &str) -> String {
    let is_in_both = Side::BOTH.into_iter().all(|side| pair.has_id(side, id));
    if is_in_both { id.to_owned() } else { format!("{id}{OPTIONAL}") }
}

pub fn target(op: Op, params: &Params, place: Place) -> Option<Target> {
    let is_source = |target: &Target| target.role == Role::Source && op.model.classes.is_change();
    let targets = recipes::targets(&samples::call(op, params.clone()), ACCOUNT).targets;
    targets.into_iter().find(|target| is_source(target) == (place == SOURCE))
}
