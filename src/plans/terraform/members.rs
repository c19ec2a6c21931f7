//! What a request holds, from a resource's attributes: by a type's templates, and else by the likeness of names.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::attributes::{Attribute, Attributes};
use super::file::Block;
use super::surroundings::LocalFile;
use super::types::{Action, Type};
use super::values;
use super::work::Work;
use crate::catalog::{Member, Op, Shape};
use crate::plans::calls::is_incidental;
use crate::plans::conventions::{CONVENTIONS, Name};
use crate::plans::planned::{Field, Form, Need, Planned, Rest};
use crate::recipes::is_ordered;
use crate::value::Value;
use crate::wire::Params;

/// One step's resource.
pub struct Subject<'a> {
    pub kind: Type,
    pub action: Action,
    pub nouns: Vec<Vec<String>>,
    /// The values that its calls are made of: those before a delete, and otherwise those after.
    pub now: Attribute,
    pub before: Attribute,
    /// Its block in the configuration, if the plan has that.
    pub block: Option<&'a Block>,
    /// For a create, what stands for its ids.
    pub own: Planned,
    pub account: &'a str,
    pub files: &'a BTreeMap<String, LocalFile>,
    pub names: &'a RefCell<HashMap<String, Rc<Name>>>,
    pub work: &'a Work,
    /// The texts that the plan marks as sensitive, and the parts that they are split into.
    pub sensitive: &'a RefCell<BTreeSet<String>>,
}

/// Builds one request.
pub struct Members<'a> {
    pub subject: &'a Subject<'a>,
    pub op: Op,
    /// The call makes the resource, so that has no ids yet.
    pub makes: bool,
    /// Each member of the request, with an attribute of the resource that went into it.
    pub carried: RefCell<BTreeSet<(String, String)>>,
    /// The member of the request that is being built.
    pub within: RefCell<String>,
    /// Fills in a template, which may itself have members that go by their names.
    pub fill: fn(&Self, &Member, &Value, Scope<'_>) -> Option<Field>,
}

/// The attributes that members are looked for in.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub values: &'a Attribute,
    pub nouns: &'a [Vec<String>],
    /// Where the list is that they are an item of.
    pub up: &'a Attribute,
    /// They are the resource's own, and not a block's.
    pub is_top: bool,
    /// How many structures with no block of their own this is inside.
    pub flattened: usize,
}

pub const MAX_FLATTENED: usize = 2;
/// No value fits it.
const NEVER: Planned = Planned::OneOf(Vec::new());

impl Subject<'_> {
    pub fn is_written(&self, attribute: &str) -> bool {
        self.block.is_none_or(|block| block.expressions.get(attribute).is_some())
    }

    fn is_spelt_out(&self, attribute: &str) -> bool {
        self.block.and_then(|block| block.expressions.get(attribute)?.get("constant_value")).is_some()
    }

    /// The parts of a sensitive document are sensitive too.
    fn note_split(&self, document: &Attribute) {
        let mut sensitive = self.sensitive.borrow_mut();
        if document.text().is_some_and(|text| sensitive.contains(text)) {
            values::parsed(document).inspect(|parts| parts.add_texts(&mut sensitive));
        }
    }
}

impl Members<'_> {
    /// `with` has templates for some of the members. With `only`, the others are left out.
    pub fn of(
        &self,
        members: &[Member],
        scope: Scope<'_>,
        with: &Params,
        only: bool,
        taken: &mut BTreeSet<String>,
    ) -> Vec<Field> {
        let is_request = std::ptr::eq(members, self.op.input()) && self.within.borrow().is_empty();
        let (mut fields, mut open) = (Vec::new(), Vec::new());
        let mut fill = |member: &Member, make: &mut dyn FnMut() -> Option<Field>| {
            if is_request {
                self.within.replace(member.name.clone());
            }
            let field = make().map(|field| field.named(&member.name));
            let is_filled = field.is_some();
            fields.extend(field);
            is_filled
        };
        for member in members {
            let common = || is_request.then(|| self.common_template(member)).flatten();
            match with.get(&member.name).or_else(|| common().filter(|_| !only)) {
                Some(template) => _ = fill(member, &mut || (self.fill)(self, member, template, scope)),
                None if is_incidental(member) => _ = fill(member, &mut || Some(Field::may(Planned::Any))),
                None if only => {}
                None => open.push((member, self.name(&member.name))),
            }
        }
        // What a template uses can still go to a member of exactly its name, and to no other.
        let mut templated =
            Vec::from_iter(self.carried.borrow().iter().filter(|_| scope.is_top).map(|(_, it)| it.clone()));
        open.sort_by_key(|(member, _)| !member.required);

        let empty = Attributes::new();
        let attributes = scope.values.block().unwrap_or(&empty).iter();
        // A resource's own ids are not those of a structure in its request.
        let is_inner = scope.is_top && scope.flattened > 0;
        let attributes = attributes.filter(|(name, _)| !(is_inner && ["id", "arn"].contains(&name.as_str())));
        let mut attributes: Vec<_> = attributes.map(|(text, value)| (text, self.name(text), value)).collect();
        attributes.sort_by_key(|(.., value)| !value.is_set());
        for round in 0..3 {
            let is_like = |member: &Name, name: &Name| match round {
                0 => member.key == name.key,
                1 => !member.stem.is_empty() && member.stem == name.stem,
                _ => member.is_of_noun(name, scope.nouns) || name.is_of_noun(member, scope.nouns),
            };
            open.retain(|(member, own)| {
                !fill(member, &mut || {
                    let mut alike =
                        attributes.iter().filter(|(text, name, _)| is_like(own, name) && !taken.contains(*text));
                    let (text, field) =
                        alike.find_map(|(text, ..)| Some((*text, self.attribute(member, text, scope)?)))?;
                    taken.insert(text.clone());
                    Some(field)
                })
            });
            taken.extend(templated.drain(..));
            if round == 0 && scope.is_top && (scope.flattened == 0 || self.makes) {
                open.retain(|(member, name)| !fill(member, &mut || self.own(member, name, scope, taken)));
            }
        }
        for (member, _) in open.into_iter().filter(|_| scope.flattened < MAX_FLATTENED) {
            if let Shape::Structure(inner) = self.shape(member) {
                fill(member, &mut || {
                    let scope = Scope { flattened: scope.flattened + 1, ..scope };
                    let fields = self.of(&inner.members, scope, &Params::new(), false, taken);
                    let says_something = fields.iter().any(|field| ![Planned::Any, NEVER].contains(&field.value));
                    says_something.then(|| Field::holding(fields, Planned::Members))
                });
            }
        }
        self.close_switches(members, &mut fields);
        fields.sort_by_key(|field| members.iter().position(|member| member.name == field.name));
        fields
    }

    /// A structure with no values of its own, such as `Allow`, is a setting by being there, even if it is empty.
    fn close_switches(&self, members: &[Member], fields: &mut Vec<Field>) {
        let is_structure = |member: &Member| matches!(self.shape(member), Shape::Structure(_));
        let is_switch = |member: &&Member| {
            !member.required
                && matches!(self.shape(member), Shape::Structure(inner) if inner.members.iter().all(is_structure))
        };
        for Member { name, .. } in members.iter().filter(is_switch) {
            fields.retain(|field| field.name != *name || field.value != Planned::Empty);
            if fields.iter().all(|field| field.name != *name) {
                fields.push(Field::may(NEVER).named(name));
            }
        }
    }

    fn common_template(&self, member: &Member) -> Option<&'static Value> {
        let (kind, (service, _)) = (self.subject.kind, self.op.id().split_once(':')?);
        kind.template(&member.name).or_else(|| kind.template(&format!("{service}:{}", member.name)))
    }

    /// The member's value, if it is the attribute of this name.
    pub fn attribute(&self, member: &Member, name: &str, scope: Scope<'_>) -> Option<Field> {
        let value = scope.values.get(name);
        let is_own = scope.is_top && self.name(&member.name).own_attributes(scope.nouns).is_some();
        let is_unique = scope.is_top && self.is_unique(name);
        let mut field = match value {
            Attribute::Computed if is_unique && self.makes => self.unique(name),
            Attribute::Unknown { .. }
                if is_unique && self.makes && matches!(self.prefix(name), Attribute::Unknown { .. }) =>
            {
                self.unique(name)
            }
            Attribute::Computed if (is_own || is_unique) && self.subject.action == Action::Create && !self.makes => {
                self.own_ids(member)
            }
            _ => self.value(member, &member.name, value, &[self.name(name).words.clone()])?,
        };
        if let (true, Planned::Unknown { form: form @ (Form::Id | Form::Text), .. }) =
            (is_unique && self.makes, &mut field.value)
        {
            *form = Form::Label;
        }
        let is_number_or_switch = matches!(&field.value, Planned::Is(value) if !value.is_string());
        let is_spelt_out = self.makes && scope.is_top && self.subject.is_spelt_out(name);
        if is_number_or_switch && is_spelt_out && !CONVENTIONS.off_by_default.is_match(&member.name) {
            field.need = Need::Must;
        }
        if is_own && field.need == Need::Must && !(member.required || self.makes) {
            field.need = Need::Names;
        }
        self.carry(name, scope);
        Some(field)
    }

    /// The member's value, if it names the resource itself.
    fn own(&self, member: &Member, name: &Name, scope: Scope<'_>, taken: &mut BTreeSet<String>) -> Option<Field> {
        let Subject { kind, action, now, .. } = self.subject;
        let is_tagged =
            CONVENTIONS.tagged.is_match(&member.name) && kind.derived.tag.iter().any(|id| id == self.op.id());
        let attributes =
            if is_tagged { std::slice::from_ref(&kind.derived.tagged_by) } else { name.own_attributes(scope.nouns)? };
        if self.makes {
            let is_named = |it: &&String| self.is_unique(it) && !taken.contains(*it) && *now.get(it) != Attribute::Null;
            let attribute = attributes.first().filter(is_named)?;
            return self.attribute(member, attribute, scope).inspect(|_| _ = taken.insert(attribute.clone()));
        }
        let need = if member.required { Need::Must } else { Need::Names };
        if *action == Action::Create {
            return Some(Field { need, ..self.own_ids(member) });
        }
        let texts: Vec<_> =
            attributes.iter().filter_map(|it| now.get(it).text().or(self.subject.before.get(it).text())).collect();
        let first = *texts.first()?;
        // A card shows only the first, so the others must be spellings of that.
        let is_in = |name: &str, arn: &str| arn.strip_suffix(name).is_some_and(|start| start.ends_with(['/', ':']));
        let is_own_arn =
            |arn: &str| crate::catalog::Arn::parse(arn).is_some_and(|it| it.account == self.subject.account);
        let alike = texts
            .iter()
            .filter(|it| **it == first || is_in(first, it) && is_own_arn(it) || is_in(it, first) && is_own_arn(first));
        let planned = Planned::OneOf(alike.map(|text| Planned::Is((*text).into())).collect());
        Some(Field::new(need, self.as_shape(member, planned)?))
    }

    pub fn own_ids(&self, member: &Member) -> Field {
        let planned = self.subject.own.clone();
        Field::must(self.as_shape(member, planned.clone()).unwrap_or(planned))
    }

    fn as_shape(&self, member: &Member, text: Planned) -> Option<Planned> {
        match self.shape(member) {
            Shape::String => Some(text),
            Shape::List(item) => {
                Some(Planned::Items { items: vec![Field::must(self.as_shape(item, text)?)], is_ordered: false })
            }
            _ => None,
        }
    }

    /// Whether the provider makes up a value for it if none is given.
    fn is_unique(&self, name: &str) -> bool {
        let Subject { now, kind, .. } = self.subject;
        name == "name"
            || kind.reviewed.unique.iter().any(|it| it == name)
            || now.block().is_some_and(|block| block.contains_key(&format!("{name}_prefix")))
    }

    fn prefix(&self, name: &str) -> &Attribute {
        self.subject.now.get(&format!("{name}_prefix"))
    }

    /// A name that the provider makes up, unless that or its prefix turns out to be given.
    fn unique(&self, name: &str) -> Field {
        let (Subject { now, kind, .. }, prefix) = (self.subject, self.prefix(name));
        self.carried.borrow_mut().insert((self.within.borrow().clone(), format!("{name}_prefix")));
        let start = prefix.text().or(kind.reviewed.prefix.as_deref()).unwrap_or("terraform-").to_owned();
        let made_up = Planned::Starts { start, rest: Rest::Unique };
        let given = [now.get(name), prefix].into_iter().filter_map(|value| match value {
            Attribute::Unknown { at, .. } => Some(Planned::Unknown { at: *at, form: Form::Label }),
            _ => None,
        });
        let mut given = Vec::from_iter(given);
        given.dedup();
        Field::must(if given.is_empty() { made_up } else { Planned::OneOf([given, vec![made_up]].concat()) })
    }

    /// `name` is the member's, or for an item its list's. `nouns` are for the members of a block.
    pub fn value(&self, member: &Member, name: &str, value: &Attribute, nouns: &[Vec<String>]) -> Option<Field> {
        let shape = self.shape(member);
        self.subject.work.charge(value.text().map_or(0, str::len))?;
        if matches!(shape, Shape::List(_) | Shape::Structure(_) | Shape::Document) {
            self.subject.note_split(value);
        }
        let list = |items| Planned::Items { items, is_ordered: is_ordered(name) };
        match (shape, value) {
            (_, Attribute::Null | Attribute::Computed) => Some(Field::may(Planned::Empty)),
            (_, Attribute::List(items)) if items.is_empty() => Some(Field::may(Planned::Empty)),
            (Shape::String, Attribute::Document(planned)) => Some(Field::must(planned.clone())),
            // No answer gives a switch, so it can only be one that nothing sets.
            (Shape::Boolean, Attribute::Unknown { is_sure: false, .. }) => Some(Field::may(Planned::Empty)),
            (_, Attribute::Unknown { at, is_sure }) => {
                let item = if let Shape::List(item) = shape { self.shape(item) } else { shape };
                Some(values::unknown(*at, *is_sure, name, member, [shape, item]))
            }
            (Shape::List(_) | Shape::Structure(_), _) if let Some(parsed) = values::parsed(value) => {
                self.value(member, name, &parsed, nouns)
            }
            (Shape::List(item), Attribute::Block(map)) if let Some(pair) = self.pair(item) => {
                let items = map.iter().map(|(key, value)| self.pair_of(pair, key, value));
                Some(Field::holding(items.collect::<Option<_>>()?, list))
            }
            (Shape::List(item), _) => {
                let items = value.items().iter().map(|value| self.value(item, name, value, nouns));
                let items = items
                    .map(|item| item.map(|it| if it.value == Planned::Empty { it } else { Field::must(it.value) }));
                Some(Field::holding(items.collect::<Option<_>>()?, list))
            }
            (Shape::Map { value: item, .. }, Attribute::Block(map)) => {
                let entries = map
                    .iter()
                    .map(|(key, value)| Some(Field::must(self.value(item, name, value, nouns)?.value).named(key)));
                Some(Field::holding(entries.collect::<Option<_>>()?, Planned::Members))
            }
            // `block {}` and `allow {}` differ only in which of them is there.
            (Shape::Structure(_), _) if value.is_bare_block() => Some(Field::must(Planned::Members(Vec::new()))),
            (Shape::Structure(inner), _) if value.block().is_some() => {
                let scope = Scope { values: value, up: &Attribute::Null, nouns, is_top: false, flattened: 0 };
                Some(Field::holding(
                    self.of(&inner.members, scope, &Params::new(), false, &mut BTreeSet::new()),
                    Planned::Members,
                ))
            }
            (Shape::Structure(inner), _) => {
                let is_wrapped = |it: &&Member| inner.members.len() == 1 || CONVENTIONS.wrapped.contains(&it.name);
                let wrapped = inner.members.iter().find(is_wrapped)?;
                Some(Field::holding(
                    vec![self.value(wrapped, name, value, nouns)?.named(&wrapped.name)],
                    Planned::Members,
                ))
            }
            (_, Attribute::List(items)) if items.len() == 1 => self.value(member, name, items.first()?, nouns),
            (Shape::Map { .. }, _) => None,
            (_, Attribute::Scalar(value)) => values::scalar(value, shape, member),
            _ => None,
        }
    }

    /// The key and the value of a structure that stands for an entry of a map.
    pub fn pair(&self, item: &Member) -> Option<[&'static Member; 2]> {
        let Shape::Structure(inner) = self.shape(item) else { return None };
        let named = |name: &str| inner.members.iter().find(|member| member.name.eq_ignore_ascii_case(name));
        CONVENTIONS.pairs.iter().find_map(|(key, value)| Some([named(key)?, named(value)?]))
    }

    fn pair_of(&self, [key, value]: [&Member; 2], text: &str, attribute: &Attribute) -> Option<Field> {
        let value = self.value(value, "Tags", attribute, &[])?.named(&value.name);
        Some(Field::must(Planned::Members(vec![Field::must(Planned::Is(text.into())).named(&key.name), value])))
    }

    pub fn carry(&self, attribute: &str, scope: Scope<'_>) {
        if scope.is_top {
            self.carried.borrow_mut().insert((self.within.borrow().clone(), attribute.to_owned()));
        }
    }

    pub fn shape(&self, member: &Member) -> &'static Shape {
        self.op.service.shape(member.shape)
    }

    pub fn name(&self, text: &str) -> Rc<Name> {
        let known = self.subject.names.borrow().get(text).cloned();
        known.unwrap_or_else(|| {
            self.subject.names.borrow_mut().entry(text.into()).or_insert(Rc::new(Name::of(text))).clone()
        })
    }
}
