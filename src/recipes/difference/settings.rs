//! Compares what a call sets with what is there now, at the cost of one more lookup at most (two for a few calls).

use super::conventions::CONVENTIONS;
use super::fitting::Fitting;
use super::listing::state_differences;
use super::sources::{Source, getter, passed, undone_by, what_is_set};
use super::values::compare_values;
use crate::catalog::{Class, Location, Member, Op, Path};
use crate::facts::{Difference, Differences, EXISTS, Fact, Facts, Role, Target};
use crate::recipes::format::field::Field;
use crate::recipes::format::relation::Relation;
use crate::recipes::lookup::failure::Failure;
use crate::recipes::naming::name::{Place, ResourceName};
use crate::recipes::naming::references::references;
use crate::recipes::naming::targeting::Targeting;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::{Call, Params};

/// Hides secrets, so that equal ones stay equal.
pub trait Masks: Sync {
    fn call(&self, call: &Call) -> Params;
    /// Values of which no model says anything, such as a template's.
    fn document(&self, document: &Params) -> Params;
    /// For the value of a stack's parameter.
    fn is_secret(&self, name: &str, value: &str) -> bool;
    fn mask(&self, secret: &str) -> String;
    /// A field of a resource's state, which cards show as it is.
    fn state(&self, value: &Value) -> Value {
        value.clone()
    }
}

struct Settings<'a> {
    call: &'a Call,
    /// The operation whose request has the members to compare. It is another for a call that removes them.
    setter: Op,
    getter: Option<Op>,
    /// The one resource that the call acts on.
    own: Option<(&'a ResourceName, &'a Target)>,
    subject: Option<&'a Target>,
    masks: &'a dyn Masks,
}

/// `None` for a call that sets nothing. `facts` must be fresh.
pub async fn compare_settings(
    reader: &impl Reader,
    call: &Call,
    facts: &Facts,
    account: &str,
    masks: &dyn Masks,
) -> Option<Differences> {
    let targeting = Targeting::of(call.op);
    let references = references(targeting, call, &Place::new(&call.region, account));
    let mut acted_on = references.iter().zip(&facts.targets).filter(|(it, _)| it.relation == Relation::On);
    let own = acted_on.next().filter(|_| acted_on.next().is_none()).map(|(it, target)| (&it.named, target));
    let subject = own.map(|(_, target)| target).or(facts.targets.iter().find(|it| it.role == Role::Subject));
    let exception = CONVENTIONS.calls.get(call.op.id());
    let like = exception.and_then(|it| call.op.service.operation(it.like.as_ref()?));
    let setter = like.or(undone_by(call.op)).unwrap_or(call.op);
    let getter = getter(setter, |name| call.params.contains_key(name));
    let settings = Settings { call, setter, getter, own, subject, masks };

    if let Some(exception) = exception {
        let current = Source::of_exception(reader, &exception.current, call, subject).await;
        let requested = match &exception.requested {
            Some(getter) => Some(Source::of_exception(reader, getter, call, subject).await),
            None => None,
        };
        let mut found = settings.compare(Some(current), requested);
        let is_noted = exception.note_unless.as_ref().is_none_or(|test| !test.holds(&call.params));
        exception.note.iter().filter(|_| is_noted).for_each(|note| found.gap(note));
        return Some(found);
    }
    if subject.is_some_and(is_absent) {
        return settings.new_policies();
    }
    if !settings.are_set() {
        return None;
    }
    if call.payload.is_some() {
        return Some(only_gap("The content that it may replace is not compared."));
    }
    let readable = own.filter(|(_, target)| target.fact.resource().is_some() && target.why_unread().is_none());
    let source = match (getter, readable) {
        (Some(getter), _)
            if readable.is_none_or(|(named, _)| named.kind.reads.iter().take(1).all(|it| it.op != Some(getter))) =>
        {
            Some(Source::of_getter(reader, getter, call).await)
        }
        (_, Some((named, _))) => Source::of_target(reader, named).await,
        _ => None,
    };
    if source.is_none() && own.is_none() {
        return Some(only_gap("What it changes is not read, so the current values are not known."));
    }
    Some(settings.compare(source, None))
}

/// The members of `setter` that neither name the resource nor say how the call is made.
pub fn setting_members(op: Op, setter: Op, getter: Option<Op>, params: &Params) -> Vec<&'static Member> {
    let specs = Targeting::of(op).calls.into_iter().flat_map(|it| it.on.iter().chain(&it.inside));
    let paths = specs.flat_map(|spec| spec.path.iter().chain(&spec.account).chain(spec.within.iter().flatten()));
    let mut naming = Vec::from_iter(paths.map(ToString::to_string));
    naming.extend(getter.into_iter().flat_map(|getter| passed(getter, setter)).map(|it| it.name.clone()));
    let pairs = CONVENTIONS.attribute_values.iter().filter(|(value, _)| params.contains_key(value));
    naming.extend(pairs.map(|(_, name)| name.clone()));
    let is_setting = |it: &&Member| {
        !(it.idempotency_token
            || it.location == Location::Uri
            || naming.contains(&it.name)
            || CONVENTIONS.manner.is_match(&it.name))
    };
    setter.input().iter().filter(is_setting).collect()
}

/// Every setting of a setter as it is now, in the shape of its request.
pub struct Current {
    pub values: Params,
    /// The members of which the answer says nothing.
    pub unknown: Vec<String>,
}

/// The paths in `members` of `setter` that an answer of `read` has no place for, at its `item`.
pub fn unreadable(setter: Op, members: &[&Member], read: Op, item: Option<&Path>) -> Vec<String> {
    let (source, service) = (Source::of_item(read, item, None), setter.service);
    let mut fitting = Fitting { service, unknown: Vec::new(), left_out: Vec::new() };
    for member in members {
        let current = source.as_ref().and_then(|it| it.answered().locate(member, service));
        fitting.note_unreadable(member.name.clone(), member, current, &[]);
    }
    fitting.unknown
}

impl Current {
    /// By the first read of `named`, or else by the call's getter. `None` if the resource is not there.
    pub async fn read(
        reader: &impl Reader,
        call: &Call,
        named: Option<&ResourceName>,
    ) -> Result<Option<Self>, Failure> {
        let getter = getter(call.op, |name| call.params.contains_key(name));
        let source = match (named, getter) {
            (Some(named), _) => Source::of_target(reader, named).await.transpose()?,
            (None, Some(getter)) => Some(Source::of_getter(reader, getter, call).await?),
            (None, None) => return Err(Failure::unfit("no read gives its values".into())),
        };
        let Some(source) = source else { return Ok(None) };
        let (service, mut current) = (call.op.service, Self { values: Params::new(), unknown: Vec::new() });
        let mut fitting = Fitting { service, unknown: Vec::new(), left_out: Vec::new() };
        for member in setting_members(call.op, call.op, getter, &call.params) {
            match source.answered().locate(member, service).filter(|it| fitting.is_comparable(member, *it)) {
                Some(found) => {
                    let value = fitting.fit(&member.name, (member, None), Some(found), true);
                    current.values.extend(value.map(|value| (member.name.clone(), value)));
                }
                None => current.unknown.push(member.name.clone()),
            }
        }
        Ok(Some(current))
    }
}

fn only_gap(why: &str) -> Differences {
    Differences { gaps: vec![why.into()], ..Differences::default() }
}

fn is_absent(target: &Target) -> bool {
    target.fact == Fact::Absent || target.fact.resource().is_some_and(|it| it.state.get(EXISTS) == Some(&false.into()))
}

impl Settings<'_> {
    fn are_set(&self) -> bool {
        let Self { call, setter, getter, own, .. } = *self;
        let calls = Targeting::of(call.op).calls;
        let is_on_tags = calls.is_some_and(|calls| calls.tags.is_some()) && call.op.model.name.contains("Tag");
        // `PutEvents` and the like add to what a resource holds.
        let adds_contents = own.is_none()
            && getter.is_none()
            && self.replaces()
            && !call.op.classes(&call.params).contains(Class::Permissions);
        match what_is_set(call.op) {
            _ if is_on_tags => false,
            Some(_) => !adds_contents,
            None => !self.sets().is_empty() || setter != call.op && getter.is_some(),
        }
    }

    fn replaces(&self) -> bool {
        self.setter.model.name.starts_with("Put")
    }

    fn sets(&self) -> &'static [Field] {
        Targeting::of(self.call.op).calls.map_or(&[], |calls| &calls.sets)
    }

    fn target(&self) -> &str {
        self.subject.map_or(&self.call.op.service.name, |subject| &subject.name)
    }

    /// The attribute that a member such as `AttributeValue` sets.
    fn attribute(&self, member: &str) -> Option<&str> {
        self.call.params.get(CONVENTIONS.attribute_values.get(member)?)?.as_str()
    }

    /// What is made has no old values, but the statements of its policies are worth their words.
    fn new_policies(&self) -> Option<Differences> {
        let mut found = Differences::default();
        compare_values(self.target(), [&Params::new(), &self.masks.call(self.call)], &mut found);
        found.listed.retain(|difference| difference.meaning.is_some());
        (!found.listed.is_empty()).then_some(found)
    }

    fn compare(
        &self,
        current: Option<Result<Source, Failure>>,
        requested: Option<Result<Source, Failure>>,
    ) -> Differences {
        let mut found = Differences::default();
        let (mut after, mut why) = (self.call.params.clone(), None);
        let mut fitting = Fitting { service: self.setter.service, unknown: Vec::new(), left_out: Vec::new() };
        let [current, requested] = [current, requested].map(|source| {
            let note = |failure: &Failure| {
                found.unread |= failure.error.may_pass();
                why = Some(failure.why.clone());
            };
            source?.inspect_err(note).ok()
        });
        if let Some(requested) = &requested {
            after = self.fitted(Some(requested), &after, &mut fitting);
        }
        let before = if why.is_none() { current.as_ref() } else { None };
        let before = self.fitted(before, &after, &mut fitting);
        let [before, after] = [before, after].map(|params| {
            let (op, region) = (self.setter, self.call.region.clone());
            self.masks.call(&Call { op, region, params, unknown: Vec::new(), payload: None })
        });
        compare_values(self.target(), [&before, &after], &mut found);
        self.add_unknown(&fitting.unknown, &after, &mut found);
        found.listed.iter_mut().for_each(|difference| self.relabel(difference));

        if why.is_some() || found.listed.iter().any(|difference| difference.unknown) {
            let why = why.or_else(|| Some(self.subject?.why_unread()?.to_owned()));
            found
                .gap(format!("Some current values are not known: {}.", why.as_deref().unwrap_or("no read gives them")));
        }
        if !fitting.left_out.is_empty() {
            found.gap(format!(
                "The call leaves out what is set now, and AWS may reset it: {}.",
                fitting.left_out.join(", ")
            ));
        }
        if !self.call.unknown.is_empty() {
            found.gap("Members that the catalog does not know are not compared.");
        }
        found
    }

    /// `params`, with each setting as `source` has it.
    fn fitted(&self, source: Option<&Source>, params: &Params, fitting: &mut Fitting) -> Params {
        let (mut fitted, is_own_request) = (params.clone(), self.setter == self.call.op);
        for member in setting_members(self.call.op, self.setter, self.getter, &self.call.params) {
            let (name, requested) = (&member.name, params.get(&member.name));
            let current = source.map(Source::answered).and_then(|answer| match self.attribute(name) {
                Some(attribute) => answer.attribute(attribute),
                None => answer.locate(member, self.setter.service),
            });
            if requested.is_none() && is_own_request {
                // A `Put` that has a getter of its own, or that can make its target, sets all of it.
                let sets_all = self.getter.is_some() || Targeting::of(self.call.op).makes();
                fitting.leave_out(name.clone(), current.filter(|_| self.replaces() && sets_all));
                continue;
            }
            match fitting.fit(name, (member, requested), current, self.replaces() || !is_own_request) {
                Some(value) => drop(fitted.insert(name.clone(), value)),
                None => drop(fitted.remove(name)),
            }
        }
        fitted
    }

    /// A recipe's `sets` knows some values whose names or shapes differ between request and answer.
    fn add_unknown(&self, paths: &[String], after: &Params, found: &mut Differences) {
        let own = self.own.filter(|(_, target)| target.why_unread().is_none());
        let state = own.and_then(|(_, target)| target.fact.resource());
        for path in paths {
            let is_within = |field: &&Field| rest_of(&field.path.to_string(), path).is_some();
            match state.zip(self.sets().iter().find(is_within)) {
                Some((state, field)) => {
                    state_differences(self.target(), field, after, state).into_iter().for_each(|it| found.add(it));
                }
                None => {
                    let requested = path.parse::<Path>().ok().and_then(|path| path.first(after).cloned());
                    found.add(Difference { unknown: true, ..Difference::new(self.target(), path, None, requested) });
                }
            }
        }
    }

    /// A field goes by the name that its recipe or the call gives it.
    fn relabel(&self, difference: &mut Difference) {
        let by_recipe = self.sets().iter().map(|field| (field.path.to_string(), field.label.as_str()));
        let by_call = CONVENTIONS.attribute_values.keys().filter_map(|it| Some((it.clone(), self.attribute(it)?)));
        let relabelled = |(path, label): (String, &str)| Some(format!("{label}{}", rest_of(&difference.field, &path)?));
        if let Some(field) = by_recipe.chain(by_call).find_map(relabelled) {
            difference.field = field;
        }
    }
}

/// What follows `start` in a path that is it, or lies below it.
fn rest_of<'a>(path: &'a str, start: &str) -> Option<&'a str> {
    path.strip_prefix(start).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
