//! Puts the values in an answer into the shape of the request that would set them.

use percent_encoding::percent_decode_str;

use super::conventions::CONVENTIONS;
use super::values::{choice, is_empty};
use crate::catalog::{Member, Service, Shape, ShapeId};
use crate::value::Value;
use crate::wire::Params;

const MAX_DEPTH: usize = 8;

/// A place in an answer. It has no value where the model has the place, and AWS left it out.
#[derive(Clone, Copy)]
pub struct Answered<'a> {
    pub service: &'static Service,
    pub shape: &'static Shape,
    pub value: Option<&'a Value>,
    pub is_screened: bool,
}

pub struct Fitting {
    /// The request's.
    pub service: &'static Service,
    /// The paths of the requested values that the answer says nothing of.
    pub unknown: Vec<String>,
    /// The paths of current values that the request leaves out, and that AWS may keep or reset.
    pub left_out: Vec<String>,
}

impl<'a> Answered<'a> {
    /// What corresponds to a member of the request. An answer may have one wrapper more than its request, or one fewer.
    pub fn locate(self, member: &Member, service: &Service) -> Option<Self> {
        let find = |wanted: &dyn Fn(&str) -> bool| {
            let wrapped = self.members().iter().flat_map(|wrapper| self.at(wrapper).matching(wanted));
            only(self.matching(wanted)).or_else(|| only(wrapped))
        };
        let is_policy = |name: &str| CONVENTIONS.policy.is_match(name);
        let inner = if let Shape::Structure(it) = service.shape(member.shape) { it.members.as_slice() } else { &[] };
        let shared = |other: &Self| inner.iter().filter(|it| other.named(&it.name).is_some()).count();
        // As `Database` is to `DatabaseInput`.
        let is_alike = |other: &Self| shared(other) * 2 > inner.len();
        find(&|name| name.eq_ignore_ascii_case(&member.name))
            .or_else(|| find(&is_policy).filter(|_| is_policy(&member.name)))
            .or_else(|| is_alike(&self).then_some(self))
            .or_else(|| only(self.matching(&|_| true).into_iter().filter(is_alike)))
            .or_else(|| (shared(&self) > 0).then_some(self))
    }

    /// An entry of its map of attributes.
    pub fn attribute(self, name: &str) -> Option<Self> {
        only(self.matching(&|member| CONVENTIONS.merged.is_match(member)))?.entry(name)
    }

    fn members(self) -> &'static [Member] {
        if let Shape::Structure(structure) = self.shape { &structure.members } else { &[] }
    }

    fn matching(self, wanted: &dyn Fn(&str) -> bool) -> Vec<Self> {
        self.members().iter().filter(|member| wanted(&member.name)).map(|member| self.at(member)).collect()
    }

    fn named(self, name: &str) -> Option<Self> {
        only(self.matching(&|member| member.eq_ignore_ascii_case(name)))
    }

    fn at(self, member: &Member) -> Self {
        self.holding(member, self.value.and_then(|value| value.get(&member.name)))
    }

    fn entry(self, key: &str) -> Option<Self> {
        let Shape::Map { value: member, .. } = self.shape else { return None };
        Some(self.holding(member, self.value.and_then(|map| map.get(key))))
    }

    fn holding(self, member: &Member, value: Option<&'a Value>) -> Self {
        let is_screened = self.is_screened || member.screening.is_some();
        Self { shape: self.service.shape(member.shape), value, is_screened, ..self }
    }
}

impl Fitting {
    /// The current value as the request would give it. Where that is not known it is the requested one, so that the two
    /// do not differ. With `replaces`, what the request leaves out goes.
    pub fn fit(
        &mut self,
        path: &str,
        (member, requested): (&Member, Option<&Value>),
        current: Option<Answered<'_>>,
        replaces: bool,
    ) -> Option<Value> {
        let shape = self.service.shape(member.shape);
        let Some(current) = current.filter(|current| self.is_comparable(member, *current)) else {
            self.unknown.extend(requested.map(|_| path.to_owned()));
            return requested.cloned();
        };
        match (shape, current.shape) {
            _ if current.value.is_none() && requested.is_none() => None,
            _ if requested.and_then(choice).and(current.value.and_then(choice)).is_some() => current.value.cloned(),
            (Shape::Structure(structure), _) => {
                let replaces = replaces || CONVENTIONS.replaced.is_match(path);
                let fields = structure.members.iter().filter_map(|inner| {
                    let (path, current) = (format!("{path}.{}", inner.name), current.named(&inner.name));
                    let requested = requested.and_then(|it| it.get(&inner.name));
                    if requested.is_none() && !replaces {
                        self.leave_out(path, current);
                        return None;
                    }
                    Some((inner.name.clone(), self.fit(&path, (inner, requested), current, replaces)?))
                });
                let fields: Params = fields.collect();
                (current.value.is_some() || !fields.is_empty()).then(|| fields.into())
            }
            (Shape::List(item), Shape::List(answered)) => {
                let items = current.value?.as_array()?.iter().map(|value| current.holding(answered, Some(value)));
                Some(items.filter_map(|current| self.fit(path, (item, None), Some(current), true)).collect())
            }
            (Shape::Map { value: item, .. }, _) => {
                let given = |key: &str| requested.and_then(|it| it.get(key));
                let is_merged = CONVENTIONS.merged.is_match(path) && requested.is_some();
                let keys = if is_merged { requested } else { current.value }?.as_object()?.keys();
                let entries = keys.filter_map(|key| {
                    let fitted = self.fit(&format!("{path}.{key}"), (item, given(key)), current.entry(key), true);
                    Some((key.clone(), fitted?))
                });
                Some(entries.collect::<Params>().into())
            }
            _ => current.value.map(decoded),
        }
    }

    /// Notes each place in a member of the request for which the answer has none.
    pub fn note_unreadable(&mut self, path: String, member: &Member, current: Option<Answered<'_>>, outer: &[ShapeId]) {
        let Some(current) = current.filter(|current| self.is_comparable(member, *current)) else {
            return self.unknown.push(path);
        };
        // A structure may hold itself, and one that the answer shares has every place.
        let shape = self.service.shape(member.shape);
        if outer.contains(&member.shape)
            || outer.len() > MAX_DEPTH
            || std::ptr::eq(shape, current.shape) && outer.len() > 2
        {
            return;
        }
        let outer = [outer, &[member.shape]].concat();
        match (shape, current.shape) {
            (Shape::Structure(structure), _) => structure.members.iter().for_each(|inner| {
                self.note_unreadable(format!("{path}.{}", inner.name), inner, current.named(&inner.name), &outer);
            }),
            (Shape::List(item), Shape::List(answered))
            | (Shape::Map { value: item, .. }, Shape::Map { value: answered, .. }) => {
                self.note_unreadable(path, item, Some(current.holding(answered, None)), &outer);
            }
            _ => {}
        }
    }

    pub fn leave_out(&mut self, path: String, current: Option<Answered<'_>>) {
        self.left_out.extend(current.and_then(|it| it.value).filter(|value| !is_empty(value)).map(|_| path));
    }

    pub fn is_comparable(&self, member: &Member, current: Answered<'_>) -> bool {
        let is_starred = |text: &str| text.len() > 2 && text.bytes().all(|byte| byte == b'*');
        match (self.service.shape(member.shape), current.shape) {
            (Shape::Structure(_), Shape::Structure(_)) => true,
            (Shape::List(item), Shape::List(answered))
            | (Shape::Map { value: item, .. }, Shape::Map { value: answered, .. }) => {
                let is_screened = (current.is_screened || answered.screening.is_some()) && !member.secret;
                self.is_comparable(item, Answered { is_screened, ..current.holding(answered, None) })
            }
            (Shape::Structure(_) | Shape::List(_) | Shape::Map { .. }, _)
            | (_, Shape::Structure(_) | Shape::List(_) | Shape::Map { .. }) => false,
            // Only a secret member of the request is masked. Asterisks are AWS's own mask.
            _ => {
                (member.secret || !current.is_screened)
                    && !current.value.and_then(Value::as_str).is_some_and(is_starred)
            }
        }
    }
}

fn only<T>(all: impl IntoIterator<Item = T>) -> Option<T> {
    let mut all = all.into_iter();
    all.next().filter(|_| all.next().is_none())
}

/// IAM percent-encodes its documents.
fn decoded(value: &Value) -> Value {
    let text = value.as_str().filter(|text| text.starts_with('%')).map(|it| percent_decode_str(it).decode_utf8_lossy());
    text.filter(|text| text.trim_start().starts_with('{')).map_or_else(|| value.clone(), Value::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog;
    use crate::value::json;

    #[test]
    fn a_requested_choice_is_not_taken_for_the_current_one() {
        let [update, get] = ["wafv2:UpdateWebACL", "wafv2:GetWebACL"].map(|id| catalog::operation(id).unwrap());
        let (service, member) = (get.service, update.input().iter().find(|it| it.name == "DefaultAction").unwrap());
        let fitted = |action: Value| {
            let (answer, shape) = (json!({"WebACL": {"DefaultAction": action}}), service.shape(get.model.output?));
            let current = Answered { service, shape, value: Some(&answer), is_screened: false }.locate(member, service);
            let mut fitting = Fitting { service, unknown: Vec::new(), left_out: Vec::new() };
            fitting.fit("DefaultAction", (member, Some(&json!({"Allow": {}}))), current, false)
        };
        assert_eq!(fitted(json!({"Block": {}})), Some(json!({"Block": {}})));
        assert_eq!(fitted(json!({"Block": {"CustomResponse": {"ResponseCode": 403}}})), Some(json!({})));
    }
}
