//! From an attribute that is no block to the value of a member.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::attributes::Attribute;
use crate::catalog::{Member, Shape};
use crate::plans::conventions::CONVENTIONS;
use crate::plans::planned::{Field, Form, Need, Planned};
use crate::text::unquoted;
use crate::value::Value;
use crate::wire;

/// `None` if the value is not of the shape's type.
pub fn scalar(value: &Value, shape: &Shape, member: &Member) -> Option<Field> {
    let text = unquoted(value);
    let planned = match shape {
        _ if text.is_empty() => Planned::Empty,
        Shape::String => Planned::text(&text),
        Shape::Blob => Planned::Is(BASE64_STANDARD.encode(&*text).into()),
        Shape::Document => Planned::Is(wire::read_document(text.as_bytes()).unwrap_or_else(|_| value.clone())),
        _ => Planned::Is(wire::canonical(value, shape, member)?),
    };
    let is_set = Attribute::Scalar(value.clone()).is_set() && *value != "false";
    let is_needed = is_set || planned != Planned::Empty && CONVENTIONS.on_by_default.is_match(&member.name);
    Some(Field::new(if is_needed { Need::Must } else { Need::May }, planned))
}

/// `name` is the member's, or for an item its list's. `item` is the shape of a list's items.
pub fn unknown(at: usize, is_sure: bool, name: &str, member: &Member, [shape, item]: [&Shape; 2]) -> Field {
    let is_id = CONVENTIONS.id_members.is_match(name);
    let form = match (shape, item) {
        (Shape::List(_), Shape::String) if is_id => Form::Ids,
        (Shape::List(_), Shape::String) => Form::Texts,
        (Shape::List(_) | Shape::Map { .. } | Shape::Structure(_) | Shape::Document, _) => Form::Structure,
        (Shape::String, _) if member.secret || CONVENTIONS.label_members.is_match(name) => Form::Label,
        (Shape::String, _) if !is_id => Form::Text,
        _ => Form::Id,
    };
    Field::new(if is_sure { Need::Must } else { Need::May }, Planned::Unknown { at, form })
}

/// Text that is the JSON of a structure or a list, as its attributes.
pub fn parsed(attribute: &Attribute) -> Option<Attribute> {
    let text = attribute.text().filter(|text| text.trim_start().starts_with(['{', '[']))?;
    Some(Attribute::known(&wire::read_document(text.as_bytes()).ok()?))
}
