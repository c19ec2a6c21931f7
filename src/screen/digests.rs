//! Makes the digests within an answer right for what was screened. SDKs check those of SQS.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};

use crate::catalog::{Member, Op, Shape};
use crate::value::{Map, Value};
use crate::wire::Params;

/// The lists in an answer whose items have digests, each with its items' members.
pub(super) fn lists(op: Op) -> impl Iterator<Item = (&'static str, &'static [Member])> {
    op.output().iter().filter_map(move |list| {
        let Shape::List(item) = op.service.shape(list.shape) else { return None };
        let Shape::Structure(item) = op.service.shape(item.shape) else { return None };
        item.members.iter().any(|it| it.md5_of.is_some()).then_some((list.name.as_str(), item.members.as_slice()))
    })
}

pub(super) fn redo(op: Op, results: &mut Params) {
    for (list, members) in lists(op) {
        let Some(Value::Array(items)) = results.get_mut(list) else { continue };
        for fields in items.iter_mut().filter_map(Value::as_object_mut) {
            for member in members {
                let digest = match member.md5_of.as_ref().and_then(|digested| fields.get(digested)) {
                    Some(Value::String(text)) => Md5::digest(text),
                    Some(Value::Object(attributes)) => Md5::digest(encoded(attributes)),
                    _ => continue,
                };
                if let Some(old) = fields.get_mut(&member.name) {
                    *old = hex::encode(digest).into();
                }
            }
        }
    }
}

/// As the SQS developer guide has it, under "Calculating the MD5 message digest for message attributes".
fn encoded(attributes: &Map) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let mut sorted = Vec::from_iter(attributes.iter());
    sorted.sort_by_key(|(name, _)| *name);
    let encode = |(name, attribute): (&String, &Value)| {
        let text = |member| attribute.get(member).and_then(Value::as_str);
        let (transport, value) = match text("StringValue") {
            Some(text) => (1, text.into()),
            None => (2, STANDARD.decode(text("BinaryValue").unwrap_or_default()).unwrap_or_default()),
        };
        [sized(name.as_bytes()), sized(text("DataType").unwrap_or_default().as_bytes()), vec![transport], sized(&value)]
    };
    sorted.into_iter().flat_map(encode).flatten().collect()
}
