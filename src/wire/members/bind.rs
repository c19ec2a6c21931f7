//! From a tree to canonical values, by the model. This is where a body that could be read two ways is refused.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::lower::Lowerer;
use super::names;
use super::path::MemberPath;
use super::scalar::{self, Style};
use crate::catalog::{Location, Member, Protocol, Service, Shape};
use crate::value::Value;
use crate::wire::call::Params;
use crate::wire::error::WireError;
use crate::wire::syntax::node::{Field, Fields, Node, Side};
use crate::wire::syntax::xml;

/// Real clients newer than the catalog send a few. The limit bounds the memory that their paths take.
pub const MAX_UNKNOWN: usize = 1000;

/// Reads a tree. Where the [`MemberPath`] wants another value than the tree has, it also puts that value in the tree.
/// Where it wants nothing, the tree is freed as it is read, so that a body is not held twice.
pub struct Binder {
    service: &'static Service,
    protocol: Protocol,
    side: Side,
    /// The paths of a request's members that the model lacks. An answer's are skipped.
    pub unknown: Vec<String>,
}

impl Binder {
    pub fn new(service: &'static Service, protocol: Protocol, side: Side) -> Self {
        Self { service, protocol, side, unknown: Vec::new() }
    }

    pub fn structure<'a>(
        &mut self,
        node: &mut Node<'a>,
        members: &'static [Member],
        at: &MemberPath<'_, 'a>,
    ) -> Result<Params, WireError> {
        let mut params = Params::with_capacity(node.width().min(members.len()));
        for (key, node) in self.fields(node).ok_or_else(|| at.error("must be a structure"))? {
            let Some(member) = self.member(members, key, at) else {
                if self.side == Side::Request {
                    self.unknown_member(&mut params, key, node, members, at)?;
                }
                continue;
            };
            let at = at.key(&member.name);
            if self.protocol == Protocol::RestXml && member.flattened {
                self.flattened(params.get_or_insert(&member.name, Value::Null), node, member, &at)?;
            } else {
                insert(&mut params, &member.name, self.value(node, member, &at)?, &at)?;
            }
        }
        // Only now, so that a null beside a value counts as a repeat.
        if params.values().any(Value::is_null) {
            params.retain(|_, value| !value.is_null());
        }
        Ok(params)
    }

    pub fn value<'a>(
        &mut self,
        node: &mut Node<'a>,
        member: &'static Member,
        at: &MemberPath<'_, 'a>,
    ) -> Result<Value, WireError> {
        if at.wanted.is_some_and(Value::is_null) {
            *node = Node::Null;
        }
        let value = match self.service.shape(member.shape) {
            _ if matches!(node, Node::Null) => Ok(Value::Null),
            Shape::Structure(structure) => {
                let params = self.structure(node, &structure.members, at)?;
                if structure.union && params.len() > 1 && self.side == Side::Request {
                    return Err(at.error("is a union, and has more than one member"));
                }
                Ok(params.into())
            }
            Shape::List(item) => self.list(node, member, item, at),
            Shape::Map { key, value } => self.map(node, member, key, value, at),
            shape => self.leaf(node, member, shape, at),
        };
        if at.wanted.is_none() {
            *node = Node::Null;
        }
        value
    }

    pub fn note_unknown(&mut self, at: &MemberPath) -> Result<(), WireError> {
        if self.unknown.len() == MAX_UNKNOWN {
            return Err(WireError::new(format_args!("the request has more than {MAX_UNKNOWN} unknown members")));
        }
        self.unknown.push(at.to_string().chars().take(500).collect());
        Ok(())
    }

    fn member(&self, members: &'static [Member], key: &str, at: &MemberPath) -> Option<&'static Member> {
        // An answer has no path or query, so a shape that is also a request's puts those members in the body.
        let in_body = |member: &&Member| {
            names::in_body(self.protocol, member)
                || (self.side == Side::Answer && matches!(member.location, Location::Uri | Location::Query))
        };
        members.iter().filter(|member| !at.is_top() || in_body(member)).find(|member| {
            names::is_key(self.service, self.protocol, member, key)
                || (self.side == Side::Answer && names::flattened_item(self.service, member) == Some(key))
        })
    }

    fn unknown_member(
        &mut self,
        params: &mut Params,
        key: &str,
        node: &mut Node,
        members: &[Member],
        at: &MemberPath,
    ) -> Result<(), WireError> {
        names::check_unknown(key, members)?;
        if at.is_top() && names::is_form(self.protocol) {
            names::check_unreserved(key)?;
        }
        if !params.contains_key(key) {
            self.note_unknown(&at.key(key))?;
        }
        self.insert_raw(params, key, node, at)
    }

    fn leaf<'a>(
        &self,
        mut node: &mut Node<'a>,
        member: &'static Member,
        shape: &Shape,
        at: &MemberPath<'_, 'a>,
    ) -> Result<Value, WireError> {
        if self.protocol == Protocol::RestXml {
            node = self.text_of_element(node).ok_or_else(|| at.is_not(shape))?;
        }
        let value = match shape {
            Shape::Document => self.raw(node, at)?,
            _ => scalar::read(node, shape, member, Style::of(self.protocol), self.side)
                .ok_or_else(|| at.is_not(shape))?,
        };
        if let Some(wanted) = at.wanted.filter(|wanted| **wanted != value) {
            *node = Lowerer::new(self.service, self.protocol).leaf(wanted, member, at)?;
        }
        Ok(value)
    }

    fn list<'a>(
        &mut self,
        node: &mut Node<'a>,
        member: &Member,
        item: &'static Member,
        at: &MemberPath<'_, 'a>,
    ) -> Result<Value, WireError> {
        match node {
            Node::List(nodes) => self.values(nodes.iter_mut(), item, at),
            _ => self.values(self.items(node, member, names::or(item, "member"), at)?.into_iter(), item, at),
        }
    }

    fn values<'n, 'a: 'n>(
        &mut self,
        nodes: impl ExactSizeIterator<Item = &'n mut Node<'a>>,
        item: &'static Member,
        at: &MemberPath<'_, 'a>,
    ) -> Result<Value, WireError> {
        let mut values = Vec::with_capacity(nodes.len());
        for (index, node) in nodes.enumerate() {
            values.push(self.value(node, item, &at.index(index))?);
        }
        Ok(Value::Array(values))
    }

    fn map<'a>(
        &mut self,
        node: &mut Node<'a>,
        member: &Member,
        key: &'static Member,
        value: &'static Member,
        at: &MemberPath<'_, 'a>,
    ) -> Result<Value, WireError> {
        let mut map = Params::with_capacity(node.width());
        if Style::of(self.protocol) == Style::Text {
            for entry in self.items(node, member, "entry", at)? {
                self.entry(&mut map, entry, key, value, at)?;
            }
        } else {
            for (name, node) in self.fields(node).ok_or_else(|| at.error("must be a map"))? {
                let at = at.key(name);
                insert(&mut map, name, self.value(node, value, &at)?, &at)?;
            }
        }
        Ok(map.into())
    }

    /// Adds one XML element to the flattened list or map that its like-named siblings make up.
    fn flattened<'a>(
        &mut self,
        so_far: &mut Value,
        node: &mut Node<'a>,
        member: &'static Member,
        at: &MemberPath<'_, 'a>,
    ) -> Result<(), WireError> {
        match (self.service.shape(member.shape), &mut *so_far) {
            (Shape::List(item), Value::Array(items)) => items.push(self.value(node, item, &at.index(items.len()))?),
            (Shape::Map { key, value }, Value::Object(map)) => self.entry(map, node, key, value, at)?,
            (shape, Value::Null) => {
                *so_far = if matches!(shape, Shape::List(_)) { Value::Array(Vec::new()) } else { Params::new().into() };
                self.flattened(so_far, node, member, at)?;
            }
            (shape, _) => return Err(at.is_not(shape)),
        }
        Ok(())
    }

    /// Adds one entry of a map in XML or a form. A form leaves out a value that is an empty structure.
    fn entry<'a>(
        &mut self,
        map: &mut Params,
        node: &mut Node<'a>,
        key: &'static Member,
        value: &'static Member,
        at: &MemberPath<'_, 'a>,
    ) -> Result<(), WireError> {
        let malformed = || at.error("has an entry that is not one key and one value");
        let (mut key_node, mut value_node) = (None, None);
        for (name, node) in self.fields(node).ok_or_else(malformed)? {
            match name.as_ref() {
                name if name == names::or(key, "key") && key_node.is_none() => key_node = Some(node),
                name if name == names::or(value, "value") && value_node.is_none() => value_node = Some(node),
                _ => return Err(malformed()),
            }
        }
        let name = key_node.and_then(|node| self.text_of_element(node)?.as_text()).ok_or_else(malformed)?;
        let at = at.key(name);
        let value = value_node.map_or(Ok(Value::Null), |node| self.value(node, value, &at))?;
        insert(map, name, value, &at)
    }

    /// The items of a list, or the entries of a map, in XML or a form.
    fn items<'n, 'a>(
        &self,
        node: &'n mut Node<'a>,
        member: &Member,
        name: &str,
        at: &MemberPath,
    ) -> Result<Vec<&'n mut Node<'a>>, WireError> {
        let misnamed = || at.error(&format!("must hold only items named {name}"));
        let fields = self.fields(node).filter(|_| Style::of(self.protocol) == Style::Text);
        let mut fields = fields.ok_or_else(|| at.is_not(self.service.shape(member.shape)))?;
        if self.protocol == Protocol::RestXml {
            let item = |(key, node): &'n mut Field<'a>| (key == name || self.side == Side::Answer).then_some(node);
            return fields.map(item).collect::<Option<_>>().ok_or_else(misnamed);
        }
        if self.protocol == Protocol::Ec2 || member.flattened {
            return numbered(fields.collect(), at);
        }
        match (fields.next(), fields.next()) {
            (None, _) => Ok(Vec::new()),
            (Some((key, Node::Fields(fields))), None) if key == name => numbered(fields.iter_mut().collect(), at),
            _ => Err(misnamed()),
        }
    }

    /// The fields of a node, less XML's namespace declarations. In XML and forms, blank text is "no fields".
    fn fields<'n, 'a>(&self, node: &'n mut Node<'a>) -> Option<impl Iterator<Item = &'n mut Field<'a>> + use<'n, 'a>> {
        let is_blank = |node: &Node| node.as_text().is_some_and(|text| text.trim_ascii().is_empty());
        let is_xml = self.protocol == Protocol::RestXml;
        let fields = match node {
            Node::Text(_) if Style::of(self.protocol) == Style::Text && is_blank(node) => &mut [],
            Node::Fields(fields) => fields.as_mut_slice(),
            _ => return None,
        };
        let is_markup = move |key: &str, node: &Node| xml::is_namespace(key) || (key == xml::TEXT && is_blank(node));
        Some(fields.iter_mut().filter(move |(key, node)| !(is_xml && is_markup(key, node))))
    }

    /// The text of an XML element that may have attributes. Only in a request do those matter (`xsi:nil`).
    fn text_of_element<'n, 'a>(&self, node: &'n mut Node<'a>) -> Option<&'n mut Node<'a>> {
        let Node::Fields(fields) = node else { return Some(node) };
        let ((name, text), attributes) = fields.split_last_mut()?;
        let plain = self.side == Side::Answer || attributes.iter().all(|(key, _)| xml::is_namespace(key));
        (self.protocol == Protocol::RestXml && name == xml::TEXT && plain).then_some(text)
    }

    /// A document or an unknown member, as it was sent.
    fn raw(&self, node: &mut Node, at: &MemberPath) -> Result<Value, WireError> {
        let value = match node {
            Node::Null => Value::Null,
            Node::Bool(value) => (*value).into(),
            Node::Number(number) | Node::Time(number) => number.clone().into(),
            Node::NotFinite(value) => scalar::float(*value),
            Node::Text(text) => text.as_ref().into(),
            Node::Bytes(bytes) => STANDARD.encode(bytes).into(),
            Node::List(items) => {
                let mut values = Vec::with_capacity(items.len());
                items.iter_mut().try_for_each(|item| self.raw(item, at).map(|value| values.push(value)))?;
                Value::Array(values)
            }
            Node::Fields(fields) => self.raw_fields(fields, at)?.into(),
        };
        if at.wanted.is_none() {
            *node = Node::Null;
        }
        Ok(value)
    }

    fn raw_fields(&self, fields: &mut Fields, at: &MemberPath) -> Result<Params, WireError> {
        let mut map = Params::with_capacity(fields.len());
        fields.iter_mut().try_for_each(|(key, node)| self.insert_raw(&mut map, key, node, at))?;
        Ok(map)
    }

    /// With no model to say otherwise, repeated XML elements are a list.
    fn insert_raw(&self, map: &mut Params, key: &str, node: &mut Node, at: &MemberPath) -> Result<(), WireError> {
        let at = at.key(key);
        let value = self.raw(node, &at)?;
        if self.protocol != Protocol::RestXml {
            return insert(map, key, value, &at);
        }
        gather(map, key, value);
        Ok(())
    }
}

pub fn insert(map: &mut Params, key: &str, value: Value, at: &MemberPath) -> Result<(), WireError> {
    map.insert(key.to_owned(), value).map_or(Ok(()), |_| Err(at.repeated()))
}

/// Like [`insert`], but a repeated key makes a list.
pub fn gather(map: &mut Params, key: &str, value: Value) {
    match map.get_mut(key) {
        Some(Value::Array(items)) => items.push(value),
        Some(first) => *first = vec![first.take(), value].into(),
        None => drop(map.insert(key.to_owned(), value)),
    }
}

/// Orders a form's items by number. AWS may stop at a gap, or close it, and may read `01` as `1`.
fn numbered<'n, 'a>(mut fields: Vec<&'n mut Field<'a>>, at: &MemberPath) -> Result<Vec<&'n mut Node<'a>>, WireError> {
    fields.sort_by_key(|(key, _)| key.len());
    let items = fields.into_iter().zip(1usize..).map(|((key, node), number)| {
        (key.starts_with(|first| matches!(first, '1'..='9')) && key.parse() == Ok(number)).then_some(node)
    });
    items.collect::<Option<_>>().ok_or_else(|| at.error("must be numbered 1, 2, 3 with no gap or repeat"))
}
