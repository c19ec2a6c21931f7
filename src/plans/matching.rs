//! Whether a call's values are the planned ones.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::conventions::CONVENTIONS;
use super::learnt::Learnt;
use super::plan::{Plan, PlannedCall};
use super::planned::{Field, Need, Planned, Rest, looseness};
use super::samples::fixed;
use super::unknown::Resolved;
use crate::facts::Target;
use crate::findings::document;
use crate::value::Value;
use crate::wire::{Call, Params};

/// Compares calls with one plan, as far as that has got.
pub struct Matcher<'a> {
    plan: &'a Plan,
    account: &'a str,
    /// By the first of each set of twins.
    learnt: HashMap<usize, Vec<(&'a PlannedCall, &'a Learnt)>>,
    resolved: RefCell<HashMap<usize, Rc<Resolved<'a>>>>,
}

/// The members that differ, each as its path.
#[derive(Debug, Default, PartialEq)]
pub struct Mismatch {
    pub paths: Vec<Vec<String>>,
}

impl<'a> Matcher<'a> {
    /// `learnt` is by the position of a call.
    pub fn new(plan: &'a Plan, account: &'a str, learnt: impl Iterator<Item = (usize, &'a Learnt)>) -> Self {
        let mut by_twin = HashMap::<_, Vec<_>>::new();
        for (at, learnt) in learnt {
            if let Some((call, step)) = plan.calls.get(at).and_then(|it| Some((it, plan.steps.get(it.step)?))) {
                by_twin.entry(step.twin).or_default().push((call, learnt));
            }
        }
        Self { plan, account, learnt: by_twin, resolved: RefCell::default() }
    }

    /// Of two planned calls that a call fits, it is the one for which this is less.
    pub fn looseness(planned: &PlannedCall) -> usize {
        looseness(&planned.params)
    }

    pub fn check(&self, planned: &PlannedCall, call: &Call) -> Result<(), Mismatch> {
        let mut mismatch = Mismatch::default();
        self.members(&planned.params, &call.params, planned.makes, &mut Vec::new(), &mut mismatch);
        if mismatch.paths.is_empty() { Ok(()) } else { Err(mismatch) }
    }

    /// Whether `later`, of a plan that was made since, is what `planned` has become. It releases nothing.
    pub fn is_still(&self, planned: &PlannedCall, later: &PlannedCall) -> bool {
        (&planned.operation, &planned.region, &planned.sha256) == (&later.operation, &later.region, &later.sha256)
            && self.has_become(&planned.params, &later.params)
    }

    fn has_become(&self, fields: &[Field], later: &[Field]) -> bool {
        fields.len() == later.len()
            && fields
                .iter()
                .zip(later)
                .all(|(field, later)| field.name == later.name && self.became(&field.value, &later.value))
    }

    fn became(&self, planned: &Planned, later: &Planned) -> bool {
        match (planned, later) {
            (Planned::Unknown { .. }, Planned::Unknown { .. }) => true,
            (Planned::Members(fields), Planned::Members(later)) => self.has_become(fields, later),
            _ if planned == later => true,
            _ if later.looseness() == 0 => fixed(later).is_some_and(|value| self.fits(planned, &value, true)),
            (Planned::Json(inner), Planned::Json(later)) => self.became(inner, later),
            (Planned::Items { items, .. }, Planned::Items { items: later, .. }) => self.has_become(items, later),
            _ => matches!(planned, Planned::Unknown { .. }),
        }
    }

    /// Whether a step has made it, or the whole that it is a part of.
    pub fn has_made(&self, target: &Target) -> bool {
        let found_in = target.fact.resource().and_then(|it| it.whole.0.as_deref());
        let wholes = Vec::from_iter(target.name.match_indices('/').filter_map(|(at, _)| target.name.get(..at)));
        self.learnt.values().flatten().any(|(by, learnt)| {
            let is_it = |target: &Target, id: &String| {
                [&target.name, &target.arn].contains(&id) && (!learnt.names.contains(id) || by.could_make(target))
            };
            // The log group `/a/b` is no part of the log group `/a`.
            let is_whole = |id: &String| wholes.contains(&id.as_str()) && by.could_hold(target);
            (learnt.ids.iter().chain(&learnt.parts))
                .any(|id| is_it(target, id) || found_in.map_or_else(|| is_whole(id), |whole| is_it(whole, id)))
        })
    }

    /// The name that it, or its whole, shares with something else that a step made.
    pub fn shared_name(&self, target: &Target) -> Option<&'a str> {
        let mut names = self.learnt.values().flatten().flat_map(|(_, it)| &it.names);
        names.find(|name| is_within(target, name)).filter(|_| !self.has_made(target)).map(String::as_str)
    }

    fn members(&self, fields: &[Field], params: &Params, makes: bool, path: &mut Vec<String>, found: &mut Mismatch) {
        let differs = |path: &[String], name: &str| [path, &[name.to_owned()]].concat();
        let by_name: HashMap<_, _> = fields.iter().rev().map(|field| (field.name.as_str(), field)).collect();
        for (name, value) in params {
            let field = by_name.get(name.as_str());
            let may_be_left_out = field.is_some_and(|field| field.need == Need::May);
            match (field.map(|field| &field.value), value) {
                (Some(Planned::Unknown { .. }), _) if makes && may_be_left_out && is_blank(value, false) => {}
                (Some(Planned::Members(fields)), Value::Object(params)) => {
                    path.push(name.clone());
                    self.members(fields, params, makes, path, found);
                    path.pop();
                }
                (Some(planned), _) if self.fits(planned, value, makes) => {}
                (None, _) if makes && is_blank(value, false) => {}
                _ => found.paths.push(differs(path, name)),
            }
        }
        let lacking = lacking(fields, |_, field| params.contains_key(&field.name));
        found.paths.extend(lacking.map(|field| differs(path, &field.name)));
    }

    fn fits(&self, planned: &Planned, value: &Value, makes: bool) -> bool {
        match (planned, value) {
            (Planned::Any, _) => true,
            (Planned::Is(own), _) if own == value => true,
            (Planned::Empty, _) => is_blank(value, true),
            (Planned::OneOf(each), _) => each.iter().any(|planned| self.fits(planned, value, makes)),
            (Planned::Json(inner), Value::String(text)) => {
                document(text).is_some_and(|it| self.fits(inner, &it, false))
            }
            (Planned::Members(fields), Value::Object(params)) => {
                let mut found = Mismatch::default();
                self.members(fields, params, makes, &mut Vec::new(), &mut found);
                found.paths.is_empty()
            }
            // A policy may give one item in place of a list.
            (Planned::Items { items, is_ordered }, _) => self.items(
                items,
                value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice),
                *is_ordered,
                makes,
            ),
            (Planned::Starts { start, rest }, Value::String(text)) => {
                let form = if *rest == Rest::Unique { &CONVENTIONS.unique } else { &CONVENTIONS.zone };
                text.strip_prefix(start).is_some_and(|rest| form.is_match(rest))
            }
            (Planned::Sha256(hash), Value::String(text)) => {
                BASE64_STANDARD.decode(text).is_ok_and(|bytes| hex::encode(Sha256::digest(bytes)) == *hash)
            }
            (Planned::Unknown { at, form }, _) => self.resolved(*at).is_some_and(|it| it.admits(value, *form)),
            _ => false,
        }
    }

    fn items(&self, items: &[Field], values: &[Value], is_ordered: bool, makes: bool) -> bool {
        if values.len() > items.len() {
            return false;
        }
        let mut free: Vec<_> = items.iter().enumerate().collect();
        if !is_ordered {
            free.sort_by_cached_key(|(_, item)| item.value.looseness());
        }
        let mut taken = HashSet::new();
        for value in values {
            let Some(next) = free.iter().position(|(_, item)| self.fits(&item.value, value, makes)) else {
                return false;
            };
            taken.extend(free.drain(if is_ordered { 0 } else { next }..=next).next_back().map(|(at, _)| at));
        }
        lacking(items, |at, _| taken.contains(&at)).next().is_none()
    }

    fn resolved(&self, at: usize) -> Option<Rc<Resolved<'a>>> {
        let unknown = self.plan.unknowns.get(at)?;
        let resolve = || {
            let (mut values, mut hosts) = (HashSet::new(), HashSet::new());
            let mut add = |(by, learnt): &(&PlannedCall, &'a Learnt), attribute: Option<&String>| {
                let named = learnt.attributes.iter().filter(|(name, _)| attribute.is_none_or(|it| it == name));
                let takes_names = attribute.is_none_or(|it| !CONVENTIONS.qualified.is_match(it));
                let ids = learnt.ids.iter().filter(|id| takes_names || !learnt.names.contains(id) || id.contains(':'));
                for value in ids.chain(named.map(|(_, value)| value)) {
                    values.insert(value.as_str());
                    if !learnt.names.contains(value) || CONVENTIONS.mentions.hosted.contains(&by.operation) {
                        hosts.insert(value.as_str());
                    }
                }
            };
            let steps =
                || unknown.steps.iter().filter_map(|(at, attribute)| Some((self.plan.steps.get(*at)?, attribute)));
            for (twin, attribute) in HashSet::<_>::from_iter(steps().map(|(step, attribute)| (step.twin, attribute))) {
                self.learnt.get(&twin).into_iter().flatten().for_each(|learnt| add(learnt, attribute.as_ref()));
            }
            self.learnt.values().flatten().filter(|_| unknown.is_untraced).for_each(|learnt| add(learnt, None));
            values.extend(steps().flat_map(|(step, _)| &step.naming.ids).map(String::as_str));
            Rc::new(Resolved { unknown, values, hosts, account: self.account })
        };
        Some(self.resolved.borrow_mut().entry(at).or_insert_with(resolve).clone())
    }
}

/// Whether `name` is the target's, or that of its whole.
pub fn is_within(target: &Target, name: &str) -> bool {
    target.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The fields that are needed and not there. Of those of which one is needed, the first.
fn lacking(fields: &[Field], has: impl Fn(usize, &Field) -> bool) -> impl Iterator<Item = &Field> {
    let of = |need| fields.iter().enumerate().filter(move |(_, field)| field.need == need);
    let one = [Need::Names, Need::Sets].map(|need| of(need).next().filter(|_| !of(need).any(|(at, it)| has(at, it))));
    of(Need::Must).filter(move |(at, field)| !has(*at, field)).chain(one.into_iter().flatten()).map(|(_, field)| field)
}

/// `false` and `0` can switch off what AWS would switch on, so they are blank only where the plan has that setting.
fn is_blank(value: &Value, with_zero: bool) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(_) | Value::Number(_) => {
            with_zero && (value.as_bool() == Some(false) || value.as_f64() == Some(0.0))
        }
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(|value| is_blank(value, with_zero)),
    }
}
