//! The catalog, for a model that has to write a call.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::present::MAX_BYTES;
use crate::catalog::{self, Member, Op, Service, Shape};

/// Shapes can contain themselves.
const MAX_DEPTH: usize = 8;

pub fn operation(id: &str) -> Result<Op> {
    catalog::operation(id).with_context(|| format!("there is no operation {id}: describe_operation lists them"))
}

/// An operation, a service's operations, or the services.
pub fn describe(name: Option<&str>) -> Result<String> {
    let Some(name) = name else { return Ok(json!(Vec::from_iter(catalog::names())).to_string()) };
    if let Some(service) = catalog::service(name) {
        return Ok(json!(Vec::from_iter(service.ops().map(Op::id))).to_string());
    }
    let op = operation(name)?;
    let to_depth = |depth| {
        let (params, results) = (members(op.service, op.input(), depth), members(op.service, op.output(), depth));
        json!({ "operation": op.id(), "classes": op.possible_classes(), "params": params, "results": results })
            .to_string()
    };
    let deepest = (1..=MAX_DEPTH).map(to_depth).take_while(|text| text.len() <= MAX_BYTES).last();
    Ok(deepest.unwrap_or_else(|| to_depth(0)))
}

fn members(service: &Service, members: &[Member], depth: usize) -> Value {
    let name = |member: &Member| [member.name.as_str(), if member.required { " (required)" } else { "" }].concat();
    members.iter().map(|member| (name(member), shape(service, member, depth))).collect()
}

fn shape(service: &Service, member: &Member, depth: usize) -> Value {
    match service.shape(member.shape) {
        Shape::Structure(_) if depth == 0 => "structure".into(),
        Shape::Structure(structure) => members(service, &structure.members, depth - 1),
        Shape::List(item) => json!([shape(service, item, depth)]),
        Shape::Map { value, .. } => json!({ "(any key)": shape(service, value, depth) }),
        Shape::String => "string".into(),
        Shape::Boolean => "boolean".into(),
        Shape::Integer => "integer".into(),
        Shape::Float => "number".into(),
        Shape::Timestamp => "RFC 3339 time".into(),
        Shape::Blob => "base64".into(),
        Shape::Document => "any JSON".into(),
    }
}
