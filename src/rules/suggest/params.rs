//! The conditions that keep a call's parameters to what some calls had, as `language::params` shows them to Cedar.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::cedar::Clause;
use super::forms::FORMS;
use super::names;
use super::past::{HABIT, PastCall};
use crate::catalog::{Class, Member, Op, Shape};
use crate::facts::{Mark, Role, Target};
use crate::recipes;
use crate::rules::grant::text::{literal, starts_with};
use crate::rules::offline::replay::RecordedBy;
use crate::text::unquoted;
use crate::value::Value;
use crate::wire::Call;

/// The most values that are listed for one parameter, and the most bytes in one.
const MAX_CHOICES: usize = 12;
const MAX_BYTES: usize = 2048;
/// A larger number is a time or a serial number, which the next call will exceed.
const MAX_AMOUNT: i64 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Bounds {
    pub clause: Clause,
    /// The parameters that are kept to what was seen.
    pub kept: Vec<String>,
    /// The parameters, or the parts of those, that may have any value.
    pub free: Vec<String>,
}

/// Something varies that must not be left open.
struct TooVaried;

/// Each call that gives a parameter, with all that it gives there.
type Given<'p> = Vec<(&'p PastCall<'p>, Vec<Cow<'p, Value>>)>;

/// Where a parameter is.
#[derive(Clone, Default)]
struct Place {
    cedar: String,
    path: String,
    /// It is below a list, and so a set.
    is_set: bool,
    /// Only listed values will do.
    is_strict: bool,
    /// It is in a parameter that says what the call acts on. Any other may spell a subject's name by chance.
    is_naming: bool,
}

struct Learner {
    op: Op,
    recorded_by: RecordedBy,
    /// Other conditions keep the subjects to one account.
    is_at_home: bool,
    /// The calls run code on what is another's, and any text in them may be that code.
    runs_code: bool,
    kept: Vec<String>,
    free: Vec<String>,
}

impl Bounds {
    pub fn of(op: Op, calls: &[&PastCall], recorded_by: RecordedBy, is_at_home: bool) -> Option<Self> {
        let has = |class| calls.iter().any(|call| call.question.classes.contains(class));
        let runs_code = has(Class::Execute) && !calls.iter().all(|call| call.is_on_own_or_new());
        let mut learner = Learner { op, recorded_by, is_at_home, runs_code, kept: Vec::new(), free: Vec::new() };
        // Any value that decides who may do what could be the one that matters.
        let top = Place { cedar: "context.params".to_owned(), is_strict: has(Class::Permissions), ..Place::default() };
        let given = |call: &&PastCall| Value::Object(call.question.call.params.clone());
        let given = Vec::from_iter(calls.iter().map(|call| (*call as &PastCall, vec![Cow::Owned(given(call))])));
        let clause = learner.structure(&top, op.input(), &given).ok()?;
        Some(Self { clause, kept: learner.kept, free: learner.free })
    }
}

impl Learner {
    fn structure(&mut self, place: &Place, members: &[Member], given: &Given) -> Result<Clause, TooVaried> {
        // In a list of tags, the value beside such a key must not become one that marks the resource.
        let fields = given.iter().flat_map(|(_, values)| values).filter_map(|value| value.as_object());
        let has_mark = place.is_set && fields.flat_map(|it| it.values()).filter_map(Value::as_str).any(is_mark);
        let place = &Place { is_strict: place.is_strict || has_mark, ..place.clone() };
        let (mut clauses, mut never) = (Vec::new(), Vec::new());
        for member in members {
            if member.streaming || member.idempotency_token || FORMS.incidental.is_match(&member.name) {
                continue;
            }
            let found =
                self.below(given, member, |value| value.get(&member.name).map(Cow::Borrowed).into_iter().collect());
            let is_unlogged = matches!(self.recorded_by, RecordedBy::CloudTrail) && self.is_masked(member);
            let (mut place, is_top) = (place.clone(), place.path.is_empty());
            if is_top {
                place.is_strict |= self.runs_code && !FORMS.input.is_match(&member.name);
                place.is_naming = found.first().is_some_and(|(call, _)| names_subjects(call, &member.name));
            }
            if !found.is_empty() {
                let clause = self.field(&place, &member.name, member, &found, given.len())?;
                self.kept.extend((is_top && !clause.is_empty()).then(|| member.name.clone()));
                clauses.push(clause);
            } else if member.required || is_unlogged {
                self.unbounded(&place.child(&member.name))?;
            } else {
                never.push(place.has(&member.name));
            }
        }
        clauses.extend((!never.is_empty()).then_some(Clause::Neither(never)));
        Ok(Clause::all(clauses))
    }

    fn map(&mut self, place: &Place, key: &Member, item: &Member, given: &Given) -> Result<Clause, TooVaried> {
        let keys_of = |map: &Value| Vec::from_iter(map.as_object().into_iter().flat_map(|map| map.keys().cloned()));
        let keys = self.below(given, key, |map| keys_of(map).into_iter().map(|key| Cow::Owned(key.into())).collect());
        if keys.is_empty() {
            return Ok(Clause::Neither(vec![place.has("*keys")]));
        }
        let listed = Place { is_set: true, is_strict: true, ..place.clone() };
        let mut clauses = vec![self.field(&listed, "*keys", key, &keys, given.len())?];
        for name in BTreeSet::from_iter(given.iter().flat_map(|(_, maps)| maps).flat_map(|map| keys_of(map))) {
            // Rules cannot read the entries of these names.
            if ["*keys", "*values"].contains(&name.as_str()) {
                return Err(TooVaried);
            }
            let found = self.below(given, item, |map| map.get(&name).map(Cow::Borrowed).into_iter().collect());
            let place = Place { is_strict: place.is_strict || is_mark(&name), ..place.clone() };
            if !found.is_empty() {
                clauses.push(self.field(&place, &name, item, &found, given.len())?);
            }
        }
        Ok(Clause::all(clauses))
    }

    /// A member that is in `found` of the `among` calls that have what it is a member of.
    fn field(
        &mut self,
        parent: &Place,
        name: &str,
        member: &Member,
        found: &Given,
        among: usize,
    ) -> Result<Clause, TooVaried> {
        let (mut place, mut shape) = (parent.child(name), self.op.service.shape(member.shape));
        let mut is_masked = self.is_masked(member);
        while let Shape::List(item) = shape {
            (place.is_set, is_masked) = (true, is_masked || self.is_masked(item));
            shape = self.op.service.shape(item.shape);
        }
        let clause = match shape {
            _ if is_masked => self.unbounded(&place)?,
            Shape::Structure(structure) => self.structure(&place, &structure.members, found)?,
            Shape::Map { key, value } => self.map(&place, key, value, found)?,
            _ => self.scalar(&place, shape, found)?,
        };
        Ok(if clause.is_empty() || member.required && !place.is_set && name == member.name {
            clause
        } else if found.len() == among {
            Clause::all([parent.has(name), clause])
        } else {
            Clause::any([Clause::Neither(vec![parent.has(name)]), Clause::all([parent.has(name), clause])])
        })
    }

    fn scalar(&mut self, place: &Place, shape: &Shape, found: &Given) -> Result<Clause, TooVaried> {
        let text =
            |value: &Value| if matches!(shape, Shape::Document) { value.to_string() } else { unquoted(value).into() };
        let mut positions = BTreeMap::<String, Vec<usize>>::new();
        let (mut names_subject, mut names_source) = (place.is_naming && !place.path.ends_with("[\"*keys\"]"), false);
        for (position, (call, values)) in found.iter().enumerate() {
            for value in BTreeSet::from_iter(values.iter().map(|value| text(value))) {
                names_subject &= call.subjects().any(|target| is_name_of(&value, target));
                names_source |= call.targets(Role::Source).any(|target| is_name_of(&value, target));
                positions.entry(value).or_default().push(position);
            }
        }
        let seen = Vec::from_iter(positions.keys().map(String::as_str));
        let is_reference = seen.iter().any(|value| FORMS.reference.is_match(value));
        let is_text = matches!(shape, Shape::String | Shape::Document);
        if is_text && names_subject && !names_source && (self.is_at_home || !is_reference) {
            return Ok(Clause::all([]));
        }
        if let (Shape::Float, [only]) = (shape, seen.as_slice())
            && let Some(decimal) = decimal(only)
        {
            return Ok(place.one_of(&[&decimal], false));
        }
        let is_unfit = |value: &&str| value.len() > MAX_BYTES || FORMS.hidden.is_match(value);
        if matches!(shape, Shape::Float | Shape::Timestamp) || seen.iter().any(is_unfit) {
            return self
                .unbounded(&Place { is_strict: place.is_strict || is_reference || names_source, ..place.clone() });
        }
        let listed = (seen.len() <= MAX_CHOICES).then(|| place.one_of(&seen, is_text)).ok_or(TooVaried);
        if place.is_strict || is_reference || listed.is_ok() && is_settled(&positions, found.len()) {
            return listed;
        }
        // What is copied must stay in one folder.
        let prefix = names::shared_prefix(&seen).filter(|prefix| !names_source || prefix.contains('/'));
        let amounts = seen.iter().map(|it| it.parse().ok().filter(|amount: &i64| (0..MAX_AMOUNT).contains(amount)));
        let amounts = amounts.collect::<Option<BTreeSet<_>>>().unwrap_or_default();
        let at = &place.cedar;
        match (shape, prefix, amounts.first().zip(amounts.last())) {
            (Shape::String, Some(prefix), _) if !place.is_set => {
                Ok(Clause::Test(format!("{at} like {}", starts_with(&prefix))))
            }
            (Shape::Integer, _, Some((least, most))) if !place.is_set => {
                Ok(Clause::all([format!("{at} >= {least}"), format!("{at} <= {most}")].map(Clause::Test)))
            }
            (Shape::Integer, _, Some(_)) => listed.or_else(|_| self.unbounded(place)),
            _ if names_source => listed,
            _ => self.unbounded(place),
        }
    }

    fn unbounded(&mut self, place: &Place) -> Result<Clause, TooVaried> {
        self.free.push(place.path.clone());
        if place.is_strict { Err(TooVaried) } else { Ok(Clause::all([])) }
    }

    /// What `pick` finds in each call's values, with lists taken apart.
    fn below<'g>(
        &self,
        given: &'g Given<'g>,
        member: &Member,
        pick: impl Fn(&'g Value) -> Vec<Cow<'g, Value>>,
    ) -> Given<'g> {
        let is_list = matches!(self.op.service.shape(member.shape), Shape::List(_));
        let picked = given.iter().map(|(call, values)| {
            let mut found = Vec::from_iter(values.iter().flat_map(|value| pick(value)));
            while is_list && found.iter().any(|value| value.is_array()) {
                found = found.into_iter().flat_map(items).collect();
            }
            found.retain(|value| !value.is_null());
            (*call, found)
        });
        picked.filter(|(_, found)| !found.is_empty()).collect()
    }

    fn is_masked(&self, member: &Member) -> bool {
        member.secret || matches!(self.op.service.shape(member.shape), Shape::Blob)
    }
}

impl Place {
    fn child(&self, name: &str) -> Self {
        let step = if is_identifier(name) { format!(".{name}") } else { format!("[{}]", literal(name)) };
        let path = if self.path.is_empty() { name.to_owned() } else { format!("{}{step}", self.path) };
        Self { cedar: format!("{}{step}", self.cedar), path, ..*self }
    }

    fn has(&self, name: &str) -> Clause {
        Clause::Test(format!(
            "{} has {}",
            self.cedar,
            if is_identifier(name) { name.to_owned() } else { literal(name) }
        ))
    }

    fn one_of(&self, values: &[&str], is_text: bool) -> Clause {
        let values = Vec::from_iter(values.iter().map(|it| if is_text { literal(it) } else { (*it).to_owned() }));
        Clause::Test(match values.as_slice() {
            _ if self.is_set => format!("[{}].containsAll({})", values.join(", "), self.cedar),
            [only] => format!("{} == {only}", self.cedar),
            _ => format!("[{}].contains({})", values.join(", "), self.cedar),
        })
    }
}

fn items(value: Cow<'_, Value>) -> Vec<Cow<'_, Value>> {
    match value {
        Cow::Borrowed(Value::Array(items)) => items.iter().map(Cow::Borrowed).collect(),
        other => vec![other],
    }
}

/// Whether the next call is likely to bring no new value: the last third of the calls brought few.
fn is_settled(positions: &BTreeMap<String, Vec<usize>>, count: usize) -> bool {
    let is_late = |at: &&usize| HABIT * (**at + 1) > (HABIT - 1) * count;
    let late = |positions: &Vec<usize>| positions.iter().filter(is_late).count();
    let new = positions.values().filter(|positions| late(positions) == positions.len()).map(late).sum::<usize>();
    // The model does not say which strings are enumerations. A few words that repeat are likely to be one.
    let are_words = positions.len() < count.min(5) && !positions.keys().any(|it| it.contains(char::is_numeric));
    positions.len() == 1 || are_words || 3 * new <= positions.values().map(late).sum()
}

/// Whether the call would act on anything else without this parameter.
fn names_subjects(past: &PastCall, member: &str) -> bool {
    let (call, account) = (past.question.call, past.question.account);
    let subjects = |call: &Call| {
        Vec::from_iter(recipes::targets(call, account).targets.into_iter().filter(|it| it.role == Role::Subject))
    };
    let others = call.params.iter().filter(|(name, _)| *name != member);
    let params = others.map(|(name, value)| (name.clone(), value.clone())).collect();
    subjects(&Call::new(call.op, &call.region, params)) != subjects(call)
}

/// As Cedar writes it, if that can hold it exactly.
fn decimal(number: &str) -> Option<String> {
    let number = number.parse().ok().filter(|number: &f64| number.abs() < MAX_AMOUNT as f64)?;
    let text = format!("{number:.4}");
    (text.parse() == Ok(number)).then(|| format!("decimal({})", literal(&text)))
}

/// Whether a parameter gives the target's name, or a piece of it.
fn is_name_of(value: &str, Target { name, arn, .. }: &Target) -> bool {
    let ends_with = |whole: &str, part: &str| whole.strip_suffix(part).is_some_and(|rest| rest.ends_with('/'));
    let is_whole_of_it = name.strip_prefix(value).is_some_and(|rest| rest.starts_with('/'));
    value == name || value == arn || ends_with(value, name) || ends_with(name, value) || is_whole_of_it
}

fn is_mark(key: &str) -> bool {
    Mark::Production.reads(key) || Mark::Protected.reads(key)
}

fn is_identifier(name: &str) -> bool {
    const RESERVED: [&str; 9] = ["else", "false", "has", "if", "in", "is", "like", "then", "true"];
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric())
        && !RESERVED.contains(&name)
}
