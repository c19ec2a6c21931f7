//! The templates of `catalog/terraform/types.toml`, which explains them.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::attributes::Attribute;
use super::members::{MAX_FLATTENED, Members, Scope};
use super::types::Action;
use super::values;
use crate::catalog::{Member, Shape};
use crate::plans::conventions::CONVENTIONS;
use crate::plans::planned::{Field, Planned, Rest};
use crate::text::unquoted;
use crate::value::Value;
use crate::wire::Params;

/// How many items a list may turn out to have, where a template is needed for each and not even its length is known.
const MAX_UNKNOWN_ITEMS: usize = 5;

impl Members<'_> {
    pub fn filled(&self, member: &Member, template: &Value, scope: Scope<'_>) -> Option<Field> {
        self.template(member, &member.name, template, scope)
    }

    /// `name` is the member's, or for an item its list's.
    fn template(&self, member: &Member, name: &str, template: &Value, scope: Scope<'_>) -> Option<Field> {
        match template {
            Value::String(text) if let Some(rest) = text.strip_prefix('?') => {
                self.template(member, name, &rest.into(), scope).map(optional)
            }
            Value::String(text) if text.starts_with('$') => self.variable(member, name, text, scope),
            Value::String(text) if text.is_empty() => Some(Field::must(Planned::Is("".into()))),
            Value::Array(templates) => {
                let Shape::List(item) = self.shape(member) else { return None };
                let items =
                    Vec::from_iter(templates.iter().flat_map(|template| self.each(item, name, template, scope)));
                Some(if items.is_empty() { Field::may(Planned::Empty) } else { Field::holding(items, unordered) })
            }
            Value::Object(with) => {
                let like = with.get("$like").and_then(|name| self.subject.kind.template(name.as_str()?)?.as_object());
                let with: Params =
                    like.into_iter().flatten().chain(with).map(|(key, it)| (key.clone(), it.clone())).collect();
                let field = self.table(member, name, &with, scope)?;
                Some(if with.contains_key("$may") { optional(field) } else { field })
            }
            constant => values::scalar(constant, self.shape(member), member).map(|field| Field::must(field.value)),
        }
    }

    fn table(&self, member: &Member, name: &str, with: &Params, scope: Scope<'_>) -> Option<Field> {
        if with.get("$if").and_then(Value::as_str).is_some_and(|test| !self.holds(test, scope)) {
            return self.template(member, name, with.get("$else")?, scope);
        }
        let block = with.get("$in").and_then(Value::as_str);
        let inside = block.filter(|path| !path.is_empty()).map(|path| self.at(path, scope));
        let scope = inside.map_or(scope, |values| Scope { values, is_top: false, ..scope });
        if let Some(template) = with.get("$is") {
            return self.template(member, name, template, scope);
        }
        if let Some(each) = with.get("$one_of").and_then(Value::as_array) {
            return self.one_of(member, name, each, scope);
        }
        let entries = |item| {
            let own = with.iter().filter(|(key, _)| !key.starts_with('$'));
            own.filter_map(move |(key, template)| Some(self.template(item, key, template, scope)?.named(key)))
        };
        Some(match self.shape(member) {
            Shape::Structure(inner) => {
                let scope = Scope { flattened: MAX_FLATTENED, ..scope };
                Field::holding(
                    self.of(&inner.members, scope, with, block.is_none(), &mut BTreeSet::new()),
                    Planned::Members,
                )
            }
            Shape::Map { value: item, .. } => Field::holding(entries(item).collect(), Planned::Members),
            Shape::List(item) => {
                let [key, value] = self.pair(item)?;
                let pairs = entries(value).filter(|entry| entry.value != Planned::Empty).map(|entry| {
                    let key = Field::must(Planned::Is(entry.name.into())).named(&key.name);
                    Field::new(entry.need, Planned::Members(vec![key, Field::must(entry.value).named(&value.name)]))
                });
                Field::holding(pairs.collect(), unordered)
            }
            _ => return None,
        })
    }

    fn one_of(&self, member: &Member, name: &str, templates: &[Value], scope: Scope<'_>) -> Option<Field> {
        let mut each = Vec::from_iter(templates.iter().filter_map(|it| self.template(member, name, it, scope)));
        each.dedup();
        if each.len() == 1 {
            return each.pop();
        }
        let need = each.iter().map(|field| field.need).max()?;
        Some(Field::new(need, Planned::OneOf(each.into_iter().map(|field| field.value).collect())))
    }

    /// The items that one template in a list stands for.
    fn each(&self, item: &Member, name: &str, template: &Value, scope: Scope<'_>) -> Vec<Field> {
        let Some(path) = template.get("$each").and_then(Value::as_str) else {
            return Vec::from_iter(self.template(item, name, template, scope).filter(|it| it.value != Planned::Empty));
        };
        let fill =
            |values| self.template(item, name, template, Scope { values, up: scope.values, is_top: false, ..scope });
        let mut fields = Vec::from_iter(self.items(path, scope).into_iter().filter_map(fill));
        // Of a list that is not known yet, not even the length is.
        if let (Attribute::Unknown { .. }, [first]) = (self.at(path.trim_start_matches(['+', '-']), scope), &fields[..])
        {
            fields.resize(MAX_UNKNOWN_ITEMS, optional(first.clone()));
        }
        fields
    }

    fn variable(&self, member: &Member, name: &str, text: &str, scope: Scope<'_>) -> Option<Field> {
        let must = |planned| Some(Field::must(planned));
        let (first, rest) = text.split_once('|').map_or((text, None), |(first, rest)| (first, Some(rest)));
        let (word, path) = first.strip_prefix('$')?.split_once(' ').unwrap_or(("", first.strip_prefix('$')?));
        let value = self.at(path, scope);
        self.subject.work.charge(if word.is_empty() { 0 } else { value.text().map_or(0, str::len) })?;
        match (word, path) {
            ("", "none") => None,
            ("", "empty") => Some(Field::may(Planned::Empty)),
            ("", "any") => Some(Field::may(Planned::Any)),
            ("", "account") => must(Planned::Is(self.subject.account.into())),
            ("", "noun") => {
                let words = self.subject.nouns.first()?;
                must(Planned::OneOf([words.join("-"), words.concat()].map(|it| Planned::Is(it.into())).into()))
            }
            ("", "self") if self.subject.action == Action::Create => Some(self.own_ids(member)),
            ("", "self") => self.value(member, name, self.subject.before.get("id"), &[]),
            _ if !value.is_given()
                && let Some(rest) = rest =>
            {
                self.template(member, name, &rest.into(), scope)
            }
            _ if let (Attribute::Unknown { is_sure: false, .. }, Some(rest)) = (value, rest) => {
                self.one_of(member, name, &[first.into(), rest.into()], scope)
            }
            ("file", _) => match value.text().and_then(|path| self.subject.files.get(path)) {
                Some(file) => must(Planned::Sha256(file.sha256.clone())),
                None => value.is_given().then_some(Field::must(Planned::Any)),
            },
            ("decoded", _) if let Some(text) = value.text() => must(Planned::Is(text.into())),
            ("dotted", _) if let Some(text) = value.text() => must(Planned::Is(format!("{text}.").into())),
            ("query", _) => {
                let pairs = value.block()?.iter().map(|(key, value)| (key, value.text().unwrap_or_default()));
                must(Planned::Is(form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish().into()))
            }
            ("base64", _) if let Some(text) = value.text() => must(Planned::Is(BASE64_STANDARD.encode(text).into())),
            ("quoted", _) if let Some(text) = value.text() => must(Planned::Is(format!("\"{text}\"").into())),
            ("lower", _) if let Some(text) = value.text() => must(Planned::Is(text.to_lowercase().into())),
            ("capitals", _) if let Some(text) = value.text() => must(Planned::Is(capitals(text).into())),
            ("numbered", _) if let Some(number) = value.text().and_then(|it| CONVENTIONS.protocols.get(it)) => {
                must(Planned::Is(number.as_str().into()))
            }
            ("zoned", _) => must(Planned::Starts { start: value.text()?.to_owned(), rest: Rest::Zone }),
            ("", _) if scope.is_top && !path.contains('.') && !path.is_empty() => self.attribute(member, path, scope),
            _ => self.value(member, name, value, &[self.name(path.rsplit('.').next()?).words.clone()]),
        }
    }

    /// `a.b` in the scope, `top.a` of the resource, `before.a`, or with no path the scope itself.
    pub fn at<'s>(&'s self, path: &str, scope: Scope<'s>) -> &'s Attribute {
        let mut steps = path.split('.').filter(|step| !step.is_empty()).peekable();
        let start = match steps.next_if(|step| ["up", "top", "before"].contains(step)) {
            Some("up") => Scope { values: scope.up, is_top: false, ..scope },
            Some("top") => Scope { values: &self.subject.now, is_top: true, ..scope },
            Some(_) => Scope { values: &self.subject.before, is_top: true, ..scope },
            None => scope,
        };
        steps.peek().into_iter().for_each(|first| self.carry(first, start));
        // Each part of a block that is not known is not known either.
        steps.fold(
            start.values,
            |value, step| if matches!(value, Attribute::Unknown { .. }) { value } else { value.get(step) },
        )
    }

    /// A list's items. With `+`, those that are new, and with `-` those that go.
    pub fn items<'s>(&'s self, path: &str, scope: Scope<'s>) -> Vec<&'s Attribute> {
        let name = path.trim_start_matches(['+', '-']);
        let (now, before) = (self.at(name, scope), self.subject.before.get(name));
        let (own, others) = match path.chars().next() {
            Some('+') => (now.items(), before.items()),
            Some('-') if *now == Attribute::Computed => return Vec::new(),
            Some('-') => (before.items(), now.items()),
            _ => return now.items().iter().collect(),
        };
        if self.subject.work.charge(own.len().saturating_mul(others.len())).is_none() {
            return Vec::new();
        }
        own.iter().filter(|item| !others.iter().any(|it| it.is_still(item) || item.is_still(it))).collect()
    }

    pub fn holds(&self, test: &str, scope: Scope<'_>) -> bool {
        let is = |path, text| matches!(self.at(path, scope), Attribute::Scalar(value) if unquoted(value) == text);
        match (test.split_once("!="), test.split_once('='), test.strip_prefix('!')) {
            (Some((path, text)), ..) => !is(path, text),
            (_, Some((path, text)), _) => is(path, text),
            (.., Some(path)) => !self.at(path, scope).is_set(),
            _ if let Some((path, bytes)) = test.split_once('>') => {
                let file = self.at(path, scope).text().and_then(|path| self.subject.files.get(path));
                file.zip(bytes.parse().ok()).is_some_and(|(file, bytes)| file.bytes > bytes)
            }
            _ if let Some(path) = test.strip_prefix('?') => self.at(path, scope).is_given(),
            _ if test.starts_with(['+', '-']) => !self.items(test, scope).is_empty(),
            _ => matches!(self.at(test, scope), value if value.is_set() || matches!(value, Attribute::Unknown { .. })),
        }
    }
}

fn capitals(text: &str) -> String {
    let befores = [' '].into_iter().chain(text.chars());
    text.chars()
        .zip(befores)
        .map(|(it, before)| if before.is_alphabetic() { it } else { it.to_ascii_uppercase() })
        .collect()
}

fn optional(field: Field) -> Field {
    Field::may(field.value)
}

fn unordered(items: Vec<Field>) -> Planned {
    Planned::Items { items, is_ordered: false }
}
