//! The calls of one step.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::attributes::Attribute;
use super::members::{Members, Scope, Subject};
use super::settling::TAGS;
use super::types::{Action, Entry};
use crate::catalog::{self, Op, Shape};
use crate::plans::conventions::{CONVENTIONS, Name};
use crate::plans::plan::PlannedCall;
use crate::plans::planned::{Need, Planned};
use crate::value::Value;

pub struct Calls {
    pub calls: Vec<PlannedCall>,
    /// The attributes that it sets or changes, and that none of the calls carries.
    pub left: Vec<String>,
}

/// A call, and the attributes that went into it.
type Built = (PlannedCall, BTreeSet<String>);

struct Builder<'a> {
    subject: &'a Subject<'a>,
    region: &'a str,
    /// The attributes that are still to be set.
    wanted: BTreeSet<String>,
}

/// `None` if there is no telling which call makes or deletes it.
pub fn calls(subject: &Subject<'_>, region: &str) -> Option<Calls> {
    let Subject { kind, action, now, before, .. } = subject;
    if *action == Action::Delete && CONVENTIONS.keeps.iter().any(|name| now.get(name).is_set()) {
        return Some(Calls { calls: Vec::new(), left: Vec::new() });
    }
    let is_wanted = |(name, value): &(&String, &Attribute)| match action {
        Action::Create => value.is_set(),
        Action::Update => !value.is_still(before.get(name)),
        Action::Delete => false,
    };
    let wanted = now.block().into_iter().flatten().filter(is_wanted).map(|(name, _)| name.clone()).collect();
    let mut builder = Builder { subject, region, wanted };

    let has_main = *action != Action::Update && kind.reviewed.adopts.is_empty();
    let mut built = if has_main { builder.main()? } else { Vec::new() };
    builder.take(&built);
    built.extend(builder.entries().filter(|entry| !(entry.main && has_main)).flat_map(|entry| builder.reviewed(entry)));
    builder.take(&built);
    if *action != Action::Delete {
        built.extend(builder.tags());
        let others =
            kind.derived(builder.listed(), *action).filter(|op| kind.derived.tag.iter().all(|id| id != op.id()));
        built.extend(others.filter_map(|op| builder.derived(op)));
        builder.take(&built);
    }

    let is_sent = |name: &String| !CONVENTIONS.unsent.is_match(name) && !kind.reviewed.unsent.contains(name);
    let left = builder.wanted.into_iter().filter(is_sent).collect();
    Some(Calls { calls: built.into_iter().map(|(call, _)| call).collect(), left })
}

/// The words that AWS may have for a type: those of its name, and those of the call that makes it.
pub fn nouns(name: &str, kind: super::types::Type) -> Vec<Vec<String>> {
    let own = Name::of(name.strip_prefix("aws_").unwrap_or(name)).words;
    let main = kind.reviewed.calls.iter().find(|it| it.main && it.on.contains(&Action::Create)).map(|it| &it.call);
    let op = main.or(kind.derived.create.first()).and_then(|id| catalog::operation(id)).filter(|op| is_making(*op));
    let of_op = op.map(|op| Name::of(&op.model.name).words.into_iter().skip(1).collect());
    kind.reviewed.noun.iter().map(|noun| Name::of(noun).words).chain(of_op).chain([own]).collect()
}

impl Builder<'_> {
    fn entries(&self) -> impl Iterator<Item = &'static Entry> {
        self.subject.kind.reviewed.calls.iter().filter(|entry| entry.on.contains(&self.subject.action))
    }

    fn listed(&self) -> &'static [String] {
        let derived = self.subject.kind.derived;
        match self.subject.action {
            Action::Create => &derived.create,
            Action::Update => &derived.update,
            Action::Delete => &derived.delete,
        }
    }

    /// What these calls carry is no longer wanted.
    fn take(&mut self, built: &[Built]) {
        self.wanted.retain(|name| built.iter().all(|(_, carried)| !carried.contains(name)));
    }

    /// The calls that make or delete it. Some types need none.
    fn main(&self) -> Option<Vec<Built>> {
        let (Subject { kind, action, now, .. }, listed) = (self.subject, self.listed());
        let reviewed = || self.entries().filter(|entry| entry.main);
        if let Some(built) = reviewed().map(|entry| self.reviewed(entry)).find(|built| !built.is_empty()) {
            return Some(built);
        }
        let Some(op) = kind.derived(listed, *action).next() else {
            let is_needed = reviewed().next().is_some() || *action == Action::Create && !listed.is_empty();
            return (!is_needed).then(Vec::new);
        };
        (listed.first()? == op.id() && is_removing(op) == (*action == Action::Delete)).then_some(())?;
        Some(vec![self.build(op, &Entry { main: true, ..Entry::default() }, now, true)?])
    }

    fn reviewed(&self, entry: &Entry) -> Vec<Built> {
        let Some(op) = catalog::operation(&entry.call) else { return Vec::new() };
        let (tests, now) = (self.members(op, false), &self.subject.now);
        if !entry.when.iter().all(|test| tests.holds(test, self.scope(now, true))) {
            return Vec::new();
        }
        let mut built = match &entry.each {
            Some(path) => tests
                .items(path, self.scope(now, true))
                .into_iter()
                .filter_map(|it| self.build(op, entry, it, false))
                .collect(),
            None => Vec::from_iter(self.build(op, entry, now, true)),
        };
        let is_certain = entry.always
            || self.subject.action == Action::Delete
            || entry.main && self.subject.action == Action::Create;
        let each = entry.each.iter().map(|path| path.trim_start_matches(['+', '-']).to_owned());
        let declared: Vec<_> = entry.attributes.iter().cloned().chain(each).collect();
        built.retain_mut(|(_, carried)| {
            let is_for =
                |name: &String| if declared.is_empty() { carried.contains(name) } else { declared.contains(name) };
            let is_due = is_certain || self.wanted.iter().any(is_for);
            carried.extend(declared.iter().cloned());
            is_due
        });
        built
    }

    /// A call beside the main one, if it sets something that is wanted.
    fn derived(&self, op: Op) -> Option<Built> {
        let Subject { kind, action, now, before, .. } = self.subject;
        let is_upsert = kind.derived.create.first().is_some_and(|id| id == op.id());
        if is_upsert && *action == Action::Create || is_making(op) && !is_upsert && !op.model.name.starts_with("Put") {
            return None;
        }
        let entry = Entry { whole: is_upsert || op.model.name.starts_with("Put"), ..Entry::default() };
        let (call, mut carried) = self.build(op, &entry, now, true)?;
        call.params.iter().find(|field| field.need >= Need::Names)?;
        let is_cleared = |name: &String| self.wanted.contains(name) && !now.get(name).is_set();
        if is_removing(op) {
            // `DeleteX` is made where `PutX` would have nothing to put.
            let setter = crate::recipes::undone_by(op).filter(|_| *action == Action::Update)?;
            carried = self.build(setter, &entry, before, true)?.1.into_iter().filter(is_cleared).collect();
        } else if op.model.name.starts_with("Put") && !is_upsert {
            carried.retain(|name| !is_cleared(name) || matches!(now.get(name), Attribute::Scalar(Value::Bool(_))));
        }
        (!carried.is_disjoint(&self.wanted)).then_some((call, carried))
    }

    fn tags(&self) -> Vec<Built> {
        let Subject { kind, action, now, .. } = self.subject;
        let mut built = Vec::new();
        for (is_removal, source) in [(false, TAGS), (false, "set_tags"), (true, "removed_tags")] {
            let Some(mut values) = now.block().cloned().filter(|_| self.wanted.contains(source)) else { continue };
            values
                .extend([(TAGS.into(), now.get(source).clone()), ("tag_keys".into(), now.get("removed_keys").clone())]);
            let (values, entry) = (Attribute::Block(values), Entry { whole: true, ..Entry::default() });
            let ops = kind.derived(&kind.derived.tag, *action).filter(|op| is_removing(*op) == is_removal);
            let mut each = ops.filter_map(|op| self.build(op, &entry, &values, true));
            let first = each.find(|(_, carried)| carried.contains(TAGS) || carried.contains("tag_keys"));
            built.extend(first.map(|(call, _)| (call, [source, "removed_keys"].map(str::to_owned).into())));
        }
        built
    }

    /// `None` if the call needs a member that the resource does not give.
    fn build(&self, op: Op, entry: &Entry, values: &Attribute, is_top: bool) -> Option<Built> {
        let action = self.subject.action;
        let members = self.members(op, entry.main && action == Action::Create);
        let mut fields =
            members.of(op.input(), self.scope(values, is_top), &entry.with, entry.only, &mut BTreeSet::new());
        let is_emptied =
            |name: &str| entry.with.get(name).and_then(Value::as_str).is_some_and(|it| it.ends_with("$empty"));
        let is_given =
            |name: &str| is_emptied(name) || fields.iter().any(|it| it.name == name && it.value != Planned::Empty);
        op.input().iter().all(|member| !member.required || member.streaming || is_given(&member.name)).then_some(())?;

        let carried = members.carried.take();
        let is_whole = entry.whole || entry.only || entry.each.is_some() || entry.main && action != Action::Update;
        let (mut times, mut sets) = (1, 0);
        for (field, member) in
            fields.iter_mut().filter_map(|it| op.input().iter().find(|m| m.name == it.name).map(|m| (it, m)))
        {
            let sources = || carried.iter().filter(|(member, _)| *member == field.name).map(|(_, attribute)| attribute);
            let is_wanted = sources().any(|name| self.wanted.contains(name));
            field.need = match field.need {
                _ if member.required && field.value != Planned::Empty => Need::Must,
                _ if is_wanted && !is_whole => Need::Sets,
                // A provider sends again what has not changed only in a call that replaces it all, and only if it is written.
                Need::Must if sources().next().is_some() && !is_wanted && entry.each.is_none() => {
                    let is_left = action == Action::Update && !sources().any(|name| self.subject.is_written(name));
                    if !is_whole || is_left && !entry.only { Need::May } else { Need::Must }
                }
                need => need,
            };
            sets += usize::from(field.need == Need::Sets);
            if entry.parts {
                times = times.max(field.value.allow_parts(matches!(op.service.shape(member.shape), Shape::Map { .. })));
            }
        }
        let streamed = op.input().iter().find(|member| member.streaming);
        let body =
            streamed.and_then(|member| fields.iter().position(|it| it.name == member.name)).map(|at| fields.remove(at));
        let call = PlannedCall {
            sha256: body.and_then(|body| hash_of(body.value)),
            times: entry.times.unwrap_or(times.max(sets).try_into().unwrap_or(1)),
            is_main: entry.main && action != Action::Update,
            makes: members.makes,
            reads_secret: entry.reads_secret,
            loss: entry.loss.clone(),
            ..PlannedCall::new(op.id(), self.region, fields)
        };
        Some((call, carried.into_iter().map(|(_, attribute)| attribute).collect()))
    }

    fn members(&self, op: Op, makes: bool) -> Members<'_> {
        Members {
            subject: self.subject,
            op,
            makes,
            carried: Default::default(),
            within: Default::default(),
            fill: Members::filled,
        }
    }

    fn scope<'s>(&'s self, values: &'s Attribute, is_top: bool) -> Scope<'s> {
        Scope { values, up: &Attribute::Null, nouns: &self.subject.nouns, is_top, flattened: 0 }
    }
}

fn hash_of(body: Planned) -> Option<String> {
    match body {
        Planned::Sha256(hash) => Some(hash),
        Planned::Empty => Some(hex::encode(Sha256::digest([]))),
        Planned::Is(value) => Some(hex::encode(Sha256::digest(BASE64_STANDARD.decode(value.as_str()?).ok()?))),
        _ => None,
    }
}

fn is_making(op: Op) -> bool {
    CONVENTIONS.making.iter().any(|verb| op.model.name.starts_with(verb))
}

fn is_removing(op: Op) -> bool {
    CONVENTIONS.removing.iter().any(|verb| op.model.name.starts_with(verb))
}
