//! The templates of `catalog/terraform/types.toml`, which explains them.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::attributes::Attribute;
use super::members::{MAX_FLATTENED, Members, Scope};
use super::types::Action;
use super::values;
use crate::catalog::{Member, Shape};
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

    fn template(&self, member: &Member, name: &str, template: &Value, scope: Scope<'_>) -> Option<Field> {
        let shape = self.shape(member);
        let optional = |field: Option<Field>| field.map(|field| Field::may(field.value));
        let with = match template {
            Value::String(text) if let Some(rest) = text.strip_prefix('?') => {
                return optional(self.template(member, name, &rest.into(), scope));
            }
            Value::String(text) if text.starts_with('$') => return self.variable(member, name, text, scope),
            Value::Array(templates) => {
                let Shape::List(item) = shape else { return None };
                let items =
                    templates.iter().flat_map(|template| self.each(item, name, template, scope)).collect::<Vec<_>>();
                let list = |items| Planned::Items { items, is_ordered: false };
                return Some(if items.is_empty() { Field::may(Planned::Empty) } else { Field::holding(items, list) });
            }
            Value::Object(with) => with,
            Value::String(text) if text.is_empty() => return Some(Field::must(Planned::Is("".into()))),
            constant => return values::scalar(constant, shape, member).map(|field| Field::must(field.value)),
        };
        let like = with.get("$like").and_then(|name| self.subject.kind.template(name.as_str()?)?.as_object());
        let with: &Params =
            &like.into_iter().flatten().chain(with).map(|(key, it)| (key.clone(), it.clone())).collect();
        if with.get("$if").and_then(Value::as_str).is_some_and(|test| !self.holds(test, scope)) {
            return self.template(member, name, with.get("$else")?, scope);
        }
        let path = with.get("$in").and_then(Value::as_str);
        let inside = path.filter(|path| !path.is_empty()).map(|path| self.at(path, scope));
        let scope = inside.as_ref().map_or(scope, |values| Scope { values, is_top: false, ..scope });
        let field = match (with.get("$is"), with.get("$one_of").and_then(Value::as_array), shape) {
            (Some(template), ..) => self.template(member, name, template, scope),
            (_, Some(each), _) => {
                let each: Vec<_> = each.iter().filter_map(|it| self.template(member, name, it, scope)).collect();
                let need = each.iter().map(|field| field.need).max()?;
                Some(Field::new(need, Planned::OneOf(each.into_iter().map(|field| field.value).collect())))
            }
            (.., Shape::Structure(inner)) => {
                let scope = Scope { flattened: MAX_FLATTENED, ..scope };
                Some(Field::holding(
                    self.of(&inner.members, scope, with, path.is_none(), &mut BTreeSet::new()),
                    Planned::Members,
                ))
            }
            (.., Shape::Map { value: item, .. }) => {
                let entries = with.iter().filter(|(key, _)| !key.starts_with('$'));
                let entries =
                    entries.filter_map(|(key, template)| Some(self.template(item, key, template, scope)?.named(key)));
                Some(Field::holding(entries.collect(), Planned::Members))
            }
            (.., Shape::List(item)) => {
                let pair = self.pair(item)?;
                let entries = with.iter().filter(|(key, _)| !key.starts_with('$')).filter_map(|(key, template)| {
                    let value = self.template(pair[1], key, template, scope).filter(|it| it.value != Planned::Empty)?;
                    let fields = vec![
                        Field::must(Planned::Is(key.as_str().into())).named(&pair[0].name),
                        Field::must(value.value).named(&pair[1].name),
                    ];
                    Some(Field::new(value.need, Planned::Members(fields)))
                });
                Some(Field::holding(entries.collect(), |items| Planned::Items { items, is_ordered: false }))
            }
            _ => None,
        };
        if with.contains_key("$may") { optional(field) } else { field }
    }

    /// The items that one template in a list stands for.
    fn each(&self, item: &Member, name: &str, template: &Value, scope: Scope<'_>) -> Vec<Field> {
        let Some(path) = template.get("$each").and_then(Value::as_str) else {
            return Vec::from_iter(self.template(item, name, template, scope).filter(|it| it.value != Planned::Empty));
        };
        let items = self.items(path, scope);
        // Of a list that is not known yet, not even the length is.
        let copies = |value: &Attribute| if matches!(value, Attribute::Unknown { .. }) { MAX_UNKNOWN_ITEMS } else { 1 };
        let is_open = matches!(self.at(path.trim_start_matches(['+', '-']), scope), Attribute::Unknown { .. });
        let fields = items.iter().flat_map(|values| {
            let field = self.template(item, name, template, Scope { values, up: scope.values, is_top: false, ..scope });
            let more = field
                .iter()
                .cycle()
                .take(if is_open { copies(values) - 1 } else { 0 })
                .map(|it| Field::may(it.value.clone()));
            field.iter().cloned().chain(more).collect::<Vec<_>>()
        });
        fields.collect()
    }

    fn variable(&self, member: &Member, name: &str, text: &str, scope: Scope<'_>) -> Option<Field> {
        let must = |planned| Some(Field::must(planned));
        let (first, rest) = text.split_once('|').map_or((text, None), |(first, rest)| (first, Some(rest)));
        let (word, path) = first.strip_prefix('$')?.split_once(' ').unwrap_or(("", first.strip_prefix('$')?));
        let value = self.at(path, scope);
        match (word, path) {
            ("", "none") => None,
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
            ("zoned", _) => must(Planned::Starts { start: value.text()?.to_owned(), rest: Rest::Zone }),
            ("", _) if scope.is_top && !path.contains('.') && !path.is_empty() => self.attribute(member, path, scope),
            _ => self.value(member, name, &value, &[self.name(path.rsplit('.').next()?).words.clone()]),
        }
    }

    /// `a.b` in the scope, `top.a` of the resource, `before.a`, or with no path the scope itself.
    pub fn at(&self, path: &str, scope: Scope<'_>) -> Attribute {
        let mut steps = path.split('.').filter(|step| !step.is_empty()).peekable();
        let start = match steps.next_if(|step| ["up", "top", "before"].contains(step)) {
            Some("up") => Scope { values: scope.up, is_top: false, ..scope },
            Some("top") => Scope { values: &self.subject.now, is_top: true, ..scope },
            Some(_) => Scope { values: &self.subject.before, is_top: true, ..scope },
            None => scope,
        };
        steps.peek().into_iter().for_each(|first| self.carry(first, start));
        // Each part of a block that is not known is not known either.
        steps
            .fold(
                start.values,
                |value, step| if matches!(value, Attribute::Unknown { .. }) { value } else { value.get(step) },
            )
            .clone()
    }

    /// A list's items. With `+`, those that are new, and with `-` those that go.
    pub fn items(&self, path: &str, scope: Scope<'_>) -> Vec<Attribute> {
        let name = path.trim_start_matches(['+', '-']);
        let (now, before) = (self.at(name, scope), self.subject.before.get(name));
        let has =
            |list: &Attribute, item: &Attribute| list.items().iter().any(|it| it.is_still(item) || item.is_still(it));
        let items = match path.chars().next() {
            Some('+') => now.items().iter().filter(|item| !has(before, item)).collect(),
            Some('-') if now == Attribute::Computed => Vec::new(),
            Some('-') => before.items().iter().filter(|item| !has(&now, item)).collect(),
            _ => Vec::from_iter(now.items()),
        };
        items.into_iter().cloned().collect()
    }

    pub fn holds(&self, test: &str, scope: Scope<'_>) -> bool {
        let is = |path, text| matches!(self.at(path, scope), Attribute::Scalar(value) if unquoted(&value) == text);
        match (test.split_once("!="), test.split_once('='), test.strip_prefix('!')) {
            (Some((path, text)), ..) => !is(path, text),
            (_, Some((path, text)), _) => is(path, text),
            (.., Some(path)) => !self.at(path, scope).is_set(),
            _ if let Some((path, bytes)) = test.split_once('>') => {
                let file = self.at(path, scope).text().and_then(|path| self.subject.files.get(path));
                file.zip(bytes.parse().ok()).is_some_and(|(file, bytes)| file.bytes > bytes)
            }
            _ if test.starts_with(['+', '-']) => !self.items(test, scope).is_empty(),
            _ => matches!(self.at(test, scope), value if value.is_set() || matches!(value, Attribute::Unknown { .. })),
        }
    }
}
